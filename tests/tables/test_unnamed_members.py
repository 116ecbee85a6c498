"""Clusters whose members have no ids."""

import random

import polars as pl
import pytest

from tsna_sdk import TableError
from tsna_sdk.tables import import_outcomes, import_roster


@pytest.fixture
def trial(enrolled):
    return enrolled(["v1", "v2"], clustered=True, outcome=["kg", "sold"])


@pytest.fixture
def import_rows(trial, write_csv):
    return lambda rows, header="cluster,kg", **options: import_outcomes(
        trial, write_csv(f"{header} / {rows}"), member="none", **options
    )


def list_values(trial, cluster, outcome="kg"):
    return sorted(row.value for row in trial.observations(cluster) if row.outcome == outcome and row.value is not None)


def test_roster_averages_baseline_of_unnamed_members(create_trial, write_csv):
    trial = create_trial(clustered=True, baseline="age")
    import_roster(trial, write_csv("village,age / v1,20 / v1,20 / v1,50 / v2,40"), id="village", member="none")
    assert [trial.subject(cluster).baseline for cluster in ("v1", "v2")] == [30, 40]


def test_longer_roster_keeps_baseline_of_allocated_cluster(create_trial, write_csv):
    trial = create_trial(clustered=True, baseline="age")
    import_roster(trial, write_csv("village,age / v1,20 / v1,40"), id="village", member="none")
    import_roster(trial, write_csv("village,age / v1,20 / v1,40 / v1,60 / v2,30"), id="village", member="none")
    assert trial.subject("v1").baseline == 30


def test_absent_member_column_suggests_none(trial, write_csv):
    with pytest.raises(TableError, match=r"member=\['none'\]"):
        import_outcomes(trial, write_csv("cluster,kg / v1,5"))


def test_equal_rows_are_different_members(trial, import_rows):
    import_rows("v1,5 / v1,5 / v1,8")
    assert trial.subject("v1").outcome == 6


@pytest.mark.parametrize("seed", range(5))
def test_shuffled_cumulative_exports_count_each_row_once(trial, seed):
    generator = random.Random(seed)
    rows = [("v1", generator.randint(0, 3), generator.choice([None, 0, 1])) for _ in range(24)]
    for row_count in (8, 16, 24, 24):
        frame = pl.DataFrame(generator.sample(rows[:row_count], row_count), ["cluster", "kg", "sold"], orient="row")
        assert import_outcomes(trial, frame, member="none").written
    assert list_values(trial, "v1") == sorted(row[1] for row in rows)


def test_changed_value_is_corrected(trial, import_rows):
    import_rows("v1,5 / v1,6")
    assert import_rows("v1,7 / v1,5", correct="weighed again").corrected == 1
    assert list_values(trial, "v1") == [5, 7]


def test_manual_correction_survives_cumulative_export(trial, import_rows):
    import_rows("v1,5")
    trial.correct("v1", 7, member="row-1", reason="typo")
    import_rows("v1,7 / v1,5")
    assert list_values(trial, "v1") == [7, 7]


def test_second_outcome_reuses_members(trial, import_rows):
    import_rows("v1,5 / v1,6")
    import_rows("v1,1 / v1,0", header="cluster,sold")
    assert {row.member for row in trial.observations("v1")} == {"row-1", "row-2"}


def test_partial_table_is_problem(import_rows):
    import_rows("v1,5 / v1,6")
    assert "no row for row-2" in import_rows("v1,5").problems[0].message


def test_repeated_submission_counts_once(trial, import_rows):
    import_rows("v1,5,a / v1,5,a / v1,5,b", header="cluster,kg,_uuid")
    assert list_values(trial, "v1") == [5, 5]


def test_cluster_with_named_members_is_problem(trial, import_rows):
    trial.record("v1", 5, member="hh-1")
    assert "have ids (hh-1)" in import_rows("v1,5").problems[0].message
