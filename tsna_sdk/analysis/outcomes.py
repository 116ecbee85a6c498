"""The result for each outcome: its comparisons, the arm that it favors, and what casts doubt on that."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
lazy from scipy.special import ndtr

from tsna_sdk.analysis import follow_up_notes, notes, sentences
from tsna_sdk.analysis.attrition import AttritionModel
from tsna_sdk.analysis.columns import Columns, StudyData
from tsna_sdk.analysis.families import adjust_comparisons, list_families
from tsna_sdk.analysis.inference import Inference, build_objective, compute_advantages
from tsna_sdk.analysis.monitoring import Monitoring
from tsna_sdk.analysis.ratios import estimate_take_up
from tsna_sdk.analysis.regression import Regression
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.recommendation import Doubt, Recommendation, TakeUp
from tsna_sdk.stats import multiplicity
from tsna_sdk.stats.arrays import Array, get_float
from tsna_sdk.stats.interim import find_leader, list_rivals
from tsna_sdk.stats.selection import estimate_winner
from tsna_sdk.stats.sequential import compute_median_unbiased_drift
from tsna_sdk.stats.tails import has_heavy_tails


class Analyzer:
    """Computes a study's results. Each outcome is fitted once, when it is first needed."""

    def __init__(self, data: StudyData, monitoring: Monitoring) -> None:
        self.data, self.design, self.monitoring = data, data.design, monitoring
        self._outcomes: dict[str, OutcomeAnalysis] = {}
        self._take_ups: dict[str, tuple[TakeUp, Regression]] = {}

    def analyze_outcome(self, outcome: Outcome) -> OutcomeAnalysis:
        if outcome.name not in self._outcomes:
            latest = next(reversed(self._outcomes.values()), None)
            previous = latest.regression if latest else None
            self._outcomes[outcome.name] = OutcomeAnalysis(self.data, outcome, self.monitoring, previous)
        return self._outcomes[outcome.name]

    def analyze_take_up(self, outcome: Outcome) -> tuple[TakeUp, Regression]:
        """Return the effect of take-up on `outcome`, and the regression of those who have both values."""
        if outcome.name not in self._take_ups:
            self._take_ups[outcome.name] = estimate_take_up(self.data, outcome, self.monitoring)
        return self._take_ups[outcome.name]

    @cached_property
    def primary_result(self) -> Recommendation:
        design = self.design
        result = self.analyze_outcome(design.primary).result
        if design.take_up is None:
            return result
        return result.model_copy(update={"take_up": self.analyze_take_up(design.primary)[0]})

    @cached_property
    def secondary_results(self) -> dict[str, Recommendation]:
        """The results of the outcomes after the primary one."""
        return self.list_results(self.design.other_outcomes)

    def list_results(
        self, outcomes: Sequence[Outcome], primary_result: Recommendation | None = None
    ) -> dict[str, Recommendation]:
        """Return the results of `outcomes`, with p-values adjusted within their families. Fit no other family."""
        results = {outcome.name: self.analyze_outcome(outcome).result for outcome in outcomes}
        if primary_result:
            results[self.design.primary.name] = primary_result
        for family in list_families(self.design):
            if not any(outcome.name in results for outcome in family):
                continue
            adjusted = adjust_comparisons([self.analyze_outcome(outcome).inference.comparisons for outcome in family])
            for outcome, comparisons in zip(family, adjusted, strict=True):
                if outcome.name in results:
                    results[outcome.name] = results[outcome.name].model_copy(update={"comparisons": comparisons})
        return results


