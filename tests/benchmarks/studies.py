"""What many arms and outcomes cost, beside a plain trial and beside rpact."""

import random
import shutil
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median

from tests.benchmarks.measuring import measure_interleaved, measure_seconds, run_process
from tsna_sdk import Design, Experiment, planning, tables

BATCH = 30
SUBJECTS = 5_000
# Three treatments and a control in four waves, with the worst dropped on the way.
RPACT_ARMS = """getSimulationMultiArmMeans(getDesignInverseNormal(kMax = 4, typeOfDesign = "noEarlyEfficacy"),
  activeArms = 3, typeOfShape = "linear", muMaxVector = 0.2, stDev = 1, intersectionTest = "Bonferroni",
  typeOfSelection = "epsilon", epsilonValue = 0.1, plannedSubjects = c(62, 125, 187, 250),
  maxNumberOfIterations = trials)"""
# TSNA's own looks, under O'Brien and Fleming's boundary. Its design is worked out before the clock starts.
RPACT_LOOKS = 'design <- getDesignGroupSequential(informationRates = 4:20 / 20, typeOfDesign = "OF")'
RPACT_STOPPING = """getSimulationMeans(design, alternative = 0.1, plannedSubjects = 4:20 * 50,
  maxNumberOfIterations = trials)"""


def _list_outcomes(number):
    return [f"score_{index}" for index in range(number)]


def measure_single_calls(directory):
    """Return the time of an allocate and of a record with 20 arms and 50 outcomes, over a plain trial's."""
    large = {"treatment": [f"arm {number}" for number in range(19)], "outcome": _list_outcomes(50)}
    works = {}
    for name, fields in (("plain", {}), ("large", large)):
        trial = Experiment.create(Path(directory, f"{name}.tsna"), Design(budget=10_000, **fields))
        pilot = [item.subject for item in trial.allocate_roster(f"p{number}" for number in range(1_000))]
        for outcome in trial.design.outcomes:
            trial.record_many({subject: random.random() for subject in pilot}, outcome=outcome.name)
        works[f"allocate {name}"] = _create_batch_runner(trial.allocate)
        works[f"record {name}"] = _create_batch_runner(
            lambda subject, trial=trial: trial.record(subject, random.random())
        )
    times = measure_interleaved(7, **works)
    return {call: times[f"{call} large"] / times[f"{call} plain"] for call in ("allocate", "record")}


def _create_batch_runner(call):
    numbers = count()
    return lambda: [call(next(numbers)) for _ in range(BATCH)]


def measure_wide_import(directory):
    """Return the rate for each value with 20 outcomes, over that with one."""
    each_value = {}
    for name, outcomes in (("one", _list_outcomes(1)), ("wide", _list_outcomes(20))):
        design, export = (
            Design(budget=2 * SUBJECTS, method="balanced", outcome=outcomes),
            Path(directory, f"{name}.csv"),
        )
        rows = [[f"s{number}", *(f"{random.gauss(400, 50):.2f}" for _ in outcomes)] for number in range(SUBJECTS)]
        export.write_text("\n".join(map(",".join, [["id", *outcomes], *rows])), encoding="utf-8")
        with Experiment.create(Path(directory, f"{name}.tsna"), design) as trial:
            trial.allocate_roster(row[0] for row in rows)
            each_value[name] = measure_seconds(tables.import_outcomes, trial, export) / len(outcomes)
            assert trial.status().pending == 0
    return each_value["one"] / each_value["wide"]


def _measure_rpact(call, trials, first="NULL"):
    script = f"library(rpact); {first}; trials <- {trials}; cat('', system.time({call})[[3]] / trials, sep = '\\n')"
    return float(
        run_process("Rscript", "-e", f"suppressWarnings(suppressMessages({{{' '.join(script.split())}}}))")[0].split()[
            -1
        ]
    )


def _measure_tsna(design, means, trials, **options):
    models = [planning.Normal(mean, 1) for mean in means]
    return measure_seconds(lambda: planning.simulate(design, *models, replications=trials, **options)) / trials


def compare_with_rpact():
    """Return the rates of simulating four arms, and early stopping on one core, over those of rpact, or None."""
    if not shutil.which("Rscript"):
        return None
    arms = partial(
        _measure_tsna, Design(budget=1_000, treatment=["a", "b", "c"]), (0.2, 0.133, 0.067, 0), 100_000, waves=4
    )
    stops = Design(budget=1_000, method="balanced", early_stop=True, stop_rule="prove")
    stopping = partial(_measure_tsna, stops, (0.1, 0), 100_000, workers=1)
    # The first run of each loads libraries and works out the boundary, which is outside rpact's clock too.
    arms(), stopping()
    # They take turns, since a shared machine's speed drifts within seconds.
    turns = [_measure_rpact(RPACT_STOPPING, 10_000, RPACT_LOOKS) / stopping() for _ in range(2)]
    return _measure_rpact(RPACT_ARMS, 1_000) / arms(), median(turns)
