import shutil
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from tests.benchmarks import balance
from tsna_sdk import Candidate, Design, Experiment, InvalidInput
from tsna_sdk.allocation import minimization
from tsna_sdk.allocation.base import DrawContext
from tsna_sdk.allocation.minimization_policy import MinimizationPolicy

FIELDS = {"allocation": "minimization", "baseline": ["age", "sex"], "strata": ["n", "s"], "method": "balanced"}


def generate_candidates(count, seed=1):
    rng = np.random.default_rng(seed)
    return [
        Candidate(f"p{index}", str(rng.choice(["n", "s"])), {"age": rng.normal(40, 9), "sex": str(rng.choice([*"fm"]))})
        for index in range(count)
    ]


def allocate_each(trial, candidates):
    return [trial.allocate(unit.subject, stratum=unit.stratum, baseline=unit.baseline).arm for unit in candidates]


def test_probabilities_follow_the_definition():
    rng, shares = np.random.default_rng(1), np.array([0.5, 0.2, 0.3])
    ages, levels, arms = rng.normal(40, 9, 30), np.arange(30) % 3, np.resize([0, 1, 2, 0, 0, 2, 1, 0, 2, 0], 29)
    rows = [{"age": age, "region": f"r{level}"} for age, level in zip(ages.tolist(), levels, strict=True)]
    sums_by_arm = [{}, {}, {}]
    for arm, row in zip(arms, rows, strict=False):
        minimization.add_subject(sums_by_arm[arm], None, row)
    indicators = levels[:, None] == np.arange(3)
    frequencies = indicators.mean(0)
    x = np.column_stack([np.ones(30), (ages - ages.mean()) / ages.std(), (indicators - frequencies) / frequencies**0.5])
    steps = -((arms[:, None] == np.arange(3)) - shares).T @ x[:-1] @ x[-1] / (x[-1] @ x[-1])
    expected = shares + steps * min(1, *(0.6 * np.minimum(shares, 1 - shares) / abs(steps)))
    assert minimization.compute_next_probabilities(shares, sums_by_arm, None, rows[-1]) == approx(expected)


def test_vectorized_rule_matches_the_live_one():
    rng, shares = np.random.default_rng(2), np.array([0.6, 0.0, 0.15, 0.25])
    state, sums_by_arm = minimization.VectorizedMinimization(4, 1, 1, [3, 4]), [{}, {}, {}, {}]
    for _ in range(80):
        number, (stratum, level) = rng.choice([np.nan, *rng.normal(size=3)]), rng.integers([0, -1], [3, 4])
        row = ({} if np.isnan(number) else {"age": float(number)}) | ({"job": f"j{level}"} if level >= 0 else {})
        numbers, codes = np.array([[number]]), np.array([[stratum], [level]])
        expected = minimization.compute_next_probabilities(shares, sums_by_arm, f"s{stratum}", row)
        probabilities = state.compute_probabilities(shares[:, None], numbers, codes)
        assert probabilities[:, 0] == approx(expected)
        arms = minimization.select_arm(probabilities, rng.random(1))
        state.add_subjects(arms, numbers, codes)
        minimization.add_subject(sums_by_arm[arms[0]], f"s{stratum}", row)
    assert sums_by_arm[1] == {}


def test_loss_and_correct_guesses_meet_their_targets():
    rng = np.random.default_rng(1)
    codes = balance.generate_codes(rng, 200)
    arms, guess_rate = balance.simulate_minimization(codes, (0.5, 0.5), rng)
    assert balance.compute_loss(codes, arms, (0.5, 0.5)).mean() <= 1.0
    assert guess_rate <= 0.75


def test_each_position_keeps_its_share():
    rng = np.random.default_rng(1)
    arms, _ = balance.simulate_minimization(balance.generate_codes(rng, 4_000, 30), (0.7, 0.3), rng)
    assert (arms == 0).mean(1) == approx(0.7, abs=0.03)


def test_stores_give_the_same_frozen_arms(trial_location):
    with Experiment.create(trial_location, Design(budget=40, **FIELDS), seed=1) as trial:
        arms = allocate_each(trial, generate_candidates(24))
        assert trial.verify().ok
    assert "".join(arm[0] for arm in arms) == "cctctctccctttccccctttctc"


def test_roster_equals_single_allocations_in_its_order(create_trial):
    trial, candidates = create_trial(**FIELDS), {unit.subject: unit for unit in generate_candidates(30)}
    trial.allocate_roster(candidates.values())
    subjects = list(trial.subjects())
    expected = allocate_each(create_trial(**FIELDS), [candidates[subject.subject] for subject in subjects])
    assert [subject.arm for subject in subjects] == expected


