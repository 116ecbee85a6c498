"""The event registry. Each stored event type is registered here once, and everything else looks it up."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import Any

from tsna_sdk.domain.commands import Context, check_written_at_home, is_site_history
from tsna_sdk.domain.setup import Setup
from tsna_sdk.domain.state import State
from tsna_sdk.domain.subject_aggregate import Change, SubjectAggregate
from tsna_sdk.model.allocation_events import MembersListed, SubjectAllocated
from tsna_sdk.model.derived_events import (
    ArmsDropped,
    EnrollmentContinued,
    EnrollmentStopped,
    PilotClosed,
    RecommendationIssued,
)
from tsna_sdk.model.design_amendments import DesignAmended
from tsna_sdk.model.errors import InvalidInput, UnknownSubject, WrongStage
from tsna_sdk.model.events import Event
from tsna_sdk.model.formatting import quote_text
from tsna_sdk.model.outcome_events import OutcomeCorrected, OutcomeMissing, OutcomeRecorded, OutcomeReopened
from tsna_sdk.model.sites import ArmRevealed, SiteIssued, SiteMerged, SiteOpened, SiteWrittenOff, SubjectsListed
from tsna_sdk.model.trial_events import ComparisonViewed, ExperimentCreated, NoteAdded
lazy from tsna_sdk.domain import (
    adverse_events,
    allocation_dates,
    amendments,
    annotations,
    baselines,
    blinding,
    budget,
    censoring,
    derived_events,
    design_amendments,
    enrollment,
    measurement_dates,
    observations,
    planned_analyses,
    redaction,
    screening,
    sites,
    stages,
    totals,
)
lazy from tsna_sdk.model.amendments import (
    BudgetChanged,
    EnrollmentEnded,
    SubjectAmended,
    SubjectExcluded,
    SubjectReadmitted,
    SubjectVoided,
    SubjectWithdrawn,
)
lazy from tsna_sdk.model.baseline_events import BaselinesRecorded
lazy from tsna_sdk.model.blinding import BlindingEnded
lazy from tsna_sdk.model.description import StudyDescribed
lazy from tsna_sdk.model.follow_up_events import (
    AdverseEventAcknowledged,
    AdverseEventCorrected,
    AdverseEventRecorded,
    AdverseEventRetracted,
    AllocationDated,
    MeasurementDated,
)
lazy from tsna_sdk.model.interim_events import InterimAnalysisRun
lazy from tsna_sdk.model.merge_events import EventSkipped, LogRebased


class MergeCategory(Enum):
    """How a merge treats an event from a copy or a site."""

    ALLOCATION = auto()
    """Its draw must be the one that the seed gives here."""
    MEMBERS = auto()
    """Only the members that are not listed here are appended."""
    OUTCOME = auto()
    """It is reconciled with the local value."""
    AMENDMENT = auto()
    """It voids, amends or withdraws a subject, and may conflict with a local amendment."""
    BASELINES = auto()
    """Each value is compared with the local one."""
    DESIGN = auto()
    """Each declaration is compared with the local one."""
    SCREENING = auto()
    """It concerns an id that has no subject."""
    PLAN = auto()
    """It changes the sample size, and may conflict with a local change."""
    ANNOTATION = auto()
    """It cannot conflict, and is appended as it is."""
    VIEW = auto()
    """It is appended if it precedes the local finish."""
    DERIVED = auto()
    """It is never copied: the rules derive it again from the merged data."""
    STRUCTURE = auto()
    """It creates the trial or manages a site, and is never merged."""


class SubjectScope(Enum):
    """The aggregate that a validator and a reducer get for an event that names a subject."""

    SUBJECT = auto()
    """The subject, with its primary outcome and any outcome that the event names."""
    ALL_OUTCOMES = auto()
    """The subject, with every outcome."""
    NEW_ID = auto()
    """None, since the id must not have a subject yet."""


@dataclass(frozen=True, slots=True)
class EventType[E: Event]:
    """The registration of one event class."""

    event_class: type[E]
    label: str
    """A short name for listings."""
    merge_category: MergeCategory
    merge_counter: str | None = None
    """The field of `Merge` that counts it, if any."""
    scope: SubjectScope = SubjectScope.SUBJECT
    is_home_only: bool = False
    """Whether a site may not write it."""
    validate: Callable[[E, Context, Any], None] | None = None
    """Takes the event, the context and the aggregate, and raises a TsnaError if an invariant would break."""
    reduce: Callable[[Setup, State, E, Any], Change | None] | None = None
    """Updates the state and the aggregate in place. If None, the event is only added to its subject's history."""
    redact: Callable[[E, redaction.Erasures], Event] | None = None
    """Returns the event as a listing may show it, if erasing its `personal_fields` is not enough."""

    @property
    def name(self) -> str:
        """The stored name, which is the default of the class's `type` field."""
        return str(self.event_class.model_fields["type"].default)


