import json
import os
import shlex
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.helpers import DATA, enroll, get_arm_initials
from tsna_sdk import Experiment, __version__
from tsna_tui.cli import COMMANDS
from tsna_tui.cli.shell import quote_for_windows


def test_commands_run_whole_trial_with_same_draws_as_sdk(run_cli, create_trial):
    def run_json(*arguments):
        exit_code, output, errors = run_cli(*arguments, "--json")
        assert (exit_code, errors) == (0, "")
        return json.loads(output)

    assert run_json("new", "t.tsna", "--budget", 12, "--seed", 5)["stage"] == "pilot"
    assert [allocation["subject"] for allocation in run_json("allocate", "t.tsna", *"abcdef")] == list("abcdef")
    for subject, value in zip("abcd", ("-3.5", "-2,5", "7", "-1e1"), strict=True):
        assert run_json("record", "t.tsna", subject, value)["outcome"] == float(value.replace(",", "."))
    assert run_json("correct", "t.tsna", "a", "-4", "--reason", "typo")["outcome"] == -4
    assert run_json("missing", "t.tsna", "e", "--reason", "moved")["state"] == "missing"
    exit_code, _, errors = run_cli("allocate", "t.tsna")
    assert exit_code == 1
    assert "tsna close-pilot" in errors
    assert "--extend-pilot" in errors
    assert run_json("close-pilot", "t.tsna", "--reason", "rains")["pi_hat"] is not None
    run_json("note", "t.tsna", "a [/b] c", "--subject", "a", "--operator", "team-b")
    assert "interim" not in run_json("status", "t.tsna")
    assert run_json("status", "t.tsna", "--interim")["interim"]["effect"]
    assert run_json("finish", "t.tsna", "--reason", "over") == run_json("status", "t.tsna")["recommendation"]
    assert len(run_json("log", "t.tsna")) == run_json("verify", "t.tsna")["events"]
    assert "team-b noted on a: a [/b] c" in run_cli("log", "t.tsna")[1]
    sdk_trial = create_trial(12, seed=5)
    enroll(sdk_trial, 6, None)
    with Experiment.open("t.tsna") as trial:
        assert get_arm_initials(trial) == get_arm_initials(sdk_trial)


@pytest.mark.parametrize(
    "arguments",
    [
        "status typo.tsna",
        "~typo.tsna",
        "record t.tsna nobody 1",
        "record t.tsna a nan",
        "record t.tsna a 1,250",
        "record t.tsna a 101",
        "new t.tsna --budget 9",
        "new u.tsna --budget 3",
        "allocate t.tsna --out a.csv",
        "allocate t.tsna --roster absent.csv",
        "import t.tsna absent.csv",
        "export t.tsna out.pdf",
        "plan --sd 1 1",
        "simulate --budget 50 --models cauchy:1 normal:0,1",
    ],
)
def test_error_prints_message_and_changes_no_file(run_cli, tmp_path, arguments):
    run_cli("new", "t.tsna", "--budget", 9, "--maximum", 100)
    run_cli("allocate", "t.tsna", "a")
    original_bytes = (tmp_path / "t.tsna").read_bytes()
    exit_code, output, errors = run_cli(*arguments.split())
    assert (exit_code, output) == (1, "")
    assert errors.startswith("Error: ")
    assert os.listdir() == ["t.tsna"]
    assert (tmp_path / "t.tsna").read_bytes() == original_bytes


@pytest.mark.parametrize(
    "arguments", ["new u.tsna --budget 9 --control a --control b", "import t.tsna x.csv --sheet a --sheet=b"]
)
def test_repeated_single_value_option_is_rejected(run_cli, arguments):
    exit_code, _, errors = run_cli(*arguments.split())
    assert exit_code == 2
    assert "2 times" in errors
    assert os.listdir() == []


