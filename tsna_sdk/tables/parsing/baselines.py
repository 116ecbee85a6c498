"""Parses a roster's baseline column as numbers or as categories."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from tsna_sdk.model import outliers
from tsna_sdk.model.baselines import Value, describe_synonym
from tsna_sdk.model.covariate import Covariate
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.formatting import format_exact, format_list, quote_text
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.numbers import BOOLEAN_WORDS
from tsna_sdk.model.remedies import Message, suggest_options
from tsna_sdk.tables.cells import describe_cell_error
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.names import format_cell, has_digit
from tsna_sdk.tables.parsing.categories import (
    is_banded_column,
    is_count_category,
    is_labeled_category_column,
    parse_band,
)
from tsna_sdk.tables.parsing.codes import ValueCodes
from tsna_sdk.tables.parsing.labels import is_nonresponse_label, strip_code
from tsna_sdk.tables.parsing.numbers import InvalidCell, normalize_code
from tsna_sdk.tables.parsing.values import parse_column
from tsna_sdk.tables.readers.sheet import DeclaredMissing

# A column with more distinct texts than this that start with a digit or a symbol holds amounts or dates.
_MAX_NUMBERED_CATEGORIES = 12


class BaselineParser:
    """Parses the `cells` of one baseline.

    Unless `covariate` declares its type, the trial's `stored_values` of that baseline determine it. They also help to
    detect outliers, unless they are cluster means, which they are if `has_member_rows`.
    """

    def __init__(
        self,
        covariate: Covariate,
        table: Table,
        index: int,
        cells: Sequence[Any],
        codes: ValueCodes,
        stored_values: Sequence[Value],
        has_member_rows: bool,
    ) -> None:
        name = covariate.name
        self._covariate, self._name, self._codes = covariate, name, codes
        self._parsed_cells = parse_column(cells, codes, table, index)
        self._labels = {code: strip_code(label, code) for code, label in table.get_labels(index).items()}
        cell_counts = Counter(cells)
        for cell, parsed in self._parsed_cells.items():
            if parsed is None or type(parsed) is DeclaredMissing:
                del cell_counts[cell]
        is_banded = is_banded_column(cell_counts)
        self._bands = [band for cell in cell_counts if (band := parse_band(cell))] if is_banded else []
        self._is_labeled = is_labeled_category_column(cell_counts, self._labels)
        if covariate.categories or covariate.is_numeric:
            self._is_categorical = bool(covariate.categories)
        elif stored_values:
            self._is_categorical = 2 * sum(isinstance(value, str) for value in stored_values) > len(stored_values)
        else:
            self._is_categorical = self._is_labeled or is_banded or _is_text_category_column(cell_counts)
        self._span = None
        self._synonym_warnings: dict[str, str] = {}
        self.usual_values: dict[Any, Value | None] = {}
        """By cell, the values that are known to be valid and to need no confirmation."""
        if covariate.is_bounded:
            return
        if self._is_categorical:
            categories: dict[str, str] = {}
            for cell, _ in cell_counts.most_common():
                categories.setdefault(match_key(self._format_category(cell)), self._format_category(cell))
            table.notes.append(f"Read {name} as categories: {format_list(categories.values(), 6)}.")
            self._synonym_warnings = _find_synonyms(name, categories.values(), stored_values)
        else:
            values = *map(self._parsed_cells.get, cells), *(() if has_member_rows else stored_values)
            self._span = outliers.compute_trimmed_span([value for value in values if isinstance(value, float)])
            if span := self._span:
                self.usual_values = {
                    cell: value
                    for cell, value in self._parsed_cells.items()
                    if type(value) is float and span.low <= value <= span.high
                }

    def _format_category(self, cell: Any) -> str:
        return self._labels.get(cell) or format_cell(cell)

    def parse_cell(self, cell: Any) -> Value | None:
        """Return a cell's number or category, or None if it is blank or missing. Raise if it is invalid."""
        parsed = self._parsed_cells[cell]
        if self._covariate.categories:
            return self._parse_declared_category(cell)
        if parsed is None or isinstance(parsed, DeclaredMissing):
            return None
        if self._is_categorical and not describe_cell_error(cell) and not isinstance(cell, InvalidCell):
            if message := self._check_category(cell):
                raise InvalidInput(f"In the baseline {self._name}: ", message)
            return self._format_category(cell)
        if isinstance(parsed, InvalidCell):
            if not self._covariate.is_numeric and parse_band(cell) and self._codes.is_accepted(cell):
                return self._format_category(cell)
            raise InvalidInput(f"In the baseline {self._name}: ", parsed.message)
        return parsed

    def _parse_declared_category(self, cell: Any) -> Value | None:
        """Return the declared category that a cell's label or code is, or None if the cell is blank or missing."""
        parsed = self._parsed_cells[cell]
        if isinstance(parsed, DeclaredMissing):
            return None
        for text in (self._format_category(cell), format_cell(cell)):
            with suppress(InvalidInput):
                return self._covariate.check(text)
        if parsed is None:
            return None
        raise InvalidInput(
            f"baseline {self._name} must be one of: {format_list(self._covariate.categories)}, got "
            f"{quote_text(self._format_category(cell))}. Fix the cell, or declare it as a missing-value code with ",
            self._codes.suggest_missing(format_cell(cell)),
            ".",
        )

    def _check_category(self, cell: Any) -> Message | None:
        """Return a message if a cell among labeled codes or bands may not be a category."""
        text = self._format_category(cell)
        if self._is_labeled:
            needs_confirmation = cell not in self._labels or is_nonresponse_label(text)
        elif self._bands:
            code = normalize_code(text)
            is_count = isinstance(code, float) and is_count_category(code, self._bands)
            needs_confirmation = has_digit(text) and not is_count and not parse_band(text)
        else:
            return None
        if not needs_confirmation or self._codes.is_accepted(cell, text):
            return None
        code_text = format_cell(cell)
        subject = f"{code_text} is labeled {quote_text(text)}, which" if cell in self._labels else quote_text(text)
        return Message(
            f"{subject} may not be a category. Fix the cell, declare it as a missing-value code with ",
            self._codes.suggest_missing(code_text),
            ", or confirm that it is a category with ",
            suggest_options(accept=[code_text]),
            ".",
        )

    def describe_unusual_value(self, value: Value | None) -> Message | None:
        """Return a message for an unconfirmed outlier or second spelling, since one can change the estimated effect."""
        if isinstance(value, str):
            cause = self._synonym_warnings.get(match_key(value)) if self._synonym_warnings else None
        else:
            cause = None if value is None else outliers.describe_baseline_outlier(value, self._name, self._span)
        if not cause or self._codes.is_accepted(value):
            return None
        noun = "separate category" if self._is_categorical else "measurement"
        return Message(
            cause,
            f" Fix the cell, or confirm that it is a {noun} with ",
            suggest_options(accept=[format_exact(value)]),
            ".",
        )


