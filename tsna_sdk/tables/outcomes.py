"""Imports a table of outcomes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Unpack

from tsna_sdk.application.reader import TrialReader
from tsna_sdk.experiment import Experiment
from tsna_sdk.experiment.access import check_trial, import_readings, query_trial
from tsna_sdk.model import outliers
from tsna_sdk.model.design import Design, get_logged_name
from tsna_sdk.model.errors import OutcomeConflict, TsnaError
from tsna_sdk.model.formatting import (
    format_count,
    format_exact,
    format_list,
    format_observation_label,
    quote_subject,
    quote_text,
)
from tsna_sdk.model.ids import clean_text, match_key
from tsna_sdk.model.job_results import Intake, Problem, Progress
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.record_list import RecordList
from tsna_sdk.model.remedies import Message, suggest_call, suggest_options
from tsna_sdk.model.subjects import Reading, SubjectState
from tsna_sdk.tables.commands.consistency import check_deleted_outcomes
from tsna_sdk.tables.commands.readings import build_readings
from tsna_sdk.tables.layout.sheets import open_table
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.mapping.columns import match_outcome_columns
from tsna_sdk.tables.mapping.roles import OutcomeColumns, check_options, list_expected_names, map_outcome_columns
from tsna_sdk.tables.measurement_dates import describe_future_times, parse_dates, read_date_cells
from tsna_sdk.tables.options import ImportOptions, OutcomeKeywords, merge_options
from tsna_sdk.tables.sources import Source, SourceLike, to_source


def import_outcomes(
    trial: Experiment,
    path: SourceLike,
    options: ImportOptions | None = None,
    *,
    correct: str | None = None,
    dry_run: bool = False,
    skip_problems: bool = False,
    progress: Progress | None = None,
    **overrides: Unpack[OutcomeKeywords],
) -> Intake:
    """Record each outcome that a table has a column for: all of them or, if any row has a problem, none.

    Args:
        trial: The open trial.
        path: A CSV, TSV, zip, xlsx, xls, ods, Stata or SPSS file, or a pandas or polars data frame.
        options: How to read the table.
        correct: A reason for recording changed values as corrections, even for subjects manually marked missing.
        dry_run: Report the result, and write nothing.
        skip_problems: Import the rows that have no problem.
        progress: Called as the rows are read, and again as they are written.
        overrides: Fields of `ImportOptions`: `id`, `outcome`, `event`, `date`, `member`, `missing`, `accept`,
            `where`, `sheet`, `decimal`, `yes`, `no` and `average`.

    Returns:
        What changed, or would. Problems with rows do not raise, so check `written`.

    Raises:
        TableError: The file cannot be read, or its sheet, columns or coding are ambiguous.
        InvalidInput: The options contradict each other or the design.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40, outcome="yield_kg"))
        >>> _ = trial.allocate_roster(["plot-1", "plot-2"])
        >>> _ = Path("endline.csv").write_text("id;yield_kg\\nplot-1;412,5\\nplot-2;-999\\n", "utf-8")
        >>> print(tables.import_outcomes(trial, "endline.csv", missing=[-999]))
        1 new, 0 unchanged, 1 missing, 0 still pending, 0 problems
    """
    check_trial(trial)
    design, source = query_trial(trial, lambda reader: reader.design), to_source(path)
    correction_reason = None if correct is None else clean_text(correct, "reason")
    options = merge_options(options, overrides, roster=False)
    check_options(options, design, roster=False)

    expected_names = list_expected_names(options, design, roster=False)
    map_columns = partial(map_outcome_columns, options=options, trial=trial)
    with open_table(source, trial, options.sheet, expected_names, map_columns) as (table, columns):
        parsed = build_readings(trial, table, columns, options, progress)
        readings: Sequence[Reading] = parsed.join_readings()
        date_cells = read_date_cells(table, design, options.date, readings)
    problems = query_trial(trial, lambda reader: _collect_problems(reader, source, readings, parsed.problems))
    dates = None
    if date_cells:
        dates, date_problems = query_trial(trial, lambda reader: parse_dates(reader, readings, date_cells))
        readings = [reading for reading in readings if reading not in date_problems]
        problems += date_problems.values()

    dry_run = dry_run or (bool(problems) and not skip_problems)
    batch = import_readings(
        trial,
        readings,
        source=source.name,
        correction_reason=correction_reason,
        dry_run=dry_run,
        skip_problems=skip_problems,
        progress=progress,
        dates=dates,
    )

    column_note, override_note = _describe_columns(table, design, columns), _describe_override(table, design, columns)
    notes = [
        column_note,
        *_describe_absent_columns(design, columns),
        *filter(None, [override_note]),
        *dict.fromkeys(table.notes),
        *parsed.notes,
        *_describe_times(trial, parsed.by_outcome),
        *_describe_kept_values(design, [(reading, entry.state) for reading, entry in batch.superseded]),
        *_describe_former_ids(batch.former_ids),
        *_describe_values(design, parsed.by_outcome, batch.left_out),
    ]
    problems += (_build_problem(trial, reading, error, override_note) for reading, error in batch.refused)
    return Intake(
        new=batch.events["outcome_recorded"],
        corrected=batch.events["outcome_corrected"],
        missing=batch.events["outcome_missing"],
        unchanged=batch.unchanged,
        pending=batch.pending,
        problems=sorted(dict.fromkeys(problems), key=lambda problem: problem.rows),
        notes=notes,
        column_note=column_note,
        written=not dry_run and (skip_problems or not batch.refused),
    )


def _collect_problems(
    reader: TrialReader, source: Source, readings: Sequence[Reading], row_problems: Sequence[Problem]
) -> list[Problem]:
    """Return `row_problems` without those of inactive subjects, plus a cumulative source's deleted submissions."""
    problems = [problem for problem in row_problems if not (problem.subject and reader.is_inactive(problem.subject))]
    if source.is_cumulative:
        reported_keys = {match_key(problem.subject) for problem in problems if problem.subject}
        problems += check_deleted_outcomes(reader, source.name, readings, reported_keys)
    return problems


