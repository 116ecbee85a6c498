"""When an unplanned view of the comparison widens the final interval."""

import random

import pytest
from pytest import approx

from tsna_sdk import tables

BUDGET = 60


def record_outcomes(trial, subjects, outcome="endline"):
    trial.record_many({subject: random.Random(subject).gauss(0, 1) for subject in subjects}, outcome=outcome)


@pytest.fixture
def trial(create_trial):
    """A trial with 50 of its 60 subjects allocated, all with a midline and 40 with an endline."""
    trial = create_trial(BUDGET, method="balanced", outcome=["endline", "midline"])
    trial.allocate_roster(range(50))
    record_outcomes(trial, range(50), "midline")
    record_outcomes(trial, range(40))
    return trial


def complete_enrollment(trial):
    trial.allocate_roster(range(BUDGET))
    record_outcomes(trial, range(50, BUDGET))


def finish_with_all_outcomes(trial):
    record_outcomes(trial, range(40, 50))
    trial.finish(reason="enough")


def close_enrollment(trial):
    trial.close_enrollment(reason="enough")
    record_outcomes(trial, range(40, 50))


def reduce_budget(trial):
    trial.set_budget(50, reason="enough")
    record_outcomes(trial, range(40, 50))


def get_issued_adjustment(trial):
    issued = trial.status().recommendation
    assert trial.estimate() == issued
    assert trial.verify()
    return issued.model.adjustment


@pytest.mark.parametrize("end_trial", [finish_with_all_outcomes, close_enrollment, reduce_budget])
@pytest.mark.parametrize(
    ("viewed", "expected"), [(None, None), ("endline", "always_valid"), ("midline", "always_valid")]
)
def test_changed_sample_size_widens_interval_only_after_view(trial, end_trial, viewed, expected):
    if viewed:
        trial.estimate(viewed)
    end_trial(trial)
    assert get_issued_adjustment(trial) == expected


def test_view_after_closing_enrollment_does_not_widen_interval(trial):
    trial.close_enrollment(reason="enough")
    trial.estimate()
    record_outcomes(trial, range(40, 50))
    assert get_issued_adjustment(trial) is None


def test_finish_after_view_keeps_viewed_interval(trial):
    viewed_interval = trial.estimate().interval
    assert trial.finish(reason="enough").interval == approx(viewed_interval)


def mark_missing_by_finish(trial, subjects):
    trial.finish(reason="tracking is over")


def mark_missing_individually(trial, subjects):
    for subject in subjects:
        trial.mark_missing(subject, reason="not found")


def mark_missing_in_bulk(trial, subjects):
    trial.mark_many_missing(subjects, reason="not found")


def withdraw_subjects(trial, subjects):
    for subject in subjects:
        trial.withdraw(subject, reason="consent withdrawn")


def import_missing_codes(trial, subjects):
    path = trial.path.with_suffix(".csv")
    path.write_text("id,endline\n" + "".join(f"{subject},-99\n" for subject in subjects), encoding="utf-8")
    tables.import_outcomes(trial, path, missing="-99")


@pytest.mark.parametrize(
    "record_attrition",
    [mark_missing_by_finish, mark_missing_individually, mark_missing_in_bulk, withdraw_subjects, import_missing_codes],
)
@pytest.mark.parametrize(
    ("viewed", "lost_count", "expected"), [("endline", 4, "always_valid"), ("endline", 3, None), ("midline", 10, None)]
)
def test_attrition_over_five_percent_after_primary_view_widens_interval(
    trial, record_attrition, viewed, lost_count, expected
):
    complete_enrollment(trial)
    trial.estimate(viewed)
    record_outcomes(trial, range(40 + lost_count, 50))
    record_attrition(trial, range(40, 40 + lost_count))
    assert get_issued_adjustment(trial) == expected


def test_attrition_before_view_does_not_widen_interval(trial):
    complete_enrollment(trial)
    mark_missing_in_bulk(trial, range(40, 49))
    trial.estimate()
    record_outcomes(trial, [49])
    assert get_issued_adjustment(trial) is None
