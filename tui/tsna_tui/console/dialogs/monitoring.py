"""The dialog that runs a planned interim analysis, or writes its reports again."""

from typing import Any

from tsna_sdk import Experiment, Status
from tsna_tui.actions import ActionResult
from tsna_tui.actions.monitoring import run_planned_analysis
from tsna_tui.console.dialogs.factories import create_action_dialog, resolve_path
from tsna_tui.console.dialogs.forms import ActionDialog, Row
from tsna_tui.console.session import Session
from tsna_tui.console.widgets.controls import TextField, create_yes_no_choice

_KEY_HINTS = {False: "The arms stay coded", True: "Adds key.txt, which decodes the arms. It is logged"}


def create_monitoring_dialog(session: Session, status: Status) -> ActionDialog:
    """Create the dialog for the analysis that is due or, if none is, for the latest one."""
    progress = status.monitoring
    assert progress
    rewrite = not progress.is_due

    def write_reports(trial: Experiment, name: str, key: bool) -> ActionResult[Any]:
        return run_planned_analysis(trial, resolve_path(trial, name), rewrite, key)

    if rewrite:
        title, name = "Write the reports again", f"interim-{progress.completed}-again"
        intro = f"{progress} This writes the reports of the latest one again."
    else:
        title, name = "Run the interim analysis", f"interim-{progress.completed + 1}"
        intro = (
            f"{progress} It uses all data so far, is logged, and cannot be undone. It writes a closed report for the "
            "monitoring committee, and an open one that pools the arms."
        )
    rows = {
        "name": Row("New directory", TextField(f"{session.trial.path.stem}-{name}")),
        "key": Row("Key", create_yes_no_choice(), _KEY_HINTS),
    }
    return create_action_dialog(session, title, intro, rows, write_reports)
