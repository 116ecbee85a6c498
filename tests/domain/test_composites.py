"""Composite outcomes on the write path."""

import random
from statistics import fmean, stdev

import pytest

from tsna_sdk import InvalidInput, Outcome, tables

MEAN = [Outcome("score", components=["mid", "end"]), "mid", "end"]
INDEX = [Outcome("index", components=["kg", "debt"], aggregate="index"), "kg", Outcome("debt", "minimize")]


@pytest.fixture
def trial(create_trial):
    """A trial whose subject `a` has the first of two rounds."""
    trial = create_trial(outcome=MEAN)
    trial.record(trial.allocate("a").subject, 4, outcome="mid")
    return trial


def record_pilot(trial, scales):
    """Give the pilot's subjects random components, and return those by id."""
    rng = random.Random(1)
    values = {
        allocation.subject: {name: rng.gauss(0, scale) for name, scale in scales.items()}
        for allocation in trial.allocate_roster(range(trial.design.budget))
    }
    for name in scales:
        trial.record_many({subject: components[name] for subject, components in values.items()}, outcome=name)
    return values


def test_subject_is_pending_until_every_component_is_resolved(trial):
    assert trial.status().pending == 1


def test_mean_is_stored_with_last_component(trial):
    assert trial.record("a", 7, outcome="end").outcome == 5.5


def test_correction_of_component_updates_mean(trial):
    trial.record("a", 7, outcome="end")
    assert trial.correct("a", 9, outcome="mid", reason="typo").outcome == 8


def test_reopened_component_makes_subject_pending(trial):
    trial.record("a", 7, outcome="end")
    assert trial.mark_pending("a", outcome="end", reason="wrong subject").state == "pending"


def test_mark_missing_keeps_observed_components(trial):
    assert trial.mark_missing("a", reason="moved").outcome == 4


def test_subject_with_no_component_is_missing(trial):
    assert trial.mark_missing(trial.allocate("b").subject, reason="moved").state == "missing"


def test_finish_keeps_observed_components(trial):
    trial.finish(reason="over")
    assert trial.subject("a").outcome == 4


def test_component_reopened_after_finish_leaves_nothing_pending(trial):
    trial.finish(reason="over")
    assert trial.mark_pending("a", outcome="mid", reason="wrong subject").state == "missing"


@pytest.mark.parametrize(("keep_data", "expected"), [(True, 4), (False, None)])
def test_withdrawal_keeps_or_erases_partial_mean(trial, keep_data, expected):
    assert trial.withdraw("a", reason="left", keep_data=keep_data).outcome == expected


@pytest.mark.parametrize(
    "write",
    [
        lambda trial: trial.record("a", 1),
        lambda trial: trial.record_many({"a": 1}),
        lambda trial: trial.correct("a", 1, reason="typo"),
        lambda trial: trial.mark_pending("a", reason="typo"),
    ],
)
def test_composite_cannot_be_entered(trial, write):
    with pytest.raises(InvalidInput, match="score is computed"):
        write(trial)


def test_cluster_waits_for_every_members_components(create_trial):
    trial = create_trial(outcome=MEAN, clustered=True)
    trial.allocate("v", members=["a", "b"])
    trial.record("v", {"mid": 1, "end": 3}, member="a")
    assert trial.record("v", 6, outcome="mid", member="b").state == "pending"
    assert trial.mark_missing("v", reason="moved").outcome == 4


def test_import_ignores_column_of_composite(trial, write_csv):
    tables.import_outcomes(trial, write_csv("id,score,end / a,99,6"))
    assert trial.subject("a").outcome == 5


def test_pilot_sd_is_that_of_the_mean(create_trial):
    trial = create_trial(outcome=MEAN)
    values = record_pilot(trial, {"mid": 1, "end": 5})
    means = [fmean(values[row.subject].values()) for row in trial.subjects() if row.arm == "control"]
    assert trial.status().pilot_sds["control"] == pytest.approx(stdev(means))


def test_index_is_listed_as_signed_z_scores_against_control(create_trial):
    trial = create_trial(outcome=INDEX)
    values = record_pilot(trial, {"kg": 1_000, "debt": 1})
    subject_id, expected = next(iter(values)), 0
    for name, sign in (("kg", 1), ("debt", -1)):
        control = [values[row.subject][name] for row in trial.subjects() if row.arm == "control"]
        expected += sign * (values[subject_id][name] - fmean(control)) / stdev(control) / 2
    assert trial.observations(subject_id)[0].value == pytest.approx(expected)


def test_status_has_no_unstandardized_sd_of_index(create_trial):
    trial = create_trial(outcome=INDEX)
    record_pilot(trial, {"kg": 1_000, "debt": 1})
    assert trial.status().arms["control"].sd is None


def test_status_counts_no_secondary_composite(create_trial):
    assert list(create_trial(outcome=["mid", "end", MEAN[0]]).status().other_outcomes) == ["end"]


def test_secondary_composite_is_exported(create_trial, tmp_path):
    trial = create_trial(outcome=["mid", "end", MEAN[0]])
    trial.record(trial.allocate("a").subject, {"mid": 1, "end": 2})
    tables.export(trial, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text(encoding="utf-8").rstrip().endswith(",2.0,1.5")
