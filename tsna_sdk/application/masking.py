"""Removes the arms, and every figure by arm, from results and events.

In a blinded trial, `TrialService` passes the result of every transaction through `mask_result`, and every listing
of the log passes through `mask_event`.
"""

from dataclasses import fields, is_dataclass, replace
from typing import Any, cast

from pydantic import BaseModel

from tsna_sdk.application.rosters import RosterAllocations
from tsna_sdk.domain.state import State
from tsna_sdk.domain.status import has_running_variance
from tsna_sdk.model.allocation_events import SubjectAllocated
from tsna_sdk.model.blinding import BLINDED_RECOMMENDATION, EventBlinded
from tsna_sdk.model.derived_events import PilotClosed, RecommendationIssued
from tsna_sdk.model.design import Design
from tsna_sdk.model.events import DerivedEvent, Event, get_reason
from tsna_sdk.model.formatting import format_split
from tsna_sdk.model.interim_events import InterimAnalysisRun
from tsna_sdk.model.recommendation import Recommendation
from tsna_sdk.model.results import POOLED_ARM, ArmStatus, Counts, Status
from tsna_sdk.model.sites import SiteIssued
from tsna_sdk.model.subjects import Allocation, Subject

# Under unequal shares, a subject's probability of its own arm identifies that arm.
_WITHOUT_ARM: dict[str, Any] = dict.fromkeys(("arm", "probability", "arm_probability"))


def mask_result[T](result: T, design: Design, state: State) -> T:
    """Return `result` with each subject, allocation, event, status and recommendation in it masked, at any depth.

    Raises:
        TypeError: It has an instance of one of the library's plain classes, which could hold an arm in any form.
    """

    def mask(value: Any) -> Any:
        match value:
            case Subject() | Allocation():
                return mask_arm(value)
            case Status():
                return mask_status(value, design, state)
            case Recommendation():
                return BLINDED_RECOMMENDATION
            case Event():
                return mask_event(value)
            case RosterAllocations():
                return _mask_roster(value)
            case list():
                return list(map(mask, value))
            case dict() if type(value) is dict:
                return {key: mask(item) for key, item in value.items()}
            case tuple() if type(value) is tuple or hasattr(value, "_fields"):
                return tuple.__new__(type(value), map(mask, value))
            case _ if is_dataclass(value) and not isinstance(value, type):
                items = ((field.name, getattr(value, field.name)) for field in fields(value))
                changes = {name: masked for name, item in items if (masked := mask(item)) != item}
                return replace(value, **changes) if changes else value
            case BaseModel():
                changes = {name: masked for name, item in value if (masked := mask(item)) != item}
                return value.model_copy(update=changes) if changes else value
            case str() | float() | tuple() | Exception():
                return value
            case _ if type(value).__module__.startswith("tsna_sdk."):
                raise TypeError(f"mask_result has no case for {type(value).__name__}, which a blinded trial returned.")
        return value

    return cast(T, mask(result))


def mask_arm[T: Subject | Allocation](record: T) -> T:
    return replace(record, **_WITHOUT_ARM)


def _mask_roster(result: RosterAllocations) -> RosterAllocations:
    masked = RosterAllocations(len(result.allocations))
    masked.inactive_keys = result.inactive_keys
    for index, allocation in enumerate(result.allocations):
        if allocation:
            masked.set_allocation(index, mask_arm(allocation))
    return masked


def mask_event(event: Event) -> Event:
    """Return `event` without its arm. A derived event is withheld whole, unless a case here says what it may keep."""
    match event:
        case SubjectAllocated():
            return event.model_copy(update=_WITHOUT_ARM)
        case SiteIssued():
            return event.model_copy(update={"shares": ()})
        case RecommendationIssued():
            return event.model_copy(update={"recommendation": BLINDED_RECOMMENDATION})
        case PilotClosed() if not event.adapts:
            # Its shares are the design's.
            changes = {"w_hat": event.pi_hat, "sds": {}, "observed": {}}
            return event.model_copy(update=changes)
        case InterimAnalysisRun():
            # Its redactor has removed its results, as in every trial.
            return event
        case DerivedEvent():
            metadata = event.model_dump(include=Event.model_fields.keys() - {"type"})
            return EventBlinded(**metadata, withheld=event.type, reason=get_reason(event))
    return event


def mask_status(status: Status, design: Design, state: State) -> Status:
    """Return home's `status` with its arms pooled, and without the shares or any other figure that depends on them."""
    if status.blinded:
        return status
    changes: dict[str, Any] = dict.fromkeys(("w_hat", "pilot_sds", "pi_hat", "w_hat_so_far", "treated_share"))
    if len(set(design.costs or ())) > 1:
        changes |= dict.fromkeys(("spent", "committed"))
    changes |= {
        "arms": {POOLED_ARM: _pool_arms(status, design, state)},
        "pooled": False,
        "shares": {},
        "explanation": _describe_hidden_shares(design, state),
        "recommendation": status.recommendation and BLINDED_RECOMMENDATION,
    }
    unavailable = {"extend_pilot": "A blinded trial extends its pilot by issuing more slots."} | status.unavailable
    return status.model_copy(update=changes | {"unavailable": unavailable})


def _pool_arms(status: Status, design: Design, state: State) -> ArmStatus:
    """Return the counts of all arms together. The sums are exact, so not even rounding depends on the arms."""
    totals, members = state.sum_all_arms(), [arm.members for arm in status.arms.values() if arm.members]
    member_totals = Counts(
        observed=sum(counts.observed for counts in members),
        missing=sum(counts.missing for counts in members),
        pending=sum(counts.pending for counts in members),
    )
    has_variance = has_running_variance(design)
    return ArmStatus(
        allocated=totals.allocated,
        observed=totals.observed,
        missing=totals.missing,
        pending=totals.pending,
        sd=totals.sd if has_variance else None,
        variance=totals.variance if has_variance else None,
        members=member_totals if members else None,
        withdrawn=sum(state.withdrawn_counts.values()),
        void=sum(state.void_counts.values()),
    )


def _describe_hidden_shares(design: Design, state: State) -> str:
    """Describe the shares as far as the design alone fixes them."""
    split = format_split(design.first_shares)
    if not design.adapts:
        shares_text = f"Subjects are initially split {split}." if design.drops else f"Subjects are split {split}."
    elif state.split:
        shares_text = "The pilot has set the shares, which are hidden."
    else:
        shares_text = f"The pilot is split {split}."
    return f"The trial is blinded, so its arms are pooled. {shares_text}" if design.blinded else shares_text
