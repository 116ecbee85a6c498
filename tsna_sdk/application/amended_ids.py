"""Relates the ids in the log to each other, across amendments and ids that two sites shared."""

from typing import Self

from tsna_sdk.model.ids import match_key
from tsna_sdk.store.protocol import Transaction
lazy from tsna_sdk.model.amendments import SubjectAmended


class AmendedIds:
    """An index of the amendments of ids. It is built from the log alone, and needs no derived table."""

    def __init__(self) -> None:
        self._first_keys: dict[str, str] = {}
        """By the key of each amended id, the key that its subject was allocated under."""
        self._later_keys: dict[str, set[str]] = {}
        """The inverse of `_first_keys`."""
        self._first_holders: dict[str, str] = {}
        """By the key of each shared id, another id of the subject that had it first."""

    @classmethod
    def load(cls, transaction: Transaction) -> Self:
        """Return the index of every amendment in the log."""
        amended_ids = cls()
        for stored in transaction.read_events_of_types(["subject_amended"]):
            if isinstance(event := stored.decode(), SubjectAmended):
                amended_ids.add(event)
        return amended_ids

    def add(self, event: SubjectAmended) -> None:
        """Index the log's next amendment."""
        if event.new_id:
            first_key, new_key = self.get_first_key(event.subject), match_key(event.new_id)
            self._first_keys[new_key] = first_key
            self._later_keys.setdefault(first_key, set()).add(new_key)
        if event.shared_id:
            self._first_holders[match_key(event.shared_id)] = event.new_id or event.subject

    def get_first_key(self, subject_id: str) -> str:
        """Return the key that the subject with `subject_id` was allocated under."""
        key = match_key(subject_id)
        return self._first_keys.get(key, key)

    def get_keys(self, subject_id: str) -> set[str]:
        """Return the keys of the current and former ids of the subject with `subject_id`."""
        first_key = self.get_first_key(subject_id)
        return {first_key, *self._later_keys.get(first_key, ())}

    def resolve_id(self, logged_id: str) -> str:
        """Return an id under which the store finds the subject that an event names as `logged_id`.

        A shared id identifies no subject any more, but the events that use it belong to its first holder.
        """
        while (key := match_key(logged_id)) in self._first_holders:
            logged_id = self._first_holders[key]
        return logged_id
