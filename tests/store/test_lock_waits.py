"""A writer waits while the lock's holder makes progress. The clock is simulated, so no test depends on real time."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from time import monotonic

import pytest

from tests.helpers import TIMEOUT_SECONDS
from tsna_sdk import Design, Experiment, TrialBusy, locate
from tsna_sdk.replication.verify import audit
from tsna_sdk.store import heartbeat, open_store
from tsna_sdk.store.heartbeat import Heartbeat, ProgressTimeout

LOCK_TIMEOUT_SECONDS = 0.05
POLL_COUNT = 5


class Clock:
    def __init__(self):
        self.seconds = 0.0

    def __call__(self):
        return self.seconds


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(heartbeat, "monotonic", simulated := Clock())
    return simulated


@pytest.fixture
def write_during_long_write(trial_location, clock, monkeypatch):
    """A function that adds a note while another client holds the lock, and calls `holder_step` between its polls.

    Each poll takes a simulated second, which is longer than the timeout.
    """
    has_expired = ProgressTimeout.has_expired
    polled, resumed = threading.Semaphore(0), threading.Semaphore(0)

    def poll_and_pause(timeout, marker):
        is_expired = has_expired(timeout, marker)
        if not is_expired:
            polled.release()
            resumed.acquire(timeout=TIMEOUT_SECONDS)
        return is_expired

    def write(holder_step):
        def run_long_write(transaction):
            note = executor.submit(waiter.add_note, "rain")
            note.add_done_callback(lambda _: polled.release(POLL_COUNT))
            for _ in range(POLL_COUNT):
                polled.acquire(timeout=TIMEOUT_SECONDS)
                clock.seconds += 1
                holder_step(transaction)
                resumed.release()
            resumed.release(1_000_000)
            return note

        monkeypatch.setattr(ProgressTimeout, "has_expired", poll_and_pause)
        holder.write(run_long_write).result(TIMEOUT_SECONDS)
        return list(waiter.events())[-1]

    with (
        Experiment.create(trial_location, Design(budget=40), seed=1, lock_timeout=LOCK_TIMEOUT_SECONDS) as waiter,
        closing(open_store(locate(trial_location), audit)) as holder,
        ThreadPoolExecutor(1) as executor,
    ):
        yield write


def test_write_outlasts_timeout_while_holder_makes_progress(write_during_long_write, trial_location, clock):
    path = locate(trial_location)

    def run_query(transaction):
        previous_time = path.stat().st_mtime_ns if isinstance(path, Path) else None
        transaction.read_events(0)
        # A file's modification time advances only once in a tick of the system's clock.
        deadline = monotonic() + TIMEOUT_SECONDS
        while previous_time and path.stat().st_mtime_ns == previous_time and monotonic() < deadline:
            clock.seconds += 1
            transaction.read_events(0)

    assert write_during_long_write(run_query).text == "rain"


def test_write_times_out_while_holder_is_stuck(write_during_long_write):
    with pytest.raises(TrialBusy, match="Nothing was written"):
        write_during_long_write(lambda transaction: None)


def test_timeout_restarts_when_marker_changes(clock):
    timeout, results = ProgressTimeout(10), []
    for clock.seconds, marker in [(1, "a"), (9, "b"), (18, "b"), (19, "b")]:
        results.append(timeout.has_expired(marker))
    assert results == [False, False, False, True]


def test_heartbeat_signals_once_in_each_interval(clock):
    signal_times = []
    beat = Heartbeat(lambda: signal_times.append(clock.seconds))
    for clock.seconds in (0.01, 0.2, 0.21, 0.4):
        beat.report_progress()
    assert signal_times == [0.2, 0.4]
