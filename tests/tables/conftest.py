import pytest


@pytest.fixture
def enrolled(create_trial):
    """Return a function that creates a balanced trial and allocates `ids` in order."""

    def create(ids=range(1, 7), **fields):
        trial = create_trial(method="balanced", **fields)
        for subject in ids:
            trial.allocate(subject)
        return trial

    return create
