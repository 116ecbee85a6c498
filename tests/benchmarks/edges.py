"""Regenerates the edge cases in docs/explanation/evidence.md: python -m tests.benchmarks.edges DIRECTORY"""

import sys
from math import sqrt
from pathlib import Path

import numpy as np

from tests.benchmarks.evidence import load_trial
from tests.benchmarks.pages import format_table, write_section
from tsna_sdk import Design
from tsna_sdk import planning as p
from tsna_sdk.planning.scenario import Scenario
from tsna_sdk.planning.trials import SimulatedTrials
from tsna_sdk.stats.boundaries import BOUNDARIES
from tsna_sdk.stats.estimator import Sample, fit_effects
from tsna_sdk.stats.interim import InterimRule, Objective
from tsna_sdk.stats.intervals import TStatistic
from tsna_sdk.stats.moments import Shape
from tsna_sdk.stats.multiplicity import Adjustment

UNIT = p.Normal(0, 1)
HEAVY = ("microcredit_ethiopia", "microcredit_mexico")


def format_range(values, style=".1%"):
    return f"{min(values):{style}} to {max(values):{style}}"


def measure_small_strata(replications=20_000):
    arms = [p.Normal(0, 1, strata_share=0.8)] * 2
    for roster, how in ((True, "a roster"), (False, "one at a time")):
        designs = (Design(budget=120, strata=range(120 // size)) for size in (2, 4, 6))
        runs = [p.simulate(design, *arms, replications=replications, seed=1, roster=roster) for design in designs]
        yield f"strata of 2, 4 and 6, {how}: the estimate's SD", ", ".join(f"{run.rmse:.3f}" for run in runs)
        yield "the same: coverage", ", ".join(f"{run.coverage:.1%}" for run in runs)


def measure_binary_coverage(replications=50_000):
    pairs = [(0.03, 0.003), (0.1, 0.02), (0.2, 0.2), (0.5, 0.3), (0.5, 0.5), (0.9, 0.1), (0.99, 0.9)]
    features = {"plain": {}, "four strata": {"strata": list("abcd")}, "a baseline": {"baseline": "x"}}
    for name, fields in features.items():
        designs = [Design(budget=budget, binary=True, **fields) for budget in (20, 40, 100, 400)]
        runs = [
            p.simulate(design, *map(p.Bernoulli, pair), replications=replications, seed=1)
            for design in designs
            for pair in pairs
        ]
        yield f"binary, {name}: coverage", format_range([run.coverage for run in runs])


def measure_early_stopping(replications=40_000):
    error = 2 / sqrt(1_000)
    for rule, delay in (("choose", 0), ("choose", 0.25), ("choose", 0.6), ("prove", 0)):
        design, biases, coverages = Design(budget=1_000, early_stop=True, stop_rule=rule), [], []
        for gap in error * np.array([0, 0.75, 1.5, 2.25, 3, 4, 6]):
            scenario = Scenario(design, (UNIT.with_mean(gap), UNIT), delay=delay)
            endings = SimulatedTrials(scenario, replications, np.random.default_rng(1)).run()
            biases.append(abs(np.median(endings.effect) - gap) / error)
            coverages.append(np.mean(endings.locate_interval(gap) == 0))
        name = f"stopping to {rule}, delay {delay}"
        yield f"{name}: largest median bias, in standard errors", f"{max(biases):.3f}"
        yield f"{name}: coverage", format_range(coverages)


def simulate_early_reporting(replications, complete_runs):
    """At the hardest gap, where the treated's events are reported at once, and all else a tenth of the budget later."""
    budget, lag, rng = 1_000, 100, np.random.default_rng(1)
    rates = np.array([0.3 - 0.75 * sqrt(4 * 0.21 / budget), 0.3])
    events = rng.random((2, replications, budget // 2)) < rates[:, None, None]
    so_far = np.cumsum(events, 2)
    used = np.full(replications, budget // 2)
    for look in Design(budget=budget, binary=True, early_stop=True).looks:
        if look + lag >= budget:
            break
        yes, n = so_far[:, :, look // 2 - 1].astype(float), np.full((2, replications), look / 2)
        if not complete_runs:
            early = so_far[0, :, (look + lag) // 2 - 1] - yes[0]
            yes[0], n[0] = yes[0] + early, n[0] + early
        sums, information = np.stack([n, yes, yes, yes, yes]), look / budget
        fit = fit_effects(Sample.from_sums(sums[:, None], np.zeros(2)))
        rule = InterimRule(
            Objective(1, np.zeros(1)), information, BOUNDARIES["choose"].compute_height(information), True
        )
        evaluation = rule.evaluate_fit(fit, Shape.from_sums(sums), np.ones(n.shape, dtype=bool), n)
        used = np.where(evaluation.has_one_arm_left, np.minimum(used, (look + lag) // 2), used)
    final = so_far[:, np.arange(replications), used - 1]
    return np.mean(final[0] > final[1]) + np.mean(final[0] == final[1]) / 2


def measure_uneven_reporting(replications=40_000):
    for complete_runs, how in ((True, "subjects up to the first pending"), (False, "all available outcomes")):
        wrong = simulate_early_reporting(replications, complete_runs)
        yield f"early reporting: wrong choices if looks use {how}", f"{wrong:.1%}"


def simulate_unplanned_views(looks, replications):
    design = Design(budget=1_000, method="balanced", pilot_fraction=0.02)
    trials, is_false_positive = (
        SimulatedTrials(Scenario(design, (UNIT, UNIT)), replications, np.random.default_rng(1)),
        False,
    )
    trials.run_pilot()
    for look in range(1, looks + 1):
        trials.enroll_subjects(design.budget * look // looks)
        statistic = TStatistic.from_contrasts(trials.get_outcomes().fit_effects().against_control)
        # A trial that runs to its end has the usual interval.
        adjustment = Adjustment(unplanned_information=look / looks if look < looks else None)
        is_false_positive |= statistic.locate_interval(0, adjustment.compute_critical_z()) != 0
    return np.mean(is_false_positive)


def measure_unplanned_views(replications=200_000):
    shares = ", ".join(f"{simulate_unplanned_views(looks, replications):.1%}" for looks in (5, 10, 20))
    yield "stopping manually at the first significant of 5, 10 or 20 views: false positives", shares


def measure_attrition(replications=20_000):
    def run(**options):
        return p.simulate(Design(budget=400), UNIT, UNIT, replications=replications, seed=1, **options)

    worst = run(selective_attrition=0.1)
    yield "the worst tenth of the treated lost, T = 400: coverage", f"{worst.coverage:.1%}"
    yield "the same: undetected miss", f"{worst.misled:.1%}"
    yield "a tenth of each arm lost at random: doubt raised", f"{run(selective_attrition=0, attrition=0.1).doubted:.1%}"


def measure_heavy_tails(directory, replications=20_000):
    def run(path, **fields):
        values = np.genfromtxt(path, delimiter=",", names=True, encoding="utf-8")["outcome"]
        design = Design(budget=1_000, binary=set(values) <= {0, 1}, **fields)
        return p.simulate(design, *load_trial(path)[0], replications=replications, seed=1)

    for name in HEAVY:
        plain, capped = (run(directory / f"{name}.csv", cap=cap) for cap in (False, True))
        yield f"{name}, T = 1,000: doubt raised; undetected miss", f"{plain.doubted:.1%}; {plain.misled:.1%}"
        yield "the same with a cap: doubt raised; coverage", f"{capped.doubted:.1%}; {capped.coverage:.1%}"
    ordinary = [run(path).doubted for path in sorted(directory.glob("*.csv")) if path.stem not in HEAVY]
    yield f"the other {len(ordinary)} trials: doubt raised", format_range(ordinary)


def measure_plans():
    arms, design = (UNIT, UNIT), Design(budget=1_000, early_stop=True)
    fixed, proving = (p.plan(*arms, power=0.8, gap=0.2, design=item) for item in (None, design))
    yield "80% power at 0.2 SDs: budget without stopping; with `prove`", f"{fixed.budget}; {proving.budget}"
    used = f"{proving.mean_subjects:.0f}; {proving.subjects_at_no_effect:.0f}"
    yield "the same: subjects used at that effect; with no effect", used


if __name__ == "__main__":
    cases = (
        measure_small_strata(),
        measure_binary_coverage(),
        measure_uneven_reporting(),
        measure_early_stopping(),
        measure_plans(),
        measure_unplanned_views(),
        measure_attrition(),
    )
    rows = [row for case in (*cases, measure_heavy_tails(Path(sys.argv[1]))) for row in case]
    write_section("evidence.md", "edges", format_table(["case", "measured"], rows))
