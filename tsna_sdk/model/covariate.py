"""The declaration of a covariate."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tsna_sdk.model.errors import InvalidDesign, InvalidInput
from tsna_sdk.model.formatting import format_argument, format_list, quote_text
from tsna_sdk.model.ids import clean_name, match_key
from tsna_sdk.model.numbers import clean_number, validate_boolean
from tsna_sdk.model.variables import (
    check_range,
    describe_range,
    format_variable,
    normalize_common_fields,
    validate_levels,
)

MAX_CATEGORIES = 1_000


@dataclass(frozen=True)
class Covariate:
    """One of a design's baselines. One that has only a name takes any number or category.

    Attributes:
        name: What it is called, and the column that a roster looks for.
        label: What screens and reports call it.
        categories: The only values that it takes. They match in any letter case.
        minimum: Lower values are refused as typos.
        maximum: Higher values are refused as typos.
        per_member: Whether each member of a cluster has a value of its own.
        unit: What it is measured in. With a unit or a limit, it takes only numbers.

    Raises:
        InvalidDesign: A field is invalid, or contradicts another.

    Example:
        >>> sex, age = Covariate("sex", categories=["f", "m"]), Covariate("age", minimum=18, unit="years")
        >>> Design(budget=400, baseline=[age, sex]).baselines
        ('age', 'sex')
    """

    name: str
    label: str | None = None
    categories: Sequence[str] = ()
    minimum: float | None = None
    maximum: float | None = None
    per_member: bool = False
    unit: str | None = None

    def __post_init__(self) -> None:
        normalize_common_fields(self, "baseline")
        try:
            categories = validate_levels(self.categories, f"categories of {quote_text(self.name)}", MAX_CATEGORIES)
            validate_boolean(self.per_member, f"per_member of {quote_text(self.name)}")
        except InvalidInput as error:
            raise InvalidDesign(str(error), "baseline") from None
        object.__setattr__(self, "categories", categories)
        if categories and self.is_numeric:
            raise InvalidDesign(
                f"{quote_text(self.name)} has categories, so it cannot have a minimum, a maximum or a unit.", "baseline"
            )

    def __str__(self) -> str:
        categories = f"one of {format_list(self.categories)}" if self.categories else None
        parts = [self.name, self.unit and f"in {self.unit}", categories, *describe_range(self)]
        return ", ".join(filter(None, [*parts, "per member" if self.per_member else None]))

    @property
    def display_name(self) -> str:
        """Its label, or else its name, with its unit, as in `Age (years)`."""
        return format_variable(self)

    @property
    def is_numeric(self) -> bool:
        """Whether it is declared to take only numbers, by a limit or a unit."""
        return self.minimum is not None or self.maximum is not None or self.unit is not None

    @property
    def is_bounded(self) -> bool:
        """Whether it has categories, or both a minimum and a maximum."""
        return bool(self.categories) or (self.minimum is not None and self.maximum is not None)

    @cached_property
    def _categories_by_key(self) -> dict[str, str]:
        return {match_key(category): category for category in self.categories}

    def check(self, value: object) -> float | str:
        """Check a value of this covariate.

        Args:
            value: A category, or any Python or numpy number.

        Returns:
            The category as it is declared, or the number as a float.

        Raises:
            InvalidInput: It is not one of the categories, or is outside the limits.

        Example:
            >>> Covariate("sex", categories=["f", "m"]).check("F")
            'f'
        """
        label = f"baseline {self.name}"
        if self.categories:
            category = self._categories_by_key.get(match_key(clean_name(value, label)))
            if category is None:
                raise InvalidInput(
                    f"{label} must be one of: {format_list(self.categories)}, got {format_argument(value)}."
                )
            return category
        if not isinstance(value, str):
            return check_range(self, clean_number(value, label))
        if self.is_numeric:
            raise InvalidInput(f"{label} must be a number, got the text {quote_text(value)}.")
        return clean_name(value, label)
