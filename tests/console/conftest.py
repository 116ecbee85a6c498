import shutil

import pytest

from tests.console.trials import create_pictured_trial, enroll_up_to
from tsna_sdk import Experiment


@pytest.fixture
def open_pictured_trial(tmp_path, tmp_path_factory):
    """Open a copy of a trial of `trials.py`, at a share of its budget. Each is built once in a run."""
    trials = []

    def open_trial(name, share=1.0):
        directory = tmp_path_factory.getbasetemp() / f"pictured-{name}-{share}"
        if not directory.exists():
            directory.mkdir()
            with create_pictured_trial(directory, name) as trial:
                enroll_up_to(trial, int(share * trial.design.budget), pending_count=9 * (share < 1))
        trials.append(Experiment.open(shutil.copy(directory / f"{name}.tsna", tmp_path)))
        return trials[-1]

    yield open_trial
    for trial in trials:
        trial.close()
