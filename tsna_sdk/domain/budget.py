"""Changing the budget or the funds, and closing enrollment: commands, validators and reducers."""

from dataclasses import dataclass, replace
from numbers import Integral

from tsna_sdk.allocation import costs
from tsna_sdk.domain import stages
from tsna_sdk.domain.commands import Command, CommandContext, Context, Decision, check_not_blank, decide
from tsna_sdk.domain.funds import Funds
from tsna_sdk.domain.setup import Setup
from tsna_sdk.domain.state import SiteState, State
from tsna_sdk.model.amendments import BudgetChanged, EnrollmentEnded, PlanChange
from tsna_sdk.model.design import MAX_BUDGET, MIN_BUDGET, Design
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.formatting import format_argument, format_count
from tsna_sdk.model.money import format_money, round_money
from tsna_sdk.model.remedies import suggest_call


@dataclass(frozen=True)
class SetBudget(Command):
    budget: int
    reason: str


@dataclass(frozen=True)
class SetFunds(Command):
    funds: float
    reason: str


@dataclass(frozen=True)
class CloseEnrollment(Command):
    reason: str


@decide.register(SetBudget)
def _decide_budget(command: SetBudget, context: CommandContext) -> Decision:
    state = context.state
    stages.check_at_home(state)
    if state.funds and state.budget < min(command.budget, state.funds.max_budget):
        raise InvalidInput(
            f"budget is limited by the funds, which pay for about {state.budget:,} subjects, got {command.budget:,}. "
            "To enroll more, use ",
            suggest_call("set_funds", reason=...),
            ".",
        )
    if command.budget == (state.funds.max_budget if state.funds else state.budget) and not state.closed:
        return Decision()
    event = BudgetChanged(
        **context.create_metadata(), budget=command.budget, previous=state.budget, reason=command.reason
    )
    return Decision([event])


@decide.register(SetFunds)
def _decide_funds(command: SetFunds, context: CommandContext) -> Decision:
    state = context.state
    stages.check_at_home(state)
    funds = _get_funds(state)
    if command.funds == funds.total and not state.closed:
        return Decision()
    changed_state = replace(state, funds=replace(funds, total=command.funds))
    derive_from_funds(changed_state)
    event = BudgetChanged(
        **context.create_metadata(),
        budget=changed_state.budget,
        previous=state.budget,
        funds=command.funds,
        previous_funds=funds.total,
        reason=command.reason,
    )
    return Decision([event])


def _get_funds(state: State) -> Funds:
    if state.funds is None:
        raise InvalidInput(
            "This trial was designed without funds. Change its sample size with ",
            suggest_call("set_budget", reason=...),
            ".",
        )
    return state.funds


@decide.register(CloseEnrollment)
def _decide_closure(command: CloseEnrollment, context: CommandContext) -> Decision:
    if context.state.closed:
        return Decision()
    return Decision([EnrollmentEnded(**context.create_metadata(), reason=command.reason)])


def parse_budget(budget: object) -> int:
    """Return `budget` as an int, or raise InvalidInput if it is not an integer in the allowed range."""
    if not isinstance(budget, Integral) or not MIN_BUDGET <= int(budget) <= MAX_BUDGET:
        raise InvalidInput(
            f"budget must be an integer from {MIN_BUDGET} to {MAX_BUDGET:,}, got {format_argument(budget)}."
        )
    return int(budget)


def check_budget(design: Design, state: State, budget: int) -> None:
    """Raise unless the stage allows a new budget, and `budget` covers the subjects and the sites' slots."""
    stages.check_available("set_budget", design, state)
    if budget < state.allocated:
        raise InvalidInput(
            f"budget must be at least the {format_count(state.allocated, 'subject')} already allocated, got "
            f"{budget:,}. To enroll no more, use ",
            suggest_call("close_enrollment", reason=...),
            ".",
        )
    if budget < state.allocated + state.reserved:
        raise InvalidInput(
            f"budget must be at least {state.allocated + state.reserved:,}, since sites hold "
            f"{format_count(state.reserved, 'slot')}, got {budget:,}. First reissue a site with fewer slots."
        )


def _check_funds(design: Design, state: State, funds: float) -> None:
    """Raise unless the stage allows new funds, and `funds` covers what is spent and committed."""
    stages.check_available("set_budget", design, state)
    min_funds = round_money(_get_funds(state).total - state.available_funds)
    if funds <= 0:
        raise InvalidInput(f"funds must be positive, got {format_money(funds)}.")
    if funds < min_funds:
        raise InvalidInput(
            f"funds must be at least the {format_money(min_funds)} that is spent or committed to sites, got "
            f"{format_money(funds)}. To enroll no more, use ",
            suggest_call("close_enrollment", reason=...),
            ".",
        )


