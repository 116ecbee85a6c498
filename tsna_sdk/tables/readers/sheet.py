"""The output of every reader: sheets of numbered rows."""

from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

# The number of rows from which a table's layout is inferred.
HEAD_ROWS = 60

Row = Sequence[Any]
NumberedRows = Generator[tuple[int, Row]]
Labels = Mapping[Any, str]
"""A Stata or SPSS column's value labels, by code."""


@dataclass(frozen=True)
class DeclaredMissing:
    """A cell that holds a declared missing-value code."""

    code: str

    def __str__(self) -> str:
        return self.code


@dataclass(frozen=True)
class UncachedFormula:
    """A formula whose value was not saved with the file."""

    formula: str

    def __str__(self) -> str:
        return self.formula

    @property
    def error_message(self) -> str:
        return "A formula here has no saved value. Open the file in a spreadsheet, and save it again."


@dataclass(frozen=True)
class Sheet:
    """Rows are read lazily, so an unused sheet costs only its first rows."""

    name: str
    iter_rows: Callable[[Collection[int] | None], NumberedRows]
    """Yields the rows, numbered as a spreadsheet shows them. Empty rows may be omitted, and any row may be short.

    The argument is the indexes of the used columns; other columns may be blank. None requests only the first rows.
    """
    row_count: int = 0
    """An estimate, or 0 if unknown."""
    separator: str = ""
    labels: Mapping[int, Labels] = field(default_factory=dict)
    variable_labels: Mapping[int, str] = field(default_factory=dict)
    """The descriptions of a Stata or SPSS file's columns, by index."""
