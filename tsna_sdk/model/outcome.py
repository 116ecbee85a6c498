"""The declaration of an outcome."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from tsna_sdk.model.censoring import Censored
from tsna_sdk.model.errors import InvalidDesign, InvalidInput
from tsna_sdk.model.formatting import format_argument, format_exact, format_list, quote_text
from tsna_sdk.model.ids import clean_name
from tsna_sdk.model.numbers import clean_number, validate_boolean
from tsna_sdk.model.outcome_models import MODELS_BY_BINARY_FLAG, OutcomeModel, get_time_to_event_model
from tsna_sdk.model.variables import (
    check_range,
    describe_range,
    format_variable,
    normalize_common_fields,
    validate_levels,
)
from tsna_sdk.model.visits import DueDays, describe_due_days, parse_due_days

Goal = Literal["maximize", "minimize"]
Aggregate = Literal["mean", "index"]
MAX_COMPONENTS = 200


@dataclass(frozen=True, slots=True)
class Outcome:
    """One of a design's outcomes. A later round of the same measurement is another outcome.

    Attributes:
        name: What it is called, and the column that an import looks for.
        goal: Which way it should go: `maximize` or `minimize`.
        binary: Whether it is yes or no.
        minimum: Lower values are refused as typos.
        maximum: Higher values are refused as typos.
        cap: Whether the analysis winsorizes it at its 1st and 99th percentiles.
        label: What screens and reports call it.
        unit: What it is measured in, such as `kg`.
        baseline: The name of its own earlier measurement, which the design then has as a baseline.
        family: The outcomes within which its p-value is adjusted. Those without a family form one.
        components: The names of two or more other outcomes. It is then computed from them, and never entered.
        aggregate: How a composite is computed: the `mean` of its components, or an `index`, which is the mean of
            their z-scores against the control, signed by their goals.
        horizon_days: Makes it a time to event, in days from allocation. The effect is the difference in restricted
            mean survival time up to this day. A time with no event yet is a `Censored`.
        due_days: When it is due, in days after allocation: one day, or a window such as `(25, 35)`. The outcomes that
            have the same due days are one visit.

    Raises:
        InvalidDesign: A field is invalid, or contradicts another.

    Example:
        >>> design = Design(budget=400, outcome=["yield_kg", Outcome("in_debt", goal="minimize", binary=True)])
        >>> [outcome.name for outcome in design.outcomes]
        ['yield_kg', 'in_debt']
    """

    name: str
    goal: Goal = "maximize"
    binary: bool = False
    minimum: float | None = None
    maximum: float | None = None
    cap: bool = False
    label: str | None = None
    unit: str | None = None
    baseline: str | None = None
    family: str | None = None
    components: Sequence[str] = ()
    aggregate: Aggregate = "mean"
    horizon_days: float | None = None
    due_days: DueDays | None = None

    def __post_init__(self) -> None:
        normalize_common_fields(self, "outcome")
        try:
            for field in ("baseline", "family"):
                if (name := getattr(self, field)) is not None:
                    object.__setattr__(self, field, clean_name(name, f"{field} of {quote_text(self.name)}"))
            for field in ("binary", "cap"):
                validate_boolean(getattr(self, field), f"{field} of {quote_text(self.name)}")
            if self.due_days is not None:
                due_days = parse_due_days(self.due_days, f"due_days of {quote_text(self.name)}")
                object.__setattr__(self, "due_days", due_days)
            if self.components != ():
                label = f"components of {quote_text(self.name)}"
                object.__setattr__(self, "components", validate_levels(self.components, label, MAX_COMPONENTS))
        except InvalidInput as error:
            raise InvalidDesign(str(error), "outcome") from None
        if self.goal not in ("maximize", "minimize"):
            raise InvalidDesign(
                f"goal must be {' or '.join(get_args(Goal))}, got {format_argument(self.goal)}.", "goal"
            )
        if self.horizon_days is not None:
            self._check_horizon()
        self.model.check_limits(self.minimum, self.maximum, self.cap)
        if self.components or self.aggregate != "mean":
            self._check_composite()

    def _check_horizon(self) -> None:
        label = f"horizon_days of {quote_text(self.name)}"
        try:
            horizon_days = clean_number(self.horizon_days, label)
        except InvalidInput as error:
            raise InvalidDesign(str(error), "outcome") from None
        if horizon_days <= 0 or isinstance(self.horizon_days, bool):
            message = f"{label} must be a positive number of days, got {format_argument(self.horizon_days)}."
        elif self.binary or self.components:
            message = f"{label} must be omitted, since a binary or composite outcome is not a time to event."
        elif self.unit and self.unit.casefold() not in ("d", "day", "days"):
            message = f"unit of {quote_text(self.name)} must be days for a time to event, got {quote_text(self.unit)}."
        else:
            object.__setattr__(self, "horizon_days", horizon_days)
            return
        raise InvalidDesign(message, "outcome")

    def _check_composite(self) -> None:
        name = quote_text(self.name)
        if self.aggregate not in get_args(Aggregate):
            message = f"aggregate of {name} must be mean or index, got {format_argument(self.aggregate)}."
        elif not self.components:
            message = f"aggregate of {name} requires components. Name the outcomes that it is computed from."
        elif self.binary or self.minimum is not None or self.maximum is not None:
            message = f"{name} is computed, so it cannot be binary or have limits. Declare those for its components."
        elif self.due_days is not None:
            message = f"{name} is computed, so it cannot have due_days. Declare those for its components."
        elif self.aggregate == "index" and self.goal != "maximize":
            message = f"goal of the index {name} must be maximize, since its components are signed by their own goals."
        else:
            return
        raise InvalidDesign(message, "outcome")

    def __str__(self) -> str:
        composite = f"the {self.aggregate} of {format_list(self.components)}" if self.components else None
        parts = [self.name, self.unit and f"in {self.unit}", self.type_label, composite, *describe_range(self)]
        if self.due_days is not None:
            parts.append(f"due on {describe_due_days(self.due_days)}")
        better = "higher" if self.goal == "maximize" else "lower"
        return ", ".join(filter(None, [*parts, f"{better} is better"]))

    @property
    def display_name(self) -> str:
        """Its label, or else its name, with its unit, as in `Maize yield (kg)`."""
        return format_variable(self)

    @property
    def type_label(self) -> str | None:
        """Its type in words, as in `time to event within 90 days`, or None for a plain number."""
        label = self.model.type_label
        return label if self.horizon_days is None else f"{label} within {format_exact(self.horizon_days)} days"

    @property
    def estimand_label(self) -> str:
        """What an effect changes: its label or name or, for a time to event, its restricted mean."""
        label = self.label or self.name
        if self.horizon_days is None:
            return label
        return f"the mean event-free time ({label}) in the first {format_exact(self.horizon_days)} days"

    @property
    def model(self) -> OutcomeModel:
        """The rules for its type, whose `name` is `continuous`, `binary` or `time_to_event`."""
        if self.horizon_days is not None:
            return get_time_to_event_model(self.horizon_days)
        return MODELS_BY_BINARY_FLAG[self.binary]

    @property
    def direction(self) -> int:
        """1 if a higher value is better, and -1 if a lower one is."""
        return 1 if self.goal == "maximize" else -1

    @property
    def is_bounded(self) -> bool:
        """Whether it is yes or no, is a time to event, or has both a minimum and a maximum."""
        return self.model.is_bounded or (self.minimum is not None and self.maximum is not None)

    def check(self, value: object) -> float:
        """Check a value of this outcome.

        Args:
            value: Any Python or numpy number or, for a time to event, a `Censored`.

        Returns:
            The value as it is stored: a float, which is negative for a censored time.

        Raises:
            InvalidInput: It is not a finite number that the outcome allows. A composite allows none.

        Example:
            >>> Outcome("yield_kg", minimum=0).check(412)
            412.0
        """
        if self.components:
            raise InvalidInput(
                f"{self.name} is computed, so it takes no value. Give the value for one of its components: "
                f"{format_list(self.components)}."
            )
        if type(value) is Censored:
            return self._check_censored(value)
        number = clean_number(value)
        self.model.check_value(self.name, number)
        return check_range(self, number)

    def _check_censored(self, value: Censored) -> float:
        if not self.model.is_censorable:
            raise InvalidInput(f"{self.name} has no horizon_days, so its value cannot be censored, got {value}.")
        if (days := self.check(float(value))) == 0:
            raise InvalidInput(f"A censored time of {self.name} must be over 0 days. With no follow-up, record none.")
        return -days

    def check_stored(self, stored_value: float) -> float:
        """Check a value in the form that `check` returns.

        Args:
            stored_value: The value, which is negative for a censored time.

        Returns:
            The same value.

        Raises:
            InvalidInput: The outcome does not allow it.

        Example:
            >>> Outcome("days", horizon_days=90).check_stored(-30.0)
            -30.0
        """
        return self.check(self.model.decode_value(stored_value))
