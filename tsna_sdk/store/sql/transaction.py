"""Appends events and updates the derived tables, in SQL that both databases accept."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from itertools import batched, chain, count
from operator import attrgetter
from typing import Any, ClassVar

from pydantic import TypeAdapter
from pydantic_core import to_json

from tsna_sdk.domain.state import State
from tsna_sdk.domain.subject_aggregate import Change, Entry, ObservationKey
from tsna_sdk.model.baselines import Baseline
from tsna_sdk.model.events import Event, format_timestamp
from tsna_sdk.model.ids import match_key
from tsna_sdk.store.codec import Head, StoredEvent
from tsna_sdk.store.heartbeat import Heartbeat
from tsna_sdk.store.sql.event_buffer import EventBuffer
from tsna_sdk.store.sql.queries import BASELINE_INDEX, SUBJECT_COLUMNS, Queries, decode_baseline
from tsna_sdk.store.sql.tables import TABLES
lazy from tsna_sdk.domain.value_batches import ValueBatch
lazy from tsna_sdk.model.sites import SubjectsListed

ROWS_PER_INSERT = 100
# Small enough to stay in the CPU cache until they are written.
EVENTS_PER_FLUSH = 200
Row = tuple[object, ...]
# A new subject has no outcome yet, and its baseline needs converting.
_NEW_COLUMNS = [name for name in SUBJECT_COLUMNS if name not in ("outcome", "recorded_at", "baseline")]
_NEW_SUBJECTS_TARGET = f"subjects ({', '.join(_NEW_COLUMNS)}, baseline, key, events)"
_FIRST_VALUES_TARGET = "observations (outcome, position, key, state, value, recorded_at, is_listed, events)"
_get_new_columns = attrgetter(*_NEW_COLUMNS)
_UPSERT_ENTRY = (
    " ON CONFLICT (outcome, position, key) DO UPDATE SET state = excluded.state, value = excluded.value, "
    "recorded_at = excluded.recorded_at, is_listed = excluded.is_listed, "
    "baselines = excluded.baselines, events = observations.events || ',' || excluded.events"
)
_UPSERT_ID = " ON CONFLICT (key) DO UPDATE SET position = excluded.position"


@cache
def _get_state_adapter() -> TypeAdapter[State]:
    return TypeAdapter(State)


def encode_state(state: State) -> str:
    """Return `state` as JSON. Omitting defaults keeps a plain trial's under the 2 kB at which PostgreSQL compresses."""
    return _get_state_adapter().serializer.to_json(state, exclude_defaults=True).decode()


def decode_state(data: str) -> State:
    return _get_state_adapter().validate_json(data)


@cache
def _format_placeholders(row_count: int, column_count: int) -> str:
    return ", ".join([f"({', '.join('?' * column_count)})"] * row_count)


def _encode_entries(entries: Mapping[ObservationKey, tuple[Entry, str]]) -> list[Row]:
    rows: list[Row] = []
    for (position, key, outcome), (entry, events) in entries.items():
        member, state, value, recorded_at, is_listed, baselines = entry
        stored_baselines = baselines[0] if baselines and len(baselines) == 1 else baselines
        baselines_json = None if stored_baselines is None else to_json(stored_baselines).decode()
        rows.append((outcome, position, key, member, state, value, recorded_at, int(is_listed), baselines_json, events))
    return rows


