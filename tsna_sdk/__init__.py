"""Field trials by two-stage Neyman allocation."""

from tsna_sdk.application.restores import UnconfirmedRestoreWarning
from tsna_sdk.domain.registry import get_event_label
from tsna_sdk.experiment import Experiment
from tsna_sdk.model.allocation_events import MembersListed, SubjectAllocated
from tsna_sdk.model.baselines import TypedBaselines
from tsna_sdk.model.censoring import Censored
from tsna_sdk.model.covariate import Covariate
from tsna_sdk.model.derived_events import (
    ArmsDropped,
    EnrollmentContinued,
    EnrollmentStopped,
    PilotClosed,
    RecommendationIssued,
)
from tsna_sdk.model.design import Design
from tsna_sdk.model.design_amendments import DesignAmended
from tsna_sdk.model.errors import (
    AwaitingPilot,
    DuplicateSubject,
    EnrollmentClosed,
    FileError,
    HomeOnly,
    InvalidDesign,
    InvalidInput,
    MergeRefused,
    NotRestored,
    OutcomeConflict,
    SubjectOut,
    SyncError,
    TableError,
    TrialBlinded,
    TrialBusy,
    TrialDamaged,
    TsnaError,
    UnknownSubject,
    WrongStage,
)
from tsna_sdk.model.events import Event
from tsna_sdk.model.ids import printable
from tsna_sdk.model.numbers import parse_number
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.outcome_events import OutcomeCorrected, OutcomeMissing, OutcomeRecorded, OutcomeReopened
from tsna_sdk.model.outliers import looks_like_code
from tsna_sdk.model.recommendation import Comparison, FittedModel, Recommendation, TakeUp
from tsna_sdk.model.remedies import Message, Remedy
from tsna_sdk.model.results import ArmStatus, Checkpoint, ConsumerStatus, Counts, Distribution, Secret, Status
from tsna_sdk.model.sites import (
    ArmRevealed,
    Kit,
    SiteIssued,
    SiteMerged,
    SiteOpened,
    SiteStatus,
    SiteWrittenOff,
    SubjectsListed,
)
from tsna_sdk.model.subjects import Allocation, Candidate, Observation, Subject
from tsna_sdk.model.trial_events import ComparisonViewed, ExperimentCreated, NoteAdded
from tsna_sdk.model.version import __version__ as __version__
from tsna_sdk.store.location import ServerAddress, locate
lazy from tsna_sdk import planning as planning
lazy from tsna_sdk import report as report
lazy from tsna_sdk import sync as sync
lazy from tsna_sdk import tables as tables
lazy from tsna_sdk.model.adverse_events import AdverseEvent
lazy from tsna_sdk.model.amendments import (
    BudgetChanged,
    EnrollmentEnded,
    EventWithheld,
    SubjectAmended,
    SubjectExcluded,
    SubjectReadmitted,
    SubjectVoided,
    SubjectWithdrawn,
)
lazy from tsna_sdk.model.analysis import Analysis, Estimate
lazy from tsna_sdk.model.baseline_events import BaselinesRecorded
lazy from tsna_sdk.model.blinding import BlindingEnded, EventBlinded
lazy from tsna_sdk.model.description import Description, StudyDescribed
lazy from tsna_sdk.model.fieldwork import DueCounts, DueVisit, Enrollment, Fieldwork
lazy from tsna_sdk.model.follow_up_events import (
    AdverseEventAcknowledged,
    AdverseEventCorrected,
    AdverseEventRecorded,
    AdverseEventRetracted,
    AllocationDated,
    MeasurementDated,
)
lazy from tsna_sdk.model.interim_events import InterimAnalysisRun
lazy from tsna_sdk.model.interim_schedule import InterimProgress
lazy from tsna_sdk.model.job_results import Intake, Merge, Problem, Progress, Restoration, Verification
lazy from tsna_sdk.model.merge_events import EventSkipped, LogRebased

__all__ = [
    "AdverseEvent",
    "AdverseEventAcknowledged",
    "AdverseEventCorrected",
    "AdverseEventRecorded",
    "AdverseEventRetracted",
    "Allocation",
    "AllocationDated",
    "Analysis",
    "ArmRevealed",
    "ArmStatus",
    "ArmsDropped",
    "AwaitingPilot",
    "BaselinesRecorded",
    "BlindingEnded",
    "BudgetChanged",
    "Candidate",
    "Censored",
    "Checkpoint",
    "Comparison",
    "ComparisonViewed",
    "ConsumerStatus",
    "Counts",
    "Covariate",
    "Description",
    "Design",
    "DesignAmended",
    "Distribution",
    "DueCounts",
    "DueVisit",
    "DuplicateSubject",
    "Enrollment",
    "EnrollmentClosed",
    "EnrollmentContinued",
    "EnrollmentEnded",
    "EnrollmentStopped",
    "Estimate",
    "Event",
    "EventBlinded",
    "EventSkipped",
    "EventWithheld",
    "Experiment",
    "ExperimentCreated",
    "Fieldwork",
    "FileError",
    "FittedModel",
    "HomeOnly",
    "Intake",
    "InterimAnalysisRun",
    "InterimProgress",
    "InvalidDesign",
    "InvalidInput",
    "Kit",
    "LogRebased",
    "MeasurementDated",
    "MembersListed",
    "Merge",
    "MergeRefused",
    "Message",
    "NotRestored",
    "NoteAdded",
    "Observation",
    "Outcome",
    "OutcomeConflict",
    "OutcomeCorrected",
    "OutcomeMissing",
    "OutcomeRecorded",
    "OutcomeReopened",
    "PilotClosed",
    "Problem",
    "Progress",
    "Recommendation",
    "RecommendationIssued",
    "Remedy",
    "Restoration",
    "Secret",
    "ServerAddress",
    "SiteIssued",
    "SiteMerged",
    "SiteOpened",
    "SiteStatus",
    "SiteWrittenOff",
    "Status",
    "StudyDescribed",
    "Subject",
    "SubjectAllocated",
    "SubjectAmended",
    "SubjectExcluded",
    "SubjectOut",
    "SubjectReadmitted",
    "SubjectVoided",
    "SubjectWithdrawn",
    "SubjectsListed",
    "SyncError",
    "TableError",
    "TakeUp",
    "TrialBlinded",
    "TrialBusy",
    "TrialDamaged",
    "TsnaError",
    "TypedBaselines",
    "UnconfirmedRestoreWarning",
    "UnknownSubject",
    "Verification",
    "WrongStage",
    "get_event_label",
    "locate",
    "looks_like_code",
    "parse_number",
    "printable",
]
