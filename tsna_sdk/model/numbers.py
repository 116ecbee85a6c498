"""Validates numbers from programs, and parses numbers from text."""

import re
from math import isfinite
from numbers import Integral

from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.formatting import format_argument, format_exact, quote_text

# Fourth powers of larger values, summed and squared, would overflow.
MAX_MAGNITUDE = 1e30
# The databases store 64-bit integers.
MAX_INTEGER = 2**63 - 1

BOOLEAN_WORDS = dict.fromkeys(("yes", "y", "true", "oui", "sí", "si", "sim", "ja", "checked"), 1.0) | dict.fromkeys(
    ("no", "n", "false", "non", "não", "nao", "nein", "unchecked"), 0.0
)
# Group separators that cannot be a decimal mark: spaces of any width, and Swiss apostrophes.
_GROUP = r"[ \u00a0\u202f\u2009'’]"
_NUMBER_PATTERNS = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:(?:{_GROUP}|[{other}])\d{{3}})+|[1-9]\d?(?:[{other}]\d\d)+[{other}]\d{{3}})"
        rf"(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_NOT_DIGITS = {mark: re.compile(rf"[^\deE+{mark}-]") for mark in ".,"}


def is_absent(value: object) -> bool:
    """Return whether `value` is None, NaN or pandas' NA, whose comparisons have no truth value."""
    try:
        return value is None or bool(value != value)
    except TypeError:
        return True


def clean_number(value: object, label: str = "outcome") -> float:
    """Return any Python or numpy number or bool as a finite float. Messages call it `label`."""
    # Nearly every value of a bulk import takes this branch, twice.
    if type(value) is float and -MAX_MAGNITUDE <= value <= MAX_MAGNITUDE:
        return value + 0.0
    if isinstance(value, (str, bytes)):
        raise InvalidInput(f"{label} must be a number, got the text {quote_text(value)}. Convert it with parse_number.")
    try:
        number = float(value)  # type: ignore[arg-type]
    except OverflowError:
        raise InvalidInput(f"{label} is too large: its magnitude must be at most {MAX_MAGNITUDE:g}.") from None
    except TypeError, ValueError:
        raise InvalidInput(f"{label} must be a number, such as 3.5, got {format_argument(value)}.") from None
    if not abs(number) <= MAX_MAGNITUDE:
        raise InvalidInput(
            f"{label} must be finite, with a magnitude of at most {MAX_MAGNITUDE:g}, got {number}. "
            "Correct it, or treat it as missing."
        )
    return number + 0.0


def read_number(text: str, decimal: str) -> float | None:
    """Parse `text` with `decimal` as the decimal mark, or return None if it is not a number."""
    text = text.replace("−", "-")
    if not _NUMBER_PATTERNS[decimal].fullmatch(text):
        return None
    return float(_NOT_DIGITS[decimal].sub("", text).replace(",", "."))


def parse_number(text: str) -> float:
    """Read a value as a person types it.

    Args:
        text: A number with either decimal mark and any grouping, or a word for yes or no.

    Returns:
        The number, with 1 for yes and 0 for no.

    Raises:
        InvalidInput: The text is no number, or could be two, as `1,250` could.

    Example:
        >>> parse_number("3,5"), parse_number("1 250"), parse_number("yes")
        (3.5, 1250.0, 1.0)
    """
    text = text.strip()
    if text.casefold() in BOOLEAN_WORDS:
        return BOOLEAN_WORDS[text.casefold()]
    point, comma = read_number(text, "."), read_number(text, ",")
    if point is not None and comma is not None and "," in text and point != comma:
        raise InvalidInput(
            f"{quote_text(text)} could be {format_exact(point)} or {format_exact(comma)}. Type one of those."
        )
    number = comma if point is None else point
    if number is None:
        raise InvalidInput(f"{quote_text(text)} is not a number. Type digits, as in 0.5 or 0,5.")
    if not isfinite(number):
        raise InvalidInput(f"{quote_text(text)} is too large. Type a number within {MAX_MAGNITUDE:g} of zero.")
    return number


def validate_integer(value: object, label: str, minimum: int, maximum: int = MAX_INTEGER) -> int:
    """Return `value` as an int from `minimum` to `maximum`. Messages call it `label`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < minimum:
        raise InvalidInput(f"{label} must be an integer >= {minimum}, got {format_argument(value)}.")
    if int(value) > maximum:
        raise InvalidInput(f"{label} must be at most {maximum:,}, got {format_argument(value)}.")
    return int(value)


def validate_boolean(value: object, label: str) -> bool:
    """Return a Python or numpy bool, or 0 or 1, as a bool. Messages call it `label`."""
    if is_absent(value) or value not in (True, False):
        raise InvalidInput(f"{label} must be true or false, got {format_argument(value)}.")
    return bool(value)
