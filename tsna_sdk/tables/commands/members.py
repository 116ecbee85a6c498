"""Handles the rows of a cluster's members: repeated submissions, an inferred member column, and their mean."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from tsna_sdk.application.reader import TrialReader
from tsna_sdk.model.errors import TableError
from tsna_sdk.model.formatting import format_count
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.remedies import Message, suggest_options
from tsna_sdk.model.subjects import Reading
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.mapping.id_columns import NO_MEMBER_COLUMN, list_member_candidates
from tsna_sdk.tables.names import format_cell
from tsna_sdk.tables.parsing.identifiers import read_member_id
from tsna_sdk.tables.readers.sheet import Row


class SubmissionDeduplicator:
    """Detects identical rows. Without a submission id, two members can have identical rows by chance."""

    def __init__(self, table: Table) -> None:
        self._table = table
        has_submission_ids = table.find_tool_columns(tool.submission_ids for tool in table.tools)
        self.columns_used = range(len(table.columns) if has_submission_ids else 0)
        self._rows: set[tuple[object, ...]] = set()

    def is_duplicate(self, number: int, row: Row) -> bool:
        """Record `row`. If an earlier row is identical, add a note and return True."""
        if not self.columns_used:
            return False
        if tuple(row) in self._rows:
            self._table.notes.append(f"Skipped row {number}, which repeats a submission.")
            return True
        self._rows.add(tuple(row))
        return False


class _MemberRow(NamedTuple):
    cluster_key: str
    candidate_ids: list[str]
    """Its member id according to each candidate column."""
    content_hash: int
    """A hash of its cells, apart from the cluster id and the outcomes."""


class MemberInference:
    """Infers the member column from all rows, for an average without the `member` option."""

    def __init__(self, table: Table, reserved_columns: Collection[int]) -> None:
        self._table = table
        self._candidates = list_member_candidates(table, reserved_columns)
        self.columns_used = [index for index in table.user_columns if index not in reserved_columns]
        self._rows: dict[int, _MemberRow] = {}

    def add_row(self, number: int, cluster_id: str, row: Row) -> None:
        candidate_ids = [read_member_id(row, [index], self._table.sheet) for index in self._candidates]
        content_hash = hash(tuple(format_cell(row[index]).casefold() for index in self.columns_used))
        self._rows[number] = _MemberRow(match_key(cluster_id), candidate_ids, content_hash)

    def infer_members(self) -> tuple[list[int], dict[int, str]]:
        """Return the member column, if there is one, and the member ids by row number. Raise if they are ambiguous."""
        cluster_count = len({row.cluster_key for row in self._rows.values()})
        member_counts = {offset: self._count_members(offset) for offset in range(len(self._candidates))}
        # A district's or an interviewer's id has few values within a cluster.
        offsets = [
            offset for offset, count in member_counts.items() if count > cluster_count and 2 * count >= len(self._rows)
        ]
        columns = [self._candidates[offset] for offset in offsets]
        # Rows that share an id but differ elsewhere may be one member twice, or two people of one household.
        if any(member_counts[offset] < self._count_members(offset, by_content=True) for offset in offsets):
            raise TableError(
                f"Some rows of a cluster agree in {self._table.format_headings(columns)} but differ elsewhere, so "
                "they may be one member or two. Name the columns that identify members with ",
                suggest_options(member=...),
                f": {self._table.format_headings(self.columns_used)}. If each row is a member, use ",
                suggest_options(member=[NO_MEMBER_COLUMN]),
                ".",
            )
        if offsets:
            return columns[:1], {number: row.candidate_ids[offsets[0]] for number, row in self._rows.items()}
        if len(self._rows) > cluster_count:
            self._table.notes.append(
                Message(
                    "No column identifies a cluster's members, so one who was interviewed twice counts twice. If "
                    "there is one, name it with ",
                    suggest_options(member=...),
                    ".",
                )
            )
        return [], {}

    def _count_members(self, offset: int, by_content: bool = False) -> int:
        """Count the members by one candidate column and optionally by content. Each blank id is a separate member."""
        named_rows = [row for row in self._rows.values() if row.candidate_ids[offset]]
        members = {
            (row.cluster_key, match_key(row.candidate_ids[offset]), by_content and row.content_hash)
            for row in named_rows
        }
        return len(members) + len(self._rows) - len(named_rows)


def average_members(members: Sequence[Reading]) -> Reading:
    """Return a subject's reading from one reading for each member. It has no value if no member has one."""
    values = [member.value for member in members if member.value is not None]
    return members[0]._replace(
        value=fmean(values) if values else None,
        reason=max(member.reason for member in members),
        averaged=len(values) or None,
        members_lost=len(members) - len(values) or None,
        member=None,
    )


def describe_attrition(reader: TrialReader, means_by_key: Mapping[str, Reading]) -> Iterator[str]:
    """Yield a sentence for each arm on the members that have no value in the clusters' means."""
    means_by_arm = defaultdict(list)
    for key, cluster in reader.find_subjects(list(means_by_key)):
        means_by_arm[reader.get_arm(cluster)].append(means_by_key[key])
    for arm in reader.arms:
        if means := means_by_arm[arm]:
            lost_count = sum(mean.members_lost or 0 for mean in means)
            member_count = lost_count + sum(mean.averaged or 0 for mean in means)
            yield (
                f"{arm}: {lost_count:,} of the file's {format_count(member_count, 'member')} had no outcome "
                f"({lost_count / member_count:.1%}), in {format_count(len(means), 'cluster')}."
            )
