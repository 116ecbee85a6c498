"""Recognizes categories that are written with numbers: bands such as `18-24`, and labeled codes."""

import re
from collections import Counter
from collections.abc import Collection
from math import inf
from typing import Any

from tsna_sdk.model.numbers import BOOLEAN_WORDS, read_number
from tsna_sdk.model.outliers import can_be_missing_code
from tsna_sdk.tables.names import format_cell, simplify_name
from tsna_sdk.tables.parsing.labels import is_nonresponse_label
from tsna_sdk.tables.parsing.numbers import normalize_code
from tsna_sdk.tables.readers.sheet import Labels

# Beside bands, larger numbers are measurements with a capped top, as in ages up to `90+`.
MAX_COUNT_CATEGORY = 12
_NUMBER = r"[$€£₹]?\s*(\d(?:[\d.,' ]*\d)?)"
_UNIT = r"[^\d+<>=/:-]{0,20}?"
_CLOSED_BAND = re.compile(
    rf"{_NUMBER}{_UNIT}(?:[-–—~]|\b(?:to|à|a|bis)\b)\s*<?\s*{_NUMBER}{_UNIT}|[(\[]{_NUMBER},\s?{_NUMBER}[)\]]"
)
_TOP_BAND = re.compile(
    rf"{_NUMBER}{_UNIT}(?:\+|\b(?:plus|más|mais|mehr|(?:or|and|&) ?(?:more|over|above|older|up|higher))\b){_UNIT}"
    rf"|(?:>=?|≥|over|above|more than|plus de|más de)\s*{_NUMBER}{_UNIT}"
)
_BOTTOM_BAND = re.compile(
    rf"{_NUMBER}{_UNIT}(?:or|and|&) ?(?:less|fewer|under|below|younger)"
    rf"|(?:<=?|≤|under|below|less than|up to|moins de|menos de)\s*{_NUMBER}{_UNIT}"
)


def parse_band(cell: Any) -> tuple[float, float] | None:
    """Return the lower and upper limit of a band, or None if the cell is not one."""
    if not isinstance(cell, str) or len(cell) > 60 or not cell.removeprefix("-").strip("0123456789.,"):
        return None
    text = cell.strip().casefold()
    for pattern, lower, upper in ((_CLOSED_BAND, [], []), (_TOP_BAND, [], [inf]), (_BOTTOM_BAND, [-inf], [])):
        if match := pattern.fullmatch(text):
            limits = [_parse_limit(group) for group in match.groups() if group]
            low, high = *lower, *limits, *upper
            # The limits of a date such as 2024-03 descend.
            return (low, high) if low < high else None
    return None


def _parse_limit(text: str) -> float:
    """Return NaN for text that is no number. Three digits after a point or a comma are thousands."""
    marks = ",." if re.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+", text) else ".,"
    return next((number for mark in marks if (number := read_number(text, mark)) is not None), float("nan"))


def is_banded_column(cell_counts: Counter[Any]) -> bool:
    """Return whether a column is mostly bands, or small counts that end in a band, as in 0, 1, 2, 3+."""
    bands = {cell: band for cell in cell_counts if (band := parse_band(cell))}
    if not bands:
        return False
    if 2 * sum(cell_counts[cell] for cell in bands) > cell_counts.total():
        return True
    codes = (normalize_code(cell) for cell in cell_counts if cell not in bands)
    numbers = {code for code in codes if isinstance(code, float) and not can_be_missing_code(code)}
    is_detection_limit = any(low == -inf and high > 1 for low, high in bands.values())
    return not (numbers and is_detection_limit) and all(is_count_category(number, bands.values()) for number in numbers)


def is_count_category(number: float, bands: Collection[tuple[float, float]]) -> bool:
    """Return whether a number can be a category beside `bands`: a small count that none of them contains."""
    is_covered = any(low <= number <= high for low, high in bands if -inf < low and high < inf)
    is_covered = is_covered or any(low < number < high for low, high in bands)
    return number.is_integer() and 0 <= number <= MAX_COUNT_CATEGORY and not is_covered


def is_labeled_category_column(cells: Collection[Any], labels: Labels) -> bool:
    """Return whether every code has a label that names a category, and is neither yes, no nor an amount."""
    answers = {code: label for code, label in labels.items() if not is_nonresponse_label(label)}
    if len(answers) < 2 or all(label.casefold() in BOOLEAN_WORDS for label in answers.values()):
        return False
    unlabeled = [normalize_code(cell) for cell in cells if cell not in labels]
    if answers.keys().isdisjoint(cells) or not all(
        isinstance(code, float) and can_be_missing_code(code) for code in unlabeled
    ):
        return False
    # Labels such as "1 year" and "2 years" only repeat the code with a unit.
    units = Counter(
        simplify_name(match[1])[:3]
        for code, label in answers.items()
        if (match := re.fullmatch(rf"{re.escape(format_cell(code))}(\D*)", label))
    )
    return 2 * max(units.values(), default=0) <= len(answers)
