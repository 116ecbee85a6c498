"""The script that draws the manual's screenshots."""

import pytest

from tests.console_driver import run_async
from tests.helpers import ROOT
from tests.screenshots import visit_screens


@pytest.mark.slow
@run_async
async def test_each_pictured_screen_is_drawn_without_color(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    names = ["dashboard"]

    async def add_name(name, app):
        names.append(name)

    await visit_screens(tmp_path, add_name)
    assert sorted(names) == sorted(path.stem for path in (ROOT / "docs/images").glob("*.svg"))
