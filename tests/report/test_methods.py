"""The methods text and the flow diagram follow what was fitted, and the protocol what the design can use."""

import re

import pytest

from tests.report.helpers import get_section, list_absent, list_cells, render_report
from tests.report.trials import SCENARIOS
from tsna_sdk import Outcome
from tsna_sdk.model.formatting import format_estimate, format_interval, format_labeled_p_value, format_p_value
from tsna_sdk.report import protocol


def list_expected_terms(trial):
    """Return, for each statistical term, whether any result that the report shows used it."""
    design, result = trial.design, trial.estimate()
    results = [result, *(other for name, other in trial.estimate_others().items() if name != design.take_up)]
    models = [item.model for item in results]
    comparisons = [comparison for item in results for comparison in item.comparisons.values()]
    has_intervals = any(comparison.interval for comparison in comparisons)
    return {
        "has a fixed effect": any(model.blocks for model in models),
        "block (period": any("period" in model.blocks for model in models),
        "site) has": any(model.blocks[-1:] == ("site",) for model in models),
        "stratum) has": any("stratum" in model.blocks for model in models),
        "allocation probability": any("probability" in model.blocks for model in models),
        "no fixed effects": any(model.strata_omitted_for for model in models),
        "allow no comparison": any(model.uncompared_count for model in models),
        "Lin 2013": any(model.slopes == "separate" for model in models),
        "ANCOVA": any(model.slopes == "common" for model in models),
        "replaced by the mean": any(model.imputed_covariates for model in models),
        "missing indicator is added": any(model.missing_indicators for model in models),
        "did not support": any(model.omitted_covariates for model in models),
        "HC2": has_intervals and not design.clustered,
        "cluster-robust": result.model.clustered_by == "cluster",
        "clustered by stratum": result.model.clustered_by == "stratum",
        "its own cluster": any(model.has_small_blocks for model in models),
        "Agresti": any(model.agresti_caffo for model in models),
        "Dunnett": result.model.adjustment == "dunnett",
        "the interim analyses": result.model.adjustment == "sequential",
        "unplanned": result.model.adjustment == "always_valid",
        "dropped": any(arm.dropped for arm in trial.status().arms.values()),
        "Holm": any(comparison.adjusted_p_value is not None for comparison in comparisons),
        "Fieller": any(outcome.binary and outcome.name != design.take_up for outcome in design.outcomes),
        "Anderson-Rubin": bool(design.take_up),
        "Lee bounds": any(item.bounds for item in results),
        "winsorized": any(outcome.cap for outcome in design.outcomes),
        "factorial": bool(design.factors),
        "z-scores": any(outcome.aggregate == "index" for outcome in design.outcomes),
        "within the subgroups": bool(design.subgroups),
        "Hansen": bool(design.baselines),
        "Randomization p-values": False,
    }


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in SCENARIOS if name != "no effect"])
def test_methods_mention_exactly_what_was_fitted(get_trial, tmp_path, name):
    trial = get_trial(name)
    text = re.search(r"<b>Analysis\.</b>.*", render_report(trial, tmp_path))[0]
    expected = list_expected_terms(trial)
    assert {term: term in text for term in expected} == expected


def test_methods_say_when_no_effect_was_estimated(get_trial, tmp_path):
    assert "<b>Analysis.</b> No effect could be estimated.</p>" in render_report(get_trial("no effect"), tmp_path)


def test_methods_name_the_outcomes_that_a_rule_applies_to(get_trial, tmp_path):
    assert "For passed, where an arm has under 30" in render_report(get_trial("site and drop"), tmp_path)


@pytest.mark.parametrize("name", ["take-up with attrition", "clusters in strata", "site and drop"])
def test_flow_shows_analyzed_counts(get_trial, tmp_path, name):
    result = get_trial(name).estimate()
    counts = re.findall(r"<b>Analyzed</b> n = (\d+)", render_report(get_trial(name), tmp_path))
    assert list(map(int, counts)) == list((result.cluster_counts or result.counts).values())


@pytest.mark.parametrize("name", ["uncompared subjects", "two arms"])
def test_flow_shows_uncompared_counts(get_trial, tmp_path, name):
    counts = re.findall(r"(\d+) not compared", get_section(render_report(get_trial(name), tmp_path), "Flow"))
    assert sum(map(int, counts)) == get_trial(name).estimate().model.uncompared_count


@pytest.mark.parametrize("name", ["periods", "site and drop", "early stop", "paired clusters"])
def test_headline_has_estimate_error_interval_p_value_and_counts(get_trial, tmp_path, name):
    result = get_trial(name).estimate()
    section = get_section(render_report(get_trial(name), tmp_path), "Recommendation")
    expected_parts = [
        f"<b>{format_estimate(result.effect, result.precision)}</b>",
        f"standard error {format_estimate(result.standard_error, result.precision)}",
        format_interval(result.interval, result.precision),
        format_labeled_p_value(result.p_value),
        result.counts_text,
    ]
    assert list_absent(expected_parts, section) == []


