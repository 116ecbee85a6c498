"""Merges another file's pilot closure or interim analysis as it was decided there, without computing it again."""

from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.model.derived_events import ArmsDropped, EnrollmentStopped, LookEvent, PilotClosed, RecommendationIssued
from tsna_sdk.model.errors import WrongStage
from tsna_sdk.model.events import Event
lazy from tsna_sdk.domain import stopping_rule


def adapt_decision(unit: UnitOfWork, event: Event) -> dict[str, object] | None:
    """Return the changes with which `event` can be appended, or None if this file needs no such event.

    Raises:
        WrongStage: This file has acted on another decision.
    """
    state = unit.state
    if isinstance(event, RecommendationIssued):
        if event.reason and not state.recommendation:
            raise WrongStage("If the trial is over, finish it here once every site file is merged.")
        return None
    if isinstance(event, PilotClosed):
        if not (state.recommendation or (state.split and state.split_is_frozen)):
            return {"recomputed": state.split is not None}
        if state.split and state.split.shares != event.shares:
            raise WrongStage("This file has acted on other shares, and keeps them. Every subject keeps its arm.")
        return None
    assert isinstance(event, LookEvent)
    return _adapt_look(unit, event)


def _adapt_look(unit: UnitOfWork, event: LookEvent) -> dict[str, object] | None:
    state = unit.state
    has_ended = state.stopped or state.recommendation is not None
    is_latest = round(event.information * state.budget) >= state.last_look_size
    if isinstance(event, EnrollmentStopped):
        if state.stopped:
            return None
        if has_ended or not is_latest:
            raise WrongStage("This file has gone on past that analysis, and has not stopped.")
    elif isinstance(event, ArmsDropped):
        if not (arms := tuple(arm for arm in event.arms if arm not in state.dropped)):
            return None
        if has_ended or len(unit.design.arms) - len(state.dropped) - len(arms) < 2:
            raise WrongStage("This file has ended enrollment or dropped other arms, and keeps these.")
        return {"arms": arms, "shares": stopping_rule.compute_shares_after_drop(unit.design, state, arms)}
    elif state.stopped and is_latest:
        return None
    return {}
