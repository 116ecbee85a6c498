"""Reacting to events as they are committed."""

import random

from tsna_sdk import Design, Experiment, OutcomeRecorded, PilotClosed, RecommendationIssued

with Experiment.create("handlers.tsna", Design(budget=60)) as trial:

    def check_value(event):
        if event.value > 14:
            trial.add_note("high: weigh again", subject=event.subject)

    trial.subscribe(check_value, OutcomeRecorded)
    trial.subscribe(lambda event: print("probability of treatment:", event.pi_hat), PilotClosed)
    trial.subscribe(lambda event: print(event.recommendation), RecommendationIssued)
    while trial.status().stage != "finished":
        trial.record(trial.allocate().subject, random.gauss(10, 2))
