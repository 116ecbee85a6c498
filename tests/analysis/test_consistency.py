"""Properties of every result, over random designs: intervals agree with p-values, and sentences with tables."""

import re

import numpy as np
import pytest
from pytest import approx

from tests.analysis.samples import Sample, build_data
from tsna_sdk import Candidate, Outcome
from tsna_sdk.analysis.monitoring import Monitoring, build_sequential_design
from tsna_sdk.analysis.outcomes import Analyzer
from tsna_sdk.analysis.ratios import estimate_risk_ratios
from tsna_sdk.analysis.sensitivity import estimate_unadjusted_effect, exclude_most_influential
from tsna_sdk.analysis.study import build_analysis
from tsna_sdk.stats.boundaries import BOUNDARIES
from tsna_sdk.stats.permutations import GroupShuffler
from tsna_sdk.stats.sequential import Look

DISTRIBUTIONS = ["normal"] * 5 + ["binary"] * 4 + ["rare", "constant", "deterministic", "skewed", "huge", "tiny"]


def choose_item(rng, *items):
    return items[rng.integers(len(items))]


def draw_outcomes(rng, distribution, signal):
    latent = signal + rng.normal(size=signal.size)
    return {
        "normal": latent,
        "binary": 1.0 * (latent > 0.3),
        "rare": 1.0 * (latent > 2.3),
        "constant": np.full(signal.size, 0.1),
        "deterministic": signal,
        "skewed": np.exp(2 * latent),
        "huge": 1e12 + 1e3 * latent,
        "tiny": 1e-9 * latent,
    }[distribution]


def draw_outcome_fields(rng, arm_count):
    """Return the design's fields that concern outcomes, and each outcome's distribution."""
    distributions = {name: choose_item(rng, *DISTRIBUTIONS) for name in ["y", "z", "w"][: choose_item(rng, 1, 1, 2, 3)]}
    outcomes = []
    for name, distribution in distributions.items():
        is_binary = distribution in ("binary", "rare")
        goal = choose_item(rng, "maximize", "minimize")
        outcomes.append(Outcome(name, goal, binary=is_binary, cap=not is_binary and rng.random() < 0.15))
    fields = {
        "treatment": list("abd"[: arm_count - 1]),
        "control": "c",
        "outcome": outcomes,
        "margin": choose_item(rng, 0, 0, 0, 0.1, -0.1, {"a": 0.3}),
        "take_up": choose_item(rng, None, "received"),
    }
    return fields, distributions


def draw_covariates(rng, count):
    number = rng.normal(size=count)
    covariates = {
        "number": number.tolist(),
        "category": rng.choice(["north", "south", "east"], count, p=[0.6, 0.37, 0.03]).tolist(),
        "sparse": [value if value < 0.5 else None for value in rng.normal(size=count).tolist()],
        "constant": [7.0] * count,
        "collinear": (2 * number).tolist(),
        "empty": [None] * count,
    }
    return {
        str(name): covariates[name] for name in rng.permutation(list(covariates))[: choose_item(rng, 0, 0, 1, 2, 6)]
    }


def draw_values(rng, arm, level, arm_count, distributions):
    """Return each outcome's values, with effects near the threshold of significance, and NaN where missing."""
    missing_rates = choose_item(rng, 0, 0, 0.1, 0.6) * rng.random(arm_count) + (rng.random(arm_count) < 0.02)
    values = {}
    for name, distribution in distributions.items():
        effects = rng.normal(size=arm_count) * min(3 * (arm_count / arm.size) ** 0.5, 2)
        values[name] = draw_outcomes(rng, distribution, effects[arm] + level)
    take_up_rates = np.array([choose_item(rng, 0, 0.2, 0.5, 0.9, 1) for _ in range(arm_count)])
    values["received"] = 1.0 * (rng.random(arm.size) < take_up_rates[arm])
    return {
        name: np.where(rng.random(arm.size) < missing_rates[arm], np.nan, column) for name, column in values.items()
    }


