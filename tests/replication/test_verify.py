"""`verify` on altered logs and edited tables, repair, fingerprints and backups."""

import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.helpers import enroll, execute_sql
from tsna_sdk import Candidate, Experiment, FileError, TrialDamaged
from tsna_sdk.domain import results
from tsna_sdk.replication import replay
from tsna_sdk.replication.positions import PositionIndex
from tsna_sdk.store.codec import Head, encode

DROP_TRIGGERS = "DROP TRIGGER events_no_update; DROP TRIGGER events_no_delete; DROP TRIGGER secret_no_update;"
TABLE_EDITS = [
    "UPDATE subjects SET outcome = 99 WHERE position = 3",
    "DELETE FROM subjects WHERE position = 3",
    "INSERT INTO subjects (subject, key) VALUES ('x', 'x')",
    "INSERT INTO subjects (position, subject, key) VALUES (-4, 'x', 'x')",
    "DROP TRIGGER subjects_update; UPDATE subjects SET arm = 'control'",
    "ALTER TABLE subjects ADD COLUMN mine",
    "DROP TABLE subjects",
]


@pytest.fixture
def finished_trial(create_trial):
    trial = create_trial()
    enroll(trial, 40)
    return trial


@pytest.fixture
def backup_path(finished_trial, tmp_path):
    finished_trial.backup(tmp_path / "copy.tsna")
    return tmp_path / "copy.tsna"


def verify_altered_log(trial, event_type, get_changes, index=0):
    """Alter one event and recompute the hash chain. Return that event's sequence number, and the verification."""
    events = list(trial.events())
    target = [event for event in events if event.type == event_type][index]
    with closing(sqlite3.connect(trial.path)) as connection, connection:
        connection.executescript(DROP_TRIGGERS + "DELETE FROM events")
        altered = [event.model_copy(update=get_changes(event)) if event is target else event for event in events]
        connection.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?)", encode(altered, Head()))
    trial.close()
    with Experiment.open(trial.path) as reopened:
        return target.sequence, reopened.verify()


def replace_effect(event, effect):
    return {"recommendation": event.recommendation.model_copy(update={"effect": effect})}


@pytest.mark.parametrize(
    "sql", ["UPDATE events SET operator = 'x'", "DELETE FROM events", "UPDATE secret SET seed = '2'"]
)
def test_triggers_reject_log_edit(finished_trial, sql):
    with pytest.raises(sqlite3.IntegrityError, match="never changed"):
        execute_sql(finished_trial.path, sql)


@pytest.mark.parametrize("options", [[], ["--repair"]])
@pytest.mark.parametrize(
    ("sql", "expected_sequence"),
    [
        ("UPDATE events SET data = '{\"value\":1.0}' WHERE sequence = 9", 9),
        ("UPDATE events SET operator = 'x' WHERE sequence IN (5, 30)", 5),
        ("UPDATE events SET data = 'junk' WHERE sequence = 12", 12),
        ("DELETE FROM events WHERE sequence = 20", 20),
        ("DELETE FROM events WHERE sequence > 70", 71),
        ("UPDATE secret SET seed = '2'", 1),
    ],
)
def test_verify_command_reports_first_invalid_event(finished_trial, run_cli, sql, expected_sequence, options):
    finished_trial.close()
    execute_sql(finished_trial.path, DROP_TRIGGERS + sql)
    exit_code, _, stderr = run_cli("verify", finished_trial.path, *options)
    assert exit_code == 1
    assert f"Event {expected_sequence} " in stderr


@pytest.mark.parametrize(
    ("event_type", "get_changes"),
    [
        ("subject_allocated", lambda event: {"arm": "control" if event.arm == "treatment" else "treatment"}),
        ("pilot_closed", lambda event: {"pi_hat": event.pi_hat + 1e-4}),
        ("recommendation_issued", lambda event: replace_effect(event, 9.0)),
    ],
)
def test_verify_recomputes_draws_and_results(finished_trial, event_type, get_changes):
    sequence, result = verify_altered_log(finished_trial, event_type, get_changes)
    assert not result
    assert result.first_bad_event == sequence


