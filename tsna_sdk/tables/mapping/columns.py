"""Finds the columns of outcomes, baselines and strata: by name if an option gives one, else if exactly one fits."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from tsna_sdk.model import baselines
from tsna_sdk.model.design import Design
from tsna_sdk.model.errors import InvalidInput, TableError
from tsna_sdk.model.formatting import format_list, quote_text
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.remedies import suggest_options
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.names import (
    format_cell,
    is_id_heading,
    match_columns,
    normalize_name,
    simplify_name,
    split_words,
    to_variable_names,
)
from tsna_sdk.tables.options import ColumnMapping
from tsna_sdk.tables.readers.sheet import Labels

EXPORT_LEADING_COLUMNS = ["position", "subject", "arm", "stage", "probability", "stratum"]
ADD_HEADER_ADVICE = " If the first row is already a subject, add a header above it instead."
_BASELINE_WORDS = {"baseline", "base", "bl", "pre", "pretest", "prior", "previous"}


def build_column_error(table: Table, option_name: str, candidates: Iterable[int], advice: str = "") -> TableError:
    """Return the error that asks for one of `candidates` as the value of `option_name`."""
    content = f"{option_name}s" if option_name in ("id", "member") else option_name
    return TableError(
        f"Which column holds the {content}? Name it with ",
        suggest_options(**{option_name: ...}),
        f": {table.format_headings(candidates)}.{advice}",
    )


def is_trial_export(table: Table) -> bool:
    """Return whether the table has the layout that `export` writes."""
    return table.columns[: len(EXPORT_LEADING_COLUMNS)] == EXPORT_LEADING_COLUMNS


def find_required_column(table: Table, name: str | None, default_names: Sequence[str], option_name: str) -> int:
    """Return the column `name` or, without one, the first of `default_names` that exists. Otherwise raise."""
    if name:
        return table.find_column(name)
    for default_name in default_names:
        if match_columns(table.columns, default_name):
            return table.find_column(default_name)
    raise build_column_error(table, option_name, table.user_columns)


def find_outcome_columns(
    table: Table, mapping: ColumnMapping, design: Design, id_columns: Sequence[int]
) -> dict[Outcome, int]:
    """Return the column of each outcome that has one, in the design's order."""
    names = _resolve_outcome_mapping(mapping, design)
    for outcome, name in names.items():
        if name and outcome.components:
            raise InvalidInput(
                f"{outcome.name} is computed, so no column is read for it. Import its components: "
                f"{format_list(outcome.components)}."
            )
    columns = {outcome: table.find_column(name) for outcome, name in names.items() if name}
    mapped_columns = set(columns.values())
    for outcome in design.entered_outcomes:
        if outcome in names:
            continue
        if not design.other_outcomes:
            columns[outcome] = _infer_outcome_column(table, design, id_columns)
            continue
        candidates = [index for index in match_outcome_columns(table, design, outcome) if index not in mapped_columns]
        if len(candidates) > 1:
            raise TableError(
                f"Several columns could hold {outcome.name}. Choose with ",
                suggest_options(outcome={outcome.name: "COLUMN"}),
                f": {table.format_headings(candidates)}.",
            )
        if candidates:
            columns[outcome] = candidates[0]
    _check_outcome_columns(table, design, list(columns.values()), id_columns)
    return {outcome: columns[outcome] for outcome in design.outcomes if outcome in columns}


def _list_outcome_names(design: Design) -> str:
    return format_list(outcome.name for outcome in design.entered_outcomes)


def _check_outcome_columns(table: Table, design: Design, columns: Sequence[int], id_columns: Sequence[int]) -> None:
    """Raise unless there is at least one outcome column, and each has only one role."""
    if not columns:
        raise TableError(
            f"No column is named like an outcome ({_list_outcome_names(design)}). Map an outcome to its column, as in ",
            suggest_options(outcome={"NAME": "COLUMN"}),
            f": {table.format_headings(table.user_columns)}.",
        )
    if not set(id_columns).isdisjoint(columns):
        raise TableError(
            "id and outcome must be different columns, got "
            f"{table.format_headings(set(id_columns).intersection(columns))} for both. Name another with ",
            suggest_options(outcome=...),
            ".",
        )
    if len(set(columns)) < len(columns):
        raise TableError(
            f"Two outcomes are mapped to one column among {table.format_headings(dict.fromkeys(columns))}. Give each "
            "its own with ",
            suggest_options(outcome={"NAME": "COLUMN"}),
            ".",
        )


