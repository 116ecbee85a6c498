"""`tsna withdraw` asks on a terminal whether to keep the data."""

import io

import pytest

from tests.helpers import enroll


@pytest.fixture
def trial(create_trial):
    trial = create_trial()
    enroll(trial, 1)
    return trial


@pytest.fixture
def withdraw_on_terminal(trial, run_cli, monkeypatch):
    def withdraw(typed_text, *options):
        monkeypatch.setattr("tsna_tui.cli.amendments.has_terminal", lambda: True)
        monkeypatch.setattr("sys.stdin", io.StringIO(typed_text))
        run_cli("withdraw", trial.path, "1", "--reason", "moved", "--operator", "ada", *options)
        subject = trial.subject("1")
        return subject.state, subject.outcome is not None

    return withdraw


@pytest.mark.parametrize(
    ("typed_text", "options", "expected"),
    [
        ("y\ny\n", [], ("withdrawn", True)),
        ("n\ny\n", [], ("withdrawn", False)),
        ("\n\ny\ny\n", [], ("withdrawn", True)),
        ("n\nn\n", [], ("observed", True)),
        ("y\n", ["--keep-data"], ("withdrawn", True)),
        ("y\n", ["--erase-data"], ("withdrawn", False)),
    ],
    ids=["keep", "erase", "no default", "canceled", "keep option", "erase option"],
)
def test_withdraw_follows_answer(withdraw_on_terminal, typed_text, options, expected):
    assert withdraw_on_terminal(typed_text, *options) == expected


def test_withdraw_without_terminal_erases(trial, run_cli):
    assert "erased its values" in run_cli("withdraw", trial.path, "1", "--reason", "moved")[1]


def test_merged_withdrawal_says_to_replace_earlier_files(trial, run_cli, tmp_path):
    trial.backup(tmp_path / "copy.tsna")
    run_cli("withdraw", "copy.tsna", "1", "--reason", "asked", "--erase-data")
    assert "exports and reports still hold them" in " ".join(run_cli("merge", trial.path, "copy.tsna")[1].split())
