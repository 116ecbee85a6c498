"""The review states, counters and checkboxes in each survey tool's exports."""

import zipfile

import pytest

from tests.helpers import enroll
from tests.tables.helpers import list_outcomes
from tsna_sdk import TableError
from tsna_sdk.tables import import_outcomes, import_roster


@pytest.mark.parametrize(
    ("column", "kept", "rejected"),
    [
        ("__system.reviewState", "hasIssues", "rejected"),
        ("system_review_state", "", "rejected"),
        ("_validation_status/uid", "validation_status_approved", "validation_status_not_approved"),
        ("_submission__validation_status", "On Hold", "Not Approved"),
        ("interview__status", "ApprovedBySupervisor", "RejectedByHeadquarters"),
    ],
)
def test_rejected_submission_is_skipped(enrolled, write_csv, column, kept, rejected):
    trial = enrolled([1, 2])
    import_outcomes(trial, write_csv(f"id,outcome,{column} / 1,5,{kept} / 2,6,{rejected}"))
    assert list_outcomes(trial) == [5, None]


def test_survey_solutions_roster_uses_interview_status(enrolled, tmp_path):
    with zipfile.ZipFile(tmp_path / "x.zip", "w") as archive:
        archive.writestr("plots.tab", "interview__key\tplot_id\tkg\tcrop\tarea\n1-1\tA1\t5\t1\t1\n1-2\tA2\t6\t1\t1\n")
        archive.writestr("interview__diagnostics.tab", "interview__key\tinterview__status\tx\n1-1\t120\t1\n")
        archive.writestr("main.tab", "interview__key\tinterview__status\n1-1\t120\n1-2\t65\n")
    trial = enrolled(["A1", "A2"])
    assert import_outcomes(trial, tmp_path / "x.zip", outcome="kg").written
    assert list_outcomes(trial) == [5, None]


def test_repeat_group_without_submissions_has_note(enrolled, write_csv):
    intake = import_outcomes(enrolled([1]), write_csv("id,outcome,PARENT_KEY,KEY / 1,5,uuid:a,uuid:a/x[1]"))
    assert "rejected ones cannot be left out" in intake.other_notes[0]


def test_rejection_after_import_is_problem(enrolled, write_csv):
    trial = enrolled()
    import_outcomes(trial, write_csv("id,outcome,ReviewState\n1,5,\n"))
    assert (
        "now rejected"
        in import_outcomes(trial, write_csv("id,outcome,ReviewState\n1,5,rejected\n")).problems[0].message
    )


def test_rejection_after_import_and_note_is_problem(enrolled, write_csv):
    trial = enrolled([1])
    import_outcomes(trial, write_csv("id,outcome,ReviewState / 1,5,"))
    trial.add_note("visited twice", subject=1)
    assert (
        "now rejected" in import_outcomes(trial, write_csv("id,outcome,ReviewState / 1,5,rejected")).problems[0].message
    )


@pytest.mark.parametrize(
    ("binary", "first", "second", "other"),
    [(True, "yes", "9", "no"), (True, "no", "7", "yes"), (False, "1,250", "9", "2,5")],
)
def test_rejected_cell_is_parsed_as_at_import(create_trial, write_csv, binary, first, second, other):
    trial, template = create_trial(binary=binary), "id;outcome;ReviewState / 1;{0};{3} / 2;{1};{3} / 3;{2};"
    enroll(trial, 3, None)
    import_outcomes(trial, write_csv(template.format(first, "", other, "")))
    intake = import_outcomes(trial, write_csv(template.format(first, second, other, "rejected")), missing=[9])
    assert [(problem.subject, "now rejected" in problem.message) for problem in intake.problems] == [("1", True)]


COUNTER_HEADERS = [
    "ID,Start time,Completion time,Code,outcome",
    "Response ID,Date submitted,Last page,Code,outcome",
    "id. Response ID,submitdate. Date submitted,lastpage. Last page,Code,outcome",
    "ID,Heure de début,Heure de fin,Code,outcome",
    "Respondent ID,Collector ID,Start Date,Code,outcome",
]


@pytest.fixture(params=COUNTER_HEADERS)
def table_with_counter(request, write_csv):
    return write_csv(f"{request.param} / 1,a,b,2,20 / 2,a,b,1,10")


def test_response_counter_is_not_inferred_as_id(enrolled, table_with_counter):
    with pytest.raises(TableError, match=r"'Code'.*response counter"):
        import_outcomes(enrolled([1, 2]), table_with_counter)


def test_id_option_selects_column_beside_counter(enrolled, table_with_counter):
    trial = enrolled([1, 2])
    import_outcomes(trial, table_with_counter, id="Code")
    assert list_outcomes(trial) == [10, 20]


@pytest.mark.parametrize(
    ("text", "column", "expected"),
    [
        (
            "Record ID,Age,Complete?,Uses (choice=Net),Uses (choice=Spray),Notes,Complete? / 1,30,Complete,Unchecked,"
            "Unchecked,,Complete / 2,31,Complete,Unchecked,Unchecked,,Incomplete / 3,32,Complete,Unchecked,Checked,,"
            "Incomplete / 4,33,Complete,Unchecked,Unchecked,seen,Incomplete",
            "Uses (choice=Net)",
            [0, None, 0, 0],
        ),
        (
            "record_id,age,uses___1,total,fu_complete / 1,30,0,0,2 / 2,31,0,0,0 / 3,32,0,4,0 / 4,33,1,0,0",
            "uses___1",
            [0, None, 0, 1],
        ),
        (
            "record_id,exit_timestamp,q,uses___1,exit_complete / 1,[not completed],5,0,0 / 2,,,0, / 3,,,1,0 / 4,,,0,1",
            "uses___1",
            [None, None, 1, 0],
        ),
    ],
)
def test_checkbox_on_unfilled_form_stays_pending(enrolled, write_csv, text, column, expected):
    trial = enrolled(range(1, 5), binary=True)
    assert import_outcomes(trial, write_csv(text), outcome=column).written
    assert list_outcomes(trial) == expected


def test_old_qualtrics_headings_match_by_label(create_trial, write_csv):
    path = write_csv("V1,V2,V7,Q1 / ResponseID,ResponseSet,Status,Status / R_a1,Default,0,1 / R_b2,Default,1,3")
    assert [allocation.subject for allocation in import_roster(create_trial(), path, id="ResponseID").allocations] == [
        "R_a1"
    ]


@pytest.mark.parametrize(
    "text",
    [
        "id,response_type,y / H1,1,5 / H2,2,6",
        "id,distribution_channel,status,y / H1,shop,1,5 / H2,shop,2,6",
        "id,id_doc,y / H1,National ID,5 / H2,Voter ID,6",
        "id,visit,y / H1,Start date,5 / H2,x,6",
    ],
)
def test_user_columns_are_not_tool_metadata(enrolled, write_csv, text):
    trial = enrolled(["H1", "H2"])
    assert import_outcomes(trial, write_csv(text), id="id", outcome="y").new == 2


def test_kobo_numbered_questions_are_inferred(enrolled, write_csv):
    trial = enrolled(["H1"], outcome="income")
    import_outcomes(trial, write_csv("_1_Household_ID,_2_Income,_id,_uuid,_index,__version__ / H1,5,77,u1,1,v1"))
    assert list_outcomes(trial) == [5]
