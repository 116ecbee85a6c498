import threading
from datetime import timedelta
from itertools import islice

from tests.helpers import TIMEOUT_SECONDS, enroll, run_python
from tsna_sdk import Experiment, NoteAdded, PilotClosed, SubjectAllocated


def test_handlers_run_in_order_after_commit(create_trial, caplog):
    trial, received, on_disk = create_trial(), [], []

    def check(event):
        with Experiment.open(trial.path) as other:
            on_disk.append(other.status().sequence >= event.sequence)

    trial.subscribe(lambda event: 1 / 0)
    trial.subscribe(lambda event: trial.add_note(f"saw {event.subject}"), SubjectAllocated)
    trial.subscribe(check)
    unsubscribe = trial.subscribe(received.append)
    trial.allocate_roster(["a", "b"])
    assert received == list(trial.events(after=1))
    assert [type(event) for event in received] == [SubjectAllocated] * 2 + [NoteAdded] * 2
    assert on_disk == [True] * 4
    assert "ZeroDivisionError" in caplog.text
    unsubscribe()
    unsubscribe()
    trial.allocate()
    assert len(received) == 4


def test_events_have_operator_and_time_but_no_seed(create_trial):
    trial, closed = create_trial(seed="very-secret"), []
    trial.subscribe(closed.append, PilotClosed)
    with Experiment.open(trial.path, operator="team-b") as other:
        enroll(other, 1)
    enroll(trial, 11)
    events = list(trial.events())
    assert events[1].operator == "team-b"
    assert events[1].time.utcoffset() == timedelta(0)
    assert [event.pi_hat for event in closed] == [trial.status().pi_hat]
    assert "very-secret" not in repr([events, trial, trial.status()])
    assert str(trial.status()).isascii()


def test_follow_sees_another_process_and_ends_on_close(create_trial):
    trial, received = create_trial(), []
    run_python("import sys, tsna_sdk; tsna_sdk.Experiment.open(sys.argv[1]).allocate('far')", trial.path)
    stream = trial.follow(after=1)
    assert next(stream).subject == "far"
    trial.add_note("later")
    assert [event.text for event in islice(stream, 1)] == ["later"]
    follower = threading.Thread(target=lambda: received.extend(stream))
    follower.start()
    trial.close()
    follower.join(TIMEOUT_SECONDS)
    assert not follower.is_alive()
    assert received == []


def test_partly_read_iterator_blocks_no_writer(create_trial):
    trial = create_trial(3_000, method="balanced")
    trial.allocate_roster(range(2_900))
    subjects, events = trial.subjects(), trial.events()
    next(subjects), next(events)
    with Experiment.open(trial.path) as other:
        other.allocate("last")
    assert [subject.position for subject in subjects] == list(range(2, 2_902))
