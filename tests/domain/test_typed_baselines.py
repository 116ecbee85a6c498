"""Declared categories and limits, crossed strata, members' own baselines, and baselines that arrive late."""

import csv

import pytest

from tsna_sdk import Candidate, Covariate, InvalidInput, OutcomeConflict, SubjectOut, TableError, UnknownSubject, tables

COVARIATES = [Covariate("sex", categories=["f", "m"]), Covariate("age", minimum=18, maximum=90)]
CLASSES = "class,pupil,sex,grade / c1,p1,f,3 / c1,p2,m,3 / c1,p3,f,3 / c1,p4,,3 / c2,p5,m,4"


def export_rows(trial):
    path = trial.path.with_suffix(".csv")
    tables.export(trial, path, overwrite=True)
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def export_by_member(trial, column):
    return {row["member"]: row[column] for row in export_rows(trial)}


@pytest.fixture
def trial(create_trial):
    trial = create_trial(baseline=COVARIATES)
    trial.allocate("a")
    return trial


@pytest.mark.parametrize(("name", "value", "message"), [("sex", "female", "one of: f, m"), ("age", 9, "minimum")])
@pytest.mark.parametrize(
    "write",
    [
        lambda trial, values: trial.allocate("b", baseline=values),
        lambda trial, values: trial.allocate_roster([Candidate("b", baseline=values)]),
        lambda trial, values: trial.record_allocations({Candidate("b", baseline=values): "control"}, reason="lottery"),
        lambda trial, values: trial.amend("a", baseline=values, reason="late"),
        lambda trial, values: trial.record_baselines({"a": values}, reason="late"),
        lambda trial, values: trial.read_baselines({name: str(value) for name, value in values.items()}),
    ],
)
def test_sdk_rejects_value_outside_declaration(trial, write, name, value, message):
    with pytest.raises(InvalidInput, match=message):
        write(trial, {name: value})


@pytest.mark.parametrize(("row", "message"), [("female,30", "one of: f, m"), ("f,9", "minimum"), ("f,old", "'old'")])
def test_roster_rejects_value_outside_declaration(trial, write_csv, row, message):
    with pytest.raises(TableError, match=message):
        tables.import_roster(trial, write_csv(f"id,sex,age / b,{row}"))


def test_category_takes_declared_spelling(trial):
    assert trial.subject(trial.allocate("b", baseline={"sex": " F"}).subject).baseline == {"sex": "f"}


@pytest.mark.parametrize(("categories", "cell", "expected"), [([1, 2], "02", "2"), (["none", "NA"], "NA", "NA")])
def test_roster_reads_declared_category_that_resembles_number_or_blank(
    create_trial, write_csv, categories, cell, expected
):
    trial = create_trial(baseline=Covariate("group", categories=categories))
    tables.import_roster(trial, write_csv(f"id,group / a,{cell}"))
    assert trial.subject("a").baseline == {"group": expected}


def test_roster_questions_undeclared_synonym(create_trial, write_csv):
    with pytest.raises(TableError, match="'female' would be a new category of sex, beside 'f'"):
        tables.import_roster(create_trial(baseline="sex"), write_csv("id,sex / a,f / b,f / c,m / d,female"))


def test_typed_entry_questions_undeclared_synonym(create_trial):
    trial = create_trial(baseline="sex")
    trial.allocate(baseline={"sex": "f"})
    assert "beside 'f'" in trial.read_baselines({"sex": "Female"}).doubts["sex"]


# Crossed strata


@pytest.fixture
def crossed_trial(create_trial):
    return create_trial(strata={"district": ["01", "02"], "sex": ["f", "m"]})


@pytest.mark.parametrize("stratum", ["02/f", "F/2", "sex=f/district=2", (2, "f"), {"sex": "f", "district": 2}])
def test_crossed_stratum_is_given_by_levels(crossed_trial, stratum):
    assert crossed_trial.subject(crossed_trial.allocate(stratum=stratum).subject).stratum == "02/f"


@pytest.mark.parametrize("stratum", ["f", "f/m", "03/f", {"sex": "f"}])
def test_incomplete_crossed_stratum_is_rejected(crossed_trial, stratum):
    with pytest.raises(InvalidInput, match="is not a stratum"):
        crossed_trial.allocate(stratum=stratum)


def test_roster_finds_columns_of_stratum_factors(crossed_trial, write_csv):
    tables.import_roster(crossed_trial, write_csv("id,sex,district / a,m,1"))
    assert crossed_trial.subject("a").stratum == "01/m"


# Members


