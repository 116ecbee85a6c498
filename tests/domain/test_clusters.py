"""Clusters and their members in live trials."""

import sqlite3
from contextlib import closing

import pytest
from pytest import approx

from tests.studies import build_villages, draw_noise
from tsna_sdk import (
    Counts,
    Design,
    DuplicateSubject,
    EnrollmentClosed,
    Experiment,
    InvalidInput,
    UnknownSubject,
    planning,
)
from tsna_sdk.report import write_report


@pytest.fixture
def trial(create_trial):
    """A trial whose one cluster, Kolda, has the incomes of h1 and h2 and waits for that of h3."""
    trial = create_trial(clustered=True, outcome=["income", "debt"])
    trial.allocate("Kolda", members=["h1", "h2", "h3"])
    trial.record_many({("kolda", "H1"): 10, ("Kolda", "h2"): 20})
    return trial


def get_member_counts(trial):
    return trial.status().arms[trial.subject("Kolda").arm].members


def test_cluster_is_pending_while_listed_member_is(trial):
    assert trial.subject("Kolda").state == "pending"
    assert get_member_counts(trial) == Counts(2, 0, 1)


def test_mark_missing_resolves_cluster_with_observed_members(trial):
    assert trial.mark_missing("Kolda", reason="moved").outcome == 15
    assert get_member_counts(trial) == Counts(2, 1, 0)
    assert trial.status().pending == 0


def test_correcting_member_updates_cluster_mean(trial):
    trial.mark_missing("Kolda", reason="moved")
    assert trial.correct("Kolda", 30, member="h2", reason="typo").outcome == 20


def test_listing_new_member_makes_cluster_pending_again(trial):
    trial.mark_missing("Kolda", reason="moved")
    assert trial.allocate("Kolda", members=["h3", "h4"]).repeat
    assert trial.status().pending == 1
    assert trial.record("Kolda", {"income": 60, "debt": 1}, member="h4").outcome == 30
    values = [item.value or item.state for item in trial.observations("Kolda")]
    assert values == [10, "pending", 20, "pending", "missing", "pending", 60, 1]
    assert trial.verify()


@pytest.mark.parametrize(
    ("call", "error_type", "message"),
    [
        (lambda trial: trial.record("Kolda", 1), InvalidInput, "member="),
        (lambda trial: trial.record("Kolda", 1, member="h9"), UnknownSubject, "no member 'h9'"),
        (lambda trial: trial.record_many({"Kolda": 1}), InvalidInput, "a cluster and a member"),
        (lambda trial: trial.record_many({("Kolda", "h3"): 1, ("Kolda", "h9"): 1}), UnknownSubject, "h9"),
        (lambda trial: trial.allocate("Thies", members="h1"), InvalidInput, "list of ids"),
        (lambda trial: trial.allocate("Thies", members=["01", "1"]), DuplicateSubject, "listed again"),
    ],
)
def test_invalid_member_changes_nothing(trial, call, error_type, message):
    expected = trial.status()
    with pytest.raises(error_type, match=message):
        call(trial)
    assert trial.status() == expected


@pytest.mark.parametrize(
    "call",
    [
        lambda trial: trial.allocate("p1", members=["h1"]),
        lambda trial: trial.record(trial.allocate("p1").subject, 1, member="h1"),
    ],
    ids=["allocate", "record"],
)
def test_unclustered_trial_rejects_members(create_trial, call):
    with pytest.raises(InvalidInput, match="not clustered"):
        call(create_trial())


def test_cluster_without_member_list_accepts_any_member(trial):
    trial.allocate("Thies")
    assert trial.mark_missing("Thies", reason="flooded").state == "missing"
    assert [trial.record("Thies", value, member=value).outcome for value in (4, 8)] == [4, 6]


