"""What funds pay for. No result depends on a draw that is still to come."""

from collections.abc import Sequence
from math import floor, fsum
from typing import Any

from tsna_sdk.allocation.draws import BLOCK_ROUNDS, count_enrolling_arms
from tsna_sdk.model.design import Design
from tsna_sdk.stats.arrays import Array

# In subjects. Without it, float error could leave the last subject of an exact amount unpaid.
_ROUNDING_ALLOWANCE = 1e-8


def get_cost_weights(design: Design) -> tuple[float, ...] | None:
    """Return the shares by 1/√cost that the pilot's SDs multiply, or None if costs do not affect the shares."""
    has_unequal_costs = len(set(design.costs or ())) > 1
    return design.first_shares if has_unequal_costs and not design.ratio and design.method != "paper" else None


def count_affordable(amount: float, cost: float) -> int:
    """Count the subjects of one `cost` that `amount` pays for, or 0 if it is negative."""
    return max(floor(amount / cost + _ROUNDING_ALLOWANCE), 0)


def compute_funded_budget(
    remaining_funds: Any, subject_count: Any, shares: Sequence[Any] | Array, costs: Sequence[float] | Array
) -> Any:
    """Return `subject_count` plus the subjects that `remaining_funds` is expected to pay for at `shares`.

    The result is a whole float, or an array by trial if the arguments are.
    """
    mean_cost = sum(share * cost for share, cost in zip(shares, costs, strict=True))
    return subject_count + (remaining_funds * (remaining_funds > 0) / mean_cost + _ROUNDING_ALLOWANCE) // 1


def get_max_cost(shares: Sequence[float], costs: Sequence[float]) -> float:
    """Return the cost of the costliest arm with a positive share."""
    return max(cost for share, cost in zip(shares, costs, strict=True) if share)


def compute_mean_cost(shares: Sequence[float], costs: Sequence[float]) -> float:
    return fsum(share * cost for share, cost in zip(shares, costs, strict=True))


def compute_max_run_cost(length: int, shares: Sequence[float], costs: Sequence[float]) -> float:
    """Return the most that consecutive whole blocks of `length` subjects in all can cost."""
    expected_cost = length * compute_mean_cost(shares, costs)
    return min(length * get_max_cost(shares, costs), expected_cost + _compute_rounding_excess(shares, costs))


def compute_reservation(slot_count: int, stream_count: int, shares: Sequence[float], costs: Sequence[float]) -> float:
    """Return the most that `slot_count` slots can cost, however they are taken from streams of permuted blocks."""
    excess = stream_count * _compute_stream_excess(shares, costs)
    return min(slot_count * get_max_cost(shares, costs), slot_count * compute_mean_cost(shares, costs) + excess)


def count_reservable_slots(amount: float, stream_count: int, shares: Sequence[float], costs: Sequence[float]) -> int:
    """Count the slots whose `compute_reservation` is within `amount`."""
    excess = stream_count * _compute_stream_excess(shares, costs)
    return max(
        count_affordable(amount, get_max_cost(shares, costs)),
        count_affordable(amount - excess, compute_mean_cost(shares, costs)),
    )


def _compute_stream_excess(shares: Sequence[float], costs: Sequence[float]) -> float:
    """Return the most by which a run of slots can exceed its expected cost: 2 partial blocks, and 3 rounded quotas."""
    mean_cost = compute_mean_cost(shares, costs)
    block_length = max(BLOCK_ROUNDS) * count_enrolling_arms(tuple(shares))
    block_excess = block_length * compute_mean_cost(shares, [max(cost - mean_cost, 0) for cost in costs])
    return 2 * block_excess + 3 * _compute_rounding_excess(shares, costs)


def _compute_rounding_excess(shares: Sequence[float], costs: Sequence[float]) -> float:
    """Return the most that rounding can add to a quota's cost: each arm but the last can take a subject of another."""
    open_costs = [cost for share, cost in zip(shares, costs, strict=True) if share]
    return (len(open_costs) - 1) * (max(open_costs) - min(open_costs))
