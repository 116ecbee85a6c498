"""What a blinded trial hides and refuses, and how its blinding ends."""

import sqlite3
from contextlib import closing

import pytest

from tsna_sdk import (
    BlindingEnded,
    Design,
    Experiment,
    HomeOnly,
    InvalidDesign,
    RecommendationIssued,
    SubjectAllocated,
    TrialBlinded,
    WrongStage,
)
from tsna_sdk.experiment.access import query_trial
from tsna_sdk.store.codec import Head, encode


def enroll_at_site(trial, path, count=12, get_outcome=lambda number: number**2):
    """Issue `count` slots to the site north, fill them with subjects that have outcomes, and merge the file."""
    trial.issue_site(path, "north", slots=count)
    with Experiment.open(path) as site:
        for number in range(count):
            site.record(site.allocate(f"n{number}").subject, get_outcome(number))
    trial.merge(path)


@pytest.fixture
def trial(create_trial, tmp_path):
    trial = create_trial(blinded=True)
    enroll_at_site(trial, tmp_path / "north.tsna")
    return trial


@pytest.mark.parametrize(
    ("fields", "field", "alternative"),
    [
        ({"early_stop": True}, "early_stop", "interim_looks"),
        ({"treatment": ["a", "b"], "drop_arms": True}, "drop_arms", "interim_looks"),
        ({"allocation": "minimization", "baseline": "age"}, "allocation", "'blocks' with strata"),
        ({"take_up": "treated"}, "take_up", "secondary outcome"),
        ({"cost": {"treatment": 4, "control": 1}, "funds": 400}, "funds", "Give budget"),
    ],
)
def test_design_that_cannot_be_blinded_is_rejected(fields, field, alternative):
    with pytest.raises(InvalidDesign, match=alternative) as raised:
        Design(budget=40, blinded=True, **fields)
    assert raised.value.field == field


def test_blinded_design_drops_no_arm_by_default():
    assert not Design(budget=90, treatment=["a", "b"], blinded=True).drops


def test_site_is_sealed_without_asking(trial):
    assert trial.status().sites["north"].sealed


def test_status_pools_counts(trial):
    assert {name: arm.observed for name, arm in trial.status().arms.items()} == {"all arms": 12}


@pytest.mark.parametrize(("cost", "expected"), [(5, 60), ({"treatment": 4, "control": 1}, None)])
def test_spending_is_shown_only_under_equal_costs(create_trial, tmp_path, cost, expected):
    trial = create_trial(blinded=True, cost=cost)
    enroll_at_site(trial, tmp_path / "north.tsna")
    assert trial.status().spent == expected


def test_pilot_that_keeps_its_shares_still_outdates_sites(create_trial, tmp_path):
    trial = create_trial(blinded=True)
    trial.issue_site(tmp_path / "south.tsna", "south", slots=4)
    enroll_at_site(trial, tmp_path / "north.tsna", get_outcome=lambda number: 1)
    assert trial.status().sites["south"].outdated
    trial.issue_site(tmp_path / "south.tsna", "south", slots=4)
    assert all(kit.is_new for kit in trial.kits("south"))
    assert trial.verify().ok


@pytest.mark.parametrize(
    "enroll",
    [
        lambda trial: trial.allocate("h1"),
        lambda trial: trial.allocate_roster(["h1", "h2"]),
        lambda trial: trial.record_allocations({"h1": "control"}, reason="a lottery"),
    ],
)
def test_home_enrolls_nobody(trial, enroll):
    with pytest.raises(TrialBlinded, match="issue_site"):
        enroll(trial)


def test_repeated_allocation_gives_kit_without_arm(trial):
    allocation = trial.allocate("n1")
    assert (allocation.arm, allocation.kit) == (None, trial.subject("n1").kit)


def test_kit_of_lost_file_is_recorded_without_arm(trial, tmp_path):
    trial.issue_site(tmp_path / "south.tsna", "south", slots=2)
    number = trial.kits("south")[0].number
    (allocation,) = trial.record_allocations({"s1": number}, reason="the paper log", by_kit=True)
    assert (allocation.arm, allocation.kit) == (None, number)


