"""Creates databases other than the open trial: new files, and temporary databases."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tsna_sdk.filesystem.files import create_file
from tsna_sdk.model.errors import TrialDamaged
from tsna_sdk.model.results import Secret
from tsna_sdk.store.protocol import Fill, Transaction
from tsna_sdk.store.sqlite import errors
from tsna_sdk.store.sqlite.connection import connect, open_database
from tsna_sdk.store.sqlite.journals import list_sidecar_files
from tsna_sdk.store.sqlite.transaction import SqliteTransaction
lazy from tsna_sdk.store.sqlite import derived


@contextmanager
def create_database(path: Path, overwrite: bool = False) -> Iterator[sqlite3.Connection]:
    """Yield an empty database that only its owner can read. It is renamed to `path` if the block succeeds."""
    with create_file(path, overwrite=overwrite, private=True) as temporary_path:
        with errors.translate_sqlite_errors(path), closing(connect(temporary_path)) as db:
            # The temporary file is discarded after a crash, so it needs no journal on disk.
            db.execute("PRAGMA journal_mode = MEMORY")
            db.execute("PRAGMA cache_spill = ON")
            yield db
        # SQLite would apply an existing journal to the new file.
        if (overwrite or not path.exists()) and (journals := list_sidecar_files(path)):
            raise TrialDamaged(
                f"{journals[0]} belongs to another trial. Keep it with that one, or choose another name."
            )


def commit_copy[T](
    copy: SqliteTransaction, prepare: Callable[[Transaction], T], before_rename: Callable[[], None]
) -> T:
    """Call `prepare` on `copy`, commit it in the current format, and then call `before_rename`."""
    copy.upgrade_format()
    result = prepare(copy)
    copy.save()
    copy.connection.commit()
    before_rename()
    return result


def initialize_trial(db: sqlite3.Connection, secret: Secret | None) -> SqliteTransaction:
    """Replace the contents of `db` with an empty trial, and return the open transaction."""
    if not db.in_transaction:
        db.execute("BEGIN")
    transaction = SqliteTransaction(db, writing=True)
    for table in transaction.db.tables:
        table.drop()
    db.execute("PRAGMA user_version = 0")
    transaction.upgrade_format()
    if secret:
        transaction.db.table("secret").insert({"seed": secret.seed, "salt": secret.salt})
    transaction.reset_derived()
    return transaction


@contextmanager
def create_trial_file(path: Path, secret: Secret | None, overwrite: bool = False) -> Iterator[Fill]:
    """Yield a function that writes the trial, and may be called again. The file is created if the block succeeds."""
    with create_database(path, overwrite) as db:

        def fill(work: Callable[[Transaction], object]) -> None:
            with errors.translate_sqlite_errors(path):
                transaction = initialize_trial(db, secret)
                work(transaction)
                transaction.save()
                # Commit now, so that a full disk raises while the caller can still roll back.
                db.commit()

        yield fill


@contextmanager
def create_temporary_database() -> Iterator[sqlite3.Connection]:
    """Yield a database that spills to a private temporary file, so that large jobs need little memory."""
    with errors.translate_temporary_storage_errors(), closing(open_database("")) as db:
        db.execute("PRAGMA journal_mode = OFF")
        yield db


@contextmanager
def create_scratch_trial(secret: Secret) -> Iterator[Transaction]:
    """Yield an empty trial in a temporary database."""
    with create_temporary_database() as db:
        yield initialize_trial(db, secret)


@contextmanager
def create_scratch_tables() -> Iterator[Transaction]:
    """Yield empty derived tables for a replay, without the key index."""
    with create_temporary_database() as db:
        db.execute("BEGIN")
        transaction = SqliteTransaction(db, writing=True)
        derived.create_tables(transaction.db)
        yield transaction
