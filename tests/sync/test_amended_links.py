"""A link that names a bare column, in a trial whose design is amended."""

import pytest

from tsna_sdk import InvalidInput, sync
from tsna_sdk.experiment.access import set_bookmark


@pytest.fixture
def trial(create_trial, central):
    central.set_form(["/id", "/kg", "/mood"], {"endline": ["id,kg,mood,KEY", "a,71,3,uuid:a"]})
    trial = create_trial(method="balanced", outcome="weight")
    trial.allocate("a")
    return trial


def sync_values(trial, central):
    sync.run(trial, login=central.login)
    return [observation.value for observation in trial.observations("a")]


def test_bare_column_stays_primary_after_amendment(trial, central):
    sync.link(trial, central.url, outcome="kg")
    trial.amend_design(add_outcomes=["mood"], reason="a new question")
    assert sync_values(trial, central) == [71, 3]


def test_stored_bare_column_stays_primary_after_amendment(trial, central):
    link = sync.link(trial, central.url).model_copy(update={"options": {"outcome": "kg"}})
    set_bookmark(trial, "link", link.name, link.model_dump_json())
    trial.amend_design(add_outcomes=["mood"], reason="a new question")
    assert sync_values(trial, central) == [71, 3]


def test_bare_name_of_added_outcome_imports_only_that_outcome(trial, central):
    trial.amend_design(add_outcomes=["mood"], reason="a new question")
    sync.link(trial, central.url, outcome="mood")
    assert sync_values(trial, central) == [None, 3]


def test_link_rejects_ambiguous_bare_column(trial, central):
    trial.amend_design(add_outcomes=["mood"], reason="a new question")
    with pytest.raises(InvalidInput, match="which of weight"):
        sync.link(trial, central.url, outcome="kg")
