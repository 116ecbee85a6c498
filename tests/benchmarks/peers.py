"""The same jobs by raw sqlite3, Optuna and eventsourcing, each with its own defaults. Times are per subject."""

import json
import random
import sqlite3
import sys
from collections import Counter
from itertools import count
from pathlib import Path

import optuna
from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event
from optuna.storages.journal import JournalFileBackend, JournalStorage

from tests.benchmarks.features import format_household_id
from tests.benchmarks.measuring import measure_interleaved, measure_processor_seconds
from tests.writers import run_eight_workers
from tsna_sdk import Design, Experiment
from tsna_sdk.store.sqlite.connection import JOURNAL_MODE, SETTINGS

optuna.logging.set_verbosity(optuna.logging.ERROR)
ARMS = ["treatment", "control"]
BATCH = 10


class Trial(Aggregate):
    def __init__(self):
        self.arms, self.outcomes = {}, {}

    @event("Allocated")
    def allocate(self, subject, arm):
        self.arms[subject] = arm

    @event("Recorded")
    def record(self, subject, value):
        self.outcomes[subject] = value


def _create_application(path):
    return Application(
        env={"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": str(path), "IS_SNAPSHOTTING_ENABLED": "y"}
    )


def _create_storage(path):
    return JournalStorage(JournalFileBackend(str(path))) if path.suffix == ".log" else f"sqlite:///{path}"


def _create_study(path):
    return optuna.create_study(storage=_create_storage(path), study_name="t", sampler=optuna.samplers.RandomSampler())


def _create_tsna_writer(trial):
    def write_subject(number):
        trial.allocate(format_household_id(1_000_000 + number))
        trial.record(format_household_id(1_000_000 + number), random.random())

    return write_subject


def _create_sqlite_writer(path):
    db = sqlite3.connect(path, isolation_level=None)
    for setting in (f"journal_mode = {JOURNAL_MODE}", *SETTINGS):
        db.execute(f"PRAGMA {setting}")
    db.execute("CREATE TABLE events (id INTEGER PRIMARY KEY, data)")

    def write_subject(number):
        for value in ("control", 0.5):
            db.execute("INSERT INTO events (data) VALUES (?)", [json.dumps({"subject": number, "value": value})])

    return write_subject


def _create_optuna_writer(path):
    study = _create_study(path)

    def write_subject(_):
        trial = study.ask()
        trial.suggest_categorical("arm", ARMS)
        study.tell(trial, random.random())

    return write_subject


def _create_eventsourcing_writer(path):
    application, trial = _create_application(path), Trial()

    def write_subject(number):
        trial.allocate(f"s{number}", "control")
        application.save(trial)
        trial.record(f"s{number}", random.random())
        application.save(trial)

    return write_subject


def _measure_time_per_subject(writers):
    numbers = count()
    batches = {
        name: lambda write_subject=write_subject: [write_subject(next(numbers)) for _ in range(BATCH)]
        for name, write_subject in writers.items()
    }
    return {name: time / BATCH for name, time in measure_interleaved(11, **batches).items()}


def measure_fastest_peers(directory):
    """Return the times of the peers that a roster and an import are compared with."""
    return _measure_time_per_subject(
        {
            "Optuna journal": _create_optuna_writer(directory / "optuna.log"),
            "eventsourcing": _create_eventsourcing_writer(directory / "events.db"),
        }
    )


def measure_single_writes(directory, small_path, large_path):
    with Experiment.open(small_path) as small, Experiment.open(large_path) as large:
        return _measure_time_per_subject(
            {
                "small": _create_tsna_writer(small),
                "sqlite3": _create_sqlite_writer(directory / "raw.db"),
                "large": _create_tsna_writer(large),
                "Optuna SQLite": _create_optuna_writer(directory / "optuna.db"),
            }
        )


def measure_reopening_speed(directory, trial_path, size):
    """Return the speed of opening a trial of `size` subjects and counting its arms, over the fastest peer's."""
    arms = {"arm": optuna.distributions.CategoricalDistribution(ARMS)}
    _create_study(directory / "r.log").add_trials(
        optuna.create_trial(params={"arm": ARMS[n % 2]}, distributions=arms, value=n) for n in range(size)
    )
    application, stored = _create_application(directory / "r-events.db"), Trial()
    for number in range(size):
        stored.allocate(f"s{number}", ARMS[number % 2])
        stored.record(f"s{number}", random.random())
    application.save(stored)
    application.take_snapshot(stored.id)

    def reopen_tsna():
        with Experiment.open(trial_path) as trial:
            return str(trial.status())

    def reopen_eventsourcing():
        reopened = _create_application(directory / "r-events.db")
        return Counter(reopened.repository.get(stored.id).arms.values())

    def reopen_optuna(name):
        return Counter(
            item.params["arm"]
            for item in optuna.load_study(study_name="t", storage=_create_storage(directory / name)).get_trials(
                deepcopy=False
            )
        )

    times = measure_interleaved(
        5,
        **{
            "TSNA": reopen_tsna,
            "Optuna journal": lambda: reopen_optuna("r.log"),
            "eventsourcing": reopen_eventsourcing,
        },
    )
    return min(times["Optuna journal"], times["eventsourcing"]) / times["TSNA"]


def measure_optuna_command(directory):
    """Return the processor time of `optuna studies`."""
    study = _create_study(directory / "p.db")
    for _ in range(20):
        study.ask()
    storage = _create_storage(directory / "p.db")
    optuna_command = sys.executable, "-c", "from optuna.cli import main; main()"
    return measure_processor_seconds(*optuna_command, "studies", "--storage", storage, "--quiet")


def measure_longest_wait(directory, kind):
    with Experiment.create(Path(directory, f"{kind}.tsna"), Design(budget=500)) as trial:
        return max(wait for _, wait in run_eight_workers(trial, kind))
