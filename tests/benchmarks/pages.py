"""Writes measured tables into the docs."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs/explanation"


def format_table(header, rows):
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [header, ["---"] * len(header), *rows])


def write_section(page, name, text):
    """Replace what stands between a page's two markers of this name."""
    print(f"\n{name}\n{text}", flush=True)
    path = DOCS / page
    markers = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    filled, results = markers.subn(lambda match: f"{match[1]}{text}\n{match[2]}", path.read_text(encoding="utf-8"))
    assert results, f"{page} has no marker for {name}"
    path.write_text(filled, encoding="utf-8")


def format_with_error(value, error, digits=3):
    return f"{value:.{digits}f} ± {error:.{digits}f}"
