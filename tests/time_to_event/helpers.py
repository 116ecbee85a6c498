import math
import random

from tsna_sdk import Censored, Outcome

DAYS = Outcome("days", horizon_days=90)


def apply_steps(trial, steps):
    """Change subject "a" by steps such as "30+", "45", "correct:20+", "missing" and "pending"."""
    for step in steps.split():
        value = DAYS.model.parse_value(step.rpartition(":")[2]) if step[-1] in "0123456789+" else None
        if step.startswith("correct:"):
            trial.correct("a", value, reason="test")
        elif value is not None:
            trial.record("a", value)
        elif step in ("withdraw", "keep"):
            trial.withdraw("a", reason="test", keep_data=step == "keep")
        else:
            getattr(trial, f"mark_{step}")("a", reason="test")


def describe_subject(trial):
    subject = trial.subject("a")
    return f"{subject.state} {DAYS.model.format_value(subject.outcome)}".strip()


def record_times(trial, allocations, seed=0, outcome=None):
    """Record integer times with many ties. A third are censored before the horizon, and are marked missing."""
    generator, values = random.Random(seed), {}
    for allocation in allocations:
        for key in (
            [(allocation.subject, member) for member in "xyz"] if trial.design.clustered else [allocation.subject]
        ):
            days = 3 * math.ceil(generator.expovariate(1 / (20 if allocation.arm == "control" else 40)))
            last_day = min(3 * math.ceil(generator.expovariate(1 / 50)), 120)
            values[key] = days if days <= last_day else Censored(last_day)
    trial.record_many(values, outcome=outcome)
    if pending := [subject.subject for subject in trial.subjects(state="pending") if not outcome]:
        trial.mark_many_missing(pending, reason="moved away")
