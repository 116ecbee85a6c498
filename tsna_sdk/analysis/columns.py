"""The data that an analysis takes, as columns."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tsna_sdk.analysis.composites import average_components, standardize_on_control
from tsna_sdk.model.design import Design
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.stats.arrays import Array, divide_or_zero
from tsna_sdk.stats.moments import POWER_COUNT, SUM_YY, Shape, shift_sums
from tsna_sdk.stats.tails import compute_cap_limits
lazy from tsna_sdk.stats.survival import KaplanMeier


class CovariateValues(NamedTuple):
    """One baseline's values by row. A row has a number, or the index of a level, or neither."""

    numbers: Array
    """NaN where there is no number."""
    codes: Array
    """-1 where there is no level."""
    levels: tuple[str, ...] = ()

    @classmethod
    def from_values(cls, values: Sequence[float | str | None]) -> Self:
        """Split a baseline's values into numbers and levels. Levels are matched as ids are, in order of appearance."""
        types = set(map(type, values))
        if str not in types:
            numbers = np.fromiter(values, float, len(values)) if types == {float} else np.array(values, dtype=float)
            return cls(numbers, np.full(len(values), -1))
        spellings = [value for value in dict.fromkeys(values) if isinstance(value, str)]
        codes_by_key: dict[str, int] = {}
        codes = {spelling: codes_by_key.setdefault(match_key(spelling), len(codes_by_key)) for spelling in spellings}
        first_spellings = {code: spelling for spelling, code in reversed(codes.items())}
        return cls(
            np.array([None if value in codes else value for value in values], dtype=float),
            np.array([codes.get(value, -1) if isinstance(value, str) else -1 for value in values]),
            tuple(first_spellings[code] for code in range(len(codes_by_key))),
        )

    @classmethod
    def from_codes(cls, codes: Array, levels: Sequence[str]) -> Self:
        """Create a categorical variable from each row's index into `levels`."""
        return cls(np.full(codes.size, np.nan), codes, tuple(levels))

    @property
    def is_missing(self) -> Array:
        return np.asarray(np.isnan(self.numbers) & (self.codes < 0))

    @property
    def is_binary(self) -> bool:
        """Whether its numbers are 0 and 1, with some of each."""
        is_zero, is_one = self.numbers == 0, self.numbers == 1
        return bool(is_zero.any() and is_one.any() and (is_zero | is_one | np.isnan(self.numbers)).all())

    def select_rows(self, rows: Array) -> Self:
        return self._replace(numbers=self.numbers[rows], codes=self.codes[rows])


@dataclass(frozen=True)
class Units:
    """What was fixed at allocation, by row. Arms are indexes into the design's, and other labels are integers."""

    arm: Array
    period: Array
    """The index of the row's period. Arms are compared only within a period."""
    site: Array
    stratum: Array
    probability: Array
    """The probability of getting a treatment."""
    cluster: Array | None = None
    """In a clustered trial, the index of a row's cluster. A row may be a member or the whole cluster."""
    covariates: Mapping[str, CovariateValues] = field(default_factory=dict)
    """In order of priority."""
    enrolling_arm_count: Array | None = None
    """How many arms enrolled in the row's period, if any arm was dropped."""

    def select_unit_values(self, column: Array) -> Array:
        """Return a column's value for each randomized unit. Clusters are in ascending order of their labels."""
        return column if self.cluster is None else column[np.unique(self.cluster, return_index=True)[1]]

    def select_rows(self, rows: Array) -> Units:
        covariates = {name: values.select_rows(rows) for name, values in self.covariates.items()}
        cluster, enrolling = (
            None if column is None else column[rows] for column in (self.cluster, self.enrolling_arm_count)
        )
        arm, period, site, stratum, probability = (
            column[rows] for column in (self.arm, self.period, self.site, self.stratum, self.probability)
        )
        return Units(arm, period, site, stratum, probability, cluster, covariates, enrolling)


class Observations(NamedTuple):
    """One outcome's recorded values, each with its row in the units and its member's key."""

    row: Array
    member: Array
    value: Array
    expected_count: Array
    """By row of the units, the values that are recorded or missing."""

    def select_values(self, selection: Array) -> Self:
        return self._replace(row=self.row[selection], member=self.member[selection], value=self.value[selection])

    def apply_cap(self, outcome: Outcome) -> Self:
        """Return the values within the outcome's cap, if it has one."""
        if not (outcome.cap and self.value.size):
            return self
        return self._replace(value=np.clip(self.value, *compute_cap_limits(np.sort(self.value)[None])))


