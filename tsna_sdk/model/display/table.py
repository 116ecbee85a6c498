"""The model of a table of results, from which every format is rendered."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

type Value = str | float | None


class Column(NamedTuple):
    """`fields` name the unrounded values behind each cell, which are the columns of the CSV file."""

    heading: str
    fields: tuple[str, ...]
    is_text: bool = False


class Cell(NamedTuple):
    """`text` is what a reader sees. `values` has one item for each of its column's fields, or none if it is blank."""

    text: str = ""
    values: tuple[Value, ...] = ()


class Row(NamedTuple):
    """Consecutive rows with the same `group` are shown under it as a heading."""

    cells: tuple[Cell, ...]
    group: str = ""


class Line(NamedTuple):
    """A row as it is shown. A heading has one text, which spans the table."""

    texts: tuple[str, ...]
    is_heading: bool = False
    is_indented: bool = False


@dataclass(frozen=True)
class Table:
    """A table with its title and notes. No text in it is markup, so each renderer escapes all of it."""

    title: str
    columns: tuple[Column, ...]
    rows: tuple[Row, ...]
    notes: tuple[str, ...] = ()
    group_field: str = "group"

    @property
    def headings(self) -> list[str]:
        return [column.heading for column in self.columns]

    def drop_blank_columns(self) -> Table:
        """Return the table without the columns that have no text in any row."""
        indexes = [index for index in range(len(self.columns)) if any(row.cells[index].text for row in self.rows)]
        rows = tuple(Row(tuple(row.cells[index] for index in indexes), row.group) for row in self.rows)
        return Table(self.title, tuple(self.columns[index] for index in indexes), rows, self.notes, self.group_field)

    def iter_lines(self) -> Iterator[Line]:
        """Yield each row's texts, after its group's heading if that starts here."""
        previous_group = ""
        for row in self.rows:
            if row.group and row.group != previous_group:
                yield Line((row.group,), is_heading=True)
            previous_group = row.group
            yield Line(tuple(cell.text for cell in row.cells), is_indented=bool(row.group))

    def iter_records(self) -> Iterator[list[Value]]:
        """Yield the names of the fields, and then each row's unrounded values."""
        has_groups = any(row.group for row in self.rows)
        fields: list[Value] = [field for column in self.columns for field in column.fields]
        yield [self.group_field, *fields] if has_groups else fields
        for row in self.rows:
            record: list[Value] = [row.group] if has_groups else []
            for column, cell in zip(self.columns, row.cells, strict=True):
                record += cell.values or [None] * len(column.fields)
            yield record
