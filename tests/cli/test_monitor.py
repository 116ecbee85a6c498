"""The commands of planned interim analyses."""

import json

import pytest

from tests.monitored_trials import advance_trial
from tsna_sdk import Experiment


@pytest.fixture
def due_trial(run_cli):
    run_cli("new", "t.tsna", "--budget", 40, "--method", "balanced", "--interim-looks", "0.5,0.75", "--seed", 1)
    with Experiment.open("t.tsna") as trial:
        advance_trial(trial, 20)
        yield trial


def test_status_suggests_monitor_when_due(run_cli, due_trial):
    assert "tsna monitor t.tsna t-interim-1" in run_cli("status", "t.tsna")[1]


def test_status_without_looks_has_no_monitoring_field(run_cli, create_trial):
    assert "monitoring" not in json.loads(run_cli("status", create_trial().path, "--json")[1])


def test_monitor_writes_reports(run_cli, due_trial, tmp_path):
    run_cli("monitor", "t.tsna", "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["closed.html", "open.html"]


def test_monitor_prints_boundary_as_json(run_cli, due_trial):
    assert round(json.loads(run_cli("monitor", "t.tsna", "out", "--json")[1])["analysis"]["boundary"], 3) == 2.963


def test_monitor_logs_nothing_for_bad_directory(run_cli, due_trial):
    run_cli("monitor", "t.tsna", "absent/out")
    assert due_trial.status().monitoring.completed == 0


def test_monitor_suggests_rewrite_when_none_is_due(run_cli, due_trial):
    due_trial.run_interim_analysis()
    assert "--rewrite" in run_cli("monitor", "t.tsna", "out")[2]


def test_rewrite_adds_key(run_cli, due_trial, tmp_path):
    due_trial.run_interim_analysis()
    run_cli("monitor", "t.tsna", "out", "--rewrite", "--key")
    assert (tmp_path / "out/key.txt").is_file()
