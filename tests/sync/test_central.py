"""Pulling from ODK Central."""

import pytest

from tests.helpers import get_arms
from tests.surveys import SECRET, Response, create_zip, read_recording
from tests.sync.helpers import INCOMES, SUBJECT_IDS, format_problems, get_outcomes, list_problem_subjects
from tsna_sdk import InvalidInput, SyncError, sync, tables

REMOVALS = {
    "deleted": lambda central: central.delete_submission("003"),
    "rejected": lambda central: central.edit_submission("003", {"ReviewState": "rejected"}),
    "blanked": lambda central: central.edit_submission("003", {"result-income": ""}),
    "reassigned": lambda central: central.edit_submission("003", {"subject_id": "005"}),
}


@pytest.fixture
def synced_trial(trial, central):
    sync.run(trial, login=central.login)
    return trial


@pytest.fixture
def enrollment_trial(create_trial, central):
    trial = create_trial(method="balanced", outcome="income")
    sync.link(trial, central.url, id="subject_id")
    sync.link(trial, central.url, name="enroll", roster=True, id="subject_id", accept=["arm"])
    return trial


@pytest.fixture
def watcher(trial, central, monkeypatch):
    """A watch that has completed its first sync."""
    monkeypatch.setattr("tsna_sdk.sync.runner.MIN_WATCH_INTERVAL_SECONDS", 0)
    results = sync.watch(trial, 0, login=central.login)
    next(results)
    yield results
    results.close()


def delete_all_submissions(central):
    central.export = create_zip({name: rows[:1] for name, rows in central.read_tables().items()})


def test_run_records_outcomes(synced_trial):
    assert get_outcomes(synced_trial) == INCOMES
    assert synced_trial.verify()


def test_run_reports_same_problems_as_file_import(trial, central, tmp_path):
    central.export = read_recording(28)
    path = tmp_path / "endline.zip"
    path.write_bytes(central.export)
    expected = list_problem_subjects(tables.import_outcomes(trial, path, id="subject_id", dry_run=True))
    assert "007" in expected
    assert list_problem_subjects(sync.run(trial, login=central.login)) == expected


def test_run_with_problem_records_nothing(trial, central):
    central.edit_submission("007", {"result-income": "abc"})
    assert not sync.run(trial, login=central.login)
    assert get_outcomes(trial) == {}


def test_skip_problems_records_valid_rows(trial, central):
    central.edit_submission("007", {"result-income": "abc"})
    sync.run(trial, login=central.login, skip_problems=True)
    assert get_outcomes(trial) == {"001": 120.5, "003": 101, "006": 1250, "008": 60}


def test_dry_run_writes_nothing(trial, central):
    original_bytes = trial.path.read_bytes()
    assert sync.run(trial, login=central.login, dry_run=True).results["endline"].new == 5
    assert trial.path.read_bytes() == original_bytes


def test_run_without_new_submissions_writes_nothing(synced_trial, central):
    original_bytes = synced_trial.path.read_bytes()
    assert sync.run(synced_trial, login=central.login).results["endline"].unchanged == 5
    assert synced_trial.path.read_bytes() == original_bytes


@pytest.mark.parametrize("secret", [SECRET, "REDACTED"], ids=["password", "session token"])
def test_trial_file_contains_no_secret(synced_trial, secret):
    assert secret.encode() not in synced_trial.path.read_bytes()


def test_edited_value_is_problem(synced_trial, central):
    central.edit_submission("001", {"result-income": "125", "ReviewState": "edited"})
    assert list_problem_subjects(sync.run(synced_trial, login=central.login)) == ["001"]
    assert get_outcomes(synced_trial) == INCOMES


def test_correct_records_edited_value(synced_trial, central):
    central.edit_submission("001", {"result-income": "125", "ReviewState": "edited"})
    sync.run(synced_trial, login=central.login, correct="edited by the supervisor")
    assert get_outcomes(synced_trial) == INCOMES | {"001": 125}


def test_rejected_submission_is_recorded_after_edit(synced_trial, central):
    central.edit_submission("002", {"ReviewState": "edited"})
    sync.run(synced_trial, login=central.login)
    assert get_outcomes(synced_trial) == INCOMES | {"002": 80}


@pytest.mark.parametrize("removal", REMOVALS)
def test_removed_value_is_problem(synced_trial, central, removal):
    REMOVALS[removal](central)
    assert list_problem_subjects(sync.run(synced_trial, login=central.login)) == ["003"]
    assert get_outcomes(synced_trial) == INCOMES