@pytest.mark.parametrize("heading", ["Treatment effects", "Sensitivity analyses"])
def test_each_section_shows_same_primary_effect(get_trial, tmp_path, heading):
    trial = get_trial("three arms in strata")
    result = trial.estimate()
    effect, interval = (
        format_estimate(result.effect, result.precision),
        format_interval(result.interval, result.precision),
    )
    cells = list_cells(get_section(render_report(trial, tmp_path), heading))
    assert re.search(rf"\|{effect}\|([^|]*\|)?{interval}\|", cells)


@pytest.mark.parametrize("heading", ["Effects by subgroup", "Attrition", "Baseline balance", "Results by"])
def test_section_that_would_say_nothing_is_omitted(get_trial, tmp_path, heading):
    assert f"<h2>{heading}" not in render_report(get_trial("pairs"), tmp_path)


def test_holm_p_value_has_its_own_column(get_trial, tmp_path):
    trial = get_trial("site and drop")
    comparison = trial.estimate_others()["weight"].comparisons["a"]
    cells = list_cells(get_section(render_report(trial, tmp_path), "Treatment effects"))
    p_values = f"{format_p_value(comparison.p_value)}|{format_p_value(comparison.adjusted_p_value)}"
    assert list_absent(["|p|Holm p|", p_values], cells) == []


def test_lee_bounds_have_interval(get_trial, tmp_path):
    trial = get_trial("take-up with attrition")
    result = trial.estimate()
    bounds, interval = (format_interval(ends, result.precision) for ends in (result.bounds, result.bounds_interval))
    assert f"Lee bounds||{bounds}|{interval}|" in list_cells(render_report(trial, tmp_path))


def test_unbounded_risk_ratio_interval_is_labeled(create_trial, tmp_path):
    trial = create_trial(40, method="balanced", binary=True)
    allocations = sorted(trial.allocate_roster(range(40)), key=lambda allocation: allocation.arm)
    trial.record_many({item.subject: index == 0 or index > 30 for index, item in enumerate(allocations)})
    assert "(unbounded interval)" in render_report(trial, tmp_path)


def test_unbounded_take_up_interval_is_labeled(create_trial, tmp_path):
    trial = create_trial(40, method="balanced", take_up="took")
    allocations = sorted(trial.allocate_roster(range(40)), key=lambda allocation: allocation.arm)
    trial.record_many({item.subject: index % 7 for index, item in enumerate(allocations)})
    trial.record_many({item.subject: index in (0, 38, 39) for index, item in enumerate(allocations)}, outcome="took")
    assert "|unbounded|" in list_cells(get_section(render_report(trial, tmp_path), "Effects of take-up"))


def test_unfinished_report_states_planned_analysis(create_trial, tmp_path):
    assert re.findall(r"<b>([\w ]*nalysis)\.</b>", render_report(create_trial(), tmp_path)) == ["Planned analysis"]


PLANNED_TERMS = {
    "Lin 2013": {"baseline": "x"},
    "cluster-robust": {"clustered": True},
    "clustered by stratum": {"clustered": True, "strata": ["north", "south"]},
    "heterogeneity": {"strata": ["north", "south"]},
    "Dunnett": {"treatment": ["a", "b"]},
    "After an arm is dropped": {"treatment": ["a", "b"], "method": "field"},
    "median-unbiased": {"early_stop": True},
    "Agresti": {"binary": True},
    "Fieller": {"outcome": ["y", Outcome("passed", binary=True)]},
    "Holm": {"outcome": ["y", "weight", "height"]},
    "Anderson-Rubin": {"take_up": "took"},
    "winsorized": {"cap": True},
    "main effect": {"factors": {"seed": ["local", "hybrid"], "credit": ["no", "yes"]}},
    "terciles": {"baseline": "x", "subgroups": ["x"]},
    "z-scores": {"outcome": ["y", "z", Outcome("both", components=["y", "z"], aggregate="index")]},
    "biased coin": {"baseline": "x", "allocation": "minimization"},
    "Mahalanobis": {"baseline": ["x", "z"]},
    "square roots": {"cost": {"treatment": 4, "control": 1}},
    "costliest": {"cost": 2, "funds": 900},
    "Maize yield: kg_maize, in kg": {"outcome": Outcome("kg_maize", label="Maize yield", unit="kg")},
}


@pytest.mark.parametrize("term", PLANNED_TERMS)
def test_protocol_states_rule_that_design_can_use(create_trial, term):
    assert term in protocol(create_trial(400, **{"method": "balanced"} | PLANNED_TERMS[term]))


def test_protocol_omits_rules_that_design_cannot_use(create_trial):
    text = protocol(create_trial(400, method="balanced"))
    assert [term for term in PLANNED_TERMS if term in text] == []
