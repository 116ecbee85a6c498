import pytest

from tests.surveys import SECRET, USER, MockCentral
from tests.sync.helpers import SUBJECT_IDS
from tsna_sdk import sync


@pytest.fixture
def central(start_survey_server):
    """The recorded form, with its two invalid incomes corrected."""
    server = start_survey_server(MockCentral)
    server.edit_submission("006", {"result-income": "1250"})
    server.edit_submission("007", {"result-income": "75"})
    return server


@pytest.fixture
def unlinked_trial(create_trial):
    trial = create_trial(method="balanced", outcome="income")
    trial.allocate_roster(SUBJECT_IDS)
    return trial


@pytest.fixture
def trial(unlinked_trial, central):
    sync.link(unlinked_trial, central.url, id="subject_id")
    return unlinked_trial


@pytest.fixture
def environment_login(central, monkeypatch):
    for name, value in {"HOST": central.host, "USER": USER, "SECRET": SECRET}.items():
        monkeypatch.setenv(f"TSNA_SYNC_{name}", value)
