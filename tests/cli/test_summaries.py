"""The wording of what commands print after a trial is created, adopted, imported into or finished."""

import pytest

from tests.helpers import enroll

FACTORS = {"cash": ["no", "yes"], "training": ["no", "yes"]}
ASSIGNED_OPTIONS = "--assigned", "arm", "--reason", "a lottery"


@pytest.mark.parametrize(
    ("method", "expected"), [("balanced", "Allocate 8 subjects."), ("field", "Allocate 4 subjects to fill the pilot.")]
)
def test_new_trial_does_not_ask_for_more_subjects(run_cli, method, expected):
    assert expected in run_cli("new", "t.tsna", "--budget", 8, "--method", method)[1]


def test_started_trial_asks_for_more_subjects(run_cli, create_trial):
    assert "Allocate 7 more subjects." in run_cli("allocate", create_trial(budget=8, method="balanced").path, "a")[1]


@pytest.mark.parametrize(("options", "expected"), [([], "Recorded"), (["--dry-run"], "Would record")])
def test_assigned_arms_are_called_recorded(run_cli, create_trial, write_csv, options, expected):
    roster = write_csv("id,arm / a,treatment / b,control / c,")
    output = run_cli("allocate", create_trial().path, "--roster", roster, *ASSIGNED_OPTIONS, *options)[1]
    assert f"{expected} the arms of 2 subjects." in output


def test_recording_that_fills_pilot_asks_for_outcomes_first(run_cli, create_trial, write_csv):
    roster = write_csv("id,arm / a,treatment / b,control / c,treatment / d,control / e,")
    output = run_cli("allocate", create_trial(budget=8).path, "--roster", roster, *ASSIGNED_OPTIONS)[1]
    assert "import the outcomes so far, and then allocate the same roster" in output


@pytest.mark.parametrize("expected", ["Rows 2, 3: -99 looks like a code", "Row 4: 's2': -88 looks like a code"])
def test_import_lists_each_code_once(run_cli, create_trial, write_csv, expected):
    trial = create_trial(method="balanced")
    values = {f"s{index}": value for index, value in enumerate([-99, -99, -88, *range(40, 60)])}
    trial.allocate_roster(list(values))
    table = write_csv("id,outcome / " + " / ".join(f"{subject},{value}" for subject, value in values.items()))
    assert expected in run_cli("import", trial.path, table)[2]


def test_import_lists_code_once_for_cluster_members(run_cli, create_trial, write_csv):
    trial = create_trial(method="balanced", clustered=True)
    trial.allocate_roster(["v0", "v1"])
    rows = (f"v{index % 2},{index},{value}" for index, value in enumerate([-99, -99, *range(40, 60)]))
    table = write_csv("id,member,outcome / " + " / ".join(rows))
    assert "Rows 2, 3: -99 looks like a code" in run_cli("import", trial.path, table, "--member", "member")[2]


@pytest.mark.parametrize(("design", "expected"), [({"factors": FACTORS}, True), ({}, False)])
def test_only_factorial_finish_points_to_main_effects(run_cli, create_trial, design, expected):
    trial = create_trial(method="balanced", **design)
    enroll(trial, 16)
    output = run_cli("finish", trial.path, "--reason", "the season is over")[1]
    assert ("For the main effects and interactions:\n  tsna analyze" in output) is expected