def _build_problem(trial: Experiment, reading: Reading, error: TsnaError, override_note: str | None) -> Problem:
    """Convert a refused reading to a problem."""
    message: str = error.message
    if override_note and isinstance(error, OutcomeConflict) and not (reading.outcome or reading.member):
        # The error suggests a correction, which would replace the outcome with a different measurement.
        stored_text = format_exact(trial.subject(reading.subject).outcome) or "retracted"
        new_text = trial.design.primary_model.format_value(reading.value) or "missing"
        message = f"{quote_text(reading.subject)} is {stored_text} here, and {new_text} in the file. {override_note}"
    return Problem((reading.row or 0,), reading.subject, message)


def _describe_columns(table: Table, design: Design, columns: OutcomeColumns) -> str:
    ids, outcomes = table.format_headings(columns.ids), table.format_headings(columns.outcomes.values())
    members = f", members from {table.format_headings(columns.members)}" if design.clustered and columns.members else ""
    events = f", with events from {table.format_headings(columns.events.values())}" if columns.events else ""
    return f"Read ids from {ids}{members} and outcomes from {outcomes}{events}."


def _describe_absent_columns(design: Design, columns: OutcomeColumns) -> Iterator[str]:
    """Yield a note if a clustered trial has no member column, and one if an outcome has no column."""
    if design.clustered and not columns.members:
        yield "Read each row as one member. Without member ids, all of a cluster's rows must be in one table."
    if absent_names := [outcome.name for outcome in design.entered_outcomes if outcome not in columns.outcomes]:
        yield f"No column was read for {format_list(absent_names)}."


def _describe_override(table: Table, design: Design, columns: OutcomeColumns) -> str | None:
    """Return a note if the primary outcome was read from another column than the one that is named like it."""
    named_columns, index = match_outcome_columns(table, design, design.primary), columns.outcomes.get(design.primary)
    if not named_columns or index is None or index in named_columns:
        return None
    return (
        f"This trial's outcome is {quote_text(design.primary.name)}, and the file has that column too, but "
        f"{table.format_headings([index])} was read instead. Check the column."
    )


