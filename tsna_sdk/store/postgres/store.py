"""A trial on a PostgreSQL server, whose writes take effect exactly once even if the connection is lost."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import psycopg

from tsna_sdk.model.errors import FileError, TrialBusy
from tsna_sdk.store.codec import Head
from tsna_sdk.store.location import ServerAddress
from tsna_sdk.store.postgres import schema
from tsna_sdk.store.postgres.advisory_lock import AdvisoryLock
from tsna_sdk.store.postgres.connection import Client
from tsna_sdk.store.postgres.errors import (
    build_encoding_error,
    build_unknown_outcome_error,
    is_connection_error,
    translate_error,
    translate_postgres_errors,
)
from tsna_sdk.store.postgres.listener import WriteListener
from tsna_sdk.store.postgres.transaction import PostgresTransaction, SavedState
from tsna_sdk.store.protocol import Transaction, build_closed_error, build_nested_call_error
from tsna_sdk.store.sql.tables import TABLES
from tsna_sdk.store.sql.transaction import SqlTransaction
from tsna_sdk.store.sqlite.copies import commit_copy, create_database, create_temporary_database, initialize_trial
from tsna_sdk.store.sqlite.transaction import SqliteTransaction

if TYPE_CHECKING:
    import sqlite3

CREATE_LOCK_TIMEOUT_SECONDS = 10.0
MIN_POOL_WAIT_SECONDS = 2.0


class _UnconfirmedCommit[T](NamedTuple):
    """A write whose COMMIT was sent on a connection that was then lost."""

    head: Head
    has_events: bool
    result: T


def _check_encoding(client: Client, address: ServerAddress) -> None:
    """Raise unless the database's encoding is UTF-8. A pooler may not report it."""
    if (encoding := client.connection.info.parameter_status("server_encoding")) not in ("UTF8", None):
        raise build_encoding_error(address, f"server_encoding is {encoding}")


def create_trial(address: ServerAddress, source: Transaction) -> None:
    """Create a trial at `address` as a copy of the verified trial `source`, atomically."""
    assert isinstance(source, SqlTransaction)
    with translate_postgres_errors(address):
        client = Client(address, CREATE_LOCK_TIMEOUT_SECONDS)
    is_commit_unconfirmed = False

    def try_creation() -> None:
        nonlocal is_commit_unconfirmed
        client.begin("READ COMMITTED")
        transaction = PostgresTransaction(client, writing=True)
        try:
            # This waits for any transaction that is creating the same schema.
            schema.create_schema(client.connection, address)
        except psycopg.errors.DuplicateSchema, psycopg.errors.UniqueViolation:
            if is_commit_unconfirmed:
                client.rollback()
                if transaction.begin(expected_head=source.head):
                    return
            is_commit_unconfirmed = False
            raise
        is_commit_unconfirmed = False
        transaction.reset_derived()
        transaction.copy_rows(source, TABLES)
        if secret := source.get_secret():
            transaction.execute("INSERT INTO secret VALUES (?, ?)", secret)
        transaction.state = source.state
        try:
            transaction.commit()
        except psycopg.Error as error:
            is_commit_unconfirmed = is_connection_error(error)
            raise

    with closing(client):
        _check_encoding(client, address)
        try:
            client.run_with_retry(try_creation)
        except psycopg.Error as error:
            if is_commit_unconfirmed:
                raise build_unknown_outcome_error(error, address) from None
            raise translate_error(error, address, CREATE_LOCK_TIMEOUT_SECONDS, is_rolled_back=True) from None


