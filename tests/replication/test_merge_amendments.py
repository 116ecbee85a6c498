"""Merging amendments that were made in a copy, or at home after the copy was made."""

import random
from contextlib import suppress

import pytest

from tests.helpers import enroll
from tsna_sdk import Experiment, TsnaError


@pytest.fixture
def create_fork(create_trial, tmp_path):
    """Return a function that creates a trial with six pending subjects, and its backup."""
    copies = []

    def create(**fields):
        home = create_trial(method="balanced", baseline="x", **fields)
        enroll(home, 6, None)
        home.backup(tmp_path / f"copy{len(copies)}.tsna")
        copies.append(Experiment.open(tmp_path / f"copy{len(copies)}.tsna", operator="team-b"))
        return home, copies[-1]

    yield create
    for copy in copies:
        copy.close()


def list_subject_rows(trial):
    return [(row.subject, row.arm, row.state, row.outcome, row.baseline) for row in trial.subjects()]


def test_each_amendment_is_merged_once(create_fork):
    home, copy = create_fork()
    copy.void(1, reason="a")
    copy.amend(2, id="two", baseline=4, reason="b")
    copy.record("two", 5)
    copy.record(3, 6)
    copy.withdraw(3, reason="c")
    copy.exclude("x", reason="d")
    copy.set_budget(50, reason="e")
    copy.close_enrollment(reason="f")
    first, second = home.merge(copy.path), home.merge(copy.path)
    assert (first.amendments, first.withdrawals, second.amendments, second.withdrawals) == (5, 1, 0, 0)
    status = home.status()
    assert list_subject_rows(home) == list_subject_rows(copy)
    assert (status.budget, status.excluded, status.stage) == (50, 1, "follow_up")
    assert home.verify()
    assert home.history(2)[1].operator == "team-b"


def test_outcomes_follow_id_amended_at_home(create_fork):
    home, copy = create_fork()
    home.amend(1, id="one", reason="x")
    home.record("one", 4)
    home.amend(2, id="two", reason="x")
    home.void(3, reason="x")
    copy.record_many({1: 5, 2: 6, 3: 7})
    result = home.merge(copy.path)
    assert [conflict.subject for conflict in result.conflicts] == ["1"]
    assert result.left_out == ["3"]
    assert home.subject("two").outcome == 6
    assert home.verify()


@pytest.mark.parametrize(
    ("change_home", "change_copy", "expected_text"),
    [
        (lambda trial: trial.record(1, 4), lambda trial: trial.void(1, reason="x"), "has had an outcome"),
        (
            lambda trial: trial.amend(1, id="a", reason="x"),
            lambda trial: trial.amend(1, id="b", reason="x"),
            "a here and b there",
        ),
        (
            lambda trial: trial.amend(1, id="a", reason="x"),
            lambda trial: trial.amend(2, id="a", reason="x"),
            "second arm",
        ),
        (
            lambda trial: trial.amend(1, baseline=1, reason="x"),
            lambda trial: trial.amend(1, baseline=2, reason="x"),
            "1 here and 2",
        ),
        (
            lambda trial: trial.set_budget(50, reason="x"),
            lambda trial: trial.set_budget(60, reason="x"),
            "another size",
        ),
        (lambda trial: trial.allocate("a"), lambda trial: trial.exclude("a", reason="x"), "is allocated here"),
    ],
)
def test_conflicting_amendment_is_reported_and_not_applied(create_fork, change_home, change_copy, expected_text):
    home, copy = create_fork()
    change_home(home)
    change_copy(copy)
    status_before = home.status()
    (conflict,) = home.merge(copy.path).conflicts
    assert expected_text in conflict.message
    assert home.status() == status_before.model_copy(update={"sequence": status_before.sequence + 1})


@pytest.mark.parametrize("finishes_first", [False, True])
def test_view_in_copy_counts_against_later_plan_change(create_fork, finishes_first):
    home, copy = create_fork()
    copy.record_many({number: number for number in range(1, 7)})
    copy.estimate()
    if finishes_first:
        home.record_many({number: number for number in range(1, 7)})
    home.close_enrollment(reason="x")
    home.merge(copy.path)
    assert "after an unplanned view" in home.status().recommendation.notes[0]
    assert home.verify()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_random_changes_merge_idempotently(create_fork, seed):
    rng, clustered = random.Random(seed), seed % 2 == 0
    trials = create_fork(clustered=clustered, outcome=["y", "z"])
    erased_subjects = set()
    for _ in range(60):
        trial, subject, value = rng.choice(trials), rng.randint(1, 6), rng.randint(1, 3)
        key_options = {"outcome": rng.choice("yyz"), "member": rng.choice(["a", "b", None]) if clustered else None}
        calls = {
            "record": ([subject, value], key_options),
            "correct": ([subject, value], key_options | {"reason": "x"}),
            "mark_missing": ([subject], key_options | {"reason": "x"}),
            "mark_pending": ([subject], key_options | {"reason": "x"}),
            "void": ([subject], {"reason": "x"}),
            "withdraw": ([subject], {"reason": "x", "member": key_options["member"], "keep_data": value > 1}),
            "amend": ([subject], {"reason": "x", "id": rng.choice([None, "p", "q", subject]), "baseline": value}),
            "exclude": ([rng.choice("pqr")], {"reason": "x"}),
            "readmit": ([rng.choice("pqr")], {"reason": "x"}),
            "set_budget": ([10 * value], {"reason": "x"}),
            "close_enrollment": ([], {"reason": "x"}),
        }
        (name,) = rng.choices([*calls, "merge"], [10, 5, 4, 4, 1, 2, 3, 1, 1, 1, 0.5, 4])
        if name == "merge":
            trial.merge(trials[trial is trials[0]].path)
            continue
        with suppress(TsnaError):
            getattr(trial, name)(*calls[name][0], **calls[name][1])
            if name == "withdraw" and value == 1 and not key_options["member"]:
                erased_subjects.add(subject)
    home, copy = trials
    home.merge(copy.path)
    status_before = home.status()
    home.merge(copy.path)
    assert home.status() == status_before
    assert home.verify()
    assert copy.verify()
    for subject in erased_subjects:
        assert home.subject(subject).state in ("withdrawn", "void")
        assert not any(observation.value for observation in home.observations(subject))
