"""The cases that are compared with R's estimatr. To regenerate estimatr.csv: python -m tests.analysis.estimatr_cases

Only raw columns reach estimatr.R, which derives the blocks, weights, covariates and slopes itself.
"""

import csv
import subprocess
import tempfile
import zlib
from itertools import product
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from tests.analysis.samples import Sample
from tsna_sdk import Candidate, Design, Experiment
from tsna_sdk.allocation import policies

EXPECTED_PATH = Path(__file__).with_name("estimatr.csv")
COVARIATE_SETS = {
    "none": [],
    "number": ["number"],
    "category": ["category", "number"],
    "gaps": ["sparse_number", "sparse_category", "nearly_complete"],
    "member": ["member_number", "number"],
}
# The numbers of periods, sites and strata. With "drop", the first treatment is absent from the last period.
BLOCKINGS = {
    "none": (1, 1, 1),
    "periods": (2, 1, 1),
    "strata": (1, 1, 4),
    "crossed": (2, 2, 2),
    "small_strata": (1, 1, 12),
    "drop": (3, 1, 2),
}


class GridCase(NamedTuple):
    arm_count: int
    blocking: str
    covariates: str
    cluster_weight: str
    unit_count: int

    def __str__(self):
        return "-".join(map(str, self))


GRID_CASES = [
    case
    for case in map(GridCase._make, product((2, 3), BLOCKINGS, COVARIATE_SETS, ("none", "members", "equal"), (48, 150)))
    if (case.arm_count > 2 or case.blocking != "drop")
    and (case.cluster_weight != "none" or case.covariates != "member")
]
GRID_CASES += [GridCase(6, "strata", "category", "none", 400), GridCase(4, "drop", "number", "members", 100)]
# Above 1,000 degrees of freedom, they are approximated.
GRID_CASES += [GridCase(2, blocking, "gaps", "none", 1_300) for blocking in ("none", "crossed")]


def generate_covariates(rng, count):
    """Return every kind of covariate that is fixed for a unit, by name."""

    def remove_values(values, share):
        return [None if rng.random_sample() < share else value for value in values.tolist()]

    return {
        "number": rng.normal(50, 10, count).round(3).tolist(),
        "category": rng.choice(["north", "south", "east"], count, p=[0.45, 0.3, 0.25]).tolist(),
        "sparse_number": remove_values(rng.normal(size=count).round(3), 0.3),
        "sparse_category": remove_values(rng.choice(["f", "m"], count), 0.3),
        "nearly_complete": remove_values(rng.normal(size=count).round(3), 0.03),
    }


def generate_sample(case):
    """Return unbalanced, heteroscedastic data. numpy's legacy generator has a frozen stream."""
    rng, count = np.random.RandomState(zlib.crc32(str(case).encode())), case.unit_count
    period, site, stratum = (rng.randint(level_count, size=count) for level_count in BLOCKINGS[case.blocking])
    arm = rng.permutation(np.arange(count) % case.arm_count)
    if case.blocking == "drop":
        arm = np.where(period == 2, rng.randint(1, case.arm_count, size=count), arm)
    is_clustered = case.cluster_weight != "none"
    unit = np.repeat(np.arange(count), rng.randint(1, 8, size=count) if is_clustered else 1)
    covariates = {name: [values[index] for index in unit] for name, values in generate_covariates(rng, count).items()}
    covariates["member_number"] = rng.normal(size=unit.size).round(3).tolist()
    outcome = (period + stratum + 0.4 * arm + rng.normal(size=count))[unit]
    outcome += (1 + arm[unit]) * (np.array(covariates["number"]) / 10 - 5 + rng.normal(size=unit.size))
    return Sample(
        arm[unit],
        {"outcome": outcome + covariates["member_number"]},
        period[unit],
        site[unit],
        stratum[unit],
        cluster=unit if is_clustered else None,
        covariates={name: covariates[name] for name in COVARIATE_SETS[case.covariates]},
        last_periods={"a": 1} if case.blocking == "drop" else {},
    )


