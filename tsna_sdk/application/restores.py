"""What a file records, outside its log, about being a backup or having been restored from one."""

import warnings
from pathlib import Path

from tsna_sdk.model.remedies import Message, suggest_call
from tsna_sdk.store.protocol import RESTORE_BOOKMARK_KIND, Transaction

_BACKUP = "backup"
_SEQUENCE, _STATE = "sequence", "state"
_CONFIRMED, _UNCONFIRMED = "confirmed", "unconfirmed"


class UnconfirmedRestoreWarning(UserWarning):
    """A restored trial allocated before `record_allocations` or `confirm_restore` was called.

    Example:
        >>> import warnings
        >>> _ = Experiment.create("maize.tsna", Design(budget=40)).backup("copy.tsna")
        >>> with warnings.catch_warnings(action="error", category=UnconfirmedRestoreWarning):
        ...     Experiment.restore("copy.tsna", "restored.tsna").allocate()
        Traceback (most recent call last):
        tsna_sdk.application.restores.UnconfirmedRestoreWarning: This trial was restored from a backup...
    """


def mark_backup(copy: Transaction) -> None:
    """Make `copy` a backup. A backup of a backup keeps the sequence number of the first."""
    if not copy.is_backup:
        copy.set_bookmark(_BACKUP, _SEQUENCE, str(copy.last_sequence))
    copy.is_backup = True


def get_backup_sequence(backup: Transaction) -> int:
    """Return the last event that `backup` copied from its trial, or 0 if an older format does not say."""
    return int(backup.get_bookmarks(_BACKUP).get(_SEQUENCE, 0))


def mark_restored(transaction: Transaction, is_confirmed: bool) -> None:
    """Record a restore, and whether every arm that was given out after its backup is known to be entered."""
    transaction.set_bookmark(RESTORE_BOOKMARK_KIND, _STATE, _CONFIRMED if is_confirmed else _UNCONFIRMED)


def is_restored(transaction: Transaction) -> bool:
    return bool(transaction.get_bookmarks(RESTORE_BOOKMARK_KIND))


def confirm_restore(transaction: Transaction) -> None:
    if _is_unconfirmed(transaction):
        mark_restored(transaction, is_confirmed=True)


def get_restore_warning(transaction: Transaction) -> Message | None:
    """Return the warning for an allocation, if arms that were given out after the backup may be absent."""
    if not _is_unconfirmed(transaction):
        return None
    return Message(
        "This trial was restored from a backup, and lacks any arms that were given out after that. Allocating those "
        "subjects again can change their arms. Merge each site's file, and then enter such arms with ",
        suggest_call("record_allocations", reason=...),
        ", or confirm that there are none with ",
        suggest_call("confirm_restore"),
        ".",
    )


def warn_if_unconfirmed(transaction: Transaction) -> None:
    if message := get_restore_warning(transaction):
        # A plain str, since a warning may be sent to another process, as pytest-xdist does.
        text = str.__str__(message)
        warnings.warn(text, UnconfirmedRestoreWarning, skip_file_prefixes=(str(Path(__file__).parents[1]),))


def _is_unconfirmed(transaction: Transaction) -> bool:
    return transaction.get_bookmarks(RESTORE_BOOKMARK_KIND).get(_STATE) == _UNCONFIRMED
