"""Importing one outcome: atomicity, dry runs, ambiguous values and repeated imports."""

import random

import pytest

from tests.tables.helpers import format_column, list_outcomes, list_recorded_outcomes
from tsna_sdk import InvalidInput, TableError
from tsna_sdk.tables import export, import_outcomes

INVALID_ROWS = {
    "9\t4": "No subject '9'",
    "\t4": "no id",
    "3\t6": "conflict",
    "1\t6": "correct=",
    "4\tlots": "not a number",
    "4\t-1": "minimum",
}


@pytest.fixture
def trial(enrolled):
    trial = enrolled(minimum=0)
    trial.record(1, 5)
    return trial


@pytest.mark.parametrize(("row", "message"), INVALID_ROWS.items())
def test_problem_prevents_whole_import(trial, write_csv, row, message):
    original_bytes = trial.path.read_bytes()
    intake = import_outcomes(trial, write_csv(f"id\toutcome\n2\t7\n3\t5\n{row}\n"))
    assert not intake.written
    assert trial.path.read_bytes() == original_bytes
    assert message in intake.problems[0].message
    assert 4 in intake.problems[0].rows


@pytest.mark.parametrize("row", INVALID_ROWS)
def test_skip_problems_records_valid_rows(trial, write_csv, row):
    assert import_outcomes(trial, write_csv(f"id\toutcome\n2\t7\n3\t5\n{row}\n"), skip_problems=True).written
    assert trial.subject(2).outcome == 7


def test_dry_run_counts_changes_and_writes_nothing(trial, write_csv):
    intake = import_outcomes(
        trial, write_csv(format_column(6, "", "-99.0", 7)), missing=[-99], correct="recount", dry_run=True
    )
    assert (intake.new, intake.corrected, intake.missing, intake.pending) == (1, 1, 1, 3)
    assert list_recorded_outcomes(trial) == [5]


def test_import_matches_its_dry_run(trial, write_csv):
    path = write_csv(format_column(6, "", "-99.0", 7))
    expected = import_outcomes(trial, path, missing=[-99], correct="recount", dry_run=True)
    assert import_outcomes(trial, path, missing="-99", correct="recount") == expected.model_copy(
        update={"written": True}
    )
    assert [subject.state[0] for subject in trial.subjects()] == list("opmopp")


def test_row_order_does_not_change_log(create_trial, write_csv):
    rows, logs = [f"{number},{number**2}" for number in range(1, 21)], []
    for seed in (1, 2):
        trial = create_trial()
        trial.allocate_roster(range(1, 21), extend_pilot=True)
        import_outcomes(trial, write_csv("\n".join(["id,y", *random.Random(seed).sample(rows, 20)])))
        logs.append([str(event) for event in trial.events()])
    assert logs[0] == logs[1]
    assert sum(list(trial.events())[-1].observed.values()) == 20


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1,250", "980"], {"decimal": "."}, [1250, 980]),
        (["1.250", "980"], {"decimal": ","}, [1250, 980]),
        (["1,250", "3,5", "3.5"], {"decimal": ","}, [1.25, 3.5, 3.5]),
        ([412, 380, -999], {"missing": [-999]}, [412, 380, None]),
        ([12, 30, 999], {"accept": [999]}, [12, 30, 999]),
        ([1500, -250, -999, -888], {"missing": [-999, -888]}, [1500, -250, None, None]),
        ([1, 4, 5, 99], {"missing": [99]}, [1, 4, 5, None]),
        ([-999], {"missing": [-999]}, [None]),
    ],
)
def test_ambiguous_value_requires_option(enrolled, write_csv, cells, options, expected):
    trial, path = enrolled(), write_csv(format_column(*cells))
    refused = import_outcomes(trial, path)
    assert not refused.written
    assert f"{next(iter(options))}=" in refused.problems[0].message
    assert import_outcomes(trial, path, **options).written
    assert list_recorded_outcomes(trial) == expected


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,250", "3,5"], [1.25, 3.5]),
        (["1,250", "3.5"], [1250, 3.5]),
        (["2.929", "3"], [2.929, 3]),
        ([85, 92, 99], None),
        ([400, 850, 999], None),
        ([99, 97], None),
    ],
)
def test_other_cells_resolve_ambiguous_value(enrolled, write_csv, cells, expected):
    trial = enrolled()
    assert import_outcomes(trial, write_csv(format_column(*cells))).written
    assert list_recorded_outcomes(trial) == (expected or cells)


@pytest.mark.parametrize(
    ("cells", "rows"),
    [
        ([999, 4500, *range(20, 60)], [2]),
        ([-999, -900, *range(20, 60)], [2]),
        ([-999.99, 999.9, *range(20, 60)], [2, 3]),
        ([310, "no", 450], [3]),
        (["1,250", "2,400", 980, "7,5"], [2, 3]),
        (["1,25,000", 3.5], []),
    ],
)
def test_ambiguous_cell_is_problem(create_trial, write_csv, cells, rows):
    trial = create_trial(50, method="balanced")
    trial.allocate_roster(range(50))
    intake = import_outcomes(
        trial, write_csv("id\ty / " + " / ".join(f"{index}\t{cell}" for index, cell in enumerate(cells)))
    )
    assert [problem.rows[0] for problem in intake.problems] == rows


