"""The regression against the frozen output of R's estimatr."""

import csv
from collections import defaultdict
from functools import cache

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from tests.analysis.estimatr_cases import (
    EXPECTED_PATH,
    GRID_CASES,
    LIVE_DESIGNS,
    generate_sample,
    run_live_trial,
)
from tests.analysis.samples import analyze_sample, build_sample
from tests.helpers import load_nsw

TREATED = [12.1, 3.4, 25.0, 8.2, 17.7, 9.9, 14.3, 20.5]
CONTROL = [9.0, 4.1, 19.2, 8.8, 11.3, 7.4, 15.0, 16.1]


@cache
def read_expected_values():
    """Return each column's values, by case and column, with one value for each treatment."""
    values = defaultdict(lambda: defaultdict(list))
    with EXPECTED_PATH.open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            case, _ = row.pop("case"), row.pop("treatment")
            for column, value in row.items():
                values[case][column].append(float(value))
    return values


def assert_matches_estimatr(result, case_name):
    expected, comparisons = read_expected_values()[case_name], result.comparisons.values()
    assert [comparison.effect for comparison in comparisons] == approx(expected["effect"], rel=1e-7)
    assert [comparison.standard_error for comparison in comparisons] == approx(expected["standard_error"], rel=1e-7)
    multipliers = stats.t.ppf(0.975, [comparison.degrees_of_freedom for comparison in comparisons])
    assert multipliers == approx(stats.t.ppf(0.975, expected["degrees_of_freedom"]), rel=1e-3)
    assert (result.model.slopes == "separate") == expected["has_separate_slopes"][0]


def analyze_case(case):
    return analyze_sample(generate_sample(case), cluster_weight=case.cluster_weight.replace("none", "members"))


@pytest.mark.parametrize(
    "case",
    [pytest.param(case, marks=[pytest.mark.slow] if index % 7 else []) for index, case in enumerate(GRID_CASES)],
    ids=str,
)
def test_grid_case_matches_estimatr(case):
    assert_matches_estimatr(analyze_case(case), str(case))


@pytest.mark.parametrize("name", LIVE_DESIGNS)
def test_live_trial_matches_estimatr(name, tmp_path):
    with run_live_trial(tmp_path / "trial.tsna", name) as trial:
        assert_matches_estimatr(trial.status().recommendation, name)
        assert trial.verify()


@pytest.mark.parametrize(
    "case", [case for case in GRID_CASES if case[:4] == (2, "small_strata", "none", "none")], ids=str
)
def test_interval_in_small_blocks_uses_cr2_with_singleton_clusters(case):
    result, expected = analyze_case(case), read_expected_values()[str(case)]
    interval = stats.t.interval(0.95, *expected["degrees_of_freedom"], *expected["effect"], *expected["cr2_error"])
    assert result.model.has_small_blocks
    assert result.interval == approx(interval, rel=1e-5)


@pytest.mark.parametrize("period", [0, np.tile([0, 0, 0, 1, 1, 1, 1, 1], 2)])
def test_pairs_match_blocked_difference_in_means(period):
    result = analyze_sample(build_sample(TREATED, CONTROL, stratum=np.tile(range(8), 2), period=period))
    # From estimatr::difference_in_means(y ~ z, blocks = pair).
    assert (result.effect, result.standard_error, result.degrees_of_freedom) == approx((2.525, 1.03643447867, 7))
    assert result.interval == approx((0.07422189656, 4.97577810344))


def test_incomplete_pair_does_not_affect_estimate():
    result = analyze_sample(build_sample([*TREATED, 1e6], CONTROL, stratum=np.r_[0:9, 0:8]))
    assert (result.effect, result.standard_error) == approx((2.525, 1.03643447867))
    assert result.model.uncompared_count == 1


def test_nsw_without_baseline_matches_welch():
    is_treated, outcome, _ = load_nsw()
    treated, control = outcome[is_treated == 1], outcome[is_treated == 0]
    result = analyze_sample(build_sample(treated, control))
    assert (result.effect, result.standard_error) == approx((1794.342, 670.997), abs=5e-4)
    assert result.effect / result.standard_error == approx(stats.ttest_ind(treated, control, equal_var=False).statistic)


def test_nsw_with_baseline_matches_lm_lin():
    is_treated, outcome, baseline = load_nsw()
    order = np.argsort(-is_treated, kind="stable")
    sample = build_sample(
        outcome[is_treated == 1], outcome[is_treated == 0], covariates={"x": baseline[order].tolist()}
    )
    result = analyze_sample(sample)
    # From estimatr::lm_lin(outcome ~ arm, ~ baseline). Weights that are constant in each arm cancel.
    assert (result.effect, result.standard_error) == approx((1749.0515, 669.5240), abs=5e-5)
