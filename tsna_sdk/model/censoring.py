"""Censored times. An outcome's value is one float, so events and tables store a censored time as its negative."""

from typing import Literal

from tsna_sdk.model.formatting import format_exact
from tsna_sdk.model.numbers import parse_number

FollowUp = Literal["continues", "ended"]
CENSORING_MARK = "+"


class Censored(float):
    """The days for which a subject was followed with no event. It prints as `30+`, and equals no plain number.

    Every method that takes an outcome takes it, and subjects and observations give it back.

    Example:
        >>> trial = Experiment.create("ward.tsna", Design(budget=40, outcome=Outcome("days", horizon_days=90)))
        >>> _ = trial.allocate_roster(["p1", "p2"])
        >>> trial.record_many({"p1": 12, "p2": Censored(30)})
        >>> trial.subject("p2").outcome, trial.subject("p2").state
        (30+, 'pending')
    """

    __slots__ = ()

    def __repr__(self) -> str:
        return format_exact(float(self)) + CENSORING_MARK

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Censored) and float(self) == float(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((Censored, float(self)))


def encode_time(value: float) -> float:
    """Return a time as it is stored. A stored time is returned as it is."""
    return -value if isinstance(value, Censored) else value


def decode_time(value: float) -> float:
    """Return a stored time as users give it. Such a time is returned as it is."""
    return Censored(-value) if value < 0 else value


def split_time(value: float | None) -> tuple[float | None, int | None]:
    """Return a time's days, and 1 for an event or 0 if it is censored."""
    return (None, None) if value is None else (abs(value), int(encode_time(value) >= 0))


def format_time(value: float | None) -> str:
    """Format a time as `30` for an event and `30+` if it is censored."""
    return format_exact(value and decode_time(value))


def parse_time(text: str) -> float:
    """Parse `30` as the time of an event and `30+` as a censored time."""
    text = text.strip()
    if text.endswith(CENSORING_MARK):
        return Censored(parse_number(text.removesuffix(CENSORING_MARK)))
    return parse_number(text)
