"""The dashboard's panels, and their layout."""

import random

import pytest
from rich.text import Text

from tests.console_driver import (
    LARGE_SIZE,
    SMALL_SIZE,
    get_screen_words,
    run_async,
    run_console,
    type_text,
    wait_for_text,
)
from tests.helpers import enroll
from tsna_tui.console.dashboard import arms, stage
from tsna_tui.console.widgets.panels import Panel
from tsna_tui.console.widgets.text_layout import format_table


def draw_section(section, width=76):
    return " ".join(" ".join(line.plain for line in section.draw(width, 100)).split())


def build_lead_section(trial):
    return stage.build_lead_section(trial.design, trial.status(), [], {})


def draw_stage_lines(trial):
    return " ".join(line.plain for line in stage.draw_stage_lines(trial.design, trial.status(), 78))


@run_async
async def test_enrolling_trial_leads_with_stage_and_chances(open_pictured_trial):
    trial = open_pictured_trial("maize", 0.6)
    shares = trial.status().shares
    async with run_console(trial) as app:
        await wait_for_text(
            app,
            "▶ Adaptive",
            f"Next subject: {shares['voucher']:.0%} voucher, {shares['none']:.0%} none",
            "voucher is the noisier arm",
        )


@pytest.mark.parametrize(
    ("shares", "expected"), [((0.444, 0.343, 0.213), [45, 34, 21]), ((1 / 3, 1 / 3, 1 / 3), [33, 33, 33])]
)
def test_percents_sum_to_100_unless_shares_are_equal(shares, expected):
    assert list(stage.round_to_percents(dict(zip("abc", shares, strict=True))).values()) == expected


def test_variance_has_interval_of_each_sd(open_pictured_trial):
    trial = open_pictured_trial("maize", 0.6)
    section = arms.build_variance_section(trial.design, trial.status(), {"voucher": (99.1, 143), "none": (41.7, 65.9)})
    assert "99.1 to 143" in draw_section(section)


def test_finished_trial_leads_with_recommendation(open_pictured_trial):
    assert draw_section(build_lead_section(open_pictured_trial("maize"))).startswith("Choose voucher")


@run_async
async def test_recommendation_names_harm(open_pictured_trial):
    async with run_console(open_pictured_trial("reading")) as app:
        await wait_for_text(app, "Choose tutor", "HARM tablet (not chosen) worsens dropout by")


@run_async
async def test_waiting_pilot_lists_pending_ids(create_trial):
    trial = create_trial(8)
    enroll(trial, 4, None)
    async with run_console(trial) as app:
        await wait_for_text(app, "Allocation waits for 4 outcomes. 1, 2, 3, 4", "Close the pilot now")


def test_fixed_equal_shares_have_no_panel(create_trial):
    assert build_lead_section(create_trial(method="balanced")) is None


def test_stage_line_gives_fixed_equal_shares(create_trial):
    assert "split 50:50" in draw_stage_lines(create_trial(method="balanced"))


def test_fixed_unequal_shares_have_a_panel(create_trial):
    trial = create_trial(method="balanced", ratio=[3, 1])
    assert "75% treatment, 25% control" in draw_section(build_lead_section(trial))


def test_stage_lines_give_spending(create_trial):
    trial = create_trial(cost=10, funds=400)
    enroll(trial, 3, None)
    assert "Spent 30 of 400" in draw_stage_lines(trial)


def test_narrow_counts_omit_derived_columns(create_trial):
    trial = create_trial()
    trial.mark_missing(trial.allocate().subject, reason="moved")
    heading, *_ = arms.build_counts_section(trial.design, trial.status()).draw(45, 100)
    assert heading.plain.split() == ["Observed", "Pending", "Missing"]


def test_pooled_sd_is_in_no_arms_row(open_pictured_trial):
    trial = open_pictured_trial("clinics", 0.6)
    lines = arms.build_counts_section(trial.design, trial.status()).draw(76, 100)
    assert [line.plain.partition(":")[0] for line in lines if "SD" in line.plain] == ["All arms pooled"]


def test_yes_or_no_outcome_has_no_variance_panel(open_pictured_trial):
    trial = open_pictured_trial("clinics", 0.6)
    assert arms.build_variance_section(trial.design, trial.status(), {}) is None


@run_async
async def test_enter_opens_details_of_focused_panel(open_pictured_trial):
    async with run_console(open_pictured_trial("maize", 0.6)) as app:
        await wait_for_text(app, "noisier")
        type_text(app, "\t\n")
        await wait_for_text(app, "95% CI of variance")


@run_async
async def test_twenty_arms_are_cut_to_fit(create_trial):
    trial = create_trial(400, treatment=[f"t{number}" for number in range(19)])
    trial.record_many({row.subject: int(row.subject) for row in trial.allocate_roster(range(400))})
    async with run_console(trial) as app:
        await wait_for_text(app, "for each of 20 arms", "more lines")


@pytest.mark.parametrize("size", [SMALL_SIZE, LARGE_SIZE])
@run_async
async def test_no_line_is_wider_than_its_panel(open_pictured_trial, size):
    async with run_console(open_pictured_trial("reading", 0.6), size=size) as app:
        await wait_for_text(app, "SD now")
        await app.screen.panes["dashboard"].load_summary()
        panels = [
            panel for panel in app.screen.query(Panel) if panel.section and panel.size.width and panel.name != "events"
        ]
        overflows = [
            line.plain
            for panel in panels
            for line in panel.section.draw(*panel.size)
            if line.cell_len > panel.size.width
        ]
    assert overflows == []


@run_async
async def test_dashboard_follows_another_programs_writes(create_trial):
    trial = create_trial()
    async with run_console(trial) as app:
        await wait_for_text(app, "0 of 40")
        enroll(trial, 2)
        await wait_for_text(app, "2 of 40")
        assert "Choose" not in get_screen_words(app)


@pytest.mark.parametrize("seed", range(5))
def test_table_columns_never_touch(seed):
    rng = random.Random(seed)
    rows = [[Text("村" * rng.randint(1, 30)), *("9" * rng.randint(1, 9) for _ in range(4))] for _ in range(6)]
    assert {len(line.plain.replace(" …", "…").split()) for line in format_table((), rows, 60)} == {5}
