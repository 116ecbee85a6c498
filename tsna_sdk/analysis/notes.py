"""What a reader of a result should also know."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tsna_sdk.analysis.columns import Columns, StudyData
from tsna_sdk.analysis.inference import Inference
from tsna_sdk.analysis.monitoring import Monitoring
from tsna_sdk.analysis.sentences import format_effect_unit
from tsna_sdk.model.formatting import (
    format_count,
    format_estimate,
    format_interval,
    format_list,
    format_number,
    join_words,
)
from tsna_sdk.model.money import format_money
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.recommendation import FittedModel, Recommendation
from tsna_sdk.stats.arrays import Array
from tsna_sdk.stats.estimator import MIN_UNITS_PER_COLUMN

# The population term gets a note once it widens the interval by this factor.
_NOTABLE_WIDENING = 1.02


@dataclass(frozen=True)
class NoteContext:
    """The facts behind one outcome's result. `missing_counts` is by arm."""

    data: StudyData
    outcome: Outcome
    monitoring: Monitoring
    inference: Inference
    columns: Columns
    missing_counts: Array

    @property
    def _is_primary(self) -> bool:
        return self.outcome.name == self.data.design.primary.name

    def list_notes(self, result: Recommendation) -> tuple[str, ...]:
        assert result.model
        return (
            *self._describe_doubts(result),
            *self._describe_non_inferiority(result),
            *self._describe_adjustment(result, result.model),
            *self._describe_arms(result),
            *self._describe_cost(result),
            *self._describe_effect(result, result.model),
            *self._describe_model(result, result.model),
            *self._describe_attrition(result),
        )

    def _format_effect(self, effect: float, result: Recommendation) -> str:
        scale = self.outcome.model.effect_scale
        return format_estimate(scale * effect, scale * (result.precision or 0)) + format_effect_unit(self.outcome)

    def _format_ends(self, ends: tuple[float, float], result: Recommendation) -> str:
        scale = self.outcome.model.effect_scale
        return format_interval((scale * ends[0], scale * ends[1]), scale * (result.precision or 0))

    def _describe_doubts(self, result: Recommendation) -> Iterator[str]:
        if "attrition" in result.doubts:
            yield "Tracing the missing subjects, or even a random sample of them, would settle it."
        if "heavy_tails" in result.doubts:
            remedy = (
                "use a steadier outcome, such as a logarithm"
                if self.outcome.cap
                else "declare a cap in the next design"
            )
            yield f"Check the extreme values. If they are right, enroll far more subjects, or {remedy}."

    def _describe_non_inferiority(self, result: Recommendation) -> Iterator[str]:
        design = self.data.design
        margin = design.margins[design.arms.index(str(result.treatment))]
        if not (self._is_primary and margin < 0 and result.interval and not result.doubts):
            return
        loss = format_number(-margin * self.outcome.model.effect_scale) + format_effect_unit(self.outcome)
        is_shown = min(self.outcome.direction * end for end in result.interval) > margin
        yield (
            f"Non-inferiority of {result.treatment} is {'shown' if is_shown else 'not shown'}: the confidence interval "
            f"{'excludes' if is_shown else 'includes'} a loss of {loss} or more."
        )

    def _describe_adjustment(self, result: Recommendation, model: FittedModel) -> Iterator[str]:
        treatment_count = len(result.comparisons)
        several = f"comparing {treatment_count} treatments with the control"
        if model.adjustment == "always_valid":
            yield f"{self.monitoring.unplanned_cause}, so the interval and the p-value hold at any number of looks."
        if model.adjustment == "sequential":
            causes = f"{several}, and for the interim analyses" if treatment_count > 1 else "the interim analyses"
            yield f"Intervals and p-values are adjusted for {causes}."
            if (schedule := self.monitoring.spending_schedule) and schedule.information[-1] < 1:
                yield (
                    f"The data end at {schedule.information[-1]:.1%} of the planned information, so only that part of "
                    "the spending function applies. A trial that stops for a large effect tends to overstate it."
                )
        elif treatment_count > 1:
            yield f"Intervals and p-values are adjusted for {several} (Dunnett)."
        if result.bias_adjusted_effect is None:
            return
        adjusted = self._format_effect(result.bias_adjusted_effect, result)
        if adjusted == self._format_effect(result.effect or 0, result):
            return
        if treatment_count > 1:
            yield f"The best of several estimates tends to look too good. Adjusted for its selection, it is {adjusted}."
        else:
            yield f"Early stopping favors extreme estimates. The median-unbiased estimate is {adjusted}."

    def _describe_arms(self, result: Recommendation) -> Iterator[str]:
        if dropped := self.data.last_periods:
            if self._is_primary:
                yield f"Dropped for falling behind: {join_words(dropped)}. A dropped arm is not chosen."
            else:
                yield f"Dropped for falling behind on {self.data.design.primary.name}: {join_words(dropped)}."
        short_arms = self.data.find_short_arms(self.outcome)
        if empty_arms := [arm for arm, mean in result.means.items() if mean is None and arm not in short_arms]:
            yield f"There are no outcomes in {join_words(empty_arms, 'or')}, so the choice is among the other arms."

    def _describe_cost(self, result: Recommendation) -> Iterator[str]:
        """Yield a note if the choice costs more than the control, unless a margin allows for that."""
        design = self.data.design
        if not (self._is_primary and design.costs and result.arm) or any(design.margins):
            return
        cost, control_cost = design.costs[design.arms.index(result.arm)], design.costs[-1]
        if cost > control_cost:
            yield (
                f"The choice does not weigh costs: a {design.randomization_unit} costs {format_money(cost)} in "
                f"{result.arm}, and {format_money(control_cost)} in {design.control}."
            )

    def _describe_effect(self, result: Recommendation, model: FittedModel) -> Iterator[str]:
        design, error = self.data.design, result.standard_error
        interval_error = self.inference.contrasts.interval_error[design.arms.index(str(result.treatment)), 0]
        if error is None:
            unit = "cluster" if design.clustered else "outcome"
            yield f"An arm has only one {unit} to compare, so there is no interval, and this choice is nearly a guess."
        elif error == 0 and not model.agresti_caffo:
            where = "once arms and strata are allowed for" if design.strata else "within either arm"
            yield f"The outcomes show no variance {where}, so the uncertainty cannot be measured."
        elif interval_error > _NOTABLE_WIDENING * error > 0:
            causes = {
                "the blocks are small": model.has_small_blocks,
                "the effect may vary with the baseline": model.slopes == "separate",
            }
            cause = join_words(text for text, applies in causes.items() if applies)
            yield f"The interval is wider than the standard error implies, because {cause}."
        if self.outcome.cap:
            yield "The effect is on outcomes capped at their 1st and 99th percentiles. The means are not capped."
        difference = (result.means[str(result.treatment)] or 0) - (result.means[design.control] or 0)
        if difference * (result.effect or 0) < 0 and (adjusted_for := [*model.blocks, *model.covariates]):
            terms = format_list(adjusted_for, 6)
            yield f"The unadjusted means point the other way. The effect is adjusted for {terms}."

    def _describe_model(self, result: Recommendation, model: FittedModel) -> Iterator[str]:
        unit = self.data.design.randomization_unit
        if model.strata_omitted_for == "sparsity":
            yield "Most strata have outcomes in only one arm, so the effect is not adjusted for the strata."
        elif model.strata_omitted_for:
            errors = ", and the standard error is clustered by stratum" if model.clustered_by == "stratum" else ""
            yield f"The strata are small and the clusters differ in size, so there are no stratum effects{errors}."
        if model.uncompared_count:
            uncompared_units = format_count(model.uncompared_count, unit)
            yield f"Not compared, for lack of another arm in the same block: {uncompared_units}."
        if model.covariates:
            yield f"Covariates: {format_list(model.covariates, 6)}."
        over_limit = self.inference.regression.covariates.over_limit
        if over_limit:
            unit_count = sum((result.cluster_counts or result.counts).values())
            yield (
                f"Not adjusted for {format_list(over_limit)}: the model takes one column for every "
                f"{MIN_UNITS_PER_COLUMN} {unit}s, and has {format_count(unit_count, unit)}."
            )
        if redundant := [name for name in model.omitted_covariates if name not in over_limit]:
            yield f"Not adjusted for {format_list(redundant)}, which has no variation beyond the rest of the model."

    def _describe_attrition(self, result: Recommendation) -> Iterator[str]:
        design = self.data.design
        if missing_count := int(self.missing_counts.sum()):
            by_arm = ", ".join(f"{arm} {count:,}" for arm, count in zip(design.arms, self.missing_counts, strict=True))
            yield (
                f"{format_count(missing_count, 'member' if design.clustered else 'outcome')} "
                f"{'missing' if self._is_primary else 'missing or pending'} ({by_arm}). "
                "Complete-case analysis: assumes that missingness is unrelated to the outcome."
            )
        if result.bounds and result.bounds[0] < result.bounds[1]:
            bounds = self._format_ends(result.bounds, result) + format_effect_unit(self.outcome)
            interval = result.bounds_interval and f" (95% CI {self._format_ends(result.bounds_interval, result)})"
            yield f"Lee bounds: {bounds}{interval or ''}."
        if (cluster := self.columns.units.cluster) is None or not self._is_primary:
            return
        analyzed_count = sum(result.cluster_counts.values())
        if lost_count := np.unique(cluster[self.columns.expected_count > 0]).size - analyzed_count:
            lost_clusters = format_count(lost_count, "cluster")
            yield f"{lost_clusters} gave no outcome at all, so the result rests on {analyzed_count:,}."
