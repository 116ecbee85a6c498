"""The dialogs that change the trial's budget or stage, add a note, or undo the last entry."""

from functools import partial

from tsna_sdk import Event, Experiment, Progress, Status, parse_number
from tsna_sdk.model.formatting import format_count
from tsna_tui import parsing
from tsna_tui.actions import ActionResult
from tsna_tui.actions import trial as trial_actions
from tsna_tui.console.dialogs.factories import create_action_dialog, create_reason_row
from tsna_tui.console.dialogs.forms import ActionDialog, CautiousDialog, ConfirmDialog, Row
from tsna_tui.console.session import Session
from tsna_tui.console.undo import plan_undo
from tsna_tui.console.widgets.controls import TextField, create_yes_no_choice
from tsna_tui.messages import describe_enrollment_closure, describe_finish, format_event, format_event_time

_INTERIM_VIEW_WARNING = "If anyone has viewed an interim analysis, the confidence interval will be wider."
INTERIM_VIEW_COST = (
    "An interim analysis is logged, and the report counts it. If the sample size is then changed, enrollment is closed "
    "by hand, or over 5% of the outcomes are given up, the final confidence interval is at least 55% wider."
)
_DEFAULT_UNDO_REASON = "entered by mistake"


def _create_funds_dialog(session: Session, status: Status) -> ActionDialog:
    def set_funds(trial: Experiment, funds: str, reason: str) -> ActionResult[Status]:
        return trial_actions.set_funds(trial, parse_number(funds), reason)

    rows = {"funds": Row("New funds", TextField(placeholder="the total, with what is spent"))}
    rows |= create_reason_row("a second grant")
    intro = f"{status.spending} {_INTERIM_VIEW_WARNING}"
    return create_action_dialog(session, "Change the funds", intro, rows, set_funds)


def create_budget_dialog(session: Session, status: Status) -> ActionDialog:
    """Create the dialog that changes the sample size or, in a trial with funds, the funds."""
    if status.funds:
        return _create_funds_dialog(session, status)

    def set_budget(trial: Experiment, budget: str, reason: str) -> ActionResult[Status]:
        return trial_actions.set_budget(trial, parsing.parse_count(budget, "The budget"), reason)

    intro = f"{status.allocated:,} of {status.budget:,} are allocated. {_INTERIM_VIEW_WARNING}"
    rows = {
        "budget": Row("New budget", TextField(placeholder="total sample size")),
        **create_reason_row("a second grant"),
    }
    return create_action_dialog(session, "Change the budget", intro, rows, set_budget)


def create_close_enrollment_dialog(session: Session, status: Status) -> ActionDialog:
    intro = f"No more subjects are allocated. {describe_enrollment_closure(status)} {_INTERIM_VIEW_WARNING}"
    rows = create_reason_row("sowing is over")
    return create_action_dialog(session, "Close enrollment", intro, rows, trial_actions.close_enrollment)


def create_close_pilot_dialog(session: Session, status: Status) -> ActionDialog:
    observed_text = format_count(sum(arm.observed for arm in status.arms.values()), "outcome")
    intro = (
        f"This sets the allocation from the {observed_text} so far, and cannot be undone. "
        "Late outcomes still count in the result."
    )
    rows = create_reason_row("planting starts on Monday")
    return create_action_dialog(session, "Close the pilot", intro, rows, trial_actions.close_pilot)


def create_finish_dialog(session: Session, status: Status) -> ActionDialog:
    rows = create_reason_row("the season is over")
    return create_action_dialog(
        session, "Finish the trial", describe_finish(session.design, status), rows, trial_actions.finish_trial
    )


def create_interim_row() -> Row:
    """Create the row by which a document includes an interim analysis. Its dialog must state `INTERIM_VIEW_COST`."""
    hints = {False: "The arms are not compared", True: "The arms are compared; that is logged"}
    return Row("Interim", create_yes_no_choice(), hints)


def create_interim_dialog(session: Session, status: Status) -> ActionDialog:
    """Create the dialog that states the cost of an interim analysis. Nothing is logged unless it is accepted."""

    async def enable_interim_view(_: Progress) -> str:
        session.interim = True
        return ""

    intro = f"{INTERIM_VIEW_COST}\n\nKnowing which arm is ahead can also bias recruitment and outcome assessment."
    return CautiousDialog("Compare the arms before the finish?", intro, {}, "Log it and show it", enable_interim_view)


def create_note_dialog(session: Session, subject_id: str | None) -> ActionDialog:
    intro = f"On {subject_id or 'the trial'}. It goes in the log, and changes no result."
    action = partial(trial_actions.add_note, subject=subject_id)
    return create_action_dialog(session, "Add a note", intro, {"text": Row("Note", TextField())}, action)


def create_undo_dialog(session: Session, events: list[Event], status: Status) -> ActionDialog:
    """Create the dialog that reverts the entry made of `events`. Raise `TsnaError` if it cannot be reverted."""
    plan = plan_undo(events, status)

    def revert_entry(trial: Experiment, reason: str, replacement: str = "") -> ActionResult[Event | None]:
        previous_sequence = trial.status().sequence
        plan.apply(trial, reason or _DEFAULT_UNDO_REASON, replacement)
        event = next(trial.events(previous_sequence), None)
        return ActionResult(event, format_event(event) if event else "Nothing needed to change.")

    rows = {}
    if plan.replacement_label:
        rows["replacement"] = Row(plan.replacement_label, TextField(placeholder="blank to revert the entry"))
    rows |= create_reason_row(_DEFAULT_UNDO_REASON)
    intro = f"Last entry, {format_event_time(events[-1])}: {format_event(events[-1])}\n\n{plan.description}"
    return create_action_dialog(session, "Undo", intro, rows, revert_entry, ConfirmDialog)


TRIAL_DIALOGS = {
    "set_budget": create_budget_dialog,
    "close_enrollment": create_close_enrollment_dialog,
    "close_pilot": create_close_pilot_dialog,
    "finish": create_finish_dialog,
}
