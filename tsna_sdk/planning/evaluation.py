"""Simulates candidate designs for the planner, each at a bounded cost."""

from math import copysign, isclose, sqrt
from typing import Any, NamedTuple

from tsna_sdk.model.design import Design
from tsna_sdk.model.job_results import Progress
from tsna_sdk.planning.conditions import build_scenario
from tsna_sdk.planning.costs import resize_design
from tsna_sdk.planning.discrete import Empirical
from tsna_sdk.planning.normal import Normal
from tsna_sdk.planning.scenario import (
    MIN_UNITS_TO_IGNORE_IMBALANCE,
    FactorialContrast,
    Models,
    Scenario,
    compute_max_gap,
    compute_standardized_hardest_gap,
    shift_to_gap,
)
from tsna_sdk.planning.simulator import Simulation, choose_worker_count, run_trials
from tsna_sdk.stats.arrays import Array

# The cost of one simulation, in units of `Scenario.trial_cost`.
COST_PER_SIMULATION = 20_000_000
MAX_REPLICATIONS = 200_000
# Larger trials are simulated at these sizes, with the gap scaled to match.
MAX_SUMMED_SUBJECTS, MAX_DRAWN_SUBJECTS, MAX_DRAWN_CLUSTERS = 400_000, 4_000, 500
TYPICAL_SIMULATION_COUNT = 14
SEED = 2025


class Alternative(NamedTuple):
    """The effects that a plan is for. With full take-up, the treatments' advantages are `gap` times `pattern`."""

    gap: float
    pattern: Array | None = None
    take_up_rate: float = 1.0
    contrast: FactorialContrast | None = None
    """The contrast that `gap` and the power describe, if not the best treatment's with the control."""

    @property
    def relative_error(self) -> float:
        """That contrast's standard error over that of one treatment's effect."""
        return self.contrast.relative_error if self.contrast else 1.0


class Evaluation(NamedTuple):
    """The simulation of a design whose budget is `scale` times the simulated one."""

    result: Simulation
    scale: float

    @property
    def mean_subjects(self) -> float:
        return self.result.mean_subjects * self.scale

    @property
    def mean_spent(self) -> float:
        """The mean spending, in which each subject counts as 1 if there are no costs."""
        return (self.result.mean_spent or self.result.mean_subjects) * self.scale


