"""A two-wave trial in which some outcomes arrive late and one is missing."""

import random

from tsna_sdk import Design, Experiment

roster = [f"household-{number}" for number in range(200)]


def simulate_survey(allocations):
    return {
        allocation.subject: random.gauss(50, 15 if allocation.arm == "treatment" else 5) for allocation in allocations
    }


with Experiment.create("waves.tsna", Design(budget=200)) as trial:
    pilot = trial.allocate_roster(roster)
    trial.record_many(simulate_survey(pilot[2:]))
    trial.close_pilot(reason="two households were away, and planting starts")

    rest = [allocation for allocation in trial.allocate_roster(roster) if not allocation.repeat]
    trial.record_many(simulate_survey([pilot[0], *rest]))
    print(trial.finish(reason="the last household has moved"))
