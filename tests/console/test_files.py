"""The Files tab."""

import shutil

import pytest

from tests.console_driver import (
    get_menu_keys,
    get_screen_words,
    press_keys,
    run_async,
    run_console,
    submit_dialog,
    type_text,
    wait_for_absence,
    wait_for_text,
)
from tests.helpers import DATA, enroll
from tsna_sdk import Experiment, FileError, tables
from tsna_tui.console import file_opener
from tsna_tui.console.catalog import FILE_ACTIONS


@pytest.fixture
def opened_paths(monkeypatch):
    paths = []
    monkeypatch.setattr(file_opener, "open_file", paths.append)
    return paths


def test_each_action_has_its_own_key():
    assert len({action.key for action in FILE_ACTIONS.values()} - {"", "F"}) == len(FILE_ACTIONS)


@run_async
async def test_menu_hides_actions_that_do_not_apply(create_trial):
    async with run_console(create_trial(), "7") as app:
        await wait_for_text(app, "Back up and verify", "Verify the trial")
        words = get_screen_words(app)
    assert [name for name in ("kits", "restore", "package") if FILE_ACTIONS[name].title in words] == []


@pytest.mark.parametrize(
    ("action", "pattern"),
    [("export", "*.csv"), ("report", "*.html"), ("protocol", "*-protocol.md"), ("backup", "*-2*.tsna")],
)
@run_async
async def test_action_writes_beside_trial(create_trial, tmp_path, action, pattern):
    async with run_console(create_trial(), "7" + get_menu_keys(action)) as app:
        await submit_dialog(app, "Save as", "")
    assert len(list(tmp_path.glob(pattern))) == 1


@run_async
async def test_written_file_can_be_opened(create_trial, tmp_path, opened_paths):
    async with run_console(create_trial(), "7" + get_menu_keys("export")) as app:
        await submit_dialog(app, "Save as", "")
        await wait_for_text(app, "ctrl+o opens it")
        press_keys(app, "ctrl+o")
        await wait_for_text(app, "Opening trial0.csv")
    assert opened_paths == [tmp_path / "trial0.csv"]


@run_async
async def test_enter_opens_listed_file(create_trial, tmp_path, opened_paths):
    trial = create_trial()
    async with run_console(trial, "7") as app:
        await wait_for_text(app, "trial0.tsna this trial")
        type_text(app, "\t\n")
        await wait_for_text(app, "Opening")
    assert opened_paths == [trial.path]


@pytest.mark.parametrize("name", ["setup.exe", "run.sh", "t.tsna"])
def test_only_documents_are_opened(tmp_path, name):
    (tmp_path / name).touch()
    with pytest.raises(FileError, match="not a document"):
        file_opener.open_file(tmp_path / name)


@run_async
async def test_report_dialog_states_cost_of_interim_analysis(create_trial):
    async with run_console(create_trial(), "7" + get_menu_keys("report")) as app:
        await wait_for_text(app, "55% wider", "◂ no ▸ The arms are not compared")


@run_async
async def test_import_with_problems_writes_nothing_until_they_are_skipped(create_trial, tmp_path):
    trial = create_trial(9, method="balanced", outcome="yield_kg")
    for name in ("roster_excel_utf8.csv", "odk_central.csv"):
        shutil.copy(DATA / "exports" / name, tmp_path)
    tables.import_roster(trial, tmp_path / "roster_excel_utf8.csv")
    async with run_console(trial, f"7{get_menu_keys('import')}odk\n") as app:
        await wait_for_text(app, "Would import: 5 new", "2 problems")
        type_text(app, "✓")
        await wait_for_text(app, "Nothing was written")
        app.screen.set_values(skip_problems=True)
        type_text(app, "✓")
        await wait_for_text(app, "Imported: 5 new")


@run_async
async def test_verify_reports_success(create_trial):
    async with run_console(create_trial(), "7" + get_menu_keys("verify")) as app:
        await submit_dialog(app, "Repair", "")
        await wait_for_text(app, "Verified")


@pytest.fixture
def backup(create_trial, tmp_path):
    trial = create_trial()
    enroll(trial, 3)
    trial.backup(tmp_path / "copy.tsna")
    with Experiment.open(tmp_path / "copy.tsna") as copy:
        yield copy


@run_async
async def test_backup_rejects_allocation(backup):
    async with run_console(backup, "a44\n") as app:
        await wait_for_text(app, "BACKUP", "NOT SAVED", "Restore, under the backup's 7 Files")


@pytest.fixture
def restored(backup, tmp_path):
    with Experiment.restore(backup.path, tmp_path / "restored.tsna") as trial:
        yield trial


@run_async
async def test_restored_trial_warns_before_allocation(restored):
    async with run_console(restored, "a44\n") as app:
        await wait_for_text(app, "NOT SAVED", "was restored from a backup")
    assert restored.status().allocated == 3


@run_async
async def test_confirming_restore_ends_its_warning(restored):
    async with run_console(restored) as app:
        await wait_for_text(app, "RESTORED")
        await app.screen.action_execute("confirm_restore")
        await submit_dialog(app, "Confirm this only if", "")
        await wait_for_absence(app, "RESTORED")


@run_async
async def test_backup_can_be_restored(backup, tmp_path):
    async with run_console(backup, "7" + get_menu_keys("restore")) as app:
        await submit_dialog(app, "copy-restored.tsna", "")
    with Experiment.open(tmp_path / "copy-restored.tsna") as restored:
        assert not restored.is_backup
