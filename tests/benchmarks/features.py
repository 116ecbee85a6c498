"""One season, step by step, through each interface."""

import asyncio
import os
import random
import re
import shutil
import sys
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple

from tests.benchmarks.isolation import run_isolated_with_peak
from tests.benchmarks.measuring import measure_interleaved, measure_seconds, run_process
from tsna_sdk import Candidate, Design, Experiment, report, tables

TSNA = Path(sys.executable).with_name("tsna")
SINGLE_CALL_COUNT = 9
TIMEOUT_SECONDS = 40


class Step(NamedTuple):
    """One step of a season, in each interface. `n` counts its repetitions.

    `sdk` is an expression. In `console`, keys alternate with the text to wait for, and the last pair is timed. Keys
    that start with ! name an action of the palette. `prepare` writes the step's input, and is not timed.
    """

    sdk: str
    command: str
    console: tuple[str, ...]
    prepare: Callable | None = None
    is_repeated: bool = False


class Season(NamedTuple):
    """`create_trial` writes t.tsna, on which the steps run in order."""

    create_trial: Callable
    steps: dict[str, Step]


def format_household_id(number):
    return f"KE/{number * 7919 % 10_000_019:08}"


def write_roster(directory, size):
    with Path(directory, "roster.csv").open("w", encoding="utf-8") as roster:
        roster.write("hh_id,village,members\n")
        roster.writelines(f"{format_household_id(number)},Thiès,{number % 9}\n" for number in range(size))


def write_export(directory, rng):
    """Write a Kobo-like export of all but one of those pending."""
    with (
        Experiment.open(Path(directory, "t.tsna")) as trial,
        Path(directory, "export.csv").open("w", encoding="utf-8") as export,
    ):
        export.write('"start";"hh_id";"yield_kg";"_uuid";"_validation_status"\n')
        pending = trial.subjects(state="pending")
        next(pending)
        for subject in pending:
            value = f"{rng.lognormvariate(6, 0.3 if subject.arm == 'control' else 0.5) + 0.01:.2f}".replace(".", ",")
            export.write(
                f'"2027-03-01 09:01:12";"{subject.subject}";"{value}";"{rng.getrandbits(128):032x}";"Approved"\n'
            )


def create_trial(directory, size):
    Experiment.create(Path(directory, "t.tsna"), Design(budget=size, outcome="yield_kg")).close()
    write_roster(directory, size - 2 * SINGLE_CALL_COUNT)


def get_menu_steps(name):
    return "7", "Verify the trial", f"<{name}>"


def _build_roster_step(out):
    return Step(
        f"tables.import_roster(trial, 'roster.csv', out='{out}')",
        f"allocate t.tsna --roster roster.csv --out {out}",
        (
            *get_menu_steps("roster"),
            "Type part",
            "roster.csv\n",
            "cannot be undone",
            "\t" * 2 + out,
            out,
            "✓",
            "Allocated",
        ),
    )


_IMPORT = Step(
    "tables.import_outcomes(trial, 'export.csv')",
    "import t.tsna export.csv",
    (*get_menu_steps("import"), "Type part", "export.csv\n", "Would import", "✓", "Imported"),
    prepare=write_export,
)
STEPS = {
    "roster, pilot": _build_roster_step("first.csv"),
    "import, pilot": _IMPORT,
    "close the pilot": Step(
        "trial.close_pilot(reason='x')", "close-pilot t.tsna --reason x", ("cx", "Reason", "\n", "▶ Adaptive")
    ),
    "roster": _build_roster_step("second.csv"),
    "import": _IMPORT,
    "allocate": Step(
        "trial.allocate(f'KE/9999999{n}')",
        "allocate t.tsna KE/9999999{n}",
        ("a", "Type or scan", "KE/9999999{n}\n", "KE/9999999{n} goes to"),
    ),
    "record": Step(
        "trial.record(f'KE/9999999{n}', 400)",
        "record t.tsna KE/9999999{n} 400",
        ("r", "Pending", "KE/9999999{n}\n400\n", "✓ KE/9999999{n}"),
    ),
    "search": Step(
        "list(trial.subjects(search='KE/99999990'))", "", ("/", "Page 1", "KE/99999990", "recorded 400 for KE/99999990")
    ),
    "correct": Step(
        "trial.correct('KE/99999990', n, reason='x')",
        "correct t.tsna KE/99999990 {n} --reason x",
        ("/KE/99999990\n", "recorded 400 for KE/99999990", "c1\nx", "New value", "\n", "Corrected"),
    ),
    "mark missing": Step(
        "trial.mark_missing(f'KE/9999999{n}', reason='x')",
        "missing t.tsna KE/9999999{n} --reason x",
        ("/KE/99999990\n", "corrected KE/99999990", "mx", "Reason", "\n", "Marked"),
    ),
    "note": Step("trial.add_note('x')", "note t.tsna x", ("nx", "Add a note", "\n", "Noted")),
    "status": Step("trial.status()", "status t.tsna", ("7", "Verify the trial", "1", "allocated, pilot")),
    "interim comparison": Step("trial.estimate()", "status t.tsna --interim", ("i", "Log it", "✓", "standard error")),
    "log": Step("sum(1 for _ in trial.events())", "log t.tsna", ("5", "back to")),
    "export": Step(
        "tables.export(trial, 't.csv')", "export t.tsna t.csv", (*get_menu_steps("export"), "Save as", "✓", "Wrote")
    ),
    "protocol": Step(
        "report.write_protocol(trial, 't.md')",
        "protocol t.tsna t.md",
        (*get_menu_steps("protocol"), "Save as", "✓", "Wrote"),
    ),
    "backup": Step(
        "trial.backup('b.tsna')",
        "backup t.tsna b.tsna",
        (*get_menu_steps("backup"), "Save as", "b.tsna", "b.tsna", "✓", "Wrote"),
    ),
    "merge": Step(
        "trial.merge('b.tsna')",
        "merge t.tsna b.tsna",
        (*get_menu_steps("merge"), "Type part", "b.tsna\n", "merges the entries", "✓", "Merged"),
    ),
    "finish": Step("trial.finish(reason='x')", "finish t.tsna --reason x", ("Fx", "Reason", "\n", "▶ Finished")),
    "verify": Step("trial.verify()", "verify t.tsna", (*get_menu_steps("verify"), "Repair", "✓", "Verified")),
    "package": Step(
        "report.write_package(trial, 'p')",
        "package t.tsna p",
        (*get_menu_steps("package"), "New directory", "✓", "Wrote"),
    ),
    "report": Step(
        "report.write_report(trial, 't.html')",
        "report t.tsna t.html",
        (*get_menu_steps("report"), "Save as", "✓", "Wrote"),
    ),
}
CONSTANT_TIME_STEPS = ("allocate", "record", "correct", "mark missing", "note", "status", "interim comparison")
FIELD_SEASON = Season(
    create_trial,
    {name: step._replace(is_repeated=name in (*CONSTANT_TIME_STEPS, "search")) for name, step in STEPS.items()},
)


