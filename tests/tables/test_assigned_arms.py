"""A roster whose subjects already have arms or kits."""

import pytest

from tests.console_driver import run_async, run_console, submit_dialog, wait_for_text
from tests.helpers import get_arms
from tsna_sdk import Experiment, InvalidInput, TableError, tables
from tsna_tui.console.dialogs.tables import RosterForm

LOTTERY = "id,arm / a,Treatment / b,control / c,treatment / d,"


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize(
    "text", [LOTTERY, "id,Arm / a,T / b,C", "id,treat / a,1 / b,0", "id,Group / a,control / b,treatment"]
)
def test_roster_with_arms_is_refused_before_any_draw(create_trial, write_csv, text, dry_run):
    trial = create_trial()
    with pytest.raises(TableError, match="already gives an arm"):
        tables.import_roster(trial, write_csv(text), dry_run=dry_run)
    assert trial.status().allocated == 0


@pytest.mark.parametrize("text", ["id,arm / a, / b,NA", "id,group / a,1 / b,2", "id,kit / a,1001 / b,1002"])
def test_column_without_arms_is_ignored(create_trial, write_csv, text):
    assert len(tables.import_roster(create_trial(), write_csv(text)).allocations) == 2


def test_baseline_named_arm_is_not_an_assignment(create_trial, write_csv):
    result = tables.import_roster(create_trial(baseline="arm"), write_csv("id,arm / a,24.5 / b,27.1"))
    assert len(result.allocations) == 2


def test_accepted_column_is_ignored(create_trial, write_csv):
    result = tables.import_roster(create_trial(), write_csv(LOTTERY), accept=["arm"])
    assert result.allocations == create_trial().allocate_roster(list("abcd"))


def test_assigned_column_is_recorded_and_blanks_wait(create_trial, write_csv):
    trial = create_trial()
    result = tables.import_roster(trial, write_csv(LOTTERY), assigned="arm", reason="a lottery")
    assert get_arms(trial) == {"a": "treatment", "b": "control", "c": "treatment"}
    assert result.waiting == ["d"]


def test_recorded_roster_then_draws_for_the_rest(create_trial, write_csv):
    trial = create_trial()
    tables.import_roster(trial, write_csv(LOTTERY), assigned="arm", reason="a lottery")
    result = tables.import_roster(trial, write_csv(LOTTERY))
    assert [allocation.stage for allocation in result.allocations] == ["recorded"] * 3 + ["pilot"]


def test_dry_run_records_nothing(create_trial, write_csv):
    trial = create_trial()
    result = tables.import_roster(trial, write_csv(LOTTERY), assigned="arm", reason="a lottery", dry_run=True)
    assert (result.would_allocate, trial.status().allocated) == (3, 0)


def test_indicator_is_read_as_treatment_and_control(create_trial, write_csv):
    trial = create_trial(treatment="voucher", control="none")
    result = tables.import_roster(trial, write_csv("id,won / a,1 / b,0"), assigned="won", reason="a lottery")
    assert get_arms(trial) == {"a": "voucher", "b": "none"}
    assert "Read 0 as none, 1 as voucher." in result.notes


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("id,arm / a,1 / b,2", "arm", "arm must be one of treatment, control, got '1'"),
        ("id,is_control / a,1 / b,0", "is_control", "arm must be one of"),
        ("id,arm / a, / b,", "arm", "blank for every subject"),
        ("id,arm / a,control", "id", "is read as the id"),
    ],
)
def test_unclear_column_records_nobody(create_trial, write_csv, text, column, message):
    with pytest.raises(TableError, match=message):
        tables.import_roster(create_trial(), write_csv(text), assigned=column, reason="a lottery")


def test_members_must_agree_on_their_cluster_arm(create_trial, write_csv):
    roster = write_csv("id,member,arm / v1,a,control / v1,b,treatment / v2,a,control")
    with pytest.raises(TableError, match="The rows of 'v1' disagree"):
        tables.import_roster(
            create_trial(clustered=True), roster, id="id", member="member", assigned="arm", reason="lottery"
        )


@pytest.mark.parametrize(
    "options",
    [
        {"assigned": "arm"},
        {"reason": "x"},
        {"assigned": "arm", "kit": "arm"},
        {"kit": "arm", "reason": "x", "count": 2},
    ],
)
def test_inconsistent_options_are_rejected(create_trial, write_csv, options):
    with pytest.raises(InvalidInput):
        tables.import_roster(create_trial(), write_csv(LOTTERY), **options)


def test_note_says_that_recorded_arms_exceed_the_funds(create_trial, write_csv):
    trial = create_trial(budget=None, cost={"treatment": 10, "control": 1}, funds=40)
    roster = write_csv("id,arm / " + " / ".join(f"s{index},treatment" for index in range(5)))
    assert "exceed the funds by 10" in str(tables.import_roster(trial, roster, assigned="arm", reason="a lottery"))


def test_command_enters_a_lost_site_by_kit(create_trial, write_csv, run_cli, tmp_path):
    home = create_trial()
    home.issue_site(tmp_path / "north.tsna", "north", slots=4, sealed=True)
    arms_by_kit = {kit.number: kit.arm for kit in home.kits()}
    with Experiment.open(tmp_path / "north.tsna") as site:
        kits = {name: site.allocate(name).kit for name in "ab"}
    home.write_off("north", reason="stolen")
    roster = write_csv(f"id,kit / a,{kits['a']} / b,{kits['b']}")
    assert "--kit kit --reason" in " ".join(run_cli("allocate", home.path, "--roster", roster)[2].split())
    run_cli("allocate", home.path, "--roster", roster, "--kit", "kit", "--reason", "from paper")
    assert get_arms(home) == {name: arms_by_kit[kit] for name, kit in kits.items()}


@run_async
async def test_roster_dialog_records_arms(create_trial, write_csv):
    trial = create_trial()
    async with run_console(trial) as app:
        await wait_for_text(app, "Dashboard")
        form = RosterForm(app.screen.session, write_csv(LOTTERY))
        await app.push_screen(form)
        await wait_for_text(app, "cannot be undone")
        form.rows["assigned"].field.value, form.rows["reason"].field.value = "arm", "a lottery"
        await submit_dialog(app, "draws none", "")
    assert trial.status().recorded == 3


def test_treatment_and_control_stand_for_two_named_arms(create_trial, write_csv):
    trial = create_trial(treatment="sms", control="usual")
    tables.import_roster(trial, write_csv("id,treat / a,Treatment / b,Control"), assigned="treat", reason="Stata")
    assert get_arms(trial) == {"a": "sms", "b": "usual"}


def test_word_that_names_other_arm_is_not_read_as_indicator(create_trial, write_csv):
    trial = create_trial(treatment="new drug", control="treatment")
    with pytest.raises(TableError, match="got 'Control'"):
        tables.import_roster(trial, write_csv("id,treat / a,Treatment / b,Control"), assigned="treat", reason="Stata")
