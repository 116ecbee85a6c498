"""The rows for the import options, in the dialogs that import a table or link a form."""

from collections.abc import Mapping
from typing import Any

from tsna_tui.console.dialogs.forms import Row
from tsna_tui.console.widgets.controls import Choice, TextField, create_yes_no_choice
from tsna_tui.import_options import IMPORT_OPTIONS

COMMON_OPTION_NAMES = ("where", "missing", "accept", "decimal")


def _create_import_row(name: str) -> Row:
    """Create the row for the import option `name`, with the field that suits its type."""
    option = IMPORT_OPTIONS[name]
    if name == "decimal":
        return Row(option.label, Choice({"automatic": None, "point": ".", "comma": ","}))
    if option.metavar is None:
        return Row(option.label, create_yes_no_choice())
    return Row(option.label, TextField(placeholder=option.placeholder), is_optional=True)


def create_import_rows(*names: str) -> dict[str, Row]:
    return {name: _create_import_row(name) for name in names}


def split_import_values(field_values: Mapping[str, Any]) -> dict[str, Any]:
    """Select the import options in `field_values`, and split the text of each repeatable one into its values."""
    return {
        name: option.split(field_values[name] or "") if option.split else field_values[name]
        for name, option in IMPORT_OPTIONS.items()
        if name in field_values
    }
