"""Imports a roster, and writes its allocation list."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from itertools import compress
from operator import not_
from pathlib import Path
from typing import Unpack

from tsna_sdk.experiment import Experiment
from tsna_sdk.experiment.access import check_trial, query_trial
from tsna_sdk.filesystem.files import PathLike, validate_output_path
from tsna_sdk.model.errors import FileError, InvalidInput, TableError
from tsna_sdk.model.formatting import describe_former_id, format_count, format_lines, format_list
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.job_results import Progress
from tsna_sdk.model.remedies import suggest_options
from tsna_sdk.model.roster import Roster, validate_count
from tsna_sdk.model.subjects import Allocation
from tsna_sdk.tables.commands.assignments import AssignmentReader, UnassignedCheck, parse_recording
from tsna_sdk.tables.commands.candidates import build_roster
from tsna_sdk.tables.commands.consistency import check_deleted_subjects
from tsna_sdk.tables.commands.enrollment import DrawnEnrollment, RecordedEnrollment
from tsna_sdk.tables.layout.sheets import open_table
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.mapping.id_columns import check_unit_column
from tsna_sdk.tables.mapping.roles import RosterColumns, check_options, list_expected_names, map_roster_columns
from tsna_sdk.tables.options import ImportOptions, RosterKeywords, merge_options
from tsna_sdk.tables.output.allocation_lists import AllocationList, KeptColumns
from tsna_sdk.tables.output.writers import check_extension, write_table
from tsna_sdk.tables.sources import Source, SourceLike, to_source


@dataclass(frozen=True)
class RosterResult:
    """The result of importing a roster.

    Attributes:
        allocations: Everyone on it who has an arm, in its order, apart from the void and the withdrawn.
        waiting: The ids of those who have none yet.
        notes: How the table was read, and why some have no arm.
        would_allocate: After a dry run, how many of `waiting` the stage has slots for. Otherwise None.
        pilot_warning: The note that a dry run would stop at the pilot, or None.
        clustered: Whether the subjects are clusters.
        recorded: Whether the table gave the arms.

    Example:
        >>> _ = Path("plots.csv").write_text("id\\n1\\n2\\n3\\n4\\n5\\n", "utf-8")
        >>> result = tables.import_roster(Experiment.create("maize.tsna", Design(budget=8)), "plots.csv")
        >>> len(result.allocations), len(result.waiting)
        (4, 1)
    """

    allocations: list[Allocation]
    waiting: list[str]
    notes: list[str]
    would_allocate: int | None = None
    pilot_warning: str | None = None
    clustered: bool = False
    recorded: bool = False

    def __str__(self) -> str:
        noun = "cluster" if self.clustered else "subject"
        if self.would_allocate is not None:
            action = "Would record the arms of" if self.recorded else "Would allocate"
            return format_lines([f"{action} {format_count(self.would_allocate, noun)}.", *self.notes])
        repeat_count = sum(allocation.repeat for allocation in self.allocations)
        suffix = f"; {repeat_count:,} already had an arm" if repeat_count else ""
        action = "Recorded the arms of" if self.recorded else "Allocated"
        return format_lines(
            [f"{action} {format_count(len(self.allocations) - repeat_count, noun)}{suffix}.", *self.notes]
        )


def import_roster(
    trial: Experiment,
    path: SourceLike,
    options: ImportOptions | None = None,
    *,
    count: int | None = None,
    assigned: str | None = None,
    kit: str | None = None,
    reason: str | None = None,
    assigned_on: str | date | None = None,
    out: PathLike | None = None,
    keep: KeptColumns = False,
    overwrite: bool = False,
    dry_run: bool = False,
    progress: Progress | None = None,
    **overrides: Unpack[RosterKeywords],
) -> RosterResult:
    """Allocate a random part of a table's subjects, as large as the stage allows. Run it again for the rest.

    Args:
        trial: The open trial.
        path: A CSV, TSV, zip, xlsx, xls, ods, Stata or SPSS file, or a pandas or polars data frame.
        options: How to read the table.
        count: Allocate a random wave of at most this many.
        assigned: A column of arms that were given elsewhere, to record as `Experiment.record_allocations` does, in
            place of drawing. It has their names or, for two arms, 1 and 0. A subject with a blank waits.
        kit: In place of `assigned`, a column of the kits that a sealed site gave out, whose file is lost.
        reason: With either of those, where the arms came from.
        assigned_on: With either, when they were given: a column, one date, or "" for none. The default is a column
            named like `date_randomized`. Repeat the import to add or change dates.
        out: A .csv, .xlsx or .dta file for the id, arm and stage of everyone on the roster who has an arm.
        keep: The roster's other columns to put in that file, or True for them all.
        overwrite: Replace that file if it exists. The roster itself is never replaced.
        dry_run: Only check the roster, and write nothing. Those who have no arm yet are then all `waiting`.
        progress: Called as the rows are read, and again as they are allocated.
        overrides: Fields of `ImportOptions`: `id`, `stratum`, `baseline`, `member`, `missing`, `accept`, `where`,
            `sheet`, `decimal` and `extend_pilot`.

    Returns:
        The allocated subjects, and the subjects who must wait.

    Raises:
        TableError: The file cannot be read, a row is invalid, or a column that is not named in `assigned`, `kit` or
            `accept` already gives arms to new subjects. Nobody is allocated.
        FileError: `out` exists, or could not be written after the allocations were saved.
        NotRestored: The trial's file is a backup.

    Example:
        >>> _ = Path("plots.csv").write_text("plot_id,village\\nplot-1,Kolda\\nplot-2,Kolda\\n", "utf-8")
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> print(tables.import_roster(trial, "plots.csv", out="arms.csv"))
        Allocated 2 subjects.
        Wrote the list of 2 to arms.csv.
    """
    check_trial(trial)
    design, added_baselines = query_trial(trial, lambda reader: (reader.design, reader.added_baselines))
    source = to_source(path)
    options = merge_options(options, overrides, roster=True)
    output_path = _validate_list_path(trial, source, out, keep, overwrite)
    check_options(options, design, roster=True)
    count = validate_count(count)
    recording = parse_recording(assigned, kit, reason, count, assigned_on)

    expected_names = list_expected_names(options, design, roster=True)
    map_columns = partial(map_roster_columns, options=options, design=design, added_baselines=added_baselines)
    with open_table(source, trial, options.sheet, expected_names, map_columns) as (table, columns):
        if not (options.id or design.clustered):
            check_unit_column(table, columns.ids[0], trial)
        arms = (
            AssignmentReader(table, trial, columns, options, recording)
            if recording
            else UnassignedCheck(table, trial, columns, options)
        )
        roster, rows = build_roster(trial, table, columns, options, arms, progress)
        ids_by_row = ((number, row.subject) for row in rows for number in (row.number, *row.merged_numbers))
        arm_field = "kit" if query_trial(trial, lambda reader: reader.is_sealed_site or reader.is_blinded) else "arm"
        allocation_list = AllocationList(design, table, columns, keep, ids_by_row, arm_field)
        # Release the rows' memory before the allocation.
        del rows, ids_by_row
    if source.is_cumulative:
        roster.source = source.name
        if problems := query_trial(trial, lambda reader: list(check_deleted_subjects(reader, source.name, roster))):
            raise TableError("Nobody was allocated.\n", format_lines(problems))
    enrollment = (
        RecordedEnrollment(trial, roster, arms)
        if isinstance(arms, AssignmentReader)
        else DrawnEnrollment(trial, roster, arms, options.extend_pilot, count)
    )
    notes = [*_describe_members(roster, table, columns), *dict.fromkeys(table.notes)]
    if unread_names := [name for name in added_baselines if name not in columns.baselines]:
        notes.append(f"No column was read for {format_list(unread_names)}.")
    if dry_run:
        new_ids, slot_count, preview_notes, pilot_warning = enrollment.preview()
        notes += preview_notes
        return RosterResult([], new_ids, notes, slot_count, pilot_warning, design.clustered, recording is not None)

    results, roster_ids, inactive_keys, enrollment_notes = enrollment.execute(progress)
    notes += enrollment_notes
    allocations = list(filter(None, results))
    unallocated_ids = list(compress(roster_ids, map(not_, results)))
    waiting_ids = [subject for subject in unallocated_ids if match_key(subject) not in inactive_keys]
    if inactive_ids := [subject for subject in unallocated_ids if match_key(subject) in inactive_keys]:
        notes.append(f"Left out as void, withdrawn or excluded: {format_list(inactive_ids, 5)}.")
    notes += _describe_former_ids(zip(compress(roster_ids, results), allocations, strict=True))
    if waiting_ids:
        notes += enrollment.describe_waiting(waiting_ids)
    if output_path:
        pairs = zip(compress(roster_ids, results), allocations, strict=True)
        try:
            write_table(output_path, allocation_list.header, allocation_list.iter_rows(pairs), overwrite)
        except FileError as error:
            raise FileError("The allocations are saved; run this again for the list. ", error) from error
        notes.append(_describe_list(allocations, output_path))
    return RosterResult(allocations, waiting_ids, notes, clustered=design.clustered, recorded=recording is not None)


def _describe_list(allocations: Sequence[Allocation], path: Path) -> str:
    """Say where the list is, and whether it mixes new subjects with earlier ones, who must not be treated twice."""
    note = f"Wrote the list of {len(allocations):,} to {path}."
    repeat_count = sum(allocation.repeat for allocation in allocations)
    if 0 < repeat_count < len(allocations):
        return f"{note} It includes the {repeat_count:,} from earlier waves, who may already have been treated."
    return note


def _validate_list_path(
    trial: Experiment, source: Source, out: PathLike | None, keep: KeptColumns, overwrite: bool
) -> Path | None:
    """Return the path of the allocation list, if `out` requests one. Raise if it cannot be written."""
    if out is None:
        if keep:
            raise InvalidInput(
                "keep adds the roster's columns to the allocation list, which needs a file. Name it with ",
                suggest_options(out=...),
                ".",
            )
        return None
    output_path = validate_output_path(out, overwrite, trial=trial.path, reading=source.file)
    check_extension(output_path)
    return output_path


def _describe_members(roster: Roster, table: Table, columns: RosterColumns) -> Iterator[str]:
    """Yield a note on the clusters and members that were read, if each row is a member."""
    clusters = format_count(len(roster.candidates), "cluster")
    if columns.members:
        members = format_count(sum(len(candidate.members) for candidate in roster.candidates), "member")
        yield f"Read {members} from {table.format_headings(columns.members)}, in {clusters}."
    elif columns.members is not None:
        yield f"Read {clusters}. Their members have no ids, so those who never answer will not be counted as lost."


def _describe_former_ids(allocations: Iterable[tuple[str, Allocation]]) -> Iterator[str]:
    """Yield a note for each subject that the roster lists under an id that has since been amended."""
    for roster_id, allocation in allocations:
        if allocation.repeat and match_key(roster_id) != match_key(allocation.subject):
            yield describe_former_id(roster_id, allocation.subject)
