"""The rules that depend on an outcome's type. A new type of outcome is a new subclass of `OutcomeModel`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache
from typing import ClassVar, NamedTuple

from tsna_sdk.model.censoring import decode_time, encode_time, format_time, parse_time
from tsna_sdk.model.errors import InvalidDesign, InvalidInput
from tsna_sdk.model.formatting import format_exact
from tsna_sdk.model.numbers import parse_number
lazy from tsna_sdk.stats.arrays import Array
lazy from tsna_sdk.stats.estimator import Contrasts, Fit
lazy from tsna_sdk.stats.intervals import TStatistic, compare_arms

ValueRange = tuple[float, float]


class HistogramBins(NamedTuple):
    """`bin_count` bins of equal width from `low` to `high`."""

    low: float
    high: float
    bin_count: int


class OutcomeModel(ABC):
    """How one type of outcome is validated, parsed, formatted, analyzed and allocated for. It is immutable."""

    name: ClassVar[str]

    # Validation

    is_bounded: ClassVar[bool]
    """Whether the type itself limits the values, so that none can be an outlier."""

    @abstractmethod
    def check_limits(self, minimum: float | None, maximum: float | None, cap: bool) -> None:
        """Raise InvalidDesign unless an outcome of this type can have these fields."""

    @abstractmethod
    def check_margin(self, margin: float) -> None:
        """Raise InvalidDesign unless `margin` is a possible effect."""

    @abstractmethod
    def check_value(self, outcome_name: str, value: float) -> None:
        """Raise InvalidInput unless the finite number `value` is of this type."""

    # Parsing

    parses_yes_no: ClassVar[bool]
    """Whether values are given as words, labels or codes for yes and no."""
    is_closed_under_mean: ClassVar[bool]
    """Whether the mean of several values is a value of this type."""

    def parse_value(self, text: str) -> float:
        """Parse a value as a person types it."""
        return parse_number(text)

    # Censoring

    is_censorable: ClassVar[bool] = False
    """Whether a value can be `Censored`. The mean and the variance of the stored values then have no meaning."""

    def decode_value(self, stored_value: float) -> float:
        """Return the argument that `Outcome.check` turns into `stored_value`."""
        return stored_value

    def is_provisional(self, stored_value: float | None) -> bool:
        """Return whether `stored_value` leaves its subject in follow-up."""
        return False

    def extends(self, stored_value: float | None, new_value: float | None) -> bool:
        """Return whether `new_value` is a later follow-up of `stored_value`, and so replaces it with no correction."""
        return False

    # Formatting

    type_label: ClassVar[str | None]
    """The words that follow an outcome's name to state its type, if any are needed."""
    effect_scale: ClassVar[float]
    """The factor by which a sentence multiplies an effect."""
    effect_unit: ClassVar[str | None]
    """The unit of the scaled effect, or None if it is the outcome's own."""
    is_proportion: ClassVar[bool]
    """Whether the mean is a proportion, which is summarized by a count, planned by a rate and has a risk ratio."""

    def format_value(self, stored_value: float | None) -> str:
        """Format a value exactly, as `parse_value` reads it."""
        return format_exact(stored_value)

    @abstractmethod
    def choose_bins(self, bin_count: int, read_range: Callable[[], ValueRange | None]) -> HistogramBins | None:
        """Return a histogram's bins, or None if it has no range. `read_range` queries the range of the values."""

    # Analysis

    @abstractmethod
    def get_unit_model(self, is_clustered: bool) -> OutcomeModel:
        """Return the model of one randomized unit's outcome, which for a cluster is the mean of its members."""

    @abstractmethod
    def compare_arms(self, fit: Fit, first: Array, second: Array) -> tuple[Contrasts, TStatistic]:
        """Return the differences between the arms at the indexes `first` and `second`, and their test statistics."""

    @abstractmethod
    def clip_effects(self, effects: Array) -> Array:
        """Limit `effects` to the range of possible differences."""

    # Allocation

    adapts_shares: ClassVar[bool]
    """Whether the field method sets the second stage's shares from the pilot's variances."""
    variance_reveals_mean: ClassVar[bool]
    """Whether an arm's variance determines its mean, so that only pooled variances are shown before the finish."""


class ContinuousModel(OutcomeModel):
    """Any finite number."""

    name = "continuous"
    is_bounded = False
    parses_yes_no = False
    is_closed_under_mean = True
    type_label = None
    effect_scale = 1
    effect_unit = None
    is_proportion = False
    adapts_shares = True
    variance_reveals_mean = False

    def check_limits(self, minimum: float | None, maximum: float | None, cap: bool) -> None:
        """Accept any limits."""

    def check_margin(self, margin: float) -> None:
        """Accept any margin."""

    def check_value(self, outcome_name: str, value: float) -> None:
        """Accept any value."""

    def choose_bins(self, bin_count: int, read_range: Callable[[], ValueRange | None]) -> HistogramBins | None:
        value_range = read_range()
        if value_range is None:
            return None
        low, high = value_range
        return HistogramBins(low, high, max(bin_count, 1) if high > low else 1)

    def get_unit_model(self, is_clustered: bool) -> OutcomeModel:
        return self

    def compare_arms(self, fit: Fit, first: Array, second: Array) -> tuple[Contrasts, TStatistic]:
        return compare_arms(fit, first, second, compares_rates=False)

    def clip_effects(self, effects: Array) -> Array:
        return effects