@pytest.mark.parametrize("command", ["new t.tsna --budget 40", "plan --sd 1 1 --budget 40"])
def test_single_stratum_is_rejected(run_cli, command):
    exit_code, _, errors = run_cli(*command.split(), "--strata", "school")
    assert exit_code == 1
    assert "'school' is the only stratum" in errors
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("command", "target", "is_interrupted_after", "expected_message"),
    [
        ("record t.tsna a 5", "record", False, "Nothing was saved."),
        ("record t.tsna a 5", "record", True, "was saved, up to this: me recorded 5 for a"),
        ("backup t.tsna b.tsna", "backup", False, "Nothing was saved to b.tsna"),
        ("backup t.tsna b.tsna", "backup", True, "b.tsna was saved"),
        ("verify t.tsna", "verify", False, "No event was added"),
    ],
)
def test_interrupt_reports_whether_write_was_saved(
    run_cli, monkeypatch, command, target, is_interrupted_after, expected_message
):
    original_method = getattr(Experiment, target)

    def raise_interrupt(*arguments, **options):
        if is_interrupted_after:
            original_method(*arguments, **options)
        raise KeyboardInterrupt

    monkeypatch.setenv("TSNA_OPERATOR", "me")
    run_cli("new", "t.tsna", "--budget", 9)
    run_cli("allocate", "t.tsna", "a")
    monkeypatch.setattr(Experiment, target, raise_interrupt)
    exit_code, _, errors = run_cli(*command.split())
    assert exit_code == 130
    assert errors.startswith("Interrupted. ")
    assert expected_message in errors


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode names")
def test_commands_accept_non_utf8_file_names(run_cli, tmp_path, monkeypatch):
    (tmp_path / "directory\udce9").mkdir()
    monkeypatch.chdir("directory\udce9")
    Path("r\udce9.csv").write_text("id,outcome\n1,4\n2,5\n", "utf-8")
    shutil.copy(DATA / "exports/hard/labeled_zero_a.dta", "s\udce9.dta")
    for command in (
        "new t?.tsna --budget 40",
        "allocate t?.tsna --roster r?.csv --out l?.xlsx",
        "allocate t?.tsna --roster s?.dta --json",
        "backup t?.tsna b?.tsna",
        "import b?.tsna r?.csv",
        "merge t?.tsna b?.tsna",
        "export t?.tsna e?.jsonl --json",
        "protocol t?.tsna p?.md",
        "report t?.tsna r?.html",
        "restore b?.tsna n?.tsna --json",
    ):
        assert run_cli(*command.replace("?", "\udce9").split())[::2] == (0, ""), command
    assert "recorded 5 for 2 (from r .csv, through b .tsna)" in run_cli("log", "t\udce9.tsna")[1]


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        (r"C:\trials\maize.tsna", r"C:\trials\maize.tsna"),
        ("R&D.tsna", '"R&D.tsna"'),
        ("north,south", '"north,south"'),
        ("a (1);b^.tsna", '"a (1);b^.tsna"'),
        ("@it's.tsna", '"@it\'s.tsna"'),
        *(
            (argument, "TYPE-THIS-YOURSELF")
            for argument in ("$(calc).tsna", "%PATH%.tsna", "a`n", "a!b!", "“a”", "a b\\")
        ),
    ],
)
def test_quote_for_windows_is_safe_in_cmd_and_powershell(argument, expected):
    assert quote_for_windows(argument) == expected


@pytest.mark.parametrize("name", ["R&D (1), it's.tsna", "a^b;c=d.tsna"])
def test_suggested_command_runs_in_system_shell(run_cli, name):
    run_cli("new", name, "--budget", 9)
    suggested_command = next(line.strip() for line in run_cli("status", name)[1].splitlines() if line.endswith(" ID"))
    subprocess.run(
        suggested_command.replace("tsna", f'"{sys.executable}" -m tsna_tui', 1),
        shell=True,
        check=True,
        capture_output=True,
    )
    with Experiment.open(name) as trial:
        assert trial.subject("ID").position == 1


def test_import_problem_names_options(run_cli, write_csv):
    run_cli("new", "t.tsna", "--budget", 9)
    run_cli("allocate", "t.tsna", "a", "b", "c")
    _, output, errors = run_cli("import", "t.tsna", write_csv("id,y / a,4 / b,5 / c,-999"), "--json")
    for text in (errors, json.loads(output)["problems"][0]["message"]):
        assert "--missing -999" in text
        assert "--accept -999" in text


def test_second_outcome_error_names_correct_command(run_line):
    run_line("new t.tsna --budget 9")
    run_line("allocate t.tsna a")
    run_line("record t.tsna a 4")
    assert "`tsna correct --reason`" in run_line("record t.tsna a 5", 1)


@pytest.fixture
def import_export(run_cli):
    """Import an export that has one problem, with the given options."""
    run_cli("new", "t.tsna", "--budget", 9, "--method", "balanced", "--outcome", "yield_kg", "--seed", 1)
    run_cli("allocate", "t.tsna", "--roster", DATA / "exports/roster_excel_utf8.csv")
    return partial(run_cli, "import", "t.tsna", DATA / "exports/odk_central.csv", "--missing", "-999")


def test_import_with_problem_fails(import_export):
    exit_code, output, errors = import_export("--json")
    assert exit_code == 1
    assert "Rows 9, 10" in errors
    assert json.loads(output)["problems"][0]["subject"] == "0107"


def test_import_dry_run_with_skipped_problem_succeeds(import_export):
    assert import_export("--skip-problems", "--dry-run")[0] == 0


