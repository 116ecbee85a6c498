"""Many writers on PostgreSQL, beside Optuna and a bare transaction on the same server; and the costs of sites."""

import multiprocessing
import random
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from statistics import median
from time import monotonic

import optuna
import psycopg

from tests import postgres
from tests.benchmarks.measuring import measure_interleaved, measure_seconds
from tsna_sdk import Design, Experiment

optuna.logging.set_verbosity(optuna.logging.ERROR)
WRITERS = (8, 32)
# A new connection is slow until it has prepared its statements, which with 32 writers takes over a second.
WARM_UP_SECONDS, SECONDS, ROUNDS = 1.5, 0.6, 3
NAME = "shared"
BARE_TABLES = "CREATE TABLE bare_head AS SELECT 0 AS n; CREATE TABLE bare_log (n bigint PRIMARY KEY, data text)"


def _create_tsna_writer(server, name):
    trial = Experiment.open(server.build_url(name), lock_timeout=60)
    return lambda: trial.record(trial.allocate(f"s{random.getrandbits(64)}").subject, random.random())


def _create_optuna_writer(server, name):
    storage = optuna.storages.RDBStorage(
        _build_optuna_url(server), skip_table_creation=True, skip_compatibility_check=True
    )
    study = optuna.load_study(study_name=name, storage=storage, sampler=optuna.samplers.RandomSampler())

    def write_subject():
        trial = study.ask()
        trial.suggest_categorical("arm", ["treatment", "control"])
        study.tell(trial, random.random())

    return write_subject


def _build_optuna_url(server):
    return server.build_url().replace("postgresql", "postgresql+psycopg")


def _create_bare_writer(server, name):
    """Two transactions for a subject, each of which locks a row, appends another and moves the first on."""
    connection = psycopg.connect(server.build_url())

    def write_subject():
        for _ in range(2):
            (number,) = connection.execute("SELECT n FROM bare_head FOR UPDATE").fetchone()
            connection.execute("INSERT INTO bare_log VALUES (%s, %s)", [number, name])
            connection.execute("UPDATE bare_head SET n = %s", [number + 1])
            connection.commit()

    return write_subject


SYSTEMS = {"TSNA": _create_tsna_writer, "bare": _create_bare_writer, "Optuna": _create_optuna_writer}


def _write(server, orders):
    """Keep a connection for each system, and answer each order with the subjects done before its deadline."""
    writers = {system: make(server, NAME) for system, make in SYSTEMS.items()}
    while True:
        system, deadline = orders.recv()
        subjects = 0
        while not subjects or monotonic() < deadline:
            writers[system]()
            subjects += 1
        orders.send(subjects)


def _measure_rate(workers, system, duration):
    started = monotonic()
    for worker in workers:
        worker.send((system, started + duration))
    return sum(worker.recv() for worker in workers) / (monotonic() - started)


@contextmanager
def _start_workers(server):
    """Return a pipe to each of the writers' processes."""
    context = multiprocessing.get_context("fork")
    pipes = [context.Pipe() for _ in range(max(WRITERS))]
    processes = [context.Process(target=_write, args=(server, child_end)) for _, child_end in pipes]
    try:
        for process, (_, child_end) in zip(processes, pipes, strict=True):
            process.start()
            child_end.close()
        yield [parent_end for parent_end, _ in pipes]
    finally:
        for process in filter(context.Process.is_alive, processes):
            process.kill()


def _prepare(server):
    server.execute_sql(BARE_TABLES)
    with Experiment.create(
        server.build_url(NAME), Design(budget=1_000_000, method="balanced", pilot_fraction=1e-6)
    ) as trial:
        trial.allocate_roster(range(100))
    storage = optuna.storages.RDBStorage(_build_optuna_url(server))
    optuna.create_study(study_name=NAME, storage=storage)
    storage.engine.dispose()


def measure_server_rates():
    """Return subjects a second, by the number of writers and by system. There are none without PostgreSQL."""
    if not postgres.find_bin_directory():
        return {}
    # Not the temporary directory, which may live in memory and never sync.
    server, results = postgres.Server(parent="/var/tmp"), {}
    try:
        _prepare(server)
        with _start_workers(server) as workers:
            for system in SYSTEMS:
                _measure_rate(workers, system, duration=0)
                _measure_rate(workers, system, WARM_UP_SECONDS)
            for writers in WRITERS:
                # They take turns, so that a slow moment of the disk hits them all.
                rounds = [
                    {item: _measure_rate(workers[:writers], item, SECONDS) for item in SYSTEMS} for _ in range(ROUNDS)
                ]
                results[writers] = {system: median(item[system] for item in rounds) for system in SYSTEMS}
    finally:
        server.remove()
    return results


def measure_site_issue_cost(directory, size=20_000):
    """Return the time to issue a site's first file, over that of a backup."""
    numbers = count()
    with Experiment.create(Path(directory, "home.tsna"), Design(budget=2 * size, method="balanced")) as home:
        home.record_many({item.subject: round(random.gauss(0, 1), 3) for item in home.allocate_roster(range(size))})

        def issue_site():
            name = f"site{next(numbers)}"
            home.issue_site(Path(directory, f"{name}.tsna"), name, slots=100)

        times = measure_interleaved(
            3, issue=issue_site, backup=lambda: home.backup(Path(directory, f"backup{next(numbers)}.tsna"))
        )
    return times["issue"] / times["backup"]


def measure_merge_growth(directory):
    """Return the time to merge 20 new subjects from a site that has 10,000, over that from one that has 100."""
    times, numbers = {}, count()
    for size in (100, 10_000):
        home = Experiment.create(Path(directory, f"home{size}.tsna"), Design(budget=20_000, method="balanced"))
        home.issue_site(path := Path(directory, f"site{size}.tsna"), "north", slots=size + 200)
        site, durations = Experiment.open(path), []
        for new in (size, *[20] * 7):
            wave = site.allocate_roster(f"s{next(numbers)}" for _ in range(new))
            site.record_many({item.subject: random.random() for item in wave})
            durations.append(measure_seconds(home.merge, path))
        times[size] = median(durations[1:])
    return times[10_000] / times[100]
