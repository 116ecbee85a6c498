"""The commands show one estimate for each effect."""

import random

import pytest


@pytest.fixture
def finished_trial(create_trial):
    trial = create_trial(budget=60, method="balanced", outcome=["income", "debt", "goats"])
    rng = random.Random(1)
    allocations = trial.allocate_roster(range(60))
    for outcome in ("debt", "goats", "income"):
        values = {row.subject: rng.gauss(10 + (row.arm == "treatment"), 2) for row in allocations}
        trial.record_many(values, outcome=outcome)
    return trial


@pytest.mark.parametrize("options", [[], ["--outcome", "income"], ["--interim"]])
def test_status_prints_headline_once(run_cli, finished_trial, options):
    headline = "\n".join(finished_trial.estimate().headline)
    assert run_cli("status", finished_trial.path, *options)[1].count(headline) == 1


@pytest.mark.parametrize("label", ["standard error", "95% CI", "p ", "Analyzed: treatment 30, control 30"])
def test_headline_labels_each_statistic(finished_trial, label):
    assert label in " ".join(finished_trial.estimate().estimate_lines)


@pytest.mark.parametrize("options", [[], ["--outcome", "debt"]])
def test_status_labels_adjusted_p_value(run_cli, finished_trial, options):
    comparison = finished_trial.estimate("debt").comparisons["treatment"]
    assert f"Holm-adjusted p = {comparison.adjusted_p_value:.3f}" in run_cli("status", finished_trial.path, *options)[1]


def test_status_shows_effect_without_interval(run_cli, create_trial):
    trial = create_trial(method="balanced")
    subjects_by_arm = {row.arm: row.subject for row in trial.allocate_roster(range(10))}
    trial.record_many({subjects_by_arm["treatment"]: 5, subjects_by_arm["control"]: 3})
    assert "Effect (treatment minus control): 2\n" in run_cli("status", trial.path, "--interim")[1]
