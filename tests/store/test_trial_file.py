"""A trial's SQLite file: invalid paths, other programs, moves and locks."""

import ctypes
import os
import shutil
import sqlite3
import sys
from contextlib import closing

import pytest

from tests.helpers import TIMEOUT_SECONDS, enroll, execute_sql, get_arm_initials, read_directory, run_python
from tsna_sdk import Design, Experiment, FileError, InvalidDesign, TrialBusy, TrialDamaged
from tsna_sdk.tables import export

posix_only = pytest.mark.skipif(os.name != "posix", reason="Windows does not let an open file be moved")


@pytest.fixture
def closed_trial(create_trial):
    with create_trial() as trial:
        return trial


def test_open_does_not_create_file(tmp_path):
    with pytest.raises(FileError, match="no trial at"):
        Experiment.open(tmp_path / "typo.tsna")
    assert read_directory(tmp_path) == {}


def test_create_does_not_create_parent_directory(tmp_path):
    with pytest.raises(FileError, match="does not exist"):
        Experiment.create(tmp_path / "typo" / "t.tsna", Design(budget=40))
    assert read_directory(tmp_path) == {}


@pytest.mark.parametrize(
    ("budget", "options", "error_type", "message"),
    [
        (40, {}, FileError, "already exists"),
        (41, {"resume": True}, InvalidDesign, "budget is 40, not 41"),
        (40, {"resume": True, "seed": 2}, InvalidDesign, "seed"),
    ],
)
def test_create_does_not_overwrite_trial(closed_trial, tmp_path, budget, options, error_type, message):
    before = read_directory(tmp_path)
    with pytest.raises(error_type, match=message):
        Experiment.create(closed_trial.path, Design(budget=budget), **options)
    assert read_directory(tmp_path) == before


def test_resume_leaves_file_unchanged(closed_trial, tmp_path):
    before = read_directory(tmp_path)
    Experiment.create(closed_trial.path, closed_trial.design, resume=True).close()
    assert read_directory(tmp_path) == before


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda path: path.write_bytes(b"id,y\n" * 200), "not a TSNA trial"),
        (lambda path: path.write_bytes(b""), "not a TSNA trial"),
        (lambda path: execute_sql(path, "PRAGMA application_id = 7; PRAGMA journal_mode = WAL"), "not a TSNA trial"),
        (lambda path: execute_sql(path, "PRAGMA user_version = 4"), "newer"),
        (lambda path: os.truncate(path, path.stat().st_size - 4096), "cut short"),
        (lambda path: os.truncate(path, path.stat().st_size - 1024), "cut short"),
        (lambda path: os.truncate(path, path.stat().st_size - 1), "cut short"),
    ],
)
def test_invalid_file_is_rejected_and_unchanged(create_trial, tmp_path, corrupt, message):
    with create_trial() as trial:
        enroll(trial, 20)
    corrupt(trial.path)
    before = read_directory(tmp_path)
    with pytest.raises(FileError, match=message):
        Experiment.create(trial.path, trial.design, resume=True)
    assert read_directory(tmp_path) == before


@pytest.mark.parametrize(
    "name", ["two words #1 100%25.tsna", "试验 Hélène.tsna", pytest.param("why?mode=ro.tsna", marks=posix_only)]
)
def test_path_with_special_characters_leaves_no_journal(tmp_path, name):
    with Experiment.create(tmp_path / name, Design(budget=8)) as trial:
        enroll(trial, 8)
    assert list(read_directory(tmp_path)) == [name]


def test_copy_of_open_trial_is_complete(create_trial, tmp_path):
    trial = create_trial()
    enroll(trial, 15)
    with Experiment.open(shutil.copy(trial.path, tmp_path / "stick.tsna")) as copy:
        assert copy.verify().fingerprint == trial.verify().fingerprint


@posix_only
@pytest.mark.parametrize("change", ["moved", "deleted", "replaced", "pasted over", "truncated"])
def test_external_change_to_open_file_is_rejected(create_trial, tmp_path, change):
    trial, old = create_trial(), tmp_path / "old"
    enroll(trial, 3)
    shutil.copy(trial.path, old)
    trial.allocate("acknowledged")
    with Experiment.open(old) as fork:
        fork.allocate("another")
    {
        "moved": lambda: trial.path.rename(tmp_path / "elsewhere"),
        "deleted": trial.path.unlink,
        "replaced": lambda: old.replace(trial.path),
        "pasted over": lambda: shutil.copyfile(old, trial.path),
        "truncated": lambda: os.truncate(trial.path, 8192),
    }[change]()
    before = read_directory(tmp_path)
    for call in (trial.allocate, trial.status):
        with pytest.raises(FileError, match=r"while it was open|cut short"):
            call()
    assert read_directory(tmp_path) == before


@pytest.mark.parametrize("reopen", [False, True])
def test_switch_to_wal_is_reverted(create_trial, tmp_path, reopen):
    trial, reference_trial = create_trial(), create_trial()
    enroll(trial, 3)
    execute_sql(trial.path, "PRAGMA journal_mode = WAL")
    with Experiment.open(trial.path) if reopen else trial as active_trial:
        assert active_trial.status().allocated == 3
        enroll(active_trial, 3)
        enroll(reference_trial, 6)
        with Experiment.open(shutil.copy(trial.path, tmp_path / "stick")) as copy:
            assert get_arm_initials(copy) == get_arm_initials(reference_trial)


