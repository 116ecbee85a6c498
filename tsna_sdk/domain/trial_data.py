"""Reads a stored trial into the columns that the analysis takes."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, repeat
from typing import NamedTuple, Protocol

import numpy as np

from tsna_sdk.analysis.columns import Columns, CovariateValues, StudyData, Units
from tsna_sdk.analysis.composites import index_members
from tsna_sdk.domain.state import STAGES, State
from tsna_sdk.model.baselines import Baseline, MemberBaselines, Value, unpack_baseline
from tsna_sdk.model.design import Design
from tsna_sdk.model.events import Event
from tsna_sdk.model.formatting import format_count, format_list
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.sites import HOME
from tsna_sdk.stats.arrays import Array
from tsna_sdk.stats.moments import SUM_YY

type SubjectRow = tuple[str | None, int, str | None, str, float, str, float | None]
"""A subject's site, period, stratum, arm, probability of a treatment, state and own outcome."""
_SUBJECT_DTYPE = [
    ("site", "O"),
    ("period", "i8"),
    ("stratum", "O"),
    ("arm", "O"),
    ("probability", "f8"),
    ("state", "O"),
    ("outcome", "f8"),
]
_VALUE_DTYPE = [("position", "i8"), ("member", "O"), ("value", "f8")]


class StoredEvent(Protocol):
    def decode(self) -> Event: ...


class Source(Protocol):
    """The stored data of the subjects up to the position `through`, in the order of allocation."""

    def read_subject_rows(self, through: int) -> Iterable[SubjectRow]:
        """Return a row for every position, void or not."""

    def read_baselines(self, through: int) -> Iterable[Baseline]:
        """Return an entry for every position."""

    def read_member_baselines(self, through: int, outcome: str) -> Iterable[tuple[int, str, MemberBaselines]]:
        """Return the position, the key and the own baselines of each member that has any. `outcome` is the primary."""

    def read_members(self, through: int, outcome: str) -> Iterable[tuple[int, str, str]]:
        """Return the position, the key and the state of each member under the name `outcome`."""

    def read_events_of_types(self, types: Sequence[str]) -> Iterable[StoredEvent]:
        """Return the events of these types, in order."""

    def read_values(self, through: int, outcome: str) -> Iterable[tuple[int, str, float]]:
        """Return the position, the member's key and the value of each observation under the name `outcome`."""

    def read_subject_values(self, through: int, outcome: str) -> Iterable[tuple[int, float]]:
        """Return what `read_values` does without the keys."""

    def count_members(self, through: int, outcome: str) -> Iterable[tuple[int, int, int]]:
        """Return each cluster's position, its members under the name `outcome`, and those who are pending."""


class CompleteRun(NamedTuple):
    """The first subjects of home and of each site, with none pending among them."""

    through: dict[str | None, int]
    """By site, the last position. A site that is absent has none pending."""
    subjects: int


def has_periods(design: Design, state: State) -> bool:
    """Return whether the stages are compared apart. Sites change shares at different times, so `paper`'s are too."""
    return design.method == "field" or (design.adapts and state.has_site_subjects)


