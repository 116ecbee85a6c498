"""How often subgroups are recommended with no true heterogeneity: python -m tests.benchmarks.subgroups [TRIALS]"""

import sys
from typing import NamedTuple

import numpy as np

from tests.analysis.samples import Sample, build_data
from tsna_sdk.analysis.monitoring import Monitoring
from tsna_sdk.analysis.outcomes import Analyzer
from tsna_sdk.analysis.subgroups import analyze_subgroups, list_subgroup_levels

# The numbers of arms, randomized units and members of a cluster, and the subgroup variables.
SCENARIOS = {
    "one variable": (2, 200, 1, ["sex"]),
    "three variables": (2, 120, 1, ["sex", "age", "region"]),
    "three small arms": (3, 90, 1, ["region"]),
    "yes or no": (2, 200, 1, ["sex", "age"]),
    "clusters": (2, 24, 12, ["sex", "region"]),
}


class ErrorRates(NamedTuple):
    significant: float
    recommended: float


def generate_data(scenario, rng):
    """Return a trial with no effect at all, in which the subgroups' choices are likeliest to differ."""
    arm_count, unit_count, mean_size, subgroups = SCENARIOS[scenario]
    unit = np.repeat(np.arange(unit_count), rng.randint(1, 2 * mean_size, unit_count))
    arm, region = rng.permutation(np.arange(unit_count) % arm_count)[unit], rng.randint(4, size=unit_count)[unit]
    sex, age = rng.randint(2, size=unit.size), rng.normal(size=unit.size)
    cluster_effects = rng.normal(size=(unit_count, 2))[unit]
    outcome = (
        age / 2 + (1 + sex) * rng.normal(size=unit.size) + (cluster_effects[:, 0] + sex * cluster_effects[:, 1]) / 2
    )
    covariates = {"sex": [f"s{code}" for code in sex], "age": age.tolist(), "region": [f"r{code}" for code in region]}
    sample = Sample(
        arm,
        {"outcome": 1.0 * (outcome > 1) if scenario == "yes or no" else outcome},
        cluster=unit if mean_size > 1 else None,
        covariates={name: covariates[name] for name in subgroups},
    )
    return build_data(sample, baseline=subgroups, subgroups=subgroups, binary=scenario == "yes or no")


def measure_subgroup_error_rates(scenario, trial_count):
    rng, errors = np.random.RandomState(1), []
    for _ in range(trial_count):
        data = generate_data(scenario, rng)
        outcome = data.design.primary
        overall = Analyzer(data, Monitoring()).analyze_outcome(outcome)
        choice = data.design.arms[overall.chosen]
        analyses, _ = analyze_subgroups(data, outcome, overall.regression, list_subgroup_levels(data), choice)
        is_significant = any((item.adjusted_p_value or 1) < 0.05 for item in analyses)
        errors.append((is_significant, any(item.recommendation for item in analyses)))
    return ErrorRates(*np.mean(errors, 0).tolist())


if __name__ == "__main__":
    for name in sys.argv[2:] or SCENARIOS:
        rates = measure_subgroup_error_rates(name, int(sys.argv[1]) if sys.argv[1:] else 2_000)
        print(f"{name}: an interaction in {rates.significant:.1%}, a recommendation in {rates.recommended:.1%}")
