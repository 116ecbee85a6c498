import random
from itertools import count
from math import sqrt

import numpy as np
import pytest
from pytest import approx

from tests.helpers import enroll
from tsna_sdk import Candidate, Design, EnrollmentClosed, Experiment, InvalidInput
from tsna_sdk.allocation import costs, draws, pilot

COST = {"treatment": 10, "control": 1}


def build_spread(*sds):
    return pilot.PilotSpread(np.full((len(sds), 1), 30), np.array(sds, dtype=float)[:, None], np.full((len(sds), 1), 3))


def test_shrunken_sds_multiply_the_pilot_shares():
    weights = Design(budget=400, cost=COST).first_shares
    plain, costed = (pilot.shrink_shares(build_spread(3, 2), weights) for weights in (None, weights))
    assert costed[0] / costed[1] == approx(plain[0] / plain[1] / sqrt(10))


def test_arm_without_variance_keeps_the_pilot_shares():
    assert pilot.shrink_shares(build_spread(0, 1, 5), (0.2, 0.3, 0.5))[:, 0] == approx([0.2, 0.3, 0.5])


def test_equal_costs_keep_the_draws(create_trial):
    trials = create_trial(budget=60), create_trial(budget=None, cost=0.1, funds=6)
    for trial in trials:
        enroll(trial, 60)
    plain_arms, funded_arms = ([subject.arm for subject in trial.subjects()] for trial in trials)
    assert funded_arms == plain_arms
    assert (trials[1].status().stage, trials[1].status().spent) == ("finished", 6)


def test_costs_without_funds_are_counted(create_trial):
    trial = create_trial(cost=COST, method="balanced")
    expected = sum(COST[allocation.arm] for allocation in trial.allocate_roster(range(40)))
    assert (trial.status().spent, trial.status().funds) == (expected, None)


def test_budget_is_derived_again_when_the_pilot_closes(create_trial):
    trial = create_trial(budget=None, cost=COST, funds=1000)
    wave = trial.allocate_roster(range(1000))
    trial.record_many({unit.subject: index % 7 * (1 + 4 * (unit.arm == "control")) for index, unit in enumerate(wave)})
    status = trial.status()
    assert status.budget == len(wave) + int((1000 - status.spent) / (1 + 9 * status.pi_hat))
    assert status.budget > trial.design.budget


@pytest.fixture
def spent_trial(create_trial):
    trial = create_trial(budget=None, cost=COST, funds=100, method="balanced")
    trial.allocate_roster(range(100))
    return trial


def test_spent_funds_close_enrollment(spent_trial):
    with pytest.raises(EnrollmentClosed, match=r"left of the funds.*set_funds"):
        spent_trial.allocate("late")


def test_more_funds_reopen_enrollment(spent_trial):
    spent_trial.set_funds(200, reason="a second grant")
    assert str(spent_trial.last_saved()).endswith("changed the funds from 100 to 200: a second grant")
    spent_trial.allocate_roster(range(200))
    assert spent_trial.verify().ok
    assert 190 < spent_trial.status().spent <= 200


def test_funds_cannot_be_cut_below_what_is_spent(spent_trial):
    with pytest.raises(InvalidInput, match="funds must be at least"):
        spent_trial.set_funds(50, reason="a cut")


def test_larger_budget_points_to_the_funds(spent_trial):
    with pytest.raises(InvalidInput, match="limited by the funds"):
        spent_trial.set_budget(500, reason="a second grant")


def test_trial_without_funds_cannot_get_them(create_trial):
    with pytest.raises(InvalidInput, match="designed without funds"):
        create_trial(cost=COST).set_funds(500, reason="a grant")


def test_budget_caps_a_trial_with_ample_funds(create_trial):
    trial = create_trial(budget=20, cost=COST, funds=1000, method="balanced")
    assert len(trial.allocate_roster(range(100))) == 20
    trial.set_budget(30, reason="more plots")
    assert len(trial.allocate_roster(range(100))) == 30


def test_only_the_last_of_the_funds_splits_pairs(create_trial):
    pairs = [f"pair{index}" for index in range(60)]
    trial = create_trial(budget=None, cost=COST, funds=400, method="balanced", strata=pairs)
    trial.allocate_roster(Candidate(f"{pair}-{side}", pair) for pair in pairs for side in "ab")
    arms_by_pair = {}
    for subject in trial.subjects():
        arms_by_pair.setdefault(subject.stratum, set()).add(subject.arm)
    whole_pair_cost = 11 * sum(len(arms) == 2 for arms in arms_by_pair.values())
    assert whole_pair_cost > 400 - 2 * COST["treatment"]


def test_site_slots_reserve_money(create_trial, tmp_path):
    home = create_trial(budget=None, cost=COST, funds=1000, method="balanced")
    with pytest.raises(InvalidInput, match="The funds and the budget cover only 299 slots"):
        home.issue_site(tmp_path / "north.tsna", "north", slots=316)
    home.issue_site(tmp_path / "north.tsna", "north", slots=5)
    assert "Spent 0 of 1,000, with up to 50 committed to sites." in str(home.status())


