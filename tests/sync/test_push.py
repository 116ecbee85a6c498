"""Pushing arms and kits to an ODK Central entity list."""

import pytest

from tests.helpers import get_arms
from tests.surveys import Response, create_json_response, read_recording
from tests.sync.helpers import SUBJECT_IDS
from tsna_sdk import Experiment, InvalidInput, SyncError, sync


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("tsna_sdk.sync.entity_list.BATCH_SIZE", 3)


def push_arms(trial, central, **options):
    return str(sync.run(trial, login=central.login, push="arms", **options))


def list_entities(central):
    return sorted((data["subject_id"], data["arm"], data["kit"]) for data in central.entities.values())


def list_expected_entities(trial):
    return sorted((subject_id, arm, "") for subject_id, arm in get_arms(trial).items())


def add_foreign_entity(central, subject_id, arm="", kit=""):
    central.properties = ["subject_id", "arm", "kit"]
    central.entities["foreign"] = {"subject_id": subject_id, "arm": arm, "kit": kit}


def test_run_without_push_creates_no_list(trial, central):
    sync.run(trial, login=central.login)
    assert central.properties is None


def test_dry_run_creates_no_list(trial, central):
    assert "Would push 8 new" in push_arms(trial, central, dry_run=True)
    assert central.properties is None


def test_push_rejects_invalid_list_name(trial):
    with pytest.raises(InvalidInput, match="got 'my arms'"):
        sync.run(trial, push="my arms")


def test_push_creates_entity_for_each_subject(trial, central):
    push_arms(trial, central)
    assert list_entities(central) == list_expected_entities(trial)


def test_push_is_idempotent(trial, central):
    push_arms(trial, central)
    assert "Pushed 0 new subjects and 0 changes" in push_arms(trial, central)


def test_interrupted_push_resumes_without_duplicates(trial, central):
    central.faults["/entities"] = lambda response: response._replace(disconnects=True)
    with pytest.raises(SyncError, match="the push failed"):
        push_arms(trial, central)
    central.faults.clear()
    assert "Pushed 5 new" in push_arms(trial, central)
    assert list_entities(central) == list_expected_entities(trial)


def test_push_updates_amended_id(trial, central):
    push_arms(trial, central)
    trial.amend("005", id="050", reason="mistyped")
    push_arms(trial, central)
    assert list_entities(central) == list_expected_entities(trial)


def test_push_clears_arm_of_withdrawn_subject(trial, central):
    push_arms(trial, central)
    trial.withdraw("002", reason="moved")
    push_arms(trial, central)
    assert ("002", "", "") in list_entities(central)


def test_swapped_ids_never_have_two_arms_during_push(trial, central):
    push_arms(trial, central)
    first, second = (data for data in central.entities.values() if data["subject_id"] in ("002", "005"))
    first["subject_id"], second["subject_id"] = second["subject_id"], first["subject_id"]
    central.entity_snapshots.clear()
    push_arms(trial, central)
    for snapshot in central.entity_snapshots:
        allocated_ids = [data["subject_id"] for data in snapshot if data["arm"]]
        assert len(set(allocated_ids)) == len(allocated_ids)
    assert list_entities(central) == list_expected_entities(trial)


@pytest.mark.parametrize("purge", [False, True])
def test_push_continues_after_entities_are_deleted(trial, central, purge):
    push_arms(trial, central)
    deleted_ids = ["001", "002", "004", "005"]
    for subject_id in deleted_ids:
        central.delete_entity(subject_id, purge=purge)
    trial.allocate_roster(["009", "010"])
    push_arms(trial, central)
    assert list_entities(central) == [row for row in list_expected_entities(trial) if row[0] not in deleted_ids]


@pytest.mark.parametrize("purge", [False, True])
def test_push_names_deleted_entity(trial, central, purge):
    push_arms(trial, central)
    central.delete_entity("004", purge=purge)
    summary = push_arms(trial, central)
    assert "Pushed 0 new" in summary
    assert "deleted on the server: 004." in summary


@pytest.mark.parametrize("dry_run", [False, True])
def test_push_refuses_list_of_rehearsal_trial(trial, central, create_trial, dry_run):
    rehearsal = create_trial(method="balanced", outcome="income", seed=2)
    rehearsal.allocate_roster(SUBJECT_IDS)
    sync.link(rehearsal, central.url, id="subject_id")
    push_arms(rehearsal, central)
    with pytest.raises(SyncError, match="already has a different arm"):
        push_arms(trial, central, dry_run=dry_run)
    assert list_entities(central) == list_expected_entities(rehearsal)


@pytest.mark.parametrize(("subject_id", "arm", "kit"), [("003", "other", ""), (" 3", "other", ""), ("003", "", "17")])
def test_push_names_id_with_conflicting_entity(trial, central, subject_id, arm, kit):
    add_foreign_entity(central, subject_id, arm, kit)
    with pytest.raises(SyncError, match="for '003',"):
        push_arms(trial, central)


def test_push_does_not_duplicate_equal_foreign_entity(trial, central):
    add_foreign_entity(central, "003", trial.subject("003").arm)
    push_arms(trial, central)
    assert list_entities(central) == list_expected_entities(trial)


def test_push_keeps_foreign_entity_with_other_id(trial, central):
    add_foreign_entity(central, "900", "control")
    push_arms(trial, central)
    assert list_entities(central) == [*list_expected_entities(trial), ("900", "control", "")]


@pytest.mark.parametrize(
    "response",
    [
        create_json_response({"code": 403.1, "message": "No rights."}, 403),
        create_json_response({"code": 400.28, "message": "The entity is invalid."}, 400),
        Response(409, read_recording(37)),
        Response(409, read_recording(44)),
    ],
    ids=["forbidden", "invalid", "UUID in another list", "unknown deleted UUID"],
)
def test_permanent_refusal_does_not_advise_retry(trial, central, response):
    central.faults["/entities"] = lambda _: response
    with pytest.raises(SyncError, match=f"HTTP {response.status}") as raised:
        push_arms(trial, central)
    assert "again" not in str(raised.value)


@pytest.mark.parametrize(("from_home", "blinded"), [(False, False), (True, False), (True, True)])
def test_push_sends_kits_of_sealed_subjects(create_trial, central, tmp_path, from_home, blinded):
    home = create_trial(method="balanced", outcome="income", blinded=blinded)
    home.issue_site(tmp_path / "north.tsna", "north", slots=8, sealed=True)
    with Experiment.open(tmp_path / "north.tsna") as site:
        expected = sorted((result.subject, "", str(result.kit)) for result in site.allocate_roster(SUBJECT_IDS))
        home.merge(site.path)
        for trial in (site, home) if from_home else (site,):
            sync.link(trial, central.url, id="subject_id")
            push_arms(trial, central)
    assert list_entities(central) == expected
