"""Input mistakes that would otherwise be stored permanently, or end in a traceback."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.helpers import enroll
from tsna_sdk import InvalidInput, TableError, looks_like_code
from tsna_sdk.planning import plan
from tsna_sdk.report import write_protocol
from tsna_sdk.tables import import_outcomes, import_roster


class Table(list):
    """Like a pandas table, which the tests must run without: looping over it gives its columns' names."""

    columns = ("id", "y")


class Column(dict):
    def __init__(self, values, index_name):
        super().__init__(values)
        self.index = SimpleNamespace(inferred_type="integer", name=index_name)


@pytest.fixture
def trial_with_outliers(create_trial):
    trial = create_trial(method="balanced")
    values = iter([412, 3900, -5000, 380, 455, 400])
    enroll(trial, 6, lambda *_: next(values))
    return trial


def test_why_unusual_flags_code_within_range_of_outliers(trial_with_outliers):
    assert "code" in trial_with_outliers.why_unusual(-999)


def test_why_unusual_accepts_measurement_within_range(trial_with_outliers):
    assert trial_with_outliers.why_unusual(-990) is None


@pytest.mark.parametrize("value", [-999, -98, 999, 999.9])
def test_looks_like_code_accepts_code(value):
    assert looks_like_code(value)


@pytest.mark.parametrize("value", [-9, 99, 888, 1000])
def test_looks_like_code_rejects_measurement(value):
    assert not looks_like_code(value)


@pytest.mark.parametrize(
    ("codes", "missing"),
    [
        ("-99, 999", ["b", "c"]),
        ("999,-99", ["b", "c"]),
        ("99,9", ["d"]),
        ("99,9, -88,8", ["d"]),
        (["-99", "97,98"], ["b"]),
    ],
)
def test_import_parses_codes_with_commas(create_trial, write_csv, codes, missing):
    trial = create_trial()
    trial.allocate_roster(["a", "b", "c", "d", "e"])
    path = write_csv("id;y / a;1119 / b;-99 / c;999 / d;99,9 / e;9")
    assert import_outcomes(trial, path, missing=codes, accept=[-99]).written
    assert sorted(subject.subject for subject in trial.subjects(state="missing")) == missing


@pytest.mark.parametrize("codes", ["-99,999", "n/a,999", "8,999"])
def test_import_rejects_ambiguous_code_list(create_trial, write_csv, codes):
    trial = create_trial()
    trial.allocate_roster(["a", "b"])
    with pytest.raises(InvalidInput, match="cells hold '999'"):
        import_outcomes(trial, write_csv("id,y / a,8999 / b,999"), missing=codes)


@pytest.mark.parametrize(
    ("roster", "message"), [(Table(Table.columns), "column of ids"), (np.array([[1], [2]]), "id must be text")]
)
def test_allocate_roster_rejects_table(create_trial, roster, message):
    trial = create_trial()
    with pytest.raises(InvalidInput, match=message):
        trial.allocate_roster(roster)
    assert trial.status().allocated == 0


def test_allocate_roster_rejects_open_file(create_trial, write_csv):
    with write_csv("id,y / 1,2").open(encoding="utf-8") as file, pytest.raises(InvalidInput, match="import_roster"):
        create_trial().allocate_roster(file)


def test_allocate_roster_accepts_array(create_trial):
    assert len(create_trial().allocate_roster(np.array([1, 2]))) == 2


def test_record_many_rejects_unnamed_integer_index(create_trial):
    trial = create_trial()
    trial.allocate(1)
    with pytest.raises(InvalidInput, match="row numbers"):
        trial.record_many(Column({1: 20.0}, None))


def test_record_many_accepts_named_integer_index(create_trial):
    trial = create_trial()
    trial.allocate(1)
    trial.record_many(Column({1: 10.0}, "id"))
    assert trial.subject(1).outcome == 10


def test_import_roster_rejects_missing_header(create_trial, write_csv):
    with pytest.raises(TableError, match="add a header"):
        import_roster(create_trial(), write_csv("Abura / Bawku / Damongo"))


@pytest.mark.parametrize("ids", [("HH001", "HH002", "HH003"), ("Abura", "Bawku", "Damongo"), ("1A", "1B", "2A")])
def test_import_outcomes_rejects_missing_header(create_trial, write_csv, ids):
    trial = create_trial()
    trial.allocate_roster(ids)
    with pytest.raises(TableError, match="add a header"):
        import_outcomes(trial, write_csv(" / ".join(f"{name},4" for name in ids)))


