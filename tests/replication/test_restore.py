"""Backing up and restoring a trial."""

import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.helpers import enroll, execute_sql, get_arm_initials, read_directory, simulate_crash
from tsna_sdk import Experiment, FileError, NotRestored, TrialDamaged, UnconfirmedRestoreWarning


@pytest.fixture
def trial_and_backup(create_trial, tmp_path):
    """A closed trial of 150 subjects, and its backup from when it had 20."""
    with create_trial(200, method="balanced") as trial:
        enroll(trial, 20)
        trial.backup(tmp_path / "backup.tsna")
        trial.allocate_roster(f"later-{number}" for number in range(130))
        arms = get_arm_initials(trial)
    return trial.path, tmp_path / "backup.tsna", arms


@pytest.mark.parametrize(("method", "argument"), [("allocate", None), ("allocate_roster", ["1", "new"])])
def test_backup_rejects_new_allocation(trial_and_backup, method, argument):
    _, backup, _ = trial_and_backup
    with Experiment.open(backup) as copy, pytest.raises(NotRestored) as refusal:
        getattr(copy, method)(argument)
    assert [remedy.call for remedy in refusal.value.remedies] == ["restore"]


def test_backup_accepts_repeat_and_correction(trial_and_backup):
    _, backup, _ = trial_and_backup
    with Experiment.open(backup) as copy:
        assert copy.allocate("1").repeat
        assert copy.correct("1", 5, reason="typo").outcome == 5


def test_backup_merges_later_allocations(trial_and_backup):
    path, backup, arms = trial_and_backup
    with Experiment.open(backup) as copy:
        assert copy.merge(path).allocations == 130
        assert get_arm_initials(copy) == arms
        assert copy.verify(repair=True)
        assert copy.is_backup


def test_restored_backup_continues_with_same_draws(trial_and_backup, run_cli):
    path, backup, arms = trial_and_backup
    path.unlink()
    status, output, _ = run_cli("restore", backup, path)
    assert status == 0
    assert "Draws from number 21 on may already have been given out" in output
    with Experiment.open(path) as trial, Experiment.open(backup) as copy:
        assert trial.verify().fingerprint == copy.verify().fingerprint
        assert copy.is_backup
        trial.allocate_roster(f"later-{number}" for number in range(130))
        assert get_arm_initials(trial) == arms


def test_restore_overwrites_backup_itself(trial_and_backup):
    _, backup, _ = trial_and_backup
    with Experiment.restore(backup, backup, overwrite=True) as trial:
        assert trial.allocate().subject == "21"
        assert trial.restoration.set_aside == []


@pytest.mark.parametrize("overwrite", [False, True])
def test_restore_rejects_valid_trial_with_more_events(trial_and_backup, tmp_path, overwrite):
    path, backup, _ = trial_and_backup
    files_before = read_directory(tmp_path)
    with pytest.raises(FileError, match="events that the backup lacks" if overwrite else "already exists"):
        Experiment.restore(backup, path, overwrite=overwrite)
    assert read_directory(tmp_path) == files_before


def test_restore_rejects_swapped_arguments(trial_and_backup, tmp_path):
    path, backup, _ = trial_and_backup
    files_before = read_directory(tmp_path)
    with pytest.raises(FileError, match="Swap the two names"):
        Experiment.restore(path, backup, overwrite=True)
    assert read_directory(tmp_path) == files_before


def test_restore_rejects_other_trial(trial_and_backup, create_trial):
    _, backup, _ = trial_and_backup
    with pytest.raises(FileError, match="is another trial"):
        Experiment.restore(backup, create_trial().path, overwrite=True)


def test_next_draw_is_none_only_after_finish(create_trial, tmp_path):
    trial = create_trial(budget=20, method="balanced")
    trial.allocate_roster(range(20))
    trial.backup(tmp_path / "full.tsna")
    trial.record_many({number: number for number in range(20)})
    trial.backup(tmp_path / "finished.tsna")
    for name, next_draw in (("full", 21), ("finished", None)):
        with Experiment.restore(tmp_path / f"{name}.tsna", tmp_path / f"{name}-again.tsna") as restored:
            assert restored.restoration.next_draw == next_draw