class Evaluator:
    """Simulates designs under one set of outcome models and `conditions`, which are options of `simulate`."""

    def __init__(self, models: Models, conditions: dict[str, Any], progress: Progress | None) -> None:
        self.models, self._conditions = models, conditions
        self._progress, self._simulation_count = progress, 0

    def build_scenario(self, design: Design, alternative: Alternative) -> Scenario:
        """Return the scenario under `alternative`, which reports its contrast or else the best treatment's."""
        models = shift_to_gap(design, self.models, alternative.gap, alternative.pattern)
        scenario = build_scenario(design, models, take_up_rate=alternative.take_up_rate, **self._conditions)
        return scenario._replace(reported_treatment=scenario.best_treatment, reported_contrast=alternative.contrast)

    def evaluate_design(
        self, design: Design, alternative: Alternative, *, effort: float = 1.0, computes_intervals: bool = False
    ) -> Evaluation:
        """Simulate `design`, with `effort` times the usual number of replications."""
        scenario = _limit_size(_replace_minimization(self.build_scenario(design, alternative)))
        scenario = scenario._replace(computes_intervals=computes_intervals)
        replications = int(effort * _choose_replications(scenario))
        result = run_trials(scenario, replications, SEED, choose_worker_count(None), None)
        self._simulation_count += 1
        if self._progress:
            self._progress(self._simulation_count, max(self._simulation_count + 1, TYPICAL_SIMULATION_COUNT))
        return Evaluation(result, design.budget / scenario.design.budget)

    def estimate_standard_error(self, design: Design) -> float:
        """Return the standard error of one treatment's effect, with the whole budget used and no arm dropped."""
        method = "balanced" if design.drops else design.method
        fixed_design = design.replace(early_stop=False, stop_rule="choose", method=method, drop_arms=None)
        evaluation = self.evaluate_design(fixed_design, Alternative(0.0), effort=0.25)
        return evaluation.result.rmse / sqrt(evaluation.scale)

    def estimate_worst_regret(self, design: Design, standard_error: float) -> tuple[float, Evaluation]:
        """Return the regret at the hardest gap, and the evaluation there."""
        hardest_gap = compute_standardized_hardest_gap(len(self.models)) * standard_error
        # Where the variance changes with the mean, as a rare rate's does, the hardest gap is larger.
        has_constant_variance = all(
            isclose(model.variance(model.mean + hardest_gap), model.variance(), rel_tol=0.2)
            for model in self.models[:-1]
        )
        multiples = (1, -1) if has_constant_variance else (1, -1, 1.6, -1.6, 2.5, -2.5, 4, -4)
        gaps = [
            copysign(min(abs(multiple) * hardest_gap, compute_max_gap(design, self.models, multiple)), multiple)
            for multiple in multiples
        ]
        evaluations = [self.evaluate_design(design, Alternative(gap), effort=0.5) for gap in gaps]
        regrets = [abs(gap) * evaluation.result.error_rate for gap, evaluation in zip(gaps, evaluations, strict=True)]
        worst_evaluation = evaluations[regrets.index(max(regrets))]
        tolerance = 4 * hardest_gap * evaluations[0].result.error_rate.error
        if has_constant_variance and len(self.models) == 2 and abs(regrets[0] - regrets[1]) <= tolerance:
            # The two signs differ only by Monte Carlo error, which their mean reduces.
            return sum(regrets) / 2, worst_evaluation
        return max(regrets), worst_evaluation


def _choose_replications(scenario: Scenario) -> int:
    if scenario.fits_rows:
        min_replications = 3_000
    else:
        is_cheap = scenario.draws_sums or scenario.trial_cost == scenario.design.budget
        min_replications = 10_000 if is_cheap else 4_000
    return min(max(COST_PER_SIMULATION // scenario.trial_cost, min_replications), MAX_REPLICATIONS)


def _replace_minimization(scenario: Scenario) -> Scenario:
    """Replace minimization, which is slow to simulate, by blocks in a trial so large that they are as precise."""
    design = scenario.design
    column_count = len(design.baselines) + len(design.strata)
    if scenario.is_minimized and design.budget >= MIN_UNITS_TO_IGNORE_IMBALANCE * column_count:
        return scenario._replace(design=design.replace(allocation="blocks"), roster=False)
    return scenario


def _limit_size(scenario: Scenario) -> Scenario:
    """Replace a trial that is too large to simulate by a smaller one with the same gaps in standard errors."""
    design = scenario.design
    max_budget = MAX_SUMMED_SUBJECTS if scenario.draws_sums else MAX_DRAWN_SUBJECTS
    if scenario.clusters:
        max_budget = MAX_DRAWN_CLUSTERS
    if design.budget <= max_budget:
        return scenario
    scale, strata = design.budget / max_budget, design.strata
    if scenario.clusters:
        # The clusters in a stratum decide the analysis, so small strata keep their size.
        strata = strata[: max(round(len(strata) / scale), 10)]
    # A wider gap must not change the variances, and at this size the mean of any model is close to normal.
    models = [
        model if isinstance(model, Normal | Empirical) else Normal(model.mean, model.sd) for model in scenario.models
    ]
    method = design.method if design.adapts or design.drops else "balanced"
    smaller = resize_design(design, max_budget, is_funded=design.funds is not None)
    smaller = smaller.replace(strata=strata, binary=False, method=method)
    return scenario._replace(
        design=smaller, models=shift_to_gap(smaller, models, sqrt(scale), scenario.advantages[:-1])
    )
