"""Lists the contrasts of one fit: with the control, between treatments, and a factorial's effects."""

from collections.abc import Iterator, Mapping
from itertools import combinations, product
from math import prod

import numpy as np

from tsna_sdk.analysis.inference import Inference, list_comparisons
from tsna_sdk.analysis.monitoring import Monitoring
from tsna_sdk.analysis.regression import Regression
from tsna_sdk.model.analysis import Estimand, Estimate
from tsna_sdk.model.design import Design
from tsna_sdk.model.factors import is_indicator
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.recommendation import Comparison
from tsna_sdk.stats.estimator import Contrasts
from tsna_sdk.stats.intervals import TStatistic


class EstimateBuilder:
    """Labels the comparisons that come from one regression. `subgroup` is a variable and its level."""

    def __init__(
        self,
        outcome: Outcome,
        regression: Regression,
        control_mean: float | None,
        subgroup: tuple[str, str] | None = None,
    ) -> None:
        self._design = design = regression.design
        counts = regression.columns.sum_by_arm(regression.columns.count, design)
        self._counts = dict(zip(design.arms, map(round, counts.tolist()), strict=True))
        self._shared_fields = {"outcome": outcome.name, "control_mean": control_mean}
        if subgroup:
            variable, level = subgroup
            self._shared_fields |= {
                "subgroup": f"{variable}: {level}",
                "subgroup_variable": variable,
                "subgroup_level": level,
            }

    def _build_estimate(
        self, comparison: Comparison, estimand: Estimand, contrast: str, weights: dict[str, float]
    ) -> Estimate:
        labels = {
            "estimand": estimand,
            "contrast": contrast,
            "treatment": next(iter(weights)) if estimand in ("itt", "cace") else None,
            "weights": weights,
            "count": sum(self._counts[arm] for arm in weights),
        }
        return Estimate.model_validate(dict(comparison) | self._shared_fields | labels)

    def _build_difference(self, comparison: Comparison, estimand: Estimand, first: str, second: str) -> Estimate:
        return self._build_estimate(comparison, estimand, f"{first} - {second}", {first: 1.0, second: -1.0})

    def list_against_control(self, comparisons: Mapping[str, Comparison], estimand: Estimand = "itt") -> list[Estimate]:
        control = self._design.control
        return [self._build_difference(item, estimand, name, control) for name, item in comparisons.items()]

    def list_between_treatments(self, inference: Inference, monitoring: Monitoring) -> list[Estimate]:
        """Compare each pair of treatments, with Šidák's adjustment for the pairs, which holds at any correlation."""
        names = self._design.treatments
        if not (pairs := list(combinations(range(len(names)), 2))):
            return []
        first, second = np.array(pairs).T[:, :, None]
        contrasts, statistic = inference.unit_model.compare_arms(inference.regression.fit, first, second)
        adjustment = monitoring.build_adjustment(len(pairs), correlation=0.0, direction=0)
        comparisons = list_comparisons(contrasts, statistic, adjustment, inference.outcome.model)
        return [
            self._build_difference(comparison, "between_treatments", names[left], names[right])
            for comparison, (left, right) in zip(comparisons, pairs, strict=True)
        ]

    def list_factorial_effects(self, inference: Inference, monitoring: Monitoring) -> list[Estimate]:
        """Estimate each main effect and interaction. Each answers its own question, and is tested by itself."""
        if not (terms := list(iter_factorial_contrasts(self._design))):
            return []
        matrix = np.array([[weights.get(arm, 0.0) for arm in self._design.treatments] for *_, weights in terms])
        contrasts = Contrasts(inference.regression.fit, matrix[:, :, None])
        adjustment = monitoring.build_adjustment(1, correlation=0.0, direction=0)
        comparisons = list_comparisons(contrasts, TStatistic.from_contrasts(contrasts), adjustment)
        return [self._build_estimate(item, *term) for item, term in zip(comparisons, terms, strict=True)]


def iter_factorial_contrasts(design: Design) -> Iterator[tuple[Estimand, str, dict[str, float]]]:
    """Yield each main effect, and then each interaction, with its name and its weights by arm.

    A term compares levels with their factors' first levels, and averages over the other factors with equal weights.
    """
    factors = design.factors or {}
    for order in range(1, len(factors) + 1):
        for names in combinations(factors, order):
            share = 1 / prod(len(levels) for name, levels in factors.items() if name not in names)
            for levels in product(*(factors[name][1:] for name in names)):
                signs = {name: {level: 1, factors[name][0]: -1} for name, level in zip(names, levels, strict=True)}
                weights = {
                    arm: share * prod(signs[name].get(cell[name], 0) for name in names)
                    for arm, cell in design.arm_levels.items()
                }
                template = "{}: {}" if order == 1 else "({}: {})"
                label = " x ".join(
                    name if is_indicator(factors[name]) else template.format(name, " - ".join(signs[name]))
                    for name in names
                )
                nonzero_weights = {arm: weight for arm, weight in weights.items() if weight}
                yield "main_effect" if order == 1 else "interaction", label, nonzero_weights
