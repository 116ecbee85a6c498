"""REDCap records, whose fields lie in one row for each event and each instance of a repeating instrument."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from tsna_sdk.tables.cells import is_blank
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.names import format_cell
from tsna_sdk.tables.readers.sheet import Row

Texts = tuple[str, ...]


class RecordLayout:
    """The column of record ids, if the table has such records, and the columns that distinguish a record's rows."""

    def __init__(self, table: Table) -> None:
        self._form_columns = table.find_tool_columns(f"{tool.events} {tool.instruments}" for tool in table.tools)
        self._row_columns = self._form_columns + table.find_tool_columns(tool.instances for tool in table.tools)
        # The record id can have any name, and REDCap exports it directly before those columns.
        preceding = [min(self._row_columns) - 1] if min(self._row_columns, default=0) else []
        candidates = (table.find_tool_columns(["recordid"]) or preceding) if self._row_columns else []
        self.id_column = candidates[0] if candidates else None
        self.columns_used = [*self._row_columns, *candidates[:1]] if candidates else []

    def get_record_id(self, row: Row) -> str:
        return "" if self.id_column is None else format_cell(row[self.id_column])

    def get_form_key(self, row: Row) -> Texts:
        """Return the row's event and instrument, which determine the fields that it can have."""
        return tuple(format_cell(row[index]) for index in self._form_columns)

    def get_row_key(self, row: Row) -> Texts:
        return tuple(format_cell(row[index]) for index in self._row_columns)


class RecordFields:
    """Looks up a field in a record's other rows, where the row's own event or instrument does not have that field."""

    def __init__(self, table: Table, columns: Collection[int]) -> None:
        self._layout = layout = RecordLayout(table)
        self.columns = set(columns) - set(layout.columns_used) if layout.columns_used else set()
        self.columns_used = layout.columns_used if self.columns else []
        self._cells: dict[tuple[str, int], dict[Any, None]] = defaultdict(dict)
        self._fields_of_forms: set[tuple[Texts, int]] = set()
        self._duplicated_records: set[str] = set()
        row_keys: set[tuple[str, Texts]] = set()
        for _, row in table.iter_rows({*self.columns, *self.columns_used}) if self.columns else ():
            record_id = layout.get_record_id(row)
            if (row_key := (record_id, layout.get_row_key(row))) in row_keys or not record_id:
                self._duplicated_records.add(record_id)
            row_keys.add(row_key)
            for index in self.columns:
                if not is_blank(row[index]):
                    self._cells[record_id, index][row[index]] = None
                    self._fields_of_forms.add((layout.get_form_key(row), index))

    def find_cells(self, row: Row, index: int) -> list[Any]:
        """Return the distinct cells of the column in the record's other rows."""
        if index not in self.columns or (self._layout.get_form_key(row), index) in self._fields_of_forms:
            return []
        record_id = self._layout.get_record_id(row)
        return [] if record_id in self._duplicated_records else list(self._cells.get((record_id, index), ()))

    def fill_row(self, row: Row, columns: Collection[int]) -> Row:
        """Return a copy of the row, with each of `columns` filled in if the record has exactly one value for it."""
        filled = list(row)
        for index in columns:
            if len(cells := self.find_cells(row, index)) == 1:
                filled[index] = cells[0]
        return filled
