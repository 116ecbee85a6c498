"""A dialog that selects a file, by browsing or by a typed path."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from rich.text import Text
from textual.widget import Widget
from textual.widgets import OptionList

from tsna_sdk import InvalidInput, printable
from tsna_tui.console.dialogs.forms import Form, Row
from tsna_tui.console.widgets.controls import TextField
from tsna_tui.parsing import parse_path


class FilePicker(Form[Path]):
    def __init__(self, title: str, directory: Path, suffixes: tuple[str, ...]) -> None:
        self._field = TextField(placeholder="Type part of a name, or a path, or choose with the arrows")
        super().__init__(title, {"path": Row("File", self._field)}, "Open")
        self._directory, self._suffixes = directory, suffixes
        self._option_list = OptionList(compact=True)
        self._option_list.can_focus = False
        self._entries: list[Path] = []
        self._listed_path: Path | None = None

    def compose_body(self) -> Iterable[Widget]:
        return [*self.rows.values(), self._option_list]

    def _get_typed_path(self) -> Path:
        return parse_path(self._field.value, self._directory)

    def handle_change(self) -> None:
        """List the files and directories that match the typed path."""
        typed_path = self._get_typed_path()
        if typed_path == self._listed_path:
            return
        directory, name_filter = (
            (typed_path, "") if os.path.isdir(typed_path) else (typed_path.parent, typed_path.name.casefold())
        )
        matches: list[Path] = []
        with suppress(OSError, ValueError):
            matches = [
                path
                for path in directory.iterdir()
                if name_filter in path.name.casefold() and not path.name.startswith(".")
            ]
        directories = sorted(path for path in matches if os.path.isdir(path))
        files = sorted(path for path in matches if path.suffix.lower() in self._suffixes)
        self._listed_path = typed_path
        self._entries = [*files, *directories] if name_filter else [*files, *directories, directory / ".."]
        self._option_list.set_options(
            Text(printable(path.name) + ("" if index < len(files) else "/")) for index, path in enumerate(self._entries)
        )
        self._option_list.highlighted = 0 if self._entries else None
        self.message.set_text(f"In {directory}")

    def action_move(self, step: int) -> None:
        if step > 0:
            self._option_list.action_cursor_down()
        else:
            self._option_list.action_cursor_up()

    def on_option_list_option_selected(self) -> None:
        self.action_accept()

    async def accept(self) -> None:
        """Return the typed or highlighted file, or enter the highlighted directory."""
        self.handle_change()
        selected_path = self._get_typed_path()
        if not os.path.isfile(selected_path):
            if self._option_list.highlighted is None:
                raise InvalidInput("No file matches. Check the name, or clear it to browse.")
            selected_path = self._entries[self._option_list.highlighted]
        if os.path.isdir(selected_path):
            self._directory, self._field.value = selected_path.resolve(), ""
            self.handle_change()
        else:
            self.dismiss(selected_path)
