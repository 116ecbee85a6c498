"""Checks that a time to event has been followed up well enough for a planned interim analysis."""

from datetime import UTC, datetime, timedelta

from tsna_sdk.application.reader import TrialReader
from tsna_sdk.model.errors import WrongStage
from tsna_sdk.model.formatting import format_count, format_list

MAX_DAYS_WITHOUT_TIME = 7


def check_follow_up_recorded(reader: TrialReader) -> None:
    """Raise WrongStage if an analysis is due, and a subject has been pending with no time for over a week.

    Events are recorded as they happen, so omitting the subjects who have no time would overstate each arm's risk.
    """
    design, progress = reader.design, reader.get_status().monitoring
    if not (design.primary.horizon_days and progress and progress.is_due):
        return
    cutoff = datetime.now(UTC) - timedelta(days=MAX_DAYS_WITHOUT_TIME)
    subjects = (row for row in reader.iter_subjects("pending") if datetime.fromisoformat(row.allocated_at) < cutoff)
    subject_ids = [
        record.subject.subject
        for record in reader.iter_records(subjects)
        if any(primary.state == "pending" and primary.value is None for primary, *_ in record.entries.values())
    ]
    if subject_ids:
        raise WrongStage(
            f"{design.primary.name} lacks a time for "
            f"{format_count(len(subject_ids), 'cluster' if design.clustered else 'subject')} allocated over "
            f"{MAX_DAYS_WITHOUT_TIME} days ago: {format_list(subject_ids, 5)}. Omitting them would bias the interim "
            "analysis. Record their days with no event so far, as in 30+, or mark those who are lost as missing."
        )
