"""Which planned interim analysis is next, and the information at which each analysis spends alpha."""

from tsna_sdk.domain.state import State
from tsna_sdk.model.design import Design
from tsna_sdk.model.interim_schedule import InterimProgress, compute_look_size
lazy from tsna_sdk.stats.spending import SpendingSchedule

# Follow-up counts as cut short if the response rate since the last look is under this multiple of the earlier rate.
MIN_RELATIVE_RESPONSE_RATE = 0.5


def get_planned_size(state: State) -> int:
    """Return the number of subjects that the final analysis is now expected to have."""
    return state.allocated + state.reserved if state.closed else state.budget


def get_interim_progress(design: Design, state: State) -> InterimProgress | None:
    """Return the progress of the design's `interim_looks`, or None if it has none."""
    if not design.interim_looks:
        return None
    looks = state.completed_looks
    last_number, last_size = max((look.number for look in looks), default=0), looks[-1].size if looks else 0
    final_size = get_planned_size(state)
    has_ended = state.recommendation is not None or state.resolved >= final_size
    sizes = (compute_look_size(share, state.budget) for share in design.interim_looks)
    remaining = [
        (number, size)
        for number, size in enumerate(sizes, 1)
        if number > last_number and last_size < size < final_size and not has_ended
    ]
    due = [(number, size) for number, size in remaining if size <= state.resolved]
    next_number, next_size = due[-1] if due else remaining[0] if remaining else (None, None)
    return InterimProgress(len(looks), len(design.interim_looks), state.resolved, next_number, next_size)


def compute_information(state: State, size: int) -> float:
    """Return the information fraction of an analysis of `size` subjects that follows the completed looks.

    Lowering the budget or closing enrollment after a look does not raise it, since the look may have prompted that.
    """
    looks, budget = state.completed_looks, get_planned_size(state)
    if not looks:
        return size / budget
    if state.replanned_at and state.replanned_at >= min(look.time for look in looks):
        budget = max(budget, *(look.budget for look in looks))
    last = looks[-1]
    if size <= last.size:
        return last.information
    if size / budget > last.information:
        return min(size / budget, 1.0)
    # After a large increase of the budget, the remaining information is spread over the remaining subjects.
    return last.information + (1 - last.information) * (size - last.size) / (budget - last.size)


def build_schedule(state: State, size: int) -> SpendingSchedule:
    """Return the completed looks, and then an analysis of `size` subjects unless it adds nothing to them."""
    schedule = SpendingSchedule((), ())
    for look in state.completed_looks:
        schedule = schedule.append_analysis(look.size, look.information)
    return schedule.append_analysis(size, compute_information(state, size))


def build_final_schedule(state: State) -> SpendingSchedule | None:
    """Return the schedule that ends with the analysis of all current data, or None if no look has been run.

    A trial that reaches its budget spends all the remaining alpha. One that ends sooner may have been stopped because
    of a look, so it spends only what its information allows.
    """
    if not state.completed_looks:
        return None
    last, size = state.completed_looks[-1], state.resolved
    expected_count = (size - last.size) * last.observed / last.size
    observed_count = max(state.sum_all_arms().observed - last.observed, 0)
    if observed_count < MIN_RELATIVE_RESPONSE_RATE * expected_count:
        size = last.size + round(observed_count * last.size / last.observed)
    return build_schedule(state, size)


def has_ended_short(state: State) -> bool:
    """Return whether the data end before the planned information, after a look that could have prompted that."""
    schedule = build_final_schedule(state)
    return schedule is not None and schedule.information[-1] < 1
