"""The base class of outcome models. Draws are deviations from its mean, which is the origin of their sums."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from math import sqrt
from typing import Self

import numpy as np
from numpy.random import Generator

from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.formatting import format_list
from tsna_sdk.stats.arrays import Array
from tsna_sdk.stats.moments import CellValues


def validate_range(is_valid: bool, name: str, requirement: str, value: object) -> None:
    """Raise `InvalidInput`, naming the parameter and its value, unless `is_valid`."""
    if not is_valid:
        raise InvalidInput(f"{name} must be {requirement}, got {value}.")


def validate_models(models: Sequence[object], arms: Sequence[str] | None = None) -> None:
    """Raise `InvalidInput` unless there is an outcome model for each of the `arms`, or for at least two."""
    if len(models) < 2 or not all(isinstance(model, Model) for model in models):
        raise InvalidInput("Each arm needs an outcome model. Pass one such as Normal(mean=10, sd=3).")
    if arms and len(models) != len(arms):
        raise InvalidInput(
            f"There are {len(models)} models. Give one for each arm, in this order: {format_list(arms, 20)}."
        )


class Model(ABC):
    """One arm's outcomes. Its subclasses are the families.

    Attributes:
        mean: The outcomes' mean.

    Example:
        >>> isinstance(planning.Poisson(4), planning.Model), planning.Poisson(4).sd
        (True, 2.0)
    """

    mean: float

    @abstractmethod
    def variance(self, mean: float | None = None) -> float:
        """Evaluate the family's variance function.

        Args:
            mean: The mean at which to evaluate it. The default is this model's own mean.

        Returns:
            The variance.

        Example:
            >>> planning.Bernoulli(0.1).variance(0.5)
            0.25
        """

    @property
    def sd(self) -> float:
        """The outcomes' standard deviation."""
        return sqrt(self.variance())

    @property
    def variance_error(self) -> float:
        """The standard error of its variance, which is 0 unless that was measured on a sample."""
        return 0.0

    @property
    def can_draw_sums(self) -> bool:
        """Whether a large sample costs no more to draw than a small one."""
        return True

    def with_mean(self, mean: float) -> Self:
        """Move the model to another mean.

        Args:
            mean: The new mean.

        Returns:
            The model of the same family that has it.

        Raises:
            InvalidInput: The family has no such model.

        Example:
            >>> planning.Poisson(4).with_mean(9).sd
            3.0
        """
        return replace(self, mean=mean)  # type: ignore[type-var]

    def apply_take_up(self, effect: float, take_up_rate: float) -> Self:
        """Return the model in which only the share `take_up_rate` of subjects get `effect`, which `mean` includes."""
        return self.with_mean(self.mean - (1 - take_up_rate) * effect)

    def get_stratum_sizes(self, stratum_count: int) -> Array:
        """Return the relative sizes of the strata."""
        return np.ones(stratum_count)

    def compute_population_mean(self, stratum_shares: Array) -> float:
        """Return the mean outcome of a population whose strata have these shares."""
        return self.mean

    def compute_baseline_mean(self, stratum_shares: Array) -> float:
        """Return the mean baseline of a population whose strata have these shares."""
        return 0.0

    @abstractmethod
    def draw_values(
        self,
        rng: Generator,
        size: int,
        stratum: int,
        stratum_count: int,
        has_baseline: bool,
        scores: Array | None = None,
    ) -> tuple[Array, Array | None]:
        """Draw `size` outcomes from one stratum and, if `has_baseline`, their baselines, at any normal `scores`."""

    def draw_sums(self, rng: Generator, counts: Array, needs_kurtosis: bool, has_baseline: bool) -> Array:
        """Draw the power sums of samples of `counts`, by stratum and trial. Only `Normal` gets strata or a baseline."""
        outcomes, _ = self.draw_values(rng, int(counts.sum()), stratum=0, stratum_count=1, has_baseline=False)
        return CellValues(counts, outcomes).compute_sums()
