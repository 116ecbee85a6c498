"""A menu of options."""

from collections.abc import Awaitable, Callable
from typing import Any

from textual.widgets import OptionList

from tsna_tui.console.widgets.keys import bind_key, make_priority_bindings


class Menu(OptionList):
    """Opens the selected option before the next key is handled, so that keys typed ahead reach it."""

    BINDINGS = [
        *make_priority_bindings(binding for binding in OptionList.BINDINGS if getattr(binding, "key", "") != "enter"),
        bind_key("enter", "choose"),
    ]

    def __init__(self, select_callback: Callable[[int], Awaitable[object]], *options: Any, classes: str = "") -> None:
        super().__init__(*options, classes=classes)
        self._select_callback = select_callback

    async def action_choose(self) -> None:
        if self.highlighted is not None and self.screen.is_active:
            await self._select_callback(self.highlighted)

    async def on_option_list_option_selected(self) -> None:
        await self.action_choose()