@pytest.fixture
def classes(create_trial, write_csv):
    trial = create_trial(clustered=True, baseline=["sex", "grade"])
    tables.import_roster(trial, write_csv(CLASSES), id="class", member="pupil")
    return trial


def test_export_has_members_own_baselines(classes):
    assert export_by_member(classes, "baseline_sex") == {"p1": "f", "p2": "m", "p3": "f", "p4": "", "p5": "m"}


def test_members_share_cluster_level_baseline(classes):
    assert sorted(export_by_member(classes, "baseline_grade").values()) == ["3.0"] * 4 + ["4.0"]


def test_repeated_roster_writes_nothing(classes, write_csv):
    sequence = classes.status().sequence
    tables.import_roster(classes, write_csv(CLASSES), id="class", member="pupil")
    assert classes.status().sequence == sequence


def test_repeated_roster_rejects_changed_member_baseline(classes, write_csv):
    with pytest.raises(InvalidInput, match="already has the baseline sex m, not f"):
        tables.import_roster(classes, write_csv(CLASSES.replace("p2,m", "p2,f")), id="class", member="pupil")


def test_repeated_roster_keeps_corrected_member_baseline(classes, write_csv):
    classes.record_baselines({("c1", "p2"): {"sex": "f"}}, reason="typo", correct=True)
    tables.import_roster(classes, write_csv(CLASSES), id="class", member="pupil")
    assert export_by_member(classes, "baseline_sex")["p2"] == "f"


def test_amend_rejects_baseline_that_members_hold(classes):
    with pytest.raises(InvalidInput, match="members' own"):
        classes.amend("c1", baseline={"sex": "m"}, reason="typo")


def test_per_member_baseline_is_rejected_for_cluster(create_trial):
    trial = create_trial(clustered=True, baseline=Covariate("age", per_member=True))
    with pytest.raises(InvalidInput, match="per member"):
        trial.allocate("v", baseline=30)


@pytest.fixture
def village(create_trial):
    trial = create_trial(clustered=True, baseline="income")
    trial.allocate("v", members={"a": 1_000, "b": 987_654.25})
    return trial


def test_cluster_baseline_is_members_mean(village):
    assert village.subject("v").baseline == 494_327.125


def test_member_withdrawal_leaves_others_mean(village):
    assert village.withdraw("v", member="b", reason="left", keep_data=False).baseline == 1_000


@pytest.mark.parametrize("text", [b"987654", b"494327"], ids=["value", "mean"])
def test_member_withdrawal_erases_baseline_from_file(village, text):
    village.withdraw("v", member="b", reason="left", keep_data=False)
    assert village.verify()
    assert text not in village.path.read_bytes()


# Late baselines


def test_record_baselines_fills_blanks(trial):
    trial.record_baselines({"a": {"age": 30}}, reason="late")
    trial.record_baselines({"a": {"age": 30, "sex": "m"}}, reason="late")
    assert trial.subject("a").baseline == {"sex": "m", "age": 30}


def test_record_baselines_rejects_other_value(trial):
    trial.record_baselines({"a": {"age": 30}}, reason="late")
    with pytest.raises(OutcomeConflict, match="30, not 31"):
        trial.record_baselines({"a": {"age": 31}}, reason="late")


def test_record_baselines_writes_nothing_if_one_id_is_unknown(trial):
    with pytest.raises(UnknownSubject):
        trial.record_baselines({"a": {"age": 30}, "z": {"age": 30}}, reason="late")
    assert trial.subject("a").baseline is None


def test_record_baselines_rejects_withdrawn_subject(trial):
    trial.withdraw("a", reason="left", keep_data=True)
    with pytest.raises(SubjectOut):
        trial.record_baselines({"a": {"age": 30}}, reason="late")


def test_import_baselines_reports_every_bad_row(trial, write_csv):
    trial.allocate("b")
    intake = tables.import_baselines(trial, write_csv("id,age / a,30 / b,9 / z,40"))
    assert [problem.rows for problem in intake.problems] == [(3,), (4,)]
    assert trial.subject("a").baseline is None


def test_import_baselines_corrects_one_member(classes, write_csv):
    tables.import_baselines(classes, write_csv("class,pupil,sex / c1,p2,f"), member="pupil", correct="typo")
    assert export_by_member(classes, "baseline_sex") == {"p1": "f", "p2": "f", "p3": "f", "p4": "", "p5": "m"}


def test_import_baselines_of_roster_changes_nothing(classes, write_csv):
    intake = tables.import_baselines(classes, write_csv(CLASSES), member="pupil")
    assert (intake.new, intake.unchanged) == (0, 9)
