"""Outcomes from a table of values: yes or no, counts, and earlier data."""

from abc import abstractmethod
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from typing import Any, Self

import numpy as np
from numpy.random import Generator
lazy from scipy.special import ndtr
lazy from scipy.stats import nbinom, poisson

from tsna_sdk.model.formatting import format_number
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.numbers import clean_number, is_absent
from tsna_sdk.planning.model import Model, validate_range
from tsna_sdk.stats.arrays import Array
from tsna_sdk.stats.moments import POWER_COUNT

MAX_SUPPORT = 1_000_000
# The table sizes up to which a sample's cost does not depend on its size, and up to which counting can be faster.
_MAX_VALUES_FOR_SUMS, _MAX_VALUES_FOR_COUNTING = 200, 500


class Discrete(Model):
    """A model with a table of values, which large samples are counted from rather than drawn one by one."""

    _COST_PER_COUNT = 2
    """The cost of counting one value in a multinomial draw, in single draws."""

    @abstractmethod
    def _build_table(self) -> tuple[Array, Array]:
        """Return the values and their probabilities."""

    @cached_property
    def _deviations(self) -> tuple[Array, Array]:
        values, probabilities = self._build_table()
        # A multinomial draw ends once its count is used up, so the most probable values go first.
        order = np.argsort(-probabilities, kind="stable")[: np.count_nonzero(probabilities > 1e-15)]
        return values[order] - self.mean, probabilities[order] / probabilities[order].sum()

    @property
    def can_draw_sums(self) -> bool:
        return self._deviations[0].size <= _MAX_VALUES_FOR_SUMS

    @cached_property
    def _cumulative(self) -> Array:
        return np.cumsum(self._deviations[1])[:-1]

    def draw_values(
        self,
        rng: Generator,
        size: int,
        stratum: int,
        stratum_count: int,
        has_baseline: bool,
        scores: Array | None = None,
    ) -> tuple[Array, Array | None]:
        y = self._deviations[0][np.searchsorted(self._cumulative, rng.random(size))]
        return y, rng.standard_normal(size) if has_baseline and scores is None else scores

    def draw_sums(self, rng: Generator, counts: Array, needs_kurtosis: bool, has_baseline: bool) -> Array:
        values, probabilities = self._deviations
        counting_cost = np.count_nonzero(probabilities * counts.mean() > 0.2) * self._COST_PER_COUNT
        if counting_cost > counts.mean() or values.size > _MAX_VALUES_FOR_COUNTING:
            return super().draw_sums(rng, counts, needs_kurtosis, has_baseline)
        powers = values[:, None] ** np.arange(POWER_COUNT)
        return np.asarray(np.einsum("...v,vp->p...", rng.multinomial(counts, probabilities).astype(float), powers))


@dataclass(frozen=True)
class Bernoulli(Discrete):
    """Yes-or-no outcomes.

    Attributes:
        mean: The probability of yes.

    Raises:
        InvalidInput: It is not between 0 and 1.

    Example:
        >>> planning.Bernoulli(0.5).sd
        0.5
    """

    mean: float

    def __post_init__(self) -> None:
        validate_range(0 < clean_number(self.mean, "rate") < 1, "A rate", "between 0 and 1", self.mean)

    def variance(self, mean: float | None = None) -> float:
        rate = self.mean if mean is None else mean
        return rate * (1 - rate)

    def _build_table(self) -> tuple[Array, Array]:
        return np.array([0.0, 1.0]), np.array([1 - self.mean, self.mean])


def _list_support(model: Model, tail_length: float) -> Array:
    """Return the counts within 9 SDs of the mean, and `tail_length` more above."""
    low, high = max(0, int(model.mean - 9 * model.sd)), int(model.mean + 9 * model.sd + tail_length)
    validate_range(
        high - low <= MAX_SUPPORT,
        "The SD of counts",
        "under 10,000 (use Normal for more)",
        format_number(model.sd),
    )
    return np.arange(low, high + 1.0)


@dataclass(frozen=True)
class Poisson(Discrete):
    """Counts whose variance is their mean.

    Attributes:
        mean: Their mean.

    Raises:
        InvalidInput: It is not above 0.

    Example:
        >>> planning.Poisson(4).variance()
        4
    """

    mean: float

    def __post_init__(self) -> None:
        validate_range(clean_number(self.mean, "mean") > 0, "A Poisson mean", "> 0", self.mean)

    def variance(self, mean: float | None = None) -> float:
        return self.mean if mean is None else mean

    def _build_table(self) -> tuple[Array, Array]:
        counts = _list_support(self, 20)
        return counts, poisson.pmf(counts, self.mean)


