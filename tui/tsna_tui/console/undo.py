"""Finds the last entry, and the amendment that reverts it. No event is ever removed from the log."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from tsna_sdk import (
    AdverseEventRecorded,
    BudgetChanged,
    EnrollmentEnded,
    Event,
    EventBlinded,
    Experiment,
    OutcomeCorrected,
    OutcomeMissing,
    OutcomeRecorded,
    OutcomeReopened,
    PilotClosed,
    RecommendationIssued,
    Status,
    SubjectAllocated,
    SubjectAmended,
    SubjectExcluded,
    SubjectReadmitted,
    TsnaError,
)
from tsna_sdk.model.censoring import decode_time, format_time
from tsna_sdk.model.formatting import format_exact, format_number, format_observation_label
from tsna_tui.messages import format_event
from tsna_tui.parsing import parse_outcome_value

# Enough to skip a day's interim views, and to cover all of one subject's outcomes.
LOOKBACK_EVENT_COUNT = 250
_AUTOMATIC_EVENT_TYPES = (
    "comparison_viewed",
    "members_listed",
    "enrollment_continued",
    "arms_dropped",
    "enrollment_stopped",
)
_IRREVERSIBLE_EVENT_MESSAGES = {
    "experiment_created": "There is nothing to undo yet.",
    "subject_voided": "A void is final, so that no id gets a second arm. Allocate the subject under another id.",
    "subject_withdrawn": "A withdrawal is final. If it was a mistake, say so in a note (n).",
    "arm_revealed": "An unblinding cannot be undone. If the envelope was not opened, say so in a note (n).",
    "blinding_ended": "An unblinding cannot be undone.",
    "interim_analysis_run": "An interim analysis cannot be undone, since it has spent its alpha.",
    "site_issued": "To take a site's slots back, issue its file again with none.",
    "site_opened": "There is nothing to undo yet.",
    "study_described": "To change the description, describe the study again, under 7 Files.",
    "design_amended": "An amendment stays in the log. To change a declaration back, amend the design again (ctrl+p).",
    "baselines_recorded": "To change recorded baselines, import the right ones with Correct, under 7 Files.",
    "adverse_event_corrected": "To change an adverse event back, correct it again (h).",
    "adverse_event_retracted": "A retraction stays in the log. If the adverse event is real, record it again (h).",
    "adverse_event_acknowledged": "An acknowledgment cannot be undone.",
    "allocation_dated": "To change a date of allocation, record the same roster again with the right date.",
    "measurement_dated": "To change a date of measurement, record the same value again with the right date.",
    "note_added": "A note stays in the log. Correct it with another (n).",
    "pilot_closed": "The pilot's closing cannot be undone. Its late outcomes still count.",
    "recommendation_issued": "A finish cannot be undone. Late outcomes can still be recorded, and they count.",
}

OutcomeEvent = OutcomeRecorded | OutcomeCorrected | OutcomeMissing | OutcomeReopened


class UndoPlan(NamedTuple):
    """How to revert an entry.

    Attributes:
        description: What `apply` will do.
        apply: Takes the trial, the reason and the replacement text, which may be empty.
        replacement_label: The label of a field for a replacement id or value, if the user may give one.
    """

    description: str
    apply: Callable[[Experiment, str, str], object]
    replacement_label: str = ""


def find_last_entry(trial: Experiment) -> list[Event]:
    """Return the events of the last call that a user made, without the events that the rules appended."""
    status = trial.status()
    recent_events = trial.events(max(0, status.sequence - LOOKBACK_EVENT_COUNT))
    events = [event for event in recent_events if _is_user_event(event) and (event.site or not status.site)]
    return [event for event in events if (event.time, event.origin) == (events[-1].time, events[-1].origin)]


def _is_user_event(event: Event) -> bool:
    if isinstance(event, PilotClosed | RecommendationIssued | EventBlinded):
        return bool(event.reason)
    return event.type not in _AUTOMATIC_EVENT_TYPES


def plan_undo(events: list[Event], status: Status) -> UndoPlan:
    """Plan how to revert the entry made of `events`. Raise `TsnaError` if one step cannot revert it."""
    if not events:
        raise TsnaError("There is no recent entry to undo.")
    # The date of a value goes with the value.
    events = [event for event in events if event.type not in ("allocation_dated", "measurement_dated")] or events
    last_event = events[-1]
    event_type = last_event.withheld if isinstance(last_event, EventBlinded) else last_event.type
    if event_type in _IRREVERSIBLE_EVENT_MESSAGES:
        raise TsnaError(_IRREVERSIBLE_EVENT_MESSAGES[event_type])
    if last_event.source or len({event.subject_id for event in events}) > 1:
        raise TsnaError(
            "The last entry was a roster, an import or a merge, which is not undone as a whole. Correct its subjects "
            "under 4 Subjects, or import the correct file with Correct."
        )
    match last_event:
        case SubjectAllocated(subject=subject):
            return _plan_allocation_undo(subject)
        case OutcomeRecorded() | OutcomeCorrected() | OutcomeMissing() | OutcomeReopened():
            return _plan_outcome_undo([event for event in events if isinstance(event, OutcomeEvent)], status)
        case SubjectAmended(subject=subject, new_id=new_id, previous=previous_baselines):
            previous_id = subject if new_id else None
            return UndoPlan(
                f"This amends {new_id or subject} back to what it was.",
                lambda trial, reason, _: trial.amend(
                    subject, id=previous_id, baseline=previous_baselines, reason=reason
                ),
            )
        case AdverseEventRecorded():
            description = f"This retracts the adverse event of {last_event.subject}: {last_event.term}."
            return UndoPlan(description, partial(_retract_adverse_event, last_event))
        case SubjectExcluded(subject=subject):
            return UndoPlan(f"This readmits {subject}.", lambda trial, reason, _: trial.readmit(subject, reason=reason))
        case SubjectReadmitted(subject=subject):
            return UndoPlan(
                f"This excludes {subject} again.", lambda trial, reason, _: trial.exclude(subject, reason=reason)
            )
        case BudgetChanged() if (last_event.budget, last_event.funds) == (
            last_event.previous,
            last_event.previous_funds,
        ):
            return UndoPlan(
                "This closes enrollment again.", lambda trial, reason, _: trial.close_enrollment(reason=reason)
            )
        case BudgetChanged() | EnrollmentEnded():
            if unavailable_reason := status.unavailable.get("set_budget"):
                raise TsnaError(unavailable_reason)
            if funds := last_event.previous_funds if isinstance(last_event, BudgetChanged) else status.funds:
                return UndoPlan(
                    f"This lets the trial spend up to {format_number(funds, 12)} again.",
                    lambda trial, reason, _: trial.set_funds(funds, reason=reason),
                )
            budget = last_event.previous if isinstance(last_event, BudgetChanged) else status.budget
            return UndoPlan(
                f"This lets the trial enroll up to {budget:,} again.",
                lambda trial, reason, _: trial.set_budget(budget, reason=reason),
            )
    raise TsnaError(f"This cannot be undone: {format_event(last_event)}")


def _retract_adverse_event(event: AdverseEventRecorded, trial: Experiment, reason: str, replacement: str) -> None:
    records = trial.list_adverse_events(event.subject, include_retracted=True)
    number = next(record.number for record in records if record.record_id == event.id)
    trial.retract_adverse_event(event.subject, number, reason=reason)


def _plan_allocation_undo(subject: str) -> UndoPlan:
    """Plan to void `subject` or, given a replacement id, to amend it."""

    def revert_allocation(trial: Experiment, reason: str, new_id: str) -> object:
        return trial.amend(subject, id=new_id, reason=reason) if new_id else trial.void(subject, reason=reason)

    description = (
        f"This voids {subject}: its slot returns to the budget, and its id can never be allocated again. "
        "If the subject is real and only the id is wrong, give the correct id. It then keeps its arm."
    )
    return UndoPlan(description, revert_allocation, "New id")


def _find_earlier_time(trial: Experiment, event: OutcomeEvent) -> float | None:
    """Return the time to event that `event` extended, kept or replaced, if there was one."""
    for earlier in reversed(trial.history(event.subject)):
        if not isinstance(earlier, OutcomeEvent) or (earlier.outcome, earlier.member) != (event.outcome, event.member):
            continue
        if earlier.sequence < event.sequence and (earlier.value is not None or earlier.previous is not None):
            return earlier.value and decode_time(earlier.value)
    return None


def _plan_outcome_undo(events: list[OutcomeEvent], status: Status) -> UndoPlan:
    """Plan to restore the previous values of `events`, which may cover several outcomes or members of one subject."""
    last_event = events[-1]
    label = format_observation_label(last_event.subject, last_event.member, last_event.outcome)
    is_final_primary = status.stage == "finished" and events[0].outcome is None
    reverts_to_missing = isinstance(last_event, OutcomeReopened) or is_final_primary
    if isinstance(last_event, OutcomeMissing) and last_event.previous is None and reverts_to_missing:
        raise TsnaError(f"The trial has finished, so it waits for no outcome. If {label} has one, record it (r).")

    def revert_outcomes(trial: Experiment, reason: str, replacement: str) -> None:
        clear_value = trial.mark_missing if reverts_to_missing else trial.mark_pending
        for event in events:
            observation: dict[str, Any] = {"outcome": event.outcome, "member": event.member}
            value = parse_outcome_value(trial.design, replacement, event.outcome) if replacement else event.previous
            if event.follow_up and not replacement:
                value = _find_earlier_time(trial, event)
                if value is not None and event.value is None and event.previous is None:
                    # The subject was given up, and its time is recorded again once it is pending.
                    clear_value(event.subject, reason=reason, **observation)
            if value is None:
                clear_value(event.subject, reason=reason, **observation)
            elif event.value is None:
                trial.record(event.subject, value, **observation)
            else:
                trial.correct(event.subject, value, reason=reason, **observation)

    state = "missing" if reverts_to_missing else "pending again"
    if len(events) > 1:
        description = f"This reverts {len(events)} entries on {last_event.subject}, which are then {state}."
        return UndoPlan(description, revert_outcomes)
    if last_event.previous is not None:
        previous_text = (format_time if last_event.follow_up else format_exact)(last_event.previous)
        return UndoPlan(f"This restores {label} to {previous_text}.", revert_outcomes)
    if last_event.follow_up and last_event.value is not None:
        description = f"This retracts {format_time(last_event.value)}, and restores any earlier follow-up of {label}."
        return UndoPlan(description, revert_outcomes, "New value")
    if last_event.value is None:
        return UndoPlan(f"This marks {label} {state}.", revert_outcomes)
    description = (
        f"This retracts {format_exact(last_event.value)}, and {label} is {state}. "
        "If only the value is wrong, give the correct one."
    )
    return UndoPlan(description, revert_outcomes, "New value")
