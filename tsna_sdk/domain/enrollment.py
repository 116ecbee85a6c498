"""Allocating subjects and listing their members: commands, validators and reducers."""

from collections.abc import Sequence
from dataclasses import dataclass

from tsna_sdk.allocation.base import DrawContext
from tsna_sdk.allocation.policies import get_stream_key
from tsna_sdk.domain import budget, observations, recorded_allocations, screening, stages, totals
from tsna_sdk.domain.baselines import (
    build_baseline_fields,
    get_repeated_baseline,
    iter_replaced_values,
    validate_allocation_baseline,
)
from tsna_sdk.domain.commands import (
    Command,
    CommandContext,
    Context,
    Decision,
    decide,
    is_replicated,
    is_site_history,
)
from tsna_sdk.domain.setup import Setup
from tsna_sdk.domain.state import UNKNOWN_ARM, SiteState, State
from tsna_sdk.domain.subject_aggregate import Change, Entry, SubjectAggregate, get_allocation_key
from tsna_sdk.model import baselines
from tsna_sdk.model.allocation_events import MembersListed, Slot, SubjectAllocated
from tsna_sdk.model.design import Design
from tsna_sdk.model.errors import DuplicateSubject, EnrollmentClosed, InvalidInput
from tsna_sdk.model.events import Event, format_timestamp
from tsna_sdk.model.formatting import format_exact, format_list, quote_text
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.remedies import suggest_call
from tsna_sdk.model.roster import validate_members
from tsna_sdk.model.subjects import INACTIVE_STATES, Allocation, Candidate, Subject

# Allocating


@dataclass(frozen=True)
class AllocateSubjects(Command):
    """Allocates new subjects, with the same result as one at a time in this order."""

    candidates: Sequence[Candidate]
    slots: Sequence[Slot | None]
    """Each candidate's slot in a wave's block, or None for the next draw of its stratum."""
    extend_pilot: bool
    imported_from: str | None = None


@decide.register(AllocateSubjects)
def _decide_allocations(command: AllocateSubjects, context: CommandContext) -> Decision:
    setup, state = context.setup, context.state
    context.check_may_draw()
    if not stages.has_capacity(setup.design, state, command.extend_pilot, command.slots):
        raise stages.build_no_slot_error(setup.design, state)
    draws = setup.policy.draw_arms(build_draw_context(setup, state), command.candidates, command.slots)
    create_metadata, imported_from = context.create_metadata, command.imported_from
    events = [
        SubjectAllocated(
            **create_metadata(offset),
            imported_from=imported_from,
            subject=candidate.subject,
            arm=draw.arm,
            stage=draw.stage,
            probability=draw.probability,
            arm_probability=draw.arm_probability,
            stratum=candidate.stratum,
            **build_baseline_fields(setup, candidate),
            slot=slot,
            ticket=draw.ticket,
            kit=draw.kit,
        )
        for offset, (candidate, slot, draw) in enumerate(zip(command.candidates, command.slots, draws, strict=True))
    ]
    return Decision(events)


def build_draw_context(setup: Setup, state: State) -> DrawContext:
    return DrawContext(
        setup.original_design, setup.seed, state.period, state.shares, state.last_position, state.policy_state
    )


def validate_allocation(event: SubjectAllocated, context: Context, aggregate: object) -> None:
    """Check the id and the covariates. A replay and a merge also check the draw, with `is_next_draw`."""
    setup = context.setup
    if not context.is_unused_id(event.subject):
        screening.check_unmarked(event.subject, context.get_mark(event.subject), context.state.local_site)
        raise DuplicateSubject(f"{quote_text(event.subject)} is already allocated.")
    if setup.site and is_site_history(event, context):
        return
    screening.check_id_format(setup.design, event.subject)
    if event.stratum not in setup.strata:
        declared = setup.design.check_stratum(event.stratum)
        raise InvalidInput(f"stratum must be spelled {quote_text(declared)}, got {quote_text(event.stratum)}.")
    if event.baseline is not None:
        validate_allocation_baseline(event, context)
    if event.shared_id and event.site == context.state.local_site:
        raise InvalidInput(f"shared_id must be None unless a site is merged, got {quote_text(event.shared_id)}.")
    if event.stage == "recorded":
        recorded_allocations.validate_recorded_allocation(event, context)
    elif event.period is not None:
        raise InvalidInput(f"period must be None unless the arm is recorded, got {event.period}.")


