"""Vectorizes `WholeRosterPolicy` over many simulated trials, as counts by stratum, arm and trial."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.random import Generator

from tsna_sdk.allocation import rosters
from tsna_sdk.allocation.draws import BLOCK_ROUNDS, uses_independent_draws
from tsna_sdk.allocation.shares import compute_quotas
from tsna_sdk.model.design import Design
from tsna_sdk.model.subjects import AllocationStage
from tsna_sdk.stats.arrays import Array

# After this many subjects for each arm, where a block ends no longer depends on where an earlier one did.
_BLOCK_MIXING_ROUNDS = 16


class Enrollment(ABC):
    """`strata` are their shares of the population. Its own counts are by arm, stratum and trial."""

    def __init__(self, design: Design, strata: Array, trials: int, rng: Generator) -> None:
        self._design, self._strata, self._rng, self._shape = design, strata, rng, (strata.size, trials)
        self.allocated = np.zeros(trials, dtype=np.int64)
        self._period_counts = np.zeros((len(design.arms), *self._shape), dtype=np.int64)
        self._offsets = np.zeros(self._period_counts[1:].shape)
        self._block_end = np.zeros(self._shape, dtype=np.int64)
        self.begin_period("pilot", np.repeat(np.array(design.first_shares)[:, None], trials, axis=1))

    def begin_period(self, stage: AllocationStage, shares: Array, trials: Array | slice = slice(None)) -> None:
        """Take each trial's shares by arm, and start a new period in some of the trials."""
        self._stage, self.shares, self._arms = stage, shares, np.maximum((shares > 0).sum(0), 2)
        self._offsets[..., trials] = self._rng.random(self._offsets[..., trials].shape)
        self._period_counts[..., trials] = self._block_end[..., trials] = 0

    def allocate_until(self, total: Array | int) -> Array:
        """Allocate until each trial has this many subjects."""
        new_counts = self._draw_counts(np.maximum(total - self.allocated, 0))
        self._period_counts += new_counts
        self.allocated = self.allocated + new_counts.sum((0, 1))
        return new_counts.swapaxes(0, 1)

    @abstractmethod
    def _draw_counts(self, requested_counts: Array) -> Array:
        """Return the counts of the next `requested_counts` subjects, by arm, stratum and trial."""

    def _compute_quotas(self, drawn: Array) -> Array:
        return np.array(compute_quotas(self.shares, drawn, self._offsets), dtype=np.int64)


class UnstratifiedEnrollment(Enrollment):
    """A period's one stream of blocks is taken to meet its quotas."""

    def _draw_counts(self, requested_counts: Array) -> Array:
        if uses_independent_draws(self._design, self._stage):
            treated = self._rng.binomial(requested_counts, self.shares[0])
            return np.stack([treated, requested_counts - treated])[:, None]
        return np.asarray(self._compute_quotas(self._period_counts.sum(0) + requested_counts) - self._period_counts)


class SequentialEnrollment(Enrollment):
    """Subjects come from strata at random, and each stratum is left somewhere within a block."""

    def _draw_counts(self, requested_counts: Array) -> Array:
        previous_total, arms = self._period_counts.sum(0), self._arms
        drawn, end = previous_total + self._rng.multinomial(requested_counts, self._strata).T, self._block_end
        is_same_block = drawn <= end
        start = end = end + np.maximum((drawn - end) // arms - _BLOCK_MIXING_ROUNDS, 0) * arms
        while (is_short := end < drawn).any():
            start = np.where(is_short, end, start)
            end = end + is_short * arms * self._rng.choice(BLOCK_ROUNDS, self._shape)
        self._block_end = end
        # The draws that are still open in the last block, and each arm's among those before them.
        start = np.where(is_same_block, previous_total, start)
        before = np.where(is_same_block, self._period_counts, self._compute_quotas(start))
        return np.asarray(
            before + self._sample_from_urn(self._compute_quotas(end) - before, drawn - start) - self._period_counts
        )

    def _sample_from_urn(self, urn: Array, draws: Array) -> Array:
        """Return each arm's count among `draws` taken from `urn` without replacement."""
        counts = []
        for arm in range(len(urn) - 1):
            counts.append(self._rng.hypergeometric(urn[arm], urn[arm + 1 :].sum(0), draws))
            draws = draws - counts[-1]
        return np.array([*counts, draws])


class RosterEnrollment(Enrollment):
    """The roster lists as many subjects as the budget, with each stratum at its share."""

    def __init__(self, design: Design, strata: Array, trials: int, rng: Generator) -> None:
        super().__init__(design, strata, trials, rng)
        self._sizes = np.diff(np.rint(np.cumsum(strata) * design.budget), prepend=0).astype(np.int64)[:, None]
        self._waiting = np.repeat(self._sizes, trials, axis=1)

    def _draw_counts(self, requested_counts: Array) -> Array:
        free_slots = self._design.budget - self.allocated
        arrivals = rosters.compute_wave_sizes(
            self._waiting, self._rng.random(self._shape), requested_counts, free_slots, self._arms
        )
        self._waiting = self._waiting - arrivals
        is_whole = (arrivals == self._sizes) & (arrivals < rosters.MIN_SIZE_TO_SPLIT * self._arms)
        shares = self.shares[:, None]
        if is_whole.any():
            shares = np.where(is_whole, rosters.compute_small_stratum_shares(shares, arrivals), shares)
        end, offsets = np.cumsum(arrivals, 0), self._rng.random((len(shares) - 1, requested_counts.size))
        return np.subtract(
            compute_quotas(shares, end, offsets), compute_quotas(shares, end - arrivals, offsets)
        ).astype(np.int64)