def test_merge_of_written_off_site_reports_overspending(create_trial, tmp_path):
    home = create_trial(budget=None, cost=COST, funds=100, method="balanced")
    home.issue_site(tmp_path / "north.tsna", "north", slots=10)
    with Experiment.open(tmp_path / "north.tsna") as site:
        site.allocate_roster(f"n{index}" for index in range(10))
    home.write_off("north", reason="lost")
    home.allocate_roster(range(100))
    merge = home.merge(tmp_path / "north.tsna")
    assert home.status().overspent == home.status().spent - 100 > 0
    assert any("exceed the funds" in str(problem) for problem in merge.conflicts)


@pytest.mark.parametrize("seed", range(20))
def test_reservation_covers_every_run_of_slots(seed):
    rng = np.random.default_rng(seed)
    arm_count = rng.integers(2, 6)
    shares, arm_costs = tuple(rng.dirichlet(np.ones(arm_count)).tolist()), rng.choice([1, 2, 10, 25], arm_count)
    arms = draws.draw_blocked_arms(str(seed), "site", range(600), shares, 10_000)
    cumulative = np.cumsum([0, *arm_costs[arms]])
    for length in (1, 7, 30, 200):
        reservation = costs.compute_reservation(length, 1, shares, arm_costs.tolist())
        assert (cumulative[length:] - cumulative[:-length]).max() <= reservation


class RandomTrial:
    """Takes random steps in a trial with funds, whose first treatment is bad enough to be dropped."""

    def __init__(self, seed, directory):
        self.rng = rng = random.Random(seed)
        treatments = ["bad", "good", "fair"][: rng.choice([1, 3])]
        self.cost = {arm: rng.choice([0.7, 1, 4, 10]) for arm in [*treatments, "control"]}
        self.strata = [f"s{index}" for index in range(rng.choice([0, 3, 40]))]
        self.funds = round(rng.uniform(150, 250) * sum(self.cost.values()) / len(self.cost), 2)
        self.has_sites = seed % 4 > 0
        design = Design(
            treatment=treatments,
            cost=self.cost,
            funds=self.funds,
            strata=self.strata,
            baseline=["age", "size"],
            method=rng.choice(["field", "field", "balanced"]),
            allocation="blocks" if self.has_sites else "minimization",
        )
        self.home = Experiment.create(directory / "home.tsna", design, seed=seed)
        self.paths = {name: directory / f"{name}.tsna" for name in ("north", "south")}
        self.numbers = count()

    def generate_candidates(self, size):
        rng = self.rng
        return [
            Candidate(f"p{next(self.numbers)}", rng.choice(self.strata or [None]), {"age": rng.random(), "size": 1.0})
            for _ in range(size)
        ]

    def allocate(self):
        self.home.allocate_roster(self.generate_candidates(self.rng.choice([1, 10, 40])))

    def record(self):
        pending = self.home.subjects(state="pending")
        self.home.record_many({unit.subject: self.rng.gauss(-5 * (unit.arm == "bad"), 1) for unit in pending})

    def void(self):
        for subject in list(self.home.subjects(state="pending"))[-2:]:
            self.home.void(subject.subject, reason="a duplicate")

    def reissue_site(self, name, slot_count):
        """Merge the site, and issue it as many of `slot_count` slots as home allows."""
        if self.paths[name].exists():
            self.home.merge(self.paths[name])
        try:
            self.home.issue_site(self.paths[name], name, slots=slot_count)
        except InvalidInput, EnrollmentClosed:
            self.reissue_site(name, slot_count // 2)

    def allocate_at_site(self):
        name = self.rng.choice(list(self.paths))
        self.reissue_site(name, self.rng.choice([5, 60]))
        with Experiment.open(self.paths[name]) as site:
            site.allocate_roster(self.generate_candidates(self.rng.choice([3, 60])))

    def sum_costs(self):
        return sum(self.cost[subject.arm] for subject in self.home.subjects() if subject.state != "void")


# The seeds 0, 13 and 23 drop an arm.
@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1, 2, 3, 13, 23])
def test_trial_spends_its_funds_and_never_more(seed, tmp_path):
    trial = RandomTrial(seed, tmp_path)
    steps = [trial.allocate, trial.record, trial.record, trial.void, *[trial.allocate_at_site] * trial.has_sites]
    with trial.home as home:
        for _ in range(16):
            trial.rng.choice(steps)()
            assert trial.sum_costs() + home.status().committed <= trial.funds + 1e-9
        for name in home.status().sites:
            trial.reissue_site(name, 0)
        while home.status().stage != "finished":
            trial.allocate()
            trial.record()
        max_cost = max(trial.cost[name] for name, arm in home.status().arms.items() if not arm.dropped)
        assert home.status().spent == approx(trial.sum_costs())
        assert 0 <= trial.funds - home.status().spent < max_cost
        assert home.verify().ok


def test_commands_change_and_show_the_funds(spent_trial, run_cli):
    run_cli("funds", spent_trial.path, "1500", "--reason", "a second grant")
    assert f"Spent {spent_trial.status().spent:.0f} of 1,500." in run_cli("status", spent_trial.path)[1]
