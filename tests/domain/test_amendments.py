"""Voiding, amending, withdrawing, excluding, and changing the sample size."""

import re

import pytest

from tests.helpers import draw_outcome, enroll, execute_sql, get_arm_initials, run_in_waves
from tsna_sdk import (
    DuplicateSubject,
    EnrollmentClosed,
    Experiment,
    InvalidInput,
    OutcomeConflict,
    SubjectOut,
    UnknownSubject,
    WrongStage,
    report,
    tables,
)

WITHDRAWN_VALUES = r"7,?654\.3|8765\.4|9876\.5|6543\.2"


@pytest.fixture
def voided_trial(create_trial):
    """A full trial of 8, in which subject 3 was marked missing and then voided."""
    trial = create_trial(8, method="balanced")
    enroll(trial, 8, None)
    trial.mark_missing(3, reason="not found")
    trial.void(3, reason="allocated in error")
    return trial


def test_void_frees_slot(voided_trial):
    status = voided_trial.status()
    assert (status.stage, status.allocated, status.pending) == ("adaptive", 7, 7)
    assert sorted((arm.missing, arm.void) for arm in status.arms.values()) == [(0, 0), (0, 1)]


def test_void_is_idempotent(voided_trial):
    assert voided_trial.void(3, reason="again").state == "void"
    assert voided_trial.status().allocated == 7


@pytest.mark.parametrize(
    "call",
    [
        lambda trial: trial.allocate("03"),
        lambda trial: trial.record(3, 1),
        lambda trial: trial.amend(3, id="x", reason="typo"),
    ],
    ids=["allocate", "record", "amend"],
)
def test_void_subject_rejects_changes(voided_trial, call):
    with pytest.raises(SubjectOut, match="void"):
        call(voided_trial)


def test_amend_rejects_id_of_void_subject(voided_trial):
    with pytest.raises(DuplicateSubject, match="second arm"):
        voided_trial.amend(4, id=3, reason="typo")


def test_freed_slot_gets_new_draw(voided_trial, create_trial):
    reference = create_trial(8, method="balanced")
    enroll(reference, 8, None)
    assert [allocation.subject for allocation in voided_trial.allocate_roster([3, 4, "new"])] == ["4", "new"]
    assert voided_trial.subject("new").position == 9
    assert get_arm_initials(voided_trial)[:8] == get_arm_initials(reference)
    assert voided_trial.verify()


def test_void_rejects_subject_with_retracted_outcome(create_trial):
    trial = create_trial()
    enroll(trial, 1)
    trial.mark_pending(1, reason="wrong subject")
    with pytest.raises(OutcomeConflict, match="withdraw"):
        trial.void(1, reason="allocated in error")


def test_void_rejects_subject_with_secondary_outcome(create_trial):
    trial = create_trial(outcome=["y", "z"])
    trial.record(trial.allocate().subject, 5, outcome="z")
    with pytest.raises(OutcomeConflict, match="withdraw"):
        trial.void(1, reason="allocated in error")


@pytest.fixture
def amended_trial(create_trial, write_csv):
    """A trial in which P-71 has become P-17, and its age of 310 has become 31."""
    trial = create_trial(baseline=["age", "sex"])
    tables.import_roster(trial, write_csv("id,age,sex / P-71,310,f / P-2,30,m"))
    trial.amend("p-71", id="P-17", baseline={"AGE": 31}, reason="typos")
    return trial


def test_amend_changes_id_and_baseline_but_not_arm(amended_trial):
    subject, (allocation, _) = amended_trial.subject("P-17"), amended_trial.history("P-17")
    assert (subject.subject, subject.arm, subject.baseline) == ("P-17", allocation.arm, {"age": 31, "sex": "f"})


def test_former_id_finds_amended_subject(amended_trial):
    assert amended_trial.allocate("P-71").subject == "P-17"
    assert [subject.subject for subject in amended_trial.subjects(search="P-71")] == ["P-17"]