def _reject_creation(event: ExperimentCreated, context: Context, aggregate: object) -> None:
    raise WrongStage("A trial is created only by its first event.")


# By stored name. Each is a function, so that a command imports only the modules of the event types that it meets.
REGISTRATIONS: dict[str, Callable[[], EventType[Any]]] = {
    "experiment_created": lambda: EventType(
        ExperimentCreated, "Trial created", MergeCategory.STRUCTURE, validate=_reject_creation
    ),
    "subject_allocated": lambda: EventType(
        SubjectAllocated,
        "Allocation",
        MergeCategory.ALLOCATION,
        merge_counter="allocations",
        scope=SubjectScope.NEW_ID,
        validate=enrollment.validate_allocation,
        reduce=enrollment.apply_allocation,
        redact=redaction.redact_allocation,
    ),
    "members_listed": lambda: EventType(
        MembersListed,
        "Members listed",
        MergeCategory.MEMBERS,
        validate=enrollment.validate_member_list,
        reduce=enrollment.apply_members,
    ),
    "outcome_recorded": lambda: EventType(
        OutcomeRecorded,
        "Outcome",
        MergeCategory.OUTCOME,
        merge_counter="outcomes",
        validate=observations.validate_outcome,
        reduce=observations.apply_outcome,
        redact=redaction.redact_outcome,
    ),
    "outcome_corrected": lambda: EventType(
        OutcomeCorrected,
        "Correction",
        MergeCategory.OUTCOME,
        merge_counter="corrections",
        validate=observations.validate_outcome,
        reduce=observations.apply_outcome,
        redact=redaction.redact_outcome,
    ),
    "outcome_missing": lambda: EventType(
        OutcomeMissing,
        "Missing outcome",
        MergeCategory.OUTCOME,
        merge_counter="missing",
        validate=observations.validate_outcome,
        reduce=observations.apply_outcome,
        redact=redaction.redact_outcome,
    ),
    "outcome_reopened": lambda: EventType(
        OutcomeReopened,
        "Outcome reopened",
        MergeCategory.OUTCOME,
        merge_counter="corrections",
        validate=observations.validate_outcome,
        reduce=observations.apply_outcome,
        redact=redaction.redact_outcome,
    ),
    "subject_voided": lambda: EventType(
        SubjectVoided,
        "Void",
        MergeCategory.AMENDMENT,
        merge_counter="amendments",
        scope=SubjectScope.ALL_OUTCOMES,
        validate=amendments.validate_void,
        reduce=amendments.apply_void,
    ),
    "subject_amended": lambda: EventType(
        SubjectAmended,
        "Amendment",
        MergeCategory.AMENDMENT,
        merge_counter="amendments",
        validate=amendments.validate_amendment,
        reduce=amendments.apply_amendment,
    ),
    "subject_withdrawn": lambda: EventType(
        SubjectWithdrawn,
        "Withdrawal",
        MergeCategory.AMENDMENT,
        merge_counter="withdrawals",
        scope=SubjectScope.ALL_OUTCOMES,
        validate=amendments.validate_withdrawal,
        reduce=amendments.apply_withdrawal,
    ),
    "baselines_recorded": lambda: EventType(
        BaselinesRecorded,
        "Baselines",
        MergeCategory.BASELINES,
        merge_counter="amendments",
        validate=baselines.validate_recording,
        reduce=baselines.apply_recording,
        redact=baselines.redact_recording,
    ),
    "design_amended": lambda: EventType(
        DesignAmended,
        "Design amended",
        MergeCategory.DESIGN,
        merge_counter="amendments",
        validate=design_amendments.validate_amendment,
        reduce=design_amendments.apply_amendment,
    ),
    "subject_excluded": lambda: EventType(
        SubjectExcluded,
        "Exclusion",
        MergeCategory.SCREENING,
        merge_counter="amendments",
        scope=SubjectScope.NEW_ID,
        validate=screening.validate_exclusion,
        reduce=screening.apply_screening,
    ),
    "subject_readmitted": lambda: EventType(
        SubjectReadmitted,
        "Readmission",
        MergeCategory.SCREENING,
        merge_counter="amendments",
        scope=SubjectScope.NEW_ID,
        validate=screening.validate_readmission,
        reduce=screening.apply_screening,
    ),
    "budget_changed": lambda: EventType(
        BudgetChanged,
        "Budget changed",
        MergeCategory.PLAN,
        merge_counter="amendments",
        is_home_only=True,
        validate=budget.validate_budget_change,
        reduce=budget.apply_plan_change,
    ),
    "enrollment_ended": lambda: EventType(
        EnrollmentEnded,
        "Enrollment closed",
        MergeCategory.PLAN,
        merge_counter="amendments",
        is_home_only=True,
        validate=budget.validate_closure,
        reduce=budget.apply_plan_change,
    ),
    "note_added": lambda: EventType(
        NoteAdded,
        "Note",
        MergeCategory.ANNOTATION,
        merge_counter="notes",
        validate=annotations.validate_note,
        redact=redaction.redact_note,
    ),
    "allocation_dated": lambda: EventType(
        AllocationDated,
        "Date allocated",
        MergeCategory.ANNOTATION,
        validate=allocation_dates.validate_date,
        reduce=allocation_dates.apply_date,
    ),
    "measurement_dated": lambda: EventType(
        MeasurementDated,
        "Date measured",
        MergeCategory.ANNOTATION,
        validate=measurement_dates.validate_date,
        redact=measurement_dates.redact_date,
    ),
    "adverse_event_recorded": lambda: EventType(
        AdverseEventRecorded,
        "Adverse event",
        MergeCategory.ANNOTATION,
        merge_counter="adverse_events",
        validate=adverse_events.validate_recording,
        reduce=adverse_events.apply_entry,
    ),
    "adverse_event_corrected": lambda: EventType(
        AdverseEventCorrected,
        "Adverse event corrected",
        MergeCategory.ANNOTATION,
        merge_counter="adverse_events",
        validate=adverse_events.validate_change,
        reduce=adverse_events.apply_entry,
    ),
    "adverse_event_retracted": lambda: EventType(
        AdverseEventRetracted,
        "Adverse event retracted",
        MergeCategory.ANNOTATION,
        merge_counter="adverse_events",
        validate=adverse_events.validate_change,
        reduce=adverse_events.apply_entry,
    ),
    "adverse_event_acknowledged": lambda: EventType(
        AdverseEventAcknowledged,
        "Acknowledgment",
        MergeCategory.ANNOTATION,
        validate=adverse_events.validate_change,
        reduce=adverse_events.apply_entry,
    ),
    "study_described": lambda: EventType(
        StudyDescribed,
        "Description",
        MergeCategory.ANNOTATION,
        merge_counter="notes",
        is_home_only=True,
        validate=annotations.validate_description,
    ),
    "arm_revealed": lambda: EventType(
        ArmRevealed,
        "Unblinding",
        MergeCategory.ANNOTATION,
        merge_counter="unblindings",
        validate=annotations.validate_unblinding,
    ),
    "blinding_ended": lambda: EventType(
        BlindingEnded,
        "Trial unblinded",
        MergeCategory.ANNOTATION,
        merge_counter="unblindings",
        is_home_only=True,
        validate=blinding.validate_end,
        reduce=blinding.apply_end,
    ),
    "comparison_viewed": lambda: EventType(
        ComparisonViewed, "Interim view", MergeCategory.VIEW, is_home_only=True, reduce=annotations.apply_view
    ),
    "pilot_closed": lambda: EventType(
        PilotClosed,
        "Pilot closed",
        MergeCategory.DERIVED,
        is_home_only=True,
        validate=derived_events.validate_pilot_closure,
        reduce=derived_events.apply_pilot_closure,
        redact=redaction.redact_pilot_result,
    ),
    "enrollment_continued": lambda: EventType(
        EnrollmentContinued,
        "Interim analysis",
        MergeCategory.DERIVED,
        is_home_only=True,
        validate=derived_events.validate_look,
        reduce=derived_events.apply_look,
    ),
    "arms_dropped": lambda: EventType(
        ArmsDropped,
        "Arms dropped",
        MergeCategory.DERIVED,
        is_home_only=True,
        validate=derived_events.validate_look,
        reduce=derived_events.apply_look,
    ),
    "enrollment_stopped": lambda: EventType(
        EnrollmentStopped,
        "Early stop",
        MergeCategory.DERIVED,
        is_home_only=True,
        validate=derived_events.validate_look,
        reduce=derived_events.apply_look,
    ),
    "interim_analysis_run": lambda: EventType(
        InterimAnalysisRun,
        "Planned analysis",
        MergeCategory.ANNOTATION,
        merge_counter="notes",
        is_home_only=True,
        validate=planned_analyses.validate_analysis,
        reduce=planned_analyses.apply_analysis,
        redact=planned_analyses.redact_analysis,
    ),
    "recommendation_issued": lambda: EventType(
        RecommendationIssued,
        "Recommendation",
        MergeCategory.DERIVED,
        is_home_only=True,
        validate=derived_events.validate_recommendation,
        reduce=derived_events.apply_recommendation,
        redact=redaction.redact_recommendation,
    ),
    "site_issued": lambda: EventType(
        SiteIssued,
        "Site issued",
        MergeCategory.STRUCTURE,
        is_home_only=True,
        validate=sites.validate_issue,
        reduce=sites.apply_issue,
    ),
    "site_opened": lambda: EventType(
        SiteOpened,
        "Site opened",
        MergeCategory.STRUCTURE,
        validate=sites.validate_opening,
        reduce=sites.apply_opening,
        redact=redaction.redact_site_opening,
    ),
    "subjects_listed": lambda: EventType(
        SubjectsListed,
        "Subjects listed",
        MergeCategory.STRUCTURE,
        validate=sites.validate_listing,
        reduce=sites.apply_listing,
    ),
    "site_merged": lambda: EventType(
        SiteMerged,
        "Site merged",
        MergeCategory.STRUCTURE,
        is_home_only=True,
        validate=sites.validate_merge,
        reduce=sites.apply_merge,
    ),
    "event_skipped": lambda: EventType(EventSkipped, "Skipped by a merge", MergeCategory.ANNOTATION, is_home_only=True),
    "log_rebased": lambda: EventType(LogRebased, "Log rebased", MergeCategory.ANNOTATION, is_home_only=True),
    "site_written_off": lambda: EventType(
        SiteWrittenOff,
        "Site written off",
        MergeCategory.STRUCTURE,
        is_home_only=True,
        validate=sites.validate_write_off,
        reduce=sites.apply_write_off,
    ),
}


