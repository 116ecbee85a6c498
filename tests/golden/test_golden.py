"""Pins what programs depend on, for fixed seeds: the stored events, each command's JSON, and the options in its help.

Sentences for people, times and random identifiers are masked.
"""

import io
import json
import random
import re
import shlex
import sqlite3
from contextlib import closing, redirect_stderr, redirect_stdout
from pathlib import Path

import pytest

from tsna_sdk import Experiment
from tsna_tui.cli import main

MASKED_KEYS = {
    *("sentence", "notes", "explanation", "message", "news", "rationale", "unavailable", "error", "problem", "text"),
    *(
        "time",
        "allocated_at",
        "last_event_at",
        "recorded_at",
        "last_merge",
        "origin",
        "fingerprint",
        "hash",
        "seed_commitment",
    ),
    *("escrow", "history_hash", "conflicts", "home", "salt", "commitment", "erased"),
}
COMMANDS = """
    demo plan simulate new open operator allocate record import missing note close-pilot finish correct pending amend
    void withdraw exclude readmit budget close-enrollment status log export describe protocol report package link sync
    site merge kits reveal write-off verify backup restore confirm-restore funds amend-design analyze
    adverse-event monitor
"""
# `outcomes N` is a step of the test: it writes outcomes.csv for the first N pending subjects of t.tsna.
SCENARIOS = {
    "amendments": """
        new t.tsna --budget 16 --seed 1 --outcome kg --baseline before
        allocate t.tsna p1 --baseline 3
        allocate t.tsna p2 --baseline 5
        allocate t.tsna p3 --baseline 4
        allocate t.tsna p4 --baseline 6
        record t.tsna p1 4.5
        correct t.tsna p1 5.5 --reason typo
        record t.tsna p2 6
        pending t.tsna p2 --reason 'wrong plot'
        missing t.tsna p3 --reason flooded
        amend t.tsna p2 --id p20 --baseline 5.5 --reason typo
        void t.tsna p4 --reason ineligible
        exclude t.tsna p9 --reason screened
        readmit t.tsna p9 --reason appeal
        note t.tsna 'late rains' --subject p1
        describe t.tsna --title Maize
        budget t.tsna 18 --reason funds
        allocate t.tsna --roster roster.csv --id id --count 4
        outcomes 4
        import t.tsna outcomes.csv
        close-pilot t.tsna --reason season
        status t.tsna --interim
        allocate t.tsna --roster roster.csv --id id --count 6
        outcomes 6
        import t.tsna outcomes.csv --dry-run
        import t.tsna outcomes.csv
        withdraw t.tsna p1 --reason moved
        close-enrollment t.tsna --reason season
        finish t.tsna --reason season
        status t.tsna
        log t.tsna
        export t.tsna subjects.csv
        protocol t.tsna protocol.md
        report t.tsna report.html
        verify t.tsna
    """,
    "sites": """
        new t.tsna --budget 24 --seed 2 --outcome kg --method balanced
        site t.tsna north.tsna --name north --slots 4
        site t.tsna south.tsna --name south --slots 4 --sealed
        site t.tsna east.tsna --name east --slots 2
        kits t.tsna kits.csv
        allocate north.tsna n1 n2
        record north.tsna n1 4
        missing north.tsna n2 --reason moved
        allocate south.tsna s1 s2
        record south.tsna s1 7
        status south.tsna
        merge t.tsna north.tsna
        merge t.tsna south.tsna
        reveal t.tsna s2 --reason emergency
        write-off t.tsna east --reason stolen
        backup t.tsna copy.tsna
        record copy.tsna s2 5
        merge t.tsna copy.tsna
        restore copy.tsna restored.tsna
        status t.tsna
        verify t.tsna
    """,
    "clusters": """
        new t.tsna --budget 8 --seed 3 --outcome kg --outcome cost --clustered --method balanced
        allocate t.tsna --roster members.csv --id village --member id
        import t.tsna members.csv --id village --member id
        status t.tsna
        verify t.tsna
    """,
    "arms": """
        new t.tsna --budget 300 --seed 4 --outcome kg --treatment good --treatment bad --early-stop --strata a,b
        allocate t.tsna --roster roster.csv --id id --stratum zone
        outcomes 300
        import t.tsna outcomes.csv
        allocate t.tsna --roster roster.csv --id id --stratum zone --count 90
        outcomes 300
        import t.tsna outcomes.csv
        allocate t.tsna --roster roster.csv --id id --stratum zone --count 165
        outcomes 300
        import t.tsna outcomes.csv
        status t.tsna
        verify t.tsna
    """,
}
MAX_LISTED_ITEMS = 12


