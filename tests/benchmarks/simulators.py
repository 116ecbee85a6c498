"""The simulator beside two that draw every subject. Times are per trial of 1,000."""

import random
import re
import shlex
from functools import partial
from math import exp, log, sqrt

import numpy as np

from tests.benchmarks.features import TSNA
from tests.benchmarks.measuring import measure_interleaved, measure_seconds, run_process
from tests.helpers import ROOT
from tsna_sdk import Design
from tsna_sdk import planning as p

PLAINEST_PLAN = "tsna plan --sd 150 90 --gap 20 --confidence 0.95"
BUDGET, HALF = 1_000, 50
ARMS = p.Normal(0.1, 2.5), p.Normal(0, 1)


def simulate_with_numpy(trials):
    rng, rest = np.random.default_rng(), BUDGET - 2 * HALF
    pilot = rng.standard_normal((2, trials, HALF)) * [[[2.5]], [[1]]] + [[[0.1]], [[0]]]
    sd = pilot.std(2, ddof=1)
    treated = rng.random((trials, rest)) < (sd[0] / sd.sum(0))[:, None]
    noise = rng.standard_normal((trials, rest))
    y, n = np.where(treated, 0.1 + 2.5 * noise, noise), treated.sum(1)
    total = (y * treated).sum(1)
    second = total / n - (y.sum(1) - total) / (rest - n)
    return 0.1 * (pilot[0].mean(1) - pilot[1].mean(1)) + 0.9 * second


def simulate_with_python(baseline=False):
    """Return the least that a loop can do: running sums, and no interval."""
    sums, share = [[[0, 0.0, 0.0, 0.0, 0.0, 0.0] for _ in range(2)] for _ in range(2)], 0.5
    for subject in range(BUDGET):
        if subject == 2 * HALF:
            one, other = (sqrt(yy / n - (y / n) ** 2) for n, y, yy, *_ in sums[0])
            share = 1 / (1 + exp(-0.9 * log(one / other)))
        arm = subject % 2 if subject < 2 * HALF else random.random() >= share
        y, cell = random.gauss(0, 1) if arm else random.gauss(0.1, 2.5), sums[subject >= 2 * HALF][arm]
        if baseline:
            x = random.gauss(0, 1)
            y += 0.6 * x
            cell[3] += x
            cell[4] += x * x
            cell[5] += x * y
        cell[0] += 1
        cell[1] += y
        cell[2] += y * y
    return sum(weight * (t[1] / t[0] - c[1] / c[0]) for weight, (t, c) in zip((0.1, 0.9), sums, strict=True))


def measure_trial_times():
    """Return each simulator's seconds for one trial."""
    related = p.Normal(0.1, 2.5, 0.6), p.Normal(0, 1, 0.6)

    def build_job(arms, size, **features):
        return size, lambda: p.simulate(Design(budget=BUDGET, **features), *arms, replications=size)

    jobs = {
        "plain": build_job(ARMS, 200_000),
        "early stopping": build_job(ARMS, 50_000, early_stop=True),
        "baseline": build_job(related, 100_000, baseline="x"),
        "baseline and early stopping": build_job(related, 20_000, baseline="x", early_stop=True),
        "numpy": (10_000, lambda: [simulate_with_numpy(200) for _ in range(50)]),
        "Python": (300, lambda: [simulate_with_python() for _ in range(300)]),
        "Python, baseline": (300, lambda: [simulate_with_python(baseline=True) for _ in range(300)]),
    }
    times = measure_interleaved(3, **{name: work for name, (_, work) in jobs.items()})
    return {name: times[name] / size for name, (size, _) in jobs.items()}


def measure_baseline_costs():
    """By budget, the time of a trial with a baseline over a plain one's."""
    related, results = (p.Normal(0.1, 2.5, 0.6), p.Normal(0, 1, 0.6)), {}
    for budget, trials in ((400, 30_000), (4_000, 20_000), (40_000, 10_000)):
        runs = {
            str(baseline): partial(p.simulate, Design(budget=budget, baseline=baseline), *related, replications=trials)
            for baseline in ("x", None)
        }
        times = measure_interleaved(3, **runs)
        results[budget] = times["x"] / times["None"]
    return results


def measure_documented_plans():
    """Return the time of the slowest `tsna plan` in the docs over that of the plainest."""
    manual = "\n".join(path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
    times = {
        line: run_process(TSNA, *shlex.split(line)[1:])[1] for line in set(re.findall(r"(?m)^tsna plan .*", manual))
    }
    return max(times.values()) / times[PLAINEST_PLAN]


def simulate_ten_million():
    return measure_seconds(lambda: p.simulate(Design(budget=BUDGET), *ARMS, replications=10_000_000))
