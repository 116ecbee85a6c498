"""Resolves a link's columns across form versions, in which a question may be moved, renamed or removed."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from tsna_sdk.model.design import Design
from tsna_sdk.model.errors import TableError
from tsna_sdk.model.formatting import format_list, quote_text
from tsna_sdk.model.remedies import suggest_options
from tsna_sdk.sync.downloads import ColumnChanges, Download, open_archive
from tsna_sdk.sync.linking import Link
from tsna_sdk.tables.mapping.event_columns import list_default_event_headings
from tsna_sdk.tables.names import is_id_heading, match_columns, simplify_name
from tsna_sdk.tables.options import ImportOptions, list_column_names, list_mapped_columns
from tsna_sdk.tables.readers.sheet import NumberedRows, Sheet
from tsna_sdk.tables.sources import Source


def list_key_columns(options: ImportOptions) -> list[str]:
    """List the columns that `options` names to identify, group or filter the rows."""
    identifiers = options.id, options.stratum, options.member
    filter_columns = list(options.where) if isinstance(options.where, Mapping) else []
    return [column for names in identifiers for column in list_column_names(names)] + filter_columns


def list_requested_columns(link: Link, design: Design) -> list[str]:
    """List the names by which the importer will look up columns for `link`."""
    options = link.import_options
    mapping = options.baseline if link.roster else options.outcome
    declared_names = design.baselines if link.roster else [outcome.name for outcome in design.entered_outcomes]
    columns = list_mapped_columns(mapping)
    if isinstance(mapping, Mapping) or not columns:
        columns += [name for name in declared_names if name not in (mapping or ())]
    if not link.roster:
        columns += list_mapped_columns(options.event) or list_default_event_headings(design)
        columns += list_mapped_columns(options.date)
    return columns + list_key_columns(options)


def create_source(download: Download, link: Link, design: Design, notes: list[str]) -> Source:
    """Wrap `download` for the importer. Opening the source appends remarks on changed questions to `notes`."""
    requested_columns = list_requested_columns(link, design)

    @contextmanager
    def open_resolved_sheets() -> Iterator[list[Sheet]]:
        with open_archive(download.archive) as sheets:
            resolved_sheets = []
            for sheet in sheets:
                changes = download.changes.get(sheet.name, ColumnChanges())
                resolver = _ColumnResolver(sheet, changes, link, requested_columns)
                notes.extend(resolver.describe_changes())
                resolved_sheets.append(replace(sheet, iter_rows=resolver.iter_rows))
            yield resolved_sheets

    return Source(link.source, open_resolved_sheets, is_cumulative=True)


class _ColumnResolver:
    """Merges the columns of a moved or renamed question, and refuses to read the column of a removed one."""

    def __init__(self, sheet: Sheet, changes: ColumnChanges, link: Link, requested_columns: Sequence[str]) -> None:
        self._sheet = sheet
        self._changes = changes
        _, header = next(sheet.iter_rows(None), (0, []))
        self._header = list(header)
        retired = {index for index, column in enumerate(header) if column in changes.retired}

        rename_pairs = _find_column_pairs(header, link.renamed)
        groups = _merge_overlapping_pairs(rename_pairs + _find_column_pairs(header, changes.moved))
        # A group without a current column is still retired. In the others, a current column's value takes precedence.
        self._groups = [sorted(group, key=retired.__contains__) for group in groups if group - retired]
        merged = {index for group in self._groups for index in group}
        self._removed = sorted(retired - merged)

        self._refused = {index for name in requested_columns for index in match_columns(header, name)}
        if not link.import_options.id:
            self._refused |= {index for index, column in enumerate(header) if is_id_heading(column)}
        self._refused.intersection_update(self._removed)

        # A retired column is hidden, so that the importer cannot infer it, unless the link refers to it.
        visible = self._refused | {old_index for old_index, _ in rename_pairs}
        requested_keys = set(map(simplify_name, requested_columns))
        visible |= {index for index in merged if simplify_name(header[index]) in requested_keys}
        self._hidden = retired - visible

    def describe_changes(self) -> Iterator[str]:
        for old_column, new_column in self._changes.moved.items():
            yield (
                f"The question {quote_text(old_column)} moved to {quote_text(new_column)}. "
                "Both columns were read as one."
            )
        if self._removed:
            columns = format_list(quote_text(self._header[index]) for index in self._removed)
            yield f"The form no longer asks {columns}. If a question was renamed, add its new name to the link."

    def iter_rows(self, used_indexes: Collection[int] | None) -> NumberedRows:
        """Yield the sheet's rows, with each group's value in all of its columns."""
        if refused_indexes := self._refused.intersection(used_indexes or ()):
            column = self._header[min(refused_indexes)]
            raise TableError(
                f"The form no longer asks {quote_text(column)}, so the column is blank in newer submissions. "
                "If the question was renamed, replace the link with one that has ",
                suggest_options(renamed={column: "NEW_NAME"}),
                ". If it moved into or out of a repeat group, select that table with ",
                suggest_options(sheet=...),
                ".",
            )
        rows = self._sheet.iter_rows(used_indexes)
        if not (first_row := next(rows, None)):
            return
        yield first_row[0], ["" if index in self._hidden else column for index, column in enumerate(self._header)]
        if not self._groups:
            yield from rows
        for row_number, row in rows:
            cells = list(row)
            if len(cells) == len(self._header):
                for group in self._groups:
                    value = next((cells[index] for index in group if cells[index]), "")
                    for index in group:
                        cells[index] = value
            yield row_number, cells


def _find_column_pairs(header: Sequence[str], new_names: Mapping[str, str]) -> list[tuple[int, int]]:
    """Return the old and new column indexes for each entry of `new_names` that `header` has."""
    return [
        (old_index, new_index)
        for old_name, new_name in new_names.items()
        for old_index in match_columns(header, old_name)
        for new_index in match_columns(header, new_name)
    ]


def _merge_overlapping_pairs(pairs: Sequence[tuple[int, int]]) -> list[set[int]]:
    """Return the connected components of `pairs`, so that a question that changed twice is one group."""
    groups: list[set[int]] = []
    for pair in pairs:
        overlapping = [group for group in groups if not group.isdisjoint(pair)]
        groups = [group for group in groups if group.isdisjoint(pair)]
        groups.append(set(pair).union(*overlapping))
    return groups
