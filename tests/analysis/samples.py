"""Synthetic samples that the analysis reads without a stored trial."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tsna_sdk import Design
from tsna_sdk.analysis.columns import CovariateValues, StudyData, Units
from tsna_sdk.analysis.monitoring import Monitoring
from tsna_sdk.analysis.outcomes import Analyzer
from tsna_sdk.analysis.study import build_analysis
from tsna_sdk.stats.permutations import GroupShuffler


@dataclass
class Sample:
    """One row for each subject or member. `arm` holds indexes, with the control last, and NaN is a missing value."""

    arm: np.ndarray
    outcomes: dict
    period: np.ndarray | int = 0
    site: np.ndarray | int = 0
    stratum: np.ndarray | int = 0
    cluster: np.ndarray | None = None
    covariates: dict = field(default_factory=dict)
    """Each is a list of numbers or of strings, with None for a missing value."""
    last_periods: dict = field(default_factory=dict)

    def expand_column(self, name):
        return np.broadcast_to(getattr(self, name), self.arm.shape).copy()


def encode_covariate(values):
    levels = tuple(dict.fromkeys(value for value in values if isinstance(value, str)))
    numbers = np.array([None if value in levels else value for value in values], dtype=float)
    return CovariateValues(
        numbers, np.array([levels.index(value) if value in levels else -1 for value in values]), levels
    )


class SampleData(StudyData):
    def __init__(self, design, sample):
        super().__init__(design, sample.last_periods)
        self._sample = sample

    @cached_property
    def units(self):
        sample = self._sample
        period, site, stratum = map(sample.expand_column, ("period", "site", "stratum"))
        dropped_counts = sum(period > last_period for last_period in sample.last_periods.values())
        return Units(
            sample.arm,
            period,
            site,
            stratum,
            probability=np.zeros(sample.arm.size),
            cluster=sample.cluster,
            covariates={name: encode_covariate(values) for name, values in sample.covariates.items()},
            enrolling_arm_count=len(self.design.arms) - dropped_counts if sample.last_periods else None,
        )

    @property
    def site_names(self):
        return [f"site{index}" for index in range(np.max(self._sample.site) + 1)]

    def read_values(self, outcome):
        values = np.asarray(self._sample.outcomes[outcome.name], dtype=float)
        rows = np.flatnonzero(~np.isnan(values))
        return rows, rows, values[rows]


def build_sample(*values_by_arm, **columns):
    """Return a sample with one outcome, from each arm's values. The control's come last."""
    arm = np.repeat(np.arange(len(values_by_arm)), [len(values) for values in values_by_arm])
    return Sample(arm, {"outcome": np.concatenate(values_by_arm).astype(float)}, **columns)


def build_data(sample, **fields):
    """Attach a design to `sample`. Its treatments are a, b, d and so on, and its control is c."""
    defaults = {
        "budget": 1_000,
        "treatment": list("abdefgh"[: max(sample.arm.max(), 1)]),
        "control": "c",
        "outcome": list(sample.outcomes),
        "clustered": sample.cluster is not None,
        "strata": [f"s{index}" for index in range(np.max(sample.stratum) + 1)] if np.any(sample.stratum) else [],
    }
    if "factors" in fields:
        del defaults["treatment"], defaults["control"]
    return SampleData(Design(**defaults | fields), sample)


def analyze_sample(sample, monitoring=None, **fields):
    """Return the primary result for `sample`, under a design with the given `fields`."""
    return Analyzer(build_data(sample, **fields), monitoring or Monitoring()).primary_result


def analyze_fully(sample, monitoring=None, permutations=0, **fields):
    """Return the whole `Analysis` of `sample`. Its arms are permuted within the strata."""
    data = build_data(sample, **{"baseline": list(sample.covariates)} | fields)
    analyzer = Analyzer(data, monitoring or Monitoring())
    shuffler = GroupShuffler(*map(data.units.select_unit_values, (data.units.arm, data.units.stratum)))
    return build_analysis(analyzer, analyzer.primary_result, permutations, shuffler)
