"""Importing, syncing and exporting a time to event."""

import json

import pytest

from tests.surveys import MockRedcap
from tests.time_to_event.helpers import DAYS, apply_steps, describe_subject
from tsna_sdk import Censored, InvalidInput, Outcome, TableError, sync
from tsna_sdk.tables import export, import_outcomes, to_frame


@pytest.mark.parametrize(
    ("steps", "rows", "expected"),
    [
        ("", "a,30,0", "pending 30+"),
        ("", "a,30,yes", "observed 30"),
        ("", "a,0,0", "pending"),
        ("", "a,,0", "pending"),
        ("", "a,30,0 / a,45,1 / a,45,0 / a,10,0", "observed 45"),
        ("30+", "a,60,0", "pending 60+"),
        ("60+", "a,30,0", "pending 60+"),
        ("30+ missing", "a,45,1", "observed 45"),
        ("30+", "a,-99,", "observed 30+"),
        ("30+ missing", "a,-99,", "observed 30+"),
    ],
)
def test_import_pairs_time_with_event(trial, write_csv, steps, rows, expected):
    apply_steps(trial, steps)
    assert import_outcomes(trial, write_csv(f"id,days,died / {rows}"), event="died", missing=[-99]).written
    assert describe_subject(trial) == expected
    assert trial.verify().ok


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,30,", "must be 1 for an event or 0"),
        ("a,,1", "the time is blank"),
        ("a,-5,0", "at least 0 days"),
        ("a,999,0", "looks like a code"),
        ("a,30,dead", "To give its coding"),
        ("a,30,1 / a,60,0", "in conflict (30, 60+)"),
    ],
)
def test_import_reports_invalid_row(trial, write_csv, rows, message):
    (problem,) = import_outcomes(trial, write_csv(f"id,days,event / {rows}")).problems
    assert message in problem.message


@pytest.mark.parametrize(
    ("table", "event", "message"),
    [
        ("id,days,died / a,30,1", None, "Which column says whether days ended in the event"),
        ("id,days,redcap_event_name / a,30,1", None, "Which column says"),
        ("id,days,status / a,30,2", "status", "contains a 2"),
        ("id,days,CNSR / a,30,1", "CNSR", "named for having no event"),
        ("id,days / a,1", "days", "cannot also hold the events"),
    ],
)
def test_import_refuses_to_guess_events(trial, write_csv, table, event, message):
    with pytest.raises(TableError, match=message):
        import_outcomes(trial, write_csv(table), event=event)


def test_import_applies_event_coding(trial, write_csv):
    import_outcomes(trial, write_csv("id,days,censored / a,30,1"), event="censored", yes=0, no=1)
    assert describe_subject(trial) == "pending 30+"


def test_import_with_no_event_column_reads_events(trial, write_csv):
    import_outcomes(trial, write_csv("id,days / a,30"), event={"days": ""})
    assert describe_subject(trial) == "observed 30"


def test_repeated_import_keeps_manual_correction(trial, write_csv):
    path = write_csv("id,days,event / a,80,0")
    import_outcomes(trial, path)
    apply_steps(trial, "correct:20+")
    assert "the file is older" in " ".join(import_outcomes(trial, path).notes)
    assert describe_subject(trial) == "pending 20+"


def test_event_option_requires_time_to_event(create_trial, write_csv):
    with pytest.raises(InvalidInput, match="no time to event is read"):
        import_outcomes(create_trial(), write_csv("id,outcome,died / a,30,1"), event="died")


def test_event_option_without_column_of_days_suggests_mapping(create_trial, write_csv):
    trial = create_trial(outcome=[Outcome("days", horizon_days=90), "score"])
    trial.allocate("a")
    with pytest.raises(InvalidInput, match="Name the column of days with outcome="):
        import_outcomes(trial, write_csv("id,time,died,score / a,30,1,5"), event="died")


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
def test_export_imports_into_another_trial(create_trial, tmp_path, extension):
    source, target = (create_trial(outcome=[DAYS, "y", Outcome("relapse", horizon_days=60)]) for _ in range(2))
    for trial in (source, target):
        trial.allocate_roster(["a", "b"])
    source.record("a", {"days": Censored(30), "y": -3, "relapse": 20})
    source.record("b", {"days": 0, "relapse": Censored(60)})
    import_outcomes(target, export(source, tmp_path / f"export.{extension}"))
    values = [[item.value for name in "ab" for item in trial.observations(name)] for trial in (source, target)]
    assert values == [[Censored(30), -3, 20, 0, None, Censored(60)]] * 2


def test_import_of_cluster_members(create_trial, write_csv):
    trial = create_trial(outcome=DAYS, clustered=True)
    trial.allocate("a")
    import_outcomes(trial, write_csv("id,member,days,event / a,m1,10,1 / a,m2,30,0"))
    assert [item.value for item in trial.observations("a")] == [10, Censored(30)]


@pytest.mark.parametrize("what", ["subjects", "observations"])
def test_frame_has_days_and_event(trial, what):
    apply_steps(trial, "30+")
    assert to_frame(trial, what, "polars")["value", "event"].rows() == [(30, 0)]


def test_commands_record_and_import(run_cli, write_csv):
    run_cli("new", "t.tsna", "--budget", 40, "--outcome", "days", "--horizon-days", 90, "--seed", 1)
    run_cli("allocate", "t.tsna", "a")
    subject = json.loads(run_cli("record", "t.tsna", "a", 30, "--censored", "--json")[1])
    assert (subject["outcome"], subject["censored"], subject["state"]) == (30, True, "pending")
    assert "It was 30+." in run_cli("correct", "t.tsna", "a", "20+", "--reason", "typo")[1]
    assert "1 new" in run_cli("import", "t.tsna", write_csv("id,days,died / a,45,1"), "--event", "days=died")[1]


def test_sync_extends_follow_up(trial, start_survey_server):
    redcap = start_survey_server(MockRedcap)
    sync.link(trial, redcap.url, event="died")
    for days in ("30", "60"):
        redcap.rows = [{"record_id": "a", "days": days, "died": "0"}]
        sync.run(trial, login=redcap.login)
    assert describe_subject(trial) == "pending 60+"


@pytest.mark.parametrize(("days", "has_note"), [(1, False), (30, True)])
def test_import_notes_time_that_is_still_to_come(trial, write_csv, days, has_note):
    intake = import_outcomes(trial, write_csv(f"id,days,died / a,{days},0"), event="died")
    assert ("Check the times that exceed the days since allocation: a." in intake.notes) == has_note
