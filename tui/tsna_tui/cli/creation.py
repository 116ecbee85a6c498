"""Commands that create a trial, amend its design, and set the operator's name."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

import tsna_sdk
from tsna_sdk import Design, Experiment
from tsna_sdk.model.design_syntax import (
    list_declarations,
    parse_cost,
    parse_factors,
    parse_interim_looks,
    parse_margin,
    parse_ratio,
    read_amendment_file,
    read_design_file,
)
from tsna_sdk.model.formatting import format_number
from tsna_tui import operator_name
from tsna_tui.actions import ActionResult
from tsna_tui.actions import variables as variable_actions
from tsna_tui.cli import variable_options as v
from tsna_tui.cli.contexts import guard_output_file, open_for_update
from tsna_tui.cli.next_steps import print_next_steps
from tsna_tui.cli.options import (
    Allocation,
    Cap,
    ClusterWeight,
    Cost,
    DropArms,
    EarlyStop,
    Factors,
    File,
    Funds,
    Json,
    KeepControl,
    Margin,
    Method,
    Operator,
    PilotFraction,
    Ratio,
    Reason,
    Sheet,
    StopRule,
    Strata,
    StrataFrom,
    Where,
    declare_flag,
    is_given,
    resolve_strata,
)
from tsna_tui.cli.output import print_json, print_result, print_text
from tsna_tui.messages import describe_design_field
from tsna_tui.parsing import parse_filters

MAX_LISTED_VARIABLES = 20
_FIELD_PARSERS: dict[str, Any] = {
    "margin": parse_margin,
    "ratio": parse_ratio,
    "interim_looks": parse_interim_looks,
    "cost": parse_cost,
    "factors": parse_factors,
}


def _declare_names_option(field: str, *flags: str) -> Any:
    return Option(*flags, metavar="NAME", help=f"{describe_design_field(field)} Repeat it for each.")


def create_trial(
    context: Context,
    file: File,
    budget: Annotated[int | None, Option(help=describe_design_field("budget"))] = None,
    budget_from: Annotated[
        Path | None, Option(metavar="ROSTER", help="Take the budget from a roster: its number of ids.")
    ] = None,
    id: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="With --budget-from: the column of ids, if it is unclear.")
    ] = None,
    treatment: Annotated[list[str] | None, _declare_names_option("treatment")] = None,
    control: Annotated[str, Option(help=describe_design_field("control"))] = "control",
    outcome: Annotated[list[str] | None, _declare_names_option("outcome")] = None,
    binary: Annotated[bool, declare_flag("--binary", describe_design_field("binary"))] = False,
    method: Method = "field",
    pilot_fraction: PilotFraction = None,
    baseline: Annotated[list[str] | None, _declare_names_option("baseline")] = None,
    strata: Strata = None,
    strata_from: StrataFrom = None,
    where: Where = None,
    sheet: Sheet = None,
    margin: Margin = None,
    early_stop: EarlyStop = False,
    stop_rule: StopRule = "choose",
    interim_looks: Annotated[
        list[str] | None, Option(metavar="0.5,0.75", help=describe_design_field("interim_looks"))
    ] = None,
    cap: Cap = False,
    ratio: Ratio = None,
    keep_control: KeepControl = True,
    take_up: Annotated[str | None, Option(metavar="NAME", help=describe_design_field("take_up"))] = None,
    clustered: Annotated[bool, declare_flag("--clustered", describe_design_field("clustered"))] = False,
    cluster_weight: ClusterWeight = "members",
    id_pattern: Annotated[str | None, Option(metavar="MASK", help=describe_design_field("id_pattern"))] = None,
    rationale: Annotated[str | None, Option(metavar="TEXT", help=describe_design_field("rationale"))] = None,
    subgroups: Annotated[list[str] | None, _declare_names_option("subgroups", "--subgroup")] = None,
    factors: Factors = None,
    drop_arms: DropArms = None,
    cost: Cost = None,
    funds: Funds = None,
    allocation: Allocation = "blocks",
    blinded: Annotated[bool, declare_flag("--blinded", describe_design_field("blinded"))] = False,
    goal: v.Goal = None,
    type: v.Type = None,
    horizon_days: v.HorizonDays = None,
    minimum: v.Minimum = None,
    maximum: v.Maximum = None,
    label: v.Label = None,
    unit: v.Unit = None,
    lag: v.Lag = None,
    family: v.Family = None,
    due_days: v.DueDays = None,
    mean_of: v.MeanOf = None,
    index_of: v.IndexOf = None,
    categories: v.Categories = None,
    per_member: v.PerMember = None,
    design_file: Annotated[
        Path | None, Option("--from", metavar="FILE", help="Read the design from a TOML file. Options override it.")
    ] = None,
    seed: Annotated[str | None, Option(help="For rehearsals. Anyone who knows it can predict the arms.")] = None,
    operator: Operator = None,
    json: Json = False,
) -> None:
    """Create a trial and lock its design.

    Example: tsna new maize.tsna --budget 400 --treatment voucher --control none --outcome yield_kg
    """
    if budget is None and funds is None and not (budget_from or design_file):
        context.fail("Missing option '--budget'. Give that, --budget-from ROSTER, --cost and --funds, or --from FILE.")
    if budget is not None and budget_from:
        context.fail("Give --budget or --budget-from, not both.")
    if id and not budget_from:
        context.fail("--id names a column of --budget-from. Give that, or leave --id out.")
    # The options are named as the design's fields, and only those on the command line override the design file.
    names = Design.model_fields.keys() - v.OPTION_NAMES
    fields = {name: context.params[name] for name in names if is_given(context, name)}
    fields |= {name: parse(fields[name]) for name, parse in _FIELD_PARSERS.items() if name in fields}
    if strata_from or ((where or sheet) and not budget_from):
        fields["strata"] = resolve_strata(strata, strata_from, where, sheet)
    elif strata:
        fields["strata"] = resolve_strata(strata, None)
    fields = (read_design_file(design_file) if design_file else {}) | fields
    if budget_from:
        fields["budget"] = tsna_sdk.tables.count_subjects(
            budget_from, id, clustered=bool(fields.get("clustered")), where=parse_filters(where), sheet=sheet
        )
    design = Design(**_apply_variable_options(fields, context.params))
    with guard_output_file(file), Experiment.create(file, design, seed=seed, operator=operator) as trial:
        if json:
            return print_json(trial.status())
        _print_design_summary(design, file, shows_strata=bool(strata_from))
        print_next_steps(trial, file, uses_tables=bool(strata_from or budget_from))


def _apply_variable_options(fields: dict[str, Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return a design's `fields` with what the options say of each outcome and baseline."""
    declared_outcomes, declared_covariates = list_declarations(fields)
    outcomes = {outcome.name: asdict(outcome) for outcome in declared_outcomes}
    baselines = {covariate.name: asdict(covariate) for covariate in declared_covariates}
    outcome_fields, baseline_fields = v.parse_variable_options(parameters, list(outcomes), list(baselines))
    # The design has fields of its own for the primary outcome, which these options override.
    primary_fields = outcome_fields.get(next(iter(outcomes)), {}).keys() - {"baseline"}
    kept_fields = {name: value for name, value in fields.items() if name not in primary_fields}
    return kept_fields | {
        "outcome": _merge_fields(outcomes, outcome_fields),
        "baseline": _merge_fields(baselines, baseline_fields),
    }


