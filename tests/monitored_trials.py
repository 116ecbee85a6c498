"""Helpers for trials that have planned interim analyses."""

import random
import re
from html import unescape

from tsna_sdk import report
from tsna_sdk.application.closed_reader import ClosedReader
from tsna_sdk.experiment.access import query_trial

MONITORED = {"budget": 80, "method": "balanced", "interim_looks": [0.5, 0.75]}


def draw_value(subject, arm, effect=0.0):
    return round(random.Random(subject).gauss(effect * (arm != "control"), 1), 3)


def advance_trial(trial, total, effect=0.0):
    """Allocate until the trial has `total` subjects, and record every pending outcome."""
    if total > trial.status().allocated:
        trial.allocate_roster(range(trial.status().allocated, total))
    pending = (row for row in trial.subjects() if row.state == "pending")
    trial.record_many({row.subject: draw_value(row.subject, row.arm, effect) for row in pending})


def read_closed_analyses(trial):
    return query_trial(trial, lambda reader: ClosedReader(reader).analyses)


def read_page_text(path):
    body = path.read_text("utf-8").partition("<body>")[2]
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", body)).split())


def read_closed_report(trial, directory):
    return read_page_text(report.write_closed_report(trial, directory / "closed.html", overwrite=True))
