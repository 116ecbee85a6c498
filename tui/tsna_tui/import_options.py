"""The fields of the SDK's `ImportOptions`, declared once for command-line options and for the console's dialogs."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import tsna_sdk
from tsna_sdk import Design
from tsna_sdk.model.design_syntax import parse_names
from tsna_sdk.model.formatting import split_list
from tsna_tui.parsing import parse_filters, parse_missing_codes, parse_value_or_pairs, split_on_semicolons

type ImportValues = Mapping[str, Any]
"""Unparsed option values by name: a list of texts for a repeatable option, a bool for a flag, and otherwise a text."""


class ImportOption(NamedTuple):
    """How the front ends present one field of `ImportOptions`.

    Attributes:
        label: The label of its field in the console.
        help: The help of its command-line option.
        metavar: The name of that option's value, or None for a flag.
        placeholder: What its field in the console shows when it is empty.
        split: For a repeatable option, splits the text of that field into the option's values.
    """

    label: str
    help: str
    metavar: str | None = None
    placeholder: str = ""
    split: Callable[[str], list[str]] | None = None


def _split_column_names(text: str) -> list[str]:
    return parse_names([text])


IMPORT_OPTIONS = {
    "id": ImportOption(
        "Id column", "The column of ids. Repeat it to join several.", "COLUMN", "automatic", _split_column_names
    ),
    "outcome": ImportOption(
        "Outcome column",
        "An outcome's column, if its name differs. NAME= omits an outcome.",
        "[NAME=]COLUMN",
        "name=column; ...",
        split_on_semicolons,
    ),
    "event": ImportOption(
        "Event column",
        "For a time to event: the column that is 1 for an event and 0 for a censored time.",
        "[NAME=]COLUMN",
        "1: event, 0: censored",
        split_on_semicolons,
    ),
    "date": ImportOption(
        "Date column",
        "The dates of measurement. With several visits in a row, name an outcome of each.",
        "[NAME=]COLUMN",
        "the day of import",
        split_on_semicolons,
    ),
    "stratum": ImportOption(
        "Stratum column",
        "A roster's column of strata. Repeat it to cross columns.",
        "COLUMN",
        "automatic",
        _split_column_names,
    ),
    "baseline": ImportOption(
        "Baseline column", "A roster's column of baselines.", "[NAME=]COLUMN", "name=column; ...", split_on_semicolons
    ),
    "member": ImportOption(
        "Member columns", "The column of member ids in a cluster, or none.", "COLUMN", "automatic", _split_column_names
    ),
    "missing": ImportOption(
        "Missing codes", "A missing-value code.", "[COLUMN=]CODE", "as in -999, age=99", parse_missing_codes
    ),
    "accept": ImportOption(
        "Real values",
        "A real value that looks like a code, or an unusual id.",
        "VALUE",
        "that look like codes",
        split_list,
    ),
    "where": ImportOption(
        "Only rows",
        "Read only the matching rows. Several values for a column match any of them.",
        "COLUMN=VALUE",
        "column=value; ...",
        split_on_semicolons,
    ),
    "sheet": ImportOption("Sheet", "The workbook's sheet.", "NAME"),
    "decimal": ImportOption("Decimal mark", "The decimal mark, if it is ambiguous.", "MARK"),
    "yes": ImportOption("Yes code", "The code for yes.", "CODE", "as in 1"),
    "no": ImportOption("No code", "The code for no.", "CODE", "as in 2"),
    "average": ImportOption("Average rows", "Record the mean of each subject's rows."),
    "extend_pilot": ImportOption(
        "Extend pilot", "Keep allocating equal shares while the pilot's outcomes are pending."
    ),
}
ROSTER_OPTION_NAMES = tuple(
    name for name in IMPORT_OPTIONS if name not in ("outcome", "event", "date", "yes", "no", "average")
)
OUTCOME_OPTION_NAMES = tuple(name for name in IMPORT_OPTIONS if name not in ("stratum", "baseline", "extend_pilot"))


def parse_import_options(design: Design, values: ImportValues) -> tsna_sdk.tables.ImportOptions:
    """Convert the `values` from a command or a dialog to the SDK's options."""
    outcome_names = [outcome.name for outcome in design.outcomes]
    parsed_values = {
        **values,
        "outcome": parse_value_or_pairs(values.get("outcome"), outcome_names, "OUTCOME=COLUMN"),
        "event": parse_value_or_pairs(values.get("event"), outcome_names, "OUTCOME=COLUMN"),
        "date": parse_value_or_pairs(values.get("date"), outcome_names, "OUTCOME=COLUMN"),
        "baseline": parse_value_or_pairs(values.get("baseline"), design.baselines, "BASELINE=COLUMN"),
        "where": parse_filters(values.get("where")),
    }
    return tsna_sdk.tables.ImportOptions(**parsed_values)
