"""Rerandomization: of many shuffles of a wave's blocks, keep the one whose arms are closest on all baselines.

The kept draw's index is logged, and its arms follow from the seed in integer arithmetic. Floating point only chooses
the index. Stored trials depend on every result, so none may change.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import comb

import numpy as np

from tsna_sdk.allocation import draws, pilot_baselines
from tsna_sdk.model.baselines import Value
from tsna_sdk.model.ids import match_key
from tsna_sdk.stats.arrays import Array, divide_or_zero

MAX_DRAW_COUNT = 200
# A larger wave is drawn once, since its chance imbalance costs almost no precision.
MAX_WAVE_SIZE = 2_000
# A small wave gets one draw for this many possible assignments, so that the baselines never determine its arms.
ASSIGNMENTS_PER_DRAW = 10
# Later baselines' columns are left out.
MAX_COLUMN_COUNT = 100
# Mirror images have equal distances but for rounding, so the first draw within this of the least distance is kept.
_TIE_TOLERANCE = 1e-9
# A replay on another processor may find a distance that is less by this.
_REPLAY_TOLERANCE = 1e-6
_ARM_BITS, _KEY_BITS = 8, 32

type Block = tuple[int, ...]
"""The arm index at each offset of a block."""


def count_draws(blocks: Sequence[Block]) -> int:
    """Return how many shuffles of `blocks` to compare. Under 2 means that the wave is not rerandomized."""
    assignment_count = 1
    for block in blocks:
        remaining = len(block)
        for count in Counter(block).values():
            assignment_count *= comb(remaining, count)
            remaining -= count
        if assignment_count >= MAX_DRAW_COUNT * ASSIGNMENTS_PER_DRAW:
            return MAX_DRAW_COUNT
    return assignment_count // ASSIGNMENTS_PER_DRAW


def encode_baselines(names: Sequence[str], rows: Sequence[Mapping[str, Value]]) -> Array:
    """Return the numbers and the indicators of categories by unit and column, with NaN where one is missing."""
    columns: list[Array] = []
    for name in names:
        values = [row.get(name) for row in rows]
        spellings = [value for value in dict.fromkeys(values) if isinstance(value, str)]
        if not spellings:
            columns.append(np.array(values, dtype=float))
            continue
        codes_by_key: dict[str, int] = {}
        codes: dict[Value | None, int] = {
            spelling: codes_by_key.setdefault(match_key(spelling), len(codes_by_key)) for spelling in spellings
        }
        numbers = np.array([None if value in codes else value for value in values], dtype=float)
        columns += pilot_baselines.encode_baseline(numbers, np.array([codes.get(value, -1) for value in values]))
    return np.array(columns[:MAX_COLUMN_COUNT], dtype=float).reshape(-1, len(rows)).T


def whiten_columns(columns: Array, stratum: Array) -> Array:
    """Return uncorrelated columns of unit variance that span `columns` within strata. A NaN gets its stratum's mean."""
    is_known = ~np.isnan(columns)
    # Measured from one of its own values and scaled, so that a constant column is exactly zero and no square overflows.
    shifted = np.where(is_known, columns - np.fmin.reduce(columns, 0), 0)
    scaled = divide_or_zero(shifted, shifted.max(0))
    totals, counts = np.zeros((2, stratum.max() + 1, columns.shape[1]))
    np.add.at(totals, stratum, scaled)
    np.add.at(counts, stratum, is_known)
    centered = (scaled - divide_or_zero(totals, counts)[stratum]) * is_known
    variances, axes = np.linalg.eigh(centered.T @ centered / len(centered))
    is_kept = variances > 1e-10
    return np.asarray(centered @ axes[:, is_kept] / np.sqrt(variances[is_kept]))


def compute_distances(whitened: Array, arms: Array) -> Array:
    """Return each draw's Mahalanobis distance between the arms: their sizes times their means' squared norms.

    `arms` has the units on its last axis, and `whitened` is from `whiten_columns`.
    """
    distances = np.zeros(arms.shape[:-1])
    for arm in range(int(arms.max()) + 1):
        is_in_arm = arms == arm
        totals = is_in_arm @ whitened
        distances += divide_or_zero((totals**2).sum(-1), np.count_nonzero(is_in_arm, -1))
    return distances


def choose_draw(distances: Array) -> int:
    """Return the index of the first draw with the least distance."""
    return int(np.argmax(distances <= distances.min() + _TIE_TOLERANCE))


def is_best_draw(distances: Array, draw_index: int) -> bool:
    """Return whether the logged `draw_index` has the least distance, apart from rounding."""
    return draw_index < distances.size and bool(distances[draw_index] <= distances.min() + _REPLAY_TOLERANCE)


def shuffle_wave(seed: str, wave: int, blocks: Sequence[Block], draw_count: int) -> Array:
    """Return the arms of the first `draw_count` shuffles of consecutive `blocks`, by draw and unit."""
    arms = np.array([arm for block in blocks for arm in block], dtype=np.int64)
    block_indexes = np.repeat(np.arange(len(blocks), dtype=np.int64), [len(block) for block in blocks])
    packed = _draw_sort_keys(seed, wave, arms.size)[:draw_count].astype(np.int64)
    packed <<= _ARM_BITS
    packed |= block_indexes << (_KEY_BITS + _ARM_BITS) | arms
    packed.sort()
    # The cast keeps the low bits, which hold the arm.
    return packed.astype(np.uint8)


@lru_cache(maxsize=1024)
def shuffle_block(seed: str, wave: int, wave_size: int, draw_index: int, start: int, block: Block) -> Block:
    """Return the arms that `shuffle_wave` gives the block at `start` in one draw."""
    keys = _draw_sort_keys(seed, wave, wave_size)[draw_index, start : start + len(block)]
    return tuple(arm for _, arm in sorted(zip(keys.tolist(), block, strict=True)))


@lru_cache(maxsize=1)
def _draw_sort_keys(seed: str, wave: int, wave_size: int) -> Array:
    """Return uniform integers by draw and unit."""
    stream = draws.draw_bytes(seed, f"rerandomize:{wave}", MAX_DRAW_COUNT * wave_size * _KEY_BITS // 8)
    return np.frombuffer(stream, dtype="<u4").reshape(MAX_DRAW_COUNT, wave_size)