def test_original_roster_does_not_undo_amendment(amended_trial, write_csv):
    allocation, _ = tables.import_roster(amended_trial, write_csv("id,age,sex / P-71,310,f / P-2,30,m")).allocations
    assert (allocation.subject, allocation.repeat) == ("P-17", True)
    assert amended_trial.subject("P-17").baseline["age"] == 31


def test_import_records_outcome_under_former_id(amended_trial, write_csv):
    assert tables.import_outcomes(amended_trial, write_csv("id,outcome / P-71,4")).new == 1
    assert amended_trial.subject("P-17").outcome == 4


def test_import_reports_different_values_under_both_ids(amended_trial, write_csv):
    result = tables.import_outcomes(amended_trial, write_csv("id,outcome / P-71,4 / P-17,5"), correct="recheck")
    assert "one subject with two values" in str(result.problems[0])


def test_amend_restores_former_id_and_removes_baseline(amended_trial):
    assert amended_trial.amend("P-17", id="P-71", baseline={"sex": None}, reason="undo").baseline == {"age": 31}
    assert len(amended_trial.history("P-17")) == 3
    assert amended_trial.verify()


def test_verify_detects_and_repairs_edited_former_id(amended_trial):
    execute_sql(amended_trial.path, "UPDATE other_ids SET position = position + 7")
    assert "other_ids" in amended_trial.verify().problem
    assert amended_trial.verify(repair=True)


def test_amended_baseline_gives_result_of_trial_without_typo(create_trial):
    trial, reference = (create_trial(30, method="balanced", baseline="x") for _ in range(2))
    for target, ninth_baseline in ((trial, 90), (reference, 9)):
        for index in range(30):
            allocation = target.allocate(index, baseline=ninth_baseline if index == 9 else index)
            target.record(index, index + draw_outcome(allocation.subject, allocation.arm))
    assert trial.estimate().effect != reference.estimate().effect
    trial.amend(9, baseline=9, reason="typo")
    assert trial.status().recommendation == reference.status().recommendation
    assert trial.verify()


def collect_output(trial, output_directory):
    """Return the text of every query, export and report that could show a value of subject 7."""
    trial.subscribe(lambda event: None)
    texts = [repr(trial.status()), repr(trial.estimate()), repr(trial.estimate_others()), repr(trial.last_saved())]
    texts += [f"{record!r} {record}" for record in (*trial.events(), *trial.subjects(), *trial.history("7"))]
    texts += map(repr, trial.observations("7"))
    paths = [tables.export(trial, output_directory / name, overwrite=True) for name in ("out.csv", "out.jsonl")]
    paths.append(report.write_report(trial, output_directory / "out.html", details=True, interim=True, overwrite=True))
    return "\n".join([*texts, *(path.read_text(encoding="utf-8") for path in paths)])


@pytest.fixture
def identifiable_trial(create_trial):
    """A finished trial in which subject 7, formerly "seven", has the values in WITHDRAWN_VALUES."""
    trial = create_trial(40, outcome=["y", "z"], baseline="x")
    trial.allocate("seven", baseline=9876.5)
    trial.record("seven", {"y": 7654.3, "z": 8765.4})
    run_in_waves(trial, range(8, 47))
    trial.amend("seven", id="7", baseline=6543.2, reason="was 9876.5")
    trial.add_note("7654.3 is right", subject="7")
    return trial


def test_withdraw_hides_values_from_all_output(identifiable_trial, tmp_path):
    assert len(set(re.findall(WITHDRAWN_VALUES, collect_output(identifiable_trial, tmp_path)))) == 5
    subject = identifiable_trial.withdraw("seven", reason="consent withdrawn")
    assert (subject.state, subject.outcome, subject.baseline) == ("withdrawn", None, None)
    assert not re.search(WITHDRAWN_VALUES, collect_output(identifiable_trial, tmp_path))
    assert [event.type for event in identifiable_trial.events()].count("recommendation_issued") == 1


def test_withdraw_counts_subject_as_missing(identifiable_trial):
    subject = identifiable_trial.withdraw("7", reason="consent withdrawn")
    assert identifiable_trial.status().arms[subject.arm].missing == 1
    assert identifiable_trial.verify()


