"""Builds the dialogs that run one action."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from tsna_sdk import Experiment, Message, Progress
from tsna_tui.actions import ActionResult
from tsna_tui.console.dialogs.forms import ActionDialog, Row
from tsna_tui.console.file_opener import can_open
from tsna_tui.console.remedies import FIELD_LABELS
from tsna_tui.console.session import Session
from tsna_tui.console.widgets.controls import TextField, create_yes_no_choice
from tsna_tui.parsing import parse_path

type Action = Callable[..., ActionResult[Any]]
_OVERWRITE_HINTS = {False: "Any file of that name is kept", True: "Any file of that name is replaced"}


def create_action_dialog(
    session: Session,
    title: str,
    intro: str,
    rows: dict[str, Row],
    action: Action,
    dialog_class: type[ActionDialog] = ActionDialog,
    reports_progress: bool = False,
) -> ActionDialog:
    """Create a dialog that calls `action` with the trial, the values of `rows` by name and, if asked, `progress`."""

    async def run_action(progress: Progress, **values: Any) -> str:
        if reports_progress:
            values["progress"] = progress
        result = await session.write(partial(action, **values))
        if isinstance(result.data, Path) and can_open(result.data):
            session.written_paths.append(result.data)
            return Message(result.message, " ctrl+o opens it.")
        return result.message

    return dialog_class(title, intro, rows, title, run_action)


def create_save_dialog(
    session: Session, title: str, intro: str, suffix: str, action: Action, reports_progress: bool = False, **rows: Row
) -> ActionDialog:
    """Create a dialog that calls `action` with a `path`, by default the trial's name with `suffix`, and `overwrite`."""

    def write_file(trial: Experiment, name: str, **values: Any) -> ActionResult[Any]:
        return action(trial, path=resolve_path(trial, name), **values)

    all_rows = {
        "name": Row("Save as", TextField(session.trial.path.stem + suffix)),
        **rows,
        "overwrite": Row(FIELD_LABELS["overwrite"], create_yes_no_choice(), _OVERWRITE_HINTS),
    }
    intro += " It is saved beside the trial unless you give a path."
    return create_action_dialog(session, title, intro, all_rows, write_file, reports_progress=reports_progress)


def create_reason_row(example: str) -> dict[str, Row]:
    return {"reason": Row("Reason", TextField(placeholder=f"as in {example}"))}


def resolve_path(trial: Experiment, text: str) -> Path:
    return parse_path(text, trial.path.parent)
