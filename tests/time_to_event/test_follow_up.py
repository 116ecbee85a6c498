"""Recording a time to event, here and in copies and site files."""

import random
import shutil
from contextlib import ExitStack, suppress

import pytest

from tests.time_to_event.helpers import DAYS, apply_steps, describe_subject
from tsna_sdk import Censored, Design, Experiment, InvalidDesign, InvalidInput, Outcome, OutcomeConflict, TsnaError


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("30+", "pending 30+"),
        ("30+ 30+ 60+", "pending 60+"),
        ("30+ 30", "observed 30"),
        ("30+ 90+", "observed 90+"),
        ("90+ 120", "observed 120"),
        ("0", "observed 0"),
        ("30+ missing missing", "observed 30+"),
        ("30+ missing 60+", "observed 60+"),
        ("missing 30+", "observed 30+"),
        ("30+ missing correct:20+", "observed 20+"),
        ("30 correct:30+", "pending 30+"),
        ("30 missing", "missing"),
        ("30+ pending", "pending"),
        ("30+ keep", "withdrawn 30+"),
        ("30+ 60+ correct:50+ missing withdraw", "withdrawn"),
    ],
)
def test_state_after_steps(trial, steps, expected):
    apply_steps(trial, steps)
    assert describe_subject(trial) == expected
    assert trial.status().pending == expected.startswith("pending")
    assert trial.verify().ok


@pytest.mark.parametrize("steps", ["60+ 30+", "60+ 30", "30 60", "30 60+", "30+ keep 60+"])
def test_contradiction_requires_correction(trial, steps):
    with pytest.raises(OutcomeConflict, match=r"already has the outcome \d+\+?, not \d+"):
        apply_steps(trial, steps)


def test_follow_up_is_stored_in_each_database(trial_location):
    with Experiment.create(trial_location, Design(budget=40, outcome=DAYS), seed=1) as trial:
        trial.record(trial.allocate("a").subject, 30, censored=True)
        trial.record_many({"a": Censored(60)})
        assert describe_subject(trial) == "pending 60+"
        assert trial.verify().ok


def test_log_marks_censored_time(trial):
    apply_steps(trial, "30+")
    assert str(trial.history("a")[-1]).endswith("recorded 30+ for a")


def test_plain_outcome_event_has_no_follow_up_field(create_trial):
    trial = create_trial()
    trial.record(trial.allocate("a").subject, -3)
    assert "follow_up" not in trial.history("a")[-1].model_dump()


@pytest.mark.parametrize("value", [-99, Censored(-5), Censored(0)])
def test_record_rejects_impossible_time(trial, value):
    with pytest.raises(InvalidInput, match="0 days"):
        trial.record("a", value)


def test_censored_requires_horizon(create_trial):
    trial = create_trial()
    with pytest.raises(InvalidInput, match="has no horizon_days"):
        trial.record(trial.allocate().subject, 30, censored=True)


def test_finish_keeps_time_so_far(trial):
    apply_steps(trial, "30+")
    trial.record_many(
        {allocation.subject: 10 + index for index, allocation in enumerate(trial.allocate_roster(range(9)))}
    )
    trial.finish(reason="test")
    assert describe_subject(trial) == "observed 30+"
    assert trial.verify().ok


def test_cluster_waits_for_member_in_follow_up(create_trial):
    trial = create_trial(outcome=DAYS, clustered=True)
    trial.allocate("a", members=["m1", "m2"])
    trial.record_many({("a", "m1"): 10, ("a", "m2"): Censored(30)})
    assert describe_subject(trial) == "pending"
    trial.mark_missing("a", reason="test")
    assert describe_subject(trial) == "observed 20"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"outcome": {"name": "days", "horizon_days": 0}}, "positive number of days"),
        ({"outcome": {"name": "days", "horizon_days": 9, "unit": "weeks"}}, "must be days"),
        ({"outcome": DAYS, "binary": True}, "binary or composite"),
        ({"outcome": DAYS, "cap": True}, "cap must be false"),
        ({"outcome": DAYS, "margin": -90}, "margin must be less"),
        ({"outcome": DAYS, "method": "paper"}, "field or balanced"),
        ({"outcome": [DAYS, "y", Outcome("z", components=["days", "y"])]}, "components must not"),
        ({"outcome": ["y", DAYS], "take_up": "days"}, "binary or composite"),
    ],
)
def test_invalid_design(fields, message):
    with pytest.raises(InvalidDesign, match=message):
        Design(budget=40, **fields)


