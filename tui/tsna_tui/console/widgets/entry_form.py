"""A form whose fields share one input, so that the focus never moves and fast keys stay in order."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.geometry import Size
from textual.reactive import Reactive
from textual.widget import Widget

from tsna_tui.console.widgets.controls import TextField
from tsna_tui.console.widgets.text_layout import join_lines

MAX_LABEL_WIDTH = 22
MAX_VISIBLE_FIELDS = {"-short": 8, "-tall": 24}
MIN_INPUT_WIDTH, MAX_INPUT_WIDTH = 16, 40


class FormField(NamedTuple):
    """One row of an `EntryForm`. `hint` gives its unit, range or categories."""

    name: str
    label: str
    hint: str = ""


class FieldState(NamedTuple):
    """What the trial has for a field: its `value`, and a `note` on whether that is saved."""

    value: str = ""
    note: str = ""
    style: str = ""


class EntryLine(TextField):
    # The form sets this input's size, so typing needs no new layout of the screen.
    virtual_size = Reactive(Size(0, 0), layout=False)

    def __init__(self, on_enter: Callable[[], object], paste_lines: Callable[[list[str]], object]) -> None:
        super().__init__(on_enter=on_enter, select_on_focus=False)
        self._paste_lines = paste_lines

    def on_paste(self, event: events.Paste) -> None:
        event.prevent_default()
        event.stop()
        self._paste_lines(re.split(r"\r\n|\r|\n", event.text))


class EntryForm(Widget):
    """Draws every field, and places `line` over the current one. `get_state` is called for each field's index."""

    def __init__(self, line: EntryLine, get_state: Callable[[int], FieldState]) -> None:
        super().__init__()
        self.line, self._get_state = line, get_state
        self.fields: Sequence[FormField] = ()
        self.texts: list[str] = []
        self.index = self._first_visible_index = 0

    def compose(self) -> ComposeResult:
        yield self.line

    def reset(self, fields: Sequence[FormField], texts: Sequence[str] = (), index: int = 0) -> None:
        """Show `fields` with the initial `texts`, starting at the field `index`."""
        self.fields, self.texts = fields, [*texts, *[""] * len(fields)][: len(fields)]
        self.move_to(index)

    def move_to(self, index: int) -> None:
        """Make the field `index` the current one. Its text is selected, so that typing replaces it."""
        self.index, self.line.value = index, self.texts[index]
        self.line.select_all()
        self.set_problem("")
        self._update_line_geometry()
        self.refresh()

    def set_problem(self, message: str) -> None:
        if message or self.border_subtitle:
            self.border_subtitle = Text(message)

    def on_resize(self) -> None:
        self._update_line_geometry()

    @property
    def _visible_count(self) -> int:
        return min(len(self.fields), MAX_VISIBLE_FIELDS["-tall" if self.app.size.height >= 42 else "-short"])

    @property
    def _column_widths(self) -> tuple[int, int]:
        """The widths of the labels, with their marker, and of the values."""
        extra_width = max(self.app.size.width - 80, 0)
        label_width = min(max(Text(field.label).cell_len for field in self.fields), MAX_LABEL_WIDTH + extra_width // 4)
        value_width = min(MIN_INPUT_WIDTH + extra_width // 4, MAX_INPUT_WIDTH)
        return label_width + 4, value_width if len(self.fields) > 1 else MAX_INPUT_WIDTH

    def _update_line_geometry(self) -> None:
        """Scroll the current field into view, and move the input to it."""
        visible_count = self._visible_count
        self._first_visible_index = min(max(self._first_visible_index, self.index - visible_count + 1), self.index)
        label_width, value_width = self._column_widths
        self.styles.height = visible_count + 2
        self.line.styles.width = value_width
        self.line.styles.offset = label_width, self.index - self._first_visible_index

    def render(self) -> Text:
        label_width, value_width = self._column_widths
        indexes = range(self._first_visible_index, self._first_visible_index + self._visible_count)
        hint_width = max(Text(self.fields[index].hint).cell_len for index in indexes)
        lines = []
        for index in indexes:
            field, state, is_current = self.fields[index], self._get_state(index), index == self.index
            has_more = (index == indexes[0] > 0) or (index == indexes[-1] < len(self.fields) - 1)
            marker = "▶" if is_current else "⋮" if has_more else " "
            label = Text(f"{marker} {field.label}", "bold" if is_current else "")
            label.truncate(label_width - 2, overflow="ellipsis", pad=True)
            value = Text("" if is_current else self.texts[index] or state.value, "bold")
            value.truncate(value_width, overflow="ellipsis", pad=True)
            # The input covers the current field's value, so its note repeats it.
            is_value_hidden = state.value and (is_current or self.texts[index])
            note = Text(f"{state.note}: {state.value}" if is_value_hidden else state.note, state.style)
            hint = Text(field.hint, "dim")
            free_width = self.size.width - label_width - value_width - 4
            hint.truncate(max(min(hint_width, free_width - note.cell_len), 0), overflow="ellipsis", pad=True)
            lines.append(Text("  ").join([label, value, hint, note]))
        return join_lines(lines)
