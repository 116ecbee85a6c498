"""Encodings, separators, and files whose extension misstates their format."""

import codecs

import pytest

from tests.helpers import DATA
from tests.tables.workbooks import write_workbook, write_zip
from tsna_sdk import TableError
from tsna_sdk.tables import import_outcomes, import_roster
from tsna_sdk.tables.readers import limits


def read_ids(trial, path, **options):
    return [allocation.subject for allocation in import_roster(trial, path, **options).allocations]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("name", ["Zoé", "Ñuñoa", "São", "Cœur", "Größe", "Çà", "N’Diaye", "Ébé"])
def test_encoding_is_detected(create_trial, write_csv, encoding, name):
    assert read_ids(create_trial(), write_csv(f"id / {name}", encoding)) == [name]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("padding", range(4))
def test_first_accent_after_first_chunk_is_decoded(create_trial, write_csv, monkeypatch, encoding, padding):
    monkeypatch.setattr(limits, "_CHUNK_BYTES", 16)
    names = ["Alexandrina", "Bartholomew", "Christabel", "A" * padding + "Zoé"]
    assert read_ids(create_trial(), write_csv("\n".join(["id", *names]), encoding)) == names


@pytest.mark.parametrize("encodings", [("utf-8", "cp1252"), ("cp1252", "utf-8")])
def test_mixed_encodings_do_not_filter_out_rows(create_trial, tmp_path, encodings):
    lines = [f"{number},Thiès\n".encode(encoding) for number, encoding in enumerate(encodings, 1)]
    (path := tmp_path / "data.csv").write_bytes(b"id,region\n" + b"".join(lines))
    with pytest.raises(TableError, match=r"Row 3.*UTF-8"):
        import_roster(create_trial(), path, where={"region": "Thiès"})


def test_no_error_handler_is_registered():
    with pytest.raises(LookupError):
        codecs.lookup_error("tsna-windows-1252")


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ['"id"\t"outcome"\t""\r\n"é1"\t"21"\t""\r\n', "id;outcome\né1;21\n"])
def test_text_named_xls_is_read(enrolled, tmp_path, text, encoding, is_zipped):
    (path := tmp_path / "DATA.XLS").write_bytes(text.encode(encoding))
    if is_zipped:
        path = write_zip(tmp_path / "data.zip", {"export/data.xls": path.read_bytes()})
    import_outcomes(trial := enrolled(["é1"]), path)
    assert trial.subject("é1").outcome == 21


def test_xlsx_named_xls_is_read(create_trial, tmp_path):
    path = write_workbook(tmp_path / "data.xlsx", [["id"], ["a1"]]).rename(tmp_path / "data.xls")
    assert read_ids(create_trial(), path) == ["a1"]


def test_html_named_xls_is_rejected(create_trial, tmp_path):
    (path := tmp_path / "data.xls").write_bytes(b"<html>\n<table><tr><td>id</td></tr></table></html>")
    with pytest.raises(TableError, match="web page"):
        import_roster(create_trial(), path)


def test_binary_xls_in_zip_is_not_read_as_text(create_trial, tmp_path):
    path = write_zip(tmp_path / "data.zip", {"book.xls": (DATA / "errors.xls").read_bytes(), "data.csv": "id\na1"})
    assert read_ids(create_trial(), path) == ["a1"]
