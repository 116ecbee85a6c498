"""Allocates one subject, or a roster in a random order that does not depend on the order of its rows."""

import itertools
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from functools import cached_property
from io import IOBase
from math import ceil
from operator import attrgetter
from typing import Any

from tsna_sdk.allocation.costs import count_affordable
from tsna_sdk.allocation.policies import compute_max_wave_cost
from tsna_sdk.allocation.rosters import MIN_SIZE_TO_SPLIT
from tsna_sdk.allocation.waves import Wave
from tsna_sdk.application.baselines import record_from_roster
from tsna_sdk.application.paging import SUBJECT_BATCH_SIZE, iter_pages
from tsna_sdk.application.restores import warn_if_unconfirmed
from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.domain import blinding, enrollment, observations, screening, stages
from tsna_sdk.domain.enrollment import AllocateSubjects, ListMembers
from tsna_sdk.domain.funds import Funds
from tsna_sdk.domain.subject_aggregate import SHARED, SubjectAggregate
from tsna_sdk.model.design import MAX_BUDGET, Design
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.formatting import format_argument
from tsna_sdk.model.id_pattern import format_numbered_id
from tsna_sdk.model.ids import Id, match_key
from tsna_sdk.model.job_results import Progress
from tsna_sdk.model.roster import Roster
from tsna_sdk.model.subjects import INACTIVE_STATES, Allocation, Candidate, Subject
from tsna_sdk.store.protocol import PAGE_SIZE

# The waves in which a roster fills the budget of a trial that can stop early, unless `count` is given.
DEFAULT_WAVE_COUNT = 4
_get_allocation_details = attrgetter(*(field.name for field in fields(Allocation) if field.name != "subject"))


class RosterAllocations:
    """The allocations of a roster's candidates, by their indexes in it.

    Most differ only in their ids, and share the rest to save memory until `allocations` is read.
    """

    def __init__(self, candidate_count: int) -> None:
        self.inactive_keys: set[str] = set()
        """The keys of the candidates that are void, withdrawn or excluded."""
        self._subject_ids = [""] * candidate_count
        self._details: list[tuple[Any, ...]] = [()] * candidate_count
        self._distinct_details: dict[tuple[Any, ...], tuple[Any, ...]] = {}

    def set_allocation(self, index: int, allocation: Allocation) -> None:
        details = _get_allocation_details(allocation)
        self._subject_ids[index] = allocation.subject
        self._details[index] = self._distinct_details.setdefault(details, details)

    def has_allocation(self, index: int) -> bool:
        return bool(self._details[index])

    @cached_property
    def allocations(self) -> list[Allocation | None]:
        """Each candidate's allocation, if it has one."""
        pairs = zip(self._subject_ids, self._details, strict=True)
        return [Allocation(subject_id, *details) if details else None for subject_id, details in pairs]


def generate_subject_id(unit: UnitOfWork) -> str:
    """Return the first unused numbered id after the last position."""
    numbers = itertools.count(unit.state.last_position + 1)
    subject_ids = (format_numbered_id(unit.design.id_pattern, number) for number in numbers)
    if site := unit.state.local_site:
        # Every site counts from the same number.
        subject_ids = (f"{subject_id}@{site}" for subject_id in subject_ids)
    return next(filter(unit.is_unused_id, subject_ids))


def allocate_subject(unit: UnitOfWork, candidate: Candidate, extend_pilot: bool) -> Allocation:
    """Allocate `candidate`, or return its allocation again if its id is known."""
    if subject := unit.find_subject(candidate.subject):
        unit.check_unambiguous(candidate.subject, subject)
        if subject.state in INACTIVE_STATES:
            raise observations.build_inactive_error(subject, member=None)
        enrollment.check_spelling(candidate.subject, subject)
        return _repeat_allocation(unit, candidate, subject)
    blinding.check_may_allocate(unit.design, unit.state)
    # A fault in the candidate is reported even if the trial has no slot for it.
    screening.check_unmarked(candidate.subject, unit.get_mark(candidate.subject), unit.state.local_site)
    screening.check_id_format(unit.design, candidate.subject)
    unit.design.check_stratum(candidate.stratum)
    warn_if_unconfirmed(unit.transaction)
    (allocation,) = _enroll_subjects(unit, AllocateSubjects([candidate], [None], extend_pilot))
    return allocation


