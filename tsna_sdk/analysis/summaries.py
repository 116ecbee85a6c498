"""Descriptive statistics of the values as they were recorded."""

import numpy as np

from tsna_sdk.analysis.columns import StudyData
from tsna_sdk.analysis.regression import Regression
from tsna_sdk.model.analysis import Summary
from tsna_sdk.model.design import Design
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.stats.arrays import Array
from tsna_sdk.stats.moments import compute_intraclass_correlation


def summarize_by_arm(design: Design, arm: Array, values: Array) -> dict[str, Summary]:
    """Return each arm's count, mean and SD. `arm` has the index of each value's arm."""
    return {name: summarize_values(values.compress(arm == index)) for index, name in enumerate(design.arms)}


def summarize_values(values: Array) -> Summary:
    return Summary(
        count=values.size,
        mean=_compute_mean(values) if values.size else None,
        sd=float(values.std(ddof=1)) if values.size > 1 else None,
    )


def _compute_mean(values: Array) -> float:
    """Return the mean, or 0 if it is only rounding error, as a standardized variable's is."""
    mean = float(values.mean())
    return mean if abs(mean) > 1e-14 * np.abs(values).max() else 0.0


def count_uncompared_units(regression: Regression) -> dict[str, int]:
    """Divide the regression's `uncompared_count` among the arms."""
    units_by_cell = regression.fit.sample.units_by_cell[:, :, 0]
    is_uncompared = (np.count_nonzero(units_by_cell, axis=1) == 1) & bool(regression.uncompared_count)
    counts = np.rint(units_by_cell[is_uncompared].sum(0)).astype(int)
    return dict(zip(regression.design.arms, counts.tolist(), strict=True))


def compute_icc(data: StudyData, outcome: Outcome) -> float | None:
    """Return the outcome's intraclass correlation, or None unless there are enough clusters and members."""
    if data.units.cluster is None:
        return None
    observations = data.read_observations(outcome).apply_cap(outcome)
    cluster = data.units.cluster[observations.row]
    order = np.argsort(cluster, kind="stable")
    starts = np.unique(cluster[order], return_index=True)[1]
    arms = data.units.arm[observations.row[order[starts]]].tolist()
    by_arm: list[list[list[float]]] = [[] for _ in data.design.arms]
    for arm, values in zip(arms, np.split(observations.value[order], starts)[1:], strict=True):
        by_arm[arm].append(values.tolist())
    if min(map(len, by_arm)) < 2 or starts.size == cluster.size:
        return None
    return compute_intraclass_correlation(by_arm)
