"""Whole results, frozen under ANALYSIS_RULES_VERSION. `verify` recomputes every stored result of that version.

If a changed rule fails this test, raise the version and run: python -m tests.analysis.test_version
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from tests.analysis.estimatr_cases import run_live_trial
from tsna_sdk import Design, Experiment
from tsna_sdk.model.version import ANALYSIS_RULES_VERSION

EXPECTED_PATH = Path(__file__).with_name(f"results-v{ANALYSIS_RULES_VERSION}.json")
MONITORED_DESIGNS = {
    "early-stop": {"early_stop": True, "margin": 0.1, "take_up": "received"},
    "binary": {"binary": True, "early_stop": True, "stop_rule": "prove", "goal": "minimize"},
    "viewed": {"cap": True, "take_up": "received"},
}
CASE_NAMES = ["live-drop", "live-gaps", "live-cluster-pairs", *MONITORED_DESIGNS]


def run_monitored_trial(path, name):
    """Run four waves with unequal attrition, view the comparison if `name` is "viewed", and finish by hand."""
    trial = Experiment.create(path, Design(budget=400, method="balanced", **MONITORED_DESIGNS[name]), seed=1)
    noise = np.random.RandomState(1).normal(size=(400, 3)).tolist()
    for start in range(0, 320, 80):
        if trial.status().stage == "finished":
            break
        outcomes, receipts, lost_subjects = {}, {}, []
        for allocation in trial.allocate_roster(range(start, start + 80), count=80):
            index, shift = int(allocation.subject), 0.5 * (allocation.arm == "treatment")
            value = noise[index][0] + shift
            receipts[index] = noise[index][1] + 4 * shift > 1
            if noise[index][2] + shift > 1.4:
                lost_subjects.append(index)
            else:
                outcomes[index] = value > 1.3 if trial.design.binary else value
        if trial.design.take_up:
            trial.record_many(receipts, outcome="received")
        trial.mark_many_missing(lost_subjects, reason="not found")
        trial.record_many(outcomes)
    if name == "viewed":
        trial.estimate()
    trial.finish(reason="end of season")
    return trial


def flatten_fields(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, item in items for name, leaf in flatten_fields(item, f"{path}/{key}").items()}


def compute_figures(directory, name):
    """Return what `verify` recomputes: each interim decision, and the result without its wording."""
    run_trial = run_monitored_trial if name in MONITORED_DESIGNS else run_live_trial
    with run_trial(directory / f"{name}.tsna", name) as trial:
        result = trial.status().recommendation.model_dump(mode="json", exclude={"sentence", "notes"})
        looks = [f"{event.type} at {event.information}" for event in trial.events() if hasattr(event, "information")]
    return result | {"looks": looks}


@pytest.mark.parametrize("name", CASE_NAMES)
def test_result_is_unchanged_within_rules_version(name, tmp_path):
    frozen = flatten_fields(json.loads(EXPECTED_PATH.read_text(encoding="utf-8"))[name])
    expected = {path: approx(value, rel=1e-8) if isinstance(value, float) else value for path, value in frozen.items()}
    assert flatten_fields(compute_figures(tmp_path, name)) == expected


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        lines = [f'"{name}": {json.dumps(compute_figures(Path(temporary_directory), name))}' for name in CASE_NAMES]
    # Mode "x" keeps the results of an existing version from being overwritten.
    with EXPECTED_PATH.open("x", encoding="utf-8") as file:
        print("{", ",\n".join(lines), "}", sep="\n", file=file)
