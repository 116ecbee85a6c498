"""A design with its outcome models and field conditions, and the gaps between its arms."""

from collections.abc import Sequence
from math import ceil, inf, log, sqrt
from typing import NamedTuple

import numpy as np

from tsna_sdk.model.clustering import Clustering
from tsna_sdk.model.design import Design
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.planning.discrete import Bernoulli, Empirical
from tsna_sdk.planning.exponential import Exponential
from tsna_sdk.planning.model import Model
from tsna_sdk.planning.normal import Normal
from tsna_sdk.planning.theory import HARDEST_GAP
from tsna_sdk.stats.arrays import Array

Models = tuple[Model, ...]
# With this many subjects for each arm and stratum, the pilot's kurtosis needs no residuals, so sums suffice.
MIN_CELL_SIZE_FOR_SUMS = 40
# With this many units for each column, chance imbalance costs under 2% of the precision, however arms are drawn.
MIN_UNITS_TO_IGNORE_IMBALANCE = 50
# The final fit of a trial that is drawn as sums, in units of one drawn subject.
_FIT_COST = 70
# A gap stops short of the end of a model's range, where the variance is 0.
_MAX_SHARE_OF_RANGE = 0.95


class FactorialContrast(NamedTuple):
    """A main effect or an interaction, as `weights` on the treatments' effects against the control."""

    name: str
    factors: tuple[str, ...]
    weights: Array
    pattern: Array
    """The treatments' effects that make this contrast 1."""

    @property
    def relative_error(self) -> float:
        """Its standard error over that of one treatment's effect, in arms of equal size and variance."""
        return sqrt((self.weights @ self.weights + self.weights.sum() ** 2) / 2)


