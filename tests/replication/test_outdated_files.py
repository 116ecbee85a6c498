"""Work in a file that lacks later events: a site's before an amendment to the design, or a restored home."""

import pytest

from tsna_sdk import Covariate, Experiment, UnconfirmedRestoreWarning


@pytest.fixture
def merge_outdated_site(create_trial, tmp_path):
    """Return the conflicts from a site that ran `write_entries`, and whose file predates the categories of `sex`."""

    def merge(write_entries, **fields):
        home = create_trial(baseline="sex", **fields)
        home.issue_site(tmp_path / "site.tsna", "north", slots=4)
        home.amend_design(add_baselines=[Covariate("sex", categories=["f", "m"])], reason="typed")
        with Experiment.open(tmp_path / "site.tsna") as site:
            write_entries(site)
        return [conflict.message for conflict in home.merge(tmp_path / "site.tsna").conflicts]

    return merge


def test_merge_reports_undeclared_category(merge_outdated_site):
    (conflict,) = merge_outdated_site(lambda site: site.allocate("a", baseline={"sex": "female"}))
    assert "baseline sex must be one of: f, m, got 'female'" in conflict


def test_merge_reports_undeclared_category_of_member(merge_outdated_site):
    members = {"h1": {"sex": "female"}, "h2": {"sex": "F"}}
    (conflict,) = merge_outdated_site(lambda site: site.allocate("a", members=members), clustered=True)
    assert conflict.startswith("'h1' in 'a' was merged")


def test_category_that_site_corrected_is_no_conflict(merge_outdated_site):
    def write_entries(site):
        site.allocate("a", baseline={"sex": "female"})
        site.amend("a", baseline={"sex": "f"}, reason="typo")

    assert merge_outdated_site(write_entries) == []


@pytest.fixture
def restored_trial(create_trial, tmp_path):
    create_trial().backup(tmp_path / "backup.tsna")
    with Experiment.restore(tmp_path / "backup.tsna", tmp_path / "restored.tsna") as trial:
        yield trial


def test_issuing_slots_warns_of_unconfirmed_restore(restored_trial, tmp_path):
    with pytest.warns(UnconfirmedRestoreWarning):
        restored_trial.issue_site(tmp_path / "site.tsna", "north", slots=4)


def test_site_command_warns_of_unconfirmed_restore(restored_trial, run_cli):
    _, _, errors = run_cli("site", "restored.tsna", "site.tsna", "--name", "north", "--slots", 4)
    assert "tsna confirm-restore" in errors


def test_second_recovery_keeps_draws_of_restored_home(create_trial, tmp_path):
    lost_home = create_trial(method="balanced")
    lost_home.backup(tmp_path / "backup.tsna")
    for name in ("north", "south"):
        lost_home.allocate(f"before-{name}")
        lost_home.issue_site(tmp_path / f"{name}.tsna", name, slots=4)
    with Experiment.restore(tmp_path / "backup.tsna", tmp_path / "restored.tsna") as home:
        home.confirm_restore()
        home.allocate("after")
        fingerprint = home.verify().fingerprint
        home.merge(tmp_path / "north.tsna")
        home.merge(tmp_path / "south.tsna")
        assert home.subject("after").stage != "recorded"
        assert home.verify(fingerprint=fingerprint)
