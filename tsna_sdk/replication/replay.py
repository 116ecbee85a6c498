"""Rebuilds a trial from its seed and log, with the same validators and reducers as the write path."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import takewhile

from tsna_sdk.allocation.draws import compute_commitment
from tsna_sdk.domain.registry import EVENT_TYPES, SubjectScope, apply_event, validate_event
from tsna_sdk.domain.setup import Setup
from tsna_sdk.domain.state import State
from tsna_sdk.domain.subject_aggregate import READMITTED, SubjectAggregate
from tsna_sdk.domain.value_batches import apply_batch, find_batch
from tsna_sdk.model.errors import FileError, TrialDamaged, TsnaError
from tsna_sdk.model.events import Event
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.outcome_events import ObservationEvent
from tsna_sdk.model.sites import SiteOpened, SubjectsListed
from tsna_sdk.model.subjects import Subject
from tsna_sdk.model.trial_events import ExperimentCreated
from tsna_sdk.store.aggregates import load_aggregates
from tsna_sdk.store.codec import Head, NewerVersionError, RowRun, StoredEvent, iter_runs
from tsna_sdk.store.protocol import Transaction, iter_event_pages
lazy from tsna_sdk.domain.sites import build_listed_subjects
lazy from tsna_sdk.model.amendments import SubjectAmended, SubjectWithdrawn
lazy from tsna_sdk.model.job_results import Progress
lazy from tsna_sdk.replication.erasure_audit import ErasureAudit
lazy from tsna_sdk.replication.positions import PositionIndex
lazy from tsna_sdk.replication.recomputation import Recomputation
lazy from tsna_sdk.store.due_index import fill_due_index

# A subject whose events span two pages is stored and loaded again, so this is several pages of an import.
REPLAY_PAGE_SIZE = 8_000


class InvalidEventError(TrialDamaged):
    """The event at `sequence` is the first that fails verification. `fault` completes the sentence."""

    def __init__(self, sequence: int, fault: str) -> None:
        super().__init__(f"Event {sequence} {fault}. The log cannot be trusted from there on: restore a backup.")
        self.sequence = sequence


def check_hash_chain(previous: Head | StoredEvent, stored: StoredEvent, erasures: ErasureAudit) -> None:
    """Raise InvalidEventError unless `stored` is the valid successor of `previous`, and its erasures are listed."""
    if not stored.follows(previous):
        raise InvalidEventError(previous.sequence + 1, "is absent or was altered: the hash chain breaks there")
    fault = None
    if stored.is_erased:
        fault = erasures.check_erased_row(stored, previous.hash)
    elif stored.type == "subject_withdrawn":
        fault = erasures.check_listed_rows(stored)
    if fault:
        raise InvalidEventError(stored.sequence, fault)


def read_setup(source: Transaction) -> Setup:
    """Read the first event and the seed, and check them against each other."""
    rows = source.read_events(0, limit=2)
    created = rows[0].decode() if rows and rows[0].follows(Head()) else None
    if not isinstance(created, ExperimentCreated):
        raise InvalidEventError(1, "is absent or was altered")
    if rows[-1].type == "site_opened":
        if not rows[-1].follows(Head(1, rows[0].hash)) or not isinstance(opened := rows[-1].decode(), SiteOpened):
            raise InvalidEventError(2, "was altered")
        return Setup.from_site_events(created, opened)
    secret = source.get_secret()
    if secret is None and not source.hides_secret:
        raise InvalidEventError(1, "commits to a seed that the file lacks")
    if secret and compute_commitment(secret.seed, secret.salt) != created.seed_commitment:
        raise InvalidEventError(1, "commits to another seed than the file holds")
    return Setup.from_creation_event(created, secret.seed if secret else None)


class Replay:
    """Fills the derived tables of `target` from the log of `source`. It is the `Context` of each event in turn."""

    def __init__(self, source: Transaction, target: Transaction) -> None:
        self.setup = read_setup(source)
        self.setup.check_has_seed()
        self.design = self.setup.design
        self.state = State.create_initial(self.design)
        self.erasures = ErasureAudit(source, self.setup)
        self.recomputation = Recomputation(self, source, target)
        self._source = source
        self._target = target
        self._head: Head | StoredEvent = source.get_head_at(1)
        # `target` may have no index of keys, so these and `_allocated_positions` stand in for one.
        self._amended_positions: dict[str, int] = {}
        self._marks: dict[str, int] = {}
        self._aggregates: dict[str, SubjectAggregate] = {}
        """By key, the subjects that the current page names."""
        self._keys: dict[str | None, str] = {}
        """By id, their keys."""

    def run(self, progress: Progress | None = None) -> None:
        """Replay every event after the first. Raise InvalidEventError at the first invalid one."""
        for page in iter_event_pages(self._source, after=1, size=REPLAY_PAGE_SIZE):
            runs = list(iter_runs(page))
            events = _decode_unbatched_rows(runs)
            self._keys = {name: match_key(str(name)) for name in {stored.subject for stored in page} - {None}}
            self._aggregates = self._load_page_aggregates(list(self._keys.values()), events.values())
            for run in runs:
                self._replay_run(run, events)
            if progress:
                progress(self._head.sequence, self._source.head.sequence)
        fill_due_index(self._target, self.design)

    def _replay_run(self, run: RowRun, events: Mapping[int, Event | None]) -> None:
        """Replay the rows of `run`, in batches as far as they qualify. `events` has those that are decoded already."""
        (rows, values), index = run, 0
        # A row with a value changes no id, so these hold for the rows that follow one.
        aggregates = [self._find_aggregate(stored) for stored in rows] if len(rows) > 1 else []
        while index < len(rows):
            event = self._replay_row(rows[index], events.get(rows[index].sequence))
            index += 1
            if values[index - 1] is not None and (batch := find_batch(self, event, aggregates, values, index)):
                for stored in rows[index : index + len(batch.values)]:
                    check_hash_chain(self._head, stored, self.erasures)
                    self._head = stored
                apply_batch(self, batch)
                self._target.put_batch(batch)
                index += len(batch.values)

    def _replay_row(self, stored: StoredEvent, decoded: Event | None) -> Event:
        """Verify and apply `stored`, and return its event."""
        check_hash_chain(self._head, stored, self.erasures)
        self._head = stored
        aggregate = self._find_aggregate(stored)
        event = self._verify_event(stored, decoded, aggregate)
        if change := apply_event(self.setup, self.state, event, aggregate):
            self._target.put(change, event)
            if aggregate is None and change.subject:
                self._add_aggregate(change.subject)
            elif change.other_id:
                self._remap_id(*change.other_id, aggregate)
        elif isinstance(event, SubjectsListed):
            self._store_listed_subjects(event)
        elif event.type == "design_amended":
            self.setup = self.setup.amend(self.state.design_changes)
            self.design = self.setup.design
        return event

    def _find_aggregate(self, stored: StoredEvent) -> SubjectAggregate | None:
        return None if stored.subject is None else self._aggregates.get(self._keys[stored.subject])

    def _add_aggregate(self, subject: Subject) -> None:
        aggregate = SubjectAggregate(subject, self.setup.outcomes[None].name, self.design.clustered, {})
        self._aggregates[match_key(subject.subject)] = aggregate

    @cached_property
    def _allocated_positions(self) -> PositionIndex:
        return PositionIndex(map(match_key, self._iter_subject_ids()))

    def _iter_subject_ids(self) -> Iterator[str]:
        """Yield each subject's first id, by position. Only a site's file has lists of subjects."""
        if not self.setup.site:
            yield from self._source.iter_allocated_ids()
            return
        for stored in self._source.read_events_of_types(["subject_allocated", "subjects_listed"]):
            if stored.type == "subject_allocated":
                yield str(stored.subject)
            elif isinstance(event := _try_decode(stored), SubjectsListed):
                yield from event.subject_ids

    def _store_listed_subjects(self, event: SubjectsListed) -> None:
        """Store the subjects of `event`, and create the aggregates of those that the current page names."""
        keys, page_keys = list(map(match_key, event.subject_ids)), set(self._keys.values())
        self._target.put_listed_subjects(event, self.state.last_position - len(keys) + 1, keys)
        if not page_keys.isdisjoint(keys):
            for key, subject in zip(keys, build_listed_subjects(self.state, event), strict=True):
                if key in page_keys:
                    self._add_aggregate(subject)

    def _verify_event(self, stored: StoredEvent, decoded: Event | None, aggregate: SubjectAggregate | None) -> Event:
        """Return the decoded event, if it passes validation and recomputation."""
        try:
            event = decoded or stored.decode()
            # The aggregate was looked up by the subject column, so the payload must not name another subject.
            if event.subject_id != stored.subject:
                fault: str | None = "hides its subject"
            else:
                validate_event(event, self, aggregate)
                is_erasure = event.is_erased or stored.type == "subject_withdrawn"
                fault = self._audit_erasure(event, aggregate) if is_erasure else None
                fault = fault or self.recomputation.find_mismatch(event)
        except NewerVersionError:
            raise
        except TsnaError as error:
            fault = f"breaks the trial's rules ({error})"
        if fault:
            raise InvalidEventError(stored.sequence, fault)
        return event

    def _audit_erasure(self, event: Event, aggregate: SubjectAggregate | None) -> str | None:
        """Note an erased event, or check the scope of a withdrawal. An allocation takes the next position."""
        position = aggregate.subject.position if aggregate else self.state.last_position + 1
        fault = None
        if isinstance(event, SubjectWithdrawn):
            fault = self.erasures.check_scope(event, position)
        else:
            self.erasures.add_event(event, position)
        self.recomputation.has_placeholders = self.erasures.has_placeholders
        return fault

    def _load_page_aggregates(self, keys: list[str], events: Collection[Event | None]) -> dict[str, SubjectAggregate]:
        """Load the earlier subjects that a page names, with the outcomes that its events need, by key."""
        new_ids = [event.new_id for event in events if type(event) is SubjectAmended and event.new_id]
        keys = keys + list(map(match_key, new_ids))
        amended_positions = {key: self._amended_positions[key] for key in self._amended_positions.keys() & keys}
        last_position = self.state.last_position
        positions = self._allocated_positions.find_candidates(keys, through=last_position) if last_position else []
        subjects = self._target.get_subjects_at([*positions, *amended_positions.values()])
        outcomes = set(self.setup.outcomes)
        scopes = {EVENT_TYPES[name].scope for name in {event.type for event in events if event}}
        if len(outcomes) > 1 and SubjectScope.ALL_OUTCOMES not in scopes:
            outcomes = {event.outcome for event in events if isinstance(event, ObservationEvent)}
        aggregates = load_aggregates(self._target, self.design, subjects, outcomes)
        by_position = {aggregate.subject.position: aggregate for aggregate in aggregates}
        by_key = {match_key(aggregate.subject.subject): aggregate for aggregate in aggregates}
        return by_key | {key: by_position[position] for key, position in amended_positions.items()}

    def _remap_id(self, key: str, position: int, aggregate: SubjectAggregate | None) -> None:
        """Map `key` to a position or a mark, and the current id of `aggregate` to its position."""
        if position > 0:
            self._amended_positions[key] = position
        elif position == READMITTED:
            del self._marks[key]
        else:
            self._marks[key] = position
            self._amended_positions.pop(key, None)
            self._aggregates.pop(key, None)
        if aggregate:
            current_key = match_key(aggregate.subject.subject)
            self._amended_positions[current_key] = aggregate.subject.position
            self._aggregates[current_key] = aggregate

    # The `Context` protocol. A validator may look up only its event's `subject` and `new_id`.

    def find_subject(self, subject_id: str) -> Subject | None:
        aggregate = self._aggregates.get(match_key(subject_id))
        return aggregate.subject if aggregate else None

    def get_mark(self, subject_id: str) -> int | None:
        return self._marks.get(match_key(subject_id))

    def is_unused_id(self, subject_id: str) -> bool:
        key = match_key(subject_id)
        return key not in self._aggregates and key not in self._marks

    def read_history(self, subject: Subject) -> list[Event]:
        outcome_names = [outcome.name for outcome in self.setup.outcomes.values()]
        sequences = self._target.list_event_sequences(subject, outcome_names)
        return [stored.decode() for stored in self._source.get_events_at(sequences)]

    def iter_events_of_type(self, type_name: str) -> Iterator[Event]:
        rows = list(self._source.read_events_of_types([type_name]))
        return (stored.decode() for stored in takewhile(lambda stored: stored.sequence < self._head.sequence, rows))


def _decode_unbatched_rows(runs: Iterable[RowRun]) -> dict[int, Event | None]:
    """Return the events by sequence number, except those that repeat the previous one with another value."""
    return {
        stored.sequence: _try_decode(stored)
        for rows, values in runs
        for stored, value, previous_value in zip(rows, values, [None, *values], strict=False)
        if value is None or previous_value is None
    }


def _try_decode(stored: StoredEvent) -> Event | None:
    """Return None for an unreadable row, so that any earlier fault in its page is reported first."""
    try:
        return stored.decode()
    except FileError:
        return None
