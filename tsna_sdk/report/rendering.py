"""Renders the templates, with users' text escaped."""

from functools import cache
from typing import Any

lazy from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from tsna_sdk.model import formatting
from tsna_sdk.model.display.rendering import render_html
from tsna_sdk.model.html import replace_invalid_xml
from tsna_sdk.model.version import __version__
from tsna_sdk.report.formats.markdown import escape_markdown


@cache
def _get_environment() -> Any:
    """Return the Jinja environment, which is created on first use."""
    environment = Environment(
        loader=PackageLoader("tsna_sdk.report"),
        autoescape=select_autoescape(("html",)),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        number=formatting.format_number,
        rounded=formatting.format_estimate,
        probability=formatting.format_probability,
        labeled_p_value=formatting.format_labeled_p_value,
        interval=formatting.format_interval,
        markdown=escape_markdown,
        count="{:,}".format,
        table=render_html,
    )
    return environment


def render_template(template: str, **values: Any) -> str:
    """Render `template` with `values`. HTML loses any characters that XML forbids."""
    text = str(_get_environment().get_template(template).render(version=__version__, **values))
    return replace_invalid_xml(text) if template.endswith(".html") else text
