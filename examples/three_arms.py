"""Two reading programs against usual teaching, in waves, on simulated pupils."""

import random

from tsna_sdk import Candidate, Design, Experiment

rng = random.Random(1)
pupils = [
    Candidate(
        f"pupil-{number}", rng.choice(["Oak", "Elm", "Ash"]), {"pretest": rng.gauss(50, 10), "sex": rng.choice("fm")}
    )
    for number in range(900)
]
pretests = {pupil.subject: pupil.baseline["pretest"] for pupil in pupils}
GAINS = {"tutor": 4, "tablet": -1, "usual": 0}

design = Design(
    budget=900,
    treatment=["tutor", "tablet"],
    control="usual",
    outcome=["reading", "math"],
    baseline=["pretest", "sex"],
    strata=["Oak", "Elm", "Ash"],
    take_up="attended",
)
with Experiment.create("reading.tsna", design) as trial:
    while trial.status().stage != "finished":
        wave = [allocation for allocation in trial.allocate_roster(pupils, count=225) if not allocation.repeat]
        arms = {allocation.subject: allocation.arm for allocation in wave}
        attended = {pupil: arm != "usual" and rng.random() < 0.8 for pupil, arm in arms.items()}
        trial.record_many(attended, outcome="attended")
        for outcome, size in (("math", 0.2), ("reading", 1)):
            gains = {pupil: size * GAINS[arm] * attended[pupil] for pupil, arm in arms.items()}
            scores = {pupil: pretests[pupil] + gain + rng.gauss(0, 8) for pupil, gain in gains.items()}
            trial.record_many(scores, outcome=outcome)
        print(
            f"After {trial.status().allocated} pupils:",
            {arm: round(share, 2) for arm, share in trial.status().shares.items()},
        )
    print(trial.estimate())
    print(trial.estimate("math").sentence)
