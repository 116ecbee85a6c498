"""The Files tab: the actions that read or write other files, and the files in the trial's directory."""

import os
from collections import Counter
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from rich.filesize import decimal
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.widgets.option_list import Option

from tsna_sdk import Experiment, Status, TsnaError, printable
from tsna_sdk.model.formatting import format_count
from tsna_tui.console.catalog import FILE_ACTION_GROUPS, FILE_ACTIONS, get_unavailable_reason
from tsna_tui.console.session import Session
from tsna_tui.console.tabs.pane import Pane
from tsna_tui.console.widgets.controls import PlainText
from tsna_tui.console.widgets.keys import bind_key
from tsna_tui.console.widgets.menu import Menu
from tsna_tui.console.widgets.text_layout import Cell, format_short_time, format_table, join_lines
from tsna_tui.messages import format_event_time

MAX_LISTED_FILES = 40
MAX_LISTED_SOURCES = 8
LOOKBACK_EVENT_COUNT = 2_000
POLL_SECONDS = 2
MIN_WIDTH_WITH_HELP = 140
_KINDS_BY_SUFFIX = {".html": "web page", ".md": "protocol", ".jsonl": "log", ".toml": "design", ".tsna": "trial"}
_BACKUP_KIND = "its backup"


class _FileInfo(NamedTuple):
    modified_time: datetime
    path: Path
    size_text: str
    kind: str = ""


def _list_files(trial: Experiment, written_paths: list[Path]) -> list[_FileInfo]:
    """List the newest of `written_paths` and of the files in the trial's directory, newest first."""
    paths = set(written_paths)
    with suppress(OSError), os.scandir(trial.path.parent) as entries:
        paths.update(
            Path(entry.path)
            for entry in entries
            if entry.is_file() and not entry.name.startswith(".") and not entry.name.endswith("-journal")
        )
    files = []
    for path in paths:
        with suppress(OSError):
            stat = path.stat()
            size_text = "" if path.is_dir() else decimal(stat.st_size)
            files.append(_FileInfo(datetime.fromtimestamp(stat.st_mtime), path, size_text))
    newest_files = sorted(files, reverse=True)[:MAX_LISTED_FILES]
    return [file._replace(kind=_classify_file(trial, file.path)) for file in newest_files]


def _classify_file(trial: Experiment, path: Path) -> str:
    """Label the file at `path` by its type or, for a trial, by its relation to `trial`."""
    if path == trial.path:
        return "this trial"
    if path.suffix == ".tsna":
        with suppress(TsnaError), Experiment.open(path, lock_timeout=0) as other_trial:
            if next(other_trial.events()).id == next(trial.events()).id:
                if other_trial.site and not trial.site:
                    return f"site {other_trial.site}"
                if other_trial.site != trial.site:
                    return "trial"
                return _BACKUP_KIND if other_trial.is_backup else "a copy of it"
    return "directory" if path.is_dir() else _KINDS_BY_SUFFIX.get(path.suffix.lower(), "")