def test_single_outlier_is_recorded_with_note(create_trial, write_csv):
    trial = create_trial()
    trial.allocate_roster(range(6))
    intake = import_outcomes(trial, write_csv("id,y / 0,700 / 1,95500 / 2,900 / 3,1500 / 4,800 / 5,1000"))
    assert intake.written
    assert "Check row 3, for '1': 95,500 is far outside" in intake.notes[-1]


def test_binary_coded_one_and_two_is_refused(enrolled, write_csv):
    with pytest.raises(TableError, match="yes=1, no=2"):
        import_outcomes(enrolled(binary=True), write_csv(format_column(1, 2, 1)), skip_problems=True)


def test_yes_and_no_options_recode_binary(enrolled, write_csv):
    trial = enrolled(binary=True)
    import_outcomes(trial, write_csv(format_column(1, 2, 1)), yes=2, no=1)
    assert list_recorded_outcomes(trial) == [0, 1, 0]


def test_yes_without_no_is_refused(enrolled, write_csv):
    with pytest.raises(InvalidInput, match="two different codes, got 2 and None"):
        import_outcomes(enrolled(binary=True), write_csv(format_column(1)), yes=2)


def test_unrelated_only_column_is_not_outcome(enrolled, write_csv):
    with pytest.raises(TableError, match="outcome="):
        import_outcomes(enrolled(binary=True, outcome="adopted"), write_csv("id,married / 1,1"))


def test_trial_export_is_read_from_its_outcome_column(create_trial, tmp_path):
    trial = create_trial(outcome="probability")
    trial.allocate()
    assert import_outcomes(trial, export(trial, tmp_path / "out.csv")).new == 0


READING_AND_MATH = "id,reading,math / 1,5,7"


def test_overridden_outcome_column_has_note(enrolled, write_csv):
    intake = import_outcomes(enrolled([1], outcome="reading"), write_csv(READING_AND_MATH), outcome="math")
    assert "'math' was read instead" in intake.other_notes[0]


def test_plain_import_has_only_column_note(enrolled, write_csv):
    intake = import_outcomes(enrolled([1], outcome="reading"), write_csv(READING_AND_MATH))
    assert intake.column_note == "Read ids from 'id' and outcomes from 'reading'."
    assert intake.other_notes == []


def test_conflict_in_overridden_column_does_not_suggest_correction(enrolled, write_csv):
    trial, path = enrolled([1], outcome="reading"), write_csv(READING_AND_MATH)
    import_outcomes(trial, path)
    (problem,) = import_outcomes(trial, path, outcome="math").problems
    assert "'math' was read instead" in problem.message
    assert "correct" not in problem.message


@pytest.fixture
def edited_trial(enrolled, write_csv):
    """Subjects a, b and c were imported and then changed manually."""
    trial = enrolled("abcd")
    import_outcomes(trial, write_csv("id,y / a,5 / b,6 / c,-99"), missing=[-99])
    trial.mark_missing("a", reason="fabricated")
    trial.correct("b", 7, reason="checked the form")
    trial.record("c", 8)
    return trial


@pytest.mark.parametrize("correct", [None, "second pass"])
def test_cumulative_export_keeps_manual_changes(edited_trial, write_csv, correct):
    intake = import_outcomes(edited_trial, write_csv("id,y / a,5 / b,6 / c,-99 / d,9"), missing=[-99], correct=correct)
    assert (intake.new, intake.unchanged) == (1, 3)
    assert list_outcomes(edited_trial) == [None, 7, 8, 9]


def test_new_value_for_retracted_outcome_is_problem(edited_trial, write_csv):
    assert "retracted" in import_outcomes(edited_trial, write_csv("id,y / a,4")).problems[0].message


@pytest.fixture(params=["", "-99"])
def trial_with_manual_missing(request, enrolled, write_csv):
    trial = enrolled([1, 2])
    import_outcomes(trial, write_csv(f"id,y / 1,{request.param}"), missing=[-99])
    trial.mark_missing(1, reason="withdrew consent")
    return trial


def test_import_keeps_manual_missing(trial_with_manual_missing, write_csv):
    intake = import_outcomes(trial_with_manual_missing, write_csv("id,y / 1,5 / 2,6"))
    assert intake.new == 1
    assert trial_with_manual_missing.subject(1).state == "missing"
    assert "manually marked missing: 1." in intake.notes[-1]


def test_correct_overrides_manual_missing(trial_with_manual_missing, write_csv):
    assert import_outcomes(trial_with_manual_missing, write_csv("id,y / 1,5"), correct="consented after all").new == 1
    assert trial_with_manual_missing.verify()


def test_late_outcome_replaces_missing_code_after_finish(enrolled, write_csv):
    trial = enrolled([1, 2])
    import_outcomes(trial, write_csv("id,y / 1,-99"), missing=[-99])
    trial.finish(reason="over")
    assert import_outcomes(trial, write_csv("id,y / 1,5 / 2,6")).new == 2
