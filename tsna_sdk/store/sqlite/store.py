"""A trial in a SQLite file: runs transactions, and detects changes to the file between them."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from copy import deepcopy
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from tsna_sdk.domain.state import State
from tsna_sdk.model.errors import FileError, TrialBusy
from tsna_sdk.store.codec import Head
from tsna_sdk.store.heartbeat import Heartbeat
from tsna_sdk.store.protocol import Audit, Transaction, build_closed_error, build_nested_call_error
from tsna_sdk.store.sql.tables import DERIVED_DEFINITIONS
from tsna_sdk.store.sqlite import connection, errors
from tsna_sdk.store.sqlite.copies import commit_copy, create_database, create_temporary_database
from tsna_sdk.store.sqlite.journals import list_sidecar_files, validate_recovery
from tsna_sdk.store.sqlite.transaction import SqliteTransaction

POLL_INTERVAL_SECONDS = 0.04
# The process id of each store that is in a transaction. A forked child inherits the entries, but not their threads.
_active_transactions: dict[SqliteStore, int] = {}


class _FileSignature(NamedTuple):
    """The file's device and inode, modification time and size."""

    identity: tuple[int, int]
    modified_at_ns: int
    size: int


class _CachedTransaction(NamedTuple):
    """The last successful transaction, which is reused while the file is unchanged."""

    transaction: SqliteTransaction
    signature: _FileSignature
    data_version: int


