"""The base of a trial's tabs."""

import asyncio
from time import monotonic

from textual.containers import Vertical
from textual.widget import Widget

from tsna_sdk import Design, Status, TsnaError
from tsna_tui.console.page import Page
from tsna_tui.console.session import RETRY_SECONDS, Session

SUMMARY_SLEEP_RATIO = 5


class Pane(Vertical):
    """One tab of a trial."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.status: Status | None = None
        self._reload_event = asyncio.Event()
        self._summary_sequence, self._is_loading_summary = -1, False

    @property
    def design(self) -> Design:
        return self.session.design

    @property
    def page(self) -> Page:
        assert isinstance(self.screen, Page)
        return self.screen

    def on_mount(self) -> None:
        self.run_worker(self._run_load_loop())

    def show(self, status: Status) -> None:
        """Show `status`, and start loading whatever else the tab needs."""
        self.status = status
        self.reload()
        if not self._is_loading_summary:
            self._is_loading_summary = True
            self.run_worker(self._run_summary_loop, exit_on_error=False)  # type: ignore[arg-type]

    def reload(self) -> None:
        self._reload_event.set()

    async def load(self, status: Status) -> None:
        """Load and draw the details that `status` does not contain."""

    async def load_summary(self) -> None:
        """Load and draw the summaries that require a scan of all subjects."""

    def get_selected_id(self) -> str:
        return ""

    def get_selected_site(self) -> str:
        return ""

    def clear_last_entry(self) -> None:
        """Stop showing the last entry as saved, since it may be undone."""

    def get_initial_focus(self) -> Widget | None:
        return None

    def handle_back(self) -> bool:
        """Handle Esc within the tab, and return whether it had any effect."""
        return False

    async def _run_summary_loop(self) -> None:
        """Reload the summary until it is current. Sleep in proportion to each load's duration, to limit the cost."""
        try:
            while self.status and self.display and self._summary_sequence != self.status.sequence:
                sequence, start_time = self.status.sequence, monotonic()
                await self.load_summary()
                await self.session.held_entries.remove_withdrawn()
                self._summary_sequence = sequence
                await asyncio.sleep(SUMMARY_SLEEP_RATIO * (monotonic() - start_time))
        finally:
            self._is_loading_summary = False

    async def _run_load_loop(self) -> None:
        """Call `load` whenever `reload` requests it, and retry after an error."""
        # One load at a time, never canceled: under a stream of writes, restarting would never finish.
        while True:
            await self._reload_event.wait()
            self._reload_event.clear()
            try:
                if self.status:
                    await self.load(self.status)
            except TsnaError:
                # `TrialScreen._watch_status` reports the error.
                await asyncio.sleep(RETRY_SECONDS)
                self.reload()
