"""Opens a source's sheets as tables, joins repeat groups to their submissions, and selects the table to import."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager

from tsna_sdk.experiment import Experiment
from tsna_sdk.filesystem.files import is_same_file
from tsna_sdk.model.errors import TableError
from tsna_sdk.model.formatting import format_list, quote_text
from tsna_sdk.model.remedies import suggest_call, suggest_options
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.names import format_cell, simplify_name
from tsna_sdk.tables.readers.sheet import NumberedRows, Row, Sheet
from tsna_sdk.tables.sources import SourceLike, to_source
from tsna_sdk.tables.survey_tools import FOREIGN_KEYS


@contextmanager
def open_tables(
    path: SourceLike, trial: Experiment | None, expected_names: Sequence[str]
) -> Iterator[tuple[list[Table], list[Table]]]:
    """Yield a source's main tables and its repeat groups, each from the widest to the narrowest."""
    source = to_source(path)
    if (file := source.file) and (file.suffix.lower() == ".tsna" or (trial and is_same_file(file, trial.path))):
        raise TableError(
            f"{file.name} is a trial, not a table. To import a copy's outcomes, use ", suggest_call("merge"), "."
        )
    with source.open() as sheets:
        tables = [Table(sheet, expected_names) for sheet in sheets]
        tables = sorted((table for table in tables if table.columns), key=lambda table: -len(table.columns))
        if not tables:
            raise TableError(f"{source.name} is empty. Check that it is the right file.")
        main_tables, repeat_groups = [], []
        for table in tables:
            if joined := _join_submissions(table, tables):
                repeat_groups.append(joined)
            elif _is_repeat_group(table):
                repeat_groups.append(table)
                if not _has_review_state(table):
                    table.notes.append(
                        "This repeat group has no table of submissions, so rejected ones cannot be left out. Import "
                        "the whole zip file or workbook to exclude them."
                    )
            else:
                main_tables.append(table)
        yield main_tables, repeat_groups


@contextmanager
def open_table[T](
    path: SourceLike,
    trial: Experiment | None,
    sheet_name: str | None,
    expected_names: Sequence[str],
    map_columns: Callable[[Table], T],
) -> Iterator[tuple[Table, T]]:
    """Yield the only table for which `map_columns` does not raise, and its result. Main tables take precedence."""
    with open_tables(path, trial, expected_names) as (main_tables, repeat_groups):
        if sheet_name:
            main_tables, repeat_groups = _find_named_tables(main_tables + repeat_groups, sheet_name), []
        errors: list[TableError] = []
        matches = _map_tables(main_tables, map_columns, errors) or _map_tables(repeat_groups, map_columns, errors)
        if not matches:
            raise errors[0]
        if len(matches) > 1:
            names = format_list(quote_text(table.sheet.name) for table, _ in matches)
            raise TableError(
                f"Several sheets have the required columns: {names}. Choose with ", suggest_options(sheet=...), "."
            )
        yield matches[0]


def _find_named_tables(tables: list[Table], sheet_name: str) -> list[Table]:
    """Return the tables whose sheet matches `sheet_name`, or raise if there are none."""
    matches = [table for table in tables if simplify_name(table.sheet.name) == simplify_name(sheet_name)]
    if not matches:
        names = format_list(quote_text(table.sheet.name) for table in tables if table.sheet.name) or "it has none"
        raise TableError(f"There is no sheet {quote_text(sheet_name)}. The file's sheets: {names}.")
    return matches


def _map_tables[T](
    tables: list[Table], map_columns: Callable[[Table], T], errors: list[TableError]
) -> list[tuple[Table, T]]:
    """Return each table with the result of `map_columns`. Where that raises, append the error to `errors`."""
    matches = []
    for table in tables:
        try:
            matches.append((table, map_columns(table)))
        except TableError as error:
            errors.append(error)
    return matches


def _is_repeat_group(table: Table) -> bool:
    """Return whether the table has a column that only references another table's rows."""
    return any(foreign_key in table.columns for foreign_key, parent_key in FOREIGN_KEYS if foreign_key != parent_key)


def _has_review_state(table: Table) -> bool:
    names = (name for tool in table.tools for name in (*tool.rejected, *tool.nested_review_keys))
    return bool(table.find_tool_columns(names))


def _join_submissions(table: Table, tables: list[Table]) -> Table | None:
    """If `table` is a repeat group of one of `tables`, return it with its submissions' columns appended."""
    parents = [other for other in tables if not _is_repeat_group(other)]
    # Where both keys have one name, the submissions are the table that has the review state.
    # Survey Solutions repeats that column in its own files, such as interview__diagnostics.
    parents.sort(key=lambda parent: (not _has_review_state(parent), "__" in parent.sheet.name))
    for foreign_key, parent_key in FOREIGN_KEYS:
        parent = next((parent for parent in parents if parent_key in parent.columns), table)
        if parent is table or foreign_key not in table.columns:
            continue
        if (foreign_key != parent_key or _has_review_state(parent)) and _is_child_of(table, foreign_key, parent):
            return _join_tables(table, table.columns.index(foreign_key), parent, parent.columns.index(parent_key))
    return None


def _is_child_of(table: Table, foreign_key: str, parent: Table) -> bool:
    """Return False if Kobo's parent index references another repeat group, as it does when groups are nested."""
    if foreign_key != "_parent_index" or "_parent_table_name" not in table.columns or not table.sample:
        return True
    return parent.sheet.name.startswith(table.sample[0][table.columns.index("_parent_table_name")][:25])


def _join_tables(group: Table, foreign_key_column: int, parent: Table, parent_key_column: int) -> Table:
    """Return the left join of `group` and `parent`, with the columns that only `parent` has at the end."""
    width, group_headings = len(group.columns), set(group.columns)
    added_columns = [index for index, name in enumerate(parent.columns) if name and name not in group_headings]

    def iter_rows(used_columns: Collection[int] | None) -> NumberedRows:
        yield 0, [*group.columns, *(parent.columns[index] for index in added_columns)]
        parent_rows: Iterable[tuple[int, Row]]
        group_rows: Iterable[tuple[int, Row]]
        if used_columns is None:
            parent_rows, group_rows = enumerate(parent.sample), enumerate(group.sample, 1)
        else:
            parent_rows = parent.iter_rows({parent_key_column, *added_columns})
            group_rows = group.iter_rows(range(width))
        cells_by_key = {
            format_cell(row[parent_key_column]): [row[index] for index in added_columns] for _, row in parent_rows
        }
        for number, row in group_rows:
            # ODK's key for a nested group starts with its submission's.
            key, _, _ = format_cell(row[foreign_key_column]).partition("/")
            yield number, [*row[:width], *cells_by_key.get(key, ())]

    sheet = group.sheet
    return Table(Sheet(sheet.name, iter_rows, sheet.row_count, sheet.separator), group.columns)
