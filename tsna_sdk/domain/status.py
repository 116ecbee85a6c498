"""Builds the public `Status` from the state."""

from typing import get_args

from tsna_sdk.allocation.costs import get_cost_weights
from tsna_sdk.allocation.shares import compute_neyman_shares
from tsna_sdk.domain import stages
from tsna_sdk.domain.interim_schedule import get_interim_progress
from tsna_sdk.domain.state import State
from tsna_sdk.model.design import Design
from tsna_sdk.model.formatting import format_list, format_split
from tsna_sdk.model.money import round_money
from tsna_sdk.model.results import Action, ArmStatus, Counts, Status
from tsna_sdk.model.sites import SiteOpened, SiteStatus
from tsna_sdk.stats.moments import compute_sd


def should_pool_variances(design: Design, state: State) -> bool:
    """Return whether to hide each arm's variance, since it would reveal the arm's mean before the finish."""
    return design.primary_model.variance_reveals_mean and state.recommendation is None


def has_running_variance(design: Design) -> bool:
    """Return whether the state's sums give a variance. Those of an index or of censored times do not."""
    return design.primary.aggregate != "index" and not design.primary_model.is_censorable


def build_site_status(state: State, name: str) -> SiteStatus:
    site = state.sites[name]
    is_outdated = not state.local_site and (site.shares != state.shares or not state.is_enrolling)
    return SiteStatus(
        name=name,
        sealed=site.sealed,
        slots=site.slots,
        allocated=site.allocated,
        pending=site.allocated - site.resolved,
        last_merge=site.last_merge,
        written_off=site.written_off,
        outdated=is_outdated and site.slots > 0,
        released_slots=site.released_slots,
    )


def build_status_at_site(design: Design, state: State, opened: SiteOpened, sequence: int) -> Status:
    """Return a site's status, in which nothing depends on an arm."""
    totals = state.sum_all_arms()
    return Status(
        w_hat=None,
        pilot_sds=None,
        pi_hat=None,
        w_hat_so_far=None,
        treated_share=None,
        held_up_by=None,
        recommendation=None,
        stage=state.get_stage(design),
        budget=totals.allocated + state.free_slots,
        allocated=totals.allocated,
        excluded=state.excluded_count,
        pending=totals.pending,
        adapts=False,
        pilot_size=design.pilot_size,
        pilot_due=0,
        arms={},
        pooled=False,
        shares={},
        explanation=f"Home issued this file to the site {opened.name} on {opened.time.date()}. {opened.news}",
        stopped_early=False,
        closed_by_hand=False,
        unavailable=dict.fromkeys(get_args(Action), str(stages.explain_home_only(state))),
        other_outcomes={},
        site=build_site_status(state, opened.name),
        unacknowledged_adverse_events=state.unacknowledged_count,
        sequence=sequence,
    )


def build_status(design: Design, state: State, sequence: int, held_up_by: str | None) -> Status:
    """Return home's status. `held_up_by` is the pending subject that delays an interim analysis, if any."""
    pooled = should_pool_variances(design, state)
    w_hat_so_far = None if pooled else _estimate_current_neyman_share(design, state)
    reasons = {action: stages.explain_unavailable(action, design, state) for action in get_args(Action)}
    arms = {arm: _build_arm_status(design, state, arm, pooled) for arm in design.arms}
    treated_count = state.allocated - arms[design.control].allocated
    return Status(
        stage=state.get_stage(design),
        budget=state.budget,
        allocated=state.allocated,
        excluded=state.excluded_count,
        pending=state.allocated - state.resolved,
        adapts=design.adapts,
        pilot_size=design.pilot_size,
        pilot_due=0 if state.split else max(0, design.pilot_size - state.pilot_resolved),
        arms=arms,
        pooled=pooled,
        w_hat=_get_w_hat(design, state, pooled, w_hat_so_far),
        pilot_sds=state.split.sds if state.split and design.adapts and not pooled else None,
        pi_hat=sum(state.shares[:-1]) if state.split else None,
        shares=dict(zip(design.arms, state.shares, strict=True)),
        w_hat_so_far=w_hat_so_far,
        treated_share=treated_count / state.allocated if state.allocated else None,
        explanation=_describe_shares(design, state),
        stopped_early=state.stopped,
        closed_by_hand=state.closed,
        held_up_by=held_up_by,
        monitoring=get_interim_progress(design, state),
        recommendation=state.recommendation,
        unavailable={action: reason for action, reason in reasons.items() if reason},
        other_outcomes=_count_secondary_outcomes(design, state),
        sites={name: build_site_status(state, name) for name in state.sites},
        shared_ids=state.shared_ids,
        recorded=sum(accumulator.allocated for accumulator in state.accumulators["recorded"].values()),
        spent=round_money(state.compute_spent(zip(design.arms, design.costs, strict=True))) if design.costs else None,
        committed=round_money(state.committed_funds) if state.funds else None,
        funds=state.funds.total if state.funds else None,
        unacknowledged_adverse_events=state.unacknowledged_count,
        sequence=sequence,
    )