@cache
def _build_event_type(registration: Callable[[], EventType[Any]]) -> EventType[Any]:
    return registration()


class _EventTypes(Mapping[str, EventType[Any]]):
    """The event types by stored name. Each is built from `REGISTRATIONS` on first use."""

    def __getitem__(self, name: str) -> EventType[Any]:
        return _build_event_type(REGISTRATIONS[name])

    def __contains__(self, name: object) -> bool:
        return name in REGISTRATIONS

    def __iter__(self) -> Iterator[str]:
        return iter(REGISTRATIONS)

    def __len__(self) -> int:
        return len(REGISTRATIONS)


EVENT_TYPES = _EventTypes()


def validate_event(event: Event, context: Context, aggregate: SubjectAggregate | None = None) -> None:
    """Raise a TsnaError unless `event` may follow the log so far. Every write and every replay calls this."""
    event_type = EVENT_TYPES[event.type]
    if event_type.is_home_only or event.site != context.state.local_site:
        _validate_site(event, context, event_type.is_home_only)
    if aggregate is None and event_type.scope is not SubjectScope.NEW_ID and event.subject_id is not None:
        raise UnknownSubject(f"No subject {quote_text(event.subject_id)} has been allocated.")
    if event_type.validate:
        event_type.validate(event, context, aggregate)


