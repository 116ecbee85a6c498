"""Parses subject ids, member ids and strata, from one column or joined from several."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from typing import Any

from tsna_sdk.experiment import Experiment
from tsna_sdk.model.design import Design
from tsna_sdk.model.errors import InvalidInput, TableError
from tsna_sdk.model.formatting import quote_text
from tsna_sdk.model.ids import match_key
from tsna_sdk.tables.cells import expand_round_number, format_id_cell, is_rounded_id
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.mapping.columns import format_stratum
from tsna_sdk.tables.mapping.id_columns import ID_SAMPLE_SIZE, find_subject, get_id_labels
from tsna_sdk.tables.names import format_cell, normalize_name
from tsna_sdk.tables.readers.sheet import Row, Sheet

SEPARATOR = "/"
# `match_key` ignores these only at the ends of a whole id.
_ZERO_PADDING = re.compile(r"^0+(?=[^\W_])|(?<=\d)\.0+$")


def read_member_id(row: Row, columns: Sequence[int], sheet: Sheet) -> str:
    """Return a member's id from one column or several, or "" if any is blank."""
    parts = [format_id_cell(row[index], sheet) for index in columns]
    if not all(parts):
        return ""
    return parts[0] if len(parts) == 1 else SEPARATOR.join(map(match_key, parts))


class PartJoiner:
    """Joins the cells of several columns into one name, and detects combinations that give the same name."""

    def __init__(self) -> None:
        self._parts_by_key: dict[str, list[str]] = {}

    def join(self, parts: Sequence[str]) -> str:
        """Return the joined name, or "" if any part is blank."""
        if len(parts) == 1:
            return parts[0]
        if not all(parts):
            return ""
        parts = [_ZERO_PADDING.sub("", part) for part in parts]
        name = SEPARATOR.join(parts)
        if name.count(SEPARATOR) >= len(parts):
            keys = list(map(match_key, parts))
            if self._parts_by_key.setdefault(match_key(name), keys) != keys:
                raise TableError(
                    f"Two combinations of cells both give {quote_text(name)}. Remove {quote_text(SEPARATOR)} from "
                    "those cells."
                )
        return name


class IdReader:
    """Reads a row's subject id. A labeled column is read by its labels if those name the trial's subjects."""

    def __init__(self, table: Table, columns: Sequence[int], trial: Experiment | None = None) -> None:
        self._table, self._columns, self._joiner = table, columns, PartJoiner()
        self._labels = get_id_labels(table, columns[0], trial) if trial and len(columns) == 1 else {}
        self._part_labels = self._choose_part_labels(trial) if len(columns) > 1 else ()

    def read(self, row: Row) -> str:
        if self._part_labels:
            return self._join(row, self._part_labels)
        cell = row[self._columns[0]]
        return format_id_cell(self._labels.get(cell, cell), self._table.sheet)

    def _join(self, row: Row, part_labels: Sequence[dict[str, str]]) -> str:
        parts = []
        for index, labels in zip(self._columns, part_labels, strict=True):
            text = format_id_cell(row[index], self._table.sheet)
            parts.append(labels.get(text) or (text if is_rounded_id(text) else expand_round_number(text) or text))
        return self._joiner.join(parts)

    def _choose_part_labels(self, trial: Experiment | None) -> Sequence[dict[str, str]]:
        """Return the mix of codes and labels that finds the most subjects, preferring codes."""
        choices = []
        for index in self._columns:
            labels = {format_cell(code): label.strip() for code, label in self._table.get_labels(index).items()}
            choices.append([{}, labels] if labels else [{}])
        combinations = list(product(*choices))
        if trial is None:
            return combinations[0]

        def count_subjects(part_labels: Sequence[dict[str, str]]) -> int:
            return sum(
                bool(find_subject(trial, self._join(row, part_labels))) for row in self._table.sample[:ID_SAMPLE_SIZE]
            )

        return max(combinations, key=count_subjects) if len(combinations) > 1 else combinations[0]


class StratumReader:
    """Reads a row's stratum. Several columns match a declared stratum by code or label, with any separator."""

    def __init__(self, table: Table, columns: Sequence[int], design: Design) -> None:
        self._columns, self._design, self._joiner = columns, design, PartJoiner()
        self._labels = [table.get_labels(index) for index in columns]
        self._strata_by_cells: dict[tuple[Any, ...], str] = {}

    def read(self, row: Row) -> str:
        cells = tuple(map(row.__getitem__, self._columns))
        if cells not in self._strata_by_cells:
            self._strata_by_cells[cells] = self._match_stratum(cells)
        return self._strata_by_cells[cells]

    def _match_stratum(self, cells: Sequence[Any]) -> str:
        """Return the declared stratum that some mix of the cells' labels and codes spells, else the joined labels."""
        if len(cells) == 1:
            return format_stratum(cells[0], self._labels[0], self._design)
        variants = [
            dict.fromkeys([format_cell(labels.get(cell, cell)), format_cell(cell)])
            for cell, labels in zip(cells, self._labels, strict=True)
        ]
        names = [self._joiner.join(parts) for parts in product(*variants)]
        for name in names:
            with suppress(InvalidInput):
                return self._design.check_stratum(name) or ""
        for key in filter(None, map(normalize_name, names)):
            if len(matches := [stratum for stratum in self._design.strata if normalize_name(stratum) == key]) == 1:
                return matches[0]
        return names[0]
