"""The Result tab."""

import re

import pytest

from tests.console_driver import (
    LARGE_SIZE,
    get_screen_words,
    run_async,
    run_console,
    submit_dialog,
    type_text,
    wait_for_absence,
    wait_for_text,
)
from tests.helpers import count_views
from tsna_tui.charts import Scale, draw_axis, draw_histogram
from tsna_tui.console import result_tables, result_text


def join_words(lines):
    return " ".join(" ".join(line.plain for line in lines).split())


@pytest.fixture
def binary_trial(create_trial):
    """A finished trial with 5 of 42 against 20 of 40."""
    trial = create_trial(84, binary=True, goal="minimize")
    allocations = trial.allocate_roster(range(84))
    treated, controls = ([row.subject for row in allocations if row.arm == arm] for arm in trial.design.arms)
    trial.record_many({name: index < 5 for index, name in enumerate(treated)})
    trial.record_many({name: index < 20 for index, name in enumerate(controls[:40])})
    trial.finish(reason="the season is over")
    return trial


@run_async
async def test_result_gives_counts_standard_error_and_p_value(open_pictured_trial):
    trial = open_pictured_trial("maize")
    result = trial.estimate()
    async with run_console(trial, "6") as app:
        await wait_for_text(
            app,
            *(f"(n = {count})" for count in result.counts.values()),
            f"standard error {result.standard_error:.0f}",
            result.comparisons["voucher"].p_value_text,
            "Distribution of yield (kg)",
        )


@pytest.mark.parametrize(
    "expected", ["Effect, adjusted for stage, stratum, age", "The CI and p allow for comparing 3 treatments"]
)
def test_estimate_names_its_adjustments(open_pictured_trial, expected):
    trial = open_pictured_trial("reading")
    assert expected in join_words(result_text.format_estimate_lines(trial.design, trial.estimate(), 76))


def test_yes_or_no_outcome_reads_as_fractions(binary_trial):
    lines = result_text.format_estimate_lines(binary_trial.design, binary_trial.estimate(), 76)
    assert "5/42 (12%) against 20/40 (50%)" in join_words(lines)


def test_yes_or_no_effect_is_in_percentage_points_throughout(binary_trial):
    lines = result_text.format_estimate_lines(binary_trial.design, binary_trial.estimate(), 76)
    assert re.search(r"-38\.\d percentage points, 95% CI -5\d\.\d to -\d\d\.\d, standard error 9", join_words(lines))


@run_async
async def test_yes_or_no_outcome_has_no_histogram(binary_trial):
    async with run_console(binary_trial, "6", LARGE_SIZE) as app:
        await wait_for_text(app, "in percentage points", "Notes")
        await app.screen.panes["result"].load(binary_trial.status())
        await wait_for_absence(app, "Distribution")


def test_secondary_table_marks_only_harmful_effects(open_pictured_trial):
    lines = result_tables.format_secondary_table(open_pictured_trial("reading").analyze(), 76)
    assert [re.findall("[a-z]{3,}", line.plain) for line in lines if "HARM" in line.plain] == [["dropout", "tablet"]]


@run_async
async def test_result_has_secondary_outcomes_and_subgroups(open_pictured_trial):
    async with run_console(open_pictured_trial("reading"), "6", LARGE_SIZE) as app:
        await wait_for_text(app, "Secondary outcomes", "Holm p", "Subgroups, in points", "sex Effect SE")


def test_factorial_table_has_main_effects_and_interaction(create_trial):
    trial = create_trial(80, factors={"seed": ["local", "hybrid"], "loan": ["none", "cash"]}, method="balanced")
    trial.record_many({row.subject: int(row.subject) for row in trial.allocate_roster(range(80))})
    lines = result_tables.format_factorial_table(trial.analyze(), 120)
    assert [line.plain.split()[0] for line in lines[1:]] == ["Main", "Main", "Interaction"]


@run_async
async def test_declined_interim_analysis_is_not_logged(open_pictured_trial):
    trial = open_pictured_trial("maize", 0.6)
    async with run_console(trial, "i") as app:
        await wait_for_text(app, "55% wider")
        type_text(app, "⎋6")
        await wait_for_text(app, "No result yet")
    assert count_views(trial) == 0


@run_async
async def test_interim_analysis_does_not_say_choose(open_pictured_trial):
    async with run_console(open_pictured_trial("maize", 0.6), "i") as app:
        await submit_dialog(app, "Log it and show it", "")
        await wait_for_text(app, "INTERIM ANALYSIS", "standard error")
        assert "Choose" not in get_screen_words(app)


@run_async
async def test_interim_analysis_can_be_hidden(open_pictured_trial):
    async with run_console(open_pictured_trial("maize", 0.6), "i") as app:
        await submit_dialog(app, "Log it and show it", "")
        await wait_for_text(app, "standard error")
        type_text(app, "i")
        await wait_for_absence(app, "favors")


@pytest.mark.parametrize(
    ("low", "high", "expected"), [(-3, 47, "0 10 20 30 40"), (0.012, 0.058, "0.02 0.03 0.04 0.05"), (7, 7, "7")]
)
def test_axis_has_round_ticks(low, high, expected):
    assert join_words(draw_axis(Scale(low, high, 60))[1:]) == expected


def test_histogram_has_both_axes():
    labels = re.findall(r"\d+%?", join_words(draw_histogram([0.25, 0.75], 0.75, (0, 10), 45, 6, "")))
    assert labels == ["75%", "0%", "0", "2", "4", "6", "8", "10"]
