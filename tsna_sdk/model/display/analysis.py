"""Presents a whole analysis: its tables, and its conclusions in words."""

from typing import TYPE_CHECKING

from tsna_sdk.model.display import effects, sample, survival
from tsna_sdk.model.display.rendering import escape_html, render_html, render_text, wrap_text
from tsna_sdk.model.display.table import Table

if TYPE_CHECKING:
    from tsna_sdk.model.analysis import Analysis

_BUILDERS = {
    "effects": effects.build_effects_table,
    "survival": survival.build_survival_table,
    "factorial": effects.build_factorial_table,
    "contrasts": effects.build_contrasts_table,
    "take_up": effects.build_take_up_table,
    "subgroups": effects.build_subgroups_table,
    "outcomes": sample.build_outcomes_table,
    "balance": sample.build_balance_table,
    "attrition": sample.build_attrition_table,
    "sensitivity": effects.build_sensitivity_table,
}


def build_tables(analysis: Analysis) -> dict[str, Table]:
    """Return the tables that have rows, by name."""
    return {name: table for name, build_table in _BUILDERS.items() if (table := build_table(analysis)).rows}


def list_conclusions(analysis: Analysis) -> list[str]:
    """List what a reader should know besides the tables and the recommendation."""
    primary_name, result = analysis.design.primary.name, analysis.recommendation
    subgroup_sentences = [item.sentence for item in analysis.subgroups if item.outcome == primary_name]
    return [*result.notes, *subgroup_sentences, *analysis.notes]


def _format_headline(analysis: Analysis) -> str:
    return ("" if analysis.is_final else "Interim: ") + analysis.recommendation.sentence


def render_analysis_text(analysis: Analysis) -> str:
    """Return the tables and then the conclusions, which a terminal leaves in view."""
    conclusions = map(wrap_text, [_format_headline(analysis), *list_conclusions(analysis)])
    return "\n\n".join([*map(render_text, build_tables(analysis).values()), "\n".join(conclusions)])


def render_analysis_html(analysis: Analysis) -> str:
    """Return the conclusions and the tables. The class stops Jupyter from reading dollar signs as mathematics."""
    parts = [f"<p>{escape_html(text)}</p>" for text in (_format_headline(analysis), *list_conclusions(analysis))]
    parts += [f"<h4>{escape_html(table.title)}</h4>{render_html(table)}" for table in build_tables(analysis).values()]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
