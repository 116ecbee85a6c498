"""Reads dates that a table has as text in a regional format."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import date, datetime

MONTH_COUNT = 12
_SEPARATOR = re.compile(r"[-/. ]+")
# Stata writes 31mar2026, and Excel 31-Mar-2026 or 31-Mar-26.
_NAMED_MONTH_FORMATS = ("%d%b%Y", "%d/%b/%Y", "%d/%B/%Y", "%d/%b/%y")
_NUMERIC_FORMATS = ("%d/%m/%Y", "%m/%d/%Y")


def map_text_dates(cells: Collection[object]) -> dict[object, date]:
    """Return the date of each regional text among one column's `cells`, unless it is ambiguous.

    The order of day and month is known if every numeric text fits one order, and some do not fit the other.
    """
    texts = {cell for cell in cells if isinstance(cell, str)}
    dates = {text: day for pattern in _NAMED_MONTH_FORMATS for text, day in _parse_texts(texts, pattern).items()}
    fewer, more = sorted((_parse_texts(texts, pattern) for pattern in _NUMERIC_FORMATS), key=len)
    # A spreadsheet that expects the other order swaps the days up to 12, and leaves only the later ones as text.
    typed_days = [cell.day for cell in cells if isinstance(cell, date)]
    may_be_swapped = bool(typed_days) and max(typed_days) <= MONTH_COUNT
    return dates | more if fewer.keys() < more.keys() and not may_be_swapped else dates


def _parse_texts(texts: Collection[str], pattern: str) -> dict[object, date]:
    dates: dict[object, date] = {}
    for text in texts:
        with suppress(ValueError):
            dates[text] = datetime.strptime(_SEPARATOR.sub("/", text.strip()), pattern).date()
    return dates
