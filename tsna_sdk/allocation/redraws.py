"""Repeats a trial's own allocation procedure many times, for randomization inference.

Each draw keeps every permuted block's members and its count in each arm, and so each period's shares. Rerandomization
and minimization are run again on the same subjects.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
lazy from numpy.random import Generator

from tsna_sdk.allocation import draws, minimization, rerandomization
from tsna_sdk.allocation.policies import get_stream_key
from tsna_sdk.model.allocation_events import SubjectAllocated
from tsna_sdk.model.baselines import unpack_baseline
from tsna_sdk.model.design import Design
from tsna_sdk.model.ids import match_key
from tsna_sdk.stats.arrays import Array
from tsna_sdk.stats.permutations import GroupShuffler

_CANDIDATE_ARMS_PER_CHUNK = 2**21


class TrialRandomizer:
    """Redraws the arms of `allocations`, which are all of a trial's, in order, if it has dropped no arm.

    `design` is the one that the trial was created with, and `later_shares` are those after the pilot.
    """

    def __init__(
        self,
        design: Design,
        seed: str,
        allocations: Sequence[SubjectAllocated],
        later_shares: draws.Shares,
        is_void: Array,
    ) -> None:
        arm_indexes = {name: index for index, name in enumerate(design.arms)}
        arm = np.array([arm_indexes[str(event.arm)] for event in allocations], dtype=np.intp)
        labels: dict[Hashable, int] = {}
        blocks = _iter_blocks(design, seed, allocations)
        block = np.array([labels.setdefault(label, len(labels)) for label in blocks], dtype=np.intp)
        self._shuffler = GroupShuffler(arm, block)
        waves, minimized = defaultdict(list), defaultdict(list)
        for index, event in enumerate(allocations):
            if event.slot and event.slot.wave_size:
                waves[event.slot.wave].append(index)
            elif design.allocation == "minimization" and event.stage != "recorded" and not event.ticket:
                minimized[design.adapts and event.stage == "adaptive"].append(index)
        self._parts: list[tuple[list[int], _RerandomizedWave | _MinimizedPeriod]] = []
        for units in waves.values():
            events = [allocations[index] for index in units]
            self._parts.append((units, _RerandomizedWave(design, events, arm[units], block[units])))
        for is_later, units in minimized.items():
            shares, events = later_shares if is_later else design.first_shares, [allocations[index] for index in units]
            self._parts.append((units, _MinimizedPeriod(design, events, shares, is_void[units])))

    def draw_arms(self, rng: Generator, count: int) -> Array:
        arms = self._shuffler.draw_arms(rng, count)
        for units, part in self._parts:
            arms[units] = part.draw_arms(rng, count)
        return arms


def _iter_blocks(design: Design, seed: str, allocations: Sequence[SubjectAllocated]) -> Iterator[Hashable]:
    """Yield a label for each allocation's block. The streams are those of `PermutedBlockPolicy` and of the sites."""
    arm_count, draw_counts = len(design.arms), Counter[tuple[str, str | None]]()
    for earlier_count, event in enumerate(allocations):
        stage, stratum = event.stage, event.stratum
        if event.ticket:
            stream = f"site:{event.site}:{get_stream_key(event.ticket.series, stratum)}"
            yield stream, draws.locate_block(seed, stream, event.ticket.offset, arm_count)
        elif event.slot:
            yield event.slot.wave, event.slot.start
        elif stage == "recorded" or draws.uses_independent_draws(design, stage):
            yield stage, event.period, stratum
        else:
            index = draw_counts[stage, stratum]
            draw_counts[stage, stratum] += 1
            if stratum:
                stream, length = f"{stage}:{stratum}", design.budget
            elif stage == "adaptive":
                stream, length = stage, max(design.budget - (earlier_count - index), 0)
            elif index < design.pilot_size:
                stream, length = stage, design.pilot_size
            else:
                stream, length, index = "extension", design.budget - design.pilot_size, index - design.pilot_size
            if index >= length:
                stream, index = f"beyond:{stream}", index - length
            yield stream, draws.locate_block(seed, stream, index, arm_count)


def _index_labels(labels: Sequence[str | None]) -> Array:
    """Return an index from 0 for each distinct label, and -1 for None."""
    indexes: dict[str, int] = {}
    return np.array([-1 if label is None else indexes.setdefault(label, len(indexes)) for label in labels])


class _RerandomizedWave:
    """Keeps the best balanced of many shuffles of a wave's blocks."""

    def __init__(self, design: Design, events: list[SubjectAllocated], arm: Array, block: Array) -> None:
        self._shuffler, names = GroupShuffler(arm, block), design.baselines
        self._candidate_count = max(
            rerandomization.count_draws([tuple(arm[block == label].tolist()) for label in np.unique(block)]), 1
        )
        columns = rerandomization.encode_baselines(names, [unpack_baseline(names, event.baseline) for event in events])
        self._whitened = rerandomization.whiten_columns(
            columns, _index_labels([event.stratum or "" for event in events])
        )

    def draw_arms(self, rng: Generator, count: int) -> Array:
        unit_count, kept = len(self._whitened), []
        chunk_size = max(_CANDIDATE_ARMS_PER_CHUNK // (unit_count * self._candidate_count), 1)
        for start in range(0, count, chunk_size):
            size = min(chunk_size, count - start)
            candidates = self._shuffler.draw_arms(rng, size * self._candidate_count)
            distances = rerandomization.compute_distances(self._whitened, candidates.T).reshape(size, -1)
            kept.append(candidates[:, np.arange(size) * self._candidate_count + distances.argmin(1)])
        return np.concatenate(kept, axis=1)


class _MinimizedPeriod:
    """Allocates one period's subjects again, in their order. A void one does not influence the later draws."""

    def __init__(self, design: Design, events: list[SubjectAllocated], shares: draws.Shares, is_void: Array) -> None:
        self._shares, self._is_void = np.array(shares)[:, None], is_void
        rows = [unpack_baseline(design.baselines, event.baseline) for event in events] if design.baselines else []
        numbers, codes = [], [_index_labels([event.stratum for event in events])]
        for name in design.baselines:
            values = [row.get(name) for row in rows]
            column = np.array([None if isinstance(value, str) else value for value in values], dtype=float)
            if not np.isnan(column).all():
                numbers.append(column - np.nanmean(column))
            codes.append(_index_labels([match_key(value) if isinstance(value, str) else None for value in values]))
        codes = [column for column in codes if column.max() >= 0]
        self._level_counts = [int(column.max()) + 1 for column in codes]
        self._numbers = np.array(numbers, dtype=float).reshape(-1, len(events)).T[:, :, None]
        self._codes = np.array(codes, dtype=np.intp).reshape(-1, len(events)).T[:, :, None]

    def draw_arms(self, rng: Generator, count: int) -> Array:
        coin = minimization.VectorizedMinimization(len(self._shares), count, self._numbers.shape[1], self._level_counts)
        arms = np.empty((self._is_void.size, count), dtype=np.uint8)
        for index, (numbers, codes) in enumerate(zip(self._numbers, self._codes, strict=True)):
            drawn = minimization.select_arm(coin.compute_probabilities(self._shares, numbers, codes), rng.random(count))
            arms[index] = drawn
            if not self._is_void[index]:
                coin.add_subjects(drawn, numbers, codes)
        return arms