def _resolve_outcome_mapping(mapping: ColumnMapping, design: Design) -> dict[Outcome, str | None]:
    """Return the column name, or None to omit it, for each outcome that the `outcome` option determines."""
    if isinstance(mapping, Mapping):
        return {design.outcome_named(name): column for name, column in mapping.items()}
    if not mapping:
        return {}
    if not design.other_outcomes:
        return {design.primary: mapping}
    try:
        return dict.fromkeys(design.outcomes) | {design.outcome_named(mapping): mapping}
    except InvalidInput:
        raise InvalidInput(
            f"This trial has several outcomes. Specify which one {quote_text(mapping)} holds with ",
            suggest_options(outcome={"NAME": mapping}),
            f": {_list_outcome_names(design)}.",
        ) from None


def match_outcome_columns(table: Table, design: Design, outcome: Outcome) -> list[int]:
    """Return the columns that are named like `outcome`. A trial's export names the primary one `outcome`."""
    if not is_trial_export(table):
        indexes = match_columns(table.columns, outcome.name) or _match_described_columns(table, outcome)
        return [index for index in indexes if not _is_baseline_of(table.columns[index], outcome.name)]
    if outcome.name == design.primary.name:
        return match_columns(table.columns, "outcome")
    # A Stata export has converted the outcomes' names to variable names.
    names = [other.name for other in design.other_outcomes]
    stata_names = dict(zip(names, to_variable_names(names, ascii_only=False), strict=True))
    heading = outcome.name if set(names) <= set(table.columns) else stata_names[outcome.name]
    heading = heading if heading in table.columns else outcome.name
    return match_columns(table.columns, f"outcome_{outcome.name}") or match_columns(table.columns, heading)


def _match_described_columns(table: Table, outcome: Outcome) -> list[int]:
    """Return the columns that have the outcome's label, or its name or label and then its unit: `Yield (t/ha)`."""
    names = [outcome.label] if outcome.label else []
    if outcome.unit:
        names += [f"{name} {outcome.unit}" for name in (outcome.name, *names)]
    keys = set(map(normalize_name, names))
    return [index for index in table.user_columns if normalize_name(table.columns[index]) in keys]


def _is_baseline_of(heading: str, outcome_name: str) -> bool:
    """Return whether a heading such as `baseline.kg` names an earlier measurement of the outcome."""
    extra_words = set(split_words(heading)) - set(split_words(outcome_name))
    return normalize_name(heading) != normalize_name(outcome_name) and not _BASELINE_WORDS.isdisjoint(extra_words)


def _infer_outcome_column(table: Table, design: Design, id_columns: Sequence[int]) -> int:
    """Return the column of a design's only outcome: the one named like it, or the only other column."""
    matches = match_outcome_columns(table, design, design.primary) or match_columns(table.columns, "outcome")
    if len(matches) == 1:
        return matches[0]
    other_columns = [index for index in table.user_columns if index not in id_columns]
    id_heading = table.columns[id_columns[-1]] if id_columns else ""
    if not matches and not other_columns:
        raise TableError(
            f"The header names only {quote_text(id_heading)}. Give the ids and the outcomes a named column each."
        )
    # A first data row with a mistyped id matches no subject, but its other cells have no letters.
    has_letters = any(character.isalpha() for index in other_columns for character in table.columns[index])
    lacks_header = not is_id_heading(id_heading) and not has_letters
    if not matches and len(other_columns) == 1 and not lacks_header:
        is_baseline = other_columns == match_columns(table.columns, (*design.baselines, "baseline")[0])
        if not is_baseline and _is_similar_to_outcome(table.columns[other_columns[0]], design.primary.name):
            return other_columns[0]
    raise build_column_error(table, "outcome", matches or other_columns, ADD_HEADER_ADVICE if lacks_header else "")


