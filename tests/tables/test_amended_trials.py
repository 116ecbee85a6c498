"""Rosters and exports of a trial that was amended after allocation."""

import json

import pytest

from tsna_sdk import Candidate, TableError, tables


@pytest.mark.parametrize("baseline", [None, "age"])
def test_roster_may_lack_added_baseline(create_trial, tmp_path, baseline):
    trial = create_trial(baseline=baseline)
    trial.amend_design(add_baselines=["income"], reason="a late survey")
    (tmp_path / "roster.csv").write_text("id,age\na,31\nb,32\n", "utf-8")
    result = tables.import_roster(trial, tmp_path / "roster.csv")
    assert len(result.allocations) == 2
    assert "No column was read for income." in result.notes


def test_roster_requires_original_baselines(create_trial, tmp_path):
    trial = create_trial(baseline=["age", "height"])
    trial.amend_design(add_baselines=["income"], reason="a late survey")
    (tmp_path / "roster.csv").write_text("id,age\na,31\nb,32\n", "utf-8")
    with pytest.raises(TableError, match="baseline height"):
        tables.import_roster(trial, tmp_path / "roster.csv", baseline="age")


def test_exported_log_has_no_baseline_ranks_after_erasure(create_trial, tmp_path):
    trial = create_trial(baseline="age", method="balanced")
    trial.allocate_roster([Candidate(f"p{age}", baseline=age) for age in range(20, 32)])
    assert trial.history("p25")[0].slot
    trial.withdraw("p25", reason="took back consent")
    lines = tables.export(trial, tmp_path / "log.jsonl").read_text("utf-8").splitlines()
    assert [line for line in lines if json.loads(line).get("slot")] == []
    assert trial.verify()
