"""The statistics in the tables' CSV files, against closed forms and scipy, and its timeline and checklist."""

import re

import numpy as np
import pytest
from scipy import stats

from tests.helpers import enroll
from tests.report.helpers import get_section, list_absent, read_rows, render_page
from tests.report.trials import BALANCED
from tests.studies import THREE_ARMS, build_pupils, compute_score, run_to_finish
from tsna_sdk.report import write_package


def read_table(trial, directory, name):
    """Return one of the replication package's tables, which hold the report's figures unrounded."""
    return read_rows(write_package(trial, directory / name) / f"tables/{name}.csv")


def get_interval(row, prefix=""):
    return float(row[f"{prefix}low"]), float(row[f"{prefix}high"])


def split_outcomes(trial, stratum=None):
    """Return each arm's outcomes, in one stratum or in all."""
    subjects = [subject for subject in trial.subjects() if stratum in (None, subject.stratum)]
    return [np.array([subject.outcome for subject in subjects if subject.arm == arm]) for arm in trial.design.arms]


def test_risk_ratio_is_close_to_katz_in_large_sample(get_trial, tmp_path):
    trial = get_trial("large binary")
    treated, control = split_outcomes(trial)
    katz = stats.contingency.relative_risk(int(treated.sum()), treated.size, int(control.sum()), control.size)
    (row,) = read_table(trial, tmp_path, "effects")
    assert float(row["risk_ratio"]) == pytest.approx(katz.relative_risk)
    assert get_interval(row, "risk_ratio_") == pytest.approx(tuple(katz.confidence_interval()), rel=2e-3)


def test_arm_without_events_has_no_risk_ratio(create_trial, tmp_path):
    trial = create_trial(60, **THREE_ARMS, binary=True)
    run_to_finish(trial, build_pupils(60), value=lambda subject, arm: arm != "b" and int(subject[1:]) % 2)
    assert [row["treatment"] for row in read_table(trial, tmp_path, "effects") if row["risk_ratio"]] == ["a"]


@pytest.fixture
def stratified_trial(create_trial):
    return run_to_finish(create_trial(900, **BALANCED, strata=["s0", "s1", "s2"]), build_pupils(900, 3))


def test_subgroup_standard_errors_match_welch(stratified_trial, tmp_path):
    rows = read_table(stratified_trial, tmp_path, "subgroups")
    expected = [np.hypot(*map(stats.sem, split_outcomes(stratified_trial, name))) for name in ("s0", "s1", "s2")]
    assert [float(row["standard_error"]) for row in rows] == pytest.approx(expected)


def test_unadjusted_interval_is_close_to_welch(stratified_trial, tmp_path):
    welch = stats.ttest_ind(*split_outcomes(stratified_trial), equal_var=False)
    row = read_table(stratified_trial, tmp_path, "sensitivity")[1]
    assert get_interval(row) == pytest.approx(tuple(welch.confidence_interval()), abs=0.002)


def test_lee_bounds_enclose_primary_effect(get_trial, tmp_path):
    trial = get_trial("take-up with attrition")
    primary, *_, bounds = read_table(trial, tmp_path, "sensitivity")
    assert float(primary["effect"]) == trial.estimate().effect
    assert float(bounds["lower_bound"]) <= trial.estimate().effect <= float(bounds["upper_bound"])


@pytest.fixture
def amended_page(create_trial, tmp_path):
    """The report of a trial with a changed sample size, amendments and a dropped arm."""
    trial = create_trial(400, **THREE_ARMS)
    enroll(trial, 3, None)
    trial.set_budget(500, reason="more money")
    trial.describe(eligibility="Aged <9")
    trial.amend(1, id="p900", reason="x")
    trial.void(2, reason="x")
    trial.mark_missing(3, reason="x")
    trial.record("p900", 1)
    run_to_finish(
        trial, build_pupils(600), count=100, value=lambda subject, arm: compute_score(subject, arm, {"b": -9})
    )
    return render_page(trial, tmp_path)


def test_timeline_lists_events_in_order(amended_page):
    events = ["was locked", "first subject", "from 400 to 500", "pilot closed. Shares", "dropped b", "trial finished"]
    assert re.search("(?s)" + ".*".join(events), get_section(amended_page, "Timeline"))


def test_report_shows_amendments_and_description(amended_page):
    assert list_absent(["ids amended: 1", "Lee bounds", "Aged &lt;9"], amended_page) == []


def test_checklist_has_only_items_that_apply(amended_page):
    items = ["Describe the setting", "Multi-arm", "State the eligibility criteria", ">Cluster<"]
    assert list_absent(items, amended_page) == ["State the eligibility criteria", ">Cluster<"]
