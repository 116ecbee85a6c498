"""Declaring a blinded trial and ending its blinding, in the console and by command."""

import pytest

from tests.console.test_new_trial import fill_form, lock_design
from tests.console_driver import run_async, run_console, submit_dialog, type_text, wait_for_text
from tsna_sdk import Experiment


@pytest.fixture
def finished_trial(create_trial, tmp_path):
    trial = create_trial(budget=8, method="balanced", blinded=True)
    trial.issue_site(tmp_path / "north.tsna", "north", slots=8)
    with Experiment.open(tmp_path / "north.tsna") as site:
        site.record_many({row.subject: int(row.subject) for row in site.allocate_roster(range(8))})
    trial.merge(tmp_path / "north.tsna")
    return trial


@run_async
async def test_form_creates_blinded_trial(tmp_path):
    async with run_console(tmp_path, "n") as app:
        await fill_form(app, file="drug", budget="40", blinded=True)
        design = await lock_design(app, tmp_path / "drug.tsna")
    assert design.blinded


@run_async
async def test_ending_blinding_shows_result(finished_trial):
    async with run_console(finished_trial) as app:
        await wait_for_text(app, "The result is hidden")
        await app.screen.action_execute("reveal_all")
        await submit_dialog(app, "This permanently shows", "database lock")
        type_text(app, "6")
        await wait_for_text(app, "Choose control")


@pytest.mark.parametrize("blinded", [False, True])
@run_async
async def test_palette_offers_end_of_blinding_only_in_blinded_trial(create_trial, blinded):
    async with run_console(create_trial(blinded=blinded)) as app:
        await wait_for_text(app, "Next:")
        assert ("End the blinding" in [command.title for command in app.screen.list_commands()]) == blinded


@pytest.mark.parametrize("arguments", [["--budget", 40, "--blinded"], ["--from", "design.toml"]])
def test_new_command_declares_blinding(run_cli, tmp_path, arguments):
    (tmp_path / "design.toml").write_text("budget = 40\nblinded = true", "utf-8")
    run_cli("new", "drug.tsna", *arguments)
    with Experiment.open(tmp_path / "drug.tsna") as trial:
        assert trial.status().blinded


def test_reveal_all_command_prints_result(run_cli, finished_trial):
    _, output, _ = run_cli("reveal", finished_trial.path, "--all", "--reason", "database lock")
    assert finished_trial.estimate().sentence in " ".join(output.split())


@pytest.mark.parametrize("arguments", [[], ["1", "--all"]])
def test_reveal_command_requires_either_id_or_all(run_cli, finished_trial, arguments):
    _, _, errors = run_cli("reveal", finished_trial.path, *arguments, "--reason", "a rash")
    assert "Give either one subject's id, or --all" in errors
    assert finished_trial.status().blinded
