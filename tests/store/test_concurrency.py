import pytest

from tests.helpers import TIMEOUT_SECONDS, enroll
from tests.resumable_trials import get_process_context
from tests.writers import run_eight_workers
from tsna_sdk import AwaitingPilot, Design, Experiment


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["processes", "threads"])
def test_eight_writers_all_progress_without_loss(create_trial, kind):
    trial = create_trial(1_000)
    results = run_eight_workers(trial, kind)
    assert sorted(
        (allocation.subject, allocation.arm) for allocations, _ in results for allocation in allocations
    ) == sorted((subject.subject, subject.arm) for subject in trial.subjects())
    assert (trial.status().allocated, trial.status().stage) == (1_000, "finished")
    assert trial.verify()
    assert all(allocations for allocations, _ in results)


def allocate_after_barrier(path, name, barrier, results):
    barrier.wait()
    with Experiment.create(path, Design(budget=40), resume=True) as trial:
        try:
            results.put(trial.allocate(name).subject)
        except AwaitingPilot:
            results.put(None)


def run_race(path):
    context = get_process_context()
    barrier, results = context.Barrier(2), context.Queue()
    workers = [context.Process(target=allocate_after_barrier, args=(path, name, barrier, results)) for name in "ab"]
    for worker in workers:
        worker.start()
    subject_ids = [results.get(timeout=TIMEOUT_SECONDS) for _ in workers]
    for worker in workers:
        worker.join()
    return subject_ids


@pytest.mark.slow
def test_exactly_one_process_gets_last_pilot_slot(create_trial):
    for _ in range(3):
        trial = create_trial()
        enroll(trial, 11, None)
        assert run_race(trial.path).count(None) == 1
        assert trial.status().allocated == 12


def test_two_processes_create_same_trial(tmp_path):
    assert sorted(run_race(tmp_path / "t.tsna")) == ["a", "b"]
    with Experiment.open(tmp_path / "t.tsna") as trial:
        assert trial.status().allocated == 2
