"""Parses whole columns of a table that has no ids, as groups, outcomes or baselines."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tsna_sdk.model.baselines import Value
from tsna_sdk.model.covariate import Covariate
from tsna_sdk.model.errors import InvalidInput, TableError
from tsna_sdk.model.formatting import format_count, format_exact, format_lines, format_list, quote_text
from tsna_sdk.model.ids import clean_name
from tsna_sdk.model.job_results import Problem
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.outliers import can_be_missing_code
from tsna_sdk.model.remedies import Message, suggest_options
from tsna_sdk.stats.arrays import Array
from tsna_sdk.tables.cells import describe_cell_error, is_rounded_id
from tsna_sdk.tables.layout.rows import select_rows
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.names import format_cell, has_digit
from tsna_sdk.tables.options import RowFilter
from tsna_sdk.tables.parsing.arms import get_cell_key, has_value
from tsna_sdk.tables.parsing.baselines import BaselineParser
from tsna_sdk.tables.parsing.codes import CodeResolver, ValueCodes
from tsna_sdk.tables.parsing.labels import strip_code
from tsna_sdk.tables.parsing.numbers import InvalidCell, ParsedColumn
from tsna_sdk.tables.parsing.times import EventColumn, parse_times
from tsna_sdk.tables.parsing.values import parse_column

_MAX_LISTED_ROWS = 3


class Groups(NamedTuple):
    """A column's distinct values."""

    codes: Array
    """By row, an index into `names`, or -1 for a blank."""
    names: dict[str, str]
    """Each value's label or text, by its match key. Numeric codes ascend, and others are in order of appearance."""

    def list_keys(self) -> list[str]:
        """Return each row's match key, which is empty for a blank."""
        return list(map([*self.names, ""].__getitem__, self.codes.tolist()))


class ColumnParser:
    """Parses the columns of `rows`, which are by row number. It collects every invalid cell for one error."""

    def __init__(self, table: Table, rows: Mapping[int, Sequence[Any]], resolver: CodeResolver) -> None:
        self._table, self._rows, self._resolver = table, rows, resolver
        self._problems: list[Problem] = []

    def _get_cells(self, index: int) -> list[Any]:
        return [row[index] for row in self._rows.values()]

    def _convert_cells[T](self, index: int, cells: list[Any], convert: Callable[[Any], T]) -> list[T | None]:
        """Apply `convert` to each distinct cell. Where it raises InvalidInput, record a problem and give None."""
        results: dict[Any, T | None] = dict.fromkeys(cells)
        errors = {}
        for cell in results:
            try:
                results[cell] = convert(cell)
            except InvalidInput as error:
                errors[cell] = error.message
        if errors:
            numbers: dict[Any, list[int]] = {cell: [] for cell in errors}
            for number, cell in zip(self._rows, cells, strict=True):
                if cell in errors:
                    numbers[cell].append(number)
            for cell, message in errors.items():
                more_count = len(numbers[cell]) - _MAX_LISTED_ROWS
                suffix = f" So do {more_count:,} more rows." if more_count > 0 else ""
                text = Message(f"{self._table.format_headings([index])}: ", message, suffix)
                self._problems.append(Problem(tuple(numbers[cell][:_MAX_LISTED_ROWS]), None, text))
        return list(map(results.__getitem__, cells))

    def raise_problems(self) -> None:
        """Raise TableError if any cell so far was invalid."""
        if self._problems:
            raise TableError("Some values cannot be read:\n", format_lines(self._problems))

    def parse_groups(self, index: int, is_required: bool = False) -> Groups:
        """Parse a column of arms, strata or clusters. Missing codes do not apply, since 99 can be a school's number."""
        labels, codes = self._table.get_labels(index), ValueCodes([], [])
        names: dict[str, str] = {}

        def convert(cell: Any) -> str | None:
            if message := describe_cell_error(cell):
                raise InvalidInput(message)
            if not has_value(cell, labels, codes):
                if is_required:
                    raise InvalidInput("This cell is blank. Fill it in. A merged cell fills only its first row.")
                return None
            if is_rounded_id(text := format_cell(cell)):
                raise InvalidInput(f"{quote_text(text)} has lost digits to scientific notation. Export it as text.")
            names.setdefault(
                get_cell_key(cell), clean_name(strip_code(labels[cell], cell) if cell in labels else text, "A cell")
            )
            return get_cell_key(cell)

        keys = self._convert_cells(index, self._get_cells(index), convert)
        if all(key.isdecimal() for key in names):
            names = dict(sorted(names.items(), key=lambda item: int(item[0])))
        indexes = {None: -1} | {key: code for code, key in enumerate(names)}
        return Groups(np.array(list(map(indexes.__getitem__, keys)), dtype=np.intp), names)

    def parse_arms(self, index: int) -> Groups:
        """Parse a column of arms or of a factor's levels. An undeclared missing code, such as -99, is invalid."""
        cells, codes = self._get_cells(index), replace(self._resolver.get_codes(index), yes=None, no=None)
        integer_cells = [cell for cell in dict.fromkeys(cells) if format_cell(cell).removeprefix("-").isdecimal()]
        parsed_cells = parse_column(integer_cells, codes, self._table, index)

        def check_cell(cell: Any) -> None:
            parsed = parsed_cells.get(cell)
            if isinstance(parsed, InvalidCell) and can_be_missing_code(parsed.unconfirmed_value or 0.0):
                raise InvalidInput(parsed.message)

        self._convert_cells(index, cells, check_cell)
        return self.parse_groups(index)

    def _convert_numbers(
        self, index: int, cells: list[Any], parsed_cells: ParsedColumn, check: Callable[[float], float] = float
    ) -> list[float | None]:
        """Return each cell's number after `check`, or None if it is blank, missing or invalid."""

        def convert(cell: Any) -> float | None:
            if isinstance(parsed := parsed_cells[cell], float):
                return check(parsed)
            if isinstance(parsed, InvalidCell):
                raise InvalidInput(parsed.message)
            return None

        return self._convert_cells(index, cells, convert)

    def parse_numbers(self, index: int) -> list[float | None]:
        """Parse a column of measurements that have no declared type."""
        cells = self._get_cells(index)
        return self._convert_numbers(
            index, cells, parse_column(cells, self._resolver.get_codes(index), self._table, index)
        )

    def parse_outcome(self, outcome: Outcome, index: int) -> tuple[Outcome, Array]:
        """Return the outcome, which is binary if it has only 0 and 1, and its values with NaN for missing ones."""
        cells = self._get_cells(index)
        parsed_cells = self._parse_outcome_cells(outcome, index, cells)
        numbers = {value for value in parsed_cells.values() if type(value) is float}
        if not numbers:
            _check_text_outcome(outcome, parsed_cells)
        if outcome.binary and 2.0 in numbers:
            raise TableError(
                f"{outcome.name} is binary, but contains a 2, so 1 could mean yes or no. Specify the coding, as in ",
                suggest_options(yes=1, no=2),
                ".",
            )
        if numbers and numbers <= {0, 1} and not (outcome.cap or outcome.horizon_days):
            outcome = replace(outcome, binary=True, minimum=None, maximum=None)
        has_limits = outcome.is_bounded or outcome.minimum is not None or outcome.maximum is not None
        values = self._convert_numbers(index, cells, parsed_cells, outcome.check if has_limits else float)
        return outcome, np.array(values, dtype=float)

    def parse_times(self, outcome: Outcome, index: int, event_index: int) -> Array:
        """Return a time to event's values as a trial stores them, with NaN for missing ones."""
        cells = list(zip(self._get_cells(index), self._get_cells(event_index), strict=True))
        event_column = EventColumn(event_index, self._resolver.get_codes(event_index))
        parsed_cells = parse_times(cells, self._resolver.get_codes(index), self._table, index, event_column)
        return np.array(self._convert_numbers(index, cells, parsed_cells, outcome.check), dtype=float)

    def _parse_outcome_cells(self, outcome: Outcome, index: int, cells: list[Any]) -> ParsedColumn:
        """Apply any codes for yes and no if the outcome is declared binary, or if it has no other values."""
        codes = self._resolver.get_codes(index)
        if outcome.binary or codes.yes is not None:
            parsed_cells = parse_column(cells, replace(codes, is_binary=True), self._table, index)
            if outcome.binary or not any(isinstance(parsed, InvalidCell) for parsed in parsed_cells.values()):
                return parsed_cells
        return parse_column(cells, replace(codes, yes=None, no=None), self._table, index)

    def parse_baseline(self, covariate: Covariate, index: int) -> list[Value | None]:
        """Return a baseline's numbers or categories, with None for missing ones. An outlier gets a note."""
        cells, codes = self._get_cells(index), replace(self._resolver.get_codes(index), yes=None, no=None)
        parser = BaselineParser(covariate, self._table, index, cells, codes, stored_values=(), has_member_rows=True)

        def convert(cell: Any) -> Value | None:
            value = parser.parse_cell(cell)
            if isinstance(value, str) and (message := parser.describe_unusual_value(value)):
                raise InvalidInput(message)
            return covariate.check(value) if covariate.is_numeric and value is not None else value

        values = self._convert_cells(index, cells, convert)
        numbers = [value for value in values if type(value) is float]
        for extreme in (min(numbers), max(numbers)) if numbers else ():
            if parser.describe_unusual_value(extreme):
                self._table.notes.append(
                    f"{covariate.name} has the value {format_exact(extreme)}, far from its others. Check it."
                )
        return values


