"""The console of a blinded trial that has a site, a time to event and a visit."""

import csv

import pytest

from tests.console_driver import get_screen_words, run_async, run_console, submit_dialog, type_text, wait_for_text
from tsna_sdk import Experiment, Outcome
from tsna_tui.console.dialogs.design_review import format_review

OUTCOMES = [Outcome("days", horizon_days=90), Outcome("score", due_days=(25, 35))]


@pytest.fixture
def trial(create_trial, tmp_path):
    trial = create_trial(budget=20, outcome=OUTCOMES, blinded=True, interim_looks=[0.5])
    trial.issue_site(tmp_path / "north.tsna", "north", slots=4)
    with Experiment.open(tmp_path / "north.tsna") as site:
        site.allocate("N-1")
        site.record_adverse_event("N-1", term="syncope", serious=True)
    trial.merge(tmp_path / "north.tsna")
    return trial


@pytest.mark.parametrize("expected", ["due on days 25-35", "Interim looks  0.5"])
def test_review_shows_schedule(trial, expected):
    assert expected in " ".join(line.plain for line in format_review(trial.design, "t.tsna", 100))


@run_async
async def test_next_step_is_acknowledgment_and_then_free_slots(trial):
    async with run_console(trial) as app:
        await wait_for_text(app, "Next: Acknowledge 1 SERIOUS adverse event.")
        trial.acknowledge_adverse_event("N-1")
        await wait_for_text(app, "Next: Issue 16 free slots")


@run_async
async def test_blinded_home_does_not_offer_to_open_packing_list(trial):
    async with run_console(trial) as app:
        await wait_for_text(app, "Next:")
        await app.screen.action_execute("kits")
        await submit_dialog(app, "Print the kits", "")
        await wait_for_text(app, "delete your copy.")
        assert "ctrl+o" not in get_screen_words(app)


@run_async
async def test_due_list_is_exported_for_selected_period(trial, tmp_path):
    async with run_console(trial) as app:
        await wait_for_text(app, "Next:")
        type_text(app, "d")
        await wait_for_text(app, "Next period")
        type_text(app, "w")
        await wait_for_text(app, "due within 30 days", "N-1 score")
        type_text(app, "e")
        await submit_dialog(app, "Export the list", "due.csv")
    with (tmp_path / "due.csv").open(encoding="utf-8-sig") as file:
        assert [row["outcomes"] for row in csv.DictReader(file)] == ["score"]


@run_async
async def test_value_in_date_field_is_flagged(trial):
    async with run_console(trial, "r") as app:
        await wait_for_text(app, "Measured on")
        type_text(app, "N-1\n41\n")
        await wait_for_text(app, "NOT A DATE")


@run_async
async def test_finish_dialog_says_that_censored_times_count(create_trial):
    trial = create_trial(outcome=OUTCOMES)
    trial.allocate("a")
    async with run_console(trial) as app:
        await wait_for_text(app, "Next:")
        await app.screen.action_execute("finish")
        await wait_for_text(app, "censored time still counts")


@run_async
async def test_panel_grows_with_its_content(trial):
    async with run_console(trial) as app:
        await wait_for_text(app, "syncope")
        for term in ("stroke", "sepsis"):
            trial.record_adverse_event("N-1", term=term, serious=True)
            await wait_for_text(app, term)
        await wait_for_text(app, "syncope", "stroke", "sepsis")
