from contextlib import ExitStack
from functools import cache

import pytest

from tests.report.trials import create_finished_trial


@pytest.fixture(scope="session")
def get_trial(tmp_path_factory):
    """Return the finished trial of a scenario in trials.py, which is run once. Tests must not change it."""
    with ExitStack() as open_trials:
        yield cache(
            lambda name: open_trials.enter_context(create_finished_trial(name, tmp_path_factory.mktemp("trial")))
        )


@pytest.fixture
def draw_figures():
    """Disable `skip_figures` for the test."""


@pytest.fixture(autouse=True)
def skip_figures(request, monkeypatch):
    """Replace each figure with empty content, since drawing is slow, unless the test uses `draw_figures`."""
    if "draw_figures" not in request.fixturenames:
        for module in ("package", "pages"):
            monkeypatch.setattr(
                f"tsna_sdk.report.{module}.encode_plot", lambda plot, formats: dict.fromkeys(formats, b"")
            )