class SqliteStore:
    """The `Store` in one SQLite file."""

    def __init__(self, path: Path, audit: Audit, lock_timeout: float) -> None:
        self.path, self._audit, self._lock_timeout = path, audit, lock_timeout
        if not os.path.isfile(path):
            similar_paths = [
                other for other in (Path(f"{path}.tsna"), path.parent / path.stem) if os.path.isfile(other)
            ]
            advice = f"Did you mean {similar_paths[0].name}?" if similar_paths else "Check the path, or create one."
            raise FileError(f"There is no trial at {path}. {advice}")
        _check_not_forked_in_transaction()
        self.closed = False
        self._signal_progress = partial(connection.signal_progress, path)
        self._lock, self._process_id = threading.RLock(), os.getpid()
        self._cached: _CachedTransaction | None = None
        self._latest_head = Head()
        with errors.translate_sqlite_errors(path, lock_timeout):
            self._connect()

    def _connect(self) -> None:
        """Validate any hot journal, open the file and check its format."""
        identity = _read_signature(self.path).identity
        validate_recovery(self.path, self._audit)
        db = connection.connect(self.path, self._lock_timeout)
        try:
            connection.check_format(db, self.path, self._lock_timeout)
        except BaseException:
            db.close()
            raise
        self._disconnect = weakref.finalize(self, _disconnect, db, self.path, identity, self._process_id)
        self._db, self._identity = db, identity

    def close(self) -> None:
        with self._get_process_lock():
            self._check_not_in_transaction()
            self.closed = True
            self._disconnect()

    def read[T](self, work: Callable[[Transaction], T]) -> T:
        return self._run_transaction(work, writing=False)

    def write[T](self, work: Callable[[Transaction], T], committed: Callable[[], None] | None = None) -> T:
        return self._run_transaction(work, writing=True, committed=committed)

    def watch_changes(self) -> AbstractContextManager[Callable[[], bool]]:
        def wait_for_write() -> bool:
            time.sleep(POLL_INTERVAL_SECONDS)
            return True

        return nullcontext(wait_for_write)

    @contextmanager
    def acquire_lock(self, name: str) -> Iterator[Callable[[], bool] | None]:
        """Use SQLite's lock on an empty file beside the trial, which the operating system releases on process exit."""
        real_path = self.path.resolve()
        lock_file = real_path.with_name(f".{real_path.name}-{sha256(name.encode()).hexdigest()[:12]}.lock")
        with ExitStack() as stack:
            try:
                db = stack.enter_context(closing(connection.open_database(connection.build_uri(lock_file, "rwc"))))
                db.execute("PRAGMA journal_mode = OFF")
                db.execute("BEGIN EXCLUSIVE")
                is_acquired = True
            except sqlite3.Error as error:
                if errors.get_primary_code(error) != sqlite3.SQLITE_BUSY:
                    raise errors.translate_error(error, self.path, 0) from error
                is_acquired = False
            yield (lambda: True) if is_acquired else None

    @contextmanager
    def open_snapshot(self) -> Iterator[Transaction]:
        with errors.translate_sqlite_errors(self.path, self._lock_timeout), create_temporary_database() as db:
            db.execute(f"PRAGMA {connection.CACHE_SIZE}")
            yield self._copy_into(db, errors.translate_temporary_storage_errors)

    def copy_to[T](
        self, path: Path, prepare: Callable[[Transaction], T], *, overwrite: bool, final_check: Callable[[], None]
    ) -> T:
        with create_database(path, overwrite) as db:
            return commit_copy(self._copy_into(db, lambda: errors.translate_sqlite_errors(path)), prepare, final_check)

    def _copy_into(
        self, db: sqlite3.Connection, translate_errors: Callable[[], AbstractContextManager[None]]
    ) -> SqliteTransaction:
        """Copy the trial's pages into `db`, and return an open transaction on the copy."""

        def copy_pages(source: SqliteTransaction) -> State | None:
            with translate_errors():
                self._db.backup(db)
            return None if source.uses_temporary_tables else deepcopy(source.state)

        state = self._run_transaction(copy_pages, writing=False)
        db.execute("BEGIN")
        copy = SqliteTransaction(db, writing=True)
        copy.load()
        # Copying changes the schema version, which invalidates the checksum although the state is still valid.
        copy.invalidate_seal()
        copy.state = state
        return copy

    def _run_transaction[T](
        self, work: Callable[[SqliteTransaction], T], writing: bool, committed: Callable[[], None] | None = None
    ) -> T:
        """Run and commit `work`, and then call `committed` with the thread lock still held."""
        # A callback and not a context manager, whose frames Ctrl-C could abandon with the lock held.
        with self._get_process_lock():
            if self.closed:
                raise build_closed_error(self)
            self._check_not_in_transaction()
            try:
                try:
                    _active_transactions[self] = self._process_id
                    transaction, data_version = self._begin(writing)
                    transaction.heartbeat = Heartbeat(self._signal_progress) if writing else None
                    initial_head = transaction.head
                    result = work(transaction)
                    if writing:
                        transaction.save(since=initial_head)
                    self._execute("COMMIT")
                    # Removed twice, so that one Ctrl-C cannot skip it.
                    _active_transactions.pop(self, None)
                finally:
                    self._rollback()
                    _active_transactions.pop(self, None)
            except sqlite3.Error as error:
                self._check_file_identity()
                raise errors.translate_error(error, self.path, self._lock_timeout) from error
            self._cached = _CachedTransaction(transaction, self._check_file_identity(), data_version)
            self._latest_head = transaction.head
            if committed:
                committed()
            return result

    def _begin(self, writing: bool) -> tuple[SqliteTransaction, int]:
        """Begin a transaction, reopening the file if it was replaced. Return it with SQLite's data version."""
        cached, self._cached = self._cached, None
        self._rollback()
        signature = _read_signature(self.path)
        is_unchanged = cached is not None and signature == cached.signature
        if signature.identity != self._identity or not self._disconnect.alive:
            # File synchronization tools replace the file with a new one.
            self._disconnect()
            self._connect()
        elif not is_unchanged:
            validate_recovery(self.path, self._audit)
            # A copy written over the file can have the same change counter, leaving SQLite's page cache stale.
            self._db.execute("PRAGMA shrink_memory")
            connection.check_format(self._db, self.path, self._lock_timeout)
        if writing and not (is_unchanged and connection.get_journal_mode(self._db) == connection.JOURNAL_MODE):
            connection.set_rollback_journal(self._db, self.path, self._lock_timeout)
        self._execute("BEGIN IMMEDIATE" if writing else "BEGIN")
        (data_version,) = self._execute("PRAGMA data_version").fetchone()
        if cached and is_unchanged and data_version == cached.data_version and cached.transaction.is_reusable(writing):
            cached.transaction.writing = writing
            return cached.transaction, data_version
        return self._load(writing), data_version

    def _load(self, writing: bool) -> SqliteTransaction:
        """Load the trial, and check that its log contains every event seen so far."""
        for table in DERIVED_DEFINITIONS:
            self._db.execute(f"DROP TABLE IF EXISTS temp.{table}")
        transaction = SqliteTransaction(self._db, writing=writing)
        if writing:
            transaction.upgrade_format()
        transaction.load()
        if transaction.get_head_at(self._latest_head.sequence) != self._latest_head:
            raise FileError(
                f"{self.path} was replaced by another copy while it was open, and lacks events that were saved. "
                "If it is a site's file that was issued again, open it again. If not, find the newest copy, and put "
                "it back or open it."
            )
        return transaction

    def _execute(self, sql: str) -> sqlite3.Cursor:
        return connection.execute_with_retry(self._db, self.path, sql, self._lock_timeout)

    def _rollback(self) -> None:
        if self._disconnect.alive:
            self._db.rollback()

    def _check_file_identity(self) -> _FileSignature:
        """Return the file's signature. Raise if another file has replaced it."""
        signature = _read_signature(self.path)
        if signature.identity != self._identity:
            raise FileError(f"{self.path} was replaced in the middle of this call, which may not be saved. Try again.")
        return signature

    def _check_not_in_transaction(self) -> None:
        if self in _active_transactions:
            raise build_nested_call_error()

    def _get_process_lock(self) -> threading.RLock:
        """Return the lock between threads. A forked process first gets its own lock and connection."""
        if self._process_id != os.getpid():
            _check_not_forked_in_transaction()
            self._disconnect()
            self._lock, self._cached, self._process_id = threading.RLock(), None, os.getpid()
        return self._lock


def _check_not_forked_in_transaction() -> None:
    if any(process_id != os.getpid() for process_id in list(_active_transactions.values())):
        raise TrialBusy(
            "This process was forked while a thread was using a trial, and SQLite's locks cannot survive that. "
            "Start workers with multiprocessing's spawn or forkserver method, and open the trial in each."
        )


def _read_signature(path: Path) -> _FileSignature:
    status = errors.stat_trial_file(path)
    return _FileSignature((status.st_dev, status.st_ino), status.st_mtime_ns, status.st_size)


def _disconnect(db: sqlite3.Connection, path: Path, identity: tuple[int, int], process_id: int) -> None:
    """Close `db` and remove its empty journal, unless this process only inherited it by a fork."""
    if process_id != os.getpid():
        return
    with suppress(sqlite3.Error, FileError), closing(db):
        db.rollback()
        # Leaving TRUNCATE makes SQLite remove the empty journal, under the lock that makes that safe. A journal that
        # is not empty, or whose database file has been replaced, belongs to another connection.
        if (
            connection.get_journal_mode(db) == "truncate"
            and _read_signature(path).identity == identity
            and not list_sidecar_files(path)
        ):
            db.execute("PRAGMA journal_mode = DELETE")
