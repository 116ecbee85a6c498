"""Formats, rules and derived tables can each change without harm to a stored trial."""

import json
import shutil
import sqlite3
import sys
from contextlib import closing

import pytest

from tests.helpers import DATA, draw_outcome, enroll, execute_sql, get_arm_initials, run_python
from tsna_sdk import Design, Experiment, FileError, PilotClosed, RecommendationIssued, UnknownSubject
from tsna_sdk.allocation import policies
from tsna_sdk.allocation.pilot import PILOT_RULES_VERSION
from tsna_sdk.model.version import ANALYSIS_RULES_VERSION
from tsna_sdk.report import protocol, write_report
from tsna_sdk.stats.boundaries import BOUNDARIES, Boundary
from tsna_sdk.store import format_1
from tsna_sdk.store.sqlite import transaction
from tsna_sdk.tables import export, import_outcomes


@pytest.fixture
def released(tmp_path):
    trials = []

    def open_copy(name, copy_name=None):
        trials.append(
            Experiment.open(shutil.copy(DATA / f"released/{name}.tsna", tmp_path / f"{copy_name or name}.tsna"))
        )
        return trials[-1]

    yield open_copy
    for trial in trials:
        trial.close()


def query_rows(path, query):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(query).fetchall()


def test_reads_do_not_upgrade_file(released, tmp_path):
    trial = released("roster-strata")
    expected = trial.path.read_bytes()
    trial.history(next(trial.subjects()).subject)
    trial.backup(tmp_path / "backup.tsna")
    export(trial, tmp_path / "a.csv")
    write_report(trial, tmp_path / "a.html")
    assert trial.path.read_bytes() == expected


def test_failed_write_does_not_upgrade_file(released):
    trial = released("roster-strata")
    expected_bytes, expected_status = trial.path.read_bytes(), trial.status()
    with pytest.raises(UnknownSubject):
        trial.record("nobody", 1)
    assert trial.path.read_bytes() == expected_bytes
    assert trial.status() == expected_status


def test_write_upgrades_file_without_rewriting_events(released):
    trial = released("roster-strata")
    events, subjects = query_rows(trial.path, "SELECT * FROM events"), list(trial.subjects())
    trial.add_note("upgrades")
    assert query_rows(trial.path, "PRAGMA user_version") == [(3,)]
    assert query_rows(trial.path, "SELECT * FROM events")[:-1] == events
    assert list(trial.subjects()) == subjects
    assert trial.verify()


def test_backup_of_format_1_has_same_status(released, tmp_path):
    trial = released("roster-strata")
    trial.backup(tmp_path / "backup.tsna")
    with Experiment.open(tmp_path / "backup.tsna") as backup:
        assert backup.is_backup
        assert backup.status() == trial.status()


def test_reader_sees_upgrade_by_other_handle(released):
    reader = released("roster")
    allocated = reader.status().allocated
    with Experiment.open(reader.path) as writer:
        writer.allocate("new")
    assert reader.subject("new").position == allocated + 1


KILLED = """
import os, sys, tsna_sdk
trial, remaining_count = tsna_sdk.Experiment.open(sys.argv[1]), int(sys.argv[2])

def count_statement(statement):
    global remaining_count
    if (remaining_count := remaining_count - 1) < 0:
        os._exit(0)

trial._service.store._db.execute("PRAGMA cache_size = 1")
trial._service.store._db.execute("PRAGMA cache_spill = ON")
trial._service.store._db.set_trace_callback(count_statement)
trial.add_note("upgrades")
print("finished")
"""


@pytest.mark.slow
def test_kill_during_upgrade_loses_no_data(released):
    original = released("roster")
    pinned, subjects = original.verify().fingerprint, list(original.subjects())
    for statements in range(10, 1_000, 25):
        with released("roster", f"killed-{statements}") as trial:
            finished = run_python(KILLED, trial.path, statements)
            assert trial.verify(fingerprint=pinned)
            assert list(trial.subjects()) == subjects
        if finished:
            break
    assert finished
    assert statements > 50


