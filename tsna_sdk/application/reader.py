"""The read model of tables, reports and sync."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cached_property
from itertools import batched
from typing import NamedTuple

from tsna_sdk.allocation.policies import WholeRosterPolicy
from tsna_sdk.application.amended_ids import AmendedIds
from tsna_sdk.application.composites import CompositeValues
from tsna_sdk.application.paging import SUBJECT_BATCH_SIZE, iter_pages
from tsna_sdk.application.redaction import EventRedactor
from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.domain import blinding
from tsna_sdk.domain.accumulator import MomentAccumulator
from tsna_sdk.domain.annotations import read_description
from tsna_sdk.domain.explanations import describe_split
from tsna_sdk.domain.subject_aggregate import Entry
from tsna_sdk.model.baselines import Value, resolve_member_baselines, unpack_baseline, unpack_member_baselines
from tsna_sdk.model.censored_records import CensoredObservation
from tsna_sdk.model.censoring import Censored
from tsna_sdk.model.derived_events import RecommendationIssued
from tsna_sdk.model.description import Description
from tsna_sdk.model.design import Design
from tsna_sdk.model.events import Event
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.outcome_models import ValueRange
from tsna_sdk.model.results import POOLED_ARM, Distribution, Status
from tsna_sdk.model.sites import SubjectsListed
from tsna_sdk.model.subjects import (
    INACTIVE_STATES,
    AllocationStage,
    Observation,
    Reading,
    Subject,
    SubjectState,
)
from tsna_sdk.model.trial_events import ExperimentCreated
from tsna_sdk.stats.boundaries import Boundary
from tsna_sdk.store.aggregates import load_aggregates
from tsna_sdk.store.protocol import PAGE_SIZE, iter_events, iter_subjects
lazy from tsna_sdk.analysis import pooled_baselines
lazy from tsna_sdk.application import masking
lazy from tsna_sdk.domain import results
lazy from tsna_sdk.domain.adverse_events import fold_adverse_events
lazy from tsna_sdk.domain.member_data import read_trial_data
lazy from tsna_sdk.model.adverse_events import AdverseEvent
lazy from tsna_sdk.model.analysis import Analysis


class SubjectRecord(NamedTuple):
    """A subject with its baselines and outcomes. Every table of subjects is a projection of these records."""

    subject: Subject
    baselines: dict[str, Value]
    """By name, without those that were not measured."""
    entries: dict[str | None, list[Entry]]
    """By member id, an entry for each of `Design.outcomes`. The only key is None if the subject has no members."""


class StoredValue(NamedTuple):
    """The current value of one outcome of one subject or member."""

    value: float | None = None
    imported_from: str | None = None
    """The table that made the last change, if a table did."""
    is_active: bool = False
    """Whether the subject or member is allocated, and neither void nor withdrawn."""


class AllocationProcedure(NamedTuple):
    """The rules of allocation that were fixed, besides the design, when the trial was created."""

    seed_by_hand: bool
    splits_whole_rosters: bool
    boundary: Boundary


class PilotSummary(NamedTuple):
    """The shares that the pilot set, and the outcome counts and SDs by arm that they came from."""

    w_hat: float
    pi_hat: float
    sds: dict[str, float | None]
    observed: dict[str, int]
    closed_by_hand: bool
    explanation: str


class GroupSummary(NamedTuple):
    """The subject counts of one arm in one stage, and the moments of its primary outcome."""

    allocated: int
    observed: int
    missing: int
    pending: int
    mean: float | None
    sd: float | None
    variance: float | None


class TrialReader:
    """A consistent view of a trial, valid within one transaction.

    No method returns a withdrawn value, a site's unused slots or the seed. A withdrawal deletes the values from the
    derived tables, and every event passes through `redactor`. While `is_blinded`, no method returns an arm or a figure
    by arm, so a table that is built from `arms` and `get_arm` has one pooled group.
    """

    def __init__(self, unit: UnitOfWork, redactor: EventRedactor) -> None:
        self.design = unit.design
        self.is_blinded = blinding.is_blinded(unit.design, unit.state)
        self._unit = unit
        self._transaction = unit.transaction
        self._state = unit.state
        self._redactor = redactor

    # Blinding

    def pool_arms(self) -> TrialReader:
        """Return a reader of the same home file that pools the arms, as a blinded trial's does."""
        self.check_at_home()
        reader = TrialReader(self._unit, self._redactor)
        reader.is_blinded = True
        return reader

    @property
    def arms(self) -> tuple[str, ...]:
        """The names of the groups that a table by arm has."""
        return (POOLED_ARM,) if self.is_blinded else self.design.arms

    def get_arm(self, subject: Subject) -> str:
        """Return the one of `arms` that a subject at home counts under."""
        return POOLED_ARM if self.is_blinded else str(subject.arm)

    def check_arms_visible(self) -> None:
        """Raise HomeOnly in a site's file, and TrialBlinded if this reader hides the arms."""
        self.check_at_home()
        if self.is_blinded:
            raise blinding.build_blinded_error()

    def check_may_allocate(self) -> None:
        """Raise TrialBlinded if this is a blinded home file."""
        blinding.check_may_allocate(self.design, self._state)

    def _mask[T](self, result: T) -> T:
        return masking.mask_result(result, self.design, self._state) if self.is_blinded else result

    # The trial

    @property
    def original_design(self) -> Design:
        """The design as it was locked, without amendments."""
        return self._unit.setup.original_design

    @property
    def added_baselines(self) -> list[str]:
        """The names of the baselines that amendments added to the design."""
        return [name for name in self.design.baselines if name not in self._unit.setup.original_design.baselines]

    @property
    def has_sites(self) -> bool:
        return bool(self._state.sites)

    @property
    def is_sealed_site(self) -> bool:
        return bool(self._unit.setup.site and self._unit.setup.site.sealed)

    @property
    def last_position(self) -> int:
        """The number of allocations, including void ones."""
        return self._state.last_position

    @property
    def event_count(self) -> int:
        return self._transaction.last_sequence

    @property
    def fingerprint(self) -> str:
        return self._transaction.head.fingerprint

    @property
    def interim_view_count(self) -> int:
        return self._state.view_count

    @property
    def finished_at(self) -> datetime | None:
        return self._state.finished_at

    @property
    def procedure(self) -> AllocationProcedure:
        setup = self._unit.setup
        return AllocationProcedure(setup.seed_by_hand, isinstance(setup.policy, WholeRosterPolicy), setup.boundary)

    def check_at_home(self) -> None:
        """Raise HomeOnly if this is a site's file."""
        self._unit.check_at_home()

    def get_status(self) -> Status:
        return self._mask(self._unit.get_status())

    def get_description(self) -> Description:
        return read_description(self._unit)

    def get_pilot_summary(self) -> PilotSummary | None:
        """Return the result of the pilot, or None if it has not closed or the arms are hidden."""
        split = self._state.split
        if split is None or self.is_blinded:
            return None
        # The stored explanation may quote a value that has since been withdrawn.
        explanation = describe_split(self.design, split.sds, split.w_hat, split.shares)
        return PilotSummary(split.w_hat, split.pi_hat, split.sds, split.observed, split.closed_by_hand, explanation)

    def summarize_stage(self, stage: AllocationStage) -> dict[str, GroupSummary]:
        """Return a summary of the subjects of each of `arms` in `stage`."""
        accumulators = self._state.accumulators[stage]
        if self.is_blinded:
            accumulators = {POOLED_ARM: sum(accumulators.values(), MomentAccumulator())}
        summaries = {
            arm: GroupSummary._make(getattr(moments, field) for field in GroupSummary._fields)
            for arm, moments in accumulators.items()
        }
        if self.design.primary_model.is_censorable:
            return {arm: summary._replace(mean=None, sd=None, variance=None) for arm, summary in summaries.items()}
        return summaries

    def summarize_baselines(self) -> list[pooled_baselines.BaselineSummary]:
        """Return a summary of each baseline over all arms together."""
        self.check_at_home()
        return pooled_baselines.summarize_baselines(read_trial_data(self.design, self._state, self._transaction))

    def build_analysis(self, permutations: int = 0) -> Analysis:
        """Return the analysis of the current data, and log no view."""
        self.check_arms_visible()
        return results.load_analysis(self._unit.setup, self._state, self._transaction, permutations)()

    def compute_distribution(self, bin_count: int) -> Distribution | None:
        """Return each arm's histogram of the primary outcome, or None if no value sets its range."""
        self.check_arms_visible()

        def read_range() -> ValueRange | None:
            value_range = self._transaction.get_outcome_range()
            return value_range[:2] if value_range else None

        bins = self.design.primary_model.get_unit_model(self.design.clustered).choose_bins(bin_count, read_range)
        # An index is stored before it is standardized.
        if bins is None or self.design.primary.aggregate == "index":
            return None
        low, high, bin_count = bins
        counts = {arm: [0] * bin_count for arm in self.design.arms}
        for arm, index, count in self._transaction.compute_histogram(low, (high - low) / bin_count or 1, bin_count):
            counts[arm][index] = count
        return Distribution(low, high, counts)

    def get_bookmarks(self, kind: str) -> dict[str, str]:
        """Return the records of `kind` that are stored outside the log, by name."""
        return self._transaction.get_bookmarks(kind)

    # Subjects

    def get_subject(self, subject_id: str) -> Subject:
        """Return the subject of an id that a user gave. Raise UnknownSubject if it is unknown or ambiguous."""
        return self._mask(self._unit.resolve_subject(subject_id))

    def find_subject(self, subject_id: str) -> Subject | None:
        """Return the subject that has or had `subject_id`, if there is one."""
        return self._mask(self._unit.find_subject(subject_id))

    def find_subjects(self, keys: Sequence[str]) -> Iterator[tuple[str, Subject]]:
        """Yield each of the match keys `keys` that a subject has or had, with that subject."""
        for page in iter_pages(keys):
            yield from self._mask(self._transaction.find_subjects(page)).items()

    def get_positions(self, keys: Sequence[str]) -> list[int]:
        """Return the position for each of the match keys `keys`, or 0 if no subject has or had it."""
        return self._transaction.get_positions(keys)

    def list_new_keys(self, keys: Sequence[str]) -> list[str]:
        """Return those of the match keys `keys` that are not allocated, excluded or shared between sites."""
        marks = self._unit.get_marks(keys)
        positions = self.get_positions(keys)
        return [key for key, position in zip(keys, positions, strict=True) if not position and key not in marks]

    def contains_id(self, keys: Sequence[str]) -> bool:
        """Return whether any of the match keys `keys` belongs to a subject, a member or an excluded candidate."""
        if self._transaction.find_subjects(keys) or self._transaction.get_marks(keys):
            return True
        return self.design.clustered and self._transaction.has_member(keys)

    def iter_allocated_ids(self) -> Iterator[str]:
        """Yield the id that each subject was allocated under."""
        return self._transaction.iter_allocated_ids()

    def get_subjects_at(self, positions: Sequence[int]) -> list[Subject]:
        """Return the subjects at `positions`."""
        pages = map(self._transaction.get_subjects_at, iter_pages(positions))
        return [subject for page in pages for subject in self._mask(page)]

    def is_inactive(self, subject_id: str) -> bool:
        """Return whether `subject_id` is void, withdrawn or excluded."""
        if not (self._state.void_counts or self._state.withdrawn_counts or self._state.excluded_count):
            return False
        subject = self.find_subject(subject_id)
        return subject.state in INACTIVE_STATES if subject else self._unit.is_excluded(subject_id)

    def iter_subjects(self, state: SubjectState | None = None) -> Iterator[Subject]:
        """Yield the subjects in allocation order, or only those in `state`."""
        subjects = iter_subjects(self._transaction, state)
        return map(masking.mask_arm, subjects) if self.is_blinded else subjects

    def iter_baselines(self) -> Iterator[tuple[Subject, dict[str, Value]]]:
        """Yield the first two fields of each `SubjectRecord`, without the cost of reading the outcomes."""
        baseline_names = self.design.baselines
        return ((subject, unpack_baseline(baseline_names, subject.baseline)) for subject in self.iter_subjects())

    def iter_records(self, subjects: Iterable[Subject] | None = None) -> Iterator[SubjectRecord]:
        """Yield a record for each of `subjects`, by default for every subject."""
        baseline_names = self.design.baselines
        secondary_names = [outcome.name for outcome in self.design.other_outcomes]
        outcome_names, composites = [None, *secondary_names], CompositeValues(self._unit)
        for page in batched(self.iter_subjects() if subjects is None else subjects, SUBJECT_BATCH_SIZE, strict=False):
            for aggregate in load_aggregates(self._transaction, self.design, page, secondary_names):
                composites.add_entries(aggregate)
                entries = {
                    member: [aggregate.get_entry(name, member) for name in outcome_names]
                    for member in aggregate.list_members() or [None]
                }
                subject = aggregate.subject
                yield SubjectRecord(subject, unpack_baseline(baseline_names, subject.baseline), entries)

    def get_member_baselines(self, record: SubjectRecord) -> dict[str | None, dict[str, Value]]:
        """Return the baselines for each key of `record.entries`: a member's own, and those of its whole cluster."""
        if None in record.entries:
            return {None: record.baselines}
        names = self.design.baselines
        own_values = {
            member: unpack_member_baselines(names, entries[0].baselines) for member, entries in record.entries.items()
        }
        return resolve_member_baselines(self._unit.setup.baseline_schema.per_member_names, record.baselines, own_values)

    def iter_observations(self, subjects: Iterable[Subject] | None = None) -> Iterator[tuple[Subject, Observation]]:
        """Yield each outcome of each of `subjects` or, in a clustered trial, of each of their members."""
        models = [(outcome.name, outcome.model) for outcome in self.design.outcomes]
        is_clustered = self.design.clustered
        for subject, _, entries_by_member in self.iter_records(subjects):
            for member, entries in entries_by_member.items():
                if is_clustered and member is None:
                    continue
                for (name, model), entry in zip(models, entries, strict=True):
                    value = entry.value and model.decode_value(entry.value)
                    observation_class = CensoredObservation if isinstance(value, Censored) else Observation
                    yield (
                        subject,
                        observation_class(subject.subject, member, name, entry.state, value, entry.recorded_at),
                    )

    def get_stored_value(self, subject_id: str, outcome: str | None, member: str | None) -> StoredValue:
        """Return a subject's or member's value of `outcome`, where None is the primary outcome."""
        subject = self.find_subject(subject_id)
        if subject is None:
            return StoredValue()
        aggregate = self._unit.load_aggregate(subject, outcome)
        entry = aggregate.get_entry(outcome, member)
        changes = self._unit.read_outcome_events(aggregate, Reading(subject_id, None, outcome=outcome, member=member))
        return StoredValue(
            entry.value, changes[-1].imported_from if changes else None, not aggregate.is_inactive(entry)
        )

    def sample_baselines(self) -> dict[str, list[Value]]:
        """Return each baseline's values among the latest subjects, as a reference for judging new values."""
        names = self.design.baselines
        values_by_name: dict[str, list[Value]] = {name: [] for name in names}
        if names:
            for subject in self._transaction.read_subjects(max(self.last_position - PAGE_SIZE, 0)):
                for name, value in unpack_baseline(names, subject.baseline).items():
                    values_by_name[name].append(value)
        return values_by_name

    # The log

    def iter_events(self, event_types: Sequence[str] | None = None) -> Iterator[Event]:
        """Yield the redacted events in order, or only those stored under one of `event_types`."""
        if event_types is None:
            return self._redact(iter_events(self._transaction))
        return self._redact(stored.decode() for stored in self._transaction.read_events_of_types(event_types))

    def get_creation_event(self) -> ExperimentCreated:
        event = self._get_event(1)
        assert isinstance(event, ExperimentCreated)
        return event

    def get_last_event(self) -> Event:
        return self._get_event(self.event_count)

    def get_finish_reason(self) -> str | None:
        """Return the reason if the trial was finished by hand. A withdrawal hides the event that holds it."""
        for stored in list(self._transaction.read_events_of_types(["recommendation_issued"]))[:1]:
            if isinstance(event := stored.decode(), RecommendationIssued):
                return event.reason
        return None

    def list_allocation_times(self) -> list[tuple[str, int]]:
        """Return the timestamp and sequence number of each allocation, without decoding the events."""
        rows = self._transaction.read_events_of_types(["subject_allocated"])
        return [(stored.time, stored.sequence) for stored in rows]

    def list_dated_positions(self) -> list[int]:
        """Return the position of each subject whose recorded arm has its date of allocation."""
        rows = self._transaction.read_events_of_types(["allocation_dated"])
        return sorted(set(self.get_logged_positions([str(stored.subject) for stored in rows])))

    def list_allocation_ids(self) -> list[str]:
        """Return the id of each subject's allocation event, by position."""
        event_ids: list[str] = []
        for event in self.iter_events(["subject_allocated", "subjects_listed"]):
            event_ids += event.allocation_ids if isinstance(event, SubjectsListed) else [event.id]
        return event_ids

    def count_averaged_members(self) -> dict[int, tuple[int, int]]:
        """Return by position how many members were measured and lost, where a primary outcome is an imported mean."""
        counts = {}
        for stored in list(self._transaction.read_events_with_fields(["averaged", "members_lost"])):
            fields = stored.fields()
            member_counts = fields.get("averaged") or 0, fields.get("members_lost") or 0
            if any(member_counts) and not fields.get("outcome"):
                counts[self.resolve_logged_id(stored.subject or "").position] = member_counts
        return counts

    def get_history(self, subject: Subject) -> list[Event]:
        """Return the redacted events of `subject`, oldest first."""
        return list(self._redact(self._unit.read_history(subject)))

    def list_adverse_events(self, subject_id: str | None = None) -> list[AdverseEvent]:
        """Return the redacted adverse events of `subject_id` or else of all subjects, including retracted ones."""
        if subject_id is None:
            rows = self._transaction.read_events_of_types(["adverse_event_recorded"])
            subjects = self.get_subjects_at(sorted(set(self.get_logged_positions([str(row.subject) for row in rows]))))
        else:
            subjects = [self.get_subject(subject_id)]
        return [
            record
            for subject in subjects
            for record in fold_adverse_events(subject, self.get_history(subject), self._state)
        ]

    def resolve_logged_id(self, subject_id: str) -> Subject:
        """Return the subject that an event names as `subject_id`, whatever its id is now."""
        return self._mask(self._unit.get_subject(self._amended_ids.resolve_id(subject_id)))

    def get_logged_positions(self, subject_ids: Sequence[str]) -> list[int]:
        """Return the position of the subject that an event names as each of `subject_ids`."""
        keys = [match_key(self._amended_ids.resolve_id(subject_id)) for subject_id in subject_ids]
        return [position for page in iter_pages(keys) for position in self.get_positions(page)]

    def get_id_keys(self, subject: Subject) -> set[str]:
        """Return the match keys of the current and former ids of `subject`."""
        return self._amended_ids.get_keys(subject.subject)

    def has_imported_events(self, source: str) -> bool:
        """Return whether any event was imported from the table named `source`."""
        return bool(list(self._transaction.read_imported_events(source)))

    def list_imported_ids(self, source: str) -> list[str]:
        """Return the ids, as logged, of the subjects that were allocated from the table named `source`."""
        rows = self._transaction.read_imported_events(source)
        return [stored.subject or "" for stored in rows if stored.type == "subject_allocated"]

    def iter_imported_observations(self, source: str) -> Iterator[tuple[str, str | None, str | None]]:
        """Yield the subject id as logged, the outcome and the member of each value imported from `source`."""
        for stored in self._transaction.read_imported_events(source):
            fields = stored.fields()
            if "value" in fields:
                yield stored.subject or "", fields.get("outcome"), fields.get("member")

    @cached_property
    def _amended_ids(self) -> AmendedIds:
        self._redactor.update(self._transaction)
        return self._redactor.amended_ids

    def _get_event(self, sequence: int) -> Event:
        (stored,) = self._transaction.read_events(sequence - 1, limit=1)
        return next(self._redact([stored.decode()]))

    def _redact(self, events: Iterable[Event]) -> Iterator[Event]:
        return self._redactor.redact_events(self._transaction, events, self.is_blinded)
