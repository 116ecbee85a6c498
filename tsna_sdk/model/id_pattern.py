"""A mask that ids must fit, such as P-###."""

import re
from functools import lru_cache

from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.formatting import quote_text

_WILDCARDS = {"#": "[0-9]", "@": r"[^\W\d_]", "?": r"[^\W_]"}
WILDCARD_HELP = "# is a digit, @ a letter and ? either"


def check_mask(mask: str) -> None:
    """Raise InvalidInput if `mask` has no wildcard or is a regular expression, which would reject every id."""
    if not _WILDCARDS.keys() & set(mask) or re.search(r"[\\\[\]{}*^$]", mask):
        raise InvalidInput(f"id_pattern must be a mask such as P-###, where {WILDCARD_HELP}, got {quote_text(mask)}.")


@lru_cache(maxsize=16)
def _compile_mask(mask: str) -> re.Pattern[str]:
    return re.compile("".join(_WILDCARDS.get(character, re.escape(character)) for character in mask), re.IGNORECASE)


def check_id_matches(mask: str | None, name: str) -> None:
    """Raise InvalidInput unless `name` matches `mask`. A suffix after @, which disambiguates an id, is ignored."""
    if mask and not _compile_mask(mask).fullmatch(name.partition("@")[0]):
        raise InvalidInput(
            f"{quote_text(name)} does not fit the id_pattern {mask}, where {WILDCARD_HELP}. Check the id."
        )


def format_numbered_id(mask: str | None, number: int) -> str:
    """Return the id for `number` under `mask`. Raise InvalidInput if it does not fit."""
    if not mask:
        return str(number)
    digit_count = mask.count("#")
    if "@" in mask or "?" in mask or number >= 10**digit_count:
        raise InvalidInput(
            f"The next free number, {number}, does not fit the id_pattern {mask}. Give the subject's id."
        )
    digits = iter(str(number).zfill(digit_count))
    return "".join(next(digits) if character == "#" else character for character in mask)
