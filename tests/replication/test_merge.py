"""Merging a copy of the trial."""

import shutil

import pytest

from tests.helpers import draw_outcome, enroll, execute_sql, get_arm_initials
from tsna_sdk import Experiment, Merge, MergeRefused
from tsna_sdk.tables import import_outcomes


@pytest.fixture
def forked_trials(create_trial, tmp_path):
    """A trial that is waiting for its pilot outcomes, and a copy of it."""
    home = create_trial()
    enroll(home, 12, None)
    home.record("1", 10)
    with Experiment.open(shutil.copy(home.path, tmp_path / "field.tsna"), operator="team-b") as copy:
        yield home, copy


@pytest.fixture
def diverged_trials(forked_trials):
    """Both trials after compatible changes."""
    home, copy = forked_trials
    home.record_many({"2": 5, "3": 6})
    copy.record_many({"3": 6, "4": 7})
    copy.correct("4", 8, reason="typo")
    copy.correct("1", 11, reason="reweighed")
    copy.mark_missing("5", reason="moved")
    copy.add_note("flooded", subject="6")
    return home, copy


def test_merge_counts_appended_events(diverged_trials):
    home, copy = diverged_trials
    assert home.merge(copy.path) == Merge(outcomes=1, corrections=2, missing=1, notes=1)


def test_merge_stores_values_of_both_trials(diverged_trials):
    home, copy = diverged_trials
    home.merge(copy.path)
    assert [subject.outcome for subject in home.subjects()][:5] == [11, 5, 6, 8, None]


def test_merged_event_keeps_operator_and_time(diverged_trials):
    home, copy = diverged_trials
    home.merge(copy.path)
    event = home.history("4")[-1]
    assert (event.operator, event.time, event.source) == ("team-b", copy.history("4")[-1].time, "field.tsna")


def test_repeated_merge_changes_nothing(diverged_trials):
    home, copy = diverged_trials
    home.merge(copy.path)
    home.correct("3", 60, reason="later")
    status_before = home.status()
    assert home.merge(copy.path) == Merge()
    assert home.status() == status_before
    assert home.verify()


def test_merges_in_both_directions_converge(diverged_trials):
    home, copy = diverged_trials
    home.merge(copy.path)
    home.correct("3", 60, reason="later")
    status_before = home.status()
    copy.merge(home.path)
    assert copy.subject("3").outcome == 60
    assert home.merge(copy.path) == Merge()
    assert home.status() == status_before


@pytest.fixture
def conflicting_trials(forked_trials):
    """Both trials after conflicting changes to subjects 1, 2 and 4."""
    home, copy = forked_trials
    home.record_many({"2": 5, "4": 1})
    home.correct("1", 12, reason="a")
    copy.record_many({"2": 50, "3": 6})
    copy.correct("1", 13, reason="b")
    copy.mark_missing("4", reason="absent")
    return home, copy


def test_merge_command_reports_conflicts(conflicting_trials, run_cli):
    home, copy = conflicting_trials
    exit_status, _, errors = run_cli("merge", home.path, copy.path)
    assert exit_status == 1
    assert "'2' is 5 here and 50 in field.tsna" in errors
    assert "'1' is 12 here and 13" in errors
    assert "'4' is 1 here and missing" in errors


def test_conflict_keeps_local_value(conflicting_trials):
    home, copy = conflicting_trials
    home.merge(copy.path)
    assert [subject.outcome for subject in home.subjects()][:4] == [12, 5, 6, 1]


def test_conflict_is_reported_until_resolved(conflicting_trials):
    home, copy = conflicting_trials
    home.merge(copy.path)
    home.correct("2", 50, reason="the copy was right")
    assert {conflict.subject for conflict in home.merge(copy.path).conflicts} == {"1", "4"}


def test_merge_does_not_restore_retracted_value(forked_trials):
    home, copy = forked_trials
    home.record("2", 5)
    home.mark_missing("2", reason="withdrew consent")
    copy.record("2", 5)
    home.merge(copy.path)
    assert home.subject("2").state == "missing"


def test_merge_appends_allocations_of_copy(forked_trials):
    home, copy = forked_trials
    home.add_note("meanwhile")
    copy.record_many({number: number**2 for number in range(2, 13)})
    enroll(copy, 9)
    assert home.merge(copy.path).allocations == 9
    enroll(copy, 2)
    assert home.merge(copy.path).allocations == 2
    assert get_arm_initials(home) == get_arm_initials(copy)
    assert home.allocate() == copy.allocate()
    assert home.verify()


