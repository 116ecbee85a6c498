"""Prints a command's output as text or as JSON."""

import codecs
import json
import re
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from functools import cache
from io import TextIOWrapper
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from rich.console import Console
lazy from rich import progress

from tsna_tui.actions import ActionResult
from tsna_tui.cli.shell import format_for_cli
from tsna_tui.messages import sanitize_lines
lazy from tsna_sdk import Progress

_COMMAND_PATTERN = re.compile(r"(?<![\w.])(tsna|run\.py|pip|tsna_tui) ")
_ASCII_REPLACEMENTS = str.maketrans(
    {"π": "pi", "\u0302": "-hat", "ŵ": "w-hat", "→": "->", "±": "+/-", "·": "-", "²": "^2", "…": "..."}
)


def _transliterate_to_ascii(error: UnicodeError) -> tuple[str, int]:
    """Replace the characters that could not be encoded. This is a codec error handler."""
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].translate(_ASCII_REPLACEMENTS)
    return text.encode("ascii", "backslashreplace").decode("ascii"), error.end


def configure_stream_encoding() -> None:
    """Transliterate the characters that the terminal's encoding lacks, so that printing cannot fail after a write."""
    codecs.register_error("tsna", _transliterate_to_ascii)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="tsna")


def has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


@cache
def get_console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def _print_wrapped(console: Console, text: str, style: str | None) -> None:
    """Print `text`, wrapped between words on a terminal. A line with a command stays whole, so it can be copied."""
    lines = sanitize_lines(text).split("\n")
    if console.is_terminal:
        wrapper = textwrap.TextWrapper(console.width, break_long_words=False, break_on_hyphens=False)
        lines = [line if _COMMAND_PATTERN.search(line) else wrapper.fill(line) for line in lines]
    console.print("\n".join(lines), style=style, soft_wrap=True)


def print_text(text: object = "", style: str = "") -> None:
    _print_wrapped(get_console(), format_for_cli(text), style or None)


def print_warning(*parts: object) -> None:
    _print_wrapped(get_console(stderr=True), "".join(map(format_for_cli, parts)), "red")


def print_error(*parts: object) -> None:
    print_warning("Error: ", *parts)


def _is_excluded(field: Any, value: object) -> bool:
    return bool(field.exclude or (field.exclude_if and field.exclude_if(value)))


def to_json_data(data: Any) -> Any:
    """Convert `data` to JSON types, with each remedy in its command-line form."""
    if isinstance(data, str | Path):
        return format_for_cli(data)
    if isinstance(data, BaseModel):
        model_fields = type(data).model_fields
        return {name: to_json_data(value) for name, value in data if not _is_excluded(model_fields[name], value)}
    if is_dataclass(data):
        return {field.name: to_json_data(getattr(data, field.name)) for field in fields(data)}
    if isinstance(data, list | tuple):
        return [to_json_data(item) for item in data]
    if isinstance(data, dict):
        return {key: to_json_data(value) for key, value in data.items()}
    return to_jsonable_python(data)


def print_json(data: Any) -> None:
    print(json.dumps(to_json_data(data)), flush=True)


def print_result(result: ActionResult[Any], as_json: bool) -> None:
    """Print the data of `result` if `as_json`, and otherwise its message."""
    if as_json:
        print_json(result.data)
    else:
        print_text(result.message)


@contextmanager
def show_progress(description: str) -> Iterator[Progress | None]:
    """Show a progress bar and yield its callback, or yield None if stderr is not a terminal."""
    if not get_console(stderr=True).is_terminal:
        yield None
        return
    with progress.Progress(console=get_console(stderr=True), transient=True) as progress_bar:
        task = progress_bar.add_task(description, total=None)
        yield lambda completed, total: progress_bar.update(task, completed=completed, total=total)
