"""The `plan` and `simulate` commands."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from rich import box
from typer import Option
lazy from rich.table import Table

import tsna_sdk
from tsna_sdk import Design, InvalidInput
from tsna_sdk.model.formatting import format_exact, format_number
from tsna_tui.cli import options as o
from tsna_tui.cli.contexts import guard_output_file
from tsna_tui.cli.output import get_console, print_json, print_text, show_progress, to_json_data
from tsna_tui.cli.scenario import Scenario, add_scenario_options, parse_arm_costs
from tsna_tui.cli.scenario_options import DESIGN_PANEL, MONEY_PANEL
from tsna_tui.cli.shell import format_command, to_command_options
from tsna_tui.messages import describe_design_field
from tsna_tui.parsing import PROVISIONAL_BUDGET
lazy from tsna_tui.charts import Line, draw_line_chart

Funds = Annotated[float | None, Option(help="The total to spend, in place of --budget.", rich_help_panel=MONEY_PANEL)]


def _join_levels(factors: Mapping[str, Sequence[str]]) -> dict[str, str]:
    return {name: ",".join(levels) for name, levels in factors.items()}


def _format_new_command(design: Design, strata: Sequence[str]) -> str:
    """Return the `tsna new` command that creates `design`, with all of the `strata`."""
    fields = design.model_dump(exclude_defaults=True, exclude={"treatment", "control"} if design.factors else None)
    if horizon_days := design.primary.horizon_days:
        fields |= {"outcome": design.primary.name, "horizon_days": format_exact(horizon_days)}
    if strata:
        fields["strata"] = _join_levels(design.stratum_factors) or ",".join(strata)
    if factors := fields.pop("factors", None):
        fields = {"factor": _join_levels(factors)} | fields
    if design.costs:
        costs = dict(zip(design.arms, map(format_exact, design.costs), strict=True))
        is_uniform = len(set(design.costs)) == 1
        money = {"funds": format_exact(design.funds) or None, "cost": costs[design.control] if is_uniform else costs}
        fields = money | {name: value for name, value in fields.items() if name not in money}
    # The rationale is long, so it goes last.
    fields["rationale"] = fields.pop("rationale")
    options = {name: value for name, value in fields.items() if value is not None}
    return format_command("new", "trial.tsna", *to_command_options(options))


@add_scenario_options
def plan(
    scenario: Scenario,
    gap: Annotated[float | None, Option(help="The effect size to plan for, beyond any margin.")] = None,
    power: Annotated[float | None, Option(help="Aim: the power, as in 0.8.")] = None,
    confidence: Annotated[
        float | None, Option(help="Aim: the probability of choosing the best arm, as in 0.9.")
    ] = None,
    regret: Annotated[float | None, Option(help="Aim: a worst-case regret, in the outcome's units.")] = None,
    budget: Annotated[
        int | None, Option(help="A sample size. With --power, find the minimum detectable effect.")
    ] = None,
    funds: Funds = None,
    member_cost: Annotated[
        list[str] | None,
        Option(
            help="Each arm's cost for one member of a cluster, on top of --cost. The plan finds the best cluster size.",
            metavar="COST COST...",
            rich_help_panel=MONEY_PANEL,
        ),
    ] = None,
    method: Annotated[str, Option(help=describe_design_field("method"), rich_help_panel=DESIGN_PANEL)] = "field",
    contrast: Annotated[
        str | None,
        Option(
            help="With --factor, what the power is for: main (the default), a factor's name, interaction or cell.",
            rich_help_panel=DESIGN_PANEL,
        ),
    ] = None,
    json: o.Json = False,
) -> None:
    """Find the sample size or the funds for an aim, or what they can detect.

    Example: tsna plan --sd 150 90 --gap 20 --confidence 0.95
    """
    fields: dict[str, Any] = scenario.design_fields | {"method": method}
    design = Design(budget=PROVISIONAL_BUDGET, **fields)
    if not member_cost:
        scenario.check_cluster_size()
    # With a negative margin, equal means are already a gap: that of a non-inferiority trial.
    has_gap = gap is not None or scenario.has_means or min(design.margins) < 0
    if (confidence or power) and budget is None and funds is None and not has_gap:
        raise InvalidInput("This aim needs the smallest effect size that matters. Give --gap, in the outcome's units.")
    with show_progress("Simulating") as progress:
        result = tsna_sdk.planning.plan(
            *scenario.models,
            budget=budget,
            funds=funds,
            regret=regret,
            confidence=confidence,
            power=power,
            gap=gap,
            contrast=contrast,
            member_cost=parse_arm_costs(member_cost, design.arms, "--member-cost"),
            design=design,
            progress=progress,
            **scenario.conditions,
        )
    command = _format_new_command(result.design, scenario.all_strata)
    if json:
        sizes = {"budget": result.budget, "funds": result.funds, "pilot": result.design.pilot_size}
        return print_json(to_json_data(result) | sizes | {"command": command})
    print_text(result)
    advice = "add your own names to this, and run it."
    if result.suggested_method != method and (result.design.adapts or result.design.drops):
        advice = f"plan again with --method {result.suggested_method}. Or, to keep the adaptive design, {advice}"
    print_text(f"Next: {advice}\n  {command}", "bold")


@add_scenario_options
def simulate(
    scenario: Scenario,
    budget: Annotated[int | None, Option(help="The sample size of each trial.")] = None,
    funds: Funds = None,
    gap: Annotated[float | None, Option(help="The treatment's lead; with --sd, by default the hardest.")] = None,
    drift: Annotated[float, Option(help="Added to all arms after the pilot.")] = 0.0,
    replications: Annotated[int, Option(help="How many trials to run for each method.")] = 20_000,
    seed: Annotated[int | None, Option(help="Makes the result repeatable.")] = None,
    figure_path: Annotated[
        Path | None, Option("--figure", help="Save the regret curves as .svg, .png or .pdf.")
    ] = None,
    overwrite: o.Overwrite = False,
    json: o.Json = False,
) -> None:
    """Compare the methods on simulated trials.

    Example: tsna simulate --budget 400 --sd 3 1 --drift 1
    """
    if budget is None and funds is None:
        raise InvalidInput("Give each trial's size: --budget, or else --cost and --funds.")
    scenario.check_cluster_size()
    fields: dict[str, Any] = scenario.design_fields | {"budget": budget, "funds": funds}
    design = Design(method="balanced" if fields["ratio"] else "field", **fields)
    with show_progress("Simulating") as progress:
        results, curves = tsna_sdk.planning.compare_methods(
            design,
            *scenario.models,
            gap=gap if scenario.has_means or gap is not None else "hardest",
            replications=replications,
            seed=seed,
            drift=drift,
            progress=progress,
            **scenario.conditions,
        )
    if figure_path:
        with guard_output_file(figure_path):
            tsna_sdk.planning.save_regret_curves(curves, figure_path, overwrite=overwrite)
    if json:
        return print_json(
            {name: results[name].figures() | {"curve": [point.figures() for point in curves[name]]} for name in results}
        )
    _print_method_table(results, curves)
    if figure_path:
        print_text(f"Wrote {figure_path}.")
    else:
        _print_regret_curves(curves)
    print_text("Next: size the trial with `tsna plan`, with the same assumptions.", "dim")


def _print_method_table(
    results: dict[str, tsna_sdk.planning.Simulation], curves: dict[str, list[tsna_sdk.planning.Simulation]]
) -> None:
    """Print each method's figures with their Monte Carlo errors."""
    first_result = next(iter(results.values()))
    print_text(
        f"{first_result.replications:,} trials of each method at a gap of {format_number(first_result.gap)}, "
        "± Monte Carlo error",
        "bold",
    )
    table = Table("", *results, box=box.SIMPLE_HEAD)
    for name in ("regret", "error_rate", "rmse", "coverage", "power", "mean_subjects", "mean_spent", "doubted"):
        if getattr(first_result, name) is None:
            continue
        values = [getattr(result, name) for result in results.values()]
        table.add_row(
            name.replace("_", " "),
            *(f"{format_number(value, 3)} ± {format_number(value.error, 1)}" for value in values),
        )
    worst_regrets = (max(point.regret for point in curve) for curve in curves.values())
    table.add_row(
        "worst regret, any gap",
        *(f"{format_number(value, 3)} ± {format_number(value.error, 1)}" for value in worst_regrets),
    )
    table.add_row("π̂, middle 90%", *("{:.2f} to {:.2f}".format(*result.pi_hat_range) for result in results.values()))
    get_console().print(table)


def _print_regret_curves(curves: dict[str, list[tsna_sdk.planning.Simulation]]) -> None:
    """Draw each method's regret against the gap in the terminal."""
    if not get_console().encoding.startswith("utf"):
        return print_text("This terminal cannot draw the regret curves. Save them with --figure curves.png.")
    colors = {"field": "blue", "paper": "magenta", "balanced": "green"}
    lines = [
        Line([(point.gap, point.regret) for point in curve], colors[name], name[0].upper())
        for name, curve in curves.items()
    ]
    legend = ", ".join(f"({name[0].upper()}){name[1:]} {colors[name]}" for name in curves)
    print_text(f"Regret against the treatment's lead: {legend}", "bold")
    get_console().print(draw_line_chart(lines, min(get_console().width, 90) - 2, 12))
