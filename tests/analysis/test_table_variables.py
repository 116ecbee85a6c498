"""The categorical columns and the labels of an analyzed table."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

from tsna_sdk import InvalidInput, TableError, tables

RNG = np.random.default_rng(3)
CODES = RNG.choice([1, 2, 10, 11], 160)
FRAME = pl.DataFrame(
    {
        "arm": np.arange(160) % 2,
        "outcome": 5.0 * (CODES == 2) + RNG.normal(size=160),
        "job": [None, *CODES[1:].tolist()],
        "job_name": [None, *({1: "farm", 2: "shop", 10: "fish", 11: "wage"}[code] for code in CODES[1:])],
    }
)


@pytest.mark.parametrize("field", ["effect", "standard_error"])
def test_categorical_codes_give_estimate_of_words(field):
    coded = tables.analyze_table(FRAME, baseline="job", categorical="JOB").estimates[0]
    expected = tables.analyze_table(FRAME, baseline="job_name").estimates[0]
    assert getattr(coded, field) == approx(getattr(expected, field))


def test_categorical_subgroup_has_level_for_each_code():
    analysis = tables.analyze_table(FRAME, subgroup="job", categorical="job")
    levels = [estimate.subgroup_level for estimate in analysis.select_estimates(subgroup_variable="job")]
    assert levels == ["1", "2", "10", "11"]


def test_categorical_words_are_unchanged():
    declared = tables.analyze_table(FRAME, baseline="job_name", categorical="job_name")
    assert declared.estimates == tables.analyze_table(FRAME, baseline="job_name").estimates


def test_categorical_rejects_too_many_values():
    frame = pl.DataFrame({"arm": [0, 1] * 600, "outcome": range(1_200), "age": range(1_200)})
    with pytest.raises(TableError, match="at most 1,000 values, got 1,200"):
        tables.analyze_table(frame, baseline="age", categorical="age")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"categorical": "job"}, "categorical must name baselines or subgroups, got 'job'"),
        ({"label": {"job": "Job"}}, "label must name outcomes or baselines, got 'job'"),
        ({"label": "Job"}, "label must map names to text"),
    ],
)
def test_undeclared_variable_is_rejected(options, message):
    with pytest.raises(InvalidInput, match=message):
        tables.analyze_table(FRAME, **options)


@pytest.mark.parametrize("expected", ["Livelihood: 10", "Income"])
def test_command_labels_outcome_and_categorical_lag(run_cli, tmp_path, expected):
    FRAME.write_csv(tmp_path / "study.csv")
    options = "--lag", "outcome=job", "--categorical", "job", "--label", "job=Livelihood", "--label", "outcome=Income"
    assert expected in run_cli("analyze", "study.csv", "--outcome", "outcome", *options)[1]
