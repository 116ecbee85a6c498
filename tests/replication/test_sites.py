"""Sites that work offline, open or sealed."""

import json
import random
import shutil
import sqlite3
from contextlib import closing, suppress
from itertools import permutations

import numpy as np
import pytest
from pytest import approx

from tests.helpers import draw_outcome, enroll, execute_sql
from tsna_sdk import (
    Candidate,
    DuplicateSubject,
    EnrollmentClosed,
    Experiment,
    FileError,
    HomeOnly,
    InvalidInput,
    MergeRefused,
    NotRestored,
    OutcomeConflict,
    SubjectAllocated,
    SubjectOut,
    UnknownSubject,
    WrongStage,
    report,
    tables,
)
from tsna_sdk.store.codec import StoredEvent


@pytest.fixture
def merged_sites(create_trial, issue_site):
    """Home, an open site and a sealed site, after each site has used 8 of its 10 slots and was merged."""
    home = create_trial(40)
    north, south = issue_site(home, "north", 10), issue_site(home, "south", 10, sealed=True)
    for site in (north, south):
        for allocation in site.allocate_roster(f"{site.site}-{number}" for number in range(8)):
            site.record(allocation.subject, draw_outcome(allocation.subject, "control"))
        assert home.merge(site.path).allocations == 8
    return home, north, south


def test_repeated_merge_adds_no_allocation(merged_sites):
    home, north, south = merged_sites
    assert [home.merge(site.path).allocations for site in (north, south)] == [0, 0]


def test_merged_outcomes_close_pilot(merged_sites):
    home, _, _ = merged_sites
    status = home.status()
    assert status.stage == "adaptive"
    assert status.sites["north"].outdated
    assert status.sites["south"].slots == 2


def test_reissue_rejects_file_with_unmerged_events(merged_sites):
    home, north, _ = merged_sites
    north.allocate("north-late")
    with pytest.raises(FileError, match="home lacks"):
        home.issue_site(north.path, "north", slots=5)


def test_outdated_site_allocates_with_pilot_shares(merged_sites):
    home, north, _ = merged_sites
    north.record(north.allocate("north-late").subject, 10)
    home.merge(north.path)
    subject = home.subject("north-late")
    assert (subject.stage, subject.probability) == ("pilot", 0.5)


def test_issue_rejects_slots_over_budget(merged_sites, issue_site):
    home, _, _ = merged_sites
    with pytest.raises(InvalidInput, match="slots must be <= 22, got 23"):
        issue_site(home, "north", 23)


@pytest.fixture
def last_site(merged_sites, issue_site):
    """Home, and a site that holds the last 24 slots of the budget."""
    home, _, _ = merged_sites
    assert issue_site(home, "south").verify()
    return home, issue_site(home, "North", 24)


def test_home_cannot_allocate_reserved_slots(last_site):
    home, _ = last_site
    with pytest.raises(EnrollmentClosed, match="Sites hold the last 24"):
        home.allocate()


def test_finish_rejects_reserved_slots(last_site):
    home, _ = last_site
    with pytest.raises(WrongStage, match="still reserved for north"):
        home.finish(reason="x")


def test_reissued_site_has_new_shares_and_own_outcomes(last_site):
    home, north = last_site
    assert {allocation.probability for allocation in enroll(north, 24)} == {home.status().pi_hat}
    assert north.subject("north-1").outcome is not None


def test_site_cannot_exceed_slots(last_site):
    _, north = last_site
    enroll(north, 24)
    with pytest.raises(EnrollmentClosed, match="no slots left"):
        north.allocate()


def test_merge_of_last_outcomes_finishes_trial(last_site, issue_site):
    home, north = last_site
    arms = {allocation.subject: allocation.arm for allocation in enroll(north, 24)}
    home.merge(north.path)
    assert home.status().stage == "finished"
    assert {subject_id: home.subject(subject_id).arm for subject_id in arms} == arms
    assert home.verify()
    assert north.verify()
    assert "finished" in issue_site(home, "north", 5).status().explanation


