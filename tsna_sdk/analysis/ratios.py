"""Ratios of two effects, by Fieller's method: risk ratios, and the complier average causal effect.

The numerator is tested as the effect itself is, so a ratio excludes its null exactly when the effect excludes 0.
"""

import numpy as np

from tsna_sdk.analysis.columns import Columns, Observations, StudyData
from tsna_sdk.analysis.composites import index_members
from tsna_sdk.analysis.inference import Inference
from tsna_sdk.analysis.monitoring import Monitoring
from tsna_sdk.analysis.regression import Regression
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.recommendation import Comparison, TakeUp
from tsna_sdk.stats.arrays import Array, get_float
from tsna_sdk.stats.intervals import Rates, solve_fieller

_MIN_DENOMINATOR = 1e-9


def _fit_denominator(numerator: Inference, values: Array, slope_on_outcome: Array | float) -> tuple[Array, Array]:
    """Return the effects on `values`, and the 2 × 2 covariance of the two effects by treatment.

    `slope_on_outcome` is how `values` moves with the outcome within a row that stands for a whole cell.
    """
    fit = numerator.regression.fit
    sample, values = fit.sample, values[:, None]
    denominator = fit.refit_outcome(values, sample.within_squares * slope_on_outcome**2).against_control
    # The covariance follows from the variance of the sum, which is most precise if both terms have one scale.
    scale = float(np.abs(sample.outcome).max()) or 1.0
    within_squares = sample.within_squares * (1 + scale * slope_on_outcome) ** 2
    total = fit.refit_outcome(sample.outcome + scale * values, within_squares).against_control
    numerator_variance, denominator_variance = numerator.contrasts.standard_error**2, denominator.standard_error**2
    covariance = (total.standard_error**2 - numerator_variance - scale**2 * denominator_variance) / (2 * scale)
    matrices = np.array([[numerator_variance, covariance], [covariance, denominator_variance]])[..., 0]
    return denominator.effect[:, 0], np.moveaxis(matrices, -1, 0)


def _solve_interval(
    numerator: Inference, index: int, denominator: float, covariance: Array
) -> tuple[float, float] | None:
    statistic, covariance = numerator.statistic, covariance.copy()
    covariance[0, 0] = statistic.error[index, 0] ** 2
    multipliers = statistic.compute_multipliers(numerator.critical_z)[:, index, 0]
    if not (np.isfinite(covariance).all() and np.isfinite(multipliers).all()):
        return None
    return solve_fieller(statistic.center[index, 0], denominator, covariance, multipliers)


def estimate_risk_ratios(inference: Inference) -> dict[str, Comparison]:
    """Return, by treatment, the ratio of the two rates whose difference is its effect. A rate of 0 gives none.

    The interval is None where it is unbounded, because the control's rate cannot be told from 0.
    """
    design, regression = inference.design, inference.regression
    if not regression.rows.size:
        return {}
    sign = -1.0 * (regression.columns.units.arm == len(design.treatments))
    control_rates, covariances = _fit_denominator(inference, sign * regression.columns.mean, sign[:, None])
    effects = inference.contrasts.effect[:, 0]
    denominators = control_rates.copy()
    if inference.unit_model.is_proportion:
        rates = Rates.from_fit(regression.fit, *inference.arm_pairs)
        unadjusted_variance = rates.rate[1] * (1 - rates.rate[1]) / np.maximum(rates.arm_size[1] - 1, 1)
        padded_variance = rates.padded_rate[1] * (1 - rates.padded_rate[1]) / (rates.arm_size[1] + 2)
        added_variance = (rates.is_small * (padded_variance - unadjusted_variance))[:, 0]
        covariances = covariances + added_variance[:, None, None] * np.array([[0, -1], [-1, 1]])
        denominators += (rates.is_small * (rates.padded_rate[1] - rates.rate[1]))[:, 0]
    ratios = {}
    for index, (name, comparison) in enumerate(inference.comparisons.items()):
        if min(control_rates[index], control_rates[index] + effects[index]) > _MIN_DENOMINATOR:
            excess = _solve_interval(inference, index, denominators[index], covariances[index])
            ratios[name] = Comparison(
                effect=float(1 + effects[index] / control_rates[index]),
                interval=(max(1 + excess[0], 0.0), max(1 + excess[1], 0.0)) if excess else None,
                p_value=comparison.p_value,
                plain_p_value=comparison.plain_p_value,
            )
    return ratios


def _read_complete_cases(data: StudyData, take_up: Outcome, outcome: Outcome) -> tuple[Observations, Observations]:
    """Return the outcome and the take-up of those who have both, in the same order."""
    outcomes, receipts = data.read_observations(outcome), data.read_observations(take_up)
    keys = index_members(
        np.concatenate([outcomes.row, receipts.row]), np.concatenate([outcomes.member, receipts.member])
    )
    outcome_keys, receipt_keys = np.split(keys, [outcomes.row.size])
    _, in_outcomes, in_receipts = np.intersect1d(outcome_keys, receipt_keys, return_indices=True)
    complete_outcomes = outcomes.apply_cap(outcome).select_values(in_outcomes)
    return complete_outcomes, complete_outcomes._replace(value=receipts.value[in_receipts])


def estimate_take_up(data: StudyData, outcome: Outcome, monitoring: Monitoring) -> tuple[TakeUp, Regression]:
    """Estimate each treatment's complier average causal effect: the Wald ratio, with Anderson and Rubin's interval."""
    design = data.design
    take_up = design.outcome_named(design.take_up)
    shares = data.build_columns(take_up).compute_means(design)
    outcomes, receipts = _read_complete_cases(data, take_up, outcome)
    regression = Regression(design, Columns.from_observations(data.get_units(outcome), outcomes))
    effects = {name: Comparison(effect=None) for name in design.treatments}
    if regression.rows.size:
        inference = Inference(regression, outcome, monitoring)
        received = Columns.from_observations(data.units, receipts).mean[regression.rows]
        first_stages, covariances = _fit_denominator(inference, received, slope_on_outcome=0.0)
        for index, (name, comparison) in enumerate(inference.comparisons.items()):
            if abs(first_stage := float(first_stages[index])) > _MIN_DENOMINATOR:
                ratio = float(inference.contrasts.effect[index, 0]) / first_stage
                gradient = np.array([1, -ratio]) / first_stage
                effects[name] = Comparison(
                    effect=ratio,
                    standard_error=get_float(np.sqrt(np.maximum(gradient @ covariances[index] @ gradient, 0))),
                    degrees_of_freedom=comparison.degrees_of_freedom,
                    interval=_solve_interval(inference, index, first_stage, covariances[index]),
                    p_value=comparison.p_value,
                    plain_p_value=comparison.plain_p_value,
                )
    shares_by_arm = {arm: get_float(shares, index) for index, arm in enumerate(design.arms)}
    return TakeUp(shares=shares_by_arm, effects=effects), regression
