"""Stata files written by an export and by a roster's `out`."""

import pyreadstat
import pytest

from tsna_sdk import FileError
from tsna_sdk.tables import export, import_outcomes, import_roster

OUTCOME_NAMES = [
    ["доход", "долг"],
    ["产量", "收入"],
    ["दिन", "दान"],
    ["دخل الأسرة", "الدين"],
    ["2nd harvest", "long"],
    ["kg (a)", "kg_a"],
    ["récolte", "größe"],
    ["урожай кукурузы на основном участке весной", "урожай кукурузы на основном участке осенью"],
    ["arm", "state (%)"],
]


def read_dta(path):
    return pyreadstat.read_dta(path, output_format="dict")


@pytest.mark.parametrize("fields", [{}, {"strata": ["a", "b"], "clustered": True, "treatment": ["x", "y"]}])
def test_export_without_subjects_has_no_rows(create_trial, tmp_path, fields):
    assert read_dta(export(create_trial(**fields), tmp_path / "data.dta"))[0]["subject"] == []


@pytest.mark.parametrize("names", OUTCOME_NAMES[:3])
def test_export_keeps_non_latin_names(enrolled, tmp_path, names):
    path = export(enrolled(outcome=["yield", *names]), tmp_path / "data.dta")
    assert read_dta(path)[1].column_names[-2:] == names


@pytest.mark.parametrize("names", OUTCOME_NAMES)
def test_exported_outcomes_are_found_on_import(enrolled, tmp_path, names):
    trial = enrolled([1], outcome=["yield", *names])
    trial.record(1, dict(zip(["yield", *names], (4, 5, 6), strict=True)))
    assert import_outcomes(trial, export(trial, tmp_path / "data.dta")).unchanged == 3


def test_roster_writes_arms_to_stata(create_trial, write_csv, tmp_path):
    result = import_roster(create_trial(), write_csv("id / 1 / 2"), out=tmp_path / "arms.dta")
    assert read_dta(tmp_path / "arms.dta")[0]["arm"] == [allocation.arm for allocation in result.allocations]


def test_roster_keeps_columns_in_stata(create_trial, write_csv, tmp_path):
    import_roster(
        create_trial(), write_csv("id,time,село,time / 1,morning,Ош,late"), out=tmp_path / "arms.dta", keep=True
    )
    data, _ = read_dta(tmp_path / "arms.dta")
    assert [data[name] for name in ("time", "село", "time_2")] == [["morning"], ["Ош"], ["late"]]


def test_missing_backend_is_reported_before_allocation(create_trial, write_csv, tmp_path, monkeypatch):
    monkeypatch.setattr("tsna_sdk.tables.output.stata.find_spec", lambda name: None)
    with pytest.raises(FileError, match="stata extra"):
        import_roster(trial := create_trial(), write_csv("id / 1"), out=tmp_path / "arms.dta")
    assert list(trial.subjects()) == []