@pytest.mark.parametrize(
    ("text", "advice"),
    [("Aburra,4 / Bawku,5 / Damongo,6", "add a header"), ("village / Abura / Bawku", "a named column each")],
)
def test_import_rejects_table_without_outcome_column(create_trial, write_csv, text, advice):
    trial = create_trial()
    trial.allocate_roster(["Abura", "Bawku", "Damongo"])
    with pytest.raises(TableError, match=advice):
        import_outcomes(trial, write_csv(text))
    assert trial.status().pending == 3


@pytest.mark.parametrize(("text", "outcome"), [("id,2026 / Abura,4", None), ("village,2026 / Abura,4", "2026")])
def test_import_accepts_year_as_heading(create_trial, write_csv, text, outcome):
    trial = create_trial()
    trial.allocate("Abura")
    import_outcomes(trial, write_csv(text), outcome=outcome)
    assert trial.subject("Abura").outcome == 4


@pytest.mark.parametrize(("text", "column"), [(",0 / 0,101 / 1,102", "0"), ("V1 / V001 / V002", "V1")])
def test_import_accepts_default_headers_of_pandas_and_r(create_trial, write_csv, text, column):
    assert len(import_roster(create_trial(), write_csv(text), id=column).allocations) == 2


@pytest.mark.parametrize("first", ["HH001", "101", "KE/7-b"])
def test_import_rejects_first_id_as_column_name(create_trial, write_csv, first):
    trial, second = create_trial(), first.replace("1", "2").replace("7", "18")
    with pytest.raises(TableError, match="add a header"):
        import_roster(trial, write_csv(f"{first} / {second}"), id=first)
    import_roster(trial, write_csv(f"plot1 / plot1 / {first} / {second}"), id="plot1")
    with pytest.raises(TableError, match="add a header"):
        import_outcomes(trial, write_csv(f"{first},4 / {second},5"), id=first, outcome="4")
    assert {subject.subject: subject.outcome for subject in trial.subjects()} == {first: None, second: None}


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda trial, path: import_outcomes(trial, path, where="site=n"), "where={"),
        (lambda trial, path: import_outcomes(trial, path, outcome=1), "no column '1'"),
        (lambda trial, path: import_outcomes(trial, path, correct=True), "reason must be text"),
        (lambda trial, path: trial.merge(trial), "path must be"),
        (lambda trial, path: trial.record("a", "3.5"), "parse_number"),
        (lambda trial, path: write_protocol(trial, path.with_suffix(".docx")), "in .md"),
        (lambda trial, path: plan(150, 90, gap=20, confidence=0.9), "outcome model"),
    ],
)
def test_invalid_argument_raises_invalid_input(create_trial, write_csv, call, advice):
    trial = create_trial()
    trial.allocate("a")
    with pytest.raises(InvalidInput, match=advice):
        call(trial, write_csv("id,y / a,1"))


def test_allocate_command_rejects_file_as_id(run_cli, create_trial, write_csv):
    trial = create_trial()
    assert "--roster" in run_cli("allocate", trial.path, write_csv("id / a").name)[2]
    assert trial.status().allocated == 0


def test_allocate_command_rejects_code_as_baseline(run_cli, create_trial):
    trial = create_trial(baseline="before")
    assert "--accept -999" in run_cli("allocate", trial.path, "a", "--baseline", "-999")[2]
    assert trial.status().allocated == 0


def test_allocate_command_stores_accepted_code(run_cli, create_trial):
    trial = create_trial(baseline="before")
    assert run_cli("allocate", trial.path, "a", "--baseline", "-999", "--accept", "-99, -999")[0] == 0
    assert trial.subject("a").baseline == -999


@pytest.mark.parametrize(
    ("slots", "expected"),
    [(-1, "-1"), (1.5, "1.5"), (True, "True"), (None, "None"), ("3", "'3'")],
)
def test_integer_error_names_parameter_and_value(create_trial, tmp_path, slots, expected):
    with pytest.raises(InvalidInput) as error:
        create_trial().issue_site(tmp_path / "north.tsna", "north", slots=slots)
    assert str(error.value) == f"slots must be an integer >= 0, got {expected}."
