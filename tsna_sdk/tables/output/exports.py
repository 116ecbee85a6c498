"""Exports the subjects as CSV, xlsx or Stata, and the log as JSON Lines."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic_core import to_json

from tsna_sdk.application.reader import SubjectRecord, TrialReader
from tsna_sdk.experiment import Experiment
from tsna_sdk.experiment.access import check_trial, open_snapshot
from tsna_sdk.filesystem.files import PathLike, create_file, validate_output_path
from tsna_sdk.model.censoring import split_time
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.job_results import Progress
from tsna_sdk.model.results import Secret
from tsna_sdk.model.visits import has_due_days
from tsna_sdk.tables.mapping.columns import EXPORT_LEADING_COLUMNS
from tsna_sdk.tables.mapping.event_columns import get_event_heading
from tsna_sdk.tables.measurement_dates import DateColumns
from tsna_sdk.tables.names import simplify_name
from tsna_sdk.tables.output.rounding import ShareRounder
from tsna_sdk.tables.output.stata import build_export_metadata
from tsna_sdk.tables.output.writers import check_extension, check_row_count, write_table

PROGRESS_INTERVAL_ROWS = 2_000


def export(
    trial: Experiment,
    path: PathLike,
    *,
    with_seed: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Path:
    """Write a snapshot of the trial, even while others write to it.

    If a withdrawn value helped to set the allocation shares, they are rounded to whole percentages.

    Args:
        trial: The open trial.
        path: A .csv, .xlsx or Stata .dta file for the subjects (or their members, if they are clusters), or a .jsonl
            file for the log.
        with_seed: Put the seed and its salt in the log's first line. Only its owner can read such a file.
        overwrite: Replace the file if it exists.
        progress: Called as the rows are written.

    Returns:
        The file's path.

    Raises:
        FileError: The file exists, or there are too many subjects for a spreadsheet.
        InvalidInput: The extension is none of those, or `with_seed` is used without a .jsonl file.

    Example:
        >>> tables.export(Experiment.create("maize.tsna", Design(budget=40)), "maize.csv").name
        'maize.csv'
    """
    check_trial(trial)
    target = validate_output_path(path, overwrite, trial=trial.path)
    if target.suffix.lower() == ".jsonl":
        secret = trial.reveal_seed() if with_seed else None
        with open_snapshot(trial) as reader:
            _write_log(reader, target, secret, overwrite, progress)
        return target
    if with_seed:
        raise InvalidInput(f"with_seed requires a .jsonl file, got {target.name}. Only the log can contain the seed.")
    check_extension(target, " For the log, use .jsonl.")
    with open_snapshot(trial) as reader:
        check_row_count(target, reader.last_position)
        subjects = map(ShareRounder(reader).round_subject, reader.iter_subjects())
        records = _report_progress(reader.iter_records(subjects), reader.last_position, progress)
        metadata = build_export_metadata(reader.design)
        write_table(target, _build_header(reader), _iter_rows(reader, records), overwrite, stata_metadata=metadata)
    return target


def _write_log(
    reader: TrialReader,
    target: Path,
    secret: Secret | None,
    overwrite: bool,
    progress: Progress | None,
) -> None:
    """Write one JSON object for each event, with `secret` added to the first."""
    with (
        create_file(target, overwrite=overwrite, private=secret is not None) as temporary_path,
        temporary_path.open("wb") as lines,
    ):
        for event in _report_progress(ShareRounder(reader).iter_events(), reader.event_count, progress):
            lines.write(
                to_json(event.model_dump() | secret._asdict() if secret and event.sequence == 1 else event) + b"\n"
            )


def _report_progress[T](items: Iterable[T], total: int, progress: Progress | None) -> Iterator[T]:
    for index, item in enumerate(items):
        if progress and not index % PROGRESS_INTERVAL_ROWS:
            progress(index, total)
        yield item


def _has_periods(reader: TrialReader) -> bool:
    """Return whether a subject's period may not follow from its stage."""
    return len(reader.design.arms) > 2 or reader.get_status().recorded > 0


def _build_header(reader: TrialReader) -> list[str]:
    """Return the export's headings. A plain trial has only the first eleven."""
    design = reader.design
    baselines = [f"baseline_{name}" for name in design.baselines] if len(design.baselines) > 1 else ["baseline"]
    header = [*EXPORT_LEADING_COLUMNS, *baselines, "allocated_at", "state", "outcome", "recorded_at"]
    if _has_periods(reader):
        header += ["arm_probability", "period"]
    if reader.has_sites:
        header += ["site", "kit"]
    if design.clustered:
        header.append("member")
    reserved_names = set(map(simplify_name, header))
    header += [
        f"outcome_{outcome.name}" if simplify_name(outcome.name) in reserved_names else outcome.name
        for outcome in design.other_outcomes
    ]
    header += [get_event_heading(outcome) for outcome in design.outcomes if outcome.model.is_censorable]
    return header + [f"date_{outcome.name}" for outcome in design.outcomes if outcome.due_days is not None]


def _iter_rows(reader: TrialReader, records: Iterable[SubjectRecord]) -> Iterator[list[object]]:
    """Yield a row for each subject or, for a cluster that has members, for each member."""
    design, has_sites = reader.design, reader.has_sites
    baseline_names, has_periods = design.baselines, _has_periods(reader)
    time_indexes = [index for index, outcome in enumerate(design.outcomes) if outcome.model.is_censorable]
    format_dates = DateColumns(reader).format_cells if has_due_days(design.outcomes) else None
    for record in records:
        subject, baselines_by_member = record.subject, reader.get_member_baselines(record)
        for member, entries in record.entries.items():
            values, event_cells = [entry.value for entry in entries], []
            for index in time_indexes:
                values[index], has_event = split_time(values[index])
                event_cells.append(has_event)
            baseline_cells = [baselines_by_member[member].get(name) for name in baseline_names] or [None]
            row: list[object] = [subject.position, subject.subject, subject.arm, design.format_stage(subject.stage)]
            row += [subject.probability, subject.stratum, *baseline_cells, subject.allocated_at]
            row += [entries[0].state, values[0], entries[0].recorded_at]
            if has_periods:
                row += [subject.arm_probability, subject.period]
            if has_sites:
                row += [subject.site, subject.kit]
            if design.clustered:
                row.append(member)
            date_cells = format_dates(subject.position, member, values) if format_dates else ()
            yield [*row, *values[1:], *event_cells, *date_cells]
