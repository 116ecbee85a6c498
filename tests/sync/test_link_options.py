"""A link's import options, from storage through a pull."""

import pytest

from tsna_sdk import Experiment, sync
from tsna_sdk.tables import ImportOptions

OPTIONS = ImportOptions(id=["district", "plot"], missing={"mood": [99]})


@pytest.fixture
def plots_form(central):
    """Plot numbers restart in each district, and 99 is both a real weight and the missing code for mood."""
    lines = ["district,plot,weight,mood,KEY", "North,1,99,99,uuid:a", "South,1,101,3,uuid:b", "South,2,97,4,uuid:c"]
    central.set_form(["/district", "/plot", "/weight", "/mood"], {"endline": lines})
    return central


@pytest.fixture
def linked_trial(create_trial, plots_form):
    trial = create_trial(method="balanced", outcome=["weight", "mood"])
    sync.link(trial, plots_form.url, name="enroll", roster=True, id=["district", "plot"])
    sync.link(trial, plots_form.url, OPTIONS)
    return trial


def test_pull_joins_id_columns(linked_trial, plots_form):
    assert sync.run(linked_trial, login=plots_form.login)
    outcomes = {subject.subject: subject.outcome for subject in linked_trial.subjects()}
    assert outcomes == {"North/1": 99, "South/1": 101, "South/2": 97}


def test_pull_applies_missing_code_to_its_column(linked_trial, plots_form):
    sync.run(linked_trial, login=plots_form.login)
    assert [observation.state for observation in linked_trial.observations("North/1")] == ["observed", "missing"]


def test_second_pull_changes_nothing(linked_trial, plots_form):
    sync.run(linked_trial, login=plots_form.login)
    assert sync.run(linked_trial, login=plots_form.login).results["endline"].unchanged == 6


def test_stored_link_restores_options(linked_trial):
    with Experiment.open(linked_trial.path) as reopened:
        link = sync.links(reopened)["endline"]
    assert link.options == {"id": ["district", "plot"], "missing": {"mood": [99]}}
    assert link.import_options == OPTIONS
