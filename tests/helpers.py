import csv
import random
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib.resources import files
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests/data"
# Only a failing test waits this long.
TIMEOUT_SECONDS = 120


def draw_outcome(subject, arm):
    """Return a deterministic outcome, whose SD is three times as large under the treatment."""
    return round(random.Random(subject).gauss(10, 3 if arm == "treatment" else 1), 2)


def enroll(trial, count, outcome=draw_outcome):
    """Allocate subjects one at a time, recording each at once unless `outcome` is None."""
    allocations = []
    for _ in range(count):
        allocations.append(trial.allocate())
        if outcome:
            trial.record(allocations[-1].subject, outcome(allocations[-1].subject, allocations[-1].arm))
    return allocations


def run_in_waves(trial, roster, outcome=draw_outcome):
    while trial.status().stage != "finished":
        wave = [allocation for allocation in trial.allocate_roster(roster) if not allocation.repeat]
        trial.record_many({allocation.subject: outcome(allocation.subject, allocation.arm) for allocation in wave})
    return trial.status().recommendation


def get_arm_initials(trial):
    return "".join(subject.arm[0] for subject in trial.subjects())


def get_arms(trial):
    return {subject.subject: subject.arm for subject in trial.subjects()}


def count_views(trial):
    return sum(event.type == "comparison_viewed" for event in trial.events())


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def load_nsw():
    with files("tsna_tui").joinpath("data/nsw_earnings.csv").open(encoding="utf-8") as table:
        rows = list(csv.DictReader(table))
    return [np.array([float(row[column]) for row in rows]) for column in ("arm", "outcome", "baseline")]


def execute_sql(path, script):
    """Change a file as another tool would."""
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


CRASH = """
import os, sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
for sql in ("PRAGMA cache_size = 1", "BEGIN", "UPDATE subjects SET outcome = 0", "CREATE TABLE filler (x)"):
    db.execute(sql)
db.executemany("INSERT INTO filler VALUES (zeroblob(4000))", [()] * 50)
os._exit(0)
"""


def simulate_crash(path):
    """Leave an incomplete write and its rollback journal."""
    run_python(CRASH, path)
    assert Path(f"{path}-journal").stat().st_size


def run_python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", cwd=ROOT, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout
