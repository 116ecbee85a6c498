"""When outcomes are due. A visit is the outcomes that have the same due days."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, time
from math import ceil
from typing import NamedTuple, Protocol

from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.formatting import format_argument
from tsna_sdk.model.numbers import validate_integer

DueDays = int | tuple[int, int]
MAX_DUE_DAYS = 36_500
# Windows cannot convert local times before 1970.
MIN_ALLOCATION_DATE = date(1971, 1, 1)
_DUE_DAYS_TEXT = re.compile(r"\s*(\d{1,9})\s*(?:(?:-|\N{EN DASH}|to)\s*(\d{1,9})\s*)?")
_ISO_DATE_PREFIX = re.compile(r"\d{4}-\d\d-\d\d")


class _Scheduled(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def due_days(self) -> DueDays | None: ...
    @property
    def horizon_days(self) -> float | None: ...


class Visit(NamedTuple):
    """The outcomes that are due from `first_day` through `last_day`. The day of allocation is day 0."""

    first_day: int
    last_day: int
    outcomes: tuple[str, ...]

    @property
    def key(self) -> str:
        return format_due_days((self.first_day, self.last_day))

    @property
    def label(self) -> str:
        return describe_due_days((self.first_day, self.last_day))


def has_due_days(outcomes: Iterable[_Scheduled]) -> bool:
    return any(outcome.due_days is not None for outcome in outcomes)


def get_due_days(outcome: _Scheduled) -> DueDays | None:
    """Return the `due_days` of `outcome`, which for a time to event default to its horizon."""
    if outcome.due_days is None and outcome.horizon_days:
        return min(ceil(outcome.horizon_days), MAX_DUE_DAYS)
    return outcome.due_days


def list_visits(outcomes: Sequence[_Scheduled]) -> list[Visit]:
    """Group `outcomes` into visits by `get_due_days`, earliest first. There are none unless one declares `due_days`."""
    if not has_due_days(outcomes):
        return []
    names_by_window: dict[tuple[int, int], list[str]] = {}
    for outcome in outcomes:
        if (due_days := get_due_days(outcome)) is not None:
            names_by_window.setdefault(_get_window(due_days), []).append(outcome.name)
    return [Visit(*window, tuple(names)) for window, names in sorted(names_by_window.items())]


def parse_due_days(raw_value: object, label: str = "due_days") -> DueDays:
    """Parse a day, a pair of days, or their text forms `30` and `25-35`. Messages call it `label`."""
    items = list(raw_value) if isinstance(raw_value, list | tuple) else [raw_value]
    if isinstance(raw_value, str) and (match := _DUE_DAYS_TEXT.fullmatch(raw_value)):
        items = [int(number) for number in match.groups() if number]
    days = [int(item) if isinstance(item, float) and item.is_integer() else item for item in items]
    try:
        numbers = [validate_integer(day, label, minimum=0) for day in days]
    except InvalidInput:
        numbers = []
    if len(numbers) not in (1, 2) or not numbers[0] <= numbers[-1] <= MAX_DUE_DAYS:
        raise InvalidInput(
            f"{label} must be a day after allocation, such as 30, or a first and a last day, such as 25-35, in whole "
            f"days from 0 to {MAX_DUE_DAYS:,}, got {format_argument(raw_value)}."
        )
    return numbers[0] if numbers[0] == numbers[-1] else (numbers[0], numbers[1])


def _get_window(due_days: DueDays) -> tuple[int, int]:
    return (due_days, due_days) if isinstance(due_days, int) else due_days


def format_due_days(due_days: DueDays | None) -> str:
    """Format `due_days` as `parse_due_days` reads it."""
    return "" if due_days is None else "-".join(map(str, dict.fromkeys(_get_window(due_days))))


def describe_due_days(due_days: DueDays) -> str:
    """Return `day 30` or `days 25-35`."""
    first_day, last_day = _get_window(due_days)
    return f"day {first_day}" if first_day == last_day else f"days {format_due_days(due_days)}"


def parse_date(raw_value: object, label: str = "date") -> date:
    """Parse a date, a datetime or ISO 8601 text. A time of day is dropped, and its time zone is not converted."""
    if isinstance(raw_value, date) and raw_value == raw_value:
        return date(raw_value.year, raw_value.month, raw_value.day)
    if isinstance(raw_value, str) and _ISO_DATE_PREFIX.match(raw_value.strip()):
        try:
            return datetime.fromisoformat(raw_value.strip()).date()
        except ValueError:
            pass
    raise InvalidInput(f"{label} must be a date as YYYY-MM-DD, such as 2026-03-31, got {format_argument(raw_value)}.")


def get_local_date(timestamp: datetime | str) -> date:
    """Return the date of `timestamp` in this computer's time zone, in which days after allocation are counted."""
    return (datetime.fromisoformat(timestamp) if isinstance(timestamp, str) else timestamp).astimezone().date()


def get_day_start(day: date) -> datetime:
    """Return the UTC time at which `day` starts in this computer's time zone."""
    return datetime.combine(max(day, MIN_ALLOCATION_DATE), time()).astimezone(UTC)
