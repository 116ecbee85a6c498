"""The type I error of planned interim analyses. Run: python -m tests.benchmarks.interim_error"""

from typing import NamedTuple

import numpy as np

from tsna_sdk import Design
from tsna_sdk.model.interim_schedule import compute_look_size
from tsna_sdk.planning import Bernoulli, Clustering, Normal
from tsna_sdk.planning.conditions import build_scenario
from tsna_sdk.planning.trials import SimulatedTrials
from tsna_sdk.stats.multiplicity import Adjustment, compute_mean_correlation
from tsna_sdk.stats.spending import SpendingSchedule

LOOKS = (0.3, 0.55, 0.8)
# The share of the budget whose outcomes arrive after enrollment is closed at a look.
OVERRUN = 0.1
CHUNK_SIZE = 5_000
DESIGNS = {
    "two arms, SDs 3 and 1": (Design(budget=400, interim_looks=LOOKS), [Normal(0, 3), Normal(0, 1)], None),
    "two arms, 60 subjects": (Design(budget=60, method="balanced", interim_looks=LOOKS), [Normal(0, 1)] * 2, None),
    "yes or no, rate 0.2": (Design(budget=600, binary=True, interim_looks=LOOKS), [Bernoulli(0.2)] * 2, None),
    "three arms": (Design(budget=600, treatment=["a", "b"], interim_looks=LOOKS), [Normal(0, 1)] * 3, None),
    "five arms": (Design(budget=1000, treatment=list("abcd"), interim_looks=LOOKS), [Normal(0, 1)] * 5, None),
    "60 clusters": (
        Design(budget=60, clustered=True, method="balanced", interim_looks=LOOKS),
        [Normal(0, 1)] * 2,
        Clustering(icc=0.1, size=20, size_cv=0.4),
    ),
}


class ErrorRates(NamedTuple):
    any_crossing: float
    """How often any analysis, interim or final, crosses its boundary."""
    final_only: float
    """How often the final interval excludes 0, if no trial stops."""
    stop_when_promising: float
    """The same, if enrollment is closed at the first look that has a nominal p-value under 0.05."""


def _test_trials(trials, shares):
    """Return, by trial, whether the analysis at the last of `shares` rejects, and whether a nominal test does."""
    design, fit = trials.design, trials.get_outcomes().fit_effects()
    count = len(design.treatments)
    model = design.primary_model.get_unit_model(design.clustered)
    contrasts, statistic = model.compare_arms(fit, np.arange(count)[:, None], np.full((1, 1), count))
    correlation = float(compute_mean_correlation(contrasts.covariance).mean())
    adjustment = Adjustment(count, correlation, spending_schedule=SpendingSchedule(shares, shares))
    size = np.nan_to_num(np.abs(statistic.compute_z())).max(0)
    return size > adjustment.compute_critical_z()[0], size > 1.96


def _simulate_chunk(scenario, rng):
    trials, budget = SimulatedTrials(scenario, CHUNK_SIZE, rng), scenario.design.budget
    trials.run_pilot()
    has_crossed, has_stopped, rejects_after_stop = np.zeros((3, CHUNK_SIZE), dtype=bool)
    for count, share in enumerate(LOOKS, 1):
        trials.enroll_subjects(compute_look_size(share, budget))
        crosses, is_promising = _test_trials(trials, LOOKS[:count])
        trials.enroll_subjects(compute_look_size(share + OVERRUN, budget))
        rejects_after_stop |= is_promising & ~has_stopped & _test_trials(trials, (*LOOKS[:count], share + OVERRUN))[0]
        has_crossed, has_stopped = has_crossed | crosses, has_stopped | is_promising
    trials.enroll_subjects(budget)
    rejects, _ = _test_trials(trials, (*LOOKS, 1.0))
    return np.mean([has_crossed | rejects, rejects, rejects_after_stop | (rejects & ~has_stopped)], axis=1)


def simulate_error_rates(design, models, clusters, replications):
    """Run trials with no true effect through the product's allocation, estimator and boundaries."""
    scenario, rng = build_scenario(design, models, clusters=clusters), np.random.default_rng(1)
    return ErrorRates(*np.mean([_simulate_chunk(scenario, rng) for _ in range(replications // CHUNK_SIZE)], axis=0))


if __name__ == "__main__":
    for name, (design, models, clusters) in DESIGNS.items():
        replications = 20_000 if clusters else 200_000
        rates = simulate_error_rates(design, models, clusters, replications)
        print(f"{name} ({replications:,}):", ", ".join(f"{key} {rate:.2%}" for key, rate in rates._asdict().items()))
