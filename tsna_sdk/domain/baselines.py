"""Baselines that are stored apart from an allocation: members' own, and those that arrive later."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tsna_sdk.domain import totals
from tsna_sdk.domain.commands import Command, CommandContext, Context, Decision, decide, is_replicated, is_site_history
from tsna_sdk.domain.observations import build_inactive_error
from tsna_sdk.domain.redaction import Erasures, withhold_event
from tsna_sdk.domain.setup import Setup
from tsna_sdk.domain.state import State
from tsna_sdk.domain.subject_aggregate import Change, SubjectAggregate
from tsna_sdk.model.allocation_events import SubjectAllocated
from tsna_sdk.model.amendments import SubjectAmended
from tsna_sdk.model.baseline_events import BaselinesByMember, BaselinesRecorded
from tsna_sdk.model.baselines import (
    Baseline,
    Value,
    aggregate_members,
    apply_changes,
    is_same,
    pack_member_baselines,
    parse_changes,
    unpack_baseline,
    unpack_member_baselines,
)
from tsna_sdk.model.errors import HomeOnly, InvalidInput, UnknownSubject
from tsna_sdk.model.events import Event
from tsna_sdk.model.formatting import format_exact, format_list, quote_subject, quote_text
from tsna_sdk.model.ids import get_member_key
from tsna_sdk.model.subjects import INACTIVE_STATES, Candidate, Subject

# An allocation's baselines


def get_member_baselines(candidate: Candidate) -> BaselinesByMember:
    """Return the own baselines of those members of a validated `candidate` that have any."""
    members = candidate.members if isinstance(candidate.members, Mapping) else {}
    return {member: values for member, values in members.items() if isinstance(values, dict) and values}


def build_baseline_fields(setup: Setup, candidate: Candidate) -> dict[str, Any]:
    """Return `baseline` and any `summarized` for the allocation event of `candidate`."""
    fields: dict[str, Any] = {"baseline": candidate.baseline}
    if not (setup.original or candidate.members):
        return fields
    values = unpack_baseline(setup.baseline_names, candidate.baseline)
    # An added baseline is always named, since a copy of the trial may have added another one first.
    if not setup.original_design.baseline:
        fields["baseline"] = values or None
    member_level_names = _collect_names(get_member_baselines(candidate).values())
    return fields | {"summarized": tuple(name for name in values if name in member_level_names)}


def validate_allocation_baseline(event: SubjectAllocated, context: Context) -> None:
    """Check the names and, unless another file had other declarations, the types."""
    setup = context.setup
    # A bare number is the original design's only baseline.
    declaring_setup = setup if isinstance(event.baseline, dict) else setup.original or setup
    parse_changes(declaring_setup.baseline_names, event.baseline)
    if setup.baseline_schema.typed and not is_replicated(event, context):
        setup.baseline_schema.check_stored(unpack_baseline(setup.baseline_names, event.baseline))


def get_repeated_baseline(setup: Setup, candidate: Candidate, subject: Subject) -> Baseline:
    """Return the baselines of a repeated `candidate` that must equal those of `subject`.

    Members' values are compared one by one, and `list_new_baselines` fills the added baselines that are blank.
    """
    if not (setup.original or candidate.members):
        return candidate.baseline
    skipped_names = _collect_names(list_new_baselines(setup, candidate, subject).values())
    values = unpack_baseline(setup.baseline_names, candidate.baseline)
    return {name: value for name, value in values.items() if name not in skipped_names}


def list_new_baselines(setup: Setup, candidate: Candidate, subject: Subject) -> BaselinesByMember:
    """Return what a roster may add to an allocated `subject`: its members' baselines, and blank added ones."""
    by_member = get_member_baselines(candidate)
    if setup.original:
        names = setup.baseline_names
        skipped_names = _collect_names([setup.original.baseline_names, unpack_baseline(names, subject.baseline)])
        skipped_names |= _collect_names(by_member.values())
        values = unpack_baseline(names, candidate.baseline)
        if added_names := [name for name in values if name not in skipped_names]:
            by_member[""] = {name: values[name] for name in added_names}
    return by_member


def _collect_names(baselines: Iterable[Iterable[str]]) -> set[str]:
    return set[str]().union(*baselines)


# Recording


@dataclass
class BaselineChanges:
    """What some baselines would change in one subject."""

    baselines: BaselinesByMember = field(default_factory=dict)
    previous: BaselinesByMember = field(default_factory=dict)
    unchanged_count: int = 0
    conflicts: list[tuple[str, str, Value, Value | None]] = field(default_factory=list)
    """The member, the name, the new value and the stored one, where they differ and nothing allows the change."""
    inactive_members: list[str] = field(default_factory=list)
    """Those whose values are left out because they have withdrawn, with "" for a void or withdrawn subject."""


