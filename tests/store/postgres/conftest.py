from contextlib import closing
from uuid import uuid4

import pytest

from tests.postgres import FaultyProxy
from tsna_sdk import Design, Experiment, locate


@pytest.fixture
def design():
    return Design(budget=400, method="balanced")


@pytest.fixture
def trial_name(url):
    return locate(url).name


@pytest.fixture
def schema_name(trial_name):
    return f"tsna_{trial_name}"


@pytest.fixture
def trial(url, design):
    """A new trial, on a direct connection."""
    with Experiment.create(url, design, seed=1) as experiment:
        yield experiment


@pytest.fixture
def other_trial(server, design):
    """A second trial in the same database."""
    with Experiment.create(server.build_url(f"t{uuid4().hex}"), design, seed=2) as experiment:
        yield experiment


@pytest.fixture(params=["direct", "pooled"])
def endpoint(request):
    """The server, or a transaction pooler in front of it."""
    return request.getfixturevalue("server" if request.param == "direct" else "pooler")


@pytest.fixture
def proxy(endpoint):
    with closing(FaultyProxy(endpoint.port)) as started:
        yield started
