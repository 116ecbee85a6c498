import pytest

from tests.replication.conftest import issue_site  # noqa: F401
from tests.time_to_event.helpers import DAYS


@pytest.fixture
def trial(create_trial):
    """A trial with a horizon of 90 days, and the pending subject "a"."""
    trial = create_trial(outcome=DAYS)
    trial.allocate("a")
    return trial
