"""The validation and formatting that outcomes, covariates and factors share."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from tsna_sdk.model.errors import InvalidDesign, InvalidInput
from tsna_sdk.model.formatting import format_argument, format_exact, quote_text
from tsna_sdk.model.ids import clean_name, match_key
from tsna_sdk.model.numbers import clean_number


class Variable(Protocol):
    """An outcome or a covariate."""

    @property
    def name(self) -> str: ...
    @property
    def label(self) -> str | None: ...
    @property
    def unit(self) -> str | None: ...
    @property
    def minimum(self) -> float | None: ...
    @property
    def maximum(self) -> float | None: ...


def as_list(raw_value: Any) -> list[Any]:
    """Return a single value or an ordered collection as a list."""
    if isinstance(raw_value, set | frozenset):
        raise InvalidInput(f"A list is required, got the set {quote_text(raw_value)}, which has no order.")
    is_one = isinstance(raw_value, str | bytes | Mapping) or not isinstance(raw_value, Iterable)
    return [raw_value] if is_one else list(raw_value)


def validate_distinct_names(raw_value: Iterable[object], label: str, max_count: int) -> tuple[str, ...]:
    """Return at most `max_count` valid names, no two of which match. Messages call each a `label`."""
    names = tuple(clean_name(name, label) for name in raw_value)
    if len(names) > max_count:
        raise InvalidInput(f"{label} can be given at most {max_count:,} times, got {len(names):,}. Use fewer.")
    seen = set()
    for name in names:
        if match_key(name) in seen:
            raise InvalidInput(f"The {label} {quote_text(name)} is listed twice. List each once.")
        seen.add(match_key(name))
    return names


def validate_levels(raw_value: Any, label: str, max_count: int) -> tuple[str, ...]:
    """Return no names, or from 2 to `max_count` distinct ones. Messages call the list `label`."""
    try:
        names = validate_distinct_names([] if raw_value is None else as_list(raw_value), "name", max_count)
    except InvalidInput as error:
        raise InvalidInput(f"{label}: {error}") from None
    if len(names) == 1:
        raise InvalidInput(f"{label} must be a list of at least 2 names, got {format_argument(raw_value)}.")
    return names


def normalize_common_fields(variable: Variable, field: str) -> None:
    """Validate the name, label, unit and limits of a frozen `variable` in place. `field` is the design's field."""
    try:
        object.__setattr__(variable, "name", clean_name(variable.name, f"{field} name"))
        for name, clean in (
            ("label", clean_name),
            ("unit", clean_name),
            ("minimum", clean_number),
            ("maximum", clean_number),
        ):
            if (value := getattr(variable, name)) is not None:
                object.__setattr__(variable, name, clean(value, name))
    except InvalidInput as error:
        raise InvalidDesign(str(error), field) from None
    if variable.minimum is not None and variable.maximum is not None and variable.minimum >= variable.maximum:
        raise InvalidDesign(
            f"maximum must be greater than minimum ({format_exact(variable.minimum)}), "
            f"got {format_exact(variable.maximum)}. Swap or widen them.",
            "maximum" if field == "outcome" else field,
        )


def check_range(variable: Variable, number: float) -> float:
    """Return `number`, or raise InvalidInput if it is outside the limits of `variable`."""
    if variable.minimum is not None and number < variable.minimum:
        raise InvalidInput(
            f"{variable.name} must be at least its minimum, {format_exact(variable.minimum)}, "
            f"got {format_exact(number)}. Check the value."
        )
    if variable.maximum is not None and number > variable.maximum:
        raise InvalidInput(
            f"{variable.name} must be at most its maximum, {format_exact(variable.maximum)}, "
            f"got {format_exact(number)}. Check the value."
        )
    return number


def describe_range(variable: Variable) -> list[str]:
    """Return a phrase for each limit of `variable`, as in `from 0` and `up to 100`."""
    limits = (("from", variable.minimum), ("up to", variable.maximum))
    return [f"{word} {format_exact(limit)}" for word, limit in limits if limit is not None]


def format_variable(variable: Variable) -> str:
    """Return the label, or else the name, with any unit in parentheses."""
    return (variable.label or variable.name) + (f" ({variable.unit})" if variable.unit else "")