@pytest.mark.parametrize("name", ["estimate", "analyze", "distribution", "trajectory", "reveal_seed"])
def test_query_by_arm_names_reveal_all(trial, name):
    with pytest.raises(TrialBlinded, match="reveal_all"):
        getattr(trial, name)()


def test_emergency_unblinding_gives_packed_arm_once(create_trial, tmp_path):
    trial = create_trial(blinded=True)
    trial.issue_site(tmp_path / "north.tsna", "north", slots=4)
    arms_by_kit = {kit.number: kit.arm for kit in trial.kits()}
    with Experiment.open(tmp_path / "north.tsna") as site:
        kit = site.allocate("n1").kit
    trial.merge(tmp_path / "north.tsna")
    assert trial.reveal("n1", reason="a rash").arm == arms_by_kit[kit]
    assert trial.subject("n1").arm is None


def test_finish_reaches_subscribers_without_result(trial):
    events = []
    trial.subscribe(events.append, RecommendationIssued)
    assert trial.finish(reason="over").arm is None
    assert [event.recommendation.means for event in events] == [{}]


def test_reveal_all_shows_result_and_earlier_events(trial_location, tmp_path):
    with Experiment.create(trial_location, Design(budget=12, method="balanced", blinded=True), seed=1) as trial:
        enroll_at_site(trial, tmp_path / "north.tsna")
        assert {event.arm for event in trial.events() if isinstance(event, SubjectAllocated)} == {None}
        with Experiment.open(trial_location) as other_program:
            other_program.reveal_all(reason="database lock")
        assert {event.arm for event in trial.events() if isinstance(event, SubjectAllocated)} == {*trial.design.arms}
        assert trial.status().recommendation.effect == trial.estimate().effect
        assert trial.verify().ok


def test_reveal_all_is_logged_once(trial):
    for reason in ("first", "second"):
        trial.reveal_all(reason=reason)
    assert [event.reason for event in trial.events() if isinstance(event, BlindingEnded)] == ["first"]


def test_reveal_all_rejects_open_design(create_trial):
    with pytest.raises(WrongStage, match="blinded=False"):
        create_trial().reveal_all(reason="why not")


def test_reveal_all_rejects_site_file(trial, tmp_path):
    with Experiment.open(tmp_path / "north.tsna") as site, pytest.raises(HomeOnly):
        site.reveal_all(reason="curious")


@pytest.mark.parametrize("is_home_unblinded", [False, True])
def test_unblinding_in_copy_is_merged(trial, tmp_path, is_home_unblinded):
    trial.backup(tmp_path / "copy.tsna")
    with Experiment.open(tmp_path / "copy.tsna") as copy:
        copy.reveal_all(reason="in the copy")
    if is_home_unblinded:
        trial.reveal_all(reason="at home")
    assert trial.merge(tmp_path / "copy.tsna").unblindings == 1
    assert not trial.status().blinded
    assert trial.verify().ok


def test_restored_trial_recovers_site_and_stays_blinded(create_trial, tmp_path):
    trial = create_trial(blinded=True)
    trial.backup(tmp_path / "copy.tsna")
    enroll_at_site(trial, tmp_path / "north.tsna")
    with Experiment.restore(tmp_path / "copy.tsna", tmp_path / "restored.tsna") as restored:
        restored.merge(tmp_path / "north.tsna")
        assert [subject.arm for subject in restored.subjects()] == [None] * 12
        assert restored.verify().ok


def test_withdrawal_erases_and_verifies(trial):
    trial.withdraw("n1", reason="asked to")
    assert trial.verify().ok


def test_amendment_between_finish_and_unblinding_precedes_any_view(trial):
    trial.finish(reason="over")
    trial.amend_design(add_outcomes=["weight"], reason="the analysis plan")
    assert not trial.last_saved().after_view


def test_hash_chain_cannot_be_recomputed_from_listing(trial):
    """Otherwise guessed arms could be tested against a fingerprint."""
    with closing(sqlite3.connect(trial.path)) as connection:
        (stored_hash,) = connection.execute("SELECT hash FROM events WHERE sequence = 1").fetchone()
    assert encode([next(trial.events())], Head())[0].hash != stored_hash


def test_result_of_unknown_class_is_refused(trial):
    with pytest.raises(TypeError, match="no case for TrialReader"):
        query_trial(trial, lambda reader: reader)
