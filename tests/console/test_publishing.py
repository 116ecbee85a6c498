import pytest

from tests.console_driver import (
    get_menu_keys,
    open_console,
    run_app,
    run_async,
    submit_dialog,
    type_text,
    wait_for_text,
)
from tests.helpers import enroll


@pytest.mark.slow
@run_async
async def test_description_appears_in_package(create_trial, tmp_path):
    trial = create_trial()
    trial.describe(question="Two\nlines")
    enroll(trial, 40)
    app = open_console(trial)
    async with run_app(app):
        await wait_for_text(app, "Choose")
        type_text(app, "7" + get_menu_keys("describe"))
        await submit_dialog(app, "Each change is logged", "Maize\tA; B\t\t\ta voucher")
        type_text(app, get_menu_keys("package"))
        await submit_dialog(app, "New directory", "")
    description = trial.describe()
    assert (description.investigators, description.question) == (("A", "B"), "Two\nlines")
    assert description.interventions == {"treatment": "a voucher"}
    assert "Maize" in (tmp_path / "trial0-replication/README.md").read_text(encoding="utf-8")
