"""Translates psycopg's errors into TSNA's."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from psycopg import errors

from tsna_sdk.model.errors import FileError, TrialBusy, TrialDamaged
from tsna_sdk.model.remedies import suggest_call
from tsna_sdk.store.location import ServerAddress

_CONNECTION_EXCEPTION_CLASS = "08"


def is_connection_error(error: psycopg.Error) -> bool:
    """Return whether `error` ends the connection, in which case a commit in progress may have succeeded."""
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError | psycopg.InterfaceError)
    is_fatal = error.diag.severity_nonlocalized in ("FATAL", "PANIC")
    return is_fatal or error.sqlstate.startswith(_CONNECTION_EXCEPTION_CLASS)


def _summarize_error(error: psycopg.Error) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")


def build_unknown_outcome_error(error: psycopg.Error, address: ServerAddress) -> FileError:
    """Return the error for a commit that was sent, and could be neither confirmed nor ruled out."""
    return FileError(
        f"The connection to {address} was lost during a commit, so the write may have been saved "
        f"({_summarize_error(error)}). When the server is available, check the end of the log before you repeat it."
    )


def build_encoding_error(address: ServerAddress, detail: str) -> FileError:
    return FileError(
        f"The database of {address} is not encoded in UTF-8 ({detail}), so it cannot store every id and name. "
        "Use a database created with ENCODING 'UTF8'. To move a trial there, back it up and restore it."
    )


def translate_error(
    error: psycopg.Error, address: ServerAddress, lock_timeout: float = 0.0, *, is_rolled_back: bool = False
) -> FileError:
    """Return the TSNA error for `error`.

    `is_rolled_back` is true only for a write that certainly did not commit. A failed read makes no such claim, since
    it may follow a successful write in the same call.
    """
    reason = _summarize_error(error)
    outcome = " Nothing was written." if is_rolled_back else ""
    if is_connection_error(error) or (isinstance(error, psycopg.ProgrammingError) and error.sqlstate is None):
        return FileError(
            f"{address} cannot be reached ({reason}).{outcome} Check the URL, the network, and the password in "
            "PGPASSWORD or your password file."
        )
    match error:
        case errors.LockNotAvailable():
            return TrialBusy(
                f"Another program has kept {address} locked for {lock_timeout:g} seconds (lock_timeout).{outcome} "
                "Let it finish or close it, and try again."
            )
        case errors.QueryCanceled():
            return FileError(
                f"The server of {address} canceled a statement ({reason}).{outcome} Try again, or ask the server's "
                "administrator to raise statement_timeout for your role."
            )
        case errors.UntranslatableCharacter():
            return build_encoding_error(address, reason)
        case errors.DuplicateSchema() | errors.UniqueViolation(diag=errors.Diagnostic(table_name="pg_namespace")):
            similar_names = " Names that differ only in - and _ cannot share a database."
            return FileError(
                f"{address} already exists, and was not changed. Choose another name after the #."
                + (similar_names if {"-", "_"} & set(address.name) else "")
            )
        case errors.InsufficientPrivilege() | errors.ReadOnlySqlTransaction():
            return FileError(f"Your role may not do this on {address} ({reason}).{outcome} Ask the trial's owner.")
        case errors.DiskFull() | errors.OutOfMemory():
            return FileError(
                f"The server of {address} is out of disk space or memory ({reason}).{outcome} Tell its administrator."
            )
        case psycopg.OperationalError():
            return FileError(f"The server of {address} aborted the transaction ({reason}).{outcome} Try again.")
    return TrialDamaged(
        f"{address} has unexpected tables or data ({reason}). Run ",
        suggest_call("verify", repair=True),
        ", or restore a backup.",
    )


@contextmanager
def translate_postgres_errors(address: ServerAddress) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise translate_error(error, address) from None
