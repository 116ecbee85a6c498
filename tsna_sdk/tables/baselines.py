"""Imports a table of baselines for subjects that are already allocated."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Unpack

from tsna_sdk.experiment import Experiment
from tsna_sdk.experiment.access import check_trial, import_baseline_rows, query_trial
from tsna_sdk.model.baselines import BaselineOptions, BaselineRow, BaselineSchema
from tsna_sdk.model.design import Design
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.formatting import format_list, format_observation_label
from tsna_sdk.model.ids import clean_name, clean_text
from tsna_sdk.model.job_results import Intake, Problem, Progress
from tsna_sdk.model.remedies import suggest_call
from tsna_sdk.tables.commands.candidates import create_baseline_parsers
from tsna_sdk.tables.commands.consistency import ArmCheck
from tsna_sdk.tables.commands.roster_rows import read_roster_rows
from tsna_sdk.tables.layout.sheets import open_table
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.mapping.roles import RosterColumns, check_options, list_expected_names, map_baseline_columns
from tsna_sdk.tables.options import BaselineKeywords, ImportOptions, merge_options
from tsna_sdk.tables.parsing.codes import CodeResolver, ValueCodes
from tsna_sdk.tables.sources import SourceLike, to_source

DEFAULT_REASON = "measured before treatment, and imported after allocation"


def import_baselines(
    trial: Experiment,
    path: SourceLike,
    options: ImportOptions | None = None,
    *,
    reason: str | None = None,
    correct: str | None = None,
    dry_run: bool = False,
    skip_problems: bool = False,
    progress: Progress | None = None,
    **overrides: Unpack[BaselineKeywords],
) -> Intake:
    """Record each baseline that a table has a column for: all of them or, if any row has a problem, none.

    They must have been measured before treatment. A blank or a missing-value code changes nothing.

    Args:
        trial: The open trial.
        path: A CSV, TSV, zip, xlsx, xls, ods, Stata or SPSS file, or a pandas or polars data frame.
        options: How to read the table.
        reason: Why they arrive after allocation, for the log and the report.
        correct: A reason for replacing the stored values that differ.
        dry_run: Report the result, and write nothing.
        skip_problems: Import the rows that have no problem.
        progress: Called as the rows are read, and again as they are compared with the trial.
        overrides: Fields of `ImportOptions`: `id`, `baseline`, `member`, `missing`, `accept`, `where`, `sheet` and
            `decimal`.

    Returns:
        How many values changed, or would. Problems with rows do not raise, so check `written`.

    Raises:
        TableError: The file cannot be read, or its sheet or columns are ambiguous.
        InvalidInput: The design has no baseline, or the options contradict it.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40, baseline=["kg", "soil"]))
        >>> _ = trial.allocate_roster(["plot-1", "plot-2"])
        >>> _ = Path("baseline.csv").write_text("id,kg\\nplot-1,380\\nplot-2,402\\n", "utf-8")
        >>> tables.import_baselines(trial, "baseline.csv").new
        2
    """
    check_trial(trial)
    design, source = query_trial(trial, lambda reader: reader.design), to_source(path)
    if not design.baselines:
        remedy = suggest_call("amend_design", reason=...)
        raise InvalidInput("This trial declares no baseline. First add one with ", remedy, ".")
    reasons = [clean_text(text, "reason") for text in (correct, reason) if text is not None]
    write_options = BaselineOptions("; ".join(reasons) or DEFAULT_REASON, correct is not None, source.name)
    options = merge_options(options, overrides, roster=True)
    if options.stratum or options.extend_pilot:
        raise InvalidInput("An import of baselines has no option stratum or extend_pilot. Omit it.")
    check_options(options, design, roster=True)

    expected_names = list_expected_names(options, design, roster=True)
    map_columns = partial(map_baseline_columns, options=options, trial=trial)
    with open_table(source, trial, options.sheet, expected_names, map_columns) as (table, columns):
        rows, problems = _parse_rows(trial, table, columns, options, progress)
    dry_run = dry_run or (bool(problems) and not skip_problems)
    result = import_baseline_rows(trial, rows, write_options, dry_run, skip_problems, progress)

    problems += [Problem((row.row or 0,), row.subject, error.message) for row, error in result.refused]
    column_note = _describe_columns(table, columns)
    return Intake(
        new=result.new,
        corrected=result.corrected,
        unchanged=result.unchanged,
        pending=trial.status().pending,
        problems=sorted(problems, key=lambda problem: problem.rows),
        notes=[column_note, *dict.fromkeys(table.notes), *_describe_omissions(design, columns, result.left_out)],
        column_note=column_note,
        written=not dry_run and (skip_problems or not result.refused),
    )


def _parse_rows(
    trial: Experiment, table: Table, columns: RosterColumns, options: ImportOptions, progress: Progress | None
) -> tuple[list[BaselineRow], list[Problem]]:
    """Return the valid rows, and a problem for each of the others."""
    schema = BaselineSchema(trial.design.covariates)
    resolver = CodeResolver(ValueCodes.from_options(options), table, columns.baselines, schema.names)
    table_rows = read_roster_rows(trial, table, columns, options.where, resolver, ArmCheck(table, trial), progress)
    resolver.check_column_names(cell for row in table_rows for cell in row.baseline_cells)
    parsers = create_baseline_parsers(trial, table, columns, table_rows, resolver)
    rows, problems = [], []
    for row in table_rows:
        try:
            if row.error_message:
                raise InvalidInput(row.error_message)
            values = {}
            for (name, parser), cell in zip(parsers.items(), row.baseline_cells, strict=True):
                values[name] = parser.parse_cell(cell)
                if message := parser.describe_unusual_value(values[name]):
                    raise InvalidInput(message)
            member = None if row.member is None else clean_name(row.member, "member")
            checked_values = schema.parse_values(values, is_member=member is not None)
            rows.append(BaselineRow(clean_name(row.subject), member, checked_values, row.number))
        except InvalidInput as error:
            problems.append(Problem((row.number, *row.merged_numbers), row.subject, error.message))
    return rows, problems


def _describe_columns(table: Table, columns: RosterColumns) -> str:
    members = f", members from {table.format_headings(columns.members)}" if columns.members else ""
    baselines = table.format_headings(columns.baselines.values())
    return f"Read ids from {table.format_headings(columns.ids)}{members} and baselines from {baselines}."


def _describe_omissions(design: Design, columns: RosterColumns, left_out: Sequence[BaselineRow]) -> Iterator[str]:
    if absent_names := [name for name in design.baselines if name not in columns.baselines]:
        yield f"No column was read for {format_list(absent_names)}."
    if labels := [format_observation_label(row.subject, row.member) for row in left_out]:
        yield f"Left out as void, withdrawn or excluded: {format_list(labels)}."
