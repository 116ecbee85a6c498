"""Hansen and Bowers' (2008) joint test of covariate balance, for any number of arms."""

from typing import NamedTuple

import numpy as np
lazy from scipy.special import chdtrc

from tsna_sdk.stats.arrays import Array, Grouping, divide_or_zero

# Past this many differences, the test's cost is out of proportion to its use.
MAX_DIFFERENCE_COUNT = 1_000


class JointTest(NamedTuple):
    statistic: float
    degrees_of_freedom: int
    p_value: float


def compute_joint_test(totals: Array, arm: Array, blocks: Grouping, arm_count: int) -> JointTest | None:
    """Compare the arms' sums of `totals` with their covariance under randomization within the blocks.

    `totals` is by randomized unit and column, and of unit scale. Return None if no column varies within a block.
    """
    if totals.shape[1] * (arm_count - 1) > MAX_DIFFERENCE_COUNT:
        return None
    is_in_arm = 1.0 * (arm[:, None] == np.arange(arm_count - 1))
    sizes = blocks.expand_groups(blocks.sum_rows(np.ones((arm.size, 1))))
    shares = blocks.expand_groups(blocks.sum_rows(is_in_arm)) / sizes
    centered = totals - blocks.expand_groups(blocks.sum_rows(totals)) / sizes
    differences = ((is_in_arm - shares).T @ centered).ravel()
    scaled = centered * np.sqrt(divide_or_zero(sizes, sizes - 1))

    def compute_covariance(first: int, second: int) -> Array:
        indicator_covariance = shares[:, [first]] * ((first == second) - shares[:, [second]])
        return np.asarray((scaled * indicator_covariance).T @ scaled)

    arms = range(arm_count - 1)
    covariance = np.block([[compute_covariance(first, second) for second in arms] for first in arms])
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    is_kept = eigenvalues > 1e-9 * max(eigenvalues.max(), 1)
    if not is_kept.any():
        return None
    statistic = float(((differences @ eigenvectors[:, is_kept]) ** 2 / eigenvalues[is_kept]).sum())
    return JointTest(statistic, int(is_kept.sum()), float(chdtrc(is_kept.sum(), statistic)))
