"""Recording, correcting, retracting and acknowledging adverse events: commands, validators and the reducer."""

import datetime as dt
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from tsna_sdk.domain.commands import Command, CommandContext, Context, Decision, check_not_blank, decide, is_replicated
from tsna_sdk.domain.erasure import erase_event, list_withdrawals
from tsna_sdk.domain.observations import build_inactive_error, resolve_entry
from tsna_sdk.domain.setup import Setup
from tsna_sdk.domain.state import State
from tsna_sdk.domain.subject_aggregate import Change, SubjectAggregate
from tsna_sdk.model.adverse_events import AdverseEvent
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.events import Event
from tsna_sdk.model.follow_up_events import (
    AdverseEventAcknowledged,
    AdverseEventChange,
    AdverseEventCorrected,
    AdverseEventEntry,
    AdverseEventRecorded,
    AdverseEventRetracted,
)
from tsna_sdk.model.formatting import format_list, quote_text
from tsna_sdk.model.subjects import Reading, Subject
from tsna_sdk.model.value_dates import check_not_in_future

CORRECTABLE_FIELDS = ("term", "serious", "date", "description")


@dataclass(frozen=True)
class RecordAdverseEvent(Command):
    subject_id: str
    member: str | None
    term: str
    serious: bool
    date: dt.date | None
    description: str | None


@dataclass(frozen=True)
class ChangeAdverseEvent(Command):
    """`number` may be None if the command could apply to only one of the subject's adverse events."""

    subject_id: str
    number: int | None


@dataclass(frozen=True)
class CorrectAdverseEvent(ChangeAdverseEvent):
    fields: dict[str, Any]
    reason: str


@dataclass(frozen=True)
class RetractAdverseEvent(ChangeAdverseEvent):
    reason: str


@dataclass(frozen=True)
class AcknowledgeAdverseEvent(ChangeAdverseEvent):
    pass


def fold_adverse_events(subject: Subject, history: Iterable[Event], state: State) -> list[AdverseEvent]:
    """Return the adverse events in the `history` of `subject`, with their changes applied in the log's order."""
    records: dict[str, AdverseEvent] = {}
    for event in history:
        match event:
            case AdverseEventRecorded():
                records[event.id] = AdverseEvent(
                    subject=subject.subject,
                    member=event.member,
                    number=len(records) + 1,
                    term=event.term,
                    serious=event.serious,
                    date=event.date,
                    description=event.description,
                    recorded_at=event.time,
                    site=event.site,
                    needs_acknowledgment=state.serious_adverse_events.get(event.id) is False,
                    retracted=False,
                    record_id=event.id,
                )
            case AdverseEventCorrected():
                values = {name: getattr(event, name) for name in CORRECTABLE_FIELDS}
                changes = {name: value for name, value in values.items() if value is not None}
                record = replace(records[event.record_id], **changes)
                # Another file's upgrade to serious overrides a retraction here, so that someone reviews it.
                is_retracted = record.retracted and not event.serious
                records[event.record_id] = replace(
                    record, description=record.description or None, retracted=is_retracted
                )
            case AdverseEventRetracted() if event.serious or not records[event.record_id].serious:
                records[event.record_id] = replace(records[event.record_id], retracted=True)
    return list(records.values())


def select_adverse_event(command: ChangeAdverseEvent, context: CommandContext) -> AdverseEvent:
    """Return the adverse event that `command` names, or else the only one that it could mean."""
    subject = context.resolve_subject(command.subject_id)
    records = fold_adverse_events(subject, context.read_history(subject), context.state)
    if not records:
        raise InvalidInput(f"{quote_text(subject.subject)} has no adverse event in this file. Check the id.")
    candidates = [record for record in records if record.number == command.number]
    if command.number is None:
        candidates = [record for record in records if not record.retracted] or records
        if isinstance(command, AcknowledgeAdverseEvent):
            candidates = [record for record in candidates if record.needs_acknowledgment] or candidates
    if len(candidates) != 1:
        choices = format_list(f"{record.number} ({record.term})" for record in records)
        raise InvalidInput(
            f"number must name one adverse event of {quote_text(subject.subject)}, got {command.number}. "
            f"Use one of: {choices}."
        )
    return candidates[0]


# Decisions


@decide.register(RecordAdverseEvent)
def _decide_recording(command: RecordAdverseEvent, context: CommandContext) -> Decision:
    aggregate = context.load_aggregate(context.resolve_subject(command.subject_id))
    subject, member, metadata = aggregate.subject, command.member, context.create_metadata()
    if member:
        member = resolve_entry(aggregate, Reading(subject.subject, None, member=member)).member or member
    check_not_in_future(command.date, metadata["time"])
    fields = {name: getattr(command, name) for name in CORRECTABLE_FIELDS}
    event = AdverseEventRecorded(**metadata, subject=subject.subject, member=member, **fields)
    return _build_decision(event, context, aggregate)


