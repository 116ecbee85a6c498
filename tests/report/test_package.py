"""The replication package's files."""

import re
import zipfile

import pytest

from tests.helpers import enroll
from tests.report.helpers import read_rows
from tsna_sdk import Candidate, Experiment, FileError, WrongStage
from tsna_sdk.report import write_analysis, write_package
from tsna_sdk.tables import analyze_table


@pytest.fixture
def private_trial(create_trial):
    """A finished trial with ids, an operator, reasons, a note and withdrawn values."""
    with Experiment.open(create_trial(seed="very-secret", baseline="age").path, operator="Operator-Q") as trial:
        trial.exclude("Person-X", reason="Operator-Q's cousin")
        for number in range(20):
            trial.record(trial.allocate(f"Person-{number}", baseline=number + 0.5, extend_pilot=True).subject, number)
        trial.correct("Person-1", 1.5, reason="Private words")
        trial.correct("Person-2", 7654321, reason="Private words")
        trial.withdraw("Person-2", reason="Private words")
        trial.correct("Person-3", 7654321, reason="Private words")
        trial.mark_missing("Person-3", reason="Private words")
        trial.add_note("Private words")
        trial.describe(title="Maize", reason="Private words")
        trial.finish(reason="Private words")
        yield trial


def read_all_files(directory):
    return "".join(path.read_text(encoding="utf-8") for path in directory.rglob("*.*") if path.suffix != ".docx")


def test_package_omits_private_text(private_trial, tmp_path, run_cli):
    assert run_cli("package", private_trial.path, "package")[0] == 0
    pattern = f"Person|Operator-Q|Private|very-secret|{private_trial.reveal_seed().salt}|7,?654,?321"
    assert not re.search(pattern, read_all_files(tmp_path / "package"))


def test_data_omits_withdrawn_baseline(private_trial, tmp_path):
    rows = read_rows(write_package(private_trial, tmp_path / "package") / "data.csv")
    assert "2.5" not in [row["age"] for row in rows]


def test_package_word_file_omits_private_text(private_trial, tmp_path):
    with zipfile.ZipFile(write_package(private_trial, tmp_path / "package") / "tables.docx") as archive:
        assert not re.search(rb"Person|Operator-Q|Private", archive.read("word/document.xml"))


def test_derived_columns_omit_withdrawn_baseline(create_trial, tmp_path):
    trial = create_trial(60, method="balanced", baseline="dose")
    doses = [7654321, *["none", 1, 2] * 20]
    trial.allocate_roster([Candidate(index, baseline={"dose": doses[index]}) for index in range(60)])
    trial.record_many({index: index % 7 for index in range(60)})
    trial.withdraw(0, reason="moved")
    rows = read_rows(write_package(trial, tmp_path / "package") / "data.csv")
    assert [(row["dose_number"], row["dose_none"]) for row in rows if not row["outcome"]] == [("", "")]


def test_data_has_sequential_ids(private_trial, tmp_path):
    rows = read_rows(write_package(private_trial, tmp_path / "package") / "data.csv")
    assert [int(row["id"]) for row in rows] == list(range(1, 21))


def test_data_has_each_members_own_baseline(get_trial, tmp_path):
    rows = read_rows(write_package(get_trial("members' baselines"), tmp_path / "package") / "data.csv")
    assert len({row["age"] for row in rows}) == len(rows)


def test_data_does_not_depend_on_row_order(tmp_path):
    lines = [f"{index % 2},{index // 2 % 3},v{index % 8},{index * 7 % 11}" for index in range(40)]
    for name, order in (("first", lines), ("second", [*lines[:8], *reversed(lines[8:])])):
        (tmp_path / "table.csv").write_text("\n".join(["arm,x,village,outcome", *order]), encoding="utf-8")
        write_analysis(analyze_table(tmp_path / "table.csv", baseline="x", cluster="village"), tmp_path / name)
    assert read_rows(tmp_path / "first/data.csv") == read_rows(tmp_path / "second/data.csv")


def test_data_rounds_allocation_probabilities(get_trial, tmp_path):
    rows = read_rows(write_package(get_trial("periods"), tmp_path / "package") / "data.csv")
    assert max(len(row["arm_probability"]) for row in rows) <= len("0.00")


def test_codebook_lists_every_column(get_trial, tmp_path):
    directory = write_package(get_trial("too many baselines"), tmp_path / "package")
    variables = [row["variable"] for row in read_rows(directory / "codebook.csv")]
    assert list(read_rows(directory / "data.csv")[0]) == variables


def test_unfinished_trial_is_rejected(create_trial, tmp_path):
    with pytest.raises(WrongStage, match="requires a finished trial"):
        write_package(create_trial(), tmp_path / "package")


def test_nonempty_directory_is_unchanged(create_trial, tmp_path):
    trial = create_trial()
    enroll(trial, 40)
    original_paths = sorted(tmp_path.iterdir())
    with pytest.raises(FileError, match="already exists"):
        write_package(trial, tmp_path)
    assert sorted(tmp_path.iterdir()) == original_paths
