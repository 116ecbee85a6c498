"""Recording, correcting, retracting and reopening outcomes: commands, the validator and the reducer."""

from dataclasses import dataclass
from math import isclose

from tsna_sdk.domain import censoring, totals
from tsna_sdk.domain.commands import Command, CommandContext, Context, Decision, check_not_blank, decide, is_replicated
from tsna_sdk.domain.setup import Setup
from tsna_sdk.domain.state import State
from tsna_sdk.domain.subject_aggregate import PENDING, Change, Entry, SubjectAggregate
from tsna_sdk.model.errors import InvalidInput, OutcomeConflict, SubjectOut, UnknownSubject, WrongStage
from tsna_sdk.model.events import EventMetadata, format_timestamp
from tsna_sdk.model.formatting import format_list, quote_subject, quote_text
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.outcome_events import (
    OutcomeCorrected,
    OutcomeEvent,
    OutcomeMissing,
    OutcomeRecorded,
    OutcomeReopened,
)
from tsna_sdk.model.outcome_models import OutcomeModel
from tsna_sdk.model.remedies import Message, suggest_call, suggest_options
from tsna_sdk.model.subjects import INACTIVE_STATES, Reading, Subject, SubjectState
lazy from tsna_sdk.domain import composites

# A spreadsheet keeps 15 digits, so a file's value may differ from the stored one beyond those.
SPREADSHEET_PRECISION = 5e-15


@dataclass(frozen=True)
class WriteOptions:
    """The reason that allows a reading to replace a value, and the table that the reading is from."""

    correction: str | None = None
    imported_from: str | None = None


@dataclass(frozen=True)
class RecordOutcome(Command):
    reading: Reading


@dataclass(frozen=True)
class CorrectOutcome(Command):
    reading: Reading
    reason: str


@dataclass(frozen=True)
class MarkMissing(Command):
    reading: Reading


@dataclass(frozen=True)
class MarkMissingAtFinish(Command):
    subject: Subject
    reason: str


@dataclass(frozen=True)
class ReopenOutcome(Command):
    reading: Reading


# Decisions


@decide.register(RecordOutcome)
def _decide_record(command: RecordOutcome, context: CommandContext) -> Decision:
    return _decide_value(context, _load_aggregate(context, command.reading), command.reading, WriteOptions())


@decide.register(CorrectOutcome)
def _decide_correction(command: CorrectOutcome, context: CommandContext) -> Decision:
    reading = command.reading
    aggregate = _load_aggregate(context, reading)
    entry = resolve_entry(aggregate, reading)
    if entry.value is None:
        if aggregate.is_inactive(entry):
            raise build_inactive_error(aggregate.subject, reading.member)
        raise OutcomeConflict(
            f"{quote_subject(reading.subject, reading.member)} has no {reading.outcome or 'outcome'} to correct. Use ",
            suggest_call("record"),
            " to give it one.",
        )
    return _decide_value(context, aggregate, reading, WriteOptions(command.reason))


def _decide_value(
    context: CommandContext, aggregate: SubjectAggregate, reading: Reading, options: WriteOptions
) -> Decision:
    entry = resolve_entry(aggregate, reading)
    if is_stored(entry, reading, options):
        return Decision((), aggregate)
    model = context.setup.outcomes[reading.outcome].model
    event = build_outcome_event(context.create_metadata(), aggregate, entry, reading, options, model)
    return Decision([event], aggregate)


@decide.register(MarkMissing)
def _decide_missing(command: MarkMissing, context: CommandContext) -> Decision:
    """Mark an observation missing or else what is pending of a cluster's members or a composite's components."""
    if context.setup.outcomes[command.reading.outcome].components:
        aggregate = context.load_full_aggregate(context.resolve_subject(command.reading.subject))
    else:
        aggregate = _load_aggregate(context, command.reading)
    options = WriteOptions(command.reading.reason)
    events: list[OutcomeEvent] = []
    for reading in _select_readings_to_mark(context, aggregate, command.reading):
        entry = resolve_entry(aggregate, reading)
        model = context.setup.outcomes[reading.outcome].model
        if censoring.is_lost_to_follow_up(model, entry):
            continue
        # An outcome that an import or the finish marked is marked again, so that no later import overrides it.
        if entry.state != "missing" or not is_manually_missing(context.read_outcome_events(aggregate, reading)[-1]):
            metadata = context.create_metadata(len(events))
            events.append(build_outcome_event(metadata, aggregate, entry, reading, options, model))
    return Decision(events, aggregate)


