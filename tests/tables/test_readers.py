"""Error cells, isolated cells, invalid bytes and unsupported files."""

import csv
import random
import zipfile

import openpyxl
import pytest

from tests.helpers import DATA
from tests.tables.helpers import format_column, list_outcomes
from tsna_sdk import TableError
from tsna_sdk.tables import import_outcomes, import_roster
from tsna_sdk.tables.readers import limits, open_sheets


@pytest.fixture
def write_cells(tmp_path):
    """Write a workbook from rows, and from further cells by their address."""

    def write(*rows, **cells):
        workbook = openpyxl.Workbook()
        for row in rows:
            workbook.active.append(row)
        for address, value in cells.items():
            workbook.active[address] = value
        workbook.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return write


@pytest.mark.parametrize("extension", ["xlsx", "xls", "ods"])
def test_error_cell_is_problem(enrolled, extension):
    # Saved by LibreOffice. Row 4's formula gives empty text, and the last cell is far from the table.
    trial = enrolled(range(1, 6))
    problems = import_outcomes(trial, DATA / f"errors.{extension}", outcome="y", skip_problems=True).problems
    assert [problem.rows for problem in problems] == [(3,), (5,)]
    assert all("spreadsheet error" in problem.message for problem in problems)
    assert list_outcomes(trial) == [4.5, None, None, None, 12]


@pytest.mark.parametrize("extension", ["xlsx", "xls", "ods"])
def test_error_cell_in_baseline_is_refused(create_trial, extension):
    with pytest.raises(TableError, match=r"Row 3: In the baseline y: '#DIV/0!'"):
        import_roster(create_trial(baseline="y"), DATA / f"errors.{extension}")


@pytest.mark.parametrize("row", [["#REF!", "north", 1], ["=A2+1", "north", 1], [2, "#N/A", 1], [2, "north", "=C2"]])
def test_error_cell_in_roster_is_refused(create_trial, write_cells, row):
    with pytest.raises(TableError, match=r"Row 3: .*(spreadsheet error|no saved value)"):
        import_roster(
            create_trial(strata=["north", "south"], baseline="x"),
            write_cells(["id", "stratum", "x"], [1, "south", 1], row),
        )


def test_error_cell_in_filter_column_is_refused(create_trial, write_csv):
    with pytest.raises(TableError, match="Row 3 cannot be filtered"):
        import_roster(create_trial(), write_csv("id,eligible / 1,yes / 2,#N/A"), where={"eligible": "yes"})


@pytest.mark.parametrize(
    "address",
    ["XFD1", "XFD3", "A200", *(pytest.param(far, marks=pytest.mark.slow) for far in ("A900000", "XFD1048576"))],
)
def test_isolated_cell_is_not_subject(create_trial, write_cells, address):
    path = write_cells(["id", "village"], [1, "a"], [2, "b"], **{address: 7, "B500": "z"})
    assert [allocation.subject for allocation in import_roster(create_trial(), path).allocations] == ["1", "2"]


def test_unused_sheet_is_read_only_to_its_first_rows(enrolled, write_cells):
    path, trial = write_cells(["id", "y"], [1, 5]), enrolled([1])
    workbook = openpyxl.load_workbook(path)
    raw = workbook.create_sheet("raw")
    for number in range(3_000):
        raw.append([number] * 3)
    workbook.save(path)
    with zipfile.ZipFile(path) as original:
        parts = {name: original.read(name) for name in original.namelist()}
    with zipfile.ZipFile(path, "w") as truncated:
        for name, data in parts.items():
            truncated.writestr(name, data[:-100] if name.endswith("sheet2.xml") else data)
    assert import_outcomes(trial, path).written
    assert list_outcomes(trial) == [5]


@pytest.mark.parametrize("bom", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("byte", [b"\xe9", b"\x81", b"\xf0\x9f"])
def test_invalid_byte_in_unused_column_is_ignored(create_trial, tmp_path, bom, byte):
    (path := tmp_path / "x.csv").write_bytes(bom + "id,remark\nHélène,".encode() + byte + "\nZoé,\n".encode())
    assert [allocation.subject for allocation in import_roster(create_trial(), path).allocations] == ["Hélène", "Zoé"]


def test_invalid_byte_in_id_is_refused(create_trial, tmp_path):
    (path := tmp_path / "x.csv").write_bytes(b"id\nAnn\nZo\x81\n")
    with pytest.raises(TableError, match=r"Row 3.*undecodable"):
        import_roster(create_trial(), path)


@pytest.mark.parametrize(
    ("ids", "encoding"), [(["Hélène", "Thiès"], "cp1252"), (["a−1", "b−2−−"], "utf-8"), (["村-7", "Ω"], "utf-8")]
)
def test_non_ascii_ids_are_preserved(enrolled, write_csv, ids, encoding):
    result = import_roster(enrolled([]), write_csv("\n".join(["id", *ids]), encoding))
    assert [allocation.subject for allocation in result.allocations] == ids


@pytest.mark.parametrize("outline", ['"' + "1.5 2.5, " * 30_000 + '"', "1.5 2.5; " * 30_000], ids=["quoted", "bare"])
def test_long_cell_is_read_without_changing_csv_limit(enrolled, write_csv, outline):
    trial, limit = enrolled([1]), csv.field_size_limit()
    assert import_outcomes(trial, write_csv(f"id,outline,outcome / 1,{outline},5")).written
    assert list_outcomes(trial) == [5]
    assert csv.field_size_limit() == limit


def test_unmatched_quote_that_spans_rows_is_refused(enrolled, write_csv):
    with pytest.raises(TableError, match="swallows"):
        import_outcomes(enrolled(), write_csv('id\tnote\ty / 3\t"x\t7 / 4\tok\t8 / 5\tthe 5"\t9'), outcome="y")


@pytest.mark.parametrize(("name", "kind"), [("x.sas7bdat", "SAS"), ("x.RDS", "R data"), ("x.csv.gz", "compressed")])
def test_unsupported_format_is_named(create_trial, tmp_path, name, kind):
    (tmp_path / name).write_bytes(b"id\n1\n")
    with pytest.raises(TableError, match=kind):
        import_roster(create_trial(), tmp_path / name)


def test_unfinished_row_iterator_is_closed(write_csv):
    with open_sheets(write_csv("id,y / a,1 / b,2")) as (sheet,):
        rows = sheet.iter_rows(None)
        assert next(rows) == (1, ["id", "y"])
    assert not list(rows)


@pytest.mark.parametrize("name", ["x.xlsx", "x.dta", "x.sav", "x.csv", "x.ods"])
def test_random_bytes_are_refused(enrolled, tmp_path, name):
    (tmp_path / name).write_bytes(random.Random(1).randbytes(3_000))
    with pytest.raises(TableError):
        import_outcomes(enrolled(), tmp_path / name)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS"])
def test_file_over_limit_is_refused(enrolled, write_csv, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(TableError, match="over the limit"):
        import_outcomes(enrolled(), write_csv(format_column(1, 2, 3, 4)))
