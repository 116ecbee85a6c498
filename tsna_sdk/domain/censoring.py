"""The rules for an outcome that can be censored: when a value is extended, and when it resolves its subject."""

from tsna_sdk.domain.state import State
from tsna_sdk.domain.subject_aggregate import Entry, SubjectAggregate
from tsna_sdk.model.censoring import FollowUp
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.outcome_events import OutcomeEvent
from tsna_sdk.model.outcome_models import OutcomeModel
from tsna_sdk.model.subjects import SubjectState


def is_lost_to_follow_up(model: OutcomeModel, entry: Entry) -> bool:
    """Return whether follow-up of `entry` ended before the horizon, with no event."""
    return entry.state != "pending" and model.is_provisional(entry.value)


def preserves_censored_time(model: OutcomeModel, entry: Entry, value: float | None) -> bool:
    """Return whether writing `value` loses nothing of the censored time in `entry`, and so needs no correction.

    A later time extends it. None ends its follow-up, and leaves the time in place.
    """
    if entry.value is None or entry.state == "withdrawn":
        return False
    if value is None:
        return entry.state == "pending" or model.is_provisional(entry.value)
    return model.extends(entry.value, value)


def get_follow_up(model: OutcomeModel, entry: Entry, value: float | None) -> FollowUp | None:
    """Return the `follow_up` of the event that writes `value` to `entry`."""
    if not model.is_censorable or (value is None and entry.value is None):
        return None
    return "continues" if model.is_provisional(value) and not is_lost_to_follow_up(model, entry) else "ended"


def validate_follow_up(event: OutcomeEvent, declared: Outcome) -> None:
    """Check the value of an event that has `follow_up`. Its horizon may have been amended since."""
    if not declared.model.is_censorable:
        raise InvalidInput(f"follow_up must be None, since {declared.name} has no horizon_days.")
    if event.is_erased:
        return
    if event.value is not None:
        declared.check_stored(event.value)
    if event.follow_up == "continues" and (event.value or 0) >= 0:
        raise InvalidInput("follow_up can be 'continues' only for a censored time.")


def is_continuation(event: OutcomeEvent, model: OutcomeModel, entry: Entry) -> bool:
    """Return whether `event` extends or keeps the censored time in `entry`, and so names no `previous`."""
    if event.previous is not None or event.type == "outcome_reopened" or not model.is_censorable:
        return False
    return event.is_erased or preserves_censored_time(model, entry, event.value)


def count_observed(state: State, aggregate: SubjectAggregate) -> int:
    """Count the observed primary outcomes among the cluster's members, or else in the subject's stage and arm."""
    return (aggregate.members or state.accumulators[aggregate.subject.stage][aggregate.arm]).observed


def add_lost_after_view(state: State, aggregate: SubjectAggregate, observed_before: int) -> None:
    """Count as missing after a view the times that an event with no value has resolved since `observed_before`."""
    lost_count = max(count_observed(state, aggregate) - observed_before, 0)
    subject_count, member_count = state.missing_after_view
    if aggregate.members:
        state.missing_after_view = subject_count, member_count + lost_count
    else:
        state.missing_after_view = subject_count + lost_count, member_count


def get_state_after(event: OutcomeEvent, entry: Entry, state: State) -> SubjectState:
    """Return the state after `event` sets a time. Only a correction makes a resolved outcome pending again."""
    is_reopened = event.previous is not None and state.can_be_pending(event.outcome)
    return "pending" if event.follow_up == "continues" and (entry.state == "pending" or is_reopened) else "observed"
