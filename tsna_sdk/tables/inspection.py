"""Reads a table without importing it: a preview of its columns, and the strata or the budget for a design."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from tsna_sdk.experiment import Experiment
from tsna_sdk.experiment.access import check_trial
from tsna_sdk.filesystem.files import PathLike
from tsna_sdk.model.design_fields import MAX_STRATA
from tsna_sdk.model.errors import InvalidInput, TableError
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.remedies import suggest_options
from tsna_sdk.tables.cells import describe_cell_error, is_blank
from tsna_sdk.tables.commands.roster_rows import is_footnote
from tsna_sdk.tables.layout.rows import select_rows
from tsna_sdk.tables.layout.sheets import open_table, open_tables
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.mapping.columns import find_baseline_columns, find_outcome_columns, infer_stratum_column
from tsna_sdk.tables.mapping.id_columns import find_id_columns, find_member_columns, has_duplicate_ids
from tsna_sdk.tables.options import RowFilter, list_column_names
from tsna_sdk.tables.parsing.identifiers import IdReader, PartJoiner
from tsna_sdk.tables.readers.sheet import Row
from tsna_sdk.tables.sources import SourceLike


@dataclass(frozen=True)
class Preview:
    """A file's columns and first rows.

    Attributes:
        sheets: The names of all its sheets. A file of one table has one, with no name.
        sheet: The sheet that is shown.
        columns: That sheet's headings.
        rows: Its first rows, as text.
        obvious: The heading that would be chosen for `id`, `outcome`, `stratum`, `baseline` and `member`, where one
            would. The outcome is the primary one, and the baseline the first.

    Example:
        >>> _ = Path("endline.csv").write_text("plot_id,outcome\\nplot-1,412\\n", "utf-8")
        >>> tables.preview(Experiment.create("maize.tsna", Design(budget=40)), "endline.csv").rows
        [['plot-1', '412']]
    """

    sheets: list[str]
    sheet: str
    columns: list[str]
    rows: list[list[str]]
    obvious: dict[str, str]


def preview(trial: Experiment, path: SourceLike, *, sheet: str | None = None) -> Preview:
    """Read a file's columns and first rows without importing it.

    Args:
        trial: The open trial, whose design and ids help to find the columns.
        path: The file, or a data frame.
        sheet: The sheet to show. The default is the widest.

    Returns:
        Its columns and first rows.

    Raises:
        TableError: The file cannot be read.

    Example:
        >>> _ = Path("endline.csv").write_text("plot_id,outcome\\nplot-1,412\\n", "utf-8")
        >>> tables.preview(Experiment.create("maize.tsna", Design(budget=40)), "endline.csv").obvious
        {'id': 'plot_id', 'outcome': 'outcome'}
    """
    check_trial(trial)
    with open_tables(path, trial, [trial.design.primary.name]) as (main_tables, repeat_groups):
        tables = main_tables + repeat_groups
    table = next((table for table in tables if table.sheet.name == sheet), tables[0])
    return Preview(
        sheets=[other.sheet.name for other in tables],
        sheet=table.sheet.name,
        columns=table.columns,
        rows=table.sample,
        obvious={role: table.columns[index] for role, index in _infer_columns(table, trial).items()},
    )


def _infer_columns(table: Table, trial: Experiment) -> dict[str, int]:
    """Return the column of each role that can be inferred without options."""
    design, id_columns = trial.design, []
    columns: dict[str, int] = {}
    with suppress(TableError):
        id_columns = find_id_columns(table, (), design.clustered, trial)
        columns["id"] = id_columns[0]
    with suppress(TableError):
        outcome_columns = find_outcome_columns(table, None, design, id_columns)
        if design.primary in outcome_columns:
            columns["outcome"] = outcome_columns[design.primary]
    with suppress(TableError):
        columns["stratum"] = infer_stratum_column(table, design)
    with suppress(TableError):
        if baseline_columns := list(find_baseline_columns(table, None, design).values()):
            columns["baseline"] = baseline_columns[0]
    with suppress(TableError):
        if design.clustered and id_columns and has_duplicate_ids(table, id_columns):
            (columns["member"],) = find_member_columns(table, (), list(columns.values()))
    return columns


def count_subjects(
    path: PathLike,
    id: str | Sequence[str] | None = None,
    *,
    clustered: bool = False,
    where: RowFilter | None = None,
    sheet: str | None = None,
) -> int:
    """Count a roster's distinct ids, for a design's `budget`.

    Args:
        path: A CSV, TSV, zip, xlsx, xls, ods, Stata or SPSS file.
        id: The column of ids, or several that together make an id. The default is the one that is named like an id.
        clustered: Whether the ids are clusters', which a heading such as `id` does not show.
        where: Read only the rows that have these values, by column. A list of values means any of them.
        sheet: The sheet, if several have that column.

    Returns:
        The number of subjects or clusters.

    Raises:
        TableError: The file cannot be read, or its column of ids is unclear.

    Example:
        >>> _ = Path("plots.csv").write_text("id\\n1\\n2\\n3\\n4\\n5\\n", "utf-8")
        >>> tables.count_subjects("plots.csv")
        5
    """
    names = list_column_names(id)
    map_columns = partial(find_id_columns, names=names, is_clustered=clustered)
    with open_table(path, None, sheet, names, map_columns) as (table, indexes):
        id_reader, last_row, row_numbers, subject_ids = IdReader(table, indexes), None, [], []
        for number, row, is_accepted in select_rows(table, indexes, where, identifier_columns=indexes):
            if is_accepted:
                last_row = row
                row_numbers.append(number)
                subject_ids.append(id_reader.read(row))
    if last_row and is_footnote(last_row, row_numbers, subject_ids):
        subject_ids.pop()
    return len({match_key(subject_id) for subject_id in subject_ids if subject_id})


def read_strata(
    path: PathLike, column: str | Sequence[str], *, where: RowFilter | None = None, sheet: str | None = None
) -> list[str]:
    """List the strata that a roster's column holds, for a design.

    Args:
        path: A CSV, TSV, zip, xlsx, xls, ods, Stata or SPSS file.
        column: The column of strata. With several, each combination that occurs is a stratum, as in `f/north`.
        where: Read only the rows that have these values, by column. A list of values means any of them.
        sheet: The sheet, if several have that column.

    Returns:
        Each stratum once, spelled as it first appears.

    Raises:
        TableError: The file cannot be read, or a row has no stratum.

    Example:
        >>> _ = Path("pupils.csv").write_text("id,school\\n1,Oak\\n2,Elm\\n3,oak\\n", "utf-8")
        >>> Design(budget=40, strata=tables.read_strata("pupils.csv", "school")).strata
        ('Oak', 'Elm')
    """
    if not (names := list_column_names(column)):
        raise InvalidInput(f"column must name the roster's column of strata, got {column!r}.")
    strata: dict[str, str] = {}
    joiner = PartJoiner()
    with open_table(path, None, sheet, names, lambda table: table.find_columns(names)) as (table, indexes):
        headings = table.format_headings(indexes)
        for number, row, is_accepted in select_rows(table, indexes, where, identifier_columns=indexes):
            if not is_accepted:
                continue
            stratum = joiner.join([_read_stratum_part(table, number, row, index) for index in indexes])
            strata.setdefault(match_key(stratum), stratum)
            if len(strata) > MAX_STRATA:
                raise TableError(f"{headings} has more than {MAX_STRATA:,} strata. Check that it is the right column.")
    if len(strata) < 2:
        raise TableError(f"{headings} must have at least 2 strata, got {len(strata)}. Check the column.")
    return list(strata.values())


def _read_stratum_part(table: Table, number: int, row: Row, index: int) -> str:
    """Return the label or text of the cell at `index`. Raise if it is blank or an error."""
    if message := describe_cell_error(row[index]):
        raise TableError(f"Row {number}: {message}")
    if is_blank(text := table.format_label(row, index)):
        raise TableError(
            f"Row {number} has no {table.format_headings([index])}. Fill it in, or leave the row out with ",
            suggest_options(where=...),
            ".",
        )
    return text