def is_recorded_allocation(event: Event) -> bool:
    """Return whether `event` enrolls a subject with an arm that was given outside this file."""
    return isinstance(event, SubjectAllocated) and event.stage == "recorded"


def is_next_draw(setup: Setup, state: State, event: SubjectAllocated, has_all_baselines: bool = True) -> bool:
    """Return whether the trial has room for `event`, and the policy draws the arm that it records."""
    if not stages.has_capacity(setup.design, state, True, [event.slot]):
        return False
    return setup.policy.is_next_draw(build_draw_context(setup, state), event, has_all_baselines)


def get_arm_probability(design: Design, event: SubjectAllocated) -> float | None:
    """Return the probability of the subject's arm, which a two-arm trial does not log."""
    if event.arm_probability is not None or event.probability is None:
        return event.arm_probability
    return 1 - event.probability if event.arm == design.control else event.probability


def apply_allocation(setup: Setup, state: State, event: SubjectAllocated, aggregate: object) -> Change:
    """Count the allocation, and create its subject."""
    state.accumulators[event.stage][event.arm or UNKNOWN_ARM].allocated += 1
    state.allocated += 1
    if event.site:
        _apply_site_allocation(state, state.sites[event.site], event)
    if event.stage == "recorded":
        state.last_recorded_period = min(state.last_recorded_period, event.period or 0)
        budget.extend_for_allocations(state)
        budget.derive_from_funds(state)
    elif event.site == state.local_site:
        setup.policy.record_allocation(state.policy_state, event)
        if event.stage == "adaptive":
            state.has_adaptive_draws = True
    subject = Subject(
        position=state.last_position,
        subject=event.subject,
        arm=event.arm,
        stage=event.stage,
        probability=event.probability,
        stratum=event.stratum,
        baseline=event.baseline,
        allocated_at=format_timestamp(event.time),
        arm_probability=get_arm_probability(setup.design, event),
        period=event.ticket.period if event.ticket else event.period or state.period,
        site=event.site,
        kit=event.kit,
    )
    if setup.policy.tracks_baselines:
        update_policy_state(setup, state, None, subject)
    if event.ticket is None:
        return Change(subject)
    return Change(subject, other_id=(get_allocation_key(event.id), subject.position))


def update_policy_state(setup: Setup, state: State, before: Subject | None, after: Subject) -> None:
    """Tell the policy that a subject is new or void, or that its baselines were changed or erased."""
    setup.policy.update_subject(setup.original_design, state.policy_state, before, after)


def _apply_site_allocation(state: State, site: SiteState, event: SubjectAllocated) -> None:
    site.allocated += 1
    if event.shared_id:
        state.shared_ids += (event.subject,)
    if ticket := event.ticket:
        stream_key = get_stream_key(ticket.series, event.stratum)
        site.next_offsets[stream_key] = max(site.next_offsets.get(stream_key, 0), ticket.offset + 1)
        if ticket.issue == site.issue and site.slots:
            site.slots -= 1
            budget.release_reservation(state, site, event.arm)
    # A file that was written off or replaced can still be merged, and its subjects have been treated.
    budget.extend_for_allocations(state)


def build_allocation(subject: Subject, repeat: bool = False) -> Allocation:
    return Allocation(
        subject.subject, subject.arm, subject.stage, subject.probability, repeat, subject.arm_probability, subject.kit
    )


# Repeated allocations, which append no event


def check_spelling(subject_id: str, subject: Subject) -> None:
    """Raise if `subject_id` differs from the id of `subject` only in ways that a spreadsheet ignores."""
    if subject_id != subject.subject and match_key(subject_id) == match_key(subject.subject):
        raise DuplicateSubject(
            f"{quote_text(subject_id)} is too like {quote_text(subject.subject)}, which is already allocated: a "
            "spreadsheet could not tell them apart. Use that id if it is the same subject, or a clearly different one "
            "if not."
        )


