"""Shares of subjects, in arithmetic that serves floats and arrays alike. Stored trials' draws depend on it."""

from collections.abc import Sequence
from typing import Any

lazy import numpy as np

from tsna_sdk.stats.arrays import Array, divide_or_zero


def compute_neyman_shares(sds: Sequence[Any] | Array) -> list[Any]:
    """Return each arm's SD over their sum, or equal shares when no arm varies."""
    total = sum(sds)
    return [(sd + (total == 0)) / (total + len(sds) * (total == 0)) for sd in sds]


def compute_quotas(shares: Sequence[Any] | Array, subjects: Any, offsets: Sequence[Any] | Array) -> list[Any]:
    """Return each arm's count in the first `subjects`, given a uniform offset in [0, 1) for all arms but the last.

    Each arm in turn takes its share of those who are left. The offsets serve a whole sequence, so that rounding is
    unbiased and never accumulates, and no count ever falls.
    """
    counts = []
    for arm, offset in enumerate(offsets):
        remaining = sum(shares[arm:])
        quota = shares[arm] / (remaining + (remaining == 0)) * subjects + offset
        # Both give the same result, but numpy's floor division is 30 times slower than its floor.
        counts.append(quota // 1 if isinstance(quota, float) else np.floor(quota))
        subjects = subjects - counts[-1]
    return [*counts, subjects]


def apply_minimum_share(shares: Array, min_share: Array | float) -> Array:
    """Raise each positive share to at least `min_share`, and reduce the others in proportion."""
    is_raised = np.zeros(np.broadcast(shares, min_share).shape, dtype=bool)
    shares = result = np.broadcast_to(shares, is_raised.shape)
    while (is_short := (result < min_share) & (shares > 0) & ~is_raised).any():
        is_raised |= is_short
        free = shares * ~is_raised
        result = np.where(
            is_raised, min_share, divide_or_zero(free, free.sum(0)) * (1 - (is_raised * min_share).sum(0))
        )
    return result


def renormalize_shares(shares: Array, enrolling: Array) -> Array:
    """Return the shares of the `enrolling` arms, scaled to sum to 1."""
    kept = shares * enrolling
    return np.asarray(kept / kept.sum(0))