class SqlTransaction(Queries):
    """Buffers writes, and flushes them before any read."""

    CONFLICT_CLAUSE: ClassVar[str] = ""
    """The text after the INSERT and UPDATE keywords."""

    def __init__(self, *, writing: bool) -> None:
        self.writing, self._event_buffer = writing, EventBuffer(Head())
        self.state: State | None = None
        self.heartbeat: Heartbeat | None = None
        self.is_backup = self.derived_outdated = self.needs_purge = False
        self._new_subjects: list[Row] = []
        self._changed_subjects: list[Row] = []
        self._allocation_times: list[Row] = []
        self._first_values: list[Row] = []
        # By key, since one statement may not change a row twice. Each has the sequence numbers of its new events.
        self._entries: dict[ObservationKey, tuple[Entry, str]] = {}
        self._other_ids: dict[str, int] = {}
        self._absent_bookmark_kinds = set()

    @abstractmethod
    def execute_many(self, sql: str, rows: Sequence[Row]) -> None:
        """Run a statement that returns nothing, once for each row of parameters."""

    @abstractmethod
    def fetch_pages(self, sql: str) -> Iterator[list[Any]]:
        """Yield the rows of `sql` in pages, without loading all of them into memory."""

    def report_progress(self) -> None:
        if self.heartbeat:
            self.heartbeat.report_progress()

    def enable_log_edits(self) -> AbstractContextManager[None]:
        """Let the block update and delete events, which triggers refuse to other programs."""
        return nullcontext()

    def encode_baseline(self, baseline: Baseline) -> float | str | None:
        return to_json(baseline).decode() if isinstance(baseline, dict) else baseline

    def prepare_bulk_insert(self, count: int) -> AbstractContextManager[None]:
        return nullcontext()

    @property
    def head(self) -> Head:
        return self._event_buffer.get_head()

    @head.setter
    def head(self, head: Head) -> None:
        self._event_buffer = EventBuffer(head)

    @property
    def last_sequence(self) -> int:
        return self._event_buffer.sequence

    def append(self, event: Event, change: Change | None = None) -> None:
        self._event_buffer.append(event)
        if change:
            self.put(change, event)
        if event.sequence % EVENTS_PER_FLUSH == 0:
            self.flush()

    def append_batch(self, batch: ValueBatch) -> None:
        self._event_buffer.append_batch(batch)
        self.put_batch(batch)
        if batch.template.sequence // EVENTS_PER_FLUSH < self.last_sequence // EVENTS_PER_FLUSH:
            self.flush()

    def erase_events(self, rows: Sequence[StoredEvent]) -> None:
        self.flush()
        if rows:
            with self.enable_log_edits():
                sql = "UPDATE events SET data = ? WHERE sequence = ?"
                self.execute_many(sql, [(row.data, row.sequence) for row in rows])
        self.request_purge()

    def replace_events(self, after: int, rows: Iterable[StoredEvent]) -> None:
        self.flush()
        if after < self.last_sequence:
            with self.enable_log_edits():
                self.execute("DELETE FROM events WHERE sequence > ?", [after])
            self.request_purge()
        for batch in batched(rows, ROWS_PER_INSERT, strict=False):
            self._insert("events", batch)
        self.head = self.read_head()
        self._reset_derived_sequence()

    @abstractmethod
    def _reset_derived_sequence(self) -> None:
        """Reset `get_last_derived_sequence`, so that a shorter log does not count as truncated."""

    def request_purge(self) -> None:
        self.needs_purge = True

    def put(self, change: Change, event: Event) -> None:
        # Each row lists its events, so the events table needs no index by subject.
        subject, sequence, has_observation_row = change.subject, event.sequence, False
        if change.other_id:
            self._other_ids.update([change.other_id])
        for key, entry in change.entries.items() if change.entries else ():
            # The subject's own primary outcome has columns in its row.
            if key == change.primary_key:
                continue
            has_observation_row = True
            buffered = self._entries.get(key)
            self._entries[key] = entry, f"{buffered[1]},{sequence}" if buffered else str(sequence)
        if subject is None:
            return
        if event.type == "subject_allocated":
            extra_values = self.encode_baseline(subject.baseline), match_key(subject.subject), str(sequence)
            self._new_subjects.append((*_get_new_columns(subject), *extra_values))
            return
        position = subject.position
        if event.type == "allocation_dated":
            self._allocation_times.append((subject.allocated_at, position))
        if change.is_amendment:
            self._query(
                "UPDATE subjects SET subject = ?, key = ?, baseline = ? WHERE position = ?",
                subject.subject,
                match_key(subject.subject),
                self.encode_baseline(subject.baseline),
                position,
            )
        event_suffix = f",{sequence}" if change.is_amendment or not has_observation_row else ""
        self._changed_subjects.append((subject.state, subject.outcome, subject.recorded_at, event_suffix, position))

    def put_batch(self, batch: ValueBatch) -> None:
        outcome, recorded_at = batch.template.outcome, format_timestamp(batch.template.time)
        positions = [aggregate.subject.position for aggregate in batch.aggregates]
        rows = zip(positions, batch.values, batch.sequences, strict=True)
        if outcome is None:
            self._changed_subjects += [
                ("observed", value, recorded_at, f",{sequence}", position) for position, value, sequence in rows
            ]
        else:
            self._first_values += [
                (outcome, position, "", "observed", value, recorded_at, 0, str(sequence))
                for position, value, sequence in rows
            ]

    def put_listed_subjects(self, event: SubjectsListed, first_position: int, keys: Sequence[str]) -> None:
        rows = zip(count(first_position), event.subject_ids, event.stages, event.times, keys)
        self.execute(
            f"INSERT {self.CONFLICT_CLAUSE} INTO subjects (position, subject, stage, allocated_at, key, state, period, "
            f"events) SELECT *, 'pending', 0, ? FROM (VALUES {_format_placeholders(len(keys), 5)}) AS listed",
            [str(event.sequence), *chain.from_iterable(rows)],
        )

    def flush(self) -> None:
        """Send the buffered events and derived rows to the database."""
        if new_events := self._event_buffer.pop_rows():
            self._insert("events", new_events)
        if self._new_subjects:
            self._insert(_NEW_SUBJECTS_TARGET, self._new_subjects)
            self._new_subjects.clear()
        if self._first_values:
            self._insert(_FIRST_VALUES_TARGET, self._first_values)
            self._first_values.clear()
        if self._entries:
            self._insert("observations", _encode_entries(self._entries), _UPSERT_ENTRY)
            self._entries.clear()
        if self._other_ids:
            self._insert("other_ids", list(self._other_ids.items()), _UPSERT_ID)
            self._other_ids.clear()
        if self._allocation_times:
            self.execute_many("UPDATE subjects SET allocated_at = ? WHERE position = ?", self._allocation_times)
            self._allocation_times.clear()
        if self._changed_subjects:
            self.execute_many(
                f"UPDATE {self.CONFLICT_CLAUSE} subjects SET state = ?, outcome = ?, recorded_at = ?, "
                "events = events || ? WHERE position = ?",
                self._changed_subjects,
            )
            self._changed_subjects.clear()

    def _insert(self, table: str, rows: Sequence[Row], on_conflict: str = "") -> None:
        """Insert `rows` in batches. sqlite-utils' insert_all converts each value, which doubles the cost."""
        for start in range(0, len(rows), ROWS_PER_INSERT):
            batch = rows[start : start + ROWS_PER_INSERT]
            values = _format_placeholders(len(batch), len(batch[0]))
            sql = f"INSERT {self.CONFLICT_CLAUSE} INTO {table} VALUES {values}{on_conflict}"
            self.execute(sql, list(chain.from_iterable(batch)))

    def insert_due_visits(self, rows: Sequence[tuple[str, str, str, int]]) -> None:
        self._insert("due_visits", rows)

    def delete_due_visits(self, positions: Sequence[int] | None = None, visits: Sequence[str] = ()) -> None:
        if positions is None:
            self._query("DELETE FROM due_visits")
        for visit in visits:
            self._query(
                "DELETE FROM due_visits WHERE (site, visit, allocated_at, position) IN ("
                "SELECT coalesce(site, ''), CAST(? AS text), allocated_at, position FROM subjects "
                f"WHERE position IN (SELECT value FROM {self.INTEGER_LIST}))",
                visit,
                to_json(positions).decode(),
            )

    def set_bookmark(self, kind: str, name: str, data: str | None) -> None:
        self._absent_bookmark_kinds.discard(kind)
        if data is None:
            self._query("DELETE FROM bookmarks WHERE kind = ? AND name = ?", kind, name)
        else:
            self._insert(
                "bookmarks", [(kind, name, data)], " ON CONFLICT (kind, name) DO UPDATE SET data = excluded.data"
            )

    def copy_rows(self, source: SqlTransaction, tables: Iterable[str]) -> None:
        """Copy the rows of `tables` from `source` into this store's empty tables, unchanged."""
        source.flush()
        self._absent_bookmark_kinds.clear()
        for name in filter(source.has_table, tables):
            for page in source.fetch_pages(f"SELECT * FROM {name} ORDER BY {', '.join(TABLES[name].key)}"):
                self._insert(name, list(map(self._convert_subject_row, page)) if name == "subjects" else page)
        self.head = self.read_head()

    def _convert_subject_row(self, subject: Row) -> Row:
        baseline = self.encode_baseline(decode_baseline(subject[BASELINE_INDEX]))
        return *subject[:BASELINE_INDEX], baseline, *subject[BASELINE_INDEX + 1 :]
