"""A write whose connection is lost takes effect once, and its error never misstates the outcome."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.helpers import TIMEOUT_SECONDS
from tsna_sdk import Design, Experiment, FileError

pytestmark = pytest.mark.slow
for_recoverable_faults = pytest.mark.parametrize("fault", ["drop_request", "drop_reply", "fatal_reply"])


@pytest.fixture
def client(trial, trial_name, proxy):
    with Experiment.open(proxy.build_url(trial_name), lock_timeout=TIMEOUT_SECONDS) as experiment:
        yield experiment


@pytest.fixture
def short_timeout_client(trial, trial_name, proxy):
    """A client for the tests in which reconnection fails, which it retries for `lock_timeout` seconds."""
    with Experiment.open(proxy.build_url(trial_name), lock_timeout=1) as experiment:
        yield experiment


@pytest.fixture
def large_trial(url):
    with Experiment.create(url, Design(budget=100_000, method="balanced"), lock_timeout=TIMEOUT_SECONDS) as experiment:
        yield experiment


def allocate_during_faults(trial, inject_fault, fault_count):
    """Allocate in a thread, call `inject_fault` after each few allocations, and return those acknowledged."""
    allocations, stop = [], threading.Event()

    def allocate_until_stopped():
        while not stop.is_set():
            allocations.append(trial.allocate())

    with ThreadPoolExecutor() as executor:
        writer = executor.submit(allocate_until_stopped)
        try:
            for _ in range(fault_count):
                target_count = len(allocations) + 8
                while len(allocations) < target_count and not writer.done():
                    time.sleep(0.005)
                inject_fault()
        finally:
            stop.set()
        writer.result()
    return allocations


def list_arms(subjects):
    return [(subject.subject, subject.arm) for subject in subjects]


def test_server_crashes_neither_lose_nor_repeat_writes(server, large_trial):
    def restart_server():
        server.kill()
        server.start()

    allocations = allocate_during_faults(large_trial, restart_server, fault_count=4)
    assert list_arms(large_trial.subjects()) == list_arms(allocations)
    assert large_trial.verify()


def test_terminated_backends_neither_lose_nor_repeat_writes(server, endpoint, large_trial, trial_name):
    script = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name LIKE 'tsna%'"
    with Experiment.open(endpoint.build_url(trial_name), lock_timeout=TIMEOUT_SECONDS) as client:
        allocations = allocate_during_faults(client, lambda: server.execute_sql(script), fault_count=20)
    assert list_arms(large_trial.subjects()) == list_arms(allocations)


@for_recoverable_faults
def test_interrupted_allocation_is_saved_once(client, trial, proxy, fault):
    proxy.fault = fault
    allocation = client.allocate()
    assert proxy.fault is None
    assert list_arms(trial.subjects()) == list_arms([allocation])


@for_recoverable_faults
def test_interrupted_allocation_is_published_once(client, proxy, fault):
    events = []
    client.subscribe(events.append)
    proxy.fault = fault
    client.allocate()
    assert len(events) == 1


@for_recoverable_faults
def test_interrupted_bookmark_write_is_saved(client, trial, proxy, fault):
    trial.add_note("rain")
    store = client._service.store
    proxy.fault = fault
    store.write(lambda transaction: transaction.set_bookmark("kind", "name", "data"))
    assert store.read(lambda transaction: transaction.get_bookmarks("kind")) == {"name": "data"}


@for_recoverable_faults
def test_interrupted_creation_succeeds(proxy, trial_name, design, fault):
    proxy.fault = fault
    with Experiment.create(proxy.build_url(trial_name), design) as created:
        assert proxy.fault is None
        assert created.verify()


def test_unconfirmed_commit_is_reported_as_possibly_saved(short_timeout_client, trial, proxy):
    proxy.fault = "go_offline"
    with pytest.raises(FileError, match="may have been saved"):
        short_timeout_client.allocate()
    assert trial.status().allocated == 1


def test_unconfirmed_creation_is_reported_as_possibly_saved(proxy, trial_name, design, monkeypatch):
    monkeypatch.setattr("tsna_sdk.store.postgres.store.CREATE_LOCK_TIMEOUT_SECONDS", 0.2)
    proxy.fault = "go_offline"
    with pytest.raises(FileError, match="may have been saved"):
        Experiment.create(proxy.build_url(trial_name), design)


def test_write_that_never_began_is_reported_as_not_written(short_timeout_client, proxy):
    proxy.close()
    with pytest.raises(FileError, match="Nothing was written"):
        short_timeout_client.allocate()


def test_failed_read_does_not_deny_earlier_write(short_timeout_client, proxy):
    short_timeout_client.allocate()
    proxy.close()
    with pytest.raises(FileError, match="cannot be reached") as raised:
        short_timeout_client.status()
    assert "Nothing was written" not in str(raised.value)
