"""Opens SQLite connections with durable settings and fair lock acquisition."""

import os
import random
import sqlite3
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from tsna_sdk.model.errors import FileError, TrialBusy
from tsna_sdk.store.heartbeat import ProgressTimeout
from tsna_sdk.store.sql.tables import FORMAT
from tsna_sdk.store.sqlite import errors

APPLICATION_ID = int.from_bytes(b"TSNA")
# Not WAL: a copy of a WAL database can lack its newest commits. Windows keeps a truncated journal open, and then
# nobody else can remove it or recover from it.
JOURNAL_MODE = "delete" if os.name == "nt" else "truncate"
CACHE_SIZE = "cache_size = -32000"
# docs/reference/file-format.md gives the reasons.
SETTINGS = (
    "synchronous = EXTRA",
    "fullfsync = ON",
    "cache_spill = 16000",
    "secure_delete = ON",
    "temp_store = MEMORY",
    CACHE_SIZE,
)


def open_database(uri: str) -> sqlite3.Connection:
    """Open a connection in autocommit mode, with no busy timeout."""
    return sqlite3.connect(uri, timeout=0, uri=True, isolation_level=None, check_same_thread=False)


def build_uri(path: Path, mode: str) -> str:
    """Return the URI of `path`. Slashes are escaped, or SQLite would parse a Windows share as the URI's host."""
    return f"file:{quote(os.fsencode(path), safe='')}?mode={mode}"


def connect(path: Path, lock_timeout: float = 0.0) -> sqlite3.Connection:
    """Open an existing file with the durable `SETTINGS`."""
    db = open_database(build_uri(path, "rw"))
    try:
        for setting in SETTINGS:
            execute_with_retry(db, path, f"PRAGMA {setting}", lock_timeout)
    except BaseException:
        db.close()
        raise
    return db


def signal_progress(path: Path) -> None:
    """Update the modification time of `path`, which waiting clients watch. A write may change no page for long."""
    # A file system may refuse this. The others then time out, but this write must not fail.
    with suppress(OSError):
        os.utime(path)


def execute_with_retry(db: sqlite3.Connection, path: Path, sql: str, lock_timeout: float) -> sqlite3.Cursor:
    """Execute `sql`, retrying until `path` has been locked for `lock_timeout` seconds with no progress.

    SQLite's busy handler backs off, which can starve the longest waiter. This retries more often as it waits.
    """
    started, timeout = time.monotonic(), ProgressTimeout(lock_timeout)
    while True:
        try:
            return db.execute(sql)
        except sqlite3.OperationalError as error:
            is_locked = errors.get_primary_code(error) == sqlite3.SQLITE_BUSY
            if not is_locked or timeout.has_expired(errors.stat_trial_file(path).st_mtime_ns):
                raise
            # After 3 seconds the holder is a long job, and frequent retries would only waste CPU time.
            is_overdue = 0.1 < time.monotonic() - started < 3
            time.sleep(random.uniform(0, 0.0005 if is_overdue else 0.008))


def get_format(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def get_journal_mode(db: sqlite3.Connection) -> str:
    return str(db.execute("PRAGMA journal_mode").fetchone()[0])


def check_format(db: sqlite3.Connection, path: Path, lock_timeout: float) -> None:
    """Raise unless `db` is a complete TSNA trial in a supported format."""

    def read_pragma(name: str) -> int:
        return int(execute_with_retry(db, path, f"PRAGMA {name}", lock_timeout).fetchone()[0])

    if read_pragma("application_id") != APPLICATION_ID:
        raise errors.build_not_a_trial_error(path)
    if (version := read_pragma("user_version")) > FORMAT:
        raise FileError(f"{path} is in format {version}, newer than this TSNA reads. Upgrade TSNA to open it.")
    if errors.stat_trial_file(path).st_size % read_pragma("page_size"):
        raise errors.build_damaged_error(path)


def set_rollback_journal(db: sqlite3.Connection, path: Path, lock_timeout: float) -> None:
    """Set `JOURNAL_MODE`, which also reverts another program's switch to WAL."""
    try:
        execute_with_retry(db, path, f"PRAGMA journal_mode = {JOURNAL_MODE}", lock_timeout).fetchall()
    except sqlite3.OperationalError as error:
        if errors.get_primary_code(error) != sqlite3.SQLITE_BUSY:
            raise
        raise TrialBusy(
            f"Another program has kept {path} locked for {lock_timeout:g} seconds (lock_timeout). It may have "
            "switched it to WAL mode, in which copies lose data. Nothing was written. Close that program and try again."
        ) from error
