"""The action that runs a planned interim analysis and writes its reports."""

from pathlib import Path

import tsna_sdk
from tsna_sdk import Experiment
from tsna_tui.actions import ActionResult
lazy from tsna_sdk import InterimAnalysisRun


def run_planned_analysis(
    trial: Experiment, output_directory: Path, rewrite: bool, key: bool
) -> ActionResult[InterimAnalysisRun | None]:
    """Run the analysis that is due, unless `rewrite`, and write the latest one's reports to a new directory."""
    analysis = tsna_sdk.report.write_interim_reports(trial, output_directory, rewrite=rewrite, key=key)
    opening = f"Ran planned interim analysis {analysis.look}, at {analysis.information:.0%}. " if analysis else ""
    closed_files = "closed.html and key.txt" if key else "closed.html"
    message = (
        f"{opening}Wrote {output_directory}. Send {closed_files} to the monitoring committee, unread. open.html pools "
        "the arms, and anyone may read it."
    )
    return ActionResult(analysis, message)
