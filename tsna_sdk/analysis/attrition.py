"""What missing outcomes could hide. In a clustered trial they are counted in members."""

from functools import cached_property

import numpy as np

from tsna_sdk.analysis.columns import Columns, StudyData
from tsna_sdk.analysis.inference import Inference, build_interval, list_comparisons
from tsna_sdk.analysis.regression import Regression
from tsna_sdk.model.analysis import Attrition
from tsna_sdk.model.outcome_models import BINARY
from tsna_sdk.stats import attrition
from tsna_sdk.stats.arrays import Array, divide_or_zero
from tsna_sdk.stats.estimator import Contrasts
from tsna_sdk.stats.intervals import TStatistic
from tsna_sdk.stats.multiplicity import Adjustment


class AttritionModel:
    """The test of unequal attrition, in the outcome's own model, and Lee's bounds."""

    def __init__(self, data: StudyData, columns: Columns, inference: Inference) -> None:
        if data.find_short_arms(inference.outcome):
            # Those arms' times are not missing, though they give no estimate.
            columns = Columns.from_observations(columns.units, data.read_recorded(inference.outcome))
        self._data, self._columns, self._inference = data, columns, inference
        self.observed = columns.sum_by_arm(columns.count, data.design).astype(int)
        self.missing = np.rint(columns.sum_by_arm(columns.expected_count, data.design)).astype(int) - self.observed

    @cached_property
    def regression(self) -> Regression:
        """The regression of the indicator for a missing value."""
        blocking = self._inference.regression.blocking
        return Regression(self._data.design, self._columns.build_missing_indicator(), blocking)

    @cached_property
    def _sorted_values(self) -> list[Array]:
        outcome = self._inference.outcome
        observations = self._data.read_observations(outcome).apply_cap(outcome)
        return [np.sort(values)[None] for values in self._data.split_by_arm(observations)]

    def _compare_attrition(self, first: Array, second: Array) -> tuple[Contrasts, TStatistic]:
        return BINARY.get_unit_model(self._data.design.clustered).compare_arms(self.regression.fit, first, second)

    def find_unequal_rivals(self, arm: int, rivals: Array) -> list[int]:
        """Return those of `rivals` whose share of missing outcomes differs significantly from that of `arm`."""
        if not self.missing.any():
            return []
        _, statistic = self._compare_attrition(np.full((1, 1), arm), rivals[:, None])
        return list(rivals[attrition.has_unequal_attrition(statistic)[:, 0]])

    def compute_bounds(self, first: int, second: int) -> tuple[Array, Array]:
        """Return Lee's bounds on `first` minus `second`, and the confidence interval that covers both."""
        inference, pair = self._inference, np.array([[[first]], [[second]]])
        contrasts, statistic = inference.unit_model.compare_arms(inference.regression.fit, *pair)
        response_rates = divide_or_zero(self.observed, self.observed + self.missing)[[first, second], None]
        attrition_error = np.nan_to_num(self.regression.fit.compare_arms(*pair).interval_error[0])
        values = [self._sorted_values[first], self._sorted_values[second]]
        bounds = attrition.compute_lee_bounds(values, response_rates, statistic.error[0], attrition_error)
        effect = TStatistic(*(field[0] for field in statistic))
        return (contrasts.effect[0] + bounds.shifts)[:, 0], bounds.compute_interval(effect, inference.critical_z)[:, 0]

    def estimate_bounds(self, treatment: int) -> tuple[tuple[float, float] | None, tuple[float, float] | None]:
        """Return Lee's bounds on the effect of the treatment at this index, and their confidence interval."""
        bounds, interval = self.compute_bounds(treatment, len(self._data.design.treatments))
        model = self._inference.outcome.model
        return build_interval(bounds, model), build_interval(interval, model)

    def summarize(self) -> Attrition:
        """Count the missing values, and compare each treatment's share of them with the control's."""
        design, inference = self._data.design, self._inference
        differences, bounds = {}, {}
        if self.missing.any():
            comparisons = list_comparisons(*self._compare_attrition(*inference.arm_pairs), Adjustment(), BINARY)
            differences = dict(zip(design.treatments, comparisons, strict=True))
        for index, (name, comparison) in enumerate(inference.comparisons.items()):
            if comparison.effect is not None and self.missing[[index, -1]].any():
                bounds[name] = self.estimate_bounds(index)
        return Attrition(
            outcome=inference.outcome.name,
            observed=dict(zip(design.arms, self.observed.tolist(), strict=True)),
            missing=dict(zip(design.arms, self.missing.tolist(), strict=True)),
            differences=differences,
            bounds={name: ends for name, (ends, _) in bounds.items() if ends},
            bounds_intervals={name: interval for name, (_, interval) in bounds.items() if interval},
        )

    def can_reverse_choice(self, chosen: int, rival: int, threshold: float) -> bool:
        """Return whether the bounds' interval for `chosen` minus `rival` reaches `threshold`, at which they tie."""
        pair = np.array([[[chosen]], [[rival]]])
        effect = self._inference.regression.fit.compare_arms(*pair).effect[0]
        if np.isnan(effect[0]):
            # An arm that lost every outcome might have been the best.
            return True
        return bool(attrition.can_reverse_choice(self.compute_bounds(chosen, rival)[1], effect, threshold)[0])
