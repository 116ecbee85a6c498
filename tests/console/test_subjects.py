"""The Subjects tab."""

import pytest
from rich.text import Text

from tests.console_driver import run_async, run_console, submit_dialog, type_text, wait_for_text
from tsna_tui.console.widgets.row_table import RowTable


@pytest.fixture
def trial(create_trial):
    """A trial whose first 120 subjects are observed, and whose next two are pending."""
    trial = create_trial(300, method="balanced")
    trial.record_many({row.subject: 1 for row in trial.allocate_roster(f"s{number}" for number in range(120))})
    trial.allocate("late-1"), trial.allocate("late-2")
    return trial


@run_async
async def test_bracket_turns_page(trial):
    async with run_console(trial, "4") as app:
        await wait_for_text(app, "] next")
        type_text(app, "]")
        await wait_for_text(app, "Page 2")


@run_async
async def test_filter_selects_first_pending_subject(trial):
    async with run_console(trial, "4f") as app:
        await wait_for_text(app, "allocated late-1 to")


@run_async
async def test_action_typed_ahead_applies_to_search_result(trial):
    async with run_console(trial, "/s77\nm") as app:
        await submit_dialog(app, "Mark as missing", "fabricated")
    assert trial.subject("s77").state == "missing"


@run_async
async def test_pending_subject_cannot_be_corrected(trial):
    async with run_console(trial, "/late-2\nc") as app:
        await wait_for_text(app, "late-2 has no outcome to correct")


@run_async
async def test_members_secondary_outcome_is_corrected(create_trial):
    trial = create_trial(clustered=True, outcome=["income", "debt"])
    trial.allocate("Kolda", members=["h1"])
    trial.record("Kolda", 9, outcome="debt", member="h1")
    async with run_console(trial, "4c") as app:
        await submit_dialog(app, "Correct an outcome", "h1\n \n8\ntypo")
        await wait_for_text(app, "corrected h1 in Kolda (debt) from 9 to 8")


@run_async
async def test_id_typed_as_reason_is_refused(trial):
    async with run_console(trial, "/late-1\nvlate-2✓") as app:
        await wait_for_text(app, "the reason is the id late-2")


@run_async
async def test_rows_drawn_before_columns_are_measured_are_redrawn(create_trial):
    async with run_console(create_trial(), "4") as app:
        await wait_for_text(app, "No subjects match")
        table = app.screen.query_one(RowTable)
        table.add_row(Text("1"), Text("an-id-wider-than-its-heading"))
        table.render_line(1)
        await wait_for_text(app, "an-id-wider-than-its-heading")
