import numpy as np
import pytest
from pytest import approx
from scipy.spatial.distance import mahalanobis

from tests.benchmarks import balance
from tsna_sdk import Candidate, Design, Experiment
from tsna_sdk.allocation import policies, rerandomization

NAMES = list("stuvwxyz")
FIELDS = {"baseline": NAMES, "method": "balanced"}
CANDIDATES = balance.generate_candidates(40, np.random.default_rng(1))


def get_initials(trial):
    return "".join(trial.subject(candidate.subject).arm[0] for candidate in CANDIDATES)


def list_slots(trial):
    return [event.slot for event in trial.events() if event.type == "subject_allocated"]


def test_distance_is_mahalanobis():
    columns = np.random.default_rng(1).normal(size=(30, 3)) @ [[1, 50, 0], [0, 100, 1], [0, 0, 0.01]]
    arms = (np.arange(30) < 10).astype(int)
    distance = rerandomization.compute_distances(rerandomization.whiten_columns(columns, arms * 0), arms)
    precision = np.linalg.inv(np.cov(columns.T, bias=True))
    assert distance == approx(10 * 20 / 30 * mahalanobis(columns[:10].mean(0), columns[10:].mean(0), precision) ** 2)


def test_single_block_matches_the_whole_wave():
    blocks = [(0, 1, 1, 0), (2, 0), (1, 1, 2, 0, 1)]
    arms = rerandomization.shuffle_wave("seed", 7, blocks, 200)
    assert rerandomization.shuffle_block("seed", 7, 11, 123, 6, blocks[2]) == tuple(arms[123, 6:])


@pytest.mark.parametrize(("block_count", "expected"), [(1, 0), (3, 21), (5, 200)])
def test_small_wave_gets_fewer_draws(block_count, expected):
    assert rerandomization.count_draws([(0, 0, 1, 1)] * block_count) == expected


@pytest.mark.parametrize(("baseline", "expected"), [("age", "whole-rosters"), (["age", "sex"], "rerandomized-rosters")])
def test_several_baselines_select_the_policy(create_trial, baseline, expected):
    assert next(create_trial(baseline=baseline).events()).allocator == expected


def test_arms_are_closer_than_in_one_draw(monkeypatch):
    design = Design(budget=40, **FIELDS)
    columns = rerandomization.encode_baselines(NAMES, [candidate.baseline for candidate in CANDIDATES])
    whitened = rerandomization.whiten_columns(columns, np.zeros(40, dtype=int))

    def measure_distance():
        arms = np.array([balance.draw_roster_arms(design, str(seed), CANDIDATES) for seed in range(20)])
        return rerandomization.compute_distances(whitened, arms).mean()

    distance = measure_distance()
    monkeypatch.setattr(policies, "choose_policy", lambda design: policies.DEFAULT_POLICY)
    assert distance < 0.4 * measure_distance()


def test_stores_and_row_orders_give_the_same_frozen_arms(trial_location):
    with Experiment.create(trial_location, Design(budget=40, **FIELDS), seed=1) as trial:
        trial.allocate_roster(CANDIDATES[:: -1 if isinstance(trial_location, str) else 1])
        assert trial.verify().ok
        assert get_initials(trial) == "tccctttttctccccttctttttccccttttttccccccc"


def test_perturbed_floats_give_the_same_arms(create_trial, monkeypatch):
    trial, compute, rng = create_trial(**FIELDS), rerandomization.compute_distances, np.random.default_rng(1)
    trial.allocate_roster(CANDIDATES)
    expected = get_initials(trial)

    def compute_with_error(whitened, arms):
        return compute(whitened, arms) * rng.normal(1, 1e-12, len(arms))

    monkeypatch.setattr(rerandomization, "compute_distances", compute_with_error)
    assert trial.verify(repair=True).ok
    twin = create_trial(**FIELDS)
    twin.allocate_roster(CANDIDATES)
    assert (get_initials(trial), get_initials(twin)) == (expected, expected)


def test_verify_rejects_a_draw_that_is_not_the_best(create_trial, monkeypatch):
    trial = create_trial(**FIELDS)
    monkeypatch.setattr(rerandomization, "choose_draw", lambda distances: int(distances.argmax()))
    trial.allocate_roster(CANDIDATES)
    assert "is not the allocation that the seed gives" in str(trial.verify())


def test_wave_verifies_after_an_erasure(create_trial):
    trial = create_trial(**FIELDS)
    trial.allocate_roster(CANDIDATES)
    expected = get_initials(trial)
    trial.withdraw("s3", keep_data=False, reason="asked to")
    assert trial.verify(repair=True).ok
    assert get_initials(trial) == expected


def test_pairs_with_gaps_and_extreme_values_stay_split(create_trial):
    pairs = [f"pair{index}" for index in range(20)]
    trial = create_trial(strata=pairs, baseline=["blank", "constant", "huge", "job"], method="balanced")
    rows = [{"constant": 0.1, "huge": 1e12 * index**2, "job": "ab"[index % 3 % 2]} for index in range(40)]
    trial.allocate_roster(
        Candidate(str(index), pairs[index // 2], rows[index] if index else None) for index in range(40)
    )
    assert trial.verify().ok
    assert len({(subject.stratum, subject.arm) for subject in trial.subjects()}) == 40
    assert any(slot.wave_size for slot in list_slots(trial))


def test_roster_without_values_is_drawn_once(create_trial):
    trial = create_trial(**FIELDS)
    trial.allocate_roster(range(40))
    assert not any(slot.wave_size for slot in list_slots(trial))


def test_clusters_are_balanced_on_their_members_baselines(create_trial):
    trial = create_trial(clustered=True, **FIELDS)
    trial.allocate_roster(Candidate(unit.subject, members={"head": unit.baseline}) for unit in CANDIDATES)
    assert trial.verify().ok
    assert any(slot.wave_size for slot in list_slots(trial))


@pytest.mark.slow
@pytest.mark.parametrize("allocation", ["blocks", "minimization"])
def test_effect_is_unbiased_at_unequal_shares(allocation):
    errors, is_covered = balance.simulate_estimates(allocation, (7, 3), subject_count=60, trial_count=100)
    assert abs(errors.mean()) < 3 * errors.std() / 10
    assert is_covered.mean() >= 0.9
