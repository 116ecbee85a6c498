"""The command for adverse events, and the output of `status` on follow-up."""

from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from tsna_sdk import Experiment, InvalidInput
from tsna_sdk.model.formatting import format_lines, join_words
from tsna_sdk.model.visits import has_due_days
from tsna_tui.actions import ActionResult
from tsna_tui.actions import follow_up as actions
from tsna_tui.cli.contexts import guard_output_file, open_for_update
from tsna_tui.cli.options import File, Json, Member, Operator, Overwrite, declare_flag
from tsna_tui.cli.output import print_json, print_result, print_text
from tsna_tui.messages import describe_overdue
lazy from tsna_sdk import DueVisit

MAX_LISTED_VISITS = 50
MAX_LISTED_ADVERSE_EVENTS = 200


def manage_adverse_events(
    file: File,
    subject: Annotated[str | None, Argument(metavar="ID", help="The subject's id.")] = None,
    term_argument: Annotated[
        str | None, Argument(metavar="TERM", help="What happened, in a few words. Without it, list the events.")
    ] = None,
    term: Annotated[str | None, Option(metavar="TEXT", help="The same as TERM.")] = None,
    serious: Annotated[
        bool | None, declare_flag("--serious/--not-serious", "A serious event stays in the status until acknowledged.")
    ] = None,
    date: Annotated[str | None, Option(metavar="YYYY-MM-DD", help="Its onset.")] = None,
    description: Annotated[str | None, Option(metavar="TEXT", help="Further details.")] = None,
    member: Member = None,
    acknowledge: Annotated[bool, declare_flag("--acknowledge", "Log that you have seen a serious event.")] = False,
    correct: Annotated[str | None, Option(metavar="REASON", help="Change an event's given fields.")] = None,
    retract: Annotated[str | None, Option(metavar="REASON", help="Stop counting an event entered in error.")] = None,
    number: Annotated[int | None, Option(metavar="N", help="Which of the subject's events to change.")] = None,
    output_path: Annotated[
        Path | None, Option("--out", help="Write all events to this .csv, .xlsx or .dta file.")
    ] = None,
    overwrite: Overwrite = False,
    operator: Operator = None,
    json: Json = False,
) -> None:
    """Record, list, correct, retract or acknowledge adverse events.

    Example: tsna adverse-event bp.tsna P-017 syncope --serious --date 2026-03-31
    """
    if term and term_argument:
        raise InvalidInput("Give TERM or --term, not both. Put quotes around a term of several words.")
    all_fields = {"term": term or term_argument, "serious": serious, "date": date, "description": description}
    fields = {name: value for name, value in (all_fields | {"member": member}).items() if value is not None}
    flags = {"--acknowledge": acknowledge or None, "--correct": correct, "--retract": retract, "--out": output_path}
    modes = [flag for flag, value in flags.items() if value is not None]
    _check_arguments(modes, subject, fields, number)
    if output_path:
        with guard_output_file(output_path), Experiment.open(file) as trial:
            result = actions.export_adverse_events(trial, output_path, overwrite)
            return print_result(ActionResult({"path": result.data}, result.message), json)
    if subject is None or not (modes or fields):
        with Experiment.open(file) as trial:
            records = trial.list_adverse_events(subject, include_retracted=subject is not None)
        lines = [f"{record}. {record.description}" if record.description else str(record) for record in records]
        message = format_lines(lines, MAX_LISTED_ADVERSE_EVENTS) or "No adverse event is recorded."
        return print_result(ActionResult(records, message), json)
    with open_for_update(file, operator, json) as trial:
        if acknowledge:
            print_result(actions.acknowledge_adverse_event(trial, subject, number), json)
        elif retract is not None:
            print_result(actions.retract_adverse_event(trial, subject, number, retract), json)
        elif correct is not None:
            print_result(actions.correct_adverse_event(trial, subject, number, correct, **fields), json)
        else:
            print_result(actions.record_adverse_event(trial, subject, **fields), json)


def _check_arguments(modes: list[str], subject: str | None, fields: dict[str, Any], number: int | None) -> None:
    """Raise if the arguments do not describe exactly one action. `modes` are the options that choose one."""
    if len(modes) > 1:
        raise InvalidInput(f"Give only one of {join_words(modes)}.")
    if modes == ["--out"]:
        if subject or fields or number is not None:
            raise InvalidInput("--out writes all adverse events. Leave out the id and the other options.")
    elif subject is None and (modes or fields or number is not None):
        raise InvalidInput("ID is required. Give the subject's id after the trial's file.")
    elif not modes and number is not None:
        raise InvalidInput("--number goes with --acknowledge, --correct or --retract. Add one, or leave it out.")
    elif not modes and fields and "term" not in fields:
        raise InvalidInput("TERM is required for a new adverse event. To change an earlier one, add --correct REASON.")
    elif modes and (unused_names := [name for name in fields if name == "member" or modes != ["--correct"]]):
        raise InvalidInput(f"{modes[0]} does not take {join_words(unused_names)}. Name the event with --number.")


def show_due_outcomes(
    file: Path, filters: dict[str, Any], output_path: Path | None, overwrite: bool, as_json: bool
) -> None:
    """Print the visits that `list_due_outcomes` returns for `filters`, or write them to `output_path`."""
    with Experiment.open(file) as trial:
        if output_path:
            with guard_output_file(output_path):
                result = actions.export_due_outcomes(trial, output_path, overwrite, **filters)
            return print_result(ActionResult({"path": result.data}, result.message), as_json)
        if as_json:
            return print_json({"due": trial.list_due_outcomes(**filters)})
        if not has_due_days(trial.design.outcomes):
            print_text(f"No outcome has due days: see tsna amend-design --help. {describe_overdue(trial.fieldwork())}")
        site_names = (
            [filters["site"]]
            if "site" in filters
            else ["home", *([trial.site] if trial.site else trial.status().sites)]
        )
        visits: list[DueVisit] = []
        for name in site_names:
            site_filters: dict[str, Any] = filters | {"site": name}
            visits += trial.list_due_outcomes(**site_filters, limit=MAX_LISTED_VISITS + 1)
    for site, site_visits in groupby(visits, lambda visit: visit.site):
        if len(site_names) > 1 or site:
            print_text(f"{site or 'home'}:", "bold")
        for index, visit in enumerate(site_visits):
            is_listed = index < MAX_LISTED_VISITS
            print_text(f"  {visit}" if is_listed else "  and more", "bold" if is_listed and visit.days_overdue else "")
    if visits:
        print_text("Next: add --out due.xlsx to write the whole list for the field team.", "dim")
    else:
        print_text("No outcome is due or overdue.")
