"""The dates on which values were measured: the command, the validator and the redactor."""

from dataclasses import dataclass
from datetime import date

from tsna_sdk.domain.commands import Command, CommandContext, Context, Decision, decide
from tsna_sdk.domain.redaction import Erasures, withhold_event
from tsna_sdk.domain.subject_aggregate import SubjectAggregate
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.events import Event
from tsna_sdk.model.follow_up_events import MeasurementDated
from tsna_sdk.model.formatting import format_list
from tsna_sdk.model.ids import get_member_key
from tsna_sdk.model.value_dates import ValueDates, check_measurement_date, update_value_dates


@dataclass(frozen=True)
class DateMeasurements(Command):
    subject_id: str
    member: str | None
    outcomes: tuple[str, ...]
    date: date
    imported_from: str | None = None


@decide.register(DateMeasurements)
def _decide_date(command: DateMeasurements, context: CommandContext) -> Decision:
    """Log the date for those of the values that do not have it yet. A table does not replace a typed date."""
    subject, metadata = context.resolve_subject(command.subject_id), context.create_metadata()
    check_measurement_date(command.date, subject, metadata["time"])
    history, member_key = context.read_history(subject), get_member_key(command.member)
    dates: ValueDates = {}
    for earlier in history:
        update_value_dates(dates, context.design, earlier)
    typed_dates = {
        (name, event.date)
        for event in history
        if isinstance(event, MeasurementDated)
        and not event.imported_from
        and get_member_key(event.member) == member_key
        for name in event.outcomes
    }
    names = tuple(
        name
        for name in command.outcomes
        if (stored := dates.get((member_key, name)))
        and stored.measured_on != command.date
        and not (command.imported_from and (name, stored.measured_on) in typed_dates)
    )
    aggregate = context.load_aggregate(subject)
    if not names:
        return Decision((), aggregate)
    event = MeasurementDated(
        **metadata,
        imported_from=command.imported_from,
        subject=subject.subject,
        member=command.member,
        outcomes=names,
        date=command.date,
    )
    return Decision([event], aggregate)


def validate_date(event: MeasurementDated, context: Context, aggregate: SubjectAggregate) -> None:
    declared_names = {outcome.name for outcome in context.design.outcomes}
    if not event.outcomes or not declared_names.issuperset(event.outcomes):
        raise InvalidInput(f"outcomes must name declared outcomes, got {format_list(event.outcomes) or 'none'}.")


def redact_date(event: MeasurementDated, erasures: Erasures) -> Event:
    return withhold_event(event) if erasures.is_erased(event.subject, event.member) else event
