"""The console's help shows the glossary, without the pilot's terms in a trial that has no pilot."""

from tests.console_driver import get_screen_words, run_async, run_console, wait_for_text
from tsna_tui.glossary import list_terms


def test_terms_without_pilot_never_mention_it():
    assert "pilot" not in str(list_terms(has_pilot=False)).lower()


@run_async
async def test_help_lists_pilot_keys_and_terms(create_trial):
    async with run_console(create_trial(), "?") as app:
        await wait_for_text(app, "Close the pilot")
        await wait_for_text(app, "Adaptive stage")


@run_async
async def test_help_omits_pilot_in_balanced_trial(create_trial):
    async with run_console(create_trial(method="balanced"), "?") as app:
        await wait_for_text(app, "Switch tabs", "Attrition")
        assert "pilot" not in get_screen_words(app)
