"""The entries that are not saved in the trial, as the console holds them."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress

from tsna_sdk import Experiment, TsnaError
from tsna_sdk.experiment.held_entries import EntryKind, HeldEntry, HeldEntryStore


class HeldEntries:
    """Mirrors each held entry in a `HeldEntryStore`. An entry is listed only once it is stored, if it can be."""

    def __init__(self, trial: Experiment, on_change: Callable[[], object]) -> None:
        self._store, self._on_change = HeldEntryStore(trial), on_change
        # Resolved now, since the trial may be locked or gone when an entry has to be held.
        self.directory = self._store.directory
        self._entries: dict[str, HeldEntry] = {}
        self._stored_ids: set[str] = set()
        self._lock = asyncio.Lock()

    def select(self, kind: EntryKind, excluded_ids: Collection[str] = ()) -> list[HeldEntry]:
        """Return the entries of `kind`, oldest first."""
        return [held for held in self._entries.values() if held.entry.kind == kind and held.id not in excluded_ids]

    def list_kinds(self) -> list[str]:
        return sorted({held.entry.kind for held in self._entries.values()})

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def unstored_count(self) -> int:
        """How many entries would be lost on exit."""
        return len(self._entries) - len(self._stored_ids)

    async def load(self) -> None:
        """Add the entries that earlier sessions stored, except for those of withdrawn subjects."""

        def read_entries() -> list[HeldEntry]:
            self._store.delete_withdrawn()
            return self._store.load()

        async with self._lock:
            stored_entries = {held.id: held for held in await asyncio.to_thread(read_entries)}
            self._entries = stored_entries | self._entries
            self._stored_ids.update(stored_entries)
        self._on_change()

    async def put(self, held: HeldEntry, can_read_trial: bool = True) -> None:
        """Add or replace `held`. An entry of a withdrawn subject is not stored."""

        def store_entry() -> bool:
            with suppress(TsnaError):
                if can_read_trial and self._store.has_withdrawn(held.entry):
                    return False
            return self._store.save(held)

        async with self._lock:
            if await asyncio.to_thread(store_entry):
                self._stored_ids.add(held.id)
            self._entries[held.id] = held
        self._on_change()

    async def remove(self, held: HeldEntry) -> None:
        async with self._lock:
            if held.id in self._stored_ids:
                await asyncio.to_thread(self._store.delete, held)
                self._stored_ids.remove(held.id)
            self._entries.pop(held.id, None)
        self._on_change()

    async def remove_withdrawn(self) -> None:
        """Remove the stored entries whose subjects have withdrawn since."""
        stored_entries = [held for held in self._entries.values() if held.id in self._stored_ids]
        if not stored_entries:
            return
        withdrawn_entries = await asyncio.to_thread(
            lambda: [held for held in stored_entries if self._store.has_withdrawn(held.entry)]
        )
        for held in withdrawn_entries:
            await self.remove(held)
