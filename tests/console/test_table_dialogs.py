"""Joined columns, missing codes by column and the roster preview, in the console's dialogs."""

from tests.console_driver import (
    fill_fields,
    get_menu_keys,
    press_keys,
    run_async,
    run_console,
    type_text,
    wait_for_text,
)
from tsna_sdk import sync


@run_async
async def test_roster_dialog_previews_and_joins_columns(create_trial):
    trial = create_trial(strata=["f/hill", "m/hill"])
    (trial.path.parent / "plots.csv").write_text("district,id,sex,site\nN,1,f,hill\nS,1,m,hill\n", "utf-8")
    async with run_console(trial, "7\nplots\n") as app:
        await wait_for_text(app, "cannot be undone", "Crossed with")
        press_keys(app, "f4")
        await wait_for_text(app, "Id prefix")
        await fill_fields(app, stratum="sex", joined_stratum="site", joined_id="district")
        press_keys(app, "f2")
        await wait_for_text(app, "Would allocate 2 subjects")
        assert trial.status().allocated == 0
        type_text(app, "✓")
        await wait_for_text(app, "Allocated 2 subjects")
    assert trial.subject("S/1").stratum == "m/hill"


@run_async
async def test_id_prefix_alone_is_refused(create_trial):
    trial = create_trial(clustered=True)
    (trial.path.parent / "plots.csv").write_text("district,village\nN,1\nS,1\n", "utf-8")
    async with run_console(trial, "7\nplots\n") as app:
        await wait_for_text(app, "cannot be undone")
        await fill_fields(app, joined_id="district")
        type_text(app, "✓")
        await wait_for_text(app, "Id prefix needs a column to join")
    assert trial.status().allocated == 0


@run_async
async def test_import_dialog_takes_missing_codes_by_column(create_trial):
    trial = create_trial(outcome=["weight", "mood"])
    trial.allocate_roster([1, 2, 3])
    (trial.path.parent / "endline.csv").write_text("id,weight,mood\n1,99,98\n2,98,99\n3,101,2\n", "utf-8")
    async with run_console(trial, f"7{get_menu_keys('import')}endline\n") as app:
        await wait_for_text(app, "Missing codes: mood=98")
        await fill_fields(app, missing="mood=98, 99")
        await wait_for_text(app, "Would import: 4 new, 0 unchanged, 2 missing")


@run_async
async def test_link_dialog_stores_joined_id(create_trial):
    trial = create_trial()
    async with run_console(trial, f"7{get_menu_keys('link')}") as app:
        await wait_for_text(app, "Other columns")
        await fill_fields(app, url="https://central.example.org/projects/1/forms/a", id="district, village")
        type_text(app, "✓")
        await wait_for_text(app, "Linked a")
    assert sync.links(trial)["a"].options == {"id": ["district", "village"]}


@run_async
async def test_remedies_name_dialog_fields(create_trial, tmp_path):
    trial = create_trial()
    trial.allocate_roster([1, 2, 3])
    (tmp_path / "wave.csv").write_text("id,outcome\n1,4\n2,5\n3,-999\n", "utf-8")
    async with run_console(trial, f"7{get_menu_keys('import')}wave\n", (120, 40)) as app:
        await wait_for_text(app, "Declare it with Missing codes: -999", "Real values: -999")


@run_async
async def test_roster_dialog_names_default_wave(create_trial, tmp_path):
    trial = create_trial(budget=400, early_stop=True)
    (tmp_path / "roster.csv").write_text("id\np1\np2\n", "utf-8")
    async with run_console(trial, "7\nroster\n") as app:
        await wait_for_text(app, "cannot be undone", "a quarter of the budget unless you give a wave size")


@run_async
async def test_import_dialog_maps_column_to_outcome_of_members(create_trial, tmp_path):
    trial = create_trial(clustered=True, outcome=["income", "debt"])
    trial.allocate("v1", members=["h1", "h2"])
    (tmp_path / "survey.csv").write_text("cluster,hh_id,cash,debt\nv1,h1,3,6\nv1,h2,5,10\n", "utf-8")
    async with run_console(trial, f"7{get_menu_keys('import')}survey\n") as app:
        await wait_for_text(app, "No column was read for income")
        await fill_fields(app, outcome="income=cash")
        await wait_for_text(app, "Would import: 4 new")
        type_text(app, "✓")
        await wait_for_text(app, "Imported: 4 new")
    assert trial.subject("v1").outcome == 4


@run_async
async def test_roster_dialog_hides_advanced_rows_until_requested(create_trial, tmp_path):
    (tmp_path / "roster.csv").write_text("id\np1\np2\n", "utf-8")
    async with run_console(create_trial(), "7\nroster\n") as app:
        await wait_for_text(app, "cannot be undone", "More (F4)")
        assert not app.screen.rows["kit"].display
        press_keys(app, "f4")
        await wait_for_text(app, "Kit column")


@run_async
async def test_import_dialog_shows_row_that_remedy_names(create_trial, tmp_path):
    trial = create_trial()
    trial.allocate_roster([1, 2, 3])
    (tmp_path / "wave.csv").write_text("id,outcome\n1,4\n2,5\n3,-999\n", "utf-8")
    async with run_console(trial, f"7{get_menu_keys('import')}wave\n", (120, 40)) as app:
        await wait_for_text(app, "Real values that look like codes")


@run_async
async def test_roster_dialog_suggests_unused_name_for_list(create_trial, tmp_path):
    (tmp_path / "roster.csv").write_text("id\np1\np2\n", "utf-8")
    (tmp_path / "trial0-arms.csv").touch()
    async with run_console(create_trial(), "7\nroster\n") as app:
        await wait_for_text(app, "trial0-arms-2.csv")