def _print_design_summary(design: Design, file: Path, shows_strata: bool) -> None:
    """Print the size of a new trial, its outcomes if there are several, and the baselines that declare a type."""
    pilot_text = f", pilot of {design.pilot_size:,}" if design.adapts else ""
    strata_text = f", in {len(design.strata):,} strata" if shows_strata or design.stratum_factors else ""
    size_text = f"{design.budget:,} {design.randomization_unit}s"
    if design.funds:
        size_text = f"{'about' if design.max_budget is None else 'up to'} {size_text} for {format_number(design.funds)}"
    print_text(f"Created {file}: {design.title}, {size_text}{strata_text}{pilot_text}.")
    if design.factors:
        print_text(f"  Arms, with the control last: {'; '.join(design.arms)}")
    is_described = design.other_outcomes or design.primary.horizon_days
    for index, outcome in enumerate(design.outcomes[:MAX_LISTED_VARIABLES] if is_described else ()):
        print_text(f"  {'Outcome' if index else 'Primary'}: {outcome}")
    for covariate in design.covariates[:MAX_LISTED_VARIABLES]:
        if str(covariate) != covariate.name:
            print_text(f"  Baseline: {covariate}")
    if design.other_outcomes:
        print_text("To change a secondary outcome's goal or type, see tsna amend-design --help.", "dim")


