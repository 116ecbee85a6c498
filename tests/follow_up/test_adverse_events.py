"""Adverse events: entry, changes, acknowledgment, merges and withdrawal."""

import csv
import shutil

import pytest

from tests.follow_up.conftest import get_date
from tsna_sdk import AdverseEventRecorded, Experiment, InvalidInput, SubjectOut, UnknownSubject, tables


def count_unacknowledged(trial):
    return trial.status().unacknowledged_adverse_events


def list_terms(trial):
    return [(event.subject, event.term) for event in trial.list_adverse_events()]


def test_events_are_stored_with_their_corrections(create_visit_trial, trial_location):
    trial = create_visit_trial(trial_location)
    trial.record_adverse_event("a", term="rash")
    trial.record_adverse_event("a", term="fall", date="2025-03-05", description="on the stairs")
    trial.correct_adverse_event("a", 2, term="hip fracture", serious=True, reason="X-ray")
    event = trial.list_adverse_events()[1]
    assert (event.term, event.serious, event.date, event.description) == (
        "hip fracture",
        True,
        get_date(2),
        "on the stairs",
    )
    assert trial.verify().problem is None


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"term": " "}, "term must not be blank"),
        ({"term": None}, "term must be text"),
        ({"term": "rash", "serious": "no"}, "serious must be true or false"),
        ({"term": "rash", "date": "03/04/2025"}, "YYYY-MM-DD"),
        ({"term": "rash", "date": "2999-01-01"}, "after today"),
        ({"term": "rash", "member": "m1"}, "not clustered"),
    ],
)
def test_invalid_field_is_rejected(trial, fields, message):
    with pytest.raises(InvalidInput, match=message):
        trial.record_adverse_event("a", **fields)


def test_void_subject_is_rejected(trial):
    trial.void("a", reason="a typo")
    with pytest.raises(SubjectOut):
        trial.record_adverse_event("a", term="rash")


def test_unlisted_member_is_rejected(create_visit_trial):
    with pytest.raises(UnknownSubject):
        create_visit_trial(clustered=True).record_adverse_event("a", term="rash", member="m3")


def test_change_needs_a_number_among_several_events(trial):
    for term in ("rash", "fall"):
        trial.record_adverse_event("a", term=term)
    with pytest.raises(InvalidInput, match=r"1 \(rash\), 2 \(fall\)"):
        trial.retract_adverse_event("a", reason="a mistake")


def test_event_follows_an_amended_id(trial):
    trial.record_adverse_event("a", term="rash")
    trial.amend("a", id="z", reason="a typo")
    assert list_terms(trial) == [("z", "rash")]


@pytest.mark.parametrize(
    "resolve",
    [
        lambda trial: trial.acknowledge_adverse_event("a"),
        lambda trial: trial.retract_adverse_event("a", reason="it was b's"),
        lambda trial: trial.correct_adverse_event("a", serious=False, reason="not admitted"),
    ],
)
def test_serious_event_stays_in_status_until_resolved(trial, resolve):
    trial.record_adverse_event("a", term="stroke", serious=True)
    assert count_unacknowledged(trial) == 1
    resolve(trial)
    assert count_unacknowledged(trial) == 0


def test_correction_needs_a_new_acknowledgment(trial):
    trial.record_adverse_event("a", term="stroke", serious=True)
    trial.acknowledge_adverse_event("a")
    assert trial.correct_adverse_event("a", term="fatal stroke", reason="died").needs_acknowledgment


def test_site_acknowledgment_does_not_count_at_home(trial, site):
    site.record_adverse_event("n1", term="stroke", serious=True)
    site.acknowledge_adverse_event("n1")
    trial.merge(site.path)
    assert (count_unacknowledged(site), count_unacknowledged(trial)) == (0, 1)


def test_merged_event_reaches_consumer_once(trial, site):
    site.record_adverse_event("n1", term="stroke", serious=True)
    delivered = []
    for _ in range(2):
        trial.merge(site.path)
        trial.consume("pager", delivered.append, AdverseEventRecorded)
    assert [(event.site, event.term) for event in delivered] == [("north", "stroke")]


def test_site_corrects_its_event_after_a_reissue(trial, site):
    site.record_adverse_event("n1", term="fall")
    trial.merge(site.path)
    trial.correct_adverse_event("n1", description="on the active drug", reason="reviewed")
    site.close()
    trial.issue_site(site.path, "north", slots=2, sealed=True)
    with Experiment.open(site.path) as reissued:
        assert reissued.correct_adverse_event("n1", serious=True, reason="admitted").description is None
    trial.merge(site.path)
    (event,) = trial.list_adverse_events()
    assert (event.serious, event.description) == (True, "on the active drug")