def read_rows_with_arms(
    table: Table,
    arm_columns: Sequence[int],
    used_columns: Sequence[int],
    resolver: CodeResolver,
    where: RowFilter | None = None,
) -> ColumnParser:
    """Return a parser of the accepted rows that have a value in each of `arm_columns`."""
    rows = {number: row for number, row, is_accepted in select_rows(table, used_columns, where) if is_accepted}
    row_count = len(rows)
    for index in arm_columns:
        labels, arm_codes = table.get_labels(index), replace(resolver.get_codes(index), yes=None, no=None)
        is_arm = {cell: has_value(cell, labels, arm_codes) for cell in {row[index] for row in rows.values()}}
        if not all(is_arm.values()):
            rows = {number: row for number, row in rows.items() if is_arm[row[index]]}
    if not rows:
        raise TableError(f"No row has a value in {table.format_headings(arm_columns)}. Check the table.")
    if len(rows) < row_count:
        table.notes.append(f"Left out {format_count(row_count - len(rows), 'row')} with no arm.")
    resolver.check_column_names(row[index] for row in rows.values() for index in used_columns)
    return ColumnParser(table, rows, resolver)


def _check_text_outcome(outcome: Outcome, parsed_cells: ParsedColumn) -> None:
    """Raise if a column that has no numbers holds categories, which must not be mistaken for missing codes."""
    texts = [format_cell(cell) for cell, parsed in parsed_cells.items() if isinstance(parsed, InvalidCell)]
    if len(texts) < 2 or any(map(has_digit, texts)):
        return
    expected = "yes or no" if outcome.binary else "numbers, or yes or no"
    cause = f"{outcome.name} must hold {expected}, got {format_list(map(quote_text, texts))}. "
    if len(texts) == 2:
        raise TableError(cause, "Specify the coding, as in ", suggest_options(yes=texts[0], no=texts[1]), ".")
    raise TableError(cause, "Check that it is the right column, or recode it.")
