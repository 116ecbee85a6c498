"""The `Analysis` of a trial: its families, composites, member covariates, balance, attrition and conversions."""

import json
import shutil

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from tests.analysis.samples import Sample, analyze_fully, build_sample
from tests.helpers import DATA, enroll
from tsna_sdk import Candidate, ComparisonViewed, Covariate, Design, Experiment, InvalidInput, Outcome, tables
from tsna_sdk.analysis.provenance import get_provenance

NOISE = np.random.RandomState(1).normal(size=(6, 120))
ARM = np.arange(120) % 2


def analyze_outcomes(outcomes, **columns):
    values = {name: NOISE[index] + 0.4 * ARM for index, name in enumerate("pqrst")}
    return analyze_fully(Sample(ARM, values, **columns), outcome=outcomes)


def test_recommendation_equals_issued_one(create_trial):
    trial = create_trial()
    enroll(trial, 40)
    assert trial.analyze().recommendation == trial.status().recommendation


def test_provenance_is_readable_after_trial_is_closed(create_trial):
    trial = create_trial()
    enroll(trial, 40)
    provenance = get_provenance(trial.analyze())
    trial.close()
    assert provenance.data.read_observations(trial.design.primary).row.tolist() == list(range(40))
    assert provenance.fits[0].regression.rows.tolist() == list(range(40))


def test_analysis_before_finish_logs_view(create_trial):
    trial = create_trial()
    enroll(trial, 10)
    assert not trial.analyze().is_final
    assert isinstance(list(trial.events())[-1], ComparisonViewed)


def test_recorded_allocations_are_not_verified(create_trial):
    trial = create_trial(method="balanced")
    trial.record_allocations({index: trial.design.arms[index % 2] for index in range(10)}, reason="a public lottery")
    trial.allocate_roster(range(10, 40))
    trial.record_many(dict(enumerate(NOISE[0, :40])))
    analysis = trial.analyze(permutations=19)
    assert not analysis.is_randomization_verified
    assert "not verified the randomization of 10 allocations" in analysis.notes[0]
    assert analysis.estimates[0].randomization_p_value


def test_json_has_documented_fields_of_estimates():
    estimate = json.loads(analyze_outcomes(["p"]).model_dump_json())["estimates"][0]
    fields = "outcome contrast subgroup effect standard_error degrees_of_freedom interval p_value adjusted_p_value"
    assert estimate.keys() >= {*fields.split(), "randomization_p_value"}


def test_frame_has_row_for_each_estimate():
    analysis = analyze_outcomes(["p", "q"])
    rows = analysis.to_frame("polars")["outcome", "subgroup", "low", "high"].rows()
    assert rows == [(estimate.outcome, None, *estimate.interval) for estimate in analysis.estimates]


def test_frame_rejects_unknown_backend():
    with pytest.raises(InvalidInput, match="backend must be pandas or polars"):
        analyze_outcomes(["p"]).to_frame("arrow")


@pytest.mark.parametrize(
    ("outcomes", "families"),
    [
        (list("pqrs"), ["qrs"]),
        (["p", Outcome("q", family="health"), Outcome("r", family="Health"), "s", "t"], ["qr", "st"]),
        ([Outcome("p", family="health"), Outcome("q", family="health"), "r"], ["pq"]),
    ],
    ids=["default", "named", "with the primary outcome"],
)
def test_p_values_are_adjusted_within_families(outcomes, families):
    estimates = {estimate.outcome: estimate for estimate in analyze_outcomes(outcomes).estimates}
    expected = dict.fromkeys(estimates)
    for family in families:
        ordered = sorted(family, key=lambda name: estimates[name].p_value)
        scaled = [(len(family) - rank) * estimates[name].p_value for rank, name in enumerate(ordered)]
        expected |= dict(zip(ordered, np.maximum.accumulate(scaled).clip(max=1).tolist(), strict=True))
    assert {name: estimate.adjusted_p_value for name, estimate in estimates.items()} == approx(expected)


