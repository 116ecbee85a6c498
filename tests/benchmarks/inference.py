"""Regenerates the estimator's tables in docs/explanation/evidence.md: python -m tests.benchmarks.inference

Each trial has its own rows, and goes through the regression that a live trial uses.
"""

from itertools import product

import numpy as np

from tests.benchmarks.pages import format_table, write_section
from tsna_sdk import Design
from tsna_sdk import planning as p
from tsna_sdk.analysis.columns import CovariateValues, StudyData, Units
from tsna_sdk.analysis.inference import Inference
from tsna_sdk.analysis.monitoring import Monitoring
from tsna_sdk.analysis.outcomes import OutcomeAnalysis
from tsna_sdk.analysis.regression import Regression
from tsna_sdk.planning.scenario import Scenario
from tsna_sdk.planning.trials import SimulatedTrials
from tsna_sdk.stats.intervals import TStatistic


class SyntheticData(StudyData):
    """One trial's units and primary outcomes. `row` has each value's unit."""

    site_names = ("home",)

    def __init__(self, design, arm, row, values, stratum=None, period=None, covariates=(), expected_count=None):
        super().__init__(design, {})
        zeros = np.zeros_like(arm)
        self._units = Units(
            arm,
            zeros if period is None else period,
            site=zeros,
            stratum=zeros if stratum is None else stratum,
            probability=zeros,
            cluster=np.arange(arm.size) if design.clustered else None,
            covariates={str(index): CovariateValues(column, zeros - 1) for index, column in enumerate(covariates)},
        )
        self._values, self._expected_count = (row, row, values), zeros if expected_count is None else expected_count

    @property
    def units(self):
        return self._units

    def read_values(self, outcome):
        return self._values

    def count_expected(self, outcome):
        return self._expected_count


def build_design(arm_count, **fields):
    return Design(budget=1_000, treatment=[f"t{number}" for number in range(1, arm_count)], **fields)


def estimate_first_effect(data, true_effect=0.0):
    """Return the first treatment's estimation error, and whether its unadjusted interval holds the true effect."""
    primary = data.design.primary
    inference = Inference(Regression(data.design, data.build_columns(primary)), primary, monitoring=None)
    low, high = inference.statistic.compute_interval(inference.critical_z)[:, 0, 0]
    return inference.contrasts.effect[0, 0] - true_effect, low <= true_effect <= high