@pytest.mark.parametrize("removal", REMOVALS)
def test_mark_pending_resolves_removed_value(synced_trial, central, removal):
    REMOVALS[removal](central)
    synced_trial.mark_pending("003", reason="wrong household")
    assert sync.run(synced_trial, login=central.login)
    assert "003" not in get_outcomes(synced_trial)


def test_restored_submission_resolves_problem(synced_trial, central):
    original_export = central.export
    central.delete_submission("003")
    sync.run(synced_trial, login=central.login)
    central.export = original_export
    assert sync.run(synced_trial, login=central.login)


def test_retracted_value_stays_pending_and_is_reported(synced_trial, central):
    synced_trial.mark_pending("003", reason="wrong household")
    assert "003" in str(sync.run(synced_trial, login=central.login))
    assert "003" not in get_outcomes(synced_trial)


def test_average_reads_repeat_group(create_trial, central):
    trial = create_trial(method="balanced", outcome="score")
    trial.allocate_roster(SUBJECT_IDS)
    sync.link(trial, central.url, id="subject_id", average=True)
    sync.run(trial, login=central.login)
    assert get_outcomes(trial) == {"001": 1, "004": 4, "007": 7, "008": 8.5}


def test_roster_dry_run_allocates_nobody(enrollment_trial, central):
    assert sync.run(enrollment_trial, login=central.login, only="enroll", dry_run=True)
    assert get_arms(enrollment_trial) == {}


def test_roster_is_imported_before_outcomes(enrollment_trial, central):
    sync.run(enrollment_trial, login=central.login)
    assert sorted(get_arms(enrollment_trial)) == ["001", "003", "004", "006", "007", "008"]
    assert get_outcomes(enrollment_trial) == INCOMES


def test_edited_roster_id_is_problem(enrollment_trial, central):
    sync.run(enrollment_trial, login=central.login)
    central.edit_submission("004", {"subject_id": "040"})
    result = sync.run(enrollment_trial, login=central.login)
    assert "'004' was allocated from a submission" in format_problems(result)


def test_amended_roster_id_keeps_its_arm(enrollment_trial, central):
    sync.run(enrollment_trial, login=central.login)
    expected = get_arms(enrollment_trial)
    expected["040"] = expected.pop("004")
    central.edit_submission("004", {"subject_id": "040"})
    enrollment_trial.amend("004", id="040", reason="mistyped")
    assert sync.run(enrollment_trial, login=central.login)
    assert get_arms(enrollment_trial) == expected


def test_empty_form_is_note_before_first_import(trial, central):
    delete_all_submissions(central)
    assert sync.run(trial, login=central.login).notes == ["endline has no submissions yet."]


def test_empty_form_is_error_after_import(synced_trial, central):
    delete_all_submissions(central)
    with pytest.raises(SyncError, match="sent no submissions"):
        sync.run(synced_trial, login=central.login)
    assert get_outcomes(synced_trial) == INCOMES


def test_encrypted_form_is_refused(trial, central):
    central.set_form(["/subject_id"], {"endline": ["subject_id,KEY,Status", ",a,not decrypted"]})
    with pytest.raises(SyncError, match="encrypted"):
        sync.run(trial, login=central.login)


def test_watch_reuses_unchanged_export(watcher, central):
    assert next(watcher).results["endline"].unchanged == 5
    assert "If-None-Match" in central.requests[-1].headers


def test_watch_reports_server_failure_as_problem(watcher, central):
    central.faults[".zip"] = lambda _: Response(503)
    assert "HTTP 503" in format_problems(next(watcher))


def test_watch_continues_after_server_failure(watcher, trial, central):
    central.faults[".zip"] = lambda _: Response(503)
    next(watcher)
    central.faults.clear()
    central.edit_submission("004", {"result-income": "9"})
    next(watcher)
    assert get_outcomes(trial)["004"] == 9


def test_watch_signs_in_only_after_session_expires(watcher, central):
    next(watcher)
    central.has_session = False
    assert next(watcher)
    assert [request.path for request in central.requests].count("/v1/sessions") == 2


def test_watch_rejects_short_interval(trial):
    with pytest.raises(InvalidInput, match="10 seconds"):
        next(sync.watch(trial, 1))
