"""Regenerates the larger studies in docs/explanation/evidence.md: python -m tests.benchmarks.arms STAR.csv"""

import csv
import sys
from itertools import product

import numpy as np
from scipy.stats import norm

from tests.benchmarks.pages import format_table, write_section
from tsna_sdk import Design
from tsna_sdk import planning as p
from tsna_sdk.planning.scenario import Scenario, compute_hardest_gap, shift_to_gap
from tsna_sdk.planning.trials import SimulatedTrials
from tsna_sdk.stats.selection import estimate_winner

ARMS = (3, 4, 6, 10)
ROWS = {
    "four waves, control kept": ({}, 4),
    "four waves, `keep_control` off": ({"keep_control": False}, 4),
    "every look, control kept (the default)": ({}, None),
    "every look, early stop, control kept": ({"early_stop": True}, None),
    "every look, early stop, `keep_control` off": ({"early_stop": True, "keep_control": False}, None),
}


def build_design(arms, budget, **fields):
    return Design(budget=budget, treatment=[f"t{number}" for number in range(1, arms)], **fields)


def measure_worst_case(design, models, replications, waves=None, winners=(0, -1)):
    """Return the worst regret over gaps and over who wins, and the subjects used there."""
    hardest, treatments, peaks = compute_hardest_gap(models, design.budget), len(models) - 1, []
    steps = np.array([0.7, 1.0, 1.3])
    for winner in winners:
        pattern = -np.ones(treatments) if winner < 0 else np.arange(treatments) == winner
        results = [
            p.simulate(
                design,
                *shift_to_gap(design, models, step * hardest, pattern),
                replications=replications,
                waves=waves,
                seed=seed,
            )
            for seed, step in enumerate(steps)
        ]
        fine = np.linspace(0.6, 1.4, 81)
        curve = np.polyval(np.polyfit(steps, [result.regret for result in results], 2), fine)
        peaks.append(
            (curve.max(), np.interp(fine[curve.argmax()], steps, [result.mean_subjects for result in results]))
        )
    return max(peaks)


def compute_equal_split_regret(arms, budget):
    """In closed form, for normal outcomes with an SD of 1."""
    points, gaps = np.linspace(-8, 8, 801), np.linspace(0.5, 2.5, 401)
    right = norm.cdf(points + gaps[:, None]) ** (arms - 1) @ norm.pdf(points) * (points[1] - points[0])
    return (gaps * (1 - right)).max() * (arms / budget) ** 0.5


def find_subjects_needed(arms, fields, waves, budget, replications):
    regret, subjects = measure_worst_case(
        build_design(arms, budget, **fields), [p.Normal(0, 1)] * arms, replications, waves
    )
    return 1_000 * (regret / compute_equal_split_regret(arms, budget)) ** 2 * subjects / budget


def measure_savings(replications=12_000):
    for budget, (name, (fields, waves)) in product((4_000, 1_000), ROWS.items()):
        needed = [find_subjects_needed(arms, fields, waves, budget, replications) for arms in ARMS]
        yield f"{name}, T = {budget:,}", *(f"{item:,.0f}" for item in needed)


def measure_star_savings(path, replications=15_000):
    with open(path, encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    for outcome in ("reading_k", "math_k"):
        by_arm = (
            [float(row[outcome]) for row in rows if row["arm"] == arm and row[outcome]]
            for arm in ("small", "aide", "regular")
        )
        models = [p.Empirical(values) for values in by_arm]
        adaptive, equal = (
            measure_worst_case(build_design(3, 1_000, method=method), models, replications, winners=(0, 1, -1))[0]
            for method in ("field", "balanced")
        )
        yield f"the default on STAR's {outcome}, T = 1,000", f"{1_000 * (adaptive / equal) ** 2:,.0f}", "", "", ""


def measure_selection(arm_count, fields, means, drift, seed, trial_count=4_000, chunk_size=1_000):
    """Return the best treatment's coverage, its median bias before and after adjustment, and each arm's choice rate."""
    budget = 250 * arm_count
    error = (2 * arm_count / budget) ** 0.5
    scenario = Scenario(
        build_design(arm_count, budget, **fields), tuple(p.Normal(mean * error, 1) for mean in means), drift
    )
    is_covered, errors, adjusted_errors, chosen = [], [], [], []
    for chunk in range(trial_count // chunk_size):
        endings = SimulatedTrials(scenario, chunk_size, np.random.default_rng([seed, chunk])).run()
        truth = scenario.effects[endings.best]
        is_covered.append(endings.locate_interval(truth) == 0)
        errors.append(endings.effect - truth)
        chosen.append(endings.chosen)
        for trial in range(chunk_size) if drift and not chunk else ():
            candidates = np.flatnonzero(endings.is_enrolling[:-1, trial])
            covariance = endings.fit.covariance[np.ix_(candidates, candidates)][..., trial]
            winner = np.searchsorted(candidates, endings.best[trial])
            adjusted_errors.append(
                estimate_winner(endings.fit.effects[candidates, trial], covariance, winner) - truth[trial]
            )
    biases = (np.median(values) / error if drift else 0 for values in (errors, adjusted_errors))
    return np.mean(is_covered), *biases, np.bincount(np.concatenate(chosen), minlength=arm_count) / trial_count


def list_mean_patterns(arms):
    """Means in errors of a pair's difference, with the control's last."""
    one_winner = {f"one winner by {lead}": [lead] + [0] * (arms - 1) for lead in (1, 2, 3, 4)}
    return {"equal": [0] * arms, **one_winner, "evenly spread": np.linspace(3, 0, arms)}


def measure_coverage():
    for name, (fields, waves) in ROWS.items():
        for arms in ARMS if waves is None else ():
            drifting, steady = (
                [measure_selection(arms, fields, means, drift, seed=1) for means in list_mean_patterns(arms).values()]
                for drift in (2, 0)
            )
            coverages, biases, adjusted_biases, chosen = zip(*drifting, strict=True)
            moved = np.abs(np.subtract(chosen, [result[-1] for result in steady])).max()
            worst_biases = (f"{max(values, key=abs):.2f}" for values in (biases, adjusted_biases))
            yield name, arms, f"{min(coverages):.1%}", *worst_biases, f"{moved:.1%}"


if __name__ == "__main__":
    write_section(
        "evidence.md",
        "arms",
        format_table(
            ["design", *(f"K = {arms}" for arms in ARMS)], [*measure_savings(), *measure_star_savings(sys.argv[1])]
        ),
    )
    header = ["design", "K", "coverage", "median bias", "adjusted for selection", "moved by drift"]
    write_section("evidence.md", "selection", format_table(header, measure_coverage()))
