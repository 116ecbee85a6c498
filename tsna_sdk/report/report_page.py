"""Renders the report's page, for a trial or for an analysis by itself."""

from base64 import b64encode
from collections.abc import Mapping
from typing import Any, NamedTuple

from tsna_sdk.model.analysis import Analysis
from tsna_sdk.model.display.analysis import build_tables, list_conclusions
from tsna_sdk.model.display.sample import build_balance_table
from tsna_sdk.report.plotting import Plot
from tsna_sdk.report.rendering import render_template
from tsna_sdk.report.statistical_methods import list_fitted_methods, list_planned_methods
lazy from tsna_sdk.report import checklist
lazy from tsna_sdk.report.findings import Findings
lazy from tsna_sdk.report.registration import list_description_items


class Image(NamedTuple):
    """A figure as a data URL, which keeps the page in one file."""

    url: str
    caption: str

    @classmethod
    def from_svg(cls, plot: Plot, svg: bytes) -> Image:
        return cls(f"data:image/svg+xml;base64,{b64encode(svg).decode()}", plot.caption)


def _collect_results(analysis: Analysis, images: Mapping[str, Image]) -> dict[str, Any]:
    return {
        "analysis": analysis,
        "result": analysis.recommendation,
        "conclusions": list_conclusions(analysis),
        "tables": build_tables(analysis),
        "images": images,
        "statistical_methods": list_fitted_methods(analysis),
    }


def render_analysis_page(analysis: Analysis, images: Mapping[str, Image]) -> str:
    return render_template("analysis.html", design=analysis.design, **_collect_results(analysis, images))


def render_trial_page(
    findings: Findings, images: Mapping[str, Image], name: str, details: bool, is_open_report: bool = False
) -> str:
    """Return the report of the trial whose file is `name`. Unless it shows results, it gets no outcome's value."""
    design = findings.design
    if findings.analysis and findings.shows_results:
        results = _collect_results(findings.analysis, images)
    else:
        balance = build_balance_table(findings.analysis) if findings.analysis else findings.pooled_baselines
        tables = {"balance": balance} if balance and balance.rows else {}
        results = {"analysis": None, "result": None, "tables": tables}
        results["statistical_methods"] = list_planned_methods(design, findings.exploratory_subgroups)
    study_items = list_description_items(design, findings.description, all_sections=True)
    return render_template(
        "report.html",
        name=name,
        details=details,
        is_open_report=is_open_report,
        study=[item for item in study_items if item.value],
        checklist=checklist.list_items(findings, results["tables"]),
        **vars(findings) | results,
    )
