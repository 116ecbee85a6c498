"""One consumer of a name runs at a time on a server, directly or through a pooler."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.helpers import TIMEOUT_SECONDS, enroll
from tsna_sdk import Experiment, FileError, NoteAdded, SubjectAllocated, TrialBusy

BLOCKING_CONSUMER = """
import sys, tsna_sdk
tsna_sdk.Experiment.open(sys.argv[1]).consume("texts", lambda event: (print(flush=True), sys.stdin.read()))
"""


@pytest.fixture
def client(trial, trial_name, endpoint):
    with Experiment.open(endpoint.build_url(trial_name)) as experiment:
        yield experiment


def terminate_lock_holders(server):
    server.execute_sql("SELECT pg_terminate_backend(pid, 10000) FROM pg_locks WHERE locktype = 'advisory'")


def test_second_consumer_is_rejected(client):
    def start_second_consumer(event):
        # Enough attempts to use each of the pool's backends.
        for _ in range(5):
            with pytest.raises(TrialBusy, match="already running"):
                client.consume("texts", str)

    assert client.consume("texts", start_second_consumer) == 1


def test_lock_is_released_after_consume(client, trial):
    client.consume("texts", str)
    assert trial.consume("texts", str) == 0


@pytest.mark.slow
def test_lock_is_released_when_process_is_killed(client):
    command = [sys.executable, "-c", BLOCKING_CONSUMER, str(client.path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.kill()
    handled_count, deadline = None, time.monotonic() + TIMEOUT_SECONDS
    while handled_count is None and time.monotonic() < deadline:
        with suppress(TrialBusy):
            handled_count = client.consume("texts", str)
    assert handled_count == 1


def test_consumer_stops_before_next_event_after_losing_lock(server, client):
    enroll(client, 3, None)
    handled = []

    def handle_and_lose_lock(event):
        handled.append(event.subject)
        terminate_lock_holders(server)

    with pytest.raises(FileError, match="lost its lock"):
        client.consume("texts", handle_and_lose_lock, SubjectAllocated)
    client.consume("texts", lambda event: handled.append(event.subject), SubjectAllocated)
    assert handled == ["1", "2", "3"]


def test_consumer_without_lock_keeps_successors_bookmark(server, client, trial):
    enroll(client, 3, None)

    def lose_lock_to_successor(event):
        terminate_lock_holders(server)
        trial.consume("texts", str, SubjectAllocated)

    with pytest.raises(FileError, match="lost its lock"):
        client.consume("texts", lose_lock_to_successor, SubjectAllocated)
    assert trial.status().consumers["texts"].behind == 0


def test_idle_follower_stops_after_losing_lock(server, client, trial):
    received = threading.Event()
    with ThreadPoolExecutor() as executor, client:
        follower = executor.submit(client.consume, "notes", lambda _: received.set(), NoteAdded, follow=True)
        trial.add_note("rain")
        assert received.wait(TIMEOUT_SECONDS)
        terminate_lock_holders(server)
        with pytest.raises(FileError, match="lost its lock"):
            follower.result(TIMEOUT_SECONDS)


def test_lock_outlasts_idle_transaction_timeout(trial, url):
    trial.add_note("rain")
    with Experiment.open(url.replace("#", "?options=-c%20idle_in_transaction_session_timeout%3D300#")) as client:
        assert client.consume("texts", lambda _: time.sleep(0.5)) == 2


def test_lock_does_not_delay_vacuum(server, client):
    query = (
        "SELECT backend_xmin, backend_xid FROM pg_stat_activity JOIN pg_locks USING (pid) WHERE locktype = 'advisory'"
    )
    rows = []
    client.consume("texts", lambda _: rows.extend(server.execute_sql(query)))
    assert rows == [(None, None)]
