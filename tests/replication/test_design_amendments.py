"""Amendments to the design: their rules, and how other connections, copies and sites learn of them."""

import random
from contextlib import ExitStack, suppress

import pytest

from tests.helpers import enroll
from tsna_sdk import (
    Candidate,
    Covariate,
    Design,
    DesignAmended,
    EnrollmentClosed,
    Experiment,
    HomeOnly,
    InvalidDesign,
    InvalidInput,
    Outcome,
    OutcomeConflict,
    SubjectOut,
    WrongStage,
)


@pytest.fixture
def trial(create_trial):
    trial = create_trial(outcome=["y", Outcome("falls", label="Falls")], baseline="age", method="balanced")
    trial.record(trial.allocate("a", baseline=70).subject, 3, outcome="falls")
    return trial


@pytest.fixture
def open_copy(tmp_path):
    """Return a function that opens a copy of a trial, which can allocate."""
    with ExitStack() as stack:

        def copy(trial):
            trial.backup(tmp_path / "backup.tsna")
            restored = stack.enter_context(Experiment.restore(tmp_path / "backup.tsna", tmp_path / "copy.tsna"))
            restored.confirm_restore()
            return restored

        yield copy


def list_amendments(trial):
    return [event for event in trial.events() if isinstance(event, DesignAmended)]


def test_other_connection_records_added_outcome(trial_location):
    with Experiment.create(trial_location, Design(budget=40)) as first, Experiment.open(trial_location) as second:
        first.amend_design(add_outcomes="income", reason="second survey")
        second.record(first.allocate("a").subject, 5, outcome="income")
        assert first.observations("a")[1].value == 5
        assert first.verify()


def test_reopened_trial_has_amended_design(trial):
    amended = trial.amend_design(add_baselines="sex", add_subgroups="sex", reason="late")
    with Experiment.open(trial.path) as reopened:
        assert reopened.design == amended


def test_resume_accepts_original_design(trial):
    original = trial.design
    trial.amend_design(add_outcomes="income", reason="late")
    with Experiment.create(trial.path, original, resume=True) as resumed:
        assert len(resumed.design.outcomes) == 3


def test_changed_outcome_keeps_its_label(trial):
    design = trial.amend_design(add_outcomes=Outcome("Falls", "minimize"), reason="wrong goal")
    assert design.other_outcomes == (Outcome("falls", "minimize", label="Falls"),)


def test_repeated_amendment_is_logged_once(trial):
    for _ in range(2):
        trial.amend_design(add_outcomes={"name": "falls", "maximum": 9}, reason="typos")
    assert len(list_amendments(trial)) == 1


def test_changed_limit_applies_to_new_values(trial):
    trial.amend_design(add_outcomes={"name": "falls", "maximum": 9}, reason="typos")
    with pytest.raises(InvalidInput, match="maximum"):
        trial.correct("a", 10, outcome="falls", reason="typo")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"add_outcomes": Outcome("y", "minimize")}, "primary outcome"),
        ({"add_outcomes": Outcome("falls", binary=True)}, "stored values 3"),
        ({"add_baselines": Covariate("age", maximum=65)}, "stored values 70"),
        ({"add_baselines": Covariate("age", categories=[70, 71])}, "stored values 70"),
        ({"add_subgroups": "sex"}, "not a baseline"),
    ],
)
def test_invalid_amendment_is_rejected(trial, changes, message):
    with pytest.raises(InvalidDesign, match=message):
        trial.amend_design(**changes, reason="late")


@pytest.mark.parametrize(
    ("action", "expected"),
    [(Experiment.status, False), (Experiment.estimate, True), (lambda trial: trial.finish(reason="over"), True)],
)
def test_amendment_records_earlier_view(trial, action, expected):
    enroll(trial, 8)
    action(trial)
    trial.amend_design(add_subgroups="age", reason="a referee asked")
    assert list_amendments(trial)[0].after_view is expected


@pytest.mark.parametrize(
    "fields",
    [{}, {"baseline": "x"}, {"baseline": "x", "allocation": "minimization"}, {"treatment": ["a", "b", "c"]}],
)
def test_added_baseline_changes_no_draw_or_share(create_trial, fields):
    histories = []
    for is_amended in (False, True):
        trial, rng = create_trial(120, **fields), random.Random(1)
        rows = {str(number): {"x": rng.gauss(), "z": rng.gauss(0, 9)} for number in range(120)}
        if is_amended:
            trial.amend_design(add_baselines="z", reason="late")
        roster = [
            Candidate(subject, baseline={name: values[name] for name in trial.design.baselines})
            for subject, values in rows.items()
        ]
        while wave := [row for row in trial.allocate_roster(roster, count=30) if not row.repeat]:
            trial.record_many({row.subject: sum(rows[row.subject].values()) + 3 * (row.arm == "a") for row in wave})
        assert trial.verify()
        histories.append([(row.subject, row.arm, row.probability) for row in trial.subjects()])
    assert histories[0] == histories[1]


def test_repeated_roster_fills_added_baseline(trial):
    trial.amend_design(add_baselines="sex", reason="late")
    trial.allocate_roster([Candidate("a", baseline={"age": 70, "sex": "f"})])
    assert trial.subject("a").baseline == {"age": 70, "sex": "f"}


# Sites


def test_site_cannot_amend(trial, issue_site):
    with pytest.raises(HomeOnly):
        issue_site(trial, "north", 4).amend_design(add_outcomes="income", reason="late")


