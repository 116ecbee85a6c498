"""Reads the events of a site file that home lacks, and checks their hash chain."""

from collections.abc import Iterator

from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.model.events import Event
from tsna_sdk.model.sites import SiteMerged, SiteOpened
from tsna_sdk.replication.merge_source import build_altered_file_error
from tsna_sdk.replication.replay import InvalidEventError
from tsna_sdk.store.codec import Head
from tsna_sdk.store.protocol import Transaction, iter_event_pages, iter_events


class SiteLogReader:
    """Follows a site file's hash chain from the last event that home has read."""

    def __init__(self, unit: UnitOfWork, remote: Transaction, opened: SiteOpened, file_name: str) -> None:
        self._unit, self._remote, self._opened, self._file_name = unit, remote, opened, file_name

    def iter_unmerged_events(self, issue_number: int) -> Iterator[Event]:
        """Yield the events that were written at the site, apart from those that an earlier merge has read."""
        last_merged, digest = self._unit.state.sites[self._opened.name].merged.get(issue_number, (0, ""))
        if not last_merged or self._has_head(last_merged, digest):
            return self._iter_events(last_merged or self._opened.history_through, set())
        # The file is an older or a forked copy of one that was merged.
        return self.iter_unknown_events(self._opened.history_through)

    def iter_unknown_events(self, after: int) -> Iterator[Event]:
        """Yield the events past `after` that home has neither stored nor read. It scans all of home's log."""
        known_ids = set()
        for event in iter_events(self._unit.transaction, after=1):
            known_ids.add(event.id)
            if isinstance(event, SiteMerged) and self._has_head(event.through, event.hash):
                after = max(after, event.through)
        return self._iter_events(after, known_ids)

    def _iter_events(self, after: int, known_ids: set[str]) -> Iterator[Event]:
        head = self._remote.get_head_at(after)
        for page in iter_event_pages(self._remote, after):
            for stored in page:
                if not stored.follows(head):
                    cause = InvalidEventError(head.sequence + 1, "is absent or was altered")
                    raise build_altered_file_error(self._file_name, cause)
                head, event = Head(stored.sequence, stored.hash), stored.decode()
                if event.id not in known_ids:
                    yield event

    def _has_head(self, sequence: int, hex_digest: str) -> bool:
        return self._remote.get_head_at(sequence).hash.hex() == hex_digest


def read_trial_id(log: Transaction) -> str:
    """Return the id of the first event, which a trial shares with its site files."""
    return log.read_events(0, limit=1)[0].decode().id
