"""A home that is restored from an older backup recovers its log, and its sites' work, from their files."""

import random
import shutil
from itertools import count

import pytest

from tests.helpers import DATA, enroll, execute_sql
from tsna_sdk import Design, Experiment, FileError, MergeRefused

pytestmark = pytest.mark.filterwarnings("ignore::tsna_sdk.UnconfirmedRestoreWarning")


@pytest.fixture
def create_backup(tmp_path):
    """Return a function that backs a trial up and returns a function that restores it."""
    restored_trials, counter = [], count()

    def create(trial):
        trial.backup(path := tmp_path / f"backup{next(counter)}.tsna")

        def restore_backup(location=None):
            restored_trials.append(Experiment.restore(path, location or tmp_path / f"new{next(counter)}.tsna"))
            return restored_trials[-1]

        return restore_backup

    yield create
    for trial in restored_trials:
        trial.close()


def list_event_ids(trial, event_type):
    return [event.id for event in trial.events() if event.type == event_type]


@pytest.fixture
def lost_home(create_trial, issue_site, create_backup):
    """Home, its restore function, and two site files. South's is newer, and follows a withdrawal and a correction."""
    home = create_trial(method="balanced")
    home.allocate_roster(["H1", "H2"])
    home.record_many({"H1": 4125, "H2": 98765.4321})
    restore = create_backup(home)
    north = issue_site(home, "north", 4)
    north.record(north.allocate("N1").subject, 5)
    home.correct("H1", 412.5, reason="no decimal point")
    home.withdraw("H2", reason="took back consent")
    home.allocate("H3")
    return home, restore, north, issue_site(home, "south", 4, sealed=True)


def test_unchanged_home_recovers_fingerprint(lost_home):
    home, restore, _, south = lost_home
    restored = restore()
    assert restored.merge(south.path).recovered == 5
    assert restored.verify().fingerprint == home.verify().fingerprint


def test_recovery_erases_value_in_backup(lost_home):
    _, restore, _, south = lost_home
    restored = restore()
    restored.merge(south.path)
    assert b"98765.4321" not in restored.path.read_bytes()


def test_older_log_does_not_restore_erased_value(lost_home):
    _, restore, north, _ = lost_home
    restored = restore()
    restored.withdraw("H2", reason="entered again")
    restored.merge(north.path)
    assert b"98765.4321" not in restored.path.read_bytes()


def test_newer_log_is_put_before_earlier_merge(lost_home, trial_location):
    home, restore, north, south = lost_home
    restored, fingerprint = restore(trial_location), home.verify().fingerprint
    restored.merge(north.path)
    assert restored.merge(south.path).rebased
    home.merge(north.path)
    assert list(restored.subjects()) == list(home.subjects())
    assert restored.verify(fingerprint=fingerprint)
    assert restored.merge(north.path).allocations == 0


def test_home_that_has_written_keeps_fingerprint(lost_home):
    _, restore, _, south = lost_home
    restored = restore()
    restored.add_note("restored")
    fingerprint = restored.verify().fingerprint
    assert restored.merge(south.path).conflicts == []
    assert restored.verify(fingerprint=fingerprint)
    assert [subject.outcome for subject in restored.subjects()] == [412.5, None, None]


def test_conflict_with_lost_home_is_saved_in_note(lost_home):
    _, restore, _, south = lost_home
    restored = restore()
    restored.correct("H1", 41.25, reason="a guess")
    assert len(restored.merge(south.path).conflicts) == 1
    assert "from 4125 to 412.5" in restored.history("H1")[-1].text


def test_reissue_rejects_file_whose_log_home_lacks(lost_home):
    _, restore, _, south = lost_home
    with pytest.raises(FileError, match="events that home lacks"):
        restore().issue_site(south.path, "south")


@pytest.mark.parametrize("sql", ["DELETE FROM bookmarks", "UPDATE bookmarks SET data = 'AAAA' || substr(data, 5)"])
def test_merge_rejects_altered_log(lost_home, sql):
    _, restore, _, south = lost_home
    execute_sql(south.path, sql)
    with pytest.raises(MergeRefused, match="cannot be decrypted"):
        restore().merge(south.path)


def test_later_backup_restores_site_events(lost_home, tmp_path):
    home, restore, north, _ = lost_home
    home.merge(north.path)
    verification = home.backup(tmp_path / "later.tsna")
    restored = restore()
    restored.merge(tmp_path / "later.tsna")
    assert restored.verify().fingerprint == verification.fingerprint


