"""Formats commands and options so that they are safe to paste into this system's shell."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping

from tsna_sdk import Message, Remedy

_WINDOWS_LITERAL_PATTERN = re.compile(r"[\w./\\:-]+", re.ASCII)
# cmd or PowerShell interprets these even between double quotes. A trailing backslash would escape the closing quote.
_WINDOWS_UNQUOTABLE_PATTERN = re.compile(r'["%!$`“”„\x00-\x1f]|\\$')
_COMMANDS_BY_CALL = {
    "set_budget": "budget",
    "set_funds": "funds",
    "issue_site": "site",
    "reveal_all": "reveal --all",
    "mark_missing": "missing",
    "mark_pending": "pending",
    "record_allocations": "allocate --roster --assigned",
    "record_baselines": "import --baselines",
}
_PLACEHOLDERS = {"correct": "REASON"}


def quote_for_windows(argument: str) -> str:
    """Quote `argument` for both cmd and PowerShell, or return a placeholder if that is impossible."""
    if _WINDOWS_LITERAL_PATTERN.fullmatch(argument):
        return argument
    return "TYPE-THIS-YOURSELF" if _WINDOWS_UNQUOTABLE_PATTERN.search(argument) else f'"{argument}"'


def _quote_arguments(*arguments: object) -> str:
    quote = quote_for_windows if os.name == "nt" else shlex.quote
    return " ".join(quote(str(argument)) for argument in arguments)


def format_command(*arguments: object) -> str:
    return _quote_arguments("tsna", *arguments)


def to_command_options(options: Mapping[str, object]) -> Iterator[object]:
    """Convert keyword arguments to command-line options and their values."""
    for name, value in options.items():
        option = "--" + name.replace("_", "-")
        if value is True or (value is ... and name not in _PLACEHOLDERS):
            yield option
        elif value is False:
            yield option.replace("--", "--no-")
        elif value is ...:
            yield from (option, _PLACEHOLDERS[name])
        elif isinstance(value, Mapping):
            for column, item in value.items():
                yield from (option, f"{column}={item}")
        elif isinstance(value, list | tuple):
            for item in value:
                yield from (option, item)
        else:
            yield from (option, value)


def _format_remedy(remedy: Remedy) -> str:
    """Format `remedy` as a command or, if it repeats the failed call, as options."""
    if remedy.call is None:
        return _quote_arguments(*to_command_options(remedy.options))
    command = _COMMANDS_BY_CALL.get(remedy.call, remedy.call.replace("_", "-"))
    return f"`{format_command(*command.split(), *to_command_options(remedy.options))}`"


def format_for_cli(text: object) -> str:
    """Convert `text` to a string, with its remedies as commands and options."""
    message = str(text)
    return message.worded(_format_remedy) if isinstance(message, Message) else message
