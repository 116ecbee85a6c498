"""Actions that amend, remove or screen subjects."""

from collections.abc import Mapping, Sequence

from tsna_sdk import Experiment, Status, Subject, TsnaError
from tsna_sdk.model.formatting import format_list, format_observation_label
from tsna_tui.actions import ActionResult
from tsna_tui.messages import ERASURE_ADVICE
from tsna_tui.parsing import parse_baselines


def void_subject(trial: Experiment, subject: str, reason: str) -> ActionResult[Subject]:
    row = trial.void(subject, reason=reason)
    message = f"{row.subject} is void. Its slot returns to the budget, and its id cannot be used again."
    return ActionResult(row, f"{message} Set kit {row.kit} aside unopened." if row.kit else message)


def amend_subject(
    trial: Experiment,
    subject: str,
    reason: str,
    new_id: str | None,
    baseline_texts: str | Mapping[str, str] | None,
    accept: Sequence[str] | None,
) -> ActionResult[Subject]:
    """Change a subject's id or baselines. A blank text removes a baseline, and `accept` confirms unusual ones."""
    baselines = parse_baselines(trial, baseline_texts, accept)
    previous_row = trial.subject(subject)
    row = trial.amend(subject, id=new_id, baseline=baselines, reason=reason)
    if row == previous_row:
        return ActionResult(row, f"{row.subject} is unchanged.")
    message = f"Amended {row.subject}, which keeps its arm."
    return ActionResult(row, f"{message} It is still found as {subject}." if new_id else message)


def format_withdrawal_target(trial: Experiment, subject: str, member: str | None) -> str:
    """Label the subject, member or whole cluster that a withdrawal applies to."""
    label = format_observation_label(trial.subject(subject).subject, member)
    if trial.design.clustered and not member:
        return f"the whole cluster {label} (all of its members)"
    return label


def withdraw_subject(
    trial: Experiment, subject: str, reason: str, keep_data: bool, member: str | None = None
) -> ActionResult[Subject]:
    """Withdraw a subject or a member, and say what happens to its values."""
    target = format_withdrawal_target(trial, subject, member)
    row = trial.withdraw(subject, reason=reason, keep_data=keep_data, member=member)
    if keep_data:
        return ActionResult(row, f"Withdrew {target}. Its values so far stay in the analysis.")
    if trial.site:
        advice = "Send this file home to be merged and reissued, so that home's copy is erased too."
    else:
        advice = ERASURE_ADVICE
    return ActionResult(row, f"Withdrew {target}, and erased its values and notes. {advice}")


def exclude_subjects(trial: Experiment, subjects: Sequence[str], reason: str) -> ActionResult[Status]:
    """Exclude each id in turn. An error stops the rest, and its message lists the ids that were excluded."""
    for index, subject in enumerate(subjects):
        try:
            trial.exclude(subject, reason=reason)
        except TsnaError as error:
            if len(subjects) == 1:
                raise
            progress = f"Done: {format_list(subjects[:index]) or 'none'}. Not done: {format_list(subjects[index:])}."
            raise TsnaError(error, "\n", progress) from error
    status = trial.status()
    return ActionResult(status, f"Excluded {format_list(subjects)}. Excluded at screening so far: {status.excluded:,}.")


def readmit_subject(trial: Experiment, subject: str, reason: str) -> ActionResult[Status]:
    trial.readmit(subject, reason=reason)
    return ActionResult(trial.status(), f"{subject} can now be allocated.")