def draw_grid_trial(rng, design, stratum_size, period_count, covariate_count):
    """Draw 30 units an arm. The first treatment is noisier, its effect varies, and the second period favors it 3:1."""
    arm_count, unit_count = len(design.arms), 30 * len(design.arms)
    period = (np.arange(unit_count) >= 6 * arm_count) * (period_count - 1)
    stratum = np.arange(unit_count) // (stratum_size * arm_count) if stratum_size else np.zeros_like(period)
    arm = np.arange(unit_count) % arm_count
    if stratum_size != 1:
        arm[(period == 1) & (arm == arm_count - 1) & (np.arange(unit_count) // arm_count % 2 == 1)] = 0
    covariates = rng.standard_normal((covariate_count, unit_count))
    signal = covariates[0] if covariate_count else 0.0
    level = rng.standard_normal(unit_count)[stratum] + period + signal * (1 + 0.5 * (arm == 0))
    level += rng.standard_normal(unit_count) * (1 + 0.5 * (arm == 0))
    sizes = np.ceil(10 * rng.lognormal(0, 0.4, unit_count)).astype(int) if design.clustered else 1
    row = np.repeat(np.arange(unit_count), sizes)
    values = level[row] + 2 * design.clustered * rng.standard_normal(row.size)
    return SyntheticData(design, arm, row, values, stratum, period, covariates)


def measure_grid_coverage(trial_count=2_000):
    for clustered, arm_count, stratum_size in product((False, True), (2, 3), (0, 1, 2, 10)):
        design, rng, coverages = build_design(arm_count, clustered=clustered), np.random.default_rng(1), []
        for period_count, covariate_count in ((1, 0), (2, 0), (2, 1), (2, 5)):
            trials = (
                draw_grid_trial(rng, design, stratum_size, period_count, covariate_count) for _ in range(trial_count)
            )
            coverages.append(np.mean([estimate_first_effect(data)[1] for data in trials]))
        strata = f"of {stratum_size * arm_count}" if stratum_size else "none"
        yield "clusters" if clustered else "subjects", arm_count, strata, *(f"{value:.1%}" for value in coverages)


def measure_baseline_cost(trial_count=4_000):
    """Compare the squared error with eight baselines, which explain a share of the variance, to that with none."""
    design = build_design(2)
    for size, explained_share in product((100, 400), (0, 0.6)):
        rng, row, results = np.random.default_rng(1), np.arange(size), []
        for _ in range(trial_count):
            covariates = rng.standard_normal((8, size))
            values = (explained_share / 8) ** 0.5 * covariates.sum(0) + rng.normal(
                0, (1 - explained_share) ** 0.5, size
            )
            error, is_covered = estimate_first_effect(
                SyntheticData(design, row % 2, row, values, covariates=covariates)
            )
            results.append((error**2, (values[::2].mean() - values[1::2].mean()) ** 2, is_covered))
        adjusted, unadjusted, coverage = np.mean(results, axis=0)
        yield size, f"{explained_share:.0%}", f"{adjusted / unadjusted:.2f}", f"{coverage:.1%}"


def measure_cluster_coverage(trial_count=3_000):
    """Cluster sizes are lognormal about 20, with the SD `size_spread` of their logarithm."""
    design = build_design(2, clustered=True)
    for cluster_count, icc in product((10, 20, 60), (0.05, 0.5)):
        rng, arm, coverages = np.random.default_rng(1), np.arange(cluster_count) % 2, []
        for size_spread in (0, 0.5, 1):
            results = []
            for _ in range(trial_count):
                sizes = np.ceil(20 * rng.lognormal(0, size_spread, cluster_count)).astype(int)
                row = np.repeat(np.arange(cluster_count), sizes)
                values = rng.normal(0, icc**0.5, cluster_count)[row] + rng.normal(0, (1 - icc) ** 0.5, row.size)
                results.append(estimate_first_effect(SyntheticData(design, arm, row, values))[1])
            coverages.append(np.mean(results))
        yield cluster_count, icc, *(f"{value:.1%}" for value in coverages)


def measure_harmless_attrition(trial_count=2_000):
    """Members go missing at rates that differ by cluster, and are unrelated to the arm and the outcome."""
    design, member_count = build_design(2, clustered=True), 20
    for cluster_count in (20, 60):
        rng, arm, doubts = np.random.default_rng(1), np.arange(cluster_count) % 2, []
        for _ in range(trial_count):
            sizes = rng.binomial(member_count, 1 - rng.beta(0.567, 5.1, cluster_count))
            row = np.repeat(np.arange(cluster_count), sizes)
            values = rng.normal(0, 0.22, cluster_count)[row] + rng.standard_normal(row.size)
            data = SyntheticData(design, arm, row, values, expected_count=np.full(cluster_count, member_count))
            doubts.append("attrition" in OutcomeAnalysis(data, design.primary, Monitoring()).result.doubts)
        yield cluster_count, f"{np.mean(doubts):.1%}"


def _locate_all_intervals(results):
    """Return, by treatment and trial, 1 where the interval is above 0, -1 where it is below, and otherwise 0."""
    return TStatistic.from_contrasts(results.fit.against_control).locate_interval(0.0, results.critical_z)


def measure_familywise_error(trial_count=40_000, chunk_size=2_000):
    """With no true effects and 250 subjects an arm, count the trials in which any interval excludes 0."""
    designs = {
        "drops (the default)": {},
        "drops and early stopping": {"early_stop": True},
        "the same, `keep_control` off": {"early_stop": True, "keep_control": False},
    }
    for name, fields in designs.items():
        cells = []
        for arm_count in (3, 4, 6):
            design = build_design(arm_count, **fields).replace(budget=250 * arm_count)
            scenario = Scenario(design, (p.Normal(0, 1),) * arm_count)
            runs = (
                SimulatedTrials(scenario, chunk_size, np.random.default_rng(seed)).run()
                for seed in range(trial_count // chunk_size)
            )
            sides = np.hstack([_locate_all_intervals(results) for results in runs])
            cells.append(f"{np.mean((sides != 0).any(0)):.1%} ({np.mean((sides < 0).any(0)):.1%})")
        yield name, *cells


if __name__ == "__main__":
    write_section(
        "evidence.md", "familywise", format_table(["design", "K = 3", "K = 4", "K = 6"], measure_familywise_error())
    )
    header = ["units", "arms", "strata", "one period", "two periods", "+ 1 covariate", "+ 5 covariates"]
    write_section("evidence.md", "grid", format_table(header, measure_grid_coverage()))
    write_section(
        "evidence.md", "clusters", format_table(["clusters", "ICC", "0", "0.5", "1"], measure_cluster_coverage())
    )
    write_section("evidence.md", "attrition", format_table(["clusters", "doubted"], measure_harmless_attrition()))
    header = ["T", "variance explained", "squared error / unadjusted", "coverage"]
    write_section("evidence.md", "baselines", format_table(header, measure_baseline_cost()))
