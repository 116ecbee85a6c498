"""The names, lists, tables and figures of a factorial trial."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

from tests.report.helpers import read_rows
from tsna_sdk import Design, report, tables
from tsna_sdk.report.figures import build_plots

NO_YES = ["no", "yes"]
FACTORS = {"cash": NO_YES, "training": NO_YES}


@pytest.fixture(scope="module")
def analysis():
    cash, training = np.arange(80) % 2, np.arange(80) // 2 % 2
    noise = np.repeat(np.random.default_rng(1).normal(0, 3_000, 20), 4)
    income = 50_000 + 4_321 * cash + 1_234 * training + 2_468 * cash * training + noise
    frame = pl.DataFrame({"cash": cash, "training": training, "income": income, "sex": ["f"] * 40 + ["m"] * 40})
    return tables.analyze_table(frame, factor=["cash", "training"], outcome="income", subgroup="sex")


@pytest.mark.parametrize(
    ("factors", "expected"),
    [
        (FACTORS, ("cash", "training", "cash + training", "control")),
        ({"cash": ["0", "1"], "sms": ["False", "True"]}, ("cash", "sms", "cash + sms", "control")),
        ({"fee": ["yes", "no"], "sms": NO_YES}, ("fee no", "fee yes + sms", "fee no + sms", "fee yes")),
        ({"dose": ["1", "2"], "sms": NO_YES}, ("dose 2", "dose 1 + sms", "dose 2 + sms", "dose 1")),
        ({"aid": ["food", "cash"], "cash": NO_YES}, ("aid cash", "aid food + cash", "aid cash + cash", "aid food")),
        ({"control": NO_YES, "sms": NO_YES}, ("control yes", "control no + sms", "control yes + sms", "control no")),
    ],
)
def test_arms_are_named_in_standard_order(factors, expected):
    assert Design(budget=40, factors=factors).arms == expected


def test_table_rows_are_assigned_to_their_cells(analysis):
    effects = {estimate.treatment: estimate.effect for estimate in analysis.select_estimates(estimand="itt")}
    assert effects == approx({"cash": 4_321, "training": 1_234, "cash + training": 8_023})


def test_factorial_figure_has_main_effects_and_interaction(analysis):
    ((_, rows),) = build_plots(analysis)["factorial"].panels
    effects = {row.label: row.comparison.effect for row in rows}
    assert effects == approx({"cash": 5_555, "training": 2_468, "cash x training": 2_468})


@pytest.mark.parametrize("expected", ["4,321", "8,023", "cash - training", "cash - (cash + training)"])
def test_tables_have_whole_effects_and_short_contrasts(analysis, expected):
    assert expected in str(analysis)


def test_dataset_has_column_for_each_factor(analysis, tmp_path):
    report.write_analysis(analysis, tmp_path / "results")
    cells = {(row["arm"], row["cash"], row["training"]) for row in read_rows(tmp_path / "results" / "data.csv")}
    assert cells == {("cash", "1", "0"), ("training", "0", "1"), ("cash + training", "1", "1"), ("control", "0", "0")}


def test_allocation_list_has_column_for_each_factor(create_trial, tmp_path):
    trial = create_trial(factors=FACTORS, method="balanced")
    tables.import_roster(trial, pl.DataFrame({"id": range(16)}), out=tmp_path / "arms.csv")
    assert {(row["arm"], row["cash"], row["training"]) for row in read_rows(tmp_path / "arms.csv")} == {
        ("cash", "yes", "no"),
        ("training", "no", "yes"),
        ("cash + training", "yes", "yes"),
        ("control", "no", "no"),
    }


def test_roster_result_counts_clusters(create_trial):
    trial = create_trial(clustered=True, method="balanced")
    roster = pl.DataFrame({"village": ["a", "a", "b", "b"], "household": [1, 2, 1, 2]})
    assert "Allocated 2 clusters." in str(tables.import_roster(trial, roster, id="village", member="household"))