@pytest.mark.slow
def test_kill_during_upgrade_and_erasure_loses_no_other_data(released):
    original = released("2-pilot")
    subjects, pinned = list(original.subjects()), original.verify().fingerprint
    script = KILLED.replace('add_note("upgrades")', f'withdraw({subjects[0].subject!r}, reason="asked")')
    for statements in range(100, 3_000, 75):
        with released("2-pilot", f"killed-{statements}") as trial:
            finished = run_python(script, trial.path, statements)
            assert trial.verify(fingerprint=pinned)
            # The kill can also come after the commit, in the read that follows it.
            start = 1 if trial.subject(subjects[0].subject).state == "withdrawn" else 0
            assert list(trial.subjects())[start:] == subjects[start:]
        if finished:
            break
    assert finished


def test_creation_event_stores_all_fields(create_trial):
    ((data,),) = query_rows(create_trial().path, "SELECT data FROM events")
    created = json.loads(data)
    assert created["design"].keys() == Design.model_fields.keys()
    assert (created["allocator"], created["boundary"]) == ("whole-rosters", {"height": 1.1, "power": 0.4})


def set_rules_version(monkeypatch, constant, version):
    """Replace `constant` in every module that imports it."""
    for name, module in list(sys.modules.items()):
        if name.startswith("tsna_sdk") and constant in vars(module):
            monkeypatch.setattr(module, constant, version)


@pytest.fixture
def finished_trial(create_trial):
    trial = create_trial()
    enroll(trial, 40)
    return trial


def test_log_names_pinned_rules_versions(finished_trial):
    """A rename must not change these: verify recomputes only the results that have the current version."""
    events = finished_trial.events()
    versions = [event.rules for event in events if isinstance(event, PilotClosed | RecommendationIssued)]
    assert versions == [PILOT_RULES_VERSION, ANALYSIS_RULES_VERSION] == ["3-eb9bdfff", "4"]


def test_verify_recomputes_results_of_current_rules(finished_trial):
    assert finished_trial.verify().under_older_rules == 0


@pytest.mark.parametrize("constant", ["PILOT_RULES_VERSION", "ANALYSIS_RULES_VERSION"])
def test_trial_verifies_after_rules_version_changes(finished_trial, monkeypatch, constant):
    fingerprint = finished_trial.verify().fingerprint
    set_rules_version(monkeypatch, constant, "later")
    verification = finished_trial.verify(fingerprint=fingerprint)
    assert verification
    assert verification.under_older_rules == 1
    assert "of older rules by the hash chain alone" in str(verification)


@pytest.mark.parametrize("name", ["finished", "stopped"])
def test_format_1_results_are_verified_by_hash_chain(released, name):
    verification = released(name).verify()
    assert verification
    assert verification.under_older_rules >= 2


def test_estimate_has_no_note_if_new_rules_agree(finished_trial, monkeypatch):
    set_rules_version(monkeypatch, "ANALYSIS_RULES_VERSION", "later")
    assert finished_trial.estimate() == finished_trial.status().recommendation


def test_estimate_quotes_different_result_of_older_rules(released):
    trial = released("finished")
    issued = trial.status().recommendation
    estimate = trial.estimate()
    assert estimate.interval != issued.interval
    assert issued.effect_text in estimate.notes[0]
    assert trial.status().recommendation == issued


def test_report_quotes_different_result_of_older_rules(released, tmp_path):
    trial = released("finished")
    page = write_report(trial, tmp_path / "r.html").read_text(encoding="utf-8")
    assert trial.status().recommendation.effect_text in page