def test_import_counts_skipped_problem(import_export):
    assert "Imported: 5 new, 0 unchanged, 1 missing, 3 still pending, 1 problem" in import_export("--skip-problems")[1]


@pytest.mark.parametrize("name", COMMANDS)
def test_help_shows_an_example(run_cli, name):
    exit_code, output, _ = run_cli(name, "--help")
    assert exit_code == 0
    assert f"Example: tsna {name}" in output


def test_version_option_prints_version(run_cli):
    assert run_cli("--version")[:2] == (0, f"tsna {__version__}\n")


def test_no_arguments_without_terminal_prints_help(run_cli):
    assert "allocate" in run_cli()[1]


@pytest.mark.slow
def test_plan_prints_runnable_command(run_cli):
    output = run_cli("plan", "--sd", 2, 1, "--regret", 0.05, "--strata", "north,south", "--margin", 0.5)[1]
    assert run_cli(*shlex.split(output.splitlines()[-1])[1:])[0] == 0
    with Experiment.open("trial.tsna") as trial:
        assert f"Budget: {trial.design.budget} " in output
        assert trial.design.strata == ("north", "south")


@pytest.mark.slow
def test_simulate_resamples_past_trial(run_cli, tmp_path):
    data_path = DATA.parents[1] / "tui/tsna_tui/data/nsw_earnings.csv"
    exit_code, output, _ = run_cli(
        "simulate", "--data", data_path, "--budget", 100, "--replications", 500, "--figure", "c.svg", "--json"
    )
    assert exit_code == 0
    assert list(json.loads(output)) == ["field", "paper", "balanced"]
    assert (tmp_path / "c.svg").exists()


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_status_transliterates_for_legacy_encoding(create_trial, encoding):
    trial = create_trial(treatment="村 [/b]")
    enroll(trial, 20)
    command = [sys.executable, "-m", "tsna_tui", "status", trial.path]
    output = subprocess.run(
        command, env=os.environ | {"PYTHONIOENCODING": encoding}, capture_output=True, check=True
    ).stdout
    assert b"pi-hat = 0." in output
    assert rb"\u6751 [/b]" in output


def test_help_shows_no_type_after_flag(run_cli):
    assert not [name for name in ("", *COMMANDS) if "<bool" in run_cli(*name.split(), "--help")[1]]


@pytest.fixture
def amendable_trial(run_line):
    run_line("new t.tsna --budget 40 --id-pattern P-# --baseline age --baseline sex --seed 1")
    run_line("allocate t.tsna P-1 --baseline age=31 --baseline sex=f")
    run_line("allocate t.tsna P-2")


def test_allocate_rejects_id_outside_pattern(run_line, amendable_trial):
    assert "P-#" in run_line("allocate t.tsna 3", 1)


def test_amend_rejects_missing_code_as_baseline(run_line, amendable_trial):
    assert "--accept -999" in run_line("amend t.tsna P-1 --reason x --baseline age=-999", 1)


def test_amend_removes_blank_baseline(run_line, amendable_trial):
    assert json.loads(run_line("amend t.tsna P-1 --reason x --id P-7 --baseline sex= --json"))["baseline"] == {
        "age": 31
    }


def test_allocate_reports_amended_id(run_line, amendable_trial):
    run_line("amend t.tsna P-1 --reason x --id P-7")
    assert "P-1 was amended to P-7" in run_line("allocate t.tsna P-1")


def test_void_with_outcome_suggests_withdraw(run_line, amendable_trial):
    run_line("record t.tsna P-1 4567.5")
    assert "`tsna withdraw --reason`" in run_line("void t.tsna P-1 --reason x", 1)


def test_allocate_after_closure_suggests_budget(run_line, amendable_trial):
    run_line("close-enrollment t.tsna --reason x")
    assert "`tsna budget --reason`" in run_line("allocate t.tsna P-3", 1)


def test_status_counts_withdrawals_and_exclusions(run_line, amendable_trial):
    run_line("exclude t.tsna P-8 P-9 --reason x")
    run_line("withdraw t.tsna P-1 --reason x")
    assert "1 withdrawn, 2 excluded at screening" in run_line("status t.tsna")


def test_status_fieldwork_lists_waits(run_line, amendable_trial):
    assert "Longest waits, in days: P-" in run_line("status t.tsna --fieldwork")


@pytest.mark.parametrize("options", ["", "--json"])
def test_log_redacts_withdrawn_value(run_line, amendable_trial, options):
    run_line("record t.tsna P-1 4567.5")
    run_line("withdraw t.tsna P-1 --reason x")
    assert "4567.5" not in run_line(f"log t.tsna {options}")
