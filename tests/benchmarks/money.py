"""Regenerates the evidence on costs from a directory of trials: python -m tests.benchmarks.money DIRECTORY"""

import sys
from functools import partial
from math import sqrt
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tests.benchmarks.evidence import find_hardest_steps, load_trial, measure_worst_case
from tests.benchmarks.pages import format_table, write_section
from tests.planning.live_trials import build_clusters, build_subjects, measure_live_power
from tsna_sdk import Design
from tsna_sdk import planning as p

PLAIN_BUDGET = 1_000
COST_RATIOS = (1, 4, 10, 25)
PRECISION_TRIALS = ("actg175_cd4", "opt_pocket_depth", "beall_webworms", "licorice_gargle", "cloud_seeding")
REGRET_TRIALS = ("actg175_cd4", "opt_pocket_depth")


def build_design(cost_ratio, relative_funds, **features):
    """Return a design whose funds are `relative_funds` times what the plain trial costs."""
    funds = relative_funds * PLAIN_BUDGET * (cost_ratio + 1) / 2
    return Design(cost={"treatment": cost_ratio, "control": 1}, funds=funds, **features)


def find_money_for_precision(arms, cost_ratio, replications):
    """Return the money, over the plain trial's, that gives the plain trial's mean squared error."""
    target, relative_funds = sum(arm.variance() for arm in arms) / (PLAIN_BUDGET / 2), 1.0
    for size in (replications // 10, replications):
        design = build_design(cost_ratio, relative_funds)
        result = p.simulate(design, *arms, replications=size, seed=1)
        relative_funds *= result.rmse**2 / target * result.mean_spent / design.funds
    return relative_funds


def measure_money_for_precision(trials, replications=40_000):
    cases = {"normal, equal SDs": [p.Normal(0, 1)] * 2} | {name: trials[name] for name in PRECISION_TRIALS}
    rows = [
        [name, *(f"{find_money_for_precision(arms, ratio, replications):.2f}" for ratio in COST_RATIOS)]
        for name, arms in cases.items()
    ]
    header = ["outcomes", "equal costs", *(f"treatment costs {ratio}×" for ratio in COST_RATIOS[1:])]
    write_section("evidence.md", "money", format_table(header, rows))


def find_money_for_regret(arms, steps, target, replications, **features):
    """Return the mean spending at the hardest gap, and the funds, that give the worst-case regret `target`."""
    relative_funds = 1.0
    for size in (replications // 12, replications // 6, replications):
        design = build_design(10, relative_funds, **features)
        # Designs of equal worst-case regret have about the same hardest gap, in the outcome's units.
        result = measure_worst_case(design, arms, np.array(steps) * sqrt(design.budget / PLAIN_BUDGET), size)
        relative_funds *= (result.regret / target) ** 2
    return relative_funds * result.mean_spent / design.funds, relative_funds


def measure_money_for_regret(trials, replications=32_000):
    rows, plain = [], Design(budget=PLAIN_BUDGET, method="balanced")
    for name in REGRET_TRIALS:
        steps = find_hardest_steps(plain, trials[name], replications // 12)
        target = measure_worst_case(plain, trials[name], steps, 2 * replications).regret
        shares = find_money_for_regret(trials[name], steps, target, replications, baseline="baseline", early_stop=True)
        rows.append([name, *(f"{share:.0%}" for share in shares)])
    write_section("evidence.md", "money-for-regret", format_table(["outcomes", "spent on average", "funds"], rows))


def compare_live_power(directory, trial_count=300):
    """Print the planned power of funded designs beside that of live trials."""
    narrow, wide, balanced = p.Normal(0, 1), p.Normal(0, 2), Design(budget=8, method="balanced")
    adaptive = p.plan(narrow, wide, cost=[10, 1], power=0.8, gap=1)
    binary = p.plan(p.Bernoulli(0.6), p.Bernoulli(0.3), cost=[10, 1], power=0.8)
    clusters = p.Clustering(None, 0.3, 0.4)
    clustered = p.plan(
        narrow, narrow, cost=[90, 10], member_cost=4, power=0.8, gap=0.7, clusters=clusters, design=balanced
    )
    populations = {
        "unequal SDs": (adaptive, partial(build_subjects, plan=adaptive, draw_outcome=_draw_unequal_normal)),
        "yes or no": (binary, partial(build_subjects, plan=binary, draw_outcome=_draw_binary)),
        "clusters": (clustered, partial(build_clusters, plan=clustered)),
    }
    for name, (plan, build_population) in populations.items():
        live_power = measure_live_power(directory, plan, build_population, trial_count)
        print(f"{name}: planned power {plan.power:.1%}, and {live_power:.1%} in {trial_count} live trials", flush=True)


def _draw_unequal_normal(rng, effect):
    return rng.normal(effect, 1 if effect else 2)


def _draw_binary(rng, effect):
    return int(rng.random() < 0.3 + effect)


if __name__ == "__main__":
    real = {name: load_trial(Path(sys.argv[1], f"{name}.csv"))[0] for name in PRECISION_TRIALS}
    measure_money_for_precision(real)
    measure_money_for_regret(real)
    with TemporaryDirectory() as trial_directory:
        compare_live_power(Path(trial_directory))