def test_finished_trial_accepts_member_outcome_but_no_member_list(trial):
    trial.allocate("Thies")
    trial.finish(reason="season over")
    with pytest.raises(EnrollmentClosed):
        trial.allocate("Thies", members=["h1"])
    assert trial.record("Thies", 5, member="h1").state == "observed"
    assert trial.verify()


def test_attrition_is_counted_in_members(create_trial, tmp_path):
    trial, roster = create_trial(40, clustered=True, method="balanced"), build_villages(40)
    for allocation, village in zip(trial.allocate_roster(roster), roster, strict=True):
        outcomes = {(village.subject, member): draw_noise(village.subject, member) for member in village.members}
        trial.record_many(
            {key: value for key, value in outcomes.items() if allocation.arm == "control" or value > -0.6}
        )
    result = trial.finish(reason="over")
    missing_count = trial.status().arms["treatment"].members.missing
    assert result.doubts == ("attrition",)
    assert f"{missing_count} members missing (treatment {missing_count}, control 0)" in str(result)
    assert f"over ({missing_count})" in write_report(trial, tmp_path / "r.html").read_text(encoding="utf-8")
    assert trial.verify()


def test_note_counts_clusters_without_outcomes(create_trial):
    trial = create_trial(budget=12, method="balanced", clustered=True)
    for allocation in trial.allocate_roster(build_villages(12))[:9]:
        trial.record(allocation.subject, draw_noise(allocation.subject), member="h0")
    assert "3 clusters gave no outcome at all, so the result rests on 9." in trial.finish(reason="season over").notes


def test_close_pilot_uses_observed_members_of_pending_clusters(create_trial):
    trial, roster = create_trial(60, clustered=True), build_villages(60)
    members = {village.subject: village.members for village in roster}
    for item in trial.allocate_roster(roster):
        trial.record_many({(item.subject, member): draw_noise(item.subject) for member in members[item.subject][1:]})
    trial.close_pilot(reason="one household in each is away")
    assert all(trial.status().pilot_sds.values())
    assert trial.estimate().effect is not None
    assert trial.verify()


def test_merge_treats_each_member_and_outcome_separately(create_trial, tmp_path):
    trial = create_trial(clustered=True, outcome=["income", "debt"])
    trial.allocate("Kolda", members=["h1", "h2"])
    trial.backup(tmp_path / "copy.tsna")
    trial.record("Kolda", {"income": 1, "debt": 5}, member="h1")
    with Experiment.open(tmp_path / "copy.tsna") as copy:
        copy.allocate("Kolda", members=["h3"])
        copy.record("Kolda", {"income": 1, "debt": 6}, member="h1")
        copy.record_many({("Kolda", "h2"): 2, ("Kolda", "h3"): 6})
    result = trial.merge(copy.path)
    assert result.outcomes == 2
    assert "The debt of 'h1' in 'Kolda' is 5 here and 6" in str(result.conflicts[0])
    assert trial.subject("Kolda").outcome == 3
    assert trial.merge(copy.path).outcomes == 0
    assert trial.verify()
    with closing(sqlite3.connect(trial.path)) as connection:
        assert connection.execute("SELECT count(*) FROM observations WHERE is_listed").fetchone() == (3,)


@pytest.mark.slow
def test_plan_counts_clusters():
    models, clustering = [planning.Normal(0, 1)] * 2, planning.Clustering(size=25, icc=0.1)
    plan = planning.plan(*models, power=0.8, gap=0.3, clusters=clustering, design=Design(budget=99, method="balanced"))
    # 4 (1.96 + 0.84)² (ρ + (1 - ρ)/m) / 0.3² is 47.4, and Student's t adds about two.
    assert plan.budget == approx(49.5, abs=1.5)
    assert plan.design.clustered
    assert "clusters" in str(plan)


def test_simulate_requires_intraclass_correlation_for_clusters():
    with pytest.raises(InvalidInput, match="intraclass"):
        planning.simulate(Design(budget=50, clustered=True), *[planning.Normal(0, 1)] * 2, replications=10)
