import pytest

from tests.helpers import enroll
from tsna_sdk import (
    Candidate,
    Design,
    DuplicateSubject,
    EnrollmentClosed,
    Experiment,
    HomeOnly,
    InvalidInput,
    SubjectOut,
)

LOTTERY = {"a": "treatment", "b": "control", "c": "treatment", "d": "control"}


def assign_arms(prefix, treated_count, control_count):
    arms = ["treatment"] * treated_count + ["control"] * control_count
    return {f"{prefix}{index}": arm for index, arm in enumerate(arms)}


def test_recorded_subjects_keep_their_arms(trial_location):
    with Experiment.create(trial_location, Design(budget=40)) as trial:
        trial.record_allocations(LOTTERY, reason="a public lottery")
        assert trial.verify().ok
        assert {name: trial.allocate(name).arm for name in LOTTERY} == LOTTERY


def test_recorded_allocation_is_marked(create_trial):
    trial = create_trial(budget=40)
    trial.record_allocations({"a": "CONTROL"}, reason="a public lottery")
    assert trial.subject("a").stage == "recorded"
    assert trial.status().recorded == 1
    assert str(trial.history("a")[0]).endswith("recorded that a was allocated elsewhere to control: a public lottery")


@pytest.mark.parametrize("fields", [{}, {"allocation": "minimization", "baseline": "age"}])
def test_recording_uses_no_draw(tmp_path, fields):
    trial, twin = (Experiment.create(tmp_path / name, Design(budget=400, **fields), seed=1) for name in "ab")
    trial.record_allocations(LOTTERY, reason="lottery")
    assert [trial.allocate(index).arm for index in range(20)] == [twin.allocate(index).arm for index in range(20)]


def test_recorded_outcomes_close_the_pilot(create_trial):
    trial = create_trial(budget=40)
    arms = assign_arms("p", 7, 7)
    trial.record_allocations(arms, reason="already in the field")
    trial.record_many({name: index * (9 if arms[name] == "treatment" else 1) for index, name in enumerate(arms)})
    assert trial.status().pi_hat > 0.5
    enroll(trial, 26)
    assert trial.verify().ok
    assert trial.status().stage == "finished"


@pytest.mark.parametrize("method", ["field", "balanced", "paper"])
def test_batches_with_other_shares_are_compared_apart(create_trial, method):
    trial = create_trial(budget=40, method=method)
    values = {}
    for prefix, treated_count, level in (("early", 16, 100), ("late", 4, 0)):
        arms = assign_arms(prefix, treated_count, 20 - treated_count)
        trial.record_allocations(arms, reason="lottery")
        values |= {name: level + index % 2 + 3 * (arms[name] == "treatment") for index, name in enumerate(arms)}
    trial.record_many(values)
    assert trial.estimate().effect == pytest.approx(3)


def test_small_batch_joins_previous_period(create_trial):
    trial = create_trial(budget=40)
    for name, arm in LOTTERY.items():
        trial.record_allocations({name: arm}, reason="from paper")
    assert {subject.period for subject in trial.subjects()} == {-1}


def test_budget_grows_for_recorded_subjects(create_trial):
    trial = create_trial(budget=8)
    trial.record_allocations(assign_arms("p", 5, 5), reason="lottery")
    assert trial.status().budget == 10


def test_recording_again_is_a_repeat(create_trial):
    trial = create_trial(budget=40)
    trial.record_allocations(LOTTERY, reason="lottery")
    assert all(allocation.repeat for allocation in trial.record_allocations(LOTTERY, reason="lottery"))


def test_candidate_with_baselines_and_members_is_a_key(create_trial):
    trial = create_trial(budget=40, clustered=True, strata=["n", "s"], baseline=["age", "sex"])
    candidate = Candidate("Kolda", "s", {"age": 31, "sex": "f"}, ["hh-1", "hh-2"])
    trial.record_allocations({candidate: "control"}, reason="lottery")
    assert trial.subject("Kolda").stratum == "s"
    assert trial.status().arms["control"].members.pending == 2


@pytest.mark.parametrize(
    ("arms", "error", "message"),
    [
        ({"new": "control", "a": "control"}, DuplicateSubject, "already allocated, with treatment"),
        ({"new": "control", "other": "placebo"}, InvalidInput, "'other': arm must be one of treatment, control"),
        ({"new": "control", "screened": "control"}, SubjectOut, "excluded"),
        (["new"], InvalidInput, "arms must be a mapping"),
    ],
)
def test_invalid_batch_enrolls_nobody(create_trial, arms, error, message):
    trial = create_trial(budget=40)
    trial.record_allocations(LOTTERY, reason="lottery")
    trial.exclude("screened", reason="too young")
    with pytest.raises(error, match=message):
        trial.record_allocations(arms, reason="lottery")
    assert trial.status().allocated == len(LOTTERY)


