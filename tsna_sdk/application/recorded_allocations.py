"""Records the arms of a roster's subjects, by name or by the numbers of their kits."""

from collections.abc import Collection, Iterable, Mapping
from datetime import date
from typing import Any

from tsna_sdk.allocation.policies import build_site_draw, draw_site_arm
from tsna_sdk.application import rosters
from tsna_sdk.application.paging import SUBJECT_BATCH_SIZE, iter_pages
from tsna_sdk.application.restores import confirm_restore
from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.domain import blinding, enrollment, screening, stages
from tsna_sdk.domain.allocation_dates import DateAllocation
from tsna_sdk.domain.recorded_allocations import KitSlot, RecordAllocations, choose_period
from tsna_sdk.model.assignments import Assignments, parse_arm, parse_kit_number
from tsna_sdk.model.design import Design
from tsna_sdk.model.errors import DuplicateSubject, InvalidInput
from tsna_sdk.model.formatting import format_argument, quote_text
from tsna_sdk.model.ids import clean_name, match_key
from tsna_sdk.model.job_results import Progress
from tsna_sdk.model.roster import Roster
from tsna_sdk.model.sites import SiteIssued
from tsna_sdk.model.subjects import Allocation, Candidate
from tsna_sdk.model.value_dates import parse_allocation_date
from tsna_sdk.store.protocol import iter_subjects


def parse_assignments(design: Design, raw_value: Any, by_kit: bool) -> tuple[Roster, Assignments]:
    """Validate a mapping from ids or candidates to arms or, with `by_kit`, to kit numbers."""
    if not hasattr(raw_value, "items") or hasattr(raw_value, "columns"):
        raise InvalidInput(
            f"arms must be a mapping from subjects to arms, such as {{'a': {design.control!r}}}, got "
            f"{format_argument(raw_value)}. Use tables.import_roster for a table."
        )
    pairs = list(raw_value.items())
    roster = rosters.build_roster(design, [subject for subject, _ in pairs])
    assignments: dict[str, str | int] = {}
    for (key, candidate), (_, value) in zip(roster.by_key.items(), pairs, strict=True):
        try:
            assignments[key] = parse_kit_number(value) if by_kit else parse_arm(design, value)
        except InvalidInput as error:
            raise InvalidInput(f"{quote_text(candidate.subject)}: ", error) from None
    return roster, assignments


def parse_dates(roster: Roster, raw_value: Any) -> dict[str, date]:
    """Validate one date for all of `roster`, or a mapping from its ids to dates. Return the dates by key."""
    if not hasattr(raw_value, "items"):
        return {} if raw_value is None else dict.fromkeys(roster.by_key, parse_allocation_date(raw_value))
    dates = {}
    for raw_id, day in raw_value.items():
        subject_id = clean_name(raw_id.subject if isinstance(raw_id, Candidate) else raw_id, "id")
        if match_key(subject_id) not in roster.by_key:
            raise InvalidInput(f"assigned_on must name only subjects that are in arms, got {quote_text(subject_id)}.")
        dates[match_key(subject_id)] = parse_allocation_date(day)
    return dates


def record_roster(
    unit: UnitOfWork,
    roster: Roster,
    assignments: Assignments,
    reason: str,
    progress: Progress | None = None,
    dates: Mapping[str, date] | None = None,
) -> rosters.RosterAllocations:
    """Enroll the new subjects of `roster` that are in `assignments`, and repeat the known subjects' allocations.

    `dates` has dates of allocation by key. They apply to known subjects too, unless TSNA drew their arms.
    """
    keys = list(roster.by_key)
    new_assignments = check_assignments(unit, roster, assignments)
    result = rosters.repeat_known_allocations(unit, roster)
    indexes = [index for index, key in enumerate(keys) if key in new_assignments]
    period = choose_period(unit.design, unit.state, (arm for arm in new_assignments.values() if isinstance(arm, str)))
    with unit.prepare_bulk_insert(len(indexes)):
        for page in iter_pages(indexes, progress, size=SUBJECT_BATCH_SIZE):
            pairs = [(roster.by_key[keys[index]], new_assignments[keys[index]]) for index in page]
            subjects = unit.execute(RecordAllocations(pairs, period, reason, roster.source))
            allocations = rosters.list_new_members(unit, subjects, [candidate for candidate, _ in pairs])
            for index, allocation in zip(page, allocations, strict=True):
                result.set_allocation(index, allocation)
    if dates:
        _record_dates(unit, zip(keys, result.allocations, strict=True), dates)
    if indexes:
        confirm_restore(unit.transaction)
    if indexes and unit.state.recommendation:
        unit.mark_pending_outcomes_missing("recorded after the finish")
    return result


