"""Whether the strata get fixed effects."""

import numpy as np

from tsna_sdk.stats.arrays import Array

# Stratum effects weight a stratum's clusters by the harmonic mean of their sizes, which matters below this average.
MIN_CLUSTERS_PER_STRATUM = 10
MIN_STRATA_TO_CLUSTER = 10
# A block with one arm says nothing about an effect. Stratum effects may cost up to this share of the units.
MAX_UNCOMPARED_SHARE = 2 / 3


def count_uncompared_units(units_by_cell: Array) -> Array:
    """Count, by trial, the units in blocks that have only one arm. `units_by_cell` is by block, arm and trial."""
    has_one_arm = np.count_nonzero(units_by_cell, axis=1) == 1
    return np.asarray((units_by_cell.sum(1) * has_one_arm).sum(0))


def is_too_sparse(units_by_cell: Array) -> Array:
    """Return, by trial, whether the blocks are so small that most units have no other arm in theirs."""
    return np.asarray(count_uncompared_units(units_by_cell) > MAX_UNCOMPARED_SHARE * units_by_cell.sum((0, 1)))


def has_small_strata(cluster_count: float, stratum_count: int) -> bool:
    """Return whether stratum effects would bias a member-weighted effect, given clusters of unequal size."""
    return stratum_count > 1 and cluster_count < MIN_CLUSTERS_PER_STRATUM * stratum_count
