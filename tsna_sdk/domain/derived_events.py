"""Events that the statistical rules compute: the pilot's split, interim analyses and the recommendation.

The validators check that an event is due. Only a replay recomputes its figures, since that reads every outcome.
"""

from dataclasses import dataclass
from math import isclose

from tsna_sdk.domain import budget, stages
from tsna_sdk.domain.commands import Command, CommandContext, Context, Decision, decide
from tsna_sdk.domain.setup import Setup
from tsna_sdk.domain.state import Split, State
from tsna_sdk.model.derived_events import (
    ArmsDropped,
    EnrollmentContinued,
    EnrollmentStopped,
    LookEvent,
    PilotClosed,
    RecommendationIssued,
)
from tsna_sdk.model.errors import InvalidInput, WrongStage
from tsna_sdk.model.formatting import format_count, format_list
from tsna_sdk.model.recommendation import Recommendation
from tsna_sdk.model.version import ANALYSIS_RULES_VERSION
lazy from tsna_sdk.allocation.pilot import PILOT_RULES_VERSION
lazy from tsna_sdk.domain import pilot_split, stopping_rule
lazy from tsna_sdk.domain.trial_data import CompleteRun

# Floating-point results differ between platforms in their last digits.
RELATIVE_TOLERANCE = 1e-7

# The pilot


@dataclass(frozen=True)
class ClosePilot(Command):
    reason: str | None
    """None if the pilot closes because it is due."""


@decide.register(ClosePilot)
def _decide_pilot_closure(command: ClosePilot, context: CommandContext) -> Decision:
    design, state = context.design, context.state
    stages.check_available("close_pilot", design, state)
    split = pilot_split.compute_split(context.setup.original_design, state, context.data_source)
    event = PilotClosed(
        **context.create_metadata(),
        rules=PILOT_RULES_VERSION,
        w_hat=split.w_hat,
        pi_hat=split.pi_hat,
        shares=split.shares,
        sds=split.sds,
        observed=split.observed,
        explanation=split.explanation,
        reason=command.reason,
        recomputed=state.split is not None,
        adapts=design.adapts,
    )
    return Decision([event])


def validate_pilot_closure(event: PilotClosed, context: Context, aggregate: object) -> None:
    """Check that the pilot may close. A merged closure was decided on another file's data."""
    if event.merged_from:
        if context.state.split and context.state.split_is_frozen:
            raise WrongStage("The pilot's shares are already in use.")
        return
    stages.check_available("close_pilot", context.design, context.state)
    if not event.reason and not stages.is_pilot_due(context.design, context.state):
        raise WrongStage("reason is required to close a pilot that is not complete.")


def apply_pilot_closure(setup: Setup, state: State, event: PilotClosed, aggregate: object) -> None:
    is_manual = event.reason is not None
    state.split = Split(event.w_hat, event.shares, event.sds, event.observed, event.explanation, is_manual)
    state.shares = tuple(event.shares.values())
    state.split_outdated = False
    if setup.design.adapts:
        budget.derive_from_funds(state)
    if setup.design.adapts and setup.design.blinded:
        # Every site needs new kits even if the shares are unchanged, which would show that the arms vary equally.
        for site in state.sites.values():
            site.shares = ()


# The stopping rule's looks


@dataclass(frozen=True)
class ApplyStoppingRule(Command):
    run: CompleteRun


@decide.register(ApplyStoppingRule)
def _decide_look(command: ApplyStoppingRule, context: CommandContext) -> Decision:
    """Stop enrollment, drop arms or continue, as the interim rule decides."""
    design, state, rules = context.design, context.state, ANALYSIS_RULES_VERSION
    setup = context.setup
    result = stopping_rule.evaluate_interim(
        setup.original_design, setup.boundary, state, context.data_source, command.run
    )
    metadata, information = context.create_metadata(), command.run.subjects / state.budget
    event: LookEvent
    if result.should_stop:
        event = EnrollmentStopped(**metadata, rules=rules, information=information)
    elif result.arms_to_drop:
        event = ArmsDropped(
            **metadata,
            rules=rules,
            information=information,
            could_stop=result.could_stop,
            arms=result.arms_to_drop,
            shares=stopping_rule.compute_shares_after_drop(design, state, result.arms_to_drop),
        )
    else:
        event = EnrollmentContinued(**metadata, rules=rules, information=information, could_stop=result.could_stop)
    return Decision([event])


def validate_look(event: LookEvent, context: Context, aggregate: object) -> None:
    """Check that an interim analysis is due, and that the design allows its decision."""
    design, state = context.design, context.state
    if not (state.split if event.merged_from else stages.is_look_due(design, state, state.resolved)):
        raise WrongStage("No interim analysis is due.")
    if isinstance(event, EnrollmentStopped) and not design.early_stop:
        raise WrongStage("Enrollment cannot stop early, since the design has early_stop=False.")
    if isinstance(event, ArmsDropped):
        if not design.drops or len(set(design.arms) - {*state.dropped, *event.arms}) < 2:
            raise WrongStage(f"The design does not allow dropping {format_list(event.arms)}.")
        expected = stopping_rule.compute_shares_after_drop(design, state, event.arms)
        if event.shares.keys() != expected.keys() or not all(
            isclose(event.shares[arm], share, rel_tol=RELATIVE_TOLERANCE) for arm, share in expected.items()
        ):
            raise InvalidInput("shares must keep the proportions of the remaining arms.")


def apply_look(setup: Setup, state: State, event: LookEvent, aggregate: object) -> None:
    """Record the analysis, and start a new period if it dropped arms."""
    look_size = round(event.information * state.budget)
    # A merged analysis can precede this file's own analyses, and its finish.
    state.last_look_size = max(look_size, state.last_look_size)
    state.stopped |= isinstance(event, EnrollmentStopped)
    state.recommendation_outdated |= state.recommendation is not None
    if isinstance(event, EnrollmentStopped) or event.could_stop or setup.design.drops:
        state.looks = tuple(sorted([*state.looks, (look_size, state.allocated, state.budget)]))
    if isinstance(event, ArmsDropped):
        state.dropped |= dict.fromkeys(event.arms, state.period)
        state.shares = tuple(event.shares.values())
        budget.derive_from_funds(state)
        setup.policy.start_period(state.policy_state)


# The recommendation


@dataclass(frozen=True)
class IssueRecommendation(Command):
    reason: str | None
    """None unless a user finishes the trial."""
    recommendation: Recommendation


@decide.register(IssueRecommendation)
def _decide_recommendation(command: IssueRecommendation, context: CommandContext) -> Decision:
    event = RecommendationIssued(
        **context.create_metadata(),
        rules=ANALYSIS_RULES_VERSION,
        recommendation=command.recommendation,
        reason=command.reason,
    )
    return Decision([event])


def validate_recommendation(event: RecommendationIssued, context: Context, aggregate: object) -> None:
    """Check that no outcome is pending and, for the first recommendation, that the trial may finish."""
    design, state = context.design, context.state
    if state.pending:
        raise WrongStage(f"A recommendation cannot be issued with {format_count(state.pending, 'pending outcome')}.")
    if state.recommendation:
        return
    stages.check_available("finish", design, state)
    if not event.reason and not stages.is_recommendation_due(design, state):
        raise WrongStage("reason is required to finish a trial that is still enrolling.")


def apply_recommendation(setup: Setup, state: State, event: RecommendationIssued, aggregate: object) -> None:
    state.finished_at = state.finished_at or event.time
    state.finished_while_enrolling |= state.is_enrolling
    state.recommendation = event.recommendation
    state.recommendation_rules = event.rules
    state.recommendation_outdated = False
