"""Keeps the running totals in `State` consistent with a subject's entries. The reducers share it."""

from collections.abc import Sequence
lazy from statistics import fmean

from tsna_sdk.domain.state import State
from tsna_sdk.domain.subject_aggregate import PENDING, Entry, ObservationKey, SubjectAggregate
from tsna_sdk.model.design import Design
from tsna_sdk.model.subjects import Subject, SubjectState


def set_entry(design: Design, state: State, aggregate: SubjectAggregate, key: ObservationKey, entry: Entry) -> None:
    """Replace the entry of `key`, and update the totals that count it."""
    previous = aggregate.entries.get(key, PENDING)
    if key == aggregate.primary_key:
        _update_arm_totals(state, aggregate, previous, entry)
        invalidate_results(design, state, aggregate.subject)
    elif key.outcome == aggregate.primary_key.outcome:
        _update_member_totals(state, aggregate, aggregate.entries.get(key), entry)
    else:
        _update_secondary_totals(design, state, key.outcome, previous, entry)
    aggregate.put_entry(key, entry)


def set_first_entries(
    design: Design, state: State, outcome: str | None, aggregates: Sequence[SubjectAggregate], entries: Sequence[Entry]
) -> None:
    """Do as `set_entry` for subjects that have no entry for `outcome`, with `entries` that have the same state."""
    if outcome is None:
        for aggregate, entry in zip(aggregates, entries, strict=True):
            set_entry(design, state, aggregate, aggregate.primary_key, entry)
        return
    _update_secondary_totals(design, state, outcome, PENDING, entries[0], len(entries))
    for aggregate, entry in zip(aggregates, entries, strict=True):
        aggregate.entries[ObservationKey(aggregate.subject.position, "", outcome)] = entry


def summarize_cluster(design: Design, state: State, aggregate: SubjectAggregate, recorded_at: str | None) -> None:
    """Set a cluster's primary outcome to its members' mean, or to pending while any member is pending.

    The mean of times to an event is that of the days followed, which no analysis uses.
    """
    assert aggregate.members
    mean = None if aggregate.members.pending else aggregate.members.mean
    if mean is not None and design.primary_model.is_censorable:
        mean = fmean(abs(entry.value) for entry in aggregate.list_member_entries() if entry.value is not None)
    cluster_state: SubjectState = "missing" if mean is None else "observed"
    if aggregate.subject.state == "withdrawn":
        cluster_state = "withdrawn"
    elif aggregate.members.pending:
        cluster_state = "pending"
    set_entry(design, state, aggregate, aggregate.primary_key, Entry(None, cluster_state, mean, recorded_at))


def invalidate_results(design: Design, state: State, subject: Subject) -> None:
    """Mark as outdated the split and the recommendation, if they used the data of `subject` before a change."""
    if subject.outcome is not None and state.split and design.adapts and not state.split_is_frozen:
        state.split_outdated = True
    state.recommendation_outdated = state.recommendation is not None


def count_missing(state: State, aggregate: SubjectAggregate) -> tuple[int, int]:
    """Count the missing subjects in the subject's stage and arm, and the missing members in its arm."""
    members = state.member_accumulators.get(aggregate.arm)
    return state.accumulators[aggregate.subject.stage][aggregate.arm].missing, members.missing if members else 0


def update_missing_after_view(state: State, aggregate: SubjectAggregate, missing_before: tuple[int, int]) -> None:
    """Add the change in `count_missing` since `missing_before` to `state.missing_after_view`."""
    subjects_before, members_before = missing_before
    subjects_after, members_after = count_missing(state, aggregate)
    subject_count, member_count = state.missing_after_view
    state.missing_after_view = (
        max(subject_count + subjects_after - subjects_before, 0),
        max(member_count + members_after - members_before, 0),
    )


def _update_arm_totals(state: State, aggregate: SubjectAggregate, previous: Entry, entry: Entry) -> None:
    subject = aggregate.subject
    accumulator = state.accumulators[subject.stage][aggregate.arm]
    was_resolved, is_resolved = previous.state != "pending", entry.state != "pending"
    if was_resolved:
        accumulator.remove(previous.value)
    if is_resolved:
        accumulator.add(entry.value)
    state.resolved += is_resolved - was_resolved
    if subject.site:
        state.sites[subject.site].resolved += is_resolved - was_resolved


def _update_member_totals(state: State, aggregate: SubjectAggregate, previous: Entry | None, entry: Entry) -> None:
    """Update the cluster's and the arm's sums. `previous` is None for a new member."""
    assert aggregate.members
    for accumulator in (aggregate.members, state.member_accumulators[aggregate.arm]):
        if previous is None:
            accumulator.allocated += 1
        elif previous.state != "pending":
            accumulator.remove(previous.value)
        if entry.state != "pending":
            accumulator.add(entry.value)


def _update_secondary_totals(
    design: Design, state: State, outcome: str, previous: Entry, entry: Entry, count: int = 1
) -> None:
    """Count `count` values of `outcome` that changed from the state of `previous` to that of `entry`."""
    old_state, new_state = previous.counted_state, entry.counted_state
    observed, missing = state.secondary_counts.get(outcome, (0, 0))
    observed += count * ((new_state == "observed") - (old_state == "observed"))
    missing += count * ((new_state == "missing") - (old_state == "missing"))
    state.secondary_counts[outcome] = observed, missing
    if outcome == design.take_up and state.recommendation:
        state.recommendation_outdated = True