def test_allocation_under_other_shares_is_recorded(forked_trials):
    home, copy = forked_trials
    home.record_many({number: number**3 for number in range(2, 13)})
    copy.close_pilot(reason="could not wait")
    allocation = copy.allocate()
    home.merge(copy.path)
    subject = home.subject(allocation.subject)
    assert (subject.arm, subject.stage) == (allocation.arm, "recorded")
    assert home.verify()


@pytest.fixture
def allocated_twice(forked_trials):
    """Two copies that have given the same draws to different subjects, and the arm of every subject."""
    for trial, prefix in zip(forked_trials, ("here", "there"), strict=True):
        for number in range(6):
            trial.allocate(f"{prefix}-{number}", extend_pilot=True)
    return *forked_trials, {subject.subject: subject.arm for trial in forked_trials for subject in trial.subjects()}


def test_two_copies_keep_every_arm_in_both_directions(allocated_twice):
    home, copy, arms = allocated_twice
    for trial, other in ((home, copy), (copy, home), (home, copy)):
        trial.merge(other.path)
        assert {subject.subject: subject.arm for subject in trial.subjects()} == arms
        assert trial.verify()


def test_reused_draws_are_reported_once(allocated_twice):
    home, copy, _ = allocated_twice
    (problem,) = home.merge(copy.path).conflicts
    assert "deviation, with recorded arms: there-0" in problem.message
    assert home.merge(copy.path).conflicts == []


def test_reused_draws_form_one_recorded_period(allocated_twice):
    home, copy, _ = allocated_twice
    home.merge(copy.path)
    merged = [subject for subject in home.subjects() if subject.subject.startswith("there")]
    assert {(subject.stage, subject.period) for subject in merged} == {("recorded", -1)}


def test_id_with_two_arms_keeps_both_subjects(forked_trials):
    home, copy = forked_trials
    arm = home.allocate("A", extend_pilot=True).arm
    (other_arm,) = set(home.design.arms) - {arm}
    copy.record_allocations({"A": other_arm}, reason="a lottery")
    copy.record("A", 5)
    home.merge(copy.path)
    assert (home.subject("A").arm, home.subject("A").outcome) == (arm, None)
    assert (home.subject("A@copy").arm, home.subject("A@copy").outcome) == (other_arm, 5)


def test_merge_skips_identical_allocations(forked_trials):
    home, copy = forked_trials
    for trial in forked_trials:
        trial.allocate_roster(["a", "b", "c"], extend_pilot=True)
    copy.allocate("d", extend_pilot=True)
    copy.record("a", 5)
    result = home.merge(copy.path)
    assert (result.allocations, result.outcomes, result.conflicts) == (1, 1, [])
    assert get_arm_initials(home) == get_arm_initials(copy)
    assert home.verify()
    assert home.merge(copy.path).outcomes == 0


@pytest.mark.parametrize("correct", [None, "second pass"])
def test_cumulative_import_keeps_merged_correction(forked_trials, write_csv, tmp_path, correct):
    home, _ = forked_trials
    export = write_csv("id,y / 2,4125 / 3,380")
    import_outcomes(home, export)
    home.backup(tmp_path / "team.tsna")
    with Experiment.open(tmp_path / "team.tsna") as backup:
        backup.correct("2", 412.5, reason="no decimal point")
        backup.mark_missing("3", reason="fabricated")
    home.merge(backup.path)
    assert import_outcomes(home, export, correct=correct).unchanged == 2
    assert (home.subject("2").outcome, home.subject("3").state) == (412.5, "missing")
    assert [(event.imported_from, event.merged_from) for event in home.history("2")[1:]] == [
        (export.name, None),
        (None, "team.tsna"),
    ]


def test_event_keeps_id_through_several_merges(forked_trials, tmp_path):
    home, copy = forked_trials
    with Experiment.open(shutil.copy(home.path, tmp_path / "third.tsna")) as third_copy:
        for trial in (home, copy, third_copy):
            trial.add_note("the same words")
        copy.merge(third_copy.path)
        home.merge(copy.path)
        assert home.merge(third_copy.path).notes == 0
        ids = [event.id for event in home.events()]
        assert list(third_copy.events())[-1].id in ids
        assert len(set(ids)) == len(ids) == third_copy.status().sequence + 2


