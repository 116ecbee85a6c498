"""Reads a column of arms that were assigned outside TSNA."""

from collections.abc import Mapping, Sequence
from typing import Any

from tsna_sdk.model.errors import TableError
from tsna_sdk.model.formatting import format_list, quote_text
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.remedies import suggest_options
from tsna_sdk.tables.cells import is_blank
from tsna_sdk.tables.names import format_cell, simplify_name
from tsna_sdk.tables.parsing.codes import ValueCodes
from tsna_sdk.tables.parsing.numbers import normalize_code
from tsna_sdk.tables.readers.sheet import DeclaredMissing, Labels

ARM_HEADINGS = ("arm", "treatment", "treat", "treated", "group")
_CONTROL_NAMES = {"0", "c", "control", "placebo", "none", "no", "false", "comparison", "usualcare", "untreated"}


def get_cell_key(cell: Any) -> str:
    return match_key(format_cell(cell))


def has_value(cell: Any, labels: Labels, codes: ValueCodes) -> bool:
    """Return whether a cell is neither blank nor a missing code."""
    if isinstance(cell, DeclaredMissing) or is_blank(cell):
        return False
    return codes.map_declared_codes().keys().isdisjoint(map(normalize_code, (cell, labels.get(cell, cell))))


def match_control(names: Mapping[str, str], control: object) -> Sequence[str]:
    """Return the keys that `control` names or, if it is None, that look like a control. `names` is by key."""
    if control is None:
        return [key for key, name in names.items() if simplify_name(name) in _CONTROL_NAMES]
    if get_cell_key(control) in names:
        return [get_cell_key(control)]
    return [key for key, name in names.items() if simplify_name(name) == simplify_name(control)]


def find_control(names: Mapping[str, str], control: object) -> str:
    """Return the control's key, or raise TableError. `names` has each arm's label by its key."""
    if len(matches := match_control(names, control)) != 1:
        arms = format_list(map(quote_text, names.values()))
        cause = "" if control is None else f"{quote_text(control)} is not one arm. "
        raise TableError(f"{cause}Which arm is the control? Name it with ", suggest_options(control=...), f": {arms}.")
    return matches[0]
