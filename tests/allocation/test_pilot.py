"""The second stage's shares, against hand calculations and against the released version."""

import json
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from tests.allocation.released_cases import run_case
from tests.helpers import load_nsw
from tsna_sdk import Design
from tsna_sdk.allocation import pilot, pilot_baselines, policies
from tsna_sdk.stats.moments import CellValues

RELEASED_CASES = json.loads(Path(__file__).with_name("released.json").read_text(encoding="utf-8"))
WORKED_EXAMPLE = [12, 3, 25, 8, 17], [9, 11, 10, 13, 7]


def measure_spread(treated, control):
    values = CellValues(np.array([[[len(treated)], [len(control)]]]), np.concatenate([treated, control], dtype=float))
    return pilot.measure_spread(values.compute_sums(), values.counts, [values])


@pytest.mark.parametrize("seed", range(len(RELEASED_CASES)))
def test_shares_and_draws_match_released_version(seed, tmp_path, monkeypatch):
    # A stored trial keeps its policy, though a new one with several baselines is rerandomized.
    monkeypatch.setattr(policies, "choose_policy", lambda design: policies.get_policy("whole-rosters"))
    actual, expected = run_case(seed, tmp_path), RELEASED_CASES[seed]
    assert actual["figures"] == approx(expected["figures"], rel=1e-10)
    assert actual["arms"] == expected["arms"]


@pytest.mark.parametrize(
    ("budget", "fraction", "expected_size"), [(200, 0.07, 14), (1000, None, 100), (8, None, 4), (100, 0.001, 4)]
)
def test_pilot_size_follows_budget_and_fraction(budget, fraction, expected_size):
    assert Design(budget=budget, pilot_fraction=fraction).pilot_size == expected_size


def test_spread_matches_worked_example():
    spread = measure_spread(*WORKED_EXAMPLE)
    assert spread.sd[:, 0] == approx([8.455767, 2.236068], abs=5e-7)
    assert pilot.estimate_neyman_shares(spread)[0] == approx(0.790862, abs=5e-7)
    assert pilot.compute_log_sd_variance(spread).sum() == approx(0.25)


@pytest.mark.parametrize(
    ("method", "budget", "expected_share"), [("field", 20, 0.626931), ("paper", 20, 1), ("paper", 100, 0.823180)]
)
def test_second_stage_share_matches_worked_example(method, budget, expected_share):
    shares = pilot.compute_second_stage_shares(method, measure_spread(*WORKED_EXAMPLE), np.array([[5], [5]]), budget)
    assert shares[0] == approx(expected_share, abs=5e-7)


def test_shrinkage_grows_with_kurtosis():
    is_treated, outcome, _ = load_nsw()
    arms = outcome[is_treated == 1], outcome[is_treated == 0]
    u = sum((stats.kurtosis(arm, fisher=False) - (arm.size - 3) / (arm.size - 1)) / (4 * arm.size) for arm in arms)
    expected = stats.logistic.cdf(np.log(arms[0].std(ddof=1) / arms[1].std(ddof=1)) * 0.16 / (0.16 + u))
    assert pilot.shrink_shares(measure_spread(*arms))[0] == approx(expected)


def test_multi_arm_shares_are_proportional_to_shrunken_sds():
    count, sd, kurtosis = np.array([20, 30, 40, 1]), np.array([3.0, 1.0, 0.5, 0]), np.array([3, 9, 3, 0])
    u = (kurtosis[:3] - (count[:3] - 3) / (count[:3] - 1)) / (4 * count[:3])
    center = np.average(np.log(sd[:3]), weights=1 / (0.08 + u))
    expected = np.exp([*(center + 0.08 * (np.log(sd[:3]) - center) / (0.08 + u)), center])
    assert pilot.shrink_shares(pilot.PilotSpread(count, sd, kurtosis)) == approx(expected / expected.sum())


def test_large_pilot_subtracts_leave_one_out_ridge_prediction():
    rng, count = np.random.default_rng(1), 210
    first, later, stratum = rng.normal(size=count), stats.zscore(rng.normal(size=(count, 5))), np.arange(count) % 3
    outcome = later[:, 0] + first + stratum + rng.normal(size=count)
    terms = np.column_stack([later, first, np.eye(3)[stratum]])

    def fit_without_each_row(penalty):
        grams = terms.T @ terms + np.diag([penalty] * 5 + [0] * 4) - terms[:, :, None] * terms[:, None]
        return np.linalg.solve(grams, (terms.T @ outcome - terms * outcome[:, None])[:, :, None])[:, :, 0]

    fits = map(fit_without_each_row, count * np.geomspace(1e-3, 30, 16))
    slopes = min(fits, key=lambda slopes: np.sum((outcome - (terms * slopes).sum(1)) ** 2))
    adjusted, _ = pilot_baselines.adjust_for_baselines(outcome, [first, *later.T], stratum, [])
    assert adjusted == approx(outcome - (later * slopes[:, :5]).sum(1), abs=0.02)
