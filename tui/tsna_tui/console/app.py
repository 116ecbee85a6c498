"""The Textual application: its first screen, global commands and keyboard handling."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from textual import events
from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.screen import Screen

from tsna_sdk import Experiment
from tsna_tui.console.page import Page
from tsna_tui.console.screens.trial import TrialScreen
from tsna_tui.console.widgets.controls import TextField
lazy from tsna_tui.console.dialogs.forms import Form
lazy from tsna_tui.console.dialogs.operator import create_operator_dialog
lazy from tsna_tui.console.screens.demo import DemoScreen
lazy from tsna_tui.console.screens.start import StartScreen

SCANNER_KEY_INTERVAL_SECONDS = 0.05
KEY_TIMEOUT_SECONDS = 2


class ConsoleApp(App[None]):
    TITLE = "TSNA"
    CSS_PATH = "console.tcss"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (120, "-wide")]
    VERTICAL_BREAKPOINTS = [(0, "-short"), (42, "-tall")]
    BINDINGS = [Binding("ctrl+q", "quit", "Quit", show=False, priority=True)]

    def __init__(
        self,
        trial: Experiment | None = None,
        *,
        demo: bool = False,
        directory: Path | None = None,
        prompts_for_operator: bool = False,
    ) -> None:
        super().__init__()
        self._trial, self._demo, self._directory = trial, demo, directory or Path.cwd()
        self._last_scan_time, self._prompts_for_operator = 0.0, prompts_for_operator

    @property
    def _trial_screen(self) -> TrialScreen | None:
        return next((screen for screen in self.screen_stack if isinstance(screen, TrialScreen)), None)

    async def on_mount(self) -> None:
        if self._prompts_for_operator:
            await self.action_set_operator()

    async def action_set_operator(self) -> None:
        """Prompt for the operator's name, and apply it to any open trial."""

        async def apply_name(name: str | None) -> None:
            if name and self._trial_screen:
                await self._trial_screen.set_operator(name)

        await self.push_screen(create_operator_dialog(), apply_name)

    def get_default_screen(self) -> Screen[Any]:
        if self._trial:
            return TrialScreen(self._trial)
        if self._demo:
            return DemoScreen()
        return StartScreen(self._directory)

    async def on_event(self, event: events.Event) -> None:
        """Drop the keys of a misdirected scan, and wait until a text field has processed each key."""
        is_user_input = isinstance(event, events.Key | events.Paste) and not event.is_forwarded
        if is_user_input and not self.screen_stack:
            # Queued input can still arrive after the last screen has closed.
            return
        if is_user_input and isinstance(event, events.Key) and self._is_misdirected_scan(event):
            return
        await super().on_event(event)
        if is_user_input:
            # A worker that this key started reads its form's values before the next key can edit them.
            await asyncio.sleep(0)
        if is_user_input and self.screen_stack and isinstance(self.focused, TextField):
            # Each widget has its own queue, so a fast Enter could otherwise overtake the letters before it.
            processed_event = asyncio.Event()
            if self.focused.call_later(processed_event.set):
                with suppress(TimeoutError):
                    await asyncio.wait_for(processed_event.wait(), KEY_TIMEOUT_SECONDS)

    def _is_misdirected_scan(self, event: events.Key) -> bool:
        """Return whether `event` is part of an id scanned outside any field, which must not trigger shortcuts."""
        screen = self.screen
        if not event.character or not isinstance(screen, TrialScreen) or isinstance(self.focused, TextField):
            return False
        if event.time - self._last_scan_time > SCANNER_KEY_INTERVAL_SECONDS:
            if not event.character.isalnum() or event.key in screen.active_bindings:
                return False
            screen.show_notice("To enter an id, first press a (allocate) or r (record).")
        self._last_scan_time = event.time
        return True

    def action_command_palette(self) -> None:
        # A form that finishes its work closes the top screen, which must therefore be the form itself.
        if not (isinstance(self.screen, Form) and self.screen.is_working):
            super().action_command_palette()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        if isinstance(screen, Page):
            yield from screen.list_commands()
        yield SystemCommand("Who is working", "Change the operator's name in the log", self.action_set_operator)
        yield SystemCommand("Light or dark", "Switch the theme", self.action_toggle_dark)
        yield SystemCommand("Quit", "Leave the console", self.action_quit)

    async def action_quit(self) -> None:
        """Exit once any queued entries are saved."""
        if trial_screen := self._trial_screen:
            await trial_screen.close_when_saved(lambda: self.exit(message=trial_screen.describe_held_entries() or None))
        else:
            self.exit()
