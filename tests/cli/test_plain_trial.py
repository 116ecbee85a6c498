"""The prompts and messages of a two-arm trial that is allocated by roster."""

from io import StringIO

import pytest
from rich.console import Console

from tsna_tui.cli import output


@pytest.fixture
def trial(create_trial):
    """A trial whose 40 subjects are all in the pilot, with every outcome pending."""
    trial = create_trial()
    trial.allocate_roster(range(1, 41), extend_pilot=True)
    return trial


@pytest.fixture
def import_rows(trial, run_cli, write_csv):
    """Import the outcomes of the first `row_count` subjects, and return the command's output."""

    def import_first_rows(row_count):
        rows = (f"{number},{number % 7}" for number in range(1, row_count + 1))
        return run_cli("import", trial.path, write_csv(" / ".join(["id,outcome", *rows])))[1]

    return import_first_rows


@pytest.fixture
def terminal(monkeypatch):
    console = Console(file=StringIO(), force_terminal=True, width=20, height=24, markup=False, highlight=False)
    monkeypatch.setattr(output, "get_console", lambda: console)
    return console.file


@pytest.mark.parametrize(("answer", "expected_count"), [("y", 0), ("n", 40)])
def test_finish_asks_before_marking_outcomes_missing(trial, run_cli, monkeypatch, answer, expected_count):
    monkeypatch.setattr("tsna_tui.cli.data_entry.has_terminal", lambda: True)
    monkeypatch.setattr("sys.stdin", StringIO(f"{answer}\n"))
    assert "marks 40 pending subjects as missing" in run_cli("finish", trial.path, "--reason", "flood")[1]
    assert trial.status().pending == expected_count


def test_import_lists_few_pending_ids(import_rows):
    assert "Pending: 40\n" in import_rows(39)


def test_import_omits_many_pending_ids(import_rows):
    assert "Pending:" not in import_rows(5)


def test_import_omits_shares_after_enrollment(import_rows):
    assert "second stage" not in import_rows(39)


def test_report_says_that_no_second_stage_ran(trial, import_rows, run_cli):
    import_rows(40)
    run_cli("report", trial.path)
    assert "Enrollment ended within the pilot" in trial.path.with_suffix(".html").read_text("utf-8")


@pytest.mark.parametrize(
    ("text", "is_expected"),
    [("enrollment ended before it began", True), ("The rest are allocated", False), ("set the probability", False)],
)
def test_report_methods_omit_second_stage_that_did_not_run(trial, import_rows, run_cli, text, is_expected):
    import_rows(40)
    run_cli("report", trial.path)
    assert (text in trial.path.with_suffix(".html").read_text("utf-8")) is is_expected


def test_report_explains_method_name(trial, run_cli):
    run_cli("report", trial.path)
    assert "field, with two-stage Neyman allocation" in trial.path.with_suffix(".html").read_text("utf-8")


@pytest.mark.parametrize(("row_count", "is_expected"), [(39, True), (40, False)])
def test_report_command_says_when_trial_is_unfinished(trial, import_rows, run_cli, row_count, is_expected):
    import_rows(row_count)
    assert ("has no recommendation" in run_cli("report", trial.path)[1]) is is_expected


@pytest.mark.parametrize("has_report", [True, False])
def test_suggested_report_command_overwrites_only_if_report_exists(trial, import_rows, has_report):
    if has_report:
        trial.path.with_suffix(".html").touch()
    assert ("--overwrite" in import_rows(40)) is has_report


def test_import_sorts_pending_ids(import_rows):
    assert "Pending: 33, 34, 35, 36, 37, 38, 39, 40\n" in import_rows(32)


@pytest.mark.slow
@pytest.mark.parametrize(("method", "is_expected"), [("field", True), ("balanced", False)])
def test_plan_says_how_to_use_suggested_method(run_cli, method, is_expected):
    output = run_cli("plan", "--sd", 1, 1, "--gap", 1, "--budget", 40, "--method", method)[1]
    assert ("plan again with --method balanced" in output) is is_expected


def test_terminal_text_wraps_between_words(terminal):
    output.print_text("Outcomes vary more in the treatment arm.")
    assert terminal.getvalue() == "Outcomes vary more\nin the treatment\narm.\n"


def test_terminal_command_is_not_wrapped(terminal):
    output.print_text("  tsna report maize.tsna maize.html")
    assert terminal.getvalue() == "  tsna report maize.tsna maize.html\n"


def test_report_during_follow_up_suggests_finish(trial, run_cli):
    assert "tsna finish" in run_cli("report", trial.path)[1]


def test_status_explains_counts_of_pending_clusters(create_trial, run_cli):
    trial = create_trial(clustered=True)
    trial.allocate("village", members=["a", "b"])
    assert "A cluster is pending while any of its members is" in run_cli("status", trial.path)[1]
