"""Times to an event with a constant hazard."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import expm1, log1p
from typing import Self

import numpy as np
lazy from scipy.optimize import brentq

from tsna_sdk.model.formatting import format_number
from tsna_sdk.model.numbers import clean_number
from tsna_sdk.planning.discrete import Discrete
from tsna_sdk.planning.model import validate_range
from tsna_sdk.stats.arrays import Array

# Each step has a value for an event and one for a loss, and a table of up to 200 values is drawn as sums.
_STEP_COUNT = 99
_MIN_CUMULATIVE_HAZARD, _MAX_CUMULATIVE_HAZARD = 1e-9, 14.0
_MAX_LOSS_RATE = 0.9


def _compute_event_free_share(cumulative_hazard: float) -> float:
    """Return the restricted mean as a share of the horizon."""
    return -expm1(-cumulative_hazard) / cumulative_hazard


@dataclass(frozen=True)
class Exponential(Discrete):
    """Times to an event with a constant hazard. The mean and any gap are days of restricted mean survival time.

    The simulator draws each subject's pseudo-value as it is in a large sample.

    Attributes:
        event_rate: The share who have the event by the horizon.
        horizon_days: The outcome's horizon.
        loss_rate: The share who would be lost to follow-up by then, at a constant hazard, if none had the event.

    Raises:
        InvalidInput: A rate or the horizon is out of range.

    Example:
        >>> round(planning.Exponential(0.3, horizon_days=365, loss_rate=0.1).mean)
        307
    """

    event_rate: float
    horizon_days: float
    loss_rate: float = 0.0

    def __post_init__(self) -> None:
        event_rate, loss_rate = clean_number(self.event_rate, "event_rate"), clean_number(self.loss_rate, "loss_rate")
        is_valid_rate = 0 < event_rate <= -expm1(-_MAX_CUMULATIVE_HAZARD)
        validate_range(is_valid_rate, "event_rate", "between 0 and 1", self.event_rate)
        validate_range(0 <= loss_rate <= _MAX_LOSS_RATE, "loss_rate", f"from 0 to {_MAX_LOSS_RATE}", self.loss_rate)
        validate_range(clean_number(self.horizon_days, "horizon_days") > 0, "horizon_days", "> 0", self.horizon_days)
        object.__setattr__(self, "mean", self.horizon_days * _compute_event_free_share(-log1p(-event_rate)))

    @property
    def mean_range(self) -> tuple[float, float]:
        """The least and the greatest restricted mean that the family has at this horizon."""
        low, high = map(_compute_event_free_share, (_MAX_CUMULATIVE_HAZARD, _MIN_CUMULATIVE_HAZARD))
        return self.horizon_days * low, self.horizon_days * high

    def with_mean(self, mean: float) -> Self:
        low, high = self.mean_range
        requirement = f"between {format_number(low, 3)} and {format_number(self.horizon_days)} days"
        validate_range(low < mean < high, "A restricted mean", requirement, format_number(mean))
        cumulative_hazard = brentq(
            lambda hazard: self.horizon_days * _compute_event_free_share(hazard) - mean,
            _MIN_CUMULATIVE_HAZARD,
            _MAX_CUMULATIVE_HAZARD,
            xtol=1e-16,
        )
        shifted = replace(self, event_rate=-expm1(-cumulative_hazard))
        # Arms that are set to tie must have equal means, whatever the root's rounding error.
        object.__setattr__(shifted, "mean", mean)
        return shifted

    def variance(self, mean: float | None = None) -> float:
        if mean is not None:
            low, high = self.mean_range
            return self.with_mean(mean).variance() if low < mean < high else 0.0
        influence, probabilities = self._influence
        return float(probabilities @ influence**2)

    @cached_property
    def _influence(self) -> tuple[Array, Array]:
        """The Kaplan-Meier influence of an event and of a loss in each step, and of neither, with the probabilities."""
        hazard, loss_hazard = -log1p(-self.event_rate), -log1p(-self.loss_rate)
        edges = np.linspace(0, 1, _STEP_COUNT + 1)
        times, at_risk = (edges[:-1] + edges[1:]) / 2, np.exp(-(hazard + loss_hazard) * edges)
        # The area under the curve after each time, over the share at risk then.
        weights = -np.expm1(-hazard * (1 - times)) * np.exp(loss_hazard * times) / hazard
        increments = hazard * weights / _STEP_COUNT
        exposure = increments.cumsum() - increments / 2
        exits = -np.diff(at_risk) / (hazard + loss_hazard)
        influence = np.concatenate([exposure - weights, exposure, [increments.sum()]])
        probabilities = np.concatenate([hazard * exits, loss_hazard * exits, at_risk[-1:]])
        return self.horizon_days * (influence - probabilities @ influence), probabilities

    def _build_table(self) -> tuple[Array, Array]:
        influence, probabilities = self._influence
        return self.mean + influence, probabilities
