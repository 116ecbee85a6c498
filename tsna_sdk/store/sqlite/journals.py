"""Validates the hot journal that a crash leaves. SQLite would apply it to any file that has the trial's name."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from tsna_sdk.filesystem.temporary import create_temporary_directory
from tsna_sdk.model.errors import TrialDamaged
from tsna_sdk.model.remedies import suggest_call
from tsna_sdk.store.protocol import Audit, Transaction
from tsna_sdk.store.sqlite import errors
from tsna_sdk.store.sqlite.connection import build_uri, check_format, connect, open_database
from tsna_sdk.store.sqlite.transaction import SqliteTransaction


class _DivergentLogsError(Exception):
    """The file is a valid trial both with and without its journal, and each log has events that the other lacks."""


def list_sidecar_files(path: Path) -> list[Path]:
    """Return the non-empty journal and WAL files that SQLite would apply to a database at `path`."""
    return [journal for suffix in ("-journal", "-wal") if _is_nonempty(journal := Path(f"{path}{suffix}"))]


def _is_nonempty(path: Path) -> bool:
    try:
        return os.path.getsize(path) > 0
    except OSError:
        return False


def validate_recovery(path: Path, audit: Audit) -> None:
    """Run crash recovery on a copy, and allow it on `path` only if it loses no committed event."""
    # SQLite puts the journal beside the file itself, not beside a link to it.
    path = Path(os.path.realpath(path))
    journal = Path(f"{path}-journal")
    # Not os.stat, which on Windows holds the file open. A journal that its writer deletes just then would outlive
    # the commit, and could be applied as if after a crash.
    if not os.access(journal, os.F_OK) or not _needs_recovery(path):
        return
    try:
        journal_bytes = journal.read_bytes()
        if _should_discard_journal(path, journal_bytes, audit):
            _discard_journal(path, journal, journal_bytes)
    except (TrialDamaged, _DivergentLogsError, FileNotFoundError) as error:
        # Another program may have recovered the trial while it was being copied.
        if _needs_recovery(path):
            raise TrialDamaged(
                f"A crash left {journal.name}, which does not fit the file that is now at {path}. Both were left as "
                "they are. If that file is a backup, move it elsewhere, and restore it with ",
                suggest_call("restore"),
                ".",
            ) from error


def _needs_recovery(path: Path) -> bool:
    """Return whether `path` has a hot journal. A read-only connection detects one without applying it."""
    try:
        with closing(open_database(build_uri(path, "ro"))) as db:
            db.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        return errors.get_extended_code(error) == sqlite3.SQLITE_READONLY_ROLLBACK
    return False


def _should_discard_journal(path: Path, journal: bytes, audit: Audit) -> bool:
    """Return whether `journal` would only remove events from a valid trial. Raise if it would corrupt the file.

    Such a file is either a copy with its own events, or the trial with a commit that lacked only its last step.
    """
    with _open_copy(path, journal) as recovered:
        audit(recovered)
        with suppress(TrialDamaged), _open_copy(path, journal=b"") as unrecovered:
            keeps_all_events = recovered.get_head_at(unrecovered.head.sequence) == unrecovered.head
            if keeps_all_events or not _is_write_complete(unrecovered):
                return False
            audit(unrecovered)
            if unrecovered.get_head_at(recovered.head.sequence) == recovered.head:
                return True
            raise _DivergentLogsError
    return False


def _is_write_complete(transaction: Transaction) -> bool:
    """Return whether the saved state matches the head, as it does after a commit."""
    is_sealed = transaction.state is not None or transaction.derived_outdated
    return is_sealed and transaction.get_last_derived_sequence() == transaction.head.sequence


def _discard_journal(path: Path, journal: Path, journal_bytes: bytes) -> None:
    """Sync the trial's file and delete `journal`, if it still contains `journal_bytes`."""
    # On read-only media, SQLite reports the error next.
    with suppress(OSError):
        with path.open("r+b") as trial:
            os.fsync(trial.fileno())
        # Another program may have recovered the trial by now, and be using the journal's name.
        if _needs_recovery(path) and journal.read_bytes() == journal_bytes:
            journal.unlink()


@contextmanager
def _open_copy(path: Path, journal: bytes) -> Iterator[Transaction]:
    """Yield a copy of `path` as SQLite would open it with `journal`."""
    with (
        errors.translate_sqlite_errors(path),
        errors.translate_temporary_storage_errors(),
        create_temporary_directory() as directory,
    ):
        copy = directory / "recovered"
        Path(f"{copy}-journal").write_bytes(journal)
        shutil.copyfile(path, copy)
        with closing(connect(copy)) as db:
            check_format(db, copy, lock_timeout=0)
            db.execute("BEGIN")
            transaction = SqliteTransaction(db, writing=True)
            transaction.load()
            yield transaction
