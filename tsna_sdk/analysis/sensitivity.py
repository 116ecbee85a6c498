"""The primary effect under other analyses: unadjusted, and without its most influential value."""

import numpy as np

from tsna_sdk.analysis.columns import Columns, StudyData
from tsna_sdk.analysis.inference import Inference, compute_advantages
from tsna_sdk.analysis.regression import Regression
from tsna_sdk.model.analysis import LeaveOneOut, SensitivityAnalysis
from tsna_sdk.model.formatting import join_words
from tsna_sdk.model.recommendation import Comparison, Recommendation
from tsna_sdk.stats.arrays import get_float
from tsna_sdk.stats.interim import find_leader


def estimate_unadjusted_effect(data: StudyData, treatment: str) -> Comparison:
    """Return the difference in means while both arms enrolled, with no blocks, covariates or cap."""
    design = data.design
    columns = Columns.from_observations(data.units, data.read_observations(design.primary))
    last_period = min(data.last_periods.get(arm, np.inf) for arm in (treatment, design.control))
    columns = columns.select_rows(np.flatnonzero(columns.units.period <= last_period))
    zeros = np.zeros_like(columns.units.arm)
    columns = columns.replace_units(period=zeros, site=zeros, stratum=zeros, covariates={}, enrolling_arm_count=None)
    return Inference(Regression(design, columns), design.primary, monitoring=None).comparisons[treatment]


def exclude_most_influential(data: StudyData, chosen: str, treatment: str) -> LeaveOneOut | None:
    """Leave out the value, extreme for its block and covariates, that does most for the `chosen` arm."""
    design, units = data.design, data.get_units(data.design.primary)
    if design.primary_model.is_censorable:
        # The horizon limits any one time's influence, and a pseudo-value is nobody's value.
        return None
    observations = data.read_observations(design.primary).apply_cap(design.primary)
    regression = Regression(design, Columns.from_observations(units, observations))
    fitted_values = np.zeros(units.arm.size)
    fitted_values[regression.rows] = regression.columns.mean - regression.fit.residual[:, 0]
    residuals = observations.value - fitted_values[observations.row]
    results = []
    for arm in (treatment, design.control):
        is_in_arm = units.arm[observations.row] == design.arms.index(arm)
        # The chosen arm gains most from its own best value, and from the other arm's worst.
        gains = residuals * (design.direction if arm == chosen else -design.direction)
        is_after_pilot = units.period[observations.row] > 0
        for candidates in map(np.flatnonzero, (is_in_arm & ~is_after_pilot, is_in_arm & is_after_pilot)):
            if not candidates.size or np.count_nonzero(is_in_arm) < 2:
                continue
            index = candidates[gains[candidates].argmax()]
            remaining = observations.select_values(np.arange(residuals.size) != index)
            fit = Regression(design, Columns.from_observations(units, remaining), regression.blocking).fit
            advantages = compute_advantages(data, design.primary, fit)
            if (effect := get_float(fit.against_control.effect, design.arms.index(treatment))) is not None:
                leader = design.arms[find_leader(advantages, fit.rounding_error)[0]]
                results.append(
                    LeaveOneOut(value=float(observations.value[index]), value_arm=arm, effect=effect, arm=leader)
                )
    toward_chosen = -design.direction if chosen == design.control else design.direction
    return min(results, key=lambda result: (result.arm == chosen, toward_chosen * result.effect), default=None)


def list_sensitivity_analyses(
    data: StudyData, result: Recommendation, leave_one_out: LeaveOneOut | None
) -> list[SensitivityAnalysis]:
    """List the primary analysis, and then each sensitivity analysis that the data allow."""
    design, treatment = data.design, str(result.treatment)
    margin = design.margins[design.treatments.index(treatment)]

    def find_favored_arm(effect: float) -> str:
        return treatment if design.direction * effect > margin else design.control

    comparisons = {
        "Primary analysis": result.comparisons[treatment],
        "Unadjusted difference in means": estimate_unadjusted_effect(data, treatment),
        "Without the most influential value": Comparison(effect=leave_one_out.effect if leave_one_out else None),
    }
    checks = [
        SensitivityAnalysis(analysis=name, comparison=comparison, favors=find_favored_arm(comparison.effect))
        for name, comparison in comparisons.items()
        if comparison.effect is not None
    ]
    if result.bounds:
        favored_arms = join_words(dict.fromkeys(map(find_favored_arm, result.bounds)), "or")
        comparison = Comparison(effect=None, interval=result.bounds_interval)
        checks.append(
            SensitivityAnalysis(analysis="Lee bounds", comparison=comparison, favors=favored_arms, bounds=result.bounds)
        )
    return checks