@pytest.fixture
def record_only_site(create_trial, issue_site):
    """Home with one observed, one void and four pending subjects, and a site file with no slots."""
    home = create_trial(
        seed="a-very-secret-seed", treatment="voucher", control="nothing", baseline="x", strata=["n", "s"]
    )
    home.allocate_roster(Candidate(f"p{number}", "n", 8765.25) for number in range(6))
    home.record("p0", 4321.5)
    home.add_note("p1 got the voucher", subject="p1")
    home.void("p2", reason="voucher")
    return home, issue_site(home, "assessor")


def test_record_only_file_contains_no_seed_value_or_note(record_only_site):
    home, site = record_only_site
    content = site.path.read_bytes()
    assert [text for text in (*home.reveal_seed(), "8765.25", "4321.5", "got the") if text.encode() in content] == []


def test_record_only_file_lists_pending_subjects_without_arms(record_only_site):
    _, site = record_only_site
    assert "voucher" not in repr([list(site.events(1)), list(site.subjects()), site.status()])
    assert [subject.arm for subject in site.subjects(state="pending")] == [None] * 4
    assert site.status().pending == 4


def test_site_rejects_home_only_calls(record_only_site):
    _, site = record_only_site
    for call in (site.estimate, site.distribution, site.reveal_seed, site.kits, lambda: site.finish(reason="x")):
        with pytest.raises(HomeOnly):
            call()


def test_site_rejects_id_allocated_elsewhere(record_only_site):
    _, site = record_only_site
    with pytest.raises(DuplicateSubject, match="elsewhere"):
        site.allocate("p1")


def test_site_conflict_is_reported_once_and_saved_in_note(record_only_site):
    home, site = record_only_site
    site.record_many({"p0": 1, "p1": 2})
    result = home.merge(site.path)
    assert result.outcomes == 1
    assert "is 4321.5 here" in result.conflicts[0].message
    assert "recorded 1 for p0" in home.history("p0")[-1].text
    assert home.merge(site.path).conflicts == []


def test_reissued_record_only_file_has_only_own_merged_values(record_only_site, issue_site):
    home, site = record_only_site
    site.record_many({"p0": 1, "p1": 2})
    home.merge(site.path)
    observed = issue_site(home, "assessor").subjects(state="observed")
    assert [(subject.subject, subject.outcome) for subject in observed] == [("p1", 2)]


def test_manual_missing_reason_is_saved_when_home_has_value(create_trial, issue_site):
    home = create_trial(method="balanced")
    home.allocate("a")
    site = issue_site(home, "north")
    home.record("a", 412.5)
    site.mark_missing("a", reason="asked us to delete her answer")
    (conflict,) = home.merge(site.path).conflicts
    assert "is 412.5 here" in conflict.message
    assert home.subject("a").outcome == 412.5
    assert "asked us to delete her answer" in home.history("a")[-1].text


def test_sealed_file_does_not_depend_on_arms(create_trial, issue_site, tmp_path):
    file_contents, arms = [], []
    for seed in (1, 2):
        home = create_trial(seed=seed, treatment=["a", "b"], strata=["n", "s"], method="balanced", ratio=[1, 2, 3])
        site = issue_site(home, "clinic", 12, sealed=True)
        site.allocate_roster(Candidate(number, "ns"[number % 2]) for number in range(8))
        site.record(1, 5)
        site.reveal(2, reason="x")
        home.merge(site.path)
        site = issue_site(home, "clinic", 12)
        assert site.allocate("x", stratum="n").arm is None
        with closing(sqlite3.connect(site.path)) as db:
            rows = db.execute("SELECT type, subject, data FROM events").fetchall()
            subjects = db.execute("SELECT subject, arm, probability, arm_probability, kit FROM subjects").fetchall()
            state = json.loads(db.execute("SELECT data FROM state").fetchone()[0])
        # These are random or hashed whatever the arms are.
        random_fields = dict.fromkeys(["origin", "seed_commitment", "salt"])
        file_contents.append(
            [[(*row[:2], json.loads(row[2]) | random_fields) for row in rows], subjects, state, site.status()]
        )
        arms.append([row.arm for row in home.subjects()])
    assert file_contents[0] == file_contents[1]
    assert arms[0] != arms[1]


