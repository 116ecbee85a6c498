"""Voiding, amending and withdrawing subjects: commands, validators and reducers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tsna_sdk.domain import composites, observations, screening, totals
from tsna_sdk.domain.baselines import check_cluster_level, erase_member_baselines
from tsna_sdk.domain.commands import (
    Command,
    CommandContext,
    Context,
    Decision,
    check_not_blank,
    decide,
    is_replicated,
    is_site_history,
)
from tsna_sdk.domain.erasure import list_withdrawals, needs_erasure
from tsna_sdk.domain.explanations import describe_split
from tsna_sdk.domain.setup import Setup
from tsna_sdk.domain.state import State
from tsna_sdk.domain.subject_aggregate import PENDING, SHARED, Change, ObservationKey, SubjectAggregate
from tsna_sdk.model import baselines
from tsna_sdk.model.amendments import SubjectAmended, SubjectVoided, SubjectWithdrawn
from tsna_sdk.model.derived_events import round_pilot_figures
from tsna_sdk.model.design import Design
from tsna_sdk.model.errors import (
    DuplicateSubject,
    HomeOnly,
    InvalidInput,
    OutcomeConflict,
    SubjectOut,
    UnknownSubject,
)
from tsna_sdk.model.events import Event, format_timestamp
from tsna_sdk.model.formatting import quote_subject, quote_text
from tsna_sdk.model.ids import get_member_key, match_key
from tsna_sdk.model.outcome_events import OutcomeRecorded
from tsna_sdk.model.remedies import suggest_call
from tsna_sdk.model.sites import strip_site_suffix
from tsna_sdk.model.subjects import INACTIVE_STATES, Reading, Subject

# Voiding


@dataclass(frozen=True)
class VoidSubject(Command):
    subject_id: str
    reason: str


@decide.register(VoidSubject)
def _decide_void(command: VoidSubject, context: CommandContext) -> Decision:
    subject = context.resolve_subject(command.subject_id)
    aggregate = context.load_full_aggregate(subject)
    if subject.state == "void":
        return Decision((), aggregate)
    event = SubjectVoided(**context.create_metadata(), subject=subject.subject, reason=command.reason)
    return Decision([event], aggregate)


def validate_void(event: SubjectVoided, context: Context, aggregate: SubjectAggregate) -> None:
    """Check that the subject is active, and has never had an outcome."""
    subject = aggregate.subject
    _check_is_local(event, context, subject)
    if subject.state in INACTIVE_STATES:
        raise observations.build_inactive_error(subject, member=None)
    # A retracted outcome counts too, or a user who saw it could remove its subject from the analysis.
    if any(isinstance(earlier, OutcomeRecorded) for earlier in context.read_history(subject)):
        raise OutcomeConflict(
            f"{quote_text(subject.subject)} has had an outcome, so it cannot be voided. To remove it, use ",
            suggest_call("withdraw", reason=...),
            ", which counts it as attrition.",
        )
    check_not_blank(event.reason)


def apply_void(setup: Setup, state: State, event: SubjectVoided, aggregate: SubjectAggregate) -> Change:
    """Remove the subject from every count, and mark each of its entries void."""
    design, subject = setup.design, aggregate.subject
    entries = {}
    for key, member in _list_keys(design, aggregate).items():
        entry = aggregate.entries.get(key, PENDING)
        if entry.state != "pending":
            totals.set_entry(design, state, aggregate, key, entry._replace(state="pending"))
        entries[key] = entry._replace(member=member, state="void")
        aggregate.put_entry(key, entries[key])
    totals.invalidate_results(design, state, subject)
    if aggregate.members:
        state.member_accumulators[aggregate.arm].allocated -= aggregate.members.allocated
    state.accumulators[subject.stage][aggregate.arm].allocated -= 1
    state.allocated -= 1
    state.void_counts[aggregate.arm] = state.void_counts.get(aggregate.arm, 0) + 1
    state.void_positions = tuple(sorted([*state.void_positions, subject.position]))
    if subject.site:
        state.sites[subject.site].allocated -= 1
    _resolve_shared_id(state, subject)
    return Change(aggregate.subject, entries, aggregate.primary_key, is_amendment=True)


# Amending


@dataclass(frozen=True)
class AmendSubject(Command):
    subject_id: str
    new_id: str | None
    new_baselines: Mapping[str, baselines.Value | None]
    reason: str


@decide.register(AmendSubject)
def _decide_amendment(command: AmendSubject, context: CommandContext) -> Decision:
    """Log only the id and the baselines that differ from the stored ones."""
    subject = context.resolve_subject(command.subject_id)
    aggregate = context.load_aggregate(subject)
    stored = baselines.unpack_baseline(context.design.baselines, subject.baseline)
    changes = {name: value for name, value in command.new_baselines.items() if value != stored.get(name)}
    new_id = None if command.new_id == subject.subject else command.new_id
    if not new_id and not changes:
        _check_amendable(context, subject)
        return Decision((), aggregate)
    event = SubjectAmended(
        **context.create_metadata(),
        subject=subject.subject,
        new_id=new_id,
        baselines=changes,
        previous={name: stored.get(name) for name in changes},
        reason=command.reason,
    )
    return Decision([event], aggregate)


def validate_amendment(event: SubjectAmended, context: Context, aggregate: SubjectAggregate) -> None:
    """Check that the subject can be amended, that `new_id` is free, and that `previous` is what is stored."""
    subject, names = aggregate.subject, context.design.baselines
    _check_is_local(event, context, subject)
    if not event.shared_id:
        _check_amendable(context, subject)
    elif not context.state.sites:
        raise InvalidInput(f"shared_id must be None in a trial without sites, got {quote_text(event.shared_id)}.")
    if not (event.new_id or event.baselines or event.shared_id or is_replicated(event, context)):
        raise InvalidInput("An amendment must have new_id or baselines.")
    check_cluster_level(context.setup, aggregate, event.baselines)
    if not is_replicated(event, context):
        context.setup.baseline_schema.check_stored(event.baselines)
    if event.new_id:
        check_id_available(context, subject, event.new_id)
    stored = baselines.unpack_baseline(names, subject.baseline)
    if event.previous != {name: stored.get(name) for name in baselines.parse_changes(names, event.baselines)}:
        raise InvalidInput(f"previous must hold the stored baselines of {quote_text(subject.subject)}.")
    check_not_blank(event.reason)


def check_id_available(context: Context, subject: Subject, new_id: str) -> None:
    """Raise unless `subject` can take `new_id`. Another subject's current or former id would get a second arm."""
    screening.check_id_format(context.design, new_id)
    screening.check_unmarked(new_id, context.get_mark(new_id))
    owner = context.find_subject(new_id)
    if owner and owner.position != subject.position:
        raise DuplicateSubject(
            f"The id {quote_text(new_id)} belongs or belonged to the subject at position {owner.position:,}, and an id "
            "never gets a second arm. Choose another id."
        )