def _validate_site(event: Event, context: Context, is_home_only: bool) -> None:
    """Check that `event.site` could have written the event, and that the event can be in this file."""
    state = context.state
    if is_home_only:
        stages.check_at_home(state)
        check_written_at_home(event)
    elif state.local_site:
        if event.site is not None or not is_site_history(event, context):
            raise InvalidInput(f"site must be {quote_text(state.local_site)}, got {quote_text(event.site)}.")
    elif event.site not in state.sites or not (event.merged_from or enrollment.is_recorded_allocation(event)):
        raise InvalidInput(f"site must be None, or a site that is being merged, got {quote_text(event.site)}.")


def apply_event(setup: Setup, state: State, event: Event, aggregate: SubjectAggregate | None = None) -> Change | None:
    """Apply a validated `event` to `state` and `aggregate`, and return what the store must update.

    Both are changed in place, since copying them for each event would double the cost of a roster.
    """
    reduce = EVENT_TYPES[event.type].reduce
    if reduce is None:
        return Change(aggregate.subject) if aggregate else None
    if state.cached_results and state.cached_results.sequence < event.sequence:
        state.cached_results = None
    if aggregate is None:
        return reduce(setup, state, event, aggregate)
    subject_before = aggregate.subject
    if subject_before.position > state.viewed_through or state.recommendation:
        change = reduce(setup, state, event, aggregate)
    else:
        # Any event type may make an outcome missing after an interim view, and the analysis must allow for that.
        missing_before, observed_before = (
            totals.count_missing(state, aggregate),
            censoring.count_observed(state, aggregate),
        )
        change = reduce(setup, state, event, aggregate)
        totals.update_missing_after_view(state, aggregate, missing_before)
        if event.type in ("outcome_missing", "subject_withdrawn") and setup.design.primary_model.is_censorable:
            censoring.add_lost_after_view(state, aggregate, observed_before)
    if change and change.is_amendment:
        enrollment.update_policy_state(setup, state, subject_before, aggregate.subject)
    return change


def redact_event(event: Event, erasures: redaction.Erasures) -> Event:
    """Return `event` as a listing may show it."""
    redact = EVENT_TYPES[event.type].redact
    return redact(event, erasures) if redact else event


def get_event_label(event: Event) -> str:
    """Get the short name of an event's type, as the console's log shows it.

    Args:
        event: Any event from a trial's log.

    Returns:
        The label, in sentence case.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> get_event_label(next(trial.events()))
        'Trial created'
    """
    return EVENT_TYPES[event.type].label if event.type in EVENT_TYPES else "Withheld"
