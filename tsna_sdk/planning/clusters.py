"""Simulated clusters. Each is drawn as its member count, its members' mean outcome and its baseline."""

from math import sqrt

import numpy as np
from numpy.random import Generator

from tsna_sdk.model.clustering import Clustering
from tsna_sdk.planning.model import Model
from tsna_sdk.planning.normal import Normal, compute_stratum_levels
from tsna_sdk.planning.outcomes import filter_values
from tsna_sdk.planning.scenario import Scenario, get_cluster_size
from tsna_sdk.stats.arrays import Array
from tsna_sdk.stats.moments import CellValues


def build_member_model(model: Model, clusters: Clustering) -> Normal:
    """Return a normal model with the members' mean and SD, whose `correlation` and `strata_share` describe clusters."""
    correlation, strata_share = (model.correlation, model.strata_share) if isinstance(model, Normal) else (0.0, 0.0)
    return Normal(
        model.mean,
        model.sd,
        correlation if clusters.correlation is None else clusters.correlation,
        strata_share if clusters.strata_share is None else clusters.strata_share,
    )


class ClusterSampler:
    """Draws the clusters of `trial_count` trials of a scenario. Their sizes follow a gamma distribution."""

    def __init__(self, scenario: Scenario, clusters: Clustering, trial_count: int, rng: Generator) -> None:
        self._scenario, self._clusters, self._rng = scenario, clusters, rng
        design, stratum_count = scenario.design, scenario.stratum_count
        sd, correlation, strata_share = (
            np.array([[getattr(model, name)] for model in scenario.models])
            for name in ("sd", "correlation", "strata_share")
        )
        if not design.baseline:
            correlation = np.zeros_like(correlation)
        if stratum_count == 1:
            strata_share = np.zeros_like(strata_share)
        # The baseline and the strata explain their shares of the variance of a typical cluster's mean.
        typical_sd = sd * scenario.unit_sd_ratio
        if design.cluster_weight == "members":
            typical_sd = typical_sd / sqrt(1 + clusters.size_cv**2)
        self._slopes = typical_sd * correlation
        self._stratum_means = typical_sd * np.sqrt(strata_share) * compute_stratum_levels(stratum_count)[:, None, None]
        self._residual_sds = sd * np.sqrt(1 - correlation**2 - strata_share)
        # A size is the sum of two gamma variables of one scale, of which a stratum's clusters share the first.
        self._size_strata_share = clusters.size_strata_share if stratum_count > 1 else 0.0
        self._stratum_size_parts = self._draw_size_parts(self._size_strata_share, (stratum_count, 1, trial_count))

    def draw_clusters(self, counts: Array, scores: Array | None) -> CellValues:
        """Draw `counts` clusters by stratum, arm and trial, weighted by member count. Omit those with no outcome.

        Their baselines are by cluster and column: any `scores`, or else one new column.
        """
        cells, icc = CellValues(counts, np.empty(0)), self._clusters.icc
        member_count = self._draw_member_counts(cells)
        residual_sd = cells.expand_cells(self._residual_sds) * np.sqrt(icc + (1 - icc) / np.maximum(member_count, 1))
        y = cells.expand_cells(self._stratum_means) + residual_sd * self._rng.standard_normal(member_count.size)
        x = None
        if self._scenario.design.baseline:
            x = self._rng.standard_normal((member_count.size, 1)) if scores is None else scores
            y += cells.expand_cells(self._slopes) * x[:, 0]
        values, has_outcome = CellValues(counts, y, x, member_count), member_count > 0
        return values if has_outcome.all() else filter_values(values, has_outcome)

    def _draw_member_counts(self, cells: CellValues) -> Array:
        """Return how many members of each cluster in `cells` have an outcome."""
        sizes = cells.expand_cells(self._stratum_size_parts)
        sizes += self._draw_size_parts(1 - self._size_strata_share, sizes.shape)
        # Random rounding keeps the mean size.
        sizes = np.maximum(np.floor(sizes + self._rng.random(sizes.size)), 1)
        if attrition := self._scenario.attrition:
            sizes = self._rng.binomial(sizes.astype(np.int64), 1 - attrition)
        return np.asarray(sizes, dtype=float)

    def _draw_size_parts(self, share: float, shape: tuple[int, ...]) -> Array:
        """Draw variables with `share` of the sizes' mean and of their variance."""
        size, squared_cv = get_cluster_size(self._clusters), self._clusters.size_cv**2
        if not squared_cv:
            return np.full(shape, float(size * share))
        return self._rng.gamma(share / squared_cv, size * squared_cv, shape)
