"""A time-to-event outcome's curves, hazard ratios and log-rank tests. Its effect comes from the one regression."""

import numpy as np
lazy from scipy.special import ndtr, ndtri, stdtr, stdtrit

from tsna_sdk.analysis.columns import StudyData, Units
from tsna_sdk.analysis.regression import Blocking, Regression
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.recommendation import Comparison
from tsna_sdk.model.survival import Survival, SurvivalCurve
from tsna_sdk.stats.arrays import Array, index_combinations
from tsna_sdk.stats.multiplicity import ALPHA
from tsna_sdk.stats.survival import KaplanMeier, compare_hazards

MAX_CURVE_POINTS = 1_000
_MAX_RISK_INTERVALS = 6
_RISK_STEP_DAYS = (1, 2, 5, 7, 10, 15, 30, 60, 90, 180, 365, 730, 1825)


def summarize_survival(data: StudyData, outcome: Outcome, regression: Regression) -> Survival:
    """Describe each arm, and compare each treatment's hazard with the control's."""
    assert outcome.horizon_days
    design, recorded = data.design, data.read_recorded(outcome)
    units, risk_days = data.units.select_rows(recorded.row), _choose_risk_days(outcome.horizon_days)
    times, has_event = np.abs(recorded.value), recorded.value >= 0
    factors = _get_hazard_strata(units, regression)
    curves, ratios, p_values = {}, {}, {}
    for index, arm in enumerate(design.arms):
        if (rows := units.arm == index).any():
            cluster = None if units.cluster is None else units.cluster[rows]
            curves[arm] = _build_curve(times[rows], has_event[rows], cluster, outcome.horizon_days, risk_days)
    stratum = index_combinations(np.zeros_like(units.arm), *factors.values())
    for index, arm in enumerate(design.treatments):
        rows = np.isin(units.arm, (index, len(design.treatments)))
        cluster = None if units.cluster is None else units.cluster[rows]
        degrees_of_freedom = None if cluster is None else np.unique(cluster).size - 2
        if degrees_of_freedom is not None and degrees_of_freedom < 1:
            continue
        hazards = compare_hazards(times[rows], has_event[rows], units.arm[rows] == index, stratum[rows], cluster)
        if not np.isnan(hazards.log_rank_z):
            p_values[arm] = _compute_p_value(hazards.log_rank_z, degrees_of_freedom)
        if hazards.standard_error > 0:
            ratios[arm] = _build_hazard_ratio(hazards.log_ratio, hazards.standard_error, degrees_of_freedom)
    return Survival(
        horizon_days=outcome.horizon_days,
        risk_days=tuple(risk_days.tolist()),
        curves=curves,
        hazard_ratios=ratios,
        log_rank_p_values=p_values,
        strata=tuple(factors),
    )


def _get_hazard_strata(units: Units, regression: Regression) -> dict[str, Array]:
    """Return the regression's block factors that vary. Small strata of clusters would bias a sandwich variance."""
    blocking = regression.blocking if units.cluster is None else Blocking("cluster_sizes")
    return {name: column for name, column in blocking.get_factors(units).items() if np.unique(column).size > 1}


def _choose_risk_days(horizon_days: float) -> Array:
    """Return evenly spaced days from 0, which end at the horizon if a round step divides it."""
    steps = [step for step in _RISK_STEP_DAYS if 2 <= horizon_days // step <= _MAX_RISK_INTERVALS]
    step = min(steps, key=lambda candidate: horizon_days % candidate, default=horizon_days / 4)
    return np.asarray(np.arange(horizon_days // step + 1) * float(step))


def _build_curve(
    times: Array, has_event: Array, cluster: Array | None, horizon_days: float, risk_days: Array
) -> SurvivalCurve:
    curve = KaplanMeier(times, has_event)
    mean = standard_error = None
    if curve.is_defined_at(horizon_days):
        pseudo_values = curve.compute_pseudo_values(horizon_days)
        mean = float(pseudo_values.mean())
        influence = (pseudo_values - mean) / times.size
        standard_error = float(np.linalg.norm(influence if cluster is None else np.bincount(cluster, influence)))
    last_day = min(horizon_days, curve.times[-1])
    days = np.unique([0, *curve.times[(curve.events > 0) & (curve.times < last_day)], last_day])
    if days.size > MAX_CURVE_POINTS:
        days = np.linspace(0, last_day, MAX_CURVE_POINTS)
    return SurvivalCurve(
        count=times.size,
        event_count=int(has_event.sum()),
        censored_early_count=int((~has_event & (times < horizon_days)).sum()),
        follow_up_days=float(curve.times[-1]),
        median_days=curve.find_median(),
        restricted_mean=mean,
        standard_error=standard_error,
        days=tuple(days.tolist()),
        survival=tuple(curve.evaluate_survival(days).tolist()),
        at_risk=tuple(curve.count_at_risk(risk_days).tolist()),
    )


def _compute_p_value(statistic: float, degrees_of_freedom: int | None) -> float:
    return 2 * float(stdtr(degrees_of_freedom, -abs(statistic)) if degrees_of_freedom else ndtr(-abs(statistic)))


def _build_hazard_ratio(log_ratio: float, standard_error: float, degrees_of_freedom: int | None) -> Comparison:
    """Return the ratio with its Wald interval and p-value."""
    multiplier = stdtrit(degrees_of_freedom, 1 - ALPHA / 2) if degrees_of_freedom else ndtri(1 - ALPHA / 2)
    low, ratio, high = np.exp(log_ratio + multiplier * standard_error * np.array([-1, 0, 1])).tolist()
    p_value = _compute_p_value(log_ratio / standard_error, degrees_of_freedom)
    return Comparison(effect=ratio, interval=(low, high), p_value=p_value, plain_p_value=p_value)
