"""Amending the design, and importing baselines, in the console."""

from tests.console_driver import press_keys, run_async, run_console, type_text, wait_for_text
from tsna_sdk import Outcome
from tsna_tui.console.dialogs.design_amendments import BaselineImportForm


@run_async
async def test_amendment_adds_outcome_with_its_goal(create_trial):
    trial = create_trial()
    async with run_console(trial) as app:
        await wait_for_text(app, "Next subject")
        await app.screen.action_execute("amend_design")
        await wait_for_text(app, "add an outcome")
        type_text(app, "\ta second survey\n")
        await wait_for_text(app, "Better is")
        type_text(app, "falls\t\t  ")
        press_keys(app, "ctrl+s")
        await wait_for_text(app, "adding the outcome falls")
        assert app.screen.session.trial.design.other_outcomes == (Outcome("falls", "minimize"),)


@run_async
async def test_import_of_baselines_follows_dry_run(create_trial, write_csv):
    trial = create_trial(baseline="kg")
    trial.allocate("plot-1")
    async with run_console(trial) as app:
        await wait_for_text(app, "Next subject")
        await app.screen.open_dialog(BaselineImportForm(app.screen.session, write_csv("id,kg / plot-1,380")))
        await wait_for_text(app, "Would import baselines: 1 new")
        press_keys(app, "ctrl+s")
        await wait_for_text(app, "Imported baselines: 1 new")
    assert trial.subject("plot-1").baseline == 380