def test_restore_keeps_damaged_trial_and_lists_later_draws(trial_and_backup):
    path, backup, arms = trial_and_backup
    execute_sql(path, "DROP TRIGGER events_no_update; UPDATE events SET operator = 'x' WHERE sequence = 5")
    damaged = path.read_bytes()
    with Experiment.restore(backup, path, overwrite=True) as trial:
        (preserved,) = trial.restoration.set_aside
        assert preserved.read_bytes() == damaged
        assert trial.verify()
        assert "".join(allocation.arm[0] for allocation in trial.restoration.given_out) == arms[20:]


def test_restore_rejects_damaged_backup(trial_and_backup, tmp_path):
    _, backup, _ = trial_and_backup
    execute_sql(backup, "UPDATE subjects SET arm = 'control'")
    with pytest.raises(TrialDamaged):
        Experiment.restore(backup, tmp_path / "new.tsna")
    assert not (tmp_path / "new.tsna").exists()


def test_open_recovers_crashed_trial(trial_and_backup):
    path, _, arms = trial_and_backup
    simulate_crash(path)
    with Experiment.open(path) as trial:
        assert get_arm_initials(trial) == arms
        assert trial.verify()


@pytest.mark.parametrize("is_open", [False, True])
def test_backup_copied_over_crashed_trial_requires_restore(trial_and_backup, tmp_path, is_open):
    path, backup, arms = trial_and_backup
    open_trial = Experiment.open(path) if is_open else None
    simulate_crash(path)
    shutil.copyfile(backup, path)
    files_before = read_directory(tmp_path)
    with pytest.raises(TrialDamaged, match="does not fit"):
        (open_trial or Experiment.open(path)).add_note("goes on")
    if open_trial:
        open_trial.close()
    assert read_directory(tmp_path) == files_before
    with Experiment.restore(backup, path, overwrite=True) as trial:
        assert get_arm_initials(trial) == arms[:20]
        assert trial.verify()
        assert len(trial.restoration.set_aside) == 2


def test_restore_renames_orphaned_journal(trial_and_backup):
    path, backup, arms = trial_and_backup
    simulate_crash(path)
    path.unlink()
    with Experiment.restore(backup, path) as trial:
        assert get_arm_initials(trial) == arms[:20]
        assert trial.verify()
        assert not Path(f"{path}-journal").exists()
        assert [preserved.name for preserved in trial.restoration.set_aside] == [f"{path.name}.set-aside-1-journal"]


def test_backup_rejects_swapped_arguments(create_trial, tmp_path):
    trial = create_trial()
    trial.backup(tmp_path / "backup.tsna")
    with Experiment.open(tmp_path / "backup.tsna") as copy, pytest.raises(FileError, match="Swap"):
        copy.backup(trial.path, overwrite=True)


def capture_journal(path):
    """Return the journal that a crash in the next write would leave."""
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript(
            "PRAGMA synchronous = OFF; BEGIN; PRAGMA user_version = 9; UPDATE subjects SET state = 'observed';"
            "INSERT INTO events (type) VALUES ('note_added'); UPDATE state SET sequence = 0"
        )
        return Path(f"{path}-journal").read_bytes()


@pytest.mark.parametrize("has_later_event", [False, True])
def test_stale_journal_removes_no_events_from_copy(create_trial, tmp_path, has_later_event):
    with create_trial() as home:
        enroll(home, 3, None)
        with Experiment.open(shutil.copy(home.path, tmp_path / "team.tsna")) as copy:
            copy.record_many({"1": 5, "2": 6})
        if has_later_event:
            home.record("3", 7)
    journal = capture_journal(home.path)
    copy.path.replace(home.path)
    Path(f"{home.path}-journal").write_bytes(journal)
    if has_later_event:
        with pytest.raises(TrialDamaged, match="does not fit"):
            Experiment.open(home.path)
        Experiment.restore(home.path.rename(copy.path), home.path).close()
    with Experiment.open(home.path) as trial:
        assert [subject.outcome for subject in trial.subjects()] == [5, 6, None]
        assert trial.verify()


