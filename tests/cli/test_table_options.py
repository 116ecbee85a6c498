"""The table options in commands and links: dry runs, joined columns and missing codes by column."""

import json

import pytest

from tsna_sdk import Experiment, sync

ROSTER = "id,sex,site,eligible / 1,f,hill,yes / 2,m,hill,yes / 3,f,port,yes / 4,,,no"
FORM_URL = "https://central.example.org/projects/1/forms/a"


@pytest.mark.parametrize(
    ("design", "options", "expected_count"),
    [({}, [], 4), ({"method": "balanced"}, [], 6), ({}, ["--count", 3], 3), ({}, ["--extend-pilot"], 6)],
)
def test_dry_run_predicts_allocation_count(run_cli, create_trial, write_csv, design, options, expected_count):
    arguments = (
        "allocate",
        create_trial(budget=8, **design).path,
        "--roster",
        write_csv("id / 1 / 2 / 3 / 4 / 5 / 6"),
        *options,
    )
    assert f"Would allocate {expected_count} subjects." in run_cli(*arguments, "--dry-run")[1]
    assert f"Allocated {expected_count} subjects." in run_cli(*arguments)[1]


def test_dry_run_writes_nothing(run_cli, create_trial, write_csv, tmp_path):
    trial = create_trial()
    _, output, _ = run_cli(
        "allocate", trial.path, "--roster", write_csv(ROSTER), "--out", "arms.csv", "--dry-run", "--json"
    )
    assert json.loads(output)["would_allocate"] == 4
    assert trial.verify().events == 1
    assert not (tmp_path / "arms.csv").exists()


def test_dry_run_reports_changed_stratum(run_cli, create_trial, write_csv):
    trial = create_trial(strata=["hill", "port"])
    trial.allocate(1, stratum="port")
    assert (
        "cannot change" in run_cli("allocate", trial.path, "--roster", write_csv("id,stratum / 1,hill"), "--dry-run")[2]
    )


def test_dry_run_without_roster_allocates_nobody(run_cli, create_trial):
    trial = create_trial()
    assert run_cli("allocate", trial.path, "p1", "--dry-run")[0] == 1
    assert trial.status().allocated == 0


def test_strata_cross_columns_of_filtered_rows(run_cli, write_csv):
    path, where = write_csv(ROSTER), ("--where", "eligible=yes")
    run_cli("new", "t.tsna", "--budget", 40, "--strata-from", path, "sex", "--strata-from", path, "site", *where)
    run_cli("allocate", "t.tsna", "--roster", path, "--stratum", "sex", "--stratum", "site", *where)
    run_cli("allocate", "t.tsna", "9", "--stratum", "m", "--stratum", "hill")
    with Experiment.open("t.tsna") as trial:
        assert [trial.subject(subject).stratum for subject in (1, 3, 9)] == ["f/hill", "f/port", "m/hill"]


def test_strata_from_two_rosters_are_refused(run_cli, write_csv):
    arguments = "--strata-from", write_csv(ROSTER), "sex", "--strata-from", "other.csv", "site"
    assert "one roster" in run_cli("new", "t.tsna", "--budget", 40, *arguments)[2]


def test_link_stores_single_columns_as_text(run_cli, create_trial):
    trial = create_trial(strata=["a", "b"])
    run_cli("link", trial.path, FORM_URL, "--roster", "--id", "hh", "--stratum", "site", "--missing", "-99")
    assert sync.links(trial)["a"].options == {"id": "hh", "stratum": "site", "missing": ["-99"]}


def test_link_stores_joined_columns(run_cli, create_trial):
    trial = create_trial()
    run_cli("link", trial.path, FORM_URL, "--id", "district", "--id", "village", "--missing", "mood=99")
    assert sync.links(trial)["a"].options == {"id": ["district", "village"], "missing": ["mood=99"]}
