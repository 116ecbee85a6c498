"""The lists that field staff use: a roster's arms, and the arm in each kit."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import isfinite
from pathlib import Path
from typing import Any

from tsna_sdk.experiment import Experiment
from tsna_sdk.filesystem.files import PathLike, validate_output_path
from tsna_sdk.model.design import Design
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.subjects import Allocation
from tsna_sdk.tables.cells import is_blank
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.mapping.roles import RosterColumns
from tsna_sdk.tables.names import format_cell, simplify_name
from tsna_sdk.tables.output.writers import check_extension, write_table
from tsna_sdk.tables.readers.sheet import Labels

KeptColumns = bool | str | Sequence[str]


class AllocationList:
    """A row for each subject or, if columns are kept from a roster of members, for each member.

    `ids_by_row` has pairs of a row number and its subject id. `arm_field` is `arm`, or `kit` if arms are hidden.
    A factorial's arm also has a column for each factor.
    """

    def __init__(
        self,
        design: Design,
        table: Table,
        columns: RosterColumns,
        keep: KeptColumns,
        ids_by_row: Iterable[tuple[int, str]],
        arm_field: str,
    ) -> None:
        if isinstance(keep, bool):
            requested_columns = [index for index, heading in enumerate(table.columns) if keep and heading]
        else:
            requested_columns = table.find_columns([keep] if isinstance(keep, str) else keep)
        has_member_rows = bool(requested_columns) and columns.members is not None
        member_columns = (columns.members or ()) if has_member_rows else ()
        kept_columns = list(dict.fromkeys([*columns.ids, *member_columns, *requested_columns]))
        # An id that is joined from several columns gets its own column, beside its parts.
        id_heading = table.columns[kept_columns.pop(0)] if len(columns.ids) == 1 else "subject"
        self._design, self._arm_field = design, arm_field
        self._levels_by_arm = design.arm_levels if arm_field == "arm" else {}
        self.header = [id_heading, arm_field, "stage"]
        reserved_names = set(map(simplify_name, self.header))
        for factor in self._levels_by_arm.get(design.control, ()):
            self.header.append(f"factor_{factor}" if simplify_name(factor) in reserved_names else factor)
        reserved_names = set(map(simplify_name, self.header))
        for heading in (table.columns[index] for index in kept_columns):
            self.header.append(f"roster_{heading}" if simplify_name(heading) in reserved_names else heading)
        self._rows = _read_kept_cells(table, kept_columns, dict(ids_by_row), has_member_rows) if kept_columns else []

    def iter_rows(self, allocations: Iterable[tuple[str, Allocation]]) -> Iterator[list[Any]]:
        """Yield the rows of `allocations`, each of which is paired with its id in the roster."""
        rows: Iterable[tuple[Allocation, list[Any]]] = ((allocation, []) for _, allocation in allocations)
        if self._rows:
            by_key = {match_key(roster_id): allocation for roster_id, allocation in allocations}
            rows = ((by_key[key], cells) for key, cells in self._rows if key in by_key)
        for allocation, cells in rows:
            arm, stage = getattr(allocation, self._arm_field), self._design.format_stage(allocation.stage)
            levels = self._levels_by_arm[arm].values() if self._levels_by_arm else ()
            yield [allocation.subject, arm, stage, *levels, *cells]


def _read_kept_cells(
    table: Table, columns: Sequence[int], ids_by_row: Mapping[int, str], has_member_rows: bool
) -> list[tuple[str, list[Any]]]:
    """Return each row's subject key and cells. Unless rows are members, a subject's later rows fill its blanks."""
    rows = []
    cells_by_key: dict[str, list[Any]] = {}
    for number, row in table.sheet.iter_rows(columns):
        if number not in ids_by_row:
            continue
        key = match_key(ids_by_row[number])
        cells = [_convert_cell(row[index] if index < len(row) else None, table.get_labels(index)) for index in columns]
        if has_member_rows or (first_cells := cells_by_key.setdefault(key, cells)) is cells:
            rows.append((key, cells))
        else:
            first_cells[:] = [new if is_blank(old) else old for old, new in zip(first_cells, cells, strict=True)]
    return rows


def _convert_cell(cell: Any, labels: Labels) -> Any:
    """Return a blank or an unlabeled finite number unchanged, and any other cell's label or text."""
    is_number = (type(cell) is int or (type(cell) is float and isfinite(cell))) and cell not in labels
    return cell if is_number or cell is None else labels.get(cell) or format_cell(cell)


def write_packing_list(trial: Experiment, path: PathLike, *, site: str | None = None, overwrite: bool = False) -> Path:
    """Save each kit's number and arm, for the person who packs them. Only its owner can read the file.

    Args:
        trial: The open trial, at home.
        path: A .csv, .xlsx or .dta file.
        site: Only this site's kits.
        overwrite: Replace the file if it exists.

    Returns:
        The file's path.

    Raises:
        FileError: A file is in the way.
        InvalidInput: The extension is none of those, or there are no sealed slots.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> _ = trial.issue_site("north.tsna", "north", slots=10, sealed=True)
        >>> tables.write_packing_list(trial, "kits.csv").name
        'kits.csv'
    """
    kits, target = trial.kits(site), validate_output_path(path, overwrite, trial=trial.path)
    check_extension(target)
    rows = ((kit.number, kit.site, kit.stratum, kit.arm, "yes" if kit.is_new else "no") for kit in kits)
    write_table(target, ["kit", "site", "stratum", "arm", "new_in_this_issue"], rows, overwrite, private=True)
    return target
