"""Writes an analysis as a directory of files for a manuscript, or as a replication package."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tsna_sdk.analysis.randomization import check_permutations
from tsna_sdk.analysis.study import add_sensitivity
from tsna_sdk.application.reader import TrialReader
from tsna_sdk.experiment import Experiment
from tsna_sdk.experiment.access import log_interim_view, open_snapshot, query_trial
from tsna_sdk.filesystem.files import PathLike, create_directory, resolve_path
from tsna_sdk.model.analysis import Analysis
from tsna_sdk.model.display.analysis import build_tables
from tsna_sdk.model.errors import InvalidInput, WrongStage
from tsna_sdk.model.formatting import quote_text
from tsna_sdk.model.ids import printable
from tsna_sdk.model.remedies import suggest_call
from tsna_sdk.report.dataset import Variable
from tsna_sdk.report.figures import build_plots
from tsna_sdk.report.formats.latex import render_latex, render_latex_document
from tsna_sdk.report.formats.markdown import render_markdown
from tsna_sdk.report.formats.word import write_word
from tsna_sdk.report.plotting import FORMATS, Plot, encode_plot
from tsna_sdk.report.rendering import render_template
from tsna_sdk.report.report_page import Image, render_analysis_page, render_trial_page
from tsna_sdk.report.scripts import write_scripts
from tsna_sdk.tables.output.writers import write_table
lazy from tsna_sdk.report.conduct_tables import build_conduct_tables
lazy from tsna_sdk.report.findings import Findings, collect_findings
lazy from tsna_sdk.report.registration import build_registration


def write_analysis(source: Experiment | Analysis, output_directory: PathLike, *, permutations: int = 0) -> Analysis:
    """Save the report, the tables as LaTeX, Word, Markdown and CSV, the figures, the data, and R and Stata scripts.

    Args:
        source: An `Analysis`, or an open trial, whose report also has its flow, timeline and deviations. Before a trial
            finishes, the view is logged.
        output_directory: A new or empty directory.
        permutations: For a trial, the number of re-randomizations behind its randomization p-values.

    Returns:
        The analysis that the files present.

    Raises:
        FileError: `output_directory` is a file, or a directory that is not empty.
        InvalidInput: `source` is of another type, or is an `Analysis` and `permutations` is given.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40, method="balanced"))
        >>> trial.record_many({row.subject: int(row.subject) for row in trial.allocate_roster(range(40))})
        >>> report.write_analysis(trial, "results").is_final, Path("results/tables.docx").exists()
        (True, True)
    """
    if not isinstance(source, Experiment | Analysis):
        raise InvalidInput(f"source must be an open trial or an Analysis, got {quote_text(source)}.")
    check_permutations(permutations)
    if isinstance(source, Analysis) and permutations:
        raise InvalidInput("permutations must be 0 for an Analysis. Give it to the call that returns the analysis.")
    with create_directory(resolve_path(output_directory)) as directory:
        if isinstance(source, Analysis):
            analysis = add_sensitivity(source)
            images = _write_results(analysis, directory)
            write_scripts(analysis, directory)
            page = render_analysis_page(analysis, images)
        else:
            log_interim_view(source)
            with open_snapshot(source) as reader:
                findings = collect_findings(reader, interim=True, details=False, permutations=permutations)
                assert findings.analysis
                analysis, images = findings.analysis, _write_trial_results(reader, findings, directory)
            page = render_trial_page(findings, images, printable(source.path.stem), details=False)
        readme = render_template("package/README.md", design=analysis.design, protocol=None)
        _write_texts(directory, {"report.html": page, "README.md": readme})
    return analysis


def write_package(trial: Experiment, folder: PathLike) -> Path:
    """Save the data under neutral ids, a codebook, the protocol, the tables, the figures, and R and Stata scripts.

    It has no seed, operator's name, note or withdrawn value.

    Args:
        trial: The open trial, which has finished.
        folder: A new or empty directory.

    Returns:
        The directory's path.

    Raises:
        FileError: `folder` is a file, or a directory that is not empty.
        WrongStage: The trial has not finished, or is still blinded.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40, method="balanced"))
        >>> trial.record_many({row.subject: int(row.subject) for row in trial.allocate_roster(range(40))})
        >>> (report.write_package(trial, "replication") / "analysis.R").exists()
        True
    """
    query_trial(trial, _check_finished)
    target = resolve_path(folder)
    with create_directory(target) as directory, open_snapshot(trial) as reader:
        findings, protocol = collect_findings(reader, interim=False, details=False), build_registration(reader)
        _write_trial_results(reader, findings, directory)
        texts = {name: render_template(name, protocol=protocol) for name in ("protocol.md", "protocol.html")}
        texts["README.md"] = render_template("package/README.md", protocol=protocol, **vars(findings))
        _write_texts(directory, texts)
    return target


def _check_finished(reader: TrialReader) -> None:
    reader.check_arms_visible()
    if not reader.get_status().recommendation:
        raise WrongStage(
            "A replication package requires a finished trial. Record the remaining outcomes, or end the trial with ",
            suggest_call("finish", reason=...),
            ".",
        )


def _write_texts(directory: Path, texts: Mapping[str, str]) -> None:
    for name, text in texts.items():
        (directory / name).write_text(text, encoding="utf-8")


def _write_trial_results(reader: TrialReader, findings: Findings, directory: Path) -> dict[str, Image]:
    """Write the results with the trial's flow, its conduct and its data, and return the figures."""
    assert findings.analysis
    images = _write_results(findings.analysis, directory, flow=findings.flow.build_diagram())
    for name, records in build_conduct_tables(findings).items():
        rows = (list(record.values()) for record in records)
        write_table(directory / f"tables/{name}.csv", list(records[0]), rows, overwrite=False)
    write_scripts(findings.analysis, directory, list_subject_variables(reader))
    return images


def list_subject_variables(reader: TrialReader) -> list[Variable]:
    """Return the columns of data.csv that only a trial has."""
    subjects = [(subject.stage, subject.arm_probability) for subject in reader.iter_subjects()]
    stages = np.array([reader.design.format_stage(stage) for stage, _ in subjects], dtype=object)
    probabilities = np.array([probability for _, probability in subjects], dtype=float).round(2)
    return [
        Variable("stage", "The stage in which its arm was drawn, or recorded if it was given elsewhere", stages),
        Variable("arm_probability", "The probability of its arm, rounded to hide any withdrawn value", probabilities),
    ]


def _write_results(analysis: Analysis, directory: Path, **other_plots: Plot) -> dict[str, Image]:
    """Write every table and figure in each of its formats, and return the figures."""
    for name in ("tables", "figures"):
        (directory / name).mkdir()
    tables = build_tables(analysis)
    fragments = {f"tables/{name}.tex": render_latex(table, name) for name, table in tables.items()}
    documents = {
        "tables.tex": render_latex_document(fragments.values()),
        "tables.md": "\n".join(map(render_markdown, tables.values())),
    }
    _write_texts(directory, fragments | documents)
    write_word(tables.values(), directory / "tables.docx")
    for name, table in tables.items():
        header, *rows = table.iter_records()
        write_table(directory / f"tables/{name}.csv", list(map(str, header)), rows, overwrite=False)
    images = {}
    for name, plot in (build_plots(analysis) | other_plots).items():
        contents = encode_plot(plot, FORMATS)
        for extension, content in contents.items():
            (directory / f"figures/{name}.{extension}").write_bytes(content)
        images[name] = Image.from_svg(plot, contents["svg"])
    return images
