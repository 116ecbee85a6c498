"""Effects, intervals, ratios and covariates of one sample, against hand calculations."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from tests.analysis.samples import Sample, analyze_sample, build_data, build_sample
from tsna_sdk.analysis.monitoring import Monitoring
from tsna_sdk.analysis.outcomes import Analyzer
from tsna_sdk.analysis.ratios import estimate_risk_ratios


def build_binary_sample(event_counts, sizes):
    return build_sample(*(np.arange(size) < count for count, size in zip(event_counts, sizes, strict=True)))


def estimate_risk_ratio(sample):
    data = build_data(sample, binary=True)
    return estimate_risk_ratios(Analyzer(data, Monitoring()).analyze_outcome(data.design.primary).inference)["a"]


def build_take_up_sample(treated_rate, control_rate):
    rng, arm = np.random.default_rng(1), np.arange(200) % 2
    eagerness = rng.random(200)
    received = 1.0 * (eagerness > 1 - np.where(arm == 0, treated_rate, control_rate))
    return Sample(arm, {"outcome": 2 * received + 3 * eagerness + rng.normal(size=200), "received": received})


@pytest.mark.parametrize(("is_blocked", "expected"), [(True, 2.785714), (False, 4.0)])
def test_effect_matches_worked_example(is_blocked, expected):
    treated, control = [12, 3, 25, 8, 17, 21, 9, 30, 14, 26, 11, 19], [9, 11, 10, 13, 7, 16, 18, 14]
    period = np.repeat([0, 1, 0, 1], [5, 7, 5, 3]) * is_blocked
    assert analyze_sample(build_sample(treated, control, period=period)).effect == approx(expected, abs=5e-7)


def test_pairs_with_equal_differences_have_no_interval():
    levels = 3.3 * np.arange(4)
    result = analyze_sample(build_sample(levels + 0.1, levels, stratum=np.tile(range(4), 2)))
    assert (result.standard_error, result.interval, result.p_value) == (0, None, None)


def test_strata_of_one_subject_get_no_fixed_effects():
    treated, control = np.random.default_rng(1).normal(size=(2, 15))
    result = analyze_sample(build_sample(treated, control, stratum=np.arange(30)))
    assert result.model.strata_omitted_for == "sparsity"
    assert result.p_value == approx(stats.ttest_ind(treated, control).pvalue)


@pytest.mark.parametrize(
    ("event_counts", "sizes"), [((0, 0), (50, 50)), ((4, 1), (4, 4)), ((7, 2), (30, 21)), ((90, 29), (200, 100))]
)
def test_small_counts_get_agresti_caffo_interval(event_counts, sizes):
    result = analyze_sample(build_binary_sample(event_counts, sizes), binary=True)
    rates = np.add(event_counts, 1) / np.add(sizes, 2)
    expected = stats.norm.interval(0.95, rates[0] - rates[1], np.sqrt((rates * (1 - rates) / np.add(sizes, 2)).sum()))
    assert result.interval == approx(expected)
    assert result.model.agresti_caffo


def test_large_counts_get_t_interval():
    sample = build_binary_sample((90, 60), (200, 200))
    expected = stats.ttest_ind(*sample.outcomes["outcome"].reshape(2, -1)).confidence_interval()
    assert analyze_sample(sample, binary=True).interval == approx(expected)


@pytest.mark.parametrize(("event_counts", "padding", "ddof"), [((90, 60), 0, 1), ((25, 12), 1, 0)])
def test_risk_ratio_interval_matches_fieller_quadratic(event_counts, padding, ddof):
    ratio, size = estimate_risk_ratio(build_binary_sample(event_counts, (200, 200))), 200 + 2 * padding
    treated, control = rates = np.add(event_counts, padding) / size
    multiplier = stats.norm.ppf(0.975) if padding else stats.t.ppf(0.975, 398)
    treated_term, control_term = rates**2 - multiplier**2 * rates * (1 - rates) / (size - ddof)
    assert ratio.effect == approx(event_counts[0] / event_counts[1])
    assert ratio.interval == approx(sorted(np.roots([control_term, -2 * treated * control, treated_term])))


def test_risk_ratio_has_no_interval_if_control_rate_may_be_zero():
    assert estimate_risk_ratio(build_binary_sample((9, 1), (50, 50))).interval is None


@pytest.mark.parametrize("rates", [(0.8, 0.2), (0.7, 0), (0.1, 0.9)])
def test_anderson_rubin_ends_are_where_adjusted_outcome_has_p_value_of_alpha(rates):
    sample = build_take_up_sample(*rates)
    complier_effect = analyze_sample(sample, take_up="received", outcome="outcome").take_up.effects["a"]
    outcome, received = (values.reshape(-1, 2).T for values in sample.outcomes.values())
    assert complier_effect.effect == approx(np.subtract(*outcome.mean(1)) / np.subtract(*received.mean(1)))
    assert [stats.ttest_ind(*(outcome - end * received)).pvalue for end in complier_effect.interval] == approx(
        [0.05] * 2
    )


def test_anderson_rubin_interval_is_unbounded_for_weak_take_up():
    take_up = analyze_sample(build_take_up_sample(0.5, 0.5), take_up="received", outcome="outcome").take_up
    assert "unbounded" in take_up.why_no_effect("a")


def test_holm_adjusts_secondary_outcomes_but_not_take_up():
    rng, arm = np.random.default_rng(1), np.arange(80) % 2
    outcomes = {name: rng.normal(0.6 * arm) for name in "yuvw"} | {"received": 1 - arm}
    data = build_data(Sample(arm, outcomes), outcome=list("yuvw"), take_up="received")
    *family, take_up = (result.comparisons["a"] for result in Analyzer(data, Monitoring()).secondary_results.values())
    p_values = sorted(stats.ttest_ind(*outcomes[name].reshape(-1, 2).T).pvalue for name in "uvw")
    expected = np.maximum.accumulate(np.multiply(p_values, [3, 2, 1]))
    assert sorted(comparison.adjusted_p_value for comparison in family) == approx(expected)
    assert take_up.adjusted_p_value is None


def analyze_with_covariates(count, names):
    rng = np.random.default_rng(1)
    number = rng.normal(size=count)
    covariates = {
        "number": number.tolist(),
        "copy": (2 * number).tolist(),
        "other": rng.normal(size=count).tolist(),
        "district": [f"d{index % 5}" for index in range(count)],
    }
    outcomes = {"outcome": number + rng.normal(size=count)}
    return analyze_sample(Sample(np.arange(count) % 2, outcomes, covariates={name: covariates[name] for name in names}))


@pytest.mark.parametrize(
    ("count", "expected"),
    [
        (9, ()),
        (10, ("number",)),
        (49, ("number", "other")),
        (50, ("number", "district")),
        (60, ("number", "district", "other")),
    ],
)
def test_covariates_are_taken_whole_up_to_one_column_for_ten_units(count, expected):
    assert analyze_with_covariates(count, ["number", "district", "other"]).model.covariates == expected


@pytest.mark.parametrize(("count", "expected"), [(39, "common"), (40, "separate")])
def test_slopes_are_separate_from_ten_units_a_column_in_each_arm(count, expected):
    assert analyze_with_covariates(count, ["number", "other"]).model.slopes == expected


def test_notes_name_used_and_omitted_covariates():
    notes = analyze_with_covariates(30, ["number", "copy", "district"]).notes
    assert [note.split(":")[0].split(",")[0] for note in notes] == [
        "Covariates",
        "Not adjusted for district",
        "Not adjusted for copy",
    ]


def test_selection_adjusted_effect_stays_within_interval_when_best_treatments_tie():
    noise = np.random.default_rng(1).standard_normal(30)
    result = analyze_sample(build_sample(noise + 2.0001, noise + 2, noise), treatment=["a", "b"])
    assert result.bias_adjusted_effect == result.interval[0]
