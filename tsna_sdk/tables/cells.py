"""Checks single cells for blanks, errors, text that a spreadsheet would evaluate, and ids in scientific notation."""

import re
from typing import Any

from tsna_sdk.model.formatting import quote_text
from tsna_sdk.tables.names import format_cell
from tsna_sdk.tables.readers.numeric import RoundedFloat
from tsna_sdk.tables.readers.sheet import Sheet, UncachedFormula

# How R, Stata, pandas and databases write an empty cell.
BLANK_TEXTS = {"", ".", "na", "nan", "null", "<na>"}
_FORMULA = re.compile(r"'*[=+@-](?!\d+$)")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|N/D|NV|[¡¿]?[A-ZÜ_]{3,}(/0)?[!?]|#+)|Err:\d{3}")
# R writes a round number in this form. A spreadsheet's 2.54712E+11 has lost digits instead.
_ROUND_NUMBER = re.compile(r"[1-9](E|(\.\d*[1-9])?e)\+\d\d")
_SCIENTIFIC_NOTATION = re.compile(r"(?i)\d[.,]\d+e\+\d+")


def is_blank(cell: Any) -> bool:
    return format_cell(cell).casefold() in BLANK_TEXTS


def escape_formula(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    return "'" + text if text[:1] in "'=+@-" and _FORMULA.match(text) else text


def format_id_cell(cell: Any, sheet: Sheet) -> str:
    """Return an id cell's text, reversing `escape_formula`. Only delimited text is escaped."""
    text = format_cell(cell)
    return text[1:] if text[:1] == "'" and sheet.separator and _FORMULA.match(text) else text


def expand_round_number(text: str) -> str | None:
    """Return `100000` for `1e+05`, or None if `text` is not a round number in scientific notation."""
    if "+" in text and _ROUND_NUMBER.fullmatch(text) and (number := float(text)).is_integer() and number < 1e15:
        return str(int(number))
    return None


def is_rounded_id(text: str) -> bool:
    """Return whether an id may have lost digits to scientific notation. A two-digit mantissa is assumed exact."""
    if "+" not in text or not _SCIENTIFIC_NOTATION.fullmatch(text):
        return False
    mantissa, _, _ = text.partition("e")
    return expand_round_number(text) is None or len(mantissa) > len("1.2")


def describe_cell_error(cell: Any) -> str | None:
    """Return an error message if a nonblank cell has no usable value, and otherwise None."""
    if isinstance(cell, UncachedFormula | RoundedFloat):
        return cell.error_message
    if not isinstance(cell, str):
        return None
    if "\ufffd" in cell:
        return f"{quote_text(cell)} contains an undecodable character. Retype it, and save the file as UTF-8."
    if ("#" in cell or ":" in cell) and _SPREADSHEET_ERROR.fullmatch(cell.strip()):
        return f"{quote_text(cell)} is a spreadsheet error value. Fix its formula."
    return None
