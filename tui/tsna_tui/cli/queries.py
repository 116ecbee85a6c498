"""Commands that show a trial, or open the console on one."""

from json import dumps
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text
lazy from rich import box
lazy from rich.table import Table

from tsna_sdk import Design, Event, Experiment, InvalidInput, Recommendation, Status
from tsna_sdk.model.formatting import format_list, format_number
from tsna_tui import operator_name
from tsna_tui.cli.next_steps import print_next_steps
from tsna_tui.cli.options import File, Json, Operator, Overwrite, declare_flag
from tsna_tui.cli.output import get_console, has_terminal, print_json, print_text, to_json_data
from tsna_tui.messages import (
    describe_overdue,
    describe_site,
    describe_w_hat_source,
    format_amendment_counts,
    format_arm_share,
    format_event,
    format_event_time,
    format_secondary_results,
    get_secondary_counts,
    get_stage_names,
)
lazy from tsna_sdk import Fieldwork
lazy from tsna_tui.cli.follow_up import show_due_outcomes
lazy from tsna_tui.console import ConsoleApp
lazy from tsna_tui.practice import CREDIT, create_practice_trial


def open_start_screen() -> None:
    ConsoleApp(prompts_for_operator=not operator_name.load_operator_name()).run()


def open_console(file: File, operator: Operator = None) -> None:
    """Work on a trial in the console; `tsna FILE` is short for this.

    Example: tsna open maize.tsna
    """
    with Experiment.open(file, operator=operator) as trial:
        if not has_terminal():
            raise InvalidInput("The console needs a terminal. In a script, use `tsna status`.")
        ConsoleApp(trial, prompts_for_operator=not operator).run()


def run_demo(json: Json = False) -> None:
    """Watch a practice trial on real data.

    Example: tsna demo
    """
    if has_terminal() and not json:
        ConsoleApp(demo=True).run()
        return
    with create_practice_trial() as practice:
        practice.advance()
        if json:
            return print_json(practice.trial.status())
        print_text(f"PRACTICE TRIAL. {CREDIT}", "bold")
        events = list(practice.trial.events())
        for event in events:
            if event.sequence <= 4 or event.subject_id is None:
                print_text(f"{event.sequence:>4}  {format_event(event)}")
        print_text()
        _print_status(practice.trial.design, practice.trial.status())
        print_text("Next: start your own with `tsna plan` or `tsna new`.", "dim")


def _print_status(design: Design, status: Status) -> None:
    """Print the stage, the counts, the allocation shares, the sites and any recommendation."""
    if status.site:
        return print_text(describe_site(status))
    stage_names, current_stage = get_stage_names(status)
    stage_labels = [f"[{name.upper()}]" if name == current_stage else name for name in stage_names]
    print_text(f"Stage: {' → '.join(stage_labels)}", "bold")
    units = f"{design.randomization_unit}s"
    pilot_text = f"; the pilot is {status.pilot_size:,}" if status.adapts else ""
    about = "about " if status.funds and status.budget > status.allocated else ""
    recorded_text = f", {status.recorded:,} of them elsewhere" if status.recorded else ""
    print_text(f"{status.allocated:,} of {about}{status.budget:,} {units} allocated{recorded_text}{pilot_text}.")
    if status.spending:
        print_text(status.spending, "bold" if status.overspent else "")
    get_console().print(_build_arm_table(design, status))
    if design.clustered and status.pending:
        print_text("These counts are of clusters. A cluster is pending while any of its members is.")
    if amendment_counts := format_amendment_counts(status):
        print_text(f"{amendment_counts}.")
    for name, counts in get_secondary_counts(status).items():
        print_text(f"{name}: {counts}")
    if status.pooled and not design.primary_model.is_censorable:
        pooled = status.arms[design.control]
        spread_text = f"Pooled SD {format_number(pooled.sd)}, variance {format_number(pooled.variance)}."
        print_text(f"{spread_text} An arm's own SD would reveal its event rate.")
    if status.adapts and status.pi_hat is not None:
        explanation = ": the ideal and the actual share of all treatments" if len(design.arms) > 2 else ""
        shares_text = f"ŵ = {status.w_hat:.3f}, π̂ = {status.pi_hat:.3f}{explanation}."
        print_text(f"{shares_text} {describe_w_hat_source(design, status)}".strip())
    print_text(status.explanation)
    if status.monitoring:
        print_text(str(status.monitoring), "bold" if status.monitoring.is_due else "")
    if status.sites:
        print_text("\nSites, as of their last merges:", "bold")
        print_text("\n".join(map(str, status.sites.values())))
    if status.recommendation:
        print_text(f"\n{status.recommendation}", "bold")


def _build_arm_table(design: Design, status: Status) -> Table:
    """Build the table of each arm's counts, with its SD unless that is pooled, and its share if there are several."""
    is_multi_arm, shows_spread = len(status.arms) > 2, not (status.pooled or design.primary_model.is_censorable)
    table = Table("Arm", box=box.SIMPLE_HEAD, padding=(0, 0 if is_multi_arm else 1))
    table.columns[0].overflow = "fold"
    headings = ["Allocated", "Observed", "Missing", "Pending"]
    if shows_spread:
        headings += ["SD", "Variance"]
    if is_multi_arm:
        headings.append("Share")
    for heading in headings:
        table.add_column(heading, justify="right", no_wrap=True)
    for name, arm in status.arms.items():
        cells = [f"{count:,}" for count in (arm.allocated, arm.observed, arm.missing, arm.pending)]
        if shows_spread:
            cells += [format_number(arm.sd), format_number(arm.variance)]
        if is_multi_arm:
            cells.append(format_arm_share(status, name))
        table.add_row(Text(name), *cells)
    return table


