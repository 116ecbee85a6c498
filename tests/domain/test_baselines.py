"""Baselines in live trials."""

import numpy as np
import pytest
from pytest import approx

from tests.helpers import draw_outcome, run_in_waves
from tests.studies import draw_noise
from tsna_sdk import Candidate, InvalidInput


def test_baseline_reduces_standard_error_and_determines_w_hat(create_trial):
    baselines = dict(zip(map(str, range(600)), np.random.default_rng(1).normal(500, 30, 600), strict=True))

    def compute_outcome(subject, arm):
        return baselines[subject] + draw_outcome(subject, arm)

    reference, trial = create_trial(600), create_trial(600, baseline="before")
    roster = [Candidate(subject, baseline=baseline) for subject, baseline in baselines.items()]
    unadjusted, adjusted = (
        run_in_waves(reference, baselines, compute_outcome),
        run_in_waves(trial, roster, compute_outcome),
    )
    assert adjusted.standard_error < unadjusted.standard_error / 8
    assert adjusted.interval[0] < 0 < adjusted.interval[1]
    assert (reference.status().w_hat, trial.status().w_hat) == approx((0.5, 0.75), abs=0.08)
    assert trial.verify()


def test_nan_baseline_is_missing(create_trial):
    trial = create_trial(baseline="before")
    trial.allocate("a", baseline=float("nan"))
    assert trial.subject("a").baseline is None


def test_repeated_allocation_may_omit_baseline_but_not_change_it(create_trial):
    trial = create_trial(baseline="before")
    trial.allocate("a", baseline=np.float64(3))
    assert trial.allocate("a").repeat
    with pytest.raises(InvalidInput, match="amend"):
        trial.allocate("a", baseline=4)


def test_allocate_rejects_baseline_that_design_lacks(create_trial):
    with pytest.raises(InvalidInput, match="no baseline"):
        create_trial().allocate("a", baseline=4)


def test_few_missing_baselines_are_imputed_by_mean(create_trial):
    baselines = {str(index): index % 7 if index % 15 else None for index in range(40)}
    mean = np.mean([baseline for baseline in baselines.values() if baseline is not None])
    trial, reference = (create_trial(method="balanced", baseline="x") for _ in range(2))
    for target, replacement in ((trial, None), (reference, mean)):
        for subject, baseline in baselines.items():
            allocation = target.allocate(subject, baseline=replacement if baseline is None else baseline)
            target.record(subject, draw_outcome(subject, allocation.arm))
    assert trial.estimate().effect == approx(reference.estimate().effect)


@pytest.fixture
def trial_with_baselines(create_trial):
    trial = create_trial(baseline=["age", "sex", "income"])
    trial.allocate("p1", baseline={"Age": 31, "sex": " f", "income": float("nan")})
    return trial


def test_named_baselines_are_normalized(trial_with_baselines):
    assert trial_with_baselines.subject("p1").baseline == {"age": 31, "sex": "f"}
    assert trial_with_baselines.allocate("p1", baseline={"sex": "F"}).repeat
    assert trial_with_baselines.verify()


@pytest.mark.parametrize(
    ("baseline", "message"), [({"sex": "m"}, "baseline sex f"), ({"height": 1}, "age, sex, income"), (31, "by name")]
)
def test_allocate_rejects_invalid_named_baselines(trial_with_baselines, baseline, message):
    with pytest.raises(InvalidInput, match=message):
        trial_with_baselines.allocate("p1", baseline=baseline)


@pytest.mark.parametrize("budget", [150, 400])
def test_later_baselines_reduce_standard_error(create_trial, budget):
    def get_baselines(index):
        return {
            "x": draw_noise("x", index),
            "region": "nsew"[index % 4],
            "z": draw_noise("z", index) if index % 9 else None,
        }

    def compute_outcome(subject, arm):
        baselines = get_baselines(int(subject))
        return 3 * (baselines["region"] == "s") + 2 * (baselines["z"] or 0) + draw_noise("y", subject)

    trial = create_trial(budget, baseline=["x", "region", "z"], method="balanced")
    result = run_in_waves(
        trial, [Candidate(index, baseline=get_baselines(index)) for index in range(budget)], compute_outcome
    )
    assert result.standard_error == approx(2 / budget**0.5, rel=0.15)


def test_roster_blocks_are_adjacent_in_baseline(create_trial):
    trial = create_trial(400, baseline="x")
    trial.allocate_roster(Candidate(index, baseline=index * 37 % 401) for index in range(400))
    arms = [subject.arm for subject in sorted(trial.subjects(), key=lambda subject: subject.baseline)]
    assert {arms[start : start + 4].count("control") for start in range(0, 56, 4)} == {2}


@pytest.fixture
def trial_with_depths(create_trial):
    trial = create_trial(400, baseline=["depth", "site"], method="balanced")
    baselines = ({"depth": 3 + draw_noise(index) / 2, "site": "ns"[index % 2]} for index in range(40))
    trial.allocate_roster(Candidate(index, baseline=baseline) for index, baseline in enumerate(baselines))
    return trial


def test_read_baselines_flags_outlier(trial_with_depths):
    parsed = trial_with_depths.read_baselines({"depth": "31.27", "site": "n"})
    assert parsed.values == {"depth": 31.27, "site": "n"}
    assert list(parsed.doubts) == ["depth"]


def test_read_baselines_flags_text_in_numeric_baseline(trial_with_depths):
    assert "number" in trial_with_depths.read_baselines({"depth": "3.l"}).doubts["depth"]


def test_read_baselines_accepts_decimal_comma_and_blank(trial_with_depths):
    assert not trial_with_depths.read_baselines({"depth": "3,1", "site": ""}).doubts
