"""Data frames as input and output, and results in notebooks."""

import numpy as np
import pyreadstat
import pytest

from tests.helpers import enroll
from tsna_sdk import InvalidInput, tables


@pytest.fixture(params=["polars", "pandas"])
def library(request):
    return pytest.importorskip(request.param)


def test_frame_gives_same_result_as_file(create_trial, write_csv, library):
    columns = {"id": ["007", "b", "c", "d"], "stratum": ["n", "s", "n", "s"], "age": [31.0, np.nan, 40.0, 35.0]}
    from_frame, from_file = (create_trial(strata=["n", "s"], baseline=["age"], outcome="kg") for _ in range(2))
    tables.import_roster(from_frame, library.DataFrame(columns))
    tables.import_roster(from_file, write_csv("id,stratum,age / 007,n,31 / b,s, / c,n,40 / d,s,35"))
    values = np.array([4.1, np.nan, -999, 3], dtype=np.float32)
    intake = tables.import_outcomes(from_frame, library.DataFrame({"id": columns["id"], "kg": values}), missing=[-999])
    tables.import_outcomes(from_file, write_csv("id,kg / 007,4.1 / b, / c,-999 / d,3"), missing=[-999])
    first, second = (
        [
            (subject.subject, subject.arm, subject.baseline, subject.state, subject.outcome)
            for subject in trial.subjects()
        ]
        for trial in (from_frame, from_file)
    )
    assert first == second
    assert (intake.new, intake.missing) == (2, 1)


def test_float_column_with_nan_holds_integer_ids(create_trial, library):
    trial = create_trial()
    trial.allocate_roster([1, 2])
    frame = library.DataFrame({"id": [1.0, 2.0, np.nan], "outcome": [5.0, 6.0, np.nan]})
    assert tables.import_outcomes(trial, frame).new == 2
    unnamed = tables.import_outcomes(trial, library.DataFrame({"id": [1.0, np.nan], "outcome": [5.0, 7.0]}))
    assert len(unnamed.problems) == 1


def test_pandas_index_holds_ids(create_trial):
    pandas, trial = pytest.importorskip("pandas"), create_trial()
    trial.allocate_roster(["a", "b"])
    frame = pandas.DataFrame({"id": ["a", "b"], "outcome": pandas.array([5, None], "Int64")}).set_index("id")
    assert tables.import_outcomes(trial, frame).new == 1
    assert trial.subject("b").state == "pending"


def test_list_is_refused(create_trial):
    with pytest.raises(InvalidInput, match="path or a data frame"):
        tables.import_outcomes(create_trial(), [1, 2])


@pytest.fixture
def trial(create_trial):
    """One observed subject and one withdrawn subject."""
    trial = create_trial(outcome=["kg", "height"], baseline="age")
    for subject, value in {"007": 4.5, "b": 31337.0}.items():
        trial.allocate(subject, baseline=value + 1)
        trial.record(subject, value)
    trial.withdraw("b", reason="moved")
    return trial


@pytest.mark.parametrize("what", ["subjects", "observations"])
def test_empty_trial_gives_empty_frame(create_trial, library, what):
    assert len(tables.to_frame(create_trial(outcome=["kg", "height"], baseline="age"), what, library.__name__)) == 0


def test_subjects_frame_has_states_values_and_baselines(trial, library):
    frame = tables.to_frame(trial, "subjects", library.__name__)
    assert list(frame["subject"]) == ["007", "b"]
    assert list(frame["state"]) == ["observed", "withdrawn"]
    assert (frame["value"][0], frame["baseline_age"][0]) == (4.5, 5.5)


def test_observations_frame_has_row_for_each_outcome(trial, library):
    assert list(tables.to_frame(trial, "observations", library.__name__)["outcome"])[:2] == ["kg", "height"]


def test_events_frame_has_sequences_and_times(trial, library):
    frame = tables.to_frame(trial, "events", library.__name__)
    assert list(frame["sequence"]) == [1, 2, 3, 4, 5, 6]
    assert frame["time"][0] == next(trial.events()).time


@pytest.mark.parametrize("what", ["subjects", "observations", "events"])
def test_frame_has_no_withdrawn_value(trial, library, what):
    frame = tables.to_frame(trial, what, library.__name__)
    assert {31337.0, 31338.0}.isdisjoint(cell for name in frame.columns for cell in frame[name])


def test_stata_export_has_labels(create_trial, tmp_path, library):
    trial = create_trial(treatment=["small", "aide"], control="regular", outcome=["reading score", "2nd math"])
    enroll(trial, 6)
    trial.allocate("007")
    tables.export(trial, tmp_path / "data.dta")
    data, meta = pyreadstat.read_dta(tmp_path / "data.dta", output_format="dict")
    arms = meta.variable_value_labels["arm"]
    assert arms == {0: "regular", 1: "small", 2: "aide"}
    assert data["subject"][-1] == "007"
    assert [arms[code] for code in data["arm"]] == [subject.arm for subject in trial.subjects()]
    assert list(data["outcome"][:6]) == [subject.outcome for subject in trial.subjects()][:6]
    assert meta.column_names_to_labels["outcome"] == "reading score"
    assert "2nd math" in str(meta.column_labels)


def test_results_render_as_escaped_html_tables(create_trial):
    trial = create_trial(treatment="<b>")
    enroll(trial, 40)
    for result in (trial.status(), trial.estimate()):
        assert "<table>" in result._repr_html_()
        assert "&lt;b&gt;" in result._repr_html_()
        assert "<b>" not in result._repr_html_()
