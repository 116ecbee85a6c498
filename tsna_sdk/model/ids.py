"""Validates and matches ids, names and free text."""

import re
import unicodedata

from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.formatting import format_argument, quote_text

Id = str | int
MAX_NAME_LENGTH = 100
MAX_TEXT_LENGTH = 10_000

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ZERO_FRACTION = re.compile(r"(?<=.)\.0+$")


def printable(text: str) -> str:
    """Make someone's text safe to show in a terminal.

    Args:
        text: Any text, such as an id, a note or a file's name.

    Returns:
        The text, with a space for each character that could steer a terminal or cannot be encoded.

    Example:
        >>> printable("plot" + chr(27) + "[2J")
        'plot [2J'
    """
    return _CONTROL.sub(" ", text)


def clean_name(value: object, label: str = "id") -> str:
    """Return an id or other short name without surrounding whitespace. Messages call it `label`."""
    if not isinstance(value, str):
        is_a_number = hasattr(value, "__float__") and not isinstance(value, bool) and not getattr(value, "ndim", 0)
        if not is_a_number or value != value:
            raise InvalidInput(f"{label} must be text or an integer, got {format_argument(value)}.")
        if isinstance(value, float) and abs(value) >= 2**53:
            raise InvalidInput(f"{label} {value} is a float that has lost its last digits. Give it as text.")
        if isinstance(value, int) and abs(value) >= 10**MAX_NAME_LENGTH:
            raise InvalidInput(f"{label} must have at most {MAX_NAME_LENGTH} digits, got {format_argument(value)}.")
        value = str(value).removesuffix(".0")
    name = value.strip()
    if not name:
        raise InvalidInput(f"{label} must not be blank.")
    if len(name) > MAX_NAME_LENGTH:
        raise InvalidInput(
            f"{label} must have at most {MAX_NAME_LENGTH} characters, got {len(name):,}: {quote_text(name)}."
        )
    if not name.isprintable() and _CONTROL.search(name):
        raise InvalidInput(f"{label} must not contain a control character, got {quote_text(name)}. Type it again.")
    return name


def clean_text(value: object, label: str) -> str:
    """Return a note or a reason, which may have several lines. Messages call it `label`."""
    if not isinstance(value, str | None):
        raise InvalidInput(f"{label} must be text, got {format_argument(value)}. Write a few words for the log.")
    text = (value or "").strip()
    if not text:
        raise InvalidInput(f"{label} must not be blank. Write a few words for the log.")
    if len(text) > MAX_TEXT_LENGTH:
        raise InvalidInput(f"{label} must have at most {MAX_TEXT_LENGTH:,} characters, got {len(text):,}. Shorten it.")
    if _CONTROL.search(re.sub(r"[\t\r\n]", "", text)):
        raise InvalidInput(f"{label} must not contain a control character, got {quote_text(text)}. Type it again.")
    return text


def fold_case(text: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def match_key(name: str) -> str:
    """Return the key by which names match. It ignores case, leading zeros and a trailing .0, as spreadsheets do."""
    key = name.lower() if name.isascii() else fold_case(name)
    if "." in key:
        key = _ZERO_FRACTION.sub("", key)
    return key.lstrip("0") or "0"


def get_key_stem(part: str) -> str:
    """Return a substring of the match key of every name that contains `part`."""
    return re.sub(r"^0+|\.0*$", "", fold_case(part))


def get_member_key(member: str | None) -> str:
    """Return the match key of `member`, or "" for the subject itself."""
    return match_key(member) if member else ""
