"""A result as lines and charts, in one unit throughout: the outcome's own, or percentage points."""

from collections.abc import Mapping

from rich.text import Text

from tsna_sdk import Comparison, Design, Outcome, Recommendation
from tsna_sdk.model.formatting import (
    format_count,
    format_estimate,
    format_interval,
    format_list,
    format_number,
    join_words,
)
from tsna_tui.charts import Scale, draw_axis, draw_interval
from tsna_tui.console.variables import get_label
from tsna_tui.console.widgets.controls import format_arm_label, get_arm_color, get_arm_marker, truncate_middle
from tsna_tui.console.widgets.text_layout import wrap_text

HARM_MARK = Text(" HARM ", "bold #ffffff on #c01c28")


def get_effect_unit(outcome: Outcome) -> str:
    return outcome.model.effect_unit or outcome.unit or ""


def format_scaled(outcome: Outcome, value: float | None, comparison: Comparison) -> str:
    """Format an effect or a standard error in the unit of the effects on `outcome`, rounded like `comparison`."""
    scale = outcome.model.effect_scale
    return format_estimate(None if value is None else scale * value, scale * (comparison.precision or 0))


def format_scaled_interval(outcome: Outcome, comparison: Comparison) -> str:
    if not comparison.interval:
        return "-"
    scale, (low, high) = outcome.model.effect_scale, comparison.interval
    return format_interval((scale * low, scale * high), scale * (comparison.precision or 0))


def format_arm_summary(design: Design, outcome: Outcome, result: Recommendation, arm: str) -> str:
    """Format the unadjusted result of `arm` with its count, as in `5/42 (12%)` or `412.5 (n = 96)`."""
    mean, count = result.means[arm], result.counts.get(arm)
    if mean is None:
        return "no outcomes"
    mean_text = f"{mean:.0%}" if outcome.model.is_proportion else format_number(mean)
    if count is None:
        return mean_text
    if design.compares_rates(outcome):
        return f"{round(mean * count):,}/{count:,} ({mean_text})"
    cluster_text = f" in {format_count(result.cluster_counts[arm], 'cluster')}" if result.cluster_counts else ""
    return f"{mean_text} (n = {count:,}{cluster_text})"


def format_verdict(result: Recommendation) -> Text:
    """Format the final result's sentence, with the choice highlighted."""
    choice = f"Choose {result.arm}:"
    if not result.sentence.startswith(choice):
        return Text(result.sentence, "bold")
    return Text.assemble((f" {choice} ", "bold reverse"), (result.sentence.removeprefix(choice), "bold"))


def format_estimate_lines(design: Design, result: Recommendation, width: int) -> list[Text]:
    """Format the best treatment's and the control's results, and the effect with its uncertainty."""
    outcome, treatment = design.primary, result.treatment or design.arms[0]
    if result.effect is None:
        return []
    # A result that earlier rules issued may have no comparisons.
    comparison = result.comparisons.get(treatment) or Comparison(
        effect=result.effect, standard_error=result.standard_error, interval=result.interval
    )
    measure = "rate" if outcome.model.is_proportion else f"mean {get_label(outcome)}"
    if outcome.horizon_days:
        measure = f"mean event-free days of the first {format_number(outcome.horizon_days)}"
    summaries = [format_arm_summary(design, outcome, result, arm) for arm in (treatment, design.control)]
    effect_text = f"{format_scaled(outcome, comparison.effect, comparison)} {get_effect_unit(outcome)}".strip()
    parts = []
    if comparison.interval:
        parts.append(f"{result.short_interval_name} {format_scaled_interval(outcome, comparison)}")
        parts.append(f"standard error {format_scaled(outcome, comparison.standard_error, comparison)}")
    if comparison.p_value is not None:
        parts.append(comparison.p_value_text)
    # A private-use character stands in for the spaces at which a line must not break.
    details = "".join(f", {part}".replace(" ", "\ue000").replace("\ue000", " ", 1) for part in parts)
    label = f"Effect, adjusted for {adjustments}: " if (adjustments := _list_adjustments(result)) else "Effect: "
    effect_lines = wrap_text(Text.assemble(label, (effect_text, "bold"), details), width)
    for line in effect_lines:
        line.plain = line.plain.replace("\ue000", " ")
    heading = f"{'Unadjusted' if adjustments else 'Observed'} {measure}"
    arms_text = f"{heading}: {treatment} {summaries[0]}, {design.control} {summaries[1]}"
    if design.compares_rates(outcome):
        arms_text = f"{heading}, {treatment} against {design.control}: {' against '.join(summaries)}"
    return [*effect_lines, *wrap_text(_describe_widening(result), width), *wrap_text(arms_text, width)]


