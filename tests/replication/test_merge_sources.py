"""A copy and a site file that hold the same work give the same result when they are merged."""

import random
import shutil
from contextlib import ExitStack
from functools import partial

import pytest

from tsna_sdk import Experiment
from tsna_sdk.tables import import_outcomes

SOURCE_KINDS = ["copy", "site"]


@pytest.fixture
def fork_trial(create_trial, issue_site, tmp_path):
    """Return a function that creates a home with subject "a", runs `prepare` on it, and returns it with a fork.

    A "site" allocated the subject, so its file has the subject's history. An "assessor" has only the id.
    """
    with ExitStack() as stack:

        def create_fork(source_kind, prepare=lambda trial: None, **design_fields):
            home = create_trial(method="balanced", **design_fields)
            if source_kind == "site":
                site = issue_site(home, "north", 2)
                site.allocate("a")
                home.merge(site.path)
            else:
                home.allocate("a")
            prepare(home)
            if source_kind != "copy":
                return home, issue_site(home, "north")
            copy_path = shutil.copy(home.path, tmp_path / f"copy-of-{home.path.name}")
            return home, stack.enter_context(Experiment.open(copy_path))

        yield create_fork


@pytest.fixture
def run_steps(tmp_path):
    """Return a function that changes subject "a" by steps such as "5", "import:5", "missing" and "pending"."""

    def apply_steps(trial, steps):
        for step in steps.split():
            if step in ("missing", "pending"):
                getattr(trial, f"mark_{step}")("a", reason="test")
            elif step == "withdraw":
                trial.withdraw("a", reason="test")
            elif step == "keep":
                trial.withdraw("a", reason="test", keep_data=True)
            elif step.startswith("import:"):
                (tmp_path / "export.csv").write_text(f"id,outcome\na,{step.removeprefix('import:')}\n", "utf-8")
                import_outcomes(trial, tmp_path / "export.csv")
            elif trial.subject("a").outcome is None:
                trial.record("a", int(step))
            else:
                trial.correct("a", int(step), reason="test")

    return apply_steps


def get_value_or_state(trial):
    subject = trial.subject("a")
    return subject.state if subject.outcome is None else subject.outcome


# Steps before the fork, steps at home, steps in the fork, the stored result, and the number of conflicts.
SCENARIOS = [
    ("", "", "5 6", 6, 0),
    ("", "5", "5 6", 6, 0),
    ("", "5 6", "5", 6, 0),
    ("", "5", "6", 5, 1),
    ("", "5", "6 5", 5, 0),
    ("", "5 6", "6 7", 7, 0),
    ("", "5 6", "6 5", 6, 1),
    ("", "5 pending", "5", "pending", 0),
    ("", "5 pending", "7", "pending", 1),
    ("", "5 missing", "5", "missing", 0),
    ("", "5", "5 pending missing", "missing", 0),
    ("", "missing", "5", "missing", 1),
    ("", "missing", "missing pending", "missing", 0),
    ("", "missing pending", "5", 5, 0),
    ("", "missing pending", "missing", "pending", 0),
    ("", "5", "missing", 5, 1),
    ("", "withdraw", "5", "withdrawn", 0),
    ("", "5", "6 withdraw", "withdrawn", 0),
    ("", "5 keep", "5 6", 6, 0),
    ("", "5 keep", "5 pending", 5, 1),
    ("5 pending", "", "7", 7, 0),
    ("5 pending", "", "5", 5, 0),
    ("5 pending", "", "import:7", 7, 0),
    ("import:5 pending", "", "import:5", "pending", 0),
    ("import:5 missing", "", "import:5", "missing", 0),
    ("import:5 6", "", "import:5", 6, 0),
]


