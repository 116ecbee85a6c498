"""One outcome's comparisons with the control, and the arm that it favors."""

from functools import cached_property
from typing import Literal

import numpy as np

from tsna_sdk.analysis.columns import StudyData
from tsna_sdk.analysis.monitoring import Monitoring
from tsna_sdk.analysis.regression import Regression
from tsna_sdk.model.design import Design
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.outcome_models import CONTINUOUS, OutcomeModel
from tsna_sdk.model.recommendation import AdjustmentMethod, Comparison, FittedModel
from tsna_sdk.stats.arrays import Array, get_float
from tsna_sdk.stats.estimator import Contrasts, Fit
from tsna_sdk.stats.interim import Objective
from tsna_sdk.stats.intervals import Rates, TStatistic
from tsna_sdk.stats.multiplicity import Adjustment, compute_mean_correlation


def build_objective(design: Design, outcome: Outcome) -> Objective:
    """Return the goal for `outcome`. Only the primary outcome has margins."""
    margins = np.array(design.margins) if outcome.name == design.primary.name else np.zeros(len(design.treatments))
    return Objective(outcome.direction, margins)


def compute_advantages(data: StudyData, outcome: Outcome, fit: Fit) -> Array:
    """Return each arm's lead over the control, by arm and for one trial. It is NaN for an arm that cannot be chosen."""
    design = data.design
    advantages = build_objective(design, outcome).compute_advantages(fit)
    if outcome.name == design.primary.name:
        # The primary outcome decides the choice, and a dropped arm cannot be chosen.
        advantages[np.isin(design.arms, list(data.last_periods))] = np.nan
    return advantages


class Inference:
    """Each treatment against the control. One statistic and one adjustment give both its interval and its p-value."""

    def __init__(self, regression: Regression, outcome: Outcome, monitoring: Monitoring | None) -> None:
        """With no `monitoring`, nothing is adjusted for multiple comparisons or for interim analyses."""
        self.regression, self.outcome, self.design = regression, outcome, regression.design
        treatment_count = len(self.design.treatments)
        self.arm_pairs = np.arange(treatment_count)[:, None], np.full((1, 1), treatment_count)
        self.unit_model = outcome.model.get_unit_model(self.design.clustered)
        self.contrasts, self.statistic = self.unit_model.compare_arms(regression.fit, *self.arm_pairs)
        self.adjustment = Adjustment()
        if monitoring:
            correlation = float(compute_mean_correlation(self.contrasts.covariance)[0])
            direction = outcome.direction if outcome.name == self.design.primary.name else 0
            self.adjustment = monitoring.build_adjustment(treatment_count, correlation, direction)
        self.critical_z = self.adjustment.compute_critical_z()

    @cached_property
    def comparisons(self) -> dict[str, Comparison]:
        comparisons = list_comparisons(self.contrasts, self.statistic, self.adjustment, self.outcome.model)
        return dict(zip(self.design.treatments, comparisons, strict=True))

    def describe_model(self) -> FittedModel:
        regression, fit = self.regression, self.regression.fit
        used, covariates = regression.used_covariates, regression.covariates
        cluster_level: Literal["stratum", "cluster"] = (
            "stratum" if regression.blocking.clusters_by_stratum else "cluster"
        )
        has_small_counts = self.unit_model.is_proportion and Rates.from_fit(fit, *self.arm_pairs).is_small.any()
        return FittedModel(
            blocks=regression.block_factors,
            strata_omitted_for=regression.blocking.strata_omitted_for,
            uncompared_count=regression.uncompared_count,
            covariates=used,
            omitted_covariates=tuple(name for name in regression.columns.units.covariates if name not in used),
            imputed_covariates=tuple(name for name in covariates.imputed if name in used),
            missing_indicators=tuple(
                column.baseline for column in covariates.columns if column.kind == "missing" and column.baseline in used
            ),
            slopes=("separate" if fit.has_separate_slopes[0] else "common") if used else None,
            clustered_by=cluster_level if self.design.clustered else None,
            has_small_blocks=bool(fit.has_small_blocks[0]),
            agresti_caffo=bool(has_small_counts),
            adjustment=_classify_adjustment(self.adjustment),
            critical_z=tuple(self.critical_z.tolist()) if np.isfinite(self.critical_z).all() else None,
        )


def _classify_adjustment(adjustment: Adjustment) -> AdjustmentMethod | None:
    if adjustment.unplanned_information is not None:
        return "always_valid"
    if adjustment.sequential_design or adjustment.spending_schedule:
        return "sequential"
    return "dunnett" if adjustment.comparison_count > 1 else None


def list_comparisons(
    contrasts: Contrasts, statistic: TStatistic, adjustment: Adjustment, model: OutcomeModel = CONTINUOUS
) -> list[Comparison]:
    """Return each contrast with the interval and the p-value of its statistic, within the range of `model`."""
    z = statistic.compute_z()
    p_values, unadjusted_p_values = adjustment.compute_p_values(z), Adjustment().compute_p_values(z)
    intervals = statistic.compute_interval(adjustment.compute_critical_z())
    comparisons = []
    for index in range(len(z)):
        standard_error = get_float(contrasts.standard_error, index)
        comparison = Comparison(
            effect=get_float(model.clip_effects(contrasts.effect), index),
            standard_error=standard_error,
            degrees_of_freedom=get_float(contrasts.degrees_of_freedom, index) if standard_error else None,
            interval=build_interval(intervals[:, index], model),
            p_value=get_float(p_values, index),
            plain_p_value=get_float(unadjusted_p_values, index),
        )
        comparisons.append(comparison)
    return comparisons


def build_interval(ends: Array, model: OutcomeModel) -> tuple[float, float] | None:
    """Return two ends as an interval of possible effects, or None unless both are finite."""
    if not np.isfinite(ends).all():
        return None
    low, high = model.clip_effects(ends).ravel().tolist()
    return low + 0.0, high + 0.0
