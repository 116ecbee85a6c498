"""Compares an outcome or id that is about to be entered with those that the trial has."""

from datetime import UTC, datetime

from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.domain.accumulator import MomentAccumulator
from tsna_sdk.model import outliers
from tsna_sdk.model.design import get_logged_name
from tsna_sdk.model.formatting import format_exact
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.value_dates import is_future_time
from tsna_sdk.model.visits import get_local_date
from tsna_sdk.store.aggregates import get_stored_outcome_name

# A value within this many SDs of the mean is accepted without a query for the outcome's range.
MAX_ORDINARY_Z_SCORE = 4
REFERENCE_ID_COUNT = 100


def describe_unusual_outcome(unit: UnitOfWork, outcome: Outcome, value: float) -> str | None:
    """Return why `value` looks like a missing-value code or a typo, or None if it does not."""
    if outcome.model.is_bounded:
        return None
    # It is tested alone first, since one earlier typo or code would extend the range of the others to include it.
    if warning := outliers.describe_missing_code(value, others=None):
        return warning
    logged_name = get_logged_name(unit.design, outcome)
    if logged_name is None and _is_near_primary_mean(unit, value):
        return None
    value_range = unit.transaction.get_outcome_range(get_stored_outcome_name(unit.design, logged_name))
    others = outliers.Span(*value_range) if value_range else None
    if others is None or others.count < outliers.MIN_REFERENCE_VALUES:
        return None
    return outliers.describe_missing_code(value, others) or outliers.describe_outlier(value, others)


def describe_future_time(unit: UnitOfWork, subject_id: str, days: float) -> str | None:
    """Return a warning if the subject was allocated less than `days` ago."""
    subject = unit.find_subject(subject_id)
    if subject and is_future_time(days, subject, datetime.now(UTC)):
        allocated_on = get_local_date(subject.allocated_at)
        return f"Day {format_exact(abs(days))} is still to come for a subject who was allocated on {allocated_on}."
    return None


def _is_near_primary_mean(unit: UnitOfWork, value: float) -> bool:
    if unit.design.clustered:
        moments = sum(unit.state.member_accumulators.values(), MomentAccumulator())
    else:
        moments = unit.state.sum_all_arms()
    return abs(value - (moments.mean or 0)) <= MAX_ORDINARY_Z_SCORE * (moments.sd or 0)


def describe_unusual_id(unit: UnitOfWork, subject_id: str) -> str | None:
    """Return why a new `subject_id` differs in form from this file's latest ids, or None if it does not."""
    if unit.design.id_pattern or unit.find_subject(subject_id):
        return None
    latest_subjects = unit.transaction.read_subjects(max(unit.state.last_position - REFERENCE_ID_COUNT, 0))
    reference_ids = [
        subject.subject
        for subject in latest_subjects
        if subject.state != "void" and subject.site == unit.state.local_site
    ]
    return outliers.describe_unusual_id(subject_id, reference_ids)
