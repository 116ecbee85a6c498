"""A copy or backup as a merge source. It shares the local log up to the event at which the two forked."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

from tsna_sdk.application.paging import iter_pages
from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.domain import enrollment, recorded_allocations, stages
from tsna_sdk.domain.derived_events import ClosePilot
from tsna_sdk.model import baselines
from tsna_sdk.model.allocation_events import SubjectAllocated
from tsna_sdk.model.amendments import BudgetChanged, PlanChange, Screening, SubjectAmendment
from tsna_sdk.model.derived_events import ArmsDropped, EnrollmentContinued, EnrollmentStopped, PilotClosed
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.events import Event
from tsna_sdk.model.formatting import format_exact, format_list, quote_text
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.job_results import Problem
from tsna_sdk.model.merge_events import EventSkipped
from tsna_sdk.model.outcome_events import OutcomeEvent, OutcomeMissing
from tsna_sdk.model.sites import SiteWrittenOff
from tsna_sdk.model.subjects import Reading, Subject
from tsna_sdk.model.trial_events import ComparisonViewed
from tsna_sdk.replication.decisions import adapt_decision
from tsna_sdk.replication.merge_source import MAX_LISTED_IDS, Conflict, MergeSource
from tsna_sdk.store.protocol import Transaction, iter_events, iter_subjects

# The key of the subject's id, its arm and its stratum.
type _AllocationKey = tuple[str, str | None, str | None]


class CopySource(MergeSource):
    """Every merge reads all of the copy's events since the fork, so a conflict is reported until it is resolved."""

    def __init__(self, unit: UnitOfWork, remote: Transaction, file_name: str) -> None:
        super().__init__(unit, remote, file_name)
        fork_sequence = count_shared_events(unit.transaction, remote)
        self._local_events = list(iter_events(unit.transaction, after=fork_sequence))
        self._remote_events = list(iter_events(remote, after=fork_sequence))

        local_allocations = _filter_allocations(self._local_events)
        self._remote_allocations = _filter_allocations(self._remote_events)
        self._shared_subject_count = unit.state.last_position - len(local_allocations)
        self._positions_by_event_id = self._match_allocations(local_allocations)
        self._has_reused_draws = self._has_own_draws(local_allocations)
        self._recorded_periods: dict[int, int] = {}
        self._converted_ids: list[str] = []

        self._new_events = self._select_new_events()
        # The copy's pilot is closed here only for the sake of a later event that depends on its shares.
        dependents = SubjectAllocated | ArmsDropped | EnrollmentStopped
        self._last_pilot_dependent = max(
            (event.sequence for event in self._new_events if isinstance(event, dependents)), default=0
        )

    def _match_allocations(self, local_allocations: Sequence[SubjectAllocated]) -> dict[str, int]:
        """Return the local position of each remote allocation that was merged, or that both files made."""
        numbered = list(enumerate(local_allocations, self._shared_subject_count + 1))
        by_id = {event.id: position for position, event in numbered}
        by_key = {
            _get_allocation_key(event): position
            for position, event in numbered
            if not event.site and event.id not in self._remote_ids
        }
        positions = {
            event.id: by_id.get(event.id) or (None if event.site else by_key.get(_get_allocation_key(event)))
            for event in self._remote_allocations
        }
        return {event_id: position for event_id, position in positions.items() if position}

    def _has_own_draws(self, local_allocations: Sequence[SubjectAllocated]) -> bool:
        """Return whether this file has used a draw that the remote one has not used for the same subject."""
        remote_draws = filter(_is_home_draw, self._remote_allocations)
        matched_positions = {self._positions_by_event_id.get(event.id) for event in remote_draws}
        numbered = enumerate(local_allocations, self._shared_subject_count + 1)
        return any(_is_home_draw(event) and position not in matched_positions for position, event in numbered)

    def _list_local_only_events(self) -> list[Event]:
        return [event for event in self._local_events if event.id not in self._remote_ids]

    @cached_property
    def _remote_ids(self) -> set[str]:
        return {event.id for event in self._remote_events}

    def iter_new_events(self) -> Iterator[Event]:
        for page in iter_pages(self._new_events):
            self._cache_shared_positions(page)
            yield from page

    def _cache_shared_positions(self, events: Sequence[Event]) -> None:
        """Look up the subjects of `events` in one query. Those from before the fork have equal positions in both."""
        keys = [match_key(subject_id) for event in events if (subject_id := event.subject_id)]
        for key, position in zip(keys, self._remote.get_positions(keys), strict=True):
            if 0 < position <= self._shared_subject_count:
                self._local_positions[key] = position

    def _select_new_events(self) -> list[Event]:
        """Return the remote events that the local log lacks, apart from those that must not be merged."""
        local_ids = {event.id for event in self._local_events}
        last_merged_screening = {
            match_key(event.subject): event.sequence
            for event in self._remote_events
            if event.id in local_ids and isinstance(event, Screening)
        }

        def is_mergeable(event: Event) -> bool:
            if _is_missing_at_finish(event):
                return False
            if isinstance(event, SubjectAllocated):
                return event.id not in self._positions_by_event_id
            if isinstance(event, Screening):
                return event.sequence > last_merged_screening.get(match_key(event.subject), 0)
            return True

        new_events: list[Event] = []
        for event in self._remote_events:
            if event.id not in local_ids and not (isinstance(event, EventSkipped) and event.skipped_id in local_ids):
                (new_events if is_mergeable(event) else self.omitted_events).append(event)
        return new_events

    def _find_local_position(self, remote_subject: Subject) -> int:
        if remote_subject.position <= self._shared_subject_count:
            return remote_subject.position
        allocation = self._remote_allocations[remote_subject.position - self._shared_subject_count - 1]
        return self._positions_by_event_id[allocation.id]

    def read_outcome_events(self, reading: Reading | OutcomeEvent) -> list[OutcomeEvent]:
        return [change for change in super().read_outcome_events(reading) if not _is_missing_at_finish(change)]

    def _append_allocation(self, event: SubjectAllocated) -> Subject | None:
        """Append a home allocation: as a draw if it is the next one here, and otherwise as a recorded arm."""
        unit = self._unit
        if repeated := self._find_lost_site_subject(event):
            self._merge_repeated_allocation(event, repeated)
            self._positions_by_event_id[event.id] = repeated.position
            return None
        subject_id = self._collisions.claim_id_for_copy(event.subject)
        if event.stage == "recorded":
            event = event.model_copy(update={"period": self._get_recorded_period(event)})
        elif self._has_reused_draws or not enrollment.is_next_draw(unit.setup, unit.state, event):
            # A later arm could match the next draw only by chance.
            self._has_reused_draws = True
            self._converted_ids.append(subject_id)
            reason = "allocated in another copy of the trial"
            event = recorded_allocations.convert_to_recorded(event, self._get_recorded_period(event), reason)
        subject = self.append_event(event, subject=subject_id)
        self._positions_by_event_id[event.id] = unit.state.last_position
        return subject

    def _find_lost_site_subject(self, event: SubjectAllocated) -> Subject | None:
        """Return the site's subject that `event` entered from paper, after the remote file wrote off that site."""
        subject = self._unit.find_subject(event.subject) if event.stage == "recorded" else None
        return subject if subject and subject.arm == event.arm and subject.site in self._written_off_sites else None

    @cached_property
    def _written_off_sites(self) -> set[str]:
        events = (stored.decode() for stored in self._remote.read_events_of_types(["site_written_off"]))
        return {event.name for event in events if isinstance(event, SiteWrittenOff)}

    def _get_recorded_period(self, event: SubjectAllocated) -> int:
        """Return the local period for the recorded arms of the remote period that `event` is in."""
        periods = self._remote_periods
        if (remote_period := periods[event.id]) not in self._recorded_periods:
            arms = (
                other.arm
                for other in _filter_allocations(self._new_events)
                if not other.site and other.sequence >= event.sequence and periods[other.id] == remote_period
            )
            period = recorded_allocations.choose_period(self._unit.design, self._unit.state, arms)
            self._recorded_periods[remote_period] = period
        return self._recorded_periods[remote_period]

    @cached_property
    def _remote_periods(self) -> dict[str, int]:
        """The period of each remote allocation since the fork, by its event's id."""
        subjects = islice(iter_subjects(self._remote), self._shared_subject_count, None)
        return {event.id: subject.period for event, subject in zip(self._remote_allocations, subjects, strict=True)}

    def merge_trial_event(self, event: Event) -> bool:
        """Merge a plan change or a view. A derived event is computed again from the local data."""
        unit = self._unit
        match event:
            case ComparisonViewed() if event.time <= (unit.state.finished_at or event.time):
                self.append_event(event)
                return True
            case PilotClosed() | EnrollmentContinued() | ArmsDropped() | EnrollmentStopped() if unit.has_placeholders:
                # It used a value that has since been erased, so it cannot be computed again.
                return self._merge_decision(event)
            case PilotClosed() if event.sequence < self._last_pilot_dependent:
                is_open = not unit.state.split and not unit.state.recommendation
                if stages.is_pilot_due(unit.design, unit.state) or (is_open and event.reason):
                    unit.execute(ClosePilot(event.reason))
            case ArmsDropped() | EnrollmentStopped():
                unit.run_due_look()
            case _ if isinstance(event, PlanChange):
                return self._merge_plan_change(event)
        return False

    def _merge_decision(self, event: Event) -> bool:
        """Append a pilot closure or an interim analysis as the remote file decided it."""
        changes = adapt_decision(self._unit, event)
        if changes is not None:
            self.append_event(event, None, **changes)
        return changes is not None

    def _merge_plan_change(self, event: PlanChange) -> bool:
        """Append a new budget or a closure of enrollment, unless enrollment has ended permanently."""
        design, state = self._unit.design, self._unit.state
        if state.recommendation or state.stopped:
            return False
        if self._has_plan_conflict:
            raise InvalidInput("Each file has set another size for the trial. Set the right budget in both.")
        if isinstance(event, BudgetChanged):
            self.append_event(event, previous=state.budget, previous_funds=state.funds.total if state.funds else None)
        elif stages.explain_unavailable("close_enrollment", design, state):
            return False
        else:
            self.append_event(event)
        return True

    @cached_property
    def _has_plan_conflict(self) -> bool:
        """Whether the last plan changes of the two files differ. Closing enrollment counts as a budget of None."""
        local_budgets, remote_budgets = (
            [
                (event.funds or event.budget) if isinstance(event, BudgetChanged) else None
                for event in events
                if isinstance(event, PlanChange)
            ]
            for events in (self._list_local_only_events(), self._remote_events)
        )
        return bool(local_budgets and remote_budgets) and local_budgets[-1] != remote_budgets[-1]

    def complete_merge(self, conflicts: Sequence[Conflict]) -> list[Problem]:
        if self._converted_ids:
            self._report(
                f"This file and {self.file_name} allocated separately. Every subject keeps the arm that it was given, "
                "and the report lists these as a deviation, with recorded arms: "
                f"{format_list(self._converted_ids, MAX_LISTED_IDS)}. From now on, allocate in only one file."
            )
        problems = [*self._problems, *self._find_baseline_conflicts(), *map(self._build_problem, conflicts)]
        return list(dict.fromkeys(problems))

    def _build_problem(self, conflict: Conflict) -> Problem:
        event, _, error = conflict
        if isinstance(event, OutcomeEvent):
            return Problem((), event.subject, str(error))
        label = event.type.replace("_", " ").capitalize()
        return Problem((), event.subject_id, f"{label} in {self.file_name}, but not here. {error}")

    def _find_baseline_conflicts(self) -> Iterator[Problem]:
        """Yield a problem where both files made one allocation with different baselines, unless it was amended."""
        names = self._unit.design.baselines
        local_baselines = {
            _get_allocation_key(event): event.baseline for event in _filter_allocations(self._local_events)
        }
        for event in self._remote_allocations:
            local_baseline = local_baselines.get(_get_allocation_key(event), event.baseline)
            differences = baselines.find_differences(names, event.baseline, local_baseline)
            if not differences or self._is_amended(event):
                continue
            for name, remote_value in differences.items():
                local_text = format_exact(baselines.unpack_baseline(names, local_baseline).get(name)) or "blank"
                message = (
                    f"The baseline of {quote_text(event.subject)} is {local_text} here and "
                    f"{format_exact(remote_value)} in {self.file_name}. Amend the wrong one."
                )
                yield Problem((), event.subject, message)

    def _is_amended(self, allocation: SubjectAllocated) -> bool:
        local_history = self._unit.read_history(self.resolve_subject(allocation.subject))
        events = [*local_history, *self.read_history(allocation.subject)]
        return any(isinstance(event, SubjectAmendment) for event in events)


def count_shared_events(local: Transaction, remote: Transaction) -> int:
    """Return the length of the two logs' common prefix, by binary search on their hashes."""
    sequences = range(1, min(local.head.sequence, remote.head.sequence) + 1)
    return bisect_left(sequences, True, key=lambda number: local.get_head_at(number) != remote.get_head_at(number))


def _filter_allocations(events: Sequence[Event]) -> list[SubjectAllocated]:
    return [event for event in events if isinstance(event, SubjectAllocated)]


def _is_home_draw(event: SubjectAllocated) -> bool:
    return not event.site and event.stage != "recorded"


def _get_allocation_key(event: SubjectAllocated) -> _AllocationKey:
    return match_key(event.subject), event.arm, event.stratum


def _is_missing_at_finish(event: Event) -> bool:
    """Return whether `finish` appended the event. Finishing a copy does not finish the trial."""
    return isinstance(event, OutcomeMissing) and event.at_finish