def _check_amendable(context: Context, subject: Subject) -> None:
    if subject.state == "void" or (subject.state == "withdrawn" and is_erased(context.read_history(subject))):
        raise observations.build_inactive_error(subject, member=None)


def apply_amendment(setup: Setup, state: State, event: SubjectAmended, aggregate: SubjectAggregate) -> Change:
    """Replace the id and the baselines. The old id maps to the subject, unless it is shared."""
    subject = aggregate.subject
    if event.baselines:
        totals.invalidate_results(setup.design, state, subject)
    state.has_former_ids |= bool(event.new_id or event.shared_id)
    baseline = baselines.apply_changes(setup.design.baselines, subject.baseline, event.baselines)
    aggregate.subject = replace(subject, subject=event.new_id or subject.subject, baseline=baseline)
    other_id = None
    if event.shared_id:
        other_id = match_key(event.shared_id), SHARED
        if event.new_id and subject.state not in INACTIVE_STATES:
            state.shared_ids += (event.new_id,)
    elif event.new_id:
        other_id = match_key(subject.subject), subject.position
        _resolve_shared_id(state, subject)
    return Change(aggregate.subject, is_amendment=True, other_id=other_id)


# Withdrawing


@dataclass(frozen=True)
class WithdrawSubject(Command):
    subject_id: str
    member: str | None
    keep_data: bool
    reason: str


