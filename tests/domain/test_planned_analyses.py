"""Planned interim analyses: when they are due, what they log, and what they cost the final inference."""

import random

import pytest
from pytest import approx
from scipy import stats

from tests.monitored_trials import MONITORED, advance_trial, draw_value, read_closed_analyses
from tsna_sdk import Design, Experiment, HomeOnly, InterimAnalysisRun, InvalidDesign, Outcome, WrongStage, planning
from tsna_sdk.domain import planned_analyses
from tsna_sdk.model.design_syntax import parse_interim_looks

# From rpact, for looks at half and at three quarters.
BOUNDARY_AT_HALF, FINAL_AFTER_ONE, FINAL_AFTER_TWO = 2.96259, 1.9686, 2.01406


@pytest.fixture
def trial(create_trial):
    return create_trial(**MONITORED, seed=2)


@pytest.fixture
def analyzed_trial(trial):
    """A trial whose first analysis was run on schedule."""
    advance_trial(trial, 40)
    trial.run_interim_analysis()
    return trial


def get_final_boundary(trial):
    return trial.status().recommendation.model.critical_z[0]


# The design


@pytest.mark.parametrize("looks", [[0], [1], [50], [0.5, 0.5], [0.99], "half", [n / 20 for n in range(1, 13)]])
def test_design_rejects_invalid_looks(looks):
    with pytest.raises(InvalidDesign, match="interim_looks"):
        Design(budget=100, interim_looks=looks)


@pytest.mark.parametrize("fields", [{"early_stop": True}, {"treatment": ["a", "b"], "drop_arms": True}])
def test_design_rejects_automatic_rule_beside_looks(fields):
    with pytest.raises(InvalidDesign, match="interim_looks excludes"):
        Design(budget=100, interim_looks=[0.5], **fields)


def test_design_sorts_looks_and_drops_final_one():
    assert Design(budget=100, interim_looks=[0.75, 1, 0.5]).interim_looks == (0.5, 0.75)


def test_looks_turn_off_default_drops():
    assert not Design(budget=100, treatment=["a", "b"], interim_looks=0.5).drops


@pytest.mark.parametrize("text", ["0.5,0.75", "0.5, 0.75", "0,5 0,75", "0,5;0,75", "50%, 75 %", ".5,.75"])
def test_parse_interim_looks(text):
    assert parse_interim_looks([text]) == [0.5, 0.75]


@pytest.mark.parametrize("line", ["interim_looks = [0.5, 0.75]", 'interim-looks = "50%, 75%"'])
def test_design_file_declares_looks(tmp_path, line):
    (tmp_path / "design.toml").write_text(f"budget = 100\n{line}", "utf-8")
    assert Design.from_toml(tmp_path / "design.toml").interim_looks == (0.5, 0.75)


def test_simulated_power_uses_final_boundary():
    design = Design(budget=800, method="balanced", interim_looks=[0.5, 0.75, 0.9])
    result = planning.simulate(design, planning.Normal(0.15, 1), planning.Normal(0, 1), replications=40_000, seed=1)
    assert result.power == approx(stats.norm.sf(2.0753 - 0.15 * 200**0.5), abs=0.01)


# The schedule


@pytest.mark.parametrize(("total", "is_due"), [(39, False), (40, True)])
def test_analysis_is_due_at_its_share(trial, total, is_due):
    advance_trial(trial, total)
    assert trial.status().monitoring.is_due == is_due


def test_analysis_rejects_early_run(trial):
    advance_trial(trial, 39)
    with pytest.raises(WrongStage, match="due at 40 outcomes; 39 are in"):
        trial.run_interim_analysis()


def test_analysis_rejects_second_run(analyzed_trial):
    with pytest.raises(WrongStage, match="2 of 2 is due at 60"):
        analyzed_trial.run_interim_analysis()


def test_analysis_rejects_finished_trial(trial):
    advance_trial(trial, 80)
    with pytest.raises(WrongStage, match="none is left"):
        trial.run_interim_analysis()


def test_analysis_rejects_design_without_looks(create_trial):
    with pytest.raises(WrongStage, match="no interim_looks"):
        create_trial().run_interim_analysis()


def test_early_pending_subject_does_not_delay_analysis(trial):
    _, *others = trial.allocate_roster(range(41))
    trial.record_many({row.subject: draw_value(row.subject, row.arm) for row in others})
    assert trial.run_interim_analysis().size == 40


