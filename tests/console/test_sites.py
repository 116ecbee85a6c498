"""Sites, in the console of the home file and of a site's file."""

import pytest

from tests.console_driver import (
    get_menu_keys,
    get_screen_text,
    get_screen_words,
    run_async,
    run_console,
    submit_dialog,
    type_text,
    wait_for_text,
)
from tsna_sdk import Experiment


@pytest.fixture
def home(create_trial, tmp_path):
    trial = create_trial(treatment="drug", control="placebo")
    for name in ("north", "south"):
        trial.issue_site(tmp_path / f"trial0-{name}.tsna", name, slots=5, sealed=True)
    return trial


@pytest.fixture
def site(home, tmp_path):
    with Experiment.open(tmp_path / "trial0-north.tsna") as trial:
        trial.allocate("N1"), trial.allocate("N2")
        yield trial


@run_async
async def test_sites_tab_appears_with_first_site(create_trial):
    async with run_console(create_trial(), "7" + get_menu_keys("site")) as app:
        await wait_for_text(app, "40 slots are free")
        assert "8 Sites" not in get_screen_words(app)
        await submit_dialog(app, "40 slots are free", "north\n10\n")
        await wait_for_text(app, "8 Sites")


@run_async
async def test_enter_reissues_selected_site(home):
    async with run_console(home, "8↓\n") as app:
        await submit_dialog(app, "Issue a site file", "3")
    assert {name: site.slots for name, site in home.status().sites.items()} == {"north": 5, "south": 3}


@run_async
async def test_selected_site_is_written_off(home):
    async with run_console(home, "8↓w") as app:
        await submit_dialog(app, "◂ south ▸", "\tstolen")
        await wait_for_text(app, "The file of south was written off")


@run_async
async def test_merge_updates_sites_counts(home, site):
    async with run_console(home, "8mnorth\n") as app:
        await submit_dialog(app, "merges the entries", "")
        await wait_for_text(app, "north sealed 3 2 2")


@run_async
async def test_kits_are_printed(home, tmp_path):
    async with run_console(home, "8k") as app:
        await submit_dialog(app, "envelope cards", "")
    assert (tmp_path / "trial0-kits.csv").exists()


@run_async
async def test_home_of_sealed_sites_warns_before_open_allocation(home):
    async with run_console(home, "aH1\n") as app:
        await wait_for_text(app, "would get an open arm")


@run_async
async def test_sealed_site_shows_no_arm_in_any_tab(site):
    steps = {
        "": "Latest events",
        "aN3\n": "N3 gets",
        "⎋rN3\n4\n": "✓ N3 4",
        "⎋4": "allocated N1",
        "5": "back to 1, of",
        "6": "no result",
        "7": "this trial",
        "i": "Only the home",
    }
    body_texts = []
    async with run_console(site, size=(120, 42)) as app:
        for keys, expected_text in steps.items():
            type_text(app, keys)
            await wait_for_text(app, expected_text)
            body_texts.append(get_screen_text(app).replace("drug against placebo", ""))
    assert [text for text in body_texts if "drug" in text or "placebo" in text] == []


@run_async
async def test_unblinding_takes_typed_id_over_selected_subject(site):
    async with run_console(site, "4") as app:
        await wait_for_text(app, "Page 1", "allocated N1")
        await app.screen.action_execute("reveal")
        await submit_dialog(app, "Unblind a subject", "N2\na reaction")
        await wait_for_text(app, "For the arm of N2")
