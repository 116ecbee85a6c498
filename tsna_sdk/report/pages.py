"""Writes the protocol, the report and the envelope cards."""

from pathlib import Path

from tsna_sdk.application.reader import TrialReader
from tsna_sdk.experiment import Experiment
from tsna_sdk.experiment.access import check_trial, log_interim_view, open_snapshot, query_trial
from tsna_sdk.filesystem.files import PathLike, create_file, validate_output_path
from tsna_sdk.model.description import format_description_toml
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.formatting import quote_text
from tsna_sdk.model.ids import printable
from tsna_sdk.report.blinding import pool_sealed_trial
from tsna_sdk.report.figures import build_plots
from tsna_sdk.report.findings import collect_findings
from tsna_sdk.report.plotting import encode_plot
from tsna_sdk.report.registration import build_registration
from tsna_sdk.report.rendering import render_template
from tsna_sdk.report.report_page import Image, render_trial_page

_HTML_SUFFIXES = (".html", ".htm")
_UNSUPPORTED_PROTOCOL_SUFFIXES = (".doc", ".docx", ".odt", ".rtf", ".pdf", ".csv", ".xlsx")


def write_text(target: Path, text: str, overwrite: bool, private: bool = False) -> Path:
    with create_file(target, overwrite=overwrite, private=private) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")
    return target


def write_description(trial: Experiment, path: PathLike, *, overwrite: bool = False) -> Path:
    """Save the description as a TOML file that has every field, to fill in and read back.

    Args:
        trial: The open trial.
        path: A .toml file.
        overwrite: Replace the file if it exists.

    Returns:
        The file's path.

    Raises:
        FileError: The file exists, and `overwrite` is false.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=400))
        >>> print(trial.describe(**Description.read_toml(report.write_description(trial, "study.toml"))))
        The study is not described yet.
    """
    text = format_description_toml(query_trial(trial, TrialReader.get_description), trial.design.arms)
    return write_text(validate_output_path(path, overwrite, trial=trial.path), text, overwrite)


def protocol(trial: Experiment) -> str:
    """Build the protocol, with the items that registries require and a hash that commits to the seed.

    Args:
        trial: The open trial.

    Returns:
        The page, in Markdown.

    Example:
        >>> print(report.protocol(Experiment.create("maize.tsna", Design(budget=400))))
        # Protocol: A randomized trial of treatment against control
        ...
    """
    return render_template("protocol.md", protocol=query_trial(trial, build_registration))


def write_protocol(trial: Experiment, path: PathLike, *, overwrite: bool = False) -> Path:
    """Save the protocol.

    Args:
        trial: The open trial.
        path: A .md file for Markdown, or a .html file for a page to print.
        overwrite: Replace the file if it exists.

    Returns:
        The file's path.

    Raises:
        FileError: The file exists, and `overwrite` is false.
        InvalidInput: The extension is that of another format.

    Example:
        >>> report.write_protocol(Experiment.create("maize.tsna", Design(budget=400)), "protocol.md").name
        'protocol.md'
    """
    check_trial(trial)
    target = validate_output_path(path, overwrite, trial=trial.path)
    if target.suffix.lower() in _UNSUPPORTED_PROTOCOL_SUFFIXES:
        raise InvalidInput(f"path must end in .md or .html for a protocol, got {quote_text(target.name)}.")
    template = "protocol.html" if target.suffix.lower() in _HTML_SUFFIXES else "protocol.md"
    return write_text(target, render_template(template, protocol=query_trial(trial, build_registration)), overwrite)


def write_cards(trial: Experiment, path: PathLike, *, site: str | None = None, overwrite: bool = False) -> Path:
    """Save a page of numbered cards, one for each kit's opaque envelope. Only its owner can read the file.

    Args:
        trial: The open trial, at home.
        path: A .html file, to print and cut up.
        site: Only this site's kits.
        overwrite: Replace the file if it exists.

    Returns:
        The file's path.

    Raises:
        FileError: The file exists, and `overwrite` is false.
        InvalidInput: The extension is not .html, or there are no sealed slots.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> _ = trial.issue_site("north.tsna", "north", slots=10, sealed=True)
        >>> report.write_cards(trial, "cards.html").name
        'cards.html'
    """
    kits, target = trial.kits(site), validate_html_path(trial, path, overwrite)
    return write_text(
        target, render_template("cards.html", name=printable(trial.path.stem), kits=kits), overwrite, private=True
    )


def validate_html_path(trial: Experiment, path: PathLike, overwrite: bool) -> Path:
    target = validate_output_path(path, overwrite, trial=trial.path)
    if target.suffix.lower() not in _HTML_SUFFIXES:
        raise InvalidInput(f"path must end in .html, got {quote_text(target.name)}. For a PDF, print that page.")
    return target


def write_report(
    trial: Experiment, path: PathLike, *, interim: bool = False, details: bool = False, overwrite: bool = False
) -> Path:
    """Save the report, as one offline web page that shows the trial at one moment.

    It pools the arms while the trial is blinded and, unless `interim`, until a trial with a sealed site has finished.

    Args:
        trial: The open trial.
        path: A .html file.
        interim: Compare the arms even though the trial has not finished. The view is logged.
        details: List each correction and note, with its subject's id and the old value. The default is counts.
        overwrite: Replace the file if it exists.

    Returns:
        The file's path.

    Raises:
        FileError: The file exists, and `overwrite` is false.
        InvalidInput: The extension is not .html.
        TrialBlinded: `interim` is true, and the trial is blinded.

    Example:
        >>> report.write_report(Experiment.create("maize.tsna", Design(budget=400)), "maize.html").name
        'maize.html'
    """
    check_trial(trial)
    target = validate_html_path(trial, path, overwrite)
    if interim:
        log_interim_view(trial)
    with open_snapshot(trial) as reader:
        findings = collect_findings(reader if interim else pool_sealed_trial(reader), interim, details)
    plots = build_plots(findings.analysis) if findings.analysis and findings.shows_results else {}
    images = {name: Image.from_svg(plot, encode_plot(plot, ["svg"])["svg"]) for name, plot in plots.items()}
    return write_text(target, render_trial_page(findings, images, printable(trial.path.stem), details), overwrite)
