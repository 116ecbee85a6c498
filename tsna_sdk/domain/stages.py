"""Which actions each stage allows, and when a derived event is due."""

from bisect import bisect_right
from collections.abc import Sequence

from tsna_sdk.domain.state import State
from tsna_sdk.model.allocation_events import Slot
from tsna_sdk.model.design import Design
from tsna_sdk.model.errors import AwaitingPilot, EnrollmentClosed, HomeOnly, WrongStage
from tsna_sdk.model.formatting import format_count, format_list, format_split
from tsna_sdk.model.money import format_money
from tsna_sdk.model.remedies import suggest_call, suggest_options
from tsna_sdk.model.results import Action
from tsna_sdk.stats.boundaries import list_look_counts


def count_available_slots(design: Design, state: State, extend_pilot: bool) -> int:
    """Count the subjects that the current stage can still take."""
    if not state.is_enrolling:
        return 0
    if state.split or state.local_site or (extend_pilot and design.adapts):
        return state.free_slots
    return max(0, min(design.pilot_size - state.allocated, state.free_slots))


def has_capacity(design: Design, state: State, extend_pilot: bool, slots: Sequence[Slot | None]) -> bool:
    """Return whether subjects with `slots` fit. A roster's blocks may overfill the pilot, to stay whole."""
    overflow = slots[count_available_slots(design, state, extend_pilot) :]
    if not overflow:
        return True
    return state.get_stage(design) in ("pilot", "waiting") and len(slots) <= state.free_slots and None not in overflow


def check_at_home(state: State) -> None:
    """Raise HomeOnly in a site's file."""
    if explanation := explain_home_only(state):
        raise HomeOnly(explanation)


def check_available(action: Action, design: Design, state: State) -> None:
    """Raise HomeOnly or WrongStage unless this file and its stage allow `action`."""
    check_at_home(state)
    if explanation := explain_unavailable(action, design, state):
        raise WrongStage(explanation)


def explain_home_only(state: State) -> str | None:
    """Return the message for a home-only action in a site's file, or None at home."""
    if not state.local_site:
        return None
    return (
        f"This is the file of the site {state.local_site}. Only the home file can do that, or show the arms together."
    )


def build_no_slot_error(design: Design, state: State) -> WrongStage:
    """Return the error that says why no subject can be allocated now."""
    if state.local_site:
        return EnrollmentClosed(
            "This site's file has no slots left. For more, send it home to be merged and issued again."
        )
    is_out_of_funds = state.funds is not None and state.budget < state.funds.max_budget
    if state.is_enrolling and not state.free_slots:
        limit = "that the funds cover" if is_out_of_funds else "of the budget"
        return EnrollmentClosed(
            f"Sites hold the last {format_count(state.reserved, 'slot')} {limit}. To release some, merge a "
            "site's file and reissue it with fewer slots."
        )
    if state.recommendation:
        return EnrollmentClosed("The trial has finished, so it takes no more subjects. Read its recommendation.")
    if state.get_stage(design) == "follow_up":
        advice = "Record the outcomes that are due, or finish the trial."
        if state.stopped:
            return EnrollmentClosed(f"Enrollment stopped early. {advice}")
        cause = f"The budget of {state.budget:,} is allocated"
        if is_out_of_funds:
            cause = (
                f"The {format_money(max(state.available_funds, 0))} left of the funds does not cover the costliest arm"
            )
        remedy = suggest_call(
            "set_funds" if is_out_of_funds or (state.funds and state.closed) else "set_budget", reason=...
        )
        cause = "Enrollment was closed" if state.closed else cause
        return EnrollmentClosed(f"{cause}. {advice} To enroll more, use ", remedy, ".")
    pending_text = format_count(design.pilot_size - state.pilot_resolved, "outcome")
    return AwaitingPilot(
        f"The pilot is waiting for {pending_text}. Record them, or go on with what is in by ",
        suggest_call("close_pilot", reason=...),
        f", or keep enrolling, split {format_split(design.first_shares)}, with ",
        suggest_options(extend_pilot=True),
        ".",
    )


def explain_unavailable(action: Action, design: Design, state: State) -> str | None:
    """Return the reason why the stage does not allow `action`, or None if it does."""
    if state.local_site:
        return explain_home_only(state)
    if state.recommendation:
        return "The trial has finished. Read its recommendation."
    if action == "finish":
        sites_with_slots = [name for name, site in state.sites.items() if site.slots]
        if not sites_with_slots:
            return None
        return (
            f"Slots are still reserved for {format_list(sites_with_slots)}, and may have been used. Merge each file "
            "and reissue it with no slots, or write it off."
        )
    if action == "set_budget":
        return "The stopping rule has ended enrollment permanently." if state.stopped else None
    if action == "close_enrollment":
        if not state.allocated and not state.reserved:
            return "The trial has no subjects yet. To abandon it, finish it."
        return None if state.is_enrolling else "Enrollment is already over."
    is_closed = state.split and not is_pilot_due(design, state)
    if not design.adapts and (action == "extend_pilot" or is_closed or not state.allocated):
        return "This trial's shares are fixed, and it never waits for outcomes. Continue allocating and recording."
    if is_closed:
        return "The pilot is already closed. Continue allocating and recording."
    if action == "close_pilot" and not state.allocated:
        return "The pilot has no subjects yet. Allocate some first."
    if action == "extend_pilot" and state.get_stage(design) != "waiting":
        return "The pilot can be extended only while it is full and waiting for outcomes."
    return None


def is_pilot_due(design: Design, state: State) -> bool:
    """Return whether the pilot should close now, or be recomputed after a correction."""
    if state.recommendation:
        return False
    if state.split:
        return state.split_outdated and not state.split_is_frozen
    completed_count = state.pilot_resolved if design.adapts else state.allocated
    return completed_count >= design.pilot_size


def list_look_sizes(design: Design, state: State) -> tuple[int, ...]:
    """Return `Design.looks` for the current budget."""
    return list_look_counts(state.budget, design.pilot_size)


def is_look_due(design: Design, state: State, complete_count: int) -> bool:
    """Return whether a complete run of `complete_count` subjects reaches a look that has not been taken."""
    if not (design.early_stop or design.drops) or state.get_stage(design) != "adaptive":
        return False
    counts = list_look_sizes(design, state)
    return bisect_right(counts, complete_count) > bisect_right(counts, state.last_look_size)


def is_recommendation_due(design: Design, state: State) -> bool:
    """Return whether follow-up is complete, or the data have changed since the last recommendation."""
    if state.recommendation:
        return state.recommendation_outdated
    return state.resolved == state.allocated and state.get_stage(design) == "follow_up" and not state.reserved
