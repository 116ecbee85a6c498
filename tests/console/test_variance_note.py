"""The variance panel's note on pilot SDs that disagree with the current SDs."""

import pytest

from tests.helpers import enroll
from tsna_tui.console.dashboard.arms import build_variance_section


@pytest.mark.parametrize(
    ("current_sds", "pilot_sds", "expected"),
    [
        ((5, 5), (9, 3), ["The shares follow the pilot's SDs, which were highest in treatment."]),
        ((9, 3), (3, 9), ["The shares follow the pilot's SDs, which were highest in control."]),
        ((9, 3), (5, 5), ["The shares follow the pilot's SDs, which were about equal."]),
        ((9, 3), (8, 4), []),
        ((5, 5), (4, 4), []),
        ((9, 3), (None, 4), []),
    ],
)
def test_note_appears_when_pilot_disagrees(create_trial, current_sds, pilot_sds, expected):
    trial = create_trial()
    enroll(trial, 8)
    status = trial.status()
    arms = {
        name: arm.model_copy(update={"sd": sd, "variance": sd**2})
        for (name, arm), sd in zip(status.arms.items(), current_sds, strict=True)
    }
    status = status.model_copy(update={"arms": arms, "pilot_sds": dict(zip(arms, pilot_sds, strict=True))})
    lines = build_variance_section(trial.design, status, {}).draw(76, 100)
    assert [line.plain for line in lines if line.plain.startswith("The shares")] == expected
