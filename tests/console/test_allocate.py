"""The Allocate tab."""

import asyncio

import pytest

from tests.console_driver import (
    get_screen_words,
    paste_text,
    press_keys,
    run_async,
    run_console,
    type_text,
    wait_for_absence,
    wait_for_text,
)
from tests.studies import draw_noise
from tsna_sdk import Candidate, Covariate, Experiment
from tsna_tui.console.widgets.choice_picker import ChoicePicker


@pytest.fixture
def trial(create_trial):
    covariates = [Covariate("age", minimum=5, maximum=15), Covariate("sex", categories=["female", "male"])]
    return create_trial(strata=["north", "south"], baseline=covariates)


@run_async
async def test_fast_typing_and_pasting_keep_entry_order(create_trial):
    trial, ids = create_trial(method="balanced"), [f"qF{number}/?x" for number in range(10, 22)]
    async with run_console(trial, "a" + "".join(f"{name}zz\b\b\n\n" for name in ids[:6])) as app:
        paste_text(app, "\r\n".join(ids[6:]) + "\r\n")
        await wait_for_text(app, f"{ids[-1]} goes to")
    assert [subject.subject for subject in trial.subjects()] == ids


@run_async
async def test_long_id_scrolls_to_its_end(create_trial):
    async with run_console(create_trial(), "a" + "x" * 50 + "-end") as app:
        await wait_for_text(app, "xx-end")


@run_async
async def test_known_id_shows_its_arm_without_review(trial):
    trial.allocate("A1", stratum="north")
    async with run_console(trial, "aA1\n\n") as app:
        await wait_for_text(app, "REPEAT: A1 was already allocated")


@run_async
async def test_next_id_clears_previous_arm(create_trial):
    async with run_console(create_trial(), "aA1\n") as app:
        await wait_for_text(app, "A1 goes to")
        type_text(app, "A")
        await wait_for_absence(app, "goes to")


@run_async
async def test_details_are_shown_before_draw(trial):
    async with run_console(trial, "aA1\nn\n9\nf\n") as app:
        await wait_for_text(app, "the draw is final", "A1 Stratum north, age 9, sex female")
    assert trial.status().allocated == 0


@run_async
async def test_enter_confirms_details(trial):
    async with run_console(trial, "aA1\nSOUTH\n\n↓↓\n\n") as app:
        await wait_for_text(app, "A1 goes to")
    assert (trial.subject("A1").stratum, trial.subject("A1").baseline) == ("south", {"sex": "male"})


@run_async
async def test_pasted_rows_are_confirmed_together(trial):
    async with run_console(trial, "a") as app:
        paste_text(app, "A1\tnorth\t9\tmale\nA2\tsouth\t\t\n\n")
        await wait_for_text(app, "Confirm 2 subjects")
        type_text(app, "\n")
        await wait_for_text(app, "A2 goes to")
    assert trial.status().allocated == 2


@pytest.mark.parametrize(
    ("keys", "expected_text"),
    [("nroth\n", "'nroth' is not on the list"), ("n\n90\n", "at most its maximum"), ("n\n9\nx\n", "'x' is not on")],
    ids=["stratum", "range", "category"],
)
@run_async
async def test_invalid_field_is_rejected_at_once(trial, keys, expected_text):
    async with run_console(trial, f"aA1\n{keys}") as app:
        await wait_for_text(app, expected_text)


@run_async
async def test_crossed_strata_have_a_field_for_each_factor(create_trial):
    trial = create_trial(strata={"region": ["north", "south"], "sex": ["f", "m"]})
    async with run_console(trial, "aA1\ns\nm\n\n") as app:
        await wait_for_text(app, "A1 goes to")
    assert trial.subject("A1").stratum == "south/m"


@run_async
async def test_site_offers_only_its_own_strata(create_trial, tmp_path):
    home = create_trial(strata=["Kisumu", "Siaya", "Busia"])
    home.issue_site(tmp_path / "west.tsna", "west", slots=6, strata=["Kisumu", "Siaya"])
    with Experiment.open(tmp_path / "west.tsna") as site:
        async with run_console(site, "aW1\n") as app:
            await wait_for_text(app, "pick it with ↑ and ↓. Kisumu Siaya")
            assert "Busia" not in get_screen_words(app)


@run_async
async def test_outlying_baseline_is_retyped(create_trial):
    trial = create_trial(400, baseline="depth", method="balanced")
    trial.allocate_roster(Candidate(f"p{n}", baseline=3 + draw_noise(n) / 2) for n in range(30))
    async with run_console(trial, "ap99\n31.27\n") as app:
        await wait_for_text(app, "NOT SAVED", "far outside the other values of depth")
        press_keys(app, "ctrl+r", "ctrl+u")
        type_text(app, "3.127\n\n")
        await wait_for_text(app, "p99 goes to")
    assert trial.subject("p99").baseline == 3.127


@pytest.mark.parametrize(
    ("text", "expected_warning"),
    [("1\n2\n", "two ids"), ("name\t1\nAmina\t2\n", "NOT SAVED: 1"), ("A1\t3\n", "'3' is not a stratum")],
    ids=["column", "heading", "stratum"],
)
@run_async
async def test_doubtful_paste_is_held(create_trial, text, expected_warning):
    trial = create_trial(strata=[1, 2])
    async with run_console(trial, "a") as app:
        paste_text(app, text)
        await wait_for_text(app, expected_warning)
    assert trial.status().allocated == 0


@run_async
async def test_allocation_succeeds_during_concurrent_writes(create_trial):
    trial = create_trial(200, method="balanced")
    trial.allocate_roster(range(100, 160))
    async with run_console(trial) as app:
        writer_task = asyncio.to_thread(lambda: [trial.record(number, number) for number in range(100, 160)])
        type_text(app, "a777\n")
        await asyncio.gather(writer_task, wait_for_text(app, "777 goes to"))


@pytest.mark.parametrize(
    ("text", "expected"), [("n", "north"), ("SOUTH", "south"), ("sou", None), ("school 7", None), ("", None)]
)
def test_picker_completes_only_an_unambiguous_name(text, expected):
    assert ChoicePicker("Stratum", ["north", "south", "southeast", "school 79"]).get_selected(text) == expected