@dataclass(frozen=True)
class Columns:
    """One outcome by row. A row is a subject, a member, a cluster, or a cell of subjects who are alike in design."""

    units: Units
    count: Array
    expected_count: Array
    mean: Array
    central_sums: Array | None = None
    """For cells, the sums of the second, third and fourth powers about `mean`."""

    @classmethod
    def from_observations(cls, units: Units, observations: Observations) -> Self:
        count = np.bincount(observations.row, minlength=units.arm.size).astype(float)
        total = np.bincount(observations.row, observations.value, minlength=units.arm.size)
        return cls(units, count, np.maximum(observations.expected_count, count), divide_or_zero(total, count))

    def select_rows(self, rows: Array) -> Columns:
        central_sums = None if self.central_sums is None else self.central_sums[:, rows]
        units = self.units.select_rows(rows)
        return Columns(units, self.count[rows], self.expected_count[rows], self.mean[rows], central_sums)

    def mask_rows(self, is_kept: Array) -> Columns:
        """Return the same rows, with no outcome in those that are not kept."""
        return replace(self, count=self.count * is_kept, expected_count=self.expected_count * is_kept)

    def replace_units(self, **changes: object) -> Columns:
        return replace(self, units=replace(self.units, **changes))  # type: ignore[arg-type]

    def build_missing_indicator(self) -> Columns:
        """Return the columns of the outcome that is 1 where this one is missing."""
        share = divide_or_zero(self.expected_count - self.count, self.expected_count)
        central_sums = np.zeros((3, share.size))
        central_sums[0] = self.expected_count * share * (1 - share)
        return Columns(self.units, self.expected_count, self.expected_count, share, central_sums)

    @cached_property
    def unit_count(self) -> Array:
        """The randomized units with an outcome that each row stands for."""
        if self.units.cluster is None:
            return self.count
        return divide_or_zero(self.count, np.bincount(self.units.cluster, self.count)[self.units.cluster])

    def sum_by_arm(self, values: Array, design: Design) -> Array:
        return np.bincount(self.units.arm, values, minlength=len(design.arms))

    def compute_means(self, design: Design) -> Array:
        """Return each arm's unadjusted mean, or NaN if it has no outcome. Clusters are weighted as in the effect."""
        weight = self._get_weight(design)
        total_weight = self.sum_by_arm(weight, design)
        means = divide_or_zero(self.sum_by_arm(weight * self.mean, design), total_weight)
        return np.where(total_weight > 0, means, np.nan)

    def compute_shape(self, design: Design) -> Shape:
        """Return the shape of each arm's outcomes, or of its clusters' means, by arm and for one trial."""
        sums = np.zeros((POWER_COUNT, self.count.size))
        sums[0] = self._get_weight(design)
        if self.central_sums is not None:
            sums[SUM_YY:] = self.central_sums
        deviations = self.mean - np.nan_to_num(self.compute_means(design))[self.units.arm]
        shift_sums(sums, deviations * (self.count > 0))
        return Shape.from_sums(np.array([self.sum_by_arm(row, design) for row in sums])[:, :, None])

    def list_cluster_shapes(self, design: Design) -> list[Shape]:
        """Return the shape of each arm's cluster means, standardized as if the ICC were 1 and as if it were 0."""
        cluster, is_observed = self.units.cluster, self.count > 0
        assert cluster is not None
        size = np.bincount(cluster, self.count)[cluster]
        deviations = (self.mean - np.nan_to_num(self.compute_means(design))[self.units.arm]) * is_observed
        cluster_deviations = np.bincount(cluster, self.unit_count * deviations)[cluster]
        shapes = []
        for values in (cluster_deviations, cluster_deviations * np.sqrt(size)):
            sums = [self.sum_by_arm(self.unit_count * values**power, design) for power in range(POWER_COUNT)]
            shapes.append(Shape.from_sums(np.array(sums)[:, :, None]))
        return shapes

    def _get_weight(self, design: Design) -> Array:
        return self.unit_count if design.cluster_weight == "equal" else self.count


