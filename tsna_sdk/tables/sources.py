"""The source of a table: a file, a data frame or a survey server."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from tsna_sdk.filesystem.files import PathLike, resolve_path
from tsna_sdk.model.ids import printable
from tsna_sdk.tables.readers import frame, open_sheets
from tsna_sdk.tables.readers.sheet import Sheet


class Source(NamedTuple):
    """A named table that can be opened as sheets."""

    name: str
    """The name in messages and in the event log."""
    open: Callable[[], AbstractContextManager[list[Sheet]]]
    file: Path | None = None
    is_cumulative: bool = False
    """Whether it must contain every row that was ever imported from it, so that an absent row was deleted."""


class DataFrame(Protocol):
    """A pandas or polars data frame."""

    @property
    def columns(self) -> Any: ...


SourceLike = PathLike | DataFrame | Source


def to_source(value: SourceLike) -> Source:
    """Wrap a path or a data frame as a `Source`."""
    if isinstance(value, Source):
        return value
    if isinstance(value, str | os.PathLike):
        file = resolve_path(value)
        return Source(printable(file.name), partial(open_sheets, file), file)
    sheets = [frame.read_frame(value)]
    return Source(frame.NAME, lambda: nullcontext(sheets))