def build_roster(design: Design, subjects: Iterable[Id | Candidate]) -> Roster:
    """Validate `subjects` against `design`, before the trial is locked."""
    if isinstance(subjects, str | bytes) or not isinstance(subjects, Iterable):
        raise InvalidInput(
            f"subjects must be a list of ids, such as ['a', 'b'], got {format_argument(subjects)}. Use allocate for "
            "one id, or import_roster for a file."
        )
    # Iterating over these would irreversibly allocate the column names, or whole lines.
    if hasattr(subjects, "columns"):
        raise InvalidInput(
            "subjects must be a list of ids, got a whole table. Pass its column of ids, as in table['id'], or use "
            "tables.import_roster."
        )
    if isinstance(subjects, IOBase):
        raise InvalidInput("subjects must be a list of ids, got an open file. Pass its path to tables.import_roster.")
    roster = Roster(design)
    for entry in subjects:
        if isinstance(entry, Candidate):
            roster.add(entry.subject, entry.stratum, entry.baseline, entry.members)
        else:
            roster.add(entry)
    roster.close()
    return roster


def preview_roster(unit: UnitOfWork, roster: Roster, extend_pilot: bool, count: int | None) -> tuple[list[str], int]:
    """Run the checks of `allocate_roster` without a draw. Return the new ids, and how many of them have a slot."""
    new_ids = []
    for page in roster.iter_pages(PAGE_SIZE):
        subjects, inactive_keys = find_page_subjects(unit, page)
        for key, subject in subjects.items():
            enrollment.check_repeat(unit, page[key], subject)
        new_ids += [page[key].subject for key in page if key not in subjects and key not in inactive_keys]
    slot_count = stages.count_available_slots(unit.design, unit.state, extend_pilot)
    if slot_count and not unit.design.adapts:
        slot_count = unit.state.free_slots
    return new_ids, min(len(new_ids), slot_count, _limit_wave(unit, extend_pilot, count))


def allocate_roster(
    unit: UnitOfWork, roster: Roster, extend_pilot: bool, count: int | None, progress: Progress | None
) -> RosterAllocations:
    """Repeat the known subjects' allocations, and allocate as many new subjects as the stage and `count` allow."""
    state, candidates = unit.state, roster.candidates
    result = repeat_known_allocations(unit, roster)
    queue = _shuffle_new_candidates(unit, candidates, result)
    if queue:
        blinding.check_may_allocate(unit.design, state)
        unit.check_may_draw()
        warn_if_unconfirmed(unit.transaction)
    max_allocated = state.allocated + _limit_wave(unit, extend_pilot, count)
    # A pilot that waits for no outcomes closes when it is full, and the next stage then takes the rest.
    while queue:
        free_slots = min(max_allocated - state.allocated, state.free_slots)
        requested_count = min(stages.count_available_slots(unit.design, state, extend_pilot), free_slots)
        if not requested_count:
            break
        waiting = [candidates[index] for index in queue]
        unit.transaction.report_progress()
        queue_indexes, wave = _plan_wave(unit, waiting, requested_count, free_slots)
        unit.transaction.report_progress()
        with unit.prepare_bulk_insert(len(queue_indexes)):
            for page in iter_pages(queue_indexes, progress, size=SUBJECT_BATCH_SIZE):
                slots = [wave[index] if wave else None for index in page]
                command = AllocateSubjects([waiting[index] for index in page], slots, extend_pilot, roster.source)
                for index, allocation in zip(page, _enroll_subjects(unit, command), strict=True):
                    result.set_allocation(queue[index], allocation)
        queue = array("q", (index for index in queue if not result.has_allocation(index)))
        unit.append_derived_events()
    return result


def _shuffle_new_candidates(
    unit: UnitOfWork, candidates: Sequence[Candidate], known: RosterAllocations
) -> Sequence[int]:
    """Return the indexes of the candidates that are not `known`, in the random order that the seed gives their ids."""
    # Arrays, since a list would hold an object for each number.
    indexes, ranks = array("q"), array("d", bytes(8 * len(candidates)))
    for index, candidate in enumerate(candidates):
        if not known.has_allocation(index) and (key := match_key(candidate.subject)) not in known.inactive_keys:
            indexes.append(index)
            ranks[index] = unit.setup.policy.rank_candidate(unit.setup.seed, key)
            unit.transaction.report_progress()
    return array("q", sorted(indexes, key=ranks.__getitem__))


def _plan_wave(
    unit: UnitOfWork, waiting: Sequence[Candidate], requested_count: int, free_slots: int
) -> tuple[Sequence[int], Wave | None]:
    """Return the indexes in `waiting` to allocate now and their slots, if they have any."""
    policy, state = unit.setup.policy, unit.state
    context = enrollment.build_draw_context(unit.setup, state)
    if state.funds and not state.local_site:
        wave = _plan_affordable_wave(unit, state.funds, waiting, requested_count, free_slots)
        max_cost = max(state.funds.list_open_costs(state.dropped))
        requested_count = min(requested_count, count_affordable(state.available_funds, max_cost))
    else:
        wave = policy.plan_wave(context, waiting, requested_count, free_slots)
    if wave is None:
        return range(min(requested_count, len(waiting))), None
    return array("q", wave), policy.balance_wave(context, waiting, wave)


