"""Arguments and options that several commands share."""

from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

import tsna_sdk
from tsna_sdk import InvalidInput, ServerAddress, locate
from tsna_sdk.model.design_syntax import parse_strata
from tsna_tui import operator_name, parsing
from tsna_tui.import_options import IMPORT_OPTIONS
from tsna_tui.messages import describe_design_field

type Command = Callable[..., None]
_IMPORT_PANEL = "Reading a table"


def declare_flag(name: str, help: str, **settings: Any) -> Any:
    """Declare a boolean option, without the <bool> that Typer would show after it."""
    return Option(name, help=help, metavar="", **settings)


def is_given(context: Context, name: str) -> bool:
    """Return whether the parameter `name` is on the command line."""
    source = context.get_parameter_source(name)
    return source is not None and source.name != "DEFAULT"


def parse_location(text: str) -> Path | ServerAddress:
    """Parse a trial's location, keeping a file's path as typed."""
    location = locate(text)
    return location if isinstance(location, ServerAddress) else Path(text)


def _declare_import_option(name: str, **settings: Any) -> Any:
    """Declare the option for the field `name` of `ImportOptions`. `settings` override Typer's arguments."""
    option = IMPORT_OPTIONS[name]
    defaults: dict[str, Any] = {"help": option.help, "metavar": option.metavar or "", "rich_help_panel": _IMPORT_PANEL}
    return Option("--" + name.replace("_", "-"), **(defaults | settings))


def _build_import_parameter(name: str, settings: dict[str, Any]) -> Parameter:
    """Build the parameter from which Typer creates the import option `name`."""
    option = IMPORT_OPTIONS[name]
    value_type: Any = bool
    if option.metavar:
        value_type = list[str] | None if option.split else str | None
    annotation = Annotated[value_type, _declare_import_option(name, **settings)]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None if option.metavar else False, annotation=annotation)


def with_import_options(names: Iterable[str], **settings_by_name: dict[str, Any]) -> Callable[[Command], Command]:
    """Replace a command's first parameter with the import options `names`, whose values it receives as a mapping."""
    import_parameters = {name: _build_import_parameter(name, settings_by_name.get(name, {})) for name in names}

    def add_options(command: Command) -> Command:
        @wraps(command)
        def run_command(**arguments: Any) -> None:
            import_values = {name: arguments.pop(name) for name in import_parameters}
            command(import_values, **arguments)

        _, *own_parameters = signature(command).parameters.values()
        parameters = [*own_parameters, *import_parameters.values()]
        run_command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        return run_command

    return add_options


# Typer does not support a union of types.
File = Annotated[Any, Argument(parser=parse_location, help="The trial's file, or its postgresql:// URL.")]
Subject = Annotated[str, Argument(metavar="ID", help="The subject's id.")]
Value = Annotated[str, Argument(help="The outcome: 3.5, 3,5, -2, yes or no.")]
Outcome = Annotated[str | None, Option(metavar="NAME", help="Which outcome, if not the primary one.")]
Member = Annotated[str | None, Option(metavar="ID", help="The member's id, in a clustered trial.")]
Reason = Annotated[str, Option(help="The reason, for the log. The report quotes it, unless it has a number or an id.")]
Json = Annotated[bool, declare_flag("--json", "Print JSON.")]
Operator = Annotated[
    str | None,
    Option(
        help="The operator's name, if not the one that `tsna operator` shows.",
        callback=lambda name: operator_name.load_operator_name() if name is None else name,
    ),
]
Overwrite = Annotated[bool, declare_flag("--overwrite", "Replace the output file if it exists.")]

Goal = Annotated[str, Option(help=describe_design_field("goal"))]
Method = Annotated[str, Option(help=describe_design_field("method"))]
PilotFraction = Annotated[float | None, Option(help=describe_design_field("pilot_fraction"))]
Strata = Annotated[list[str] | None, Option(metavar="[NAME=]A,B", help=describe_design_field("strata"))]
Margin = Annotated[list[str] | None, Option(metavar="[NAME=]NUMBER", help=describe_design_field("margin"))]
Ratio = Annotated[list[str] | None, Option(metavar="2:1:1", help=describe_design_field("ratio"))]
KeepControl = Annotated[bool, declare_flag("--keep-control/--no-keep-control", describe_design_field("keep_control"))]
ClusterWeight = Annotated[str, Option(help=describe_design_field("cluster_weight"))]
EarlyStop = Annotated[bool, declare_flag("--early-stop", describe_design_field("early_stop"))]
StopRule = Annotated[str, Option(help=describe_design_field("stop_rule"))]
Cap = Annotated[bool, declare_flag("--cap", describe_design_field("cap"))]
Factors = Annotated[list[str] | None, Option("--factor", metavar="NAME=A,B", help=describe_design_field("factors"))]
DropArms = Annotated[bool | None, declare_flag("--drop-arms/--no-drop-arms", describe_design_field("drop_arms"))]
Cost = Annotated[list[str] | None, Option(metavar="[ARM=]NUMBER", help=describe_design_field("cost"))]
Funds = Annotated[float | None, Option(help=describe_design_field("funds"))]
Allocation = Annotated[str, Option(help=describe_design_field("allocation"))]

OutcomeColumn = Annotated[
    str | None, Option(metavar="COLUMN", help="The column of outcomes.", rich_help_panel=_IMPORT_PANEL)
]
Sheet = Annotated[str | None, _declare_import_option("sheet")]
Where = Annotated[list[str] | None, _declare_import_option("where")]
Missing = Annotated[list[str] | None, _declare_import_option("missing")]
Accept = Annotated[list[str] | None, _declare_import_option("accept")]
Decimal = Annotated[str | None, _declare_import_option("decimal")]
Correct = Annotated[str | None, Option(metavar="REASON", help="Import changed values as corrections.")]
DryRun = Annotated[bool, declare_flag("--dry-run", "Show what would happen, and write nothing.")]
SkipProblems = Annotated[bool, declare_flag("--skip-problems", "Import the rows that have no problem.")]
StrataFrom = Annotated[
    list[tuple[Path, str]] | None,
    Option(metavar="ROSTER COLUMN", help="Take the strata from a roster's column. Repeat it to cross columns."),
]


def resolve_strata(
    names: list[str] | None,
    rosters_and_columns: list[tuple[Path, str]] | None,
    where: list[str] | None = None,
    sheet: str | None = None,
) -> Sequence[str]:
    """Return the strata that --strata lists, or that --strata-from reads from a roster."""
    if not rosters_and_columns:
        if where or sheet:
            raise InvalidInput("--where and --sheet select the rows of --strata-from. Give that, or leave them out.")
        return parse_strata(names)
    if names:
        raise InvalidInput("Give --strata or --strata-from, not both.")
    rosters, columns = zip(*rosters_and_columns, strict=True)
    if len({roster.resolve() for roster in rosters}) > 1:
        raise InvalidInput("--strata-from crosses the columns of one roster. Give the same file each time.")
    return tsna_sdk.tables.read_strata(rosters[0], columns, where=parsing.parse_filters(where), sheet=sheet)
