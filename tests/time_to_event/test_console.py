"""A time to event in the console."""

import pytest

from tests.console.test_amendments import undo_last_entry
from tests.console.test_new_trial import lock_design
from tests.console_driver import run_async, run_console, type_text, wait_for_text
from tests.time_to_event.helpers import DAYS, apply_steps, describe_subject, record_times


@run_async
async def test_new_trial_form_asks_for_horizon(tmp_path):
    async with run_console(tmp_path, "nward\n40\n\n\ndays\n→→→") as app:
        await wait_for_text(app, "Horizon", "Give the horizon")
        type_text(app, "\n90")
        design = await lock_design(app, tmp_path / "ward.tsna")
    assert design.primary == DAYS


@pytest.mark.parametrize("steps", ["30+", "30+ 45", "30+ missing", "30+ correct:20+", "30+ pending"])
def test_undo_restores_earlier_follow_up(trial, steps):
    *earlier_steps, last_step = steps.split()
    apply_steps(trial, " ".join(earlier_steps))
    expected = describe_subject(trial)
    apply_steps(trial, last_step)
    undo_last_entry(trial)
    assert describe_subject(trial) == expected


@run_async
async def test_record_tab_holds_time_that_is_still_to_come(trial):
    async with run_console(trial, "ra\n30+\n") as app:
        await wait_for_text(app, "Day 30 is still to come")
    assert trial.subject("a").outcome is None


@run_async
async def test_record_tab_extends_follow_up(create_trial):
    trial = create_trial(outcome=DAYS)
    trial.record_allocations({"a": "control"}, reason="a lottery last year")
    async with run_console(trial, "ra\n30+\na\n60+\n") as app:
        await wait_for_text(app, "✓ a 60+")
    assert describe_subject(trial) == "pending 60+"


@run_async
async def test_result_shows_curves(create_trial):
    trial = create_trial(outcome=DAYS)
    record_times(trial, trial.allocate_roster(range(40)))
    async with run_console(trial, "6", size=(100, 50)) as app:
        await wait_for_text(app, "Kaplan-Meier curves", "At risk, day 0 15 30", "treatment 20", "log-rank p")
