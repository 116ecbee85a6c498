"""Rosters and outcomes that have a row for each member of a cluster."""

import csv

import pytest

from tests.studies import THREE_ARMS, build_villages, run_to_finish
from tests.tables.helpers import list_observations
from tsna_sdk import InvalidInput, TableError
from tsna_sdk.tables import export, import_outcomes, import_roster

HOUSEHOLDS = "village,hh_id,district,size / Kolda,1,n,4 / Thies,1,s,2 / kolda,2,N,6 / Thies,2,s, / Thies,3,s,3"
ROOFS = "cluster,member,roof / v,1,tile / v,2,TILE / v,3,Tile / v,4,tin / v,5,tin"


@pytest.fixture
def trial(create_trial):
    return create_trial(clustered=True, strata=["n", "s"], baseline="size", outcome="income")


def test_roster_requires_cluster_column(trial, write_csv):
    with pytest.raises(TableError, match="holds the clusters"):
        import_roster(trial, write_csv(HOUSEHOLDS))


def test_roster_allocates_clusters_with_mean_baseline(trial, write_csv):
    allocations = import_roster(trial, write_csv(HOUSEHOLDS), id="village").allocations
    baselines = [(allocation.subject, trial.subject(allocation.subject).baseline) for allocation in allocations]
    assert baselines == [("Kolda", 5), ("Thies", 2.5)]


def test_later_member_does_not_change_baseline(trial, write_csv):
    import_roster(trial, write_csv(HOUSEHOLDS), id="village")
    import_roster(trial, write_csv(HOUSEHOLDS + " / Kolda,3,n,9"), id="village")
    assert len(trial.observations("Kolda")) == 3
    assert trial.subject("Kolda").baseline == 5
    assert trial.verify()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("Kolda,01,n,4", "Rows 2, 7: The roster lists '01' twice"),
        ("Kolda,3,s,4", "has only one"),
        ("Kolda,,n,4", "member must not be blank"),
    ],
)
def test_invalid_member_prevents_allocation(create_trial, write_csv, row, message):
    trial = create_trial(clustered=True, strata=["n", "s"])
    with pytest.raises(TableError, match=message):
        import_roster(trial, write_csv(f"{HOUSEHOLDS} / {row}"), id="village")
    assert not trial.status().allocated


def test_cluster_category_ignores_case(create_trial, write_csv):
    trial = create_trial(clustered=True, baseline="roof")
    assert "categories: tin, tile." in str(import_roster(trial, write_csv(ROOFS)))
    assert trial.subject("v").baseline == {"roof": "tile"}


def test_roster_with_changed_category_is_refused(create_trial, write_csv):
    trial = create_trial(clustered=True, baseline="roof")
    import_roster(trial, write_csv(ROOFS))
    with pytest.raises(InvalidInput, match="already has the baseline roof TILE"):
        import_roster(trial, write_csv(ROOFS.replace("TILE", "tin")))


def test_members_outcomes_accumulate_over_imports(trial, write_csv):
    import_roster(trial, write_csv(HOUSEHOLDS), id="village")
    assert import_outcomes(trial, write_csv("hh_id,village,income / 1,Kolda,10 / 1,Thies,5")).pending == 2
    assert import_outcomes(trial, write_csv("hh_id,village,income / 02,Kolda,20")).pending == 1
    assert trial.subject("Kolda").outcome == 15


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("9,Thies,1", "'Thies' has no member '9'"),
        (",Thies,2", "has an outcome but no member"),
        ("1,Thies,6", "'1' in 'Thies' already has"),
    ],
)
def test_invalid_member_row_is_problem(trial, write_csv, row, message):
    import_roster(trial, write_csv(HOUSEHOLDS), id="village")
    trial.record("Thies", 5, member="1")
    (problem,) = import_outcomes(trial, write_csv(f"hh_id,village,income / 2,Kolda,20 / {row}")).problems
    assert message in problem.message


def test_import_replaces_coded_member_of_cluster_marked_missing(create_trial, write_csv):
    trial = create_trial(clustered=True, outcome="income")
    trial.allocate("v1", members=["a", "b", "c"])
    heading = "grp/village,grp/household,grp/income"
    import_outcomes(trial, write_csv(f"{heading} / v1,a,100 / v1,b,-999"), missing=[-999])
    trial.mark_missing("v1", reason="not index home")
    assert import_outcomes(trial, write_csv(f"{heading} / v1,b,120 / v1,c,130")).new == 1
    assert list_observations(trial, "v1") == [100, 120, "missing"]


def test_export_of_members_round_trips(create_trial, tmp_path):
    trial = run_to_finish(
        create_trial(18, **THREE_ARMS, clustered=True, method="balanced", outcome=["y", "arm"]),
        roster := build_villages(18),
    )
    trial.record("p1", 3, outcome="arm", member="h0")
    with export(trial, tmp_path / "out.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == sum(len(cluster.members) for cluster in roster)
    assert list(rows[0])[-4:] == ["arm_probability", "period", "member", "outcome_arm"]
    intake = import_outcomes(trial, tmp_path / "out.csv")
    assert (intake.unchanged, intake.problems) == (len(rows) + 1, [])
