"""Writes the closed and the open report of a planned interim analysis, and the key to the arms' codes."""

from pathlib import Path

from tsna_sdk.application.closed_reader import ClosedReader
from tsna_sdk.application.reader import TrialReader
from tsna_sdk.experiment import Experiment
from tsna_sdk.experiment.access import check_trial, open_snapshot, query_trial
from tsna_sdk.filesystem.files import PathLike, create_directory, create_file, resolve_path, validate_output_path
from tsna_sdk.model.errors import WrongStage
from tsna_sdk.model.ids import printable
from tsna_sdk.model.interim_events import InterimAnalysisRun
from tsna_sdk.model.remedies import suggest_options
from tsna_sdk.report.closed_tables import ClosedTables
from tsna_sdk.report.findings import collect_findings
from tsna_sdk.report.harms import build_harms_table
from tsna_sdk.report.pages import validate_html_path, write_text
from tsna_sdk.report.rendering import render_template
from tsna_sdk.report.report_page import render_trial_page


def _create_closed_reader(reader: TrialReader) -> ClosedReader:
    """Return the closed form of `reader`, or raise WrongStage if no planned analysis has been run."""
    closed_reader = ClosedReader(reader)
    if not closed_reader.analyses:
        progress = reader.get_status().monitoring or "The design has no interim_looks."
        raise WrongStage(f"No planned interim analysis has been run. {progress}")
    return closed_reader


def write_interim_reports(
    trial: Experiment, output_directory: PathLike, *, rewrite: bool = False, key: bool = False
) -> InterimAnalysisRun | None:
    """Run the planned interim analysis that is due, and save closed.html and open.html for a monitoring committee.

    Args:
        trial: The open trial, at home.
        output_directory: A new or empty directory.
        rewrite: Run nothing, and save the reports of the latest analysis.
        key: Also save key.txt, which decodes the arms. That is logged.

    Returns:
        The analysis, without its results, or None with `rewrite`.

    Raises:
        FileError: The directory has files in it. Nothing is then run.
        WrongStage: No analysis is due or, with `rewrite`, none has been run.

    Example:
        >>> trial = Experiment.create("heart.tsna", Design(budget=80, method="balanced", interim_looks=[0.5]))
        >>> trial.record_many({row.subject: int(row.subject) for row in trial.allocate_roster(range(40))})
        >>> report.write_interim_reports(trial, "interim-1").information
        0.5
    """
    progress = query_trial(trial, TrialReader.get_status).monitoring
    if progress and progress.completed and not (progress.is_due or rewrite):
        advice = f"No interim analysis is due. {progress} To write the reports of the latest one again, use "
        raise WrongStage(advice, suggest_options(rewrite=True), ".")
    with create_directory(resolve_path(output_directory)) as directory:
        analysis = None if rewrite else trial.run_interim_analysis()
        write_closed_report(trial, directory / "closed.html")
        write_open_report(trial, directory / "open.html")
        if key:
            write_arm_key(trial, directory / "key.txt")
    return analysis


def write_closed_report(trial: Experiment, path: PathLike, *, overwrite: bool = False) -> Path:
    """Save the latest planned interim analysis for a monitoring committee, with the arms coded A, B and so on.

    It has the boundaries, the effect, futility and harms, as of that analysis. Only its owner can read the file.

    Args:
        trial: The open trial, at home.
        path: A .html file.
        overwrite: Replace the file if it exists.

    Returns:
        The file's path.

    Raises:
        FileError: The file exists, and `overwrite` is false.
        WrongStage: No planned analysis has been run.

    Example:
        >>> trial = Experiment.create("heart.tsna", Design(budget=80, method="balanced", interim_looks=[0.5]))
        >>> trial.record_many({row.subject: int(row.subject) for row in trial.allocate_roster(range(40))})
        >>> _ = trial.run_interim_analysis()
        >>> report.write_closed_report(trial, "closed.html").name
        'closed.html'
    """
    check_trial(trial)
    target = validate_html_path(trial, path, overwrite)
    with open_snapshot(trial) as open_reader:
        reader = _create_closed_reader(open_reader)
        design, codes, harms = reader.design, reader.arm_codes, build_harms_table(reader)
        title = reader.get_description().title or printable(trial.path.stem)
    closed_tables = ClosedTables(design, reader.analyses, codes)
    page = render_template(
        "closed.html",
        title=title,
        design=design,
        analysis=reader.analyses[-1],
        control_code=codes[design.control] if len(codes) > 2 else None,
        summaries=list(closed_tables.iter_summaries()),
        tables=[*closed_tables.iter_tables(), *([harms] if harms else [])],
        has_harms=harms is not None,
    )
    return write_text(target, page, overwrite, private=True)


def write_open_report(trial: Experiment, path: PathLike, *, overwrite: bool = False) -> Path:
    """Save the report of the trial's conduct so far, with its arms pooled, for the open session of a committee.

    Args:
        trial: The open trial, at home.
        path: A .html file.
        overwrite: Replace the file if it exists.

    Returns:
        The file's path.

    Raises:
        FileError: The file exists, and `overwrite` is false.

    Example:
        >>> trial = Experiment.create("heart.tsna", Design(budget=80, interim_looks=[0.5]))
        >>> report.write_open_report(trial, "open.html").name
        'open.html'
    """
    check_trial(trial)
    target = validate_html_path(trial, path, overwrite)
    with open_snapshot(trial) as reader:
        findings = collect_findings(reader.pool_arms(), interim=False, details=False)
    page = render_trial_page(findings, {}, printable(trial.path.stem), details=False, is_open_report=True)
    return write_text(target, page, overwrite)


def write_arm_key(trial: Experiment, path: PathLike, *, overwrite: bool = False) -> Path:
    """Save which arm each letter of the closed reports stands for. A note in the log records that it was written.

    Args:
        trial: The open trial, at home.
        path: A text file. Only its owner can read it.
        overwrite: Replace the file if it exists.

    Returns:
        The file's path.

    Raises:
        FileError: The file exists, and `overwrite` is false.
        WrongStage: No planned analysis has been run.

    Example:
        >>> trial = Experiment.create("heart.tsna", Design(budget=80, method="balanced", interim_looks=[0.5]))
        >>> trial.record_many({row.subject: int(row.subject) for row in trial.allocate_roster(range(40))})
        >>> _ = trial.run_interim_analysis()
        >>> report.write_arm_key(trial, "key.txt").read_text("utf-8")[:3]
        'A: '
    """
    codes = query_trial(trial, lambda reader: _create_closed_reader(reader).arm_codes)
    target = validate_output_path(path, overwrite, trial=trial.path)
    with create_file(target, overwrite=overwrite, private=True) as temporary_path:
        trial.add_note("wrote the key to the arms of the closed reports")
        temporary_path.write_text("".join(f"{code}: {arm}\n" for arm, code in codes.items()), encoding="utf-8")
    return target
