"""Regenerates docs/explanation/evidence.md from a directory of trials: python -m tests.benchmarks.evidence DIRECTORY"""

import sys
from math import hypot, sqrt
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.benchmarks.pages import format_table, format_with_error, write_section
from tests.benchmarks.paper import measure_worst_regret
from tsna_sdk import Design
from tsna_sdk import planning as p
from tsna_sdk.planning.scenario import shift_to_gap
from tsna_sdk.tables import read_past_trial

STEPS = (0.25, 0.5, 0.75, 1, 1.3, 1.8, 2.5, 3.5)
# With few distinct outcomes, regret is a sawtooth in the gap. Averaging over a band evens that out.
BAND = np.linspace(0.87, 1.13, 8)


class WorstCase(NamedTuple):
    regret: float
    mean_subjects: float
    mean_spent: float


def load_trial(path):
    header = path.read_text(encoding="utf-8").partition("\n")[0].split(",")
    columns = {name: name for name in ("baseline", "stratum") if name in header}
    return [p.Empirical(*arm) for arm in read_past_trial(path, **columns)], columns


def measure_accuracy(trials, replications=100_000):
    rows = []
    for name, (arms, _) in trials.items():
        for budget in (200, 1_000):
            field, paper, plain = (
                p.simulate(Design(budget=budget, method=method), *arms, replications=replications, seed=seed)
                for seed, method in enumerate(("field", "paper", "balanced"))
            )
            ratio = (field.rmse / plain.rmse) ** 2
            error = 2 * ratio * hypot(field.rmse.error / field.rmse, plain.rmse.error / plain.rmse)
            covered = f"{field.coverage:.1%}", f"{plain.coverage:.1%}"
            rows.append(
                [
                    name,
                    budget,
                    format_with_error(ratio, error),
                    f"{(paper.rmse / plain.rmse) ** 2:.2f}",
                    *covered,
                ]
            )
    header = ["trial", "T", "`field` MSE / 50:50's", "`paper`", "`field` coverage", "50:50 coverage"]
    write_section("evidence.md", "accuracy", format_table(header, rows))


def measure_drift(replications=500_000):
    arms, rows = (p.Normal(0, 3), p.Normal(0, 1)), []
    scale = sqrt(1_000) / p.minimax_limit(*arms)
    for rise in (0, 1):
        rows.append([rise])
        for method in ("field", "paper", "balanced"):
            design = Design(budget=1_000, method=method)
            steps = find_hardest_steps(design, arms, drift=rise)
            regret = max(
                measure_worst_regret(design, *arms, replications, drift=rise),
                measure_worst_case(design, arms, steps, 100_000, drift=rise).regret,
            )
            rows[-1].append(format_with_error(scale * regret, scale * regret.error))
    write_section(
        "evidence.md", "drift", format_table(["drift, in control SDs", "`field`", "`paper`", "`balanced`"], rows)
    )


def simulate_at_step(design, arms, step, replications, seed, **options):
    """Simulate at a gap of `step` times the hardest gap of normal outcomes."""
    gap = step * p.hardest_gap(*arms, design.budget)
    return p.simulate(design, *shift_to_gap(design, arms, gap), replications=replications, seed=seed, **options)


def find_hardest_steps(design, arms, replications=2_500, **options):
    """Return the step at which regret peaks on each side of zero, from a parabola through a coarse grid."""
    peaks = []
    for steps in (np.array(STEPS), -np.array(STEPS)):
        regrets = np.array([simulate_at_step(design, arms, step, replications, 1, **options).regret for step in steps])
        start = max(0, regrets.argmax() - 1)
        near_steps, near_regrets = steps[start : start + 3], regrets[start : start + 3]
        fine_steps = np.linspace(near_steps[0], near_steps[-1], 50)
        parabola = np.polyfit(near_steps, near_regrets, len(near_steps) - 1)
        peaks.append(fine_steps[np.polyval(parabola, fine_steps).argmax()])
    return peaks


