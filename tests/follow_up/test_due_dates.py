"""Due days, the list of due visits and its index."""

import csv
import random
from contextlib import suppress

import pytest

from tests.follow_up.conftest import get_date
from tsna_sdk import Censored, DueCounts, Experiment, InvalidDesign, InvalidInput, Outcome, TsnaError, tables


def list_due(trial, day, **options):
    visits = trial.list_due_outcomes(as_of=get_date(day), **options)
    return [(visit.subject, visit.outcomes, visit.days_overdue) for visit in visits]


@pytest.mark.parametrize(
    ("raw_value", "expected"),
    [(0, 0), (30.0, 30), ("30", 30), ([25, 35], (25, 35)), ("25 - 35", (25, 35)), ((7, 7), 7)],
)
def test_due_days_are_normalized(raw_value, expected):
    assert Outcome("sbp", due_days=raw_value).due_days == expected


@pytest.mark.parametrize("raw_value", [-1, 1.5, True, (35, 25), (1, 2, 3), (), "soon", 10**6, float("nan")])
def test_invalid_due_days_are_rejected(raw_value):
    with pytest.raises(InvalidDesign, match="due_days of 'sbp'"):
        Outcome("sbp", due_days=raw_value)


def test_composite_cannot_have_due_days():
    with pytest.raises(InvalidDesign, match="cannot have due_days"):
        Outcome("bp", components=["sbp", "dbp"], due_days=30)


@pytest.mark.parametrize(("day", "expected"), [(17, []), (18, [0]), (35, [0]), (36, [1])])
def test_visit_is_listed_from_a_week_before_its_window(trial, day, expected):
    assert [overdue for subject, _, overdue in list_due(trial, day, outcome="sbp") if subject == "a"] == expected


def test_days_are_local_calendar_days(trial, on_day):
    with on_day(1, hour=0):
        trial.allocate("early")
    with on_day(1, hour=23):
        trial.allocate("late")
    assert list_due(trial, 9, outcome="pain")[-2:] == [("early", ("pain",), 1), ("late", ("pain",), 1)]


def test_list_has_only_pending_outcomes(create_visit_trial, trial_location):
    trial = create_visit_trial(trial_location)
    trial.record("a", {"sbp": 120, "pain": 2})
    trial.mark_missing("b", outcome="pain", reason="away")
    trial.withdraw("c", reason="moved", keep_data=True)
    assert list_due(trial, 30) == [("a", ("dbp",), 0), ("b", ("sbp", "dbp"), 0)]


def test_reopened_outcome_is_due_again(trial):
    trial.record("a", 2, outcome="pain")
    trial.mark_pending("a", outcome="pain", reason="not its own")
    assert ("a", ("pain",), 0) in list_due(trial, 7)


def test_pages_partition_the_list(trial):
    assert list_due(trial, 30, limit=4) + list_due(trial, 30, offset=4, limit=4) == list_due(trial, 30)


def test_amendment_schedules_existing_subjects(trial):
    trial.amend_design(add_outcomes=[Outcome("note", due_days=0)], reason="a first-day form")
    assert list_due(trial, 1, outcome="note") == [(subject, ("note",), 1) for subject in "abc"]


def test_amendment_keeps_due_days_that_it_omits(trial):
    trial.amend_design(add_outcomes=[Outcome("pain", label="Pain")], reason="a label")
    assert trial.design.outcome_named("pain").due_days == 7


def test_cluster_lists_its_pending_members(create_visit_trial):
    trial = create_visit_trial(clustered=True)
    trial.record("a", 2, outcome="pain", member="m1")
    assert trial.list_due_outcomes(as_of=get_date(7))[0].members == ("m2",)


def test_site_lists_only_its_own_subjects(site):
    assert list_due(site, 10) == [("n1", ("pain",), 1)]


def test_merged_subject_is_due_from_its_allocation_at_the_site(trial, site):
    trial.merge(site.path)
    assert list_due(trial, 10, site="North") == [("n1", ("pain",), 1)]


def test_fieldwork_counts_by_site(trial, site):
    trial.merge(site.path)
    assert trial.fieldwork().due_by_site == {"home": DueCounts(0, 6), "north": DueCounts(0, 2)}


def test_unknown_site_is_rejected(trial):
    with pytest.raises(InvalidInput, match="site must be one of home"):
        trial.list_due_outcomes(site="north")


def test_id_shared_by_two_files_is_due_for_both(trial, site, on_day):
    with on_day(2):
        trial.allocate("n1")
    trial.merge(site.path)
    assert len(list_due(trial, 10)) == 5


def test_time_to_event_is_due_at_its_horizon(create_trial, on_day):
    trial = create_trial(outcome=Outcome("days", horizon_days=90))
    with on_day(0):
        trial.record(trial.allocate("a").subject, 30, censored=True)
    assert list_due(trial, 92) == [("a", ("days",), 2)]


@pytest.mark.parametrize("order", [1, -1])
def test_time_to_event_is_due_at_its_horizon_beside_other_visits(create_trial, on_day, order):
    trial = create_trial(
        outcome=[Outcome("days", horizon_days=90), Outcome("score", due_days=30)][::order], method="balanced"
    )
    with on_day(0):
        for subject, is_censored in (("a", True), ("b", False)):
            trial.record(trial.allocate(subject).subject, {"days": Censored(30) if is_censored else 30, "score": 1})
    assert list_due(trial, 92) == [("a", ("days",), 2)]


def test_export_has_no_arm(trial, tmp_path):
    path = tables.export_due_outcomes(trial, tmp_path / "due.csv", as_of=get_date(9))
    assert next(csv.DictReader(path.read_text("utf-8").splitlines())) == {
        "site": "home",
        "subject": "a",
        "outcomes": "pain",
        "due_from": "2025-03-10",
        "due_until": "2025-03-10",
        "days_overdue": "2",
    }


@pytest.mark.parametrize("clustered", [False, True])
def test_index_equals_its_replay_after_random_writes(create_visit_trial, trial_location, tmp_path, clustered):
    trial, rng = create_visit_trial(trial_location, clustered=clustered), random.Random(1)
    trial.backup(tmp_path / "copy.tsna")
    with Experiment.open(tmp_path / "copy.tsna") as copy:
        for step in range(40):
            file, subject = rng.choice([trial, trial, copy]), rng.choice("abcde")
            target = {
                "outcome": rng.choice(["sbp", "dbp", "pain"]),
                "member": rng.choice(["m1", "m2"]) if clustered else None,
            }
            with suppress(TsnaError):
                match rng.choices(range(7), [2, 6, 2, 2, 1, 0.5, 0.5])[0]:
                    case 0:
                        file.allocate(subject)
                    case 1:
                        file.record(subject, step, **target)
                    case 2:
                        file.mark_missing(subject, reason="away", **target)
                    case 3:
                        file.mark_pending(subject, reason="a mistake", **target)
                    case 4:
                        file.amend(subject, id=f"id-{step}", reason="a typo")
                    case 5:
                        file.void(subject, reason="a mistake")
                    case 6:
                        file.withdraw(subject, member=target["member"], reason="moved")
    trial.merge(tmp_path / "copy.tsna")
    assert trial.verify().problem is None
