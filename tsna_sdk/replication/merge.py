"""The merge loop. It appends the new events of a copy or a site file, each with its original id, time and operator."""

from collections import Counter
from collections.abc import Hashable
from functools import partial
from typing import Any

from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.domain import amendments, observations
from tsna_sdk.domain.amendments import VoidSubject, WithdrawSubject
from tsna_sdk.domain.reconciliation import Action, LocalOutcome, RemoteChange, reconcile_amendment, reconcile_outcome
from tsna_sdk.domain.registry import EVENT_TYPES, MergeCategory
from tsna_sdk.domain.screening import ExcludeSubject, ReadmitSubject
from tsna_sdk.model import baselines
from tsna_sdk.model.allocation_events import MembersListed, SubjectAllocated
from tsna_sdk.model.amendments import Screening, SubjectAmended, SubjectAmendment, SubjectExcluded, SubjectVoided
from tsna_sdk.model.errors import (
    DuplicateSubject,
    FileError,
    MergeRefused,
    OutcomeConflict,
    SubjectOut,
    TsnaError,
)
from tsna_sdk.model.events import Event
from tsna_sdk.model.follow_up_events import MeasurementDated
from tsna_sdk.model.formatting import format_observation_label, quote_text
from tsna_sdk.model.ids import get_member_key, match_key
from tsna_sdk.model.job_results import Merge, Problem
from tsna_sdk.model.merge_events import EventSkipped
from tsna_sdk.model.outcome_events import OutcomeEvent, OutcomeMissing, OutcomeReopened
from tsna_sdk.model.subjects import INACTIVE_STATES, Reading, Subject
from tsna_sdk.replication.baseline_checks import BaselineChecker
from tsna_sdk.replication.merge_source import Conflict, MergeSource, MissingSubjectError
from tsna_sdk.replication.skipped_events import log_skipped_events
from tsna_sdk.replication.variable_merge import merge_baselines, merge_design_amendment


