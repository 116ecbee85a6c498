"""A PostgreSQL transaction: the shared queries, and the `head` row, which holds the state."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

from psycopg import Cursor, RawCursor
from pydantic_core import to_json

from tsna_sdk.domain.state import State
from tsna_sdk.model.baselines import Baseline
from tsna_sdk.model.errors import FileError, TrialDamaged
from tsna_sdk.store.codec import Head
from tsna_sdk.store.heartbeat import Heartbeat
from tsna_sdk.store.postgres import schema
from tsna_sdk.store.postgres.connection import Client
from tsna_sdk.store.protocol import PAGE_SIZE, RESTORE_BOOKMARK_KIND
from tsna_sdk.store.sql.tables import DERIVED_VERSION, FORMAT
from tsna_sdk.store.sql.transaction import Row, SqlTransaction, decode_state, encode_state

_SELECT_HEAD = (
    "SELECT format, derived_version, sequence, hash, state, is_sealed, "
    "(SELECT hash FROM {schema}.events WHERE sequence = {sequence:d}), "
    "EXISTS (SELECT FROM {schema}.bookmarks WHERE kind = '{restore_kind}') FROM {schema}.head"
)
_UPDATE_HEAD = (
    f"UPDATE head SET format = {FORMAT}, derived_version = ?, sequence = ?, hash = ?, state = ?, is_sealed = true "
    "RETURNING pg_notify(current_schema(), '')"
)


@lru_cache(maxsize=256)
def _convert_placeholders(sql: str) -> str:
    """Number the placeholders as the server does. psycopg would parse each long statement's %s again on every call."""
    first_part, *parts = sql.split("?")
    return first_part + "".join(f"${number}{part}" for number, part in enumerate(parts, 1))


class SavedState(NamedTuple):
    """A state that a transaction wrote, with its JSON."""

    state: State
    data: str


class PostgresTransaction(SqlTransaction):
    TEXT_LIST = "json_array_elements_text(CAST(? AS json)) AS listed (value)"
    INTEGER_LIST = "(SELECT CAST(value AS bigint) FROM json_array_elements_text(CAST(? AS json))) AS listed (value)"
    FLOOR = "CAST(floor({}) AS integer)"

    def __init__(self, client: Client, *, writing: bool) -> None:
        super().__init__(writing=writing)
        self._client, self._connection = client, client.connection
        self._sealed_head: Head | None = None
        self._last_derived_sequence = 0
        self.saved_state: SavedState | None = None

    def begin(self, expected_head: Head, previous_state: SavedState | None = None) -> bool:
        """Load the head and the state, and take the write lock if this is a write, in one round trip.

        Return whether the log contains `expected_head`. Its hash covers every earlier event, so it identifies the
        trial. Every log contains the empty head. `previous_state` is reused if the server still holds its JSON.
        """
        query = _SELECT_HEAD.format(
            schema=self._client.schema_name, sequence=expected_head.sequence, restore_kind=RESTORE_BOOKMARK_KIND
        )
        if self.writing:
            cursor = self._client.begin_write(query)
            self.heartbeat = Heartbeat(self._client.signal_progress)
        else:
            cursor = self._client.begin("REPEATABLE READ", query)
        if not (row := cursor.fetchone()):
            raise TrialDamaged("The trial's head table on the server is empty. Restore a backup.")
        stored_format, version, self._last_derived_sequence, head_hash, state, is_sealed, event_hash, is_restored = row
        if not is_restored:
            # Every allocation reads this kind, which would take another round trip.
            self._absent_bookmark_kinds.add(RESTORE_BOOKMARK_KIND)
        if stored_format > FORMAT:
            raise FileError(f"This trial is in format {stored_format}, newer than this TSNA reads. Upgrade TSNA.")
        if self.writing and stored_format < FORMAT:
            schema.upgrade_schema(self._connection)
        self.derived_outdated = version != DERIVED_VERSION
        if is_sealed and not self.derived_outdated:
            self.head = self._sealed_head = Head(self._last_derived_sequence, head_hash)
            if previous_state and previous_state.data == state:
                self.state = previous_state.state
            else:
                self.state = decode_state(state)
        else:
            self.head = self.read_head()
        return not expected_head.sequence or event_hash == expected_head.hash

    def commit(self) -> None:
        """Send a write's rows and state in one round trip, which on a direct connection includes the COMMIT."""
        if self.writing and self.state is not None and self.head != self._sealed_head:
            with self._connection.pipeline():
                self.flush()
                self.saved_state = SavedState(self.state, encode_state(self.state))
                self.execute(_UPDATE_HEAD, [DERIVED_VERSION, *self.head, self.saved_state.data])
                # psycopg ends a pipeline with a Flush message. Outside a transaction, PgBouncer would assign it a
                # backend, and keep that from other clients until this one's next transaction.
                if not self._client.is_pooled:
                    self._connection.execute("COMMIT")
                    return
        self._connection.execute("COMMIT")

    @cached_property
    def hides_secret(self) -> bool:  # type: ignore[override]
        return not self._query("SELECT has_table_privilege('secret', 'SELECT')").fetchone()[0]

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> Cursor[Any]:
        self.report_progress()
        return RawCursor(self._connection).execute(_convert_placeholders(sql), parameters)

    def execute_many(self, sql: str, rows: Sequence[Row]) -> None:
        self.report_progress()
        if len(rows) == 1:
            self.execute(sql, rows[0])
        else:
            RawCursor(self._connection).executemany(_convert_placeholders(sql), rows)

    def _format_listed_observations(self) -> str:
        """Force an index lookup for each pair, since OFFSET 0 keeps the planner from merging the subquery.

        A plan for IN that is made while the table is small scans each whole outcome, and makes an import quadratic.
        """
        return (
            f"(SELECT value AS listed_outcome FROM {self.TEXT_LIST}) AS outcomes, "
            f"(SELECT value AS listed_position FROM {self.INTEGER_LIST}) AS positions, LATERAL "
            "(SELECT * FROM observations WHERE outcome = listed_outcome AND position = listed_position OFFSET 0) "
            "AS entries"
        )

    def fetch_pages(self, sql: str) -> Iterator[list[Any]]:
        with self._connection.cursor("tsna_pages") as cursor:
            yield from iter(partial(cursor.execute(sql).fetchmany, PAGE_SIZE), [])

    def encode_baseline(self, baseline: Baseline) -> str | None:
        return None if baseline is None else to_json(baseline).decode()

    def find_integrity_fault(self) -> None:
        """The server checks its own pages."""

    def hash_subjects(self) -> None:
        """Only SQLite files have subjects tables of earlier versions."""

    def get_last_derived_sequence(self) -> int:
        return self._last_derived_sequence

    def _reset_derived_sequence(self) -> None:
        self._last_derived_sequence = 0

    def reset_derived(self) -> None:
        schema.create_derived_tables(self._connection, self._client.schema_name, temporary=not self.writing)
        self.state, self.derived_outdated, self._sealed_head = None, False, None
