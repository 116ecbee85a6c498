"""Restores a trial from a backup. A file with events that the backup lacks is never deleted."""

import os
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import count, islice
from pathlib import Path

from tsna_sdk.application.restores import mark_restored
from tsna_sdk.domain.enrollment import get_arm_probability
from tsna_sdk.filesystem.files import check_may_write
from tsna_sdk.model.allocation_events import SubjectAllocated
from tsna_sdk.model.errors import FileError, TrialDamaged
from tsna_sdk.model.job_results import Progress, Restoration
from tsna_sdk.model.subjects import Allocation
from tsna_sdk.replication.journals import remove_stale_journal
from tsna_sdk.replication.replay import read_setup
from tsna_sdk.replication.verify import audit, audit_recovery
from tsna_sdk.store import list_sidecar_files, open_store, put_on_server
from tsna_sdk.store.codec import Head, NewerVersionError
from tsna_sdk.store.location import Location
from tsna_sdk.store.protocol import Transaction


def restore_backup(
    backup: Location, path: Location, overwrite: bool, lock_timeout: float, progress: Progress | None
) -> Restoration:
    """Verify `backup`, and make a copy of it the trial at `path`, which is a file or a server."""
    if isinstance(path, Path):
        return _restore_to_file(backup, path, overwrite, lock_timeout, progress)
    with closing(open_store(backup, audit_recovery, lock_timeout)) as store, store.open_snapshot() as copy:
        restoration = _verify_backup(copy, progress)
        put_on_server(path, copy)
    with closing(open_store(path, audit_recovery, lock_timeout)) as store:
        store.write(_mark_restored)
    return restoration


def _mark_restored(transaction: Transaction) -> None:
    """Record the restore. It needs confirmation if home could have allocated after the backup."""
    is_home = read_setup(transaction).site is None
    mark_restored(transaction, is_confirmed=not is_home or _get_next_draw(transaction) is None)


def _verify_backup(copy: Transaction, progress: Progress | None) -> Restoration:
    verification = audit(copy, progress)
    last_event_at = copy.read_events(verification.events - 1)[0].time
    return Restoration(
        events=verification.events,
        fingerprint=verification.fingerprint,
        last_event_at=last_event_at,
        next_draw=_get_next_draw(copy),
    )


def _restore_to_file(
    backup: Location, path: Path, overwrite: bool, lock_timeout: float, progress: Progress | None
) -> Restoration:
    """Restore to a file. With `overwrite`, an existing file is replaced if it is valid, and renamed if damaged."""
    check_may_write(path, overwrite)
    # Replacing a symlink would leave its target as a second live trial.
    path = Path(os.path.realpath(path)) if path.is_symlink() else path
    replaced_head: Head | None = None

    def check_unchanged() -> None:
        if replaced_head and _read_head(path, lock_timeout) != replaced_head:
            raise FileError(f"Someone wrote to {path} just now, so it was not changed. Continue with that file.")

    with closing(open_store(backup, audit_recovery, lock_timeout)) as store:

        def verify_and_clear_destination(copy: Transaction) -> Restoration:
            nonlocal replaced_head
            # The backup may be the file that is replaced, which Windows allows only once it is closed.
            store.close()
            restoration = _verify_backup(copy, progress)
            replaced_head, given_out = _inspect_destination(path, copy, lock_timeout)
            if replaced_head:
                remove_stale_journal(path)
            copy.is_backup = False
            _mark_restored(copy)
            set_aside = [] if replaced_head else _move_aside(path)
            return restoration.model_copy(update={"given_out": given_out, "set_aside": set_aside})

        return store.copy_to(path, verify_and_clear_destination, overwrite=overwrite, final_check=check_unchanged)


def _read_head(path: Path, lock_timeout: float) -> Head:
    with closing(open_store(path, audit_recovery, lock_timeout)) as store:
        return store.read(lambda transaction: transaction.head)


def _get_next_draw(copy: Transaction) -> int | None:
    """Return the position of the first draw that the backup lacks, or None if there can be no more."""
    state = copy.state
    assert state
    # A full budget or closed enrollment is not permanent: a void or a new budget may have come after the backup.
    is_closed_permanently = state.recommendation is not None or state.stopped
    return None if is_closed_permanently else state.last_position + 1


def _inspect_destination(path: Path, copy: Transaction, lock_timeout: float) -> tuple[Head | None, list[Allocation]]:
    """Return the head of the trial at `path`, if it may be replaced, and its allocations that the backup lacks."""
    if not os.path.isfile(path):
        return None, []
    given_out: list[Allocation] = []
    try:
        with closing(open_store(path, audit_recovery, lock_timeout)) as store, store.open_snapshot() as existing:
            is_same_trial = copy.get_head_at(1) == existing.get_head_at(1)
            if is_same_trial:
                # A loop, so that the allocations before a damaged page are kept.
                # The audit tells a damaged name from a newer version's.
                with suppress(NewerVersionError):
                    for allocation in _iter_later_allocations(existing, copy):
                        given_out.append(allocation)
            audit(existing)
            is_prefix_of_backup = copy.get_head_at(existing.head.sequence) == existing.head
    except TrialDamaged:
        return None, given_out
    if not is_same_trial:
        raise FileError(f"{path} is another trial, and was not changed. Choose another name.")
    if existing.is_backup and not copy.is_backup:
        raise FileError(f"{path} is a backup, and the file to restore is the trial itself. Swap the two names.")
    if not is_prefix_of_backup:
        raise FileError(
            f"{path} is a valid trial with events that the backup lacks, and was not changed. Continue with that "
            "file, and merge the backup into it if necessary. To restore anyway, choose another name."
        )
    return existing.head, []


def _iter_later_allocations(existing: Transaction, copy: Transaction) -> Iterator[Allocation]:
    """Yield the allocations that `copy` lacks. Shared events are skipped unread, since they may be damaged."""
    assert copy.state
    design, extends_backup = read_setup(copy).design, existing.get_head_at(copy.head.sequence) == copy.head
    after, shared_count = (copy.head.sequence, 0) if extends_backup else (0, copy.state.last_position)
    for stored in islice(existing.read_events_of_types(["subject_allocated"], after), shared_count, None):
        event = stored.decode()
        if isinstance(event, SubjectAllocated) and event.site == copy.state.local_site:
            arm_probability = get_arm_probability(design, event)
            yield Allocation(
                event.subject, event.arm, event.stage, event.probability, False, arm_probability, event.kit
            )


def _move_aside(path: Path) -> list[Path]:
    """Rename the file and its journal together, so that they can still be recovered as a pair."""
    existing_files = [file for file in (*list_sidecar_files(path), path) if os.path.isfile(file)]
    for number in count(1):
        new_path = path.with_name(f"{path.name}.set-aside-{number}")
        if not os.path.lexists(new_path) and not list_sidecar_files(new_path):
            break
    return [
        file.rename(new_path.with_name(new_path.name + file.name.removeprefix(path.name))) for file in existing_files
    ]
