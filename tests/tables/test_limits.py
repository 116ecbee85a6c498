"""Tables over a size limit are rejected, and those at the limit are read."""

import zipfile

import pytest

from tests.tables.workbooks import format_ods_row, write_ods, write_xlsx_with_rows, write_zip
from tsna_sdk import TableError
from tsna_sdk.tables import import_outcomes
from tsna_sdk.tables.readers import limits

ODS_HEADER = format_ods_row(["id", "outcome"])


@pytest.mark.parametrize("is_zipped", [False, True])
def test_long_line_is_rejected(enrolled, tmp_path, is_zipped):
    (path := tmp_path / "data.csv").write_bytes(b"id,outcome\n1," + b"x" * limits.MAX_LINE_BYTES + b"\n2,5\n")
    if is_zipped:
        path = write_zip(tmp_path / "data.zip", {"data.csv": path.read_bytes()})
    with pytest.raises(TableError, match="5,000,000 bytes in a line"):
        import_outcomes(enrolled(), path)


@pytest.mark.parametrize("newline", ["\n", "\r", "\r\n"])
def test_line_limit_applies_to_each_line(enrolled, write_csv, monkeypatch, newline):
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 30)
    monkeypatch.setattr(limits, "_CHUNK_BYTES", 8)
    lines = ["id,outcome,note", *(f"{number},5,{'x' * 20}" for number in range(1, 7))]
    assert import_outcomes(enrolled(), write_csv(newline.join(lines))).written


def test_wide_text_is_rejected(enrolled, write_csv):
    with pytest.raises(TableError, match="32,767 columns"):
        import_outcomes(enrolled(), write_csv("id,outcome" + "," * 40_000))


def test_zip_of_repeated_lines_is_rejected(enrolled, tmp_path):
    path = write_zip(tmp_path / "data.zip", {"data.csv": "id,outcome\n" + "1,5\n" * 2_000_000})
    with pytest.raises(TableError, match="300 to 1"):
        import_outcomes(enrolled(), path)


def test_zip_of_many_tables_is_rejected(enrolled, tmp_path):
    path = write_zip(tmp_path / "data.zip", {f"{index}.csv": "id" for index in range(limits.MAX_SHEETS + 1)})
    with pytest.raises(TableError, match="1,000 tables"):
        import_outcomes(enrolled(), path)


def test_large_first_rows_are_rejected(enrolled, write_csv, monkeypatch):
    monkeypatch.setattr(limits, "MAX_HEAD_CELLS", 5)
    with pytest.raises(TableError, match="cells in the first rows"):
        import_outcomes(enrolled(), write_csv("id,outcome / 1,5 / 2,6"))


@pytest.mark.parametrize(
    ("row_count", "column_count", "expected"),
    [
        (9_999_999, 1, "1,048,576 rows"),
        (1_000_000, 1, "100,000 repeated rows"),
        pytest.param("9" * 5_000, 1, "1,048,576 rows", id="5000 digits"),
        (1, 10_000_000, "32,767 columns"),
        (50_000, 8_000, "100,000,000 cells"),
    ],
)
def test_ods_repeat_count_is_limited(enrolled, tmp_path, row_count, column_count, expected):
    path = write_ods(tmp_path / "data.ods", [ODS_HEADER, format_ods_row([1, 5], row_count, column_count)])
    with pytest.raises(TableError, match=expected):
        import_outcomes(enrolled(), path)


def test_ods_repeated_empty_cells_are_not_limited(enrolled, tmp_path):
    rows = [ODS_HEADER, format_ods_row([1, 5]), format_ods_row([None], 16_000_000, 16_384)]
    assert import_outcomes(enrolled(), write_ods(tmp_path / "data.ods", rows)).written


def test_xlsx_row_number_is_limited(enrolled, tmp_path):
    path = write_xlsx_with_rows(tmp_path / "data.xlsx", '<row r="2000000000"><c><v>1</v></c></row>')
    with pytest.raises(TableError, match="1,048,576 rows"):
        import_outcomes(enrolled(), path)


def test_xlsx_compression_ratio_is_limited(enrolled, tmp_path):
    path = write_xlsx_with_rows(tmp_path / "data.xlsx", "<row><c><v>1</v></c></row>" * 200_000)
    with pytest.raises(TableError, match="300 to 1"):
        import_outcomes(enrolled(), path)


def test_xlsx_row_size_is_limited(enrolled, tmp_path):
    path = write_xlsx_with_rows(tmp_path / "data.xlsx", f"<row>{'<c/>' * 1_600_000}</row>", zipfile.ZIP_STORED)
    with pytest.raises(TableError, match="bytes in a row"):
        import_outcomes(enrolled(), path)
