"""Numeric cells whose storage type or number format matters."""

from dataclasses import dataclass
from decimal import Decimal
from math import isfinite

import numpy as np

# From these magnitudes up, several integers round to the same stored value.
_FLOAT32_INTEGER_LIMIT = 2**24
_FLOAT64_INTEGER_LIMIT = 2**53
_SPREADSHEET_INTEGER_LIMIT = 10**15


class RoundedFloat(float):
    """An integer with more digits than its type holds. It is valid as a measurement, but not as an id."""

    __slots__ = ()

    @property
    def error_message(self) -> str:
        return (
            f"{self:.0f} may have been rounded: it has more digits than its column's numeric type holds. Restore the "
            "column from its source as text or, in Stata, as a long, a double or a string."
        )


@dataclass(frozen=True)
class Percentage:
    """A cell that stores 0.55 and displays 55%."""

    fraction: float

    @property
    def percent(self) -> float:
        return float(Decimal(str(self.fraction)) * 100)

    def __str__(self) -> str:
        return f"{self.percent:.15g}%"


def convert_float(value: float, is_float32: bool) -> float:
    """Mark a value that may be a rounded integer, and drop the digits that widening a 4-byte float adds."""
    if isfinite(value) and abs(value) >= (_FLOAT32_INTEGER_LIMIT if is_float32 else _FLOAT64_INTEGER_LIMIT):
        return RoundedFloat(value)
    return float(str(np.float32(value))) if is_float32 and not value.is_integer() else value


def convert_integer(value: int) -> int | str:
    """Return an integer of over 128 bits as text, since `float` and `str` raise on very large ones."""
    return value if value.bit_length() <= 128 else str(Decimal(value))


def convert_workbook_number(value: float, is_percentage: bool) -> float | str | Percentage:
    """Mark a percentage, or an integer whose digits after the 15th a spreadsheet may have set to zero."""
    if abs(value) < _SPREADSHEET_INTEGER_LIMIT:
        return Percentage(value) if is_percentage else value
    if isinstance(value, float):
        return RoundedFloat(value) if value % 10 == 0 else convert_float(value, is_float32=False)
    return RoundedFloat(value) if value % 10 == 0 and value.bit_length() <= 128 else convert_integer(value)
