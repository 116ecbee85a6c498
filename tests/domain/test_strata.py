"""Strata in live trials, down to pairs and single subjects."""

from collections import Counter

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from tests.helpers import draw_outcome, run_in_waves
from tests.studies import draw_noise
from tsna_sdk import Candidate, Design, InvalidInput, planning
from tsna_sdk.planning.scenario import Scenario
from tsna_sdk.planning.trials import SimulatedTrials


def build_roster(stratum_sizes):
    """Return candidates whose ids have the form STRATUM-INDEX."""
    return [
        Candidate(f"{stratum}-{index}", str(stratum))
        for stratum, size in enumerate(stratum_sizes)
        for index in range(size)
    ]


def get_stratum(subject):
    return int(subject.split("-")[0])


def compute_imbalances(trial):
    """Return each stratum's treated subjects minus its control subjects."""
    counts = Counter((subject.stratum, subject.arm) for subject in trial.subjects())
    return np.array([counts[stratum, "treatment"] - counts[stratum, "control"] for stratum in trial.design.strata])


@pytest.mark.parametrize(("spelling", "expected"), [("North ", "north"), (1, "1"), (1.0, "1"), ("1.0", "1")])
def test_stratum_is_matched_to_design(create_trial, spelling, expected):
    trial = create_trial(strata=["north", 1])
    trial.allocate("x", stratum=spelling)
    assert trial.subject("x").stratum == expected


@pytest.mark.parametrize("stratum", [None, "", "east"])
def test_allocate_rejects_unknown_stratum(create_trial, stratum):
    with pytest.raises(InvalidInput, match="north, 1"):
        create_trial(strata=["north", 1]).allocate("x", stratum=stratum)


def test_allocate_roster_requires_stratum(create_trial):
    with pytest.raises(InvalidInput, match="stratum is required"):
        create_trial(strata=["north", 1]).allocate_roster(["x"])


def test_allocate_rejects_stratum_that_design_lacks(create_trial):
    with pytest.raises(InvalidInput, match="no strata"):
        create_trial().allocate("x", stratum="north")


@pytest.fixture
def stratified_trial(create_trial):
    """A finished trial with four strata of 100, whose levels are far apart."""
    trial = create_trial(400, strata=range(4))
    run_in_waves(
        trial, build_roster([100] * 4), lambda subject, arm: 100 * get_stratum(subject) + draw_outcome(subject, arm)
    )
    return trial


def test_stratum_levels_do_not_inflate_standard_error(stratified_trial):
    assert stratified_trial.estimate().standard_error == approx(4 / 20, rel=0.2)
    assert stratified_trial.verify()


def test_each_stratum_follows_pi_hat(stratified_trial):
    subjects = [subject for subject in stratified_trial.subjects() if subject.stage == "adaptive"]
    for stratum in stratified_trial.design.strata:
        arms = [subject.arm for subject in subjects if subject.stratum == stratum]
        assert arms.count("treatment") == approx(stratified_trial.status().pi_hat * len(arms), abs=3)


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [[1] * 200, [3, 97, 100], [2, 4, 6, 8] * 10], ids=["singletons", "unequal", "small"])
def test_small_strata_favor_neither_arm(create_trial, sizes):
    rng, z_scores = np.random.default_rng(2), []

    def draw_null_outcome(subject, arm):
        return rng.normal(min(sizes[get_stratum(subject)], 9), 3 if arm == "treatment" else 1)

    for seed in range(50):
        with create_trial(200, seed=seed, strata=range(len(sizes))) as trial:
            result = run_in_waves(trial, build_roster(sizes), draw_null_outcome)
        z_scores.append(result.effect / result.standard_error)
    assert abs(np.mean(z_scores)) < 0.45
    assert np.std(z_scores) < 1.3


def test_singleton_strata_beside_pairs_do_not_bias_effect(create_trial):
    def draw_null_outcome(subject, arm):
        return 40 * (get_stratum(subject) < 400) + draw_noise(subject) * (4 if arm == "treatment" else 1)

    trial = create_trial(800, strata=range(600), method="paper")
    result = run_in_waves(trial, build_roster([1] * 400 + [2] * 200), draw_null_outcome)
    assert abs(result.effect) < 3 * result.standard_error < 1
    assert result.model.uncompared_count == 400


