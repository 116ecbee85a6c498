from tests.console_driver import (
    get_menu_keys,
    get_screen_text,
    press_keys,
    run_async,
    run_console,
    submit_dialog,
    type_text,
    wait_for_text,
)
from tests.surveys import SECRET, USER, MockCentral
from tests.sync.helpers import SUBJECT_IDS, get_outcomes
from tsna_sdk import sync


@run_async
async def test_sync_dialog_prompts_for_login_and_imports(create_trial, start_survey_server):
    central, trial = start_survey_server(MockCentral), create_trial(method="balanced", outcome="income")
    central.delete_submission("006")
    trial.allocate_roster(SUBJECT_IDS)
    sync.link(trial, central.url, id="subject_id")
    async with run_console(trial, "7" + get_menu_keys("sync")) as app:
        await wait_for_text(app, "Preview (F2)")
        press_keys(app, "f2")
        await wait_for_text(app, f"linked to {central.host}", "Email address")
        assert central.requests == []
        type_text(app, f"{USER}\t{SECRET}✓")
        await wait_for_text(app, "'abc'", "Nothing was written")
        assert SECRET not in get_screen_text(app)
        assert get_outcomes(trial) == {}
        central.edit_submission("007", {"result-income": "75"})
        await submit_dialog(app, "Preview (F2)", "")
        await wait_for_text(app, "endline: 4 new")
    assert get_outcomes(trial) == {"001": 120.5, "003": 101, "007": 75, "008": 60}