_THREE_ARMS = {"treatment": ["a", "b"]}
_STRATA = {"strata": [f"s{index}" for index in range(3)]}
LIVE_DESIGNS = {
    "live-field": {"budget": 80},
    "live-paper": {"budget": 80, "method": "paper", "baseline": "number"},
    "live-pairs": {"budget": 60, "strata": [f"s{index}" for index in range(30)], "baseline": "number"},
    "live-ratio": {"budget": 120, **_THREE_ARMS, "method": "balanced", "ratio": [1, 2, 3], "baseline": "number"},
    "live-drop": {"budget": 480, **_THREE_ARMS, **_STRATA, "baseline": COVARIATE_SETS["category"]},
    "live-gaps": {"budget": 150, **_STRATA, "baseline": COVARIATE_SETS["gaps"]},
    "live-clusters": {"budget": 48, **_THREE_ARMS, **_STRATA, "clustered": True, "baseline": "number"},
    "live-cluster-pairs": {"budget": 40, "strata": [f"s{index}" for index in range(20)], "clustered": True},
    "live-clusters-equal": {"budget": 30, **_STRATA, "clustered": True, "cluster_weight": "equal"},
}


def run_live_trial(path, name):
    """Run a trial in waves to its finish, and return it open. Treatment b is harmful, and 5% of units are lost."""
    design = Design(**{"treatment": "a", "control": "c"} | LIVE_DESIGNS[name])
    rng = np.random.RandomState(zlib.crc32(name.encode()))
    covariates = generate_covariates(rng, design.budget)
    roster = [
        Candidate(
            index,
            design.strata[index % len(design.strata)] if design.strata else None,
            {baseline: covariates[baseline][index] for baseline in design.baselines} or None,
            [f"m{member}" for member in range(rng.randint(1, 9))] if design.clustered else (),
        )
        for index in range(design.budget)
    ]
    noise, is_lost = rng.normal(size=(design.budget, 9)), rng.random_sample(design.budget) < 0.05
    # One policy, so that the frozen values do not depend on which one a new trial gets.
    with patch.object(policies, "choose_policy", return_value=policies.get_policy("whole-rosters")):
        trial = Experiment.create(path, design, seed=1)
    while trial.status().stage != "finished":
        outcomes, lost_subjects = {}, []
        for allocation in trial.allocate_roster(roster, count=design.budget // 4):
            index, (effect, sd) = int(allocation.subject), {"a": (1, 2), "b": (-4, 1), "c": (0, 1)}[allocation.arm]
            mean = effect + index % 3 + covariates["number"][index] / 10 + sd * noise[index, -1]
            if allocation.repeat:
                continue
            if is_lost[index]:
                lost_subjects.append(index)
            elif design.clustered:
                members = zip(roster[index].members, noise[index], strict=False)
                outcomes |= {(index, member): mean + deviation for member, deviation in members}
            else:
                outcomes[index] = mean
        trial.mark_many_missing(lost_subjects, reason="not found")
        trial.record_many(outcomes)
    return trial


def list_grid_rows(case):
    sample = generate_sample(case)
    return [
        {
            "case": case,
            "cluster_weight": case.cluster_weight,
            "covariates": " ".join(sample.covariates),
            "unit": row if sample.cluster is None else sample.cluster[row],
            "arm": "c" if arm == case.arm_count - 1 else "abdef"[arm],
            "period": sample.period[row],
            "site": sample.site[row],
            "stratum": sample.stratum[row],
            "probability": 0,
            "outcome": sample.outcomes["outcome"][row],
            **{name: values[row] for name, values in sample.covariates.items()},
        }
        for row, arm in enumerate(sample.arm)
    ]


def list_live_rows(name, trial):
    design = trial.design
    return [
        {
            "case": name,
            "cluster_weight": design.cluster_weight if design.clustered else "none",
            "covariates": " ".join(design.baselines),
            "unit": subject.position,
            "arm": subject.arm,
            "period": subject.period if design.method == "field" else 0,
            "site": 0,
            "stratum": subject.stratum or 0,
            "probability": round(subject.probability, 9),
            "outcome": observation.value,
            **({design.baseline: subject.baseline} if len(design.baselines) == 1 else subject.baseline or {}),
        }
        for subject in trial.subjects(state="observed")
        for observation in trial.observations(subject.subject)
    ]


def regenerate_expected_values(directory):
    rows = [row for case in GRID_CASES for row in list_grid_rows(case)]
    for name in LIVE_DESIGNS:
        with run_live_trial(directory / f"{name}.tsna", name) as trial:
            rows += list_live_rows(name, trial)
    with (directory / "data.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(column for row in rows for column in row)))
        writer.writeheader()
        writer.writerows(rows)
    subprocess.run(["Rscript", EXPECTED_PATH.with_suffix(".R"), directory / "data.csv", EXPECTED_PATH], check=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        regenerate_expected_values(Path(temporary_directory))