def generate_analysis(seed):
    """Return the analysis of a random sample, whose blocks may be empty or hold only one arm."""
    rng = np.random.default_rng(seed)
    arm_count, unit_count = choose_item(rng, 2, 2, 3, 4), choose_item(rng, 2, 4, 7, 12, 30, 60, 150, 300)
    fields, distributions = draw_outcome_fields(rng, arm_count)
    is_clustered = rng.random() < 0.35
    unit = np.repeat(np.arange(unit_count), rng.integers(1, 6, unit_count) if is_clustered else 1)
    period, site = (rng.integers(choose_item(rng, 1, 1, 2), size=unit_count) for _ in range(2))
    stratum = rng.integers(choose_item(rng, 1, 1, 3, unit_count // 4 + 1, unit_count), size=unit_count)
    arm, last_periods = rng.integers(arm_count, size=unit_count), {}
    if arm_count > 2 and unit_count >= 60 and rng.random() < 0.4:
        dropped = choose_item(rng, 0, arm_count - 1)
        period[(arm != dropped) & (rng.random(unit_count) < 0.4)] = 2
        last_periods = {"c" if dropped else "a": 1}
    covariates = {name: [values[index] for index in unit] for name, values in draw_covariates(rng, unit_count).items()}
    values = draw_values(rng, arm[unit], stratum[unit] % 2, arm_count, distributions)
    blocks = period[unit], site[unit], stratum[unit]
    sample = Sample(arm[unit], values, *blocks, unit if is_clustered else None, covariates, last_periods)
    cluster_weight = choose_item(rng, "members", "equal") if is_clustered else "members"
    data = build_data(sample, **fields, early_stop=True, cluster_weight=cluster_weight)
    sequential_design = build_sequential_design(data.design, BOUNDARIES["choose"], [Look(0.5, 0.5)], 1_000)
    monitoring = choose_item(
        rng,
        Monitoring(),
        Monitoring(sequential_design=sequential_design),
        Monitoring(is_final=False, unplanned_information=0.4, unplanned_cause="The trial is still under way"),
    )
    return Analyzer(data, monitoring)


def assert_interval_agrees_with_p_value(comparison, null_value=0):
    if comparison.interval:
        low, high = comparison.interval
        assert low <= high
        assert (not low <= null_value <= high) == (comparison.p_value < 0.05)


def assert_table_is_consistent(result):
    for comparison in result.comparisons.values():
        assert_interval_agrees_with_p_value(comparison)
        assert (comparison.interval is None) == (comparison.p_value is None)
        if comparison.interval:
            assert comparison.interval[0] <= comparison.effect <= comparison.interval[1]
            assert comparison.plain_p_value <= comparison.p_value + 1e-12
            assert comparison.p_value <= (comparison.adjusted_p_value or 1) <= 1
    best = result.comparisons[result.treatment]
    assert (result.effect, result.standard_error, result.interval) == (best.effect, best.standard_error, best.interval)
    if result.bounds:
        assert np.clip(result.effect, *result.bounds) == approx(result.effect)
    if result.bounds_interval:
        assert np.clip(result.bounds, *result.bounds_interval) == approx(result.bounds)
    for treatment, complier_effect in result.take_up.effects.items() if result.take_up else ():
        assert_interval_agrees_with_p_value(complier_effect)
        assert bool(complier_effect.interval) != bool(result.take_up.why_no_effect(treatment))
    assert not re.search(r"\b(nan|inf|None)\b", str(result))


def assert_sentence_agrees_with_table(design, outcome, result, dropped_arms):
    sentence, is_primary = result.sentence, outcome == design.primary
    assert sentence.startswith("No re") == (result.arm is None)
    if result.arm is None:
        return
    assert re.search(rf"(Choose|favors) {result.arm}:", sentence)
    assert sentence.startswith("This result is in doubt") == bool(result.doubts)
    margins = dict(zip(design.treatments, np.multiply(design.margins, is_primary), strict=True))
    advantages = {design.control: 0.0} | {
        name: outcome.direction * comparison.effect - margins[name]
        for name, comparison in result.comparisons.items()
        if comparison.effect is not None
    }
    eligible = {arm: advantage for arm, advantage in advantages.items() if not (is_primary and arm in dropped_arms)}
    assert eligible[result.arm] == approx(max(eligible.values()), abs=1e-12)
    assert is_primary or result.arm not in dropped_arms or "is not chosen" not in str(result)
    if match := re.search(r"(raises|lowers) \w+ by an estimated ([\d,.e+-]*\d)", sentence):
        scale = (100 if outcome.binary else 1) * (1 if match[1] == "raises" else -1)
        tolerance = max((result.precision or 0) / 2, abs(result.effect) / 100)
        assert float(match[2].replace(",", "")) / scale == approx(result.effect, abs=tolerance)
    if len(design.arms) == 2 and result.interval and "too close" in sentence:
        assert result.interval[0] <= outcome.direction * margins[result.treatment] <= result.interval[1]
    if "too close" in sentence and result.precision:
        assert result.confidence_text.endswith("short of the 90% for a clear choice")
    if "Non-inferiority" in str(result):
        worst_effect = min(outcome.direction * end for end in result.interval)
        assert (" is shown" in str(result)) == (worst_effect > margins[result.treatment])


def assert_results_are_consistent(design, primary_result, secondary_results, dropped_arms):
    for outcome, result in zip(design.outcomes, [primary_result, *secondary_results.values()], strict=True):
        assert_table_is_consistent(result)
        assert_sentence_agrees_with_table(design, outcome, result, dropped_arms)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(200))
def test_results_of_random_sample_are_consistent(seed):
    analysis = generate_analysis(seed)
    design, result = analysis.design, analysis.primary_result
    assert_results_are_consistent(design, result, analysis.secondary_results, analysis.data.last_periods)
    for outcome in (outcome for outcome in design.outcomes if outcome.binary):
        inference = analysis.analyze_outcome(outcome).inference
        for treatment, ratio in estimate_risk_ratios(inference).items():
            assert_interval_agrees_with_p_value(ratio, null_value=1)
            assert ratio.p_value == inference.comparisons[treatment].p_value
            assert not ratio.interval or ratio.interval[0] <= ratio.effect <= ratio.interval[1]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(200, 240))