@pytest.mark.slow
@pytest.mark.parametrize("subject_id", ["02", "1500", "2400.0"])
def test_verify_rejects_duplicate_id_on_any_page(create_trial, subject_id):
    trial = create_trial(2_400, method="balanced")
    trial.allocate("first")
    trial.allocate_roster(range(2, 2_401))
    duplicate = next(event for event in trial.events() if event.subject_id == str(int(float(subject_id))))
    _, result = verify_altered_log(trial, "subject_allocated", lambda _: {"subject": subject_id})
    assert result.first_bad_event == duplicate.sequence


def test_verify_rejects_duplicate_id_stored_as_bytes(finished_trial):
    sequence, result = verify_altered_log(finished_trial, "subject_allocated", lambda _: {"subject": b"2"})
    assert result.first_bad_event == sequence


def test_verify_reports_earlier_fault_before_undecodable_id(create_trial, monkeypatch):
    monkeypatch.setattr(replay, "REPLAY_PAGE_SIZE", 20)
    trial = create_trial(40, method="balanced")
    trial.allocate_roster(range(40))
    corrupt_ids = "UPDATE events SET subject = CAST(x'53e9' AS TEXT) WHERE sequence IN (30, 31)"
    execute_sql(trial.path, DROP_TRIGGERS + corrupt_ids)
    execute_sql(trial.path, "UPDATE events SET operator = 'x' WHERE sequence = 10")
    assert trial.verify().first_bad_event == 10


def test_verify_rejects_outcome_before_allocation(finished_trial):
    sequence, result = verify_altered_log(finished_trial, "outcome_recorded", lambda _: {"subject": "40"})
    assert result.first_bad_event == sequence


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_replay_reproduces_multipage_log_with_shuffled_outcomes(create_trial, seed):
    trial, rng = create_trial(2_500, seed, method="balanced"), random.Random(seed)
    subject_ids = [f"HH{number}" for number in range(2_500)]
    trial.allocate_roster(subject_ids)
    rng.shuffle(subject_ids)
    for start in range(0, 2_400, 300):
        trial.record_many({subject_id: rng.random() for subject_id in subject_ids[start : start + 300]})
        trial.correct(rng.choice(subject_ids[: start + 300]), 2, reason="measured again")
    expected_subjects = list(trial.subjects())
    assert trial.verify()
    assert trial.verify(repair=True)
    assert list(trial.subjects()) == expected_subjects


class KeyWithLengthHash(str):
    def __hash__(self):
        return len(self)


@pytest.mark.parametrize(("keys", "through", "expected"), [(["c", "a"], 4, [1, 3]), (["ffff"], 5, [])])
def test_position_index_returns_every_hash_collision(keys, through, expected):
    index = PositionIndex(map(KeyWithLengthHash, ["a", "bb", "c", "ddd", "e"]))
    assert index.find_candidates(map(KeyWithLengthHash, keys), through) == expected


def test_verify_tolerates_rounding_difference(finished_trial):
    def perturb_effect(event):
        return replace_effect(event, event.recommendation.effect * (1 + 4e-16))

    _, result = verify_altered_log(finished_trial, "recommendation_issued", perturb_effect)
    assert result


@pytest.mark.parametrize("sql", TABLE_EDITS)
@pytest.mark.parametrize("should_reopen", [False, True])
def test_edited_table_blocks_trial_until_repair(finished_trial, sql, should_reopen):
    expected = finished_trial.status(), list(finished_trial.subjects())
    execute_sql(finished_trial.path, sql)
    with Experiment.open(finished_trial.path) if should_reopen else finished_trial as trial:
        for call in (trial.estimate, lambda: trial.allocate("3")):
            with pytest.raises(TrialDamaged, match="repair=True"):
                call()
        assert not trial.verify()
        assert trial.verify(repair=True)
        assert (trial.status(), list(trial.subjects())) == expected


