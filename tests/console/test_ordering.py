"""Keys, queued entries and late results take effect in the order in which the user caused them."""

import asyncio

import pytest

from tests.console_driver import (
    get_screen_words,
    press_keys,
    run_async,
    run_console,
    submit_dialog,
    type_text,
    wait_for_messages,
    wait_for_text,
)
from tsna_tui.console.dialogs.forms import ActionDialog
from tsna_tui.console.dialogs.tables import RosterForm


@pytest.fixture
def trial(create_trial):
    trial = create_trial()
    trial.allocate_roster(["p1", "p2"])
    return trial


def block_queue(app):
    """Block the job queue until the console waits for it, or the returned event is set."""
    session, release_event = app.screen.session, asyncio.Event()
    wait_for_writes = session.wait_for_writes

    async def release_and_wait():
        release_event.set()
        await wait_for_writes()

    session.wait_for_writes = release_and_wait
    session.job_queue.put_nowait(release_event.wait)
    return release_event


@run_async
async def test_outcome_waits_for_allocation_that_is_queued_in_other_tab(trial):
    async with run_console(trial) as app:
        release_event = block_queue(app)
        type_text(app, "aplot-1\n⎋rplot-1\n61\n")
        await wait_for_messages(app)
        release_event.set()
        await wait_for_text(app, "✓ plot-1 61")


@run_async
async def test_finish_waits_for_queued_outcome(trial):
    async with run_console(trial) as app:
        block_queue(app)
        type_text(app, "rp1\n61\n⎋F")
        await wait_for_text(app, "marks 1 pending subject as missing")


@run_async
async def test_subjects_dialog_waits_for_queued_outcome(trial):
    async with run_console(trial) as app:
        block_queue(app)
        type_text(app, "rp1\n61\n⎋/p1\nm")
        await wait_for_text(app, "This retracts its outcome of 61")


@run_async
async def test_action_does_not_move_to_next_subject_when_selected_row_leaves_filter(trial):
    async with run_console(trial) as app:
        block_queue(app)
        type_text(app, "rp1\n61\n⎋4f")
        await wait_for_messages(app)
        await app.screen.panes["subjects"].load(app.screen.status)
        type_text(app, "v")
        await wait_for_text(app, "No subject is selected")


@run_async
async def test_queued_entry_keeps_its_operator(trial):
    async with run_console(trial) as app:
        expected_operator = app.screen.session.trial.operator
        block_queue(app)
        type_text(app, "rp1\n61\n")
        await wait_for_messages(app)
        await app.action_set_operator()
        await submit_dialog(app, "Who is working?", "team B")
        await wait_for_text(app, "operator: team B")
    assert trial.history("p1")[-1].operator == expected_operator


@run_async
async def test_key_after_submission_does_not_change_submitted_values(trial):
    trial.record("p1", 61)
    async with run_console(trial, "/p1\nw") as app:
        await wait_for_text(app, "Their data")
        type_text(app, "asked to\n→✓→")
        await wait_for_text(app, "Its values so far stay in the analysis")


@run_async
async def test_palette_does_not_cover_working_dialog(trial):
    release_event = asyncio.Event()
    async with run_console(trial) as app:
        dialog = ActionDialog("Wait", "", {}, "Start", lambda _: release_event.wait())
        await app.push_screen(dialog)
        press_keys(app, "ctrl+s", "ctrl+p")
        await wait_for_messages(app)
        assert app.screen is dialog


@run_async
async def test_late_change_event_keeps_roster_refusal(trial, write_csv):
    async with run_console(trial) as app:
        await app.push_screen(form := RosterForm(app.screen.session, write_csv("id / a / b")))
        await wait_for_text(app, "cannot be undone")
        form.set_values(count="many")
        type_text(app, "✓")
        await wait_for_text(app, "must be a whole number")
        form.on_select_changed()
        assert "must be a whole number" in get_screen_words(app)


@run_async
async def test_interim_estimate_is_not_shown_as_recommendation(open_pictured_trial):
    trial = open_pictured_trial("maize", 0.6)
    async with run_console(trial, "i") as app:
        await submit_dialog(app, "Log it and show it", "")
        await wait_for_text(app, "standard error")
        trial.finish(reason="the season is over")
        pane = app.screen.panes["result"]
        pane.show(trial.status())
        assert [line.plain for line in pane._draw_headline(76)] == ["Analyzing…"]
