"""Which columns and rows are read: similar names, group prefixes, empty ids and nested review states."""

import polars as pl
import pytest

from tsna_sdk import TableError
from tsna_sdk.tables import import_outcomes, import_roster


@pytest.mark.parametrize(
    ("outcome", "heading"),
    [
        ("Q1_1", "Q11"),
        ("Q11", "Q1_1"),
        ("Q1_12", "Q11.2"),
        ("score1", "score2"),
        ("kg", "price.per.kg"),
        ("kg", "baseline.kg"),
    ],
)
@pytest.mark.parametrize("other_outcomes", [[], ["sold"]])
def test_outcome_is_not_read_from_other_question(enrolled, write_csv, outcome, heading, other_outcomes):
    with pytest.raises(TableError):
        import_outcomes(enrolled(outcome=[outcome, *other_outcomes]), write_csv(f"id,{heading} / 1,5"))


@pytest.mark.parametrize(
    ("outcome", "heading"),
    [
        ("Q1_1", "q1.1"),
        ("Q1_1", "Q 1 1"),
        ("Q1_1", "grid/Q1_1"),
        ("Q1", "Q_1"),
        ("kg", "harvest.kg"),
        ("kg", "data.harvest.KG"),
    ],
)
def test_outcome_is_read_from_respelled_heading(enrolled, write_csv, outcome, heading):
    trial = enrolled(outcome=[outcome, "sold"])
    import_outcomes(trial, write_csv(f"id,{heading},Q11 / 1,5,6"))
    assert trial.subject(1).outcome == 5


def test_two_groups_with_one_question_are_ambiguous(enrolled, write_csv):
    with pytest.raises(TableError, match="Several columns could hold kg"):
        import_outcomes(enrolled(outcome=["kg", "sold"]), write_csv("id,maize.kg,beans.kg / 1,5,6"))


@pytest.mark.parametrize("id_column", [None, "ExternalReference"])
def test_empty_id_column_is_named(create_trial, write_csv, id_column):
    with pytest.raises(TableError, match="'ExternalReference'"):
        import_roster(create_trial(), write_csv("ResponseId,ExternalReference,Q1 / R_a1,,3 / R_a2,,4"), id=id_column)


def test_import_passes_over_empty_id_column(enrolled, write_csv):
    path = write_csv("ExternalReference,code,outcome / ,a1,3 / ,a2,4")
    assert import_outcomes(enrolled(["a1", "a2"]), path).new == 2


def test_roster_of_rejected_rows_names_the_cause(create_trial, write_csv):
    with pytest.raises(TableError, match="all 2 of the roster's rows are rejected"):
        import_roster(create_trial(), write_csv("id,ReviewState / 1,rejected / 2,rejected"))


@pytest.mark.parametrize(
    ("column", "approved", "rejected"),
    [
        ("_validation_status", "{'uid': 'validation_status_approved'}", "{'uid': 'validation_status_not_approved'}"),
        ("_validation_status", "{}", '{"timestamp": 1, "label": "Not Approved"}'),
        ("_validation_status", "list()", 'list(uid = "validation_status_not_approved")'),
        ("_validation_status.label", "Approved", "Not Approved"),
        ("__system", '{"submitterName":"rejected","reviewState":null}', '{"edits":0,"reviewState":"rejected"}'),
    ],
)
def test_nested_rejection_is_left_out(enrolled, tmp_path, column, approved, rejected):
    pl.DataFrame({"id": [1, 2], "outcome": [5, 6], column: [approved, rejected]}).write_csv(tmp_path / "a.csv")
    trial = enrolled([1, 2])
    import_outcomes(trial, tmp_path / "a.csv")
    assert [subject.outcome for subject in trial.subjects()] == [5, None]


def test_nested_rejection_in_frame_is_not_allocated(create_trial):
    frame = pl.DataFrame({"id": ["a1", "a2"], "__system": [{"reviewState": None}, {"reviewState": "rejected"}]})
    assert [allocation.subject for allocation in import_roster(create_trial(), frame).allocations] == ["a1"]