@pytest.mark.parametrize("source_kind", [*SOURCE_KINDS, "assessor"])
@pytest.mark.parametrize(("shared_steps", "home_steps", "fork_steps", "expected", "conflict_count"), SCENARIOS)
def test_outcome_scenario_has_same_result_from_every_source(
    fork_trial, run_steps, source_kind, shared_steps, home_steps, fork_steps, expected, conflict_count
):
    home, fork = fork_trial(source_kind, lambda trial: run_steps(trial, shared_steps))
    run_steps(home, home_steps)
    run_steps(fork, fork_steps)
    result = home.merge(fork.path)
    assert get_value_or_state(home) == expected
    assert len(result.conflicts) == conflict_count
    assert home.verify()


@pytest.mark.parametrize("source_kind", SOURCE_KINDS)
def test_correction_conflicts_with_value_that_home_restored(fork_trial, run_steps, source_kind):
    home, fork = fork_trial(source_kind, lambda trial: run_steps(trial, "5"))
    run_steps(home, "6 5")
    run_steps(fork, "7")
    assert len(home.merge(fork.path).conflicts) == 1
    assert get_value_or_state(home) == 5


@pytest.mark.parametrize("source_kind", [*SOURCE_KINDS, "assessor"])
def test_correction_is_merged_after_home_resolves_conflict(fork_trial, run_steps, source_kind):
    home, fork = fork_trial(source_kind)
    run_steps(home, "5")
    run_steps(fork, "6")
    home.merge(fork.path)
    run_steps(home, "6")
    run_steps(fork, "7")
    assert home.merge(fork.path).conflicts == []
    assert get_value_or_state(home) == 7
    assert home.merge(fork.path).conflicts == []


def test_assessor_value_conflicts_with_manual_missing_before_issue(fork_trial, run_steps):
    home, assessor = fork_trial("assessor", lambda trial: run_steps(trial, "missing"))
    run_steps(assessor, "5")
    assert len(home.merge(assessor.path).conflicts) == 1
    assert get_value_or_state(home) == "missing"


def test_assessor_import_of_retracted_manual_value_is_conflict(fork_trial, run_steps):
    home, assessor = fork_trial("assessor", lambda trial: run_steps(trial, "5 pending"))
    run_steps(assessor, "import:5")
    (conflict,) = home.merge(assessor.path).conflicts
    assert "recorded and then retracted" in conflict.message
    assert get_value_or_state(home) == "pending"


@pytest.mark.parametrize("source_kind", SOURCE_KINDS)
@pytest.mark.parametrize(
    ("field", "home_values", "fork_values", "expected", "conflict_count"),
    [
        ("baseline", [], [2], 2, 0),
        ("baseline", [2], [3], 2, 1),
        ("baseline", [2], [3, 4], 2, 1),
        ("baseline", [2], [3, 2], 2, 0),
        ("baseline", [2], [2, 3], 3, 0),
        ("baseline", [2, 3], [2], 3, 0),
        ("id", ["b"], ["c"], "b", 1),
        ("id", ["b"], ["c", "b"], "b", 0),
        ("id", ["b"], ["b", "c"], "c", 0),
    ],
)
def test_amendment_scenario_has_same_result_from_every_source(
    fork_trial, source_kind, field, home_values, fork_values, expected, conflict_count
):
    home, fork = fork_trial(source_kind, baseline="before")
    for trial, values in ((home, home_values), (fork, fork_values)):
        for value in values:
            trial.amend("a", **{field: value}, reason="test")
    result = home.merge(fork.path)
    assert getattr(home.subject("a"), "subject" if field == "id" else field) == expected
    assert len(result.conflicts) == conflict_count
    assert home.verify()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_random_work_has_same_result_from_copy_and_site(fork_trial, run_steps, seed):
    steps = ["1", "2", "3", "import:1", "import:2", "missing", "pending"]
    results = {}
    for source_kind in SOURCE_KINDS:
        rng = random.Random(seed)
        home, fork = fork_trial(source_kind, partial(run_steps, steps=rng.choice(["", "1", "import:1 pending"])))
        for _ in range(7):
            run_steps(rng.choice([home, fork]), rng.choice(steps))
        conflict_count = len(home.merge(fork.path).conflicts)
        results[source_kind] = get_value_or_state(home), conflict_count
    assert results["site"] == results["copy"]
