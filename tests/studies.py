"""Synthetic trials with several arms, outcomes, baselines or members. Each value is a function of an id and an arm."""

import random

from tsna_sdk import Candidate

THREE_ARMS = {"treatment": ["a", "b"], "control": "c"}


def draw_noise(*key):
    """Return a standard normal value that depends only on `key`."""
    return random.Random(repr(key)).gauss(0, 1)


def build_pupils(count, stratum_count=0, baseline=False):
    """Return the candidates p0, p1 and so on, assigned round-robin to the strata s0, s1 and so on."""
    return [
        Candidate(
            f"p{index}",
            f"s{index % stratum_count}" if stratum_count else None,
            round(draw_noise("x", index), 3) if baseline else None,
        )
        for index in range(count)
    ]


def compute_score(subject, arm, means=None):
    """Return a pupil's outcome, whose slope on the baseline depends on `arm`. `means` overrides the arms' means."""
    index = int(subject[1:])
    slope, mean = {"a": (2, 0.5), "b": (1, 0.2)}.get(arm, (0.5, 0))
    if means is not None:
        mean = means.get(arm, 0)
    return round(mean + index % 3 + slope * draw_noise("x", index) + draw_noise("y", index), 3)


def build_outcome_function(drift=0, **means):
    """Return a function like `compute_score`, with equal variances, that rises by `drift` with each new subject."""
    positions = {}

    def compute_outcome(subject, arm):
        position = positions.setdefault(subject, len(positions))
        return compute_score(subject, "c", {"c": means.get(arm, 0)}) + drift * position

    return compute_outcome


def build_villages(count, stratum_count=0, baseline=False):
    """Return clusters of 2 to 30 members."""
    return [
        Candidate(pupil.subject, pupil.stratum, pupil.baseline, [f"h{member}" for member in range(2 + index**2 % 29)])
        for index, pupil in enumerate(build_pupils(count, stratum_count, baseline))
    ]


def compute_income(village, member, arm):
    return round(compute_score(village, arm) + 2 * draw_noise(village, member), 3)


def run_to_finish(trial, roster, count=None, value=compute_score):
    """Allocate `roster` in waves of `count`, and record `value(subject, arm)` or the members' incomes."""
    members = {candidate.subject: candidate.members for candidate in roster}
    while trial.status().stage != "finished":
        wave = [allocation for allocation in trial.allocate_roster(roster, count=count) if not allocation.repeat]
        if trial.design.clustered:
            outcomes = {
                (allocation.subject, member): compute_income(allocation.subject, member, allocation.arm)
                for allocation in wave
                for member in members[allocation.subject]
            }
        else:
            outcomes = {allocation.subject: value(allocation.subject, allocation.arm) for allocation in wave}
        trial.record_many(outcomes)
    return trial


def record_take_up(trial):
    """Record the outcome "took" as true for 20% of the control arm and 80% of the other arms."""
    receipts = {}
    for subject in trial.subjects():
        threshold = -0.84 if subject.arm == trial.design.control else 0.84
        for observation in trial.observations(subject.subject):
            if observation.outcome == "took":
                key = (subject.subject, observation.member) if observation.member else subject.subject
                receipts[key] = draw_noise("d", subject.subject, observation.member) < threshold
    trial.record_many(receipts, outcome="took")
    return trial