def run_command(arguments):
    output = io.StringIO()
    with redirect_stdout(output), redirect_stderr(io.StringIO()) as errors, pytest.raises(SystemExit) as stop:
        main(arguments)
    assert not stop.value.code, (arguments, output.getvalue(), errors.getvalue())
    return output.getvalue()


def normalize(value):
    """Mask what varies between runs or is only wording, and round away platforms' last digits."""
    if isinstance(value, dict):
        return {key: "*" if key in MASKED_KEYS and item else normalize(item) for key, item in value.items()}
    if isinstance(value, list):
        return [normalize(item) for item in value]
    if isinstance(value, str):
        return Path(value).name if Path(value).is_absolute() else value
    return float(f"{value:.5g}") if isinstance(value, float) else value


def format_json(value):
    return json.dumps(normalize(value), ensure_ascii=False)


def write_inputs():
    rng = random.Random(0)
    roster = [f"r{number:03},{'ab'[number % 2]},{rng.randint(30, 70) / 10}" for number in range(300)]
    Path("roster.csv").write_text("\n".join(["id,zone,before", *roster]), encoding="utf-8")
    members = [f"v{number % 8},m{number},{rng.randint(10, 50)},{rng.randint(1, 6)}" for number in range(20)]
    Path("members.csv").write_text("\n".join(["village,id,kg,cost", *members]), encoding="utf-8")


def write_outcomes(count):
    with Experiment.open("t.tsna") as trial:
        pending = [subject for subject in trial.subjects() if subject.state == "pending"][:count]
    rows = [
        f"{subject.subject},{random.Random(subject.subject).gauss(5 - 2 * (subject.arm == 'bad'), 1):.2f}"
        for subject in pending
    ]
    Path("outcomes.csv").write_text("\n".join(["id,kg", *rows]), encoding="utf-8")


def read_event_rows(path):
    """Return the rows as text. A long log is cut to its arms' initials and the events that concern no subject."""
    with closing(sqlite3.connect(path)) as connection:
        rows = connection.execute("SELECT sequence, type, subject, data FROM events ORDER BY sequence").fetchall()
    arms = "".join(json.loads(data).get("arm", "-")[0] for _, kind, _, data in rows if kind == "subject_allocated")
    rows = [row for row in rows if len(rows) < 100 or row[2] is None]
    return [
        arms,
        *(f"{sequence} {kind} {subject} {format_json(json.loads(data))}" for sequence, kind, subject, data in rows),
    ]


def shorten_lists(value):
    if isinstance(value, dict):
        return {key: shorten_lists(item) for key, item in value.items()}
    return value[:MAX_LISTED_ITEMS] if isinstance(value, list) else value


@pytest.mark.parametrize("name", SCENARIOS)
def test_json_and_event_rows_are_unchanged(name, tmp_path, monkeypatch, snapshot):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TSNA_OPERATOR", "team")
    write_inputs()
    transcript = []
    for line in map(str.strip, SCENARIOS[name].strip().splitlines()):
        command, *arguments = shlex.split(line)
        if command == "outcomes":
            write_outcomes(int(arguments[0]))
            continue
        output = run_command([command, *arguments, "--json"])
        transcript += [f"$ {line}", format_json(shorten_lists(json.loads(output)))]
    assert "\n".join([*transcript, *read_event_rows("t.tsna")]) == snapshot


def test_options_in_help_are_unchanged(snapshot, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")
    lines = []
    for command in COMMANDS.split():
        options = re.findall(r"(?m)^\W{1,8}?(--[a-z][a-z-]*)", run_command([command, "--help"]))
        lines.append(f"{command}: {' '.join(sorted(set(options)))}")
    assert "\n".join(lines) == snapshot
