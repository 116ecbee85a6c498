"""Renders tables as LaTeX, with booktabs rules."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from textwrap import wrap
from typing import Any

lazy from pylatexenc import latexencode

from tsna_sdk.model.display.table import Line, Table
from tsna_sdk.model.ids import printable

# In lines of text, and the widths in characters.
_MAX_PAGE_HEIGHT = 38
_MAX_HEADING_WIDTH = 13
_MAX_UNWRAPPED_WIDTH = 36
_MAX_GROUP_WIDTH = 70
# pdfLaTeX reads Latin letters itself. The library's macros for other scripts need packages, so they are not used.
_ENCODED_CHARACTERS = "#$%&<>\\^_{}~≤≥≠≈−∞" + "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
# After a line break, LaTeX reads a bracket or an asterisk as an argument. The others change with the font or language.
_EXTRA_ESCAPES = {"[": "{[}", "]": "{]}", "*": "{*}", "|": r"\textbar", '"': r"{\char34}", "`": r"\textasciigrave"}
_LIGATURE = re.compile(r"([-,'])(?=\1)")
_MINUS_SIGN = re.compile(r"(?<!\S)-(?=\d)")
_PREAMBLE = r"""\documentclass{article}
\usepackage[a4paper, margin=2cm]{geometry}
\usepackage{array, booktabs, graphicx}
\usepackage{iftex}
\ifPDFTeX
  \IfFileExists{lmodern.sty}{\usepackage[T1]{fontenc}\usepackage{lmodern}}{}
  % pdfLaTeX prints a question mark for a letter that it lacks. For such a script, use XeLaTeX and \setmainfont.
  \makeatletter\def\UTFviii@undefined@err#1{\textbf{?}}\def\TextSymbolUnavailable#1{\textbf{?}}\makeatother
\else
  \usepackage{fontspec}
\fi
"""


@cache
def _get_encoder() -> Any:
    builtin_escapes = latexencode.get_builtin_uni2latex_dict()
    escapes = {ord(character): builtin_escapes[ord(character)] for character in _ENCODED_CHARACTERS}
    escapes |= {ord(character): escape for character, escape in _EXTRA_ESCAPES.items()}
    rule = latexencode.UnicodeToLatexConversionRule(latexencode.RULE_DICT, escapes)
    return latexencode.UnicodeToLatexEncoder(conversion_rules=[rule], unknown_char_warning=False)


def escape_latex(text: str) -> str:
    """Return LaTeX that typesets `text` literally, on one line."""
    return _LIGATURE.sub(r"\1{}", _get_encoder().unicode_to_latex(printable(text)))


def render_latex(table: Table, name: str) -> str:
    """Return the table as a fragment to input, with a float for each page. Its label is `tab:` and `name`."""
    lines, title = list(table.iter_lines()), escape_latex(table.title)
    headings = (_stack_lines(column.heading, _MAX_HEADING_WIDTH, column.is_text) for column in table.columns)
    header = [
        rf"\begin{{tabular}}{{{''.join(_iter_column_types(table, lines))}}}",
        *(r"\toprule", " & ".join(headings) + r" \\", r"\midrule"),
    ]
    parts, pages = [r"% Needs \usepackage{array, booktabs, graphicx}"], _split_into_pages(lines)
    for page in pages:
        caption = rf"\caption{{{title}}}\label{{tab:{name}}}"
        if page is not pages[0]:
            caption = rf"\addtocounter{{table}}{{-1}}\caption[]{{{title} (continued)}}"
        notes = escape_latex(" ".join(table.notes)) if page is pages[-1] else ""
        parts += [
            *(r"\begin{table}[!htbp]", r"\centering\small", caption + r"\smallskip", r"\sbox4{%", *header),
            *(_render_line(table, line) + r" \\" for line in page),
            *(r"\bottomrule", r"\end{tabular}}"),
            # The notes take the table's width, and a table that is wider than the text is scaled down.
            r"\begin{minipage}{\ifdim\wd4>\linewidth\linewidth\else\wd4\fi}",
            r"\resizebox{\linewidth}{!}{\usebox4}",
            rf"\par\smallskip\footnotesize\raggedright {notes}",
            *(r"\end{minipage}", r"\end{table}"),
        ]
    return "\n".join(parts) + "\n"


def _split_into_pages(lines: Sequence[Line]) -> list[list[Line]]:
    """Divide the lines so that each part fits on a page. A group that is continued repeats its heading."""
    pages: list[list[Line]] = [[]]
    heading: list[Line] = []
    height = 0
    for line in lines:
        line_height = 1 + len(line.texts[0]) // (_MAX_GROUP_WIDTH if line.is_heading else _MAX_UNWRAPPED_WIDTH)
        heading = [line] if line.is_heading else heading
        # A page does not end with a heading, or with a heading and one row.
        required_height = line_height + 2 if line.is_heading else line_height
        if pages[-1] and height + required_height > _MAX_PAGE_HEIGHT:
            pages.append(list(heading) if line.is_indented else [])
            height = len(pages[-1])
        pages[-1].append(line)
        height += line_height
    return pages


def render_latex_document(fragments: Iterable[str]) -> str:
    """Return a document that compiles by itself, with `fragments` as its body."""
    return "\n".join([_PREAMBLE + r"\begin{document}", *fragments, r"\end{document}" + "\n"])


def _iter_column_types(table: Table, lines: Sequence[Line]) -> Iterator[str]:
    for index, column in enumerate(table.columns):
        is_wide = any(len(line.texts[index]) > _MAX_UNWRAPPED_WIDTH for line in lines if not line.is_heading)
        text_type = r">{\raggedright\arraybackslash}p{17em}" if is_wide else "l"
        yield text_type if column.is_text else "r"


def _stack_lines(text: str, width: int, is_left_aligned: bool) -> str:
    """Return `text` as one cell, on several lines if it is wider than `width` characters."""
    lines = list(map(escape_latex, wrap(printable(text), width, break_long_words=False)))
    if len(lines) < 2:
        return "".join(lines)
    body = r" \\ ".join(lines)
    return rf"\begin{{tabular}}[b]{{@{{}}{'l' if is_left_aligned else 'r'}@{{}}}}{body}\end{{tabular}}"


def _render_line(table: Table, line: Line) -> str:
    if line.is_heading:
        heading = _stack_lines(line.texts[0], _MAX_GROUP_WIDTH, is_left_aligned=True)
        return rf"\multicolumn{{{len(table.columns)}}}{{l}}{{\itshape {heading}}}"
    cells = (
        escape_latex(text) if column.is_text else _MINUS_SIGN.sub("$-$", escape_latex(text))
        for column, text in zip(table.columns, line.texts, strict=True)
    )
    # The braces keep booktabs from reading a parenthesis after a rule as its argument.
    return (r"\hangindent1em\quad " if line.is_indented else "{}") + " & ".join(cells)