def test_replay_with_perturbed_floats_keeps_the_arms(create_trial, monkeypatch):
    trial, compute = create_trial(**FIELDS), minimization.compute_probabilities
    # Every first subject has the probability 0.5, so this draw is on the boundary between the arms.
    monkeypatch.setattr(MinimizationPolicy, "_draw_uniform", lambda *_: 0.5)
    arms = allocate_each(trial, generate_candidates(20))
    for error in (1e-12, -1e-12):
        monkeypatch.setattr(
            minimization, "compute_probabilities", lambda *args, e=error: np.add(compute(*args), [e, -e])
        )
        assert trial.verify(repair=True).ok
        assert [subject.arm for subject in trial.subjects()] == arms


def test_replay_rejects_another_arm(create_trial):
    trial = create_trial(**FIELDS)
    allocate_each(trial, generate_candidates(1))
    event = trial.history("p0")[0]
    (other_arm,) = set(trial.design.arms) - {event.arm}
    context = DrawContext(trial.design, "1", 0, (0.5, 0.5), 0, {})
    assert MinimizationPolicy().is_next_draw(context, event, True)
    assert not MinimizationPolicy().is_next_draw(context, event.model_copy(update={"arm": other_arm}), True)


def test_trial_verifies_after_voids_amendments_erasures_and_a_drop(create_trial):
    trial = create_trial(budget=240, **FIELDS | {"method": "field", "treatment": ["bad", "good"]})
    candidates, rng = generate_candidates(260), np.random.default_rng(3)
    while trial.status().stage != "finished":
        wave = [unit for unit in trial.allocate_roster(candidates, count=40) if not unit.repeat]
        if len(wave) > 20:
            trial.void(wave[0].subject, reason="a duplicate")
            trial.amend(wave[1].subject, baseline={"age": 77.125, "sex": "x"}, reason="a typo")
            trial.withdraw(wave[1].subject, keep_data=False, reason="asked to")
            trial.amend(wave[2].subject, baseline={"age": 18}, reason="a typo")
        pending = trial.subjects(state="pending")
        trial.record_many({subject.subject: rng.normal(-9 * (subject.arm == "bad")) for subject in pending})
    assert trial.verify().ok
    assert trial.status().arms["bad"].dropped


def test_erased_baselines_leave_the_file_and_later_draws_verify(create_trial):
    trial, candidates = create_trial(**FIELDS), generate_candidates(30)
    trial.allocate("leaver", stratum="n", baseline={"age": 99, "sex": "undisclosed"})
    allocate_each(trial, candidates[:15])
    trial.withdraw("leaver", keep_data=False, reason="asked to")
    allocate_each(trial, candidates[15:])
    assert trial.verify().ok
    assert b"undisclosed" not in trial.path.read_bytes()


def test_site_slots_are_refused_with_the_alternatives(create_trial, tmp_path):
    with pytest.raises(InvalidInput, match=r"Allocate at home.*PostgreSQL.*'blocks'"):
        create_trial(**FIELDS).issue_site(tmp_path / "north.tsna", "north", slots=4)
    assert not (tmp_path / "north.tsna").exists()


def test_site_without_slots_records_outcomes(create_trial, tmp_path):
    home = create_trial(**FIELDS)
    allocate_each(home, generate_candidates(4))
    home.issue_site(tmp_path / "north.tsna", "north", slots=0)
    with Experiment.open(tmp_path / "north.tsna") as site:
        site.record("p0", 5)
    home.merge(tmp_path / "north.tsna")
    assert home.subject("p0").outcome == 5


def test_clusters_verify_after_a_member_is_erased(create_trial):
    trial = create_trial(clustered=True, **FIELDS)
    for index, unit in enumerate(generate_candidates(24)):
        trial.allocate(unit.subject, stratum=unit.stratum, members={"a": unit.baseline, "b": {"age": index}})
        if index == 12:
            trial.withdraw("p3", member="a", keep_data=False, reason="asked to")
    assert trial.verify().ok


def test_added_baseline_changes_no_draw(create_trial):
    trial, candidates = create_trial(**FIELDS), generate_candidates(24)
    trial.amend_design(add_baselines=["height"], reason="measured too")
    extended = [replace(unit, baseline=unit.baseline | {"height": index}) for index, unit in enumerate(candidates)]
    assert allocate_each(trial, extended) == allocate_each(create_trial(**FIELDS), candidates)
    assert trial.verify().ok


@pytest.mark.parametrize("local_count", [0, 6])
def test_merged_copy_keeps_every_arm(create_trial, tmp_path, local_count):
    home, candidates = create_trial(**FIELDS), generate_candidates(24)
    allocate_each(home, candidates[:10])
    shutil.copyfile(home.path, tmp_path / "copy.tsna")
    with Experiment.open(tmp_path / "copy.tsna") as copy:
        expected = allocate_each(copy, candidates[16:])
    allocate_each(home, candidates[10 : 10 + local_count])
    home.merge(tmp_path / "copy.tsna")
    assert [home.subject(unit.subject).arm for unit in candidates[16:]] == expected
    assert home.verify().ok
