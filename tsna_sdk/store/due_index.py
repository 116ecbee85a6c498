"""Maintains the `due_visits` table, which has a row for each subject's visit that has a pending outcome.

A pending outcome has no row in `observations`, so without this index a list of due visits would scan every subject.
The table is empty unless the design has due days.
"""

from collections.abc import Iterable, Sequence
from itertools import batched

from tsna_sdk.domain.subject_aggregate import SubjectAggregate
from tsna_sdk.model.design import Design, get_logged_name
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.subjects import INACTIVE_STATES, Subject
from tsna_sdk.model.visits import Visit, get_due_days, has_due_days, list_visits
from tsna_sdk.store.aggregates import load_aggregates
from tsna_sdk.store.codec import Head
from tsna_sdk.store.protocol import PAGE_SIZE, Transaction, iter_subjects


def list_pending_outcomes(aggregate: SubjectAggregate, visit: Visit) -> list[tuple[str | None, str]]:
    """Return the member and the name of each pending outcome of `visit`. The member is None if there are none."""
    subject = aggregate.subject
    if subject.state in INACTIVE_STATES or subject.stage == "elsewhere":
        return []
    if aggregate.members is None:
        return [(None, name) for name in visit.outcomes if aggregate.get_entry(name, None).state == "pending"]
    members = aggregate.list_members()
    if not members:
        return [(None, name) for name in visit.outcomes if subject.state == "pending"]
    return [
        (member, name)
        for member in members
        for name in visit.outcomes
        if aggregate.get_entry(name, member).state == "pending"
    ]


def load_visit_aggregates(
    transaction: Transaction, design: Design, subjects: Sequence[Subject]
) -> list[SubjectAggregate]:
    """Load each of `subjects` with the outcomes that can be due."""
    names = [get_logged_name(design, outcome) for outcome in design.outcomes if get_due_days(outcome) is not None]
    return load_aggregates(transaction, design, subjects, names)


def fill_due_index(transaction: Transaction, design: Design) -> None:
    """Fill the empty table."""
    if has_due_days(design.outcomes):
        _insert_rows(transaction, design, iter_subjects(transaction))


def update_due_index(transaction: Transaction, design: Design, previous_design: Design, previous_head: Head) -> None:
    """Update the rows of the subjects that have an event after `previous_head`."""
    visits = list_visits(design.outcomes)
    is_log_replaced = transaction.get_head_at(previous_head.sequence) != previous_head
    # A row's key has the time of allocation, so the old row of a dated subject cannot be looked up.
    has_new_dates = bool(list(transaction.read_events_of_types(["allocation_dated"], previous_head.sequence)))
    if is_log_replaced or has_new_dates or visits != list_visits(previous_design.outcomes):
        return _rebuild_due_index(transaction, design)
    for subject_ids in batched(transaction.list_changed_ids(previous_head.sequence), PAGE_SIZE, strict=False):
        positions = transaction.get_positions(list(map(match_key, subject_ids)))
        # An id that two sites gave out has no position.
        if not all(positions):
            return _rebuild_due_index(transaction, design)
        transaction.delete_due_visits(positions, [visit.key for visit in visits])
        _insert_rows(transaction, design, transaction.get_subjects_at(positions))


def _rebuild_due_index(transaction: Transaction, design: Design) -> None:
    transaction.delete_due_visits()
    fill_due_index(transaction, design)


def _insert_rows(transaction: Transaction, design: Design, subjects: Iterable[Subject]) -> None:
    visits = {visit.key: visit for visit in list_visits(design.outcomes)}
    for page in batched(subjects, PAGE_SIZE, strict=False):
        transaction.insert_due_visits(
            [
                (aggregate.subject.site or "", key, aggregate.subject.allocated_at, aggregate.subject.position)
                for aggregate in load_visit_aggregates(transaction, design, page)
                for key, visit in visits.items()
                if list_pending_outcomes(aggregate, visit)
            ]
        )
