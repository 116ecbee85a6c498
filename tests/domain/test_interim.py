"""Early stopping and unplanned views in live trials."""

import shutil

import numpy as np
import pytest
from pytest import approx

from tests.helpers import count_views, draw_outcome, enroll
from tests.studies import draw_noise
from tsna_sdk import EnrollmentClosed, EnrollmentContinued, EnrollmentStopped, Experiment
from tsna_sdk.report import write_report


def draw_outcome_with_large_effect(subject, arm):
    return draw_outcome(subject, arm) + 4 * (arm == "treatment")


def run_look_by_look(trial, compute_outcome):
    """Allocate and record up to each interim analysis in turn, and return the final status."""
    for look_size in (*trial.design.looks, trial.design.budget):
        wave = [item for item in trial.allocate_roster(range(look_size), count=look_size) if not item.repeat]
        trial.record_many({item.subject: compute_outcome(item.subject, item.arm) for item in wave})
    return trial.status()


@pytest.fixture
def stopped_trial(create_trial):
    """A trial that stopped early with three outcomes pending."""
    trial = create_trial(400, early_stop=True)
    enroll(trial, trial.design.pilot_size, draw_outcome_with_large_effect)
    pending = enroll(trial, 3, None)
    while trial.status().stage == "adaptive":
        oldest, *pending = pending + enroll(trial, 1, None)
        trial.record(oldest.subject, draw_outcome_with_large_effect(oldest.subject, oldest.arm))
    return trial


def test_stop_is_logged_at_planned_look_and_closes_enrollment(stopped_trial):
    status = stopped_trial.status()
    assert (status.stage, status.stopped_early) == ("follow_up", True)
    assert status.allocated - 3 in stopped_trial.design.looks[:3]
    assert isinstance(list(stopped_trial.events())[-1], EnrollmentStopped)
    with pytest.raises(EnrollmentClosed, match="stopped early"):
        stopped_trial.allocate()


def test_result_after_stop_includes_pending_outcomes(stopped_trial):
    pending = stopped_trial.subjects(state="pending")
    stopped_trial.record_many(
        {item.subject: draw_outcome_with_large_effect(item.subject, item.arm) for item in pending}
    )
    status = stopped_trial.status()
    assert (status.recommendation.arm, status.recommendation.model.adjustment) == ("treatment", "sequential")
    assert sum(status.recommendation.counts.values()) == status.allocated
    assert stopped_trial.verify()


def draw_rare_outcome(subject, arm):
    return float(arm == "treatment" and int(subject) % 11 == 0) + (subject == "5") / 100


@pytest.mark.parametrize(
    ("budget", "compute_outcome"), [(40, draw_outcome_with_large_effect), (300, draw_rare_outcome)]
)
def test_small_or_skewed_sample_does_not_stop(create_trial, budget, compute_outcome):
    trial = create_trial(budget, early_stop=True)
    enroll(trial, budget, compute_outcome)
    assert not trial.status().stopped_early


def test_look_waits_for_earliest_pending_outcome(create_trial, run_cli):
    trial = create_trial(400, early_stop=True, method="balanced")
    enroll(trial, 70, draw_outcome_with_large_effect)
    enroll(trial, 1, None)
    enroll(trial, 60, draw_outcome_with_large_effect)
    assert (trial.status().held_up_by, trial.status().stopped_early) == ("71", False)
    assert "waits for the outcome of 71" in run_cli("status", trial.path)[1]
    trial.mark_missing("71", reason="moved")
    assert (trial.status().held_up_by, trial.status().stopped_early) == (None, True)
    assert trial.verify()


def test_looks_follow_changed_budget_and_skip_void_subjects(create_trial):
    trial = create_trial(100, method="balanced", early_stop=True)
    trial.void(trial.allocate().subject, reason="allocated in error")
    trial.set_budget(200, reason="new grant")
    enroll(trial, 60, lambda subject, arm: int(subject) % 2)
    assert [event.information for event in trial.events() if hasattr(event, "information")] == [0.2, 0.25, 0.3]
    assert trial.verify()


