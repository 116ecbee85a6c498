"""Planned interim analyses in the console."""

from tests.console_driver import run_async, run_console, submit_dialog, wait_for_text
from tests.monitored_trials import MONITORED, advance_trial


@run_async
async def test_due_analysis_is_run_from_dialog(create_trial, tmp_path):
    trial = create_trial(**MONITORED)
    advance_trial(trial, 40)
    async with run_console(trial) as app:
        await wait_for_text(app, "Planned interim analysis 1 of 2 is due.")
        await app.screen.action_execute("monitor")
        await submit_dialog(app, "Run the interim analysis", "")
        await wait_for_text(app, "Planned interim analysis 2 of 2 is due at 60")
    assert (tmp_path / "trial0-interim-1/closed.html").is_file()