def _list_adjustments(result: Recommendation) -> str:
    """List the blocks and covariates by which the effect can differ from the difference of the arms' means."""
    terms = (*result.model.blocks, *result.model.covariates) if result.model else ()
    return format_list(("stage" if term == "period" else term for term in terms), 3)


def _describe_widening(result: Recommendation) -> str:
    """Say why the interval is wider than the standard error implies, or return "" if it is not adjusted."""
    adjustment = result.model.adjustment if result.model and result.interval else None
    causes = [f"comparing {len(result.comparisons)} treatments"] if len(result.comparisons) > 1 else []
    if adjustment in ("sequential", "always_valid"):
        causes.append("interim analyses")
    return f"The CI and p allow for {join_words(causes)}." if adjustment and causes else ""


def draw_forest_plot(design: Design, comparisons: Mapping[str, Comparison], width: int) -> list[Text]:
    """Draw each treatment's effect and interval on one axis, against zero and any margin."""
    scale_factor = design.primary.model.effect_scale
    thresholds = {name: design.margins[design.arms.index(name)] * design.direction for name in comparisons}
    values = [0.0, *thresholds.values()]
    values += [end for item in comparisons.values() for end in item.interval or [item.effect or 0.0]]
    padding = 0.08 * (max(values) - min(values)) or 1 / scale_factor
    labels = {name: format_arm_label(design.arms, name, width // 4) for name in comparisons}
    indent = max(label.cell_len for label in labels.values()) + 1
    scale = Scale(min(values) - padding, max(values) + padding, width - indent)
    lines = []
    for name, comparison in comparisons.items():
        labels[name].align("left", indent)
        marker, color = get_arm_marker(design.arms, name), get_arm_color(design.arms, name)
        rules = {thresholds[name]: "╎"} | {0.0: "┃"}
        plot = draw_interval(scale, comparison.effect, comparison.interval, marker, color, rules)
        lines.append(Text.assemble(labels[name], plot))
    treatment_name = next(iter(comparisons)) if len(design.arms) == 2 else "the treatment"
    left_name, right_name = (
        truncate_middle(name, scale.width // 2 - 12) for name in (design.control, treatment_name)[:: design.direction]
    )
    # Each caption stays on its own side of zero, and is left out if it does not fit there.
    zero_column, left_caption, right_caption = scale.get_column(0), f"◂ favors {left_name} ", f" favors {right_name} ▸"
    captions = (left_caption if len(left_caption) <= zero_column else "").rjust(zero_column + 1)
    captions += right_caption if zero_column + len(right_caption) < scale.width else ""
    legend = [Text("╎ marks the margin", "dim")] if any(thresholds.values()) else []
    axis = draw_axis(Scale(scale_factor * scale.low, scale_factor * scale.high, scale.width))
    return [*lines, *(Text(" " * indent) + line for line in (*axis, Text(captions, "dim"), *legend))]


def is_harmful(outcome: Outcome, comparison: Comparison) -> bool:
    """Return whether the whole confidence interval lies on the side that the goal of `outcome` calls worse."""
    return comparison.interval is not None and all(outcome.direction * end < 0 for end in comparison.interval)


def format_harm_warning(design: Design, results: Mapping[str, Recommendation], chosen_arm: str | None) -> Text:
    """Name the secondary outcomes in `results` that a treatment makes worse, or return no text."""
    harms = []
    for outcome in design.other_outcomes:
        comparisons = results[outcome.name].comparisons if outcome.name in results else {}
        for treatment, comparison in comparisons.items():
            if outcome.name != design.take_up and is_harmful(outcome, comparison):
                role = "" if not chosen_arm else " (chosen)" if treatment == chosen_arm else " (not chosen)"
                size = f"{format_scaled(outcome, abs(comparison.effect or 0), comparison)} {get_effect_unit(outcome)}"
                harms.append(
                    (treatment != chosen_arm, f"{treatment}{role} worsens {get_label(outcome)} by {size.strip()}")
                )
    if not harms:
        return Text()
    return Text.assemble(HARM_MARK, f" {format_list((text for _, text in sorted(harms)), 3)}.")
