"""The `average` option, which records the mean of each subject's members."""

import random

import pytest
from pytest import approx

from tests.tables.helpers import list_outcomes, list_recorded_outcomes
from tsna_sdk import TableError
from tsna_sdk.report import write_report
from tsna_sdk.tables import import_outcomes

MEMBER_VALUES = "id,outcome\n1,2\n2,5\n1,3\n1,-99\n1,\n3,-99\n3,-99\n1,7\n"
HOUSEHOLDS = "village,hh_id,outcome / Kolda,1,1 / Kolda,2,4 / Kolda,2,7"
PEOPLE = "village,hh_id,person_id,outcome / Kolda,1,1,1 / Kolda,1,2,4 / Kolda,2,1,7 / Kolda,2,1,7"
REPEATED_SUBMISSION = "hh_id,village,outcome,_uuid / 1,Kolda,1,u1 / 2,Kolda,4,u2 / 2,Kolda,4,u2"


@pytest.fixture
def trial(enrolled):
    return enrolled(["Kolda"])


@pytest.fixture
def import_mean(trial, write_csv):
    return lambda text, **options: import_outcomes(trial, write_csv(text), id="village", average=True, **options)


def test_conflicting_rows_suggest_average(enrolled, write_csv):
    assert "average=True" in import_outcomes(enrolled(), write_csv(MEMBER_VALUES), missing=[-99]).problems[0].message


def test_mean_omits_blank_and_missing_members(enrolled, write_csv):
    trial = enrolled()
    import_outcomes(trial, write_csv(MEMBER_VALUES), missing=[-99], average=True)
    assert list_recorded_outcomes(trial) == approx([4, 5, None])
    assert "mean of 3 rows" in str(trial.history(1)[-1])


def test_member_with_two_rows_counts_once(trial, import_mean):
    intake = import_mean(
        "village,district_id,hh_id,outcome,_uuid / Kolda,7,1,1,a / Kolda,7,2,4,b / Kolda,7,2,4,c / Kolda,7,1,,d"
    )
    assert list_outcomes(trial) == [2.5]
    assert "Counted rows 3, 4 once" in "".join(intake.notes)


def test_member_with_two_values_prevents_mean(trial, import_mean):
    (problem,) = import_mean(HOUSEHOLDS, skip_problems=True).problems
    assert problem.rows == (3, 4)
    assert "if 'hh_id' does not identify members, use member=['none']" in problem.message
    assert list_outcomes(trial) == [None]


def test_member_none_counts_each_row(trial, import_mean):
    import_mean(HOUSEHOLDS, member="none")
    assert list_outcomes(trial) == [4]


def test_row_with_blank_member_is_separate_member(trial, import_mean):
    import_mean("village,hh,outcome / Kolda,1,1 / Kolda,,4 / Kolda,,7", member="hh")
    assert list_outcomes(trial) == [4]


def test_error_cell_in_member_column_is_problem(import_mean):
    problems = import_mean("village,hh,outcome / Kolda,#REF!,4 / Kolda,#REF!,4 / Kolda,3,1", member="hh").problems
    assert [problem.rows for problem in problems] == [(2,), (3,)]


def test_error_cell_in_member_column_prevents_partial_mean(trial, import_mean):
    import_mean("village,hh,outcome / Kolda,#REF!,4 / Kolda,3,1", member="hh", skip_problems=True)
    assert list_outcomes(trial) == [None]


def test_absent_member_column_has_note(import_mean):
    assert "counts twice" in " ".join(import_mean("village,outcome / Kolda,1 / Kolda,4").notes)


@pytest.mark.parametrize("text", [PEOPLE, "village,hh_id,line,outcome / Kolda,1,1,1 / Kolda,1,2,1 / Kolda,2,1,0"])
def test_ambiguous_member_column_is_refused(import_mean, text):
    with pytest.raises(TableError, match="may be one member or two"):
        import_mean(text)


@pytest.mark.parametrize("member", [["hh_id", "person_id"], ["village", "hh_id", "person_id"]])
def test_several_columns_identify_member(trial, import_mean, member):
    import_mean(PEOPLE, member=member)
    assert list_outcomes(trial) == [4]


def test_member_id_column_is_not_inferred_as_subject_id(trial, write_csv):
    with pytest.raises(TableError, match=r"id=\.\.\.: 'hh_id', 'village'"):
        import_outcomes(trial, write_csv(REPEATED_SUBMISSION), average=True)


def test_repeated_submission_is_skipped(trial, import_mean):
    import_mean(REPEATED_SUBMISSION)
    assert list_outcomes(trial) == [2.5]


def test_mean_of_rejected_submissions_is_problem(import_mean):
    text = "village,hh_id,outcome,ReviewState / Kolda,1,1,{0} / Kolda,2,4,{0}"
    import_mean(text.format(""))
    (problem,) = import_mean(text.format("rejected")).problems
    assert "'Kolda' was imported from a submission that is now rejected" in problem.message


@pytest.mark.parametrize("seed", range(3))
def test_average_equals_clustered_trial_mean(enrolled, write_csv, seed):
    generator, ids = random.Random(seed), ["v1", "v2", "v3"]
    rows = [f"{village},h{member},{generator.randrange(20, 60)}" for village in ids for member in range(4)]
    rows += generator.sample(rows, 3)
    path = write_csv(" / ".join(["village,hh,outcome", *generator.sample(rows, len(rows))]))
    averaged, clustered = enrolled(ids), enrolled(ids, clustered=True)
    assert import_outcomes(averaged, path, id="village", member="hh", average=True).new == 3
    import_outcomes(clustered, path, id="village", member="hh")
    assert list_outcomes(averaged) == approx(list_outcomes(clustered))


def test_attrition_is_reported_by_arm(enrolled, write_csv, tmp_path):
    trial = enrolled(range(1, 9), budget=8)
    rows = [
        f"{cluster.subject},{member},{['', -99][member] if member < 2 and cluster.arm == 'control' else member}"
        for cluster in trial.subjects()
        for member in range(7)
    ]
    intake = import_outcomes(trial, write_csv(" / ".join(["id,member,outcome", *rows])), average=True, missing=[-99])
    assert intake.other_notes == [
        "treatment: 0 of the file's 28 members had no outcome (0.0%), in 4 clusters.",
        "control: 8 of the file's 28 members had no outcome (28.6%), in 4 clusters.",
    ]
    assert "<td>28.6%</td>" in write_report(trial, tmp_path / "r.html").read_text(encoding="utf-8")
