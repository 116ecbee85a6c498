"""Records a writer's I/O calls, then rebuilds the disk as a power cut after each one could leave it."""

import os
import random
import shutil
import subprocess
import sys

import pytest

from tests.helpers import DATA, enroll, run_python
from tsna_sdk import Design, Experiment, TsnaError

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and a C compiler"
)

WRITER = """
import os, sys
from tsna_sdk import Experiment
from tsna_sdk.store.sqlite import connection
connection.JOURNAL_MODE = sys.argv[2]
connection.SETTINGS += tuple(sys.argv[3:])
calls = [
    lambda trial: trial.allocate("x"),
    lambda trial: trial.record("x", 4),
    lambda trial: trial.allocate_roster(range(100, 120)),
]
if subject := os.environ.get("WITHDRAW"):
    calls = [lambda trial: trial.withdraw(subject, reason="took back consent")]
for session in (calls[:2], calls[2:]):
    with Experiment.open(sys.argv[1]) as trial:
        for call in session:
            call(trial)
            with open(os.environ["TRACE"], "a") as trace:
                trace.write(f"acknowledge\\t\\t{trial.status().sequence}\\t0\\n")
"""


def read_trace(path):
    with path.open("rb") as trace:
        while line := trace.readline():
            call, name, offset, size = line.decode().split("\t")
            yield call, name.lstrip("/"), int(offset), trace.read(int(size))


def apply_operation(disk, call, name, offset, data):
    old = disk.get(name, b"").ljust(offset, b"\0")
    disk[name] = old[:offset] + (data + old[offset + len(data) :] if call == "write" else b"")


def generate_disk_states(start, calls):
    """Yield each possible disk state after each of `calls`, with the last acknowledged sequence number."""
    rng, synced, unsynced, synced_names, acknowledged = random.Random(1), {"t.tsna": start}, [], {"t.tsna"}, 0
    for call, name, offset, data in calls:
        if call == "acknowledge":
            acknowledged = offset
        elif call != "sync":
            unsynced.append((call, name, offset, data))
        else:
            # Syncing a file persists its bytes. Only syncing the directory persists its creation or deletion.
            flushed = [
                operation for operation in unsynced if (operation[0] == "unlink" if not name else operation[1] == name)
            ]
            for operation in flushed:
                apply_operation(synced, *operation)
            unsynced = [operation for operation in unsynced if operation not in flushed]
            synced_names |= set() if name else {*synced, *(operation[1] for operation in unsynced)}
        for survival_probability in (0, 0.5, 1):
            disk = dict(synced)
            for operation in unsynced:
                if rng.random() < survival_probability:
                    apply_operation(disk, *operation)
            yield (
                {name: data for name, data in disk.items() if survival_probability or name in synced_names},
                acknowledged,
            )


def count_losses(tmp_path, journal_mode, *settings, initial_path=None):
    live_directory, trace, shim = tmp_path / "live", tmp_path / "trace", tmp_path / "record_io.so"
    live_directory.mkdir()
    subprocess.run(["cc", "-shared", "-fPIC", "-o", shim, DATA / "record_io.c", "-ldl"], check=True)
    if initial_path:
        shutil.copyfile(initial_path, live_directory / "t.tsna")
    else:
        with Experiment.create(live_directory / "t.tsna", Design(budget=40), seed=1) as trial:
            enroll(trial, 11)
    with Experiment.open(live_directory / "t.tsna") as trial:
        start, pinned = trial.path.read_bytes(), trial.verify().fingerprint
    environment = os.environ | {"LD_PRELOAD": str(shim), "WATCH": str(live_directory.resolve()), "TRACE": str(trace)}
    run_python(WRITER, trial.path, journal_mode, *settings, env=environment)
    outcomes = []
    for disk, acknowledged in generate_disk_states(start, read_trace(trace)):
        (recovery_directory := tmp_path / "after").mkdir()
        for name, data in disk.items():
            (recovery_directory / name).write_bytes(data)
        try:
            with Experiment.open(recovery_directory / "t.tsna") as recovered_trial:
                outcomes.append(
                    not recovered_trial.verify(fingerprint=pinned) or recovered_trial.status().sequence < acknowledged
                )
        except TsnaError:
            outcomes.append(True)
        shutil.rmtree(recovery_directory)
    print(f"{journal_mode} {settings}: {sum(outcomes)} losses in {len(outcomes)} power cuts")
    assert len(outcomes) > 100, "the shim saw too little of the I/O"
    return sum(outcomes)


# Windows uses DELETE, and the other systems TRUNCATE.
@pytest.mark.slow
@pytest.mark.parametrize("journal_mode", ["truncate", "delete"])
def test_power_loss_keeps_acknowledged_writes(tmp_path, journal_mode):
    assert count_losses(tmp_path, journal_mode) == 0


@pytest.mark.slow
def test_power_loss_during_upgrade_keeps_all_events(tmp_path):
    assert count_losses(tmp_path, "delete", initial_path=DATA / "released/merged.tsna") == 0


@pytest.mark.slow
def test_power_loss_during_upgrade_and_erasure_keeps_all_events(tmp_path, monkeypatch):
    with Experiment.open(shutil.copyfile(DATA / "released/merged.tsna", tmp_path / "old.tsna")) as trial:
        monkeypatch.setenv("WITHDRAW", next(trial.subjects(state="observed")).subject)
    assert count_losses(tmp_path, "truncate", initial_path=trial.path) == 0


@pytest.mark.slow
def test_power_loss_loses_writes_without_fsync(tmp_path):
    assert count_losses(tmp_path, "truncate", "synchronous = OFF") > 0
