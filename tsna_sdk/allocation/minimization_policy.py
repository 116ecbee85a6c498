"""The allocation policy that draws by the rule in `minimization`."""

from collections.abc import Sequence

lazy import numpy as np

from tsna_sdk.allocation import draws
from tsna_sdk.allocation.base import (
    AllocationPolicy,
    Covariates,
    Draw,
    DrawContext,
    PolicyState,
    get_logged_draw,
    get_stage,
    list_draws_by_arm,
    select_baselines,
)
from tsna_sdk.model.allocation_events import Slot, SubjectAllocated
from tsna_sdk.model.design import Design
from tsna_sdk.model.subjects import Subject
lazy from tsna_sdk.allocation import minimization

# A replay on another processor may compute probabilities that differ by this.
_PROBABILITY_TOLERANCE = 1e-9


class MinimizationPolicy(AllocationPolicy):
    """Each subject's probabilities favor the arms that lack subjects like it. A draw logs the period's shares.

    The probabilities are not logged, since they would reveal an earlier subject's baselines after their erasure. A
    replay keeps the logged arm, and checks it against the seed within a tolerance.

    Its state has the count of draws, the current period, and a table of sums for each arm.
    """

    name = "minimization"
    tracks_baselines = True

    def draw_arms(
        self, context: DrawContext, candidates: Sequence[Covariates], slots: Sequence[Slot | None]
    ) -> list[Draw]:
        design, shares = context.design, context.shares
        sums_by_arm = [dict(sums) for sums in self._get_sums(context)]
        draws_by_arm = list_draws_by_arm(design.arms, get_stage(context.period), shares)
        results = []
        for offset, candidate in enumerate(candidates):
            baselines = select_baselines(design, candidate.baseline)
            probabilities = minimization.compute_next_probabilities(shares, sums_by_arm, candidate.stratum, baselines)
            arm = int(minimization.select_arm(probabilities, self._draw_uniform(context, offset)))
            minimization.add_subject(sums_by_arm[arm], candidate.stratum, baselines)
            results.append(draws_by_arm[arm])
        return results

    def is_next_draw(self, context: DrawContext, event: SubjectAllocated, has_all_baselines: bool) -> bool:
        design, shares = context.design, context.shares
        draws_by_arm, draw = list_draws_by_arm(design.arms, get_stage(context.period), shares), get_logged_draw(event)
        if event.slot or draw not in draws_by_arm or not shares[arm := draws_by_arm.index(draw)]:
            return False
        if has_all_baselines:
            baselines = select_baselines(design, event.baseline)
            probabilities = minimization.compute_next_probabilities(
                shares, self._get_sums(context), event.stratum, baselines
            )
            lowest = highest = probabilities.tolist()
        else:
            steps = minimization.compute_max_steps(np.array(shares))
            lowest, highest = (shares - steps).tolist(), (shares + steps).tolist()
        start = max(sum(lowest[:arm]), 1 - sum(highest[arm:]))
        end = min(sum(highest[: arm + 1]), 1 - sum(lowest[arm + 1 :]))
        return bool(start - _PROBABILITY_TOLERANCE <= self._draw_uniform(context, 0) < end + _PROBABILITY_TOLERANCE)

    def record_allocation(self, policy_state: PolicyState, event: SubjectAllocated) -> None:
        counters = policy_state.setdefault("counters", {})
        counters["draws"] = counters.get("draws", 0) + 1

    def update_subject(self, design: Design, policy_state: PolicyState, before: Subject | None, after: Subject) -> None:
        if after.stage == "recorded":
            return
        counters, period = policy_state["counters"], self._get_period(design, after.period)
        if before is None and period != counters.get("period"):
            counters["period"] = period
            policy_state |= {f"arm:{arm}": {} for arm in design.arms}
        if period != counters["period"]:
            return
        for subject, sign in ((before, -1), (after, 1)):
            if subject and subject.state != "void":
                baselines = select_baselines(design, subject.baseline)
                minimization.add_subject(policy_state[f"arm:{subject.arm}"], subject.stratum, baselines, sign)

    def start_period(self, policy_state: PolicyState) -> None:
        """Do nothing, since the period's first subject replaces the sums."""

    def _get_sums(self, context: DrawContext) -> list[minimization.ArmSums]:
        """Return each arm's sums in the current period."""
        design, policy_state = context.design, context.policy_state
        is_current = policy_state.get("counters", {}).get("period") == self._get_period(design, context.period)
        return [policy_state[f"arm:{arm}"] if is_current else {} for arm in design.arms]

    def _get_period(self, design: Design, period: int) -> int:
        """Return the period to balance within. A pilot that cannot change the shares is not one of its own."""
        return period if design.adapts else max(period, 1)

    def _draw_uniform(self, context: DrawContext, offset: int) -> float:
        index = context.policy_state.get("counters", {}).get("draws", 0) + offset
        return draws.draw_uniform(context.seed, f"minimization:{index}")
