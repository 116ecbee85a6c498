"""Reads back what the report package writes."""

import csv
import html
import re

from tsna_sdk.report import write_report


def render_page(trial, directory, **options):
    """Return the report's HTML."""
    return write_report(trial, directory / "report.html", overwrite=True, **options).read_text(encoding="utf-8")


def render_report(trial, directory, **options):
    """Return the report's HTML with entities decoded, and without its figures, hashes and styles."""
    page = render_page(trial, directory, **options)
    return html.unescape(re.sub(r"(?s)<img.*?>|<code>.*?</code>|<style>.*?</style>", "", page))


def get_section(page, heading):
    return re.search(rf"(?s)<h2>{heading}.*?</section>", page)[0]


def list_cells(html_text):
    """Return the texts of the tables' cells, joined by vertical bars."""
    return "|".join(re.findall(r"<t[dh](?: [^>]*)?>(.*?)</t[dh]>", html_text))


def list_absent(parts, text):
    """Return those of `parts` that `text` lacks."""
    return [part for part in parts if part not in text]


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
