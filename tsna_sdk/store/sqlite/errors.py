"""Translates SQLite's errors into TSNA's."""

import errno
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tsna_sdk.model.errors import FileError, TrialBusy, TrialDamaged
from tsna_sdk.model.remedies import suggest_call

_DISK_FULL_CODES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_CANTOPEN)


def get_extended_code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0)


def get_primary_code(error: sqlite3.Error) -> int:
    """Return the primary result code, which is the low byte of the extended one."""
    return get_extended_code(error) & 0xFF


def build_not_a_trial_error(path: Path) -> TrialDamaged:
    return TrialDamaged(f"{path} is not a TSNA trial, and was left as it is. Check the path.")


def build_damaged_error(path: Path) -> TrialDamaged:
    return TrialDamaged(f"{path} is damaged or cut short, and was left as it is. Copy it again, or restore a backup.")


def stat_trial_file(path: Path) -> os.stat_result:
    """Return `os.stat` of an open trial's file. Raise FileError if it no longer exists."""
    try:
        return os.stat(path)
    except OSError:
        raise FileError(f"{path} was moved or deleted while it was open. Restore it, or open it again.") from None


def translate_error(error: sqlite3.Error, path: Path, lock_timeout: float) -> FileError:
    """Return the TSNA error for `error`."""
    match get_primary_code(error):
        case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
            return TrialBusy(
                f"Another program has kept {path} locked for {lock_timeout:g} seconds (lock_timeout). "
                "Nothing was written. Let it finish or close it, and try again."
            )
        case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
            return FileError(
                f"The disk is full or failing, so the work on {path} was not saved. Free disk space, and try again."
            )
        case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_PERM:
            return FileError(
                f"{path} or its directory is read-only or inaccessible. Nothing was written. "
                "Check its permissions, or move it to a writable directory."
            )
        case sqlite3.SQLITE_NOTADB:
            return build_not_a_trial_error(path)
        case sqlite3.SQLITE_CORRUPT:
            return build_damaged_error(path)
    return TrialDamaged(
        f"{path} has unexpected tables or data ({error}). Run ",
        suggest_call("verify", repair=True),
        ", or restore a backup.",
    )


@contextmanager
def translate_sqlite_errors(path: Path, lock_timeout: float = 0.0) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise translate_error(error, path, lock_timeout) from error


@contextmanager
def translate_temporary_storage_errors() -> Iterator[None]:
    """Report a full disk as the temporary directory's, since the trial may be on another disk."""
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        if isinstance(error, sqlite3.Error):
            is_full = get_extended_code(error) in _DISK_FULL_CODES
        else:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        if not is_full:
            raise
        variable = "TMP" if os.name == "nt" else "TMPDIR"
        raise FileError(
            "The temporary directory is full or inaccessible, and this call needs space there for a copy of the trial. "
            f"The trial is unchanged. Free disk space, or set {variable} to another directory."
        ) from error
