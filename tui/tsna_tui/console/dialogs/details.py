"""The details of a dashboard panel."""

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.screen import ModalScreen

from tsna_tui.console.widgets.controls import LinesPanel
from tsna_tui.console.widgets.keys import bind_key
from tsna_tui.console.widgets.panels import UNLIMITED_HEIGHT, Section
from tsna_tui.console.widgets.text_layout import wrap_text

CHART_HEIGHT = 16


class DetailsScreen(ModalScreen[None]):
    BINDINGS = [bind_key("escape,enter,q", "dismiss")]

    def __init__(self, section: Section) -> None:
        super().__init__()
        self._section = section

    def compose(self) -> ComposeResult:
        with VerticalScroll(id="dialog") as dialog:
            dialog.border_title, dialog.border_subtitle = Text(self._section.title), "↑ and ↓ scroll, Esc closes"
            yield LinesPanel(self._draw)

    def _draw(self, width: int) -> list[Text]:
        section = self._section
        height = CHART_HEIGHT if section.is_chart and not section.draw_details else UNLIMITED_HEIGHT
        lines = (section.draw_details or section.draw)(width, height)
        return [*lines, Text(), *wrap_text(section.explanation, width)] if section.explanation else lines
