"""Exports, the protocol and the report as files: escaping, round trips and overwriting."""

import re
from base64 import b64decode
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from tests.helpers import draw_outcome, enroll, run_in_waves
from tests.report.helpers import list_absent, render_page
from tsna_sdk import InvalidInput, TsnaError
from tsna_sdk.report import protocol, write_protocol, write_report
from tsna_sdk.tables import export, import_outcomes, import_roster, preview

AMBIGUOUS_IDS = ["=1+1", "'=x", "@a", "-5", "+b", "0101", "Hélène", "村-7", 'a,"b"', "NA", "1e5", "Total"]
SCRIPT_TAG = "<script>alert(1)</script>"
WRITERS = [(export, ".csv"), (export, ".jsonl"), (write_report, ".html"), (write_protocol, ".md")]


@pytest.fixture
def ambiguous_trial(create_trial):
    """A trial whose ids and arm name look like formulas, numbers and missing-value codes."""
    trial = create_trial(method="balanced", treatment="=T")
    trial.allocate_roster([*AMBIGUOUS_IDS, "late"])
    trial.record_many(dict(zip(AMBIGUOUS_IDS, [1.25, 980, 0.1 + 0.2, -1e-7, 2.929, *range(7)], strict=True)))
    return trial


def list_outcomes(trial):
    return [subject.outcome for subject in trial.subjects(state="observed")]


def read_exported_cells(trial, path):
    return {cell for row in preview(trial, export(trial, path)).rows for cell in row}


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_export_reimports_unchanged(ambiguous_trial, tmp_path, name):
    intake = import_outcomes(ambiguous_trial, export(ambiguous_trial, tmp_path / name))
    assert (intake.unchanged, intake.new, intake.problems) == (len(AMBIGUOUS_IDS), 0, [])


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_export_imports_into_another_trial(ambiguous_trial, create_trial, tmp_path, name):
    other_trial = create_trial(method="balanced")
    other_trial.allocate_roster([*AMBIGUOUS_IDS, "late"])
    import_outcomes(other_trial, export(ambiguous_trial, tmp_path / name))
    assert list_outcomes(other_trial) == pytest.approx(list_outcomes(ambiguous_trial), rel=1e-15)


@pytest.mark.parametrize(("name", "formula_cell"), [("out.csv", "'=1+1"), ("out.xlsx", "=1+1")])
def test_export_writes_ids_as_text(ambiguous_trial, tmp_path, name, formula_cell):
    assert read_exported_cells(ambiguous_trial, tmp_path / name) >= {formula_cell, "0101"}


def test_csv_export_has_no_formula(ambiguous_trial, tmp_path):
    cells = read_exported_cells(ambiguous_trial, tmp_path / "out.csv")
    assert [cell for cell in cells if cell.startswith(("=", "@", "+"))] == []


def test_confirmed_value_resembling_missing_code_reimports(create_trial, tmp_path):
    trial = create_trial()
    enroll(trial, 4, lambda subject, _: 999 if subject == "1" else int(subject))
    assert import_outcomes(trial, export(trial, tmp_path / "out.csv")).unchanged == 4


@pytest.mark.parametrize(("write", "suffix"), WRITERS)
def test_existing_file_is_kept_without_overwrite(create_trial, tmp_path, write, suffix):
    path = tmp_path / f"existing{suffix}"
    path.write_bytes(b"original")
    with pytest.raises(TsnaError):
        write(create_trial(), path)
    assert path.read_bytes() == b"original"


@pytest.mark.parametrize(("write", "suffix"), WRITERS)
def test_existing_file_is_replaced_with_overwrite(create_trial, tmp_path, write, suffix):
    path = tmp_path / f"existing{suffix}"
    path.write_bytes(b"original")
    assert write(create_trial(), path, overwrite=True).read_bytes() != b"original"


@pytest.mark.parametrize(("write", "suffix"), WRITERS)
def test_trial_file_is_never_overwritten(create_trial, tmp_path, write, suffix):
    trial, hard_link = create_trial(), tmp_path / f"link{suffix}"
    hard_link.hardlink_to(trial.path)
    for path in (trial.path, hard_link):
        with pytest.raises(TsnaError):
            write(trial, path, overwrite=True)
    assert trial.verify()


@pytest.mark.parametrize(("write", "suffix"), WRITERS)
def test_missing_directory_is_rejected(create_trial, tmp_path, write, suffix):
    with pytest.raises(TsnaError):
        write(create_trial(), tmp_path / "absent" / f"out{suffix}", overwrite=True)


@pytest.mark.parametrize("write", [write_report, write_protocol])
def test_unsupported_extension_is_rejected(create_trial, tmp_path, write):
    with pytest.raises(InvalidInput, match=r"path must end in .*out\.pdf"):
        write(create_trial(), tmp_path / "out.pdf")


@pytest.fixture
def markup_trial(create_trial):
    """A finished trial with markup in its names, one decisive outlier and one missing outcome."""
    trial = create_trial(treatment=SCRIPT_TAG, outcome="$x_$ 村", margin=0.1)
    run_in_waves(trial, range(40), lambda subject, arm: draw_outcome(subject, arm) - 2 * (arm == SCRIPT_TAG))
    first_by_arm = {subject.arm: subject.subject for subject in reversed(list(trial.subjects()))}
    trial.correct(first_by_arm[SCRIPT_TAG], 900, reason=SCRIPT_TAG)
    trial.mark_missing(first_by_arm["control"], reason="moved away")
    return trial


def test_report_escapes_markup(markup_trial, tmp_path):
    assert "<script" not in render_page(markup_trial, tmp_path, details=True)


def test_report_has_no_external_reference(markup_trial, tmp_path):
    assert not re.search(r'(src|href)="(?!data:)', render_page(markup_trial, tmp_path, details=True))


def test_report_embeds_figures_as_svg(markup_trial, draw_figures, tmp_path):
    images = re.findall(r'src="data:image/svg\+xml;base64,([^"]*)"', render_page(markup_trial, tmp_path))
    assert {ElementTree.fromstring(b64decode(image)).tag for image in images} == {"{http://www.w3.org/2000/svg}svg"}


def test_report_has_conduct_and_provenance(markup_trial, tmp_path):
    parts = ["CONSORT", "One value decides the choice", "moved away (1)", "to 900"]
    parts += [markup_trial.verify().fingerprint, f"{markup_trial.status().pi_hat:.2f}"]
    assert list_absent(parts, render_page(markup_trial, tmp_path, details=True)) == []


def test_protocol_escapes_markup_in_names(create_trial):
    trial = create_trial(treatment=SCRIPT_TAG, control="a|b *c* [d](e)", baseline="_x_")
    page = MarkdownIt("commonmark").enable("table").render(protocol(trial))
    assert not re.search("<script|<em>", page)
    assert "<td>a|b *c* [d](e)</td>" in page


@pytest.mark.parametrize("function", [import_roster, import_outcomes, preview, export, write_report, write_protocol])
def test_path_passed_as_trial_is_rejected(function, create_trial, tmp_path):
    with pytest.raises(InvalidInput, match=r"an open trial.*Experiment\.open"):
        function(str(create_trial().path), tmp_path / "out.csv")
