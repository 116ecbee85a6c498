"""The dated decisions and protocol changes of a trial. No entry names a subject or an operator."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from tsna_sdk.application.reader import TrialReader
from tsna_sdk.model.amendments import BudgetChanged, EventWithheld
from tsna_sdk.model.blinding import EventBlinded
from tsna_sdk.model.derived_events import ArmsDropped, EnrollmentContinued, EnrollmentStopped, LookEvent, PilotClosed
from tsna_sdk.model.description import StudyDescribed
from tsna_sdk.model.design_amendments import DesignAmended
from tsna_sdk.model.events import Event, format_timestamp
from tsna_sdk.model.formatting import format_split, join_words
from tsna_sdk.model.interim_events import InterimAnalysisRun
from tsna_sdk.model.money import format_money
from tsna_sdk.model.sites import SiteIssued, SiteWrittenOff
from tsna_sdk.model.trial_events import ExperimentCreated
from tsna_sdk.report.design_amendments import describe_amendment
from tsna_sdk.report.interim_methods import describe_analysis
from tsna_sdk.report.reasons import ReasonFilter

_FIXED_SUMMARIES = {
    "comparison_viewed": "An operator viewed the interim comparison.",
    "arm_revealed": "A subject was unblinded.",
    "blinding_ended": "The whole trial was unblinded.",
    "enrollment_ended": "Enrollment was closed by hand.",
}
_TYPES = [*_FIXED_SUMMARIES, "experiment_created", "study_described", "pilot_closed", "enrollment_continued"]
_TYPES += ["arms_dropped", "enrollment_stopped", "budget_changed", "site_issued", "site_written_off"]
_TYPES += ["recommendation_issued", "design_amended", "interim_analysis_run"]


@dataclass(frozen=True)
class TimelineEntry:
    """`allocated` counts the allocations until then, and `repeat_count` the identical events of that day."""

    date: str
    allocated: int
    type: str
    summary: str
    reason: str | None = None
    repeat_count: int = 1

    @property
    def is_protocol_change(self) -> bool:
        """Whether it amended the locked design, or changed another part of the protocol after enrollment began."""
        is_change = self.type in ("study_described", "budget_changed", "enrollment_ended")
        return self.type == "design_amended" or (is_change and self.allocated > 0)


def build_timeline(reader: TrialReader, reason_filter: ReasonFilter) -> list[TimelineEntry]:
    """List the entries by timestamp, and not in log order, since a site's allocations are merged later."""
    allocations = reader.list_allocation_times()
    for subject in reader.get_subjects_at(reader.list_dated_positions()):
        allocations[subject.position - 1] = subject.allocated_at, allocations[subject.position - 1][1]
    allocations.sort()
    keyed_entries: list[tuple[tuple[str, int], TimelineEntry]] = []
    if allocations:
        first, last = allocations[0], allocations[-1]
        latest = "last" if reader.get_status().stage in ("follow_up", "finished") else "latest"
        keyed_entries.append((first, TimelineEntry(first[0][:10], 1, "first", "The first subject was allocated.")))
        keyed_entries.append(
            (last, TimelineEntry(last[0][:10], len(allocations), "last", f"The {latest} subject was allocated."))
        )
    has_finished = False
    for event in list(reader.iter_events(_TYPES)):
        event_type = event.withheld if isinstance(event, EventWithheld) else event.type
        sort_key = format_timestamp(event.time), event.sequence
        reason = getattr(event, "reason", None)
        if event_type == "recommendation_issued":
            reason = None if has_finished else reader.get_finish_reason()
            summary: str | None = _describe_result(is_reissue=has_finished, is_by_hand=bool(reason))
            has_finished = True
        else:
            summary = _describe_event(reader, event)
        # An unblinding's reason is about one person's health.
        is_private = event_type == "arm_revealed" and not reason_filter.details
        allocated_count = bisect_left(allocations, sort_key)
        # Before enrollment, describing the study is not a change to it.
        if summary and (allocated_count or event_type != "study_described"):
            reason = reason if reason and not is_private and reason_filter.can_quote(reason) else None
            keyed_entries.append(
                (
                    sort_key,
                    TimelineEntry(sort_key[0][:10], allocated_count, event_type, summary, reason),
                )
            )
    repeats = Counter(entry for _, entry in sorted(keyed_entries, key=lambda pair: pair[0]))
    return [replace(entry, repeat_count=count) for entry, count in repeats.items()]


def _format_shares(shares: Mapping[str, float]) -> str:
    return join_words(f"{arm} {share:.0%}" for arm, share in shares.items() if share)


def _describe_result(is_reissue: bool, is_by_hand: bool) -> str:
    if is_reissue:
        return "The result was issued again, after a change to the data."
    return "The trial was finished by hand." if is_by_hand else "The trial finished, with no outcome pending."


def _describe_event(reader: TrialReader, event: Event) -> str | None:
    """Return one sentence for `event`, or None if the timeline omits it."""
    analysis = f"The interim analysis at {event.information:.0%}" if isinstance(event, LookEvent) else ""
    match event:
        case ExperimentCreated():
            split = format_split(reader.design.first_shares)
            return f"The design was locked. Subjects are initially allocated {split}."
        case StudyDescribed():
            return f"The description's {event.what_changed} changed."
        case PilotClosed() if event.adapts:
            action = "was recomputed" if event.recomputed else "was closed by hand" if event.reason else "closed"
            return f"The pilot {action}. Shares: {_format_shares(event.shares)}."
        case EventBlinded():
            return "The pilot closed." if event.withheld == "pilot_closed" else "An interim analysis was run."
        case InterimAnalysisRun():
            return describe_analysis(reader, event)
        case EnrollmentContinued():
            return f"{analysis} changed nothing."
        case ArmsDropped():
            return f"{analysis} dropped {join_words(event.arms)}. Shares: {_format_shares(event.shares)}."
        case EnrollmentStopped():
            return f"{analysis} stopped enrollment."
        case DesignAmended():
            return describe_amendment(reader, event)
        case BudgetChanged() if event.funds != event.previous_funds:
            previous, funds = (format_money(amount or 0) for amount in (event.previous_funds, event.funds))
            return f"The funds were changed from {previous} to {funds}."
        case BudgetChanged():
            return f"The sample size was changed from {event.previous:,} to {event.budget:,}."
        case SiteIssued() if event.issue == 1:
            return f"The site {event.name} was issued its first file."
        case SiteWrittenOff():
            return f"The file of the site {event.name} was written off."
    return _FIXED_SUMMARIES.get(event.type)
