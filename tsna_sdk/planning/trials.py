"""Runs many trials at once, through the functions that a live trial uses."""

from itertools import cycle, product

import numpy as np
from numpy.random import Generator

from tsna_sdk.allocation import costs, pilot, rosters
from tsna_sdk.allocation.policies import DEFAULT_POLICY
from tsna_sdk.allocation.shares import renormalize_shares
from tsna_sdk.allocation.vectorized import Enrollment
from tsna_sdk.analysis.monitoring import build_interim_rule, choose_boundary, compute_planned_shares
from tsna_sdk.model.design import MAX_BUDGET
from tsna_sdk.planning.balancing import MinimizedEnrollment, rerandomize_scores
from tsna_sdk.planning.clusters import ClusterSampler
from tsna_sdk.planning.outcomes import Batch, RowOutcomes, SimulatedOutcomes, add_to_periods, apply_cap, filter_values
from tsna_sdk.planning.scenario import Scenario
from tsna_sdk.planning.trial_results import TrialResults
from tsna_sdk.stats.arrays import Array
from tsna_sdk.stats.interim import MIN_OUTCOMES_TO_STOP, InterimEvaluation
from tsna_sdk.stats.moments import POWER_COUNT, SUM_XY, CellValues, Shape, shift_sums
from tsna_sdk.stats.sequential import Look

# New shares can make funds pay for more subjects, so a roster of large strata lists this multiple of the first budget.
_FUNDED_ROSTER_MULTIPLE = 2
_NORMAL_SHAPE = Shape(squared_skewness=np.array(0.0), kurtosis=np.array(3.0))


