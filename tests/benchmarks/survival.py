"""Coverage of the difference in restricted mean survival time, with 40% of the subjects lost before the horizon.

Run it with `python -m tests.benchmarks.survival [REPLICATIONS]`.
"""

import sys
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from tsna_sdk import Design, Outcome
from tsna_sdk.analysis.columns import CovariateValues, Units
from tsna_sdk.analysis.monitoring import Monitoring
from tsna_sdk.analysis.outcomes import Analyzer
from tsna_sdk.analysis.table_data import TableData

HORIZON_DAYS, CENSORED_SHARE = 365, 0.4
OUTCOME = Outcome("days", horizon_days=HORIZON_DAYS)


class Case(NamedTuple):
    unit_count: int = 200
    stratum_count: int = 1
    covariate_count: int = 0
    cluster_size: int = 1
    log_hazard_ratio: float = -0.4
    treated_share: float = 0.5
    censoring_ratio: float = 1.0
    """The treatment's hazard of censoring over the control's."""


CASES = {
    "200 subjects": Case(),
    "80 subjects": Case(80),
    "no effect": Case(log_hazard_ratio=0),
    "3:1, with censoring twice as fast in one arm": Case(treated_share=0.75, censoring_ratio=2),
    "5 strata": Case(stratum_count=5),
    "3 covariates": Case(covariate_count=3),
    "5 strata and 3 covariates": Case(stratum_count=5, covariate_count=3),
    "40 clusters of about 10": Case(40, cluster_size=10),
    "40 clusters, 2 strata and 3 covariates": Case(40, stratum_count=2, covariate_count=3, cluster_size=10),
}


def draw_population(case, rng, unit_count):
    """Return the units, and each row's Weibull time under the control and under the treatment."""
    sizes = 1 + rng.poisson(case.cluster_size - 1, unit_count)
    cluster = np.repeat(np.arange(unit_count), sizes)
    stratum, rank = (column[cluster] for column in np.divmod(np.arange(unit_count), unit_count // case.stratum_count))
    arm = (rank >= case.treated_share * (unit_count // case.stratum_count)).astype(int)
    covariates = rng.standard_normal((case.covariate_count, cluster.size))
    frailty = 0.5 * (case.cluster_size > 1) * rng.standard_normal(unit_count)[cluster]
    risk = 0.4 * (stratum - (case.stratum_count - 1) / 2) + 0.5 * covariates.sum(0) + frailty
    exposure = rng.exponential(size=cluster.size)
    control, treated = (400 * (exposure / np.exp(risk + effect)) ** (1 / 1.3) for effect in (0, case.log_hazard_ratio))
    zeros = np.zeros_like(arm)
    baselines = {f"x{index}": CovariateValues(values, zeros - 1) for index, values in enumerate(covariates)}
    return (
        Units(arm, zeros, zeros, stratum, zeros, cluster if case.cluster_size > 1 else None, baselines),
        control,
        treated,
    )


@cache
def calibrate_case(case):
    """Return the true effect, and the control's mean time to censoring at which `CENSORED_SHARE` are lost."""
    units, control, treated = draw_population(case, np.random.default_rng(0), 400_000 // case.cluster_size)
    control, treated = control.clip(max=HORIZON_DAYS), treated.clip(max=HORIZON_DAYS)
    exposure = np.where(units.arm, control, case.censoring_ratio * treated)
    scale = brentq(lambda days: 1 - np.exp(-exposure / days).mean() - CENSORED_SHARE, 10, 10_000)
    return (treated - control).mean(), scale


def simulate_result(case, rng):
    units, control, treated = draw_population(case, rng, case.unit_count)
    times = np.where(units.arm, control, treated)
    censoring = rng.exponential(calibrate_case(case)[1] / np.where(units.arm, 1, case.censoring_ratio))
    censoring = censoring.clip(max=HORIZON_DAYS)
    design = Design(
        budget=case.unit_count,
        outcome=OUTCOME,
        baseline=list(units.covariates),
        strata=[f"s{index}" for index in range(case.stratum_count) if case.stratum_count > 1],
        clustered=case.cluster_size > 1,
    )
    values = {"days": np.where(times <= censoring, times, -censoring)}
    return Analyzer(TableData(design, units, values, "", design.baselines, []), Monitoring()).primary_result


def measure_coverage(case, replications):
    """Return the share of intervals that cover the true effect, and the share of trials that have an interval."""
    rng, (effect, _) = np.random.default_rng(1), calibrate_case(case)
    intervals = [result.interval for _ in range(replications) if (result := simulate_result(case, rng)).interval]
    return np.mean([low <= effect <= high for low, high in intervals]), len(intervals) / replications


if __name__ == "__main__":
    for name, case in CASES.items():
        coverage, estimated_share = measure_coverage(case, int(sys.argv[1]) if sys.argv[1:] else 2_000)
        print(f"{name:46} coverage {coverage:.1%}, with an interval {estimated_share:.1%}", flush=True)
