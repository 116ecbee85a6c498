"""Reading an earlier trial's table, for planning."""

import json
import re

import pytest
from pytest import approx

from tests.helpers import DATA
from tests.studies import draw_noise
from tsna_sdk import TableError
from tsna_sdk.tables import read_past_trial

HARD = DATA / "exports/hard"
CASES = json.loads((HARD / "cases.json").read_text(encoding="utf-8"))
TWO_ARMS = "group;outcome;x\nA;1,5;3\nB;2;\nA;;1\nB;4;2\n"


def test_ambiguous_control_is_refused(write_csv):
    with pytest.raises(TableError, match="control="):
        read_past_trial(write_csv(TWO_ARMS))


def test_arms_have_outcomes_and_baselines(write_csv):
    past = read_past_trial(write_csv(TWO_ARMS), control="a", baseline="x")
    assert past == (([2, 4], [None, 2], None), ([1.5], [3], None))


def test_rows_without_arm_are_skipped():
    assert [len(arm.values) for arm in read_past_trial(HARD / "plan_a.csv")] == [10, 10]


@pytest.mark.parametrize("control", ["usual care", "1"])
def test_control_matches_label_or_code(control):
    assert read_past_trial(HARD / "plan_b.dta", control=control).control.values[:6] == [10, 13, 16, 19, 11, 14]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["plan_a.csv", "plan_b.dta"])
def test_plan_command_reads_past_trial(run_cli, name):
    status, output, _ = run_cli("plan", "--data", HARD / name, *CASES[name]["options"])
    assert status == 0
    assert re.search(r"(?i)budget\)?: 100", output)


def test_clustered_trial_gives_arms_and_clustering(write_csv):
    rows = [
        f"{arm},{arm}{n % 4},{draw_noise(arm, n % 4) + draw_noise(arm, n, 1):.4f}"
        for arm in ("none", "a", "b")
        for n in range(40)
    ]
    past = read_past_trial(write_csv(" / ".join(["arm,site,outcome", *rows])), cluster="site")
    assert past.names == ("a", "b", "none")
    assert len(past.control.values) == 40
    assert (past.clusters.size, past.clusters.size_cv, past.clusters.icc) == approx((10, 0, 0.5), abs=0.3)