def _is_similar_to_outcome(heading: str, outcome_name: str) -> bool:
    """Return whether a table's only other column could be the outcome. A roster's `age` is not `yield_kg`."""
    heading_key, outcome_key = simplify_name(heading), simplify_name(outcome_name)
    heading_numbers, outcome_numbers = (
        [digits.lstrip("0") for digits in re.findall(r"\d+", text)] for text in (heading, outcome_name)
    )
    if heading_numbers and outcome_numbers and heading_numbers != outcome_numbers:
        return False
    is_denominator = "per" in split_words(heading) and outcome_key in simplify_name(heading.casefold().split("per")[-1])
    if is_denominator or _is_baseline_of(heading, outcome_name):
        return False
    is_generic = outcome_key == "outcome" or heading_key in ("value", "y", "result")
    return is_generic or heading_key[:4] == outcome_key[:4] or outcome_key in heading_key


def find_baseline_columns(
    table: Table, mapping: ColumnMapping, design: Design, optional_names: Collection[str] = ()
) -> dict[str, int]:
    """Return each baseline's column. Each requires one, unless it is in `optional_names` or `mapping` omits it."""
    names = design.baselines
    if isinstance(mapping, Mapping):
        column_names = {baselines.resolve_name(names, name): column for name, column in mapping.items()}
    elif mapping and len(names) > 1 and optional_names and match_key(mapping) in map(match_key, names):
        column_names = dict.fromkeys(optional_names) | {baselines.resolve_name(names, mapping): mapping}
    elif mapping and len(names) > 1:
        raise InvalidInput(
            f"This trial has several baselines. Specify which one {quote_text(mapping)} holds, as in ",
            suggest_options(baseline={names[0]: mapping}),
            ".",
        )
    else:
        column_names = {names[0]: mapping} if mapping else {}
    columns: dict[str, int] = {}
    for name in names:
        if name in column_names:
            if column_name := column_names[name]:
                columns[name] = table.find_column(column_name)
        elif len(names) == 1 and (name not in optional_names or match_columns(table.columns, "baseline")):
            columns[name] = find_required_column(table, None, [name, "baseline"], "baseline")
        elif match_columns(table.columns, name) or match_columns(table.columns, f"baseline_{name}"):
            columns[name] = find_required_column(table, None, [name, f"baseline_{name}"], "baseline")
        elif name not in optional_names:
            raise TableError(
                f"Which column holds the baseline {name}? Name it with ",
                suggest_options(baseline={name: "COLUMN"}),
                ", or omit it with ",
                suggest_options(baseline={name: ""}),
                f": {table.format_headings(table.user_columns)}.",
            )
    return columns


def find_stratum_columns(table: Table, names: Sequence[str], design: Design) -> list[int]:
    """Return the columns that together hold a subject's stratum, which are none if the design has no strata."""
    if not design.strata:
        return []
    factor_names = list(design.stratum_factors)
    factor_columns = [index for name in factor_names for index in match_columns(table.columns, name)[:1]]
    has_factor_columns = bool(factor_names) and len(factor_columns) == len(factor_names)
    if names:
        columns = table.find_columns(names)
        return factor_columns if has_factor_columns and sorted(columns) == sorted(factor_columns) else columns
    if has_factor_columns and not match_columns(table.columns, "stratum"):
        return table.find_columns(factor_names)
    return [infer_stratum_column(table, design)]


def infer_stratum_column(table: Table, design: Design) -> int:
    """Return the column that is named `stratum`, or else the only one that contains the design's strata."""
    if not match_columns(table.columns, "stratum"):
        candidates = [index for index in table.user_columns if _contains_strata(table, index, design)]
        if len(candidates) == 1:
            return candidates[0]
    return find_required_column(table, None, ["stratum", "strata"], "stratum")


def format_stratum(cell: Any, labels: Labels, design: Design) -> str:
    """Return a cell's label if that is a stratum, and otherwise its code."""
    if cell in labels:
        with suppress(InvalidInput):
            return design.check_stratum(labels[cell]) or ""
    return format_cell(cell)


def _contains_strata(table: Table, index: int, design: Design) -> bool:
    """Return whether all of the column's sampled cells are strata. Numbers alone could match by chance."""
    labels = {format_cell(code): label for code, label in table.get_labels(index).items()}
    cells = (row[index] for row in table.sample if row[index])
    try:
        strata = [design.check_stratum(format_stratum(cell, labels, design)) for cell in cells]
    except InvalidInput:
        return False
    return not all(str(stratum).isdigit() for stratum in strata)