def check_repeat(context: Context, candidate: Candidate, subject: Subject) -> None:
    """Raise if `candidate` contradicts `subject`: another site, another stratum, or a baseline that it never had."""
    names, local_site = context.design.baselines, context.state.local_site
    if local_site and subject.site != local_site:
        raise DuplicateSubject(
            f"{quote_text(subject.subject)} has been allocated elsewhere. If this is someone else, give another id."
        )
    if candidate.stratum not in (None, subject.stratum):
        raise InvalidInput(
            f"stratum must be {quote_text(subject.stratum)}, in which {quote_text(subject.subject)} was allocated, got "
            f"{quote_text(candidate.stratum)}. A stratum cannot change: give it as before, and add a note."
        )
    repeated = get_repeated_baseline(context.setup, candidate, subject)
    for name, value in baselines.find_differences(names, repeated, subject.baseline).items():
        history = context.read_history(subject)
        if _was_amended_from(history, name, value) or not _has_original_members(candidate, history):
            continue
        stored = baselines.unpack_baseline(names, subject.baseline).get(name)
        label = f"baseline {name}" if len(names) > 1 else "baseline"
        stored_text = f"no {label}" if stored is None else f"the {label} {format_exact(stored)}"
        raise InvalidInput(
            f"{quote_text(subject.subject)} was allocated with {stored_text}, not {format_exact(value)}. Give it as "
            "before, or change it with ",
            suggest_call("amend", reason=...),
            ".",
        )


def _has_original_members(candidate: Candidate, history: list[Event]) -> bool:
    """Return whether `candidate` lists no members, or those that its cluster's baseline was computed from."""
    original_members = next((event.members for event in history if isinstance(event, MembersListed)), ())
    return not candidate.members or set(map(match_key, original_members)) == set(map(match_key, candidate.members))


def _was_amended_from(history: list[Event], name: str, value: baselines.Value) -> bool:
    return any(
        (member, replaced_name) == ("", name) and baselines.is_same(value, replaced)
        for member, replaced_name, replaced in iter_replaced_values(history)
    )


# Listing members


@dataclass(frozen=True)
class ListMembers(Command):
    """Lists those of `members` that are not listed yet. It takes an aggregate, so that a roster needs no lookup."""

    aggregate: SubjectAggregate
    members: Sequence[str]


@decide.register(ListMembers)
def _decide_members(command: ListMembers, context: CommandContext) -> Decision:
    aggregate = command.aggregate
    new_members = aggregate.filter_unlisted(command.members)
    if not new_members:
        return Decision((), aggregate)
    event = MembersListed(**context.create_metadata(), subject=aggregate.subject.subject, members=new_members)
    return Decision([event], aggregate)


def validate_member_list(event: MembersListed, context: Context, aggregate: SubjectAggregate) -> None:
    """Check that the members are new, and that their cluster is active in an unfinished trial."""
    if not validate_members(context.design, event.members):
        raise InvalidInput("members must not be empty.")
    if aggregate.subject.state in INACTIVE_STATES:
        raise observations.build_inactive_error(aggregate.subject, member=None)
    if aggregate.is_listed and aggregate.filter_unlisted(event.members) != event.members:
        raise DuplicateSubject(f"members has an id that is already listed in {quote_text(event.subject)}.")
    if context.state.recommendation and not is_replicated(event, context):
        raise EnrollmentClosed(
            f"The trial has finished, so {quote_text(event.subject)} takes no more members. Leave out "
            f"{format_list(event.members)}, and say so in a note."
        )


def apply_members(setup: Setup, state: State, event: MembersListed, aggregate: SubjectAggregate) -> Change:
    """Give each member a listed entry for the primary outcome."""
    entries = {}
    for member in event.members:
        key = aggregate.get_key(None, member)
        entries[key] = aggregate.entries.get(key, Entry(member))._replace(is_listed=True)
        totals.set_entry(setup.design, state, aggregate, key, entries[key])
    aggregate.is_listed = True
    totals.summarize_cluster(setup.design, state, aggregate, aggregate.subject.recorded_at)
    return Change(aggregate.subject, entries, aggregate.primary_key)
