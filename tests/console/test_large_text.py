"""The large letters of an allocation's arm."""

import pytest

from tsna_tui.console.large_text import render_large_text


@pytest.mark.parametrize(("width", "height"), [(76, 4), (76, 12), (156, 30)])
def test_large_text_fits_its_box(width, height):
    lines = render_large_text("treatment", width, height).splitlines()
    assert 4 <= len(lines) <= height
    assert 50 <= len(lines[0]) <= width


@pytest.mark.parametrize(("text", "width", "height"), [("治療", 76, 12), ("treatment", 20, 12), ("treatment", 76, 2)])
def test_large_text_is_empty_if_it_cannot_be_drawn(text, width, height):
    assert render_large_text(text, width, height) == ""
