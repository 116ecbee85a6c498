"""The action that analyzes a trial."""

from pathlib import Path

import tsna_sdk
from tsna_sdk import Experiment, Remedy, WrongStage
from tsna_tui.actions import ActionResult
lazy from tsna_sdk import Analysis


def analyze_trial(
    trial: Experiment, output_directory: Path | None, permutations: int, interim: bool = False
) -> ActionResult[Analysis]:
    """Analyze the trial, and write its files if there is an `output_directory`. An interim view must be asked for."""
    status = trial.status()
    if not (status.recommendation or interim or status.site or status.blinded):
        raise WrongStage(
            "The trial has not finished. An interim view is logged, and can widen the final intervals. To go on, use ",
            Remedy(None, {"interim": True}),
            ".",
        )
    if output_directory is None:
        analysis = trial.analyze(permutations=permutations)
        return ActionResult(analysis, str(analysis))
    analysis = tsna_sdk.report.write_analysis(trial, output_directory, permutations=permutations)
    return ActionResult(analysis, f"Wrote {output_directory}.")
