"""Factorial effects, subgroups, composites and take-up against the frozen output of R's estimatr."""

import csv
from functools import cache

import pytest
from pytest import approx

from tests.analysis.paper_cases import CASES, EXPECTED_PATH, write_table
from tsna_sdk import tables

with EXPECTED_PATH.open(encoding="utf-8") as file:
    EXPECTED_ROWS = list(csv.DictReader(file))
(INTERACTION_ROW,) = (row for row in EXPECTED_ROWS if row["contrast"] == "interaction")


@pytest.fixture(scope="module")
def analyze_case(tmp_path_factory):
    path = write_table(tmp_path_factory.mktemp("paper") / "data.csv")
    return cache(lambda name: tables.analyze_table(path, **CASES[name]))


@pytest.mark.parametrize(
    "row",
    [row for row in EXPECTED_ROWS if row is not INTERACTION_ROW],
    ids=lambda row: "-".join(filter(None, (row["case"], row["contrast"], row["subgroup"]))),
)
def test_estimate_matches_estimatr(analyze_case, row):
    (estimate,) = (
        estimate
        for estimate in analyze_case(row["case"]).estimates
        if (estimate.outcome, estimate.contrast, estimate.subgroup or "")
        == (row["outcome"], row["contrast"], row["subgroup"])
        if (estimate.estimand == "cace") == (row["estimand"] == "cace")
    )
    assert estimate.effect == approx(float(row["effect"]), rel=1e-7)
    assert estimate.standard_error == approx(float(row["standard_error"]), rel=1e-7)


def test_clustered_factorial_p_values_match_estimatr(analyze_case):
    expected = {row["contrast"]: float(row["p_value"]) for row in EXPECTED_ROWS if row["case"] == "clustered_factorial"}
    p_values = {estimate.contrast: estimate.p_value for estimate in analyze_case("clustered_factorial").estimates}
    assert {contrast: p_values[contrast] for contrast in expected} == approx(expected, rel=1e-5)


def test_interaction_of_subgroups_that_share_clusters_is_close_to_pooled_regression(analyze_case):
    (subgroups,) = analyze_case("member_subgroups").subgroups
    assert subgroups.p_value == approx(float(INTERACTION_ROW["p_value"]), rel=0.1)
