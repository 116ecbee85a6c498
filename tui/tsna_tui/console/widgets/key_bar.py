"""The line of available keys. It is one widget, since Textual's `Footer` mounts new ones at each change of focus."""

from collections.abc import Callable

from rich.style import Style
from rich.text import Text
from textual.widget import Widget


class KeyBar(Widget):
    """Lists the screen's bindings whose actions pass `is_shown`."""

    def __init__(self, is_shown: Callable[[str], bool] = bool) -> None:
        super().__init__()
        self._is_shown = is_shown

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.refresh())

    def _format_key(self, key: str, key_text: str, description: str) -> Text:
        style = Style(meta={"@click": f"app.simulate_key({key!r})"})
        return Text.assemble((key_text, "bold"), f" {description}", style=style)

    def render(self) -> Text:
        bindings = {binding.action: binding for _, binding, *_ in self.screen.active_bindings.values() if binding.show}
        keys = Text("  ", no_wrap=True, overflow="ellipsis").join(
            self._format_key(binding.key, self.app.get_key_display(binding), binding.description)
            for binding in bindings.values()
            if self._is_shown(binding.action)
        )
        palette_key = self._format_key("ctrl+p", "^p", "All actions")
        if (gap := self.size.width - keys.cell_len - palette_key.cell_len) > 1:
            keys.append(" " * gap).append_text(palette_key)
        return keys
