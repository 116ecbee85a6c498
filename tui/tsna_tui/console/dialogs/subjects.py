"""The dialogs that amend, remove, screen or unblind a subject."""

from functools import partial
from typing import Any

from tsna_sdk import Experiment, InvalidInput, Subject, TsnaError
from tsna_tui import parsing
from tsna_tui.actions import ActionResult
from tsna_tui.actions import sites as site_actions
from tsna_tui.actions import subjects as subject_actions
from tsna_tui.console.dialogs.factories import Action, create_action_dialog, create_reason_row
from tsna_tui.console.dialogs.forms import ActionDialog, ConfirmDialog, Row
from tsna_tui.console.session import Session
from tsna_tui.console.widgets.controls import Choice, TextField

REMOVAL_TEXT = "-"


def _create_subject_row(selected_id: str = "") -> dict[str, Row]:
    """Create the row for the id. With a `selected_id` it is disabled, so that typing goes to the next field."""
    return {"subject": Row("Subject", TextField(selected_id, "its id", disabled=bool(selected_id)))}


def _run_unless_reason_is_id(
    action: Action, trial: Experiment, subject: str, reason: str, **values: Any
) -> ActionResult[Any]:
    """Run `action`, unless the user typed another subject's id into `reason`, which had the focus."""
    if parsing.is_subject_id(trial, reason):
        other_id = trial.subject(reason).subject
        raise TsnaError(f"This is about {subject}, but the reason is the id {other_id}. Give a reason, or press Esc.")
    return action(trial, subject, reason, **values)


def create_void_dialog(session: Session, selected_id: str) -> ActionDialog:
    intro = (
        "For a subject that was allocated in error and never treated. Its slot returns to the budget, and its id can "
        "never be allocated again. If only the id is wrong, amend it instead."
    )
    rows = _create_subject_row(selected_id) | create_reason_row("a typing error")
    action = partial(_run_unless_reason_is_id, subject_actions.void_subject)
    return create_action_dialog(session, "Void a subject", intro, rows, action, ConfirmDialog)


def create_amend_dialog(session: Session, selected_id: str) -> ActionDialog:
    """Create the dialog that changes an id or a baseline. Submitting an unusual baseline twice confirms it."""
    baseline_names = session.design.baselines
    confirmed_values: dict[str, list[str]] = {}

    def amend_subject(
        trial: Experiment, subject: str, new_id: str | None, reason: str, value: str = "", name: str = ""
    ) -> ActionResult[Subject]:
        baseline_texts = {name or baseline_names[0]: "" if value == REMOVAL_TEXT else value} if value else None
        accept = confirmed_values.setdefault(name, [])
        try:
            return subject_actions.amend_subject(trial, subject, reason, new_id, baseline_texts, accept)
        except parsing.UnconfirmedBaselineError as error:
            accept.append(error.value_text)
            raise InvalidInput(error.warning, " If it is right, accept again.") from None

    rows = _create_subject_row(selected_id)
    rows["new_id"] = Row("New id", TextField(placeholder="blank keeps it"), is_optional=True)
    if len(baseline_names) > 1:
        rows["name"] = Row("Baseline", Choice({name: name for name in baseline_names}))
    if baseline_names:
        rows["value"] = Row("New baseline", TextField(placeholder=f"blank keeps it, and {REMOVAL_TEXT} removes it"))
    rows |= create_reason_row("digits swapped")
    intro = "The arm and the stratum stay as they are, and the subject is still found under its old id."
    return create_action_dialog(session, "Amend a subject", intro, rows, amend_subject)


def create_withdraw_dialog(session: Session, selected_id: str) -> ActionDialog:
    """Create the dialog that withdraws a subject or, in a clustered trial, one member."""

    def withdraw_subject(
        trial: Experiment, subject: str, reason: str, keep_data: bool | None, member: str | None = None
    ) -> ActionResult[Subject]:
        if keep_data is None:
            raise InvalidInput("Choose whether to keep or erase their data.")
        return subject_actions.withdraw_subject(trial, subject, reason, keep_data, member)

    rows = _create_subject_row(selected_id)
    if session.design.clustered:
        rows["member"] = Row("Member", TextField(placeholder="blank for the whole cluster"), is_optional=True)
    rows |= create_reason_row("withdrew consent")
    rows["keep_data"] = Row("Their data", Choice({"choose": None, "keep": True, "erase": False}), "Use the arrow keys")
    intro = (
        "This withdraws the subject permanently, and no more values are recorded. Keep its data only if it consents to "
        "their analysis. Erasing its values and notes cannot be undone."
    )
    action = partial(_run_unless_reason_is_id, withdraw_subject)
    return create_action_dialog(session, "Withdraw a subject", intro, rows, action, ConfirmDialog)


def create_exclude_dialog(session: Session, selected_id: str) -> ActionDialog:
    def exclude_subject(trial: Experiment, subject: str, reason: str) -> ActionResult[Any]:
        return subject_actions.exclude_subjects(trial, [subject], reason)

    intro = "For someone who was screened, and is not to be allocated. The report counts them, by reason."
    rows = _create_subject_row() | create_reason_row("too young")
    return create_action_dialog(session, "Exclude at screening", intro, rows, exclude_subject)


def create_readmit_dialog(session: Session, selected_id: str) -> ActionDialog:
    intro = "This lifts an exclusion, so that the id can be allocated."
    rows = _create_subject_row() | create_reason_row("old enough now")
    return create_action_dialog(session, "Readmit", intro, rows, subject_actions.readmit_subject)


def create_reveal_dialog(session: Session, selected_id: str) -> ActionDialog:
    """Create the unblinding dialog. It ignores `selected_id`, since in an emergency the user types the id first."""
    intro = "For an emergency, when a sealed subject's arm must be known. It is logged, and the report counts it."
    rows = _create_subject_row() | create_reason_row("a severe reaction")
    return create_action_dialog(session, "Unblind a subject", intro, rows, site_actions.reveal_arm, ConfirmDialog)


SUBJECT_DIALOGS = {
    "void": create_void_dialog,
    "amend": create_amend_dialog,
    "withdraw": create_withdraw_dialog,
    "exclude": create_exclude_dialog,
    "readmit": create_readmit_dialog,
    "reveal": create_reveal_dialog,
}