@pytest.mark.parametrize(
    "sql",
    ["VACUUM", "CREATE VIEW mine AS SELECT 1", "UPDATE state SET data = '{}'", "DROP TABLE state", "DELETE FROM state"],
)
def test_trial_continues_after_harmless_edit(finished_trial, sql):
    expected_status = finished_trial.status()
    execute_sql(finished_trial.path, sql)
    assert finished_trial.status() == expected_status
    finished_trial.add_note("after the edit")
    assert finished_trial.verify()


def test_write_restores_dropped_trigger(finished_trial):
    execute_sql(finished_trial.path, "DROP TRIGGER subjects_update")
    finished_trial.add_note("after the edit")
    execute_sql(finished_trial.path, "UPDATE subjects SET outcome = 0")
    with pytest.raises(TrialDamaged):
        finished_trial.estimate()


def test_verify_skips_superseded_recommendations(create_trial, monkeypatch):
    trial = create_trial(60, method="balanced", baseline="before")
    trial.allocate_roster(Candidate(number, baseline=number % 7) for number in range(60))
    trial.record_many({number: number % 11 for number in range(30)})
    trial.finish(reason="over")
    for number in range(30, 60):
        trial.record(number, number % 11)
    calls, analyze_trial = [], results.analyze_trial

    def count_and_analyze(*arguments, **options):
        calls.append(arguments)
        return analyze_trial(*arguments, **options)

    monkeypatch.setattr(results, "analyze_trial", count_and_analyze)
    result = trial.verify()
    assert result
    assert len(calls) == 2
    assert "29 superseded results" in str(result)


def test_verify_recomputes_last_recommendation(finished_trial):
    for value in (1, 2, 3):
        finished_trial.correct("1", value, reason="again")
    sequence, result = verify_altered_log(
        finished_trial, "recommendation_issued", lambda event: replace_effect(event, 9.0), index=-1
    )
    assert sequence == result.events
    assert result.first_bad_event == sequence


def test_fingerprint_matches_after_later_events(finished_trial):
    fingerprint = finished_trial.verify().fingerprint
    finished_trial.add_note("later")
    assert finished_trial.verify(fingerprint=fingerprint)


def test_fingerprint_rejects_another_trial(finished_trial, create_trial):
    assert not create_trial().verify(fingerprint=finished_trial.verify().fingerprint)


def test_backup_equals_trial(finished_trial, tmp_path):
    assert finished_trial.backup(tmp_path / "copy.tsna").fingerprint == finished_trial.verify().fingerprint
    with Experiment.open(tmp_path / "copy.tsna") as backup:
        assert backup.verify()
        assert backup.status() == finished_trial.status()


def test_backup_rejects_target_with_later_events(finished_trial, backup_path):
    finished_trial.add_note("later")
    with Experiment.open(backup_path) as backup, pytest.raises(FileError, match="holds events of its own"):
        backup.backup(finished_trial.path, overwrite=True)


def test_backup_rejects_existing_target_without_overwrite(finished_trial, backup_path):
    with pytest.raises(FileError):
        finished_trial.backup(backup_path)


def test_backup_rejects_trial_itself_as_target(finished_trial):
    with pytest.raises(FileError):
        finished_trial.backup(finished_trial.path, overwrite=True)


def test_backup_rejects_target_in_newer_format(finished_trial, backup_path, tmp_path):
    execute_sql(shutil.copy(backup_path, tmp_path / "newer"), "PRAGMA user_version = 4")
    with pytest.raises(FileError, match="was not changed"):
        finished_trial.backup(tmp_path / "newer", overwrite=True)


def test_backup_overwrites_older_backup(finished_trial, backup_path):
    finished_trial.add_note("later")
    assert finished_trial.backup(backup_path, overwrite=True).events == finished_trial.status().sequence


def test_backup_of_edited_trial_leaves_no_file(finished_trial, backup_path, tmp_path):
    execute_sql(finished_trial.path, "UPDATE subjects SET outcome = 0")
    with pytest.raises(TrialDamaged):
        finished_trial.backup(tmp_path / "bad.tsna")
    file_names = {path.name for path in tmp_path.iterdir() if "journal" not in path.name}
    assert file_names == {backup_path.name, finished_trial.path.name}