@decide.register(WithdrawSubject)
def _decide_withdrawal(command: WithdrawSubject, context: CommandContext) -> Decision:
    subject = context.resolve_subject(command.subject_id)
    aggregate = context.load_full_aggregate(subject)
    if subject.state == "void" and command.keep_data:
        raise observations.build_inactive_error(subject, member=None)
    member = _resolve_member(aggregate, command.member) if command.member else None
    history = context.read_history(subject)
    is_repeat = _is_repeated_withdrawal(history, subject, member, command.keep_data)
    if is_repeat and (command.keep_data or not needs_erasure(history, member)):
        return Decision((), aggregate)
    event = SubjectWithdrawn(
        **context.create_metadata(),
        subject=subject.subject,
        member=member,
        keep_data=command.keep_data,
        reason=command.reason,
        repeat=is_repeat,
    )
    return Decision([event], aggregate)


def validate_withdrawal(event: SubjectWithdrawn, context: Context, aggregate: SubjectAggregate) -> None:
    """Check that the subject or member exists, and has not withdrawn on the same or stricter terms."""
    subject = aggregate.subject
    if subject.state == "void" and event.keep_data:
        raise observations.build_inactive_error(subject, member=None)
    # A site's history omits other sites' outcomes, which may be all that names a member.
    if event.member and not (context.design.clustered and is_site_history(event, context)):
        _resolve_member(aggregate, event.member)
    label = quote_subject(subject.subject, event.member)
    is_repeat = _is_repeated_withdrawal(context.read_history(subject), subject, event.member, event.keep_data)
    if is_repeat and (event.keep_data or not event.repeat):
        raise SubjectOut(f"{label} has already withdrawn.")
    if event.repeat and not is_repeat:
        raise InvalidInput(f"repeat must be False, since {label} has not withdrawn its data.")
    check_not_blank(event.reason)


def is_erased(history: Sequence[Event], member: str | None = None) -> bool:
    """Return whether a withdrawal in `history` erased the data of the whole subject, or of `member`."""
    return any(not event.keep_data for event in list_withdrawals(history, member))


def _is_repeated_withdrawal(history: Sequence[Event], subject: Subject, member: str | None, keep_data: bool) -> bool:
    """Return whether the withdrawal would change no value. Raise if it would keep data that are erased."""
    if not is_erased(history, member):
        return keep_data and bool(list_withdrawals(history, member))
    if keep_data:
        raise SubjectOut(f"{quote_subject(subject.subject, member)} withdrew with its data, which is final.")
    return True


def _resolve_member(aggregate: SubjectAggregate, member: str) -> str | None:
    """Return the stored spelling of `member`, or raise if the subject has no such member."""
    subject_id = aggregate.subject.subject
    observations.resolve_entry(aggregate, Reading(subject_id, None, member=member))
    members_by_key = {get_member_key(known_member): known_member for known_member in aggregate.list_members()}
    if get_member_key(member) not in members_by_key:
        raise UnknownSubject(
            f"{quote_text(subject_id)} has no member {quote_text(member)}. Check the id. If they have no value yet, "
            "first list the cluster's members by allocating it again with them."
        )
    return members_by_key[get_member_key(member)]