def test_upgrade_at_home_overrides_retraction_at_site(trial, site):
    site.record_adverse_event("n1", term="fall")
    trial.merge(site.path)
    trial.correct_adverse_event("n1", serious=True, reason="admitted")
    trial.acknowledge_adverse_event("n1")
    site.retract_adverse_event("n1", reason="seems a duplicate")
    trial.merge(site.path)
    assert [event.needs_acknowledgment for event in trial.list_adverse_events()] == [True]


def test_upgrade_at_site_overrides_retraction_at_home(trial, site):
    site.record_adverse_event("n1", term="fall")
    trial.merge(site.path)
    trial.retract_adverse_event("n1", reason="seems a duplicate")
    site.correct_adverse_event("n1", serious=True, reason="admitted")
    trial.merge(site.path)
    assert [event.needs_acknowledgment for event in trial.list_adverse_events()] == [True]


def test_merge_keeps_event_of_subject_voided_at_home(trial, site):
    trial.merge(site.path)
    trial.void("n1", reason="never treated")
    site.record_adverse_event("n1", term="stroke", serious=True)
    trial.merge(site.path)
    assert count_unacknowledged(trial) == 1


def test_copy_is_merged(trial, tmp_path):
    trial.backup(tmp_path / "copy.tsna")
    with Experiment.open(tmp_path / "copy.tsna") as copy:
        copy.record_adverse_event("a", term="rash")
        copy.correct_adverse_event("a", term="hives", reason="examined")
    assert "adverse events: 2" in str(trial.merge(tmp_path / "copy.tsna"))
    assert list_terms(trial) == [("a", "hives")]


def test_restored_home_recovers_events_from_a_site_file(trial, tmp_path):
    trial.backup(tmp_path / "backup.tsna")
    trial.record_adverse_event("a", term="stroke", serious=True)
    trial.issue_site(tmp_path / "north.tsna", "north", slots=2)
    with Experiment.restore(tmp_path / "backup.tsna", tmp_path / "restored.tsna") as restored:
        restored.merge(tmp_path / "north.tsna")
        assert count_unacknowledged(restored) == 1
        assert restored.verify().problem is None


@pytest.mark.parametrize("is_reported_late", [False, True])
def test_withdrawal_erases_details_but_keeps_the_count(trial, tmp_path, is_reported_late):
    if is_reported_late:
        trial.withdraw("a", reason="no consent")
    trial.record_adverse_event("a", term="SECRET term", serious=True, date="2025-03-05", description="SECRET text")
    trial.correct_adverse_event("a", term="SECRET other", reason="SECRET reason")
    if not is_reported_late:
        trial.withdraw("a", reason="no consent")
    assert [(event.is_erased, event.serious, event.date) for event in trial.list_adverse_events()] == [
        (True, True, None)
    ]
    assert trial.verify().problem is None
    trial.close()
    assert b"SECRET" not in shutil.copy(trial.path, tmp_path / "closed.tsna").read_bytes()


def test_withdrawal_can_keep_details(trial):
    trial.record_adverse_event("a", term="rash")
    trial.withdraw("a", reason="the rash", keep_data=True)
    assert list_terms(trial) == [("a", "rash")]


@pytest.mark.parametrize("withdraws_at_site", [False, True])
def test_merge_erases_details_of_withdrawn_subject(trial, site, withdraws_at_site):
    trial.merge(site.path)
    site.record_adverse_event("n1", term="SECRET", serious=True)
    site.record("n1", 2, outcome="pain", date=get_date(9))
    (site if withdraws_at_site else trial).withdraw("n1", reason="no consent")
    trial.merge(site.path)
    assert count_unacknowledged(trial) == 1
    assert trial.verify().problem is None
    assert b"SECRET" not in trial.path.read_bytes()


def test_member_withdrawal_erases_only_its_own_event(create_visit_trial):
    trial = create_visit_trial(clustered=True)
    for member in ("m1", "m2"):
        trial.record_adverse_event("a", term="rash", member=member)
    trial.withdraw("a", member="m1", reason="no consent")
    assert [event.is_erased for event in trial.list_adverse_events()] == [True, False]


def test_export_has_arms_only_at_home(trial, site, tmp_path):
    site.record_adverse_event("n1", term="=rash")
    trial.merge(site.path)
    home_row, site_row = (
        next(csv.DictReader(tables.export_adverse_events(file, tmp_path / name).read_text("utf-8").splitlines()))
        for file, name in ((trial, "home.csv"), (site, "site.csv"))
    )
    assert (home_row["arm"], home_row["term"]) == (trial.subject("n1").arm, "'=rash")
    assert "arm" not in site_row