def test_supplementary_analyses_of_random_sample_are_consistent(seed):
    analyzer = generate_analysis(seed)
    data, result = analyzer.data, analyzer.primary_result
    assert_interval_agrees_with_p_value(estimate_unadjusted_effect(data, result.treatment))
    shuffler = GroupShuffler(*map(data.units.select_unit_values, (data.units.arm, data.units.stratum)))
    analysis = build_analysis(analyzer, result, 19, shuffler)
    for test in (*analysis.subgroups, analysis.balance):
        assert 0 <= (test.p_value or 0) <= 1
    for estimate in analysis.estimates:
        assert 0.05 <= (estimate.randomization_p_value or 1) <= 1
        if estimate.estimand != "cace":
            assert_interval_agrees_with_p_value(estimate)
    assert str(analysis)
    if result.arm and (leave_one_out := exclude_most_influential(data, result.arm, result.treatment)):
        assert np.isfinite(leave_one_out.effect)


def assert_trial_is_consistent(trial):
    dropped_arms = [name for name, arm in trial.status().arms.items() if arm.dropped]
    assert_results_are_consistent(trial.design, trial.estimate(), trial.estimate_others(), dropped_arms)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(16))
def test_results_of_random_live_trial_are_consistent(create_trial, seed):
    rng = np.random.default_rng(seed)
    arm_count, budget, is_clustered = choose_item(rng, 2, 2, 3), choose_item(rng, 12, 40, 240, 240), rng.random() < 0.3
    fields, distributions = draw_outcome_fields(rng, arm_count)
    covariates, strata = draw_covariates(rng, budget), list(range(choose_item(rng, 0, 3, budget // 4)))
    trial = create_trial(
        budget,
        seed,
        **fields,
        method=choose_item(rng, "field", "field", "balanced", "paper" if arm_count == 2 else "field"),
        strata=strata,
        baseline=list(covariates),
        clustered=is_clustered,
        early_stop=rng.random() < 0.6,
        keep_control=arm_count == 2 or rng.random() < 0.5,
    )
    roster = [
        Candidate(
            index,
            index % len(strata) if strata else None,
            {name: values[index] for name, values in covariates.items()} or None,
            list(range(1 + index % 3)) if is_clustered else (),
        )
        for index in range(budget)
    ]
    potential_arms = np.repeat(range(arm_count), 3 * budget)
    potential_values = draw_values(rng, potential_arms, potential_arms * rng.random() / 2, arm_count, distributions)
    for _ in range(choose_item(rng, 2, 9, 9)):
        wave = [allocation for allocation in trial.allocate_roster(roster, count=budget // 4) if not allocation.repeat]
        for outcome in reversed(trial.design.outcomes):
            values, recorded = potential_values[outcome.name].reshape(arm_count, budget, 3), {}
            for allocation in wave:
                index, arm_index = int(allocation.subject), trial.design.arms.index(allocation.arm)
                keys = [(index, member) for member in roster[index].members] or [index]
                recorded |= dict(zip(keys, values[arm_index, index].tolist(), strict=False))
            trial.record_many({key: value for key, value in recorded.items() if value == value}, outcome=outcome.name)
        if rng.random() < 0.15:
            assert_trial_is_consistent(trial)
        trial.mark_many_missing([subject.subject for subject in trial.subjects(state="pending")], reason="not found")
        if trial.status().stage == "finished":
            break
    trial.finish(reason="end of season")
    assert_trial_is_consistent(trial)
    assert trial.verify()
