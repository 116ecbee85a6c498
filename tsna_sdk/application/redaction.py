"""Removes withdrawn values, a site's unused slots and a blinded trial's arms from every listing of the log."""

from collections.abc import Iterable, Iterator

from tsna_sdk.application.amended_ids import AmendedIds
from tsna_sdk.domain.registry import redact_event
from tsna_sdk.model.design import Design
from tsna_sdk.model.events import Event
from tsna_sdk.model.ids import get_member_key
from tsna_sdk.store.codec import Head
from tsna_sdk.store.protocol import Transaction
lazy from tsna_sdk.application.masking import mask_event
lazy from tsna_sdk.domain.erasure import erase_event
lazy from tsna_sdk.model.amendments import SubjectAmended, SubjectWithdrawn


class EventRedactor:
    """Tracks the withdrawals and the end of any blinding in the log, for each event type's redactor.

    A withdrawal under format 2 left its values in the log, so listings hide them too. The redactor reads no derived
    table, so the log can be listed even when those cannot be rebuilt.
    """

    def __init__(self, design: Design) -> None:
        self.design = design
        self._reset()

    def _reset(self) -> None:
        self._is_blinded = self.design.blinded
        self.amended_ids = AmendedIds()
        self._last_read_head = Head()
        self._erasure_sequences: list[int] = []
        self._erased_member_keys: dict[str, set[str]] = {}
        """By a subject's first key. The member key "" stands for the whole subject."""
        self._old_withdrawals: dict[tuple[str, str], int] = {}
        """By first key and member key, the sequence number of each withdrawal whose values are still in the log."""

    def update(self, transaction: Transaction) -> None:
        """Read the amendments, withdrawals and unblindings that were appended since the last call."""
        if transaction.head == self._last_read_head:
            return
        # A recovery can replace the end of the log.
        if transaction.get_head_at(self._last_read_head.sequence) != self._last_read_head:
            self._reset()
        event_types = ["subject_amended", "subject_withdrawn", "blinding_ended"]
        for stored in transaction.read_events_of_types(event_types, self._last_read_head.sequence):
            event = stored.decode()
            if isinstance(event, SubjectAmended):
                self.amended_ids.add(event)
            elif isinstance(event, SubjectWithdrawn) and not event.keep_data:
                self._add_withdrawal(event)
            elif event.type == "blinding_ended":
                self._is_blinded = False
        self._last_read_head = transaction.head

    def _add_withdrawal(self, event: SubjectWithdrawn) -> None:
        first_key, member_key = self.amended_ids.get_first_key(event.subject), get_member_key(event.member)
        self._erased_member_keys.setdefault(first_key, set()).add(member_key)
        if not event.repeat:
            self._erasure_sequences.append(event.sequence)
        if event.erased is None:
            self._old_withdrawals[first_key, member_key] = event.sequence
            return
        for keys in list(self._old_withdrawals):
            if keys[0] == first_key and member_key in ("", keys[1]):
                del self._old_withdrawals[keys]

    def redact_events(self, transaction: Transaction, events: Iterable[Event], is_blinded: bool) -> Iterator[Event]:
        """Return `events` as of `transaction`, for a listing that hides the arms only if `is_blinded`."""
        self.update(transaction)
        redacted_events = map(self._remove_erased_data, events)
        return map(mask_event, redacted_events) if is_blinded else redacted_events

    def redact_event(self, event: Event) -> Event:
        """Return `event` as a listing may show it, as of the last `update`."""
        event = self._remove_erased_data(event)
        return mask_event(event) if self._is_blinded else event

    def _remove_erased_data(self, event: Event) -> Event:
        if self._erased_member_keys and event.personal_fields and (subject := event.subject_id):
            for member_key in self._erased_member_keys.get(self.amended_ids.get_first_key(subject), ()):
                event = erase_event(event, member_key or None) or event
        return redact_event(event, self)

    def is_erased(self, subject: str, member: str | None = None) -> bool:
        """Return whether `subject`, or its `member`, has withdrawn its data."""
        if not self._erased_member_keys:
            return False
        member_keys = self._erased_member_keys.get(self.amended_ids.get_first_key(subject), ())
        return "" in member_keys or get_member_key(member) in member_keys

    def has_erased_data(self, subject: str) -> bool:
        """Return whether `subject`, or any of its members, has withdrawn its data."""
        return self.amended_ids.get_first_key(subject) in self._erased_member_keys

    def precedes_erasure(self, event: Event) -> bool:
        return bool(self._erasure_sequences) and event.sequence < self._erasure_sequences[-1]

    def follows_erasure(self, event: Event) -> bool:
        return bool(self._erasure_sequences) and event.sequence > self._erasure_sequences[0]

    def precedes_old_withdrawal(self, event: Event) -> bool:
        return event.sequence < max(self._old_withdrawals.values(), default=0)
