"""The choice of an arm, and the decision at an interim analysis to drop arms or to stop."""

from typing import NamedTuple

import numpy as np

from tsna_sdk.stats.arrays import Array, divide_or_zero
from tsna_sdk.stats.estimator import Fit
from tsna_sdk.stats.moments import Shape

MIN_OUTCOMES_TO_STOP = 30
# Cochran's rule: a mean is close to normal once n passes this multiple of the squared skewness.
OUTCOMES_PER_SQUARED_SKEWNESS = 25


class Objective(NamedTuple):
    """What makes an arm better. `direction` is 1 if a higher outcome is better, and otherwise -1."""

    direction: int
    margins: Array
    """By treatment, what it must win by."""

    @property
    def thresholds(self) -> Array:
        """By arm, the effect at which it ties with the control."""
        return self.direction * np.append(self.margins, 0.0)

    def compute_advantages(self, fit: Fit) -> Array:
        """Return each arm's lead over the control, net of its margin: zero for a tie, and NaN if it is unknown."""
        advantages = self.direction * fit.against_control.effect - self.margins[:, None]
        advantages *= np.abs(advantages) > fit.rounding_error
        return np.vstack([advantages, np.zeros(advantages.shape[-1])])


def find_leader(advantages: Array, tolerance: Array | float = 0.0) -> Array:
    """Return the index of each trial's best arm. A tie goes to the later arm, and an advantage of NaN never leads."""
    is_highest = advantages >= np.fmax.reduce(advantages) - tolerance
    is_highest[-1] |= ~is_highest.any(0)
    # This is several times faster than argmax across so short an axis.
    return np.asarray((is_highest * np.arange(len(advantages))[:, None]).max(0))


def list_rivals(arm: Array, arm_count: int) -> Array:
    """Return the indexes of the arms other than `arm`, by rival and trial."""
    indexes = np.arange(arm_count - 1)[:, None]
    return np.asarray(indexes + (indexes >= arm))


class InterimEvaluation(NamedTuple):
    """The result of an interim analysis, by trial."""

    could_stop: Array
    """Whether every arm had enough outcomes to be judged."""
    has_one_arm_left: Array
    should_drop: Array
    """By arm and trial."""


def apply_boundary(
    advantages: Array, leader: Array, scores: Array, height: float, keep_control: bool
) -> InterimEvaluation:
    """Compare each arm's score, the z by which it trails `leader` times the root of the information, with `height`.

    `advantages` is NaN for an arm that is already dropped, and `scores` is NaN for one that cannot be judged.
    """
    arms = np.arange(len(advantages))[:, None]
    is_leader = arms == leader
    is_trailing = ~np.isnan(advantages) & ~is_leader
    has_crossed = is_trailing & (scores > height)
    if len(arms) == 2:
        is_protected = np.ones_like(has_crossed)
    elif keep_control:
        is_protected = (arms == arms[-1]) | (arms == find_leader(advantages[:-1]))
    else:
        is_protected = arms == find_leader(np.where(is_leader, np.nan, advantages))
    return InterimEvaluation(
        could_stop=~(is_trailing & np.isnan(scores)).any(0),
        has_one_arm_left=(has_crossed == is_trailing).all(0),
        should_drop=has_crossed & ~is_protected,
    )


class InterimRule(NamedTuple):
    """The terms of one interim analysis, at which a share `information` of the budget has an outcome."""

    objective: Objective
    information: float
    height: float
    keep_control: bool

    def evaluate_fit(self, fit: Fit, shape: Shape, is_enrolling: Array, planned_counts: Array) -> InterimEvaluation:
        """Judge the enrolling arms. `planned_counts` divides all outcomes so far as if no arm had been dropped."""
        # An arm that enrolls and has no estimate is still in the trial, and cannot be judged.
        advantages = np.where(is_enrolling, np.fmax(self._compute_advantages(fit, is_enrolling), -np.inf), np.nan)
        leader = find_leader(advantages, fit.rounding_error)
        arms, trials = np.arange(len(advantages))[:, None], np.arange(leader.size)
        at_leader = leader * trials.size + trials
        if len(arms) == 2:
            error = fit.against_control.interval_error
        else:
            error = fit.compare_arms(leader[None], arms).interval_error
        observed = fit.sample.units_by_cell.sum(0)
        required = np.maximum(MIN_OUTCOMES_TO_STOP, OUTCOMES_PER_SQUARED_SKEWNESS * shape.squared_skewness)
        is_normal = (observed >= required) & (shape.kurtosis != 0)
        planned_pair_count = planned_counts + planned_counts.take(at_leader)
        pair_information = self.information * divide_or_zero(observed + observed.take(at_leader), planned_pair_count)
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = (advantages.take(at_leader) - advantages) / error * np.sqrt(pair_information)
        scores[~(is_normal & is_normal.take(at_leader))] = np.nan
        return apply_boundary(advantages, leader, scores, self.height, self.keep_control)

    def _compute_advantages(self, fit: Fit, is_enrolling: Array) -> Array:
        """Return each arm's lead over the control or, where that was dropped, over the last enrolling arm."""
        if is_enrolling[-1].all():
            return self.objective.compute_advantages(fit)
        effects = fit.compare_arms(np.arange(len(is_enrolling))[:, None], find_leader(1.0 * is_enrolling)[None]).effect
        return np.asarray(self.objective.direction * (effects - self.objective.thresholds[:, None]))
