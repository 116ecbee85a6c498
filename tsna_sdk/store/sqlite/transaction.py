"""A SQLite transaction: the shared queries, and the `seal` checksum that detects external edits."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial
from hashlib import sha256
from typing import Any, NamedTuple

lazy from sqlite_utils import Database

from tsna_sdk.store.codec import Head
from tsna_sdk.store.protocol import PAGE_SIZE
from tsna_sdk.store.sql.queries import SUBJECT_COLUMNS
from tsna_sdk.store.sql.tables import DERIVED_DEFINITIONS, DERIVED_VERSION, FORMAT, TABLES
from tsna_sdk.store.sql.transaction import Row, SqlTransaction, decode_state, encode_state
from tsna_sdk.store.sqlite.connection import get_format
lazy from tsna_sdk.store.sqlite import derived, migrations, purging

# Every version's subjects table has the columns up to this one.
_STABLE_COLUMNS = SUBJECT_COLUMNS[: SUBJECT_COLUMNS.index("recorded_at") + 1]
# SQLite builds an index by sorting in memory, with about 50 bytes for each key.
_MAX_KEYS_TO_SORT = 250_000


class _SavedState(NamedTuple):
    sequence: int = 0
    data: str = ""
    seal: bytes | None = None


class SqliteTransaction(SqlTransaction):
    TEXT_LIST = INTEGER_LIST = "json_each(?) AS listed"
    FLOOR = "CAST({} AS INTEGER)"
    CONCATENATE = "group_concat"
    # This avoids a statement journal. Any failure rolls back the whole transaction.
    CONFLICT_CLAUSE = "OR FAIL"

    def __init__(self, connection: sqlite3.Connection, *, writing: bool) -> None:
        super().__init__(writing=writing)
        self.connection = connection
        self.hides_secret = self.uses_temporary_tables = self._has_seal = False

    @cached_property
    def db(self) -> Database:
        """The connection in sqlite-utils, for work on the schema. Importing that, with numpy, is slow for a command."""
        return Database(self.connection, recursive_triggers=False, execute_plugins=False)

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> sqlite3.Cursor:
        self.report_progress()
        return self.connection.execute(sql, parameters)

    def execute_many(self, sql: str, rows: Sequence[Row]) -> None:
        self.report_progress()
        self.connection.executemany(sql, rows)

    def fetch_pages(self, sql: str) -> Iterator[list[Any]]:
        return iter(partial(self.execute(sql).fetchmany, PAGE_SIZE), [])

    def enable_log_edits(self) -> AbstractContextManager[None]:
        return purging.disable_triggers(self.db, ["events"])

    def _reset_derived_sequence(self) -> None:
        if self._has_state_table():
            self.execute("DELETE FROM state")
        self.invalidate_seal()

    def upgrade_format(self) -> None:
        if get_format(self.connection) < FORMAT:
            migrations.upgrade(self.db)

    def _has_unchained_tables(self) -> bool:
        """Return whether the file has `this_file` and `bookmarks`, which format 2 added."""
        return get_format(self.connection) >= 2

    def _has_state_table(self) -> bool:
        return bool(self.execute("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'state'").fetchall())

    def load(self) -> None:
        """Read the head. Also read the state, if the derived tables are current and their checksum matches."""
        self.head, self.derived_outdated = self.read_head(), True
        if self._has_unchained_tables():
            is_backup, version = self.execute("SELECT is_backup, derived_version FROM this_file").fetchone() or (0, 0)
            self.is_backup, self.derived_outdated = bool(is_backup), version != DERIVED_VERSION
        saved = self._read_saved_state()
        self._has_seal = not self.derived_outdated and saved.seal == self._compute_seal(saved.data)
        self.state = decode_state(saved.data) if self._has_seal else None

    def copy_from(self, source: SqlTransaction, last_derived_sequence: int) -> None:
        """Copy `source` into this empty trial, preserving any outdated or invalid data."""
        self.copy_rows(source, ["events", "bookmarks"] if source.derived_outdated else TABLES)
        for name in DERIVED_DEFINITIONS if source.derived_outdated else ():
            self.db.table(name).drop()
        self.db.table("state").insert({"sequence": last_derived_sequence, "data": "", "seal": b""})
        self.state = source.state
        self.derived_outdated = source.derived_outdated
        self.hides_secret = source.hides_secret

    def _read_saved_state(self) -> _SavedState:
        if not self._has_state_table():
            return _SavedState()
        return _SavedState(*self.execute("SELECT sequence, data, seal FROM state").fetchone() or ())

    def _compute_seal(self, data: str) -> bytes:
        # SQLite bumps the schema version when a trigger is dropped or a table replaced.
        (schema_version,) = self._query("PRAGMA schema_version").fetchone()
        return sha256(f"{self.head.hash!r}{schema_version}{data}".encode()).digest()

    def get_last_derived_sequence(self) -> int:
        sequence = self._read_saved_state().sequence
        return sequence if isinstance(sequence, int) else 0

    def save(self, since: Head | None = None) -> None:
        """Store the state and its checksum, unless the head still equals `since`. Do any requested purge first."""
        if self.needs_purge:
            self.flush()
            purging.purge_deleted_data(self.db)
            self.needs_purge = self._has_seal = False
        if self.state is None or (self._has_seal and self.head == since):
            return
        self.flush()
        if not self._has_seal:
            this_file = {"id": 1, "is_backup": self.is_backup, "derived_version": DERIVED_VERSION}
            self.db.table("this_file").upsert(this_file, pk="id")
            derived.create_state_table(self.db)
            self._has_seal = True
        data = encode_state(self.state)
        self.execute(
            "INSERT OR REPLACE INTO state (rowid, sequence, data, seal) VALUES (1, ?, ?, ?)",
            [self.head.sequence, data, self._compute_seal(data)],
        )

    def invalidate_seal(self) -> None:
        """Make the next `save` rewrite the metadata, the triggers and the state."""
        self._has_seal = False

    def is_reusable(self, writing: bool) -> bool:
        """Return whether this object can serve again on an unchanged file. A write must first upgrade an older one."""
        return not (writing and (self.derived_outdated or self.uses_temporary_tables))

    def reset_derived(self) -> None:
        schema: derived.Schema = "main" if self.writing else "temp"
        self.uses_temporary_tables = not self.writing
        derived.create_tables(self.db, schema)
        derived.create_subject_indexes(self.db, schema)
        self.state, self.derived_outdated, self._has_seal = None, False, False

    def has_table(self, name: str) -> bool:
        return name != "bookmarks" or self._has_unchained_tables()

    def find_integrity_fault(self) -> str | None:
        (message,) = self._query("PRAGMA integrity_check(1)").fetchone()
        return None if message == "ok" else str(message)

    def iter_allocated_ids(self) -> Iterator[str]:
        # Invalid UTF-8 is replaced here, so that the replay reports the damaged event.
        self.connection.text_factory = partial(str, encoding="utf-8", errors="replace")
        try:
            yield from super().iter_allocated_ids()
        finally:
            self.connection.text_factory = str

    def hash_subjects(self) -> bytes | None:
        if not self.db.table("subjects").columns_dict.keys() >= set(_STABLE_COLUMNS):
            return None
        digest = sha256()
        for row in self._query(f"SELECT {', '.join(_STABLE_COLUMNS)} FROM subjects ORDER BY position"):
            digest.update(repr(row).encode())
        return digest.digest()

    def iter_derived_table(self, name: str) -> Iterable[Row]:
        return super().iter_derived_table(name) if self.db.table(name).exists() else [()]

    @contextmanager
    def prepare_bulk_insert(self, count: int) -> Iterator[None]:
        # If the new rows are most of the table, building the index once is faster than updating it per row.
        existing_count = self.state.allocated if self.state else 0
        if not max(existing_count, PAGE_SIZE) <= count <= _MAX_KEYS_TO_SORT:
            yield
            return
        with derived.defer_index_and_trigger(self.connection):
            yield
            self.flush()
