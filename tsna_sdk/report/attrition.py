"""Counts of missing outcomes, by reason and by cluster member."""

from collections import Counter
from dataclasses import dataclass

from tsna_sdk.application.reader import TrialReader
from tsna_sdk.model.ids import get_member_key
from tsna_sdk.model.outcome_events import OutcomeMissing
from tsna_sdk.report.reasons import ReasonFilter


@dataclass
class MemberCounts:
    """One arm's members, as the averaged tables listed them."""

    clusters: int = 0
    measured: int = 0
    lost: int = 0


def count_missing_reasons(reader: TrialReader, reason_filter: ReasonFilter) -> list[tuple[str, int]]:
    """Count the reasons for the primary outcomes that are missing now, or whose follow-up ended early."""
    events = [
        event
        for event in reader.iter_events(["outcome_missing"])
        if isinstance(event, OutcomeMissing) and event.outcome is None
    ]
    positions = reader.get_logged_positions([event.subject for event in events])
    latest_reasons = {
        (position, get_member_key(event.member)): event.reason
        for position, event in zip(positions, events, strict=True)
    }
    reasons: Counter[str] = Counter()
    for record in reader.iter_records(reader.get_subjects_at(list(dict.fromkeys(positions)))):
        for member, (primary, *_) in record.entries.items():
            is_censored_early = primary.state == "observed" and reader.design.primary_model.is_provisional(
                primary.value
            )
            key = record.subject.position, get_member_key(member)
            if primary.state == "missing" or (is_censored_early and key in latest_reasons):
                reasons[latest_reasons[key]] += 1
    return reason_filter.list_most_common(reasons)


def count_averaged_members(reader: TrialReader) -> dict[str, MemberCounts]:
    """Count by arm the members behind outcomes that were imported as averages. The result is empty if none were."""
    counts_by_position = reader.count_averaged_members()
    counts = {arm: MemberCounts() for arm in reader.arms} if counts_by_position else {}
    for cluster in reader.get_subjects_at(list(counts_by_position)):
        measured, lost = counts_by_position[cluster.position]
        if cluster.state in ("void", "pending"):
            continue
        if cluster.outcome is None:
            measured, lost = 0, measured + lost
        arm_counts = counts[reader.get_arm(cluster)]
        arm_counts.clusters += 1
        arm_counts.measured += measured
        arm_counts.lost += lost
    return counts
