"""The data of a trial that was randomized elsewhere."""

from collections.abc import Mapping, Sequence

import numpy as np

from tsna_sdk.analysis.columns import StudyData, Units
from tsna_sdk.model.design import Design
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.sites import HOME
from tsna_sdk.stats.arrays import Array

_UNVERIFIED_NOTE = (
    "TSNA has not verified this randomization. The analysis assumes that the arms were assigned at random, within any "
    "strata and by any clusters that were named."
)


class TableData(StudyData):
    """A row for each subject or member. `values` has each entered outcome by row, with NaN where it is missing."""

    is_randomization_verified = False

    def __init__(
        self,
        design: Design,
        units: Units,
        values: Mapping[str, Array],
        source: str,
        shared_baselines: Sequence[str],
        notes: Sequence[str],
    ) -> None:
        super().__init__(design, last_periods={})
        self.source, self._units, self._values = source, units, values
        self._shared_baselines, self._notes = shared_baselines, notes

    @property
    def units(self) -> Units:
        return self._units

    @property
    def site_names(self) -> Sequence[str]:
        return [HOME]

    @property
    def shared_baselines(self) -> Sequence[str]:
        return self._shared_baselines

    def list_notes(self) -> list[str]:
        return [_UNVERIFIED_NOTE, *self._notes]

    def read_values(self, outcome: Outcome) -> tuple[Array, Array, Array]:
        values = self._values[outcome.name]
        row = np.flatnonzero(~np.isnan(values))
        return row, np.full(row.size, "", dtype=object), values[row]


def infer_probability_groups(arm: Array, stratum: Array, cluster: Array | None) -> Array:
    """Return, by row, a label that strata share if they appear to have had the same allocation probabilities.

    It is 0 for a stratum whose counts are the overall shares of its size, rounded either way. Any other stratum is
    grouped with those that have exactly its shares.
    """
    first_rows = np.arange(arm.size) if cluster is None else np.unique(cluster, return_index=True)[1]
    counts = np.zeros((stratum.max() + 1, arm.max() + 1))
    np.add.at(counts, (stratum[first_rows], arm[first_rows]), 1)
    sizes = counts.sum(1, keepdims=True)
    is_typical = (np.abs(counts - sizes * counts.sum(0) / counts.sum()) < 1).all(1)
    labels = 1 + np.unique(counts / sizes, axis=0, return_inverse=True)[1]
    return np.asarray(np.where(is_typical, 0, labels)[stratum])