class Merger:
    """Applies the same rules to the events of any source. Each `_merge_*` method returns whether it appended."""

    def __init__(self, unit: UnitOfWork, source: MergeSource) -> None:
        self._unit, self._source = unit, source
        self._counts: Counter[str] = Counter()
        self._left_out: list[str] = []
        self._conflicts: dict[Hashable, Conflict] = {}
        self._baseline_checker = BaselineChecker(unit, source)

    def merge_events(self) -> Merge:
        """Merge each new event of the source, and return the counts and conflicts."""
        skipped_events = []
        for event in self._source.iter_new_events():
            if isinstance(event, EventSkipped) or not self._merge_event(event):
                skipped_events.append(event)
                continue
            self._baseline_checker.add_event(event)
            if counter := EVENT_TYPES[event.type].merge_counter:
                self._counts[counter] += 1
        conflicts = [conflict for conflict in self._conflicts.values() if not self._is_erased(conflict)]
        conflict_ids = {conflict.event.id for conflict in conflicts}
        log_skipped_events(self._unit, self._source, [*self._source.omitted_events, *skipped_events], conflict_ids)
        problems = [*self._source.complete_merge(conflicts), *self._baseline_checker.iter_problems()]
        self._source.mark_late_outcomes_missing()
        if self._counts["allocations"] and self._unit.state.funds and (status := self._unit.get_status()).overspent:
            problems.append(Problem((), None, str(status.spending)))
        fields = {**self._counts, "left_out": list(dict.fromkeys(self._left_out)), "conflicts": problems}
        return Merge.model_validate(fields)

    def _merge_event(self, event: Event) -> bool:
        """Merge an event or record its conflict. Either replaces an earlier conflict on the same value."""
        if isinstance(event, SubjectAllocated):
            return self._source.merge_allocation(event)
        remote_id = None if isinstance(event, Screening) else event.subject_id
        try:
            subject = self._source.resolve_subject(remote_id) if remote_id else None
        except MissingSubjectError:
            self._source.skip_orphaned_event(event)
            return False
        if self._conflicts:
            self._conflicts.pop(_get_conflict_key(event, subject), None)
        try:
            return self._dispatch_event(event, subject)
        except MergeRefused, FileError:
            raise
        except SubjectOut:
            return False
        except TsnaError as error:
            conflict = Conflict(event, subject.position if subject else None, error.with_traceback(None))
            self._conflicts[_get_conflict_key(event, subject)] = conflict
            return False

    def _dispatch_event(self, event: Any, subject: Subject | None) -> bool:
        """Call the handler for the merge category that the registry gives the type of `event`."""
        match EVENT_TYPES[event.type].merge_category:
            case MergeCategory.OUTCOME if subject:
                return self._merge_outcome(event, subject)
            case MergeCategory.AMENDMENT if subject:
                return self._merge_amendment(event, subject)
            case MergeCategory.MEMBERS if subject:
                return self._merge_members(event, subject)
            case MergeCategory.BASELINES if subject:
                return merge_baselines(self._unit, self._source, event, subject)
            case MergeCategory.DESIGN if event.site is None:
                return merge_design_amendment(self._unit, self._source, event)
            case MergeCategory.SCREENING:
                return self._merge_screening(event)
            case MergeCategory.ANNOTATION if subject and isinstance(event, MeasurementDated):
                return self._merge_date(event, subject)
            case MergeCategory.ANNOTATION if subject:
                self._source.append_event(event, self._unit.load_aggregate(subject), subject=subject.subject)
            case MergeCategory.ANNOTATION:
                self._source.append_event(event)
            case _:
                return self._source.merge_trial_event(event)
        return True

    def _merge_outcome(self, event: OutcomeEvent, subject: Subject) -> bool:
        """Append `event` if `reconcile_outcome` applies it, and raise if it conflicts."""
        unit, source = self._unit, self._source
        aggregate = unit.load_aggregate(subject, event.outcome)
        reading = Reading(subject.subject, event.value, outcome=event.outcome, member=event.member)
        entry = aggregate.get_entry(event.outcome, event.member)
        read_history = partial(unit.read_outcome_events, aggregate, reading)
        model = unit.setup.outcomes.get(event.outcome, unit.design.primary).model
        local = LocalOutcome(subject.subject, entry, aggregate.is_inactive(entry), read_history, model)
        incoming = RemoteChange(
            event, source.file_name, partial(source.read_outcome_events, event), source.issue_sequence
        )
        action, error = reconcile_outcome(local, incoming)
        if action is Action.SKIP_INACTIVE and event.value is not None:
            self._left_out.append(format_observation_label(subject.subject, event.member))
        if action not in (Action.APPLY, Action.CONFLICT):
            return False
        if aggregate.members and not aggregate.accepts_value(event.outcome, event.member, event.value):
            raise OutcomeConflict(
                f"{quote_text(subject.subject)} has members here, and is missing as a whole in {source.file_name}. "
                "Mark it missing if that is right."
            )
        if error:
            raise error
        # A member that is not on the local list is a conflict, as it is in an import.
        observations.resolve_entry(aggregate, reading)
        if isinstance(event, OutcomeReopened) and not unit.state.can_be_pending(event.outcome):
            # A finished trial has no pending primary outcomes, so a retracted value becomes missing.
            if event.previous is None:
                return False
            event = OutcomeMissing(**event.model_dump(exclude={"type", "source"}))
        source.append_event(event, aggregate, subject=subject.subject)
        return True

    def _merge_date(self, event: MeasurementDated, subject: Subject) -> bool:
        """Append `event` for those of its outcomes whose dated value this file has."""
        names = tuple(name for name in event.outcomes if self._has_dated_value(event, subject, name))
        if names:
            aggregate = self._unit.load_aggregate(subject)
            self._source.append_event(event, aggregate, subject=subject.subject, outcomes=names)
        return bool(names)

    def _has_dated_value(self, event: MeasurementDated, subject: Subject, name: str) -> bool:
        """Return whether the remote value of the outcome `name`, when `event` dated it, was merged or is equal here."""
        unit = self._unit
        outcome = None if name == unit.design.primary.name else name
        reading = Reading(event.subject, None, outcome=outcome, member=event.member)
        changes = [change for change in self._source.read_outcome_events(reading) if change.sequence < event.sequence]
        if not changes:
            return False
        aggregate, dated = unit.load_aggregate(subject, outcome), changes[-1]
        if aggregate.get_entry(outcome, event.member).value == dated.value:
            return True
        return any(change.id == dated.id for change in unit.read_outcome_events(aggregate, reading))

    def _merge_amendment(self, event: SubjectAmendment, subject: Subject) -> bool:
        """Merge an amendment, or repeat a void or a withdrawal as a local command."""
        if isinstance(event, SubjectAmended):
            return self._merge_amended_fields(event, subject)
        unit, last_sequence = self._unit, self._unit.transaction.last_sequence
        with unit.use_metadata_of(event, self._source.get_source_name(event)):
            if isinstance(event, SubjectVoided):
                unit.execute(VoidSubject(subject.subject, event.reason))
            else:
                unit.execute(WithdrawSubject(subject.subject, event.member, event.keep_data, event.reason))
        return unit.transaction.last_sequence > last_sequence

    def _merge_amended_fields(self, event: SubjectAmended, subject: Subject) -> bool:
        """Append the id and the baselines of `event` that no local amendment supersedes."""
        unit, source = self._unit, self._source
        local_history = unit.read_history(subject)
        if subject.state == "void" or amendments.is_erased(local_history):
            return False
        changes = reconcile_amendment(event, local_history, source.read_history(event.subject))
        new_id = None
        if event.new_id and None in changes and event.new_id != subject.subject:
            new_id = source.claim_id(event.new_id, subject)
        values = {name: value for name, value in changes.items() if name is not None}
        if not new_id and not values:
            return False
        stored_values = baselines.unpack_baseline(unit.design.baselines, subject.baseline)
        source.append_event(
            event,
            unit.load_aggregate(subject),
            subject=subject.subject,
            new_id=new_id,
            shared_id=None,
            baselines=values,
            previous={name: stored_values.get(name) for name in values},
        )
        return True

    def _merge_members(self, event: MembersListed, subject: Subject) -> bool:
        """List the members of `event` that are not listed here."""
        aggregate = self._unit.load_aggregate(subject)
        members = aggregate.filter_unlisted(event.members)
        if not members or not aggregate.members or subject.state in INACTIVE_STATES:
            return False
        self._source.append_event(event, aggregate, subject=subject.subject, members=members)
        return True

    def _merge_screening(self, event: Screening) -> bool:
        """Exclude or readmit an id. Raise if the remote file excludes an active subject."""
        unit, is_exclusion = self._unit, isinstance(event, SubjectExcluded)
        if subject := unit.find_subject(event.subject):
            if is_exclusion and subject.state not in INACTIVE_STATES:
                raise DuplicateSubject(
                    f"{quote_text(subject.subject)} is allocated here. Void or withdraw it here, or readmit it there."
                )
            return False
        if unit.is_excluded(event.subject) == is_exclusion:
            return False
        with unit.use_metadata_of(event, self._source.get_source_name(event)):
            unit.execute((ExcludeSubject if is_exclusion else ReadmitSubject)(event.subject, event.reason))
        return True

    def _is_erased(self, conflict: Conflict) -> bool:
        """Return whether a later withdrawal erased the values that the conflict would show."""
        event, position, _ = conflict
        if position is None or not isinstance(event, OutcomeEvent | SubjectAmended):
            return False
        history = self._unit.read_history(self._source.get_local_subject(position))
        return amendments.is_erased(history, event.member if isinstance(event, OutcomeEvent) else None)


def _get_conflict_key(event: Event, subject: Subject | None) -> Hashable:
    """Return a key that is equal for two events if the later one supersedes the earlier."""
    if subject and isinstance(event, OutcomeEvent):
        return subject.position, event.outcome, get_member_key(event.member)
    if subject and isinstance(event, SubjectAmended):
        return subject.position, bool(event.new_id), frozenset(event.baselines)
    if isinstance(event, Screening):
        return "screening", match_key(event.subject)
    return event.id
