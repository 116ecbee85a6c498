"""Buffers the events that a transaction has appended and not yet sent to the database."""

from tsna_sdk.model.events import Event
from tsna_sdk.store.codec import Head, StoredEvent, encode, encode_batch
lazy from tsna_sdk.domain.value_batches import ValueBatch


class EventBuffer:
    """Encodes events when their rows or hash are first needed, since encoding in batches is faster."""

    def __init__(self, head: Head) -> None:
        self.sequence = head.sequence
        self._head = head
        self._events: list[Event] = []
        self._rows: list[StoredEvent] = []

    def append(self, event: Event) -> None:
        self._events.append(event)
        self.sequence = event.sequence

    def append_batch(self, batch: ValueBatch) -> None:
        rows = encode_batch(batch, self.get_head())
        self._rows += rows
        self.sequence = rows[-1].sequence
        self._head = Head(self.sequence, rows[-1].hash)

    def get_head(self) -> Head:
        """Encode any events that have no row yet, and return the head after them."""
        if self._events:
            self._rows += encode(self._events, self._head)
            self._events.clear()
            self._head = Head(self.sequence, self._rows[-1].hash)
        return self._head

    def pop_rows(self) -> list[StoredEvent]:
        """Return the rows of the events appended since the previous call."""
        self.get_head()
        rows, self._rows = self._rows, []
        return rows
