"""A policy that uses covariates and its own state runs on the same write path and replay as the built-in ones."""

import pytest

from tsna_sdk import Candidate, Experiment
from tsna_sdk.allocation import policies
from tsna_sdk.allocation.base import AllocationPolicy, Draw

VILLAGES = ["north", "south", "south", "north", "north", "south"]


class AlternatingPolicy(AllocationPolicy):
    """Alternates the arms within each village."""

    name = "alternating"

    def draw_arms(self, context, candidates, slots):
        counts = dict(context.policy_state.get("villages", {}))
        draws = []
        for candidate in candidates:
            village = candidate.baseline["village"]
            draws.append(Draw(context.design.arms[counts.get(village, 0) % 2], "pilot", 0.5, None))
            counts[village] = counts.get(village, 0) + 1
        return draws

    def record_allocation(self, policy_state, event):
        counts = policy_state.setdefault("villages", {})
        counts[event.baseline["village"]] = counts.get(event.baseline["village"], 0) + 1

    def start_period(self, policy_state):
        policy_state.clear()


@pytest.fixture
def trial(create_trial, monkeypatch):
    monkeypatch.setattr(policies, "DEFAULT_POLICY", AlternatingPolicy())
    monkeypatch.setitem(policies._POLICIES, AlternatingPolicy.name, policies.DEFAULT_POLICY)
    return create_trial(100, baseline="village")


def test_policy_state_persists_between_connections(trial):
    arms = []
    for village in VILLAGES:
        with Experiment.open(trial.path) as reopened:
            arms.append(reopened.allocate(baseline={"village": village}).arm)
    assert arms == ["treatment", "treatment", "control", "control", "treatment", "treatment"]


def test_replay_reproduces_roster_under_policy_with_state(trial):
    trial.allocate_roster(Candidate(index, baseline={"village": village}) for index, village in enumerate(VILLAGES))
    assert trial.status().arms["treatment"].allocated == 4
    assert trial.verify()
