"""Compares each treatment with the boundaries of a planned interim analysis."""

from typing import NamedTuple

import numpy as np

from tsna_sdk.analysis.inference import build_objective
from tsna_sdk.analysis.outcomes import OutcomeAnalysis
from tsna_sdk.model.interim_events import Conclusion, InterimComparison
from tsna_sdk.stats.arrays import get_float
from tsna_sdk.stats.multiplicity import compute_comparison_level
from tsna_sdk.stats.spending import (
    MIN_CONDITIONAL_POWER,
    FutilityRule,
    SpendingSchedule,
    compute_boundaries,
    compute_spent_alpha,
)


class LookResult(NamedTuple):
    """The fields of `InterimAnalysisRun` that come from the regression."""

    alpha_spent: float
    boundary: float
    conclusions: dict[str, Conclusion]
    comparisons: dict[str, InterimComparison]


def compare_at_look(analysis: OutcomeAnalysis, schedule: SpendingSchedule) -> LookResult:
    """Judge each treatment at the last analysis of `schedule`. Only futility is judged at the margin."""
    inference, information = analysis.inference, schedule.information[-1]
    design, statistic, boundary = inference.design, inference.statistic, float(inference.critical_z[0])
    level = compute_comparison_level(len(design.treatments), inference.adjustment.correlation)
    final_boundary = compute_boundaries(schedule.append_analysis(schedule.sizes[-1] / information, 1.0), level)[-1]
    rule = FutilityRule(information, final_boundary, level)
    thresholds = build_objective(design, design.primary).thresholds[:-1, None]
    z, forward_z, reversed_z = (statistic.compute_z(null_value) for null_value in (0.0, thresholds, -thresholds))
    conclusions: dict[str, Conclusion] = {}
    comparisons = {}
    for index, (treatment, comparison) in enumerate(inference.comparisons.items()):
        if (score := get_float(z, index)) is None:
            conclusions[treatment], comparisons[treatment] = "no_estimate", InterimComparison(comparison=comparison)
            continue
        power = rule.compute_conditional_power(design.direction * float(forward_z[index, 0]))
        comparisons[treatment] = InterimComparison(
            comparison=comparison,
            z=score,
            conditional_power=power,
            reversed_conditional_power=rule.compute_conditional_power(-design.direction * float(reversed_z[index, 0])),
            doubts=analysis.result.doubts,
        )
        if abs(score) > boundary:
            conclusions[treatment] = "benefit" if np.sign(score) == design.direction else "harm"
        else:
            conclusions[treatment] = "futility" if power < MIN_CONDITIONAL_POWER else "continue"
    return LookResult(compute_spent_alpha(information, level), boundary, conclusions, comparisons)