class StudyData(ABC):
    """A source of columns, which reads each once. `last_periods` has the last period of each dropped arm."""

    source: str | None = None
    """The name of the table, if the data are not a trial's."""
    is_randomization_verified = True
    exploratory_subgroups: Collection[str] = ()
    """The subgroup variables that were declared after a view of the results."""

    def __init__(self, design: Design, last_periods: Mapping[str, int]) -> None:
        self.design, self.last_periods = design, last_periods
        self._observations: dict[str, Observations] = {}
        self._pseudo_values: dict[str, tuple[Observations, dict[str, float]]] = {}
        self._units_by_covariates: dict[tuple[str, ...], Units] = {}

    @property
    @abstractmethod
    def units(self) -> Units:
        """The rows that observations refer to, with every baseline."""

    @property
    @abstractmethod
    def site_names(self) -> Sequence[str]:
        """By the index in `Units.site`."""

    @abstractmethod
    def read_values(self, outcome: Outcome) -> tuple[Array, Array, Array]:
        """Return the row, the member's key and the value of each recorded observation."""

    def count_expected(self, outcome: Outcome) -> Array:
        """Return, by row, how many values of `outcome` are recorded or missing."""
        return np.ones(self.units.arm.size)

    @property
    def is_included(self) -> Array:
        """By row, whether it counts. A void allocation does not."""
        return np.ones(self.units.arm.size, dtype=bool)

    @property
    def row_noun(self) -> str:
        """What a row of the units is."""
        if (cluster := self.units.cluster) is None:
            return "subject"
        return "cluster" if np.unique(cluster).size == cluster.size else "member"

    @property
    def shared_baselines(self) -> Sequence[str]:
        """The baselines that every outcome is adjusted for, in order of priority."""
        return tuple(self.units.covariates)

    def list_notes(self) -> list[str]:
        """List what a reader should know of the data as a whole."""
        return []

    def read_observations(self, outcome: Outcome) -> Observations:
        """Return the values whose mean is estimated. A time to event has pseudo-values, except in a short arm."""
        if outcome.horizon_days is None:
            return self.read_recorded(outcome)
        return self._compute_pseudo_values(outcome, outcome.horizon_days)[0]

    def find_short_arms(self, outcome: Outcome) -> dict[str, float]:
        """Return the last day of each arm whose Kaplan-Meier curve ends above 0 before the outcome's horizon."""
        return {} if outcome.horizon_days is None else self._compute_pseudo_values(outcome, outcome.horizon_days)[1]

    def _compute_pseudo_values(self, outcome: Outcome, horizon_days: float) -> tuple[Observations, dict[str, float]]:
        if outcome.name not in self._pseudo_values:
            recorded, short_arms = self.read_recorded(outcome), {}
            arm, values = self.units.arm[recorded.row], np.full(recorded.value.size, np.nan)
            for index in np.unique(arm).tolist():
                stored_times = recorded.value[arm == index]
                curve = KaplanMeier(np.abs(stored_times), stored_times >= 0)
                if curve.is_defined_at(horizon_days):
                    values[arm == index] = curve.compute_pseudo_values(horizon_days)
                else:
                    short_arms[self.design.arms[index]] = float(curve.times[-1])
            observations = recorded._replace(value=values).select_values(~np.isnan(values))
            self._pseudo_values[outcome.name] = observations, short_arms
        return self._pseudo_values[outcome.name]

    def read_recorded(self, outcome: Outcome) -> Observations:
        """Return an outcome's values as they were recorded, or a composite's as they follow from those."""
        if outcome.name not in self._observations:
            values = self.compute_composite(outcome) if outcome.components else self.read_values(outcome)
            observations = Observations(*values, self.count_expected(outcome) * self.is_included)
            is_included = self.is_included[observations.row]
            self._observations[outcome.name] = (
                observations if is_included.all() else observations.select_values(is_included)
            )
        return self._observations[outcome.name]

    def compute_composite(self, outcome: Outcome) -> tuple[Array, Array, Array]:
        """Return a composite's values as `read_values` does. Each component is within its cap."""
        components = []
        for component in map(self.design.outcome_named, outcome.components):
            observations = self.read_observations(component).apply_cap(component)
            if outcome.aggregate == "index":
                z_scores = self.standardize_component(component)
                observations = (
                    observations.select_values(np.zeros(observations.row.size, dtype=bool))
                    if z_scores is None
                    else observations._replace(value=component.direction * z_scores)
                )
            components.append(observations[:3])
        return average_components(components)

    def standardize_component(self, component: Outcome) -> Array | None:
        """Return the z-scores of an index's component, or None if it is left out because the control has no SD."""
        observations = self.read_observations(component).apply_cap(component)
        is_control = self.units.arm[observations.row] == len(self.design.treatments)
        return standardize_on_control(observations.value, is_control)

    def get_units(self, outcome: Outcome) -> Units:
        """Return the units with the covariates of `outcome`: its own baseline or its components', then the others."""
        sources = [outcome] if outcome.baseline else map(self.design.outcome_named, outcome.components)
        names = tuple(dict.fromkeys([*filter(None, (item.baseline for item in sources)), *self.shared_baselines]))
        if names not in self._units_by_covariates:
            covariates = {name: self.units.covariates[name] for name in names}
            self._units_by_covariates[names] = replace(self.units, covariates=covariates)
        return self._units_by_covariates[names]

    def build_columns(self, outcome: Outcome) -> Columns:
        """Return an outcome as it is analyzed, which is within any cap."""
        return Columns.from_observations(self.get_units(outcome), self.read_observations(outcome).apply_cap(outcome))

    def split_by_arm(self, observations: Observations) -> list[Array]:
        arm = self.units.arm[observations.row]
        return [observations.value[arm == index] for index in range(len(self.design.arms))]
