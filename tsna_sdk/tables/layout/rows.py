"""Selects a table's rows by the `where` option, and flags rejected submissions."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from tsna_sdk.model.errors import InvalidInput, TableError
from tsna_sdk.model.formatting import format_count, format_list, quote_text
from tsna_sdk.model.ids import match_key, printable
from tsna_sdk.model.job_results import Progress
from tsna_sdk.model.remedies import suggest_options
from tsna_sdk.tables.cells import describe_cell_error
from tsna_sdk.tables.layout.records import RecordFields
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.names import format_cell, simplify_name
from tsna_sdk.tables.options import RowFilter
from tsna_sdk.tables.readers.sheet import Row

# A key and its text value, in an object that JSON, Python or R has serialized.
_NESTED_FIELD = re.compile(r"""(\w+)["']?\s*[:=]\s*["']?([\w ]*)""")


def select_rows(
    table: Table,
    used_columns: Collection[int],
    where: RowFilter | None,
    progress: Progress | None = None,
    identifier_columns: Collection[int] = (),
) -> Iterator[tuple[int, Row, bool]]:
    """Yield the number and cells of each data row that matches `where`, and whether it is accepted (not rejected).

    The `identifier_columns` describe a whole REDCap record, and are filled in from its other rows.
    """
    filters, rejections = _build_filters(table, where or {}), _build_rejection_conditions(table)
    filter_columns = {condition.index for condition in filters}
    event_columns = table.find_tool_columns(tool.events for tool in table.tools)
    unfiltered_events = [_Condition(table, index, ()) for index in event_columns if index not in filter_columns]
    # Without a filter on the event column, a filter on one event's field selects that event.
    fields = RecordFields(table, {*identifier_columns, *(() if unfiltered_events else filter_columns)})
    condition_columns = {*filter_columns, *event_columns, *(condition.index for condition in rejections)}
    selected_count = rejected_count = 0
    for number, row in table.iter_rows({*used_columns, *condition_columns, *fields.columns_used}, progress):
        if filters and not _matches_filters(filters, number, row, fields):
            continue
        if fields.columns:
            row = fields.fill_row(row, identifier_columns)
        for event in unfiltered_events:
            # The condition records each value that it tests.
            event.matches_row(row)
        is_accepted = True
        for rejection in rejections:
            if rejection.matches_row(row):
                is_accepted = False
        selected_count += 1
        if not is_accepted:
            rejected_count += 1
        yield number, row, is_accepted
    _check_single_event(unfiltered_events)
    _check_filters(table, filters, selected_count)
    if rejected_count:
        table.notes.append(f"Left out {format_count(rejected_count, 'rejected or preview submission')}.")


def _get_cell_key(cell: object) -> str:
    text = format_cell(cell)
    return match_key(text) if text else ""


class _Condition:
    """Tests whether a column's cell is one of `values`, by code or by label, and caches each cell's result."""

    def __init__(
        self, table: Table, index: int, values: Collection[object], get_key: Callable[[object], str] = _get_cell_key
    ) -> None:
        self.index, self.heading = index, table.columns[index]
        self._get_key, self._labels = get_key, table.get_labels(index)
        self._keys = {key for value in values for key in self._resolve_keys(value)}
        self._results: dict[object, bool] = {}

    def _resolve_keys(self, value: object) -> set[str]:
        """Return the keys of the codes that `value` labels, or else its own key. A prefix can force either."""
        prefix, _, rest = format_cell(value).partition(":")
        if self._labels and prefix in ("code", "label"):
            key = self._get_key(rest)
        else:
            prefix, key = "", self._get_key(value)
        labeled_keys = {self._get_key(code) for code, label in self._labels.items() if self._get_key(label) == key}
        if prefix == "code" or not labeled_keys:
            return {key}
        if not prefix and key not in labeled_keys and key in map(self._get_key, self._labels):
            raise TableError(
                f"In {quote_text(self.heading)}, {quote_text(value)} is one value's code and another's label. Specify "
                "which, as in ",
                suggest_options(where={self.heading: f"label:{value}"}),
                " or ",
                suggest_options(where={self.heading: f"code:{value}"}),
                ".",
            )
        return labeled_keys

    def matches_row(self, row: Row) -> bool:
        return self.matches_cell(row[self.index])

    def matches_cell(self, cell: object) -> bool:
        if cell not in self._results:
            self._results[cell] = self._get_key(cell) in self._keys
        return self._results[cell]

    def list_tested_values(self) -> list[str]:
        """List the labels or texts of the distinct nonblank cells that were tested."""
        cells = [cell for cell in self._results if format_cell(cell)]
        texts_by_key = {self._get_key(cell): self._labels.get(cell, format_cell(cell)) for cell in cells}
        return list(map(printable, texts_by_key.values()))

    def list_unmatched_values(self) -> list[str]:
        """List the condition's values that no tested cell had."""
        return sorted(self._keys.difference(map(self._get_key, self._results)))


class _NestedCondition:
    """Tests a cell that holds a serialized object, as in `{'reviewState': 'rejected'}`."""

    def __init__(self, index: int, keys: Collection[str], values: Collection[str]) -> None:
        self.index, self._keys, self._values = index, keys, values

    def matches_row(self, row: Row) -> bool:
        fields = _NESTED_FIELD.findall(format_cell(row[self.index]))
        return any(key.casefold() in self._keys and simplify_name(value) in self._values for key, value in fields)


def _build_rejection_conditions(table: Table) -> list[_Condition | _NestedCondition]:
    """Return a condition for each column that can mark a submission as rejected."""
    conditions: list[_Condition | _NestedCondition] = []
    for tool in table.tools:
        for name, values in tool.rejected.items():
            for index in table.find_tool_columns([name]):
                conditions.append(_Condition(table, index, values.split(), simplify_name))
        all_values = " ".join(tool.rejected.values()).split()
        for name, keys in tool.nested_review_keys.items():
            for index in table.find_tool_columns([name]):
                conditions.append(_NestedCondition(index, keys.split(), all_values))
    return conditions


def _build_filters(table: Table, where: RowFilter) -> list[_Condition]:
    """Return a condition for each column in `where`."""
    if not isinstance(where, Mapping):
        raise InvalidInput(
            f"where must map columns to values, as in where={{'site': 'north'}}, got {quote_text(where)}."
        )
    values_by_column: dict[int, list[object]] = {}
    for name, value in where.items():
        values: Any = value if isinstance(value, Collection) and not isinstance(value, str) else [value]
        values_by_column.setdefault(table.find_column(name), []).extend(values)
    return [_Condition(table, index, values) for index, values in values_by_column.items()]


def _matches_filters(filters: list[_Condition], number: int, row: Row, fields: RecordFields) -> bool:
    """Return whether the row matches every filter. Raise if only error cells prevent a match."""
    failed = [
        condition
        for condition in filters
        if not any(map(condition.matches_cell, fields.find_cells(row, condition.index) or [row[condition.index]]))
    ]
    errors = [describe_cell_error(row[condition.index]) for condition in failed]
    if failed and all(errors):
        raise TableError(f"Row {number} cannot be filtered by {quote_text(failed[0].heading)}. {errors[0]}")
    return not failed


def _check_single_event(events: list[_Condition]) -> None:
    for event in events:
        if len(values := event.list_tested_values()) > 1:
            raise TableError(
                f"The table has several events ({format_list(values)}). Choose one, as in ",
                suggest_options(where={event.heading: values[-1]}),
                ".",
            )


def _check_filters(table: Table, filters: list[_Condition], selected_count: int) -> None:
    """Raise if no row matched `filters`, and otherwise add a note for each value that no row has."""
    if filters and not selected_count:
        contents = "; ".join(
            f"{condition.heading} has {format_list(condition.list_tested_values()) or 'no values'}"
            for condition in filters
        )
        raise TableError("No row matches ", suggest_options(where=...), f": {contents}. Check the value.")
    for condition in filters:
        for value in condition.list_unmatched_values():
            table.notes.append(f"No row has {quote_text(value)} in {quote_text(condition.heading)}.")
