"""Large jobs on a file. A write that spills changes the file before its commit, and no client may read that state."""

import shutil
from itertools import count
from pathlib import Path

import pytest

from tests.helpers import enroll, run_python
from tsna_sdk import Experiment, FileError, TrialBusy
from tsna_sdk.application import outcomes
from tsna_sdk.store import heartbeat
from tsna_sdk.tables import import_outcomes

ROSTER = range(1_000, 1_600)
SPILLED_COUNT = 400
SPILL_AT_ONCE = "PRAGMA cache_size = 1; PRAGMA cache_spill = 1"
KILLED_WRITER = f"""
import os, sys, tsna_sdk
trial = tsna_sdk.Experiment.open(sys.argv[1])
trial._service.store._db.executescript({SPILL_AT_ONCE!r})
trial.allocate_roster({ROSTER}, progress=lambda done_count, _: done_count >= {SPILLED_COUNT} and os._exit(0))
"""


@pytest.fixture
def trial(create_trial):
    trial = create_trial(budget=1_000, method="balanced")
    enroll(trial, 10)
    return trial


@pytest.fixture
def immediate_timeouts(monkeypatch):
    monkeypatch.setattr(heartbeat, "monotonic", count(step=1_000).__next__)


def call_during_spilled_write(trial, call):
    """Allocate `ROSTER`, and run `call` once uncommitted pages are in the file."""
    committed_size = trial.path.stat().st_size

    def call_if_spilled(done_count, _):
        if done_count >= SPILLED_COUNT:
            assert trial.path.stat().st_size > committed_size
            call()

    trial._service.store._db.executescript(SPILL_AT_ONCE)
    trial.allocate_roster(ROSTER, progress=call_if_spilled)


@pytest.mark.usefixtures("immediate_timeouts")
@pytest.mark.parametrize(
    "write_copy",
    [Experiment.backup, lambda trial, path: trial.issue_site(path, "north", slots=4)],
    ids=["backup", "issue_site"],
)
def test_copy_during_spilled_write_times_out(trial, tmp_path, write_copy):
    with Experiment.open(trial.path) as other_client, pytest.raises(TrialBusy):
        call_during_spilled_write(trial, lambda: write_copy(other_client, tmp_path / "copy.tsna"))
    assert not (tmp_path / "copy.tsna").exists()


@pytest.mark.usefixtures("immediate_timeouts")
def test_merge_of_file_during_spilled_write_times_out(trial, tmp_path):
    trial.issue_site(tmp_path / "north.tsna", "north", slots=len(ROSTER))
    with Experiment.open(tmp_path / "north.tsna") as site, pytest.raises(TrialBusy):
        call_during_spilled_write(site, lambda: trial.merge(site.path))


@pytest.mark.usefixtures("immediate_timeouts")
def test_reissue_does_not_replace_file_during_spilled_write(trial, tmp_path):
    trial.issue_site(tmp_path / "north.tsna", "north", slots=len(ROSTER))
    with Experiment.open(tmp_path / "north.tsna") as site, pytest.raises(FileError, match="was not changed"):
        call_during_spilled_write(site, lambda: trial.issue_site(site.path, "north", slots=4))


def test_kill_during_spilled_write_restores_committed_file(trial, tmp_path):
    path = shutil.copyfile(trial.path, tmp_path / "killed.tsna")
    run_python(KILLED_WRITER, path)
    assert path.stat().st_size > trial.path.stat().st_size
    assert Path(f"{path}-journal").stat().st_size
    with Experiment.open(path) as recovered:
        assert recovered.verify().fingerprint == trial.verify().fingerprint
        assert recovered.allocate_roster(ROSTER) == trial.allocate_roster(ROSTER)


@pytest.mark.usefixtures("immediate_timeouts")
def test_large_dry_run_does_not_block_writer(trial, write_csv, monkeypatch):
    monkeypatch.setattr(outcomes, "MAX_READINGS_WITHOUT_SNAPSHOT", 1)
    trial.allocate_roster(["a", "b"])
    table = write_csv("id,outcome / a,1 / b,2")
    with Experiment.open(trial.path) as writer:
        intake = import_outcomes(trial, table, dry_run=True, progress=lambda *_: writer.add_note("rain"))
    assert intake.new == 2
    assert list(trial.events())[-1].text == "rain"
