"""The help screen: key bindings and a glossary."""

from collections.abc import Sequence

from rich.table import Table
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from tsna_tui.console.widgets.keys import bind_key
from tsna_tui.glossary import list_terms

KEYS = (
    ("1 to 8", "Switch tabs", "Esc", "Back to the dashboard"),
    ("Tab, Enter", "Select a panel, open it", "ctrl+o", "Open the last output file"),
    ("a, r", "Allocate, record", "u, ctrl+z", "Undo the last entry"),
    ("n, b", "Add a note, set budget", "i, F", "Interim results, finish"),
    ("d", "Who is due or overdue", "h", "Harms: adverse events"),
    ("ctrl+p", "Find any action by name", "o, q", "Other trials, quit"),
    ("c, m, p", "Correct, missing, pending", "/, f, [ ]", "Search, filter, page"),
    ("e, v, w", "Amend, void, withdraw", "", "(all under 4 Subjects)"),
)
PILOT_KEYS = ("c", "Close the pilot", "x", "Extend the pilot")


def _build_grid(rows: Sequence[tuple[str, ...]]) -> Table:
    """Build a table whose even columns are bold terms, and whose odd columns explain them."""
    grid = Table.grid(padding=(0, 2))
    for column in range(len(rows[0])):
        grid.add_column(style="" if column % 2 else "bold", no_wrap=not column % 2)
    for row in rows:
        grid.add_row(*row)
    return grid


class HelpScreen(ModalScreen[None]):
    BINDINGS = [bind_key("escape,q,question_mark,f1", "dismiss")]

    def __init__(self, *, has_pilot: bool = True) -> None:
        super().__init__()
        self._has_pilot = has_pilot

    def compose(self) -> ComposeResult:
        with VerticalScroll(id="dialog") as dialog:
            dialog.border_title, dialog.border_subtitle = "Help", "↑ and ↓ scroll, Esc closes"
            yield Static(
                "Each value is saved when you confirm it, or else held as NOT SAVED. Both survive a restart.",
                id="intro",
            )
            yield Static(_build_grid((PILOT_KEYS, *KEYS) if self._has_pilot else KEYS))
            yield Static(_build_grid(list_terms(has_pilot=self._has_pilot)), id="glossary")
