"""What many simulated trials report, by the rules of a live trial that runs its course."""

from collections.abc import Sequence
from functools import cached_property
from threading import Lock

import numpy as np

from tsna_sdk.analysis.inference import build_objective
from tsna_sdk.analysis.monitoring import Monitoring, build_sequential_design, choose_boundary
from tsna_sdk.planning.outcomes import SimulatedOutcomes, sort_outcomes
from tsna_sdk.planning.scenario import Scenario
from tsna_sdk.stats import attrition, tails
from tsna_sdk.stats.arrays import Array, divide_or_zero
from tsna_sdk.stats.estimator import Contrasts, Fit, Sample, fit_effects
from tsna_sdk.stats.interim import find_leader, list_rivals
from tsna_sdk.stats.intervals import TStatistic, compare_arms
from tsna_sdk.stats.multiplicity import MAX_CORRELATION, compute_mean_correlation
from tsna_sdk.stats.sequential import Look
from tsna_sdk.stats.spending import SpendingSchedule

_CORRELATION_GRID = np.linspace(0, MAX_CORRELATION, 8)
# Calibration is slow and cached, so threads wait for one result and do not each compute it.
_CALIBRATION_LOCK = Lock()


class TrialResults:
    """Each trial's `chosen` arm and `best` treatment, and that treatment's `effect` against the control.

    `first_look` is each trial's first of the `looks` that could change its course, or their number if none could.
    The scenario's reported treatment or contrast, if it has one, replaces each trial's best.
    """

    def __init__(
        self,
        scenario: Scenario,
        outcomes: SimulatedOutcomes,
        is_enrolling: Array,
        looks: Sequence[Look],
        first_look: Array,
        allocated_by_arm: Array,
    ) -> None:
        design = self._design = outcomes.design
        self._outcomes, self._allocated_by_arm, self.subjects = outcomes, allocated_by_arm, allocated_by_arm.sum(0)
        self.is_enrolling, self._looks, self._first_look = is_enrolling, looks, first_look
        self.fit, self._objective = outcomes.fit_effects(), build_objective(design, design.primary)
        advantages = np.where(is_enrolling, self._objective.compute_advantages(self.fit), np.nan)
        self.chosen, self.best = (find_leader(part, self.fit.rounding_error) for part in (advantages, advantages[:-1]))
        if scenario.reported_treatment is not None:
            self.best = np.full_like(self.best, scenario.reported_treatment)
        self._contrast = scenario.reported_contrast
        self.effect = self.select_reported(self.fit.against_control.effect)
        self.threshold = self._objective.thresholds[self.best]

    def select_reported(self, effects: Array) -> Array:
        """Return each trial's reported contrast of `effects`, which are by treatment, and by trial or for all."""
        if self._contrast:
            return np.asarray(self._contrast.weights @ effects)
        return np.asarray(np.take_along_axis(effects, self.best[None], axis=0)[0])

    @cached_property
    def _statistic(self) -> TStatistic:
        if self._contrast:
            return TStatistic.from_contrasts(Contrasts(self.fit, self._contrast.weights[None, :, None]))
        return self._compare_arms(self.best[None], np.full((1, 1), len(self._design.treatments)))[1]

    @cached_property
    def critical_z(self) -> Array:
        """The critical values of an interval's two ends, by trial."""
        with _CALIBRATION_LOCK:
            return self._compute_critical_z(self._looks, self._first_look)

    def _compare_arms(self, first: Array, second: Array) -> tuple[Contrasts, TStatistic]:
        unit_model = self._design.primary_model.get_unit_model(self._design.clustered)
        return unit_model.compare_arms(self.fit, first, second)

    def _compute_critical_z(self, looks: Sequence[Look], first_look: Array) -> Array:
        """Calibrate each distinct schedule of looks, and interpolate at each trial's correlation."""
        design, critical_z = self._design, np.zeros((2, first_look.size))
        treatment_count, direction = (1, 0) if self._contrast else (len(design.treatments), design.direction)
        # A committee need not stop at a boundary, so every trial is taken to run to its end.
        schedule = SpendingSchedule.from_shares(tuple(design.interim_looks)) if design.interim_looks else None
        for index in np.flatnonzero(np.bincount(first_look)):
            monitoring = Monitoring(
                sequential_design=build_sequential_design(
                    design, choose_boundary(design), looks[int(index) :], design.budget
                ),
                spending_schedule=schedule,
            )
            grid = _CORRELATION_GRID if treatment_count > 1 else _CORRELATION_GRID[:1]
            adjustments = (monitoring.build_adjustment(treatment_count, float(rho), direction) for rho in grid)
            by_end = np.array([adjustment.compute_critical_z() for adjustment in adjustments]).T
            if treatment_count > 1:
                correlation = compute_mean_correlation(self.fit.covariance)
                by_end = np.array([np.interp(correlation, grid, values) for values in by_end])
            np.copyto(critical_z, by_end, where=first_look == index)
        return critical_z

    def locate_interval(self, value: Array) -> Array:
        """Return 1 where the best treatment's interval is above `value`, -1 where below, and 0 where it holds it."""
        return np.asarray(self._statistic.locate_interval(value, self.critical_z)[0])

    def has_heavy_tails(self) -> Array:
        """Return, by trial, whether extreme outcomes put the result in doubt."""
        if self._design.primary.is_bounded:
            return np.zeros(self.chosen.size, dtype=bool)
        return tails.has_heavy_tails(self.fit.sample.units_by_cell.sum(0), self._outcomes.shape)

    def has_attrition_doubt(self) -> Array:
        """Return whether unequal attrition could reverse the choice. It needs outcomes that were drawn one by one."""
        outcomes, arm_count, trials = self._outcomes, len(self._design.arms), np.arange(self.chosen.size)
        response_rates = divide_or_zero(outcomes.unit_counts.sum((0, 1)), self._allocated_by_arm)
        chosen, rivals = self.chosen[None], list_rivals(self.chosen, arm_count)
        attrition_fit = self._fit_attrition(response_rates)
        missing_contrasts, missing_statistic = compare_arms(attrition_fit, chosen, rivals, compares_rates=True)
        contrasts, statistic = self._compare_arms(chosen, rivals)
        by_arm = [sort_outcomes(outcomes.batches, outcomes.origin, [arm]) for arm in range(arm_count)]
        width = max(values.shape[1] for values in by_arm)
        sorted_values = np.array(
            [np.pad(values, ((0, 0), (0, width - values.shape[1])), constant_values=np.nan) for values in by_arm]
        )
        is_doubted = attrition.has_unequal_attrition(missing_statistic)
        for index, rival in enumerate(rivals):
            pair, effect = (np.array([self.chosen, rival]), trials), TStatistic(*(field[index] for field in statistic))
            bounds = attrition.compute_lee_bounds(
                list(sorted_values[pair]), response_rates[pair], effect.error, missing_contrasts.interval_error[index]
            )
            threshold = self._objective.thresholds[self.chosen] - self._objective.thresholds[rival]
            interval = bounds.compute_interval(effect, self.critical_z)
            is_doubted[index] &= attrition.can_reverse_choice(interval, contrasts.effect[index], threshold)
        return np.asarray(is_doubted.any(0))

    def _fit_attrition(self, response_rates: Array) -> Fit:
        """Regress the missing indicator on the arms. Simulated attrition is the same in every block."""
        count, arms = self._allocated_by_arm.astype(float), np.arange(len(response_rates))
        within_squares = count * response_rates * (1 - response_rates)
        return fit_effects(
            Sample(arms, np.zeros_like(arms), np.zeros(arms.size), 1 - response_rates, count, within_squares)
        )