@pytest.fixture
def sealed_site(create_trial, issue_site):
    """Home, a sealed site with 30 slots in one stratum, the arm of each kit, and the site's 25 allocations."""
    home = create_trial(200, method="balanced", strata=["n", "s"])
    site = issue_site(home, "b", 30, sealed=True, strata=["N"])
    kit_arms = {kit.number: kit.arm for kit in home.kits()}
    return home, site, kit_arms, [site.allocate(stratum="n") for _ in range(25)]


def test_site_rejects_stratum_without_slots(sealed_site):
    _, site, _, _ = sealed_site
    with pytest.raises(InvalidInput, match=r"has slots .*, got 's'"):
        site.allocate(stratum="s")


def test_kits_are_consecutive_and_shuffled(sealed_site):
    _, _, kit_arms, allocations = sealed_site
    kits = [allocation.kit for allocation in allocations]
    assert sorted(kit_arms) == [*range(1001, 1031)]
    assert kits != sorted(kits)


def test_reveal_rejects_kit_number(sealed_site):
    _, site, _, (allocation, *_) = sealed_site
    with pytest.raises(UnknownSubject, match=f"went to '{allocation.subject}'"):
        site.reveal(allocation.kit, reason="a reaction")


def test_unblinding_at_site_is_merged_and_reported(sealed_site, tmp_path):
    home, site, _, (allocation, *_) = sealed_site
    assert site.reveal(allocation.subject, reason="a reaction").arm is None
    assert "unblindings: 1" in str(home.merge(site.path))
    assert "Subjects unblinded" in report.write_report(home, tmp_path / "r.html").read_text("utf-8")


def test_merged_arms_match_kits(sealed_site):
    home, site, kit_arms, allocations = sealed_site
    home.merge(site.path)
    assert [subject.arm for subject in home.subjects()] == [kit_arms[allocation.kit] for allocation in allocations]
    assert home.reveal(allocations[1].subject, reason="x").arm == kit_arms[allocations[1].kit]


def test_kits_omit_merged_allocations(sealed_site):
    home, site, kit_arms, allocations = sealed_site
    home.merge(site.path)
    assert {kit.number for kit in home.kits()} == kit_arms.keys() - {allocation.kit for allocation in allocations}


def test_reissue_keeps_unused_kits(sealed_site, issue_site, tmp_path):
    home, site, kit_arms, _ = sealed_site
    home.merge(site.path)
    issue_site(home, "b", 8)
    assert [kit.is_new for kit in home.kits("b")] == [False] * 5 + [True] * 3
    assert all(kit.arm == kit_arms[kit.number] for kit in home.kits()[:5])
    assert home.verify()
    assert tables.write_packing_list(home, tmp_path / "kits.csv").read_text("utf-8").count(",yes") == 3
    assert report.write_cards(home, tmp_path / "cards.html").read_text("utf-8").count("<section") == 8


def test_site_log_hides_future_arms(create_trial, issue_site, tmp_path):
    site = issue_site(create_trial(), "north", 10)
    assert '"arms"' not in tables.export(site, tmp_path / "log.jsonl").read_text("utf-8")
    assert next(site.events(1)).lists == {}


def rewrite_log(path, old, new):
    """Replace `old` with `new` in the events, and recompute the hash chain."""
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("DROP TRIGGER events_no_update")
        previous = b""
        for *columns, _ in db.execute("SELECT * FROM events").fetchall():
            columns[5] = columns[5].replace(old, new) if columns[0] > 1 else columns[5]
            previous = StoredEvent(*columns, b"").compute_hash(previous)
            db.execute("UPDATE events SET data = ?, hash = ? WHERE sequence = ?", [columns[5], previous, columns[0]])