class OutcomeAnalysis:
    """One outcome, compared across the arms. `chosen` and `best_treatment` are arm indexes."""

    def __init__(
        self, data: StudyData, outcome: Outcome, monitoring: Monitoring, previous: Regression | None = None
    ) -> None:
        """`previous` is another outcome's regression, whose factorization may serve this one."""
        design = self._design = data.design
        self._data, self._outcome, self._monitoring = data, outcome, monitoring
        self._is_primary = outcome.name == design.primary.name
        self.columns = data.build_columns(outcome)
        self.regression = previous.refit_columns(self.columns) if previous else Regression(design, self.columns)
        self.inference = Inference(self.regression, outcome, monitoring)
        self.attrition = AttritionModel(data, self.columns, self.inference)
        self._objective, fit = build_objective(design, outcome), self.regression.fit
        self._advantages = compute_advantages(data, outcome, fit)
        self.chosen = int(find_leader(self._advantages, fit.rounding_error)[0])
        self.best_treatment = int(find_leader(self._advantages[:-1], fit.rounding_error)[0])
        self._rivals = list_rivals(np.array([self.chosen]), len(design.arms))[:, 0]
        self._rival_thresholds = self._objective.thresholds[self.chosen] - self._objective.thresholds[self._rivals]
        pairs = np.full((1, 1), self.chosen), self._rivals[:, None]
        self._rival_contrasts, statistic = self.inference.unit_model.compare_arms(fit, *pairs)
        self._rival_z = outcome.direction * statistic.compute_z(self._rival_thresholds[:, None])[:, 0]

    @cached_property
    def result(self) -> Recommendation:
        design, treatment = self._design, self._design.arms[self.best_treatment]
        comparisons = self.inference.comparisons
        best, has_effect = comparisons[treatment], comparisons[treatment].effect is not None
        unequal_rivals = self.attrition.find_unequal_rivals(self.chosen, self._rivals) if has_effect else []
        doubts = self._find_doubts(unequal_rivals) if has_effect else ()
        bounds, bounds_interval = self._compute_bounds(bool(unequal_rivals)) if has_effect else (None, None)
        result = Recommendation(
            arm=design.arms[self.chosen] if has_effect else None,
            effect=best.effect,
            standard_error=best.standard_error,
            degrees_of_freedom=best.degrees_of_freedom,
            interval=best.interval,
            probability_best=self._compute_confidence() if has_effect and self._is_primary and not doubts else None,
            means=self._compute_means(),
            sentence="",
            notes=(),
            bounds=bounds,
            bounds_interval=bounds_interval,
            doubts=doubts,
            treatment=treatment,
            comparisons=comparisons,
            counts=self._count_by_arm(self.columns.count),
            cluster_counts=self._count_by_arm(self.columns.unit_count) if design.clustered else {},
            bias_adjusted_effect=self._adjust_for_bias() if best.standard_error and self._is_primary else None,
            model=self.inference.describe_model(),
        )
        closest_rival = design.arms[self._rivals[np.nan_to_num(self._rival_z, nan=np.inf).argmin()]]
        advantage = get_float(self._advantages, self.best_treatment)
        sentence = sentences.format_result(design, self._outcome, result, advantage, closest_rival)
        context = notes.NoteContext(
            self._data, self._outcome, self._monitoring, self.inference, self.columns, self.attrition.missing
        )
        result_notes = context.list_notes(result) if has_effect else ()
        if self._outcome.model.is_censorable:
            sentence, result_notes = follow_up_notes.add_follow_up(
                self._data, self._outcome, result, sentence, result_notes
            )
        return result.model_copy(update={"sentence": sentence, "notes": result_notes})

    def _count_by_arm(self, counts: Array) -> dict[str, int]:
        totals = np.rint(self.columns.sum_by_arm(counts, self._design)).astype(int)
        return dict(zip(self._design.arms, totals.tolist(), strict=True))

    def _compute_means(self) -> dict[str, float | None]:
        columns = self.columns
        if self._outcome.cap:
            columns = Columns.from_observations(self._data.units, self._data.read_observations(self._outcome))
        means = columns.compute_means(self._design)
        if self._outcome.aggregate == "index":
            # The control's mean is 0 but for rounding error.
            means = means.round(12)
        return {arm: get_float(means, index) for index, arm in enumerate(self._design.arms)}

    def _compute_confidence(self) -> float | None:
        """Return the confidence that the chosen arm beats every other that has outcomes."""
        is_compared = ~np.isnan(self._rival_contrasts.effect[:, 0])
        z = self._rival_z[is_compared]
        if np.isnan(z).any():
            return None
        adjustment = self.inference.adjustment
        if len(self._design.arms) > 2:
            adjustment = multiplicity.Adjustment(unplanned_information=adjustment.unplanned_information)
        probabilities = np.where(z > 0, 1 - adjustment.compute_p_values(z) / 2, ndtr(z))
        covariance = self._rival_contrasts.covariance[is_compared][:, is_compared]
        correlation = float(multiplicity.compute_mean_correlation(covariance)[0])
        return multiplicity.compute_joint_probability(probabilities, correlation)

    def _adjust_for_bias(self) -> float | None:
        """Return the best effect, adjusted for its selection or for early stopping, if either applies."""
        contrasts, best, direction = self.inference.contrasts, self.best_treatment, self._outcome.direction
        advantages, threshold = self._advantages[:-1, 0], self._objective.thresholds[best]
        candidates = np.flatnonzero(~np.isnan(advantages) & (contrasts.standard_error[:, 0] > 0))
        sequential_design = self.inference.adjustment.sequential_design
        if candidates.size > 1:
            covariance = contrasts.covariance[np.ix_(candidates, candidates)][:, :, 0]
            advantage = estimate_winner(advantages[candidates], covariance, int(np.searchsorted(candidates, best)))
        elif sequential_design and sequential_design.arm_count == 2:
            unit = contrasts.interval_error[best, 0] * np.sqrt(self._monitoring.final_information)
            advantage = unit * compute_median_unbiased_drift(sequential_design, advantages[best] / unit)
        else:
            return None
        effect = self._outcome.model.clip_effects(np.array(threshold + direction * advantage))
        # When the two best treatments tie, the hybrid estimate falls to the end of a wider interval than ours.
        interval = self.inference.comparisons[self._design.treatments[best]].interval
        return get_float(effect.clip(*interval) if interval else effect)

    def _compute_bounds(self, is_unequal: bool) -> tuple[tuple[float, float] | None, tuple[float, float] | None]:
        pair = [self.best_treatment, len(self._design.treatments)]
        # Bounds take a pass over the outcomes, which an interim result is spared where they could raise no doubt.
        if not ((self._monitoring.is_final or is_unequal) and self.attrition.missing[pair].any()):
            return None, None
        return self.attrition.estimate_bounds(self.best_treatment)

    def _find_doubts(self, unequal_rivals: list[int]) -> tuple[Doubt, ...]:
        doubts: list[Doubt] = []
        thresholds = dict(zip(self._rivals.tolist(), self._rival_thresholds.tolist(), strict=True))
        if any(self.attrition.can_reverse_choice(self.chosen, rival, thresholds[rival]) for rival in unequal_rivals):
            doubts.append("attrition")
        if not self._outcome.is_bounded and self._has_heavy_tails():
            doubts.append("heavy_tails")
        return tuple(doubts)

    def _has_heavy_tails(self) -> bool:
        design, unit_counts = self._design, self.regression.fit.sample.units_by_cell.sum(0)
        # Unequal cluster sizes alone give the means heavy tails, so those must show under every scaling by size.
        shapes = self.columns.list_cluster_shapes(design) if design.clustered else [self.columns.compute_shape(design)]
        return all(has_heavy_tails(unit_counts, shape)[0] for shape in shapes)
