"""Every XML file that is written is well-formed, whatever characters the names contain."""

import zipfile
from xml.etree import ElementTree

import openpyxl
import pytest

from tsna_sdk import tables

NAMES = ["a\uffff", "a\ufffe", "<r>a & b</r>"]


@pytest.mark.parametrize("name", NAMES)
def test_xlsx_export_is_well_formed(create_trial, tmp_path, name):
    (trial := create_trial()).allocate(name)
    with zipfile.ZipFile(tables.export(trial, tmp_path / "data.xlsx")) as archive:
        assert ElementTree.fromstring(archive.read("xl/worksheets/sheet1.xml")).tag.endswith("worksheet")


def test_xlsx_export_keeps_text_that_looks_like_rich_text(create_trial, tmp_path):
    (trial := create_trial()).allocate("<r>a & b</r>")
    assert openpyxl.load_workbook(tables.export(trial, tmp_path / "data.xlsx")).active["B2"].value == "<r>a & b</r>"
