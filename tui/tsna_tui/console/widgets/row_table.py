"""Tables of text, with or without a selected row."""

from rich.text import Text
from textual.widgets import DataTable

from tsna_tui.console.widgets.keys import make_priority_bindings


class TextTable(DataTable[Text]):
    def watch_virtual_size(self) -> None:
        """Discard the cached cells once the columns are measured. Textual would keep any that it drew too narrow."""
        self.notify_style_update()


class RowTable(TextTable):
    """Moves its cursor before the next key is handled, so that an action applies to the intended row."""

    BINDINGS = make_priority_bindings(DataTable.BINDINGS)

    def __init__(self) -> None:
        super().__init__(cursor_type="row", zebra_stripes=True)
