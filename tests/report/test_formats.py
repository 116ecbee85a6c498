"""One table in each format, and the figures. Users' text stays text in all of them."""

import io
import shutil
import subprocess
from xml.etree import ElementTree

import docx
import matplotlib
import numpy as np
import pytest
from markdown_it import MarkdownIt
from PIL import Image

from tsna_sdk import Comparison
from tsna_sdk.model.display.rendering import render_html, render_text
from tsna_sdk.model.display.table import Cell, Column, Row, Table
from tsna_sdk.report.flow_diagram import Box, FlowDiagram
from tsna_sdk.report.forest_plot import ForestPlot, ForestRow
from tsna_sdk.report.formats.latex import escape_latex, render_latex, render_latex_document
from tsna_sdk.report.formats.markdown import render_markdown
from tsna_sdk.report.formats.word import write_word
from tsna_sdk.report.histograms import Histograms
from tsna_sdk.report.plotting import FORMATS, encode_plot

MARKUP = [
    r"\input{x} 50% & $1_000 #2 ^ ~",
    "[a](b) *c* _d_ `e` | <b>&amp;</b>",
    '(1) a--b "c" $x^{$',
    "=1+1",
    "007",
]
UNICODE = "é μg ≥ π ŵ ơ Ж हिंदी 玉米"


def build_table(text, row_count=1):
    """Return a table that has `text` in its title, heading, group, cell and note."""
    rows = (Row((Cell(text, (text,)), Cell("-0.50", (-0.4999,))), text),) * row_count
    return Table(text, (Column(text, ("name",), is_text=True), Column("Effect", ("effect",))), rows, (text,))


@pytest.mark.parametrize("text", [*MARKUP, UNICODE])
def test_markdown_shows_text_literally(text):
    tokens = MarkdownIt("gfm-like", {"linkify": False}).parse(render_markdown(build_table(text)))
    texts = ["".join(child.content for child in token.children) for token in tokens if token.children]
    assert texts == [text, text, "Effect", text, text, "-0.50", f"Notes: {text}"]


@pytest.mark.parametrize("text", [*MARKUP, UNICODE])
def test_html_shows_text_literally(text):
    root = ElementTree.fromstring(f"<div>{render_html(build_table(text))}</div>")
    assert [part for part in root.itertext() if part.strip()] == [text, "Effect", text, text, "-0.50", text]


def test_word_shows_text_literally(tmp_path):
    texts = [*MARKUP, UNICODE]
    write_word(map(build_table, texts), tmp_path / "tables.docx")
    grids = docx.Document(tmp_path / "tables.docx").tables
    assert [[row.cells[0].text for row in grid.rows] for grid in grids] == [[text] * 3 for text in texts]


def test_word_replaces_characters_that_xml_forbids(tmp_path):
    write_word([build_table("a\uffff\x00b")], tmp_path / "tables.docx")
    assert docx.Document(tmp_path / "tables.docx").tables[0].cell(0, 0).text == "a\ufffd b"


def test_terminal_text_has_no_control_characters():
    assert "\x1b" not in render_text(build_table("a\x1b[2J"))


def test_terminal_text_keeps_digits_as_they_are_given():
    assert render_text(build_table("007")).splitlines()[-2].split() == ["007", "-0.50"]


def test_records_are_unrounded():
    assert list(build_table("a").iter_records()) == [["group", "name", "effect"], ["a", "a", -0.4999]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"\input{x}", r"{\textbackslash}input\{x\}"),
        ("5% & $_#", r"5\% \& \$\_\#"),
        ("[1]*", "{[}1{]}{*}"),
        ("a---b", "a-{}-{}-b"),
        ("^^5c", r"{\textasciicircum}{\textasciicircum}5c"),
        ("a\n\nb", "a  b"),
        ("μ é", r"\ensuremath{\mu} é"),
    ],
)
def test_latex_escapes_text(text, expected):
    assert escape_latex(text) == expected


def test_long_latex_table_keeps_every_row():
    assert render_latex(build_table("a", row_count=100), "long").count("$-$0.50") == 100


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and pdftotext")
def test_latex_compiles_and_shows_text_literally(tmp_path):
    tables = [*map(build_table, [*MARKUP, UNICODE]), build_table("long " * 20, row_count=60)]
    fragments = (render_latex(table, str(index)) for index, table in enumerate(tables))
    (tmp_path / "tables.tex").write_text(render_latex_document(fragments), encoding="utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "tables.tex"], cwd=tmp_path, check=True, capture_output=True)
    printed = subprocess.run(["pdftotext", "tables.pdf", "-"], cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert [text for text in (r"\input{x} 50% & $1", "[a](b) *c*", "a--b") if text not in printed.stdout] == []


def build_plots(text):
    comparison = Comparison(effect=1, standard_error=0.5, interval=(0.1, 1.9))
    return [
        ForestPlot("", [(text, [ForestRow(text, comparison, 0.5)])]),
        Histograms("", text, {text: np.arange(9.0), "empty": np.array([])}),
        FlowDiagram("", [Box("a", "1"), Box("b", "2")], Box("c", "3"), [[Box(text, "4")], [Box("d", "5")]]),
    ]


@pytest.mark.parametrize("index", range(3))
def test_plot_shows_text_literally_under_any_settings(index):
    text = r"$\x{$ <b>& 玉"
    with matplotlib.rc_context({"text.usetex": True}):
        svg = encode_plot(build_plots(text + "\uffff")[index], ["svg"])["svg"]
    assert text + "\ufffd" in ElementTree.fromstring(svg).itertext()


def test_plot_is_encoded_in_each_format():
    contents = encode_plot(build_plots("a")[0], FORMATS)
    assert (contents["pdf"][:5], Image.open(io.BytesIO(contents["png"])).width) == (b"%PDF-", 1950)


def test_plot_leaves_matplotlib_settings_unchanged():
    encode_plot(build_plots("a")[0], ["svg"])
    assert matplotlib.rcParams["text.parse_math"]
