"""Escapes text for HTML and XML, and formats results for notebooks."""

import re
from collections.abc import Iterable, Sequence
lazy from html import escape

_INVALID_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def replace_invalid_xml(text: str) -> str:
    """Replace each character that XML 1.0 forbids, even when escaped, with U+FFFD."""
    return _INVALID_XML.sub("\ufffd", text)


def _render_cells(tag: str, cells: Iterable[object]) -> str:
    return "".join(f"<{tag}>{escape(replace_invalid_xml(str(cell)))}</{tag}>" for cell in cells)


def render_block(
    above: Iterable[str], columns: Sequence[str], rows: Sequence[Sequence[object]], below: Iterable[str]
) -> str:
    """Render a table between paragraphs. Its class stops Jupyter from reading dollar signs as mathematics."""
    body = "".join(f"<tr>{_render_cells('td', row)}</tr>" for row in rows)
    table = f"<table><tr>{_render_cells('th', columns)}</tr>{body}</table>" if rows else ""
    content = _render_cells("p", above) + table + _render_cells("p", below)
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'
