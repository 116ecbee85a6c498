"""Kills, Ctrl-C and full disks."""

import os
import random
import shutil
import sys
import time
from contextlib import suppress

import pytest

from tests.helpers import enroll, get_arm_initials, run_python
from tests.resumable_trials import get_process_context, run_clustered_trial, run_two_arm_trial
from tsna_sdk import Experiment, InvalidInput

KILL_COUNT = int(os.environ.get("TSNA_KILLS", "60"))


def run_writer(script, path, pipe):
    pipe.send(0)
    script(path, pipe.send)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "max_kills"),
    [(run_two_arm_trial, KILL_COUNT), (run_clustered_trial, KILL_COUNT // 4)],
    ids=["two arms", "clustered"],
)
def test_killed_writer_loses_no_acknowledged_event(tmp_path, script, max_kills):
    context, rng = get_process_context(), random.Random(1)
    script(tmp_path / "warm.tsna", int)
    started = time.monotonic()
    expected = script(tmp_path / "uninterrupted.tsna", int)
    max_delay, kill_count, round_number = 3 * (time.monotonic() - started), 0, 0
    while kill_count < max_kills:
        path, acknowledged, round_number = tmp_path / f"{round_number}.tsna", 0, round_number + 1
        for _ in range(3):
            receiver, sender = context.Pipe(duplex=False)
            writer = context.Process(target=run_writer, args=(script, path, sender))
            writer.start()
            sender.close()
            receiver.recv()
            time.sleep(rng.uniform(0, max_delay))
            writer.kill()
            writer.join()
            assert writer.exitcode != 1
            kill_count += writer.exitcode != 0
            with suppress(EOFError, OSError):
                while True:
                    acknowledged = max(acknowledged, receiver.recv())
            if acknowledged or path.exists():
                with Experiment.open(path) as trial:
                    assert trial.verify()
                    assert trial.status().sequence >= acknowledged
        assert script(path, int) == expected


def interrupt_call(call, line):
    """Raise KeyboardInterrupt after `line` lines of SDK code, and return whether `call` executed that many."""
    remaining_lines = [line]

    def trace(frame, event, _):
        if "tsna_sdk" not in frame.f_code.co_filename or "rules" in frame.f_code.co_filename:
            return None
        remaining_lines[0] -= event == "line"
        if remaining_lines[0] < 0:
            raise KeyboardInterrupt
        return trace

    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    return False


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("step", ["allocate", "record"])
def test_keyboard_interrupt_at_any_line_is_atomic(create_trial, tmp_path, step):
    initial_trial, reference_trial = create_trial(9), create_trial(9)
    enroll(initial_trial, 5)
    enroll(reference_trial, 5)
    calls = {"allocate": lambda trial: trial.allocate("x"), "record": lambda trial: trial.record("x", 4)}
    if step == "record":
        initial_trial.allocate("x")

    def finish_calls(trial):
        for call in (*calls.values(), lambda trial: trial.allocate("y")):
            call(trial)
        return get_arm_initials(trial), trial.status()

    expected, line, was_interrupted = finish_calls(reference_trial), 0, True
    while was_interrupted:
        with Experiment.open(shutil.copy(initial_trial.path, tmp_path / "try.tsna")) as trial:
            was_interrupted = interrupt_call(lambda trial=trial: calls[step](trial), line)
            assert bool(trial.last_saved()) == (trial.status() != initial_trial.status())
            assert finish_calls(trial) == expected
        line += 1
    assert line > 100


FULL_DISK = """
import resource, sys, tsna_sdk
trial = tsna_sdk.Experiment.open(sys.argv[1])
unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
for size_limit in (0, 5_000, trial.path.stat().st_size):
    before = trial.status()
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, unlimited[1]))
    try:
        trial.allocate_roster(range(500))
    except tsna_sdk.FileError as error:
        print(error)
    assert trial.status() == before
    resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
trial.allocate_roster(range(500))
"""


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file size")
def test_trial_continues_after_full_disk(create_trial):
    trial, reference_trial = create_trial(500, method="balanced"), create_trial(500, method="balanced")
    assert run_python(FULL_DISK, trial.path).count("The disk is full") == 3
    reference_trial.allocate_roster(range(500))
    assert get_arm_initials(trial) == get_arm_initials(reference_trial)
    assert trial.verify()


FULL_TEMPORARY_DIRECTORY = """
import resource, sys, tsna_sdk
from tsna_sdk.store.sqlite import connection
trial = tsna_sdk.Experiment.open(sys.argv[1])
connection.CACHE_SIZE = "cache_size = 10"
resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, resource.RLIM_INFINITY))
try:
    trial.verify()
except tsna_sdk.FileError as error:
    print(error)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file size")
def test_full_temporary_directory_is_reported(create_trial):
    trial = create_trial(2_000, method="balanced")
    trial.allocate_roster(range(2_000))
    assert "temporary directory is full" in run_python(FULL_TEMPORARY_DIRECTORY, trial.path)


@pytest.fixture
def large_trial(create_trial):
    trial = create_trial(5_000, method="balanced")
    trial.allocate_roster(range(3_000))
    return trial


@pytest.mark.parametrize("nested_method", ["status", "close"])
@pytest.mark.parametrize(
    ("batch_method", "argument"), [("record_many", dict.fromkeys(range(3_000), 1)), ("allocate_roster", range(5_000))]
)
def test_call_from_progress_function_rolls_back_batch(large_trial, batch_method, argument, nested_method):
    expected = large_trial.status()
    with pytest.raises(InvalidInput, match="progress function"):
        getattr(large_trial, batch_method)(argument, progress=lambda *_: getattr(large_trial, nested_method)())
    assert large_trial.status() == expected


def test_batch_completes_if_progress_function_suppresses_nested_call_error(large_trial):
    def try_adding_note(*_):
        with suppress(InvalidInput):
            large_trial.add_note("halfway")

    initial_sequence = large_trial.status().sequence
    large_trial.record_many(dict.fromkeys(range(3_000), 1), progress=try_adding_note)
    assert large_trial.status().sequence == initial_sequence + 3_000
    assert large_trial.verify()
