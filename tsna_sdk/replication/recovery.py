"""Takes the events that this file lacks from the log of another home: a lost home, a later backup, or a copy.

If this file has written nothing since the two logs forked, the other log's rows are copied with their hashes. The same
holds if it was restored and has only merged since: those merges are then repeated on top of the other log, so that the
order in which site files arrive cannot change the result. Otherwise the other log's events are merged.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, takewhile
from operator import eq

from tsna_sdk.application import restores
from tsna_sdk.application.bookmarks import rewind_consumers
from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.domain.registry import EVENT_TYPES, MergeCategory
from tsna_sdk.model.allocation_events import SubjectAllocated
from tsna_sdk.model.events import DerivedEvent, Event, EventMetadata, get_reason
from tsna_sdk.model.job_results import Merge
from tsna_sdk.model.merge_events import LogRebased
from tsna_sdk.model.sites import SiteIssued, SiteMerged
from tsna_sdk.replication.copy_source import count_shared_events
from tsna_sdk.replication.home_source import HomeSource
from tsna_sdk.replication.merge import Merger
from tsna_sdk.replication.verify import rebuild
from tsna_sdk.store import create_scratch_trial
from tsna_sdk.store.codec import StoredEvent
from tsna_sdk.store.protocol import Transaction, iter_event_pages, iter_events


@contextmanager
def load_log(unit: UnitOfWork, rows: Iterable[StoredEvent]) -> Iterator[Transaction]:
    """Yield a temporary trial that has the seed of `unit` and the log `rows`, and no state yet."""
    secret = unit.transaction.get_secret()
    assert secret
    with create_scratch_trial(secret) as log:
        log.replace_events(0, rows)
        yield log


def recover_events(unit: UnitOfWork, remote: Transaction, file_name: str, home_through: int) -> Merge:
    """Add the events that only `remote` has. It was home up to its event `home_through`."""
    local = unit.transaction
    fork_sequence = count_shared_events(local, remote)
    if fork_sequence == remote.last_sequence:
        return Merge()
    if home_through == remote.last_sequence:
        if fork_sequence == local.last_sequence:
            return _replace_log(unit, remote, fork_sequence)
        if restores.is_restored(local) and _has_only_merged(local, remote, fork_sequence):
            return _rebase_log(unit, remote, fork_sequence, file_name)
    if remote.state is None:
        rebuild(remote, lambda *_: unit.transaction.report_progress())
    return Merger(unit, HomeSource(unit, remote, file_name, home_through)).merge_events()


def _has_only_merged(local: Transaction, remote: Transaction, fork_sequence: int) -> bool:
    """Return whether `remote` has an event that `local` lacks, and every entry that a user made in `local`."""
    local_events, remote_events = (list(iter_events(log, fork_sequence)) for log in (local, remote))
    local_ids, remote_ids = ({event.id for event in events} for events in (local_events, remote_events))
    if remote_ids <= local_ids:
        return False
    # A log that has an issue of this file's own has read all that came before it here.
    own_issues = (event for event in local_events if isinstance(event, SiteIssued) and not event.merged_from)
    known_through = max((issued.sequence for issued in own_issues if issued.id in remote_ids), default=0)
    # The events of one transaction share an origin and a time.
    merge_transactions = {(event.origin, event.time) for event in local_events if isinstance(event, SiteMerged)}
    return all(
        event.sequence <= known_through
        or event.id in remote_ids
        or event.merged_from
        or (event.origin, event.time) in merge_transactions
        or _is_automatic(event)
        for event in local_events
    )


def _is_automatic(event: Event) -> bool:
    category = EVENT_TYPES[event.type].merge_category
    return category is MergeCategory.VIEW or (category is MergeCategory.DERIVED and not get_reason(event))


def _replace_log(unit: UnitOfWork, remote: Transaction, fork_sequence: int) -> Merge:
    """Make the local log equal to that of `remote`, and count the events that it gains."""
    local = unit.transaction
    local_ids = {event.id for event in iter_events(local, fork_sequence)}
    new_types = [event.type for event in iter_events(remote, fork_sequence) if event.id not in local_ids]
    # An erased row keeps its hash, so rows before the fork can differ too.
    equal_count = sum(1 for _ in takewhile(bool, map(eq, _iter_rows(local), _iter_rows(remote), strict=False)))
    local.replace_events(equal_count, _iter_rows(remote, equal_count))
    rewind_consumers(local, fork_sequence)
    rebuild(local, progress=None)
    unit.reload_state()
    counts = Counter(filter(None, (EVENT_TYPES[name].merge_counter for name in new_types)))
    return Merge.model_validate({**counts, "recovered": len(new_types)})


def _rebase_log(unit: UnitOfWork, remote: Transaction, fork_sequence: int, file_name: str) -> Merge:
    """Replace the local log with that of `remote`, merge the replaced events again, and log that."""
    with load_log(unit, _iter_rows(unit.transaction)) as replaced_log:
        rebuild(replaced_log, lambda *_: unit.transaction.report_progress())
        recovery = _replace_log(unit, remote, fork_sequence)
        repetition = Merger(unit, _ReplacedLogSource(unit, replaced_log)).merge_events()
        metadata: EventMetadata = {**unit.create_metadata(), "merged_from": file_name}
        fingerprint = replaced_log.head.fingerprint
        unit.append_event(LogRebased(**metadata, first_replaced=fork_sequence + 1, fingerprint=fingerprint))
    return recovery.model_copy(update={"conflicts": repetition.conflicts, "rebased": True})


def _is_part_of(event: Event, merged: SiteMerged) -> bool:
    """Return whether the merge that `merged` closed appended `event`, apart from an allocation, which is never lost."""
    is_in_merge = event.site == merged.name or (event.origin, event.time) == (merged.origin, merged.time)
    return is_in_merge and not isinstance(event, SubjectAllocated)


def _iter_rows(log: Transaction, after: int = 0) -> Iterator[StoredEvent]:
    return chain.from_iterable(iter_event_pages(log, after))


class _ReplacedLogSource(HomeSource):
    """This file's log before a rebase. The results that it derived are derived again after each merge."""

    def __init__(self, unit: UnitOfWork, replaced_log: Transaction) -> None:
        super().__init__(unit, replaced_log, "an earlier merge", home_through=replaced_log.last_sequence)

    def iter_new_events(self) -> Iterator[Event]:
        """Yield the replaced events, apart from the merges of files that the recovered log has merged whole."""
        merged_hashes = {event.hash for event in self._local_events if isinstance(event, SiteMerged)}
        skipped_sequences: set[int] = set()
        merge_events: list[Event] = []
        for event in self._remote_events:
            merge_events.append(event)
            if isinstance(event, SiteMerged):
                if event.hash in merged_hashes:
                    skipped_sequences.update(other.sequence for other in merge_events if _is_part_of(other, event))
                merge_events.clear()
        for event in super().iter_new_events():
            if event.sequence in skipped_sequences:
                self.omitted_events.append(event)
            else:
                yield event

    def get_source_name(self, event: Event) -> str:
        return event.merged_from or self.file_name

    def merge_trial_event(self, event: Event) -> bool:
        if isinstance(event, DerivedEvent) and not event.merged_from:
            return False
        is_appended = super().merge_trial_event(event)
        if isinstance(event, SiteMerged) and not event.merged_from and not self._unit.has_placeholders:
            self.mark_late_outcomes_missing()
            self._unit.append_derived_events()
        return is_appended