def test_trial_keeps_its_allocator_and_boundary(create_trial, monkeypatch):
    class AllTreated(policies.PermutedBlockPolicy):
        name = "all-treated"

    old, reference_trial = create_trial(400, early_stop=True), create_trial(400, early_stop=True)

    def run_to_finish(trial):
        while trial.status().stage != "finished":
            enroll(trial, 1, lambda subject, arm: draw_outcome(subject, arm) + 2 * (arm == "treatment"))
        return get_arm_initials(trial)

    expected = run_to_finish(reference_trial)
    monkeypatch.setitem(BOUNDARIES, "choose", Boundary(height=99, power=0.4))
    monkeypatch.setattr(policies, "DEFAULT_POLICY", AllTreated())
    with Experiment.open(old.path) as reopened:
        assert run_to_finish(reopened) == expected
        assert len(expected) < 400
        assert "a z-score over 1.1" in protocol(reopened)
    with pytest.raises(FileError, match=r"'all-treated'.*Upgrade TSNA"):
        create_trial()


def test_derived_tables_of_another_version_are_rebuilt(create_trial, monkeypatch):
    with create_trial() as trial:
        enroll(trial, 15)
        status, subjects = trial.status(), list(trial.subjects())
    execute_sql(trial.path, "ALTER TABLE subjects RENAME COLUMN outcome TO y")
    monkeypatch.setattr(transaction, "DERIVED_VERSION", transaction.DERIVED_VERSION + 1)
    before = trial.path.read_bytes()
    with Experiment.open(trial.path) as trial:
        assert (trial.status(), list(trial.subjects())) == (status, subjects)
        assert trial.path.read_bytes() == before
        enroll(trial, 1)
        assert trial.verify()
    assert query_rows(trial.path, "SELECT derived_version FROM this_file") == [(transaction.DERIVED_VERSION,)]


@pytest.mark.parametrize(
    ("event_type", "source", "origins"),
    [
        ("outcome_recorded", "Wave 1.XLSX", ("Wave 1.XLSX", None)),
        ("outcome_corrected", "team.tsna", (None, "team.tsna")),
        ("outcome_recorded", "wave.csv, through a.tsna, through b.db", ("wave.csv", "b.db")),
        ("outcome_missing", "copy.db, through b.tsna", (None, "b.tsna")),
        ("outcome_recorded", "export", ("export", None)),
        ("outcome_recorded", "maize.tsna.csv", ("maize.tsna.csv", None)),
        ("outcome_corrected", "maize.tsna.bak", (None, "maize.tsna.bak")),
        ("outcome_recorded", "maize.tsna_old", (None, "maize.tsna_old")),
        ("outcome_corrected", "tablet", (None, "tablet")),
        ("outcome_missing", "maize.bak", (None, "maize.bak")),
        ("outcome_corrected", "wave 2.sav", ("wave 2.sav", None)),
        ("note_added", "copy.csv", (None, "copy.csv")),
    ],
)
def test_format_1_source_is_split(event_type, source, origins):
    fields = {"source": source}
    format_1.add_missing_fields(event_type, fields)
    assert (fields["imported_from"], fields["merged_from"]) == origins


def test_import_keeps_corrections_merged_in_format_1(released, write_csv):
    trial = released("merged")
    import_outcomes(trial, write_csv("id,y / p0-1,10.93 / p0-2,9.55"), correct="again", skip_problems=True)
    assert (trial.subject("p0-1").outcome, trial.subject("p0-2").state) == (9.75, "missing")


def test_format_1_protocol_allows_for_manual_seed(released):
    assert "chosen by hand" in protocol(released("merged"))


def test_verify_detects_edited_format_1_subjects_table(released):
    trial = released("merged")
    execute_sql(trial.path, "UPDATE subjects SET arm = 'control'")
    assert "subjects table differs" in str(trial.verify().problem)
    assert trial.verify(repair=True)


def test_merge_leaves_format_1_copy_unchanged(released):
    home, copy = released("merged"), released("merged", "copy")
    home.add_note("upgrades")
    before = copy.path.read_bytes()
    assert home.merge(copy.path).outcomes == 0
    assert copy.path.read_bytes() == before
    assert copy.merge(home.path).notes == 1
    assert [event.id for event in copy.events()] == [event.id for event in home.events()]
