"""The dates of measurements in imports, exports and `tsna record`."""

import csv

import openpyxl
import pytest

from tests.follow_up.conftest import get_date
from tsna_sdk import TableError, tables


def read_dates(trial, subject="a"):
    """Return the exported dates of sbp, dbp and pain."""
    path = tables.export(trial, trial.path.with_name("data.csv"), overwrite=True)
    row = next(row for row in csv.DictReader(path.read_text("utf-8").splitlines()) if row["subject"] == subject)
    return [row[f"date_{name}"] for name in ("sbp", "dbp", "pain")]


def test_column_dates_each_value_of_its_row(trial, write_csv):
    tables.import_outcomes(
        trial, write_csv("id,seen,sbp,dbp\na,2025-04-01T23:30:00-08:00,120,80\nb,,130,\n"), date="seen"
    )
    assert [read_dates(trial, subject) for subject in "ab"] == [["2025-04-01", "2025-04-01", ""], ["", "", ""]]


def test_workbook_date_is_read(trial, tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["id", "seen", "sbp"], ["a", get_date(30), 120]):
        workbook.active.append(row)
    workbook.save(tmp_path / "visit.xlsx")
    tables.import_outcomes(trial, tmp_path / "visit.xlsx", date="seen")
    assert read_dates(trial)[0] == str(get_date(30))


def test_each_visit_takes_its_own_column(trial, write_csv):
    path = write_csv("id,first,second,sbp,dbp,pain\na,2025-03-10,2025-04-01,120,80,2\n")
    tables.import_outcomes(trial, path, date={"pain": "first", "sbp": "second"})
    assert read_dates(trial) == ["2025-04-01", "2025-04-01", "2025-03-10"]


def test_one_column_cannot_date_several_visits(trial, write_csv):
    with pytest.raises(TableError, match="several visits"):
        tables.import_outcomes(trial, write_csv("id,seen,sbp,pain\na,2025-04-01,120,2\n"), date="seen")


@pytest.mark.parametrize("text", ["01/04/2025", "2024-04-01", "45748"])
def test_row_with_invalid_date_is_a_problem(trial, write_csv, text):
    path = write_csv(f"id,seen,sbp\na,{text},120\nb,2025-04-01,130\n")
    intake = tables.import_outcomes(trial, path, date="seen", skip_problems=True)
    assert (intake.new, [problem.subject for problem in intake.problems]) == (1, ["a"])


def test_repeated_import_adds_dates_once(trial, write_csv):
    path = write_csv("id,seen,sbp\na,2025-04-01,120\n")
    for date in (None, "seen", "seen"):
        tables.import_outcomes(trial, path, date=date)
    assert [event.type for event in trial.history("a")[1:]] == ["outcome_recorded", "measurement_dated"]


def test_import_keeps_a_typed_date(trial, write_csv):
    trial.record("a", 120, date="2025-04-02")
    tables.import_outcomes(trial, write_csv("id,seen,sbp\na,2025-04-01,120\n"), date="seen")
    assert read_dates(trial)[0] == "2025-04-02"


def test_export_imports_unchanged(trial):
    trial.record("a", {"sbp": 120, "dbp": 80}, date="2025-04-01")
    intake = tables.import_outcomes(trial, tables.export(trial, trial.path.with_name("data.csv")))
    assert (intake.unchanged, intake.problems) == (2, [])


def test_command_records_a_visit(run_cli, trial):
    run_cli("record", "t.tsna", "a", "sbp=120", "dbp=80", "--date", "2025-04-01")
    assert read_dates(trial) == ["2025-04-01", "2025-04-01", ""]


def test_command_declares_due_days(run_cli):
    run_cli("new", "new.tsna", "--budget", "40", "--outcome", "sbp", "--due-days", "5-9")
    run_cli("allocate", "new.tsna", "a")
    assert "a: sbp, due " in run_cli("status", "new.tsna", "--due")[1]
