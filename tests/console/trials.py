"""The trials whose screens are pictured: a plain one, four arms, clusters, a yes-or-no outcome and a sealed site."""

import random

from tsna_sdk import Candidate, Covariate, Design, Experiment, Outcome

DESIGNS = {
    "maize": Design(
        budget=200, treatment="voucher", control="none", outcome=Outcome("yield", unit="kg", minimum=0, maximum=5_000)
    ),
    "reading": Design(
        budget=480,
        treatment=["tutor", "tablet", "books"],
        control="usual",
        outcome=[
            Outcome("reading", minimum=0, maximum=100, unit="points"),
            Outcome("math", minimum=0, maximum=100, unit="points"),
            Outcome("dropout", goal="minimize", binary=True),
        ],
        baseline=[Covariate("age", minimum=5, maximum=15, unit="years"), Covariate("sex", categories=["f", "m"])],
        strata=["north", "south"],
        subgroups=["sex"],
    ),
    "villages": Design(
        budget=60,
        treatment="transfer",
        control="none",
        outcome=["income", Outcome("debt", goal="minimize")],
        clustered=True,
    ),
    "clinics": Design(
        budget=120,
        treatment="drug",
        control="placebo",
        outcome=Outcome("readmitted", goal="minimize", binary=True),
        strata=["Kisumu", "Siaya", "Busia"],
    ),
}
# The mean and the SD of each outcome, by arm. The key None stands for the other arms.
_DISTRIBUTIONS = {
    "yield": {"voucher": (440, 120), None: (400, 55)},
    "reading": {"tutor": (54, 13), "tablet": (51, 9), None: (50, 7)},
    "math": {None: (50, 9)},
    "dropout": {"tablet": (0.35, 0), None: (0.1, 0)},
    "income": {"transfer": (62, 30), None: (50, 12)},
    "debt": {None: (20, 5)},
    "readmitted": {"drug": (0.12, 0), None: (0.5, 0)},
}


def create_pictured_trial(directory, name):
    return Experiment.create(directory / f"{name}.tsna", DESIGNS[name], seed=3, operator="team-a")


def _draw_value(outcome, subject, member, arm):
    distributions, rng = _DISTRIBUTIONS[outcome.name], random.Random(f"{outcome.name}{subject}{member}")
    mean, sd = distributions.get(arm, distributions[None])
    return int(rng.random() < mean) if outcome.binary else round(max(rng.gauss(mean, sd), 0), 1)


def _build_candidate(design, number):
    return Candidate(
        f"{number:04}",
        design.strata[number % len(design.strata)] if design.strata else None,
        {"age": 6 + number % 7, "sex": "fm"[number % 3 > 0]} if design.baselines else None,
        [f"h{member}" for member in range(4 + number % 3)] if design.clustered else (),
    )


def enroll_up_to(trial, count, pending_count=0):
    """Allocate subjects until there are `count`, and record the outcomes of all but the last `pending_count`."""
    design = trial.design
    roster = [_build_candidate(design, number) for number in range(101, 101 + count)]
    while True:
        if trial.status().stage in ("pilot", "adaptive"):
            trial.allocate_roster(roster)
        is_complete = trial.status().allocated >= count
        subjects = list(trial.subjects(state="pending"))
        subjects = subjects[: max(len(subjects) - pending_count * is_complete, 0)]
        members = {candidate.subject: candidate.members for candidate in roster}
        for outcome in reversed(design.outcomes):
            values = {
                (row.subject, member) if member else row.subject: _draw_value(outcome, row.subject, member, row.arm)
                for row in subjects
                for member in members[row.subject] or [None]
            }
            trial.record_many(values, outcome=outcome.name)
        if is_complete:
            return trial
