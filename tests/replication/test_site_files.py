"""What a site file holds of home's log, and how a file is reissued."""

import random
import shutil
from pathlib import Path

import pytest

from tests.helpers import DATA
from tsna_sdk import Experiment, FileError
from tsna_sdk.replication import home_log
from tsna_sdk.replication.home_log import read_home_log
from tsna_sdk.replication.replay import read_setup


def read_carried_rows(home, site):
    return site._service.store.read(lambda log: list(read_home_log(log, read_setup(log).site, home.reveal_seed())))


def test_sealed_file_length_is_independent_of_arms(create_trial, issue_site):
    lengths, arm_names = [], []
    for seed in range(3):
        home = create_trial(200, seed=seed, treatment=["a", "an arm with a much longer name"])
        site, rng = issue_site(home, "clinic", 150, sealed=True), random.Random(0)
        site.record_many({site.allocate(number).subject: rng.random() for number in range(90)})
        home.merge(site.path)
        site = issue_site(home, "clinic", 20)
        pages = site._service.store.read(lambda log: log.get_bookmarks("home_log")).values()
        lengths.append((site.path.stat().st_size, *map(len, pages)))
        arm_names.append(tuple(subject.arm for subject in home.subjects()))
    assert len(set(arm_names)) == 3
    assert len(set(lengths)) == 1


def test_page_length_is_independent_of_arms_probabilities_and_results(create_trial, monkeypatch):
    # Without rounding, any dependence shows, and not only one that crosses a step.
    monkeypatch.setattr(home_log, "_CAPACITY_STEP_BYTES", 1)
    lengths, result_texts = set(), set()
    for seed in range(10, 14):
        home = create_trial(200, seed=seed, treatment=["a", 'an arm with a "much" longer name'])
        for count in (home.design.pilot_size, 20):
            wave = [home.allocate(f"{count}-{number}") for number in range(count)]
            home.record_many({row.subject: number % 7 + 0.5 for number, row in enumerate(wave)})
        home.issue_site(path := home.path.with_name(f"clinic-{seed}.tsna"), "clinic", slots=5, sealed=True)
        with Experiment.open(path) as site:
            lengths.add(len(site._service.store.read(lambda log: log.get_bookmarks("home_log"))["000000"]))
        result_texts.add(str(home.status().pi_hat))
    assert len(result_texts) > 1
    assert len(lengths) == 1


def test_carried_log_equals_home_log(create_trial, issue_site):
    home = create_trial(3_000, method="balanced", pilot_fraction=0.9)
    home.allocate_roster(range(2_100))
    site = issue_site(home, "assessor")
    assert read_carried_rows(home, site) == home._service.store.read(lambda log: log.read_events(0, limit=3_000))


def test_incompressible_log_is_carried_whole(create_trial, issue_site):
    home, rng = create_trial(), random.Random(0)
    for _ in range(40):
        home.add_note(rng.randbytes(900).hex())
    assert len(read_carried_rows(home, issue_site(home, "assessor"))) == 42


def test_carried_log_keeps_hashes_of_erased_rows_of_format_2(issue_site, tmp_path):
    with Experiment.open(shutil.copy(DATA / "released-2/ratio.tsna", tmp_path)) as home:
        home.withdraw(next(home.subjects(state="observed")).subject, reason="took back consent")
        site = issue_site(home, "assessor")
        assert read_carried_rows(home, site) == home._service.store.read(lambda log: log.read_events(0))


def test_new_file_has_no_erased_value(create_trial, issue_site):
    home = create_trial(baseline="cd4")
    site = issue_site(home, "north", 4)
    site.record(site.allocate("N1", baseline=187.625).subject, 98765.4321)
    home.merge(site.path)
    home.withdraw("N1", reason="took back consent")
    site = issue_site(home, "north", 4)
    content = site.path.read_bytes() + repr(read_carried_rows(home, site)).encode()
    assert [value for value in (b"187.625", b"98765.4321") if value in content] == []


def write_stale_journal(path):
    """Write the journal of a program that was killed before its commit: SQLite has not yet written its header."""
    Path(f"{path}-journal").write_bytes(bytes(4_616))


def test_reissue_removes_stale_journal(create_trial, tmp_path):
    home, path = create_trial(), tmp_path / "north.tsna"
    home.issue_site(path, "north", slots=4)
    write_stale_journal(path)
    assert home.issue_site(path, "north", slots=6).slots == 6


def test_backup_replaces_backup_with_stale_journal(create_trial, tmp_path):
    home, path = create_trial(), tmp_path / "backup.tsna"
    home.backup(path)
    write_stale_journal(path)
    assert home.backup(path, overwrite=True)


def test_orphaned_journal_reserves_no_slot(create_trial, tmp_path):
    home, path = create_trial(), tmp_path / "north.tsna"
    write_stale_journal(path)
    with pytest.raises(FileError, match="belongs to another trial"):
        home.issue_site(path, "north", slots=4)
    assert home.status().sites == {}


@pytest.mark.parametrize(("listed_issues", "expected"), [((), 30), ((10,), 20), ((20,), 10), ((10, 20), 10)])
def test_kit_is_new_unless_an_earlier_list_had_it(create_trial, issue_site, listed_issues, expected):
    home = create_trial(method="balanced")
    for slots in (10, 20, 30):
        issue_site(home, "clinic", slots, sealed=True)
        home.kits(preview=slots not in listed_issues)
    assert sum(kit.is_new for kit in home.kits()) == expected


@pytest.fixture
def closed_site(create_trial, issue_site, tmp_path):
    """Home, a site's own file, and the copy of it that home has reissued with no slots."""
    home = create_trial(method="balanced")
    site = issue_site(home, "north", 4)
    copy_path = shutil.copy(site.path, tmp_path / "sent.tsna")
    home.issue_site(copy_path, "north")
    return home, site, copy_path


def test_closed_site_may_still_be_enrolling(closed_site):
    home, _, _ = closed_site
    assert "may still be enrolling" in str(home.status().sites["north"])


def test_merge_reports_enrollment_in_replaced_file(closed_site):
    home, site, _ = closed_site
    site.allocate("N1")
    assert "may still be enrolling" in home.merge(site.path).conflicts[0].message


def test_merge_of_new_file_confirms_closure(closed_site):
    home, _, copy_path = closed_site
    home.merge(copy_path)
    assert home.status().sites["north"].remark == ""


def test_site_command_warns_of_released_slots(run_cli):
    run_cli("new", "home.tsna", "--budget", 40)
    run_cli("site", "home.tsna", "north.tsna", "--name", "north", "--slots", 4)
    _, output, _ = run_cli("site", "home.tsna", "north.tsna", "--name", "north")
    assert "can still use 4 slots" in output