def measure_worst_case(design, arms, steps, replications, **options):
    """Return the largest regret at any of `steps`, each averaged over `BAND`."""
    results = []
    for step in steps:
        runs = [
            simulate_at_step(design, arms, step * factor, replications // len(BAND), seed, **options)
            for seed, factor in enumerate(BAND, 2)
        ]
        regret = p.Estimate(
            np.mean([run.regret for run in runs]), hypot(*(run.regret.error for run in runs)) / len(runs)
        )
        amounts = np.mean([(run.mean_subjects, run.mean_spent or 0) for run in runs], axis=0)
        results.append(WorstCase(regret, *amounts))
    return max(results)


def find_subjects_needed(arms, steps, target, replications, **features):
    """Return the mean subjects at the hardest gap, for the budget whose worst-case regret is `target`."""
    budget = 1_000
    for size in (replications // 12, replications // 6, replications):
        # Designs of equal worst-case regret have about the same hardest gap, in the outcome's units.
        scaled_steps = np.array(steps) * sqrt(budget / 1_000)
        result = measure_worst_case(Design(budget=budget, **features), arms, scaled_steps, size)
        shortfall = (result.regret / target) ** 2
        subject_count, budget = result.mean_subjects * shortfall, round(budget * shortfall)
    return subject_count


def measure_savings(trials, replications=48_000):
    rows = []
    for name, (arms, columns) in {"normal, equal SDs": ([p.Normal(0, 1)] * 2, {}), **trials}.items():
        plain = Design(budget=1_000, method="balanced")
        steps = find_hardest_steps(plain, arms, replications // 6)
        target = measure_worst_case(plain, arms, steps, 2 * replications).regret
        strata = {"strata": arms[0].strata} if "stratum" in columns else {}
        baseline = {"baseline": "baseline"} if "baseline" in columns else {}
        stop = {"early_stop": True}
        cases = [{}, strata or None, baseline or None, stop, baseline | stop if baseline else None]
        cases.append(strata | baseline | stop if strata else None)
        row = [name]
        for case in cases:
            if case is None:
                row.append("-")
                continue
            row.append(f"{find_subjects_needed(arms, steps, target, replications, **case):,.0f}")
        rows.append(row)
        print(row, flush=True)
    header = ["outcomes", "`field`", "+ strata", "+ baseline", "+ stopping", "+ baseline, stopping", "+ all"]
    write_section("evidence.md", "savings", format_table(header, rows))


def measure_coverage(replications=40_000):
    plain, related = (p.Normal(0, 3), p.Normal(0, 1)), (p.Normal(0, 3, 0.6, 0.2), p.Normal(0, 1, 0.6, 0.2))
    strata = {"strata": list("abcde")}
    cases = {
        "plain": ({}, plain, 0),
        "drift": ({}, plain, 1),
        "5 strata, drift": (strata, related, 1),
        "baseline, drift": ({"baseline": "x"}, related, 1),
        "5 strata, baseline, drift": (strata | {"baseline": "x"}, related, 1),
    }
    rows = []
    for name, (features, arms, rise) in cases.items():
        runs = (
            p.simulate(Design(budget=size, **features), *arms, replications=replications, seed=3, drift=rise)
            for size in (200, 1_000)
        )
        rows.append([name, *(f"{run.coverage:.1%}" for run in runs)])
    for name, arms in {"equal SDs": [p.Normal(0, 1)] * 2, "SDs 3 and 1": plain}.items():
        lowest = (
            min(run.coverage for run in _simulate_gaps(size, arms, np.arange(0, 8.1, 0.25), replications))
            for size in (200, 1_000)
        )
        rows.append([f"early stopping, {name}: lowest over 33 effect sizes", *(f"{value:.1%}" for value in lowest)])
    write_section("evidence.md", "coverage", format_table(["normal outcomes", "T = 200", "T = 1,000"], rows))


def _simulate_gaps(budget, arms, errors, replications):
    design, error = Design(budget=budget, early_stop=True), sum(arm.sd for arm in arms) / sqrt(budget)
    return [
        p.simulate(design, *shift_to_gap(design, arms, gap * error), replications=replications, seed=4)
        for gap in errors
    ]


def measure_costs(replications=400_000):
    arms = [p.Normal(0, 1)] * 2
    worst, powered = _simulate_gaps(1_000, arms, (0.78, 2.8), replications)
    unstopped = p.simulate(
        Design(budget=1_000),
        *shift_to_gap(Design(budget=8), arms, p.hardest_gap(*arms, 1_000)),
        replications=replications,
        seed=4,
    ).regret
    rows = [
        ["early stopping: worst-case regret, against the same budget without", f"{worst.regret / unstopped - 1:+.1%}"],
        [
            "early stopping: share of the budget used at the least favorable effect",
            f"{worst.mean_subjects / 1_000:.0%}",
        ],
        ["early stopping: share used at an effect with 80% power", f"{powered.mean_subjects / 1_000:.0%}"],
    ]
    rng = np.random.default_rng(5)
    noise = rng.standard_normal((3, 200_000))
    for name, baselines in {"normal": noise[1], "lognormal": np.exp(noise[2])}.items():
        useless = [p.Empirical(noise[0], baselines)] * 2
        with_it, without = (
            p.simulate(Design(budget=200, baseline=x), *useless, replications=replications, seed=6).rmse
            for x in ("x", None)
        )
        rows.append(
            [f"an uninformative {name} baseline: mean squared error at T = 200", f"{(with_it / without) ** 2 - 1:+.1%}"]
        )
    write_section("evidence.md", "costs", format_table(["cost", "measured"], rows))


if __name__ == "__main__":
    real = {path.stem: load_trial(path) for path in sorted(Path(sys.argv[1]).glob("*.csv"))}
    measure_costs()
    measure_coverage()
    measure_drift()
    measure_accuracy(real)
    measure_savings(real)
