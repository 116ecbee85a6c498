"""The tables of the Result tab. Each function returns no lines if it has nothing to show."""

from collections.abc import Iterable, Sequence

from rich.text import Text

from tsna_sdk import Analysis, Comparison, Design, Outcome, Recommendation
from tsna_sdk.model.formatting import format_labeled_p_value, format_number, format_p_value
from tsna_tui.console.result_text import (
    HARM_MARK,
    format_arm_summary,
    format_scaled,
    format_scaled_interval,
    get_effect_unit,
    is_harmful,
)
from tsna_tui.console.variables import get_label
from tsna_tui.console.widgets.controls import format_arm_label
from tsna_tui.console.widgets.text_layout import Cell, format_table, wrap_text

MIN_WIDTH_WITH_SUMMARIES = 120
_ESTIMATE_HEADINGS = ("Effect", "SE", "95% CI", "p")


def _format_estimate_cells(outcome: Outcome, comparison: Comparison) -> list[Cell]:
    return [
        Text(format_scaled(outcome, comparison.effect, comparison), "bold"),
        format_scaled(outcome, comparison.standard_error, comparison),
        format_scaled_interval(outcome, comparison),
        format_p_value(comparison.p_value),
    ]


def _format_estimates(
    outcome: Outcome, headings: Sequence[str], rows: Iterable[tuple[Sequence[Cell], Comparison]], width: int
) -> list[Text]:
    """Format each row's labels, which `headings` name, and its estimate."""
    cells = [[*labels, *_format_estimate_cells(outcome, comparison)] for labels, comparison in rows]
    return format_table((*headings, *_ESTIMATE_HEADINGS), cells, width, range(len(headings))) if cells else []


def format_arms_table(design: Design, result: Recommendation, width: int) -> list[Text]:
    """Format each arm's count and result and, for a treatment, its effect against the control."""
    outcome, rows = design.primary, []
    is_rate = design.compares_rates(outcome)
    for name, mean in result.means.items():
        cells: list[Cell] = [format_arm_label(design.arms, name)]
        if is_rate:
            cells.append(format_arm_summary(design, outcome, result, name))
        else:
            cells += [f"{counts.get(name, 0):,}" for counts in (result.cluster_counts, result.counts) if counts]
            cells.append(f"{mean:.0%}" if outcome.model.is_proportion and mean is not None else format_number(mean))
        comparison = result.comparisons.get(name)
        rows.append(cells + (_format_estimate_cells(outcome, comparison) if comparison else [""] * 4))
    count_headings = [*(["Clusters"] if result.cluster_counts else []), *(["n"] if result.counts else [])]
    return format_table(("", *(["Yes"] if is_rate else [*count_headings, "Mean"]), *_ESTIMATE_HEADINGS), rows, width)


def format_secondary_table(analysis: Analysis, width: int) -> list[Text]:
    """Format each treatment's effect on each secondary outcome, with any harm marked."""
    design, is_wide = analysis.design, width >= MIN_WIDTH_WITH_SUMMARIES
    has_several_treatments = len(design.arms) > 2
    rows, summaries, notes = [], [], []
    for summary in analysis.outcomes[1:]:
        outcome, result = summary.outcome, summary.result
        if outcome.name == design.take_up:
            continue
        unit = "pp" if outcome.model.is_proportion else outcome.model.effect_unit or outcome.unit
        if outcome.model.is_proportion:
            notes.append("pp: percentage points.")
        if result.doubts:
            notes.append(f"The interval for {get_label(outcome)} is unreliable.")
        for treatment, comparison in result.comparisons.items():
            effect, error, interval, p_value = _format_estimate_cells(outcome, comparison)
            arm_texts = (format_arm_summary(design, outcome, result, arm) for arm in (treatment, design.control))
            arms_text = " against ".join(arm_texts)
            summaries.append(arms_text if outcome.model.is_proportion and not is_wide else "")
            rows.append([
                get_label(outcome) + (f" ({unit})" if unit else ""),
                *([format_arm_label(design.arms, treatment)] if has_several_treatments else []),
                *([arms_text, effect, error] if is_wide else [effect]),
                interval,
                p_value,
                format_p_value(comparison.adjusted_p_value),
                HARM_MARK if is_harmful(outcome, comparison) else "",
            ])  # fmt: skip
    if not rows:
        return []
    estimate_headings = (
        [f"{'Treatment' if has_several_treatments else design.arms[0]} against {design.control}", "Effect", "SE"]
        if is_wide
        else ["Effect"]
    )
    headings = ("", *([""] if has_several_treatments else []), *estimate_headings, "95% CI", "p", "Holm p", "")
    heading, *lines = format_table(headings, rows, width, range(1 + has_several_treatments))
    table = [heading]
    for line, arms_text in zip(lines, summaries, strict=True):
        table += [line, Text(f"  {arms_text}")] if arms_text else [line]
    return table + wrap_text(" ".join(dict.fromkeys(notes)), width, "dim")


def format_take_up_table(design: Design, result: Recommendation, width: int) -> list[Text]:
    """Format each arm's take-up, and each treatment's complier average causal effect."""
    if not (take_up := result.take_up):
        return []
    reasons = {name: take_up.why_no_effect(name) for name in take_up.effects}
    rows = (([name], comparison) for name, comparison in take_up.effects.items() if not reasons[name])
    return [
        *wrap_text(str(take_up).splitlines()[0], width),
        *_format_estimates(design.primary, ["Complier average causal effect"], rows, width),
        *wrap_text("\n".join(f"{name}: {reason}." for name, reason in reasons.items() if reason), width),
    ]


def format_factorial_table(analysis: Analysis, width: int) -> list[Text]:
    """Format the main effects and the interactions on the primary outcome."""
    outcome = analysis.design.primary
    rows = (
        ([label, estimate.contrast], estimate)
        for estimate in analysis.select_estimates(outcome.name)
        if (label := {"main_effect": "Main", "interaction": "Interaction"}.get(estimate.estimand))
    )
    return _format_estimates(outcome, ["", ""], rows, width)


def format_subgroup_tables(analysis: Analysis, width: int) -> list[Text]:
    """Format the primary effects by each declared subgroup variable, with its interaction test."""
    design, lines = analysis.design, []
    for subgroups in analysis.subgroups:
        if subgroups.outcome != design.primary.name or subgroups.variable not in design.subgroups:
            continue
        has_several_treatments = len(design.arms) > 2
        rows = (
            ([str(estimate.subgroup_level), *([str(estimate.treatment)] if has_several_treatments else [])], estimate)
            for estimate in analysis.select_estimates(design.primary.name, "itt", subgroups.variable)
        )
        test_text = f"Interaction {format_labeled_p_value(subgroups.p_value)}."
        if subgroups.is_exploratory:
            test_text = f"Exploratory. {test_text}"
        headings = [subgroups.variable, ""] if has_several_treatments else [subgroups.variable]
        lines += _format_estimates(design.primary, headings, rows, width)
        # The sentence can recommend an arm, which an interim analysis must not.
        lines += wrap_text(subgroups.sentence if analysis.is_final else test_text, width, "dim")
    return lines


def format_unit_suffix(outcome: Outcome) -> str:
    return f", in {unit}" if (unit := get_effect_unit(outcome)) else ""
