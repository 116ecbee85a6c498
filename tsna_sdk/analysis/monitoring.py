"""The rules of a trial's interim analyses, and what those analyses, planned or not, cost its inference."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tsna_sdk.model.design import Design
from tsna_sdk.stats.arrays import Array
from tsna_sdk.stats.boundaries import BOUNDARIES, CAUTIOUS_BOUNDARY, Boundary
from tsna_sdk.stats.interim import MIN_OUTCOMES_TO_STOP, InterimRule, Objective
from tsna_sdk.stats.multiplicity import Adjustment
from tsna_sdk.stats.sequential import Look, SequentialDesign, select_effective_looks
from tsna_sdk.stats.spending import SpendingSchedule


class Monitoring(NamedTuple):
    """The default describes a finished trial that nobody looked at."""

    is_final: bool = True
    sequential_design: SequentialDesign | None = None
    final_information: float = 1.0
    """The share of the budget that was resolved."""
    unplanned_information: float | None = None
    """The share of the planned budget that has an outcome, if someone could have chosen this moment to analyze."""
    unplanned_cause: str | None = None
    """Why someone could have, as the start of a sentence."""
    spending_schedule: SpendingSchedule | None = None
    """The planned interim analyses that were run, and last this analysis."""

    def build_adjustment(self, comparison_count: int, correlation: float, direction: int) -> Adjustment:
        if self.unplanned_information is not None:
            return Adjustment(comparison_count, correlation, unplanned_information=self.unplanned_information)
        if self.spending_schedule:
            return Adjustment(comparison_count, correlation, spending_schedule=self.spending_schedule)
        return Adjustment(comparison_count, correlation, self.sequential_design, direction=direction)


def choose_boundary(design: Design) -> Boundary:
    """Return the stopping boundary that a new trial of this design gets."""
    if len(design.arms) == 3 and design.keep_control and not design.early_stop:
        return CAUTIOUS_BOUNDARY
    return BOUNDARIES[design.stop_rule]


def build_interim_rule(design: Design, boundary: Boundary, information: float) -> InterimRule:
    """Return the rule of the interim analysis at which the share `information` of the budget has an outcome."""
    objective = Objective(design.direction, np.array(design.margins))
    return InterimRule(objective, information, boundary.compute_height(information), design.keep_control)


def compute_planned_shares(design: Design, second_stage_shares: Array, budget: int) -> Array:
    """Return each arm's share of the whole budget if no arm were dropped, by arm and trial."""
    pilot_share = design.pilot_size / budget
    return np.asarray(pilot_share * np.array(design.first_shares)[:, None] + (1 - pilot_share) * second_stage_shares)


def build_sequential_design(
    design: Design, boundary: Boundary, looks: Iterable[Look], budget: int
) -> SequentialDesign | None:
    """Describe the `looks` that could have dropped an arm or stopped the trial, or return None if none could."""
    arm_count = len(design.arms)
    effective_looks = select_effective_looks(
        look for look in looks if look.used * budget >= MIN_OUTCOMES_TO_STOP * arm_count - 1e-6
    )
    if not effective_looks:
        return None
    return SequentialDesign(arm_count, effective_looks, boundary, design.early_stop, design.drops, design.keep_control)
