"""The widgets and arm labels that the screens share."""

from collections.abc import Callable, Sequence
from typing import Any

from rich.console import RenderableType
from rich.text import Text
from textual.content import Content
from textual.geometry import Size
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Button, Input, Static

from tsna_sdk import Allocation, Subject
from tsna_tui.console.remedies import format_for_console
from tsna_tui.console.widgets.keys import bind_key, make_priority_bindings
from tsna_tui.console.widgets.text_layout import join_lines

# Mid-tones, which read on both dark and light backgrounds. Names and marks always go with them.
ARM_COLORS = ("#3584e4", "#2a9d6a", "#a96bd6", "#d9538b", "#1b9aaa", "#9a8c1c")
CONTROL_COLOR = "#d9730d"
ARM_MARKERS = "●▲■◆▼FGHIJKLMNOPQRS"
CONTROL_MARKER = "○"


def get_arm_color(arms: Sequence[str], name: str) -> str:
    return CONTROL_COLOR if name == arms[-1] else ARM_COLORS[arms.index(name) % len(ARM_COLORS)]


def get_arm_marker(arms: Sequence[str], name: str) -> str:
    return CONTROL_MARKER if name == arms[-1] else ARM_MARKERS[arms.index(name)]


def truncate_middle(name: str, width: int) -> str:
    """Truncate `name` in the middle, since names with a common prefix differ at the end."""
    if len(name) <= width:
        return name
    suffix_length = max(width - 1, 2) // 2
    return f"{name[: max(width - 1 - suffix_length, 1)]}…{name[-suffix_length:]}"


def format_arm_label(arms: Sequence[str], name: str, width: int = 100) -> Text:
    label = f"{get_arm_marker(arms, name)} {truncate_middle(name, width - 2)}"
    return Text(label, f"bold {get_arm_color(arms, name)}", no_wrap=True, overflow="ellipsis")


def format_arm_or_kit(arms: Sequence[str], allocation: Allocation | Subject, width: int = 100) -> Text:
    """Format the arm or, in a sealed site's file, the kit number."""
    if allocation.arm:
        return format_arm_label(arms, allocation.arm, width)
    return Text(f"kit {allocation.kit}", "bold") if allocation.kit else Text("hidden", "dim")


def create_button(label: str, action: str, primary: bool = False) -> Button:
    return Button(Content(label), "primary" if primary else "default", action=action, compact=True)


class PlainText(Static):
    """Text that is never parsed as markup."""

    def __init__(self, text: str = "", *, title: str = "", **options: Any) -> None:
        super().__init__(format_for_console(text), markup=False, **options)
        self.border_title = Content(title)

    def set_text(self, text: object, *, problem: bool = False) -> None:
        self.set_class(problem, "-problem")
        content = text if isinstance(text, Text) else format_for_console(text)
        if content != self.content:
            self.update(content)


class ChartPanel(Widget):
    """A titled panel that calls `draw` with its width and height."""

    def __init__(self, title: str, draw: Callable[[int, int], RenderableType], **options: Any) -> None:
        super().__init__(**options)
        self.border_title, self._draw = Content(title), draw

    def render(self) -> RenderableType:
        return self._draw(self.size.width, self.size.height)


class LinesPanel(Widget):
    """A panel that calls `draw` with its width, and is as high as the lines that it returns."""

    DEFAULT_CSS = "LinesPanel { height: auto; }"

    def __init__(self, draw: Callable[[int], list[Text]], **options: Any) -> None:
        super().__init__(**options)
        self._draw = draw

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._draw(width))

    def render(self) -> Text:
        return join_lines(self._draw(self.size.width))


class TextField(Input):
    """An input whose editing keys are handled in the order typed; see `ConsoleApp.on_event`."""

    BINDINGS = make_priority_bindings(Input.BINDINGS)
    on_change: Callable[[], object] | None = None

    def __init__(
        self, value: str = "", placeholder: str = "", on_enter: Callable[[], object] | None = None, **options: Any
    ) -> None:
        options.setdefault("compact", True)
        super().__init__(value, placeholder, **options)
        self.on_enter_key = on_enter
        self.cursor_blink = False

    def watch_value(self) -> None:
        if self.on_change:
            self.on_change()

    def check_consume_key(self, key: str, character: str | None) -> bool:
        # Textual knows no character for this key's name, and would let a shortcut take it.
        return key == "slash" or super().check_consume_key(key, character)

    async def action_submit(self) -> None:
        if self.on_enter_key:
            self.on_enter_key()


class Choice(Static, can_focus=True):
    """Selects one of a few values, by the arrows, space or a click."""

    BINDINGS = [bind_key("right,space", "step(1)"), bind_key("left", "step(-1)"), bind_key("enter", "submit")]

    class Changed(Message):
        pass

    def __init__(
        self, options: dict[str, Any], on_change: Callable[[], object] | None = None, value: Any = ...
    ) -> None:
        super().__init__(markup=False)
        self._options = list(options.items())
        self._index = 0 if value is ... else list(options.values()).index(value)
        self.on_change = on_change
        self.on_enter_key: Callable[[], object] | None = None

    @property
    def value(self) -> Any:
        return self._options[self._index][1]

    @value.setter
    def value(self, value: Any) -> None:
        self._index = [option_value for _, option_value in self._options].index(value)
        self.refresh()
        self.post_message(self.Changed())

    def render(self) -> Content:
        return Content(f"◂ {self._options[self._index][0]} ▸")

    def action_step(self, step: int) -> None:
        self._index = (self._index + step) % len(self._options)
        self.refresh()
        self.post_message(self.Changed())
        if self.on_change:
            self.on_change()

    def action_submit(self) -> None:
        if self.on_enter_key:
            self.on_enter_key()

    def on_click(self) -> None:
        self.action_step(1)


def create_yes_no_choice() -> Choice:
    return Choice({"no": False, "yes": True})
