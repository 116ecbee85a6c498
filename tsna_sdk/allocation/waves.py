"""Cuts a roster's next wave into blocks. Stored trials depend on the result, so it must not change."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from heapq import merge
from itertools import chain, compress, islice
from math import inf

lazy import numpy as np

from tsna_sdk.allocation import rosters
from tsna_sdk.model.allocation_events import Slot
from tsna_sdk.model.baselines import unpack_baseline
from tsna_sdk.model.design import Design
from tsna_sdk.model.subjects import Candidate

type Wave = Mapping[int, Slot | None]
"""The slot of each subject to allocate now, by queue index. None stands for the next draw of its stratum."""


class _CompactWave(Mapping[int, Slot | None]):
    """A `Wave` that stores one slot for each block, since one for each subject would double a roster's memory."""

    def __init__(self, indexes: Sequence[int], first_slots: Sequence[Slot | None], offsets: Sequence[int]) -> None:
        self._indexes, self._first_slots, self._offsets = indexes, first_slots, offsets

    def __getitem__(self, index: int) -> Slot | None:
        if self._offsets[index] < 0:
            raise KeyError(index)
        slot = self._first_slots[index]
        return slot and Slot(slot.wave, slot.start, slot.length, self._offsets[index], slot.is_whole_stratum)

    def __iter__(self) -> Iterator[int]:
        return iter(self._indexes)

    def __len__(self) -> int:
        return len(self._indexes)


def plan_wave(
    design: Design,
    queue: Sequence[Candidate],
    requested_count: int,
    free_slots: int,
    *,
    wave_number: int,
    arm_count: int,
    started_strata: Container[str],
    rank_stratum: Callable[[str], float],
) -> Wave:
    """Choose about `requested_count` of the shuffled `queue`, and never over `free_slots`, and give them slots."""
    indexes_by_stratum: dict[str, array[int]] = defaultdict(lambda: array("q"))
    for index, candidate in enumerate(queue):
        indexes_by_stratum[candidate.stratum or ""].append(index)
    ranks = {stratum: rank_stratum(stratum) for stratum in indexes_by_stratum}
    # Sorted by rank, so that nothing depends on the order of the roster's rows.
    strata = sorted(indexes_by_stratum, key=ranks.__getitem__)
    sizes = [min(requested_count, len(queue))]
    if design.strata:
        waiting_counts = np.array([[len(indexes_by_stratum[stratum])] for stratum in strata])
        rank_column = np.array([[ranks[stratum]] for stratum in strata])
        size_column = rosters.compute_wave_sizes(waiting_counts, rank_column, requested_count, free_slots, arm_count)
        sizes = size_column.ravel().tolist()
    is_small_wave = min(free_slots, len(queue)) < rosters.PART_SIZE * arm_count
    baseline_names = design.baselines
    # By queue index, the first slot of its block, and its offset there. An offset of -1 is not in the wave.
    first_slots: list[Slot | None] = [None] * len(queue)
    offsets = array("i", [-1]) * len(queue)
    unblocked_indexes: list[int] = []
    start = 0
    # Strata of equal size are adjacent, so that each carries its rounding remainder to the next.
    for stratum, size in sorted(zip(strata, sizes, strict=True), key=lambda pair: pair[1]):
        indexes = indexes_by_stratum[stratum][:size]
        is_new = bool(stratum) and stratum not in started_strata
        # The stratum's own stream of blocks balances a few late subjects better.
        if not is_new and (size <= 1 or is_small_wave):
            unblocked_indexes += indexes
            continue
        is_whole = is_new and size == len(indexes_by_stratum[stratum]) and size < rosters.MIN_SIZE_TO_SPLIT * arm_count
        remaining = iter(sorted(indexes, key=lambda index: _get_baseline_sort_key(baseline_names, queue[index])))
        for length in rosters.compute_block_sizes(size, arm_count):
            first_slot = Slot(wave_number, start, length, 0, is_whole)
            for offset, index in enumerate(islice(remaining, length)):
                first_slots[index], offsets[index] = first_slot, offset
            start += length
    blocked_indexes = array("q", compress(range(len(queue)), first_slots))
    order = _sort_indexes(sorted(unblocked_indexes), blocked_indexes, requested_count)
    for index in order:
        offsets[index] = max(offsets[index], 0)
    return _CompactWave(order, first_slots, offsets)


def _sort_indexes(unblocked: Sequence[int], blocked: Sequence[int], requested_count: int) -> Sequence[int]:
    """Return the order of allocation. Only blocks may exceed `requested_count`, so then the others go first."""
    if len(unblocked) + len(blocked) <= requested_count:
        return array("q", merge(unblocked, blocked))
    return array("q", chain(unblocked[:requested_count], blocked))


def _get_baseline_sort_key(names: Sequence[str], candidate: Candidate) -> tuple[float, str]:
    """Return a key that sorts by the first baseline: numbers, then categories, then missing values."""
    value = unpack_baseline(names, candidate.baseline).get(names[0]) if names else None
    return (value, "") if isinstance(value, float) else (inf, value.casefold() if value else "\U0010ffff")
