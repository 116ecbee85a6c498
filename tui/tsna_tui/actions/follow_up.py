"""Actions that record and review adverse events, and that export the lists of follow-up."""

from pathlib import Path
from typing import Any

import tsna_sdk
from tsna_sdk import AdverseEvent, Experiment
from tsna_sdk.model.visits import get_local_date
from tsna_tui.actions import ActionResult, create_path_result


def record_adverse_event(trial: Experiment, subject: str, **fields: Any) -> ActionResult[AdverseEvent]:
    record = trial.record_adverse_event(subject, **fields)
    return ActionResult(record, f"Recorded {record}.{_format_advice(trial, record)}")


def correct_adverse_event(
    trial: Experiment, subject: str, number: int | None, reason: str, **fields: Any
) -> ActionResult[AdverseEvent]:
    record = trial.correct_adverse_event(subject, number, reason=reason, **fields)
    return ActionResult(record, f"Corrected {record}.{_format_advice(trial, record)}")


def retract_adverse_event(
    trial: Experiment, subject: str, number: int | None, reason: str
) -> ActionResult[AdverseEvent]:
    record = trial.retract_adverse_event(subject, number, reason=reason)
    return ActionResult(record, f"{record}. It stays in the log, and does not count.")


def acknowledge_adverse_event(trial: Experiment, subject: str, number: int | None) -> ActionResult[AdverseEvent]:
    record = trial.acknowledge_adverse_event(subject, number)
    return ActionResult(record, f"Acknowledged {record}.")


def _format_advice(trial: Experiment, record: AdverseEvent) -> str:
    """Return the sentences that follow the confirmation of an entry."""
    sentences = []
    subject = trial.subject(record.subject)
    if record.is_erased:
        sentences.append("A withdrawal erased this subject's data, so the event is counted without its details.")
    if record.date and record.date < get_local_date(subject.allocated_at) and subject.stage != "recorded":
        sentences.append(f"Its onset is before the allocation on {get_local_date(subject.allocated_at)}: check it.")
    if record.needs_acknowledgment and trial.site:
        sentences.append("Report it to the coordinator now: home sees it only when this file is merged.")
    return "".join(f" {sentence}" for sentence in sentences)


def export_adverse_events(trial: Experiment, path: Path, overwrite: bool) -> ActionResult[Path]:
    tsna_sdk.tables.export_adverse_events(trial, path, overwrite=overwrite)
    return create_path_result(path)


def export_due_outcomes(trial: Experiment, path: Path, overwrite: bool, **filters: Any) -> ActionResult[Path]:
    tsna_sdk.tables.export_due_outcomes(trial, path, overwrite=overwrite, **filters)
    return create_path_result(path)