class PostgresStore:
    """The `Store` in one schema of a PostgreSQL database. A lock on the `head` table serializes the writers."""

    def __init__(self, address: ServerAddress, lock_timeout: float) -> None:
        self.path, self._lock_timeout = address, lock_timeout
        self.closed = False
        self._latest_head = Head()
        self._saved_state: SavedState | None = None
        self._initialize_for_process()

    def _initialize_for_process(self) -> None:
        with translate_postgres_errors(self.path):
            self._client = Client(self.path, self._lock_timeout)
        self._lock, self._process_id = threading.RLock(), os.getpid()
        self._is_in_transaction = False

    def _get_process_lock(self) -> threading.RLock:
        """Return the lock between threads. A forked process first gets its own lock and connection."""
        if self._process_id != os.getpid():
            self._initialize_for_process()
        return self._lock

    def close(self) -> None:
        with self._get_process_lock():
            if self._is_in_transaction:
                raise build_nested_call_error()
            self.closed = True
            self._client.close()

    def read[T](self, work: Callable[[Transaction], T]) -> T:
        return self._run_transaction(work, writing=False)

    def write[T](self, work: Callable[[Transaction], T], committed: Callable[[], None] | None = None) -> T:
        return self._run_transaction(work, writing=True, committed=committed)

    def _run_transaction[T](
        self, work: Callable[[PostgresTransaction], T], writing: bool, committed: Callable[[], None] | None = None
    ) -> T:
        with self._get_process_lock():
            if self.closed:
                raise build_closed_error(self)
            if self._is_in_transaction:
                raise build_nested_call_error()
            try:
                self._is_in_transaction = True
                result = self._commit_once(work, writing)
            finally:
                self._is_in_transaction = False
            if committed:
                committed()
            return result

    def _commit_once[T](self, work: Callable[[PostgresTransaction], T], writing: bool) -> T:
        """Run and commit `work`. If the reply to COMMIT is lost, look for its events before running it again.

        A write without events, such as a bookmark's, leaves no trace in the log. It is idempotent, and is repeated.
        """
        unconfirmed: _UnconfirmedCommit[T] | None = None
        needs_purge = False

        def try_transaction() -> T:
            nonlocal unconfirmed, needs_purge
            # A write waits here for the write lock, and so for the outcome of the unconfirmed commit.
            transaction = self._begin(writing)
            if unconfirmed and unconfirmed.has_events:
                if transaction.get_head_at(unconfirmed.head.sequence) == unconfirmed.head:
                    self._latest_head = transaction.head
                    return unconfirmed.result
                unconfirmed = None
            initial_head = transaction.head
            result = work(transaction)
            needs_purge = transaction.needs_purge
            try:
                transaction.commit()
            except psycopg.Error as error:
                if writing and is_connection_error(error):
                    unconfirmed = _UnconfirmedCommit(transaction.head, transaction.head != initial_head, result)
                raise
            self._latest_head, self._saved_state = transaction.head, transaction.saved_state
            return result

        try:
            result = self._client.run_with_retry(try_transaction)
        except psycopg.Error as error:
            if unconfirmed:
                raise build_unknown_outcome_error(error, self.path) from None
            if isinstance(error, psycopg.errors.FeatureNotSupported):
                _check_encoding(self._client, self.path)
            raise translate_error(error, self.path, self._lock_timeout, is_rolled_back=writing) from None
        if needs_purge:
            self._purge_old_row_versions()
        return result

    def _purge_old_row_versions(self) -> None:
        """Rewrite the tables without the row versions that an erasure replaced, which is possible once it commits.

        The erasure stands if this fails, as it does for a role that does not own the trial. Autovacuum then frees them.
        """
        with suppress(psycopg.Error):
            self._client.run_with_retry(lambda: self._client.begin("READ COMMITTED", f"{schema.PURGE}; COMMIT"))

    def _begin(self, writing: bool) -> PostgresTransaction:
        """Begin a transaction, and check that the schema holds this trial with every event seen so far."""
        transaction = PostgresTransaction(self._client, writing=writing)
        # The transaction changes the state in place, so it must not be reused after a rollback.
        previous_state, self._saved_state = self._saved_state, None
        try:
            has_latest_head = transaction.begin(self._latest_head, previous_state)
        except psycopg.errors.UndefinedTable, psycopg.errors.InvalidSchemaName:
            self._client.rollback()
            if not schema.has_trial(self._client.connection, self.path):
                raise FileError(f"There is no trial at {self.path}. Check the name after the #.") from None
            raise
        if not has_latest_head:
            raise FileError(
                f"{self.path} lacks events that were saved (fingerprint {self._latest_head.fingerprint}): the server "
                "was restored to an earlier state, or the trial was replaced. Ask its administrator before anyone "
                "allocates."
            )
        if not self._latest_head.sequence:
            schema.check_trial_name(self._client.connection, self.path)
        return transaction

    @contextmanager
    def watch_changes(self) -> Iterator[Callable[[], bool]]:
        with closing(WriteListener(self.path)) as listener:
            yield listener.wait_for_write

    @contextmanager
    def acquire_lock(self, name: str) -> Iterator[Callable[[], bool] | None]:
        with translate_postgres_errors(self.path):
            lock = AdvisoryLock(self.path, self._lock_timeout)
        with closing(lock):
            with translate_postgres_errors(self.path):
                is_acquired = lock.try_acquire(name)
            if is_acquired and self._client.is_pooled:
                self._check_pool_capacity(lock)
            yield lock.is_held if is_acquired else None

    def _check_pool_capacity(self, lock: AdvisoryLock) -> None:
        """Release `lock` and raise if it occupies the pooler's last backend, which would block every client."""
        timeout = max(self._lock_timeout, MIN_POOL_WAIT_SECONDS)
        timer = threading.Timer(min(timeout, threading.TIMEOUT_MAX), lock.close)
        timer.start()
        try:
            self.read(lambda transaction: None)
        finally:
            timer.cancel()
        if not lock.is_held():
            raise TrialBusy(
                f"The connection pool of {self.path} had no free connection for {timeout:g} seconds. A consumer "
                "keeps one for its lock and needs a second. Increase the pool size, or use the server's direct URL."
            )

    @contextmanager
    def open_snapshot(self) -> Iterator[Transaction]:
        with create_temporary_database() as db:
            yield self._copy_into(db)

    def copy_to[T](
        self, path: Path, prepare: Callable[[Transaction], T], *, overwrite: bool, final_check: Callable[[], None]
    ) -> T:
        with create_database(path, overwrite) as db:
            return commit_copy(self._copy_into(db), prepare, final_check)

    def _copy_into(self, db: sqlite3.Connection) -> SqliteTransaction:
        """Copy the trial's rows into `db`, and return the open transaction on the copy."""

        def copy_rows(source: PostgresTransaction) -> SqliteTransaction:
            copy = initialize_trial(db, source.get_secret())
            copy.copy_from(source, source.get_last_derived_sequence())
            return copy

        return self._run_transaction(copy_rows, writing=False)