def validate_budget_change(event: BudgetChanged, context: Context, aggregate: object) -> None:
    """Check the new budget against the allowed range and the state."""
    state = context.state
    if event.funds is None:
        check_budget(context.design, state, parse_budget(event.budget))
    else:
        _check_funds(context.design, state, event.funds)
    # In a copy, some of these outcomes may still have been pending.
    if event.budget == state.resolved and not event.merged_from:
        raise InvalidInput(
            f"A budget of {event.budget:,} would finish the trial immediately and irreversibly. To do that, use ",
            suggest_call("close_enrollment", reason=...),
            ".",
        )
    if event.previous != state.budget:
        raise InvalidInput(f"previous must be the current budget, {state.budget:,}, got {event.previous:,}.")
    check_not_blank(event.reason)


def validate_closure(event: EnrollmentEnded, context: Context, aggregate: object) -> None:
    stages.check_available("close_enrollment", context.design, context.state)
    check_not_blank(event.reason)


def apply_plan_change(setup: Setup, state: State, event: PlanChange, aggregate: object) -> None:
    """Close enrollment, or open it with the new budget, and record whether an interim view preceded that."""
    state.closed = isinstance(event, EnrollmentEnded)
    if isinstance(event, BudgetChanged):
        if state.funds is None:
            state.planned_budget = event.budget
        elif event.funds is None:
            state.funds.max_budget = event.budget
        else:
            state.funds.total = event.funds
        derive_from_funds(state)
    state.replanned_at = max(event.time, state.replanned_at or event.time)
    state.replanned_after_view |= state.view_count > 0


# Shared by other reducers


def derive_from_funds(state: State) -> None:
    """In a trial with funds, plan for as many subjects as the money left pays for at the current shares."""
    if state.funds and not state.local_site:
        arm_costs, taken_count = list(state.funds.costs.values()), state.allocated + state.reserved
        budget = costs.compute_funded_budget(state.available_funds, taken_count, state.shares, arm_costs)
        state.planned_budget = int(min(budget, state.funds.max_budget))


def extend_for_allocations(state: State) -> None:
    """Raise the budget, if subjects that got their arms elsewhere have exceeded it."""
    state.planned_budget = max(state.planned_budget, state.allocated + state.reserved)


def reserve_funds(state: State, site: SiteState, stream_count: int) -> None:
    """Reserve the most that the slots just issued to `site`, in `stream_count` lists, can cost."""
    if state.funds and site.shares:
        arm_costs = list(state.funds.costs.values())
        site.reserved_funds = costs.compute_reservation(site.slots, stream_count, site.shares, arm_costs)


def release_reservation(state: State, site: SiteState, arm: str | None) -> None:
    """Reduce the reservation of `site`, after one of its slots went to `arm`."""
    if state.funds and site.shares and arm:
        max_cost = costs.get_max_cost(site.shares, list(state.funds.costs.values()))
        site.reserved_funds = max(min(site.reserved_funds - state.funds.costs[arm], site.slots * max_cost), 0)


def check_issuable(design: Design, state: State, name: str, slot_count: int, stream_count: int) -> None:
    """Raise unless the site `name` can have `slot_count` slots in `stream_count` lists, in place of its own."""
    if slot_count and design.allocation == "minimization":
        raise InvalidInput(
            f"slots must be 0 under minimization, got {slot_count:,}: each arm depends on every earlier subject, so it "
            "cannot be drawn in advance. Allocate at home and give the site a file with no slots for its outcomes, "
            "share one trial on a PostgreSQL server, or create the trial with allocation 'blocks'."
        )
    available_count = _count_issuable_slots(state, state.sites.get(name, SiteState()), stream_count)
    if slot_count > available_count:
        limit = "The funds and the budget cover" if state.funds else "The budget has"
        raise InvalidInput(
            f"slots must be <= {available_count:,}, got {slot_count:,}. {limit} only "
            f"{format_count(available_count, 'slot')} for {name}."
        )


def _count_issuable_slots(state: State, site: SiteState, stream_count: int) -> int:
    if state.funds is None:
        return state.free_slots + site.slots
    amount = state.available_funds + (site.reserved_funds if site.slots else 0)
    count = costs.count_reservable_slots(amount, stream_count, state.shares, list(state.funds.costs.values()))
    return max(min(count, state.funds.max_budget - state.allocated - state.reserved + site.slots), 0)
