"""A practice trial that runs automatically, with outcomes resampled from a real experiment."""

import csv
import random
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files

from tsna_sdk import Design, Experiment
from tsna_sdk.filesystem.temporary import create_temporary_directory

BUDGET = 300
CREDIT = "Outcomes are drawn from the National Supported Work experiment (LaLonde 1986; Dehejia and Wahba 1999)."
SEED = 1978
# The number of subjects that are allocated before the first outcome is recorded.
OUTCOME_DELAY = 12


class PracticeTrial:
    """Allocates subjects in `trial`, and records their outcomes after a delay."""

    def __init__(self, trial: Experiment) -> None:
        self.trial = trial
        with files("tsna_tui").joinpath("data/nsw_earnings.csv").open(encoding="utf-8") as table:
            rows = list(csv.DictReader(table))
        self._earnings = {
            name: [float(row["outcome"]) for row in rows if row["arm"] == code]
            for name, code in zip(trial.design.arms, "10", strict=True)
        }
        self._random = random.Random(SEED)

    def _run_step(self) -> bool:
        """Allocate a subject, record an outcome, or both. Return False if the trial had already finished."""
        stage = self.trial.status().stage
        is_enrolling = stage in ("pilot", "adaptive")
        if is_enrolling:
            self.trial.allocate()
        pending = list(self.trial.subjects(state="pending"))
        if pending and (len(pending) > OUTCOME_DELAY or not is_enrolling):
            earnings = self._earnings[str(pending[0].arm)]
            self.trial.record(pending[0].subject, round(earnings[int(self._random.random() * len(earnings))]))
        return stage != "finished"

    def advance(self, step_count: int = 2 * BUDGET) -> bool:
        """Run `step_count` steps, by default enough to finish. Return False once the trial has finished."""
        return all(self._run_step() for _ in range(step_count))


@contextmanager
def create_practice_trial() -> Iterator[PracticeTrial]:
    """Create a practice trial in a temporary directory, which is removed on exit."""
    design = Design(budget=BUDGET, treatment="training", control="no training", outcome="earnings", minimum=0)
    with (
        create_temporary_directory() as directory,
        Experiment.create(directory / "practice.tsna", design, seed=SEED, operator="demo") as trial,
    ):
        yield PracticeTrial(trial)
