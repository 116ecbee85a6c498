"""The analysis of a table that has no ids and no trial file."""

from importlib.resources import files

import numpy as np
import polars as pl
import pytest
from pytest import approx

from tsna_sdk import Covariate, InvalidInput, TableError, tables

NSW_PATH = files("tsna_tui").joinpath("data/nsw_earnings.csv")
ROWS = "1,9 / 1,7 / 1,8 / 0,4 / 0,6 / 0,5"
NOISE = np.random.RandomState(1).normal(size=(3, 48))
FRAME = pl.DataFrame({"arm": [0, 1] * 24, "y": NOISE[0], "z": NOISE[1], "pre": NOISE[2], "code": [1, 2, 7, 9] * 12})


def test_effect_matches_lm_lin():
    (estimate,) = tables.analyze_table(NSW_PATH, lag={"outcome": "baseline"}).estimates
    assert (estimate.effect, estimate.standard_error) == approx((1749.0515, 669.5240))


def test_analysis_says_that_randomization_is_not_verified():
    analysis = tables.analyze_table(FRAME, outcome="y")
    assert not analysis.is_randomization_verified
    assert analysis.notes[0].startswith("TSNA has not verified this randomization.")


def test_lag_and_subgroup_adjust_no_other_outcome():
    analysis = tables.analyze_table(FRAME, outcome=["y", "z"], lag={"Z": "pre"}, subgroup="code")
    assert [summary.result.model.covariates for summary in analysis.outcomes] == [(), ("pre",)]


def test_covariate_declares_numbers_to_be_categories():
    analysis = tables.analyze_table(FRAME, outcome="y", subgroup=Covariate("code", categories=[9, 7, 2, 1]))
    assert [level.name for level in analysis.subgroups[0].levels] == ["9", "7", "2", "1"]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (f"arm,outcome / {ROWS} / ,100", {}),
        (f"arm,outcome / {ROWS} / 1,-999", {"missing": [-999]}),
        (f"Survey of 2024 /  / Arm,Outcome / {ROWS}", {}),
        ("arm;outcome / 1;9,5 / 1;7,5 / 1;8,5 / 0;4,5 / 0;6,5 / 0;5,5", {}),
        ("g,outcome / Loan,9 / loan ,7 / LOAN,8 / old,4 / old,6 / old,5", {"arm": "g", "control": "Old"}),
        ("arm,outcome,year / 1,9,1 / 1,7,1 / 1,8,1 / 0,4,1 / 0,6,1 / 0,5,1 / 0,50,2", {"where": {"year": 1}}),
    ],
    ids=["row with no arm", "missing code", "title", "decimal comma", "letter case", "filter"],
)
def test_table_is_read_as_importer_reads_it(write_csv, text, options):
    assert tables.analyze_table(write_csv(text), **options).estimates[0].effect == approx(3)


@pytest.mark.parametrize(("yes", "no", "options"), [("1", "0", {}), ("Yes", "No", {}), ("1", "2", {"yes": 1, "no": 2})])
def test_yes_or_no_outcome_is_binary(write_csv, yes, no, options):
    path = write_csv(f"arm,outcome / 1,{yes} / 1,{yes} / 1,{no} / 1,{yes} / 0,{no} / 0,{yes} / 0,{no} / 0,{no}")
    assert tables.analyze_table(path, **options).outcomes[0].risk_ratios["treatment"].effect == approx(3)


@pytest.mark.parametrize(
    ("codes", "control", "expected"),
    [([0, 1], None, ("treatment", "control")), ([1, 2, 3], 2, ("treatment 1", "treatment 3", "control"))],
)
def test_numeric_arm_codes_get_names(codes, control, expected):
    frame = FRAME.with_columns(arm=np.resize(codes, 48))
    assert tables.analyze_table(frame, outcome="y", control=control).arms == expected


def test_note_lists_arm_codes():
    assert "Read the arm codes 1 as treatment and 0 as control." in tables.analyze_table(FRAME, outcome="y").notes


@pytest.mark.parametrize(("options", "arm_count"), [({"missing": [-99]}, 2), ({"accept": [-99]}, 3)])
def test_arm_that_looks_like_missing_code_can_be_declared(options, arm_count):
    frame = FRAME.with_columns(arm=np.resize([0, 1, -99], 48))
    assert len(tables.analyze_table(frame, outcome="y", **options).arms) == arm_count


def test_subgroup_with_one_level_has_no_estimates():
    analysis = tables.analyze_table(FRAME.with_columns(region=pl.lit("north")), outcome="y", subgroup="region")
    assert [estimate.subgroup for estimate in analysis.estimates] == [None]


