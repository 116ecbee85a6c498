"""Secondary outcomes and take-up in live trials."""

import pytest
from pytest import approx

from tests.helpers import execute_sql
from tests.studies import build_pupils, build_villages, compute_score, draw_noise, record_take_up, run_to_finish
from tests.tables.helpers import list_observations
from tsna_sdk import Counts, InvalidInput, Outcome, OutcomeConflict
from tsna_sdk.report import write_report

OUTCOMES = ["reading", Outcome("math", maximum=100), Outcome("absent", "minimize", binary=True)]


@pytest.fixture
def trial(create_trial):
    """A trial whose one subject, p1, has only a math score of 40."""
    trial = create_trial(outcome=OUTCOMES)
    trial.record(trial.allocate("p1").subject, 40, outcome="Math")
    return trial


def test_secondary_outcomes_leave_subject_pending(trial):
    trial.mark_missing("p1", outcome="absent", reason="no register")
    assert list_observations(trial, "p1") == ["pending", 40, "missing"]
    assert (trial.subject("p1").state, trial.status().pending) == ("pending", 1)
    assert trial.status().other_outcomes == {"math": Counts(1, 0, 0), "absent": Counts(0, 1, 0)}


def test_each_outcome_is_corrected_separately(trial):
    trial.correct("p1", 41, outcome="math", reason="typo")
    trial.record("p1", 7, outcome="reading")
    assert list_observations(trial, "p1") == [7, 41, "pending"]
    assert len(trial.history("p1")) == 4
    assert trial.verify()


@pytest.mark.parametrize(
    ("call", "error_type", "message"),
    [
        (lambda trial: trial.record("p1", 41, outcome="math"), OutcomeConflict, "already has the math 40"),
        (lambda trial: trial.record("p1", {"reading": 7, "math": 41}), OutcomeConflict, "math"),
        (lambda trial: trial.correct("p1", 400, outcome="math", reason="typo"), InvalidInput, "at most its maximum"),
        (lambda trial: trial.record("p1", 1, outcome="writing"), InvalidInput, "reading, math, absent"),
    ],
)
def test_invalid_secondary_outcome_records_nothing(trial, call, error_type, message):
    with pytest.raises(error_type, match=message):
        call(trial)
    assert list_observations(trial, "p1") == ["pending", 40, "pending"]


def test_verify_detects_and_repairs_edited_observation(trial):
    execute_sql(trial.path, "UPDATE observations SET value = 99")
    assert "observations" in trial.verify().problem
    assert trial.verify(repair=True)
    assert list_observations(trial, "p1")[1] == 40


@pytest.fixture
def finished_trial(create_trial):
    return run_to_finish(create_trial(120, outcome=OUTCOMES), build_pupils(120))


def record_secondary_outcomes(trial):
    """Record math as a copy of the primary outcome, and absent as noise."""
    trial.record_many(
        {item.subject: compute_score(item.subject, item.arm) for item in trial.subjects()}, outcome="math"
    )
    trial.record_many({item.subject: draw_noise(item.subject) > 0 for item in trial.subjects()}, outcome="absent")


def test_secondary_outcomes_after_finish_do_not_reissue_recommendation(finished_trial):
    before = finished_trial.status()
    record_secondary_outcomes(finished_trial)
    assert finished_trial.status().recommendation == before.recommendation
    assert finished_trial.status().sequence == before.sequence + 240
    assert finished_trial.verify()


def test_secondary_outcome_uses_primary_estimator(finished_trial):
    record_secondary_outcomes(finished_trial)
    math, expected = finished_trial.estimate("math"), finished_trial.estimate()
    assert (math.effect, math.p_value, *math.interval) == approx(
        (expected.effect, expected.p_value, *expected.interval)
    )
    assert "rests on reading alone" in math.sentence


def test_secondary_outcomes_get_holm_adjusted_p_values(finished_trial):
    record_secondary_outcomes(finished_trial)
    comparisons = [result.comparisons["treatment"] for result in finished_trial.estimate_others().values()]
    smaller, larger = sorted(comparisons, key=lambda comparison: comparison.p_value)
    assert smaller.adjusted_p_value == approx(2 * smaller.p_value)
    assert larger.adjusted_p_value == approx(max(larger.p_value, smaller.adjusted_p_value))


@pytest.fixture
def take_up_trial(create_trial):
    """A finished trial whose take-up is not recorded yet."""
    return run_to_finish(create_trial(200, take_up="took"), build_pupils(200))


def test_result_says_that_take_up_is_not_recorded(take_up_trial):
    assert "Take-up is not recorded" in str(take_up_trial.estimate())


def test_take_up_after_finish_is_reported(take_up_trial, tmp_path):
    take_up = record_take_up(take_up_trial).status().recommendation.take_up
    assert take_up.shares == approx({"treatment": 0.8, "control": 0.2}, abs=0.1)
    assert take_up.effects["treatment"].interval
    assert "complier average" in write_report(take_up_trial, tmp_path / "r.html").read_text(encoding="utf-8").lower()


def test_equal_take_up_gives_no_interval(take_up_trial):
    receipts = {item.subject: draw_noise("d", item.subject) > 0 for item in take_up_trial.subjects()}
    take_up_trial.record_many(receipts, outcome="took")
    assert take_up_trial.estimate().take_up.effects["treatment"].interval is None
    assert "unbounded" in str(take_up_trial.estimate())


@pytest.mark.parametrize(
    ("roster", "is_clustered", "expected"),
    [(build_pupils(150), False, (1.353263158, 0.6118404858)), (build_villages(24), True, (1.586458088, 1.670974537))],
    ids=["subjects", "clusters"],
)
def test_complier_effect_matches_iv_robust(create_trial, roster, is_clustered, expected):
    # From estimatr::iv_robust(outcome ~ took | I(arm == "a")) on the export, with clusters = subject for clusters.
    trial = create_trial(
        len(roster), treatment="a", control="c", method="balanced", take_up="took", clustered=is_clustered
    )
    result = record_take_up(run_to_finish(trial, roster)).estimate()
    assert (result.take_up.effects["a"].effect, result.take_up.effects["a"].standard_error) == approx(
        expected, rel=1e-8
    )
    assert trial.status().recommendation == result
    assert trial.verify()