@pytest.mark.parametrize("sizes", [[2] * 30, [3] * 21, [1] * 40, [5, 2, 7, 1, 9, 13, 30, 3, 8, 4, 11]])
@pytest.mark.parametrize("seed", range(3))
def test_roster_minimizes_imbalance_in_strata_and_in_total(create_trial, sizes, seed):
    trial = create_trial(sum(sizes), seed=seed, method="balanced", strata=range(len(sizes)))
    trial.allocate_roster(build_roster(sizes))
    imbalances = compute_imbalances(trial)
    assert np.abs(imbalances).tolist() == [size % 2 for size in sizes]
    assert abs(imbalances.sum()) <= 2
    assert trial.status().allocated == sum(sizes)
    assert trial.verify()


@pytest.mark.slow
def test_small_strata_enter_one_stage_whole_at_recorded_probability(create_trial):
    sizes, excess_counts, variances = [2, 3, 4, 6] * 8, Counter(), Counter()
    for seed in range(25):
        with create_trial(120, seed=seed, strata=range(32)) as trial:
            run_in_waves(
                trial, build_roster(sizes), lambda subject, arm: draw_noise(subject) * (9 if arm == "treatment" else 1)
            )
            subjects = list(trial.subjects())
        assert len({(subject.stratum, subject.stage) for subject in subjects}) == 32
        assert len({(subject.stratum, subject.arm) for subject in subjects}) == 64
        assert {subject.probability for subject in subjects if sizes[int(subject.stratum)] == 2} == {0.5}
        for subject in subjects:
            excess_counts[subject.subject] += (subject.arm == "treatment") - subject.probability
            variances[subject.subject] += subject.probability * (1 - subject.probability)
    assert np.mean([excess**2 / variances[subject] for subject, excess in excess_counts.items()]) == approx(1, abs=0.4)
    assert abs(excess_counts.total()) < 25


@pytest.mark.parametrize("method", ["field", "balanced"])
@pytest.mark.parametrize("late_strata", ["aaa", "abbbbbb"])
@pytest.mark.parametrize("seed", range(6))
def test_small_roster_completes_pilot(create_trial, method, late_strata, seed):
    trial = create_trial(budget=100, strata=["a", "b"], method=method, pilot_fraction=0.2, seed=seed)
    trial.allocate_roster(Candidate(f"early-{index}", "a") for index in range(18))
    assert trial.allocate_roster(Candidate(f"late-{index}", stratum) for index, stratum in enumerate(late_strata))
    pilot_counts = Counter(subject.stratum for subject in trial.subjects() if subject.stage == "pilot")
    assert pilot_counts["a"] <= 20 <= pilot_counts.total()
    assert pilot_counts["b"] in (0, 6)
    assert trial.verify()


def test_arms_are_independent_of_roster_order_with_tied_baselines(create_trial):
    roster = [Candidate(item.subject, item.stratum, len(item.subject)) for item in build_roster([2, 3, 12, 23])]
    forward, backward = (create_trial(strata=range(4), baseline="x") for _ in range(2))
    assert set(forward.allocate_roster(roster)) == set(backward.allocate_roster(roster[::-1]))


def test_pairs_match_paired_t_test(create_trial):
    trial = create_trial(60, strata=range(30))
    result = run_in_waves(
        trial, build_roster([2] * 30), lambda subject, arm: 50 * get_stratum(subject) + draw_outcome(subject, arm)
    )
    subjects = sorted(trial.subjects(), key=lambda subject: subject.stratum)
    outcomes_by_arm = ([subject.outcome for subject in subjects if subject.arm == arm] for arm in trial.design.arms)
    assert result.interval == approx(stats.ttest_rel(*outcomes_by_arm).confidence_interval())
    assert trial.verify()


@pytest.mark.slow
@pytest.mark.parametrize("uses_roster", [True, False])
def test_simulated_imbalance_in_strata_matches_live_trials(create_trial, uses_roster):
    """A few trials measure the imbalance far more precisely than they measure the effect's SD."""
    rng, live_imbalances = np.random.default_rng(1), []
    for seed in range(15):
        with create_trial(120, seed=seed, method="balanced", strata=range(15)) as trial:
            if uses_roster:
                trial.allocate_roster(build_roster([8] * 15))
            else:
                for stratum in rng.integers(15, size=120):
                    trial.allocate(stratum=stratum)
            live_imbalances.append(np.mean(compute_imbalances(trial) ** 2))
    design = Design(budget=120, method="balanced", strata=range(15))
    results = SimulatedTrials(Scenario(design, (planning.Normal(0, 1),) * 2, roster=uses_roster), 2_000, rng).run()
    treated_counts, control_counts = results.fit.sample.units_by_cell.swapaxes(0, 1)
    expected = approx(np.mean(live_imbalances), abs=3 * stats.sem(live_imbalances))
    assert np.mean((treated_counts - control_counts) ** 2) == expected
