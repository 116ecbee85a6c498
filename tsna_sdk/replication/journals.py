"""Removes the journal of a killed program from beside a file that is about to be replaced."""

from contextlib import closing
from pathlib import Path

from tsna_sdk.model.errors import FileError
from tsna_sdk.replication.verify import audit_recovery, rebuild
from tsna_sdk.store import list_sidecar_files, open_store


def remove_stale_journal(path: Path) -> None:
    """Leave no journal beside `path`, or raise FileError.

    A program that is killed before its commit leaves a journal that SQLite neither applies nor removes until the next
    write. Rebuilding the derived tables is a write that changes no event, and it takes SQLite's locks.
    """
    if not (journals := list_sidecar_files(path)):
        return
    if not path.is_file():
        raise FileError(f"{journals[0]} belongs to another trial. Keep it with that one, or choose another name.")
    with closing(open_store(path, audit_recovery)) as store:
        store.write(lambda transaction: rebuild(transaction, progress=None))
