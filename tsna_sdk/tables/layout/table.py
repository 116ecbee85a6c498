"""A sheet with a detected header: its columns and its data rows."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing
from functools import cached_property
from itertools import chain, islice

from tsna_sdk.model.errors import TableError
from tsna_sdk.model.formatting import format_count, format_list, quote_text
from tsna_sdk.model.ids import printable
from tsna_sdk.model.job_results import Progress
from tsna_sdk.tables.header import count_label_rows, find_header_index
from tsna_sdk.tables.names import format_cell, is_id_heading, is_metadata_heading, match_columns, simplify_name
from tsna_sdk.tables.readers.sheet import HEAD_ROWS, Labels, NumberedRows, Row, Sheet
from tsna_sdk.tables.survey_tools import detect_tools

# A single cell with more than this many empty rows on each side is not part of the table.
MAX_ROW_GAP = 50
PROGRESS_INTERVAL_ROWS = 20_000
_TOTAL_LABELS = {"total", "totals", "grandtotal"}


def _get_tool_name(heading: str, question: str) -> str:
    """Return a column's name in the form that `survey_tools` uses."""
    # Older Qualtrics exports head their own columns V1, V2 and so on, and name them in the row of labels.
    if question and re.fullmatch(r"V\d+", heading):
        return simplify_name(question)
    # LimeSurvey can follow each code with its text, as in "lastpage. Last page".
    code, _, _ = heading.partition(". ")
    return simplify_name(code if code.isalpha() and code.islower() else heading)


