"""A whole `tsna analyze` of the Balsakhi trial, beside the R script that it writes.

Run it with: python -m tests.benchmarks.analyze_command [balsakhi.csv]. With no file, it simulates data of that shape.
"""

import csv
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np

from tests.benchmarks.measuring import run_process

PUPIL_COUNT, CLASS_COUNT, SCORES = 10_198, 193, ("total", "math", "verbal")
SCORE_STEP = 0.0437
ROUND_COUNT = 5
OPTIONS = [
    *("--arm", "arm", "--control", "control", "--cluster", "class", "--stratum", "school"),
    *(word for score in SCORES for word in ("--outcome", f"{score}_post", "--lag", f"{score}_post={score}_pre")),
]


def simulate_table(path):
    """Write pupils in paired classes, with three scores before and after, and 17% attrition.

    As in the trial, the classes' sizes vary by half their mean, and a score has 100 to 200 distinct values.
    """
    rng = np.random.default_rng(1)
    school_weights = rng.gamma(4, size=CLASS_COUNT // 2 + 1).repeat(2)[:CLASS_COUNT]
    classes = np.sort(rng.choice(CLASS_COUNT, PUPIL_COUNT, p=school_weights / school_weights.sum()))
    before = rng.standard_normal((PUPIL_COUNT, len(SCORES)))
    after = 0.7 * before + rng.normal(0, 0.4, CLASS_COUNT)[classes, None] + rng.normal(0, 0.7, before.shape)
    before, after = (np.round(scores / SCORE_STEP) * SCORE_STEP for scores in (before, after))
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["school", "class", "arm", *(f"{score}_{end}" for end in ("pre", "post") for score in SCORES)])
        for index, pre, post in zip(classes.tolist(), before.round(4), after.round(4), strict=True):
            labels = f"s{index // 2}", f"c{index}", ("control", "tutor")[index % 2]
            writer.writerow([*labels, *pre, *(post if rng.random() > 0.17 else [""] * len(SCORES))])
    return path


def compare_with_script(directory, table_path=None):
    """Return the command's median seconds and ratio to its R script's, by command. There are none without R."""
    if not shutil.which("Rscript"):
        return {}
    table_path = table_path or simulate_table(Path(directory, "balsakhi.csv"))
    command = sys.executable, "-m", "tsna_tui", "analyze", table_path, *OPTIONS
    output_directory = Path(directory, "analysis")
    output_seconds = run_process(*command, "--out", output_directory)[1]
    rounds = [
        (run_process("Rscript", "analysis.R", cwd=output_directory)[1], run_process(*command)[1])
        for _ in range(ROUND_COUNT)
    ]
    script_seconds, seconds = map(median, zip(*rounds, strict=True))
    return {
        "tsna analyze": (seconds, seconds / script_seconds),
        "tsna analyze --out": (output_seconds, output_seconds / script_seconds),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        results = compare_with_script(temporary_directory, *(Path(path).resolve() for path in sys.argv[1:2]))
    for name, (duration, ratio) in results.items():
        print(f"{name}: {duration:.2f} s, or {ratio:.2f} of its R script's time")