def apply_withdrawal(setup: Setup, state: State, event: SubjectWithdrawn, aggregate: SubjectAggregate) -> Change:
    """Mark each entry withdrawn, and delete its value unless `keep_data` is set."""
    design, subject = setup.design, aggregate.subject
    if not event.keep_data:
        _erase_from_split(design, state, event.erases_pilot)
    if event.repeat:
        return Change(subject)
    if subject.state == "void":
        return _erase_void_subject(setup, aggregate, event.member)
    recorded_at = format_timestamp(event.time)
    if event.keep_data:
        composites.resolve_before_withdrawal(setup, state, aggregate, event.member, recorded_at)
    else:
        erase_member_baselines(setup, aggregate, event.member)
    keys = _list_keys(design, aggregate, event.member)
    has_members = any(key.member for key in keys)
    entries = {}
    for key, member in keys.items():
        if has_members and not key.member:
            continue
        previous = aggregate.entries.get(key, PENDING)
        entry = previous._replace(member=previous.member or member, state="withdrawn")
        if entry.value is None or not event.keep_data:
            entry = entry._replace(value=None, recorded_at=recorded_at)
        elif key == aggregate.primary_key and previous.state != "pending":
            # A kept value changes no result, unless it is a censored time that was still in follow-up.
            continue
        entries[key] = entry
        totals.set_entry(design, state, aggregate, key, entry)
    if has_members:
        totals.summarize_cluster(design, state, aggregate, recorded_at)
    if not event.member:
        if subject.state != "withdrawn":
            state.withdrawn_counts[aggregate.arm] = state.withdrawn_counts.get(aggregate.arm, 0) + 1
        _resolve_shared_id(state, subject)
        aggregate.put_entry(aggregate.primary_key, aggregate.get_entry(None, None)._replace(state="withdrawn"))
        if not event.keep_data:
            aggregate.subject = replace(aggregate.subject, baseline=None)
    return Change(aggregate.subject, entries, aggregate.primary_key, is_amendment=True)


def _erase_void_subject(setup: Setup, aggregate: SubjectAggregate, member: str | None) -> Change:
    """Delete the baselines of a void subject or its `member`. It stays void, and no count changes."""
    keys = [key for key, entry in aggregate.entries.items() if entry.baselines]
    erase_member_baselines(setup, aggregate, member)
    if not member:
        aggregate.subject = replace(aggregate.subject, baseline=None)
    entries = {key: aggregate.entries[key] for key in keys}
    return Change(aggregate.subject, entries, aggregate.primary_key, is_amendment=True)


def _erase_from_split(design: Design, state: State, should_round: bool) -> None:
    """Regenerate the pilot's explanation, which may quote a value, and round its figures as in its erased event."""
    if split := state.split:
        w_hat, sds = split.w_hat, split.sds
        if should_round:
            w_hat, sds = round_pilot_figures(w_hat, sds, split.shares, design.adapts)
        state.split = replace(split, w_hat=w_hat, sds=sds, explanation=describe_split(design, sds, w_hat, split.shares))


# Shared by the three


def _check_is_local(event: Event, context: Context, subject: Subject) -> None:
    """Raise HomeOnly at a site that did not allocate `subject`, since it lacks that subject's history."""
    local_site = context.state.local_site
    if local_site and subject.site != local_site and not is_site_history(event, context):
        raise HomeOnly(
            f"{quote_text(subject.subject)} was allocated elsewhere. Add a note, and make this change in the home file."
        )


def _list_keys(
    design: Design, aggregate: SubjectAggregate, member: str | None = None
) -> dict[ObservationKey, str | None]:
    """Return the key of each observation of the subject, or only of its `member`, with the member's id."""
    members = [member] if member or not design.clustered else aggregate.list_members()
    keys = {aggregate.get_key(outcome.name, name): name for name in members for outcome in design.outcomes}
    return keys if member else keys | {aggregate.primary_key: None}


def _resolve_shared_id(state: State, subject: Subject) -> None:
    """Remove `subject` from `state.shared_ids`, and the other subject too if only two shared the id."""
    if subject.subject not in state.shared_ids:
        return
    shared_key = strip_site_suffix(subject.subject)
    duplicates = {subject_id for subject_id in state.shared_ids if strip_site_suffix(subject_id) == shared_key}
    resolved_ids = duplicates if len(duplicates) == 2 else {subject.subject}
    state.shared_ids = tuple(subject_id for subject_id in state.shared_ids if subject_id not in resolved_ids)