@pytest.mark.parametrize("edit", ["table", "event", "list"])
def test_merge_rejects_edited_arm(create_trial, issue_site, edit):
    home = create_trial()
    site = issue_site(home, "north", 4)
    if edit == "list":
        site.close()
        with closing(sqlite3.connect(site.path)) as db:
            arms = json.loads(db.execute("SELECT data FROM events WHERE sequence = 2").fetchone()[0])["lists"][""][1]
        rewrite_log(
            site.path, *(json.dumps(arm_list, separators=(",", ":")) for arm_list in (arms, [1 - arm for arm in arms]))
        )
        site = Experiment.open(site.path)
        assert site.verify(repair=True)
    arm = site.allocate("a").arm
    site.close()
    (other_arm,) = set(home.design.arms) - {arm}
    if edit == "table":
        execute_sql(site.path, f"UPDATE subjects SET arm = '{other_arm}'")
    elif edit == "event":
        rewrite_log(site.path, arm, other_arm)
    with pytest.raises(MergeRefused):
        home.merge(site.path)
    assert home.status().allocated == 0


def test_shared_id_keeps_both_subjects_in_either_merge_order(create_trial, issue_site, tmp_path):
    results = []
    for order in permutations(range(2)):
        home = create_trial(id_pattern="P-#")
        sites = issue_site(home, "north", 3), issue_site(home, "south", 3)
        for value, site in enumerate(sites):
            site.allocate("P-1")
            site.record("P-1", value)
            site.mark_missing("P-1", reason="x")
            site.record("P-1", value)
        conflicts = [home.merge(sites[index].path).conflicts for index in order]
        assert "both are kept" in conflicts[1][0].message
        sites[0].correct("P-1", 7, reason="x")
        home.merge(sites[0].path)
        results.append(sorted((row.subject, row.arm, row.outcome) for row in home.subjects()))
        with pytest.raises(UnknownSubject, match="two subjects"):
            home.record("P-1", 3)
        home.amend("P-1@south", id="P-2", reason="x")
        assert home.status().shared_ids == ()
        assert home.verify()
        assert issue_site(home, "south", 1).subject("P-2").outcome == 1
        report.write_report(home, tmp_path / "r.html", overwrite=True, details=True)
    assert results[0] == results[1]
    assert [(name, value) for name, _, value in results[0]] == [("P-1@north", 7), ("P-1@south", 1)]


def test_written_off_file_still_merges(create_trial, issue_site, tmp_path):
    home = create_trial(8, method="balanced")
    site = issue_site(home, "north", 6)
    enroll(site, 2)
    with pytest.raises(FileError, match="write_off"):
        home.issue_site(tmp_path / "other.tsna", "north", slots=6)
    home.write_off("north", reason="stolen")
    enroll(home, 8)
    assert "grew to 10" in home.merge(site.path).conflicts[0].message
    assert home.status().allocated == 10
    assert home.status().recommendation == home.estimate()
    assert home.verify()


def test_forked_site_file_keeps_all_subjects(create_trial, issue_site, tmp_path):
    home = create_trial()
    site = issue_site(home, "north", 6)
    site.allocate("shared")
    older_path = shutil.copy(site.path, tmp_path / "older.tsna")
    site.allocate("a")
    home.merge(site.path)
    assert not home.merge(older_path).allocations
    with Experiment.open(older_path) as forked_site:
        forked_site.allocate("b")
    assert "another copy" in home.merge(older_path).conflicts[0].message
    assert [home.merge(path).allocations for path in (site.path, older_path, site.path)] == [0, 0, 0]
    assert home.status().allocated == 3
    assert home.verify()


def test_merge_rejects_site_file_of_other_trial(create_trial, issue_site):
    site = issue_site(create_trial(), "north", 4, sealed=True)
    site.allocate("a")
    with pytest.raises(MergeRefused, match="another trial"):
        create_trial().merge(site.path)


def test_issue_rejects_path_of_trial(create_trial):
    with pytest.raises(FileError, match="is a trial or a backup"):
        create_trial().issue_site(create_trial().path, "south")


