"""Visits and adverse events in the console."""

from datetime import date

from tests.console_driver import (
    fill_fields,
    press_keys,
    run_async,
    run_console,
    submit_dialog,
    type_text,
    wait_for_absence,
    wait_for_frame,
    wait_for_text,
)
from tests.follow_up.conftest import get_date
from tsna_sdk import DueCounts, DueVisit, Fieldwork, Outcome
from tsna_tui.console.dashboard.conduct import build_overdue_section
from tsna_tui.console.dialogs.variables import OutcomeForm


def test_estimated_due_days_have_no_panel_until_overdue():
    assert build_overdue_section(Fieldwork([], 5, 0, {"p1": 2}, {"home": DueCounts(1, 0)})) is None


def test_estimated_due_days_list_only_overdue_subjects():
    visits = [DueVisit(name, None, None, ("y",), (), date.min, date.min, days) for name, days in (("p1", 4), ("p2", 0))]
    section = build_overdue_section(Fieldwork([], 5, 1, {}, {"home": DueCounts(1, 1)}, visits))
    assert [line.plain for line in section.draw(80, 5)] == ["p1 (9 days)"]


@run_async
async def test_due_list_is_exported(trial):
    async with run_console(trial) as app:
        await wait_for_text(app, "Visits: 6 overdue, 0 due this week")
        type_text(app, "d")
        await wait_for_text(app, "a sbp, dbp", "days overdue")
        type_text(app, "e")
        await submit_dialog(app, "Export the list", "")
    assert trial.path.with_name("t-due.xlsx").exists()


@run_async
async def test_visit_is_entered_with_its_date(trial):
    async with run_console(trial, "r") as app:
        await wait_for_text(app, "Record any visit")
        press_keys(app, "f2", "f2")
        await wait_for_text(app, "Record days 25-35")
        type_text(app, f"a\n{get_date(30)}\n120\n80\nb\n\n130\n")
        await wait_for_text(app, "✓ b sbp 130")
    assert [observation.value for observation in trial.observations("a")] == [120, 80, None, None]
    assert [event.date for event in trial.events() if event.type == "measurement_dated"] == [get_date(30)] * 2


@run_async
async def test_invalid_date_holds_the_value_until_retyped(trial):
    async with run_console(trial, "ra\n3/4\n120\n") as app:
        await wait_for_text(app, "NOT SAVED", "must be a date")
        press_keys(app, "escape", "ctrl+r")
        type_text(app, f"\b\b\b{get_date(30)}\n\n")
        await wait_for_text(app, "✓ a sbp 120")
        await wait_for_absence(app, "NOT SAVED")


@run_async
async def test_serious_event_stays_on_dashboard_until_acknowledged(trial):
    async with run_console(trial, "h") as app:
        await wait_for_text(app, "Adverse events", "None.")
        type_text(app, "n")
        await submit_dialog(app, "Record an adverse event", "a\n[/b] stroke\n  ")
        await wait_for_text(app, "YES, to acknowledge")
        type_text(app, "⎋")
        await wait_for_text(app, "1 SERIOUS adverse event", "a, event 1: [/b] stroke")
        type_text(app, "h")
        await wait_for_text(app, "YES, to acknowledge")
        type_text(app, "a")
        await submit_dialog(app, "Acknowledge (ctrl+s)", "")
        await wait_for_text(app, "Acknowledged a")
        type_text(app, "⎋")
        await wait_for_text(app, "Visits:")
        await wait_for_absence(app, "press h to acknowledge")


@run_async
async def test_undo_retracts_adverse_event(trial):
    trial.record_adverse_event("a", term="rash")
    async with run_console(trial, "u") as app:
        await submit_dialog(app, "This retracts the adverse event of a", "it was b's")
    assert trial.list_adverse_events() == []


@run_async
async def test_outcome_form_declares_due_days(trial):
    outcomes = []
    async with run_console(trial) as app:
        await app.push_screen(OutcomeForm(Outcome("sbp", due_days=0)), outcomes.append)
        await fill_fields(app, due_days="25-35")
        await submit_dialog(app, "Outcome", "")
        await wait_for_frame(app, lambda: outcomes, "the outcome")
    assert outcomes == [Outcome("sbp", due_days=(25, 35))]
