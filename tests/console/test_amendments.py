"""Correcting entry errors in the console."""

import pytest

from tests.console_driver import (
    paste_text,
    press_keys,
    run_app,
    run_async,
    run_console,
    submit_dialog,
    type_text,
    wait_for_absence,
    wait_for_frame,
    wait_for_text,
)
from tests.helpers import enroll
from tsna_sdk import TsnaError
from tsna_tui import operator_name
from tsna_tui.console import ConsoleApp
from tsna_tui.console.undo import find_last_entry, plan_undo


@pytest.fixture
def trial(create_trial):
    """A trial with the pending subjects 1 and 2."""
    trial = create_trial()
    enroll(trial, 2, None)
    return trial


def undo_last_entry(trial, replacement=""):
    plan_undo(find_last_entry(trial), trial.status()).apply(trial, "a mistake", replacement)


@pytest.mark.parametrize(
    ("keys", "expected_text"),
    [("3\n", "3 is also a shortcut"), ("P-001\nP-002\nP-003\nP-04\n", "unlike the ids so far")],
    ids=["shortcut", "format"],
)
@run_async
async def test_doubtful_id_is_held(create_trial, keys, expected_text):
    async with run_console(create_trial(), f"a{keys}") as app:
        await wait_for_text(app, "NOT SAVED", expected_text)


@run_async
async def test_undo_voids_allocation_and_clears_its_arm(create_trial):
    trial = create_trial()
    async with run_console(trial, "aA1\n") as app:
        await wait_for_text(app, "A1 goes to")
        press_keys(app, "ctrl+z")
        await submit_dialog(app, "This voids A1", "")
        await wait_for_absence(app, "goes to")
    assert trial.subject("A1").state == "void"


@run_async
async def test_former_id_shows_amendment(create_trial):
    trial = create_trial()
    trial.allocate("P-040")
    async with run_console(trial, "u") as app:
        await submit_dialog(app, "New id", "P-004\n")
        type_text(app, "aP-040\n")
        await wait_for_text(app, "P-040 was amended to P-004", "REPEAT")


@run_async
async def test_baseline_of_selected_subject_is_amended(create_trial):
    trial = create_trial(baseline="kg")
    trial.allocate("A1", baseline=31)
    async with run_console(trial, "4e") as app:
        await submit_dialog(app, "Amend a subject", "\n3,1\nthe point slipped")
    assert trial.subject("A1").baseline == 3.1


@pytest.mark.parametrize(
    "make_entry",
    [
        lambda trial: trial.record(2, 5),
        lambda trial: trial.correct(1, 14, reason="x"),
        lambda trial: trial.mark_missing(2, reason="x"),
        lambda trial: trial.amend(2, id="two", reason="x"),
        lambda trial: trial.exclude("x", reason="x"),
        lambda trial: trial.close_enrollment(reason="x"),
    ],
    ids=["record", "correct", "missing", "amend", "exclude", "close"],
)
def test_undo_restores_previous_state(trial, make_entry):
    def get_state():
        status = trial.status()
        return [(row.subject, row.state, row.outcome) for row in trial.subjects()], status.excluded, status.stage

    trial.record(1, 41)
    expected = get_state()
    make_entry(trial)
    undo_last_entry(trial)
    assert get_state() == expected


def test_undo_takes_replacement_value(trial):
    trial.record(1, 41)
    undo_last_entry(trial, "14")
    assert trial.subject(1).outcome == 14


@pytest.mark.parametrize(
    ("make_entry", "expected_message"),
    [
        (lambda trial: trial.allocate_roster(["a", "b"]), "not undone as a whole"),
        (lambda trial: trial.void(1, reason="x"), "A void is final"),
    ],
    ids=["roster", "void"],
)
def test_undo_error_names_reason_for_irreversible_entry(trial, make_entry, expected_message):
    make_entry(trial)
    with pytest.raises(TsnaError, match=expected_message):
        undo_last_entry(trial)


@pytest.mark.parametrize(
    ("action", "title", "keys", "expected_event_type"),
    [
        ("withdraw", "Their data", "1\nasked to\n ", "subject_withdrawn"),
        ("amend", "Amend a subject", "1\none\na typo", "subject_amended"),
        ("set_budget", "New budget", "1,200\na grant", "budget_changed"),
        ("exclude", "Exclude at screening", "x\ntoo young", "subject_excluded"),
        ("close_enrollment", "Follow-up continues for 2", "sown", "enrollment_ended"),
    ],
)
@run_async
async def test_dialog_logs_amendment(trial, action, title, keys, expected_event_type):
    async with run_console(trial) as app:
        await app.screen.action_execute(action)
        await submit_dialog(app, title, keys)
    assert list(trial.events())[-1].type == expected_event_type


@run_async
async def test_palette_finds_void_by_synonym(trial):
    async with run_console(trial) as app:
        press_keys(app, "ctrl+p")
        await wait_for_text(app, "Search for commands")
        paste_text(app, "delete")
        commands = app.screen.query_one("CommandList")
        await wait_for_frame(app, lambda: commands.option_count and "Void" in str(commands.options[0].prompt))


@run_async
async def test_operator_name_is_remembered_and_logged(trial, tmp_path):
    app = ConsoleApp(directory=tmp_path, prompts_for_operator=True)
    async with run_app(app):
        await submit_dialog(app, "Who is working?", "team B")
        await wait_for_text(app, "2 of 40")
        type_text(app, "\naA1\n")
        await wait_for_text(app, "A1 goes to")
    assert (operator_name.load_operator_name(), trial.history("A1")[0].operator) == ("team B", "team B")


@run_async
async def test_key_returns_to_start_screen(trial, tmp_path):
    async with run_console(tmp_path) as app:
        await wait_for_text(app, "2 of 40")
        type_text(app, "\n")
        await wait_for_text(app, "1 Dashboard")
        type_text(app, "o")
        await wait_for_text(app, "Resume a trial")