def _record_dates(
    unit: UnitOfWork, allocations: Iterable[tuple[str, Allocation | None]], dates: Mapping[str, date]
) -> None:
    """Date each recorded allocation, which is paired with its key, if `dates` has that key."""
    for key, allocation in allocations:
        if allocation and allocation.stage == "recorded" and key in dates:
            unit.execute(DateAllocation(allocation.subject, dates[key]))


def check_assignments(unit: UnitOfWork, roster: Roster, assignments: Assignments) -> dict[str, str | KitSlot]:
    """Return the arm or the kit's slot of each new subject. Raise if an assignment contradicts the trial."""
    unit.check_at_home()
    if any(isinstance(value, str) for value in assignments.values()):
        # Even for a known subject, since accepting its arm would confirm a guess.
        blinding.check_may_allocate(unit.design, unit.state)
    new_values: dict[str, str | int] = {}
    for keys in iter_pages([key for key in roster.by_key if key in assignments]):
        subjects, inactive_keys = rosters.find_page_subjects(unit, {key: roster.by_key[key] for key in keys})
        for key, mark in unit.get_marks(keys).items():
            screening.check_unmarked(roster.by_key[key].subject, mark)
        for key in keys:
            if subject := subjects.get(key):
                _check_same_assignment(enrollment.build_allocation(subject), assignments[key])
            elif key not in inactive_keys:
                new_values[key] = assignments[key]
    kits = {key: value for key, value in new_values.items() if isinstance(value, int)}
    if kits:
        return dict(_resolve_kits(unit, roster, kits))
    # A write-off can finish the trial before the lost file's subjects are entered.
    has_lost_site = any(site.written_off for site in unit.state.sites.values())
    if new_values and unit.state.recommendation and not has_lost_site:
        raise stages.build_no_slot_error(unit.design, unit.state)
    return {key: str(arm) for key, arm in new_values.items()}


def _check_same_assignment(allocation: Allocation, value: str | int) -> None:
    if value not in (allocation.arm, allocation.kit):
        stored = allocation.arm if isinstance(value, str) else f"kit {allocation.kit}" if allocation.kit else "no kit"
        raise DuplicateSubject(
            f"{quote_text(allocation.subject)} is already allocated, with {stored}, got {value}. An arm never "
            "changes: leave this subject out, and add a note if it got another treatment."
        )


def _resolve_kits(unit: UnitOfWork, roster: Roster, kits: Mapping[str, int]) -> Iterable[tuple[str, KitSlot]]:
    """Yield each key of `kits` with its kit's slot. Raise unless the kit is unused, and from the subject's stratum."""
    unit.check_may_draw()
    slots = _find_kit_slots(unit, set(kits.values()))
    holders = {
        subject.kit: subject.subject
        for subject in iter_subjects(unit.transaction)
        if subject.kit in slots and subject.state != "void"
    }
    for key, kit in kits.items():
        candidate = roster.by_key[key]
        _check_kit(candidate, kit, slots.get(kit), holders.get(kit))
        holders[kit] = candidate.subject
        yield key, slots[kit]


def _check_kit(candidate: Candidate, kit: int, slot: KitSlot | None, holder: str | None) -> None:
    name = quote_text(candidate.subject)
    if slot is None:
        raise InvalidInput(f"{name}: kit must be a number that was issued to a sealed site, got {kit}.")
    if holder:
        raise DuplicateSubject(f"{name}: kit {kit} already belongs to {quote_text(holder)}. Check both numbers.")
    if slot.stratum != candidate.stratum:
        raise InvalidInput(
            f"{name}: kit {kit} was packed for the stratum {quote_text(slot.stratum)}, got "
            f"{quote_text(candidate.stratum)}. Check the number, and give the kit's stratum."
        )


def _find_kit_slots(unit: UnitOfWork, numbers: Collection[int]) -> dict[int, KitSlot]:
    """Return the slot of each of `numbers` that was issued, from the last issue that has it."""
    slots = {}
    for issued in unit.iter_events_of_type("site_issued"):
        assert isinstance(issued, SiteIssued)
        for stratum, slot_list in issued.lists.items():
            for offset, number in enumerate(slot_list.kits, slot_list.first):
                if number in numbers:
                    arm = draw_site_arm(unit.setup.seed, issued, stratum, offset)
                    draw = build_site_draw(unit.design, issued, stratum, offset, arm)
                    slots[number] = KitSlot(issued.name, stratum or None, draw)
    return slots