@pytest.mark.parametrize("has_written", [False, True])
def test_restored_home_keeps_interim_analyses(create_trial, issue_site, create_backup, has_written):
    home, rng = create_trial(400, method="balanced", early_stop=True, stop_rule="prove"), random.Random(0)
    site = issue_site(home, "north", 300)
    restore = create_backup(home)
    for start in range(0, 300, 100):
        wave = site.allocate_roster(range(start, start + 100))
        site.record_many({allocation.subject: rng.gauss(0, 1) for allocation in wave})
        home.merge(site.path)
    site, restored = issue_site(home, "north"), restore()
    if has_written:
        restored.add_note("restored")
    restored.merge(site.path)
    assert len(list_event_ids(home, "enrollment_continued")) == 3
    assert list_event_ids(restored, "enrollment_continued") == list_event_ids(home, "enrollment_continued")
    assert restored.estimate() == home.estimate()
    assert restored.verify()


def test_site_issued_by_both_homes_keeps_both_files(create_trial, issue_site, create_backup):
    home = create_trial(method="balanced")
    restored = create_backup(home)()
    first, second = issue_site(home, "north", 4, sealed=True), issue_site(restored, "north", 9, sealed=True)
    first.allocate("A")
    second.allocate("B")
    messages = " ".join(problem.message for problem in restored.merge(first.path).conflicts)
    restored.merge(second.path)
    assert "issued the site north" in messages
    assert "gave out the kit numbers 1001" in messages
    assert [subject.subject for subject in restored.subjects()] == ["A", "B"]
    assert restored.verify()


def test_shared_id_is_recovered_once(create_trial, issue_site, create_backup):
    home = create_trial(method="balanced")
    restored = create_backup(home)()
    for value, site in enumerate([issue_site(home, "north", 4), issue_site(home, "south", 4)]):
        site.record(site.allocate("P1").subject, value)
        home.merge(site.path)
    restored.add_note("restored")
    restored.merge(issue_site(home, "south").path)
    assert list(restored.subjects()) == list(home.subjects())


def test_assessor_outcome_finds_subject_at_another_position(create_trial, issue_site, create_backup):
    home = create_trial(method="balanced")
    restored = create_backup(home)()
    home.allocate("lost")
    assessor = issue_site(home, "assessor")
    assessor.record("lost", 5)
    enroll(restored, 2, None)
    restored.merge(assessor.path)
    assert restored.subject("lost").outcome == 5


def test_design_amendment_is_recovered(trial_location, tmp_path):
    with Experiment.create(tmp_path / "home.tsna", Design(budget=40)) as home:
        home.backup(tmp_path / "backup.tsna")
        home.amend_design(add_outcomes=["height"], reason="asked by the funder")
        home.issue_site(tmp_path / "north.tsna", "north", slots=4)
    with Experiment.open(tmp_path / "north.tsna") as site:
        site.record(site.allocate("N1").subject, 150, outcome="height")
    with Experiment.restore(tmp_path / "backup.tsna", trial_location) as restored:
        assert restored.merge(tmp_path / "north.tsna").outcomes == 1
        assert restored.verify()


def test_repeated_allocation_at_restored_site_is_not_duplicated(create_trial, issue_site, create_backup):
    home = create_trial(method="balanced")
    north = issue_site(home, "n", 4, sealed=True)
    restore = create_backup(north)
    north.allocate("B")
    home.merge(north.path)
    restored_site = restore()
    restored_site.record(restored_site.allocate("B").subject, 3)
    assert not home.merge(restored_site.path).conflicts
    assert [(row.subject, row.outcome) for row in home.subjects()] == [("B", 3)]


@pytest.fixture
def format_2_recovery(tmp_path):
    """A restored home, the format-2 site file that it has merged, and the text of that merge."""
    site_path = shutil.copy(DATA / "lost-home-2/north.tsna", tmp_path)
    with Experiment.restore(DATA / "lost-home-2/backup.tsna", tmp_path / "restored.tsna") as home:
        yield home, site_path, str(home.merge(site_path))


def test_format_2_file_restores_site_subjects(format_2_recovery):
    home, site_path, _ = format_2_recovery
    with Experiment.open(site_path) as site:
        expected = [(row.subject, row.arm, row.state, row.outcome) for row in site.subjects() if row.site]
    assert [(row.subject, row.arm, row.state, row.outcome) for row in home.subjects()] == expected
    assert home.status().budget == 20
    assert home.verify()


def test_format_2_merge_lists_what_it_cannot_recover(format_2_recovery):
    _, _, messages = format_2_recovery
    assert "interim analyses and views" in messages
    assert "knows only by id: H1" in messages


def test_format_2_file_is_merged_again_once_subject_is_entered(format_2_recovery):
    home, site_path, _ = format_2_recovery
    with pytest.raises(FileError, match="events that home lacks"):
        home.issue_site(site_path, "north")
    home.record_allocations({"H1": "control"}, reason="from paper")
    assert home.merge(site_path).conflicts == []
    assert home.subject("H1").outcome == 7
    assert home.issue_site(site_path, "north").slots == 0
