"""Detects a sheet's header among the titles above it and the label rows below it."""

import re
from collections.abc import Callable, Sequence
from itertools import compress, count, islice
from typing import NamedTuple

from tsna_sdk.tables.names import has_digit, is_id_heading, match_columns, simplify_name
from tsna_sdk.tables.survey_tools import LABEL_CELLS

HeadRows = Sequence[tuple[int, Sequence[str]]]
"""A sheet's first nonempty rows, with their numbers."""

MAX_TITLE_ROWS = 6
# Only this many of a row's nonblank cells are scored, so that the time does not grow with the table's width.
MAX_SCORED_CELLS = 1_000
_COMPARED_ROW_COUNT = 5
_NUMERIC = re.compile(r"[-+]?[\d.,\s]+")
_DIGIT_OR_TAG = re.compile(r"\d|^#")
_HXL_TAG = re.compile(r"#[a-z]+\s*(\+.*)?")
_IMPORT_ID = re.compile(r"""\{["']ImportId["']""")


class _HeaderScore(NamedTuple):
    """The evidence that a row is the header, strongest first."""

    expected_name_count: int
    is_above_ids: bool
    is_above_numbers: bool
    has_id_heading: bool
    word_count: int


def find_header_index(head: HeadRows, expected_names: Sequence[str] = ()) -> int:
    """Return the index of the best-scoring row, among those that could have only titles above them."""
    scores: dict[int, _HeaderScore] = {}
    max_cell_count, has_only_titles_above = 0, True
    for index, (number, row) in enumerate(head):
        cell_count, score = sum(map(bool, row)), _score_row(head, index, expected_names)
        is_all_words = score.word_count == min(cell_count, MAX_SCORED_CELLS)
        follows_gap = index > 0 and number > head[index - 1][0] + 1
        starts_table = follows_gap and (index <= MAX_TITLE_ROWS or (is_all_words and score.is_above_numbers))
        is_unambiguous = score.expected_name_count + score.has_id_heading > 1 or (is_all_words and score.is_above_ids)
        is_candidate = has_only_titles_above or cell_count > max_cell_count or starts_table or is_unambiguous
        if is_candidate and not _matches_most_cells(_IMPORT_ID.match, row):
            scores[index] = score
        max_cell_count = max(max_cell_count, cell_count)
        is_title = cell_count == 1 and re.search(r"[ =`]", "".join(row)) is not None
        has_only_titles_above = has_only_titles_above and is_title
    return max(scores, key=scores.__getitem__, default=0)


def _select_scored_cells(row: Sequence[str]) -> dict[int, str]:
    """Return the row's first nonblank cells, by column."""
    return {column: row[column] for column in islice(compress(count(), row), MAX_SCORED_CELLS)}


def _score_row(head: HeadRows, index: int, expected_names: Sequence[str]) -> _HeaderScore:
    """Score `head[index]` as a header, by its own cells and by the rows below it."""
    row, rows_below = head[index][1], _get_rows_below(head, index)
    cells = _select_scored_cells(row)
    word_count = sum(not _NUMERIC.fullmatch(cell) for cell in cells.values())
    headings = {column: cell for column, cell in cells.items() if not _DIGIT_OR_TAG.search(cell)}
    is_mostly_words = word_count >= min(2, len(row))
    id_columns = {column for column, cell in headings.items() if is_mostly_words and is_id_heading(cell)}
    spans_table = bool(rows_below) and 2 * word_count > len(_select_scored_cells(rows_below[0]))
    digit_columns = [column for column in headings if spans_table and _has_mostly_digits(rows_below, column)]
    distinct_cells = list(set(cells.values()))
    return _HeaderScore(
        expected_name_count=sum(bool(match_columns(distinct_cells, name)) or name in row for name in expected_names),
        is_above_ids=not id_columns.isdisjoint(digit_columns),
        is_above_numbers=bool(digit_columns),
        has_id_heading=bool(id_columns),
        word_count=word_count,
    )


def _get_rows_below(head: HeadRows, index: int) -> list[Sequence[str]]:
    """Return the next few rows, up to a gap. A gap directly under `head[index]` is ignored."""
    following = head[index + 1 : index + 1 + _COMPARED_ROW_COUNT]
    return [row for offset, (number, row) in enumerate(following) if number == following[0][0] + offset]


def _has_mostly_digits(rows: list[Sequence[str]], column: int) -> bool:
    cells = [row[column] for row in rows if column < len(row) and row[column]]
    return 2 * sum(map(has_digit, cells)) > len(cells)


def count_label_rows(header: Sequence[str], body: Sequence[Sequence[str]]) -> int:
    """Count the rows under the header that are question labels, units, HXL tags or Qualtrics' import ids."""
    if len(body) > 1 and _matches_most_cells(_IMPORT_ID.match, body[1]):
        return 2
    if not body:
        return 0
    first_row = body[0]
    if _matches_most_cells(_IMPORT_ID.match, first_row) or _matches_most_cells(_HXL_TAG.fullmatch, first_row):
        return 1
    id_columns = [index for index, heading in enumerate(header) if is_id_heading(heading)]
    id_cells = [first_row[index] for index in id_columns]
    label_cell_count = sum(simplify_name(cell) in LABEL_CELLS for cell in first_row)
    if label_cell_count > 1:
        return 1
    # In an id column, a row of units is blank and a row of labels has words. Only a data row has digits.
    if any(map(has_digit, id_cells)):
        return 0
    if label_cell_count:
        return 1
    if len(body) < 2 or not any(has_digit(body[1][index]) for index in id_columns):
        return 0
    is_unit_row = not has_digit("".join(first_row)) and not any(id_cells) and not first_row[0]
    is_label_row = any(map(is_id_heading, id_cells))
    return 1 if is_unit_row or is_label_row else 0


def _matches_most_cells(predicate: Callable[[str], object], row: Sequence[str]) -> bool:
    cells = _select_scored_cells(row).values()
    return 2 * sum(bool(predicate(cell)) for cell in cells) > len(cells)
