"""The base of the full screens, with help and a notice line."""

from collections.abc import Iterable
from pathlib import Path

from textual.app import SystemCommand
from textual.screen import Screen
from textual.timer import Timer

from tsna_sdk import TsnaError
from tsna_tui.console.remedies import format_for_console
from tsna_tui.console.widgets.controls import PlainText
from tsna_tui.console.widgets.keys import bind_key
lazy from tsna_tui.console import file_opener
lazy from tsna_tui.console.dialogs.help import HelpScreen

MIN_NOTICE_SECONDS = 4
READING_CHARACTERS_PER_SECOND = 25


class Page(Screen[None]):
    BINDINGS = [bind_key("question_mark", "help", "Help", "?"), bind_key("f1", "help")]

    def __init__(self) -> None:
        super().__init__()
        self.notice = PlainText(id="notice")
        """Part of the layout, since a floating notification would cover the content."""
        self.notice.display = False
        self._notice_timer: Timer | None = None

    def list_commands(self) -> Iterable[SystemCommand]:
        yield SystemCommand("Help", "The keys and a glossary", self.action_help)

    @property
    def has_pilot(self) -> bool:
        """Whether the help explains the pilot."""
        return True

    async def action_help(self) -> None:
        await self.app.push_screen(HelpScreen(has_pilot=self.has_pilot))

    def open_file(self, path: Path) -> None:
        try:
            file_opener.open_file(path)
            self.show_notice(f"Opening {path.name}.")
        except TsnaError as error:
            self.show_notice(error, problem=True)

    def show_notice(self, text: object, *, problem: bool = False) -> None:
        """Show `text` for long enough to read it."""
        message = format_for_console(text)
        self.clear_notice()
        self.notice.set_text(message, problem=problem)
        self.notice.display = True
        self._notice_timer = self.set_timer(
            MIN_NOTICE_SECONDS + len(message) / READING_CHARACTERS_PER_SECOND, self.clear_notice
        )

    def clear_notice(self) -> None:
        self.notice.display = False
        if self._notice_timer:
            self._notice_timer.stop()
