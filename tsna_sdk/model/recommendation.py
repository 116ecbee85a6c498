"""The result of a trial's analysis. Its text is ASCII, so that printing works in any terminal."""

from typing import Literal

from tsna_sdk.model import formatting, html
from tsna_sdk.model.formatting import (
    format_estimate,
    format_interval,
    format_labeled_p_value,
    format_number,
    format_probability,
)
from tsna_sdk.model.records import Frozen, Readable

MIN_CLEAR_CONFIDENCE = 0.9
Doubt = Literal["attrition", "heavy_tails"]
AdjustmentMethod = Literal["dunnett", "sequential", "always_valid"]


class FittedModel(Frozen):
    """The regression behind a result, as it was fitted.

    Attributes:
        blocks: The factors whose combinations have fixed effects: `period`, `site`, `stratum`, or the allocation
            `probability` in place of the stratum.
        strata_omitted_for: Why the strata have no fixed effects, if they have none: `cluster_sizes` that differ within
            small strata, or the `sparsity` of strata that mostly have one arm.
        uncompared_count: The subjects or clusters whose block has no other arm.
        covariates: The baselines that the effect is adjusted for.
        omitted_covariates: The other baselines, for which there are too few units or which add no information.
        imputed_covariates: The covariates whose missing values were replaced by their mean.
        missing_indicators: Those of them that also have an indicator for a missing value.
        slopes: `separate` for each arm (Lin 2013) or `common`, if there are covariates.
        clustered_by: `cluster` or `stratum` if the standard errors are CR2, and None if they are HC2.
        has_small_blocks: Whether an arm averages under 10 subjects in a block, where HC2 can be too small. Intervals
            then use CR2, with each subject as its own cluster.
        agresti_caffo: Whether a yes-or-no outcome's interval has Agresti and Caffo's correction for small counts.
        adjustment: What the intervals and p-values allow for: several treatments (`dunnett`), planned interim analyses
            as well (`sequential`), any number of looks (`always_valid`), or nothing.
        critical_z: The normal quantiles for an interval's lower and upper ends, which are 1.96 with no adjustment. Each
            interval takes the t quantiles that have the same tail probabilities.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40, method="balanced"))
        >>> trial.record_many({row.subject: int(row.subject) for row in trial.allocate_roster(range(40))})
        >>> round(trial.estimate().model.critical_z[0], 2)
        1.96
    """

    blocks: tuple[str, ...] = ()
    strata_omitted_for: Literal["cluster_sizes", "sparsity"] | None = None
    uncompared_count: int = 0
    covariates: tuple[str, ...] = ()
    omitted_covariates: tuple[str, ...] = ()
    imputed_covariates: tuple[str, ...] = ()
    missing_indicators: tuple[str, ...] = ()
    slopes: Literal["separate", "common"] | None = None
    clustered_by: Literal["cluster", "stratum"] | None = None
    has_small_blocks: bool = False
    agresti_caffo: bool = False
    adjustment: AdjustmentMethod | None = None
    critical_z: tuple[float, float] | None = None


class Comparison(Readable):
    """One treatment against the control. What the data cannot give is None.

    Attributes:
        effect: The treatment's outcome minus the control's, as the regression estimates it.
        standard_error: Its standard error.
        degrees_of_freedom: Bell and McCaffrey's, for that standard error.
        interval: Its 95% confidence interval, adjusted for the other treatments and for any interim analyses.
        p_value: Two-sided, for no effect, with the same adjustment. It is below 0.05 just when `interval` excludes 0.
        adjusted_p_value: In a family of several outcomes, the p-value adjusted for all of them (Holm).
        plain_p_value: The p-value with no adjustment.

    Example:
        >>> trial = Experiment.create("star.tsna", Design(budget=60, treatment=["small", "aide"], method="balanced"))
        >>> trial.record_many({row.subject: int(row.subject) for row in trial.allocate_roster(range(60))})
        >>> list(trial.estimate().comparisons)
        ['small', 'aide']
    """

    effect: float | None
    standard_error: float | None = None
    degrees_of_freedom: float | None = None
    interval: tuple[float, float] | None = None
    p_value: float | None = None
    adjusted_p_value: float | None = None
    plain_p_value: float | None = None

    @property
    def precision(self) -> float | None:
        """The error that the effect and its interval are rounded by."""
        return _get_precision(self.standard_error, self.interval)

    @property
    def interval_text(self) -> str:
        """The interval, rounded."""
        return format_interval(self.interval, self.precision) if self.interval else "-"

    @property
    def p_value_text(self) -> str:
        """The p-value, and any that is adjusted for the other outcomes, each with its label."""
        if self.adjusted_p_value is None:
            return format_labeled_p_value(self.p_value)
        adjusted_text = format_labeled_p_value(self.adjusted_p_value, "Holm-adjusted p")
        return f"{format_labeled_p_value(self.p_value)}, {adjusted_text}"

    def __str__(self) -> str:
        if self.effect is None:
            return "no outcomes to compare"
        effect_text = format_estimate(self.effect, self.precision)
        if not self.interval:
            return f"{effect_text}, with no confidence interval"
        return f"{effect_text} ({self.interval_text}), {self.p_value_text}"


