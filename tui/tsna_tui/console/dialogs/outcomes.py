"""The dialogs that correct or retract an outcome of the selected subject."""

from functools import partial

from tsna_sdk import Design, Subject
from tsna_sdk.model.formatting import format_exact
from tsna_tui.actions import outcomes as outcome_actions
from tsna_tui.console.dialogs.factories import create_action_dialog, create_reason_row
from tsna_tui.console.dialogs.forms import ActionDialog, Row
from tsna_tui.console.session import Session
from tsna_tui.console.widgets.controls import Choice, TextField


def _create_observation_rows(design: Design, member_placeholder: str) -> dict[str, Row]:
    """Create the rows that select the member and the outcome, if a subject has several values."""
    rows = {}
    if design.clustered:
        rows["member"] = Row("Member", TextField(placeholder=member_placeholder), is_optional=True)
    if design.other_outcomes:
        secondary_outcomes = {outcome.name: outcome.name for outcome in design.other_outcomes}
        rows["outcome"] = Row("Outcome", Choice({design.primary.name: None, **secondary_outcomes}))
    return rows


def create_correct_dialog(session: Session, subject: Subject) -> ActionDialog:
    """Create the dialog that replaces a value of `subject`."""
    rows = _create_observation_rows(session.design, "its id")
    if rows:
        intro = f"{subject.subject}: the old value stays in the log."
    else:
        intro = f"{subject.subject} has {format_exact(subject.outcome)}. That value stays in the log."
    rows |= {"value_text": Row("New value", TextField()), **create_reason_row("digits swapped")}
    action = partial(outcome_actions.correct_outcome, subject=subject.subject)
    return create_action_dialog(session, "Correct an outcome", intro, rows, action)


def create_mark_missing_dialog(session: Session, subject: Subject) -> ActionDialog:
    """Create the dialog that marks a value of `subject` missing, with a warning if that retracts it."""
    rows = _create_observation_rows(session.design, "all who are pending")
    warning = ""
    if rows:
        warning = "This retracts the value that you name, if it has one. "
        if any(outcome.model.is_censorable for outcome in session.design.outcomes):
            warning += "A censored time still counts, and only its follow-up ends. "
    elif session.design.primary_model.is_provisional(subject.outcome):
        warning = f"This ends its follow-up. Its time so far, {format_exact(subject.outcome)}, still counts. "
    elif subject.outcome is not None:
        warning = f"This retracts its outcome of {format_exact(subject.outcome)}. "
    intro = f"{subject.subject}: {warning}If the outcome arrives later, you can still record it."
    action = partial(outcome_actions.mark_missing, subjects=[subject.subject])
    return create_action_dialog(session, "Mark as missing", intro, rows | create_reason_row("moved away"), action)


def create_mark_pending_dialog(session: Session, subject: Subject) -> ActionDialog:
    intro = f"{subject.subject}: this retracts the value or the missing mark, so that the outcome is pending."
    rows = _create_observation_rows(session.design, "its id") | create_reason_row("another's value")
    action = partial(outcome_actions.mark_pending, subject=subject.subject)
    return create_action_dialog(session, "Mark as pending", intro, rows, action)


OUTCOME_DIALOGS = {
    "correct": create_correct_dialog,
    "mark_missing": create_mark_missing_dialog,
    "mark_pending": create_mark_pending_dialog,
}
