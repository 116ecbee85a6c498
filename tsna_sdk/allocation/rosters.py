"""The sizes of a roster's waves and blocks. Stored trials depend on every result, so none may change."""

lazy import numpy as np

from tsna_sdk.allocation.shares import apply_minimum_share
from tsna_sdk.stats.arrays import Array

# Both are for each arm that enrolls. A stratum is cut into parts of this size, so one of under twice as many stays
# whole.
PART_SIZE = 2
# A stratum of under this many is one block. From here on, even the smallest share reaches every arm.
MIN_SIZE_TO_SPLIT = 5


def compute_wave_sizes(
    waiting: Array, ranks: Array, requested_count: Array | int, free_slots: Array | int, arms: Array | int
) -> Array:
    """Return how many of each stratum's waiting subjects to take, by stratum and trial.

    Each stratum's parts are spread evenly along one queue, from its uniform random rank. The wave exceeds
    `requested_count` only to keep a small stratum whole or a part even, and never exceeds `free_slots`.
    """
    part = PART_SIZE * arms
    parts = np.maximum(waiting // part, 1)
    max_parts = parts.max(1)
    first_rows = np.cumsum(max_parts) - max_parts
    stratum = np.repeat(np.arange(max_parts.size), max_parts)
    part_index = (np.arange(stratum.size) - first_rows[stratum])[:, None]
    last = parts[stratum] - 1
    sizes = np.select([part_index < last, part_index == last], [part, waiting[stratum] - part * last])
    queue = np.argsort((part_index + ranks[stratum]) / parts[stratum], axis=0, kind="stable")
    sizes, is_whole = (np.take_along_axis(values, queue, 0) for values in (sizes, last == 0))
    before = np.cumsum(sizes, 0) - sizes
    remaining = np.maximum(requested_count - before, 0)
    taken = np.where(is_whole & (remaining > 0), sizes, np.minimum(sizes, remaining + -remaining % arms))
    np.put_along_axis(sizes, queue, np.clip(free_slots - before, 0, taken), 0)
    return np.add.reduceat(sizes, first_rows, 0)


def compute_small_stratum_shares(shares: Array, size: Array | int) -> Array:
    """Return the nearest shares that put a subject in each arm, so that a pair is split 1:1.

    A stratum with fewer subjects than arms has equal shares, since it is compared with the others like it.
    """
    # Under `paper`, an arm of two can have no share and still enroll.
    shares = np.maximum(shares, 1e-9) if len(shares) == 2 else shares
    return apply_minimum_share(shares, 1 / np.maximum(size, (shares > 0).sum(0)))


def compute_block_sizes(subjects: int, arms: int) -> list[int]:
    """Return the sizes of the blocks that one stratum's `subjects` in a wave are cut into."""
    if subjects < MIN_SIZE_TO_SPLIT * arms:
        return [subjects]
    part = PART_SIZE * arms
    return [part] * (subjects // part - 1) + [part + subjects % part]
