"""The main case: 20,000 subjects, three arms, 100 strata, 9 baselines and 10 outcomes, beside a bare Python loop."""

import csv
import json
import random
import secrets
import shutil
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import process_time

from tests.benchmarks.measuring import measure_processor_seconds
from tsna_sdk import Design, Experiment

SUBJECT_COUNT = 20_000
STRATA = [f"district {number}" for number in range(100)]
BASELINES = [f"baseline_{number}" for number in range(9)]
OUTCOMES = [f"score_{number}" for number in range(10)]
TSNA = sys.executable, "-m", "tsna_tui"
TARGETS = {"allocate --roster": 1, "import": 2, "verify": 2}


def write_inputs(directory, subject_count=SUBJECT_COUNT):
    """Write new.tsna, roster.csv and endline.csv. Seven baselines are numbers, and two are categories."""
    generator, ids = random.Random(1), [f"hh-{number:06}" for number in range(subject_count)]
    design = Design(
        budget=subject_count,
        treatment=["cash", "training"],
        strata=STRATA,
        baseline=BASELINES,
        outcome=OUTCOMES,
        method="balanced",
    )
    Experiment.create(directory / "new.tsna", design, seed=1).close()

    def draw_numbers(count):
        return [f"{generator.gauss(400, 50):.2f}" for _ in range(count)]

    def draw_categories():
        return generator.choice(["female", "male"]), generator.choice(["none", "primary", "secondary", "tertiary"])

    roster = ([subject, generator.choice(STRATA), *draw_numbers(7), *draw_categories()] for subject in ids)
    _write_csv(directory / "roster.csv", ["id", "stratum", *BASELINES], roster)
    _write_csv(directory / "endline.csv", ["id", *OUTCOMES], ([subject, *draw_numbers(10)] for subject in ids))


def _write_csv(path, header, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(rows)


def measure_floor(path, endline):
    """Return the processor time of a loop that serializes, hashes and inserts an import's events and derived rows.

    `path` is a trial with its roster allocated. The loop parses, validates and analyzes nothing.
    """
    with endline.open(encoding="utf-8", newline="") as file:
        rows = [(subject, list(map(float, cells))) for subject, *cells in list(csv.reader(file))[1:]]
    with closing(sqlite3.connect(path)) as connection:
        started, now, origin = process_time(), datetime.now(UTC).isoformat(), secrets.token_hex(6)
        sequence, last_hash = connection.execute("SELECT max(sequence), hash FROM events").fetchone()
        salts = iter(secrets.token_bytes(11 * len(rows) * len(OUTCOMES)).hex(" ", 11).split())
        events, subjects, observations = [], [], []
        for position, (subject, values) in enumerate(rows, 1):
            for outcome, value in zip(OUTCOMES, values, strict=True):
                sequence += 1
                public = json.dumps({"origin": origin, "imported_from": endline.name, "outcome": outcome})
                personal = json.dumps({"salt": next(salts), "value": value})
                commitment = sha256(personal.encode()).hexdigest()
                text = f"{sequence}\n{now}\nfloor\noutcome_recorded\n{subject}\n{public}\n{commitment}"
                last_hash = sha256(last_hash + text.encode()).digest()
                events.append((sequence, now, "floor", "outcome_recorded", subject, f"{public}\n{personal}", last_hash))
                if outcome == OUTCOMES[0]:
                    subjects.append((value, now, f",{sequence}", position))
                else:
                    observations.append((outcome, position, value, now, str(sequence)))
        with connection:
            connection.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?)", events)
            connection.executemany(
                "INSERT INTO observations (outcome, position, key, state, value, recorded_at, is_listed, events) "
                "VALUES (?, ?, '', 'observed', ?, ?, 0, ?)",
                observations,
            )
            connection.executemany(
                "UPDATE subjects SET state = 'observed', outcome = ?, recorded_at = ?, events = events || ? "
                "WHERE position = ?",
                subjects,
            )
        return process_time() - started


def measure_command(*arguments):
    """Return the processor time of a `tsna` command, including its start."""
    return measure_processor_seconds(*TSNA, *arguments)


def measure_round(directory):
    """Run the study in study.tsna, and return each command's processor time and the mean of two floors'."""
    trial, endline = directory / "study.tsna", directory / "endline.csv"
    shutil.copy(directory / "new.tsna", trial)
    times = {"allocate --roster": measure_command("allocate", trial, "--roster", directory / "roster.csv")}
    first_copy, second_copy = (shutil.copy(trial, directory / f"floor-{number}.tsna") for number in (1, 2))
    # A shared machine's speed drifts within seconds, so a floor runs on each side of the import.
    first_floor = measure_floor(first_copy, endline)
    times["import"] = measure_command("import", trial, endline)
    times["floor"] = (first_floor + measure_floor(second_copy, endline)) / 2
    times["verify"] = measure_command("verify", trial)
    return times


def measure_bulk_ratios(directory, round_count=3):
    """Return each command's median processor time over the floor's. The finished trial is left in study.tsna."""
    write_inputs(directory)
    rounds = [measure_round(directory) for _ in range(round_count)]
    print("Seconds:", ", ".join(f"{name} {median(times[name] for times in rounds):.2f}" for name in rounds[0]))
    return {command: median(times[command] / times["floor"] for times in rounds) for command in TARGETS}


if __name__ == "__main__":
    with TemporaryDirectory(dir=".", prefix=".benchmark-") as scratch:
        for command, ratio in measure_bulk_ratios(Path(scratch).resolve()).items():
            print(f"`tsna {command}`: processor time / the floor's | {ratio:.2f} | ≤ {TARGETS[command]}")
