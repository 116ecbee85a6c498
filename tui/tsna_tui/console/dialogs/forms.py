"""The base dialogs: labeled fields, a message area, and an operation that runs in a worker."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from typing import Any

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Button, ProgressBar

from tsna_sdk import InvalidInput, Progress, TsnaError, parse_number
from tsna_tui import parsing
from tsna_tui.console.widgets.controls import Choice, PlainText, TextField, create_button
from tsna_tui.console.widgets.keys import bind_key


class Row(Horizontal):
    """A label, its field and a hint, which for a choice can be by value. If `is_optional`, a blank is None."""

    def __init__(
        self, label: str, field: Widget, hint: str | Mapping[Any, str] = "", is_optional: bool = False
    ) -> None:
        self.label, self.field, self._is_optional = label, field, is_optional
        self._hints_by_value = {} if isinstance(hint, str) else hint
        self.hint = PlainText(hint if isinstance(hint, str) else hint[self.value], classes="hint")
        super().__init__(PlainText(label, classes="label"), field, *([self.hint] if hint else []))

    def on_choice_changed(self) -> None:
        if self._hints_by_value:
            self.hint.set_text(self._hints_by_value[self.value])

    def on_descendant_focus(self) -> None:
        self.add_class("-current")

    def on_descendant_blur(self) -> None:
        self.remove_class("-current")

    @property
    def value(self) -> Any:
        value = self.field.value  # type: ignore[attr-defined]
        if not isinstance(value, str):
            return value
        return value.strip() or (None if self._is_optional else "")

    def parse_number(self) -> float | None:
        return self._parse_text(self.value) if self.value else None

    def parse_numbers(self) -> list[float]:
        """Parse several numbers that are separated by semicolons."""
        return list(map(self._parse_text, parsing.split_on_semicolons(self.value)))

    def _parse_text(self, text: str) -> float:
        """Parse a number or a percentage. An error names the row's label."""
        try:
            return parse_number(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        except InvalidInput as error:
            raise InvalidInput(f"{self.label}: {error}") from None


class Form[T](ModalScreen[T | None]):
    """A dialog that stays open, with its input intact, until its operation succeeds."""

    AUTO_FOCUS = ""
    ACCEPT_KEY = "ctrl+s"
    BINDINGS = [
        bind_key("escape", "cancel"),
        bind_key("ctrl+s", "accept"),
        bind_key("tab,down", "move(1)"),
        bind_key("shift+tab,up", "move(-1)"),
    ]

    def __init__(self, title: str, rows: dict[str, Row], accept_label: str, intro: str = "") -> None:
        super().__init__()
        self.heading, self.rows, self._accept_label, self._intro = title, rows, accept_label, intro
        self.message = PlainText(id="message")
        self.progress_bar = ProgressBar(show_eta=False)
        self.is_working = False

    def compose(self) -> ComposeResult:
        with Vertical(id="dialog") as dialog:
            dialog.border_title = Content(self.heading)
            if self._intro:
                yield PlainText(self._intro, id="intro")
            yield from self.compose_body()
            yield VerticalScroll(self.message, id="messages", can_focus=False)
            with Horizontal(classes="buttons"):
                yield self.progress_bar
                yield from self.compose_buttons()
                yield create_button(f"{self._accept_label} ({self.ACCEPT_KEY})", "screen.accept", primary=True)
                yield create_button("Cancel (esc)", "screen.cancel")

    def compose_body(self) -> Iterable[Widget]:
        return self.rows.values()

    def compose_buttons(self) -> Iterable[Widget]:
        return ()

    def on_mount(self) -> None:
        self.progress_bar.display = False
        fields = [row.field for row in self.rows.values()]
        for field in fields:
            if isinstance(field, TextField | Choice):
                field.on_enter_key = partial(self.handle_enter, field is fields[-1])
                field.on_change = self.handle_change
        self.focus_first_widget()
        self.handle_change()

    def focus_first_widget(self) -> None:
        self.focus_next()

    def set_values(self, **values: Any) -> None:
        """Set the fields of the rows that `values` names."""
        for name, value in values.items():
            self.rows[name].field.value = value  # type: ignore[attr-defined]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        # An open drop-down list has its own use for the arrows and Esc, and its field does not have its value yet.
        return not self.query("Select.-expanded")

    def list_values(self) -> list[Any]:
        return [row.value for row in self.rows.values()]

    def handle_change(self) -> None:
        """Respond to an edit of any field. This is called at once, so it cannot follow a later key's action."""

    def handle_enter(self, is_last_field: bool) -> None:
        """Submit the form from its last field, and otherwise move to the next field."""
        if is_last_field:
            self.action_accept()
        else:
            self.action_move(1)

    def action_move(self, step: int) -> None:
        if step > 0:
            self.focus_next()
        else:
            self.focus_previous()

    def action_cancel(self) -> None:
        if self.is_working:
            self.message.set_text("This is in progress, and cannot be canceled.")
        else:
            self.dismiss(None)

    def action_accept(self) -> None:
        self.run_exclusively(self.accept)

    async def accept(self) -> None:
        raise NotImplementedError

    def run_exclusively(self, operation: Callable[[], Awaitable[None]]) -> None:
        """Run `operation` unless one is running, so that a second Enter cannot repeat it. Show any error."""

        async def run_operation() -> None:
            try:
                await operation()
            except TsnaError as error:
                self.show_error(error)
            finally:
                self.is_working = self.progress_bar.display = False

        if not self.is_working and self.is_current:
            self.is_working = self.progress_bar.display = True
            self.progress_bar.update(total=None)
            self.run_worker(run_operation())

    def show_error(self, error: TsnaError) -> None:
        self.message.set_text(error, problem=True)

    def create_progress_callback(self) -> Progress:
        """Create a thread-safe callback that updates the progress bar."""
        loop = asyncio.get_running_loop()
        return lambda completed, total: loop.call_soon_threadsafe(
            partial(self.progress_bar.update, total=total, progress=completed)
        )


class ActionDialog(Form[str]):
    """A dialog that passes its rows' values to `operation`, which returns the message to show."""

    def __init__(
        self,
        title: str,
        intro: str,
        rows: dict[str, Row],
        accept_label: str,
        operation: Callable[..., Awaitable[object]],
    ) -> None:
        super().__init__(title, rows, accept_label, intro)
        self._operation = operation

    async def accept(self) -> None:
        values = {name: row.value for name, row in self.rows.items()}
        self.dismiss(str(await self._operation(self.create_progress_callback(), **values)))


class ConfirmDialog(ActionDialog):
    """Enter in the last field only focuses the button, so that an id scanned by mistake cannot submit the dialog."""

    def handle_enter(self, is_last_field: bool) -> None:
        if is_last_field:
            self.set_focus(self.query_one("Button.-primary"))
        else:
            self.action_move(1)


class CautiousDialog(ActionDialog):
    """A dialog without fields. It starts on Cancel, so that the Enter of an id scanned by mistake cannot accept it."""

    def focus_first_widget(self) -> None:
        self.set_focus(self.query(Button).last())


class UnsavedEntriesDialog(Form[bool]):
    """Confirms that unsaved entries may be discarded. ctrl+s, which elsewhere saves, cancels it."""

    ACCEPT_KEY = "ctrl+l"
    BINDINGS = [bind_key("ctrl+l", "accept"), bind_key("ctrl+s", "cancel")]

    def __init__(self, unsaved_count: int) -> None:
        intro = f"Entries that are not saved, and cannot be kept for the next time: {unsaved_count}."
        super().__init__("Leave without saving?", {}, "Discard and leave", intro)

    async def accept(self) -> None:
        self.dismiss(True)
