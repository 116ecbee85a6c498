"""A paper's analyses of one table, for comparison with estimatr. To regenerate paper.csv, run this module with -m."""

import csv
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tsna_sdk import Outcome

EXPECTED_PATH = Path(__file__).with_name("paper.csv")
_INDEX = Outcome("index", components=["y", "debt", "z"], aggregate="index")
CASES = {
    "factorial": {"factor": ["seed", "loan"], "outcome": "y", "baseline": "pre", "stratum": "region"},
    "clustered_factorial": {"factor": ["a", "b", "c"], "outcome": "y", "cluster": "village"},
    "category": {"arm": "loan", "outcome": "y", "lag": {"y": "pre"}, "stratum": "region", "subgroup": "sex"},
    "terciles": {"arm": "seed", "outcome": "y", "subgroup": "pre"},
    "member_subgroups": {"arm": "a", "outcome": "y", "lag": {"y": "pre"}, "cluster": "village", "subgroup": "sex"},
    "index": {"arm": "seed", "outcome": [_INDEX, Outcome("debt", goal="minimize")], "baseline": "pre"},
    "rounds": {
        "arm": "a",
        "outcome": Outcome("mean", components=["y", "z"]),
        "lag": {"y": "pre"},
        "cluster": "village",
    },
    "take_up": {"arm": "seed", "outcome": ["y", "z"], "take_up": "planted"},
}


def write_table(path):
    """Write 480 members of 48 villages, with unequal arms and missing values. The legacy generator is frozen."""
    rng, count = np.random.RandomState(7), 480
    village = np.sort(np.concatenate([np.arange(48), rng.randint(48, size=count - 48)]))
    a, b, c = village % 2, village // 2 % 2, village // 4 % 2
    region, pre, is_female = rng.randint(4, size=count), rng.normal(size=count).round(1), rng.rand(count) < 0.4
    seed, loan = 1 * (rng.rand(count) < 0.3 + 0.1 * region), rng.choice(3, count, p=[0.4, 0.3, 0.3])
    y = region + pre * (1 + seed) + seed * loan / 2 + a * is_female / 2 + b * c + rng.normal(size=48)[village]
    y = y + rng.normal(size=count) * (1 + loan)

    def remove_values(values, share):
        return [value if rng.rand() > share else "" for value in values.round(4).tolist()]

    columns = {
        "village": village,
        "region": region,
        "a": a,
        "b": b,
        "c": c,
        "seed": seed,
        "loan": np.array(["none", "small", "large"])[loan],
        "sex": np.where(is_female, "f", "m"),
        "pre": pre,
        "planted": 1 * (rng.rand(count) < 0.15 + 0.6 * seed),
        "y": remove_values(y, 0.1),
        "z": remove_values(y / 2 + rng.normal(size=count), 0.2),
        "debt": remove_values(100 - 10 * seed + 30 * rng.normal(size=count), 0.1),
    }
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return path


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        table_path = write_table(Path(directory, "data.csv"))
        subprocess.run(["Rscript", EXPECTED_PATH.with_suffix(".R"), table_path, EXPECTED_PATH], check=True)
