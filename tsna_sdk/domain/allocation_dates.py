"""The dates of allocations whose arms were given outside this file: the command, the validator and the reducer."""

from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time

from tsna_sdk.domain.commands import Command, CommandContext, Context, Decision, check_written_at_home, decide
from tsna_sdk.domain.setup import Setup
from tsna_sdk.domain.state import State
from tsna_sdk.domain.subject_aggregate import Change, SubjectAggregate
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.events import format_timestamp
from tsna_sdk.model.follow_up_events import AllocationDated
from tsna_sdk.model.formatting import quote_text


@dataclass(frozen=True)
class DateAllocation(Command):
    subject_id: str
    date: date


@decide.register(DateAllocation)
def _decide_date(command: DateAllocation, context: CommandContext) -> Decision:
    """Log the date, unless the subject already has it."""
    subject = context.resolve_subject(command.subject_id)
    aggregate = context.load_aggregate(subject)
    stored_dates = [event.date for event in context.read_history(subject) if isinstance(event, AllocationDated)]
    if stored_dates[-1:] == [command.date]:
        return Decision((), aggregate)
    metadata = context.create_metadata()
    # Local noon is on the same date in every time zone that is under 12 hours from this one.
    allocated_at = min(datetime.combine(command.date, time(12)).astimezone(UTC), metadata["time"])
    event = AllocationDated(**metadata, subject=subject.subject, date=command.date, allocated_at=allocated_at)
    return Decision([event], aggregate)


def validate_date(event: AllocationDated, context: Context, aggregate: SubjectAggregate) -> None:
    """Check that home dated an arm that it did not draw."""
    check_written_at_home(event)
    if aggregate.subject.stage != "recorded":
        raise InvalidInput(f"TSNA drew the arm of {quote_text(event.subject)}, so its date cannot be changed.")


def apply_date(setup: Setup, state: State, event: AllocationDated, aggregate: SubjectAggregate) -> Change:
    aggregate.subject = replace(aggregate.subject, allocated_at=format_timestamp(event.allocated_at))
    return Change(aggregate.subject)
