"""Writes a backup: a verified copy that can record and merge, but cannot allocate."""

from contextlib import closing
from pathlib import Path

from tsna_sdk.application.restores import mark_backup
from tsna_sdk.filesystem.files import is_same_file
from tsna_sdk.model.errors import FileError
from tsna_sdk.model.job_results import Progress, Verification
from tsna_sdk.replication.journals import remove_stale_journal
from tsna_sdk.replication.verify import audit_recovery, check_unaltered
from tsna_sdk.store import open_store
from tsna_sdk.store.codec import Head
from tsna_sdk.store.protocol import Store, Transaction

_VIEW_EVENT_TYPES = ("comparison_viewed", "enrollment_continued")


def create_backup(store: Store, path: Path, overwrite: bool, progress: Progress | None) -> Verification:
    """Copy the trial to `path`. With `overwrite`, replace an earlier backup that has no events of its own."""
    if is_same_file(path, store.path):
        raise FileError(f"{path} is the trial itself. Choose another name for the backup.")

    def check_destination() -> None:
        if overwrite and path.is_file():
            _check_replaceable(store, path)
            remove_stale_journal(path)

    def verify_and_mark(copy: Transaction) -> Verification:
        mark_backup(copy)
        return check_unaltered(copy, progress)

    check_destination()
    # The check is repeated because another process may write to the old backup during the copy.
    return store.copy_to(path, verify_and_mark, overwrite=overwrite, final_check=check_destination)


def _find_head_before_views(transaction: Transaction) -> Head:
    """Return the head before any trailing interim views, which must not prevent a backup from being replaced."""
    sequence = transaction.head.sequence
    while sequence and transaction.read_events(sequence - 1, limit=1)[0].type in _VIEW_EVENT_TYPES:
        sequence -= 1
    return transaction.get_head_at(sequence)


def _check_replaceable(store: Store, path: Path) -> None:
    """Raise if the file at `path` has events that `store` lacks, or is the trial of which `store` is a backup."""
    try:
        with closing(open_store(path, audit_recovery)) as existing:
            existing_head, is_existing_backup = existing.read(
                lambda transaction: (_find_head_before_views(transaction), transaction.is_backup)
            )
    except FileError as error:
        raise FileError(
            f"{path} cannot be read as an earlier backup, and was not changed. Choose another name."
        ) from error
    if store.read(lambda transaction: transaction.get_head_at(existing_head.sequence)) != existing_head:
        raise FileError(
            f"{path} holds events of its own, and is never replaced, even once it is merged. Choose a new name, and "
            "merge it if you have not yet."
        )
    if not is_existing_backup and store.read(lambda transaction: transaction.is_backup):
        raise FileError(f"{path} is the trial, and {store.path.name} is its backup. Swap the two names.")
