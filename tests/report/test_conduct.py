"""What the protocol and the report say of a trial's conduct."""

import re

import pytest

from tests.helpers import enroll
from tests.report.helpers import get_section, list_absent, render_report
from tsna_sdk.report import protocol

BLOCK_SIZES = r"blocks of \d|stratum of under \d"


@pytest.mark.parametrize("name", ["three arms in strata", "two arms"])
def test_protocol_omits_block_sizes(get_trial, name):
    assert not re.search(BLOCK_SIZES, protocol(get_trial(name)))


def test_unfinished_report_omits_block_sizes(create_trial, tmp_path):
    assert not re.search(BLOCK_SIZES, render_report(create_trial(strata=["a", "b"]), tmp_path, interim=True))


def test_final_report_gives_block_sizes(get_trial, tmp_path):
    assert re.search(BLOCK_SIZES, render_report(get_trial("two arms"), tmp_path))


def test_attrition_is_not_a_deviation(get_trial, tmp_path):
    page = render_report(get_trial("take-up with attrition"), tmp_path)
    assert "The log records none" in get_section(page, "Corrections and deviations")


def test_attrition_counts_erased_subjects(get_trial, tmp_path):
    page = render_report(get_trial("take-up with attrition"), tmp_path)
    assert "with their data erased: 1" in get_section(page, "Attrition")


def test_finishing_early_is_a_deviation(get_trial, tmp_path):
    page = render_report(get_trial("one subject after the pilot"), tmp_path)
    assert "before its planned sample size" in get_section(page, "Corrections and deviations")


@pytest.mark.parametrize(
    ("heading", "text"),
    [
        ("Flow", "10 allocated elsewhere"),
        ("Corrections", "Arms given elsewhere"),
        ("Methods", "public lottery (20)"),
        ("CONSORT checklist", "Describe both for the arms that were given elsewhere"),
    ],
)
def test_report_shows_recorded_arms(get_trial, tmp_path, heading, text):
    assert text in get_section(render_report(get_trial("recorded arms"), tmp_path), heading)


def test_methods_claim_no_drawn_pilot_when_recorded_arms_fill_it(create_trial, tmp_path):
    trial = create_trial()
    trial.record_allocations({index: trial.design.arms[index % 2] for index in range(20)}, reason="a lottery")
    methods = get_section(render_report(trial, tmp_path), "Methods")
    assert "If those given elsewhere do not fill the planned pilot" in methods
    assert "form the pilot" not in methods


def test_documents_say_whether_amendment_came_before_a_view(create_trial, tmp_path):
    trial = create_trial()
    trial.amend_design(add_outcomes=["income"], reason="a second survey")
    enroll(trial, 12)
    trial.estimate()
    trial.amend_design(add_outcomes=["debt"], reason="a third survey")
    parts = ["before any view of the results, adding the outcome income", "could be seen, adding the outcome debt"]
    assert [list_absent(parts, text) for text in (protocol(trial), render_report(trial, tmp_path))] == [[], []]


def test_protocol_calls_subgroup_exploratory_if_added_after_a_view(create_trial):
    enroll(trial := create_trial(baseline="age"), 12)
    trial.estimate()
    trial.amend_design(add_subgroups=["age"], reason="a referee asked")
    assert "Effects by age are exploratory" in protocol(trial)


def test_report_counts_late_baselines(create_trial, tmp_path):
    trial = create_trial(baseline="age")
    trial.allocate_roster(["p1", "p2", "p3"])
    trial.record_baselines({"p1": 30, "p2": 40}, reason="slow data entry")
    assert "Baselines of 2 subjects were entered after allocation" in render_report(trial, tmp_path)


def test_report_states_costs_and_funds(create_trial, tmp_path):
    trial = create_trial(100, method="balanced", cost=5, funds=200)
    enroll(trial, 10)
    trial.set_funds(300, reason="a second grant")
    parts = ["5 for each subject", "Spent 50 of 300", "The funds were changed from 200 to 300"]
    assert list_absent(parts, render_report(trial, tmp_path)) == []


def test_tables_use_labels_and_units(get_trial, tmp_path):
    page = render_report(get_trial("factorial with composites and subgroups"), tmp_path)
    assert "Income (USD)" in get_section(page, "Main effects and interactions")


@pytest.mark.parametrize(("reason", "is_quoted"), [("Stata, in March 2026", True), ("Stata, seed 2026", False)])
def test_reason_may_have_month_and_year_but_no_other_number(create_trial, tmp_path, reason, is_quoted):
    trial = create_trial()
    trial.record_allocations({"a": "treatment", "b": "control"}, reason=reason)
    assert (reason in render_report(trial, tmp_path)) == is_quoted


def test_flow_gives_size_that_funds_were_planned_for(create_trial, tmp_path):
    trial = create_trial(budget=None, cost=10, funds=400)
    trial.allocate("a")
    assert "under funds that were planned to pay for about 40" in get_section(render_report(trial, tmp_path), "Flow")
