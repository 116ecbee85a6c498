"""Parses the text of a command-line option or of a field in the console."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tsna_sdk import Design, Experiment, InvalidInput, Remedy, UnknownSubject
from tsna_sdk.model.design_syntax import parse_pairs
from tsna_sdk.model.formatting import format_exact, format_list, quote_text, split_list

MAX_INTEGER_DIGITS = 18
# The budget of a design that is not yet sized.
PROVISIONAL_BUDGET = 10_000


class UnconfirmedBaselineError(InvalidInput):
    """A baseline looks like a data entry error. `warning` says why, and accepting `value_text` confirms it."""

    def __init__(self, warning: str, value_text: str) -> None:
        remedy = Remedy(None, {"accept": value_text})
        super().__init__(f"{warning} Leave it out, or confirm that it is right with ", remedy, ".")
        self.warning, self.value_text = warning, value_text


def split_on_semicolons(text: str) -> list[str]:
    return [part.strip() for part in text.split(";") if part.strip()]


def parse_count(text: str, parameter: str) -> int:
    """Parse the value of `parameter` as an integer >= 0, with any thousands separator."""
    digits = re.sub(r"[,. ](?=\d{3}\b)", "", text.strip())
    if not digits.isdecimal() or len(digits) > MAX_INTEGER_DIGITS:
        raise InvalidInput(f"{parameter} must be a whole number, such as 600, got {quote_text(text)}.")
    return int(digits)


def parse_path(text: str, directory: Path) -> Path:
    """Resolve a typed or dropped path, which may be quoted, against `directory`."""
    return directory / os.path.expanduser(text.strip().strip("\"'"))


def is_subject_id(trial: Experiment, text: str) -> bool:
    try:
        return bool(trial.subject(text))
    except UnknownSubject, InvalidInput:
        return False


def parse_outcome_value(design: Design, text: str, outcome: str | None) -> float:
    """Parse a value of `outcome`. Reject a yes or no for a numeric outcome if the design has a binary one."""
    declared_outcome = design.outcome_named(outcome) if outcome else design.primary
    value = declared_outcome.model.parse_value(text)
    binary_names = [candidate.name for candidate in design.outcomes if candidate.model.parses_yes_no]
    if text.strip().isalpha() and binary_names and not declared_outcome.model.parses_yes_no:
        raise InvalidInput(
            f"{declared_outcome.name} must be a number, got {quote_text(text)}. "
            f"Type one, or give this as the outcome {format_list(binary_names, 3)}."
        )
    return value


def parse_kept_columns(names: Sequence[str] | None) -> bool | list[str]:
    """Return the column names, or True if the only name is `all`."""
    column_names = list(names or ())
    return True if column_names == ["all"] else column_names


def parse_value_or_pairs(texts: Sequence[str] | None, names: Sequence[str], syntax: str) -> str | dict[str, str] | None:
    """Parse a single value, which may contain an equals sign, or else `NAME=VALUE` pairs for some of `names`."""
    if not texts:
        return None
    prefix, separator, _ = texts[0].partition("=")
    is_pair = bool(separator) and (len(names) > 1 or prefix.strip().casefold() in map(str.casefold, names))
    return parse_pairs(texts, syntax) if is_pair or len(texts) > 1 else texts[0]


def parse_filters(texts: Iterable[str] | None) -> dict[str, list[str]]:
    """Parse `COLUMN=VALUE` filters into the allowed values of each column."""
    values_by_column: dict[str, list[str]] = {}
    for text in texts or ():
        column, separator, value = text.partition("=")
        if not separator:
            raise InvalidInput(f"A row filter must be COLUMN=VALUE, got {quote_text(text)}.")
        values_by_column.setdefault(column.strip(), []).append(value)
    return values_by_column


def parse_missing_codes(text: str) -> list[str]:
    """Split `-999, mood=98, 99; n/a`. A column's name applies up to the next name or semicolon."""
    codes = []
    for group in split_on_semicolons(text):
        prefix = ""
        for code in split_list(group):
            codes.append(code if "=" in code else prefix + code)
            prefix = code[: code.rfind("=") + 1] or prefix
    return codes


def parse_baselines(
    trial: Experiment, texts: str | Mapping[str, str] | None, accept: Sequence[str] | None
) -> dict[str, Any] | None:
    """Parse baselines by name, with None for a blank. Reject a suspicious value unless it is in `accept`."""
    if not texts:
        return None
    declared_names = trial.design.baselines
    if isinstance(texts, str):
        if not declared_names:
            raise InvalidInput("This trial declares no baseline. Leave it out.")
        if len(declared_names) > 1:
            raise InvalidInput(
                f"This trial declares several baselines. Give each as NAME=VALUE, for {format_list(declared_names)}."
            )
        texts = {declared_names[0]: texts}
    baselines = trial.read_baselines(texts)
    accepted_texts = split_list(", ".join(accept or ()))
    for name, warning in baselines.doubts.items():
        value = baselines.values[name]
        accepted_values = (trial.read_baselines({name: text}).values.get(name) for text in accepted_texts)
        if format_exact(value) not in (*accepted_texts, *(accept or ())) and value not in accepted_values:
            raise UnconfirmedBaselineError(warning, format_exact(value))
    blanks = {name: None for name, text in texts.items() if not text.strip()}
    return blanks | baselines.values
