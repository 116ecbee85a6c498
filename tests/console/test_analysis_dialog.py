from tests.console_driver import get_menu_keys, run_async, run_console, submit_dialog, type_text, wait_for_text
from tests.helpers import enroll
from tests.report.helpers import read_rows


@run_async
async def test_dialog_writes_randomization_p_values(create_trial, tmp_path, monkeypatch):
    monkeypatch.setattr("tsna_sdk.report.package.encode_plot", lambda plot, formats: dict.fromkeys(formats, b""))
    enroll(trial := create_trial(), 40)
    async with run_console(trial) as app:
        await wait_for_text(app, "Choose")
        type_text(app, "7" + get_menu_keys("analyze"))
        await submit_dialog(app, "Permutations", "\t99")
    assert 0 < float(read_rows(tmp_path / "trial0-results/estimates.csv")[0]["randomization_p_value"]) <= 1
