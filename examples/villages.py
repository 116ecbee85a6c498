"""A clustered trial that allocates simulated villages and measures their households."""

import random

from tsna_sdk import Candidate, Design, Experiment
from tsna_sdk.planning import Clustering, Normal, plan

rng = random.Random(1)
design = Design(budget=60, treatment="grant", control="none", outcome="income", method="balanced", clustered=True)
result = plan(Normal(0, 40), Normal(0, 40), power=0.8, gap=15, clusters=Clustering(size=20, icc=0.1), design=design)
print(result)

households = {f"village-{number}": [f"hh-{n}" for n in range(rng.randint(12, 28))] for number in range(result.budget)}
with Experiment.create("villages.tsna", result.design) as trial:
    roster = [Candidate(village, members=members) for village, members in households.items()]
    for allocation in trial.allocate_roster(roster):
        level = rng.gauss(200, 13) + 15 * (allocation.arm == "grant")
        respondents = [member for member in households[allocation.subject] if rng.random() < 0.95]
        trial.record_many({(allocation.subject, member): round(rng.gauss(level, 38)) for member in respondents})
    print(trial.finish(reason="the others have moved away"))
