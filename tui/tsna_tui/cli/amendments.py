"""Commands that correct an entry or amend the trial."""

from typing import Annotated

from typer import Argument, Option, confirm

from tsna_tui import parsing
from tsna_tui.actions import outcomes as outcome_actions
from tsna_tui.actions import subjects as subject_actions
from tsna_tui.actions import trial as trial_actions
from tsna_tui.cli.contexts import open_for_update
from tsna_tui.cli.options import File, Json, Member, Operator, Outcome, Reason, Subject, Value, declare_flag
from tsna_tui.cli.output import has_terminal, print_result
from tsna_tui.cli.variable_options import Censored
from tsna_tui.messages import describe_enrollment_closure, describe_withdrawal, sanitize_lines


def correct_outcome(
    file: File,
    subject: Subject,
    value: Value,
    reason: Reason,
    censored: Censored = False,
    outcome: Outcome = None,
    member: Member = None,
    operator: Operator = None,
    json: Json = False,
) -> None:
    """Correct an outcome. The previous value stays in the log.

    Example: tsna correct maize.tsna plot-017 421.5 --reason "digits swapped"
    """
    with open_for_update(file, operator, json) as trial:
        print_result(outcome_actions.correct_outcome(trial, subject, value, reason, outcome, member, censored), json)


def mark_pending(
    file: File,
    subject: Subject,
    reason: Reason,
    outcome: Outcome = None,
    member: Member = None,
    operator: Operator = None,
    json: Json = False,
) -> None:
    """Reset an outcome to pending, after it was recorded or marked missing in error.

    Example: tsna pending maize.tsna plot-017 --reason "that value was plot-071's"
    """
    with open_for_update(file, operator, json) as trial:
        print_result(outcome_actions.mark_pending(trial, subject, reason, outcome, member), json)


def void_subject(file: File, subject: Subject, reason: Reason, operator: Operator = None, json: Json = False) -> None:
    """Void a subject that was allocated in error and never treated.

    Example: tsna void maize.tsna 3 --reason "a typing error"
    """
    with open_for_update(file, operator, json) as trial:
        print_result(subject_actions.void_subject(trial, subject, reason), json)


def amend_subject(
    file: File,
    subject: Subject,
    reason: Reason,
    new_id: Annotated[str | None, Option("--id", metavar="ID", help="The corrected id.")] = None,
    baseline: Annotated[
        list[str] | None, Option(metavar="[NAME=]VALUE", help="A corrected baseline. NAME= alone removes one.")
    ] = None,
    accept: Annotated[
        list[str] | None, Option(metavar="VALUE", help="A real baseline that looks like an entry error.")
    ] = None,
    operator: Operator = None,
    json: Json = False,
) -> None:
    """Correct a subject's id or baseline. Its arm does not change.

    Example: tsna amend maize.tsna plot-071 --id plot-017 --reason "digits swapped"
    """
    with open_for_update(file, operator, json) as trial:
        baseline_texts = parsing.parse_value_or_pairs(baseline, trial.design.baselines, "BASELINE=VALUE")
        print_result(subject_actions.amend_subject(trial, subject, reason, new_id, baseline_texts, accept), json)


def withdraw_subject(
    file: File,
    subject: Subject,
    reason: Reason,
    keep_data: Annotated[
        bool | None,
        declare_flag(
            "--keep-data/--erase-data",
            "Whether the subject consents to the analysis of their data so far. A terminal asks, and a script erases.",
            show_default=False,
        ),
    ] = None,
    member: Annotated[str | None, Option(metavar="ID", help="Withdraw only this member of the cluster.")] = None,
    operator: Operator = None,
    json: Json = False,
) -> None:
    """Withdraw a subject permanently, as when consent is withdrawn, and erase its data.

    Example: tsna withdraw maize.tsna plot-017 --reason "withdrew consent"
    """
    with open_for_update(file, operator, json) as trial:
        if has_terminal() and not json:
            target = subject_actions.format_withdrawal_target(trial, subject, member)
            if keep_data is None:
                question = f"Keep the data of {target} for the analysis? No erases them permanently."
                keep_data = confirm(sanitize_lines(question), default=None)
            confirm(sanitize_lines(f"{describe_withdrawal(target, keep_data)} Continue?"), abort=True)
        print_result(subject_actions.withdraw_subject(trial, subject, reason, bool(keep_data), member), json)


def exclude_subjects(
    file: File,
    ids: Annotated[list[str], Argument(metavar="ID", help="One id, or several.")],
    reason: Reason,
    operator: Operator = None,
    json: Json = False,
) -> None:
    """Exclude screened candidates from allocation, and count them for the flow diagram.

    Example: tsna exclude maize.tsna plot-009 plot-031 --reason "grows no maize"
    """
    with open_for_update(file, operator, json) as trial:
        print_result(subject_actions.exclude_subjects(trial, ids, reason), json)


def readmit_subject(
    file: File, subject: Subject, reason: Reason, operator: Operator = None, json: Json = False
) -> None:
    """Lift an exclusion, so that the id can be allocated.

    Example: tsna readmit maize.tsna plot-009 --reason "sowed late"
    """
    with open_for_update(file, operator, json) as trial:
        print_result(subject_actions.readmit_subject(trial, subject, reason), json)


def set_budget(
    file: File,
    size: Annotated[int, Argument(metavar="BUDGET", help="The total sample size.")],
    reason: Reason,
    operator: Operator = None,
    json: Json = False,
) -> None:
    """Change the budget (the sample size), or reopen enrollment.

    Example: tsna budget maize.tsna 600 --reason "a second grant"
    """
    with open_for_update(file, operator, json) as trial:
        print_result(trial_actions.set_budget(trial, size, reason), json)


def set_funds(
    file: File,
    amount: Annotated[float, Argument(metavar="FUNDS", help="The total to spend, with what is already spent.")],
    reason: Reason,
    operator: Operator = None,
    json: Json = False,
) -> None:
    """Change the funds, or reopen enrollment.

    Example: tsna funds maize.tsna 15000 --reason "a second grant"
    """
    with open_for_update(file, operator, json) as trial:
        print_result(trial_actions.set_funds(trial, amount, reason), json)


def close_enrollment(file: File, reason: Reason, operator: Operator = None, json: Json = False) -> None:
    """Close enrollment, and continue with follow-up.

    Example: tsna close-enrollment maize.tsna --reason "sowing is over"
    """
    with open_for_update(file, operator, json) as trial:
        status = trial.status()
        would_finish_trial = not status.pending and "close_enrollment" not in status.unavailable
        if would_finish_trial and has_terminal() and not json:
            confirm(f"{describe_enrollment_closure(status)} Continue?", abort=True)
        print_result(trial_actions.close_enrollment(trial, reason), json)