def test_primary_horizon_cannot_be_amended(trial):
    with pytest.raises(InvalidDesign, match=r"horizon_days of .* cannot change"):
        trial.amend_design(add_outcomes=[Outcome("days", horizon_days=60)], reason="test")


def test_secondary_horizon_can_be_amended_with_censored_values(create_trial):
    trial = create_trial(outcome=["y", DAYS])
    trial.record(trial.allocate("a").subject, {"days": Censored(30)})
    trial.amend_design(add_outcomes=[Outcome("days", horizon_days=60)], reason="test")
    assert trial.verify().ok


def test_outcome_with_values_cannot_become_time_to_event(create_trial):
    trial = create_trial(outcome=["y", "days"])
    trial.record(trial.allocate("a").subject, {"days": -30})
    with pytest.raises(InvalidDesign, match="cannot be added or removed"):
        trial.amend_design(add_outcomes=[DAYS], reason="test")


@pytest.fixture
def fork_trial(create_trial, issue_site):
    """Return a function that gives a home with subject "a" after `steps`, and a copy or a site file of it."""
    with ExitStack() as stack:

        def create_fork(source_kind, steps):
            home = create_trial(outcome=DAYS)
            if source_kind == "site":
                site = issue_site(home, "north", 2)
                site.allocate("a")
                home.merge(site.path)
            else:
                home.allocate("a")
            apply_steps(home, steps)
            if source_kind != "copy":
                return home, issue_site(home, "north")
            return home, stack.enter_context(Experiment.open(shutil.copy(home.path, f"{home.path}.copy")))

        yield create_fork


@pytest.mark.parametrize("source_kind", ["copy", "site", "assessor"])
@pytest.mark.parametrize(
    ("local_steps", "remote_steps", "expected", "conflict_count"),
    [
        ("", "20+ 60+", "pending 60+", 0),
        ("60+", "20+", "pending 60+", 0),
        ("20+", "40+ 45", "observed 45", 0),
        ("45", "20+ missing", "observed 45", 0),
        ("20+ missing", "45", "observed 45", 0),
        ("60+", "20+ missing", "observed 60+", 0),
        ("80+ correct:20+", "80+", "pending 20+", 0),
        ("60+", "45", "pending 60+", 1),
        ("", "20+ 60+ missing", "observed 60+", 0),
    ],
)
def test_merge_keeps_longer_follow_up(fork_trial, source_kind, local_steps, remote_steps, expected, conflict_count):
    home, fork = fork_trial(source_kind, "10+")
    apply_steps(home, local_steps)
    apply_steps(fork, remote_steps)
    assert len(home.merge(fork.path).conflicts) == conflict_count
    assert describe_subject(home) == expected
    assert home.verify().ok


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_random_histories_merge_verifiably_and_once(fork_trial, seed):
    generator = random.Random(seed)
    steps = ["10+", "30+", "60+", "90+", "45", "correct:20+", "correct:50", "missing", "pending", "keep", "withdraw"]
    home, fork = fork_trial("copy" if seed % 2 else "site", "5+")
    for trial in (home, fork):
        for step in generator.choices(steps, weights=[3] * 9 + [1, 1], k=4):
            with suppress(TsnaError):
                apply_steps(trial, step)
    home.merge(fork.path)
    merged = describe_subject(home)
    home.merge(fork.path)
    assert describe_subject(home) == merged
    assert home.verify().ok


def test_pilot_explanation_names_outcome_type_in_words(trial):
    trial.allocate_roster(range(trial.design.pilot_size))
    closure = next(event for event in trial.events() if event.type == "pilot_closed")
    assert closure.explanation.endswith("because the outcome is time to event.")
