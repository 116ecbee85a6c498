"""The command that analyzes a trial, or any table of a randomized trial."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

import tsna_sdk
from tsna_sdk import Experiment, InvalidInput, Outcome
from tsna_sdk.model.design_syntax import parse_names, parse_pairs
from tsna_sdk.model.formatting import format_list, quote_text
from tsna_tui.actions import analysis as analysis_actions
from tsna_tui.cli.contexts import guard_output_file
from tsna_tui.cli.options import (
    Accept,
    Decimal,
    Json,
    Missing,
    Operator,
    Sheet,
    Where,
    declare_flag,
    is_given,
    parse_location,
)
from tsna_tui.cli.output import print_json, print_text, show_progress
from tsna_tui.parsing import parse_filters, parse_value_or_pairs

_TABLE_PANEL = "The columns of a table"
_COMMON_PARAMETERS = ("source", "out", "permutations", "interim", "operator", "json")


def _declare_table_option(metavar: str, help: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar, help=help, rich_help_panel=_TABLE_PANEL)


def analyze(
    context: Context,
    source: Annotated[Any, Argument(parser=parse_location, help="A trial, or a table with a row for each subject.")],
    out: Annotated[
        Path | None, Option(metavar="DIRECTORY", help="Write the report, tables, figures and scripts there.")
    ] = None,
    permutations: Annotated[int, Option(metavar="N", help="Add randomization p-values, from N draws.")] = 0,
    interim: Annotated[bool, declare_flag("--interim", "Analyze an unfinished trial. This is logged.")] = False,
    arm: Annotated[str | None, _declare_table_option("COLUMN", "The arm that each subject was allocated to.")] = None,
    control: Annotated[
        list[str] | None, _declare_table_option("[FACTOR=]VALUE", "The control's value in that column.")
    ] = None,
    factor: Annotated[
        list[str] | None, _declare_table_option("COLUMN", "A factor of a factorial design, in place of --arm.")
    ] = None,
    outcome: Annotated[
        list[str] | None, _declare_table_option("COLUMN", "An outcome. Repeat it for each; the first is primary.")
    ] = None,
    lag: Annotated[list[str] | None, _declare_table_option("OUTCOME=COLUMN", "An outcome's own baseline.")] = None,
    event: Annotated[
        list[str] | None, _declare_table_option("OUTCOME=COLUMN", "For a time in days: 1 for an event, 0 if censored.")
    ] = None,
    horizon_days: Annotated[
        float | None, _declare_table_option("DAYS", "With --event: the day up to which the arms are compared.")
    ] = None,
    baseline: Annotated[list[str] | None, _declare_table_option("COLUMN", "A covariate for every outcome.")] = None,
    stratum: Annotated[
        list[str] | None,
        _declare_table_option(
            "COLUMN", "The strata. Repeat it to cross columns. Small strata of clusters also cluster the errors."
        ),
    ] = None,
    cluster: Annotated[list[str] | None, _declare_table_option("COLUMN", "The clusters that were randomized.")] = None,
    subgroup: Annotated[
        list[str] | None, _declare_table_option("COLUMN", "A baseline to split the effects by.")
    ] = None,
    categorical: Annotated[
        list[str] | None, _declare_table_option("COLUMN", "A baseline whose numbers are codes for categories.")
    ] = None,
    take_up: Annotated[str | None, _declare_table_option("COLUMN", "Whether a subject received a treatment.")] = None,
    minimize: Annotated[
        list[str] | None, _declare_table_option("OUTCOME", "An outcome for which lower is better.")
    ] = None,
    index: Annotated[
        list[str] | None, _declare_table_option("NAME=A,B", "An index of outcomes' z-scores, as another outcome.")
    ] = None,
    mean: Annotated[
        list[str] | None, _declare_table_option("NAME=A,B", "The mean of outcomes, such as rounds, as another outcome.")
    ] = None,
    family: Annotated[
        list[str] | None, _declare_table_option("NAME=A,B", "Outcomes whose p-values are adjusted together.")
    ] = None,
    label: Annotated[
        list[str] | None, _declare_table_option("COLUMN=TEXT", "An outcome's or a baseline's name in the tables.")
    ] = None,
    cluster_weight: Annotated[
        str, _declare_table_option("members|equal", "What counts equally in an effect.")
    ] = "members",
    yes: Annotated[str | None, _declare_table_option("CODE", "The code for yes, if it is not obvious.")] = None,
    no: Annotated[str | None, _declare_table_option("CODE", "The code for no.")] = None,
    missing: Missing = None,
    accept: Accept = None,
    where: Where = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
    operator: Operator = None,
    json: Json = False,
) -> None:
    """Estimate the effects, with balance, attrition and subgroups, for a trial or for any table.

    Example: tsna analyze endline.csv --arm group --control none --outcome income --stratum village --out results
    """
    table_options = [name for name in context.params if name not in _COMMON_PARAMETERS and is_given(context, name)]
    with guard_output_file(out) if out else nullcontext(), show_progress("Analyzing"):
        if _is_table(source, bool(table_options)):
            analysis = tsna_sdk.tables.analyze_table(
                source,
                outcome=_parse_outcomes(outcome, index, mean, minimize, family),
                arm=arm,
                control=_parse_control(control, factor),
                factor=factor,
                lag=parse_pairs(lag or (), "--lag OUTCOME=COLUMN"),
                event=parse_pairs(event or (), "--event OUTCOME=COLUMN"),
                horizon_days=horizon_days,
                baseline=baseline,
                categorical=categorical,
                label=parse_pairs(label or (), "--label COLUMN=TEXT"),
                stratum=stratum,
                cluster=cluster,
                cluster_weight=context.params["cluster_weight"],
                subgroup=subgroup,
                take_up=take_up,
                permutations=permutations,
                missing=missing,
                accept=accept,
                where=parse_filters(where),
                sheet=sheet,
                decimal=decimal,
                yes=yes,
                no=no,
            )
            if out:
                analysis = tsna_sdk.report.write_analysis(analysis, out)
        elif table_options:
            flags = format_list("--" + name.replace("_", "-") for name in table_options)
            raise InvalidInput(
                f"A trial is analyzed as its design says, so leave out {flags}. To add an outcome or a subgroup, use "
                "`tsna amend-design`."
            )
        else:
            with Experiment.open(source, operator=operator) as trial:
                analysis = analysis_actions.analyze_trial(trial, out, permutations, interim).data
    if json:
        return print_json(analysis)
    print_text(analysis)
    if out:
        print_text(f"\nWrote {out}. Start with {out / 'report.html'}; README.md lists the other files.")
    else:
        print_text("\nNext: add --out DIRECTORY for the report, tables, figures and scripts.", "dim")


def _is_table(source: object, has_table_options: bool) -> bool:
    """Decide by the extension or, where that is neither a trial's nor a table's, by the options."""
    if not isinstance(source, Path) or source.suffix.lower() == ".tsna":
        return False
    return has_table_options or source.suffix.lower() in tsna_sdk.tables.ENDINGS


def _parse_control(texts: list[str] | None, factors: list[str] | None) -> str | dict[str, str] | None:
    if texts and len(texts) > 1 and not factors:
        raise InvalidInput(f"--control is given {len(texts)} times, and only one can be used. Keep the right one.")
    return parse_value_or_pairs(texts, factors or (), "FACTOR=VALUE")


def _parse_groups(flag: str, texts: list[str] | None) -> dict[str, list[str]]:
    return {name: parse_names([members]) for name, members in parse_pairs(texts or (), f"{flag} NAME=A,B").items()}


def _parse_outcomes(
    names: list[str] | None,
    indexes: list[str] | None,
    means: list[str] | None,
    minimized: list[str] | None,
    families: list[str] | None,
) -> list[Outcome]:
    """Return the outcomes in order: those named, the other composites, and then their other components."""
    composites = [
        Outcome(name, components=parts, aggregate="index") for name, parts in _parse_groups("--index", indexes).items()
    ]
    composites += [Outcome(name, components=parts) for name, parts in _parse_groups("--mean", means).items()]
    if not (names or composites):
        raise InvalidInput("A table needs --outcome COLUMN. Repeat it for each outcome, with the primary one first.")
    outcomes = {name.strip().casefold(): Outcome(name) for name in names or ()}
    outcomes |= {composite.name.casefold(): composite for composite in composites}
    for component in (name for composite in composites for name in composite.components):
        outcomes.setdefault(component.casefold(), Outcome(component))

    def update_outcome(flag: str, name: str, **changes: Any) -> None:
        if (key := name.strip().casefold()) not in outcomes:
            known_names = format_list(outcome.name for outcome in outcomes.values())
            raise InvalidInput(f"{flag} must name an outcome, got {quote_text(name)}. Use: {known_names}.")
        outcomes[key] = replace(outcomes[key], **changes)

    for name in minimized or ():
        update_outcome("--minimize", name, goal="minimize")
    for composite in composites:
        goals = {outcomes[name.casefold()].goal for name in composite.components}
        if composite.aggregate == "mean" and goals == {"minimize"}:
            update_outcome("--mean", composite.name, goal="minimize")
    for family, members in _parse_groups("--family", families).items():
        for name in members:
            update_outcome("--family", name, family=family)
    return list(outcomes.values())