class Scenario(NamedTuple):
    """What to simulate. With `clusters`, the models and `attrition` describe members."""

    design: Design
    models: Models
    drift: float = 0.0
    attrition: float = 0.0
    selective_attrition: float | None = None
    delay: float = 0.0
    roster: bool = False
    waves: int | None = None
    clusters: Clustering | None = None
    reported_treatment: int | None = None
    """The index of the treatment whose contrast with the control is measured, if not each trial's best."""
    reported_contrast: FactorialContrast | None = None
    """The contrast that is measured in place of any one treatment's."""
    computes_intervals: bool = True
    """If false, coverage and power are NaN, which spares calibrating the critical values."""

    @property
    def fitted_baseline_count(self) -> int:
        """How many baselines the regression has. Those after the first predict nothing, so large trials omit them."""
        count = len(self.design.baselines)
        return count if self.design.budget < MIN_UNITS_TO_IGNORE_IMBALANCE * count else min(count, 1)

    @property
    def fits_rows(self) -> bool:
        """Whether the regression has a row for each unit, and not for each cell."""
        return bool(self.clusters) or self.fitted_baseline_count > 1

    @property
    def is_minimized(self) -> bool:
        return self.design.allocation == "minimization"

    @property
    def needs_rows(self) -> bool:
        """Whether the analysis needs each subject's outcome, and not only their sums."""
        design = self.design
        if design.cap or self.fits_rows or self.is_minimized or self.selective_attrition is not None:
            return True
        is_large = design.budget >= MIN_CELL_SIZE_FOR_SUMS * len(design.arms) * self.stratum_count
        are_normal = all(isinstance(model, Normal) for model in self.models)
        return bool(design.strata or design.baseline) and not (are_normal and is_large)

    @property
    def draws_sums(self) -> bool:
        """Whether trials are drawn as sums, and not subject by subject."""
        return not self.needs_rows and all(model.can_draw_sums for model in self.models)

    @property
    def has_normal_shape(self) -> bool:
        """Whether trials are drawn as sums of normal outcomes, whose shape can never hold up an interim analysis."""
        return self.draws_sums and not self.drift and all(isinstance(model, Normal) for model in self.models)

    @property
    def has_closed_form_sums(self) -> bool:
        return all(isinstance(model, Normal | Bernoulli) for model in self.models)

    @property
    def trial_cost(self) -> int:
        """The approximate cost of one trial, in units of one drawn subject."""
        design = self.design
        if self.fits_rows:
            # Each fit has a row for each unit, and more for each stratum.
            return 40 * (design.budget + 4 * self.stratum_count) * (1 + len(self.looks) // 4)
        strata_cost = 30 * len(design.strata) * (1 + len(design.looks) // 4)
        if design.strata and self.roster:
            # Each wave sorts the roster's blocks.
            strata_cost += design.budget * (4 + len(self.looks))
        if not self.draws_sums:
            subject_cost = 5 + len(design.baselines) if self.is_minimized else 1
            return design.budget * subject_cost + strata_cost
        looks_cost = 300 * (len(self.models) - 1) if self.looks else 0
        # Counting a table's values costs several times as much as drawing a total.
        sums_multiplier = 1 if self.has_closed_form_sums else 5
        multiplier = 2.5 if design.baseline else sums_multiplier
        return round(multiplier * (_FIT_COST + design.pilot_size + looks_cost + strata_cost))

    @property
    def stratum_count(self) -> int:
        """The strata that enroll. A roster keeps small strata whole, so a few clusters come from a few strata."""
        design = self.design
        declared_count = len(design.strata) or 1
        if design.clustered and self.roster:
            return min(declared_count, design.budget // len(design.arms))
        return declared_count

    @property
    def stratum_shares(self) -> Array:
        """Each stratum's share of the population."""
        if self.design.clustered:
            return np.full(self.stratum_count, 1 / self.stratum_count)
        sizes = sum(model.get_stratum_sizes(self.stratum_count) for model in self.models)
        return np.asarray(sizes / np.sum(sizes))

    @property
    def unit_sd_ratio(self) -> float:
        """The SD that a randomized unit adds to the effect, over a member's SD. It is 1 without clusters."""
        if not (clusters := self.clusters):
            return 1.0
        return sqrt(compute_unit_variance_ratio(self.design, clusters, get_cluster_size(clusters), self.attrition))

    @property
    def unit_variances(self) -> Array:
        """By arm, the variance that one allocated unit adds to an effect, less what normal models say is explained."""
        has_baseline, has_strata = bool(self.design.baseline), bool(self.design.strata)
        explained = [
            model.correlation**2 * has_baseline + model.strata_share * has_strata if isinstance(model, Normal) else 0
            for model in self.models
        ]
        variances = np.array([model.variance() for model in self.models]) * (1 - np.array(explained))
        return np.asarray(variances * (self.unit_sd_ratio**2 if self.clusters else 1 / (1 - self.attrition)))

    @property
    def looks(self) -> list[int]:
        """The design's looks or, with waves, the end of each wave that passes one."""
        planned_looks = self.design.looks
        if self.waves is None:
            return list(planned_looks)
        wave_ends = (ceil(wave * self.design.budget / self.waves) for wave in range(self.waves - 1, 0, -1))
        ends_by_look_count = {sum(look <= end for look in planned_looks): end for end in wave_ends}
        return sorted(end for look_count, end in ends_by_look_count.items() if look_count)

    @property
    def effects(self) -> Array:
        """Each treatment's mean less the control's."""
        # Simulated clusters ignore the strata of a model's own data.
        shares = np.ones(1) if self.design.clustered else self.stratum_shares
        means = np.array([model.compute_population_mean(shares) for model in self.models])
        return np.asarray(means[:-1] - means[-1])

    @property
    def advantages(self) -> Array:
        """Each arm's lead over the control, net of its margin."""
        advantages = self.design.direction * self.effects - self.design.margins
        # Arms that were set to tie may differ by rounding error.
        tolerance = 1e-14 * max(abs(model.mean) for model in self.models)
        return np.append(np.where(np.abs(advantages) > tolerance, advantages, 0), 0.0)

    @property
    def gap(self) -> float:
        """The best arm's lead over the next, which counts as negative if the control is the best."""
        second, best = np.sort(self.advantages)[-2:]
        return float(best - second if best > 0 else second)

    @property
    def reported_advantage(self) -> float:
        """The true value of the reported contrast, or else the best treatment's lead, signed by the goal."""
        if self.reported_contrast:
            return float(self.reported_contrast.weights @ self.advantages[:-1])
        return float(self.advantages[self.best_treatment])

    @property
    def best_treatment(self) -> int:
        """The index of the treatment with the largest advantage, and among tied ones the least precisely estimated."""
        advantages = self.advantages[:-1]
        is_best = np.isclose(advantages, advantages.max(), rtol=1e-9, atol=0)
        return int(np.argmax(np.where(is_best, _compute_treatment_errors(self.design, self.models), -1)))


def get_cluster_size(clusters: Clustering) -> float:
    """Return the clusters' mean size, or raise `InvalidInput` if it was left for a plan to choose."""
    if clusters.size is None:
        raise InvalidInput("Cluster size is required, got None. Only a plan with member_cost can choose it.")
    return clusters.size


def compute_unit_variance_ratio(design: Design, clusters: Clustering, size: Array | float, attrition: float) -> Array:
    """Return the variance that a cluster of the mean `size` adds to the effect, over a member's variance."""
    within_variance = (1 - clusters.icc) / np.maximum(size * (1 - attrition), 1)
    inflation = 1 + clusters.size_cv**2
    if design.cluster_weight == "members":
        return np.asarray(clusters.icc * inflation + within_variance)
    return np.asarray(clusters.icc + within_variance * inflation)


def _compute_treatment_errors(design: Design, models: Sequence[Model]) -> Array:
    """Return the standard error of each treatment's mean, for one subject in all at the first shares."""
    return np.asarray(np.array([model.sd for model in models[:-1]]) / np.sqrt(design.first_shares[:-1]))


def build_default_pattern(design: Design, models: Sequence[Model], gap: float) -> Array:
    """Return the treatments' advantages for each unit of `gap`.

    The least precisely estimated treatment leads all other arms by a positive gap, and the control by a negative one.
    """
    errors = _compute_treatment_errors(design, models)
    return np.asarray(1.0 * ((np.arange(errors.size) == errors.argmax()) | (gap < 0)))


def shift_to_gap(design: Design, models: Sequence[Model], gap: float, pattern: Array | None = None) -> Models:
    """Return the models, shifted so that the treatments' advantages are `gap` times `pattern`."""
    *treatments, control = models
    if pattern is None:
        pattern = build_default_pattern(design, models, gap)
    shifts = (gap * pattern + design.margins) * design.direction - Scenario(design, tuple(models)).effects
    shifted = (model.with_mean(model.mean + shift) for model, shift in zip(treatments, shifts.tolist(), strict=True))
    return *shifted, control


def compute_hardest_gap(models: Sequence[Model], budget: int) -> float:
    """Return the approximate gap with the worst regret."""
    arm_count = len(models)
    standard_error = 2 * sum(model.sd for model in models) / sqrt(2 * arm_count * budget)
    return compute_standardized_hardest_gap(arm_count) * standard_error


def compute_standardized_hardest_gap(arm_count: int) -> float:
    """Return the gap with the worst regret, in standard errors of one contrast."""
    # A line fitted to the peaks of equally allocated trials, from 2 to 20 arms.
    return HARDEST_GAP + 0.18 * log(arm_count / 2)


def compute_max_gap(design: Design, models: Sequence[Model], sign: float) -> float:
    """Return the size of the largest gap with the sign of `sign` that keeps the treatments' means in range."""
    max_gap, raises_mean = inf, sign * design.direction > 0
    for model, margin in zip(models, design.margins, strict=False):
        tied_mean = models[-1].mean + margin * design.direction
        if isinstance(model, Exponential):
            low, high = model.mean_range
            max_gap = min(max_gap, abs((high if raises_mean else low) - tied_mean))
        elif not raises_mean and not isinstance(model, Normal | Empirical):
            max_gap = min(max_gap, tied_mean)
        elif raises_mean and isinstance(model, Bernoulli):
            max_gap = min(max_gap, 1 - tied_mean)
    return _MAX_SHARE_OF_RANGE * max_gap