class TrialData(StudyData):
    """All subjects, or a complete run of them. Row i of the units is the subject at position i + 1."""

    unplanned_baselines: Collection[str] = ()
    """Those declared after a view of the results. An outcome is adjusted for one only if that is its own baseline."""

    def __init__(self, design: Design, state: State, source: Source, run: CompleteRun | None = None) -> None:
        super().__init__(design, state.dropped)
        self._state, self._source, self._run = state, source, run
        self._is_loaded = False
        self.exploratory_subgroups = state.exploratory_subgroups
        self.is_randomization_verified = not state.last_recorded_period
        self._through = run.through.get(None, state.last_position) if run and not state.sites else state.last_position
        self._sites = [None, *(name for name, site in state.sites.items() if site.allocated)]

    def load_rows(self) -> None:
        """Read everything now, so that the source is needed no longer. The columns are then rows, and never cells."""
        self._is_loaded = True
        for outcome in self.design.outcomes:
            self.get_units(outcome)
            self.read_observations(outcome)

    @property
    def site_names(self) -> Sequence[str]:
        return [site or HOME for site in self._sites]

    @cached_property
    def _subjects(self) -> Array:
        return np.fromiter(self._source.read_subject_rows(self._through), dtype=_SUBJECT_DTYPE)

    @property
    def allocation_periods(self) -> Array:
        """By row, 0 for the pilot, 1 after it, and one more after each drop, whatever the method."""
        return self._subjects["period"]

    @cached_property
    def units(self) -> Units:
        rows = self._read_baselines()
        covariates = {
            name: CovariateValues.from_values(list(map(dict.get, rows, repeat(name)))) for name in self.design.baselines
        }
        return replace(self._build_subject_units(), covariates=covariates)

    def _build_subject_units(self) -> Units:
        design, subjects = self.design, self._subjects
        period = subjects["period"] * ((subjects["period"] < 0) | has_periods(design, self._state))
        enrolling_arm_count = None
        if self.last_periods:
            enrolling_arm_count = len(design.arms) - (period[:, None] > list(self.last_periods.values())).sum(1)
        return Units(
            arm=_encode_labels(subjects["arm"], design.arms),
            period=period,
            site=_encode_labels(subjects["site"], self._sites),
            stratum=_encode_labels(subjects["stratum"], design.strata),
            # `paper` pools its stages, as published, though their probabilities differ.
            probability=np.nan_to_num(np.round(subjects["probability"], 9))
            * (design.method != "paper" or self._state.has_site_subjects),
            cluster=np.arange(subjects.size) if design.clustered else None,
            enrolling_arm_count=enrolling_arm_count,
        )

    def _read_baselines(self) -> list[dict[str, Value]]:
        names = self.design.baselines
        stored = self._source.read_baselines(self._through) if names else ()
        return [item if type(item) is dict else unpack_baseline(names, item) for item in stored]

    @property
    def shared_baselines(self) -> Sequence[str]:
        return [name for name in self.design.baselines if name not in self.unplanned_baselines]

    def list_notes(self) -> list[str]:
        notes = []
        if recorded_count := np.count_nonzero((self.allocation_periods < 0) & self._is_subject_included):
            allocations = format_count(int(recorded_count), "allocation")
            notes.append(
                f"TSNA has not verified the randomization of {allocations}, which it recorded and did not draw."
            )
        if self.unplanned_baselines:
            names = format_list(self.unplanned_baselines)
            notes.append(f"Declared after a view of the results, and so not among every outcome's covariates: {names}.")
        return notes

    @property
    def is_void(self) -> Array:
        """By position, whether the allocation is void."""
        return np.asarray(self._subjects["state"] == "void")

    @property
    def is_included(self) -> Array:
        return self._is_subject_included

    @cached_property
    def _is_subject_included(self) -> Array:
        """By position, whether the subject counts: it is not void, and is in the run."""
        is_included = ~self.is_void
        for site, position in self._run.through.items() if self._run else ():
            is_included[position:] &= self._subjects["site"][position:] != site
        return np.asarray(is_included)

    def read_values(self, outcome: Outcome) -> tuple[Array, Array, Array]:
        if self.design.clustered:
            values = np.fromiter(self._source.read_values(self._through, outcome.name), dtype=_VALUE_DTYPE)
            return values["position"] - 1, values["member"], values["value"]
        if outcome.name == self.design.primary.name:
            row = np.flatnonzero(~np.isnan(self._subjects["outcome"]))
            value = self._subjects["outcome"][row]
        else:
            pairs = np.fromiter(
                chain.from_iterable(self._source.read_subject_values(self._through, outcome.name)), float
            )
            row, value = pairs[::2].astype(np.intp) - 1, pairs[1::2]
        return row, np.broadcast_to(np.array("", dtype=object), row.shape), value

    def compute_composite(self, outcome: Outcome) -> tuple[Array, Array, Array]:
        row, member, value = super().compute_composite(outcome)
        if outcome.name != self.design.primary.name:
            return row, member, value
        # The primary outcome is stored once no component is pending, but an index is stored unstandardized.
        stored_row, stored_member, _ = self.read_values(outcome)
        keys = index_members(np.concatenate([row, stored_row]), np.concatenate([member, stored_member]))
        is_resolved = np.isin(keys[: row.size], keys[row.size :])
        return row[is_resolved], member[is_resolved], value[is_resolved]

    def count_expected(self, outcome: Outcome) -> Array:
        # Nothing waits for a secondary outcome, so one that has not come counts as missing.
        total_count, pending_count = self._expected_counts
        return np.asarray(total_count - pending_count * (outcome.name == self.design.primary.name))

    @cached_property
    def _expected_counts(self) -> tuple[Array, Array]:
        """By row, how many primary outcomes are expected in all, and how many of them are pending."""
        is_pending = self._subjects["state"] == "pending"
        if not self.design.clustered:
            return np.ones(is_pending.size), is_pending
        counts = np.zeros((2, is_pending.size))
        for position, *member_counts in self._source.count_members(self._through, self.design.primary.name):
            counts[:, position - 1] = member_counts
        # A cluster that was lost before any member was named counts as one of the average size.
        named_sizes = counts[0, (counts[0] > 0) & self._is_subject_included]
        counts[0, (counts[0] == 0) & ~is_pending] = round(named_sizes.mean()) if named_sizes.size else 1
        return counts[0], counts[1]

    @property
    def has_sufficient_sums(self) -> bool:
        """Whether the state's running sums give the primary result, so that no subject need be read."""
        design, state = self.design, self._state
        has_structure = design.strata or design.baseline or design.clustered or design.cap or design.primary.components
        has_history = state.dropped or state.has_site_subjects or state.last_recorded_period
        return not (has_structure or has_history or self._run or design.primary_model.is_censorable)

    def build_columns(self, outcome: Outcome) -> Columns:
        if not self._is_loaded and self.has_sufficient_sums and outcome.name == self.design.primary.name:
            return self._build_cells()
        return super().build_columns(outcome)

    def _build_cells(self) -> Columns:
        """Return the primary outcome by stage and arm, from the running sums, without reading a subject."""
        accumulators = [self._state.accumulators[stage][arm] for stage in STAGES for arm in self.design.arms]
        stage, arm = np.divmod(np.arange(len(accumulators)), len(self.design.arms))
        zeros, mean = np.zeros_like(arm), [accumulator.mean or 0.0 for accumulator in accumulators]
        return Columns(
            Units(arm, stage * has_periods(self.design, self._state), site=zeros, stratum=zeros, probability=zeros),
            count=np.array([float(accumulator.observed) for accumulator in accumulators]),
            expected_count=np.array(
                [float(accumulator.observed + accumulator.missing) for accumulator in accumulators]
            ),
            mean=np.array(mean),
            central_sums=np.array(
                [accumulator.compute_power_sums(accumulator.mean or 0.0)[SUM_YY:] for accumulator in accumulators]
            ).T,
        )


def _encode_labels(labels: Array, names: Sequence[str | None]) -> Array:
    """Return each label's index in `names`, or 0 for a label that is not there."""
    if len(names) < 2:
        return np.zeros(labels.size, dtype=np.intp)
    indexes = {name: index for index, name in enumerate(names)}
    return np.fromiter(map(indexes.get, labels, repeat(0)), dtype=np.intp, count=labels.size)