def test_reissued_site_records_added_variables(trial, issue_site):
    site = issue_site(trial, "north", 4)
    site.allocate("n", baseline=60)
    trial.amend_design(add_outcomes="income", add_baselines="sex", reason="late")
    trial.merge(site.path)
    site = issue_site(trial, "north", 4)
    site.record("n", 5, outcome="income")
    site.record_baselines({"n": {"sex": "f"}}, reason="late")
    trial.merge(site.path)
    assert trial.subject("n").baseline == {"age": 60, "sex": "f"}
    assert trial.observations("n")[2].value == 5
    assert trial.verify()


def test_site_subject_merges_despite_narrowed_limit(trial, issue_site):
    site = issue_site(trial, "north", 4)
    site.allocate("n", baseline=95)
    trial.amend_design(add_baselines=Covariate("age", maximum=90), reason="typos")
    assert trial.merge(site.path).allocations == 1


def test_site_file_lacks_other_subjects_baselines(trial, issue_site):
    trial.record_baselines({"a": 71}, reason="typo", correct=True)
    assert "baselines_recorded" not in [event.type for event in issue_site(trial, "north", 4).events()]


# Copies


def test_merge_keeps_baselines_that_each_copy_added(create_trial, open_copy):
    trial = create_trial()
    copy = open_copy(trial)
    trial.amend_design(add_baselines="age", reason="late")
    copy.amend_design(add_baselines="height", reason="late")
    copy.allocate("a", baseline=170)
    trial.merge(copy.path)
    assert trial.subject("a").baseline == {"height": 170}


def test_merge_reports_different_declarations(trial, open_copy):
    copy = open_copy(trial)
    trial.amend_design(add_outcomes=Outcome("income", minimum=0), reason="late")
    copy.amend_design(add_outcomes=Outcome("income", "minimize"), reason="late")
    assert "declares income differently" in str(trial.merge(copy.path).conflicts[0])


def test_merge_keeps_additions_if_local_data_reject_a_change(trial, open_copy):
    copy = open_copy(trial)
    copy.amend_design(add_outcomes={"name": "falls", "maximum": 5}, add_baselines="sex", reason="late")
    copy.allocate("b", baseline={"sex": "f"})
    trial.correct("a", 8, outcome="falls", reason="typo")
    assert "stored values 8" in str(trial.merge(copy.path).conflicts[0])
    assert trial.subject("b").baseline == {"sex": "f"}


def test_merge_reports_different_baselines(trial, open_copy):
    copy = open_copy(trial)
    trial.record_baselines({"a": 71}, reason="typo", correct=True)
    copy.record_baselines({"a": 72}, reason="typo", correct=True)
    assert "different values for age of a" in str(trial.merge(copy.path).conflicts[0])


def test_merged_view_makes_later_subgroup_exploratory(trial, open_copy):
    enroll(trial, 8)
    copy = open_copy(trial)
    copy.estimate()
    trial.amend_design(add_subgroups="age", reason="a referee asked")
    trial.merge(copy.path)
    assert trial._service.read(lambda unit: unit.state.exploratory_subgroups) == ("age",)


def write_at_random(rng, trial, cluster):
    member, outcome, value = rng.choice("ab"), rng.choice("uv"), rng.random()
    with suppress(InvalidInput, OutcomeConflict, WrongStage, SubjectOut, EnrollmentClosed):
        match rng.randrange(12):
            case 0:
                trial.amend_design(add_baselines=rng.choice("pq"), add_outcomes=rng.choice("st"), reason="late")
            case 1 | 2:
                key = rng.choice([cluster, (cluster, member)])
                trial.record_baselines({key: {rng.choice("xwpq"): value}}, reason="late", correct=True)
            case 3:
                trial.withdraw(cluster, member=rng.choice([member, member, None]), keep_data=value < 0.5, reason="left")
            case 4:
                trial.mark_missing(cluster, reason="moved")
            case 5:
                trial.allocate(cluster, members={rng.choice("cd"): {"x": 0.5}})
            case 6:
                trial.mark_pending(cluster, member=member, outcome=outcome, reason="wrong")
            case _:
                trial.record(cluster, value, outcome=outcome, member=member)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["blocks", "minimization", "site"])
@pytest.mark.parametrize("seed", range(2))
def test_random_history_verifies(create_trial, open_copy, issue_site, source, seed):
    """Composites, members' baselines, amendments and withdrawals, at home and in a copy or a site's file."""
    rng = random.Random(seed)
    outcomes = [Outcome("y", components=["u", "v"], aggregate=rng.choice(["mean", "index"])), "u", "v"]
    allocation = "blocks" if source == "site" else source
    home = create_trial(12, clustered=True, outcome=outcomes, baseline=["x", "w"], allocation=allocation)
    roster = [Candidate(str(number), members={name: {"x": rng.random()} for name in "ab"}) for number in range(6)]
    if source == "site":
        other = issue_site(home, "north", 6)
        other.allocate_roster(roster)
        home.merge(other.path)
    else:
        home.allocate_roster(roster)
        other = open_copy(home)
    for _ in range(2):
        for _ in range(25):
            with suppress(HomeOnly):
                write_at_random(rng, rng.choice([home, other]), rng.choice(roster).subject)
        home.merge(other.path)
        other = issue_site(home, "north") if source == "site" else other
    home.finish(reason="over")
    assert home.verify()
    assert other.verify()