class BinaryModel(OutcomeModel):
    """1 for yes and 0 for no."""

    name = "binary"
    is_bounded = True
    parses_yes_no = True
    is_closed_under_mean = False
    type_label = "yes or no"
    effect_scale = 100
    effect_unit = "percentage points"
    is_proportion = True
    adapts_shares = False
    variance_reveals_mean = True

    def check_limits(self, minimum: float | None, maximum: float | None, cap: bool) -> None:
        for field, limit, excludes_a_value in (
            ("minimum", minimum, minimum is not None and minimum > 0),
            ("maximum", maximum, maximum is not None and maximum < 1),
        ):
            if excludes_a_value:
                raise InvalidDesign(
                    f"{field} must allow both 0 and 1 for a binary outcome, got {format_exact(limit)}. Omit it.", field
                )
        if cap:
            raise InvalidDesign("cap must be false for a binary outcome, which has no extreme values.", "cap")

    def check_margin(self, margin: float) -> None:
        if abs(margin) >= 1:
            raise InvalidDesign(
                f"margin must be between -1 and 1 for a binary outcome, got {margin:g}. Give 0.05 for 5 points.",
                "margin",
            )

    def check_value(self, outcome_name: str, value: float) -> None:
        if value not in (0, 1):
            raise InvalidInput(f"{outcome_name} is binary, so it must be 1 (yes) or 0 (no), got {format_exact(value)}.")

    def choose_bins(self, bin_count: int, read_range: Callable[[], ValueRange | None]) -> HistogramBins | None:
        return HistogramBins(0.0, 1.0, 2)

    def get_unit_model(self, is_clustered: bool) -> OutcomeModel:
        return CONTINUOUS if is_clustered else self

    def compare_arms(self, fit: Fit, first: Array, second: Array) -> tuple[Contrasts, TStatistic]:
        return compare_arms(fit, first, second, compares_rates=True)

    def clip_effects(self, effects: Array) -> Array:
        return effects.clip(-1, 1)


class TimeToEventModel(OutcomeModel):
    """The days to an event, which may be censored. The mean is the restricted mean survival time to the horizon."""

    name = "time_to_event"
    is_bounded = True
    parses_yes_no = False
    is_closed_under_mean = False
    is_censorable = True
    type_label = "time to event"
    effect_scale = 1
    effect_unit = "days"
    is_proportion = False
    adapts_shares = False
    variance_reveals_mean = True

    def __init__(self, horizon_days: float) -> None:
        self.horizon_days = horizon_days

    def check_limits(self, minimum: float | None, maximum: float | None, cap: bool) -> None:
        if maximum is not None and maximum < self.horizon_days:
            raise InvalidDesign(
                f"maximum must be at least horizon_days ({format_exact(self.horizon_days)}), "
                f"got {format_exact(maximum)}. Raise or omit it.",
                "maximum",
            )
        if cap:
            raise InvalidDesign("cap must be false for a time to event, which its horizon limits.", "cap")

    def check_margin(self, margin: float) -> None:
        if abs(margin) >= self.horizon_days:
            raise InvalidDesign(
                f"margin must be less than horizon_days ({format_exact(self.horizon_days)}) in size, got {margin:g}. "
                "Give it in days of restricted mean survival time.",
                "margin",
            )

    def check_value(self, outcome_name: str, value: float) -> None:
        if value < 0:
            raise InvalidInput(
                f"{outcome_name} is a time to event, so it must be at least 0 days, got {format_exact(value)}."
            )

    def parse_value(self, text: str) -> float:
        if text.strip().isalpha():
            raise InvalidInput("A time to event is a number of days. Type 30 for an event, or 30+ for none by day 30.")
        return parse_time(text)

    def decode_value(self, stored_value: float) -> float:
        return decode_time(stored_value)

    def is_provisional(self, stored_value: float | None) -> bool:
        return stored_value is not None and -self.horizon_days < encode_time(stored_value) < 0

    def extends(self, stored_value: float | None, new_value: float | None) -> bool:
        if stored_value is None or new_value is None:
            return False
        old, new = encode_time(stored_value), encode_time(new_value)
        # An event can follow a visit on the same day.
        return old < 0 and new != old and abs(new) >= -old

    def format_value(self, stored_value: float | None) -> str:
        return format_time(stored_value)

    def choose_bins(self, bin_count: int, read_range: Callable[[], ValueRange | None]) -> HistogramBins | None:
        return None

    def get_unit_model(self, is_clustered: bool) -> OutcomeModel:
        return self

    def compare_arms(self, fit: Fit, first: Array, second: Array) -> tuple[Contrasts, TStatistic]:
        return compare_arms(fit, first, second, compares_rates=False)

    def clip_effects(self, effects: Array) -> Array:
        return effects.clip(-self.horizon_days, self.horizon_days)


@lru_cache(maxsize=256)
def get_time_to_event_model(horizon_days: float) -> TimeToEventModel:
    return TimeToEventModel(horizon_days)


CONTINUOUS = ContinuousModel()
BINARY = BinaryModel()
MODELS_BY_BINARY_FLAG: dict[bool, OutcomeModel] = {False: CONTINUOUS, True: BINARY}