def _format_labels(readings: Collection[Reading]) -> list[str]:
    return list(dict.fromkeys(format_observation_label(reading.subject, reading.member) for reading in readings))


def _describe_kept_values(design: Design, kept: Sequence[tuple[Reading, SubjectState]]) -> Iterator[str]:
    """Yield notes on the readings that were ignored because of a later change, by the state that was kept."""
    time_names = {get_logged_name(design, outcome) for outcome in design.outcomes if outcome.model.is_censorable}
    if times := [reading for reading, state in kept if reading.outcome in time_names and state != "missing"]:
        yield f"Kept the later follow-up or manual change of {format_list(_format_labels(times))}; the file is older."
        kept = [(reading, state) for reading, state in kept if reading.outcome not in time_names or state == "missing"]
    observed, pending, missing = (
        [reading for reading, state in kept if state == kept_state] for kept_state in ("observed", "pending", "missing")
    )
    if observed:
        yield (
            f"Kept {format_count(len(observed), 'outcome')} changed manually since an import; the file has the old "
            "values."
        )
    if pending:
        yield f"Left {format_list(_format_labels(pending))} pending: the file still has the retracted value."
    if labels := _format_labels(missing):
        yield Message(
            f"Left out the file's outcome for {format_count(len(labels), 'subject')} manually marked missing: "
            f"{format_list(labels)}. To record one anyway, use ",
            suggest_call("record"),
            " or, for all of them, ",
            suggest_options(correct=...),
            ".",
        )


def _describe_times(trial: Experiment, readings_by_outcome: Mapping[Outcome, Sequence[Reading]]) -> list[str]:
    times = [
        reading for outcome, readings in readings_by_outcome.items() if outcome.horizon_days for reading in readings
    ]
    return query_trial(trial, lambda reader: describe_future_times(reader, times)) if times else []


def _describe_former_ids(current_ids: Mapping[str, str]) -> Iterator[str]:
    if current_ids:
        pairs = (f"{former_id} as {current_id}" for former_id, current_id in current_ids.items())
        yield f"Read amended ids: {format_list(pairs)}. Check that each row belongs to that subject."


def _describe_values(
    design: Design, readings_by_outcome: Mapping[Outcome, RecordList[Reading]], inactive_readings: Collection[Reading]
) -> Iterator[str]:
    """Yield notes on the inactive subjects' readings, and on the others' outliers and counts."""
    if skipped := set(inactive_readings):
        yield f"Left out as void, withdrawn or excluded: {format_list(_format_labels(inactive_readings))}."
        readings_by_outcome = {
            outcome: RecordList(Reading, (reading for reading in readings if reading not in skipped), "row")
            for outcome, readings in readings_by_outcome.items()
        }
    for outcome, readings in readings_by_outcome.items():
        if not outcome.model.is_bounded:
            description = f"values of {outcome.name}" if design.other_outcomes else "outcomes"
            yield from _describe_outliers(readings, description)
    if design.other_outcomes or design.clustered:
        counts = format_list(
            f"{len(readings):,} of {outcome.name}" for outcome, readings in readings_by_outcome.items()
        )
        units = f"{design.randomization_unit}s"
        yield f"Values read: {counts}. The pending count is of {units} whose {design.primary.name} is still due."


def _describe_outliers(readings: RecordList[Reading], description: str) -> Iterator[str]:
    """Yield a note if the minimum or the maximum is far from the other values. It is still recorded."""
    values = [value for value in readings.get_column("value") if value is not None]
    span = outliers.compute_span(values, trimmed=1)
    if span is None or span.low == span.high or len(values) <= outliers.MIN_REFERENCE_VALUES:
        return
    for extreme in (min(values), max(values)):
        if message := outliers.describe_outlier(extreme, span, description):
            reading = next(reading for reading in readings if reading.value == extreme)
            yield f"Check row {reading.row}, for {quote_subject(reading.subject, reading.member)}: {message}"
