"""Importing a table with several outcomes."""

import pytest

from tests.tables.helpers import list_observations
from tsna_sdk import InvalidInput, Outcome, TableError
from tsna_sdk.tables import import_outcomes

SCORES = "id,score,math,passed / p1,7,8,2 / p2,5,6,1"
PARTIAL = "ID;Math;Passed;notes / p1;41,5;yes;x / p2;-99;; / p3;;no;"


@pytest.fixture
def school(create_trial):
    trial = create_trial(outcome=["reading", "math", Outcome("passed", binary=True)])
    trial.allocate_roster(["p1", "p2", "p3"])
    return trial


def test_import_records_each_outcome_with_column(school, write_csv):
    intake = import_outcomes(school, write_csv(PARTIAL), missing=[-99])
    assert (intake.new, intake.missing, intake.pending) == (3, 1, 3)
    assert "No column was read for reading." in intake.notes
    assert list_observations(school, "p1") == ["pending", 41.5, 1]
    assert list_observations(school, "p2") == ["pending", "missing", "pending"]


def test_import_is_idempotent(school, write_csv):
    import_outcomes(school, write_csv(PARTIAL), missing=[-99])
    assert import_outcomes(school, write_csv(PARTIAL), missing=[-99]).unchanged == 4


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"outcome": "math"}, ["pending", 8, "pending"]),
        ({"outcome": {"reading": "score", "passed": None}}, [7, 8, "pending"]),
        ({"yes": 1, "no": 2}, ["pending", 8, 0]),
    ],
)
def test_options_select_and_recode_outcomes(school, write_csv, options, expected):
    import_outcomes(school, write_csv(SCORES), **options)
    assert list_observations(school, "p1") == expected


def test_column_without_outcome_name_is_refused(school, write_csv):
    with pytest.raises(InvalidInput, match="which one 'score' holds"):
        import_outcomes(school, write_csv(SCORES), outcome="score")


def test_column_for_two_outcomes_is_refused(school, write_csv):
    with pytest.raises(TableError, match="Two outcomes"):
        import_outcomes(school, write_csv(SCORES), outcome={"reading": "score", "math": "score"})


def test_table_without_outcome_column_is_refused(school, write_csv):
    with pytest.raises(TableError, match="No column is named like an outcome"):
        import_outcomes(school, write_csv("id,score / p1,7"))


def test_problem_prevents_all_outcomes_and_is_reported_once(school, write_csv):
    intake = import_outcomes(school, write_csv("id,reading,math / p1,7,lots / p9,1,2"))
    assert not intake.written
    assert list_observations(school, "p1") == ["pending"] * 3
    assert [str(problem)[:24] for problem in intake.problems] == [
        "Row 2: 'p1' (math): 'lot",
        "Row 3: No subject 'p9' h",
    ]


def test_second_import_keeps_corrected_secondary_outcome(school, write_csv):
    path = write_csv("id,reading,math / p1,7,80")
    import_outcomes(school, path)
    school.correct("p1", 8, outcome="math", reason="typo")
    assert import_outcomes(school, path).unchanged == 2
    assert list_observations(school, "p1")[:2] == [7, 8]


def test_number_among_yes_and_no_is_only_problem(school, write_csv):
    intake = import_outcomes(school, write_csv("id,passed / p1,yes / p2,no / p3,11"))
    assert [problem.subject for problem in intake.problems] == ["p3"]
