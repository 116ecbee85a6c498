"""The console's withdrawal dialog has no preselected answer on the subject's data."""

from tests.console_driver import run_async, run_console, type_text, wait_for_text
from tests.helpers import enroll


@run_async
async def test_withdraw_dialog_requires_choice_on_data(create_trial):
    trial = create_trial()
    enroll(trial, 1)
    async with run_console(trial, "4") as app:
        await wait_for_text(app, "observed")
        type_text(app, "w")
        await wait_for_text(app, "Their data")
        type_text(app, "asked to✓")
        await wait_for_text(app, "Choose whether to keep or erase")
        assert trial.subject(1).state == "observed"
        type_text(app, "↓  ✓")
        await wait_for_text(app, "erased its values")
