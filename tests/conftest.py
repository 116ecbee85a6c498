import gc
import itertools
import os
import random
import secrets
import shutil
import tempfile
from importlib.util import find_spec
from types import SimpleNamespace
from uuid import uuid4

import pytest

from tests import postgres
from tsna_sdk import Design, Experiment

RAM_DISK = "/dev/shm"
MIN_RAM_DISK_BYTES = 4_000_000_000


def pytest_configure():
    """Keep temporary files in memory where possible, and give numpy one thread, since the tests use every core."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # On a disk, the tests spend a third of their time waiting for commits. Those of power cuts simulate their own disk.
    if os.access(RAM_DISK, os.W_OK) and shutil.disk_usage(RAM_DISK).free > MIN_RAM_DISK_BYTES:
        tempfile.tempdir = os.environ.setdefault("TMPDIR", RAM_DISK)


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the slow statistical, crash and large-input tests")


def pytest_collection_modifyitems(config, items):
    """Deselect the tests that are marked `slow`, unless `--slow` is given."""
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def pytest_collection_finish():
    """Collect garbage as seldom as the `tsna` command does."""
    gc.set_threshold(100_000)


@pytest.fixture(autouse=True)
def isolate_settings(tmp_path_factory, monkeypatch):
    """Keep tests from reading or changing this computer's saved operator name and logins."""
    monkeypatch.setenv("TSNA_SETTINGS", str(tmp_path_factory.getbasetemp() / f"settings-{uuid4().hex}"))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.null.Keyring")
    for name in ("TSNA_OPERATOR", "TSNA_SYNC_HOST"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def create_trial(tmp_path):
    """Create a trial from design fields; it is closed after the test."""
    trials, names = [], (f"trial{number}.tsna" for number in itertools.count())

    def create(budget=40, seed=1, lock_timeout=10, **fields):
        design = Design(budget=budget, **fields)
        trials.append(Experiment.create(tmp_path / next(names), design, seed=seed, lock_timeout=lock_timeout))
        return trials[-1]

    yield create
    for trial in trials:
        trial.close()


@pytest.fixture
def seed_examples(monkeypatch):
    """Make the documented examples, which pass no seed, deterministic: their trials' arms and their `random` draws."""
    seed_byte_count, random_state = 32, random.getstate()

    def generate_token(byte_count):
        return "01" * byte_count if byte_count == seed_byte_count else secrets.token_hex(byte_count)

    monkeypatch.setattr("tsna_sdk.domain.setup.secrets", SimpleNamespace(token_hex=generate_token))
    random.seed(1)
    yield
    random.setstate(random_state)


@pytest.fixture(scope="session")
def server():
    if not (postgres.find_bin_directory() and find_spec("psycopg")):
        assert not os.environ.get("TSNA_NEEDS_POSTGRES"), "PostgreSQL or psycopg is not installed"
        pytest.skip("needs PostgreSQL")
    started = postgres.Server()
    yield started
    started.remove()


@pytest.fixture
def pooler(server):
    """PgBouncer in transaction mode, in front of `server`."""
    if not postgres.find_pgbouncer():
        assert not os.environ.get("TSNA_NEEDS_POSTGRES"), "pgbouncer is not installed"
        pytest.skip("needs PgBouncer")
    started = postgres.Pooler(server)
    yield started
    started.stop()


@pytest.fixture
def url(server):
    """The URL of a trial that does not exist yet."""
    return server.build_url(f"t{uuid4().hex}")


@pytest.fixture(params=["sqlite", "postgres"])
def trial_location(request, tmp_path):
    """An unused path or URL, for each store."""
    return request.getfixturevalue("url") if request.param == "postgres" else tmp_path / "t.tsna"


@pytest.fixture
def write_csv(tmp_path):
    """Write a CSV file, with " / " for a line break. The ~ in its name must not be expanded."""

    def write(text, encoding="utf-8"):
        (tmp_path / "~table.csv").write_bytes(text.replace(" / ", "\n").encode(encoding))
        return tmp_path / "~table.csv"

    return write


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    """Run a command in this process, in the test's directory, and return its status, output and errors."""
    from tsna_tui.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return (stopped.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def start_survey_server(monkeypatch):
    """Start a mock server of tests/surveys.py, given its class. It is stopped after the test."""
    pytest.importorskip("httpx")
    monkeypatch.setattr("tsna_sdk.sync.http_client.BACKOFF_SECONDS", (0.001, 0.002, 0.004))
    monkeypatch.setattr("tsna_sdk.sync.redcap.MIN_REQUEST_INTERVAL_SECONDS", 0)
    servers = []

    def start_server(server_class):
        servers.append(server_class())
        return servers[-1]

    yield start_server
    for mock_server in servers:
        mock_server.stop()