def _build_arm_status(design: Design, state: State, arm: str, pooled: bool) -> ArmStatus:
    counts, members = state.sum_arm(arm), state.member_accumulators.get(arm)
    spread = state.sum_all_arms() if pooled else counts
    variance = spread.variance if has_running_variance(design) else None
    return ArmStatus(
        allocated=counts.allocated,
        observed=counts.observed,
        missing=counts.missing,
        pending=counts.pending,
        sd=compute_sd(variance),
        variance=variance,
        dropped=arm in state.dropped,
        members=Counts(members.observed, members.missing, members.pending) if members else None,
        withdrawn=state.withdrawn_counts.get(arm, 0),
        void=state.void_counts.get(arm, 0),
    )


def _count_secondary_outcomes(design: Design, state: State) -> dict[str, Counts]:
    """Count each entered secondary outcome's observed, missing and pending values."""
    unit_count = (
        sum(accumulator.allocated for accumulator in state.member_accumulators.values())
        if design.clustered
        else state.allocated
    )
    counts = {}
    for outcome in (outcome for outcome in design.other_outcomes if not outcome.components):
        observed, missing = state.secondary_counts.get(outcome.name, (0, 0))
        counts[outcome.name] = Counts(observed, missing, max(unit_count - observed - missing, 0))
    return counts


def _estimate_current_neyman_share(design: Design, state: State) -> float | None:
    """Return the treatments' Neyman share from the pilot's outcomes so far, if every arm has an SD."""
    sds = [sd for arm in design.arms if (sd := state.sum_pilot_arm(arm).sd) is not None]
    if len(sds) < len(design.arms) or not has_running_variance(design):
        return None
    if weights := get_cost_weights(design):
        sds = [weight * (sd if any(sds) else 1) for weight, sd in zip(weights, sds, strict=True)]
    return float(sum(compute_neyman_shares(sds)[:-1]))


def _get_w_hat(design: Design, state: State, pooled: bool, current_estimate: float | None) -> float | None:
    """Return the estimated Neyman share to show, or None before the pilot closes."""
    if not state.split:
        return None
    if design.adapts:
        return state.split.w_hat
    if pooled:
        return sum(weights[:-1]) if (weights := get_cost_weights(design)) else 1 - 1 / len(design.arms)
    # A design that does not wait closes its pilot before the outcomes that ŵ is made of.
    return state.split.w_hat if current_estimate is None else current_estimate


def _describe_shares(design: Design, state: State) -> str:
    """Explain the current allocation shares in a sentence or two."""
    split = format_split(design.first_shares) + (" by cost" if get_cost_weights(design) else "")
    if state.dropped:
        return f"Dropped for falling behind: {format_list(state.dropped, 3)}. The other arms keep their proportions."
    if not design.adapts and design.drops:
        return f"Subjects are split {split} among the arms that have not fallen behind, and nothing waits for outcomes."
    if not design.adapts:
        return f"The whole trial is split {split}, and never waits for outcomes."
    if state.split and (state.is_enrolling or any(arm.allocated for arm in state.accumulators["adaptive"].values())):
        return state.split.explanation
    if state.split:
        return "Enrollment ended within the pilot, so no subject was allocated by the second stage's shares."
    if state.recommendation:
        return f"The trial finished during its pilot, which was split {split}."
    return (
        f"The pilot is split {split}. Its outcomes will show which arm varies more; that arm then gets more subjects."
    )
