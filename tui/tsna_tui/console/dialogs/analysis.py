"""The dialog that writes a trial's analysis for a manuscript."""

from pathlib import Path

from tsna_sdk import Experiment, Status
from tsna_tui.actions import ActionResult
from tsna_tui.actions.analysis import analyze_trial
from tsna_tui.console.dialogs.factories import create_action_dialog, resolve_path
from tsna_tui.console.dialogs.forms import ActionDialog, Row
from tsna_tui.console.dialogs.trial import INTERIM_VIEW_COST, create_interim_row
from tsna_tui.console.session import Session
from tsna_tui.console.widgets.controls import TextField
from tsna_tui.parsing import parse_count


def create_analysis_dialog(session: Session, status: Status) -> ActionDialog:
    """Create the dialog, which asks for consent to an interim view until the trial has finished."""

    def write_analysis(trial: Experiment, name: str, permutations: str, interim: bool = False) -> ActionResult[Path]:
        output_directory, count = resolve_path(trial, name), parse_count(permutations or "0", "Permutations")
        return ActionResult(output_directory, analyze_trial(trial, output_directory, count, interim).message)

    rows = {
        "name": Row("New directory", TextField(f"{session.trial.path.stem}-results")),
        "permutations": Row("Permutations", TextField(placeholder="for randomization p-values, as in 10000")),
    }
    intro = "The report, tables for LaTeX and Word, figures, the data, and scripts for R and Stata."
    if not status.recommendation:
        rows["interim"] = create_interim_row()
        intro = f"{INTERIM_VIEW_COST}\n\n{intro}"
    return create_action_dialog(session, "Write tables and figures", intro, rows, write_analysis)
