"""The interface between the merge loop and the file that it reads: a copy or a site file."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from tsna_sdk.application.amended_ids import AmendedIds
from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.domain.annotations import AddNote
from tsna_sdk.domain.subject_aggregate import SubjectAggregate
from tsna_sdk.model.allocation_events import SubjectAllocated
from tsna_sdk.model.amendments import SubjectAmended
from tsna_sdk.model.errors import MergeRefused, TsnaError
from tsna_sdk.model.events import Event
from tsna_sdk.model.formatting import quote_text
from tsna_sdk.model.ids import get_member_key, match_key
from tsna_sdk.model.job_results import Problem
from tsna_sdk.model.outcome_events import OutcomeEvent
from tsna_sdk.model.subjects import Reading, Subject
from tsna_sdk.replication.collisions import CollisionResolver
from tsna_sdk.replication.recorded_entries import reconcile_recorded_entry
from tsna_sdk.store.protocol import Transaction

MAX_LISTED_IDS = 100


class MissingSubjectError(Exception):
    """The remote file has a subject that the local one lacks."""


class Conflict(NamedTuple):
    """A remote event that was not merged, the local position of its subject if it has one, and the cause."""

    event: Event
    position: int | None
    error: TsnaError


class MergeSource(ABC):
    """A remote file, as seen from the local unit of work that it is merged into.

    A source selects the new events, maps their subjects to local ones, and checks allocations. What happens to a
    subject's values is decided by the merge loop, in the same way for every source.
    """

    def __init__(self, unit: UnitOfWork, remote: Transaction, file_name: str) -> None:
        self._unit, self._remote, self.file_name = unit, remote, file_name
        # By the key of a remote id. A position, unlike an id, never changes.
        self._local_positions: dict[str, int] = {}
        self._problems: list[Problem] = []
        self.omitted_events: list[Event] = []
        """The remote events that the local log lacks, and that `iter_new_events` has not yielded."""
        self._collisions = CollisionResolver(unit, self._problems)

    @abstractmethod
    def iter_new_events(self) -> Iterator[Event]:
        """Yield the remote events that are to be merged, in order. Each is merged before the next is read."""

    @abstractmethod
    def merge_trial_event(self, event: Event) -> bool:
        """Merge a plan change, a view or a derived event. Return whether it was appended."""

    @abstractmethod
    def complete_merge(self, conflicts: Sequence[Conflict]) -> list[Problem]:
        """Append any closing events, and return `conflicts` as problems, with those that the source found."""

    @abstractmethod
    def _append_allocation(self, event: SubjectAllocated) -> Subject | None:
        """Check the draw and append the allocation. Return None if the local log already has it."""

    @abstractmethod
    def _find_local_position(self, remote_subject: Subject) -> int: ...

    def skip_orphaned_event(self, event: Event) -> None:
        """Skip an event whose subject home lacks or, if the file cannot have such an event, raise."""
        raise build_altered_file_error(self.file_name, f"Home has no subject {quote_text(event.subject_id)}.")

    @property
    def issue_sequence(self) -> int:
        """The local sequence number at which the file was issued, or 0 if it has the whole history before it forked."""
        return 0

    def mark_late_outcomes_missing(self) -> None:
        """Mark the outcomes of merged subjects missing, if the trial has finished without them."""
        if self._unit.state.recommendation:
            self._unit.mark_pending_outcomes_missing("merged after the finish")

    def get_source_name(self, event: Event) -> str:
        """Return the `merged_from` that `event` gets here."""
        return self.file_name

    def claim_id(self, subject_id: str, claimant: Subject) -> str:
        """Return the local id for a subject whose id was amended to `subject_id` in the remote file."""
        return subject_id

    def merge_allocation(self, event: SubjectAllocated) -> bool:
        """Merge an allocation, and return whether it was appended."""
        if subject := self._append_allocation(event):
            self._local_positions[match_key(event.subject)] = subject.position
        return subject is not None

    def resolve_subject(self, remote_id: str) -> Subject:
        """Return the local subject that the remote file calls `remote_id`, even if either file amended that id."""
        key = match_key(remote_id)
        if key not in self._local_positions:
            self._local_positions[key] = self._find_local_position(self._get_remote_subject(remote_id))
        return self.get_local_subject(self._local_positions[key])

    def get_local_subject(self, position: int) -> Subject:
        return self._unit.transaction.get_subjects_at([position])[0]

    def read_history(self, remote_id: str) -> list[Event]:
        """Return a subject's remote events, apart from its secondary outcomes and its members' outcomes."""
        return [stored.decode() for stored in self._remote.read_history(self._get_remote_subject(remote_id))]

    def read_outcome_events(self, reading: Reading | OutcomeEvent) -> list[OutcomeEvent]:
        """Return the remote events of the one value that `reading` names."""
        subject = self._get_remote_subject(reading.subject)
        if reading.outcome is None and reading.member is None:
            history = self._remote.read_history(subject)
        else:
            outcome_name = reading.outcome or self._unit.design.primary.name
            history = self._remote.read_history(subject, [outcome_name], get_member_key(reading.member))
        return [change for stored in history if isinstance(change := stored.decode(), OutcomeEvent)]

    def append_event(
        self, event: Event, aggregate: SubjectAggregate | None = None, **changes: object
    ) -> Subject | None:
        """Append a remote event with `changes` to its fields. It keeps its id, time and operator."""
        changes |= {"sequence": self._unit.transaction.last_sequence + 1, "merged_from": self.get_source_name(event)}
        return self._unit.append_event(event.model_copy(update=changes), aggregate)

    def _append_site_allocation(self, event: SubjectAllocated) -> Subject | None:
        """Append a site's allocation under an id that is free here, unless it repeats one that is stored."""
        original_id, collisions = event.shared_id or event.subject, self._collisions
        repeated = collisions.find_repeated_allocation(original_id, event)
        if not repeated and self._has_recorded_allocations:
            repeated = self._find_entry_under_amended_id(event)
        if repeated:
            self._merge_repeated_allocation(event, repeated)
            return None
        slot_holder = collisions.find_slot_holder(event)
        subject_id = collisions.claim_id(original_id, str(event.site))
        shared_id = None if subject_id == original_id else original_id
        subject = self.append_event(event, subject=subject_id, shared_id=shared_id)
        if subject and slot_holder:
            collisions.report_reused_slot(subject, slot_holder)
        return subject

    def _merge_repeated_allocation(self, event: SubjectAllocated, subject: Subject) -> None:
        """Map the subject of `event` to the local `subject`, and reconcile the two if either is from paper."""
        self._local_positions[match_key(event.subject)] = subject.position
        if "recorded" in (subject.stage, event.stage):
            history = self.read_history(event.subject)
            self._problems.extend(reconcile_recorded_entry(self._unit, subject, history, self.file_name))

    def _find_entry_under_amended_id(self, event: SubjectAllocated) -> Subject | None:
        """Return the subject of a site's allocation, if it was entered from paper under an id that the site amended."""
        for amendment in self.read_history(event.subject):
            if isinstance(amendment, SubjectAmended) and amendment.new_id:
                subject = self._collisions.find_repeated_allocation(amendment.new_id, event)
                if subject and subject.stage == "recorded":
                    return subject
        return None

    @cached_property
    def _has_recorded_allocations(self) -> bool:
        return any(arm.allocated for arm in self._unit.state.accumulators["recorded"].values())

    def _report(self, message: str) -> None:
        self._problems.append(Problem((), None, message))

    def _add_note(self, message: str, position: int | None) -> None:
        """Report `message` as a problem, and save it in a note."""
        subject_id = self.get_local_subject(position).subject if position else None
        self._unit.execute(AddNote(message, subject_id))
        self._problems.append(Problem((), subject_id, message))

    def _get_remote_subject(self, remote_id: str) -> Subject:
        """Return the subject that the remote log calls `remote_id`, even if a second subject later got that id."""
        if subject := self._find_remote_subject(remote_id):
            return subject
        if subject := self._find_remote_subject(self._remote_amended_ids.resolve_id(remote_id)):
            return subject
        raise build_altered_file_error(self.file_name, f"It has no subject {quote_text(remote_id)}.")

    def _find_remote_subject(self, remote_id: str) -> Subject | None:
        key = match_key(remote_id)
        return self._remote.find_subjects([key]).get(key)

    @cached_property
    def _remote_amended_ids(self) -> AmendedIds:
        return AmendedIds.load(self._remote)


def build_altered_file_error(file_name: str, cause: object) -> MergeRefused:
    return MergeRefused(f"{file_name} was modified outside TSNA, so nothing was merged. ", cause)
