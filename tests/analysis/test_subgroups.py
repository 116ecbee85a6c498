"""Subgroups: their levels, the interaction test, and the recommendation by subgroup."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from tests.analysis.samples import Sample, analyze_fully
from tests.benchmarks.subgroups import measure_subgroup_error_rates
from tsna_sdk import Candidate, Covariate
from tsna_sdk.analysis.monitoring import Monitoring
from tsna_sdk.stats.interaction import compute_interaction_p_value
from tsna_sdk.stats.intervals import TStatistic

ARM, IS_FEMALE = np.arange(120) % 2, np.arange(120) // 2 % 2 == 1
NOISE = np.random.RandomState(1).normal(size=120)


def analyze_by_sex(female_effect, male_effect, monitoring=None, **fields):
    outcome = NOISE + (ARM == 0) * np.where(IS_FEMALE, female_effect, male_effect)
    sample = Sample(ARM, {"outcome": outcome}, covariates={"sex": np.where(IS_FEMALE, "f", "m").tolist()})
    return analyze_fully(sample, monitoring, subgroups=["sex"], **fields)


def list_level_counts(values, covariate="x"):
    sample = Sample(ARM, {"outcome": NOISE}, covariates={"x": values})
    (subgroups,) = analyze_fully(sample, baseline=covariate, subgroups=["x"]).subgroups
    return [(level.name, level.count) for level in subgroups.levels]


def test_interaction_matches_welch_test_for_two_levels():
    first, second = NOISE[:7], 3 * NOISE[7:20] + 1
    fields = [[[values.mean()], [stats.sem(values)], [values.size - 1]] for values in (first, second)]
    p_value = compute_interaction_p_value(TStatistic(*np.swapaxes(fields, 0, 1)), np.eye(2))
    assert p_value == approx(stats.ttest_ind(first, second, equal_var=False).pvalue)


def test_interaction_matches_cochran_q_in_large_samples():
    effects, errors = np.array([0.2, 1.1, -0.4, 0.6]), np.array([0.3, 0.4, 0.5, 0.2])
    q = (((effects - np.average(effects, weights=errors**-2)) / errors) ** 2).sum()
    statistics = TStatistic(effects[:, None], errors[:, None], np.full((4, 1), np.inf))
    assert compute_interaction_p_value(statistics, np.eye(4)) == approx(stats.chi2.sf(q, 3))


def test_interaction_omits_effect_without_standard_error():
    statistics = TStatistic(np.array([[0.0, 9], [3, 0]]), np.array([[1, np.nan], [1, 1]]), np.full((2, 2), np.inf))
    assert compute_interaction_p_value(statistics, np.eye(4)) == approx(stats.chi2.sf(4.5, 1))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (list(range(120)), [("up to 39", 40), ("over 39, up to 79", 40), ("over 79", 40)]),
        ([3] * 50 + [4] * 70, [("3", 50), ("4", 70)]),
        ([0] * 50 + [1] * 60 + [None] * 10, [("no (0)", 50), ("yes (1)", 60)]),
        ([0] * 100 + list(range(1, 21)), [("up to 0", 100), ("over 0", 20)]),
        (list(range(20)) + [99] * 100, [("up to 19", 20), ("over 19", 100)]),
        (["b"] * 60 + ["a"] * 58 + ["rare"] * 2, [("a", 58), ("b", 60)]),
    ],
    ids=["terciles", "few numbers", "yes or no", "ties at the minimum", "ties at the maximum", "rare category"],
)
def test_baseline_is_split_into_levels(values, expected):
    assert list_level_counts(values) == expected


def test_levels_follow_declared_categories():
    levels = list_level_counts(["high", "low"] * 60, Covariate("x", categories=["low", "high"]))
    assert levels == [("low", 60), ("high", 60)]


@pytest.mark.parametrize(
    ("effects", "fields", "expected"),
    [
        ((2, -2), {}, {"f": "a", "m": "c"}),
        ((2, -2), {"goal": "minimize"}, {"f": "c", "m": "a"}),
        ((5, 2), {}, None),
        ((5, 2), {"margin": 3.5}, {"f": "a", "m": "c"}),
        ((0, 0), {}, None),
    ],
    ids=["opposite effects", "lower is better", "same choice", "margin", "no interaction"],
)
def test_recommendation_needs_interaction_and_different_choices(effects, fields, expected):
    assert analyze_by_sex(*effects, **fields).subgroups[0].recommendation == expected


def test_subgroup_keeps_overall_choice_unless_another_is_clearly_better():
    male_difference = NOISE[~IS_FEMALE & (ARM == 0)].mean() - NOISE[~IS_FEMALE & (ARM == 1)].mean()
    (subgroups,) = analyze_by_sex(3, -0.05 - male_difference).subgroups
    assert [level.arm for level in subgroups.levels] == ["a", "c"]
    assert subgroups.sentence.endswith("but not clearly enough for different choices.")
    assert subgroups.recommendation is None


def test_interim_analysis_recommends_nothing_by_subgroup():
    assert analyze_by_sex(2, -2, Monitoring(is_final=False)).subgroups[0].recommendation is None


@pytest.mark.slow
@pytest.mark.parametrize("scenario", ["three variables", "clusters"])
def test_recommendation_is_rare_without_heterogeneity(scenario):
    assert measure_subgroup_error_rates(scenario, 40).recommended <= 0.05


@pytest.fixture
def amended_trial(create_trial):
    """A finished trial whose effect reverses with both baselines. Only the first was a subgroup from the start."""
    trial = create_trial(120, method="balanced", baseline=["planned", "late"], subgroups=["planned"])
    roster = [
        Candidate(index, baseline={"planned": "ab"[index % 2], "late": "cd"[index // 2 % 2]}) for index in range(120)
    ]
    trial.record_many(
        {
            row.subject: NOISE[index] + (row.arm == "treatment") * (6, 0, 0, -6)[index % 4]
            for row in trial.allocate_roster(roster)
            for index in [int(row.subject)]
        }
    )
    before = trial.analyze()
    trial.amend_design(add_baselines=["age"], add_subgroups=["late"], reason="a referee asked")
    trial.record_baselines({index: {"age": NOISE[index]} for index in range(120)}, reason="from the register")
    return before, trial.analyze()


def test_subgroup_added_after_view_is_exploratory(amended_trial):
    subgroup = amended_trial[1].subgroups[1]
    assert subgroup.adjusted_p_value < 0.05
    assert subgroup.is_exploratory
    assert subgroup.recommendation is None
    assert subgroup.sentence.startswith("Exploratory: the effect on outcome differs by late")


def test_amendment_after_view_changes_no_planned_result(amended_trial):
    before, after = amended_trial
    assert before.subgroups[0].recommendation == {"a": "treatment", "b": "control"}
    assert after.subgroups[0] == before.subgroups[0]
    assert after.estimates[0] == before.estimates[0]
