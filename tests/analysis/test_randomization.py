"""Randomization p-values, and the draws that they come from."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from tests.analysis.samples import analyze_fully, build_sample
from tests.benchmarks.randomization import simulate_p_values
from tests.helpers import enroll
from tsna_sdk import Candidate, Experiment, InvalidInput, SubjectAllocated
from tsna_sdk.allocation.redraws import TrialRandomizer
from tsna_sdk.stats.permutations import GroupShuffler

TREATED, CONTROL = [12.1, 3.4, 25.0, 18.2, 17.7], [9.0, 4.1, 11.2, 8.8, 11.3, 7.4]


def shuffle_arms(arm, group, count):
    return GroupShuffler(np.array(arm), np.array(group)).draw_arms(np.random.default_rng(1), count)


def draw_other_assignments(trial, count=200):
    """Return the trial's own arms, and `count` others by unit and draw."""
    trial.finish(reason="to reveal the seed")
    events = [event for event in trial.events() if isinstance(event, SubjectAllocated)]
    design, is_void = trial.design, np.zeros(len(events), dtype=bool)
    randomizer = TrialRandomizer(design, trial.reveal_seed().seed, events, design.first_shares, is_void)
    actual_arms = np.array([design.arms.index(event.arm) for event in events])
    return actual_arms, randomizer.draw_arms(np.random.default_rng(1), count)


def measure_max_imbalance(arms):
    """Return the largest lead that either of two arms ever has, in any draw."""
    return np.abs(np.cumsum(2 * arms.astype(int) - 1, axis=0)).max()


def test_shuffle_gives_each_arrangement_equally_often():
    counts = Counter(map(bytes, shuffle_arms([0, 1, 2, 2, 0, 1], [7, 7, 7, 7, 3, 3], 24_000).T))
    assert len(counts) == 12 * 2
    assert stats.chisquare(list(counts.values())).pvalue > 0.01


def test_shuffle_of_large_group_keeps_counts():
    arms = shuffle_arms(np.arange(1_500) % 3, np.arange(1_500) < 900, 50)
    assert {tuple(np.bincount(draw[:900])) for draw in arms.T} == {(300, 300, 300)}


def test_shuffle_of_large_group_has_hypergeometric_variance():
    arms = shuffle_arms(1 * (np.arange(1_000) < 300), np.zeros(1_000, dtype=int), 4_000)
    assert arms[:400].sum(0).var() == approx(stats.hypergeom(1_000, 300, 400).var(), rel=0.08)


def test_p_value_matches_exact_permutation_test():
    exact = stats.permutation_test(
        (TREATED, CONTROL), lambda *arms: abs(stats.ttest_ind(*arms, equal_var=False).statistic), alternative="greater"
    )
    estimate = analyze_fully(build_sample(TREATED, CONTROL), permutations=20_000).estimates[0]
    assert estimate.randomization_p_value == approx(exact.pvalue, abs=0.007)


def test_p_value_of_pairs_matches_exact_sign_test():
    differences = np.array([3.0, 1.5, -0.5, 2.2, 4.1, -1.9, 0.7])
    levels = 100 * np.arange(7)
    sums = [
        abs(differences.sum() - 2 * sum(flipped)) for size in range(8) for flipped in combinations(differences, size)
    ]
    sample = build_sample(levels + differences, levels, stratum=np.tile(np.arange(7), 2))
    estimate = analyze_fully(sample, permutations=20_000).estimates[0]
    assert estimate.randomization_p_value == approx(np.mean(np.array(sums) >= differences.sum() - 1e-9), abs=0.01)


def test_p_value_counts_ties_as_extreme():
    estimate = analyze_fully(
        build_sample([1] * 6 + [0] * 2, [1] * 2 + [0] * 6), permutations=20_000, binary=True
    ).estimates[0]
    assert estimate.randomization_p_value == approx(stats.fisher_exact([[6, 2], [2, 6]]).pvalue, abs=0.01)


def test_p_value_of_constant_outcome_is_one():
    assert analyze_fully(build_sample([0.1] * 5, [0.1] * 7), permutations=99).estimates[0].randomization_p_value == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["blocks", "clusters", "adaptive"])
def test_p_values_are_uniform_under_null(name, tmp_path):
    assert stats.kstest(simulate_p_values(tmp_path, name, 15), "uniform").pvalue > 0.001


@pytest.mark.parametrize("voided_count", [0, 9], ids=["within the budget", "past the budget"])
def test_redraws_keep_permuted_blocks(create_trial, voided_count):
    trial = create_trial(100, method="balanced")
    allocations = trial.allocate_roster(range(60))
    for allocation in allocations[60 - voided_count :]:
        trial.void(allocation.subject, reason="not eligible")
    trial.allocate_roster(range(100, 200))
    assert measure_max_imbalance(draw_other_assignments(trial, 2_000)[1]) == 4


def test_redraws_keep_blocks_of_site(create_trial, tmp_path):
    trial = create_trial(100, method="balanced")
    trial.issue_site(tmp_path / "north.tsna", "north", slots=60)
    with Experiment.open(tmp_path / "north.tsna") as site:
        site.allocate_roster(range(60))
    trial.merge(tmp_path / "north.tsna")
    assert measure_max_imbalance(draw_other_assignments(trial, 2_000)[1]) == 4


def test_redraws_keep_each_stage_count(create_trial):
    trial = create_trial(60, method="paper")
    enroll(trial, 60)
    actual_arms, arms = draw_other_assignments(trial)
    stages = np.array_split(np.arange(60), [trial.design.pilot_size])
    assert [set(arms[stage].sum(0)) for stage in stages] == [{actual_arms[stage].sum()} for stage in stages]


@pytest.mark.parametrize("allocation", ["blocks", "minimization"])
def test_redraws_balance_baselines_as_procedure_does(create_trial, allocation):
    x, z = np.random.RandomState(1).normal(size=(2, 60))
    trial = create_trial(60, method="balanced", baseline=["x", "z"], allocation=allocation)
    trial.allocate_roster([Candidate(index, baseline={"x": x[index], "z": z[index]}) for index in range(60)])
    z = z[[int(subject.subject) for subject in trial.subjects()]]
    differences = (z - z.mean()) @ (2.0 * draw_other_assignments(trial)[1] - 1)
    # Simple randomization gives a variance of 60 times that of z.
    assert 0 < differences.var() < 0.25 * 60 * z.var()


def test_stopped_trial_has_no_randomization_p_value(create_trial):
    trial = create_trial(400, method="balanced", early_stop=True)
    wave = trial.allocate_roster(range(400), count=100)
    trial.record_many({row.subject: int(row.subject) % 7 + 9 * (row.arm == "treatment") for row in wave})
    analysis = trial.analyze(permutations=99)
    assert analysis.estimates[0].randomization_p_value is None
    assert analysis.notes[-1].startswith("There are no randomization p-values")


@pytest.mark.parametrize("permutations", [-1, 1.5, True, "9", 10**7])
def test_analyze_rejects_invalid_permutations(create_trial, permutations):
    with pytest.raises(InvalidInput, match=r"permutations must be (an integer|at most)"):
        create_trial().analyze(permutations=permutations)
