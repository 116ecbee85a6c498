"""Connections that depend on no session state, so that a pooler may run each transaction on any backend."""

import secrets
import time
from collections.abc import Callable
from typing import Any, Literal

import psycopg
from psycopg.conninfo import conninfo_to_dict

from tsna_sdk.store.heartbeat import ProgressTimeout
from tsna_sdk.store.location import ServerAddress
from tsna_sdk.store.postgres.errors import is_connection_error

Connection = psycopg.Connection[Any]
RETRY_INTERVAL_SECONDS = 0.2
_MAX_PROGRESS_POLL_SECONDS = 1.0
_PREPARE_THRESHOLD = 5
_MAX_TIMEOUT_MILLISECONDS = 2**31 - 1
# The URL may override these. With them, an unresponsive peer is detected in about 30 seconds.
_DEFAULT_OPTIONS = {
    "connect_timeout": 10,
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
# No result depends on these. The keepalives release a disconnected client's lock in about 30 seconds. The planner
# settings keep a query that was planned on small tables using their indexes.
_TUNING_SETTINGS = {
    "tcp_keepalives_idle": "15",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "3",
    "enable_seqscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "jit": "off",
    "plan_cache_mode": "force_generic_plan",
}
_TERMINATE_ABANDONED_TRANSACTIONS = (
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
    "WHERE split_part(application_name, ' ', 1) = %s AND usename = session_user AND pid != pg_backend_pid()"
)
_SELECT_LOCK_HOLDERS = (
    "SELECT virtualtransaction, application_name FROM pg_locks LEFT JOIN pg_stat_activity USING (pid) "
    "WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database()) "
    "AND relation = to_regclass(%s) AND granted AND mode != 'AccessShareLock' ORDER BY 1"
)


def get_schema_name(address: ServerAddress) -> str:
    """Return the trial's schema. It has only letters, digits and underscores, so it needs no quoting."""
    return f"tsna_{address.name.replace('-', '_')}"


def connect(address: ServerAddress) -> Connection:
    """Open an autocommit connection that prepares no statements."""
    options: dict[str, Any] = _DEFAULT_OPTIONS | conninfo_to_dict(address.database, password=address.password)
    options.update(client_encoding="utf8", application_name="tsna")
    return psycopg.connect(autocommit=True, prepare_threshold=None, **options)


def has_dedicated_backend(connection: Connection) -> bool:
    """Return whether `connection` bypasses any pooler, which would invent the process id that it sends at login."""
    return connection.execute("SELECT pg_backend_pid()").fetchall() == [(connection.info.backend_pid,)]


def _build_set_statements(scope: Literal["LOCAL", "SESSION"], settings: dict[str, str]) -> str:
    return "; ".join(f"SET {scope} {name} = {value}" for name, value in settings.items())


def _format_timeout(seconds: float) -> str:
    """Return `seconds` in milliseconds, within the server's range. A timeout of 0 would mean none."""
    return str(round(min(max(1000 * seconds, 1), _MAX_TIMEOUT_MILLISECONDS)))


def _choose_synchronous_commit(connection: Connection) -> str:
    """Return the configured `synchronous_commit`, or `on` if that is `off`, so that every commit is durable."""
    (configured,) = connection.execute("SHOW synchronous_commit").fetchall()[0]
    return "on" if configured == "off" else str(configured)


class Client:
    """A connection to one trial's schema, which is reopened when it is lost. It is not thread-safe."""

    def __init__(self, address: ServerAddress, lock_timeout: float) -> None:
        self._address, self._lock_timeout = address, lock_timeout
        self.schema_name = get_schema_name(address)
        self._application_name = f"tsna-{secrets.token_hex(6)}"
        self._connect()

    def _connect(self) -> None:
        """Open the connection, and build the statements that configure each of its transactions."""
        settings = {
            # Unless it is listed, pg_temp is searched first, and a pooled backend may have another client's tables.
            "search_path": f"{self.schema_name}, pg_temp",
            "lock_timeout": _format_timeout(self._lock_timeout),
            "extra_float_digits": "3",
            # Without this, triggers reject an edit to the log, and flag any other edit for verification.
            "tsna.client": "on",
        }
        tuning = _TUNING_SETTINGS | {"application_name": f"'{self._application_name}'"}
        self.connection = connect(self._address)
        try:
            settings["synchronous_commit"] = _choose_synchronous_commit(self.connection)
            self.is_pooled = not has_dedicated_backend(self.connection)
            if self.is_pooled:
                settings |= tuning
            else:
                # Session state is used only to save time, and only on a backend that no other client shares.
                self.connection.execute(_build_set_statements("SESSION", tuning))
                self.connection.prepare_threshold = _PREPARE_THRESHOLD
        except BaseException:
            self.connection.close()
            raise
        self._set_statements = _build_set_statements("LOCAL", settings)

    def begin(self, isolation_level: str, first_query: str = "") -> psycopg.Cursor[Any]:
        """Begin a transaction, apply its settings and run `first_query`, in one round trip."""
        script = f"BEGIN ISOLATION LEVEL {isolation_level}; {self._set_statements}; {first_query}"
        return self.connection.execute(script, prepare=False).set_result(-1)

    def begin_write(self, first_query: str) -> psycopg.Cursor[Any]:
        """Like `begin`, but first take the write lock, and wait for it as long as its holder makes progress.

        The lock is on the table `head` and admits readers. Writers that wait for a row would all wake at each commit,
        and would keep its old versions from being pruned.
        """
        table, timeout = f"{self.schema_name}.head", ProgressTimeout(self._lock_timeout)
        poll_seconds = min(self._lock_timeout / 2, _MAX_PROGRESS_POLL_SECONDS)
        script = (
            f"SET LOCAL lock_timeout = {_format_timeout(poll_seconds)}; LOCK TABLE {table} IN EXCLUSIVE MODE; "
            f"SET LOCAL lock_timeout = {_format_timeout(self._lock_timeout)}; {first_query}"
        )
        while True:
            try:
                return self.begin("READ COMMITTED", script)
            except psycopg.errors.LockNotAvailable:
                self.rollback()
                if timeout.has_expired(self.connection.execute(_SELECT_LOCK_HOLDERS, [table]).fetchall()):
                    raise

    def signal_progress(self) -> None:
        """Change the transaction's `application_name`, which every role can read in `pg_stat_activity` at once."""
        name = f"{self._application_name} {time.monotonic_ns()}"
        self.connection.execute("SELECT set_config('application_name', %s, true)", [name])

    def rollback(self) -> None:
        """End any open transaction, by closing the connection if necessary."""
        try:
            if not self.connection.closed and self.connection.pgconn.transaction_status:
                self.connection.execute("ROLLBACK")
        except psycopg.Error:
            self.connection.close()

    def close(self) -> None:
        self.connection.close()

    def run_with_retry[T](self, attempt: Callable[[], T]) -> T:
        """Call `attempt`. After a connection error, reconnect and call it again, for up to `lock_timeout` seconds."""
        deadline: float | None = None
        while True:
            try:
                self.rollback()
                if self.connection.closed:
                    self._connect()
                    # The server may not have detected the loss, and would keep that transaction's locks.
                    self.connection.execute(_TERMINATE_ABANDONED_TRANSACTIONS, [self._application_name])
                return attempt()
            except psycopg.Error as error:
                if not is_connection_error(error):
                    raise
                self.connection.close()
                if deadline is None:
                    deadline = time.monotonic() + self._lock_timeout
                elif time.monotonic() < deadline:
                    time.sleep(RETRY_INTERVAL_SECONDS)
                else:
                    raise
            finally:
                self.rollback()
