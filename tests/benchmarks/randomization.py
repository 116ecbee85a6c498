"""Randomization p-values under the null, in live trials: python -m tests.benchmarks.randomization [TRIALS]"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy import stats

from tests.benchmarks.measuring import measure_seconds, run_process
from tsna_sdk import Candidate, Design, Experiment

PERMUTATION_COUNT = 199
_BASELINES = {"baseline": ["x", "z"]}
DESIGNS = {
    "blocks": {"budget": 40, "method": "balanced", "ratio": [1, 3], "strata": ["n", "s"]},
    "clusters": {"budget": 16, "method": "balanced", "clustered": True},
    "adaptive": {"budget": 60},
    "adaptive, as published": {"budget": 60, "method": "paper"},
    "rerandomization": {"budget": 24, "method": "balanced", **_BASELINES},
    "minimization": {"budget": 24, "method": "balanced", "allocation": "minimization", **_BASELINES},
}
SUBJECT_COUNT, DRAW_COUNT, R_DRAW_COUNT = 10_000, 10_000, 100
R_SCRIPT = f"""
library(estimatr)
data <- data.frame(y = rnorm({SUBJECT_COUNT}), arm = 0:1)
compute_t <- function() lm_robust(y ~ arm, transform(data, arm = sample(arm)))$statistic[2]
invisible(compute_t())
cat(system.time(replicate({R_DRAW_COUNT}, compute_t()))[[3]])
"""


def run_null_trial(path, name, seed):
    """Return the p-value of a trial with no effect, whose skewed outcomes drift and depend on the baselines."""
    design, rng = Design(**DESIGNS[name]), np.random.RandomState(seed)
    x, z = rng.normal(size=(2, design.budget))
    roster = [
        Candidate(
            index,
            design.strata[index % 2] if design.strata else None,
            {"x": x[index], "z": z[index]} if design.baseline else None,
            [f"m{member}" for member in range(rng.randint(1, 12))] if design.clustered else (),
        )
        for index in range(design.budget)
    ]
    levels = x + z + rng.lognormal(size=design.budget)
    with Experiment.create(path, design, seed=seed) as trial:
        position = 0
        while trial.status().stage != "finished":
            outcomes = {}
            for allocation in (row for row in trial.allocate_roster(roster) if not row.repeat):
                index, position = int(allocation.subject), position + 1
                value = levels[index] + 5 * position / design.budget
                members = roster[index].members
                outcomes |= {(index, member): value + rng.normal() for member in members} or {index: value}
            trial.record_many(outcomes)
        return trial.analyze(permutations=PERMUTATION_COUNT).estimates[0].randomization_p_value


def simulate_p_values(directory, name, trial_count):
    """Return the p-values of the trials that have a standard error."""
    path, p_values = Path(directory, "null.tsna"), []
    for seed in range(trial_count):
        p_values.append(run_null_trial(path, name, seed))
        path.unlink()
    return np.array([p_value for p_value in p_values if p_value is not None])


def compare_with_estimatr(directory):
    """Return the rate of re-randomizations in `analyze` over that of a loop over lm_robust, or None without R."""
    if not shutil.which("Rscript"):
        return None
    script_path = Path(directory, "permutations.R")
    script_path.write_text(R_SCRIPT, encoding="utf-8")
    outcomes = np.random.default_rng(1).standard_normal(SUBJECT_COUNT).tolist()
    with Experiment.create(Path(directory, "large.tsna"), Design(budget=SUBJECT_COUNT, method="balanced")) as trial:
        trial.allocate_roster(range(SUBJECT_COUNT))
        trial.record_many(dict(enumerate(outcomes)))
        trial.analyze(permutations=1)
        loop_seconds = float(run_process("Rscript", script_path)[0]) * DRAW_COUNT / R_DRAW_COUNT
        return loop_seconds / measure_seconds(lambda: trial.analyze(permutations=DRAW_COUNT))


if __name__ == "__main__":
    for design_name in sys.argv[2:] or DESIGNS:
        with tempfile.TemporaryDirectory() as temporary_directory:
            results = simulate_p_values(temporary_directory, design_name, int(sys.argv[1]) if sys.argv[1:] else 1_000)
        shares = ", ".join(f"{np.mean(results <= level):.1%} at {level:.0%}" for level in (0.05, 0.25, 0.5))
        print(f"{design_name}: {shares}; Kolmogorov-Smirnov p = {stats.kstest(results, 'uniform').pvalue:.2f}")
