"""Parses cells as numbers. The decimal mark is inferred for a whole column."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from tsna_sdk.model.formatting import format_exact, quote_text
from tsna_sdk.model.numbers import BOOLEAN_WORDS, read_number
from tsna_sdk.model.remedies import Message, suggest_options
from tsna_sdk.tables.cells import BLANK_TEXTS, describe_cell_error
from tsna_sdk.tables.names import format_cell
from tsna_sdk.tables.readers.numeric import Percentage
from tsna_sdk.tables.readers.sheet import DeclaredMissing

_STATA_MISSING = re.compile(r"\.[a-z]")
_UNAMBIGUOUS_DECIMAL = re.compile(r"-?[0-9]+([.,])(?:[0-9]{1,2}|[0-9]{4,})")
# Curly apostrophes, no-break spaces and full-width forms. NFKC would also read 5² as 52.
_ASCII_EQUIVALENTS = {0x2019: "'", 0xA0: " "} | {wide: chr(wide - 0xFEE0) for wide in range(0xFF01, 0xFF5F)}
_ACCOUNTING_MINUS = re.compile(r"^\((.+)\)$|^(.+)-$")


@dataclass(frozen=True)
class InvalidCell:
    """A cell that cannot be parsed, or whose value must be confirmed."""

    message: str
    unconfirmed_value: float | None = None
    """The cell's value if it is confirmed."""


@dataclass(frozen=True)
class _AmbiguousNumber:
    """The value of a cell such as `1,250` under each decimal mark."""

    with_point: float
    with_comma: float


ParsedCell = float | DeclaredMissing | InvalidCell | None
"""None is a blank."""
ParsedColumn = dict[Any, ParsedCell]
"""The result for each distinct cell of a column."""


def normalize_code(value: object) -> str | float:
    """Return a cell or an option's value as a number or as lower-case text, so that the two can be compared."""
    text = format_cell(value).translate(_ASCII_EQUIVALENTS).casefold()
    for mark in ".,":
        if (number := read_number(text, mark)) is not None:
            return number
    return text


def describe_non_number(text: str) -> Message:
    cause = (
        describe_cell_error(text)
        or f"{quote_text(text)} is not a number. Fix the cell, or clear it if there is no value yet."
    )
    return Message(
        f"{cause} If it is a missing-value code, declare it with ", suggest_options(missing=[text.strip()]), "."
    )


def parse_numbers(cells: Iterable[Any], decimal: str | None, separator: str) -> ParsedColumn:
    """Parse each distinct cell, without regard to missing codes or labels. `separator` is the file's delimiter."""
    parsed_cells: ParsedColumn = dict.fromkeys(cells)
    mark_counts: Counter[str] = Counter()
    ambiguous: dict[str, _AmbiguousNumber] = {}
    for cell in parsed_cells:
        parsed = _parse_text_cell(cell, mark_counts) if type(cell) is str else _parse_typed_cell(cell)
        if isinstance(parsed, _AmbiguousNumber):
            ambiguous[cell] = parsed
        else:
            parsed_cells[cell] = parsed
    if ambiguous:
        mark = decimal or _infer_decimal_mark(parsed_cells, list(ambiguous), mark_counts, separator)
        parsed_cells |= _resolve_numbers(ambiguous, mark)
    return parsed_cells


def _parse_text_cell(cell: str, mark_counts: Counter[str]) -> ParsedCell | _AmbiguousNumber:
    """Parse a text cell. If it is valid under only one decimal mark, count that mark in `mark_counts`."""
    if match := _UNAMBIGUOUS_DECIMAL.fullmatch(cell):
        mark_counts[match[1]] += 1
        return float(cell.replace(",", "."))
    text = cell.strip().translate(_ASCII_EQUIVALENTS).removeprefix("'")
    word = text.casefold()
    if text.isdecimal():
        return float(text)
    if word in BLANK_TEXTS:
        return None
    if word in BOOLEAN_WORDS:
        return BOOLEAN_WORDS[word]
    if _STATA_MISSING.fullmatch(word):
        return DeclaredMissing(text)
    signed = _ACCOUNTING_MINUS.sub(r"-\1\2", text)
    with_point, with_comma = read_number(signed, "."), read_number(signed, ",")
    if with_point is not None and with_comma is not None:
        return with_point if with_point == with_comma else _AmbiguousNumber(with_point, with_comma)
    if with_point is None and with_comma is None:
        return InvalidCell(describe_non_number(text))
    mark_counts["," if with_point is None else "."] += 1
    return with_comma if with_point is None else with_point


def _parse_typed_cell(cell: Any) -> ParsedCell:
    """Parse a cell that a workbook, a data frame or a statistical file has already typed."""
    if cell is None or isinstance(cell, DeclaredMissing | InvalidCell):
        return cell
    if isinstance(cell, Percentage):
        return float(cell.fraction)
    if isinstance(cell, int | float):
        return float(cell) if cell == cell else None
    return InvalidCell(
        describe_cell_error(cell) or f"{quote_text(cell)} is a date or a time, not a number. Check the cell's format."
    )


def _infer_decimal_mark(
    parsed_cells: ParsedColumn, ambiguous_cells: list[str], mark_counts: Counter[str], separator: str
) -> str | None:
    """Return the decimal mark that the column's other cells imply, or None if they do not determine it."""
    # 2.929 among similar values is a decimal, but 1.250 beside 980 may be a thousand, even if one cell has a mark.
    has_hundreds = any(
        type(value) is float and abs(value) >= 100 and str(cell).strip().isdecimal()
        for cell, value in parsed_cells.items()
    )
    if not mark_counts:
        may_use_comma = separator == ";" or has_hundreds or any("," in cell for cell in ambiguous_cells)
        return None if may_use_comma else "."
    if len(mark_counts) > 1:
        return None
    ((mark, cell_count),) = mark_counts.items()
    is_minority = has_hundreds and sum(mark in cell for cell in ambiguous_cells) > cell_count
    return None if is_minority else mark


def _resolve_numbers(numbers: dict[str, _AmbiguousNumber], mark: str | None) -> ParsedColumn:
    """Return each cell's value under `mark`. If that is None, all share one error, which names the first."""
    if mark:
        return {cell: number.with_comma if mark == "," else number.with_point for cell, number in numbers.items()}
    cell, number = next(iter(numbers.items()))
    message = Message(
        f"{quote_text(cell)}{', like others in its column,' if len(numbers) > 1 else ''} could be "
        f"{format_exact(number.with_point)} or {format_exact(number.with_comma)}. Specify the decimal mark, as ",
        suggest_options(decimal="."),
        " or ",
        suggest_options(decimal=","),
    )
    return dict.fromkeys(numbers, InvalidCell(message))