def compare_baselines(
    context: Context,
    aggregate: SubjectAggregate,
    baselines: Mapping[str, Mapping[str, Value | None]],
    *,
    replaces: Mapping[str, Mapping[str, Value | None]] | None = None,
    replaces_any: bool = False,
) -> BaselineChanges:
    """Compare `baselines` with the stored ones. A new value fills a blank, or replaces the value in `replaces`."""
    changes = BaselineChanges()
    if aggregate.subject.state in INACTIVE_STATES:
        changes.inactive_members.append("")
        return changes
    replaced_values: set[tuple[str, str, Value]] | None = None
    for given_member, values in baselines.items():
        member = _resolve_member(aggregate, given_member)
        if aggregate.is_inactive(aggregate.get_entry(None, member or None)):
            changes.inactive_members.append(member)
            continue
        stored_values = _get_stored_values(context.setup, aggregate, member)
        for name, value in values.items():
            if value is None:
                continue
            stored = stored_values.get(name)
            if is_same(value, stored):
                changes.unchanged_count += 1
            elif stored is None or replaces_any or stored == (replaces or {}).get(given_member, {}).get(name):
                changes.baselines.setdefault(member, {})[name] = value
                if stored is not None:
                    changes.previous.setdefault(member, {})[name] = stored
            else:
                if replaced_values is None:
                    replaced_values = set(iter_replaced_values(context.read_history(aggregate.subject)))
                if (get_member_key(member), name, value) in replaced_values:
                    changes.unchanged_count += 1
                else:
                    changes.conflicts.append((member, name, value, stored))
    return changes


def drop_cluster_values(setup: Setup, aggregate: SubjectAggregate, baselines: BaselinesByMember) -> int:
    """Remove from `baselines` those for which every member only repeats its cluster's value, and count the values."""
    member_values = [values for member, values in baselines.items() if member]
    if not member_values:
        return 0
    member_level_names = _list_member_level_names(setup, aggregate) | setup.baseline_schema.per_member_names
    dropped_count = 0
    for name, stored in unpack_baseline(setup.baseline_names, aggregate.subject.baseline).items():
        if name not in member_level_names and all(
            is_same(stored, values.get(name, stored)) for values in member_values
        ):
            dropped_count += sum(values.pop(name, None) is not None for values in member_values)
    return dropped_count


def _list_member_values(setup: Setup, aggregate: SubjectAggregate) -> list[dict[str, Value]]:
    return [unpack_member_baselines(setup.baseline_names, entry.baselines) for entry in aggregate.list_member_entries()]


def _list_member_level_names(setup: Setup, aggregate: SubjectAggregate) -> set[str]:
    return _collect_names(_list_member_values(setup, aggregate))


def iter_replaced_values(history: Iterable[Event]) -> Iterator[tuple[str, str, Value]]:
    """Yield the member's key, the name and the value of each baseline that has been corrected since."""
    for event in history:
        if isinstance(event, BaselinesRecorded | SubjectAmended):
            previous = event.previous if isinstance(event, BaselinesRecorded) else {"": event.previous}
            for member, values in previous.items():
                yield from (
                    (get_member_key(member), name, value) for name, value in values.items() if value is not None
                )


def _resolve_member(aggregate: SubjectAggregate, member: str) -> str:
    """Return the stored spelling of `member`, or "" for the subject itself."""
    if not member:
        return ""
    if stored_member := aggregate.find_member(member):
        return stored_member
    raise UnknownSubject(
        f"{quote_text(aggregate.subject.subject)} has no member {quote_text(member)}. Check the id, or first list the "
        "cluster's members by allocating it again with them."
    )


def _get_stored_values(setup: Setup, aggregate: SubjectAggregate, member: str) -> Mapping[str, Value]:
    if member:
        return unpack_member_baselines(setup.baseline_names, aggregate.get_entry(None, member).baselines)
    return unpack_baseline(setup.baseline_names, aggregate.subject.baseline)


def describe_conflict(subject: Subject, changes: BaselineChanges) -> str:
    """Return a sentence on the first conflict in `changes`."""
    member, name, value, stored = changes.conflicts[0]
    return (
        f"{quote_subject(subject.subject, member or None)} already has the baseline {name} {format_exact(stored)}, not "
        f"{format_exact(value)}."
    )


@dataclass(frozen=True)
class RecordBaselines(Command):
    """Stores what `compare_baselines` returned. It takes an aggregate, so that a batch needs no lookup."""

    aggregate: SubjectAggregate
    changes: BaselineChanges
    reason: str | None
    imported_from: str | None = None


@decide.register(RecordBaselines)
def _decide_recording(command: RecordBaselines, context: CommandContext) -> Decision:
    aggregate, changes = command.aggregate, command.changes
    if not changes.baselines:
        return Decision((), aggregate)
    event = BaselinesRecorded(
        **context.create_metadata(),
        imported_from=command.imported_from,
        subject=aggregate.subject.subject,
        baselines=changes.baselines,
        previous=changes.previous,
        reason=command.reason,
    )
    return Decision([event], aggregate)


