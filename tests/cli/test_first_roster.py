"""A trial that starts from a roster: its budget, the pilot's limit, fixed shares, and the commands' help."""

import re
from io import StringIO

import pytest

from tests.console_driver import run_async, run_console, type_text, wait_for_text
from tsna_sdk import Experiment, tables
from tsna_tui.cli.help_panels import COMMON_OPTIONS

PILOT_WARNING = "A roster stops at the pilot's 12"


@pytest.fixture(autouse=True)
def roster(tmp_path):
    rows = "".join(f"p{number},v{number % 8},{number % 7}\n" for number in range(40))
    (tmp_path / "roster.csv").write_text(f"id,village,outcome\n{rows}", "utf-8")


@pytest.mark.parametrize(
    ("options", "expected_budget"),
    [([], 40), (["--clustered", "--id", "village"], 8), (["--where", "village=v1", "--where", "village=v2"], 10)],
)
def test_roster_sets_budget(run_cli, options, expected_budget):
    run_cli("new", "t.tsna", "--budget-from", "roster.csv", *options)
    with Experiment.open("t.tsna") as trial:
        assert trial.design.budget == expected_budget


def test_count_ignores_title_blank_rows_and_footnote(write_csv):
    assert tables.count_subjects(write_csv("Plots of 2026; / id;area / A1;3 / ; / A2;4 / ; / Listed by the team;")) == 2


def test_budget_and_roster_together_are_rejected(run_cli):
    assert "not both" in run_cli("new", "t.tsna", "--budget", 9, "--budget-from", "roster.csv")[2]


@run_async
async def test_roster_sets_sample_size_in_console(tmp_path):
    async with run_console(tmp_path, "nmaize\nroster.csv") as app:
        await wait_for_text(app, "The pilot will be 12 subjects")
        type_text(app, "✓")
        await wait_for_text(app, "40 subjects", "Lock and create")


def test_new_trial_warns_that_roster_stops_at_pilot(run_cli):
    output = run_cli("new", "t.tsna", "--budget-from", "roster.csv")[1]
    assert PILOT_WARNING in output
    assert "--extend-pilot" in output


@pytest.mark.parametrize(("options", "is_expected"), [([], True), (["--extend-pilot"], False), (["--count", 5], False)])
def test_dry_run_warns_only_if_pilot_limits_roster(run_cli, options, is_expected):
    run_cli("new", "t.tsna", "--budget", 40)
    output = run_cli("allocate", "t.tsna", "--roster", "roster.csv", "--dry-run", *options)[1]
    assert (PILOT_WARNING in output) is is_expected


@pytest.mark.parametrize(("answer", "expected_count"), [("y", 12), ("n", 0)])
def test_terminal_asks_before_first_roster_stops_at_pilot(run_cli, monkeypatch, answer, expected_count):
    run_cli("new", "t.tsna", "--budget", 40)
    monkeypatch.setattr("tsna_tui.cli.data_entry.has_terminal", lambda: True)
    monkeypatch.setattr("sys.stdin", StringIO(f"{answer}\n"))
    assert PILOT_WARNING in run_cli("allocate", "t.tsna", "--roster", "roster.csv")[1]
    with Experiment.open("t.tsna") as trial:
        assert trial.status().allocated == expected_count


def test_balanced_trial_never_says_pilot(run_cli, tmp_path):
    commands = [
        "new t.tsna --budget-from roster.csv --method balanced --seed 1",
        "close-pilot t.tsna --reason x",
        "allocate t.tsna p0",
        "status t.tsna",
        "allocate t.tsna --roster roster.csv --count 20 --out wave.csv",
        "allocate t.tsna --roster roster.csv --dry-run",
        "allocate t.tsna --roster roster.csv",
        "import t.tsna roster.csv",
        "status t.tsna",
        "log t.tsna",
        "export t.tsna data.csv",
        "protocol t.tsna protocol.md",
        "package t.tsna package",
    ]
    texts = [text for command in commands for text in run_cli(*command.split())[1:]]
    paths = [path for path in tmp_path.rglob("*") if path.suffix in (".csv", ".md", ".html", ".R", ".do")]
    assert tmp_path / "package/data.csv" in paths
    texts += [path.read_text("utf-8") for path in paths]
    assert re.findall(r"(?i).{0,30}\bpilot\b.{0,30}", "\n".join(texts)) == []


@pytest.mark.parametrize("command", COMMON_OPTIONS)
def test_help_lists_common_options_first(run_cli, command):
    flags = re.findall(r"(?m)^\W \W*?(--[\w-]+)", run_cli(command, "--help")[1].partition(" Options ")[2])
    assert flags[: len(COMMON_OPTIONS[command])] == list(COMMON_OPTIONS[command])
