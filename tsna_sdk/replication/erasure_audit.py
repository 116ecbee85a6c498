"""Checks that the erased rows of a log are exactly those that its withdrawals list."""

from contextlib import suppress
from functools import cached_property

from tsna_sdk.domain.erasure import has_measurements
from tsna_sdk.domain.setup import Setup
from tsna_sdk.model.allocation_events import SubjectAllocated
from tsna_sdk.model.amendments import Screening, SubjectWithdrawn
from tsna_sdk.model.errors import FileError
from tsna_sdk.model.events import DerivedEvent, Event
from tsna_sdk.store.codec import StoredEvent
from tsna_sdk.store.protocol import Transaction


class ErasureAudit:
    """Takes a log's erased rows and withdrawals in order. Each `check_*` method returns a fault, or None."""

    def __init__(self, source: Transaction, setup: Setup) -> None:
        self._source = source
        # The withdrawals in a site's history list rows of home's log.
        self._history_through = setup.site.history_through if setup.site else 0
        self.old_row_count = 0
        """The number of erased rows that have no commitment."""
        self.erased_sequences: set[int] = set()
        self._events: dict[int, tuple[Event, int]] = {}
        """By sequence number, each erased event whose last withdrawal is still to come, and its subject's position."""
        self._placeholder_sequences: set[int] = set()

    @property
    def has_placeholders(self) -> bool:
        """Whether the replay holds a placeholder for a value that the next results were computed from."""
        return bool(self._placeholder_sequences)

    @cached_property
    def _digests(self) -> dict[int, dict[int, str]]:
        """By the sequence number of each withdrawal, its digests of the rows that it erased."""
        digests = {}
        for stored in list(self._source.read_events_of_types(["subject_withdrawn"], self._history_through)):
            with suppress(FileError):
                if isinstance(event := stored.decode(), SubjectWithdrawn):
                    digests[event.sequence] = event.erased or {}
        return digests

    @cached_property
    def _last_withdrawals(self) -> dict[int, int]:
        """By row, the last withdrawal that lists it. Several do if the row has the data of several members."""
        return {sequence: withdrawal for withdrawal, digests in self._digests.items() for sequence in digests}

    def check_erased_row(self, stored: StoredEvent, previous_hash: bytes) -> str | None:
        """Check that a withdrawal lists `stored`, with the digest that it has."""
        withdrawal = self._last_withdrawals.get(stored.sequence)
        if withdrawal is None:
            return "was erased, but no withdrawal lists it"
        if self._digests[withdrawal][stored.sequence] != stored.compute_digest(previous_hash):
            return f"or an earlier one was altered after the withdrawal in event {withdrawal} erased it"
        self.erased_sequences.add(stored.sequence)
        self.old_row_count += not stored.commitment
        return None

    def check_listed_rows(self, withdrawal: StoredEvent) -> str | None:
        """Check that each row that `withdrawal` lists is an earlier, erased one."""
        unerased = self._digests.get(withdrawal.sequence, {}).keys() - self.erased_sequences
        return f"lists event {min(unerased)} as erased, which it is not" if unerased else None

    def add_event(self, event: Event, position: int) -> None:
        """Note an erased `event` of the subject at `position`, for `check_scope`."""
        self._events[event.sequence] = event, position
        if event.subject_id and has_measurements(event):
            self._placeholder_sequences.add(event.sequence)

    def check_scope(self, withdrawal: SubjectWithdrawn, position: int) -> str | None:
        """Check that `withdrawal` lists only results and its own events, since it removes no other placeholder."""
        for sequence in self._digests.get(withdrawal.sequence, ()):
            event, event_position = self._events[sequence]
            is_covered = isinstance(event, SubjectAllocated) or event.retain_fields(withdrawal.member) is not None
            is_own = is_covered and event_position == position
            if withdrawal.keep_data or not (is_own or isinstance(event, DerivedEvent | Screening)):
                return f"erased event {sequence}, which it does not cover"
            if self._last_withdrawals[sequence] == withdrawal.sequence:
                del self._events[sequence]
                self._placeholder_sequences.discard(sequence)
        return None