def _find_synonyms(name: str, categories: Collection[str], stored_values: Sequence[Value]) -> dict[str, str]:
    """Return a warning, by match key, for each of `categories` that may spell a stored or an earlier one otherwise."""
    known = {match_key(value): value for value in stored_values if isinstance(value, str)}
    warnings = {}
    for category in categories:
        if warning := describe_synonym(category, name, known):
            warnings[match_key(category)] = warning
        else:
            known[match_key(category)] = category
    return warnings


def _is_text_category_column(cell_counts: Counter[Any]) -> bool:
    """Return whether most cells are text other than yes and no, amounts with units, and dates."""
    texts = [
        cell
        for cell in cell_counts
        if isinstance(cell, str)
        and not cell.removeprefix("-").replace(".", "", 1).isdecimal()
        and isinstance(normalize_code(cell), str)
        and not describe_cell_error(cell)
    ]
    if all(normalize_code(text) in BOOLEAN_WORDS for text in texts):
        return False
    if 2 * sum(cell_counts[text] for text in texts) <= cell_counts.total():
        return False
    initials = [text.strip()[0] for text in texts if has_digit(text)]
    numbered_count = sum(initial.isdigit() or not initial.isalnum() for initial in initials)
    return numbered_count <= min(cell_counts.total() / 3, _MAX_NUMBERED_CATEGORIES)
