"""Parses a whole column of measurements, since one cell does not determine what `1,250` or `999` means."""

from collections.abc import Collection, Iterable
from typing import Any

from tsna_sdk.model import outliers
from tsna_sdk.model.errors import InvalidInput, TableError
from tsna_sdk.model.formatting import format_exact, quote_text
from tsna_sdk.model.numbers import BOOLEAN_WORDS, MAX_MAGNITUDE
from tsna_sdk.model.remedies import Message, suggest_options
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.names import format_cell
from tsna_sdk.tables.parsing.codes import ValueCodes
from tsna_sdk.tables.parsing.labels import find_nonresponse_codes, is_nonresponse_label, map_boolean_labels, strip_code
from tsna_sdk.tables.parsing.numbers import (
    InvalidCell,
    ParsedColumn,
    describe_non_number,
    normalize_code,
    parse_numbers,
)
from tsna_sdk.tables.parsing.percentages import check_percentages
from tsna_sdk.tables.readers.sheet import DeclaredMissing, Labels


def parse_column(cells: Iterable[Any], codes: ValueCodes, table: Table, index: int | None) -> ParsedColumn:
    """Parse each distinct cell of the column at `index` as a number, a missing code, a blank or an error."""
    parsed_cells = parse_numbers(cells, codes.decimal, table.sheet.separator)
    _check_codes_with_commas(codes.missing, parsed_cells)
    labels = {code: strip_code(label, code) for code, label in table.get_labels(index).items()}
    declared = _apply_declared_codes(parsed_cells, codes, labels)
    if codes.shared:
        _check_shared_codes(parsed_cells, declared, codes, labels)
    remaining = parsed_cells
    if declared:
        remaining = {cell: parsed for cell, parsed in parsed_cells.items() if cell not in declared}
    remaining |= _map_na_to_blank(remaining, codes)
    if codes.yes is not None:
        return remaining | declared | _reject_numbers(remaining)
    # Each step returns new results for the cells that it changes.
    if labels:
        remaining |= _apply_labels(remaining, codes, labels)
    remaining |= _reject_undeclared_codes(remaining, codes)
    remaining |= check_percentages(remaining, codes.map_declared_codes(), codes.is_accepted)
    if not codes.is_binary:
        remaining |= _reject_boolean_words(remaining)
    return remaining | declared


def _check_codes_with_commas(missing_codes: list[object], parsed_cells: ParsedColumn) -> None:
    """Raise if a code such as `-99,999` is in no cell but one of its parts is, since it may be meant as a list."""
    for code in (text for text in map(format_cell, missing_codes) if "," in text):
        comma_cells = (cell for cell in parsed_cells if type(cell) is str and "," in cell)
        if normalize_code(code) in map(normalize_code, comma_cells):
            continue
        present_values = {
            parsed if type(parsed) is float else normalize_code(cell)
            for cell, parsed in parsed_cells.items()
            if parsed is not None
        }
        if present_parts := [part.strip() for part in code.split(",") if normalize_code(part) in present_values]:
            raise InvalidInput(
                f"{quote_text(code)} could be one code or a list, and some cells hold {quote_text(present_parts[0])}. "
                "Write one number as in -99.9 or 9999, a list of numbers as in '-99, 999', and words one code at a "
                "time."
            )


def _check_shared_codes(parsed_cells: ParsedColumn, declared: ParsedColumn, codes: ValueCodes, labels: Labels) -> None:
    """Raise if a missing code that was declared for all columns is a plausible value of this one."""
    for cell, declared_value in declared.items():
        value = parsed_cells[cell]
        if not isinstance(declared_value, DeclaredMissing) or type(value) is not float:
            continue
        if (normalize_code(cell) if _is_boolean_word(cell) else value) not in codes.shared:
            continue
        other_values = {other for key, other in parsed_cells.items() if type(other) is float and key not in declared}
        if _is_boolean_word(cell):
            is_plausible = other_values <= {0, 1}
        elif cell in labels:
            is_plausible = not is_nonresponse_label(labels[cell]) and not outliers.looks_like_code(value)
        elif codes.yes is not None:
            is_plausible = False
        else:
            is_plausible = value in (0, 1) if codes.is_binary else _is_plausible(value, other_values)
        if is_plausible:
            raise TableError(
                f"The missing code {declared_value.code} is also a plausible value of {quote_text(codes.column)}. "
                "Give the code only for the columns in which it marks a missing value, as in ",
                suggest_options(missing=[f"COLUMN={declared_value.code}"]),
                ".",
            )


def _is_plausible(value: float, other_values: Collection[float]) -> bool:
    """Return whether `value` could be a measurement among the column's other values."""
    span = outliers.compute_trimmed_span([other for other in other_values if not outliers.looks_like_code(other)])
    if value < 0 and (span is None or span.low >= 0):
        return False
    if span is None or outliers.can_be_missing_code(value):
        return outliers.describe_missing_code(value, span) is None
    return span.measure_distance(value) <= (span.high - span.low) / 2


def _is_boolean_word(cell: Any) -> bool:
    return isinstance(cell, str) and normalize_code(cell) in BOOLEAN_WORDS


def _apply_declared_codes(parsed_cells: ParsedColumn, codes: ValueCodes, labels: Labels) -> ParsedColumn:
    """Return the value of each cell whose code or label is declared as missing, yes or no."""
    values_by_code = codes.map_declared_codes()
    results: ParsedColumn = {}
    for cell, parsed in parsed_cells.items() if values_by_code else ():
        is_number = type(parsed) is float and not (parsed in (0, 1) and _is_boolean_word(cell))
        if is_number and parsed in values_by_code:
            results[cell] = values_by_code[parsed]
        elif not is_number and isinstance(word := normalize_code(cell), str) and word and word in values_by_code:
            results[cell] = values_by_code[word]
        elif cell in labels and normalize_code(labels[cell]) in values_by_code:
            results[cell] = values_by_code[normalize_code(labels[cell])]
    return results