def _print_fieldwork(fieldwork: Fieldwork) -> None:
    """Print the enrollment by stratum and the overdue outcomes."""
    if fieldwork.enrollment and (counts := fieldwork.enrollment[-1].by_stratum):
        print_text(f"\nBy stratum: {format_list((f'{name} {count:,}' for name, count in counts.items()), 100)}")
    print_text(describe_overdue(fieldwork))
    if waits := [f"{subject} ({days})" for subject, days in fieldwork.longest_waits.items()]:
        print_text(f"Longest waits, in days: {format_list(waits, 20)}")


def _print_requested_result(design: Design, status: Status, outcome: str | None, result: Recommendation) -> None:
    """Print the result on `outcome`, unless it is the recommendation that the status has already shown."""
    if not status.recommendation:
        print_text(f"\nInterim analysis, which may change:\n{result}")
    elif design.outcome_named(outcome) != design.primary:
        print_text(f"\n{result}")
    if any(comparison.adjusted_p_value is not None for comparison in result.comparisons.values()):
        print_text("Only the Holm-adjusted p is adjusted for the multiple secondary outcomes.")


def show_status(
    file: File,
    interim: Annotated[bool, declare_flag("--interim", "Also show an interim analysis. This is logged.")] = False,
    outcome: Annotated[str | None, typer.Option(metavar="NAME", help="Show the full result for this outcome.")] = None,
    fieldwork: Annotated[
        bool, declare_flag("--fieldwork", "Also show enrollment by stratum, and overdue outcomes.")
    ] = False,
    due: Annotated[bool, declare_flag("--due", "List only who is overdue or due this week, by site.")] = False,
    within_days: Annotated[int | None, typer.Option(metavar="N", help="With --due: look ahead N days, not 7.")] = None,
    site: Annotated[str | None, typer.Option(metavar="NAME", help="With --due: only this site's subjects.")] = None,
    output_path: Annotated[
        Path | None, typer.Option("--out", help="With --due: write the list to this .csv, .xlsx or .dta file.")
    ] = None,
    overwrite: Overwrite = False,
    operator: Operator = None,
    json: Json = False,
) -> None:
    """Show the stage, counts, variances and allocation shares.

    Example: tsna status maize.tsna
    """
    if due and (interim or fieldwork):
        raise InvalidInput("--due shows only its list. Run it without --interim and --fieldwork.")
    if due:
        options = {"within_days": within_days, "site": site, "outcome": outcome}
        filters = {name: value for name, value in options.items() if value is not None}
        return show_due_outcomes(file, filters, output_path, overwrite, json)
    if site or output_path or within_days is not None:
        raise InvalidInput("--site, --within-days and --out go with --due. Add that, or leave them out.")
    with Experiment.open(file, operator=operator) as trial:
        status = trial.status()
        shows_results = interim or (status.recommendation is not None and not status.blinded)
        if outcome and not (shows_results or status.blinded):
            raise InvalidInput("The trial has not finished. Add --interim for an interim analysis, which is logged.")
        result = trial.estimate(outcome) if interim or outcome else None
        secondary_results = trial.estimate_others() if shows_results and not outcome else {}
        fieldwork_summary = trial.fieldwork() if fieldwork else None
        if json:
            extras = {"interim": result, "others": secondary_results, "fieldwork": fieldwork_summary}
            return print_json(to_json_data(status) | {name: extra for name, extra in extras.items() if extra})
        _print_status(trial.design, status)
        for consumer in status.consumers.values():
            print_text(f"Consumer {consumer}", "bold" if consumer.problem else "")
        if fieldwork_summary:
            _print_fieldwork(fieldwork_summary)
        if result:
            _print_requested_result(trial.design, status, outcome, result)
        if lines := list(format_secondary_results(secondary_results, trial.design.take_up)):
            print_text(f"\nSecondary outcomes against {trial.design.control}, as effect (95% CI):", "bold")
            print_text("\n".join(lines))
        print_next_steps(trial, file)


def show_log(
    file: File,
    follow: Annotated[bool, declare_flag("--follow", "Keep printing new events, until Ctrl-C.")] = False,
    consumer: Annotated[
        str | None, typer.Option(metavar="NAME", help="Print only the events after this consumer's saved position.")
    ] = None,
    forget: Annotated[bool, declare_flag("--forget", "Remove that consumer's position instead.")] = False,
    json: Annotated[
        bool, declare_flag("--json", "Print a JSON array; with --follow or --consumer, JSON Lines.")
    ] = False,
) -> None:
    """Show who did what, and when.

    Example: tsna log maize.tsna --follow
    """
    if forget and not consumer:
        raise InvalidInput("Say which consumer to forget, with --consumer.")
    is_stream = follow or bool(consumer)

    def print_event(event: Event) -> None:
        if json:
            array_prefix = "[" if event.sequence == 1 else ","
            print(("" if is_stream else array_prefix) + dumps(event.model_dump(mode="json")), flush=is_stream)
        else:
            print(f"{event.sequence:>5}  {format_event_time(event)}  {format_event(event)}", flush=is_stream)

    with Experiment.open(file) as trial:
        if consumer and forget:
            return trial.forget_consumer(consumer)
        if consumer:
            trial.consume(consumer, print_event, follow=follow)
            return
        for event in trial.follow() if follow else trial.events():
            print_event(event)
        if json:
            print("]")
        else:
            print_next_steps(trial, file)
