"""The rule that gives each value its date, and the limits of a date that a user gives."""

from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from tsna_sdk.model.design import Design
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.events import Event
from tsna_sdk.model.follow_up_events import MeasurementDated
from tsna_sdk.model.formatting import quote_text
from tsna_sdk.model.ids import get_member_key
from tsna_sdk.model.outcome_events import OutcomeRecorded
from tsna_sdk.model.subjects import Subject
from tsna_sdk.model.visits import MIN_ALLOCATION_DATE, get_local_date, parse_date

# A date can be a day ahead of or behind this computer's, if it is from another time zone.
TIME_ZONE_TOLERANCE = timedelta(days=1)


class ValueDate(NamedTuple):
    """When a value was first entered, and when it was measured if that was given."""

    entered_at: datetime
    measured_on: date | None = None


type ValueDates = dict[tuple[str, str], ValueDate]
"""The dates of one subject's values, by the member's key and the outcome's name."""


def update_value_dates(dates: ValueDates, design: Design, event: Event) -> None:
    """Apply the next `event` of a subject to the `dates` of its values.

    A correction keeps the date. A value that is recorded again after a retraction starts without one.
    """
    if isinstance(event, OutcomeRecorded):
        dates[get_member_key(event.member), event.outcome or design.primary.name] = ValueDate(event.time)
    elif isinstance(event, MeasurementDated):
        for key in dates.keys() & {(get_member_key(event.member), name) for name in event.outcomes}:
            dates[key] = dates[key]._replace(measured_on=event.date)


def check_not_in_future(day: date | None, now: datetime) -> None:
    if day and day > get_local_date(now) + TIME_ZONE_TOLERANCE:
        raise InvalidInput(f"date must not be after today, {get_local_date(now)}, got {day}. Check it and the clock.")


def is_future_time(days: float, subject: Subject, now: datetime) -> bool:
    """Return whether a time to event exceeds the days since allocation. A recorded arm may have been given earlier."""
    elapsed = get_local_date(now) - get_local_date(subject.allocated_at)
    return subject.stage != "recorded" and abs(days) > (elapsed + TIME_ZONE_TOLERANCE).days


def parse_allocation_date(raw_value: object) -> date:
    """Parse the date on which an arm was given elsewhere, which must not be in the future."""
    day = parse_date(raw_value)
    check_not_in_future(day, datetime.now(UTC))
    if day < MIN_ALLOCATION_DATE:
        raise InvalidInput(f"date must not be before {MIN_ALLOCATION_DATE}, got {day}.")
    return day


def check_measurement_date(day: date, subject: Subject, now: datetime) -> None:
    """Raise if `day` is after `now` or before the allocation. An arm that was given elsewhere predates its entry."""
    check_not_in_future(day, now)
    allocated_on = get_local_date(subject.allocated_at)
    if day < allocated_on - TIME_ZONE_TOLERANCE and subject.stage not in ("recorded", "elsewhere"):
        raise InvalidInput(
            f"date must not be before the allocation of {quote_text(subject.subject)} on {allocated_on}, got {day}. "
            "Check the date and the id."
        )