def test_backup_cannot_issue_site(create_trial, tmp_path):
    create_trial().backup(tmp_path / "backup.tsna")
    with Experiment.open(tmp_path / "backup.tsna") as backup, pytest.raises(NotRestored):
        backup.issue_site(tmp_path / "x.tsna", "x", slots=1)


def test_restored_home_derives_arm_of_sealed_subject(create_trial, issue_site, tmp_path):
    home = create_trial()
    home.backup(tmp_path / "backup.tsna")
    site = issue_site(home, "north", 4, sealed=True)
    allocation = site.allocate("a")
    with Experiment.restore(tmp_path / "backup.tsna", tmp_path / "restored.tsna") as restored:
        assert restored.merge(site.path).allocations == 1
        assert restored.subject("a").arm == next(kit.arm for kit in home.kits() if kit.number == allocation.kit)


def test_estimate_blocks_by_site_and_stage(create_trial, issue_site):
    home, rng = create_trial(120), random.Random(1)
    for slots in (16, 44):
        sites = [issue_site(home, name, slots) for name in ("a", "b")]
        for level, site in zip((0, 50), sites, strict=True):
            enroll(site, slots, lambda _, arm, level=level: level + rng.gauss(0, 3 if arm == "treatment" else 1))
            home.merge(site.path)
    subjects = list(home.subjects())
    _, blocks = np.unique([f"{subject.site} {subject.stage}" for subject in subjects], return_inverse=True)
    is_treated = np.array([subject.arm == "treatment" for subject in subjects])
    outcomes = np.array([subject.outcome for subject in subjects])
    expected = fit_weighted_regression(outcomes, is_treated, blocks)
    assert (home.estimate().effect, home.estimate().standard_error) == approx(expected)


def fit_weighted_regression(outcomes, is_treated, blocks):
    """Return the effect and its HC2 standard error, with block indicators and inverse-share weights."""
    cells = 2 * blocks + is_treated
    weights = np.bincount(blocks)[blocks] / np.bincount(cells)[cells]
    design_matrix = np.column_stack([is_treated, np.eye(blocks.max() + 1)[blocks]])
    weighted = design_matrix.T * weights
    projection = np.linalg.solve(weighted @ design_matrix, weighted)
    coefficients = projection @ outcomes
    residuals = outcomes - design_matrix @ coefficients
    leverages = np.diag(design_matrix @ projection)
    return coefficients[0], np.sqrt(np.sum((projection[0] * residuals) ** 2 / (1 - leverages)))


def test_interim_analysis_uses_complete_run_of_each_site(create_trial, issue_site):
    home = create_trial(200, method="balanced", early_stop=True)
    slow, fast = issue_site(home, "slow", 30), issue_site(home, "fast", 100)

    def generate_outcome(subject, arm):
        return draw_outcome(subject, "control") + 9 * (arm == "treatment")

    enroll(slow, 4, generate_outcome)
    enroll(slow, 1, None)
    enroll(slow, 10, lambda _, arm: 999 * (arm == "control"))
    enroll(fast, 96, generate_outcome)
    home.merge(slow.path)
    home.merge(fast.path)
    (stop,) = (event for event in home.events() if event.type == "enrollment_stopped")
    assert stop.information == 100 / 200
    assert home.status().stage == "follow_up"
    assert home.verify()


