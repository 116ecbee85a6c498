"""The estimates for a time to event, against R's survival package and scipy."""

import json

import numpy as np
import pytest
from scipy import stats

from tests.benchmarks.survival import CASES, measure_coverage
from tests.helpers import DATA
from tests.report.test_script import rscript, run_scripts, write_trial_scripts  # noqa: F401
from tests.time_to_event.helpers import DAYS, record_times
from tsna_sdk import Candidate, Censored, InvalidInput, Outcome
from tsna_sdk.report.figures import build_plots
from tsna_sdk.report.plotting import encode_plot
from tsna_sdk.stats.survival import KaplanMeier, compare_hazards
from tsna_sdk.tables import analyze_table

VETERAN = DATA / "veteran.csv"
VETERAN_OPTIONS = {"arm": "arm", "control": "standard", "outcome": "days", "event": {"days": "died"}}


@pytest.fixture(scope="module")
def veteran():
    return analyze_table(VETERAN, **VETERAN_OPTIONS, horizon_days=365)


@pytest.mark.parametrize(("arm", "mean", "error"), [("standard", 118.97154, 13.020378), ("test", 112.40413, 14.874766)])
def test_veteran_restricted_mean(veteran, arm, mean, error):
    assert veteran.recommendation.means[arm] == pytest.approx(mean, abs=5e-6)
    assert veteran.outcomes[0].survival.curves[arm].standard_error == pytest.approx(error, abs=5e-7)


def test_veteran_effect(veteran):
    assert veteran.recommendation.effect == pytest.approx(112.40413 - 118.97154, abs=1e-5)
    assert veteran.recommendation.standard_error == pytest.approx(np.hypot(13.020378, 14.874766), rel=0.01)


def test_veteran_hazards(veteran):
    survival = veteran.outcomes[0].survival
    ratio = survival.hazard_ratios["test"]
    assert (ratio.effect, *ratio.interval) == pytest.approx((1.017901, 0.714376, 1.450389), abs=5e-7)
    assert survival.log_rank_p_values["test"] == pytest.approx(0.927727, abs=5e-7)


def test_veteran_medians(veteran):
    assert [curve.median_days for curve in veteran.outcomes[0].survival.curves.values()] == [52.5, 103]


def test_analyze_command_takes_event_and_horizon(run_cli):
    options = "--arm arm --control standard --outcome days --event days=died --horizon-days 365 --json"
    survival = json.loads(run_cli("analyze", VETERAN, *options.split())[1])["outcomes"][0]["survival"]
    assert survival["curves"]["standard"]["at_risk"][0] == 69


def test_plain_outcome_has_no_survival_field():
    analysis = analyze_table(VETERAN, arm="arm", control="standard", outcome="karnofsky", accept=[99])
    assert "survival" not in analysis.model_dump_json()


def test_event_requires_horizon():
    with pytest.raises(InvalidInput, match="needs the day up to which"):
        analyze_table(VETERAN, **VETERAN_OPTIONS)


@pytest.mark.parametrize("seed", range(3))
def test_curve_and_log_rank_equal_scipy(seed):
    rng = np.random.default_rng(seed)
    times, has_event, is_treated = 1.0 * rng.integers(0, 15, 60), rng.random(60) < 0.6, rng.random(60) < 0.4
    samples = [stats.CensoredData.right_censored(times[rows], ~has_event[rows]) for rows in (is_treated, ~is_treated)]
    curve, days = KaplanMeier(times[is_treated], has_event[is_treated]), np.arange(16.0)
    assert curve.evaluate_survival(days) == pytest.approx(stats.ecdf(samples[0]).sf.evaluate(days))
    hazards = compare_hazards(times, has_event, is_treated, np.zeros(60, dtype=int))
    assert hazards.log_rank_z == pytest.approx(stats.logrank(*samples).statistic)


def test_uncensored_pseudo_values_are_restricted_times():
    times = np.array([0.0, 3, 3, 8, 20, 40])
    assert KaplanMeier(times, times >= 0).compute_pseudo_values(10) == pytest.approx(times.clip(max=10))


def run_trial(create_trial, values_by_arm, **fields):
    """Finish a trial whose arms each repeat their values."""
    trial = create_trial(budget=12 * len(values_by_arm), method="balanced", outcome=DAYS, **fields)
    values = {arm: iter(arm_values * 12) for arm, arm_values in values_by_arm.items()}
    trial.record_many({row.subject: next(values[row.arm]) for row in trial.allocate_roster(range(trial.design.budget))})
    trial.finish(reason="test")
    return trial


