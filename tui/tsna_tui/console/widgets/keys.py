"""Key bindings that are handled in the order typed."""

from collections.abc import Iterable
from dataclasses import replace

from textual.binding import Binding, BindingType


def bind_key(keys: str, action: str, description: str = "", display: str | None = None) -> Binding:
    """Create a binding that runs before the next key is handled. Text fields still receive their letters."""
    return Binding(keys, action, description, show=bool(description), key_display=display, priority=True)


def make_priority_bindings(bindings: Iterable[BindingType]) -> list[BindingType]:
    """Copy a widget's `bindings`, so that each runs before the next key is handled."""
    return [replace(binding, priority=True) for binding in Binding.make_bindings(bindings)]
