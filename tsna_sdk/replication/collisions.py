"""Keeps every subject when two files gave out one id, or two copies of a site file used one slot."""

from functools import cached_property
from itertools import count

from tsna_sdk.allocation.policies import get_stream_key
from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.domain.annotations import AddNote
from tsna_sdk.domain.screening import ReadmitSubject
from tsna_sdk.domain.subject_aggregate import SHARED
from tsna_sdk.model.allocation_events import SubjectAllocated
from tsna_sdk.model.amendments import SubjectAmended
from tsna_sdk.model.formatting import quote_text
from tsna_sdk.model.ids import MAX_NAME_LENGTH, match_key
from tsna_sdk.model.job_results import Problem
from tsna_sdk.model.sites import HOME
from tsna_sdk.model.subjects import Subject

# The site, the key of the stream, and the offset in it.
type SlotKey = tuple[str | None, str, int]


class CollisionResolver:
    """Resolves the collisions of one merge, and appends a problem to `problems` for each."""

    def __init__(self, unit: UnitOfWork, problems: list[Problem]) -> None:
        self._unit, self._problems = unit, problems

    # Ids

    def claim_id(self, subject_id: str, site_name: str, claimant: Subject | None = None) -> str:
        """Return the local id for a site's subject. If another subject has `subject_id`, both get a site suffix."""
        self._clear_exclusion(subject_id, f"at {site_name}")
        holder = self._unit.find_subject(subject_id)
        if holder is None and self._unit.get_mark(subject_id) != SHARED:
            return subject_id
        if holder and claimant and holder.position == claimant.position:
            return subject_id
        holder_id = self._release_id(subject_id, holder, site_name) if holder else None
        return self._rename_duplicate(subject_id, site_name, holder_id)

    def claim_id_for_copy(self, subject_id: str) -> str:
        """Return the local id for a subject that another copy of home allocated. A local holder keeps its id."""
        self._clear_exclusion(subject_id, "in another copy of the trial")
        if self._unit.is_unused_id(subject_id):
            return subject_id
        holder = self._unit.find_subject(subject_id)
        return self._rename_duplicate(subject_id, "copy", holder.subject if holder else None)

    def _clear_exclusion(self, subject_id: str, location: str) -> None:
        if self._unit.is_excluded(subject_id):
            self._unit.execute(ReadmitSubject(subject_id, f"allocated {location}"))
            message = f"{quote_text(subject_id)} was excluded here, and allocated {location}."
            self._problems.append(Problem((), subject_id, message))

    def _rename_duplicate(self, subject_id: str, suffix: str, holder_id: str | None) -> str:
        suffixed_id = self._add_suffix(subject_id, suffix)
        holder_text = f" The other is {quote_text(holder_id)}." if holder_id else ""
        message = (
            f"Two subjects were given the id {quote_text(subject_id)}, and both are kept. This one is "
            f"{quote_text(suffixed_id)}.{holder_text} Amend their ids or, if they are one person, void or withdraw the "
            "later one."
        )
        self._problems.append(Problem((), suffixed_id, message))
        return suffixed_id

    def _release_id(self, subject_id: str, holder: Subject, site_name: str) -> str:
        """Mark `subject_id`, a current or former id of `holder`, as shared. Return the id that `holder` then has."""
        is_current_id = match_key(holder.subject) == match_key(subject_id)
        new_id = self._add_suffix(holder.subject, holder.site or HOME) if is_current_id else None
        event = SubjectAmended(
            **self._unit.create_metadata(),
            subject=holder.subject,
            new_id=new_id,
            shared_id=subject_id,
            reason=f"{site_name} gave the id {subject_id} to another subject",
        )
        self._unit.append_event(event, self._unit.load_aggregate(holder))
        return new_id or holder.subject

    def _add_suffix(self, subject_id: str, name: str) -> str:
        """Return the first unused id among `ID@NAME`, `ID@NAME-2` and so on."""
        suffixes = (f"@{name}" if number == 1 else f"@{name}-{number}" for number in count(1))
        candidates = (subject_id[: MAX_NAME_LENGTH - len(suffix)] + suffix for suffix in suffixes)
        return next(filter(self._unit.is_unused_id, candidates))

    # Slots

    def find_repeated_allocation(self, subject_id: str, allocation: SubjectAllocated) -> Subject | None:
        """Return the local subject `subject_id`, if it already has the slot or the recorded arm of `allocation`."""
        subject = self._unit.find_subject(subject_id)
        if subject and subject.stage == "recorded" and not subject.site:
            # It was entered from paper. A sealed site's file has no arm to compare.
            return subject if allocation.arm in (None, subject.arm) else None
        if subject is None or subject.site != allocation.site:
            return None
        if subject.site is None:
            return subject
        return subject if get_slot_key(read_allocation(self._unit, subject)) == get_slot_key(allocation) else None

    def get_next_offset(self, allocation: SubjectAllocated) -> int:
        """Return the offset after the last one that home knows to be used in the stream of `allocation`."""
        site_name, stream_key, _ = get_slot_key(allocation)
        return self._unit.state.sites[str(site_name)].next_offsets.get(stream_key, 0)

    def find_slot_holder(self, allocation: SubjectAllocated) -> SubjectAllocated | None:
        """Return the local allocation that has the slot of `allocation`. Kits entered from paper can leave gaps."""
        slot_key = get_slot_key(allocation)
        return self._slot_holders.get(slot_key) if slot_key[2] < self.get_next_offset(allocation) else None

    @cached_property
    def _slot_holders(self) -> dict[SlotKey, SubjectAllocated]:
        events = self._unit.iter_events_of_type("subject_allocated")
        return {get_slot_key(event): event for event in events if isinstance(event, SubjectAllocated) and event.ticket}

    def report_reused_slot(self, subject: Subject, holder: SubjectAllocated) -> None:
        """Report that `subject` shares its slot with the earlier allocation `holder`, and save that in a note."""
        if holder.stage == "recorded":
            message = (
                f"{subject.subject} has kit {holder.kit} in {subject.site}'s file, and that kit was entered from paper "
                f"for {holder.subject}. Both count. If the paper entry is wrong, void or withdraw it."
            )
        else:
            message = f"{subject.subject} took a slot that another copy of {subject.site}'s file had used. Both count."
        self._unit.execute(AddNote(message, subject.subject))
        self._problems.append(Problem((), subject.subject, message))


def read_allocation(unit: UnitOfWork, subject: Subject) -> SubjectAllocated:
    allocation = unit.transaction.read_history(subject)[0].decode()
    assert isinstance(allocation, SubjectAllocated)
    return allocation


def get_slot_key(allocation: SubjectAllocated) -> SlotKey:
    assert allocation.ticket
    return allocation.site, get_stream_key(allocation.ticket.series, allocation.stratum), allocation.ticket.offset