def _select_readings_to_mark(context: Context, aggregate: SubjectAggregate, reading: Reading) -> list[Reading]:
    """Return a reading for each observation that `reading` stands for. No component's value is retracted."""
    declared = context.setup.outcomes[reading.outcome]
    if not declared.components or (aggregate.is_empty_cluster and not reading.member):
        return [reading._replace(member=member) for member in _select_members_to_mark(aggregate, reading)]
    if aggregate.is_inactive(resolve_entry(aggregate, reading) if reading.member else PENDING):
        raise build_inactive_error(aggregate.subject, reading.member)
    members = [reading.member] if reading.member else [entry.member for entry in aggregate.list_member_entries()]
    states = {
        reading._replace(member=member, outcome=name): aggregate.get_entry(name, member).state
        for member in members or [None]
        for name in declared.components
    }
    if {"pending", "missing"}.isdisjoint(states.values()):
        raise _build_composite_error(declared, "every component has a value")
    return [component for component, state in states.items() if state == "pending"]


def _select_members_to_mark(aggregate: SubjectAggregate, reading: Reading) -> list[str | None]:
    """Return the member of `reading` or, for a whole cluster, its pending members. No member's value is retracted."""
    members = [entry.member for entry in aggregate.list_member_entries()]
    if reading.member or not members:
        return [reading.member]
    if aggregate.subject.state in INACTIVE_STATES:
        raise build_inactive_error(aggregate.subject, member=None)
    states = {member: aggregate.get_entry(reading.outcome, member).state for member in members}
    if {"pending", "missing"} & set(states.values()):
        return [member for member, state in states.items() if state == "pending"]
    raise InvalidInput(
        f"Every member of {quote_text(reading.subject)} has a value. To retract one, name its member with ",
        suggest_options(member=...),
        ".",
    )


@decide.register(MarkMissingAtFinish)
def _decide_missing_at_finish(command: MarkMissingAtFinish, context: CommandContext) -> Decision:
    aggregate = context.load_aggregate(command.subject)
    pending_members = [entry.member for entry in aggregate.list_member_entries() if entry.state == "pending"]
    component_names: list[str | None] = [] if aggregate.is_empty_cluster else [*context.setup.component_signs]
    observations = [
        (member, name)
        for member in pending_members or [None]
        for name in component_names or [None]
        if aggregate.get_entry(name, member).state == "pending"
    ]
    events = [
        OutcomeMissing(
            **context.create_metadata(offset),
            subject=command.subject.subject,
            outcome=name,
            member=member,
            reason=command.reason,
            at_finish=True,
            follow_up=None if aggregate.get_entry(name, member).value is None else "ended",
        )
        for offset, (member, name) in enumerate(observations)
    ]
    return Decision(events, aggregate)


@decide.register(ReopenOutcome)
def _decide_reopening(command: ReopenOutcome, context: CommandContext) -> Decision:
    reading = command.reading
    aggregate = _load_aggregate(context, reading)
    entry = resolve_entry(aggregate, reading)
    if aggregate.is_inactive(entry):
        raise build_inactive_error(aggregate.subject, reading.member)
    if (declared := context.setup.outcomes[reading.outcome]).components and not aggregate.is_empty_cluster:
        raise _build_composite_error(declared, "has no state of its own")
    if entry.state == "pending" and entry.value is None:
        return Decision((), aggregate)
    event = OutcomeReopened(
        **context.create_metadata(),
        subject=aggregate.subject.subject,
        outcome=reading.outcome,
        member=entry.member,
        reason=reading.reason,
        previous=entry.value,
        follow_up=censoring.get_follow_up(declared.model, entry, None),
    )
    return Decision([event], aggregate)


def _load_aggregate(context: CommandContext, reading: Reading) -> SubjectAggregate:
    return context.load_aggregate(context.resolve_subject(reading.subject), reading.outcome)


def resolve_entry(aggregate: SubjectAggregate, reading: Reading) -> Entry:
    """Return the entry that `reading` names. Raise if its member is unknown, unexpected or absent."""
    entry = aggregate.get_entry(reading.outcome, reading.member)
    if reading.member is not None or aggregate.members is not None:
        _check_member(aggregate, reading, entry, requires_listing=True)
    return entry


def _check_member(
    aggregate: SubjectAggregate, reading: Reading | OutcomeEvent, entry: Entry, requires_listing: bool
) -> None:
    """Raise unless `reading` names a member exactly for a cluster and, if `requires_listing`, one that it has."""
    member = reading.member
    if not aggregate.accepts_value(reading.outcome, member, reading.value):
        raise _build_member_error(aggregate, member)
    if requires_listing and aggregate.is_listed and member and not entry.member and not aggregate.find_member(member):
        raise UnknownSubject(
            f"{quote_text(aggregate.subject.subject)} has no member {quote_text(member)}. Check the id. Until the "
            "trial finishes, you can add the member to the roster and allocate that again."
        )