def test_factorial_effects_are_adjusted_within_family():
    sample = Sample(np.arange(120) % 4, {name: NOISE[index] for index, name in enumerate("pqr")})
    analysis = analyze_fully(sample, factors={"seed": ["local", "hybrid"], "loan": ["none", "given"]})
    smaller = min(analysis.select_estimates(estimand="interaction")[1:], key=lambda estimate: estimate.p_value)
    assert smaller.adjusted_p_value == approx(min(2 * smaller.p_value, 1))


@pytest.mark.parametrize("name", ["released/1-features", "released/merged", "released-2/amended", "released-2/home"])
def test_released_trial_is_analyzed_with_permutations(name, tmp_path):
    with Experiment.open(shutil.copy(DATA / f"{name}.tsna", tmp_path)) as trial:
        analysis = trial.analyze(permutations=19)
        assert analysis.recommendation == trial.estimate()


def test_estimate_of_secondary_outcome_equals_that_in_analysis(create_trial):
    trial = create_trial(method="balanced", outcome=["p", Outcome("q", family="f"), Outcome("r", family="f"), "s"])
    trial.allocate_roster(range(40))
    for name, values in zip("pqrs", NOISE[:, :40], strict=False):
        trial.record_many(dict(enumerate(values)), outcome=name)
    assert trial.estimate("q").comparisons["treatment"].adjusted_p_value == approx(
        trial.analyze().estimates[1].adjusted_p_value
    )


def test_own_baseline_comes_first_where_only_one_fits():
    sample = Sample(
        ARM[:16],
        {"p": NOISE[0, :16], "q": NOISE[1, :16]},
        covariates={"x": NOISE[2, :16].tolist(), "z": NOISE[3, :16].tolist()},
    )
    analysis = analyze_fully(sample, outcome=["p", Outcome("q", baseline="z")])
    assert [summary.result.model.covariates for summary in analysis.outcomes] == [("x",), ("z",)]


def test_index_omits_component_that_is_constant_in_control():
    sample = Sample(ARM, {"p": NOISE[0], "q": NOISE[1] * (ARM == 0)})
    analysis = analyze_fully(sample, outcome=["p", "q", Outcome("index", components=["p", "q"], aggregate="index")])
    assert analysis.estimates[2].effect == approx(analysis.estimates[0].effect / NOISE[0, ARM == 1].std(ddof=1))
    assert analysis.notes == ("The index index omits q, for lack of variation in the control.",)


def test_primary_composite_waits_for_all_components(create_trial):
    trial = create_trial(method="balanced", outcome=[Outcome("mean", components=["p", "q"]), "p", "q"])
    trial.allocate_roster(range(40))
    trial.record_many(dict(enumerate(NOISE[0, :40])), outcome="p")
    trial.record_many(dict(enumerate(NOISE[1, :30])), outcome="q")
    assert trial.analyze().estimates[0].count == 30


def test_contrast_between_treatments_is_welch_with_sidak_adjustment():
    first, second, *others = NOISE[:4, :20]
    estimate = analyze_fully(build_sample(first + 1, second, *others)).select_estimates(estimand="between_treatments")[
        0
    ]
    assert estimate.effect / estimate.standard_error == approx(
        stats.ttest_ind(first + 1, second, equal_var=False).statistic
    )
    assert estimate.p_value == approx(1 - (1 - estimate.plain_p_value) ** 3)


def test_joint_balance_test_matches_r_squared_of_arm_on_baselines():
    balance = analyze_outcomes(["p"], covariates={"x": NOISE[4].tolist(), "z": NOISE[5].tolist()}).balance
    residual_squares = np.linalg.lstsq(np.column_stack([np.ones(120), *NOISE[4:]]), ARM)[1][0]
    assert balance.p_value == approx(stats.chi2.sf(119 * (1 - residual_squares / 30), 2))


