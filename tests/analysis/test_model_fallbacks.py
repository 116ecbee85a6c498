"""Samples for which the usual model would lose most of its precision, or all of it."""

import pytest

from tests.studies import build_villages, draw_noise, run_to_finish
from tsna_sdk import Candidate


@pytest.mark.parametrize(("rare", "common"), [("rare", "common"), (1, 0)])
def test_rare_value_with_imputation_keeps_precision(create_trial, rare, common):
    trial = create_trial(200, method="balanced", baseline="group")
    groups = [rare, *[None] * 8, *[common] * 191]
    trial.allocate_roster([Candidate(index, baseline={"group": group}) for index, group in enumerate(groups)])
    trial.record_many({index: draw_noise(index) for index in range(200)})
    assert trial.estimate().standard_error == pytest.approx((4 / 200) ** 0.5, rel=0.2)


def test_block_within_one_stratum_keeps_standard_error(create_trial):
    trial = create_trial(70, treatment="a", clustered=True, strata=[f"s{index}" for index in range(15)])
    roster = [
        Candidate(village.subject, f"s{min(index // 2, 14)}", members=village.members)
        for index, village in enumerate(build_villages(70))
    ]
    assert run_to_finish(trial, roster).estimate().standard_error > 0
