"""Finds subjects by key during a replay."""

from collections.abc import Iterable
from itertools import chain

import numpy as np


class PositionIndex:
    """Maps keys to positions through their sorted hashes, in 16 bytes a subject.

    A dict takes seven times that, and SQLite's index of keys, filled in no order, slows as it grows.
    """

    def __init__(self, keys_in_order_of_allocation: Iterable[str]) -> None:
        self._hashes = np.fromiter(map(hash, keys_in_order_of_allocation), np.int64)
        self._positions = self._hashes.argsort() + 1
        self._hashes.sort()

    def find_candidates(self, keys: Iterable[str], through: int) -> list[int]:
        """Return the positions up to `through` whose key has the hash of one of `keys`."""
        key_hashes = np.sort(np.fromiter(set(map(hash, keys)), np.int64))
        starts, ends = self._hashes.searchsorted(key_hashes, "left"), self._hashes.searchsorted(key_hashes, "right")
        positions = self._positions[list(chain.from_iterable(map(range, starts.tolist(), ends.tolist(), strict=True)))]
        return list(np.sort(positions[positions <= through]).tolist())