class SimulatedTrials:
    """`size` trials of one scenario. Outcomes arrive in the order of allocation.

    Steps count subjects of the design's budget. Under funds, a trial scales them to its own, which follows its shares.
    """

    def __init__(self, scenario: Scenario, size: int, rng: Generator) -> None:
        self.scenario, self.design, self.size, self.rng = scenario, scenario.design, size, rng
        self.stratum_shares, arm_count = scenario.stratum_shares, len(scenario.models)
        self.origin = np.array([model.mean for model in scenario.models])
        sum_count = SUM_XY + 1 if self.design.baseline else POWER_COUNT
        # Only `field` analyzes its periods as blocks.
        period_count = 2 if self.design.method == "field" else 1
        period_count += min(arm_count - 2, len(scenario.looks)) if self.design.drops else 0
        self._sums = np.zeros((sum_count, period_count, self.stratum_shares.size, arm_count, size))
        self._batches: list[Batch] = []
        self._period = np.zeros(size, dtype=np.intp)
        self._is_enrolling = np.ones((arm_count, size), dtype=bool)
        self._enrolling_arm_count = np.full((period_count, size), arm_count)
        self.enrollment = self._create_enrollment()
        self._cluster_sampler = ClusterSampler(scenario, scenario.clusters, size, rng) if scenario.clusters else None
        self.allocated_by_arm = np.zeros((arm_count, size), dtype=np.int64)
        self.second_stage = self.enrollment.shares
        self._budgets = np.full(size, self.design.budget)

    @property
    def spent(self) -> Array:
        """What each trial has spent so far, which is 0 without costs."""
        return np.asarray(np.array(self.design.costs or [0] * len(self.origin)) @ self.allocated_by_arm)

    @property
    def _whole_stratum_size(self) -> int | None:
        """The mean size of a roster's strata, if they are so small that each is one block."""
        size = round(self.design.budget / self.stratum_shares.size)
        is_by_roster = self.scenario.roster and self.design.strata and not self.scenario.is_minimized
        return size if is_by_roster and size < rosters.MIN_SIZE_TO_SPLIT * len(self.origin) else None

    def _create_enrollment(self) -> Enrollment:
        scenario, design = self.scenario, self.design
        if scenario.is_minimized:
            return MinimizedEnrollment(design, self.stratum_shares, self.size, self.rng)
        if design.funds is not None and scenario.roster and self._whole_stratum_size is None:
            design = design.replace(budget=min(_FUNDED_ROSTER_MULTIPLE * design.budget, MAX_BUDGET))
        return DEFAULT_POLICY.create_simulation(design, self.stratum_shares, scenario.roster, self.size, self.rng)

    def run(self) -> TrialResults:
        """Run the trials to their ends."""
        design, budget = self.design, self.design.budget
        self.run_pilot()
        lag = round(self.scenario.delay * budget)
        looks = [look for look in self.scenario.looks if look + lag < budget]
        # A look sees the subjects up to it, and takes effect once those who came meanwhile have their arms.
        steps = sorted({*looks, *(look + lag for look in looks if design.drops)})
        final_step, first_look = np.full(self.size, budget), np.full(self.size, 0 if design.drops else len(looks))
        is_candidate, pending_drops = self._is_enrolling, {}
        for step in steps:
            self.enroll_subjects(self._scale_steps(np.minimum(step, final_step)))
            # No arm can be judged until two have enough outcomes.
            is_look = step in looks and step >= 2 * MIN_OUTCOMES_TO_STOP
            if is_look and (running := np.flatnonzero(final_step == budget)).size:
                evaluation = self._evaluate_interim(running, is_candidate, step / budget)
                if design.early_stop:
                    first_look[running[evaluation.could_stop & (first_look[running] == len(looks))]] = looks.index(step)
                    final_step[running[evaluation.has_one_arm_left]] = step + lag
                if design.drops:
                    is_candidate = pending_drops[step + lag] = is_candidate.copy()
                    is_candidate[:, running] &= ~(evaluation.should_drop & (final_step[running] == budget))
            if step in pending_drops:
                self._drop_arms(pending_drops[step])
        self.enroll_subjects(self._scale_steps(final_step))
        schedule = [Look(look / budget, (look + lag) / budget) for look in looks]
        outcomes = self.get_outcomes()
        return TrialResults(self.scenario, outcomes, self._is_enrolling, schedule, first_look, self.allocated_by_arm)

    def run_pilot(self) -> None:
        """Enroll the pilot, and set the second stage's shares."""
        design = self.design
        self.enroll_subjects(design.pilot_size)
        if design.adapts:
            outcomes = self.get_outcomes()
            values = [batch.values for batch in outcomes.batches]
            spread = pilot.measure_spread(outcomes.sums[:, 0], outcomes.unit_counts[0], values)
            self.second_stage = pilot.compute_second_stage_shares(
                design.method, spread, self.allocated_by_arm, design.budget, costs.get_cost_weights(design)
            )
        self._period = self._period + 1
        self._begin_period(self.second_stage, slice(None))

    def _begin_period(self, shares: Array, trials: Array | slice) -> None:
        """Give `trials` their new `shares`, and under funds the budgets that are left at those."""
        design = self.design
        self.enrollment.begin_period("adaptive", shares, trials)
        if design.funds is not None and design.costs:
            if stratum_size := self._whole_stratum_size:
                shares = rosters.compute_small_stratum_shares(shares, stratum_size)
            remaining_funds = design.funds - self.spent
            budgets = costs.compute_funded_budget(remaining_funds, self.enrollment.allocated, shares, design.costs)
            self._budgets[trials] = np.minimum(budgets, design.max_budget or MAX_BUDGET)[trials]

    def _scale_steps(self, steps: Array) -> Array:
        """Return the subjects that each trial has at its step."""
        return steps if self.design.funds is None else -(-steps * self._budgets // self.design.budget)

    def get_outcomes(self) -> SimulatedOutcomes:
        """Return the outcomes so far, within any cap."""
        sums, batches = self._sums[:, : self._period.max() + 1], self._batches
        if self.design.cap:
            sums, batches = np.zeros(sums.shape), apply_cap(batches, self.origin)
            for batch in batches:
                add_to_periods(sums, batch.values.compute_sums(), batch.period)
        enrolling_arm_count = self._enrolling_arm_count if self.design.drops else None
        outcomes_class = RowOutcomes if self.scenario.fits_rows else SimulatedOutcomes
        return outcomes_class(self.design, sums, self.origin, batches, enrolling_arm_count)

    def _evaluate_interim(self, running: Array, is_candidate: Array, information: float) -> InterimEvaluation:
        """Analyze the `running` trials as `evaluate_interim` does a live one."""
        design, outcomes = self.design, self.get_outcomes()
        observed_count, shares = outcomes.unit_counts.sum((0, 1, 2)), self.second_stage
        if design.drops or running.size < self.size:
            outcomes = outcomes.select_for_interim(running, is_candidate)
            observed_count, is_candidate, shares = (
                array.take(running, axis=-1) for array in (observed_count, is_candidate, shares)
            )
        planned_counts = compute_planned_shares(design, shares, design.budget) * observed_count
        rule = build_interim_rule(design, choose_boundary(design), information)
        shape = _NORMAL_SHAPE if self.scenario.has_normal_shape else outcomes.shape
        return rule.evaluate_fit(outcomes.fit_effects(), shape, is_candidate, planned_counts)

    def _drop_arms(self, is_enrolling: Array) -> None:
        """Start a new period in each trial whose enrolling arms change to `is_enrolling`."""
        has_changed = (is_enrolling != self._is_enrolling).any(0)
        if (changed := np.flatnonzero(has_changed)).size:
            self._is_enrolling, self._period = is_enrolling, self._period + has_changed
            self._enrolling_arm_count[self._period[changed], changed] = is_enrolling.sum(0)[changed]
            self._begin_period(renormalize_shares(self.second_stage, is_enrolling), changed)

    def enroll_subjects(self, total: Array | int) -> None:
        """Allocate until each trial has `total` subjects, and add their outcomes."""
        allocated, is_pilot = self.enrollment.allocate_until(total), not self._period[0]
        self.allocated_by_arm += allocated.sum(0)
        attrition, drift = self.scenario.attrition, 0.0 if is_pilot else self.scenario.drift
        scores = self._draw_baseline_scores(allocated)
        if self._cluster_sampler:
            clusters = self._cluster_sampler.draw_clusters(allocated, scores)
            self._add_batch(clusters._replace(y=clusters.y + drift))
            return
        if scores is not None:
            values = self._draw_values(allocated, drift, scores)
            self._add_batch(filter_values(values, self.rng.random(len(scores)) >= attrition) if attrition else values)
            return
        counts = self.rng.binomial(allocated, 1 - attrition) if attrition else allocated
        if self.scenario.needs_rows:
            self._add_batch(self._draw_values(counts, drift, None))
            return
        needs_kurtosis = is_pilot and self.design.adapts
        for arm, model in enumerate(self.scenario.models):
            sums = model.draw_sums(self.rng, counts[:, arm], needs_kurtosis, bool(self.design.baseline))
            add_to_periods(self._sums[:, :, :, arm], shift_sums(sums, drift), self._period)

    def _draw_baseline_scores(self, counts: Array) -> Array | None:
        """Return the new units' baselines by unit and column, or None if the outcome models can draw the only one."""
        column_count = self.scenario.fitted_baseline_count
        if column_count and isinstance(self.enrollment, MinimizedEnrollment):
            return self.enrollment.scores[:, :column_count]
        if column_count <= 1:
            return None
        scores = self.rng.standard_normal((counts.sum(), column_count))
        return rerandomize_scores(scores, counts, self.rng) if self.scenario.roster else scores

    def _add_batch(self, values: CellValues) -> None:
        """Apply any selective attrition, and add the rest to the current period. `values.x` is by unit and column."""
        values = self._remove_worst_treated(values)
        member_count, other_baselines = values.weight, None
        if (baselines := values.x) is not None:
            values, other_baselines = values._replace(x=baselines[:, 0]), baselines[:, 1:]
        if self.design.cluster_weight == "equal":
            values = values._replace(weight=None)
        self._batches.append(Batch(values, self._period, member_count, other_baselines))
        add_to_periods(self._sums, values.compute_sums(), self._period)

    def _remove_worst_treated(self, values: CellValues) -> CellValues:
        """Remove the worst of the treated, taken over all of these trials, with ties broken at random."""
        if not (share := self.scenario.selective_attrition):
            return values
        is_treatment = np.arange(len(self.origin))[:, None] < len(self.origin) - 1
        treated = self.rng.permutation(np.flatnonzero(values.expand_cells(is_treatment)))
        worst_first = treated[np.argsort(values.y[treated] * self.design.direction, kind="stable")]
        is_kept = np.ones(values.y.size, dtype=bool)
        is_kept[worst_first[: round(share * treated.size)]] = False
        return filter_values(values, is_kept)

    def _draw_values(self, counts: Array, drift: float, scores: Array | None) -> CellValues:
        """Draw `counts` subjects by stratum, arm and trial, with any baselines by subject and column."""
        has_baseline, stratum_count, sizes = bool(self.design.baseline), self.stratum_shares.size, counts.sum(2).ravel()
        first_scores = [None] * sizes.size if scores is None else np.split(scores[:, 0], np.cumsum(sizes)[:-1])
        cells = product(range(stratum_count), self.scenario.models)
        draws = [
            model.draw_values(self.rng, size, stratum, stratum_count, has_baseline, cell_scores)
            for (stratum, model), size, cell_scores in zip(cells, sizes.tolist(), first_scores, strict=True)
        ]
        y = np.concatenate([y for y, _ in draws])
        y += drift
        if not has_baseline:
            return CellValues(counts, y)
        # Chance left an earlier trial's arms with unequal baselines. Resampled, that would be a lasting bias.
        centers = cycle([model.compute_baseline_mean(self.stratum_shares) for model in self.scenario.models])
        x = np.concatenate([x - next(centers) for _, x in draws if x is not None])[:, None]
        return CellValues(counts, y, x if scores is None else np.hstack([x, scores[:, 1:]]))
