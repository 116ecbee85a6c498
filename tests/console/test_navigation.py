"""The start screen, the keys that every tab shares, and the demo."""

import shutil

import pytest
from textual import events

from tests.console_driver import (
    LARGE_SIZE,
    SMALL_SIZE,
    paste_text,
    press_keys,
    run_app,
    run_async,
    run_console,
    submit_dialog,
    type_text,
    wait_for_text,
)
from tests.helpers import enroll
from tsna_tui.console import ConsoleApp


@run_async
async def test_start_screen_marks_backups_and_copies(create_trial, tmp_path):
    trial = create_trial()
    trial.backup(tmp_path / "trial0-2027-01-02.tsna")
    shutil.copy(trial.path, tmp_path / "trial0-copy.tsna")
    async with run_console(tmp_path) as app:
        await wait_for_text(app, "the same trial as trial0.tsna", "the same trial as trial0-copy", "A backup")


@run_async
async def test_start_screen_opens_trial_before_its_backup(create_trial, tmp_path):
    create_trial().backup(tmp_path / "trial0-2027-01-02.tsna")
    async with run_console(tmp_path) as app:
        await wait_for_text(app, "A backup")
        type_text(app, "\n")
        await wait_for_text(app, "trial0.tsna treatment against")


@run_async
async def test_scan_outside_field_triggers_no_shortcut(create_trial):
    async with run_console(create_trial(), "farm-q2\n") as app:
        await wait_for_text(app, "first press a", "▶ Pilot")


@run_async
async def test_quit_saves_queued_entries(create_trial):
    trial = create_trial()
    async with run_console(trial, "aA1\nA2\nA3\n") as app:
        press_keys(app, "ctrl+q")
        await app._task
    assert trial.status().allocated == 3


@run_async
async def test_unavailable_action_shows_reason(create_trial):
    async with run_console(create_trial(), "c") as app:
        await wait_for_text(app, "The pilot has no subjects yet")


@run_async
async def test_closing_pilot_starts_adaptive_stage(create_trial):
    trial = create_trial()
    enroll(trial, 8)
    async with run_console(trial, "c") as app:
        await submit_dialog(app, "Close the pilot", "rains")
        await wait_for_text(app, "▶ Adaptive")


@run_async
async def test_budget_dialog_changes_funds_of_funded_trial(create_trial):
    trial = create_trial(cost=10, funds=400)
    async with run_console(trial, "b") as app:
        await submit_dialog(app, "New funds", "380\na cut")
    assert trial.status().funds == 380


@run_async
async def test_help_lists_keys(create_trial):
    async with run_console(create_trial(), "?") as app:
        await wait_for_text(app, "Switch tabs")


@run_async
async def test_click_switches_tab(create_trial):
    async with run_console(create_trial()) as app:
        await wait_for_text(app, "5 Log")
        for event_class in (events.MouseDown, events.MouseUp):
            app.post_message(event_class(None, 50, 1, 0, 0, 1, False, False, False, 50, 1))
        await wait_for_text(app, "created the trial")


@pytest.mark.parametrize("size", [SMALL_SIZE, LARGE_SIZE])
@run_async
async def test_markup_in_names_is_shown_literally(create_trial, size):
    trial = create_trial(8, treatment="a [/b] c", control="村 [red]", outcome="[/]", method="balanced", ratio=[2, 1])
    trial.record_many({row.subject: number for number, row in enumerate(trial.allocate_roster(range(7)))})
    async with run_console(trial, "a", size) as app:
        paste_text(app, "plot [/north] 3\n")
        await wait_for_text(app, "plot [/north] 3 ·")
        press_keys(app, "ctrl+y")
        await wait_for_text(app, "plot [/north] 3 goes to")
        steps = {"⎋rplot [/north] 3\n1\n": "✓ plot [/north] 3", "⎋": "Variance of [/]", "6": "Distribution of [/]"}
        for keys, expected_text in (steps | {"4": "村 [red]", "5": "for plot [/north] 3"}).items():
            type_text(app, keys)
            await wait_for_text(app, expected_text)


@run_async
async def test_demo_skips_to_recommendation(monkeypatch):
    monkeypatch.setattr("tsna_tui.practice.BUDGET", 40)
    app = ConsoleApp(demo=True)
    async with run_app(app):
        type_text(app, "e")
        await wait_for_text(app, "PRACTICE", "▶ Finished", "Recommendation")


@run_async
async def test_demo_pauses_and_removes_its_file():
    app = ConsoleApp(demo=True)
    async with run_app(app):
        type_text(app, " ")
        await wait_for_text(app, "Paused")
        path = app.screen.session.trial.path
    assert not path.exists()