DESIGNS = [
    {},
    {"clustered": True},
    {"strata": ["n", "s"], "baseline": "x"},
    {"treatment": ["a", "b"]},
    {"method": "paper"},
]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(15))
def test_random_site_work_merges_in_any_order(create_trial, issue_site, tmp_path, seed):
    rng, design = random.Random(seed), DESIGNS[seed % len(DESIGNS)]
    home, sites, allocations, values = create_trial(40, **design), {}, {}, {}
    names, member = list("abcde")[: 1 + seed % 5 + (seed % 5 < 4)], "m" if "clustered" in design else None

    def run_random_call(site):
        site_name = site.site or "home"
        active_subjects = [
            row for row in site.subjects() if row.site == site.site and row.state not in ("void", "withdrawn")
        ]
        subject, choice = rng.choice(active_subjects) if active_subjects else None, rng.random()
        if choice < 0.45 or not subject:
            name, stratum = f"p{rng.randrange(150)}", rng.choice("ns") if "strata" in design else None
            with suppress(UnknownSubject):
                stratum = site.subject(name).stratum
            allocation = site.allocate(name, stratum=stratum, extend_pilot=True)
            event = site.history(allocation.subject)[0]
            allocations.setdefault(event.id, (site_name, allocation.arm, allocation.kit))
            return
        key = site.history(subject.subject)[0].id
        if choice < 0.85:
            value = rng.randrange(100)
            if subject.outcome is None:
                site.record(subject.subject, value, member=member)
            else:
                site.correct(subject.subject, value, member=member, reason="x")
            values[key] = value
        elif choice < 0.9:
            site.amend(subject.subject, id=f"p{rng.randrange(150)}", reason="x")
        elif choice < 0.95:
            site.void(subject.subject, reason="x")
        else:
            site.withdraw(subject.subject, reason="x")
            values.pop(key, None)

    for _ in range(150):
        name, choice = rng.choice(names), rng.random()
        with suppress(EnrollmentClosed, DuplicateSubject, UnknownSubject, SubjectOut, OutcomeConflict):
            if name not in sites or choice < 0.1:
                if name in sites:
                    home.merge(sites[name].path)
                slots = min(
                    rng.randint(1, 8),
                    40 - home.status().allocated - sum(site.slots for site in home.status().sites.values()),
                )
                sites[name] = None
                sites[name] = issue_site(home, name, slots, sealed=name in "bd")
            elif choice < 0.2:
                home.merge(sites[name].path)
            else:
                run_random_call(home if choice < 0.3 else sites[name])
        assert name not in sites or sites[name], "a site could not be issued"
        status = home.status()
        assert status.allocated + sum(site.slots for site in status.sites.values()) <= status.budget == 40

    final_states = []
    for number in range(3):
        with Experiment.open(shutil.copy(home.path, tmp_path / f"home{number}.tsna")) as copy:
            for site in rng.sample(list(sites.values()), len(sites)) * 2:
                copy.merge(site.path)
            by_event = {copy.history(row.subject)[0].id: row for row in copy.subjects()}
            tickets = [
                (event.site, event.stratum, event.ticket[1::2])
                for event in copy.events()
                if isinstance(event, SubjectAllocated) and event.ticket
            ]
            assert by_event.keys() == allocations.keys()
            assert len(set(tickets)) == len(tickets)
            assert copy.verify()
            for key, row in by_event.items():
                site_name, arm, kit = allocations[key]
                assert (row.site or "home", row.kit, row.outcome) == (site_name, kit, values.get(key))
                assert arm in (None, row.arm)
            final_states.append({key: (row.subject, row.arm, row.state, row.period) for key, row in by_event.items()})
    assert final_states[0] == final_states[1] == final_states[2]
    assert all(site.verify() for site in sites.values())


@pytest.mark.parametrize(
    ("site_change", "home_change"), [({"id": "C"}, {"id": "B"}), ({"baseline": 3}, {"baseline": 2})]
)
def test_conflicting_site_amendment_is_reported(create_trial, issue_site, site_change, home_change):
    home = create_trial(baseline="b")
    site = issue_site(home, "n", 4)
    site.allocate("A", baseline=1)
    home.merge(site.path)
    site.amend("A", **site_change, reason="x")
    home.amend("A", **home_change, reason="y")
    subject_before = home.subject("A")
    assert len(home.merge(site.path).conflicts) == 1
    assert home.subject("A") == subject_before


def test_withdrawn_subject_is_not_listed_in_shared_ids(create_trial, issue_site):
    home = create_trial()
    north, south = issue_site(home, "n", 4), issue_site(home, "s", 4)
    north.allocate("A")
    south.allocate("A")
    home.merge(north.path)
    home.withdraw("A", reason="x")
    home.merge(south.path)
    assert home.status().shared_ids == ("A@s",)