def test_connection_in_wal_mode_is_reported(create_trial):
    trial = create_trial(lock_timeout=0.2)
    trial.allocate()
    with closing(sqlite3.connect(trial.path)) as other_connection:
        other_connection.executescript("PRAGMA journal_mode = WAL; SELECT * FROM events")
        with pytest.raises(TrialBusy, match="WAL"):
            trial.allocate()
    assert trial.allocate().subject == "2"


@pytest.mark.parametrize("lock_statement", ["BEGIN EXCLUSIVE", "BEGIN IMMEDIATE", "BEGIN; SELECT * FROM events"])
def test_external_lock_times_out(create_trial, lock_statement):
    trial = create_trial(lock_timeout=0.2)
    with closing(sqlite3.connect(trial.path, isolation_level=None)) as other_connection:
        other_connection.executescript(lock_statement)
        with pytest.raises(TrialBusy, match="Nothing was written"):
            trial.allocate("a")
    assert not trial.allocate("a").repeat


@posix_only
def test_replacement_with_all_events_is_accepted(create_trial, tmp_path):
    trial, reference_trial = create_trial(), create_trial()
    enroll(trial, 3)
    with Experiment.open(shutil.copy(trial.path, tmp_path / "download")) as newer:
        enroll(newer, 2)
    newer.path.replace(trial.path)
    enroll(trial, 1)
    enroll(reference_trial, 6)
    with Experiment.open(trial.path) as reopened:
        assert get_arm_initials(reopened) == get_arm_initials(reference_trial)
        assert reopened.verify()


@posix_only
def test_files_with_seed_are_private(create_trial, tmp_path):
    trial, temporary_modes = create_trial(), []
    enroll(trial, 3)
    trial.backup(
        tmp_path / "backup.tsna", progress=lambda *_: temporary_modes.extend(map(get_mode, tmp_path.glob(".tsna-*")))
    )
    Experiment.restore(tmp_path / "backup.tsna", tmp_path / "restored.tsna").close()
    export(trial, tmp_path / "seed.jsonl", with_seed=True)
    assert {get_mode(path) for path in tmp_path.iterdir()} == {0o600}
    assert temporary_modes == [0o700]


@posix_only
def test_export_without_seed_has_default_permissions(create_trial, tmp_path):
    trial = create_trial()
    (tmp_path / "ordinary").touch()
    assert get_mode(export(trial, tmp_path / "log.jsonl")) == get_mode(tmp_path / "ordinary")


def get_mode(path):
    return path.stat().st_mode & 0o777


FORKING = """
import multiprocessing, sys, threading, tsna_sdk
trial = tsna_sdk.Experiment.open(sys.argv[1])

def run_worker(name):
    for allocate in (trial.allocate, lambda name: tsna_sdk.Experiment.open(trial.path).allocate(name)):
        try:
            allocate(name)
            print("worked", flush=True)
        except tsna_sdk.TrialBusy as error:
            print("forked" if "spawn" in str(error) else error, flush=True)

def fork_worker(name):
    worker = multiprocessing.get_context("fork").Process(target=run_worker, args=[name], daemon=True)
    worker.start()
    worker.join(float(sys.argv[2]))

writing, forked = threading.Event(), threading.Event()
pause = lambda *_: (writing.set(), forked.wait())
writer = threading.Thread(target=lambda: trial.allocate_roster(["ab"], progress=pause))
writer.start()
writing.wait()
fork_worker("during")
forked.set()
writer.join()
fork_worker("after")
"""


@posix_only
def test_forked_worker_is_rejected_only_during_transaction(create_trial):
    trial = create_trial()
    assert run_python(FORKING, trial.path, TIMEOUT_SECONDS).split() == ["forked", "forked", "worked", "worked"]
    assert [subject.subject for subject in trial.subjects()] == ["ab", "after"]
    assert trial.verify()


def test_create_rejects_existing_journal(tmp_path):
    (tmp_path / "t.tsna-journal").write_bytes(b"x")
    with pytest.raises(TrialDamaged, match="another trial"):
        Experiment.create(tmp_path / "t.tsna", Design(budget=8))


READ_ONLY = """
import sys, tsna_sdk, tsna_sdk.report
with tsna_sdk.Experiment.open(sys.argv[1]) as trial:
    print(trial.status().allocated, trial.verify().ok, tsna_sdk.report.write_report(trial, sys.argv[2]).exists())
    try:
        trial.allocate()
    except tsna_sdk.FileError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a way to make root obey permissions")
def test_read_only_media_allows_only_reads(tmp_path):
    (media := tmp_path / "media").mkdir()
    with Experiment.create(media / "t.tsna", Design(budget=40)) as trial:
        enroll(trial, 15)
    trial.path.chmod(0o444)
    media.chmod(0o555)
    drop_capability, override_permissions = 24, 1
    prctl = ctypes.CDLL(None).prctl
    output = run_python(
        READ_ONLY,
        trial.path,
        tmp_path / "r.html",
        preexec_fn=lambda: prctl(drop_capability, override_permissions, 0, 0, 0),
    )
    media.chmod(0o755)
    assert output.startswith("15 True True")
    assert "read-only" in output


def test_write_never_stats_journal(create_trial, monkeypatch):
    """On Windows, os.stat holds a file open. A journal deleted meanwhile could outlive and roll back its commit."""
    trial, stat_paths, stat = create_trial(), [], os.stat

    def record_stat(path, **options):
        stat_paths.append(str(path))
        return stat(path, **options)

    trial.allocate()
    monkeypatch.setattr(os, "stat", record_stat)
    with Experiment.open(trial.path) as other:
        other.allocate()
        trial.allocate()
        assert stat_paths
        assert not any(path.endswith("-journal") for path in stat_paths)