@dataclass(frozen=True)
class NegativeBinomial(Discrete):
    """Counts with the variance mean + mean²/dispersion, as in the paper.

    Attributes:
        mean: Their mean.
        dispersion: The larger it is, the closer they come to Poisson counts.

    Raises:
        InvalidInput: Either is not above 0.

    Example:
        >>> planning.NegativeBinomial(4, dispersion=2).variance()
        12.0
    """

    mean: float
    dispersion: float

    def __post_init__(self) -> None:
        validate_range(clean_number(self.mean, "mean") > 0, "A negative binomial mean", "> 0", self.mean)
        validate_range(
            0 < clean_number(self.dispersion, "dispersion") <= 1e6,
            "dispersion",
            "> 0 and <= 1,000,000",
            self.dispersion,
        )

    def variance(self, mean: float | None = None) -> float:
        mean = self.mean if mean is None else mean
        return mean + mean**2 / self.dispersion

    def _build_table(self) -> tuple[Array, Array]:
        counts = _list_support(self, 25 * (1 + self.mean / self.dispersion))
        return counts, nbinom.pmf(counts, self.dispersion, self.dispersion / (self.dispersion + self.mean))


def _parse_baseline(value: Any) -> float:
    return np.nan if is_absent(value) else clean_number(value, "baseline")


class Empirical(Discrete):
    """Earlier outcomes, resampled with their baselines and strata. Another mean shifts them all.

    Args:
        values: At least two outcomes.
        baselines: Their baselines, with None where one was not measured.
        strata: Their strata.

    Raises:
        InvalidInput: There are too few outcomes, or the lists differ in length.

    Example:
        >>> planning.Empirical([380, 400, 420]).mean
        400.0
    """

    _COST_PER_COUNT = 8

    def __init__(
        self,
        values: Iterable[float],
        baselines: Iterable[Any] | None = None,
        strata: Iterable[Any] | None = None,
    ) -> None:
        y = np.array([clean_number(value) for value in values])
        x = np.zeros(y.size) if baselines is None else np.array([_parse_baseline(baseline) for baseline in baselines])
        names = np.array([""] * y.size if strata is None else [match_key(str(name).strip()) for name in strata])
        validate_range(y.size >= 2, "The number of values to resample", ">= 2", y.size)
        validate_range(
            x.shape == names.shape == y.shape,
            "The lengths of baselines and strata",
            f"{y.size}, like that of values",
            f"{x.size} and {names.size}",
        )
        self.mean = float(y.mean())
        self._y = y - self.mean
        self._x = np.nan_to_num(x - (0 if np.isnan(x).all() else np.nanmean(x)))
        self.strata = tuple(map(str, np.unique(names))) if strata is not None else ()
        self._rows_by_stratum = [np.flatnonzero(names == name) for name in self.strata]

    def __repr__(self) -> str:
        return f"Empirical({self._y.size:,} outcomes, mean={format_number(self.mean)}, sd={format_number(self.sd)})"

    def variance(self, mean: float | None = None) -> float:
        return float(self._y.var())

    def with_mean(self, mean: float) -> Self:
        shifted = copy(self)
        shifted.mean = clean_number(mean, "mean")
        return shifted

    @property
    def variance_error(self) -> float:
        return sqrt(float(np.var(self._y**2)) / self._y.size)

    def _uses_strata(self, stratum_count: int) -> bool:
        """Return whether draws come from the data's own strata, which must then match the design's."""
        validate_range(
            stratum_count == 1 or len(self.strata) in (0, stratum_count),
            "The design's number of strata",
            f"{len(self.strata)}, as in the data",
            stratum_count,
        )
        return stratum_count > 1 and bool(self.strata)

    def get_stratum_sizes(self, stratum_count: int) -> Array:
        return (
            np.array([rows.size for rows in self._rows_by_stratum])
            if self._uses_strata(stratum_count)
            else np.ones(stratum_count)
        )

    def compute_population_mean(self, stratum_shares: Array) -> float:
        return self.mean + self._compute_stratified_mean(self._y, stratum_shares)

    def compute_baseline_mean(self, stratum_shares: Array) -> float:
        return self._compute_stratified_mean(self._x, stratum_shares)

    def _compute_stratified_mean(self, deviations: Array, stratum_shares: Array) -> float:
        if not self._uses_strata(stratum_shares.size):
            return 0.0
        return float(stratum_shares @ [deviations[rows].mean() for rows in self._rows_by_stratum])

    def _build_table(self) -> tuple[Array, Array]:
        values, counts = np.unique(self._y, return_counts=True)
        return values + self.mean, counts / self._y.size

    def draw_values(
        self,
        rng: Generator,
        size: int,
        stratum: int,
        stratum_count: int,
        has_baseline: bool,
        scores: Array | None = None,
    ) -> tuple[Array, Array | None]:
        rows = self._rows_by_stratum[stratum] if self._uses_strata(stratum_count) else slice(None)
        y, x = self._y[rows], self._x[rows]
        if scores is None:
            indexes = rng.integers(y.size, size=size)
        else:
            indexes = np.argsort(x).take((ndtr(scores) * y.size).astype(np.intp), mode="clip")
        return y.take(indexes), x.take(indexes) if has_baseline else None