def format_ratio(ratio: Comparison) -> str:
    """Return a ratio with its interval, whose ends get more digits where they would round to 1 and hide their side."""
    interval_text = "unbounded interval" if ratio.p_value is not None else "no interval"
    if ratio.interval:
        one = format_estimate(1, ratio.precision)
        interval_text = " to ".join(
            format_estimate(end, 10 * abs(end - 1) if format_estimate(end, ratio.precision) == one else ratio.precision)
            for end in ratio.interval
        )
    return f"{format_estimate(ratio.effect, ratio.precision)} ({interval_text})"


class TakeUp(Readable):
    """The take-up in each arm, and the complier average causal effects.

    Attributes:
        shares: By arm, the share who received one, among those for whom that is known.
        effects: By treatment, its effect on those who received it only because they were allocated to it. The interval
            is Anderson and Rubin's. It is None where it is unbounded, because the allocation barely changed take-up.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40, take_up="redeemed", method="balanced"))
        >>> for row in trial.allocate_roster(range(40)):
        ...     _ = trial.record(row.subject, {"outcome": int(row.subject), "redeemed": row.arm == "treatment"})
        >>> trial.estimate().take_up.shares
        {'treatment': 1.0, 'control': 0.0}
    """

    shares: dict[str, float | None]
    effects: dict[str, Comparison]

    def why_no_effect(self, treatment: str) -> str | None:
        """Say why a treatment's effect on those who took it up has no interval.

        Args:
            treatment: The treatment's name.

        Returns:
            The reason, or None if it has an interval.

        Example:
            >>> trial = Experiment.create("t.tsna", Design(budget=40, outcome=["income", "came"], take_up="came"))
            >>> _ = trial.allocate_roster(range(10)), trial.record_many({n: n for n in range(10)})
            >>> trial.estimate().take_up.why_no_effect("treatment")
            'take-up is not recorded in treatment or control'
        """
        if self.effects[treatment].interval:
            return None
        *_, control = self.shares
        if unrecorded_arms := [arm for arm in (treatment, control) if self.shares[arm] is None]:
            return f"take-up is not recorded in {formatting.join_words(unrecorded_arms, 'or')}"
        return "take-up differs too little between the arms, so the confidence interval is unbounded"

    def __str__(self) -> str:
        if all(share is None for share in self.shares.values()):
            return "Take-up is not recorded yet."
        shares = ", ".join(f"{arm} {'-' if share is None else f'{share:.0%}'}" for arm, share in self.shares.items())
        lines = [f"Take-up: {shares}"]
        for arm, comparison in self.effects.items():
            lines.append(f"Complier average causal effect of {arm}: {self.why_no_effect(arm) or comparison}")
        return "\n".join(lines)


def _get_precision(standard_error: float | None, interval: tuple[float, float] | None) -> float | None:
    """Return `standard_error` or, if it is 0 or None, a quarter of the width of `interval`."""
    if standard_error or not interval:
        return standard_error
    return (interval[1] - interval[0]) / 4


