"""The Log tab, which pages through the events, newest first."""

from itertools import islice

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from tsna_sdk import Status
from tsna_tui.console.session import Session
from tsna_tui.console.tabs.pane import Pane
from tsna_tui.console.widgets.controls import PlainText
from tsna_tui.console.widgets.keys import bind_key
from tsna_tui.messages import format_event, format_event_time

PAGE_SIZE = 60


class LogPane(Pane):
    BINDINGS = [
        bind_key("right_square_bracket", "move_page(1)", "Older"),
        bind_key("left_square_bracket", "move_page(-1)", "Newer"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._event_table, self._consumers = Static(), PlainText(title="Consumers", classes="panel")
        self._consumers.display = False
        self._scroll = VerticalScroll(self._event_table, classes="panel")
        self._newest_sequence: int | None = None
        """The page's last event, or None to follow the end of the log."""

    def compose(self) -> ComposeResult:
        yield self._consumers
        yield self._scroll

    def get_initial_focus(self) -> VerticalScroll:
        return self._scroll

    def action_move_page(self, step: int) -> None:
        last_sequence = self.status.sequence if self.status else 0
        newest_sequence = (self._newest_sequence or last_sequence) - step * PAGE_SIZE
        if newest_sequence > 0:
            self._newest_sequence = newest_sequence if newest_sequence < last_sequence else None
            self._scroll.scroll_home(animate=False)
            self.reload()

    async def load(self, status: Status) -> None:
        """Load and show the current page of events, and the consumers' positions."""
        newest_sequence = self._newest_sequence or status.sequence
        after = max(0, newest_sequence - PAGE_SIZE)
        events = await self.session.read(lambda trial: list(islice(trial.events(after), newest_sequence - after)))
        table = Table.grid(padding=(0, 2))
        table.add_column(justify="right", style="dim", no_wrap=True)
        table.add_column(style="dim", no_wrap=True)
        table.add_column(overflow="fold")
        for event in reversed(events):
            is_routine = event.type in ("subject_allocated", "outcome_recorded")
            table.add_row(
                f"{event.sequence:,}", format_event_time(event), Text(format_event(event), "" if is_routine else "bold")
            )
        self._scroll.border_title = f"Events {newest_sequence:,} back to {after + 1:,}, of {status.sequence:,}"
        self._consumers.display = bool(status.consumers)
        self._consumers.set_text("\n".join(map(str, status.consumers.values())))
        self._event_table.update(table)
