"""Random permutations of arms within groups, many at once."""

from typing import Protocol

import numpy as np
lazy from numpy.random import Generator

from tsna_sdk.stats.arrays import Array, index_labels

# A larger group is divided into segments of this size, which bounds the steps of the loop over a segment's units.
_MAX_SEGMENT_SIZE = 256
# One step draws about this many arms, so that its arrays stay in the processor's cache.
_ARMS_PER_STEP = 2**15


class Randomizer(Protocol):
    """Repeats a trial's allocation procedure."""

    def draw_arms(self, rng: Generator, count: int) -> Array:
        """Return `count` assignments, as arm indexes of type uint8 by randomized unit and draw."""


class GroupShuffler:
    """Permutes the units' arms within each group, by drawing them from an urn without replacement."""

    def __init__(self, arm: Array, group: Array) -> None:
        group, group_count = index_labels(group)
        self._units = np.argsort(group, kind="stable")
        self._arm_counts = np.zeros((max(arm.max(initial=0), 1) + 1, group_count), dtype=np.intp)
        np.add.at(self._arm_counts, (arm, group), 1)
        sorted_group, group_sizes = group[self._units], self._arm_counts.sum(0)
        offset = np.arange(group.size) - (np.cumsum(group_sizes) - group_sizes)[sorted_group]
        starts = np.flatnonzero(offset % _MAX_SEGMENT_SIZE == 0)
        sizes = np.diff(starts, append=group.size)
        # Segments are in descending order of size, so those that have a unit at any offset come first.
        order = np.argsort(-sizes, kind="stable")
        self._starts, self._sizes = starts[order], sizes[order]
        self._groups = sorted_group[self._starts]
        self._is_divided = group_sizes[self._groups] > _MAX_SEGMENT_SIZE

    def draw_arms(self, rng: Generator, count: int) -> Array:
        arms = np.empty((self._units.size, count), dtype=np.uint8)
        remaining: dict[int, Array] = {}
        chunk_size = max(_ARMS_PER_STEP // count, 1)
        for start in range(0, self._sizes.size, chunk_size):
            segments = slice(start, start + chunk_size)
            sizes, starts, groups = self._sizes[segments], self._starts[segments], self._groups[segments]
            urns = np.repeat(self._arm_counts[:, groups, None], count, axis=2)
            for index in np.flatnonzero(self._is_divided[segments]):
                group_urn = remaining.setdefault(groups[index], urns[:, index].copy())
                urns[:, index] = _draw_segment_counts(rng, group_urn, sizes[index])
            cumulative = np.cumsum(urns[:-1], axis=0, dtype=np.float32)
            for offset in range(sizes[0]):
                active = np.count_nonzero(sizes > offset)
                arms[self._units[starts[:active] + offset]] = _draw_next(
                    rng, cumulative[:, :active], sizes[:active] - offset
                )
        return arms


def _draw_segment_counts(rng: Generator, urn: Array, size: int) -> Array:
    """Remove `size` units at random from `urn`, which has counts by arm and draw, and return their counts."""
    counts, unfilled = np.zeros_like(urn), np.full(urn.shape[1], size)
    for arm in range(len(urn) - 1):
        counts[arm] = rng.hypergeometric(urn[arm], urn[arm + 1 :].sum(0), unfilled)
        unfilled -= counts[arm]
    counts[-1] = unfilled
    urn -= counts
    return counts


def _draw_next(rng: Generator, cumulative: Array, urn_sizes: Array) -> Array:
    """Draw and remove one arm from each urn. `cumulative` has the counts up to each arm, by arm, segment and draw.

    Each uniform has 16 bits, so a probability is exact to within 1e-5.
    """
    size = cumulative[0].size
    bits = rng.bit_generator.random_raw((size + 3) // 4).view(np.uint16)[:size].reshape(cumulative.shape[1:])
    rank = np.add(bits, 0.5, dtype=np.float32)
    rank *= (urn_sizes / 2**16).astype(np.float32)[:, None]
    is_at_or_before = rank < cumulative
    cumulative -= is_at_or_before
    return np.asarray(len(cumulative) - is_at_or_before.view(np.uint8).sum(0, dtype=np.uint8))
