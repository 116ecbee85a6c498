"""The dates of values, and the report's tables of visit windows and harms."""

import pytest

from tests.follow_up.conftest import get_date
from tsna_sdk import Experiment, InvalidInput, report
from tsna_sdk.experiment.access import query_trial
from tsna_sdk.report.harms import build_harms_table
from tsna_sdk.report.visit_windows import build_windows_table


def read_records(trial, build_table):
    fields, *records = query_trial(trial, build_table).iter_records()
    return [dict(zip(fields, record, strict=True)) for record in records]


def count_by_timing(trial, outcome="sbp"):
    record = next(record for record in read_records(trial, build_windows_table) if record["outcome"] == outcome)
    return {name: record[name] for name in ("in_window", "early", "late", "entered_late") if record[name]}


@pytest.mark.parametrize(
    ("entered_day", "measured_day", "expected"),
    [
        (24, None, "early"),
        (25, None, "in_window"),
        (35, None, "in_window"),
        (36, None, "entered_late"),
        (60, 35, "in_window"),
        (60, 36, "late"),
        (30, 24, "early"),
    ],
)
def test_value_is_classified_by_its_date(trial, on_day, entered_day, measured_day, expected):
    with on_day(entered_day):
        trial.record("a", 120, date=measured_day and get_date(measured_day))
    assert count_by_timing(trial) == {expected: 1}


def test_correction_keeps_the_date(trial, on_day):
    with on_day(30):
        trial.record("a", 1200)
    trial.correct("a", 120, reason="a typo")
    assert count_by_timing(trial) == {"in_window": 1}


def test_same_value_with_another_date_changes_the_date(trial):
    trial.record("a", 120, date=get_date(3))
    trial.record("a", 120, date=get_date(30))
    assert count_by_timing(trial) == {"in_window": 1}


def test_retracted_value_loses_its_date(trial):
    trial.record("a", 120, date=get_date(30))
    trial.mark_pending("a", reason="it was b's")
    trial.record("a", 130)
    assert count_by_timing(trial) == {"entered_late": 1}


def test_merge_keeps_the_time_of_entry_and_the_date(trial, site, on_day):
    with on_day(30):
        site.record("n1", 120)
    site.record("n1", 80, outcome="dbp", date=get_date(30))
    trial.merge(site.path)
    assert [count_by_timing(trial, name) for name in ("sbp", "dbp")] == [{"in_window": 1}] * 2


@pytest.mark.parametrize("date", [get_date(-2), "2999-01-01", "3/4/2025"])
def test_impossible_date_stores_no_value(trial, date):
    with pytest.raises(InvalidInput, match="date must"):
        trial.record("a", 120, date=date)
    assert trial.subject("a").state == "pending"


def test_withdrawal_erases_the_date(trial):
    trial.record("a", 120, date=get_date(30))
    trial.withdraw("a", reason="no consent")
    assert trial.verify().problem is None
    assert str(get_date(30)).encode() not in trial.path.read_bytes()


def test_harms_count_subjects_and_events(trial):
    for subject, term in (("a", "Rash"), ("a", "rash"), ("a", "rash"), ("b", "rash")):
        trial.record_adverse_event(subject, term=term)
    trial.retract_adverse_event("b", reason="it was a's")
    record, arm = read_records(trial, build_harms_table)[-1], trial.subject("a").arm
    assert (record["term"], record[f"{arm}_subjects"], record[f"{arm}_events"]) == ("rash", 1, 3)
    assert record[f"{arm}_n"] == trial.status().arms[arm].allocated


def test_harms_of_clusters_count_members(create_visit_trial):
    trial = create_visit_trial(clustered=True)
    for member in ("m1", "m2"):
        trial.record_adverse_event("a", term="rash", member=member)
    record, arm = read_records(trial, build_harms_table)[0], trial.subject("a").arm
    assert (record[f"{arm}_members"], record[f"{arm}_n"]) == (2, trial.status().arms[arm].members.pending)


@pytest.mark.parametrize(("term", "is_shown"), [("COVID-19", True), ("grade 3 rash", True), ("P-7 fell", False)])
def test_term_that_names_a_subject_is_withheld(create_trial, term, is_shown):
    trial = create_trial()
    trial.allocate_roster(["P-7", "3"])
    trial.record_adverse_event("P-7", term=term)
    assert (read_records(trial, build_harms_table)[-1]["term"] == term) is is_shown


def test_blinded_harms_are_pooled(create_trial, tmp_path):
    trial = create_trial(blinded=True, method="balanced")
    trial.issue_site(tmp_path / "north.tsna", "north", slots=2, sealed=True)
    with Experiment.open(tmp_path / "north.tsna") as site:
        site.record_adverse_event(site.allocate("n1").subject, term="rash")
    trial.merge(tmp_path / "north.tsna")
    assert len(query_trial(trial, build_harms_table).columns) == 3


def test_report_has_both_tables_with_escaped_terms(trial, tmp_path):
    trial.record_adverse_event("a", term="<rash>")
    page = report.write_report(trial, tmp_path / "report.html").read_text("utf-8")
    assert "&lt;rash&gt;" in page
    assert "<h2>Visit windows</h2>" in page


@pytest.mark.parametrize("interim", [False, True])
def test_unfinished_report_has_harms_by_arm_only_with_its_comparison(trial, tmp_path, interim):
    trial.record_adverse_event("a", term="rash")
    page = report.write_report(trial, tmp_path / "report.html", interim=interim).read_text("utf-8")
    assert ("control: events" in page) is interim


def test_plain_trial_has_neither_table(create_trial):
    assert [query_trial(create_trial(), build) for build in (build_harms_table, build_windows_table)] == [None, None]


def test_protocol_states_due_days(trial):
    assert "due on days 25-35" in report.protocol(trial).replace("\\", "")
