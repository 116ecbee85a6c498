"""The money of a trial that has `funds`, as a part of its state."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Self

from tsna_sdk.allocation.costs import count_affordable
from tsna_sdk.model.design import MAX_BUDGET, Design


@dataclass(slots=True)
class Funds:
    """The total to spend, and what limits the subjects that it pays for."""

    total: float
    costs: dict[str, float]
    """By arm, in the design's order."""
    max_budget: int
    """The most subjects, whatever money is left."""

    @classmethod
    def from_design(cls, design: Design) -> Self | None:
        if design.funds is None or design.costs is None:
            return None
        return cls(design.funds, dict(zip(design.arms, design.costs, strict=True)), design.max_budget or MAX_BUDGET)

    def limit_budget(self, planned_budget: int, taken_count: int, amount: float, dropped: Container[str]) -> int:
        """Return the nearest budget to `planned_budget` at which `amount` can run out, after `taken_count` slots.

        It is `taken_count` exactly when the costliest open arm can no longer be paid for, or `max_budget` is reached.
        """
        costs = self.list_open_costs(dropped)
        min_count = count_affordable(amount, max(costs))
        max_count = min_count and 1 + count_affordable(amount - max(costs), min(costs))
        count = max(min(planned_budget - taken_count, max_count), min_count)
        return max(min(taken_count + count, self.max_budget), taken_count)

    def list_open_costs(self, dropped: Container[str]) -> list[float]:
        return [cost for arm, cost in self.costs.items() if arm not in dropped]
