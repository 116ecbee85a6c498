"""The Record tab."""

import pytest

from tests.console_driver import paste_text, press_keys, run_async, run_console, type_text, wait_for_text
from tests.helpers import enroll
from tsna_sdk import Outcome


@pytest.fixture
def trial(create_trial):
    """A trial with three outcomes, and the pending subject p1."""
    outcomes = [Outcome("weight", unit="kg", minimum=2, maximum=200), "height", Outcome("fever", binary=True)]
    trial = create_trial(outcome=outcomes)
    trial.allocate("p1")
    return trial


def list_values(trial, subject):
    return [observation.value for observation in trial.observations(subject)]


@run_async
async def test_one_outcome_takes_id_and_value(create_trial):
    trial = create_trial()
    trial.allocate_roster(["a", "b"])
    async with run_console(trial, "ra\n3,5\nb\n4\n") as app:
        await wait_for_text(app, "✓ b 4")
    assert {subject.subject: subject.outcome for subject in trial.subjects()} == {"a": 3.5, "b": 4}


@run_async
async def test_confirmed_values_survive_escape(trial):
    async with run_console(trial, "rp1\n12\n80\n⎋") as app:
        await wait_for_text(app, "✓ p1 height 80")
    assert list_values(trial, "p1") == [12, 80, None]


@run_async
async def test_form_shows_stored_values_units_and_ranges(trial):
    trial.record("p1", {"weight": 12.5, "fever": 0})
    async with run_console(trial, "rp1\n") as app:
        await wait_for_text(app, "weight kg, 2 to 200 ✓ saved: 12.5", "height pending", "fever no yes or no ✓ saved")


@run_async
async def test_invalid_value_is_held_without_shifting_later_fields(trial):
    async with run_console(trial, "rp1\n900\n80\nyes\n") as app:
        await wait_for_text(app, "✓ p1 fever yes", "NOT SAVED", "weight must be at most its maximum")
    assert list_values(trial, "p1") == [None, 80, 1]


@run_async
async def test_moving_up_saves_typed_value(trial):
    async with run_console(trial, "rp1\n↓80↑12\n") as app:
        await wait_for_text(app, "✓ p1 weight 12")
    assert list_values(trial, "p1") == [12, 80, None]


@run_async
async def test_mistyped_id_is_retyped_once_for_all_values(trial):
    async with run_console(trial, "rp9\n12\n80\nno\n") as app:
        await wait_for_text(app, "NOT SAVED (3 entries")
        press_keys(app, "ctrl+r")
        type_text(app, "\b1\n\n\n\n⎋⎋")
        await wait_for_text(app, "Everything is saved")
    assert list_values(trial, "p1") == [12, 80, 0]


@run_async
async def test_unknown_id_is_marked_before_any_value(trial):
    async with run_console(trial, "rp9\n") as app:
        await wait_for_text(app, "NO SUCH ID")


@run_async
async def test_form_gains_outcome_that_is_added_after_lock(trial):
    async with run_console(trial, "r") as app:
        await wait_for_text(app, "fever")
        trial.amend_design(add_outcomes=[Outcome("pulse", unit="bpm")], reason="a new device")
        await wait_for_text(app, "pulse bpm")


@run_async
async def test_tab_completes_pending_id(create_trial):
    trial = create_trial()
    trial.allocate_roster(["plot-17", "field-2"])
    async with run_console(trial, "rplo") as app:
        await wait_for_text(app, "Subject's id plot-17")
        type_text(app, "\t5\n")
        await wait_for_text(app, "✓ plot-17 5")


@run_async
async def test_down_keeps_cluster_for_next_member(create_trial):
    trial = create_trial(clustered=True)
    trial.allocate("Kolda", members=["h1", "h2"])
    async with run_console(trial, "rKolda\nh1\n10\n↓h2\n20\n") as app:
        await wait_for_text(app, "✓ h2 in Kolda 20")
    assert list_values(trial, "Kolda") == [10, 20]


@run_async
async def test_outlier_is_saved_only_when_confirmed(create_trial):
    trial = create_trial()
    enroll(trial, 8)
    trial.allocate("x")
    async with run_console(trial, "rx\n1000\n\n") as app:
        await wait_for_text(app, "far outside")
        assert trial.subject("x").outcome is None
        press_keys(app, "ctrl+y")
        await wait_for_text(app, "✓ x 1000")


@run_async
async def test_missed_enter_does_not_swap_ids_and_values(create_trial):
    trial = create_trial(method="balanced")
    trial.allocate_roster(range(1, 23))
    async with run_console(trial, "r1\n12\n2 14\n3\n15\n4\n11\n5\n") as app:
        await wait_for_text(app, "3 entries", "may be swapped", "Also: 15 4, 2 14 3")
    assert [subject.subject for subject in trial.subjects(state="observed")] == ["1"]


@run_async
async def test_pasted_rows_are_saved_or_held(create_trial):
    trial = create_trial()
    trial.allocate_roster(["a", "b", "c"])
    async with run_console(trial, "r") as app:
        paste_text(app, "a\t\nb\t1\t2\nnobody\t3\r\nc\t4\n")
        await wait_for_text(app, "NOT SAVED (3 entries", "✓ c 4")
    assert [subject.subject for subject in trial.subjects(state="observed")] == ["c"]


@run_async
async def test_pasted_column_of_ids_is_not_read_as_values(create_trial):
    trial = create_trial()
    trial.allocate_roster([103, 104, 105])
    async with run_console(trial, "r") as app:
        paste_text(app, "103\n104\n105\n7\n")
        await wait_for_text(app, "two ids", "✓ 105 7")
    assert trial.subject(103).outcome is None
