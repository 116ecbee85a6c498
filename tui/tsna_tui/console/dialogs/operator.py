"""The dialog that sets the operator's name for the log."""

from tsna_sdk import Progress
from tsna_tui import operator_name
from tsna_tui.console.dialogs.forms import ActionDialog, Row
from tsna_tui.console.widgets.controls import TextField


def create_operator_dialog() -> ActionDialog:
    async def save_name(_: Progress, name: str) -> str:
        return operator_name.save_operator_name(name)

    intro = "The log names who made each entry. This computer remembers the name, and ctrl+p changes it."
    rows = {"name": Row("Name", TextField(operator_name.load_operator_name() or "", "yours, or your team's"))}
    return ActionDialog("Who is working?", intro, rows, "Remember it", save_name)
