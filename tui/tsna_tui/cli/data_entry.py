"""Commands that allocate subjects, record outcomes and end the trial's stages."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, confirm

import tsna_sdk
from tsna_sdk import Allocation, Experiment, InvalidInput
from tsna_sdk.model.formatting import format_lines, quote_text
from tsna_tui import parsing
from tsna_tui.actions import ActionResult
from tsna_tui.actions import outcomes as outcome_actions
from tsna_tui.cli.contexts import open_for_update
from tsna_tui.cli.options import (
    File,
    Json,
    Member,
    Operator,
    Outcome,
    Overwrite,
    Reason,
    Subject,
    declare_flag,
    with_import_options,
)
from tsna_tui.cli.output import has_terminal, print_json, print_result, print_text, show_progress
from tsna_tui.cli.variable_options import Censored
from tsna_tui.import_options import ROSTER_OPTION_NAMES, ImportValues
from tsna_tui.messages import describe_finish
lazy from tsna_tui.actions import imports as import_actions
lazy from tsna_tui.actions import trial as trial_actions
lazy from tsna_tui.actions.allocations import allocate_subject
lazy from tsna_tui.cli.integrity import check_restore_confirmed

MAX_LISTED_ALLOCATIONS = 40
_ROSTER_ONLY_OPTIONS = ("id", "sheet", "where", "missing", "decimal")
# Without --roster, these options give one subject's values in place of columns.
_SUBJECT_OPTION_SETTINGS = {
    "stratum": {"metavar": "NAME", "help": "The stratum or, with --roster, its column. Repeat it to cross several."},
    "baseline": {"metavar": "[NAME=]VALUE", "help": "A baseline or, with --roster, its column."},
    "member": {"metavar": "ID", "help": "A member of the cluster or, with --roster, their column."},
}


@with_import_options(ROSTER_OPTION_NAMES, **_SUBJECT_OPTION_SETTINGS)
def allocate_subjects(
    import_values: ImportValues,
    file: File,
    ids: Annotated[
        list[str] | None, Argument(metavar="ID", help="The subjects' ids. The default is the next free number.")
    ] = None,
    roster: Annotated[
        Path | None, Option(metavar="TABLE", help="Allocate a table's subjects, in random order.")
    ] = None,
    count: Annotated[
        int | None, Option(help="With --roster: the wave size. Early stopping defaults to a quarter of the budget.")
    ] = None,
    assigned: Annotated[
        str | None, Option(metavar="COLUMN", help="With --roster: record this column's arms, and draw none.")
    ] = None,
    kit: Annotated[
        str | None, Option(metavar="COLUMN", help="With --roster: record the arms of this column's kit numbers.")
    ] = None,
    reason: Annotated[str | None, Option(help="With --assigned or --kit: where the arms came from.")] = None,
    assigned_on: Annotated[
        str | None, Option(metavar="COLUMN", help="With --assigned or --kit: when, as a column or one YYYY-MM-DD.")
    ] = None,
    output_path: Annotated[
        Path | None, Option("--out", help="Write the roster's arms to this .csv, .xlsx or .dta file.")
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Put this column of the roster in that file, or all.")
    ] = None,
    overwrite: Overwrite = False,
    dry_run: Annotated[bool, declare_flag("--dry-run", "With --roster: check it, and allocate nobody.")] = False,
    operator: Operator = None,
    json: Json = False,
) -> None:
    """Randomly allocate subjects to arms.

    Example: tsna allocate maize.tsna plot-017, or tsna allocate maize.tsna --roster plots.csv --out arms.csv
    """
    if roster and ids:
        raise InvalidInput("Give ids or --roster, not both.")
    if dry_run and not roster:
        raise InvalidInput("--dry-run checks a roster. Give --roster, or leave --dry-run out.")
    if (assigned or kit or reason or assigned_on) and not roster:
        raise InvalidInput(
            "--assigned, --assigned-on, --kit and --reason record the arms in a table. Give it with --roster."
        )
    has_roster_options = output_path or keep or count is not None or any(map(import_values.get, _ROSTER_ONLY_OPTIONS))
    if has_roster_options and not roster:
        raise InvalidInput(
            "--out, --id and the other table options go with --roster. For one subject, give just its id."
        )
    with open_for_update(file, operator, json, uses_tables=bool(roster)) as trial:
        if not (dry_run or assigned or kit):
            check_restore_confirmed(trial)
        if not roster:
            return _allocate_ids(trial, ids or [None], import_values, json)
        import_roster = partial(
            import_actions.import_roster,
            trial,
            roster,
            import_values,
            count=count,
            assigned=assigned,
            kit=kit,
            reason=reason,
            assigned_on=assigned_on,
            output_path=output_path,
            keep=keep,
            overwrite=overwrite,
        )
        if not (dry_run or json) and has_terminal() and trial.design.adapts and not trial.status().allocated:
            _confirm_pilot_limit(import_roster(dry_run=True).data)
        with show_progress("Allocating") as progress:
            result = import_roster(dry_run=dry_run, progress=progress)
        if json:
            return print_json(result.data)
        if not (output_path or dry_run or assigned):
            print_text(format_lines(result.data.allocations, MAX_LISTED_ALLOCATIONS))
            if len(result.data.allocations) > MAX_LISTED_ALLOCATIONS:
                print_text("Run this again with --out arms.csv for the whole list.")
        print_text(result.message, "bold")
        if dry_run:
            print_text("Next: nothing was written; run this again without --dry-run.", "dim")
            raise Exit


def _confirm_pilot_limit(preview: tsna_sdk.tables.RosterResult) -> None:
    """Ask before a first roster stops at the end of the pilot."""
    if preview.pilot_warning:
        print_text(preview.pilot_warning)
        confirm("Allocate the pilot now?", default=True, abort=True)


def _allocate_ids(trial: Experiment, ids: Sequence[str | None], values: ImportValues, as_json: bool) -> None:
    """Allocate each id in turn, with the stratum, baselines and members in `values`, and print the allocations."""
    if (values["baseline"] or values["member"]) and len(ids) > 1:
        raise InvalidInput("A baseline or a member belongs to one subject. Allocate one id at a time, or use --roster.")
    for subject in filter(None, ids):
        if os.path.isfile(subject) and subject.lower().endswith(tsna_sdk.tables.ENDINGS):
            raise InvalidInput(f"{quote_text(subject)} is a table, not an id. Put --roster before it.")
    baseline_texts = parsing.parse_value_or_pairs(values["baseline"], trial.design.baselines, "BASELINE=VALUE")
    baselines = parsing.parse_baselines(trial, baseline_texts, values["accept"])
    allocations: list[Allocation] = []
    try:
        for subject_id in ids:
            allocation, warning = allocate_subject(
                trial, subject_id, values["stratum"] or (), baselines, values["extend_pilot"], values["member"] or ()
            )
            allocations.append(allocation)
            if warning and not as_json:
                print_text(warning)
    finally:
        # The committed allocations are printed even if a later id is rejected.
        if allocations and as_json:
            print_json(allocations)
        elif allocations:
            print_text("\n".join(map(str, allocations)), "bold")


def record_outcome(
    file: File,
    subject: Subject,
    values: Annotated[
        list[str],
        Argument(metavar="VALUE...", help="The outcome: 3.5, 3,5, -2, yes or no. For a visit, NAME=VALUE for each."),
    ],
    date: Annotated[str | None, Option(metavar="YYYY-MM-DD", help="When it was measured, if not today.")] = None,
    censored: Censored = False,
    outcome: Outcome = None,
    member: Member = None,
    operator: Operator = None,
    json: Json = False,
) -> None:
    """Record a subject's outcome.

    Example: tsna record maize.tsna plot-017 412.5
    """
    with open_for_update(file, operator, json) as trial:
        outcome_names = [declared.name for declared in trial.design.outcomes]
        value_texts = parsing.parse_value_or_pairs(values, outcome_names, "one VALUE, or NAME=VALUE for each") or ""
        print_result(outcome_actions.record_outcome(trial, subject, value_texts, outcome, member, censored, date), json)


def mark_missing(
    file: File,
    ids: Annotated[list[str], Argument(metavar="ID...", help="The subjects' ids.")],
    reason: Reason,
    outcome: Outcome = None,
    member: Member = None,
    operator: Operator = None,
    json: Json = False,
) -> None:
    """Mark an outcome as missing, retracting any recorded value.

    Example: tsna missing maize.tsna plot-018 --reason "moved away"
    """
    with open_for_update(file, operator, json) as trial:
        rows, message = outcome_actions.mark_missing(trial, ids, reason, outcome, member)
        print_result(ActionResult(rows if len(rows) > 1 else rows[0], message), json)


def add_note(
    file: File,
    text: Annotated[str, Argument(help="What happened.")],
    subject: Annotated[str | None, Option(metavar="ID", help="The subject that it concerns.")] = None,
    operator: Operator = None,
    json: Json = False,
) -> None:
    """Add a note, such as a protocol deviation, to the log.

    Example: tsna note maize.tsna "got the voucher a week late" --subject plot-017
    """
    with open_for_update(file, operator, json) as trial:
        print_result(trial_actions.add_note(trial, text, subject), json)


def close_pilot(file: File, reason: Reason, operator: Operator = None, json: Json = False) -> None:
    """Set the second stage's allocation from the pilot outcomes recorded so far.

    Example: tsna close-pilot maize.tsna --reason "planting starts Monday"
    """
    with open_for_update(file, operator, json) as trial:
        result = trial_actions.close_pilot(trial, reason)
        # `open_for_update` prints the closure as text.
        if json:
            print_json(result.data)


def finish_trial(file: File, reason: Reason, operator: Operator = None, json: Json = False) -> None:
    """Finish the trial now, and mark the pending outcomes as missing.

    Example: tsna finish maize.tsna --reason "the season is over"
    """
    with open_for_update(file, operator, json) as trial:
        status = trial.status()
        if status.stage != "finished" and not json and has_terminal():
            confirm(f"{describe_finish(trial.design, status)} Continue?", abort=True)
        result = trial_actions.finish_trial(trial, reason)
        # `open_for_update` prints a new recommendation as text.
        if json:
            print_json(result.data)
        elif status.recommendation:
            print_text(status.recommendation)