class Table:
    """A sheet's headings, a sample of its rows, and the notes that the later stages add.

    `expected_names` are columns that the caller will look up. They help to detect the header.
    """

    def __init__(self, sheet: Sheet, expected_names: Sequence[str] = ()) -> None:
        self.sheet = sheet
        self.notes: list[str] = []
        with closing(sheet.iter_rows(None)) as rows:
            text_rows = ((number, list(map(format_cell, row))) for number, row in rows)
            head = list(islice(((number, row) for number, row in text_rows if any(row)), HEAD_ROWS))
        header_index = find_header_index(head, expected_names)
        self._last_header_row, header = head[header_index] if head else (0, [])
        self.columns = [printable(heading) for heading in header]
        body = [row + [""] * (len(header) - len(row)) for _, row in head[header_index + 1 :]]
        label_row_count = count_label_rows(header, body)
        self._questions = body[0][: len(header)] if label_row_count else [""] * len(header)
        if label_row_count:
            self._last_header_row = head[header_index + label_row_count][0]
            self.notes.append(f"Skipped {format_count(label_row_count, 'row')} of labels under the header.")
        self.sample = body[label_row_count:]
        self._tool_names = list(map(_get_tool_name, self.columns, self._questions, strict=True))
        self.tools = detect_tools(self._tool_names)

    @cached_property
    def counter_columns(self) -> list[int]:
        """The columns in which the survey tool numbers the responses."""
        return self.find_tool_columns(tool.counters for tool in self.tools)

    @cached_property
    def user_columns(self) -> list[int]:
        """The named columns that the survey tool did not generate."""
        return [
            index
            for index, heading in enumerate(self.columns)
            if not is_metadata_heading(heading) and index not in self.counter_columns
        ]

    def find_column(self, name: str) -> int:
        """Return the index of the one column that has `name` as its heading or its question, or raise."""
        matches = match_columns(self.columns, name) or match_columns(self._questions, name)
        if len(matches) > 1:
            raise TableError(f"{len(matches)} columns match {quote_text(name)}. Rename all but one.")
        if not matches:
            headings = self.format_headings(range(len(self.columns)))
            raise TableError(f"There is no column {quote_text(name)}. Choose from: {headings}.")
        return matches[0]

    def find_columns(self, names: Iterable[str]) -> list[int]:
        """Return the indexes of the named columns, without duplicates."""
        return list(dict.fromkeys(map(self.find_column, names)))

    def find_tool_columns(self, name_lists: Iterable[str]) -> list[int]:
        """Return the columns that are in any of a `SurveyTool`'s space-separated `name_lists`."""
        names = {name for name_list in name_lists for name in name_list.split()}
        return [index for index, name in enumerate(self._tool_names) if name in names]

    def format_headings(self, indexes: Iterable[int]) -> str:
        return format_list((quote_text(self.columns[index]) for index in indexes if self.columns[index]), 40)

    def get_labels(self, index: int | None) -> Labels:
        """Return a Stata or SPSS column's value labels."""
        return {} if index is None else self.sheet.labels.get(index, {})

    def get_variable_label(self, index: int) -> str:
        """Return a Stata or SPSS column's variable label, else its cell in the row of labels, else ""."""
        return self.sheet.variable_labels.get(index) or self._questions[index]

    def format_label(self, row: Row, index: int) -> str:
        """Return the value label of a row's cell or, if it has none, its text."""
        return format_cell(self.get_labels(index).get(row[index], row[index]))

    def iter_rows(self, used_columns: Collection[int], progress: Progress | None = None) -> NumberedRows:
        """Yield the data rows, padded to include `used_columns`. Skip isolated cells and a final row of totals."""
        rows = self._iter_nonempty_rows(used_columns, progress)
        if not (current := next(rows, None)):
            return
        previous_number = self._last_header_row
        for following in chain(rows, [None]):
            number, row = current
            is_isolated = number - previous_number > MAX_ROW_GAP and (
                not following or following[0] - number > MAX_ROW_GAP
            )
            if is_isolated and sum(bool(format_cell(cell)) for cell in row[: len(self.columns)]) == 1:
                self.notes.append(f"Skipped row {number}, an isolated cell far from the table.")
            elif not following and self._is_total_row(row):
                self.notes.append(f"Skipped row {number}, a row of totals.")
            else:
                yield current
            previous_number, current = number, following or current

    def _iter_nonempty_rows(self, used_columns: Collection[int], progress: Progress | None) -> NumberedRows:
        """Yield the rows below the header that are neither empty nor a repeated header."""
        width, min_length, first_used = len(self.columns), max(used_columns) + 1, min(used_columns)
        heading = self.columns[first_used]
        heading_variants = {
            bom + name for bom in ("", "\ufeff") for name in (heading, heading.lower(), heading.upper())
        }
        for number, row in self.sheet.iter_rows(used_columns):
            if number <= self._last_header_row or not row:
                continue
            if progress and not number % PROGRESS_INTERVAL_ROWS:
                progress(number, max(number, self.sheet.row_count))
            if len(row) < min_length:
                row = [*row, *[None] * (min_length - len(row))]
            elif len(row) > width:
                self._check_extra_cells(number, row)
            if row[first_used] in heading_variants and self._is_header_row(row):
                continue
            if format_cell(row[first_used]) or any(format_cell(cell) for cell in row[:width] if cell is not None):
                yield number, row

    def _is_header_row(self, row: Row) -> bool:
        pairs = zip(row, self.columns, strict=False)
        return all(simplify_name(cell) == simplify_name(heading) for cell, heading in pairs)

    def _check_extra_cells(self, number: int, row: Row) -> None:
        """Raise if a row of delimited text has a value beyond the header's last column."""
        width = len(self.columns)
        if self.sheet.separator and any(map(format_cell, row[width:])):
            raise TableError(
                f"Row {number} has {len(row)} cells, but the header has {width}. A comma in a number or name may "
                "have split a cell: put quotation marks around it, or save the file as xlsx."
            )

    def _is_total_row(self, row: Row) -> bool:
        """Return whether the row's first value is a label such as Total, and it has no other id."""
        pairs = zip(map(simplify_name, row), self.columns, strict=False)
        filled = [(text, heading) for text, heading in pairs if text]
        if not filled or filled[0][0] not in _TOTAL_LABELS:
            return False
        return all(text in _TOTAL_LABELS for text, heading in filled if is_id_heading(heading))