def test_finished_trial_rejects_recorded_arms(create_trial):
    trial = create_trial(budget=40)
    trial.finish(reason="no funding")
    with pytest.raises(EnrollmentClosed):
        trial.record_allocations(LOTTERY, reason="lottery")


def test_site_knows_recorded_ids(create_trial, tmp_path):
    trial = create_trial(budget=40)
    trial.record_allocations(LOTTERY, reason="lottery")
    trial.issue_site(tmp_path / "north.tsna", "north", slots=4)
    with Experiment.open(tmp_path / "north.tsna") as site:
        with pytest.raises(DuplicateSubject):
            site.allocate("a")
        with pytest.raises(HomeOnly):
            site.record_allocations({"e": "control"}, reason="lottery")


@pytest.fixture
def lost_laptop(create_trial, tmp_path):
    """Return home, the kits that a sealed site gave out before it was written off, and each kit's arm."""
    home = create_trial(budget=40, strata=["n", "s"])
    home.issue_site(tmp_path / "north.tsna", "north", slots=6, sealed=True)
    arms_by_kit = {kit.number: kit.arm for kit in home.kits()}
    with Experiment.open(tmp_path / "north.tsna") as site:
        candidates = [Candidate(f"p{index}", "ns"[index % 2]) for index in range(4)]
        kits = {candidate: site.allocate(candidate.subject, stratum=candidate.stratum).kit for candidate in candidates}
    home.write_off("north", reason="stolen")
    return home, kits, arms_by_kit


def test_kit_gives_the_arm_that_was_packed(lost_laptop):
    home, kits, arms_by_kit = lost_laptop
    home.record_allocations(kits, reason="from paper", by_kit=True)
    assert home.verify().ok
    assert [home.reveal(key.subject, reason="a rash").arm for key in kits] == [*map(arms_by_kit.get, kits.values())]


def test_subject_entered_by_kit_is_not_randomized_again(lost_laptop, tmp_path):
    home, kits, _ = lost_laptop
    home.record_allocations(kits, reason="from paper", by_kit=True)
    home.issue_site(tmp_path / "new.tsna", "north", slots=6, sealed=True)
    with Experiment.open(tmp_path / "new.tsna") as site:
        assert site.verify().ok
        allocation = site.allocate("p0", stratum="n")
    assert (allocation.repeat, allocation.kit, allocation.arm) == (True, kits[Candidate("p0", "n")], None)


def test_found_laptop_adds_only_the_subjects_that_were_not_entered(lost_laptop, tmp_path):
    home, kits, _ = lost_laptop
    home.record_allocations(dict(list(kits.items())[:2]), reason="from paper", by_kit=True)
    merge = home.merge(tmp_path / "north.tsna")
    assert home.verify().ok
    assert merge.conflicts == []
    assert sorted(subject.subject for subject in home.subjects()) == ["p0", "p1", "p2", "p3"]


def test_kit_is_accepted_after_the_finish(lost_laptop):
    home, kits, _ = lost_laptop
    home.finish(reason="no funding")
    home.record_allocations(kits, reason="from paper", by_kit=True)
    assert home.verify().ok
    assert {subject.state for subject in home.subjects()} == {"missing"}


def test_kit_rejects_a_second_subject(lost_laptop):
    home, kits, _ = lost_laptop
    home.record_allocations(kits, reason="from paper", by_kit=True)
    with pytest.raises(DuplicateSubject, match="already belongs to 'p0'"):
        home.record_allocations({Candidate("x", "n"): kits[Candidate("p0", "n")]}, reason="paper", by_kit=True)


def test_kit_rejects_another_stratum(lost_laptop):
    home, kits, _ = lost_laptop
    with pytest.raises(InvalidInput, match="packed for the stratum 'n'"):
        home.record_allocations({Candidate("p0", "s"): kits[Candidate("p0", "n")]}, reason="paper", by_kit=True)


def test_unknown_kit_is_rejected(lost_laptop):
    with pytest.raises(InvalidInput, match="issued to a sealed site, got 7"):
        lost_laptop[0].record_allocations({Candidate("p0", "n"): 7}, reason="paper", by_kit=True)