@pytest.mark.parametrize(("stratum_size", "row_count"), [(2, 0), (8, 2)])
def test_balance_lists_strata_but_not_pairs(stratum_size, row_count):
    frame = FRAME.with_columns(block=np.arange(48) // stratum_size).head(16)
    assert len(tables.analyze_table(frame, outcome="y", stratum="block").balance.rows) == row_count


def test_note_explains_effect_that_has_no_estimate():
    frame = FRAME.with_columns(arm=np.repeat([0, 1, 2, 3], 12), block=np.repeat([0, 1], 24))
    assert "A dash marks" in " ".join(str(tables.analyze_table(frame, outcome="y", stratum="block")).split())


def test_factor_control_is_named_by_factor():
    frame = FRAME.with_columns(seed=pl.Series(["hybrid", "hybrid", "local", "local"] * 12))
    analysis = tables.analyze_table(frame, outcome="y", factor=["seed", "arm"], control={"seed": "local"})
    assert analysis.design.factors == {"seed": ("local", "hybrid"), "arm": ("0", "1")}
    assert analysis.estimates[0].control_mean == approx(NOISE[0, 2::4].mean())


def test_small_strata_with_different_shares_are_not_pooled():
    stratum, offset = np.divmod(np.arange(48), 4)
    arm = 1 * ((offset == 0) ^ (stratum % 2 == 1))
    frame = pl.DataFrame({"class": np.arange(48), "school": stratum, "arm": arm, "outcome": 10.0 * (stratum % 2) + arm})
    frame = frame[np.repeat(np.arange(48), 1 + np.arange(48) % 3)]
    analysis = tables.analyze_table(frame, cluster="class", stratum="school")
    assert analysis.recommendation.model.strata_omitted_for == "cluster_sizes"
    assert analysis.recommendation.effect == approx(1)


def test_blank_stratum_is_kept_with_note(write_csv):
    path = write_csv("arm,outcome,s / 1,9,x / 1,7,x / 0,4,x / 0,6,x / 1,8, / 0,5,")
    analysis = tables.analyze_table(path, stratum="s")
    assert analysis.estimates[0].count == 6
    assert "A blank stratum, in 2 rows, is a stratum of its own." in analysis.notes


def test_several_columns_identify_cluster():
    frame = FRAME.with_columns(school=np.arange(48) // 8, room=np.arange(48) % 2)
    analysis = tables.analyze_table(frame, outcome="y", cluster=["school", "room"], stratum="school")
    assert analysis.recommendation.cluster_counts == {"treatment": 6, "control": 6}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (f"arm,outcome / {ROWS} / 1,-999", {}, "Row 8: 'outcome': -999 looks like a code"),
        (f"arm,outcome / {ROWS} / 1,lots", {}, "'lots' is not a number"),
        (f"arm,outcome / {ROWS} / -99,4", {}, "Row 8: 'arm': -99 looks like a code"),
        ("arm,outcome / 1,alive / 0,dead", {}, "outcome must hold numbers, .* Specify the coding"),
        ("arm,outcome,got / 1,4,a / 0,5,b / 0,5,c", {"take_up": "got"}, "got must hold yes or no, got 'a', 'b', 'c'"),
        ("arm,outcome / 1, / 0,", {}, "'outcome' has no values"),
        ("arm,outcome,pre / 1,4, / 0,5,", {"baseline": "pre"}, "'pre' has no values"),
        ("arm,outcome / 1,4 / 1,5", {}, "arm must have from 2 to 20 values, got 1"),
        ("arm,outcome / a,4 / b,5", {}, "Which arm is the control"),
        (f"arm,outcome / {ROWS}", {"control": "2"}, "'2' is not one arm"),
        (f"arm,outcome / {' / '.join([ROWS] * 9)} / 11,4", {}, "An arm has too few rows"),
        (f"arm,outcome / {ROWS}", {"baseline": "outcome"}, "named as an outcome and a baseline"),
        (f"arm,outcome / {ROWS}", {"stratum": "arm"}, "No stratum has more than one arm"),
        ("arm,outcome,v / 1,4,a / 0,5,a / 0,5,b", {"cluster": "v"}, "'a' has rows in several arms"),
        ("arm,outcome,v,s / 1,4,a,x / 1,5,a,y / 0,5,b,x", {"cluster": "v", "stratum": "s"}, "in several strata"),
        ("arm,outcome,v / 1,4,a / 0,5,", {"cluster": "v"}, "This cell is blank"),
        ("arm,outcome,came / 1,4,1 / 0,5,2", {"take_up": "came"}, "came is binary, but contains a 2"),
        ("a,b,outcome / 0,0,1 / 0,1,2 / 1,0,3", {"factor": ["a", "b"]}, "An arm has too few rows"),
        ("a,b,outcome / 0,x,1 / 0,y,2 / 1,x,3", {"factor": ["a", "b"]}, "Which level of 'b'"),
    ],
)
def test_invalid_table_is_rejected(write_csv, text, options, message):
    with pytest.raises(TableError, match=message):
        tables.analyze_table(write_csv(text), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"factor": "arm"}, "factor must name at least 2 columns"),
        ({"lag": {"z": "pre"}}, "lag must name outcomes, got 'z'"),
        ({"lag": "pre"}, "lag must map outcomes to columns"),
    ],
)
def test_invalid_argument_is_rejected(options, message):
    with pytest.raises(InvalidInput, match=message):
        tables.analyze_table(FRAME, outcome="y", **options)
