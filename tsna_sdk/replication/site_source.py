"""A site file as a merge source. Each arm is derived again from the seed."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from tsna_sdk.allocation.base import get_logged_draw
from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.domain import issuing
from tsna_sdk.domain.registry import EVENT_TYPES
from tsna_sdk.domain.state import SiteState
from tsna_sdk.domain.subject_aggregate import get_allocation_key
from tsna_sdk.model.allocation_events import SubjectAllocated
from tsna_sdk.model.errors import MergeRefused
from tsna_sdk.model.events import Event
from tsna_sdk.model.formatting import format_count, quote_text
from tsna_sdk.model.job_results import Problem
from tsna_sdk.model.outcome_events import OutcomeEvent
from tsna_sdk.model.sites import SiteIssued, SiteMerged, SiteOpened, SubjectsListed
from tsna_sdk.model.subjects import Subject
from tsna_sdk.replication.collisions import SlotKey, get_slot_key, read_allocation
from tsna_sdk.replication.merge_source import Conflict, MergeSource, MissingSubjectError, build_altered_file_error
from tsna_sdk.replication.site_reader import SiteLogReader
from tsna_sdk.store.protocol import Transaction


class SiteSource(MergeSource):
    """Each event is read once. A conflict is saved in a note, so that the site file can be reissued without loss.

    `issued` is home's record of the file's issue. Its number differs from the file's if two homes issued the site.
    """

    def __init__(
        self, unit: UnitOfWork, remote: Transaction, opened: SiteOpened, issued: SiteIssued, file_name: str
    ) -> None:
        super().__init__(unit, remote, file_name)
        self._opened, self._issued = opened, issued
        self._reader = SiteLogReader(unit, remote, opened, file_name)
        site = unit.state.sites.get(opened.name, SiteState())
        self._initial_budget, self._initial_site_count = unit.state.budget, site.allocated
        # Merging a closed site's latest file shows that the site has that file, even if it has no new event.
        self._should_log_merge = bool(site.released_slots) and issued.issue == site.issue

    @property
    def issue_sequence(self) -> int:
        return self._issued.sequence

    def iter_new_events(self) -> Iterator[Event]:
        for event in self._reader.iter_unmerged_events(self._issued.issue):
            self._check_written_at_site(event)
            self._should_log_merge = True
            if is_erased_outcome(event):
                self.omitted_events.append(event)
            else:
                yield event

    def _check_written_at_site(self, event: Event) -> None:
        if event.site != self._opened.name:
            raise build_altered_file_error(self.file_name, f"Event {event.sequence} is from another site.")
        if EVENT_TYPES[event.type].is_home_only:
            raise self._build_home_only_error(event)

    def merge_trial_event(self, event: Event) -> bool:
        raise self._build_home_only_error(event)

    def _build_home_only_error(self, event: Event) -> MergeRefused:
        return build_altered_file_error(self.file_name, f"Event {event.sequence} is not allowed at a site.")

    def complete_merge(self, conflicts: Sequence[Conflict]) -> list[Problem]:
        """Save each conflict in a note, and log how far the file was merged."""
        unit, name, head = self._unit, self._opened.name, self._remote.head
        for conflict in conflicts:
            self._add_note(f"Not merged from {name}: {conflict.event}. {conflict.error}", conflict.position)
        site = unit.state.sites[name]
        if self._should_log_merge:
            unit.append_event(
                SiteMerged(
                    **unit.create_metadata(),
                    name=name,
                    issue=self._issued.issue,
                    through=head.sequence,
                    hash=head.hash.hex(),
                )
            )
        if self._issued.issue != site.issue and (new_count := site.allocated - self._initial_site_count) > 0:
            self._report(
                f"{name} allocated {format_count(new_count, 'subject')} in a file that has since been reissued, and "
                "may still be enrolling in it. They count. Make sure that the site uses only its latest file."
            )
        if unit.state.funds is None and unit.state.budget > self._initial_budget:
            self._report(
                f"The file's slots had been released, so the budget grew to {unit.state.budget:,} for its subjects."
            )
        return self._problems

    def claim_id(self, subject_id: str, claimant: Subject) -> str:
        return self._collisions.claim_id(subject_id, self._opened.name, claimant)

    def _find_local_position(self, remote_subject: Subject) -> int:
        """Match an allocation by its event id or, if it was repeated after a restore, by its subject id."""
        unit, position = self._unit, remote_subject.position
        event = self._remote.read_history(remote_subject)[0].decode()
        event_id = event.allocation_ids[position - event.number] if isinstance(event, SubjectsListed) else event.id
        if indexed_position := unit.transaction.get_positions([get_allocation_key(event_id)])[0]:
            return indexed_position
        # A subject of home has the same position in both files, unless two homes have been merged since.
        candidates = unit.transaction.get_subjects_at([position])
        if candidates and read_allocation(unit, candidates[0]).id == event_id:
            return position
        if found_position := self._positions_by_event_id.get(event_id):
            return found_position
        if isinstance(event, SubjectAllocated):
            subject = self._collisions.find_repeated_allocation(event.subject, event)
            subject = subject or self._find_entry_under_amended_id(event)
        else:
            subject = unit.find_subject(remote_subject.subject)
        if subject is None:
            raise MissingSubjectError
        return subject.position

    @cached_property
    def _positions_by_event_id(self) -> dict[str, int]:
        allocations = self._unit.iter_events_of_type("subject_allocated")
        return {event.id: position for position, event in enumerate(allocations, 1)}

    def _get_issue(self, event: SubjectAllocated) -> tuple[int, SiteIssued | None]:
        """Return the site's number for the issue that `event` took its slot from, and home's record of that issue."""
        return self._opened.issue, self._issued

    def _append_allocation(self, event: SubjectAllocated) -> Subject | None:
        """Check the ticket against the issue and the seed, and append the allocation with the derived arm."""
        issue_number, issued = self._get_issue(event)
        draw = issuing.recompute_site_draw(self._unit.setup, issued, event)
        if not (issued and draw and draw.ticket) or event.slot:
            raise self._build_wrong_draw_error(event)
        visible_draw = draw._replace(ticket=draw.ticket._replace(issue=issue_number))
        if self._opened.sealed:
            visible_draw = visible_draw._replace(arm=None, probability=None, arm_probability=None)
        if visible_draw != get_logged_draw(event):
            raise self._build_wrong_draw_error(event)
        next_offset = max(self._collisions.get_next_offset(event), issued.lists[event.stratum or ""].first)
        # Home has no slot for a subject that it had entered from paper, so the file must account for any gap.
        site_name, stream_key, offset = get_slot_key(event)
        if any((site_name, stream_key, earlier) not in self._remote_slots for earlier in range(next_offset, offset)):
            raise build_altered_file_error(self.file_name, f"A slot was skipped before {quote_text(event.subject)}.")
        return self._append_site_allocation(event.model_copy(update=draw._asdict()))

    @cached_property
    def _remote_slots(self) -> set[SlotKey]:
        events = (stored.decode() for stored in self._remote.read_events_of_types(["subject_allocated"]))
        return {get_slot_key(event) for event in events if isinstance(event, SubjectAllocated) and event.ticket}

    def _build_wrong_draw_error(self, event: SubjectAllocated) -> MergeRefused:
        cause = f"The allocation of {quote_text(event.subject)} is not the one that the seed gives."
        return build_altered_file_error(self.file_name, cause)


def is_erased_outcome(event: Event) -> bool:
    """Return whether `event` holds only the placeholder of a value that a later withdrawal erased."""
    return isinstance(event, OutcomeEvent) and event.is_erased