def test_merge_does_not_restore_withdrawn_values(identifiable_trial, tmp_path):
    identifiable_trial.backup(tmp_path / "copy.tsna")
    identifiable_trial.withdraw("7", reason="consent withdrawn")
    with Experiment.open(tmp_path / "copy.tsna") as copy:
        copy.correct("7", 7654.32, reason="typo")
    result = identifiable_trial.merge(copy.path)
    assert result.left_out == ["7"]
    assert not re.search(WITHDRAWN_VALUES, f"{collect_output(identifiable_trial, tmp_path)} {result!r}")


def test_import_does_not_restore_withdrawn_values(identifiable_trial, write_csv, tmp_path):
    identifiable_trial.withdraw("7", reason="consent withdrawn")
    result = tables.import_outcomes(identifiable_trial, write_csv("id,y,z / seven,7654.3,oops"), correct="recheck")
    assert (result.written, result.new) == (True, 0)
    assert "withdr" in str(result.notes)
    assert not re.search(WITHDRAWN_VALUES, f"{collect_output(identifiable_trial, tmp_path)} {result!r}")


@pytest.mark.parametrize(
    "call",
    [
        lambda trial: trial.allocate(1),
        lambda trial: trial.record(1, 1),
        lambda trial: trial.mark_pending(1, reason="wrong subject"),
    ],
    ids=["allocate", "record", "mark_pending"],
)
def test_withdrawn_subject_rejects_changes(create_trial, call):
    trial = create_trial()
    enroll(trial, 1)
    trial.withdraw(1, reason="consent withdrawn")
    with pytest.raises(SubjectOut, match="withdrawn"):
        call(trial)


@pytest.fixture
def finished_trial(create_trial):
    trial = create_trial(8, method="balanced")
    enroll(trial, 8)
    return trial


def test_withdraw_with_keep_data_leaves_estimate_unchanged(finished_trial):
    expected = finished_trial.estimate()
    assert finished_trial.withdraw(1, reason="moved", keep_data=True).outcome is not None
    assert finished_trial.estimate() == expected


def test_kept_data_can_be_corrected(finished_trial):
    finished_trial.withdraw(1, reason="moved", keep_data=True)
    original = finished_trial.estimate()
    assert finished_trial.correct(1, 3, reason="typo").state == "withdrawn"
    assert finished_trial.estimate() != original


def test_kept_data_cannot_be_marked_missing(finished_trial):
    finished_trial.withdraw(1, reason="moved", keep_data=True)
    with pytest.raises(SubjectOut, match="never be recorded again"):
        finished_trial.mark_missing(1, reason="wrong value")


def test_removal_of_kept_data_is_final(finished_trial):
    finished_trial.withdraw(1, reason="moved", keep_data=True)
    assert finished_trial.withdraw(1, reason="requested").outcome is None
    with pytest.raises(SubjectOut, match="final"):
        finished_trial.withdraw(1, reason="moved", keep_data=True)
    assert sum(arm.withdrawn for arm in finished_trial.status().arms.values()) == 1
    assert finished_trial.verify()


def test_withdraw_removes_one_member_of_cluster(create_trial):
    trial = create_trial(clustered=True)
    trial.allocate("v", members=["a", "b", "c"])
    trial.record_many({("v", "a"): 100, ("v", "b"): 2, ("v", "c"): 4})
    cluster = trial.withdraw("v", member="A", reason="requested")
    assert (cluster.state, cluster.outcome) == ("observed", 3)
    assert trial.status().arms[cluster.arm].members.missing == 1
    assert [event.value for event in trial.events() if event.type == "outcome_recorded"] == [2, 4]
    with pytest.raises(SubjectOut, match="'a' in 'v'"):
        trial.record("v", 1, member="a")
    assert trial.verify()


def test_withdraw_rejects_unknown_member(create_trial):
    trial = create_trial(clustered=True)
    trial.record(trial.allocate("v").subject, 4, member="hh-1")
    with pytest.raises(UnknownSubject, match="no member 'hh1'"):
        trial.withdraw("v", member="hh1", reason="requested")


@pytest.fixture
def trial_with_exclusion(create_trial):
    trial = create_trial()
    trial.exclude("p1", reason="too young")
    return trial


