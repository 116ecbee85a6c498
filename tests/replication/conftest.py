import pytest

from tsna_sdk import Experiment


@pytest.fixture
def issue_site(tmp_path):
    """Return a function that issues and opens a site file. It closes the earlier one first, as Windows requires."""
    handles = {}

    def issue_and_open(home, name, slots=0, **options):
        path = tmp_path / f"{home.path.stem}-{name.lower()}.tsna"
        if path in handles:
            handles[path].close()
        try:
            home.issue_site(path, name, slots=slots, **options)
        finally:
            if path.exists():
                handles[path] = Experiment.open(path, operator=name)
        return handles[path]

    yield issue_and_open
    for handle in handles.values():
        handle.close()
