import pytest

from tsna_sdk.planning import evaluation


@pytest.fixture(scope="module")
def quick_plans():
    """Give each of a plan's simulations 3,000 replications, so that a size is accurate to about 5%."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(evaluation, "MAX_REPLICATIONS", 3_000)
        yield
