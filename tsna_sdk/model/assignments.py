"""Arms and kit numbers that subjects were given outside a trial's file."""

from collections.abc import Mapping

from tsna_sdk.model.design import Design
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.formatting import format_list, quote_text
from tsna_sdk.model.ids import clean_name, match_key

type Assignments = Mapping[str, str | int]
"""By a subject's match key, the name of its arm or the number of its kit."""


def parse_arm(design: Design, raw_value: object) -> str:
    """Return the arm that `raw_value` names, as the design spells it."""
    key = match_key(clean_name(raw_value, "arm"))
    for arm in design.arms:
        if match_key(arm) == key:
            return arm
    raise InvalidInput(f"arm must be one of {format_list(design.arms, 20)}, got {quote_text(raw_value)}.")


def parse_kit_number(raw_value: object) -> int:
    text = clean_name(raw_value, "kit")
    if not text.isdecimal():
        raise InvalidInput(f"kit must be a kit's number, such as 1001, got {quote_text(raw_value)}.")
    return int(text)
