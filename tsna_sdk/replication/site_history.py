"""Selects and redacts the part of home's log that a site file contains."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from heapq import merge
from typing import NamedTuple

from pydantic_core import from_json

from tsna_sdk.application.redaction import EventRedactor
from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.domain.registry import EVENT_TYPES, MergeCategory
from tsna_sdk.model.allocation_events import SubjectAllocated
from tsna_sdk.model.amendments import EventWithheld, SubjectAmended
from tsna_sdk.model.events import Event
from tsna_sdk.model.follow_up_events import AllocationDated
from tsna_sdk.model.ids import get_member_key
from tsna_sdk.model.outcome_events import OutcomeEvent
from tsna_sdk.model.sites import HOME, SiteIssued, SubjectsListed
from tsna_sdk.model.subjects import AllocationStage
from tsna_sdk.store.codec import StoredEvent
from tsna_sdk.store.protocol import iter_subjects

# The subject's position, the outcome and the member's key.
type _ValueKey = tuple[int, str | None, str]

_SUBJECTS_PER_LIST = 100
_OUTCOME_TYPES = {name for name, kind in EVENT_TYPES.items() if kind.merge_category is MergeCategory.OUTCOME}
# Every site file has the events of these categories, whoever made them.
_SHARED_CATEGORIES = (
    MergeCategory.ALLOCATION,
    MergeCategory.MEMBERS,
    MergeCategory.AMENDMENT,
    MergeCategory.SCREENING,
    MergeCategory.DESIGN,
)


class _Allocations(NamedTuple):
    """Every allocation by position, in columns, which are cheaper than a record for each."""

    sequences: list[int]
    subject_ids: list[str]
    stages: list[AllocationStage]
    times: list[str]
    event_ids: list[str]


class SiteHistory:
    """Home's log as a site may know it: every id, the site's own subjects, and its own entries on other subjects.

    Every subject is included, so subjects keep their positions.
    """

    def __init__(self, unit: UnitOfWork, issued: SiteIssued) -> None:
        self._unit, self._log, self._issued = unit, unit.transaction, issued
        self._site_name = issued.name
        self._redactor = EventRedactor(unit.design)
        self._redactor.update(self._log)
        self._amended_ids = self._redactor.amended_ids
        self._positions: dict[str, int] = {}
        """By first key, the subjects that the site has written any event on."""
        self._own_positions: set[int] = set()
        self._authors: dict[_ValueKey, set[str | None]] = defaultdict(set)
        """By value, the sites that have changed it, with None for home."""

    def build_events(self) -> list[Event]:
        """Return the redacted events that follow the site file's opening event."""
        allocations = self._read_allocations(self._find_touched_keys())
        own_sequences = [allocations.sequences[position - 1] for position in self._own_positions]
        home_events = list(self._read_events(own_sequences))
        tracked_positions, events, start = self._find_tracked_positions(), list[Event](), 0
        for event in filter(None, map(self._redact_event, home_events)):
            end = bisect_left(allocations.sequences, event.sequence, start)
            events += self._build_listings(allocations, start, end, tracked_positions)
            events.append(event)
            start = end + 1 if isinstance(event, SubjectAllocated) else end
        return [*events, *self._build_listings(allocations, start, len(allocations.sequences), tracked_positions)]

    def _read_allocations(self, touched_keys: set[str]) -> _Allocations:
        """Return every allocation, and collect the positions of the site's own subjects and of `touched_keys`."""
        sequences, subject_ids, stages, times, event_ids = allocations = _Allocations([], [], [], [], [])
        # Unless they have baselines or strata, the rows of a roster differ only in their arms.
        parse_allocation = lru_cache(_parse_allocation)
        for position, (sequence, time, subject_id, data) in enumerate(self._log.read_allocation_rows(), 1):
            site, stage, origin, number = parse_allocation(data)
            if touched_keys and (key := self._amended_ids.get_first_key(subject_id)) in touched_keys:
                self._positions[key] = position
            if site == self._site_name:
                self._own_positions.add(position)
            sequences.append(sequence)
            subject_ids.append(subject_id)
            stages.append(stage)
            times.append(time)
            # A row of format 1 has no origin.
            event_ids.append(
                f"{origin}-{number or sequence}" if origin else self._log.get_events_at([sequence])[0].decode().id
            )
        return allocations

    def _read_events(self, own_sequences: Sequence[int]) -> Iterator[Event]:
        """Yield the events that the site's file may contain, and collect the authors of each value."""
        other_types = [name for name in EVENT_TYPES if name != "subject_allocated" and name not in _OUTCOME_TYPES]
        other_rows = self._log.read_events_of_types(other_types, after=1)
        for stored in merge(self._log.get_events_at(own_sequences), self._read_touched_outcomes(), other_rows):
            event = self._redactor.redact_event(stored.decode())
            if isinstance(event, OutcomeEvent):
                self._authors[self._get_value_key(event)].add(event.site)
            if self._is_relevant(event):
                yield event

    def _read_touched_outcomes(self) -> list[StoredEvent]:
        """Return the outcome rows of only those subjects that the site has written any event on."""
        names = [outcome.name for outcome in self._unit.design.outcomes]
        subjects = self._log.get_subjects_at(list(self._positions.values()))
        sequences = [sequence for subject in subjects for sequence in self._log.list_event_sequences(subject, names)]
        return [stored for stored in self._log.get_events_at(sequences) if stored.type in _OUTCOME_TYPES]

    def _find_touched_keys(self) -> set[str]:
        """Return the first keys of the subjects that the site has written any event on."""
        if self._issued.issue == 1:
            return set()
        rows = self._log.read_events_with_fields(["site"])
        subject_ids = (stored.subject for stored in rows if stored.fields().get("site") == self._site_name)
        return {self._amended_ids.get_first_key(subject_id) for subject_id in subject_ids if subject_id}

    def _find_tracked_positions(self) -> set[int]:
        """Return the other subjects that the site lists: none, unless it has never had slots."""
        if self._unit.state.sites[self._site_name].has_had_slots:
            return set()
        recorded = {position for position in self._positions.values() if self._is_sole_author((position, None, ""))}
        return recorded | {subject.position for subject in iter_subjects(self._log, "pending")}

    def _build_listings(
        self, allocations: _Allocations, start: int, end: int, tracked_positions: set[int]
    ) -> Iterator[SubjectsListed]:
        """Yield the events that list the allocations from the index `start` up to `end`."""
        for first in range(start, end, _SUBJECTS_PER_LIST):
            page = slice(first, min(first + _SUBJECTS_PER_LIST, end))
            numbered_stages = enumerate(allocations.stages[page], first + 1)
            times = allocations.times[page]
            if tracked_positions and "recorded" in allocations.stages[page]:
                # An arm that was given elsewhere can predate its event.
                subjects = self._log.get_subjects_at(list(range(first + 1, page.stop + 1)))
                times = [subject.allocated_at for subject in subjects]
            yield SubjectsListed(
                sequence=0,
                time=self._issued.time,
                operator=HOME,
                origin=f"{self._issued.id}-list",
                number=first + 1,
                subject_ids=tuple(allocations.subject_ids[page]),
                stages=tuple(
                    [stage if position in tracked_positions else "elsewhere" for position, stage in numbered_stages]
                ),
                times=tuple(times),
                allocation_ids=tuple(allocations.event_ids[page]),
            )

    def _is_relevant(self, event: Event) -> bool:
        """Return whether the site file may contain `event`, by its merge category."""
        if isinstance(event, EventWithheld):
            return False
        if isinstance(event, AllocationDated):
            return self._is_own(event)
        match EVENT_TYPES[event.type].merge_category:
            case MergeCategory.ANNOTATION:
                return event.site == self._site_name
            case MergeCategory.OUTCOME:
                return event.site == self._site_name or self._is_own(event)
            case MergeCategory.BASELINES:
                return self._is_own(event)
            case category:
                return category in _SHARED_CATEGORIES

    def _redact_event(self, event: Event) -> Event | None:
        """Return `event` without the fields that the site may not know, or None if it is omitted."""
        changes: dict[str, object] = {"merged_from": None}
        if event.site != self._site_name:
            changes |= {"operator": HOME, "site": None, "imported_from": event.imported_from and "a file"}
        # Free text that was written elsewhere could name an arm. Only home gives a reason for an allocation.
        if (event.site != self._site_name or isinstance(event, SubjectAllocated)) and vars(event).get("reason"):
            changes["reason"] = "entered elsewhere"
        if isinstance(event, SubjectAllocated) and self._issued.sealed:
            changes |= dict.fromkeys(["arm", "probability", "arm_probability"])
        elif isinstance(event, SubjectAmended) and not self._is_own(event):
            if not (event.new_id or event.shared_id):
                return None
            changes |= {"baselines": {}, "previous": {}}
        elif isinstance(event, OutcomeEvent):
            is_visible = self._is_own(event) or self._is_sole_author(self._get_value_key(event))
            if not is_visible:
                return None
        return event.model_copy(update=changes)

    def _get_position(self, event: Event) -> int:
        """Return the position of the subject of `event`, or 0 if the site has written no event on it."""
        return self._positions.get(self._amended_ids.get_first_key(event.subject_id or ""), 0)

    def _is_own(self, event: Event) -> bool:
        return self._get_position(event) in self._own_positions

    def _is_sole_author(self, key: _ValueKey) -> bool:
        return self._authors.get(key) == {self._site_name}

    def _get_value_key(self, event: OutcomeEvent) -> _ValueKey:
        return self._get_position(event), event.outcome, get_member_key(event.member)


def _parse_allocation(data: str) -> tuple[str | None, AllocationStage, str | None, int | None]:
    """Return the `site`, `stage`, `origin` and `number` in the `data` of an allocation's row."""
    fields = from_json(data)
    return fields.get("site"), fields["stage"], fields.get("origin"), fields.get("number")
