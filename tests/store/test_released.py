"""Trials that released versions stored. They pin the draws, the roster's order and the pilot's extension."""

import json
import shutil

import pytest
from pytest import approx

from tests.helpers import DATA, draw_outcome, get_arm_initials
from tsna_sdk import Candidate, Experiment, NotRestored, sync

RELEASED = DATA / "released"
EXPECTED = json.loads((RELEASED / "expected.json").read_text(encoding="utf-8"))
SITES = [name for name in EXPECTED if "next_at_site" in EXPECTED[name]]


@pytest.mark.parametrize("name", EXPECTED)
def test_released_trial_opens_unchanged(name, tmp_path):
    expected = EXPECTED[name]
    with Experiment.open(shutil.copy(RELEASED / name, tmp_path)) as trial:
        status, verification = trial.status(), trial.verify(fingerprint=expected["fingerprint"])
        assert verification
        assert verification.fingerprint == expected["fingerprint"]
        assert (status.stage, status.pi_hat) == (expected["stage"], expected["pi_hat"])
        assert [
            [subject.subject, subject.arm, subject.state, subject.outcome] for subject in trial.subjects()
        ] == expected["subjects"]
        for subject, values in expected.get("observations", {}).items():
            assert [
                [entry.outcome, entry.member, entry.state, entry.value] for entry in trial.observations(subject)
            ] == values
        issued = status.recommendation
        assert (issued and [issued.arm, issued.effect]) == expected["issued"]
        if issued:
            assert trial.estimate().means == approx(issued.means)
    assert trial.path.read_bytes() == (RELEASED / name).read_bytes()


@pytest.mark.parametrize("name", [name for name in EXPECTED if EXPECTED[name]["next"]])
def test_released_trial_continues_with_same_draws(name, tmp_path):
    expected = EXPECTED[name]
    with Experiment.open(shutil.copy(RELEASED / name, tmp_path)) as trial:
        for subject, stratum, baseline, arm in expected["next"]:
            assert trial.allocate(subject, stratum=stratum, baseline=baseline, extend_pilot=True).arm == arm
        roster = [Candidate(*row[:3]) for row in expected["next_roster"]]
        allocations = trial.allocate_roster(roster, extend_pilot=True)
        assert {allocation.subject: allocation.arm for allocation in allocations} == {
            row[0]: row[3] for row in expected["next_roster"]
        }
        finish_trial(trial)
        assert trial.status().stage == "finished"
        assert trial.verify(fingerprint=expected["fingerprint"])


@pytest.mark.parametrize("stored", sorted(RELEASED.glob("1-*.tsna")), ids=lambda path: path.stem)
def test_released_trials_open_verify_and_finish_with_same_draws(stored, tmp_path):
    with Experiment.open(shutil.copy(stored, tmp_path)) as trial:
        assert trial.verify()
        finish_trial(trial)
        assert get_arm_initials(trial) == stored.with_suffix(".txt").read_text(encoding="utf-8").strip()
        assert trial.status().stage == "finished"
        assert trial.verify()


@pytest.mark.parametrize("home", ["2-home.tsna", "2-home-backup.tsna"])
def test_released_sites_continue_with_same_slots_and_merge(home, tmp_path):
    """The backup is older than every site's work, so restoring it reads what their files hold in escrow."""
    with Experiment.restore(RELEASED / home, tmp_path / "home.tsna") as trial:
        for name in SITES:
            with Experiment.open(shutil.copy(RELEASED / name, tmp_path)) as site:
                for subject, stratum, arm, kit, _ in EXPECTED[name]["next_at_site"]:
                    allocation = site.allocate(subject, stratum=stratum)
                    assert (allocation.arm, allocation.kit) == (arm, kit)
            assert not trial.merge(site.path).conflicts
            for subject, *_, arm_at_home in EXPECTED[name]["next_at_site"]:
                assert trial.subject(subject).arm == arm_at_home
            trial.issue_site(site.path, site.site, slots=0, sealed="sealed" in name)
        assert trial.subject("open-0").outcome == 12.5
        finish_trial(trial)
        assert trial.status().stage == "finished"
        assert trial.verify()


def test_released_backup_rejects_allocation(tmp_path):
    with Experiment.open(shutil.copy(RELEASED / "2-home-backup.tsna", tmp_path)) as backup, pytest.raises(NotRestored):
        backup.allocate("new", stratum="east")


def test_released_trial_keeps_description_amendments_links_and_consumers(tmp_path):
    with Experiment.open(shutil.copy(RELEASED / "2-amended.tsna", tmp_path)) as trial:
        assert trial.describe().title == "Vouchers and yields"
        assert (trial.status().budget, trial.subject("P-92").subject) == (48, "P-02")
        link = sync.links(trial)["endline"]
        assert (link.url, link.options) == ("https://central.example.org/projects/1/forms/endline", {"id": "hh_id"})
        unseen = []
        trial.consume("texts", unseen.append)
        assert [event.text for event in unseen] == ["The rains came late."]


def finish_trial(trial):
    """Record the pending outcomes, then allocate and record until enrollment ends."""
    design = trial.design

    def record(allocation):
        outcome = draw_outcome(allocation.subject, allocation.arm)
        if not design.clustered:
            trial.record(allocation.subject, outcome)
            return
        pending = [entry for entry in trial.observations(allocation.subject) if entry.state == "pending"]
        members = [entry.member for entry in pending if entry.outcome == design.primary.name]
        for member in members or ["unlisted"]:
            trial.record(allocation.subject, outcome, member=member)

    for subject in list(trial.subjects(state="pending")):
        record(subject)
    while (status := trial.status()).allocated < status.budget and not status.stopped_early:
        stratum = design.strata[status.allocated % len(design.strata)] if design.strata else None
        baseline = status.allocated % 7 if len(design.baselines) == 1 else None
        record(trial.allocate(stratum=stratum, baseline=baseline))