@pytest.mark.slow
def test_results_after_early_stopping_cover_effect_and_shrink_bias(create_trial):
    effect, rng, results = 0.2, np.random.default_rng(1), []
    for seed in range(25):
        with create_trial(400, seed=seed, early_stop=True, method="balanced") as trial:
            status = run_look_by_look(trial, lambda subject, arm: rng.normal(effect * (arm == "treatment")))
        results.append(status.recommendation)
    effects, adjusted_effects = np.array([(result.effect, result.bias_adjusted_effect) for result in results]).T
    assert np.array_equal(np.sign(adjusted_effects), np.sign(effects))
    assert np.median(adjusted_effects) < np.median(effects) - 0.015
    assert np.mean([result.interval[0] < effect < result.interval[1] for result in results]) >= 0.85
    assert any("median-unbiased" in str(result) for result in results)


def test_result_is_unadjusted_if_no_look_could_save_subjects(create_trial):
    trials = [create_trial(400, method="balanced", early_stop=early_stop) for early_stop in (True, False)]
    for trial in trials:
        allocations = trial.allocate_roster(range(400), count=400)
        trial.record_many({item.subject: draw_outcome(item.subject, item.arm) for item in allocations})
    assert trials[0].estimate() == trials[1].estimate()


def test_prove_rule_stops_later_than_choose_rule(create_trial):
    trials = [create_trial(400, early_stop=True, stop_rule=rule, method="balanced") for rule in ("choose", "prove")]
    choose_status, prove_status = (
        run_look_by_look(trial, lambda subject, arm: draw_noise(subject) + (arm == "control") / 2) for trial in trials
    )
    assert choose_status.allocated < prove_status.allocated < 400
    assert prove_status.recommendation.interval[1] < 0
    assert any(isinstance(event, EnrollmentContinued) for event in trials[1].events())
    assert trials[1].verify()


def test_interim_interval_is_always_valid_while_outcomes_are_pending(create_trial):
    trial = create_trial(400, method="balanced", early_stop=True, stop_rule="prove")
    trial.record_many({item.subject: draw_noise(item.subject) for item in trial.allocate_roster(range(100), count=100)})
    trial.allocate_roster(range(400), count=400)
    result = trial.estimate()
    assert result.interval[1] - result.effect > 3 * result.standard_error


@pytest.mark.parametrize(("is_viewed", "expected_multiplier"), [(False, 1.96), (True, 3.056)])
def test_finish_by_hand_after_view_widens_interval(create_trial, tmp_path, is_viewed, expected_multiplier):
    trial = create_trial(2_000, method="balanced")
    trial.record_many({item.subject: draw_noise(item.subject) for item in trial.allocate_roster(range(1_000))})
    for _ in range(2 * is_viewed):
        trial.estimate()
    result = trial.finish(reason="enough")
    page = write_report(trial, tmp_path / "r.html").read_text(encoding="utf-8")
    assert (result.interval[1] - result.effect) / result.standard_error == approx(expected_multiplier, rel=0.004)
    assert count_views(trial) == is_viewed
    assert ("Unplanned views" in page) == is_viewed


def test_views_are_logged_once_for_each_operator_and_merged(create_trial, tmp_path, run_cli):
    trial = create_trial()
    enroll(trial, 20)
    with Experiment.open(shutil.copy(trial.path, tmp_path / "copy.tsna"), operator="team-b") as copy:
        write_report(copy, tmp_path / "interim.html", interim=True)
    for _ in range(2):
        trial.merge(copy.path)
        run_cli("status", trial.path, "--interim", "--operator", "team-c")
    assert count_views(trial) == 2
    enroll(trial, 20)
    assert trial.estimate().model.adjustment is None
    assert trial.verify()


def test_view_of_secondary_outcome_is_logged(create_trial):
    trial = create_trial(outcome=["reading", "math"])
    trial.record_many({item.subject: int(item.subject) for item in trial.allocate_roster(range(12))}, outcome="math")
    assert trial.estimate("math").effect is not None
    assert trial.last_saved().type == "comparison_viewed"


def test_viewed_backup_can_be_overwritten(create_trial, tmp_path):
    trial = create_trial()
    enroll(trial, 20)
    trial.backup(tmp_path / "nightly.tsna")
    with Experiment.open(tmp_path / "nightly.tsna") as backup:
        backup.estimate()
    assert trial.backup(backup.path, overwrite=True)