def test_exclude_is_idempotent(trial_with_exclusion):
    trial_with_exclusion.exclude("P1", reason="again")
    assert trial_with_exclusion.status().excluded == 1


def test_allocate_rejects_excluded_subject(trial_with_exclusion):
    with pytest.raises(SubjectOut, match="readmit"):
        trial_with_exclusion.allocate("p1")


def test_imports_skip_excluded_subject(trial_with_exclusion, write_csv):
    result = tables.import_roster(trial_with_exclusion, write_csv("id / p1 / p2"))
    assert ([allocation.subject for allocation in result.allocations], result.waiting) == (["p2"], [])
    assert tables.import_outcomes(trial_with_exclusion, write_csv("id,outcome / p1,3 / p2,4")).new == 1


def test_readmitted_subject_can_be_allocated(trial_with_exclusion):
    trial_with_exclusion.readmit("p1", reason="had a birthday")
    assert not trial_with_exclusion.allocate("p1").repeat
    assert trial_with_exclusion.status().excluded == 0
    assert trial_with_exclusion.verify()


def test_exclude_rejects_allocated_subject(create_trial):
    trial = create_trial()
    with pytest.raises(DuplicateSubject, match="void"):
        trial.exclude(trial.allocate().subject, reason="too young")


def test_repeated_import_does_not_restore_retracted_outcome(create_trial, write_csv):
    trial = create_trial()
    enroll(trial, 1, None)
    tables.import_outcomes(trial, write_csv("id,outcome / 1,5"))
    trial.mark_pending(1, reason="wrong subject")
    assert "Left 1 pending" in tables.import_outcomes(trial, write_csv("id,outcome / 1,5")).notes[-1]
    assert tables.import_outcomes(trial, write_csv("id,outcome / 1,6")).new == 1


@pytest.mark.parametrize("stratum", [None, "north"])
def test_raised_budget_keeps_earlier_draws_and_stays_balanced(create_trial, stratum):
    trial, reference = (create_trial(21, method="balanced", strata=stratum and [stratum, "south"]) for _ in range(2))
    for _ in range(21):
        reference.allocate(stratum=stratum)
    for index in range(221):
        if index == 19:
            trial.set_budget(221, reason="new grant")
        trial.allocate(stratum=stratum)
    initials = get_arm_initials(trial)
    assert initials[:21] == get_arm_initials(reference)
    assert abs(initials[21:].count("t") - 100) <= 4
    assert (trial.status().stage, trial.design.budget) == ("follow_up", 21)
    assert trial.verify()


def test_closed_enrollment_rejects_allocation_to_freed_slot(create_trial):
    trial = create_trial(400)
    enroll(trial, 12, None)
    trial.close_enrollment(reason="sowing is over")
    trial.void(12, reason="allocated in error")
    with pytest.raises(EnrollmentClosed, match="set_budget"):
        trial.allocate()


@pytest.mark.parametrize("fields", [{}, {"method": "paper"}, {"method": "balanced"}, {"treatment": ["a", "b"]}])
def test_reopened_enrollment_finishes_at_new_budget(create_trial, fields):
    trial = create_trial(400, **fields)
    allocations = enroll(trial, 12, None)
    trial.close_enrollment(reason="sowing is over")
    trial.void(12, reason="allocated in error")
    trial.set_budget(12, reason="one more")
    allocations[11] = trial.allocate()
    trial.record_many({item.subject: draw_outcome(item.subject, item.arm) for item in allocations})
    assert trial.status().stage == "finished"
    assert trial.verify()


@pytest.mark.parametrize(("budget", "message"), [(10, "at least the 12"), (12, "would finish the trial")])
def test_set_budget_rejects_size_that_is_already_reached(create_trial, budget, message):
    trial = create_trial(200, method="balanced")
    enroll(trial, 12)
    with pytest.raises(InvalidInput, match=message):
        trial.set_budget(budget, reason="typo")


def test_set_budget_rejects_finished_trial(finished_trial):
    with pytest.raises(WrongStage, match="finished"):
        finished_trial.set_budget(20, reason="new grant")
