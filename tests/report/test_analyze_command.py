"""`tsna analyze`, on tables and on trials."""

import json

import numpy as np
import polars as pl
import pytest
from scipy import stats

from tests.helpers import enroll
from tests.report.helpers import list_absent, read_rows
from tests.studies import draw_noise
from tsna_sdk import InvalidInput, tables
from tsna_sdk.report import write_analysis
from tsna_sdk.report.figures import build_plots

TABLE = ("analyze", "study.csv", "--arm", "group", "--control", "none")
INCOMES = np.array([draw_noise(index) + index % 2 for index in range(80)])


@pytest.fixture(autouse=True)
def write_study(tmp_path):
    rows = (
        f"{['none', '=cash'][index % 2]},{index // 2 % 2},{'fm'[index // 4 % 2]},{income},{draw_noise('d', index)}"
        for index, income in enumerate(INCOMES)
    )
    (tmp_path / "study.csv").write_text("\n".join(["group,loan,sex,income,debt", *rows]), encoding="utf-8")


def read_analysis(run_cli, *arguments):
    return json.loads(run_cli(*arguments, "--json")[1])


def test_json_estimate_matches_welch(run_cli):
    (estimate,) = read_analysis(run_cli, *TABLE, "--outcome", "income")["estimates"]
    welch = stats.ttest_ind(INCOMES[1::2], INCOMES[::2], equal_var=False)
    assert estimate["effect"] / estimate["standard_error"] == pytest.approx(welch.statistic)


def test_text_has_tables_and_says_that_randomization_is_not_verified(run_cli):
    output = run_cli(*TABLE, "--outcome", "income", "--subgroup", "sex", "--permutations", 99)[1]
    parts = ["Treatment effects", "Rand. p", "Effects by subgroup", "Baseline balance", "has not verified"]
    assert list_absent(parts, output) == []


def test_minimize_reverses_recommendation(run_cli):
    analysis = read_analysis(run_cli, *TABLE, "--outcome", "income", "--minimize", "income")
    assert analysis["recommendation"]["arm"] == "none"


def test_composite_can_be_primary(run_cli):
    analysis = read_analysis(run_cli, *TABLE, "--outcome", "both", "--mean", "both=income,debt")
    effects = {estimate["outcome"]: estimate["effect"] for estimate in analysis["estimates"]}
    assert next(iter(effects.items())) == ("both", pytest.approx((effects["income"] + effects["debt"]) / 2))


@pytest.mark.parametrize("expected", ["Main effects and interactions", "=cash - (=cash + loan)"])
def test_factors_give_main_effects_and_contrasts(run_cli, expected):
    factors = "--factor", "group", "--factor", "loan", "--control", "group=none"
    assert expected in run_cli("analyze", "study.csv", *factors, "--outcome", "income")[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--minimize", "height"], "--minimize must name an outcome, got 'height'"),
        (["--lag", "income"], "Expected --lag OUTCOME=COLUMN"),
        (["--control", "other"], "--control is given 2 times"),
        (["--out", "."], "already exists"),
    ],
)
def test_invalid_option_is_named(run_cli, options, message):
    assert message in run_cli(*TABLE, "--outcome", "income", *options)[2]


def test_table_needs_outcome(run_cli):
    assert "needs --outcome COLUMN" in run_cli(*TABLE)[2]


def test_out_writes_report_tables_figures_and_scripts(run_cli, draw_figures, tmp_path):
    run_cli(*TABLE, "--outcome", "income", "--out", "results")
    names = {path.relative_to(tmp_path / "results").as_posix() for path in (tmp_path / "results").rglob("*.*")}
    expected = {"report.html", "tables.tex", "tables.docx", "tables.md", "tables/effects.tex", "tables/effects.csv"}
    expected |= {"analysis.R", "analysis.do", "data.csv", *(f"figures/effects.{end}" for end in ("svg", "pdf", "png"))}
    assert expected - names == set()


@pytest.mark.parametrize("name", ["data.csv", "estimates.csv", "tables/outcomes.csv"])
def test_csv_has_no_formula(run_cli, tmp_path, name):
    run_cli(*TABLE, "--outcome", "income", "--out", "results")
    assert [cell for row in read_rows(tmp_path / "results" / name) for cell in row.values() if cell[:1] == "="] == []


def test_trial_gives_its_own_analysis(run_cli, get_trial):
    trial = get_trial("periods")
    assert read_analysis(run_cli, "analyze", trial.path)["estimates"][0]["effect"] == trial.estimate().effect


def test_trial_report_has_flow(run_cli, get_trial, tmp_path):
    run_cli("analyze", get_trial("periods").path, "--out", "results")
    assert "Flow of subjects" in (tmp_path / "results/report.html").read_text(encoding="utf-8")


def test_trial_rejects_table_options(run_cli, get_trial):
    assert "leave out --subgroup" in run_cli("analyze", get_trial("periods").path, "--subgroup", "sex")[2]


@pytest.mark.parametrize("out", [[], ["--out", "results"]])
@pytest.mark.parametrize(("flags", "is_logged"), [([], False), (["--interim"], True)])
def test_unfinished_trial_is_viewed_only_with_interim(run_cli, create_trial, out, flags, is_logged):
    enroll(trial := create_trial(), 12)
    output = run_cli("analyze", trial.path, *flags, *out)[1]
    has_event = any(event.type == "comparison_viewed" for event in trial.events())
    assert (has_event, "Interim" in output) == (is_logged, is_logged)


def test_invalid_permutations_log_no_view(create_trial, tmp_path):
    enroll(trial := create_trial(), 12)
    with pytest.raises(InvalidInput, match="permutations"):
        write_analysis(trial, tmp_path / "results", permutations=-1)
    assert "comparison_viewed" not in [event.type for event in trial.events()]


def test_out_prints_sensitivity_analyses_of_table(run_cli):
    assert "Sensitivity analyses" in run_cli(*TABLE, "--outcome", "income", "--out", "results")[1]


@pytest.mark.parametrize(("largest_value", "expected"), [(199, 199), (50_000, 197)])
def test_histogram_is_clipped_only_for_extreme_values(largest_value, expected):
    frame = pl.DataFrame({"arm": [0, 1] * 100, "outcome": [*range(199), largest_value]})
    histograms = build_plots(tables.analyze_table(frame))["distributions"]
    assert histograms.values_by_arm["treatment"].max() == expected


@pytest.mark.parametrize(("row_count", "slopes"), [(12, "common"), (80, "separate")])
def test_note_on_randomization_slopes_agrees_with_model(tmp_path, row_count, slopes):
    frame = pl.read_csv(tmp_path / "study.csv").head(row_count)
    analysis = tables.analyze_table(frame, arm="group", outcome="income", baseline="debt", permutations=19)
    assert analysis.recommendation.model.slopes == slopes
    assert ("Unlike the estimate" in " ".join(str(analysis).split())) == (slopes == "separate")
