"""`tsna status --due` and `tsna adverse-event`."""

import json
import shlex

import pytest


@pytest.fixture
def run_line(run_cli, trial):
    """Run a command that must succeed, in the directory of `trial`, and return its output."""

    def run(line):
        status, output, errors = run_cli(*shlex.split(line))
        assert (status, errors) == (0, "")
        return output

    return run


def test_due_list_is_grouped_by_site(run_line, trial, site):
    trial.merge(site.path)
    assert "north:\n  n1: pain," in run_line("status t.tsna --due")


def test_due_list_is_written_for_one_site(run_line, trial, site, tmp_path):
    trial.merge(site.path)
    run_line("status t.tsna --due --site north --out due.csv")
    assert len((tmp_path / "due.csv").read_text("utf-8").splitlines()) == 3


def test_due_list_is_printed_as_json(run_line):
    assert json.loads(run_line("status t.tsna --due --outcome pain --json"))["due"][0]["due_until"] == "2025-03-10"


def test_status_shows_serious_event_until_acknowledged(run_line):
    run_line("adverse-event t.tsna a stroke --serious")
    assert "a, event 1: stroke" in run_line("status t.tsna")
    run_line("adverse-event t.tsna a --acknowledge")
    assert "adverse" not in run_line("status t.tsna")


def test_event_is_corrected_and_listed(run_line):
    run_line("adverse-event t.tsna a --term fall")
    run_line("adverse-event t.tsna a fracture --date 2025-03-05 --correct X-ray")
    assert run_line("adverse-event t.tsna") == "a, event 1: fracture (onset 2025-03-05)\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a --serious", "TERM is required"),
        ("--acknowledge", "ID is required"),
        ("a rash --number 1", "--number goes with"),
        ("a rash --retract typo", "--retract does not take term"),
        ("a --acknowledge --retract typo", "Give only one of"),
        ("a --out harms.csv", "writes all"),
    ],
)
def test_contradictory_arguments_are_rejected(run_cli, trial, arguments, message):
    assert message in run_cli("adverse-event", "t.tsna", *arguments.split())[2]
