"""Baselines that are labeled codes or bands, and baselines that are blank for everyone."""

import polars as pl
import pyreadstat
import pytest

from tsna_sdk import TableError
from tsna_sdk.tables import import_roster


@pytest.fixture
def read_baselines(create_trial, tmp_path):
    """Allocate one subject for each cell, and return their stored baselines."""

    def read(cells, labels=None, **options):
        trial, path = create_trial(baseline="x", method="balanced"), tmp_path / ("a.sav" if labels else "a.csv")
        frame = pl.DataFrame({"id": [f"s{index}" for index in range(len(cells))], "x": cells})
        if labels:
            pyreadstat.write_sav(frame, path, variable_value_labels={"x": labels})
        else:
            frame.write_csv(path)
        import_roster(trial, path, **options)
        stored = [trial.subject(subject).baseline for subject in frame["id"]]
        return [baseline["x"] if isinstance(baseline, dict) else baseline for baseline in stored]

    return read


@pytest.mark.parametrize(
    "labels",
    [
        {1: "Wolof", 2: "Serer", 3: "Other"},
        {0: "Male", 1: "Female"},
        {1: "Farmer", 2: "Trader", 96: "Other (specify)"},
        {1: "District 1", 2: "District 2"},
        {1: "18-24", 2: "25+"},
    ],
)
def test_fully_labeled_baseline_is_categorical(read_baselines, labels):
    assert read_baselines(list(labels), labels) == list(labels.values())


@pytest.mark.parametrize(
    ("cells", "labels", "expected"),
    [
        ([1, 2], {1: "Yes", 2: "No"}, [1, 0]),
        ([1, 3, 5], {1: "Poor", 5: "Good"}, [1, 3, 5]),
        ([1, 2], {1: "1 year", 2: "2 years"}, [1, 2]),
    ],
)
def test_other_labeled_baseline_is_numeric(read_baselines, cells, labels, expected):
    assert read_baselines(cells, labels) == expected


def test_no_answer_label_among_categories_is_refused(read_baselines):
    with pytest.raises(TableError, match="9 is labeled 'Refused'"):
        read_baselines([1, 2, 9], {1: "Wolof", 2: "Serer", 9: "Refused"})


def test_declared_label_among_categories_is_blank(read_baselines):
    assert read_baselines([1, 2, 9], {1: "Wolof", 2: "Serer", 9: "Refused"}, missing=[9]) == ["Wolof", "Serer", None]


@pytest.mark.parametrize(
    "cells",
    [
        ["18-24", "25-34", "55+"],
        ["0", "1", "2", "3+"],
        ["0", "1", "2", "3 or more", "0"],
        ["<18", "18 – 24 years", "65 and over"],
        ["(0,10]", "(10,20]"],
        ["$0-$9,999", "$10,000 to $19,999", "≥ $20,000"],
        ["none", "1-2", "3-5"],
    ],
)
def test_bands_are_categories(read_baselines, cells):
    assert read_baselines(cells * 5) == cells * 5


@pytest.mark.parametrize(
    "cells",
    [
        ["34", "51", "67", "90+"],
        ["4", "5", "7", "9", "4-6"],
        ["<5", "7", "9", "11"],
        ["2024-01", "2024-02"],
        ["12 kg", "14 kg"],
        ["1-2", "3-4", "13-20", "05-Jun"],
        ["18-24", "25-34", "-99"],
    ],
)
def test_doubtful_bands_are_refused(read_baselines, cells):
    with pytest.raises(TableError, match="In the baseline x"):
        read_baselines(cells)


def test_later_roster_keeps_numeric_baseline_of_clusters(create_trial, tmp_path):
    trial = create_trial(baseline="x", clustered=True)
    trial.allocate("v1", baseline=1.5)
    frame = pl.DataFrame({"cluster": ["v2", "v2"], "member": ["a", "b"], "x": [1, 2]})
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels={"x": {1: "Low", 2: "High"}})
    import_roster(trial, tmp_path / "a.sav")
    assert trial.subject("v2").baseline == 1.5


@pytest.mark.parametrize("cell", ["", "NA", "-99"])
def test_blank_baseline_is_named_before_allocation(create_trial, write_csv, cell):
    trial = create_trial(baseline=["age", "sex"])
    with pytest.raises(TableError, match="baseline sex is blank"):
        import_roster(trial, write_csv(f"id,age,sex / 1,30,{cell} / 2,40,{cell}"), missing=[-99])
    assert trial.status().allocated == 0


def test_accepted_blank_baseline_is_allocated(create_trial, write_csv):
    assert (
        len(
            import_roster(
                create_trial(baseline=["age", "sex"]), write_csv("id,age,sex / 1,30, / 2,40,"), accept=["sex"]
            ).allocations
        )
        == 2
    )


def test_baseline_blank_for_new_wave_is_named(create_trial, write_csv):
    trial = create_trial(baseline="age")
    trial.allocate(1, baseline=30)
    with pytest.raises(TableError, match="baseline age is blank"):
        import_roster(trial, write_csv("id,age / 1,30 / 2, / 3, / 4, / 5, / 6,"))


def test_one_late_subject_may_lack_baseline(create_trial, write_csv):
    trial = create_trial(baseline="age")
    trial.allocate(1, baseline=30)
    assert len(import_roster(trial, write_csv("id,age / 1,30 / 2,")).allocations) == 2
