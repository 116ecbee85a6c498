"""The secondary outcomes' results that are cached at the finish."""

import random
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.twin_trials import create_twins
from tsna_sdk import Candidate, Design, Experiment, TrialBlinded
from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.domain import result_cache

SUBJECT_COUNT = 36


def create_finished_trial(location, **fields):
    """Return a trial that finished with every value but subject 0's `math`."""
    generator = random.Random(1)
    outcomes = ["reading", "math", "height"]
    design = Design(budget=SUBJECT_COUNT, method="balanced", baseline="before", outcome=outcomes, **fields)
    trial = Experiment.create(location, design, seed=1)
    trial.allocate_roster(Candidate(number, baseline=generator.random()) for number in range(SUBJECT_COUNT))
    for outcome, first_number in (("math", 1), ("height", 0), ("reading", 0)):
        values = {number: generator.gauss(50, 9) for number in range(first_number, SUBJECT_COUNT)}
        trial.record_many(values, outcome=outcome)
    return trial


def get_cache(trial):
    return trial._service.read(lambda unit: unit.state.cached_results)


def compute_results(trial):
    return trial._service.read(UnitOfWork.estimate_others)


def update_cache(trial, **changes):
    """Change the cache's fields, with a valid checksum."""

    def write_state(transaction):
        transaction.state.cached_results = replace(transaction.state.cached_results, **changes)
        transaction.invalidate_seal()

    trial._service.store.write(write_state)


@pytest.fixture
def trial(tmp_path):
    with create_finished_trial(tmp_path / "t.tsna") as trial:
        yield trial


def test_reopened_cache_equals_computed_results_and_verifies(trial_location):
    create_finished_trial(trial_location, treatment=["cash", "training"]).close()
    with Experiment.open(trial_location) as trial:
        assert get_cache(trial)
        assert trial.estimate_others() == compute_results(trial)
        assert trial.verify()


def test_status_does_not_import_numpy(trial, tmp_path):
    command = sys.executable, "-X", "importtime", "-m", "tsna_tui", "status", tmp_path / "t.tsna"
    process = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=True)
    assert "Secondary outcomes against" in process.stdout
    assert "numpy" not in process.stderr


CHANGES = {
    "late value": lambda trial: trial.record(0, 99, outcome="math"),
    "correction": lambda trial: trial.correct(1, 99, outcome="math", reason="typo"),
    "baseline amendment": lambda trial: trial.amend(1, baseline=9, reason="typo"),
    "new outcome": lambda trial: trial.amend_design(add_outcomes=["weight"], reason="new measure"),
    "withdrawal": lambda trial: trial.withdraw(1, reason="consent"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_change_after_finish_updates_results(trial, change):
    previous_results = trial.estimate_others()
    CHANGES[change](trial)
    assert trial.estimate_others() != previous_results
    assert trial.estimate_others() == compute_results(trial)
    assert trial.verify()


def test_merged_value_updates_results(trial, tmp_path):
    copy_path = Path(tmp_path, "t.tsna").copy(tmp_path / "copy.tsna")
    with Experiment.open(copy_path) as copy:
        copy.record(0, 99, outcome="math")
    trial.merge(copy_path)
    assert sum(trial.estimate_others()["math"].counts.values()) == SUBJECT_COUNT


def test_note_keeps_cache(trial):
    trial.add_note("Report sent")
    assert get_cache(trial)
    assert trial.verify()


def test_erasure_removes_cache_from_file(trial, tmp_path):
    effect = repr(trial.estimate_others()["math"].effect).encode()
    assert effect in (tmp_path / "t.tsna").read_bytes()
    trial.withdraw(1, reason="consent")
    assert effect not in (tmp_path / "t.tsna").read_bytes()


@pytest.mark.parametrize("constant", ["__version__", "ANALYSIS_RULES_VERSION"])
def test_cache_of_another_version_is_ignored(trial, monkeypatch, constant):
    update_cache(trial, data="unreadable")
    monkeypatch.setattr(result_cache, constant, "later")
    assert trial.estimate_others() == compute_results(trial)


FORGERIES = {
    "effect": lambda results: {"math": results["math"].model_copy(update={"effect": 1.5})},
    "sentence": lambda results: {"math": results["math"].model_copy(update={"sentence": "It works."})},
    "extra outcome": lambda results: {"weight": results["math"]},
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_verify_detects_forged_results(trial, forgery):
    results = trial.estimate_others()
    forged_results = results | FORGERIES[forgery](results)
    update_cache(trial, data=result_cache._get_results_adapter().dump_json(forged_results).decode())
    assert "The state table differs" in trial.verify().problem


@pytest.mark.parametrize("changes", [{"sequence": 1}, {"sequence": 10_000}, {"data": "unreadable"}])
def test_repair_removes_invalid_cache(trial, changes):
    update_cache(trial, **changes)
    assert not trial.verify()
    assert trial.verify(repair=True)
    assert trial.estimate_others() == compute_results(trial)


def test_cached_results_are_refused_in_blinded_trial(tmp_path_factory):
    directory, _ = create_twins(tmp_path_factory.getbasetemp(), "survival", "finished")
    with Experiment.open(directory / "home.tsna") as trial:
        assert get_cache(trial)
        with pytest.raises(TrialBlinded):
            trial.estimate_others()


@pytest.mark.parametrize("design_name", ["clusters", "survival"])
def test_cache_verifies_after_merges_and_withdrawals(tmp_path_factory, design_name):
    directory, _ = create_twins(tmp_path_factory.getbasetemp(), design_name, "finished")
    with Experiment.open(directory / "home.tsna") as trial:
        assert trial.verify()
        assert trial._service.read(lambda unit: unit.get_cached_results() == unit.estimate_others())
