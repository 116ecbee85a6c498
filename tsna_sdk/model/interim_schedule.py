"""When planned interim analyses are due, and which have been run."""

from dataclasses import dataclass
from datetime import datetime
from math import ceil

from tsna_sdk.model.errors import InvalidDesign, InvalidInput
from tsna_sdk.model.formatting import format_exact, format_list
from tsna_sdk.model.numbers import clean_number
from tsna_sdk.model.variables import as_list

MIN_LOOK_SHARE, MAX_LOOK_SHARE, MAX_LOOK_COUNT = 0.05, 0.95, 10


def validate_interim_looks(raw_value: object) -> tuple[float, ...]:
    """Return the shares in order, without the 1 that other programs take for the final analysis."""
    if raw_value is None:
        return ()
    try:
        shares = sorted(clean_number(share, "interim_looks") for share in as_list(raw_value))
    except InvalidInput as error:
        raise InvalidDesign(str(error), "interim_looks") from None
    listed = format_list(map(format_exact, shares))
    if len(shares) > 1 and shares[-1] == 1:
        shares.pop()
    if not all(MIN_LOOK_SHARE <= share <= MAX_LOOK_SHARE for share in shares):
        raise InvalidDesign(
            f"interim_looks must be shares of the budget from {MIN_LOOK_SHARE} to {MAX_LOOK_SHARE}, got {listed}. "
            "Give 0.5 for one analysis halfway.",
            "interim_looks",
        )
    if not len(shares) == len(set(shares)) <= MAX_LOOK_COUNT:
        raise InvalidDesign(
            f"interim_looks must be at most {MAX_LOOK_COUNT} different shares, got {listed}.", "interim_looks"
        )
    return tuple(shares)


def compute_look_size(share: float, budget: int) -> int:
    """Return the number of resolved subjects at which the analysis at `share` of `budget` is due."""
    # Rounded first, so that float error cannot add a subject.
    return ceil(round(share * budget, 8))


@dataclass(frozen=True)
class CompletedLook:
    """What a later analysis needs of a planned interim analysis. Nothing in it depends on an arm."""

    size: int
    information: float
    number: int
    budget: int
    observed: int
    time: datetime


@dataclass(frozen=True)
class InterimProgress:
    """Where a trial stands in its planned interim analyses. Nothing in it depends on their results.

    Attributes:
        completed: How many have been run.
        planned: How many the design has.
        resolved: How many subjects have their primary outcome, or have it marked missing.
        next_number: Which of the planned ones is next, from 1, or None if none is left. If several are due, the last.
        next_size: The value of `resolved` at which that one is due.

    Example:
        >>> trial = Experiment.create("heart.tsna", Design(budget=400, interim_looks=[0.5]))
        >>> print(trial.status().monitoring)
        Planned interim analysis 1 of 1 is due at 200 outcomes; 0 are in.
    """

    completed: int
    planned: int
    resolved: int
    next_number: int | None
    next_size: int | None

    @property
    def is_due(self) -> bool:
        """Whether the next analysis can be run now."""
        return self.next_size is not None and self.resolved >= self.next_size

    def __str__(self) -> str:
        if self.next_size is None:
            return f"Planned interim analyses: {self.completed} of {self.planned} run, and none is left."
        opening = f"Planned interim analysis {self.next_number} of {self.planned} is due"
        return f"{opening}." if self.is_due else f"{opening} at {self.next_size:,} outcomes; {self.resolved:,} are in."