def amend_design(
    context: Context,
    file: File,
    reason: Reason,
    amendment_file: Annotated[
        Path | None,
        Option("--from", metavar="FILE", help="A TOML file with outcome, baseline or subgroups, as in a design file."),
    ] = None,
    outcome: Annotated[list[str] | None, Option(metavar="NAME", help="Add a secondary outcome.")] = None,
    baseline: Annotated[list[str] | None, Option(metavar="NAME", help="Add a baseline.")] = None,
    subgroup: Annotated[list[str] | None, Option(metavar="NAME", help="Add subgroups by a baseline.")] = None,
    goal: v.Goal = None,
    type: v.Type = None,
    horizon_days: v.HorizonDays = None,
    minimum: v.Minimum = None,
    maximum: v.Maximum = None,
    label: v.Label = None,
    unit: v.Unit = None,
    lag: v.Lag = None,
    family: v.Family = None,
    due_days: v.DueDays = None,
    mean_of: v.MeanOf = None,
    index_of: v.IndexOf = None,
    categories: v.Categories = None,
    per_member: v.PerMember = None,
    operator: Operator = None,
    json: Json = False,
) -> None:
    """Add outcomes, baselines or subgroups to a locked design, or change how one is declared.

    Example: tsna amend-design maize.tsna --outcome in_debt --goal in_debt=minimize --reason "a second survey"
    """
    changes = read_amendment_file(amendment_file) if amendment_file else {}
    outcomes = _index_declarations([*changes.get("add_outcomes", ()), *(outcome or ())])
    baselines = _index_declarations([*changes.get("add_baselines", ()), *(baseline or ())])
    with open_for_update(file, operator, json) as trial:
        outcome_names = [trial.design.primary.name, *outcomes, *(other.name for other in trial.design.other_outcomes)]
        baseline_names = [*baselines, *trial.design.baselines]
        outcome_fields, baseline_fields = v.parse_variable_options(context.params, outcome_names, baseline_names)
        changes = {
            "add_outcomes": _merge_fields(outcomes, outcome_fields),
            "add_baselines": _merge_fields(baselines, baseline_fields),
            "add_subgroups": [*changes.get("add_subgroups", ()), *(subgroup or ())],
        }
        print_result(variable_actions.amend_design(trial, changes, reason), json)


def _index_declarations(declarations: Iterable[Any]) -> dict[str, dict[str, Any]]:
    """Return each name, or mapping of a variable's fields, as such a mapping under its name."""
    by_name: dict[str, dict[str, Any]] = {}
    for declaration in declarations:
        fields = dict(declaration) if isinstance(declaration, Mapping) else {"name": declaration}
        by_name.setdefault(str(fields.get("name")), {}).update(fields)
    return by_name


def _merge_fields(variables: Mapping[str, v.Fields], changes: Mapping[str, v.Fields]) -> list[v.Fields]:
    """Return the fields of each of `variables`, and of any others that `changes` names, with `changes` applied."""
    return [variables.get(name, {"name": name}) | changes.get(name, {}) for name in {**variables, **changes}]


def set_operator(
    name: Annotated[str | None, Argument(help="Your name or initials. Leave it out to see the present one.")] = None,
    json: Json = False,
) -> None:
    """Set the operator's name on this computer, which the log records with each entry.

    Example: tsna operator "team A"
    """
    operator = operator_name.load_operator_name() if name is None else operator_name.save_operator_name(name)
    print_result(ActionResult({"operator": operator}, f"Entries are by {operator or 'the login name'}."), json)