class Recommendation(Readable):
    """The arm to choose. Whatever the data cannot give is None, and `notes` says why.

    Attributes:
        arm: The name of the arm to choose.
        effect: The best treatment's outcome minus the control's, as the regression estimates it.
        standard_error: The effect's standard error.
        degrees_of_freedom: Those of the t distribution behind the interval.
        interval: The effect's 95% confidence interval.
        probability_best: The confidence that the choice is right. A result with a doubt has none.
        means: Each arm's plain mean, by name.
        sentence: The choice, in words.
        notes: What else a reader should know.
        bounds: The lowest and highest effect that unequal attrition could hide (Lee bounds), if outcomes are missing.
            An interim result has them only if the arms' losses clearly differ.
        doubts: Why the interval cannot be trusted, if so: `attrition`, `heavy_tails` or both.
        treatment: The best treatment, which the effect is of.
        comparisons: Each treatment against the control, by name.
        take_up: Who received a treatment and its effect on them, if the design names `take_up`.
        counts: The outcomes that were analyzed, by arm.
        cluster_counts: In a clustered trial, the clusters that they come from, by arm.
        bias_adjusted_effect: The effect adjusted for picking the best of several treatments or, with two arms, for
            early stopping. It is None where neither applies.
        bounds_interval: The 95% confidence interval that covers both `bounds`.
        model: The regression as it was fitted. A result that earlier rules issued has none, and no counts.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40, method="balanced"))
        >>> wave = trial.allocate_roster(range(40))
        >>> trial.record_many({row.subject: int(row.subject) + 50 * (row.arm == "control") for row in wave})
        >>> trial.status().recommendation.arm
        'control'
    """

    arm: str | None
    effect: float | None
    standard_error: float | None
    degrees_of_freedom: float | None
    interval: tuple[float, float] | None
    probability_best: float | None
    means: dict[str, float | None]
    sentence: str
    notes: tuple[str, ...]
    bounds: tuple[float, float] | None = None
    doubts: tuple[Doubt, ...] = ()
    treatment: str | None = None
    comparisons: dict[str, Comparison] = {}
    take_up: TakeUp | None = None
    counts: dict[str, int] = {}
    cluster_counts: dict[str, int] = {}
    bias_adjusted_effect: float | None = None
    bounds_interval: tuple[float, float] | None = None
    model: FittedModel | None = None

    @property
    def p_value(self) -> float | None:
        """The effect's p-value, which is below 0.05 exactly when `interval` excludes 0."""
        comparison = self.comparisons.get(str(self.treatment))
        return comparison.p_value if comparison else None

    @property
    def precision(self) -> float | None:
        """The error that the effect and its interval are rounded by."""
        return _get_precision(self.standard_error, self.interval)

    @property
    def interval_name(self) -> str:
        """The interval's label. A result with `doubts` claims no confidence level."""
        return "unreliable interval" if self.doubts else "95% confidence interval"

    @property
    def short_interval_name(self) -> str:
        """The interval's label where space is short."""
        return "unreliable interval" if self.doubts else "95% CI"

    @property
    def effect_text(self) -> str:
        """The effect with its standard error and interval, rounded, or "" if there is no effect."""
        if self.effect is None:
            return ""
        text = f"Effect ({self.treatment} minus {list(self.means)[-1]}): {format_estimate(self.effect, self.precision)}"
        if self.interval:
            text += f", standard error {format_estimate(self.standard_error, self.precision)}"
            text += f", {self.short_interval_name} {format_interval(self.interval, self.precision)}"
        return text

    @property
    def counts_text(self) -> str:
        """Each arm's count of outcomes, and of clusters where there are any."""
        return ", ".join(
            f"{arm} {count:,}"
            + (f" in {formatting.format_count(self.cluster_counts[arm], 'cluster')}" if self.cluster_counts else "")
            for arm, count in self.counts.items()
        )

    @property
    def estimate_lines(self) -> list[str]:
        """The effect with its standard error, interval and p-value, and then the count in each arm."""
        if self.effect is None:
            return []
        effect_line = self.effect_text
        if self.p_value is not None:
            effect_line += f", {self.comparisons[str(self.treatment)].p_value_text}"
        return [effect_line, f"Analyzed: {self.counts_text}"] if self.counts else [effect_line]

    @property
    def headline(self) -> list[str]:
        """The choice, the effect, the counts and the confidence, as rounded lines."""
        lines = [self.sentence, *self.estimate_lines]
        return [*lines, self.confidence_text] if self.confidence_text else lines

    @property
    def confidence_text(self) -> str:
        """The confidence in the choice, with the threshold if it falls short. It is empty without a confidence."""
        if self.probability_best is None or not self.precision:
            return ""
        claim = (
            f"{self.arm} is the best of all {len(self.means)} arms" if len(self.means) > 2 else "this choice is right"
        )
        text = f"Confidence that {claim}: {format_probability(self.probability_best)}"
        is_clear = self.probability_best >= MIN_CLEAR_CONFIDENCE
        return text if is_clear else f"{text}, short of the {MIN_CLEAR_CONFIDENCE:.0%} for a clear choice"

    def _repr_html_(self) -> str:
        rows = [
            (
                name,
                format_number(self.means[name]),
                format_estimate(comparison.effect, comparison.precision),
                comparison.interval_text,
                formatting.format_p_value(comparison.p_value),
            )
            for name, comparison in self.comparisons.items()
        ]
        rows += [
            (name, format_number(mean), "", "", "") for name, mean in self.means.items() if name not in self.comparisons
        ]
        take_up = str(self.take_up).splitlines() if self.take_up else []
        return html.render_block(
            self.headline,
            ("Arm", "Unadjusted mean", "Effect", self.short_interval_name, "p"),
            rows,
            [*take_up, *self.notes],
        )

    def __str__(self) -> str:
        means = ", ".join(f"{arm} {format_number(mean)}" for arm, mean in self.means.items())
        lines = [*self.headline, *([f"Unadjusted means: {means}"] if means else [])]
        if len(self.comparisons) > 1:
            lines.append(f"Against {list(self.means)[-1]}, each with its {self.interval_name}:")
            lines += [f"  {name}: {comparison}" for name, comparison in self.comparisons.items()]
        if self.take_up:
            lines.append(str(self.take_up))
        return "\n".join([*lines, *self.notes])


def build_placeholder_recommendation(sentence: str) -> Recommendation:
    """Return a result that has only `sentence`. It is not validated, since that would slow every command's start."""
    return Recommendation.model_construct(
        arm=None,
        effect=None,
        standard_error=None,
        degrees_of_freedom=None,
        interval=None,
        probability_best=None,
        means={},
        sentence=sentence,
        notes=(),
    )
