import asyncio
import json
import random
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest

from tests.helpers import ROOT, TIMEOUT_SECONDS, enroll, run_python
from tsna_sdk import Design, Experiment, InvalidInput, NoteAdded, SubjectAllocated, TrialBusy


@pytest.fixture
def trial(trial_location):
    with Experiment.create(trial_location, Design(budget=40), seed=1) as experiment:
        yield experiment


def test_consumer_resumes_after_handler_error(trial, trial_location, run_cli):
    enroll(trial, 5)
    sent, fingerprint = [], trial.verify().fingerprint

    def send(event):
        if len(sent) == 2:
            raise ConnectionError("the gateway is down")
        sent.append(event.subject)

    with pytest.raises(ConnectionError):
        trial.consume("texts", send, SubjectAllocated)
    consumer_status = trial.status().consumers["texts"]
    assert consumer_status.behind == 3
    assert "the gateway is down" in consumer_status.problem
    assert "gateway" in run_cli("status", trial_location)[1]
    with Experiment.open(trial_location) as reopened:
        assert reopened.consume("texts", lambda event: sent.append(event.subject), SubjectAllocated) == 3
    assert sent == [subject.subject for subject in trial.subjects()]
    assert (trial.status().consumers["texts"].behind, trial.status().consumers["texts"].problem) == (0, None)
    assert trial.verify().fingerprint == fingerprint
    trial.forget_consumer("texts")
    assert trial.status().consumers == {}
    assert trial.consume("texts", str, SubjectAllocated) == 5


@pytest.mark.slow
def test_consumer_name_is_exclusive_across_processes(trial, trial_location):
    second = "import sys, tsna_sdk\ntry: print(tsna_sdk.Experiment.open(sys.argv[1]).consume(sys.argv[2], str))"
    second += "\nexcept tsna_sdk.TrialBusy: print('busy')"

    def check_lock_is_exclusive(event):
        assert [run_python(second, trial_location, name).strip() for name in ("texts", "other")] == ["busy", "1"]
        with pytest.raises(TrialBusy):
            trial.consume("texts", str)
        assert run_python(second, trial_location, "texts").strip() == "busy"

    assert trial.consume("texts", check_lock_is_exclusive) == 1
    assert run_python(second, trial_location, "texts").strip() == "0"


def test_following_consumer_receives_writes_until_close(trial, trial_location):
    handled, received_event = [], threading.Event()
    follower = Experiment.open(trial_location)

    def handle(event):
        handled.append(event.text)
        received_event.set()

    thread = threading.Thread(target=follower.consume, args=["notes", handle, NoteAdded], kwargs={"follow": True})
    thread.start()
    enroll(trial, 2)
    trial.add_note("rain")
    assert received_event.wait(TIMEOUT_SECONDS)
    follower.close()
    thread.join(TIMEOUT_SECONDS)
    assert handled == ["rain"]
    assert not thread.is_alive()


def test_skipped_events_cost_no_write_each(create_trial):
    trial = create_trial(3_000, method="balanced")
    trial.allocate_roster(range(2_500))

    def read_change_counter():
        return int.from_bytes(trial.path.read_bytes()[24:28])

    before = read_change_counter()
    assert trial.consume("notes", print, NoteAdded) == 0
    assert read_change_counter() - before <= 2
    before = read_change_counter()
    assert trial.consume("notes", print, NoteAdded) == 0
    assert read_change_counter() == before


@pytest.mark.slow
def test_outbox_sends_each_text_once_under_random_kills(tmp_path):
    rng, kill_count = random.Random(5), 0
    example = (ROOT / "examples/outbox.py").read_text(encoding="utf-8")
    # The gateway responds after a delay, so that kills also occur between its commit and the consumer's.
    # Each response consumes a byte of stdin, which bounds the child's progress if this process is descheduled.
    sending = "event.subject, message])\n"
    delay = "    print(flush=True); time.sleep(0.01); sys.stdin.read(1)\n"
    command = [sys.executable, "-c", "import sys, time\n" + example.replace(sending, sending + delay)]
    while True:
        response_count = rng.randint(3, 7)
        with subprocess.Popen(command, bufsize=0, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
            child.stdin.write(b"x" * response_count)
            if any(child.stdout.readline().strip() for _ in range(response_count)):
                break
            time.sleep(rng.uniform(0, 0.02))
            child.kill()
        kill_count += 1
        assert kill_count < 40
    with closing(sqlite3.connect(tmp_path / "gateway.db")) as gateway:
        sent = gateway.execute("SELECT phone, message FROM sent ORDER BY rowid").fetchall()
    with Experiment.open(tmp_path / "outbox.tsna") as trial:
        assert sent == [(subject.subject, f"You are in the {subject.arm} group.") for subject in trial.subjects()]
    assert len(sent) == 30
    assert kill_count >= 3


def test_watch_does_not_block_event_loop(trial, trial_location):
    async def main():
        async def wait_for_note():
            return await anext(event.text async for event in trial.watch() if isinstance(event, NoteAdded))

        waiting, canceled = asyncio.create_task(wait_for_note()), asyncio.create_task(wait_for_note())
        await asyncio.sleep(0.1)
        canceled.cancel()
        with Experiment.open(trial_location) as other:
            other.add_note("rain")
        return await asyncio.wait_for(waiting, TIMEOUT_SECONDS)

    assert asyncio.run(main()) == "rain"


def test_async_handler_is_rejected_without_losing_events(create_trial):
    trial = create_trial()

    async def handle_event(event):
        pass

    for call in (trial.subscribe, lambda function: trial.consume("a", function)):
        with pytest.raises(InvalidInput, match="watch"):
            call(handle_event)
    with pytest.raises(InvalidInput, match="watch"):
        trial.consume("a", lambda event: handle_event(event))
    assert trial.consume("a", str) == 1


def test_slow_handler_does_not_block_other_threads(create_trial):
    trial, handled, entered, release = create_trial(), [], threading.Event(), threading.Event()

    def block_until_released(event):
        entered.set()
        assert release.wait(TIMEOUT_SECONDS)
        handled.append(event.subject)

    trial.subscribe(block_until_released, SubjectAllocated)
    first = threading.Thread(target=trial.allocate, args=["a"])
    first.start()
    assert entered.wait(TIMEOUT_SECONDS)
    assert trial.allocate("b")
    assert handled == []
    release.set()
    first.join()
    trial.close()
    assert handled == ["a", "b"]


def test_log_command_consumes_events(create_trial, run_cli):
    trial = create_trial()
    assert len(run_cli("log", trial.path, "--consumer", "pipe")[1].splitlines()) == 1
    trial.allocate("a")
    assert json.loads(run_cli("log", trial.path, "--consumer", "pipe", "--json")[1])["subject"] == "a"
    assert run_cli("log", trial.path, "--consumer", "pipe") == (0, "", "")
    assert run_cli("log", trial.path, "--consumer", "pipe", "--forget")[0] == 0
    assert not trial.status().consumers
