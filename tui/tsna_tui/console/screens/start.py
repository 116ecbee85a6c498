"""The start screen, which lists the directory's trials and offers a new trial or the demo."""

import asyncio
from collections.abc import Iterable
from pathlib import Path

from rich.text import Text
from textual.app import ComposeResult, SystemCommand
from textual.containers import Vertical

from tsna_sdk import Design, Event, Experiment, Status, TsnaError, printable
from tsna_tui import operator_name
from tsna_tui.charts import draw_bar
from tsna_tui.console.page import Page
from tsna_tui.console.widgets.controls import PlainText
from tsna_tui.console.widgets.key_bar import KeyBar
from tsna_tui.console.widgets.keys import bind_key
from tsna_tui.console.widgets.menu import Menu
from tsna_tui.messages import get_stage_names
lazy from tsna_tui.console.dialogs.new_trial import NewTrialForm
lazy from tsna_tui.console.screens.demo import DemoScreen
lazy from tsna_tui.console.screens.trial import TrialScreen

LOGO = "▀█▀ █▀▀ █▄ █ ▄▀▄\n █  ▀▀█ █ ▀█ █▀█\n ▀  ▀▀▀ ▀  ▀ ▀ ▀"
_DUPLICATE_WARNING = "Allocate in one copy only: the same trial as"


def _read_trial_summary(path: Path) -> tuple[Event, Design, Status, bool] | None:
    """Return a trial's first event, design, status and whether it is a backup, or None if it cannot be opened."""
    try:
        with Experiment.open(path) as trial:
            return next(trial.events()), trial.design, trial.status(), trial.is_backup
    except TsnaError:
        return None


def _format_file_name(path: Path) -> Text:
    name = Text(printable(path.name), "bold")
    name.truncate(26, overflow="ellipsis", pad=True)
    return name


def _format_menu_item(path: Path, design: Design, status: Status, warning: str = "") -> Text:
    """Format a trial's menu item, with any `warning` in place of its title."""
    progress = draw_bar(status.allocated / max(status.budget, 1), 12), f" {status.allocated:,} of {status.budget:,}"
    subtitle = Text(f"  {design.title} · {design.primary.name}")
    if warning:
        subtitle = Text(f"  {printable(warning)}", "bold")
    subtitle.truncate(66, overflow="ellipsis")
    return Text.assemble(_format_file_name(path), f" {get_stage_names(status)[1]:<10}", *progress, "\n", subtitle)


class StartScreen(Page):
    BINDINGS = [bind_key("n", "new", "New trial"), bind_key("d", "demo", "Demo"), bind_key("q", "app.quit", "Quit")]

    def __init__(self, directory: Path) -> None:
        super().__init__()
        self._directory = directory
        self._paths: list[Path] = []
        self._menu = Menu(self._select_item)

    def compose(self) -> ComposeResult:
        with Vertical(id="start"):
            yield PlainText(LOGO, id="logo")
            yield PlainText("Run a field trial, and learn which arm to choose.", id="tagline")
            yield self._menu
            yield self.notice
        yield KeyBar()

    def on_screen_resume(self) -> None:
        """List the directory's trials by name, and start loading their details."""
        # By stem, so that maize comes before its backup, maize-2027-01-02.
        self._paths = sorted(self._directory.glob("*.tsna"), key=lambda path: path.stem)
        self._menu.border_title = (
            "Resume a trial with Enter, or start one" if self._paths else "No trials in this directory yet"
        )
        self._menu.set_options(
            [
                *(Text(f"{printable(path.name)}\n") for path in self._paths),
                *([None] if self._paths else []),
                Text.assemble(("New trial", "bold"), "\n  Plan the budget, name the arms and lock the design"),
                Text.assemble(("Demo", "bold"), "\n  Watch a practice trial on real data, in 30 seconds"),
            ]
        )
        self._menu.highlighted = 0
        self.run_worker(self._load_summaries(), exclusive=True)

    async def _load_summaries(self) -> None:
        """Add each trial's status to its menu item, and mark backups, site files and copies of one trial."""
        set_item = self._menu.replace_option_prompt_at_index
        first_copies: dict[str, tuple[int, Status]] = {}
        for index, path in enumerate(self._paths):
            if not (summary := await asyncio.to_thread(_read_trial_summary, path)):
                set_item(index, Text.assemble(_format_file_name(path), " cannot be opened; Enter says why"))
                continue
            creation_event, design, status, is_backup = summary
            warning = ""
            if is_backup:
                warning = "A backup: it allocates only once it is restored"
            elif status.site:
                warning = f"The file of the site {status.site.name}"
            elif creation_event.id in first_copies:
                first_index, first_status = first_copies[creation_event.id]
                first_path, first_warning = self._paths[first_index], f"{_DUPLICATE_WARNING} {path.name}"
                set_item(first_index, _format_menu_item(first_path, design, first_status, first_warning))
                warning = f"{_DUPLICATE_WARNING} {first_path.name}"
            else:
                first_copies[creation_event.id] = index, status
            set_item(index, _format_menu_item(path, design, status, warning))

    def list_commands(self) -> Iterable[SystemCommand]:
        yield SystemCommand("New trial", "Plan and lock a design", self.action_new)
        yield SystemCommand("Demo", "Watch a practice trial", self.action_demo)
        yield from super().list_commands()

    async def _select_item(self, index: int) -> None:
        if index < len(self._paths):
            await self._open_trial(self._paths[index])
        else:
            await (self.action_new, self.action_demo)[index - len(self._paths)]()

    async def _open_trial(self, path: Path | None) -> None:
        try:
            if path:
                trial = await asyncio.to_thread(Experiment.open, path, operator=operator_name.load_operator_name())
                await self.app.push_screen(TrialScreen(trial))
        except TsnaError as error:
            self.show_notice(error, problem=True)

    async def action_new(self) -> None:
        await self.app.push_screen(NewTrialForm(self._directory), self._open_trial)

    async def action_demo(self) -> None:
        await self.app.push_screen(DemoScreen())
