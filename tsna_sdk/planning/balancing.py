"""Minimization and rerandomization for many simulated trials. Baselines are standard normal scores."""

import numpy as np
from numpy.random import Generator
lazy from scipy.special import chdtri

from tsna_sdk.allocation import minimization, rerandomization
from tsna_sdk.allocation.vectorized import Enrollment
from tsna_sdk.model.design import Design
from tsna_sdk.model.subjects import AllocationStage
from tsna_sdk.stats.arrays import Array, divide_or_zero
from tsna_sdk.stats.moments import CellValues


class MinimizedEnrollment(Enrollment):
    """Subjects come one at a time from strata at random, and each gets its arm from the live trial's coin."""

    def __init__(self, design: Design, strata: Array, trials: int, rng: Generator) -> None:
        level_counts = [strata.size] if design.strata else []
        self._rule = minimization.VectorizedMinimization(len(design.arms), trials, len(design.baselines), level_counts)
        self.scores = np.empty((0, len(design.baselines)))
        """The latest subjects' baselines by subject and column, sorted by stratum, arm and trial."""
        super().__init__(design, strata, trials, rng)

    def begin_period(self, stage: AllocationStage, shares: Array, trials: Array | slice = slice(None)) -> None:
        super().begin_period(stage, shares, trials)
        # A pilot whose shares go on unchanged is one period with what follows it, until an arm is dropped.
        if self._design.adapts or not isinstance(trials, slice):
            self._rule.start_period(trials)

    def _draw_counts(self, requested_counts: Array) -> Array:
        (stratum_count, trial_count), arm_count = self._shape, len(self.shares)
        shape = int(requested_counts.max()), trial_count
        scores = self._rng.standard_normal((shape[0], self.scores.shape[1], trial_count))
        strata, arms = self._rng.choice(stratum_count, shape, p=self._strata), np.empty(shape, dtype=np.intp)
        # The stratum is the only categorical variable, and a design with no strata has none.
        all_codes = strata[:, None] if self._design.strata else np.empty((shape[0], 0, trial_count), dtype=np.intp)
        for position, (numbers, codes) in enumerate(zip(scores, all_codes, strict=True)):
            probabilities = self._rule.compute_probabilities(self.shares, numbers, codes)
            drawn_arms = minimization.select_arm(probabilities, self._rng.random(trial_count))
            arms[position] = np.where(position < requested_counts, drawn_arms, -1)
            self._rule.add_subjects(arms[position], numbers, codes)
        is_allocated = arms >= 0
        cell = ((strata * arm_count + arms) * trial_count + np.arange(trial_count))[is_allocated]
        self.scores = scores.swapaxes(1, 2)[is_allocated][np.argsort(cell, kind="stable")]
        counts = np.bincount(cell, minlength=stratum_count * arm_count * trial_count)
        return counts.reshape(stratum_count, arm_count, trial_count).swapaxes(0, 1)


def rerandomize_scores(scores: Array, counts: Array, rng: Generator) -> Array:
    """Scale the arms' imbalance in a wave's `scores` to that of the best of a live trial's draws.

    `scores` is by subject and column, sorted into cells of `counts` by stratum, arm and trial. The Mahalanobis distance
    of one draw is chi-squared (Morgan and Rubin 2012), so the least of many is drawn directly, by its quantile.
    """
    cells, arm_sizes = CellValues(counts, np.empty(0)), counts.sum(0)
    totals = np.array([cells.sum_by_cell(column) for column in scores.T])
    stratum_means = divide_or_zero(totals.sum(2, keepdims=True), counts.sum(1, keepdims=True))
    arm_means = divide_or_zero((totals - counts * stratum_means).sum(1), arm_sizes)
    distance = (arm_sizes * arm_means**2).sum((0, 1))
    degrees_of_freedom = len(totals) * np.maximum(np.count_nonzero(arm_sizes, 0) - 1, 1)
    least_distance = chdtri(degrees_of_freedom, rng.random(distance.size) ** (1 / rerandomization.MAX_DRAW_COUNT))
    removed = arm_means * (1 - np.sqrt(np.minimum(divide_or_zero(least_distance, distance), 1)))
    return np.asarray(scores - np.column_stack([cells.expand_cells(column) for column in removed]))