def test_horizon_beyond_follow_up_is_named(create_trial):
    trial = run_trial(create_trial, {"treatment": [10, Censored(50)], "control": [20, Censored(90)]})
    result = trial.analyze().recommendation
    assert result.sentence.startswith("No recommendation: follow-up ends at day 50 in treatment, before the horizon")
    assert result.means == {"treatment": None, "control": pytest.approx(55)}


def test_short_arm_is_left_out_of_choice(create_trial):
    values = {"a": [10, Censored(50)], "b": [80, Censored(90)], "control": [20, 30]}
    analysis = run_trial(create_trial, values, treatment=["a", "b"]).analyze()
    assert analysis.recommendation.arm == "b"
    assert analysis.recommendation.notes[0].startswith("Follow-up ends at day 50 in a,")
    assert not any(analysis.attrition[0].missing.values())


def test_arm_with_no_event_has_no_hazard_ratio(create_trial):
    analysis = run_trial(create_trial, {"treatment": [Censored(90)], "control": [20, 30]}).analyze()
    assert analysis.recommendation.effect == pytest.approx(65)
    assert analysis.outcomes[0].survival.hazard_ratios == {}


def test_trial_with_no_times_is_analyzed(trial):
    assert trial.analyze().outcomes[0].survival.curves == {}


def test_early_stop_is_verified(create_trial):
    trial = create_trial(budget=400, outcome=DAYS, early_stop=True)
    for wave in range(2):
        if not trial.status().stopped_early:
            record_times(trial, [row for row in trial.allocate_roster(range(400), count=150) if not row.repeat], wave)
    assert trial.status().stopped_early
    assert trial.verify().ok


def test_giving_up_after_view_widens_interval(create_trial):
    trial = create_trial(outcome=DAYS)
    trial.record_many({row.subject: int(row.subject) or Censored(9) for row in trial.allocate_roster(range(34))})
    trial.record_many({row.subject: Censored(20) for row in trial.allocate_roster(range(34, 40))})
    trial.estimate()
    assert trial.finish(reason="test").model.adjustment == "always_valid"
    assert trial.verify().ok


def test_status_has_no_moments_of_stored_times(create_trial):
    trial = create_trial(outcome=DAYS)
    record_times(trial, trial.allocate_roster(range(40)))
    assert [arm.sd for arm in trial.status().arms.values()] == [None, None]


def test_figure_has_numbers_at_risk(create_trial):
    trial = create_trial(outcome=DAYS)
    record_times(trial, trial.allocate_roster(range(40)))
    assert b"Number at risk" in encode_plot(build_plots(trial.analyze())["survival"], ["svg"])["svg"]


R_SCENARIOS = {
    "plain": {},
    "strata, covariate and three arms": {"strata": ["n", "s"], "baseline": "age", "treatment": ["a", "b"]},
    "clusters": {"clustered": True, "strata": ["n", "s"]},
    "secondary": {"outcome": [DAYS, Outcome("relapse", horizon_days=60)]},
}


@pytest.mark.slow
def test_r_reproduces_effects_and_hazards(rscript, create_trial, tmp_path, subtests):  # noqa: F811
    directories = []
    for index, fields in enumerate(R_SCENARIOS.values()):
        trial = create_trial(budget=90, method="balanced", **{"outcome": DAYS} | fields)
        design = trial.design
        roster = [
            Candidate(str(number), design.strata[number % 2] if design.strata else None, design.baseline and number % 7)
            for number in range(90)
        ]
        allocations = trial.allocate_roster(roster)
        for outcome in design.other_outcomes:
            record_times(trial, allocations[10:], seed=1, outcome=outcome.name)
        record_times(trial, allocations[3:])
        directories.append(write_trial_scripts(trial, tmp_path / str(index)))
    for name, output in zip(R_SCENARIOS, run_scripts(rscript, directories), strict=True):
        with subtests.test(name):
            assert output.endswith("agrees with estimates.csv.\n"), output
            assert "log-rank p: reported" in output


@pytest.mark.slow
def test_coverage_with_censoring():
    coverage, _ = measure_coverage(CASES["40 clusters, 2 strata and 3 covariates"], 400)
    assert coverage > 0.925


def test_planned_interim_analysis_uses_times_in_follow_up(create_trial):
    trial = create_trial(budget=80, outcome=DAYS, interim_looks=[0.5])
    record_times(trial, trial.allocate_roster(range(40)))
    trial.record_many({row.subject: Censored(10) for row in trial.allocate_roster(range(40, 60))})
    trial.run_interim_analysis()
    assert sum(trial.estimate().counts.values()) == 60
    assert trial.verify().ok
