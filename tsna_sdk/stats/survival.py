"""Right-censored times: the Kaplan-Meier curve, its restricted mean, the log-rank test and the hazard ratio."""

from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import brentq
lazy from scipy.special import expit

from tsna_sdk.stats.arrays import Array, divide_or_zero, index_combinations

_MAX_LOG_HAZARD_RATIO = 40.0
_MEDIAN_TOLERANCE = 1e-9


class KaplanMeier:
    """The curve of one sample, which is not empty. Each attribute has an entry for each distinct time."""

    def __init__(self, times: Array, has_event: Array) -> None:
        self._has_event = has_event
        self.times, self._index, counts = np.unique(times, return_inverse=True, return_counts=True)
        self.at_risk: Array = counts[::-1].cumsum()[::-1]
        self.events: Array = np.bincount(self._index, has_event)
        self.survival: Array = np.cumprod(1 - self.events / self.at_risk)

    def is_defined_at(self, time: float) -> bool:
        """Return whether the curve reaches `time`, or 0, with no extrapolation."""
        return bool(self.times[-1] >= time or self.survival[-1] == 0)

    def evaluate_survival(self, times: Array) -> Array:
        return np.asarray(np.append(1.0, self.survival)[np.searchsorted(self.times, times, side="right")])

    def count_at_risk(self, times: Array) -> Array:
        return np.asarray(np.append(self.at_risk, 0)[np.searchsorted(self.times, times)])

    def find_median(self) -> float | None:
        """Return the time at which the curve falls to a half, or the midpoint of a step at exactly a half."""
        reached = self.times[self.survival <= 0.5 + _MEDIAN_TOLERANCE]
        passed = self.times[self.survival < 0.5 - _MEDIAN_TOLERANCE]
        if not reached.size:
            return None
        return float(reached[0] + passed[0]) / 2 if passed.size else float(reached[0])

    def compute_pseudo_values(self, horizon: float) -> Array:
        """Return each observation's pseudo-value of the restricted mean, by the infinitesimal jackknife.

        Their mean is the area under the curve up to `horizon`. With no censoring, each is min(time, horizon).
        """
        edges = np.append(np.minimum(self.times, horizon), horizon)
        later_area = (self.survival * np.diff(edges))[::-1].cumsum()[::-1]
        event_weight = divide_or_zero(later_area, self.at_risk - self.events)
        exposure = np.cumsum(event_weight * self.events / self.at_risk)
        influence = exposure[self._index] - self._has_event * event_weight[self._index]
        return np.asarray(edges[0] + later_area[0] + self._index.size * influence)


class HazardComparison(NamedTuple):
    """The log hazard ratio with its standard error, and the log-rank z. Each is NaN if the data give none."""

    log_ratio: float
    standard_error: float
    log_rank_z: float


class _CoxModel:
    """The stratified Cox model of one indicator, with Efron's handling of ties.

    A cell is a distinct time within a stratum. A term is one event's factor of the partial likelihood.
    """

    def __init__(self, times: Array, has_event: Array, is_treated: Array, stratum: Array) -> None:
        self._has_event, self._is_treated = has_event, is_treated
        self._cell = index_combinations(stratum, times)
        cell_stratum = stratum[np.unique(self._cell, return_index=True)[1]]
        self._first_cell = np.searchsorted(cell_stratum, cell_stratum)
        self._last_cell = np.searchsorted(cell_stratum, cell_stratum, side="right") - 1
        groups = ~is_treated, is_treated
        counts = [np.bincount(self._cell, is_member) for is_member in groups]
        self._at_risk = np.array([count.cumsum()[self._last_cell] - count.cumsum() + count for count in counts])
        self._events = np.array([np.bincount(self._cell, is_member & has_event) for is_member in groups])
        self._tie_count = self._events.sum(0).astype(np.intp)
        self._term_cell = np.repeat(np.arange(self._tie_count.size), self._tie_count)
        rank = np.arange(self._term_cell.size) - (self._tie_count.cumsum() - self._tie_count)[self._term_cell]
        self._fraction = rank / self._tie_count[self._term_cell]
        self._term_risk = self._at_risk[:, self._term_cell] - self._fraction * self._events[:, self._term_cell]
        with np.errstate(divide="ignore"):
            self._term_log_odds = np.log(self._term_risk[1]) - np.log(self._term_risk[0])

    @property
    def has_finite_estimate(self) -> bool:
        """Whether each group has an event at a time when the other is at risk."""
        return bool(((self._events > 0) & (self._at_risk[::-1] > 0)).any(1).all())

    def compute_score(self, log_ratio: float) -> float:
        return float(self._events[1].sum() - expit(self._term_log_odds + log_ratio).sum())

    def compute_information(self, log_ratio: float) -> float:
        treated_share = expit(self._term_log_odds + log_ratio)
        return float(treated_share @ (1 - treated_share))

    def compute_score_residuals(self, log_ratio: float) -> Array:
        cell, cell_count = self._cell, self._tie_count.size
        treated_share = expit(self._term_log_odds + log_ratio)
        total_risk = self._term_risk[0] + np.exp(log_ratio) * self._term_risk[1]
        mean_share = divide_or_zero(np.bincount(self._term_cell, treated_share, cell_count), self._tie_count)
        residuals = self._has_event * (self._is_treated - mean_share[cell])
        for group in (0, 1):
            increments = (group - treated_share) / total_risk
            by_cell = np.bincount(self._term_cell, increments, cell_count)
            cumulative = by_cell.cumsum() - (by_cell.cumsum() - by_cell)[self._first_cell]
            tied = np.bincount(self._term_cell, self._fraction * increments, cell_count)
            expected = np.exp(group * log_ratio) * (cumulative[cell] - self._has_event * tied[cell])
            residuals = residuals - (self._is_treated == group) * expected
        return np.asarray(residuals)

    def compute_log_rank(self) -> tuple[float, float]:
        """Return the treated group's observed less expected events, and their hypergeometric variance."""
        at_risk, ties = self._at_risk.sum(0), self._tie_count
        share = self._at_risk[1] / at_risk
        variances = ties * share * (1 - share) * divide_or_zero(at_risk - ties, at_risk - 1)
        return float(self._events[1].sum() - ties @ share), float(variances.sum())


def compare_hazards(
    times: Array, has_event: Array, is_treated: Array, stratum: Array, cluster: Array | None = None
) -> HazardComparison:
    """Compare two groups within strata, as R's `coxph` and `survdiff` do.

    With `cluster`, the standard error is the sandwich estimate, and the test is the robust score test.
    """
    if not has_event.any():
        return HazardComparison(np.nan, np.nan, np.nan)
    model = _CoxModel(times, has_event, is_treated, stratum)

    def sum_cluster_squares(log_ratio: float, labels: Array) -> float:
        return float(np.square(np.bincount(labels, model.compute_score_residuals(log_ratio))).sum())

    excess, variance = model.compute_log_rank()
    if cluster is not None:
        excess, variance = model.compute_score(0), sum_cluster_squares(0, cluster)
    z = excess / np.sqrt(variance) if variance > 0 else np.nan
    if not model.has_finite_estimate:
        return HazardComparison(np.nan, np.nan, z)
    log_ratio = float(brentq(model.compute_score, -_MAX_LOG_HAZARD_RATIO, _MAX_LOG_HAZARD_RATIO))
    information = model.compute_information(log_ratio)
    score_variance = information if cluster is None else sum_cluster_squares(log_ratio, cluster)
    return HazardComparison(log_ratio, float(np.sqrt(score_variance) / information), z)