def test_late_analysis_uses_information_reached(trial):
    advance_trial(trial, 44)
    assert trial.run_interim_analysis().boundary == approx(stats.norm.isf(2 * stats.norm.sf(2.241403 / 0.55**0.5)))


def test_passed_look_is_skipped(trial):
    advance_trial(trial, 64)
    assert (trial.run_interim_analysis().look, trial.status().monitoring.next_number) == (2, None)


def test_new_budget_moves_next_look(analyzed_trial):
    analyzed_trial.set_budget(120, reason="more funding")
    assert analyzed_trial.status().monitoring.next_size == 90


# The result of an analysis


def test_z_has_tail_of_t_statistic(analyzed_trial):
    subjects = list(analyzed_trial.subjects())
    welch = stats.ttest_ind(
        *([row.outcome for row in subjects if row.arm == arm] for arm in ("treatment", "control")), equal_var=False
    )
    (analysis,) = read_closed_analyses(analyzed_trial)
    assert analysis.comparisons["treatment"].z == approx(stats.norm.ppf(stats.t.cdf(welch.statistic, 38)))


@pytest.mark.parametrize(
    ("effect", "goal", "expected"),
    [
        (2, "maximize", "benefit"),
        (2, "minimize", "harm"),
        (0.2, "maximize", "continue"),
        (-0.4, "maximize", "futility"),
    ],
)
def test_conclusion_follows_effect_and_goal(create_trial, effect, goal, expected):
    trial = create_trial(**MONITORED, seed=2, goal=goal)
    advance_trial(trial, 40, effect)
    trial.run_interim_analysis()
    assert read_closed_analyses(trial)[0].conclusions == {"treatment": expected}


def test_futility_allows_for_non_inferiority_margin(create_trial):
    trial = create_trial(**MONITORED, seed=2, margin=-1)
    advance_trial(trial, 40, -0.4)
    trial.run_interim_analysis()
    assert read_closed_analyses(trial)[0].conclusions == {"treatment": "continue"}


def test_crossing_stops_nothing(trial):
    advance_trial(trial, 40, effect=3)
    trial.run_interim_analysis()
    assert trial.status().stage == "adaptive"


def test_listing_has_no_results(analyzed_trial):
    (event,) = (event for event in analyzed_trial.events() if isinstance(event, InterimAnalysisRun))
    assert (event.conclusions, event.arms, event.comparisons) == ({}, {}, {})


def test_analysis_without_estimate_is_logged(trial):
    rows = trial.allocate_roster(range(44))
    trial.mark_many_missing([row.subject for row in rows if row.arm == "control"], reason="flooded")
    advance_trial(trial, 44)
    trial.run_interim_analysis()
    assert read_closed_analyses(trial)[0].conclusions == {"treatment": "no_estimate"}


# The final inference


def test_skipped_looks_cost_nothing(trial):
    advance_trial(trial, 80)
    assert get_final_boundary(trial) == approx(1.959964)


def test_final_boundary_spends_remaining_alpha(analyzed_trial):
    advance_trial(analyzed_trial, 60)
    analyzed_trial.run_interim_analysis()
    advance_trial(analyzed_trial, 80)
    assert get_final_boundary(analyzed_trial) == approx(FINAL_AFTER_TWO, abs=1e-4)


def test_ordinary_attrition_costs_no_alpha(analyzed_trial):
    rows = analyzed_trial.allocate_roster(range(40, 80))
    analyzed_trial.record_many({row.subject: draw_value(row.subject, row.arm) for row in rows[:30]})
    analyzed_trial.finish(reason="the rest are lost")
    assert get_final_boundary(analyzed_trial) == approx(FINAL_AFTER_ONE, abs=1e-4)


def test_stop_at_look_keeps_its_interval(trial):
    advance_trial(trial, 40, effect=2)
    trial.run_interim_analysis()
    trial.close_enrollment(reason="the committee's advice")
    expected = read_closed_analyses(trial)[0].comparisons["treatment"].comparison
    assert trial.status().recommendation.comparisons["treatment"] == expected


def test_giving_up_pending_outcomes_counts_as_stop(trial):
    rows = trial.allocate_roster(range(80))
    trial.record_many({row.subject: draw_value(row.subject, row.arm) for row in rows[:40]})
    trial.run_interim_analysis()
    assert trial.finish(reason="it looks good").model.critical_z[0] == approx(BOUNDARY_AT_HALF, abs=1e-4)