class FilesPane(Pane):
    BINDINGS = [
        *(bind_key(action.key, f"screen.execute({name!r})") for name, action in FILE_ACTIONS.items() if action.key),
        bind_key("tab", "switch_list", "Actions or files"),
        bind_key("shift+tab,left,right", "switch_list"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._files: list[_FileInfo] = []
        self._action_layout: tuple[list[str], bool] | None = None
        self._action_menu = Menu(self._run_action_at, classes="panel")
        self._file_menu = Menu(self._open_file_at, classes="panel")
        self._action_menu.border_title = "Actions"
        self._file_menu.border_title = "In its directory, newest first (Enter opens)"
        self._sources = PlainText(title="Latest imports and merges", classes="panel")
        self._sources.display = False
        self._help = PlainText(id="action-help")

    @property
    def _is_wide(self) -> bool:
        return self.app.size.width >= MIN_WIDTH_WITH_HELP

    def compose(self) -> ComposeResult:
        with Horizontal(id="file-lists"):
            yield self._action_menu
            yield Vertical(self._file_menu, self._sources)
        yield self._help

    def get_initial_focus(self) -> Menu:
        return self._action_menu

    def on_mount(self) -> None:
        # Writing a report or a backup adds no event, so the directory is polled.
        self.set_interval(POLL_SECONDS, self._reload_if_visible)

    def _reload_if_visible(self) -> None:
        if self.display:
            self.reload()

    def on_resize(self) -> None:
        self._show_actions()
        self._show_files()

    def show(self, status: Status) -> None:
        super().show(status)
        self._show_actions()

    def action_switch_list(self) -> None:
        self.screen.set_focus(self._file_menu if self.screen.focused is self._action_menu else self._action_menu)

    def _show_actions(self) -> None:
        """List the actions that apply now, by group. A wide screen has each one's help beside it."""
        names = [name for name in FILE_ACTIONS if not get_unavailable_reason(name, self.session, self.status)]
        is_wide = self._is_wide
        if (names, is_wide) == self._action_layout:
            return
        self._action_layout, options = (names, is_wide), []
        highlighted_option = self._action_menu.highlighted_option
        for heading, actions in FILE_ACTION_GROUPS.items():
            if group_names := [name for name in actions if name in names]:
                options.append(Option(Text(heading, "underline"), disabled=True))
            for name in group_names:
                title, help_text, key = actions[name]
                prompt = Text.assemble((f" {key:1} ", "bold"), f"{title:<24}{help_text}" if is_wide else title)
                options.append(Option(prompt, name))
        self._action_menu.set_class(is_wide, "-with-help").set_options(options)
        selected_name = highlighted_option.id if highlighted_option and highlighted_option.id in names else names[0]
        self._action_menu.highlighted = self._action_menu.get_option_index(str(selected_name))

    def on_option_list_option_highlighted(self) -> None:
        self._show_help()

    def on_descendant_focus(self) -> None:
        self._show_help()

    def _show_help(self) -> None:
        """Explain the highlighted action where the menu has no room to, and otherwise name the newest backup."""
        option = self._action_menu.highlighted_option
        if option and option.id and self.screen.focused is self._action_menu and not self._is_wide:
            self._help.set_text(f"{FILE_ACTIONS[option.id].help}.")
        elif backup := next((file for file in self._files if file.kind == _BACKUP_KIND), None):
            self._help.set_text(f"The newest backup here is from {backup.modified_time:%Y-%m-%d %H:%M}.")
        else:
            self._help.set_text("No backup is in this directory. Keep one on another disk too.")

    async def _run_action_at(self, index: int) -> None:
        await self.run_action(f"screen.execute({self._action_menu.get_option_at_index(index).id!r})")

    async def _open_file_at(self, index: int) -> None:
        self.page.open_file(self._files[index].path)

    async def load(self, status: Status) -> None:
        written_paths = list(self.session.written_paths)
        files = await self.session.read(lambda trial: _list_files(trial, written_paths))
        if files != self._files:
            self._files = files
            self._show_files()

    def _show_files(self) -> None:
        """List the files, and keep the highlight on the same one."""
        width, menu = self._file_menu.size.width - 1, self._file_menu
        selected_id = menu.highlighted_option.id if menu.highlighted_option else None
        rows: list[list[Cell]] = [
            [
                printable(file.path.name),
                Text(file.kind, "dim"),
                Text(format_short_time(file.modified_time), "dim"),
                *([file.size_text] if width > 60 else []),
            ]
            for file in self._files
        ]
        option_ids = [str(file.path) for file in self._files]
        menu.set_options(map(Option, format_table((), rows, width, left_columns=(0, 1)), option_ids, strict=True))
        menu.highlighted = option_ids.index(selected_id) if selected_id in option_ids else 0
        self._show_help()

    async def load_summary(self) -> None:
        after = max(self.status.sequence - LOOKBACK_EVENT_COUNT, 0) if self.status else 0
        events = await self.session.read(lambda trial: list(trial.events(after)))
        sources = Counter(
            f"{format_event_time(event)}  {printable(event.source)}" for event in reversed(events) if event.source
        )
        lines = [f"{source}: {format_count(count, 'event')}" for source, count in sources.items()]
        self._sources.set_text(join_lines(lines[:MAX_LISTED_SOURCES]))
        self._sources.display = bool(lines) and self._is_wide
