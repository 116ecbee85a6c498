"""Generates ids for cluster members that have none, so that importing their rows again counts nobody twice."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import count

from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.formatting import format_count, format_list, quote_text
from tsna_sdk.model.outcome_events import OutcomeEvent
from tsna_sdk.model.remedies import suggest_call, suggest_options

_GENERATED_ID = re.compile(r"row-(\d+)")
Values = tuple[float | str | None, ...]
"""One row's outcomes: each a number, "missing", or None for a blank."""


def assign_member_ids(
    unit: UnitOfWork, cluster_id: str, outcomes: Sequence[str | None], rows: Sequence[Values]
) -> list[str]:
    """Return a member id for each of a cluster's rows, whatever their order.

    A row takes the id of a member that was imported with its values. The remaining rows replace the remaining
    members in order, and then become new members.
    """
    stored, observed = _load_members(unit, cluster_id, outcomes)
    member_by_row = _match_by_values(stored, rows)
    matched = set(member_by_row.values())
    unmatched_rows = [index for index in range(len(rows)) if index not in member_by_row]
    changed = [member for member in observed if member not in matched]
    if len(changed) > len(unmatched_rows):
        raise InvalidInput(
            f"{quote_text(cluster_id)} has {format_count(len(observed), 'member')} with a stored value, and this "
            f"table has no row for {format_list(changed, 5)}. Without member ids, all of a cluster's rows must be in "
            "one table. If a row was removed or rejected, use ",
            suggest_call("mark_missing", member=..., reason=...),
            ".",
        )
    unused = [
        member for member, values in stored.items() if values.count(None) == len(values) and member not in observed
    ]
    generated = (member for number in count(1) if (member := f"row-{number}") not in stored)
    available = iter([*changed, *unused])
    for index in unmatched_rows:
        member_by_row[index] = next(available, None) or next(generated)
    return [member_by_row[index] for index in range(len(rows))]


def _load_members(
    unit: UnitOfWork, cluster_id: str, outcomes: Sequence[str | None]
) -> tuple[dict[str, Values], list[str]]:
    """Return each member's last imported values, and the members that now have a value of one of `outcomes`."""
    if not (cluster := unit.find_subject(cluster_id)):
        return {}, []
    aggregate = unit.load_full_aggregate(cluster)
    members = [member for member in aggregate.list_members() if member]
    if named := [member for member in members if not _GENERATED_ID.fullmatch(member)]:
        raise InvalidInput(
            f"The members of {quote_text(cluster_id)} have ids ({format_list(named, 3)}), so rows without one "
            "cannot be matched to them. Name their column with ",
            suggest_options(member=...),
            ".",
        )
    imported: dict[tuple[str | None, str | None], float | str] = {}
    for event in unit.read_history(cluster) if members else ():
        if isinstance(event, OutcomeEvent) and event.imported_from:
            imported[event.member, event.outcome] = "missing" if event.value is None else event.value
    stored = {member: tuple(imported.get((member, outcome)) for outcome in outcomes) for member in members}
    observed = [
        member
        for member in members
        if any(aggregate.get_entry(outcome, member).state == "observed" for outcome in outcomes)
    ]
    return stored, observed


def _match_by_values(stored: dict[str, Values], rows: Sequence[Values]) -> dict[int, str]:
    """Match members to rows that have all of their stored values, starting with the members that have most."""
    members_by_columns: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for member, values in stored.items():
        members_by_columns[tuple(index for index, value in enumerate(values) if value is not None)].append(member)
    member_by_row: dict[int, str] = {}
    for columns in sorted(filter(None, members_by_columns), key=len, reverse=True):
        rows_by_values: dict[Values, list[int]] = defaultdict(list)
        for index in reversed(range(len(rows))):
            if index not in member_by_row:
                rows_by_values[tuple(rows[index][column] for column in columns)].append(index)
        for member in members_by_columns[columns]:
            if candidates := rows_by_values[tuple(stored[member][column] for column in columns)]:
                member_by_row[candidates.pop()] = member
    return member_by_row