def is_stored(entry: Entry, reading: Reading, options: WriteOptions) -> bool:
    """Return whether `entry` already has the value of `reading`."""
    if entry.state == "pending" and entry.value is None:
        return False
    if options.imported_from and reading.value and entry.value:
        return isclose(reading.value, entry.value, rel_tol=SPREADSHEET_PRECISION)
    return reading.value == entry.value


def is_read_only(aggregate: SubjectAggregate, entry: Entry, options: WriteOptions) -> bool:
    """Return whether `entry` is void or withdrawn. A value that a withdrawal kept can still be corrected manually."""
    return aggregate.is_inactive(entry) and (entry.value is None or options.imported_from is not None)


def is_manually_missing(event: OutcomeEvent) -> bool:
    """Return whether a user marked this observation missing, and not an import or the finish."""
    return isinstance(event, OutcomeMissing) and not event.imported_from and not event.at_finish


def build_outcome_event(
    metadata: EventMetadata,
    aggregate: SubjectAggregate,
    entry: Entry,
    reading: Reading,
    options: WriteOptions,
    model: OutcomeModel,
) -> OutcomeEvent:
    """Return the event that stores `reading` in `entry`. Replacing a value requires `options.correction`."""
    previous, correction, subject_id = entry.value, options.correction, aggregate.subject.subject
    member = reading.member and (entry.member or aggregate.find_member(reading.member) or reading.member)
    if aggregate.is_inactive(entry):
        _check_is_correction(aggregate, entry, member, reading.value, options.imported_from)
    follow_up_state = None
    if model.is_censorable:
        follow_up_state = censoring.get_follow_up(model, entry, reading.value)
        is_manual_correction = correction is not None and reading.value is not None and not options.imported_from
        if not is_manual_correction and censoring.preserves_censored_time(model, entry, reading.value):
            previous = None
    if previous is not None and correction is None:
        raise build_conflict_error(quote_subject(subject_id, member), previous, reading, options, model)
    if reading.value is None:
        return OutcomeMissing(
            **metadata,
            imported_from=options.imported_from,
            subject=subject_id,
            outcome=reading.outcome,
            member=member,
            reason=correction if previous is not None and correction else reading.reason,
            previous=previous,
            members_lost=reading.members_lost,
            follow_up=follow_up_state,
        )
    if previous is None:
        return OutcomeRecorded(
            **metadata,
            imported_from=options.imported_from,
            subject=subject_id,
            outcome=reading.outcome,
            member=member,
            value=reading.value,
            averaged=reading.averaged,
            members_lost=reading.members_lost,
            follow_up=follow_up_state,
        )
    assert correction
    return OutcomeCorrected(
        **metadata,
        imported_from=options.imported_from,
        subject=subject_id,
        outcome=reading.outcome,
        member=member,
        value=reading.value,
        previous=previous,
        reason=correction,
        averaged=reading.averaged,
        members_lost=reading.members_lost,
        follow_up=follow_up_state,
    )


# Validation


def validate_outcome(event: OutcomeEvent, context: Context, aggregate: SubjectAggregate) -> None:
    """Check the outcome's name and value, the member, and that the event continues the observation's history."""
    declared = context.setup.outcomes.get(event.outcome)
    if declared is None:
        raise InvalidInput(f"outcome must be the name of a secondary outcome, got {quote_text(event.outcome)}.")
    if event.follow_up:
        censoring.validate_follow_up(event, declared)
    elif event.value is not None and not event.is_erased:
        declared.check(event.value)
    elif declared.components and not (event.outcome is None and aggregate.is_empty_cluster and not event.member):
        raise _build_composite_error(declared, "has no state of its own")
    entry = aggregate.get_entry(event.outcome, event.member)
    if event.member is not None or aggregate.members is not None:
        # Another file may have had another list of members.
        _check_member(aggregate, event, entry, requires_listing=not is_replicated(event, context))
    if aggregate.is_inactive(entry):
        _validate_inactive_outcome(event, context, aggregate, entry)
    # Comparing `type` is several times faster than `isinstance` on a pydantic model.
    if event.type == "outcome_reopened" and not is_replicated(event, context):
        _check_can_reopen(event, context.state, entry)
    if entry.value != event.previous and not censoring.is_continuation(event, declared.model, entry):
        raise OutcomeConflict(f"previous must be the stored value of {quote_subject(event.subject, event.member)}.")
    if event.type != "outcome_recorded" and not event.imported_from:
        check_not_blank(event.reason)


