"""Protocol deviations and corrections: the events that an operator caused, and not the design's rules."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from tsna_sdk.application.reader import TrialReader
from tsna_sdk.model.allocation_events import SubjectAllocated
from tsna_sdk.model.amendments import EventWithheld, SubjectAmended, SubjectWithdrawn
from tsna_sdk.model.baseline_events import BaselinesRecorded
from tsna_sdk.model.blinding import EventBlinded
from tsna_sdk.model.derived_events import PilotClosed
from tsna_sdk.model.design_amendments import DesignAmended
from tsna_sdk.model.events import Event
from tsna_sdk.model.outcome_events import OutcomeMissing, OutcomeRecorded
from tsna_sdk.model.results import Status
from tsna_sdk.model.sites import ArmRevealed
from tsna_sdk.report.blinding import is_early_unblinding
from tsna_sdk.report.design_amendments import is_after_view

# The deviations that an event's type alone identifies.
_KINDS = {
    "outcome_corrected": "Outcomes corrected",
    "outcome_reopened": "Outcomes marked pending again",
    "note_added": "Notes",
    "comparison_viewed": "Unplanned views of the comparison",
    "subject_voided": "Allocations voided",
    "subject_readmitted": "Exclusions lifted",
    "arm_revealed": "Subjects unblinded",
    "site_written_off": "Site files written off",
    "budget_changed": "Sample size or funds changed",
    "enrollment_ended": "Enrollment closed by hand",
}
_TYPES = [*_KINDS, "outcome_missing", "subject_amended", "subject_withdrawn", "pilot_closed", "recommendation_issued"]
_TYPES += ["design_amended", "baselines_recorded", "blinding_ended"]
RECORDED_ARMS, LATE_BASELINES = "Arms given elsewhere", "Baselines entered after allocation"
_IDS, _BASELINES, _OUTCOMES_WITHDRAWN = "Ids amended", "Baselines amended", "Outcomes withdrawn"
# Keyed by (is_member, keep_data).
_WITHDRAWALS = {
    (False, False): "Subjects withdrawn, with their data erased",
    (False, True): "Subjects withdrawn, with their data retained",
    (True, False): "Members withdrawn, with their data erased",
    (True, True): "Members withdrawn, with their data retained",
}
# Ordinary attrition, which is reported with the flow and is not a deviation.
_ATTRITION_KINDS = set(_WITHDRAWALS.values())
# The amendments that the flow diagram lists under an arm's last box.
FLOW_REMARK_KINDS = {_IDS, _BASELINES, _OUTCOMES_WITHDRAWN, _KINDS["outcome_corrected"], _KINDS["arm_revealed"]}
FLOW_REMARK_KINDS |= {_WITHDRAWALS[True, False], _WITHDRAWALS[True, True]}


@dataclass(frozen=True)
class Deviations:
    counts: dict[str, Counter[str | None]]
    """By kind, then by the arm of the subject concerned, or None for the trial as a whole."""
    events: list[Event]
    """All of them, with their ids and any values that are not withdrawn."""

    @property
    def reported_counts(self) -> dict[str, Counter[str | None]]:
        """The counts without attrition."""
        return {kind: counts for kind, counts in self.counts.items() if kind not in _ATTRITION_KINDS}

    @property
    def withdrawal_counts(self) -> dict[str, int]:
        return {kind: counts.total() for kind, counts in self.counts.items() if kind in _ATTRITION_KINDS}

    @property
    def has_withdrawn_values(self) -> bool:
        return bool(self.counts.keys() & {_OUTCOMES_WITHDRAWN, _WITHDRAWALS[False, False], _WITHDRAWALS[True, False]})


def collect_deviations(reader: TrialReader) -> Deviations:
    """Count the deviations by kind and arm, and list their events in log order."""
    classified_events = sorted(_iter_classified_events(reader), key=lambda pair: pair[0].sequence)
    counts: dict[str, Counter[str | None]] = {}
    for event, kind in classified_events:
        subject_id = None if event.type == "subject_readmitted" else event.subject_id
        arm = reader.get_arm(reader.resolve_logged_id(subject_id)) if subject_id else None
        counts.setdefault(kind, Counter())[arm] += 1
    events = list({event.sequence: event for event, _ in classified_events}.values())
    return Deviations(counts, events)


def _is_enrollment_incomplete(status: Status) -> bool:
    """Return whether slots were left open. Otherwise, finishing by hand only marks the pending outcomes missing."""
    return status.allocated < status.budget and not status.stopped_early and not status.closed_by_hand


def _iter_classified_events(reader: TrialReader) -> Iterator[tuple[Event, str]]:
    """Yield each deviation with its kind. An event is yielded once for each kind that it has."""
    first_withdrawals: dict[tuple[int, str | None, str | None], int] = {}
    has_finished, unblinded = False, set[int]()
    status = reader.get_status()
    event_types = [*_TYPES, "subject_allocated"] if status.recorded else _TYPES
    for event in list(reader.iter_events(event_types)):
        event_type = event.withheld if isinstance(event, EventWithheld) else event.type
        match event:
            case SubjectAmended():
                if event.new_id and not event.shared_id:
                    yield event, _IDS
                # A withdrawal hides the amended baselines.
                if event.baselines or not (event.new_id or event.shared_id):
                    yield event, _BASELINES
            case SubjectAllocated() if event.stage == "recorded":
                yield event, RECORDED_ARMS
            case DesignAmended():
                timing = "after a" if is_after_view(reader, event) else "before any"
                yield event, f"Design amended {timing} view of the results"
            case BaselinesRecorded() if event.previous or event.reason:
                yield event, _BASELINES if event.previous else LATE_BASELINES
            case SubjectWithdrawn() if not event.repeat:
                yield event, _WITHDRAWALS[bool(event.member), event.keep_data]
            case OutcomeMissing() if event.previous is not None:
                position = reader.resolve_logged_id(event.subject).position
                first_withdrawals.setdefault((position, event.outcome, event.member), event.sequence)
                yield event, _OUTCOMES_WITHDRAWN
            case PilotClosed() if event.reason or event.recomputed:
                yield event, "Pilot closed by hand" if event.reason else "Allocation shares recomputed"
            case EventBlinded() if event.reason and event_type == "pilot_closed":
                yield event, "Pilot closed by hand"
            case _ if is_early_unblinding(reader, event):
                yield event, "Trial unblinded before the finish"
            case _ if event_type == "recommendation_issued":
                if not has_finished and reader.get_finish_reason() and _is_enrollment_incomplete(status):
                    yield event, "Trial finished before its planned sample size"
                has_finished = True
            case ArmRevealed():
                if (position := reader.resolve_logged_id(event.subject).position) not in unblinded:
                    unblinded.add(position)
                    yield event, _KINDS[event.type]
            case _ if event_type in _KINDS:
                yield event, _KINDS[event_type]
    for subject in reader.get_subjects_at([position for position, _, _ in first_withdrawals]):
        for event in reader.get_history(subject):
            if isinstance(event, OutcomeRecorded):
                withdrawn_at = first_withdrawals.get((subject.position, event.outcome, event.member), event.sequence)
                if event.sequence > withdrawn_at:
                    yield event, "Outcomes recorded after a withdrawal"
