"""Selects a stratum or a category by its name, a prefix of its name, or the arrows."""

from collections.abc import Sequence

from rich.text import Text

from tsna_tui.console.widgets.text_layout import join_lines


class ChoicePicker:
    """Draws into the entry's panel and takes no focus, so that keys typed ahead stay in order."""

    def __init__(self, label: str, names: Sequence[str]) -> None:
        self.label, self.names = label, names
        self._arrow_selection: tuple[str, int] | None = None
        """The typed text when the arrows were last used, and the selected index among its matches."""

    def _list_matches(self, text: str) -> list[str]:
        return [name for name in self.names if text.casefold() in name.casefold()]

    def move(self, text: str, step: int) -> None:
        """Move the selection by `step` among the names that match `text`."""
        if matches := self._list_matches(text):
            selected_name = self.get_selected(text)
            index = matches.index(selected_name) + step if selected_name in matches else min(step, 0)
            self._arrow_selection = text, index % len(matches)

    def get_selected(self, text: str) -> str | None:
        """Return the name that the arrows selected, that equals `text`, or that alone starts with `text`."""
        matches = self._list_matches(text)
        if self._arrow_selection and self._arrow_selection[0] == text:
            return matches[self._arrow_selection[1]]
        prefix_matches = [name for name in matches if name.casefold().startswith(text.casefold())]
        if exact_match := next((name for name in prefix_matches if len(name) == len(text)), None):
            return exact_match
        # Text that ends in a digit is not completed: school 7 and school 79 are different strata.
        return prefix_matches[0] if len(prefix_matches) == 1 and not text[-1:].isdigit() else None

    def draw(self, text: str, height: int) -> Text:
        """Draw the names that match `text`, scrolled to the selected one."""
        names, selected_name = self._list_matches(text) or list(self.names), self.get_selected(text)
        visible_count = max(height - 1, 1)
        first_index = max(names.index(selected_name) - visible_count + 1, 0) if selected_name in names else 0
        lines = [
            Text(f" ▶ {name} ", "bold reverse") if name == selected_name else Text(f"   {name}")
            for name in names[first_index : first_index + visible_count]
        ]
        count_text = f" {len(names):,} match." if len(names) > visible_count else ""
        return join_lines([Text(f"{self.label}: type it, or pick it with ↑ and ↓.{count_text}", "dim"), *lines])
