"""The rows of format 3 as docs/reference/file-format.md specifies them, and what `verify` makes of altered ones."""

import json
import shutil
import sqlite3
from contextlib import closing
from hashlib import sha256

import pytest

from tests.helpers import DATA, enroll
from tsna_sdk import Experiment, FileError, TrialDamaged
from tsna_sdk.store.codec import StoredEvent


@pytest.fixture
def trial(create_trial):
    """Subjects 1 to 3, whose outcomes are events 3, 5 and 7. Event 8 withdraws the first."""
    trial = create_trial()
    enroll(trial, 3)
    trial.withdraw(1, reason="took back consent")
    return trial


def read_rows(path):
    with closing(sqlite3.connect(path)) as db:
        return {row[0]: StoredEvent(*row) for row in db.execute("SELECT * FROM events")}


def rewrite_rows(path, changed_rows, rehashes=False):
    """Store `changed_rows` as another tool would and, if `rehashes`, recompute the hash chain."""
    rows, previous_hash = read_rows(path) | {row.sequence: row for row in changed_rows}, b""
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("DROP TRIGGER IF EXISTS events_no_delete")
        for row in rows.values():
            previous_hash = row.compute_hash(previous_hash) if rehashes else row.hash
            db.execute("REPLACE INTO events VALUES (?, ?, ?, ?, ?, ?, ?)", row._replace(hash=previous_hash))


def replace_in_data(row, old, new):
    assert old in row.data
    return row._replace(data=row.data.replace(old, new))


def erase_value(row):
    return row.erase(row.decode().model_copy(update={"value": 0.0}))


def verify_file(trial):
    trial.close()
    with Experiment.open(trial.path) as reopened:
        return reopened.verify()


def test_hashes_follow_specification(trial):
    previous_hash = b""
    for *columns, data, stored_hash in read_rows(trial.path).values():
        first_line, *personal_lines = data.split("\n")
        commitments = [
            json.loads(data).get("commitment") or sha256(line.encode()).hexdigest() for line in personal_lines
        ]
        text = "\n".join([*(str(column or "") for column in columns), first_line, *commitments])
        assert sha256(previous_hash + text.encode()).digest() == stored_hash
        previous_hash = stored_hash


def test_rows_have_distinct_salts(create_trial):
    trial = create_trial(400, method="balanced")
    trial.record_many({allocation.subject: 1 for allocation in trial.allocate_roster(range(300))})
    assert len({row.fields().get("salt") for row in read_rows(trial.path).values()} - {None}) >= 300


def test_verify_rejects_blanked_row_that_no_withdrawal_lists(trial):
    rewrite_rows(trial.path, [erase_value(read_rows(trial.path)[5])])
    assert verify_file(trial).problem.startswith("Event 5 was erased, but no withdrawal lists it")


def test_backup_rejects_blanked_row_that_no_withdrawal_lists(trial, tmp_path):
    rewrite_rows(trial.path, [erase_value(read_rows(trial.path)[5])])
    with pytest.raises(TrialDamaged, match="no withdrawal lists it"):
        trial.backup(tmp_path / "backup.tsna")


def test_verify_rejects_withdrawal_that_lists_another_subject(trial):
    rows = read_rows(trial.path)
    blanked = erase_value(rows[5])
    listing = f'"erased":{{"5":"{blanked.compute_digest(rows[4].hash)}",'
    rewrite_rows(trial.path, [blanked, replace_in_data(rows[8], '"erased":{', listing)], rehashes=True)
    assert verify_file(trial).problem.startswith("Event 8 erased event 5, which it does not cover")


def test_verify_rejects_listed_row_that_was_put_back(create_trial):
    trial = create_trial()
    enroll(trial, 1)
    original = read_rows(trial.path)[3]
    trial.withdraw(1, reason="took back consent")
    rewrite_rows(trial.path, [original])
    assert verify_file(trial).problem.startswith("Event 4 lists event 3 as erased, which it is not")


@pytest.mark.parametrize(
    ("old", "new"),
    [('"value":null', '"value":7.0'), ('"origin":"', '"number":4,"origin":"'), ('"commitment":"', '"commitment":"0')],
)
def test_verify_rejects_altered_erased_row(trial, old, new):
    rewrite_rows(trial.path, [replace_in_data(read_rows(trial.path)[3], old, new)])
    assert verify_file(trial).first_bad_event == 3


def test_verify_rejects_altered_personal_field(trial):
    rewrite_rows(trial.path, [replace_in_data(read_rows(trial.path)[5], '"value":', '"value":1')])
    assert verify_file(trial).first_bad_event == 5


def test_verify_rejects_altered_erased_row_of_format_2(tmp_path):
    with Experiment.open(shutil.copyfile(DATA / "released/2-pilot.tsna", tmp_path / "old.tsna")) as trial:
        trial.withdraw(next(trial.subjects(state="observed")).subject, reason="took back consent")
    erased = next(row for row in read_rows(trial.path).values() if row.is_erased)
    rewrite_rows(trial.path, [erased._replace(operator="someone else")])
    assert verify_file(trial).first_bad_event == erased.sequence


@pytest.mark.parametrize(
    ("sequence", "alter", "expected_name"),
    [
        (6, lambda row: replace_in_data(row, '"arm"', '"dose":2,"arm"'), "dose"),
        (6, lambda row: replace_in_data(row, '"pilot"', '"crossover"'), "stage"),
        (6, lambda row: row._replace(type="subject_crossed_over"), "subject_crossed_over"),
        (1, lambda row: replace_in_data(row, '"budget"', '"washout":2,"budget"'), "design.washout"),
    ],
)
def test_event_from_newer_version_is_named_as_such(create_trial, sequence, alter, expected_name):
    trial = create_trial()
    enroll(trial, 3)
    rewrite_rows(trial.path, [alter(read_rows(trial.path)[sequence])], rehashes=True)
    with pytest.raises(FileError, match=f"newer version of TSNA.*{expected_name}.*Upgrade"):
        verify_file(trial)


def test_unknown_field_that_breaks_hash_chain_is_damage(trial):
    rewrite_rows(trial.path, [replace_in_data(read_rows(trial.path)[6], '"arm"', '"arn"')])
    assert verify_file(trial).first_bad_event == 6


def test_restore_replaces_file_whose_damage_resembles_newer_field(create_trial, tmp_path):
    trial = create_trial()
    trial.backup(tmp_path / "backup.tsna")
    enroll(trial, 1)
    trial.close()
    rewrite_rows(trial.path, [replace_in_data(read_rows(trial.path)[2], '"arm"', '"arn"')])
    with Experiment.restore(tmp_path / "backup.tsna", trial.path, overwrite=True) as restored:
        assert restored.verify()
