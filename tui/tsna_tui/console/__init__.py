"""The Textual console."""

from tsna_tui.console.app import ConsoleApp

__all__ = ["ConsoleApp"]