def _plan_affordable_wave(
    unit: UnitOfWork, funds: Funds, waiting: Sequence[Candidate], requested_count: int, free_slots: int
) -> Wave | None:
    """Plan a wave that the funds cover whatever is drawn. Further waves then spend what it leaves."""
    design, state, open_costs = unit.design, unit.state, funds.list_open_costs(unit.state.dropped)
    context = enrollment.build_draw_context(unit.setup, state)
    certain_count = count_affordable(state.available_funds, max(open_costs))
    # The costliest arm must be affordable before each subject of the wave, as it is for a single one.
    amount = state.available_funds - max(open_costs) + min(open_costs)
    # With slots to spare, a wave ends at the end of a small stratum.
    spare_count = MIN_SIZE_TO_SPLIT * len(open_costs) if design.strata else 0
    if len(waiting) > free_slots == state.free_slots and state.budget < funds.max_budget:
        requested_count = min(requested_count, max(free_slots - spare_count, 1))
    while (wave := unit.setup.policy.plan_wave(context, waiting, requested_count, free_slots)) is not None:
        max_cost = compute_max_wave_cost(state.shares, wave, design.costs or ())
        if len(wave) <= certain_count or max_cost <= amount:
            break
        free_slots = max(min(int(len(wave) * amount / max_cost), len(wave) - 1), certain_count)
        requested_count = min(requested_count, max(free_slots - spare_count, 1))
    return wave


def repeat_known_allocations(unit: UnitOfWork, roster: Roster) -> RosterAllocations:
    """Return the result of `roster` before any new subject is allocated."""
    result = RosterAllocations(len(roster.candidates))
    for page_index, page in enumerate(roster.iter_pages(PAGE_SIZE)):
        subjects, inactive_keys = find_page_subjects(unit, page)
        result.inactive_keys.update(inactive_keys)
        for index, (key, candidate) in enumerate(page.items(), page_index * PAGE_SIZE):
            if key in subjects:
                result.set_allocation(index, _repeat_allocation(unit, candidate, subjects[key]))
    return result


def find_page_subjects(unit: UnitOfWork, page: Mapping[str, Candidate]) -> tuple[dict[str, Subject], set[str]]:
    """Return the active subjects of the keys of `page`, and those keys that are void, withdrawn or excluded."""
    subjects, marks = unit.transaction.find_subjects(list(page)), unit.get_marks(list(page))
    for key, subject in subjects.items():
        unit.check_unambiguous(page[key].subject, subject)
    if shared_keys := [key for key, mark in marks.items() if mark == SHARED]:
        raise screening.build_shared_id_error(page[shared_keys[0]].subject)
    active_subjects = {key: subject for key, subject in subjects.items() if subject.state not in INACTIVE_STATES}
    return active_subjects, (subjects.keys() - active_subjects.keys()) | marks.keys()


def _limit_wave(unit: UnitOfWork, extend_pilot: bool, count: int | None) -> int:
    """Return the most subjects that one call may allocate. By default, a trial that can stop early leaves it some."""
    design, state = unit.design, unit.state
    is_limited_by_pilot = design.adapts and not state.split and not extend_pilot
    if count is None and design.early_stop and not (is_limited_by_pilot or state.local_site):
        count = ceil(state.budget / DEFAULT_WAVE_COUNT)
    return count or MAX_BUDGET


def _enroll_subjects(unit: UnitOfWork, command: AllocateSubjects) -> list[Allocation]:
    """Allocate the new subjects of `command`, and then list their members."""
    return list_new_members(unit, unit.execute(command), command.candidates)


def list_new_members(
    unit: UnitOfWork, subjects: Sequence[Subject], candidates: Sequence[Candidate]
) -> list[Allocation]:
    """List the members of the `candidates` that have just become `subjects`, and return their allocations."""
    for subject, candidate in zip(subjects, candidates, strict=True):
        if candidate.members:
            aggregate = SubjectAggregate(subject, unit.setup.outcomes[None].name, is_cluster=True, entries={})
            unit.execute(ListMembers(aggregate, [*candidate.members]))
            record_from_roster(unit, aggregate, candidate)
    return [enrollment.build_allocation(subject) for subject in subjects]


def _repeat_allocation(unit: UnitOfWork, candidate: Candidate, subject: Subject) -> Allocation:
    """Return the allocation of `subject`, and store any new members and added baselines of `candidate`."""
    enrollment.check_repeat(unit, candidate, subject)
    if candidate.members or (unit.setup.original and candidate.baseline is not None):
        aggregate = unit.load_aggregate(subject)
        unit.execute(ListMembers(aggregate, [*candidate.members]))
        record_from_roster(unit, aggregate, candidate)
    return enrollment.build_allocation(subject, repeat=True)