def test_repair_succeeds_after_crash(trial_and_backup):
    path, _, arms = trial_and_backup
    execute_sql(path, "UPDATE subjects SET arm = 'control'")
    simulate_crash(path)
    with Experiment.open(path) as trial:
        assert not trial.verify()
        assert trial.verify(repair=True)
        assert get_arm_initials(trial) == arms


def test_restore_keeps_concurrent_write(create_trial, tmp_path, monkeypatch):
    with create_trial() as trial:
        trial.backup(tmp_path / "backup.tsna")

    def write_once(_):
        monkeypatch.undo()
        with Experiment.open(trial.path) as other:
            other.allocate("new")

    monkeypatch.setattr("tsna_sdk.replication.restore._mark_restored", write_once)
    with pytest.raises(FileError, match="just now"):
        Experiment.restore(tmp_path / "backup.tsna", trial.path, overwrite=True)
    with Experiment.open(trial.path) as preserved:
        assert preserved.subject("new")


def test_backup_keeps_concurrent_write_to_old_backup(trial_and_backup):
    path, backup, _ = trial_and_backup

    def write_to_backup(*_):
        with Experiment.open(backup) as old_backup:
            old_backup.add_note("from the field")

    with Experiment.open(path) as trial, pytest.raises(FileError, match="events of its own"):
        trial.backup(backup, overwrite=True, progress=write_to_backup)


@pytest.mark.skipif(sys.platform == "win32", reason="Links need a privilege")
def test_restore_replaces_symlink_target(create_trial, tmp_path):
    with create_trial() as trial:
        trial.backup(tmp_path / "backup.tsna")
    (tmp_path / "link.tsna").symlink_to(trial.path)
    Experiment.restore(tmp_path / "backup.tsna", tmp_path / "link.tsna", overwrite=True).close()
    assert (tmp_path / "link.tsna").samefile(trial.path)


def test_restore_lists_draws_after_damaged_page(create_trial, tmp_path):
    trial = create_trial(budget=400, method="balanced")
    trial.allocate_roster(f"early-{number}" for number in range(300))
    trial.backup(tmp_path / "backup.tsna")
    later_allocations = [trial.allocate(f"late-{number}") for number in range(20)]
    trial.close()
    content = bytearray(trial.path.read_bytes())
    pages = [
        start for start in range(0, len(content), 4096) if b"subject_allocatedearly" in content[start : start + 4096]
    ]
    content[pages[3] : pages[3] + 4096] = bytes(4096)
    trial.path.write_bytes(content)
    with Experiment.restore(tmp_path / "backup.tsna", trial.path, overwrite=True) as restored:
        assert [(allocation.subject, allocation.arm) for allocation in restored.restoration.given_out] == [
            (allocation.subject, allocation.arm) for allocation in later_allocations
        ]


@pytest.fixture
def restored_trial(create_trial, tmp_path, trial_location):
    create_trial().backup(tmp_path / "empty.tsna")
    with Experiment.restore(tmp_path / "empty.tsna", trial_location) as trial:
        yield trial


@pytest.mark.parametrize(("call", "argument"), [("allocate", "a"), ("allocate_roster", ["a"])])
def test_allocation_warns_of_unconfirmed_restore(restored_trial, call, argument):
    with pytest.warns(UnconfirmedRestoreWarning, match="confirm_restore"):
        getattr(restored_trial, call)(argument)


def test_confirmation_ends_restore_warning(restored_trial):
    restored_trial.confirm_restore()
    assert restored_trial.restore_warning is None


def test_recorded_arms_end_restore_warning(restored_trial):
    restored_trial.record_allocations({"a": "control"}, reason="given out before the restore")
    assert restored_trial.restore_warning is None


def test_allocate_command_warns_until_confirmed(create_trial, run_cli):
    create_trial().backup("empty.tsna")
    run_cli("restore", "empty.tsna", "restored.tsna")
    assert run_cli("allocate", "restored.tsna")[2].count("restored from a backup") == 1
    run_cli("confirm-restore", "restored.tsna")
    assert run_cli("allocate", "restored.tsna")[2] == ""
