"""What a consumer and a sync cost, beside the calls that they stand in for."""

import subprocess
import sys
import threading
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

import httpx

from tests import surveys
from tests.benchmarks.measuring import measure_seconds
from tsna_sdk import Design, Experiment, NoteAdded, OutcomeRecorded, sync, tables

SUBMISSIONS = 20_000
NOTE_WRITER_SCRIPT = """
import random, sys, time, tsna_sdk
trial = tsna_sdk.Experiment.open(sys.argv[1])
for _ in range(20):
    time.sleep(random.uniform(0, 0.06))
    trial.add_note("now")
"""


def _create_allocated_trial(path, size):
    trial = Experiment.create(path, Design(budget=2 * size, method="balanced", outcome="income"), seed=1)
    trial.allocate_roster(f"s{number}" for number in range(size))
    return trial


def measure_consumer_step(directory):
    """Return the time of a consumer's step over that of a record."""
    trial, ratios = _create_allocated_trial(Path(directory, "step.tsna"), 500), []
    for start in range(0, 500, 100):
        recording = sum(measure_seconds(trial.record, f"s{number}", number) for number in range(start, start + 100))
        ratios.append(measure_seconds(trial.consume, "timed", id, OutcomeRecorded) / recording)
    return median(ratios)


def measure_longest_delay(directory):
    """Return the most milliseconds from another process's event to a following consumer's handler."""
    trial, delays = _create_allocated_trial(Path(directory, "delay.tsna"), 10), []

    def handle(event):
        delays.append((datetime.now(UTC) - event.time).total_seconds() * 1_000)
        if len(delays) == 20:
            trial.close()

    follower = threading.Thread(target=trial.consume, args=["timed", handle, NoteAdded], kwargs={"follow": True})
    follower.start()
    subprocess.run([sys.executable, "-c", NOTE_WRITER_SCRIPT, trial.path], check=True)
    follower.join()
    return max(delays)


def measure_sync_cost(directory):
    """Return the time of a sync over that of downloading the form and importing the file."""
    central = surveys.MockCentral()
    header, row, *_ = central.read_tables()["endline.csv"]
    rows = [[row[0], f"s{n}", "", n % 977 + 0.5, "yes", f"uuid:{n}", f"uuid:{n}", *row[7:]] for n in range(SUBMISSIONS)]
    central.export = surveys.create_zip({"endline.csv": [header, *rows]})

    def download_and_import(trial):
        with httpx.Client(base_url=f"http://{central.host}/v1", trust_env=False) as client:
            token = client.post("/sessions", json={"email": surveys.USER, "password": surveys.SECRET}).json()["token"]
            headers = {"Authorization": f"Bearer {token}"}
            reply = client.get("/projects/1/forms/endline/submissions.csv.zip", headers=headers)
        (download := Path(directory, "endline.zip")).write_bytes(reply.content)
        assert tables.import_outcomes(trial, download, id="subject_id").new == SUBMISSIONS

    def run_sync(trial):
        assert sync.run(trial, login=central.login).results["endline"].new == SUBMISSIONS

    times = {download_and_import: [], run_sync: []}
    with _create_allocated_trial(Path(directory, "linked.tsna"), SUBMISSIONS) as linked:
        sync.link(linked, central.url, id="subject_id")
    for method in (download_and_import, run_sync) * 2:
        (copy := Path(directory, "synced.tsna")).write_bytes(linked.path.read_bytes())
        with Experiment.open(copy) as trial:
            times[method].append(measure_seconds(method, trial))
    return min(times[run_sync]) / min(times[download_and_import])
