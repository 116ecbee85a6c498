"""Entries that are not in the trial survive a restart, stay private, and go when their subject withdraws."""

import os
import shutil
import sqlite3
from contextlib import closing, contextmanager

import pytest

from tests.console_driver import press_keys, run_async, run_console, type_text, wait_for_absence, wait_for_text
from tests.helpers import TIMEOUT_SECONDS
from tsna_sdk import Experiment
from tsna_sdk.experiment.held_entries import Entry, HeldEntry, HeldEntryStore


def store_held_value(trial, subject, member=""):
    """Store an entry of -999 that awaits confirmation, and return the store."""
    store = HeldEntryStore(trial)
    entry = Entry(kind="record", subject=subject, member=member, values={"outcome": "-999"})
    store.save(HeldEntry(entry=entry, cause="warning", message="Is it right?", field_index=1))
    return store


def list_held_subjects(trial):
    return [held.entry.subject for held in HeldEntryStore(trial).load()]


@contextmanager
def lock_for_writing(trial):
    with closing(sqlite3.connect(trial.path, isolation_level=None, timeout=TIMEOUT_SECONDS)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


@pytest.fixture
def trial(create_trial):
    trial = create_trial()
    trial.allocate_roster(["p1", "p2"])
    return trial


@run_async
async def test_unconfirmed_value_survives_restart(trial):
    async with run_console(trial, "rp1\n-999\n") as app:
        await wait_for_text(app, "looks like a code")
    async with run_console(trial) as app:
        await wait_for_text(app, "Entries under Record are NOT SAVED")
        type_text(app, "r")
        press_keys(app, "ctrl+y")
        await wait_for_text(app, "✓ p1 -999")


@pytest.mark.parametrize(
    ("keys", "expected_text"),
    [("A1\nnorth\n31\n", "the draw is final"), ("A1\nnorth\n⎋", "It is incomplete")],
    ids=["under-review", "incomplete"],
)
@run_async
async def test_allocation_details_survive_restart(create_trial, keys, expected_text):
    trial = create_trial(strata=["north", "south"], baseline="age")
    async with run_console(trial, f"a{keys}") as app:
        await wait_for_text(app, expected_text)
    async with run_console(trial, "a") as app:
        await wait_for_text(app, expected_text, "A1 Stratum north")


@run_async
async def test_entry_stays_held_when_retyping_is_canceled(trial):
    store_held_value(trial, "p1")
    async with run_console(trial, "r") as app:
        await wait_for_text(app, "NOT SAVED")
        press_keys(app, "ctrl+r")
        await wait_for_absence(app, "Retype it")
        type_text(app, "⎋")
        await wait_for_text(app, "p1 -999", "Retype it")


@pytest.mark.parametrize("key", ["ctrl+y", "ctrl+n"])
@run_async
async def test_saved_or_discarded_entry_leaves_no_file(trial, key):
    store = store_held_value(trial, "p1")
    async with run_console(trial, "r") as app:
        await wait_for_text(app, "NOT SAVED")
        press_keys(app, key)
        await wait_for_absence(app, "NOT SAVED")
        await app.screen.session.job_queue.join()
    assert not store.directory.exists()


@run_async
async def test_entry_is_held_while_trial_is_locked(create_trial):
    trial = create_trial(lock_timeout=0.05)
    async with run_console(trial, "a") as app:
        await wait_for_text(app, "Type or scan")
        with lock_for_writing(trial):
            type_text(app, "plot-1\n⎋")
            await wait_for_text(app, "Entries under Allocate are NOT SAVED")
    assert list_held_subjects(trial) == ["plot-1"]


@pytest.mark.skipif(os.name != "posix", reason="Windows does not let an open file be replaced")
@run_async
async def test_held_entry_is_saved_once_trial_is_replaced(create_trial, tmp_path):
    with create_trial() as trial:
        trial.allocate("first")
    with Experiment.open(shutil.copy(trial.path, tmp_path / "download")) as replacement:
        replacement.allocate("other")
    async with run_console(trial) as app:
        await wait_for_text(app, "1 of 40")
        trial.path.unlink()
        type_text(app, "aheld\n")
        await wait_for_text(app, "NOT SAVED", "held")
        replacement.path.rename(trial.path)
        await wait_for_text(app, "Allocate 10 more")
        press_keys(app, "ctrl+y")
        await wait_for_text(app, "held goes to")


@run_async
async def test_quit_asks_if_entry_cannot_be_stored(trial):
    HeldEntryStore(trial).directory.write_text("in the way", encoding="utf-8")
    async with run_console(trial, "rp1\n-999\n") as app:
        press_keys(app, "ctrl+q")
        await wait_for_text(app, "Leave without saving?")


@run_async
async def test_open_console_drops_entry_of_withdrawn_subject(trial):
    store_held_value(trial, "p1")
    async with run_console(trial, "r") as app:
        await wait_for_text(app, "p1 -999")
        trial.withdraw("p1", reason="asked to")
        await wait_for_absence(app, "-999")


@run_async
async def test_entry_for_withdrawn_subject_is_not_stored(trial):
    trial.withdraw("p1", reason="asked to")
    async with run_console(trial, "rp1\n41\n") as app:
        await wait_for_text(app, "NOT SAVED")
    assert list_held_subjects(trial) == []


def test_withdrawal_deletes_only_that_subjects_entries(trial):
    store_held_value(trial, "P1"), store_held_value(trial, "p2")
    trial.withdraw("p1", reason="asked to")
    assert list_held_subjects(trial) == ["p2"]


def test_withdrawal_of_member_keeps_entries_of_other_members(create_trial):
    trial = create_trial(clustered=True)
    trial.allocate("Kolda", members=["h1", "h2"])
    store = store_held_value(trial, "Kolda", "h1") and store_held_value(trial, "Kolda", "h2")
    trial.withdraw("Kolda", member="h1", reason="asked to")
    assert [held.entry.member for held in store.load()] == ["h2"]


def test_merged_withdrawal_deletes_entries(trial, tmp_path):
    trial.backup(tmp_path / "copy.tsna")
    with Experiment.open(tmp_path / "copy.tsna") as copy:
        copy.withdraw("p1", reason="asked to")
    store_held_value(trial, "p1")
    trial.merge(tmp_path / "copy.tsna")
    assert list_held_subjects(trial) == []


def test_entries_follow_renamed_trial(trial, tmp_path):
    store_held_value(trial, "p1")
    trial.close()
    with Experiment.open(trial.path.rename(tmp_path / "renamed.tsna")) as renamed:
        assert list_held_subjects(renamed) == ["p1"]


@pytest.mark.skipif(os.name != "posix", reason="Windows has no modes")
def test_only_owner_can_read_entries(trial):
    directory = store_held_value(trial, "p1").directory
    assert [path.stat().st_mode & 0o077 for path in (directory, *directory.iterdir())] == [0, 0]
