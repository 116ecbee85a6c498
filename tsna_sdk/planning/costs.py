"""A design's size in subjects or in money, and the cluster size that costs least."""

from collections.abc import Mapping, Sequence
from decimal import ROUND_CEILING, Context

import numpy as np

from tsna_sdk.allocation.costs import compute_mean_cost
from tsna_sdk.model.design import MIN_BUDGET, Design
from tsna_sdk.model.design_fields import match_arm_names
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.formatting import format_list
from tsna_sdk.model.numbers import clean_number
from tsna_sdk.planning.scenario import Scenario, compute_unit_variance_ratio
from tsna_sdk.stats.arrays import Array

type CostInput = float | Sequence[float] | Mapping[str, float]

FUNDS_DIGITS = 3
MAX_BEST_CLUSTER_SIZE = 10_000
# A t test needs about this many more units than the normal approximation says (Guenther 1981).
SMALL_SAMPLE_UNITS = 2


def parse_arm_amounts(amounts: CostInput, arms: Sequence[str], name: str) -> dict[str, float]:
    """Return an amount for each of `arms`, from one for all, a list in their order, or a mapping by name."""
    if isinstance(amounts, Mapping):
        amounts = match_arm_names(amounts, arms)
        if amounts.keys() != set(arms):
            raise InvalidInput(f"{name} must name every arm ({format_list(arms, 20)}), got {format_list(amounts, 20)}.")
        values = [amounts[arm] for arm in arms]
    else:
        values = list(amounts) if isinstance(amounts, list | tuple) else [amounts]  # type: ignore[list-item]
    if len(values) not in (1, len(arms)):
        raise InvalidInput(
            f"{name} must have one value, or one for each arm, got {len(values)}. "
            f"Their order is: {format_list(arms, 20)}."
        )
    numbers = [clean_number(value, name) for value in values]
    if min(numbers) <= 0:
        raise InvalidInput(f"{name} must be > 0, got {min(numbers):g}. Include what it costs to measure an outcome.")
    return dict(zip(arms, numbers * (len(arms) // len(numbers)), strict=True))


def resize_design(design: Design, budget: int, *, is_funded: bool) -> Design:
    """Return `design` for `budget` subjects or, if `is_funded`, with the funds for them at its first shares."""
    if is_funded and design.costs:
        return design.replace(budget=None, funds=budget * compute_mean_cost(design.first_shares, design.costs))
    return design.replace(budget=budget, funds=None)


def round_funds(design: Design) -> Design:
    """Return `design` with any funds rounded up to `FUNDS_DIGITS` significant digits."""
    if design.funds is None:
        return design
    context = Context(prec=FUNDS_DIGITS, rounding=ROUND_CEILING)
    return design.replace(funds=float(context.create_decimal(f"{design.funds:.12g}")))


class ClusterCosts:
    """A scenario's costs, where its design's `cost` is for a cluster alone and `member_cost` for each member."""

    def __init__(self, scenario: Scenario, member_cost: Mapping[str, float]) -> None:
        if not scenario.clusters or not scenario.design.costs:
            raise InvalidInput("member_cost requires clusters, and the cost of a cluster apart from its members.")
        self._scenario, self._clusters = scenario, scenario.clusters
        self._cluster_costs, self._member_costs = np.array(scenario.design.costs), np.array([*member_cost.values()])

    def compute_total_costs(self, size: float) -> dict[str, float]:
        """Return the cost of a whole cluster of `size` members, by arm, without rounding error."""
        costs = self._cluster_costs + size * self._member_costs
        return {arm: float(f"{cost:.12g}") for arm, cost in zip(self._scenario.design.arms, costs, strict=True)}

    def find_best_size(self, funds: float | None, target_standard_error: float | None) -> int:
        """Return the size with the least variance for `funds`, or the least cost for `target_standard_error`.

        With many clusters, both are Raudenbush's (1997) optimum, which is also returned if neither is given.
        """
        sizes = np.arange(1, MAX_BEST_CLUSTER_SIZE + 1)
        mean_cost, unit_variance = self._tabulate_sizes(sizes)
        min_count = max(MIN_BUDGET, 2 * len(self._cluster_costs)) + SMALL_SAMPLE_UNITS
        loss = unit_variance * mean_cost
        if funds is not None:
            count = funds / mean_cost
            loss = np.where(count >= min_count, unit_variance / np.maximum(count - SMALL_SAMPLE_UNITS, 1), np.inf)
        elif target_standard_error is not None:
            loss = np.maximum(unit_variance / target_standard_error**2 + SMALL_SAMPLE_UNITS, min_count) * mean_cost
        return int(sizes[loss.argmin()])

    def _tabulate_sizes(self, sizes: Array) -> tuple[Array, Array]:
        """Return, by size, a cluster's mean cost, and a treatment effect's mean variance times the cluster count."""
        scenario, design = self._scenario, self._scenario.design
        costs = self._cluster_costs[:, None] + self._member_costs[:, None] * sizes
        variances = scenario.unit_variances[:, None] / scenario.unit_sd_ratio**2
        weights = np.array(design.ratio)[:, None] if design.ratio else costs**-0.5
        if design.adapts:
            weights = weights * np.sqrt(variances)
        shares = weights / weights.sum(0)
        variance_ratio = compute_unit_variance_ratio(design, self._clusters, sizes, scenario.attrition)
        return (shares * costs).sum(0), 2 * (variances / shares).mean(0) * variance_ratio
