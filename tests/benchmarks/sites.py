"""Bias and coverage with sites that differ in level and hear of the new shares a wave apart. It uses real files."""

import random
import sys
from multiprocessing import Pool
from pathlib import Path
from statistics import fmean, stdev
from tempfile import TemporaryDirectory

from tests.benchmarks.pages import format_table, write_section
from tsna_sdk import Design, Experiment

EFFECT, WAVE, WAVES, DRIFT = 0.5, 20, 4, 1.0
LEVELS = {"north": 0, "south": 5, "coast": -8}
LAGGING = "coast"


def run_trial(seed):
    """Return the effect, whether its interval covers, and the plain difference of the means."""
    rng = random.Random(seed)
    with TemporaryDirectory() as directory:
        paths = {name: Path(directory, f"{name}.tsna") for name in LEVELS}
        with Experiment.create(
            Path(directory, "home.tsna"), Design(budget=WAVE * WAVES * len(LEVELS)), seed=seed
        ) as home:
            for wave in range(WAVES):
                for name, path in paths.items():
                    if (name, wave) != (LAGGING, 1):
                        home.issue_site(path, name, slots=WAVE * (2 if (name, wave) == (LAGGING, 0) else 1))
                for name, path in paths.items():
                    with Experiment.open(path) as site:
                        allocations = site.allocate_roster(f"{name}-{wave}-{number}" for number in range(WAVE))
                        level = LEVELS[name] + DRIFT * wave
                        site.record_many(
                            {
                                item.subject: level + rng.gauss(*((0, 1) if item.arm == "control" else (EFFECT, 3)))
                                for item in allocations
                            }
                        )
                    home.merge(path)
            result = home.status().recommendation
    return (
        result.effect,
        result.interval[0] <= EFFECT <= result.interval[1],
        result.means["treatment"] - result.means["control"],
    )


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 1_000
    with Pool() as pool:
        effects, covered, plain = zip(*pool.map(run_trial, range(trials)), strict=True)
    biases = (f"{fmean(item) - EFFECT:+.3f} ± {stdev(item) / trials**0.5:.3f}" for item in (effects, plain))
    headings = ["trials", "bias of the effect", "bias of raw means", "coverage"]
    write_section("evidence.md", "sites", format_table(headings, [[f"{trials:,}", *biases, f"{fmean(covered):.1%}"]]))
