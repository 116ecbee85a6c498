"""The dates on which recorded arms were given."""

from datetime import date, datetime

import pytest

from tests.follow_up.conftest import START, get_date
from tsna_sdk import Experiment, InvalidInput, Outcome, TableError, report, tables
from tsna_sdk.experiment.access import query_trial
from tsna_sdk.report.methods import list_allocation_rules
from tsna_sdk.report.visit_windows import build_windows_table
from tsna_sdk.tables.parsing.dates import map_text_dates

ARMS = {"x": "treatment", "y": "control"}


def get_due_date(trial, subject="x"):
    visits = trial.list_due_outcomes(within_days=100, outcome="pain")
    (due_date,) = (visit.due_from for visit in visits if visit.subject == subject)
    return due_date


def record_arms(trial, assigned_on):
    trial.record_allocations(ARMS, reason="a lottery", assigned_on=assigned_on)


def import_arms(trial, path, **options):
    return tables.import_roster(trial, path, assigned="arm", reason="a lottery", **options)


@pytest.mark.parametrize("assigned_on", [START, "2025-03-03", {"X": START}])
def test_visit_is_due_from_date_of_allocation(trial, assigned_on):
    record_arms(trial, assigned_on)
    assert get_due_date(trial) == get_date(7)


@pytest.mark.parametrize("first_date", [None, get_date(-50)])
def test_repeated_call_replaces_date(create_visit_trial, trial_location, first_date):
    trial = create_visit_trial(trial_location)
    record_arms(trial, first_date)
    record_arms(trial, START)
    assert trial.verify().problem is None
    assert get_due_date(trial) == get_date(7)


def test_repeated_date_is_logged_once(trial):
    record_arms(trial, START)
    record_arms(trial, START)
    assert [event.type for event in trial.history("x")] == ["subject_allocated", "allocation_dated"]


def test_date_of_drawn_arm_is_unchanged(trial):
    trial.record_allocations({"a": trial.subject("a").arm}, reason="a lottery", assigned_on=get_date(-50))
    assert get_due_date(trial, "a") == get_date(7)


@pytest.mark.parametrize("assigned_on", ["2999-01-01", "1900-01-01", "soon", {"z": START}])
def test_invalid_date_enrolls_nobody(trial, assigned_on):
    with pytest.raises(InvalidInput):
        record_arms(trial, assigned_on)
    assert trial.status().recorded == 0


def test_date_applies_to_visit_that_is_added_later(create_trial, write_csv):
    trial = create_trial()
    import_arms(trial, write_csv("id,arm,Date randomised / x,control,2025-03-03"))
    trial.amend_design(add_outcomes=[Outcome("pain", due_days=7)], reason="a visit")
    assert get_due_date(trial) == get_date(7)


def test_merge_of_copy_keeps_date(trial, tmp_path):
    trial.backup(tmp_path / "backup.tsna")
    with Experiment.restore(tmp_path / "backup.tsna", tmp_path / "copy.tsna") as copy:
        record_arms(copy, START)
    trial.merge(tmp_path / "copy.tsna")
    assert get_due_date(trial) == get_date(7)


def test_site_without_slots_gets_date(trial, tmp_path):
    record_arms(trial, START)
    trial.issue_site(tmp_path / "entry.tsna", "entry", slots=0)
    with Experiment.open(tmp_path / "entry.tsna") as site:
        assert site.subject("x").allocated_at == trial.subject("x").allocated_at


def test_reissued_site_gets_date_of_its_kit(trial, tmp_path):
    trial.issue_site(tmp_path / "lost.tsna", "north", slots=4, sealed=True)
    with Experiment.open(tmp_path / "lost.tsna") as lost:
        kit = lost.allocate("x").kit
    trial.write_off("north", reason="stolen")
    trial.record_allocations({"x": kit}, reason="paper", by_kit=True, assigned_on=START)
    trial.issue_site(tmp_path / "north.tsna", "north", slots=4, sealed=True)
    with Experiment.open(tmp_path / "north.tsna") as site:
        assert site.verify().problem is None
        assert get_due_date(site) == get_date(7)


def test_report_starts_at_first_date_of_allocation(trial, tmp_path):
    record_arms(trial, "2024-06-15")
    assert "trial · 2024-06-1" in report.write_report(trial, tmp_path / "report.html").read_text("utf-8")


def test_visit_windows_count_only_dated_subjects(trial):
    record_arms(trial, {"x": START})
    for subject in ARMS:
        trial.record(subject, 3, outcome="pain", date=get_date(7))
    pain_row = query_trial(trial, build_windows_table).rows[0]
    assert [cell.text for cell in pain_row.cells[2:4]] == ["1", "1"]


def test_roster_requires_dates_if_visits_are_due(trial, write_csv):
    with pytest.raises(TableError, match="When were these arms given"):
        import_arms(trial, write_csv("id,arm / x,control"))


@pytest.mark.parametrize(
    ("cells", "message"),
    [("03/04/2025", "'x': date must be a date"), ("2025-03-03 / x,control,2025-03-04", "rows of 'x' disagree")],
)
def test_roster_with_invalid_date_is_refused(create_trial, write_csv, cells, message):
    trial = create_trial(clustered=True)
    with pytest.raises(TableError, match=message):
        import_arms(trial, write_csv(f"id,arm,day / x,control,{cells}"), assigned_on="day", id="id", member="none")


def test_command_reads_named_column(trial, write_csv, run_cli):
    path = write_csv("id,arm,day / x,control,03mar2025")
    run_cli("allocate", trial.path, "--roster", path, "--assigned", "arm", "--reason", "Stata", "--assigned-on", "day")
    assert get_due_date(trial) == get_date(7)


def test_dry_run_lists_only_blank_arms_as_waiting(create_trial, write_csv):
    result = import_arms(create_trial(), write_csv("id,arm / x,control / y,"), dry_run=True)
    assert result.notes[-1].endswith("Waiting for an arm: y.")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["03/04/2025", "31/03/2025"], date(2025, 4, 3)),
        (["03.04.2025", "3.31.2025"], date(2025, 3, 4)),
        (["3-Apr-25"], date(2025, 4, 3)),
        (["31/03/2025", datetime(2025, 3, 30)], date(2025, 3, 31)),
        (["03/04/2025"], None),
        (["03/04/2025", "31/03/2025", "03/31/2025"], None),
        (["31/03/2025", datetime(2025, 3, 4)], None),
    ],
)
def test_text_date_is_read_unless_ambiguous(cells, expected):
    assert map_text_dates(cells).get(cells[0]) == expected


def test_import_reads_regional_date_of_measurement(trial, write_csv):
    tables.import_outcomes(trial, write_csv("id,pain,day / a,3,13/03/2025"), date="day")
    assert trial.history("a")[-1].date == get_date(10)


def test_recorded_arms_do_not_set_usual_delay(create_trial):
    trial = create_trial()
    for allocation in trial.record_allocations(dict.fromkeys("abcdef", "control"), reason="Stata", assigned_on=START):
        trial.record(allocation.subject, 1)
    assert trial.fieldwork().usual_wait is None


def test_methods_limit_allocation_rules_to_drawn_arms(trial):
    record_arms(trial, START)
    assert query_trial(trial, list_allocation_rules)[0].startswith("The arms of 2 subjects were given elsewhere.")
