"""A batch of first values has the same effect as its events one at a time."""

import json
import random
import sqlite3
from contextlib import closing

import pytest

from tests.store.test_row_format import read_rows
from tsna_sdk import Design, Experiment, Outcome, tables
from tsna_sdk.application import outcomes
from tsna_sdk.replication import replay
from tsna_sdk.store.codec import StoredEvent
from tsna_sdk.tables.commands import readings

SUBJECT_IDS = [f"s{number}" for number in range(30)]
OUTCOMES = ["score", Outcome("passed", binary=True), Outcome("days", minimum=0, maximum=100)]


def disable_batches(monkeypatch):
    for module in (outcomes, replay):
        monkeypatch.setattr(module, "find_batch", lambda *arguments: None)


def create_trial(path):
    trial = Experiment.create(path, Design(budget=40, method="balanced", outcome=OUTCOMES), seed=1)
    trial.allocate_roster(SUBJECT_IDS)
    return trial


def run_random_study(path, seed):
    """Import two tables with blanks and missing codes, around manual changes. Return the events."""
    generator, table = random.Random(seed), path.with_name("endline.csv")

    def draw_cell(value):
        return generator.choices([str(value), "", "lost"], [8, 1, 1])[0]

    with create_trial(path) as trial:
        recorded, withdrawn, void, amended = generator.sample(SUBJECT_IDS, 4)
        trial.record(recorded, 7, outcome="days")
        trial.withdraw(withdrawn, reason="moved")
        trial.void(void, reason="ineligible")
        trial.amend(amended, id="renamed", reason="typo")
        for subject_ids in (SUBJECT_IDS[:10], SUBJECT_IDS):
            values = (generator.gauss(0, 1e-3), generator.randrange(2), generator.randrange(60))
            rows = [",".join([subject, *map(draw_cell, values)]) for subject in subject_ids]
            table.write_text("\n".join(["id,score,passed,days", *rows]), "utf-8")
            tables.import_outcomes(trial, table, missing=["lost"], decimal=".", skip_problems=True)
        return [event.model_dump(exclude={"time", "origin", "erased", "seed_commitment"}) for event in trial.events()]


@pytest.mark.parametrize("seed", range(4))
def test_batches_append_the_same_events_as_single_writes(tmp_path, monkeypatch, seed):
    batched = run_random_study(tmp_path / "batched.tsna", seed)
    disable_batches(monkeypatch)
    assert batched == run_random_study(tmp_path / "single.tsna", seed)


@pytest.mark.parametrize("seed", range(4))
def test_batched_import_verifies_one_event_at_a_time(tmp_path, monkeypatch, seed):
    run_random_study(tmp_path / "t.tsna", seed)
    disable_batches(monkeypatch)
    with Experiment.open(tmp_path / "t.tsna") as trial:
        assert trial.verify().ok


@pytest.mark.parametrize("seed", range(4))
def test_single_writes_verify_in_batches(tmp_path, monkeypatch, seed):
    disable_batches(monkeypatch)
    run_random_study(tmp_path / "t.tsna", seed)
    monkeypatch.undo()
    with Experiment.open(tmp_path / "t.tsna") as trial:
        assert trial.verify().ok


@pytest.mark.parametrize("outcome", ["score", "days"])
def test_each_store_reads_back_a_batch(trial_location, outcome):
    values = {subject: index / 4 for index, subject in enumerate(SUBJECT_IDS)}
    with create_trial(trial_location) as trial:
        trial.record_many(values, outcome=outcome)
        assert {subject: trial.history(subject)[-1].value for subject in SUBJECT_IDS} == values
        assert trial.verify().ok


def test_only_the_first_value_of_a_batch_is_decoded(tmp_path, monkeypatch):
    decode, types = StoredEvent.decode, []
    with create_trial(tmp_path / "t.tsna") as trial:
        trial.record_many(dict.fromkeys(SUBJECT_IDS, 2.5))
        monkeypatch.setattr(StoredEvent, "decode", lambda row: types.append(row.type) or decode(row))
        trial.verify()
    assert types.count("outcome_recorded") == 1


def test_import_parses_its_table_before_it_takes_the_write_lock(tmp_path, monkeypatch):
    table, parse_column = tmp_path / "endline.csv", readings.parse_column
    table.write_text("id,score\ns1,2.5\n", "utf-8")

    def write_and_parse(*arguments):
        with Experiment.open(tmp_path / "t.tsna", lock_timeout=0) as other:
            other.add_note("written during the import")
        return parse_column(*arguments)

    monkeypatch.setattr(readings, "parse_column", write_and_parse)
    with create_trial(tmp_path / "t.tsna") as trial:
        tables.import_outcomes(trial, table)
        assert [event.type for event in trial.events()][-2:] == ["note_added", "outcome_recorded"]


def rewrite_row(path, sequence, forge):
    """Replace one row, and compute the hash chain again."""
    previous_hash, rows = b"", read_rows(path)
    rows[sequence] = forge(rows[sequence])
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("DROP TRIGGER events_no_update")
        for row in rows.values():
            previous_hash = row.compute_hash(previous_hash)
            values = row.subject, row.data, previous_hash, row.sequence
            connection.execute("UPDATE events SET subject = ?, data = ?, hash = ? WHERE sequence = ?", values)


def replace_value(text):
    return lambda row: row._replace(data=row.data.replace('"value":1.0', f'"value":{text}'))


FORGERIES = {
    "above_maximum": ("days", replace_value("100.5")),
    "between_binary_values": ("passed", replace_value("0.5")),
    "too_large": ("score", replace_value("9" * 31 + ".0")),
    "text": ("score", replace_value(json.dumps("many"))),
    "unknown_subject": ("days", lambda row: row._replace(subject="nobody")),
    "no_subject": ("days", lambda row: row._replace(subject=None)),
    "second_value": ("days", lambda row: row._replace(subject=SUBJECT_IDS[0])),
}


@pytest.mark.parametrize(("outcome", "forge"), FORGERIES.values(), ids=FORGERIES)
def test_verify_reports_an_invalid_row_inside_a_batch(tmp_path, outcome, forge):
    with create_trial(tmp_path / "t.tsna") as trial:
        subject_ids = [subject.subject for subject in trial.subjects()]
        trial.record_many({subject: index % 2 for index, subject in enumerate(subject_ids)}, outcome=outcome)
        sequence = trial.history(subject_ids[-1])[-1].sequence
    rewrite_row(tmp_path / "t.tsna", sequence, forge)
    with Experiment.open(tmp_path / "t.tsna") as trial:
        assert trial.verify().first_bad_event == sequence


def test_verify_rejects_a_second_value_whose_outcome_is_named_in_the_personal_line(tmp_path, monkeypatch):
    with create_trial(tmp_path / "t.tsna") as trial:
        trial.record_many(dict.fromkeys(SUBJECT_IDS, 1), outcome="passed")
        trial.record_many(dict.fromkeys(SUBJECT_IDS, 1), outcome="days")
        sequence = trial.verify().events
    rewrite_row(tmp_path / "t.tsna", sequence, replace_value('1.0,"outcome":"passed"'))
    monkeypatch.setattr(replay, "REPLAY_PAGE_SIZE", 5)
    with Experiment.open(tmp_path / "t.tsna") as trial:
        assert trial.verify().first_bad_event == sequence