def check_recordable(context: Context, aggregate: SubjectAggregate, baselines: BaselinesByMember) -> None:
    """Raise if another site allocated the subject, or if a cluster would get a baseline that its members have."""
    subject, local_site = aggregate.subject, context.state.local_site
    if local_site and subject.site != local_site:
        raise HomeOnly(f"{quote_text(subject.subject)} was allocated elsewhere. Record its baselines in the home file.")
    if names := baselines.get(""):
        check_cluster_level(context.setup, aggregate, names)


def check_cluster_level(setup: Setup, aggregate: SubjectAggregate, names: Collection[str]) -> None:
    """Raise if any of the baselines `names` of a cluster is derived from its members' own values."""
    if aggregate.members is None:
        return
    member_level_names = _list_member_level_names(setup, aggregate)
    if derived_names := [name for name in names if name in member_level_names]:
        raise InvalidInput(
            f"The baseline {format_list(derived_names)} of {quote_text(aggregate.subject.subject)} is computed from "
            "its members' own values. Record or correct those instead."
        )


def validate_recording(event: BaselinesRecorded, context: Context, aggregate: SubjectAggregate) -> None:
    """Check the members, the names and the types, and that `previous` is what is stored."""
    setup = context.setup
    if not is_site_history(event, context):
        check_recordable(context, aggregate, event.baselines)
    if aggregate.subject.state in INACTIVE_STATES:
        raise build_inactive_error(aggregate.subject, member=None)
    for member, values in event.baselines.items():
        if aggregate.is_inactive(aggregate.get_entry(None, _resolve_member(aggregate, member) or None)):
            raise build_inactive_error(aggregate.subject, member)
        stored_values, previous = _get_stored_values(setup, aggregate, member), event.previous.get(member, {})
        for name, value in values.items():
            if name not in setup.baseline_names:
                raise InvalidInput(f"{quote_text(name)} is not a baseline.")
            # None stands for an erased value.
            if value is not None and previous.get(name) != stored_values.get(name):
                raise InvalidInput(f"previous must hold the stored baselines of {quote_text(event.subject)}.")
        if not is_replicated(event, context):
            setup.baseline_schema.check_stored(values)


def apply_recording(setup: Setup, state: State, event: BaselinesRecorded, aggregate: SubjectAggregate) -> Change:
    """Store the values, and summarize the members' in their cluster's baselines."""
    entries = {}
    for member, values in event.baselines.items():
        if member:
            key = aggregate.get_key(None, member)
            entry = aggregate.entries[key]
            stored_values = unpack_member_baselines(setup.baseline_names, entry.baselines)
            packed = pack_member_baselines(setup.baseline_names, stored_values | values)
            entries[key] = aggregate.entries[key] = entry._replace(baselines=packed)
    previous = aggregate.subject
    baseline = apply_changes(setup.baseline_names, previous.baseline, event.baselines.get("", {}))
    aggregate.subject = replace(previous, baseline=baseline)
    names = _collect_names(values for member, values in event.baselines.items() if member)
    if event.reason is None:
        # A roster's later members do not change the value that the cluster was allocated with.
        names -= unpack_baseline(setup.baseline_names, baseline).keys()
    summarize_members(setup, aggregate, names)
    # The pilot's split uses only the original baselines.
    if _collect_names(event.baselines.values()).isdisjoint((setup.original or setup).baseline_names):
        state.recommendation_outdated = state.recommendation is not None
    else:
        totals.invalidate_results(setup.design, state, previous)
    return Change(aggregate.subject, entries, aggregate.primary_key, is_amendment=True)


def summarize_members(setup: Setup, aggregate: SubjectAggregate, names: Collection[str]) -> None:
    """Set each of the baselines `names` of a cluster to the mean or the mode of its members' own values."""
    if names:
        summary = aggregate_members(names, _list_member_values(setup, aggregate))
        baseline = apply_changes(setup.baseline_names, aggregate.subject.baseline, dict.fromkeys(names) | summary)
        aggregate.subject = replace(aggregate.subject, baseline=baseline)


def erase_member_baselines(setup: Setup, aggregate: SubjectAggregate, member: str | None) -> None:
    """Delete the own baselines of `member`, or of every member, and take them out of the cluster's."""
    names: set[str] = set()
    for key, entry in aggregate.entries.items():
        if entry.baselines and (not member or key.member == get_member_key(member)):
            names.update(unpack_member_baselines(setup.baseline_names, entry.baselines))
            aggregate.entries[key] = entry._replace(baselines=None)
    summarize_members(setup, aggregate, names)


def redact_recording(event: BaselinesRecorded, erasures: Erasures) -> Event:
    """Withhold an erased subject's event. One member's erasure leaves the values of the others."""
    return withhold_event(event) if erasures.is_erased(event.subject) else event
