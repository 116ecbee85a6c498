"""The write path within one transaction: decide, validate, apply and append."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime

from tsna_sdk.application.bookmarks import get_consumer_statuses
from tsna_sdk.domain import stages
from tsna_sdk.domain.commands import Command, decide
from tsna_sdk.domain.registry import apply_event, validate_event
from tsna_sdk.domain.setup import Setup
from tsna_sdk.domain.state import State
from tsna_sdk.domain.status import build_status, build_status_at_site
from tsna_sdk.domain.subject_aggregate import EXCLUDED, SHARED, SubjectAggregate
from tsna_sdk.model.errors import NotRestored, TsnaError, UnknownSubject
from tsna_sdk.model.events import Event, EventMetadata
from tsna_sdk.model.formatting import quote_text
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.outcome_events import OutcomeEvent
from tsna_sdk.model.recommendation import Recommendation
from tsna_sdk.model.remedies import suggest_call
from tsna_sdk.model.results import Status
from tsna_sdk.model.subjects import Reading, Subject
from tsna_sdk.store.aggregates import load_aggregates, read_observation_history
from tsna_sdk.store.protocol import Transaction, iter_subjects
lazy from tsna_sdk.analysis.outcomes import Analyzer
lazy from tsna_sdk.application.erasure import Eraser
lazy from tsna_sdk.domain import result_cache, results, screening
lazy from tsna_sdk.domain.derived_events import ApplyStoppingRule, ClosePilot, IssueRecommendation
lazy from tsna_sdk.domain.observations import MarkMissingAtFinish
lazy from tsna_sdk.domain.trial_data import CompleteRun, Source
lazy from tsna_sdk.domain.value_batches import ValueBatch, apply_batch


def find_first_pending(transaction: Transaction) -> Subject | None:
    return next(iter(transaction.read_subjects(0, limit=1, state="pending")), None)


def find_complete_run(transaction: Transaction, state: State) -> CompleteRun:
    """Return the subjects before the first pending one, at home and at each site."""
    if not state.sites:
        through = subject.position - 1 if (subject := find_first_pending(transaction)) else state.last_position
        return CompleteRun({None: through}, state.count_subjects_through(through))
    first_pending = transaction.find_first_pending_by_site()
    later_count = sum(transaction.count_from(site, position) for site, position in first_pending.items())
    return CompleteRun({site: position - 1 for site, position in first_pending.items()}, state.allocated - later_count)


class UnitOfWork:
    """Executes commands in one transaction, as their `CommandContext`. Its events share a time and an operator."""

    def __init__(self, transaction: Transaction, state: State, setup: Setup, operator: str, origin: str) -> None:
        self.transaction = transaction
        self.state = state
        self.setup = setup.amend(state.design_changes)
        self.design = self.setup.design
        self._operator = operator
        self._origin = origin
        self._time = datetime.now(UTC)
        self._merged_metadata: EventMetadata | None = None
        self._reused_keys: list[tuple[str, int]] | None = None
        self._is_bulk_insert = False
        self._eraser = Eraser(transaction)
        # The match key that was last found to have no subject, with the log's last sequence number at the time.
        self._absent_key: tuple[str, int] | None = None

    # The write path

    def execute(self, command: Command) -> list[Subject]:
        """Append the events of `command`. Return the subjects that it concerns, as they are afterward."""
        events, aggregate = decide(command, self)
        subjects = [subject for event in events if (subject := self.append_event(event, aggregate))]
        return [aggregate.subject] if aggregate else subjects

    def append_event(self, event: Event, aggregate: SubjectAggregate | None = None) -> Subject | None:
        """Validate, apply and append `event`. Return its subject, if that changed.

        `aggregate` is the existing subject that the event concerns. If validation raises, nothing has changed.
        """
        validate_event(event, self, aggregate)
        if event.merged_from or event.type == "subject_withdrawn":
            event = self._eraser.prepare_event(event, aggregate, self)
        change = apply_event(self.setup, self.state, event, aggregate)
        self.transaction.append(event, change)
        if event.type == "design_amended":
            self.setup = self.setup.amend(self.state.design_changes)
            self.design = self.setup.design
        return change.subject if change else None

    def append_batch(self, batch: ValueBatch) -> None:
        """Apply and append `batch`, which `find_batch` returned for the last event."""
        apply_batch(self, batch)
        self.transaction.append_batch(batch)

    @property
    def has_placeholders(self) -> bool:
        """Whether a merge has appended an erased value's placeholder, and not yet its withdrawal."""
        return bool(self._eraser.placeholders)

    def create_metadata(self, offset: int = 0) -> EventMetadata:
        """Return the metadata of the next event, or of the one `offset` places after it."""
        sequence = self.transaction.last_sequence + 1 + offset
        if self._merged_metadata:
            return {**self._merged_metadata, "sequence": sequence}
        return {
            "sequence": sequence,
            "time": self._time,
            "operator": self._operator,
            "origin": self._origin,
            "number": sequence,
            "site": self.state.local_site,
        }

    @contextmanager
    def use_metadata_of(self, event: Event, merged_from: str) -> Iterator[None]:
        """Give the events created in the block the id, time, operator and site of `event`, from another file."""
        self._merged_metadata = {
            "sequence": 0,
            "time": event.time,
            "operator": event.operator,
            "origin": event.origin,
            "number": event.number,
            "site": event.site,
            "merged_from": merged_from,
        }
        try:
            yield
        finally:
            self._merged_metadata = None

    @contextmanager
    def prepare_bulk_insert(self, count: int) -> Iterator[None]:
        """Optimize for `count` allocations. No id can be looked up in the block, so the caller checks them first."""
        self._is_bulk_insert = True
        try:
            with self.transaction.prepare_bulk_insert(count):
                yield
        finally:
            self._is_bulk_insert = False

    def reload_state(self) -> None:
        """Continue from the transaction's state, after a recovery has replaced the log and rebuilt the tables."""
        assert self.transaction.state
        self.state, self._reused_keys, self._absent_key = self.transaction.state, None, None
        self.setup = self.setup.amend(self.state.design_changes)
        self.design = self.setup.design

    def check_at_home(self) -> None:
        stages.check_at_home(self.state)

    def check_may_draw(self) -> None:
        """Raise if the seed is hidden, or if this file is a backup."""
        self.setup.check_has_seed()
        if self.transaction.is_backup:
            raise NotRestored(
                "This is a backup, and would give out the same draws as the trial itself. Allocate in the trial or, "
                "if that is lost, make this the trial with ",
                suggest_call("restore"),
                ".",
            )

    # Derived events

    def append_derived_events(self) -> None:
        """Append any pilot closure, interim analysis or recommendation that is due.

        It runs once after a batch, so that the order within the batch cannot affect them.
        """
        self._eraser.check_no_placeholders()
        if self.state.local_site:
            return
        if stages.is_pilot_due(self.design, self.state):
            self.execute(ClosePilot(reason=None))
        self.run_due_look()
        if stages.is_recommendation_due(self.design, self.state):
            self._issue_recommendation(reason=None)

    def run_due_look(self) -> None:
        """Run an interim analysis if the subjects before the first pending one reach a planned look."""
        if not stages.is_look_due(self.design, self.state, self.state.resolved):
            return
        run = find_complete_run(self.transaction, self.state)
        if stages.is_look_due(self.design, self.state, run.subjects):
            self.execute(ApplyStoppingRule(run))

    def finish_trial(self, reason: str) -> Recommendation:
        """Mark the pending outcomes missing and issue the recommendation, unless the trial has finished."""
        if not self.state.recommendation:
            stages.check_available("finish", self.design, self.state)
            self.mark_pending_outcomes_missing(reason)
            self._issue_recommendation(reason)
        assert self.state.recommendation
        return self.state.recommendation

    def _issue_recommendation(self, reason: str | None) -> None:
        """Issue the recommendation. At the finish, also cache the secondary results, which share its factorization.

        A correction after the finish does not refill the cache, since each would then fit every outcome.
        """
        analyzer = results.analyze_trial(self.setup, self.state, self.transaction, is_final=True)
        is_first = self.state.recommendation is None
        self.execute(IssueRecommendation(reason, analyzer.primary_result))
        if is_first and self.design.other_outcomes:
            result_cache.write_cached_results(self.state, self.transaction.last_sequence, analyzer.secondary_results)

    def mark_pending_outcomes_missing(self, reason: str) -> None:
        for subject in iter_subjects(self.transaction, "pending"):
            self.execute(MarkMissingAtFinish(subject, reason))

    # Results

    @property
    def data_source(self) -> Source:
        return self.transaction

    def get_status(self) -> Status:
        status, consumers = self._build_status(), get_consumer_statuses(self.transaction)
        return status.model_copy(update={"consumers": consumers}) if consumers else status

    def _build_status(self) -> Status:
        sequence = self.transaction.head.sequence
        if self.setup.site:
            return build_status_at_site(self.design, self.state, self.setup.site, sequence)
        is_look_blocked = stages.is_look_due(self.design, self.state, self.state.resolved)
        blocking_subject = find_first_pending(self.transaction) if is_look_blocked else None
        return build_status(self.design, self.state, sequence, blocking_subject.subject if blocking_subject else None)

    def analyze(self) -> Analyzer:
        self.check_at_home()
        is_final = self.state.recommendation is not None
        return results.analyze_trial(self.setup, self.state, self.transaction, is_final)

    def estimate(self) -> Recommendation:
        return results.get_current_result(self.analyze(), self.state)

    def get_cached_results(self) -> dict[str, Recommendation] | None:
        """Return what `estimate_others` would compute, if that is cached."""
        cached = result_cache.get_current_cache(self.state)
        return result_cache.decode_results(cached) if cached else None

    def estimate_others(self) -> dict[str, Recommendation]:
        return self.analyze().secondary_results

    # Ids

    def find_subject(self, subject_id: str) -> Subject | None:
        """Return the subject that has or had `subject_id`, if any."""
        key = match_key(subject_id)
        # An allocation looks its id up twice: to detect a repeat, and to validate the event.
        lookup = key, self.transaction.last_sequence
        if lookup == self._absent_key:
            return None
        subject = self.transaction.find_subjects([key]).get(key)
        self._absent_key = None if subject else lookup
        return subject

    def get_subject(self, subject_id: str) -> Subject:
        """Return the subject that has or had `subject_id`, or raise UnknownSubject."""
        if subject := self.find_subject(subject_id):
            return subject
        raise self.build_unknown_subject_error(subject_id)

    def resolve_subject(self, subject_id: str) -> Subject:
        """Look up an id that a user gave. Unlike an id from the log, it may be ambiguous."""
        subject = self.get_subject(subject_id)
        self.check_unambiguous(subject_id, subject)
        return subject

    def check_unambiguous(self, subject_id: str, subject: Subject) -> None:
        """Raise if `subject_id` is a former id of `subject`, and another has enrolled as `subject_id@SUFFIX`."""
        if not self.state.has_former_ids or (key := match_key(subject_id)) == match_key(subject.subject):
            return
        if self._reused_keys is None:
            self._reused_keys = self.transaction.find_reused_keys()
        positions = [position for stem, position in self._reused_keys if stem == key and position != subject.position]
        others = self.transaction.get_subjects_at(positions) if positions else []
        if other_ids := [quote_text(other.subject) for other in others if other.state != "void"]:
            raise UnknownSubject(
                f"The id {quote_text(subject_id)} is ambiguous: it could mean {quote_text(subject.subject)}, which had "
                f"it before an amendment, or {' or '.join(other_ids)}. Use the subject's current id."
            )

    def get_marks(self, keys: Sequence[str]) -> dict[str, int]:
        """Return `EXCLUDED` or `SHARED` for each of the match keys `keys` that has such a mark."""
        if not (self.state.excluded_count or self.state.has_former_ids):
            return {}
        return self.transaction.get_marks(keys)

    def get_mark(self, subject_id: str) -> int | None:
        key = match_key(subject_id)
        return self.get_marks([key]).get(key)

    def is_excluded(self, subject_id: str) -> bool:
        return self.get_mark(subject_id) == EXCLUDED

    def is_unused_id(self, subject_id: str) -> bool:
        """Return whether `subject_id` has neither a subject nor a mark."""
        return self._is_bulk_insert or (self.find_subject(subject_id) is None and self.get_mark(subject_id) is None)

    def build_unknown_subject_error(self, subject_id: str) -> TsnaError:
        """Return the error for an id that has no subject, with the cause if it has a mark."""
        mark = self.get_mark(subject_id)
        if mark == SHARED:
            return screening.build_shared_id_error(subject_id, self.state.local_site)
        cause = ": it was excluded at screening" if mark == EXCLUDED else ""
        return UnknownSubject(f"No subject {quote_text(subject_id)} has been allocated{cause}. Check the id.")

    # Aggregates and events

    def load_aggregate(self, subject: Subject, outcome: str | None = None) -> SubjectAggregate:
        """Load `subject` with its primary outcome, and with `outcome`."""
        return load_aggregates(self.transaction, self.design, [subject], [outcome])[0]

    def load_full_aggregate(self, subject: Subject) -> SubjectAggregate:
        """Load `subject` with every outcome."""
        return load_aggregates(self.transaction, self.design, [subject], self.setup.outcomes)[0]

    def read_history(self, subject: Subject) -> list[Event]:
        """Return the unredacted events of `subject`, oldest first."""
        outcome_names = [outcome.name for outcome in self.setup.outcomes.values()]
        return [stored.decode() for stored in self.transaction.read_history(subject, outcome_names)]

    def read_outcome_events(self, aggregate: SubjectAggregate, reading: Reading) -> list[OutcomeEvent]:
        """Return the events of the observation that `reading` names."""
        key = aggregate.get_key(reading.outcome, reading.member)
        history = read_observation_history(self.transaction, aggregate, key)
        return [event for stored in history if isinstance(event := stored.decode(), OutcomeEvent)]

    def iter_events_of_type(self, type_name: str) -> Iterator[Event]:
        return (stored.decode() for stored in self.transaction.read_events_of_types([type_name]))
