"""Commands that describe the study and write its documents."""

from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import tsna_sdk
from tsna_sdk import Description, Experiment
from tsna_sdk.model.design_syntax import parse_pairs
from tsna_tui.actions import ActionResult
from tsna_tui.actions import files as file_actions
from tsna_tui.actions import trial as trial_actions
from tsna_tui.actions.monitoring import run_planned_analysis
from tsna_tui.cli.contexts import guard_output_file
from tsna_tui.cli.next_steps import print_written_path
from tsna_tui.cli.options import File, Json, Operator, Overwrite, declare_flag
from tsna_tui.cli.output import print_result, print_text, show_progress
from tsna_tui.cli.shell import format_command

_REPEATABLE_OPTIONS = {"investigators": ("--investigator", "NAME"), "interventions": ("--intervention", "ARM=TEXT")}


def describe_study(
    file: File,
    source: Annotated[
        Path | None, Option("--from", metavar="FILE", help="Read the fields from a TOML file. Options override it.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Save a TOML file of every field, to fill in.")] = None,
    reason: Annotated[str | None, Option(help="The reason for the change, for the log.")] = None,
    overwrite: Overwrite = False,
    operator: Operator = None,
    json: Json = False,
    **field_values: Any,
) -> None:
    """Show or change the study's description, for the protocol and the report.

    Example: tsna describe maize.tsna --title "Vouchers for maize" --intervention "voucher=50 kg of fertilizer"
    """
    fields = {name: value for name, value in field_values.items() if value is not None}
    interventions = parse_pairs(fields.pop("interventions", ()), "ARM=TEXT")
    with Experiment.open(file, operator=operator) as trial:
        description = trial_actions.describe_study(trial, fields, interventions, source, reason).data
        if out:
            tsna_sdk.report.write_description(trial, out, overwrite=overwrite)
    print_result(ActionResult(description, f"Wrote {out}." if out else str(description)), json)
    if not json:
        arguments = ("describe", file, "--from", out) if out else ("protocol", file, "protocol.html")
        advice = "fill it in, and read it back" if out else "write the protocol, which lists what is not yet given"
        print_text(f"Next: {advice}.\n  {format_command(*arguments)}", "dim")


def _build_field_parameter(name: str) -> Parameter:
    """Build the parameter from which Typer creates the option for the description's field `name`."""
    flag, metavar = _REPEATABLE_OPTIONS.get(name, ("--" + name.replace("_", "-"), "TEXT"))
    option = Option(flag, metavar=metavar, help=Description.model_fields[name].description, rich_help_panel="Fields")
    value_type = list[str] | None if name in _REPEATABLE_OPTIONS else str | None
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[value_type, option])


*_own_parameters, _ = signature(describe_study).parameters.values()
_field_parameters = map(_build_field_parameter, Description.model_fields)
describe_study.__signature__ = Signature([*_own_parameters, *_field_parameters])  # type: ignore[attr-defined]


def write_protocol(
    file: File,
    out: Annotated[Path | None, Argument(help="A .md file, or a .html page to print; with none, it is shown.")] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write the protocol, item by item as registries ask.

    Example: tsna protocol maize.tsna protocol.md
    """
    with Experiment.open(file) as trial:
        if out is None:
            text = tsna_sdk.report.protocol(trial)
            return print_result(ActionResult({"protocol": text}, text), json)
        with guard_output_file(out):
            print_written_path(trial, file, file_actions.write_protocol(trial, out, overwrite), json)


def write_report(
    file: File,
    out: Annotated[Path | None, Argument(help="The .html file to write. The default has the trial's name.")] = None,
    interim: Annotated[bool, declare_flag("--interim", "Include an interim analysis. This is logged.")] = False,
    details: Annotated[
        bool, declare_flag("--details", "List each correction and note, with ids and old values.")
    ] = False,
    overwrite: Overwrite = False,
    operator: Operator = None,
    json: Json = False,
) -> None:
    """Write the report, as one offline web page.

    Example: tsna report maize.tsna maize.html
    """
    out = out or file.parent / f"{file.stem}.html"
    with guard_output_file(out), Experiment.open(file, operator=operator) as trial:
        with show_progress("Writing"):
            result = file_actions.write_report(trial, out, overwrite, details, interim)
        print_written_path(trial, file, result, json)


def run_interim_analysis(
    file: File,
    directory: Annotated[Path, Argument(help="A new or empty directory, for closed.html and open.html.")],
    rewrite: Annotated[
        bool, declare_flag("--rewrite", "Run nothing, and write the latest one's reports again.")
    ] = False,
    key: Annotated[bool, declare_flag("--key", "Also write key.txt, which decodes the arms. This is logged.")] = False,
    operator: Operator = None,
    json: Json = False,
) -> None:
    """Run the planned interim analysis that is due, and write its reports for a monitoring committee.

    Example: tsna monitor heart.tsna interim-1
    """
    with guard_output_file(directory), Experiment.open(file, operator=operator) as trial:
        with show_progress("Writing"):
            analysis, message = run_planned_analysis(trial, directory, rewrite, key)
        print_result(ActionResult({"path": str(directory), "analysis": analysis}, message), json)


def write_package(
    file: File,
    directory: Annotated[Path, Argument(help="A new or empty directory.")],
    json: Json = False,
) -> None:
    """Write a replication package: the data under neutral ids, tables, figures and an R script.

    Example: tsna package maize.tsna replication
    """
    with guard_output_file(directory), Experiment.open(file) as trial:
        with show_progress("Writing"):
            result = file_actions.write_package(trial, directory)
        print_written_path(trial, file, result, json)