@decide.register(CorrectAdverseEvent)
def _decide_correction(command: CorrectAdverseEvent, context: CommandContext) -> Decision:
    """Log only the fields that differ from the current ones."""
    record = _select_unretracted(command, context)
    changes = {
        name: value for name, value in command.fields.items() if (value or None) != (getattr(record, name) or None)
    }
    check_not_in_future(changes.get("date"), context.create_metadata()["time"])
    if not changes:
        return Decision()
    return _decide_change(AdverseEventCorrected, record, context, reason=command.reason, **changes)


@decide.register(RetractAdverseEvent)
def _decide_retraction(command: RetractAdverseEvent, context: CommandContext) -> Decision:
    record = select_adverse_event(command, context)
    if record.retracted:
        return Decision()
    return _decide_change(AdverseEventRetracted, record, context, reason=command.reason, serious=record.serious)


@decide.register(AcknowledgeAdverseEvent)
def _decide_acknowledgment(command: AcknowledgeAdverseEvent, context: CommandContext) -> Decision:
    record = _select_unretracted(command, context)
    if not record.serious:
        raise InvalidInput(f"Only a serious adverse event is acknowledged, got {record}. Check the id and the number.")
    return _decide_change(AdverseEventAcknowledged, record, context) if record.needs_acknowledgment else Decision()


def _select_unretracted(command: ChangeAdverseEvent, context: CommandContext) -> AdverseEvent:
    record = select_adverse_event(command, context)
    if record.retracted:
        raise InvalidInput(f"A retracted adverse event cannot change, got {record}. Record it again if it is real.")
    return record


def _decide_change(
    event_class: type[AdverseEventChange], record: AdverseEvent, context: CommandContext, **fields: Any
) -> Decision:
    event = event_class(
        **context.create_metadata(), subject=record.subject, member=record.member, record_id=record.record_id, **fields
    )
    return _build_decision(event, context, context.load_aggregate(context.resolve_subject(record.subject)))


def _build_decision(event: AdverseEventEntry, context: CommandContext, aggregate: SubjectAggregate) -> Decision:
    """Return a decision to append `event`, without its details if a withdrawal has erased its subject's data."""
    withdrawals = list_withdrawals(context.read_history(aggregate.subject), event.member)
    if any(not withdrawal.keep_data for withdrawal in withdrawals):
        event = erase_event(event) or event
    return Decision([event], aggregate)


# Validation and reduction


def validate_recording(event: AdverseEventRecorded, context: Context, aggregate: SubjectAggregate) -> None:
    """Reject a void subject, unless the event is from another file: a merge must not lose a reported harm."""
    if aggregate.subject.state == "void" and not is_replicated(event, context):
        raise build_inactive_error(aggregate.subject, member=None)
    if event.member and not context.design.clustered:
        raise InvalidInput(f"member must be None, since this trial is not clustered, got {quote_text(event.member)}.")
    check_not_blank(event.term, "term")


def validate_change(event: AdverseEventChange, context: Context, aggregate: SubjectAggregate) -> None:
    history = context.read_history(aggregate.subject)
    if not any(isinstance(earlier, AdverseEventRecorded) and earlier.id == event.record_id for earlier in history):
        raise InvalidInput(
            f"record_id must name an adverse event of {quote_text(event.subject)}, got {quote_text(event.record_id)}."
        )
    if isinstance(event, AdverseEventCorrected | AdverseEventRetracted):
        check_not_blank(event.reason)


def apply_entry(setup: Setup, state: State, event: AdverseEventEntry, aggregate: SubjectAggregate) -> Change:
    """Track the serious adverse events, and whether this file has acknowledged each since its last change."""
    acknowledged_by_id = state.serious_adverse_events
    match event:
        case AdverseEventRecorded(serious=True):
            acknowledged_by_id[event.id] = False
        case AdverseEventCorrected(serious=False) | AdverseEventRetracted(serious=True):
            acknowledged_by_id.pop(event.record_id, None)
        case AdverseEventCorrected() if event.serious or event.record_id in acknowledged_by_id:
            acknowledged_by_id[event.record_id] = False
        case AdverseEventRetracted() if event.record_id in acknowledged_by_id:
            acknowledged_by_id[event.record_id] = False
        case AdverseEventAcknowledged() if event.record_id in acknowledged_by_id and event.site == state.local_site:
            acknowledged_by_id[event.record_id] = True
    return Change(aggregate.subject)