@pytest.mark.parametrize("ending", ["close", "lower"])
def test_shortened_trial_spends_by_its_information(analyzed_trial, ending):
    analyzed_trial.allocate_roster(range(40, 60))
    if ending == "close":
        analyzed_trial.close_enrollment(reason="the committee's advice")
    else:
        analyzed_trial.set_budget(60, reason="the committee's advice")
    advance_trial(analyzed_trial, 60)
    assert get_final_boundary(analyzed_trial) == approx(2.359, abs=1e-3)


def test_closure_before_any_look_costs_nothing(create_trial):
    trial = create_trial(budget=100, method="balanced", interim_looks=[0.4])
    rows = trial.allocate_roster(range(80))
    trial.close_enrollment(reason="slow recruitment")
    trial.record_many({row.subject: draw_value(row.subject, row.arm) for row in rows[:40]})
    trial.run_interim_analysis()
    advance_trial(trial, 80)
    assert get_final_boundary(trial) == approx(FINAL_AFTER_ONE, abs=1e-4)


def test_raised_budget_keeps_spent_alpha(analyzed_trial):
    analyzed_trial.set_budget(120, reason="more funding")
    advance_trial(analyzed_trial, 90)
    analyzed_trial.run_interim_analysis()
    advance_trial(analyzed_trial, 120)
    assert get_final_boundary(analyzed_trial) == approx(2.018203, abs=1e-4)


def test_stop_soon_after_large_increase_has_finite_boundary(analyzed_trial):
    analyzed_trial.set_budget(400, reason="more funding")
    advance_trial(analyzed_trial, 50)
    assert BOUNDARY_AT_HALF < analyzed_trial.finish(reason="it was withdrawn").model.critical_z[0] < 4


def test_unplanned_view_still_widens_interval(analyzed_trial):
    analyzed_trial.estimate()
    assert analyzed_trial.finish(reason="it looks good").model.adjustment == "always_valid"


@pytest.mark.parametrize("seed", range(4))
def test_interval_agrees_with_p_value(create_trial, seed):
    rng = random.Random(seed)
    trial = create_trial(**MONITORED, seed=seed, treatment=["a", "b", "c"], outcome="score")
    advance_trial(trial, rng.randrange(40, 56), effect := rng.uniform(0.6, 1.2))
    trial.run_interim_analysis()
    advance_trial(trial, rng.randrange(56, 81), effect)
    comparisons = trial.finish(reason="the end").comparisons.values()
    assert [item.interval[0] * item.interval[1] > 0 for item in comparisons] == [
        item.p_value < 0.05 for item in comparisons
    ]


# The log


def test_analysis_verifies_in_each_store(trial_location):
    with Experiment.create(trial_location, Design(**MONITORED), seed=1) as trial:
        advance_trial(trial, 40)
        trial.run_interim_analysis()
        advance_trial(trial, 80)
        assert trial.verify()


def test_verify_rejects_wrong_conclusion(trial, monkeypatch):
    advance_trial(trial, 40)
    compute_results = planned_analyses.compute_results
    with monkeypatch.context() as patch:
        forged = {"conclusions": {"treatment": "benefit"}}
        patch.setattr(planned_analyses, "compute_results", lambda *arguments: compute_results(*arguments) | forged)
        trial.run_interim_analysis()
    assert "holds results that the outcomes do not give" in str(trial.verify())


def test_withdrawal_erases_figures_and_keeps_conclusion(analyzed_trial):
    (before,) = read_closed_analyses(analyzed_trial)
    analyzed_trial.withdraw("3", reason="moved away")
    (after,) = read_closed_analyses(analyzed_trial)
    assert (after.arms, after.comparisons, after.conclusions) == ({}, {}, before.conclusions)


@pytest.mark.parametrize("is_retracted", [False, True])
def test_trial_verifies_after_withdrawal(trial, is_retracted):
    advance_trial(trial, 41)
    if is_retracted:
        trial.mark_pending("3", reason="not its own")
    trial.run_interim_analysis()
    trial.withdraw("3", reason="moved away")
    assert trial.verify()


def test_restored_backup_keeps_spent_alpha(analyzed_trial, tmp_path):
    analyzed_trial.backup(tmp_path / "backup.tsna")
    Experiment.restore(tmp_path / "backup.tsna", tmp_path / "restored.tsna")
    with Experiment.open(tmp_path / "restored.tsna") as restored:
        restored.confirm_restore()
        advance_trial(restored, 80)
        assert get_final_boundary(restored) == approx(FINAL_AFTER_ONE, abs=1e-4)


