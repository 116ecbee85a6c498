"""The replication scripts. R runs its own with estimatr."""

import csv
import os
import re
import shutil
import subprocess

import pytest

from tests.report.helpers import read_rows
from tests.report.trials import SCENARIOS
from tsna_sdk.report import write_package
from tsna_sdk.report.scripts import write_scripts

# Starting R takes longer than a script, so one process runs them all. Each leaves its output in its own directory.
BATCH_RUNNER = """
for (directory in commandArgs(TRUE)) {
  setwd(directory)
  sink("output.txt")
  tryCatch(source("analysis.R", local = new.env()), error = function(error) cat("Error:", conditionMessage(error)))
  sink()
}
"""
CHECKED_COLUMNS = ["effect", "standard_error", "degrees_of_freedom", "low", "high"]


@pytest.fixture(scope="module")
def rscript():
    """The path of Rscript. Without it or estimatr, the test is skipped, unless TSNA_NEEDS_R is set."""
    path = shutil.which("Rscript")
    probe = [path, "-e", 'stopifnot(nzchar(system.file(package = "estimatr")))']
    if not path or subprocess.run(probe, capture_output=True).returncode:
        assert not os.environ.get("TSNA_NEEDS_R"), "R or its package estimatr is not installed"
        pytest.skip("needs R with estimatr")
    return path


def run_scripts(rscript, directories):
    subprocess.run([rscript, "-e", BATCH_RUNNER, *directories], check=True, capture_output=True)
    return [(directory / "output.txt").read_text(encoding="utf-8") for directory in directories]


def write_trial_scripts(trial, directory):
    directory.mkdir()
    write_scripts(trial.analyze(), directory)
    return directory


def list_estimates(trial):
    """Return the effects and standard errors that the SDK gives, in ascending order."""
    estimates = [item for item in trial.analyze().estimates if item.standard_error is not None]
    return sorted(value for item in estimates for value in (item.effect, item.standard_error))


@pytest.mark.slow
def test_script_reproduces_estimates_of_every_scenario(rscript, get_trial, tmp_path, subtests):
    directories = [write_trial_scripts(get_trial(name), tmp_path / str(index)) for index, name in enumerate(SCENARIOS)]
    for name, output in zip(SCENARIOS, run_scripts(rscript, directories), strict=True):
        with subtests.test(name):
            assert "Error:" not in output
            lines = [line for line in output.splitlines() if not re.search(", (attrition|balance), ", line)]
            recomputed = re.findall(r"(?:effect|standard_error): reported \S+, recomputed (\S+)", "\n".join(lines))
            assert sorted(map(float, recomputed)) == pytest.approx(list_estimates(get_trial(name)), rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("name", ["members' baselines", "lost members", "take-up with attrition"])
@pytest.mark.parametrize("heading", ["The difference in attrition", "The baseline balance"])
def test_script_covers_attrition_and_balance(get_trial, tmp_path, name, heading):
    assert heading in (write_trial_scripts(get_trial(name), tmp_path / "scripts") / "analysis.R").read_text("ascii")


def set_wrong_reported_value(directory, column):
    path = directory / "estimates.csv"
    rows = read_rows(path)
    rows[-1][column] = float(rows[-1][column]) * 1.001
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def test_script_stops_on_each_changed_column(rscript, get_trial, tmp_path):
    directories = [write_trial_scripts(get_trial("pairs"), tmp_path / column) for column in CHECKED_COLUMNS]
    for directory in directories:
        set_wrong_reported_value(directory, directory.name)
    last_lines = [output.splitlines()[-1] for output in run_scripts(rscript, directories)]
    assert last_lines == [f"Error: {column} differs from estimates.csv" for column in CHECKED_COLUMNS]


def test_script_runs_as_readme_says(rscript, get_trial, tmp_path):
    directory = write_package(get_trial("R syntax in names"), tmp_path / "package")
    process = subprocess.run([rscript, "analysis.R"], cwd=directory, capture_output=True, encoding="utf-8")
    assert process.stdout.endswith("Every effect and standard error agrees with estimates.csv.\n")


@pytest.mark.parametrize("script", ["analysis.R", "analysis.do"])
def test_script_contains_no_user_text(get_trial, tmp_path, script):
    directory = write_trial_scripts(get_trial("R syntax in names"), tmp_path / "scripts")
    assert not re.search(r'stop\("x"\)|`\$', (directory / script).read_text(encoding="ascii"))


def test_script_calls_lm_robust_once_for_each_outcome(get_trial, tmp_path):
    script = (write_trial_scripts(get_trial("site and drop"), tmp_path / "scripts") / "analysis.R").read_text("ascii")
    assert len(re.findall(r"(?s)intention-to-treat effect on \w+ ----.*?lm_robust\(", script)) == 3


def test_do_file_has_a_command_for_each_estimate(get_trial, tmp_path):
    directory = write_trial_scripts(get_trial("factorial with composites and subgroups"), tmp_path / "scripts")
    rows = [row for row in read_rows(directory / "estimates.csv") if row["standard_error"]]
    reproduced_count = sum("(other)" not in row["outcome"] for row in rows)
    assert (directory / "analysis.do").read_text("ascii").count("\nlincom ") == reproduced_count


def test_do_file_weights_a_main_effect(get_trial, tmp_path):
    directory = write_trial_scripts(get_trial("factorial with composites and subgroups"), tmp_path / "scripts")
    command = "lincom -0.5 * 1.arm_number + 0.5 * 2.arm_number + 0.5 * 3.arm_number\n"
    assert command in (directory / "analysis.do").read_text("ascii")
