"""The counts of the CONSORT flow diagram."""

from collections import Counter
from dataclasses import dataclass

from tsna_sdk.application.reader import TrialReader
from tsna_sdk.model.amendments import SubjectExcluded
from tsna_sdk.model.analysis import OutcomeSummary
from tsna_sdk.model.formatting import format_count
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.results import ArmStatus
from tsna_sdk.report.deviations import FLOW_REMARK_KINDS, RECORDED_ARMS, Deviations
from tsna_sdk.report.flow_diagram import Box, FlowDiagram
from tsna_sdk.report.reasons import ReasonFilter


@dataclass(frozen=True)
class ArmFlow:
    """One arm's counts. `withdrawn` have no outcome, and `withdrawn_with_data` are among the observed."""

    void: int
    withdrawn: int
    missing: int
    pending: int
    observed: int
    withdrawn_with_data: int

    @property
    def randomized(self) -> int:
        return self.void + self.withdrawn + self.missing + self.pending + self.observed


@dataclass(frozen=True)
class Flow:
    excluded: int
    exclusion_reasons: list[tuple[str, int]]
    arms: dict[str, ArmFlow]
    boxes: dict[str, list[Box]]
    """By arm, its branch of the diagram."""

    @property
    def randomized(self) -> int:
        return sum(arm.randomized for arm in self.arms.values())

    @property
    def screened(self) -> int:
        return self.randomized + self.excluded

    def build_diagram(self) -> FlowDiagram:
        screening = [Box("Screened", f"n = {self.screened:,}"), Box("Excluded", f"n = {self.excluded:,}")]
        root = Box("Randomized", f"n = {self.randomized:,}")
        return FlowDiagram("Participant flow.", screening if self.excluded else [], root, list(self.boxes.values()))


def build_flow(
    reader: TrialReader, deviations: Deviations, primary: OutcomeSummary | None, reason_filter: ReasonFilter
) -> Flow:
    """Count each arm's subjects. `primary` is the primary outcome's fit, if the arms are compared."""
    status = reader.get_status()
    withdrawn = reader.iter_subjects("withdrawn") if any(arm.withdrawn for arm in status.arms.values()) else ()
    retained_counts = Counter(reader.get_arm(subject) for subject in withdrawn if subject.outcome is not None)
    arms, censored_counts = {}, _count_early_censoring(reader)
    for arm, counts in status.arms.items():
        lost_count = counts.withdrawn - retained_counts[arm]
        arms[arm] = ArmFlow(
            counts.void, lost_count, counts.missing - lost_count, counts.pending, counts.observed, retained_counts[arm]
        )
    boxes = {arm: _build_boxes(status.arms[arm], arms, arm, deviations, primary, censored_counts[arm]) for arm in arms}
    exclusion_reasons = _count_exclusion_reasons(reader) if status.excluded else Counter()
    return Flow(status.excluded, reason_filter.list_most_common(exclusion_reasons), arms, boxes)


def _build_boxes(
    arm_status: ArmStatus,
    arms: dict[str, ArmFlow],
    arm: str,
    deviations: Deviations,
    primary: OutcomeSummary | None,
    censored_count: int,
) -> list[Box]:
    """Return one arm's branch. The void and withdrawn boxes appear only if some arm has such subjects."""
    counts, members = arms[arm], arm_status.members
    dropped = ", then dropped" if arm_status.dropped else ""
    member_remark = (
        f"with {format_count(members.observed + members.missing + members.pending, 'member')}" if members else ""
    )
    recorded_count = deviations.counts.get(RECORDED_ARMS, Counter())[arm]
    remarks = [member_remark, f"{recorded_count:,} allocated elsewhere" if recorded_count else ""]
    title = f"Allocated to {arm}" if len(arms) > 1 else "Allocated, with the arms pooled"
    boxes = [Box(title, f"n = {counts.randomized:,}{dropped}", "; ".join(filter(None, remarks)))]
    if any(other.void for other in arms.values()):
        boxes.append(Box("Allocated in error", f"void: n = {counts.void:,}"))
    if any(other.withdrawn for other in arms.values()):
        boxes.append(Box("Withdrew", f"n = {counts.withdrawn:,}", "without an outcome"))
    pending = f"; pending: n = {counts.pending:,}" if counts.pending else ""
    member_remark = f"{format_count(members.missing, 'member')} missing" if members else ""
    if censored_count:
        member_remark = "; ".join(filter(None, [member_remark, f"{censored_count:,} censored before the horizon"]))
    boxes.append(Box("Follow-up", f"missing: n = {counts.missing:,}{pending}", member_remark))
    unit_count, member_count = counts.observed, members.observed if members else 0
    if primary:
        result = primary.result
        unit_count, member_count = (result.cluster_counts or result.counts)[arm], result.counts[arm]
    remarks = [f"with {format_count(member_count, 'member')}"] if members else []
    if primary and primary.uncompared_counts[arm]:
        remarks.append(f"{primary.uncompared_counts[arm]:,} not compared: no other arm in the block")
    if counts.withdrawn_with_data:
        remarks.append(f"{counts.withdrawn_with_data:,} of them withdrew, with their data retained")
    remarks += [
        f"{kind.lower()}: {by_arm[arm]:,}"
        for kind, by_arm in deviations.counts.items()
        if kind in FLOW_REMARK_KINDS and by_arm[arm]
    ]
    return [*boxes, Box("Analyzed" if primary else "Observed", f"n = {unit_count:,}", "; ".join(remarks))]


def _count_early_censoring(reader: TrialReader) -> Counter[str]:
    """Count by arm the subjects or members whose follow-up ended before the horizon, with no event."""
    model = reader.design.primary_model
    return Counter(
        reader.get_arm(record.subject)
        for record in (reader.iter_records() if model.is_censorable else ())
        for primary, *_ in record.entries.values()
        if primary.state != "pending" and model.is_provisional(primary.value)
    )


def _count_exclusion_reasons(reader: TrialReader) -> Counter[str]:
    """Count the reasons for the exclusions that have not been lifted."""
    events = reader.iter_events(["subject_excluded", "subject_readmitted"])
    latest = {match_key(event.subject_id or ""): event for event in events}
    return Counter(event.reason for event in latest.values() if isinstance(event, SubjectExcluded))