def test_restored_home_recovers_analysis_from_site_file(trial, tmp_path):
    advance_trial(trial, 40)
    trial.backup(tmp_path / "backup.tsna")
    trial.run_interim_analysis()
    trial.issue_site(tmp_path / "north.tsna", "north", slots=10)
    Experiment.restore(tmp_path / "backup.tsna", tmp_path / "restored.tsna")
    with Experiment.open(tmp_path / "restored.tsna") as restored:
        restored.merge(tmp_path / "north.tsna")
        assert read_closed_analyses(restored)[0].comparisons == read_closed_analyses(trial)[0].comparisons


@pytest.fixture
def analyzed_copy(trial, tmp_path):
    """The path of a copy of `trial`, in which the first analysis was run."""
    advance_trial(trial, 40)
    trial.backup(tmp_path / "copy.tsna")
    with Experiment.open(tmp_path / "copy.tsna") as copy:
        copy.run_interim_analysis()
    return tmp_path / "copy.tsna"


@pytest.mark.parametrize("history", ["unchanged", "analyzed", "finished", "withdrawn"])
def test_merged_analysis_spends_alpha_once(trial, analyzed_copy, history):
    if history == "analyzed":
        trial.run_interim_analysis()
    elif history == "finished":
        advance_trial(trial, 80)
    elif history == "withdrawn":
        trial.withdraw("3", reason="moved away")
    trial.merge(analyzed_copy)
    trial.merge(analyzed_copy)
    advance_trial(trial, 80)
    assert (get_final_boundary(trial), bool(trial.verify())) == (approx(FINAL_AFTER_ONE, abs=1e-4), True)


def test_merged_analysis_loses_figures_of_withdrawn_subject(trial, analyzed_copy):
    trial.withdraw("3", reason="moved away")
    trial.merge(analyzed_copy)
    assert read_closed_analyses(trial)[0].comparisons == {}


def test_site_file_has_no_analysis(analyzed_trial, tmp_path):
    analyzed_trial.issue_site(tmp_path / "north.tsna", "north", slots=10)
    with Experiment.open(tmp_path / "north.tsna") as site:
        assert "interim_analysis_run" not in {event.type for event in site.events()}


def test_site_cannot_run_analysis(trial, tmp_path):
    trial.issue_site(tmp_path / "north.tsna", "north", slots=10)
    with Experiment.open(tmp_path / "north.tsna") as site, pytest.raises(HomeOnly):
        site.run_interim_analysis()


# Other designs


def _record_outcome(trial, row):
    design, value = trial.design, draw_value(row.subject, row.arm, effect=0.5)
    if design.clustered:
        for member in "xy":
            trial.record(row.subject, value + (member == "x"), member=member)
    elif design.primary.horizon_days:
        days = round(20 * 2**value)
        trial.record(row.subject, min(days, 30), censored=days >= 30)
    else:
        trial.record(row.subject, value > 0 if design.binary else value)


@pytest.mark.parametrize(
    "fields",
    [
        {"method": "field"},
        {"binary": True},
        {"clustered": True},
        {"outcome": Outcome("relapse", horizon_days=30)},
        {"cost": 5, "funds": 200},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_other_design_spends_remaining_alpha_and_verifies(create_trial, fields):
    trial = create_trial(**{"budget": 40, "method": "balanced", "interim_looks": [0.5]} | fields)
    for _ in range(40):
        _record_outcome(trial, trial.allocate(members=["x", "y"] * trial.design.clustered))
        if trial.status().monitoring.is_due:
            trial.run_interim_analysis()
    assert (get_final_boundary(trial), bool(trial.verify())) == (approx(FINAL_AFTER_ONE, abs=1e-4), True)


def test_analysis_includes_time_of_subject_still_followed(create_trial):
    trial = create_trial(budget=40, method="balanced", interim_looks=[0.5], outcome=Outcome("relapse", horizon_days=30))
    rows = trial.allocate_roster(range(24))
    for row in rows[:20]:
        _record_outcome(trial, row)
    for row in rows[20:]:
        trial.record(row.subject, 12, censored=True)
    trial.run_interim_analysis()
    assert sum(arm.analyzed for arm in read_closed_analyses(trial)[0].arms.values()) == 24
