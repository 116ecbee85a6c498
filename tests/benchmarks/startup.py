"""The processor time of quick commands, most of which is their start."""

import sys
from statistics import median

from tests.benchmarks import peers
from tests.benchmarks.features import TSNA
from tests.benchmarks.measuring import measure_processor_seconds
from tsna_sdk import Design, Experiment

REFERENCE_IMPORTS = sys.executable, "-c", "import sqlite_utils, pydantic, rich.console"
ROUND_COUNT, FINISHED_ROUND_COUNT = 7, 3


def _create_plain_trial(path):
    Experiment.create(path, Design(budget=400), seed=1).close()
    return path


def measure_commands(directory):
    """Return each command's median seconds, and its median ratio to `REFERENCE_IMPORTS`."""
    new_path, running_path = (_create_plain_trial(directory / name) for name in ("new.tsna", "running.tsna"))
    with Experiment.open(running_path) as trial:
        trial.allocate_roster(range(ROUND_COUNT))
    rounds = [
        {
            "tsna status": measure_processor_seconds(TSNA, "status", new_path),
            "imports": measure_processor_seconds(*REFERENCE_IMPORTS),
            "tsna record": measure_processor_seconds(TSNA, "record", running_path, subject, 1),
        }
        for subject in range(ROUND_COUNT)
    ]
    seconds = {name: median(times[name] for times in rounds) for name in rounds[0]}
    ratios = {name: median(times[name] / times["imports"] for times in rounds) for name in rounds[0]}
    return seconds | {"optuna studies": peers.measure_optuna_command(directory)}, ratios


def measure_finished_status(directory, finished_path):
    """Return the median seconds of `tsna status` on `finished_path`, and their median ratio to a new trial's."""
    paths = finished_path, _create_plain_trial(directory / "plain.tsna")
    rounds = [[measure_processor_seconds(TSNA, "status", path) for path in paths] for _ in range(FINISHED_ROUND_COUNT)]
    return median(finished for finished, _ in rounds), median(finished / new for finished, new in rounds)