def test_joint_balance_test_of_category_matches_pearson_chi_squared():
    arm, codes = np.arange(120) % 3, np.digitize(NOISE[5], [-0.5, 0, 0.7])
    balance = analyze_fully(Sample(arm, {"p": NOISE[0]}, covariates={"x": [f"c{code}" for code in codes]})).balance
    pearson = stats.chi2_contingency(stats.contingency.crosstab(arm, codes).count)
    assert (balance.statistic, balance.degrees_of_freedom) == (approx(pearson.statistic * 119 / 120), pearson.dof)


def test_joint_balance_test_ignores_differences_between_strata():
    stratum = np.arange(120) // 60
    arm = 1 * ((np.arange(120) % 4 == 0) ^ (stratum == 1))
    first, second = (
        analyze_fully(
            Sample(arm, {"p": NOISE[0]}, stratum=stratum, covariates={"x": (NOISE[1] + shift).tolist()})
        ).balance
        for shift in (0, 10 * stratum)
    )
    assert second.p_value == approx(first.p_value)


def test_balance_hides_rare_categories():
    balance = analyze_outcomes(["p"], covariates={"x": ["common"] * 118 + ["rare"] * 2}).balance
    assert [row.category for row in balance.rows] == ["common", "(other)"]


def test_attrition_has_difference_and_lee_bounds():
    treated, control = np.arange(100.0), np.where(np.arange(100) < 80, np.arange(100.0), np.nan)
    (attrition,) = analyze_fully(build_sample(treated, control)).attrition
    assert attrition.missing == {"a": 0, "c": 20}
    assert attrition.differences["a"].effect == approx(-0.2)
    assert attrition.bounds["a"] == approx((0, 20), abs=1e-9)


def test_member_baselines_give_same_analysis_as_table(trial_location, write_csv):
    covariates = [Covariate("pre", per_member=True), "size"]
    design = Design(budget=24, method="balanced", clustered=True, baseline=covariates, subgroups=["pre"])
    members = [
        {f"m{row}": {"pre": NOISE[0, row]} for row in range(5 * index, 5 * index + 3 + index % 3)}
        for index in range(24)
    ]
    roster = [Candidate(index, baseline={"size": len(members[index])}, members=members[index]) for index in range(24)]
    outcomes = NOISE[0] + NOISE[1]
    with Experiment.create(trial_location, design, seed=1) as trial:
        arms = {int(row.subject): row.arm for row in trial.allocate_roster(roster)}
        trial.mark_missing(0, reason="moved")
        trial.mark_missing(1, member="m5", reason="moved")
        rows = [(index, int(member[1:])) for index in range(24) for member in members[index]]
        trial.record_many({(index, f"m{row}"): outcomes[row] for index, row in rows if row > 5})
        analysis = trial.analyze()
        assert trial.verify()
    lines = [
        f"{index},{arms[index]},{NOISE[0, row]},{len(members[index])},{outcomes[row] if row > 5 else ''}"
        for index, row in rows
    ]
    path = write_csv(" / ".join(["village,arm,pre,size,outcome", *lines]))
    expected = tables.analyze_table(path, cluster="village", baseline=["pre", "size"], subgroup="pre")
    assert analysis.attrition[0].missing == expected.attrition[0].missing
    for field in ("effect", "standard_error"):
        assert [getattr(item, field) for item in analysis.estimates] == approx(
            [getattr(item, field) for item in expected.estimates]
        )


@pytest.mark.parametrize(
    ("effect", "fields", "has_note"),
    [(5, {}, True), (-5, {}, False), (5, {"margin": 1}, False), (5, {"cost": 3}, False)],
)
def test_result_says_when_choice_costs_more_than_control(create_trial, effect, fields, has_note):
    trial = create_trial(method="balanced", **({"cost": {"treatment": 4, "control": 1}} | fields))
    wave = trial.allocate_roster(range(40))
    trial.record_many({row.subject: NOISE[0, int(row.subject)] + effect * (row.arm == "treatment") for row in wave})
    assert ("a subject costs 4 in treatment, and 1 in control" in str(trial.estimate())) == has_note
