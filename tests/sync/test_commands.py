"""The commands `tsna link` and `tsna sync`."""

import json

from tests.sync.helpers import get_outcomes


def test_sync_without_link_suggests_link_command(run_cli, unlinked_trial):
    _, _, stderr = run_cli("sync", unlinked_trial.path)
    assert "tsna link" in stderr


def test_sync_without_login_sends_no_request(run_cli, trial, central):
    _, _, stderr = run_cli("sync", trial.path)
    assert "no login for" in stderr
    assert central.requests == []


def test_sync_dry_run_reports_no_write(run_cli, trial, environment_login):
    _, stdout, _ = run_cli("sync", trial.path, "--dry-run")
    assert "Nothing was written" in stdout


def test_sync_applies_link_options(run_cli, unlinked_trial, central, environment_login):
    run_cli("link", unlinked_trial.path, central.url, "--id", "subject_id", "--missing", "75")
    exit_code, stdout, _ = run_cli("sync", unlinked_trial.path, "--json")
    assert exit_code == 0
    assert json.loads(stdout)["results"]["endline"]["missing"] == 1


def test_sync_with_edited_value_suggests_correct_option(run_cli, trial, central, environment_login):
    run_cli("sync", trial.path)
    central.edit_submission("001", {"result-income": "1"})
    exit_code, _, stderr = run_cli("sync", trial.path)
    assert exit_code == 1
    assert "--correct" in stderr


def test_sync_correct_records_edited_value(run_cli, trial, central, environment_login):
    run_cli("sync", trial.path)
    central.edit_submission("001", {"result-income": "1"})
    exit_code, _, _ = run_cli("sync", trial.path, "--correct", "edited")
    assert exit_code == 0
    assert get_outcomes(trial)["001"] == 1


def test_link_remove_deletes_link(run_cli, trial):
    _, stdout, _ = run_cli("link", trial.path, "--name", "endline", "--remove")
    assert "No form" in stdout
