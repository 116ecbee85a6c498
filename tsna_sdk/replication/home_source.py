"""The log of another home as a merge source: a lost home, or a copy that has issued site files.

Unlike a copy's, its pilot closure and interim analyses were acted on, so they are merged and not computed again.
"""

from collections.abc import Sequence
from functools import cached_property

from tsna_sdk.application import sites
from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.model.allocation_events import SubjectAllocated
from tsna_sdk.model.events import DerivedEvent, Event
from tsna_sdk.model.formatting import format_list
from tsna_sdk.model.job_results import Problem
from tsna_sdk.model.outcome_events import OutcomeEvent
from tsna_sdk.model.sites import SiteIssued, SiteMerged, SiteWrittenOff
from tsna_sdk.model.subjects import Subject
from tsna_sdk.model.trial_events import NoteAdded
from tsna_sdk.replication.copy_source import CopySource
from tsna_sdk.replication.merge_source import Conflict
from tsna_sdk.store.protocol import Transaction


class HomeSource(CopySource):
    """`remote` was home up to its event `home_through`. A conflict is saved in a note, since `remote` may not last."""

    def __init__(self, unit: UnitOfWork, remote: Transaction, file_name: str, home_through: int) -> None:
        super().__init__(unit, remote, file_name)
        self._home_through = home_through
        self._local_issue_numbers: dict[tuple[str, int], int] = {}

    def merge_trial_event(self, event: Event) -> bool:
        match event:
            case SiteIssued():
                self._merge_issue(event)
            case SiteMerged():
                self.append_event(event, issue=self._get_local_issue_number(event.name, event.issue))
            case SiteWrittenOff():
                return self._merge_write_off(event)
            case DerivedEvent() if event.sequence <= self._home_through:
                return self._merge_decision(event)
            case _:
                return super().merge_trial_event(event)
        return True

    def complete_merge(self, conflicts: Sequence[Conflict]) -> list[Problem]:
        saved_texts = {event.text for event in self._local_events if isinstance(event, NoteAdded)}
        for conflict in conflicts:
            event, position, error = conflict
            if isinstance(event, OutcomeEvent):
                message = f"Not merged from {self.file_name}: {event}. {error}"
            else:
                message = self._build_problem(conflict).message
            if message in saved_texts:
                self._problems.append(Problem((), event.subject_id, message))
            else:
                self._add_note(message, position)
        return super().complete_merge([])

    # Sites

    def _append_allocation(self, event: SubjectAllocated) -> Subject | None:
        if not (event.site and event.ticket):
            return super()._append_allocation(event)
        ticket = event.ticket._replace(issue=self._get_local_issue_number(event.site, event.ticket.issue))
        subject = self._append_site_allocation(event.model_copy(update={"ticket": ticket}))
        stored = subject or self.resolve_subject(event.subject)
        self._positions_by_event_id[event.id] = stored.position
        return subject

    def _merge_issue(self, event: SiteIssued) -> None:
        """Append `event`, and report it if this file has issued the same site or the same kit numbers."""
        local_issues = [other for other in self._list_local_only_events() if isinstance(other, SiteIssued)]
        if any(other.name == event.name for other in local_issues):
            self._report(
                f"Both this file and {self.file_name} issued the site {event.name}, so two of its files may be in use. "
                "Merge both, reissue each with no slots, and continue with one."
            )
        local_kits = {kit for other in local_issues for kit in _list_kits(other) if kit not in self._shared_kits}
        if duplicate_kits := sorted(local_kits.intersection(_list_kits(event))):
            self._report(
                f"Both this file and {self.file_name} gave out the kit numbers {format_list(map(str, duplicate_kits))}."
                " Two kits with one number may hold different arms, so use each site file only with its own kits."
            )
        sites.append_remote_issue(self._unit, event, self.get_source_name(event))

    @cached_property
    def _shared_kits(self) -> set[int]:
        """The kits of the issues that both files had before this merge."""
        excluded_ids = {event.id for event in (*self._list_local_only_events(), *self._new_events)}
        issues = (event for event in self._unit.iter_events_of_type("site_issued") if event.id not in excluded_ids)
        return {kit for issued in issues if isinstance(issued, SiteIssued) for kit in _list_kits(issued)}

    def _merge_write_off(self, event: SiteWrittenOff) -> bool:
        """Append `event` if the file that it wrote off is the site's latest one here."""
        assert self._remote.state
        issued_at = self._remote.state.sites[event.name].issued_at
        remote_number = max(number for number, sequence in issued_at.items() if sequence < event.sequence)
        site = self._unit.state.sites[event.name]
        if site.written_off or site.issue != self._get_local_issue_number(event.name, remote_number):
            return False
        self.append_event(event, slots=site.slots)
        return True

    def _get_local_issue_number(self, site_name: str, remote_number: int) -> int:
        if (site_name, remote_number) not in self._local_issue_numbers:
            assert self._remote.state
            (stored,) = self._remote.get_events_at([self._remote.state.sites[site_name].issued_at[remote_number]])
            issued = sites.find_issue_by_id(self._unit, site_name, stored.decode().id)
            assert issued
            self._local_issue_numbers[site_name, remote_number] = issued.issue
        return self._local_issue_numbers[site_name, remote_number]


def _list_kits(issued: SiteIssued) -> list[int]:
    return [kit for slot_list in issued.lists.values() for kit in slot_list.kits]