def test_value_conflicts_with_manual_missing(forked_trials):
    home, copy = forked_trials
    home.mark_missing("2", reason="withdrew consent")
    copy.record("2", 5)
    assert [conflict.subject for conflict in home.merge(copy.path).conflicts] == ["2"]
    assert home.subject("2").state == "missing"
    home.record("2", 5)
    assert not home.merge(copy.path).conflicts


def test_merge_ignores_finish_of_copy(forked_trials):
    home, copy = forked_trials
    copy.finish(reason="wrong button")
    home.merge(copy.path)
    assert (home.status().stage, home.status().pending) == ("waiting", 11)


def test_merge_rejects_invalid_file(forked_trials, create_trial):
    home, copy = forked_trials
    execute_sql(copy.path, "UPDATE subjects SET outcome = 1")
    for other_trial, message in ((create_trial(), "another trial"), (home, "itself"), (copy, "fails verification")):
        with pytest.raises(MergeRefused, match=message):
            home.merge(other_trial.path)


def test_repeated_merge_keeps_value_that_was_restored(forked_trials):
    home, copy = forked_trials
    home.correct("1", 6, reason="a")
    copy.correct("1", 6, reason="a")
    copy.correct("1", 10, reason="b")
    for _ in range(3):
        assert not home.merge(copy.path).conflicts
        assert home.subject("1").outcome == 10


def test_crossed_corrections_conflict(forked_trials):
    home, copy = forked_trials
    for trial, (first, second) in ((home, (5, 6)), (copy, (6, 5))):
        trial.record("2", first)
        trial.correct("2", second, reason="r")
    assert home.merge(copy.path).conflicts
    assert copy.merge(home.path).conflicts


def test_merge_repeats_early_stop_of_copy(create_trial, tmp_path):
    home = create_trial(400, early_stop=True, method="balanced")
    home.allocate_roster(range(200))
    subjects = list(home.subjects())
    with Experiment.open(shutil.copy(home.path, tmp_path / "field.tsna")) as copy:
        for subject_batch, effect in ((subjects[:120], 2), (subjects[120:], -3)):
            copy.record_many(
                {
                    subject.subject: draw_outcome(subject.subject, subject.arm) + effect * (subject.arm == "treatment")
                    for subject in subject_batch
                }
            )
        home.merge(copy.path)
        assert home.status().stopped_early
        assert home.status().recommendation == copy.status().recommendation
    assert home.verify()


def test_import_keeps_merged_correction_of_manual_value(forked_trials, write_csv):
    home, copy = forked_trials
    export = write_csv("id,y / 2,4125")
    home.record("2", 4125)
    import_outcomes(copy, export)
    copy.correct("2", 412.5, reason="typo")
    home.merge(copy.path)
    import_outcomes(home, export, correct="again")
    assert home.subject("2").outcome == 412.5


def test_merge_reports_different_baselines(create_trial, tmp_path):
    home = create_trial(baseline="before")
    with Experiment.open(shutil.copy(home.path, tmp_path / "field.tsna")) as copy:
        for subject, local_baseline, remote_baseline in [("x", None, 7), ("y", 1, 100), ("z", 2, 2)]:
            home.allocate(subject, baseline=local_baseline)
            copy.allocate(subject, baseline=remote_baseline)
    assert [conflict.subject for conflict in home.merge(copy.path).conflicts] == ["x", "y"]


def test_merge_after_finish_stores_outcome_of_member_listed_in_copy(create_trial, tmp_path):
    home = create_trial(clustered=True, method="balanced")
    home.allocate("village", members=["a"])
    with Experiment.open(shutil.copy(home.path, tmp_path / "field.tsna")) as copy:
        copy.allocate("village", members=["a", "b", "c"])
        copy.record("village", 5, member="b")
    home.finish(reason="end of season")
    assert home.merge(copy.path).conflicts == []
    assert [observation.state for observation in home.observations("village")] == ["missing", "observed", "missing"]
    assert home.verify()


def test_repeated_merge_does_not_undo_readmission(forked_trials):
    home, copy = forked_trials
    home.exclude("x", reason="too young")
    copy.exclude("x", reason="too young")
    copy.readmit("x", reason="wrong birth date")
    for _ in range(2):
        home.merge(copy.path)
        assert home.status().excluded == 0