def measure_sdk_step(path, expression, call_count):
    os.chdir(path.parent)
    with Experiment.open(path) as trial:
        call = eval(f"lambda n: ({expression})", {"trial": trial, "tables": tables, "report": report})
        return median(measure_seconds(call, n) for n in range(call_count))


def measure_console_step(path, keys_and_texts):
    from tests.console_driver import get_menu_keys, run_app, type_text, wait_for_text
    from tsna_tui.console import ConsoleApp

    async def run_console():
        app, times = ConsoleApp(Experiment.open(path)), []
        *lead, keys, confirmation = keys_and_texts
        async with run_app(app, (100, 30)):
            await wait_for_text(app, "Next:")
            for typed, shown in zip(lead[::2], lead[1::2], strict=True):
                if typed.startswith("!"):
                    await app.screen.action_execute(typed[1:])
                else:
                    type_text(app, re.sub(r"<(\w+)>", lambda named: get_menu_keys(named[1]), typed))
                await wait_for_text(app, shown, seconds=TIMEOUT_SECONDS)
            for n in range(SINGLE_CALL_COUNT if "{n}" in keys else 1):
                await asyncio.sleep(0.15)
                started = perf_counter()
                type_text(app, keys.format(n=n))
                await wait_for_text(app, confirmation.format(n=n), seconds=TIMEOUT_SECONDS)
                times.append(perf_counter() - started)
        return median(times)

    return asyncio.run(run_console())


def measure_command_step(directory, command):
    runs = [run_process(TSNA, *command.format(n=n).split(), cwd=directory) for n in range(3 if "{n}" in command else 1)]
    return median(run[1] for run in runs), max(run[2] for run in runs)


def run_season(directory, season, size, interface, last_step=None):
    """Run each step in a process of its own, on fresh random data. Yield its name, seconds and peak megabytes."""
    season.create_trial(directory, size)
    path, rng = directory / "t.tsna", random.Random()
    for name, step in season.steps.items():
        if step.prepare:
            step.prepare(directory, rng)
        if interface == "SDK":
            call_count = SINGLE_CALL_COUNT if step.is_repeated else 1
            yield name, *run_isolated_with_peak(measure_sdk_step, path, step.sdk, call_count)
        elif interface == "console":
            yield name, *run_isolated_with_peak(measure_console_step, path, step.console)
        elif step.command:
            yield name, *measure_command_step(directory, step.command)
        if name == last_step:
            break
    shutil.rmtree(directory)


def get_running_trial(directory, size):
    """Return the path of a plain trial with `size` recorded subjects and room for more. Create it on first use."""
    path = directory / f"running-{size}.tsna"
    if not path.exists():
        with Experiment.create(path, Design(budget=size + 2_000)) as trial:
            for start, end in pairwise([0, trial.design.pilot_size, size]):
                wave = trial.allocate_roster(map(format_household_id, range(start, end)))
                trial.record_many({allocation.subject: random.gauss(400, 50) for allocation in wave})
    return path


def verify_with_late_outcomes(directory, size=20_000, late=400):
    """Return each outcome after the finish issues a new result, which must not cost the replay another pass."""
    trials = {}
    for name, on_time in (("late", size - late), ("prompt", size)):
        trial = Experiment.create(Path(directory, f"{name}.tsna"), Design(budget=size, method="balanced", baseline="x"))
        trial.allocate_roster(Candidate(number, baseline=random.random()) for number in range(size))
        trial.record_many({number: random.random() for number in range(on_time)})
        trial.finish(reason="x")
        for number in range(on_time, size):
            trial.record(number, random.random())
        trials[name] = trial.verify
    times = measure_interleaved(3, **trials)
    return times["late"] / times["prompt"]