def _map_na_to_blank(parsed_cells: ParsedColumn, codes: ValueCodes) -> ParsedColumn:
    """Return a blank for each `N/A` among measurements. Among other text, it may be a category."""
    invalid_cells = (cell for cell, parsed in parsed_cells.items() if isinstance(parsed, InvalidCell))
    texts = {cell: text for cell in invalid_cells if isinstance(text := normalize_code(cell), str)}
    if set(texts.values()) != {"n/a"}:
        return {}
    has_numbers = any(
        isinstance(normalize_code(cell), float) for cell, parsed in parsed_cells.items() if parsed is not None
    )
    return dict.fromkeys(texts) if has_numbers or codes.is_binary else {}


def _reject_numbers(parsed_cells: ParsedColumn) -> ParsedColumn:
    """Return an error for each number, in a column whose codes for yes and no have been applied."""
    return {
        cell: _build_invalid_cell(cell, "is the code for neither yes nor no")
        for cell, parsed in parsed_cells.items()
        if type(parsed) is float and not _is_boolean_word(cell)
    }


def _build_invalid_cell(cell: Any, cause: str) -> InvalidCell:
    text = format_cell(cell)
    return InvalidCell(
        Message(f"{quote_text(text)} {cause}. Fix the cell, or declare it with ", suggest_options(missing=[text]), ".")
    )


def _build_unconfirmed_cell(value: float, cause: str, codes: ValueCodes) -> InvalidCell:
    code = format_exact(value)
    advice = "Declare it with ", codes.suggest_missing(code), ", or confirm that it is a measurement with "
    return InvalidCell(Message(cause, " ", *advice, suggest_options(accept=[code]), "."), unconfirmed_value=value)


def _apply_labels(parsed_cells: ParsedColumn, codes: ValueCodes, labels: Labels) -> ParsedColumn:
    """Return an error for each code that is labeled as a nonresponse, and 1 or 0 for a yes-or-no question's codes."""
    declared = codes.map_declared_codes()
    numeric_labels = {
        float(code): label
        for code, label in labels.items()
        if isinstance(code, int | float) and code not in declared and normalize_code(label) not in declared
    }
    values = {parsed for parsed in parsed_cells.values() if type(parsed) is float}
    unlabeled = {value for value in values - numeric_labels.keys() if not outliers.can_be_missing_code(value)}
    nonresponses = {
        code
        for code in find_nonresponse_codes(numeric_labels, unlabeled)
        if not codes.is_accepted(code, numeric_labels[code])
    }
    answers = {code: label for code, label in numeric_labels.items() if code not in nonresponses}
    booleans = map_boolean_labels(answers)
    # On a longer scale, yes and no are only two of its points.
    if not codes.is_binary and (unlabeled or booleans.keys() != answers.keys()):
        booleans = {}
    is_recoded = any(code != value for code, value in booleans.items())
    results: ParsedColumn = {}
    for cell, parsed in parsed_cells.items():
        if type(parsed) is not float:
            if isinstance(parsed, InvalidCell) and labels.get(cell, "").casefold() in BOOLEAN_WORDS:
                results[cell] = BOOLEAN_WORDS[labels[cell].casefold()]
        elif parsed in nonresponses:
            cause = (
                f"{format_exact(parsed)} is labeled {quote_text(numeric_labels[parsed])}, which may be a nonresponse."
            )
            results[cell] = _build_unconfirmed_cell(parsed, cause, codes)
        elif parsed in booleans:
            results[cell] = booleans[parsed]
        elif is_recoded:
            results[cell] = _build_invalid_cell(cell, "is labeled neither yes nor no")
    return results


def _reject_undeclared_codes(parsed_cells: ParsedColumn, codes: ValueCodes) -> ParsedColumn:
    """Return an error for each value that is too large, or that is a typical missing code far from the others."""
    numbers = {parsed for parsed in parsed_cells.values() if type(parsed) is float}
    too_large = {value for value in numbers if abs(value) > MAX_MAGNITUDE}
    candidates = {value for value in numbers if outliers.can_be_missing_code(value) and not codes.is_accepted(value)}
    if not candidates and not too_large:
        return {}
    span = outliers.compute_trimmed_span(numbers - candidates - too_large)
    causes = {value: cause for value in candidates if (cause := outliers.describe_missing_code(value, span))}
    results: ParsedColumn = {}
    for cell, parsed in parsed_cells.items():
        if type(parsed) is float and parsed in too_large:
            results[cell] = _build_invalid_cell(cell, "is too large to be a measurement")
        elif type(parsed) is float and parsed in causes:
            results[cell] = _build_unconfirmed_cell(parsed, causes[parsed], codes)
    return results


def _reject_boolean_words(parsed_cells: ParsedColumn) -> ParsedColumn:
    """Return an error for each yes or no among measurements, where "no" can mean either missing or zero."""
    words = {cell: parsed for cell, parsed in parsed_cells.items() if parsed in (0, 1) and _is_boolean_word(cell)}
    if not words or all(parsed in (0, 1) for parsed in parsed_cells.values() if type(parsed) is float):
        return {}
    return {cell: InvalidCell(describe_non_number(cell), float(parsed == 1)) for cell, parsed in words.items()}
