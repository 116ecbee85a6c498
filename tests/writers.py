"""Eight writers at once, for a test and for the benchmark."""

import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

from tests.helpers import draw_outcome
from tests.resumable_trials import get_process_context
from tsna_sdk import EnrollmentClosed, Experiment


def enroll_until_closed(trial):
    """Return this worker's allocations and its longest call duration."""
    allocations, max_seconds = [], 0.0
    with Experiment.open(trial) if isinstance(trial, Path) else nullcontext(trial) as shared:
        while True:
            started = time.monotonic()
            try:
                allocations.append(shared.allocate(extend_pilot=True))
            except EnrollmentClosed:
                return allocations, max_seconds
            allocated = time.monotonic()
            shared.record(allocations[-1].subject, draw_outcome(allocations[-1].subject, allocations[-1].arm))
            max_seconds = max(max_seconds, allocated - started, time.monotonic() - allocated)


def run_eight_workers(trial, kind):
    """Enroll with eight "threads" or "processes", which start together so that none finds enrollment closed."""
    if kind == "threads":
        pool = ThreadPoolExecutor(8, initializer=threading.Barrier(8).wait)
    else:
        context = get_process_context()
        pool = ProcessPoolExecutor(8, context, initializer=context.Barrier(8).wait)
    with pool:
        return list(pool.map(enroll_until_closed, [trial if kind == "threads" else trial.path] * 8))
