"""The recommendation of a live two-arm trial: margins, ties, degenerate samples and doubts."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from tests.helpers import draw_outcome, enroll, run_in_waves
from tests.studies import draw_noise
from tsna_sdk.report import write_report


def build_shifted_outcome_function(effect):
    return lambda subject, arm: draw_outcome(subject, arm) + effect * (arm == "treatment")


def test_minimize_goal_chooses_lower_arm(create_trial):
    result = run_in_waves(create_trial(goal="minimize"), range(40), build_shifted_outcome_function(-9))
    assert result.effect < 0
    assert result.sentence.startswith("Choose treatment: it lowers")


@pytest.mark.parametrize(("goal", "sign"), [("maximize", 1), ("minimize", -1)])
@pytest.mark.parametrize(
    ("effect", "margin", "expected_arm"),
    [(5, 3, "treatment"), (5, 7, "control"), (-5, -7, "treatment"), (-5, -3, "control")],
)
def test_treatment_must_exceed_margin(create_trial, goal, sign, effect, margin, expected_arm):
    trial = create_trial(goal=goal, margin=margin, method="balanced")
    result = run_in_waves(trial, range(40), build_shifted_outcome_function(sign * effect))
    t = abs(sign * result.effect - margin) / result.standard_error
    assert result.arm == expected_arm
    assert "margin" in result.sentence
    assert result.probability_best == approx(stats.t.cdf(t, result.degrees_of_freedom))


@pytest.mark.parametrize("method", ["field", "paper", "balanced"])
@pytest.mark.parametrize("fields", [{}, {"baseline": "x"}])
def test_constant_outcomes_choose_control_without_inference(create_trial, method, fields):
    trial = create_trial(method=method, **fields)
    result = run_in_waves(trial, range(40), lambda subject, arm: 0.1)
    assert (result.arm, result.effect, result.probability_best, trial.status().pi_hat) == ("control", 0, None, 0.5)
    assert "tie" in result.sentence
    assert "no variance" in result.notes[0]
    assert "nan" not in str(trial.status()).split()


def test_equal_means_tie_despite_rounding_error(create_trial):
    outcomes = {"treatment": [0.1, 0.2, 0.3, 0.7], "control": [0.7, 0.3, 0.1, 0.2]}
    result = run_in_waves(create_trial(8, method="balanced"), range(8), lambda subject, arm: outcomes[arm].pop())
    assert "tie" in result.sentence


@pytest.mark.parametrize(("method", "expected_pi_hat"), [("field", 0.5), ("paper", 1)])
def test_arm_without_variance_is_explained(create_trial, method, expected_pi_hat):
    trial = create_trial(method=method)
    result = run_in_waves(trial, range(40), lambda subject, arm: draw_outcome(subject, arm) * (arm == "treatment"))
    assert (result.arm, trial.status().pi_hat) == ("treatment", expected_pi_hat)
    assert "no variance in control" in trial.status().explanation


@pytest.mark.parametrize(("control_count", "message"), [(0, "no outcomes in control"), (1, "no interval")])
def test_arm_with_under_two_outcomes_gives_no_interval(create_trial, control_count, message):
    trial = create_trial()
    for _ in range(40):
        allocation = trial.allocate()
        if allocation.arm == "control" and trial.status().arms["control"].observed == control_count:
            trial.mark_missing(allocation.subject, reason="flood")
        else:
            trial.record(allocation.subject, draw_outcome(allocation.subject, allocation.arm))
    status = trial.status()
    assert (status.pi_hat, status.recommendation.interval) == (0.5, None)
    assert "under two" in status.explanation
    assert (status.recommendation.arm is None) == (control_count == 0)
    assert message in str(status.recommendation)


@pytest.mark.slow
def test_drift_between_stages_favors_neither_arm(create_trial):
    rng, chosen_arms = np.random.default_rng(1), []
    for seed in range(120):
        with create_trial(400, seed=seed) as trial:
            for level in (0, 1):
                wave = [item for item in trial.allocate_roster(range(400)) if not item.repeat]
                trial.record_many(
                    {item.subject: rng.normal(level, 3 if item.arm == "treatment" else 1) for item in wave}
                )
            chosen_arms.append(trial.status().recommendation.arm)
    assert chosen_arms.count("treatment") / 120 == approx(0.5, abs=0.11)


def test_note_explains_unadjusted_means_of_opposite_sign(create_trial):
    trial = create_trial(200)
    enroll(trial, 36)
    enroll(trial, 164, lambda subject, arm: draw_outcome(subject, arm) + 100 - 2 * (arm == "treatment"))
    result = trial.status().recommendation
    assert result.arm == "control"
    assert result.means["treatment"] > result.means["control"]
    assert "point the other way" in str(result)


@pytest.mark.parametrize(("method", "tolerance"), [("balanced", 1e-4), ("field", 1e-3)])
def test_no_events_in_either_arm_still_give_interval(create_trial, method, tolerance):
    result = run_in_waves(create_trial(100, binary=True, method=method), range(100), lambda subject, arm: 0)
    assert result.interval == approx((-0.0528, 0.0528), abs=tolerance)
    assert result.probability_best == approx(0.5, abs=1e-3)


def test_risk_difference_interval_is_clipped_to_one(create_trial):
    result = run_in_waves(create_trial(8, binary=True, method="balanced"), range(8), lambda _, arm: arm == "treatment")
    assert result.interval == approx((0.2449, 1), abs=1e-4)


@pytest.mark.parametrize("is_selective", [False, True])
def test_only_selective_attrition_raises_doubt(create_trial, tmp_path, is_selective):
    trial = create_trial(400, method="balanced")
    treated = [item.subject for item in trial.allocate_roster(range(400)) if item.arm == "treatment"]
    trial.mark_many_missing(sorted(treated, key=draw_noise)[:50] if is_selective else range(50), reason="moved")
    trial.record_many({item.subject: draw_noise(item.subject) for item in trial.subjects(state="pending")})
    result = trial.status().recommendation
    page = write_report(trial, tmp_path / "r.html").read_text(encoding="utf-8")
    assert result.bounds[0] <= result.effect <= result.bounds[1]
    assert result.doubts == (("attrition",) if is_selective else ())
    assert (result.probability_best is None) == is_selective
    assert result.sentence.startswith("This result is in doubt") == is_selective
    assert ("confidence that th" not in page.lower()) == is_selective
    assert trial.verify()


def draw_outcome_with_outlier(subject, arm):
    return 5_000 if subject == "7" else draw_noise(subject)


def test_outlier_raises_heavy_tails_doubt(create_trial):
    result = run_in_waves(create_trial(400, method="balanced"), range(400), draw_outcome_with_outlier)
    assert result.doubts == ("heavy_tails",)
    assert "95%" not in str(result)
    assert "cap" in result.notes[0]


def test_cap_removes_heavy_tails_doubt(create_trial):
    trial = create_trial(400, method="balanced", cap=True)
    result = run_in_waves(trial, range(400), draw_outcome_with_outlier)
    assert not result.doubts
    assert result.standard_error == approx(0.1, rel=0.15)
    assert trial.verify()
