"""A site's file is merged after its subjects were entered at home from paper."""

import pytest

from tsna_sdk import Candidate, Experiment


@pytest.fixture
def create_site(create_trial, tmp_path):
    """Return home, and the open file of a site that has allocated s0 to s2, with the ages 30 to 32."""
    sites = []

    def create(sealed=True, is_written_off=True, **fields):
        home = create_trial(baseline="age", method="balanced", **fields)
        home.issue_site(tmp_path / "site.tsna", "north", slots=6, sealed=sealed)
        sites.append(Experiment.open(tmp_path / "site.tsna"))
        for number in range(3):
            sites[-1].allocate(f"s{number}", baseline=30 + number, stratum="a" if "strata" in fields else None)
        if is_written_off:
            home.write_off("north", reason="lost")
        return home, sites[-1]

    yield create
    for site in sites:
        site.close()


def record_from_paper(home, site, site_id, candidate=None):
    subject = site.subject(site_id)
    home.record_allocations({candidate or site_id: subject.kit or subject.arm}, reason="paper", by_kit=not subject.arm)


def merge_conflicts(home, site):
    return [conflict.message for conflict in home.merge(site.path).conflicts]


@pytest.mark.parametrize("sealed", [True, False])
def test_merge_fills_blank_baseline(create_site, sealed):
    home, site = create_site(sealed)
    record_from_paper(home, site, "s2")
    assert merge_conflicts(home, site) == []
    assert {row.subject: row.baseline for row in home.subjects()} == {"s0": 30, "s1": 31, "s2": 32}
    assert home.verify()


def test_merge_reports_different_baseline(create_site):
    home, site = create_site()
    record_from_paper(home, site, "s1", Candidate("s1", baseline=13))
    (conflict,) = merge_conflicts(home, site)
    assert "is 13 here and 31 in site.tsna" in conflict
    assert home.subject("s1").baseline == 13


def test_baseline_that_site_corrected_is_no_conflict(create_site):
    home, site = create_site()
    site.amend("s1", baseline=13, reason="typo")
    record_from_paper(home, site, "s1", Candidate("s1", baseline=13))
    assert merge_conflicts(home, site) == []


def test_merge_restores_no_erased_baseline(create_site):
    home, site = create_site()
    record_from_paper(home, site, "s1")
    home.withdraw("s1", reason="took back consent")
    home.merge(site.path)
    assert home.subject("s1").baseline is None


@pytest.mark.parametrize("sealed", [True, False])
def test_entry_under_amended_id_is_same_subject(create_site, sealed):
    home, site = create_site(sealed)
    site.amend("s1", id="s9", reason="typo")
    record_from_paper(home, site, "s9")
    assert merge_conflicts(home, site) == []
    site.amend("s9", id="s8", reason="typo")
    site.record("s8", 5)
    assert merge_conflicts(home, site) == []
    assert {row.subject: row.outcome for row in home.subjects()} == {"s0": None, "s8": 5, "s2": None}
    assert home.verify()


def test_merge_names_paper_entry_with_same_kit(create_site):
    home, site = create_site()
    record_from_paper(home, site, "s1", "mistyped")
    (conflict,) = merge_conflicts(home, site)
    assert "was entered from paper for mistyped" in conflict


def test_merge_reports_different_stratum(create_site):
    home, site = create_site(sealed=False, strata=["a", "b"])
    record_from_paper(home, site, "s1", Candidate("s1", "b"))
    (conflict,) = merge_conflicts(home, site)
    assert "stratum 'b', which stays, and is in 'a'" in conflict


def test_merge_reports_recorded_id_that_active_site_allocated(create_site):
    home, site = create_site(sealed=False, is_written_off=False)
    record_from_paper(home, site, "s1")
    (conflict,) = merge_conflicts(home, site)
    assert "merged as one subject" in conflict


def test_arm_is_recorded_after_write_off_finishes_trial(create_site):
    home, site = create_site(sealed=False, is_written_off=False)
    home.record_many({allocation.subject: 5 for allocation in home.allocate_roster(["a", "b"])})
    home.close_enrollment(reason="the season is over")
    home.write_off("north", reason="lost")
    assert home.status().stage == "finished"
    record_from_paper(home, site, "s1")
    assert home.record("s1", 7).state == "observed"
    assert home.verify()


@pytest.fixture(params=[False, True], ids=["open", "sealed"])
def restored_home(create_site, tmp_path, request):
    """Return a restored home that has merged the lost site's file, and the home that entered s1 from paper."""
    home, site = create_site(sealed=request.param, is_written_off=False)
    site.record("s1", 5)
    home.backup(tmp_path / "backup.tsna")
    home.write_off("north", reason="lost")
    record_from_paper(home, site, "s1")
    home.record("s1", 6)
    with Experiment.restore(tmp_path / "backup.tsna", tmp_path / "restored.tsna") as restored:
        restored.add_note("restored")
        restored.merge(site.path)
        yield restored, home


def test_paper_entry_in_other_home_is_same_subject(restored_home):
    restored, home = restored_home
    restored.merge(home.path)
    assert [row.subject for row in restored.subjects()] == ["s0", "s1", "s2"]
    assert restored.verify()


def test_repeated_merge_saves_conflict_once(restored_home):
    restored, home = restored_home
    restored.merge(home.path)
    events = list(restored.events())
    assert len(merge_conflicts(restored, home)) == 1
    assert list(restored.events()) == events
