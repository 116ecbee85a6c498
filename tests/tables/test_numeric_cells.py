"""Percent-formatted cells, and numbers with more digits than their type holds."""

import polars as pl
import pytest

from tests.helpers import DATA
from tests.tables.helpers import format_column, list_outcomes
from tests.tables.workbooks import write_workbook, write_xlsx_with_rows
from tsna_sdk import TableError
from tsna_sdk.tables import import_outcomes, import_roster


def get_problem_rows(intake):
    return [row for problem in intake.problems for row in problem.rows]


@pytest.fixture(params=["xlsx", "ods"])
def write_column(request, tmp_path):
    def write_values(values):
        return write_workbook(tmp_path / f"data.{request.param}", [["id", "outcome"], *enumerate(values, 1)])

    return write_values


@pytest.mark.parametrize(
    ("values", "expected_rows"),
    [([45, "55%", 60], [3]), (["45%", "55%", 60], [4]), (["45%", "55%", 1], [4]), ([0.5, "55%", 60], [3])],
)
def test_mixed_scales_are_problems(enrolled, write_column, values, expected_rows):
    assert get_problem_rows(import_outcomes(enrolled([1, 2, 3]), write_column(values))) == expected_rows


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["45%", "55%", "120%"], [0.45, 0.55, 1.2]),
        ([0.45, "55%", 1], [0.45, 0.55, 1]),
        ([0, "55%", "99%"], [0, 0.55, 0.99]),
        ([45, "0%", 60], [45, 0, 60]),
        (["45%", "55%", -99], [0.45, 0.55, None]),
        (["45%", "55%", "-99%"], [0.45, 0.55, None]),
    ],
)
def test_unambiguous_percentages_are_fractions(enrolled, write_column, values, expected):
    import_outcomes(trial := enrolled([1, 2, 3]), write_column(values), missing=[-99])
    assert list_outcomes(trial) == expected


def test_undeclared_code_in_percent_format_is_problem(enrolled, write_column):
    assert get_problem_rows(import_outcomes(enrolled([1, 2, 3]), write_column(["45%", "-99%", "60%"]))) == [3]


def test_mixed_scales_in_baseline_are_rejected(create_trial, write_column):
    with pytest.raises(TableError, match=r"Row 3.*55% is stored as 0.55"):
        import_roster(create_trial(baseline="outcome"), write_column([45, "55%", 60]))


def test_mixed_scales_in_xls_are_problems(enrolled):
    assert get_problem_rows(import_outcomes(enrolled([1, 2, 3]), DATA / "percentages.xls", outcome="mixed")) == [3]


@pytest.mark.parametrize(("column", "expected"), [("uniform", [0.45, 0.55, 0.6]), ("literal", [45, 55, 60])])
def test_uniform_xls_column_is_read(enrolled, column, expected):
    import_outcomes(trial := enrolled([1, 2, 3]), DATA / "percentages.xls", outcome=column)
    assert list_outcomes(trial) == expected


def test_stata_float_ids_are_rejected(create_trial):
    with pytest.raises(TableError, match="304050592 may have been rounded"):
        import_roster(create_trial(), DATA / "float32_ids.dta")


@pytest.mark.parametrize(("value", "dtype"), [(2**24 + 1, pl.Float32), (2**53 + 1, pl.Float64)])
def test_rounded_frame_ids_are_rejected(create_trial, value, dtype):
    with pytest.raises(TableError, match="rounded"):
        import_roster(create_trial(), pl.DataFrame({"id": pl.Series([value]).cast(dtype)}))


def test_largest_exact_float32_id_is_allocated(create_trial):
    result = import_roster(create_trial(), pl.DataFrame({"id": pl.Series([2**24 - 1], dtype=pl.Float32)}))
    assert result.allocations[0].subject == "16777215"


def test_rounded_id_does_not_match_another_subject(enrolled):
    frame = pl.DataFrame({"id": pl.Series([304050593]).cast(pl.Float32), "outcome": [5]})
    assert "rounded" in import_outcomes(enrolled([304050592, 304050593]), frame).problems[0].message


def test_rounded_member_id_is_rejected(create_trial):
    frame = pl.DataFrame({"cluster": ["a"], "member": pl.Series([304050593]).cast(pl.Float32)})
    with pytest.raises(TableError, match="rounded"):
        import_roster(create_trial(clustered=True), frame, member="member")


def test_large_float32_outcome_is_recorded(enrolled):
    import_outcomes(trial := enrolled([1]), pl.DataFrame({"id": [1], "outcome": pl.Series([2.5e7], dtype=pl.Float32)}))
    assert list_outcomes(trial) == [25_000_000]


def test_sixteen_digit_workbook_id_is_rejected(create_trial, tmp_path):
    with pytest.raises(TableError, match="rounded"):
        import_roster(create_trial(), write_workbook(tmp_path / "data.xlsx", [["id"], [1199880012345670]]))


def test_huge_integer_in_text_is_problem(enrolled, write_csv):
    assert "too large" in import_outcomes(enrolled(), write_csv(f"id,outcome / 1,{'9' * 5_000}")).problems[0].message


def test_huge_integer_in_xlsx_is_problem(enrolled, tmp_path):
    path = write_xlsx_with_rows(tmp_path / "data.xlsx", f"<row><c><v>1</v></c><c><v>{'9' * 400}</v></c></row>")
    assert "too large" in import_outcomes(enrolled(), path).problems[0].message


@pytest.mark.parametrize(("stored_value", "expected_rows"), [(45, [2]), (0.45, []), (1.2, [])])
def test_percentage_is_compared_with_stored_values(enrolled, write_column, stored_value, expected_rows):
    (trial := enrolled([1, 2])).record(2, stored_value)
    assert get_problem_rows(import_outcomes(trial, write_column(["55%"]))) == expected_rows


def test_huge_integer_in_heading_is_rejected(enrolled, write_csv):
    with pytest.raises(TableError, match="outcome"):
        import_outcomes(enrolled(outcome="kg2"), write_csv(f"id,kg{'9' * 5_000} / 1,5"))


def test_ambiguous_numbers_share_one_message(enrolled, write_csv):
    intake = import_outcomes(enrolled(range(1, 4)), write_csv(format_column("2,792", "n/a", "1,250")))
    assert [problem.rows for problem in intake.problems] == [(2,), (4,)]
    assert all("'2,792', like others in its column, could be" in problem.message for problem in intake.problems)
