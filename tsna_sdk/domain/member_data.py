"""Reads a clustered trial with a row for each member, where members have baselines of their own."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import repeat

import numpy as np

from tsna_sdk.analysis.columns import CovariateValues, Units
from tsna_sdk.domain.state import State
from tsna_sdk.domain.trial_data import CompleteRun, Source, TrialData
from tsna_sdk.model.baselines import MemberBaselines, Value, resolve_member_baselines, unpack_member_baselines
from tsna_sdk.model.design import Design
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.stats.arrays import Array


def read_trial_data(design: Design, state: State, source: Source, run: CompleteRun | None = None) -> TrialData:
    """Return the trial's data with the fewest rows that hold its covariates."""
    if design.clustered and design.baseline:
        member_baselines = list(source.read_member_baselines(state.last_position, design.primary.name))
        if member_baselines:
            return MemberData(design, state, source, run, member_baselines)
    return TrialData(design, state, source, run)


class MemberData(TrialData):
    """A row for each member, and one for each cluster that has no members. `Units.cluster` is the position less 1."""

    def __init__(
        self,
        design: Design,
        state: State,
        source: Source,
        run: CompleteRun | None,
        member_baselines: Iterable[tuple[int, str, MemberBaselines]],
    ) -> None:
        super().__init__(design, state, source, run)
        names = design.baselines
        self._own_baselines = {
            (position - 1, key): unpack_member_baselines(names, packed) for position, key, packed in member_baselines
        }

    @cached_property
    def _members(self) -> Sequence[tuple[int, str, bool]]:
        """By row, the cluster's index, the member's key, and whether its primary outcome is pending."""
        stored = self._source.read_members(self._through, self.design.primary.name)
        members = [(position - 1, key, state == "pending") for position, key, state in stored]
        empty_clusters = set(range(self._subjects.size)).difference(cluster for cluster, _, _ in members)
        return sorted([*members, *((cluster, "", False) for cluster in empty_clusters)])

    @cached_property
    def _clusters(self) -> Array:
        return np.array([cluster for cluster, _, _ in self._members], dtype=np.intp)

    @cached_property
    def _rows_by_member(self) -> dict[tuple[int, str], int]:
        return {(cluster, key): row for row, (cluster, key, _) in enumerate(self._members)}

    @cached_property
    def units(self) -> Units:
        own_by_cluster: dict[int, dict[str, dict[str, Value]]] = defaultdict(dict)
        for cluster, key, _ in self._members:
            own_by_cluster[cluster][key] = self._own_baselines.get((cluster, key), {})
        per_member_names = [covariate.name for covariate in self.design.covariates if covariate.per_member]
        rows = [
            values
            for cluster, cluster_values in enumerate(self._read_baselines())
            for values in resolve_member_baselines(per_member_names, cluster_values, own_by_cluster[cluster]).values()
        ]
        covariates = {
            name: CovariateValues.from_values(list(map(dict.get, rows, repeat(name)))) for name in self.design.baselines
        }
        return replace(self._build_subject_units().select_rows(self._clusters), covariates=covariates)

    @cached_property
    def is_included(self) -> Array:
        return np.asarray(self._is_subject_included[self._clusters])

    def read_values(self, outcome: Outcome) -> tuple[Array, Array, Array]:
        cluster, member, value = super().read_values(outcome)
        keys = zip(cluster.tolist(), member.tolist(), strict=True)
        return np.fromiter(map(self._rows_by_member.__getitem__, keys), dtype=np.intp), member, value

    def count_expected(self, outcome: Outcome) -> Array:
        is_named = np.array([bool(key) for _, key, _ in self._members])
        is_pending = np.array([is_pending for _, _, is_pending in self._members])
        is_awaited = is_pending & (outcome.name == self.design.primary.name)
        return np.where(is_named, ~is_awaited, super().count_expected(outcome)[self._clusters])