def _validate_inactive_outcome(
    event: OutcomeEvent, context: Context, aggregate: SubjectAggregate, entry: Entry
) -> None:
    """Allow only a correction of a kept value. Another file may also have retracted it before the withdrawal."""
    if not is_replicated(event, context):
        _check_is_correction(aggregate, entry, event.member, event.value, event.imported_from)
    elif entry.value is None or isinstance(event, OutcomeReopened):
        raise build_inactive_error(aggregate.subject, event.member)


def _check_is_correction(
    aggregate: SubjectAggregate, entry: Entry, member: str | None, value: float | None, imported_from: str | None
) -> None:
    """Raise unless a write to an inactive `entry` manually corrects a value that a withdrawal kept."""
    if is_read_only(aggregate, entry, WriteOptions(imported_from=imported_from)):
        raise build_inactive_error(aggregate.subject, member)
    if value is None:
        raise SubjectOut(
            f"{quote_subject(aggregate.subject.subject, member)} has withdrawn, so a retracted value could never be "
            "recorded again. Correct the value or, to erase all of its data, use ",
            suggest_call("withdraw", reason=...),
            ".",
        )


def _check_can_reopen(event: OutcomeReopened, state: State, entry: Entry) -> None:
    if entry.state == "pending" and entry.value is None:
        raise OutcomeConflict(f"The outcome of {quote_subject(event.subject, event.member)} is already pending.")
    if not state.can_be_pending(event.outcome):
        raise WrongStage(
            "The trial has finished, so a primary outcome cannot be pending. Retract a wrong value with ",
            suggest_call("mark_missing", reason=...),
            ". The right value can still be recorded.",
        )


def build_inactive_error(subject: Subject, member: str | None) -> SubjectOut:
    """Return the error for a write to a void or withdrawn subject, or to a withdrawn `member`."""
    if subject.state == "void":
        return SubjectOut(
            f"{quote_text(subject.subject)} is void, and its id cannot be reused. Give a new subject another id."
        )
    label = quote_subject(subject.subject, None if subject.state == "withdrawn" else member)
    return SubjectOut(f"{label} has withdrawn, which is final. If this is someone else, check the id.")


def _build_composite_error(composite: Outcome, cause: str) -> InvalidInput:
    return InvalidInput(
        f"{composite.name} is computed, and {cause}. Name one of its components ({format_list(composite.components)}) "
        "with ",
        suggest_options(outcome=...),
        ".",
    )


def _build_member_error(aggregate: SubjectAggregate, member: str | None) -> InvalidInput:
    if member:
        return InvalidInput(f"member must be omitted, since this trial is not clustered, got {quote_text(member)}.")
    return InvalidInput(
        f"member is required, since {quote_text(aggregate.subject.subject)} is a cluster. Give it with ",
        suggest_options(member=...),
        ".",
    )


def build_conflict_error(
    label: str, stored_value: float, reading: Reading, options: WriteOptions, model: OutcomeModel
) -> OutcomeConflict:
    stored_text, new_text = model.format_value(stored_value), model.format_value(reading.value) or "a missing one"
    message = f"{label} already has the {reading.outcome or 'outcome'} {stored_text}, not {new_text}. "
    if reading.averaged:
        message += "All of a cluster's rows must be in one file. "
    if options.imported_from:
        advice = Message("Accept changes with ", suggest_options(correct=...), ".")
    else:
        advice = Message("To change it, use ", suggest_call("correct", reason=...), ".")
    return OutcomeConflict(message, advice)


# Reduction


def apply_outcome(setup: Setup, state: State, event: OutcomeEvent, aggregate: SubjectAggregate) -> Change:
    """Replace the event's entry and what is computed from it: a composite primary outcome, or a cluster's summary."""
    key = aggregate.get_key(event.outcome, event.member)
    previous = aggregate.entries.get(key, PENDING)
    # An event that neither sets nor retracts a value keeps any censored time.
    value = previous.value if event.value is None and event.previous is None else event.value
    new_state: SubjectState = "observed"
    if previous.state == "withdrawn":
        new_state = "withdrawn"
    elif value is None:
        new_state = "pending" if isinstance(event, OutcomeReopened) else "missing"
    elif event.follow_up:
        new_state = censoring.get_state_after(event, previous, state)
    recorded_at = format_timestamp(event.time)
    member = previous.member or event.member
    entry = Entry(member, new_state, value, recorded_at, previous.is_listed, previous.baselines)
    totals.set_entry(setup.design, state, aggregate, key, entry)
    entries = {key: entry}
    if event.outcome is not None:
        if event.outcome not in setup.component_signs:
            return Change(None, entries)
        entries |= composites.update_primary(setup, state, aggregate, member, recorded_at)
    if key.member:
        totals.summarize_cluster(setup.design, state, aggregate, recorded_at)
    return Change(aggregate.subject, entries, aggregate.primary_key)
