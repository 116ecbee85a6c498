"""Recording, correcting and parsing outcomes."""

import random
import statistics
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from pytest import approx

from tests.helpers import draw_outcome, enroll, run_in_waves
from tsna_sdk import InvalidInput, OutcomeConflict, RecommendationIssued, UnknownSubject, parse_number
from tsna_sdk.application import summaries, unit_of_work


@pytest.mark.parametrize(
    ("subject", "value", "error_type"),
    [
        ("unknown", 1, UnknownSubject),
        ("1", 6, OutcomeConflict),
        *(("2", value, InvalidInput) for value in (float("nan"), float("inf"), -1, 101, "5", None, 1j)),
        pytest.param("2", 10**400, InvalidInput, id="overflow"),
    ],
)
def test_invalid_outcome_leaves_file_unchanged(create_trial, subject, value, error_type):
    trial = create_trial(minimum=0, maximum=100)
    enroll(trial, 3, None)
    trial.record("1", 5)
    expected_bytes = trial.path.read_bytes()
    with pytest.raises(error_type):
        trial.record(subject, value)
    with pytest.raises(error_type):
        trial.record_many({"3": 1, subject: value})
    assert trial.path.read_bytes() == expected_bytes


def test_repeated_outcome_leaves_file_unchanged(create_trial):
    trial = create_trial()
    trial.record(trial.allocate().subject, 5)
    expected_bytes = trial.path.read_bytes()
    trial.record("1", 5.0)
    assert trial.path.read_bytes() == expected_bytes


def test_record_many_accepts_numpy_scalars_and_booleans(create_trial):
    trial = create_trial(binary=True)
    enroll(trial, 4, None)
    trial.record_many({1: np.True_, 2: False, np.int64(3): np.float32(1)})
    assert [subject.outcome for subject in trial.subjects()] == [1, 0, 1, None]


def test_binary_outcome_rejects_other_numbers(create_trial):
    trial = create_trial(binary=True)
    with pytest.raises(InvalidInput, match="binary"):
        trial.record(trial.allocate().subject, 2)


@pytest.fixture
def finished_trial(create_trial):
    """A trial that was finished by hand while subject 21 was pending."""
    trial = create_trial()
    enroll(trial, 20)
    trial.allocate()
    trial.finish(reason="season over")
    return trial


def test_finish_marks_pending_outcome_missing(finished_trial):
    assert finished_trial.subject(21).state == "missing"


def test_finish_is_idempotent(finished_trial):
    expected = finished_trial.status().recommendation
    assert finished_trial.finish(reason="again") == expected


def test_each_change_after_finish_reissues_recommendation(finished_trial):
    finished_trial.record(21, 50)
    finished_trial.correct(21, -50, reason="wrong sign")
    finished_trial.mark_missing(21, reason="wrong subject")
    issued = [event.recommendation for event in finished_trial.events() if isinstance(event, RecommendationIssued)]
    assert len({result.effect for result in issued}) == 3
    assert issued[0] == issued[-1] == finished_trial.status().recommendation


def test_correct_rejects_missing_outcome(finished_trial):
    with pytest.raises(OutcomeConflict, match="no outcome"):
        finished_trial.correct(21, 1, reason="typo")


@pytest.mark.parametrize("fields", [{}, {"baseline": "x"}])
def test_huge_outcomes_keep_precision_through_corrections(create_trial, fields):
    trial, expected = create_trial(**fields), run_in_waves(create_trial(**fields), range(40))
    run_in_waves(trial, range(40), lambda subject, arm: 1e9 + draw_outcome(subject, arm))
    original_outcome = trial.subject(7).outcome
    trial.correct(7, 1e20, reason="typo")
    trial.correct(7, original_outcome, reason="undo")
    for name, arm in trial.status().arms.items():
        outcomes = [subject.outcome for subject in trial.subjects() if subject.arm == name]
        assert arm.variance == approx(statistics.variance(outcomes), rel=1e-12)
    result = trial.estimate()
    assert (result.effect, result.standard_error) == approx((expected.effect, expected.standard_error), abs=1e-6)


@pytest.fixture
def fieldwork(create_trial, monkeypatch):
    """Subjects 1 to 10 were allocated 30 days ago and 11 to 14 three days ago. 1 is void, and 4 to 10 took 10 days."""

    class ShiftedClock(datetime):
        days_ago = 0

        @classmethod
        def now(cls, zone):
            # Local noon on a fixed date, since waits are counted in local dates.
            return (datetime(2025, 7, 31, 12) - timedelta(days=cls.days_ago)).astimezone(UTC)

    for module in (summaries, unit_of_work):
        monkeypatch.setattr(module, "datetime", ShiftedClock)
    trial, rng = create_trial(100, method="balanced", strata=["n", "s"]), random.Random(1)
    for subject in range(1, 15):
        ShiftedClock.days_ago = 30 if subject <= 10 else 3
        trial.allocate(subject, stratum=rng.choice("ns"))
    ShiftedClock.days_ago = 20.5
    trial.record_many(dict.fromkeys(range(4, 11), 1))
    trial.void(1, reason="allocated in error")
    ShiftedClock.days_ago = 0
    return trial.fieldwork()


def test_outcome_is_overdue_after_usual_wait(fieldwork):
    assert (fieldwork.usual_wait, fieldwork.overdue) == (10, 2)
    assert fieldwork.longest_waits == {"2": 30, "3": 30, "11": 3, "12": 3, "13": 3, "14": 3}


def test_enrollment_history_excludes_void_subjects(fieldwork):
    assert [step.allocated for step in fieldwork.enrollment] == list(range(1, 14))
    assert sum(fieldwork.enrollment[-1].by_stratum.values()) == 13


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("3,5", 3.5),
        ("-3.5", -3.5),
        ("1 250,5", 1250.5),
        ("1,250.5", 1250.5),
        ("0,125", 0.125),
        ("2.929", 2.929),
        ("Yes", 1),
        ("n", 0),
    ],
)
def test_parse_number_accepts_unambiguous_text(text, expected):
    assert parse_number(text) == expected


@pytest.mark.parametrize("text", ["1,250", "", "nan", "1,2,3", "1_000", "12 5", "5²"])
def test_parse_number_rejects_ambiguous_text(text):
    with pytest.raises(InvalidInput):
        parse_number(text)
