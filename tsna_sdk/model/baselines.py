"""Validates a subject's baselines, and converts them to and from their stored form."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import fsum, isclose
from typing import Any, NamedTuple, SupportsFloat

from tsna_sdk.model import outliers
from tsna_sdk.model.covariate import Covariate
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.formatting import format_argument, format_exact, format_list, quote_text
from tsna_sdk.model.ids import clean_name, match_key
from tsna_sdk.model.numbers import BOOLEAN_WORDS, MAX_MAGNITUDE, clean_number, is_absent, parse_number, read_number

Value = float | str
"""A number or a category."""
Baseline = float | dict[str, Value] | None
"""A design's one baseline as a bare number, or else those that were measured, by name."""
MemberBaselines = list[Value | bool | None]
"""A member's own baselines in the design's order: None if blank, and False where a replay has an erased value."""
GivenBaseline = SupportsFloat | Mapping[str, Any] | None
MAX_CATEGORIES_TO_COMPARE = 8


@dataclass(frozen=True)
class TypedBaselines:
    """One subject's baselines, as they were read from text.

    Attributes:
        values: The numbers and categories, by name.
        doubts: By name, why a value looks like a mistake. Ask before allocating with it.

    Example:
        >>> Experiment.create("maize.tsna", Design(budget=40, baseline="kg")).read_baselines({"kg": "3,5"}).values
        {'kg': 3.5}
    """

    values: dict[str, Value]
    doubts: dict[str, str]


class BaselineRow(NamedTuple):
    """The validated baselines of one subject or member."""

    subject: str
    member: str | None
    values: Mapping[str, Value]
    row: int | None = None


class BaselineOptions(NamedTuple):
    reason: str
    is_correction: bool = False
    """Whether a value may replace another."""
    imported_from: str | None = None


class BaselineSchema:
    """Checks baselines against a design's covariates, and gives each category its declared spelling."""

    def __init__(self, covariates: Sequence[Covariate]) -> None:
        self.names = tuple(covariate.name for covariate in covariates)
        self.per_member_names = frozenset(covariate.name for covariate in covariates if covariate.per_member)
        self.typed = {
            covariate.name: covariate for covariate in covariates if covariate.categories or covariate.is_numeric
        }
        """By name, the covariates that declare categories, limits or a unit."""

    def parse_values(self, raw_value: Any, *, is_member: bool = False) -> dict[str, Value]:
        """Return the measured baselines in `raw_value` by name."""
        changes = self.parse_changes(raw_value, is_member=is_member)
        return {name: value for name in self.names if (value := changes.get(name)) is not None}

    def parse_changes(self, raw_value: Any, *, is_member: bool = False) -> dict[str, Value | None]:
        """Return the baselines in `raw_value` by name, with None for a blank."""
        if isinstance(raw_value, str) and len(self.names) == 1 and self.typed:
            raw_value = {self.names[0]: raw_value}
        changes = parse_changes(self.names, raw_value)
        for name in self.typed.keys() & changes if self.typed else ():
            if (value := changes[name]) is not None:
                changes[name] = self.typed[name].check(value)
        for name in () if is_member else self.per_member_names:
            if changes.get(name) is not None:
                raise InvalidInput(f"baseline {name} is per member, so it must be given for members, by their ids.")
        return changes

    def check_stored(self, values: Mapping[str, Value | None]) -> None:
        """Raise unless each of `values` is as `parse_changes` returns it."""
        for name, covariate in self.typed.items():
            if (value := values.get(name)) is not None and (declared := covariate.check(value)) != value:
                raise InvalidInput(f"baseline {name} must be {quote_text(declared)}, got {format_argument(value)}.")

    def parse_texts(self, texts: Mapping[str, str], others: Mapping[str, Sequence[Value]]) -> TypedBaselines:
        """Parse a user's `texts`, and compare each value with `others`, the reference values by name."""
        parsed = TypedBaselines({}, {})
        for raw_name, raw_text in texts.items():
            name, text = resolve_name(self.names, raw_name), raw_text.strip()
            if not text:
                continue
            covariate = self.typed.get(name)
            value = _parse_declared_text(covariate, text) if covariate else _parse_typed_value(name, text, others[name])
            parsed.values[name] = value
            is_bounded = covariate is not None and covariate.is_bounded
            if not is_bounded and (warning := _describe_unusual_value(value, name, others[name])):
                parsed.doubts[name] = warning
        return parsed


def _parse_declared_text(covariate: Covariate, text: str) -> Value:
    if covariate.categories:
        return covariate.check(text)
    try:
        number = parse_number(text)
    except InvalidInput as error:
        raise InvalidInput(f"In the baseline {covariate.name}: ", error) from None
    return covariate.check(number)


def describe_synonym(category: str, name: str, known: Mapping[str, str]) -> str | None:
    """Return a warning if a new `category` and a `known` one are a word and its initial, as `female` and `f` are.

    `known` is by match key. Among many categories, such a pair is likely to be chance.
    """
    key = match_key(category)
    if key in known or len(known) > MAX_CATEGORIES_TO_COMPARE:
        return None
    for known_key, known_category in known.items():
        initial, word = sorted((key, known_key), key=len)
        if len(initial) == 1 and len(word) > 2 and word.isalpha() and word.startswith(initial):
            return f"{quote_text(category)} would be a new category of {name}, beside {quote_text(known_category)}."
    return None


def _describe_unusual_value(value: Value, name: str, others: Sequence[Value]) -> str | None:
    warning = outliers.describe_unusual_baseline(value, name, others)
    if warning or not isinstance(value, str):
        return warning
    return describe_synonym(value, name, {match_key(other): other for other in others if isinstance(other, str)})


def _parse_typed_value(name: str, text: str, others: Sequence[Value]) -> Value:
    """Parse `text` as a number, unless most of `others` are categories. A lone y or n needs numeric `others`."""
    categories = sum(isinstance(other, str) for other in others)
    is_yes_or_no = text.casefold() in BOOLEAN_WORDS and (len(text) > 1 or bool(others))
    is_a_number = is_yes_or_no or any(read_number(text, mark) is not None for mark in ".,")
    if is_a_number and 2 * categories <= len(others):
        return clean_number(parse_number(text), f"baseline {name}")
    return clean_name(text, f"baseline {name}")


def validate_baseline(names: Sequence[str], raw_value: Any) -> Baseline:
    """Return `raw_value` in stored form. `names` are the design's, and None, NaN or a blank means not measured."""
    if raw_value is None:
        return None
    if not hasattr(raw_value, "items"):
        return _parse_single_number(names, raw_value)
    return apply_changes(names, None, parse_changes(names, raw_value))


def parse_changes(names: Sequence[str], raw_value: Any) -> dict[str, Value | None]:
    """Return the baselines in `raw_value` by name, with None for a blank."""
    if not hasattr(raw_value, "items"):
        return dict(unpack_baseline(names, validate_baseline(names, raw_value)))
    changes: dict[str, Value | None] = {}
    for name, value in raw_value.items():
        # A roster and a replay pass nearly every value through here, already in its stored form.
        if type(value) is float and 0 < abs(value) <= MAX_MAGNITUDE and name in names:
            changes[name] = value
        else:
            declared_name = resolve_name(names, name)
            changes[declared_name] = _parse_value(name, value)
    return changes


def apply_changes(names: Sequence[str], baseline: Baseline, changes: Mapping[str, Value | None]) -> Baseline:
    """Return `baseline` with `changes` applied. A change to None removes that value."""
    values = {**unpack_baseline(names, baseline), **changes}
    return pack_baseline(names, {name: value for name in names if (value := values.get(name)) is not None})


def resolve_name(names: Sequence[str], name: object) -> str:
    """Return the one of `names` that `name` matches, or raise InvalidInput."""
    if name in names:
        return str(name)
    for declared_name in names:
        if match_key(declared_name) == match_key(str(name).strip()):
            return declared_name
    advice = f"Use: {format_list(names)}." if names else "This trial declares none, so leave it out."
    raise InvalidInput(f"{quote_text(name)} is not a baseline. {advice}")


def _parse_single_number(names: Sequence[str], raw_value: object) -> float | None:
    """Validate a bare number, which only a design with one baseline accepts."""
    if is_absent(raw_value):
        return None
    if len(names) > 1:
        raise InvalidInput(
            f"baseline must be given by name, since this trial has several baselines ({format_list(names)}), "
            f"got {format_argument(raw_value)}."
        )
    if not names:
        raise InvalidInput(
            f"baseline must be omitted, since this trial declares no baseline, got {format_argument(raw_value)}."
        )
    return clean_number(raw_value, "baseline")


def _parse_value(name: str, raw_value: object) -> Value | None:
    """Return `raw_value` as a category or a number, or None if it is blank."""
    if isinstance(raw_value, str):
        return clean_name(raw_value, f"baseline {name}") if raw_value.strip() else None
    return None if is_absent(raw_value) else clean_number(raw_value, f"baseline {name}")


def pack_baseline(names: Sequence[str], values: dict[str, Value]) -> Baseline:
    """Return `values` in stored form, which is a bare number for a design's only baseline."""
    only = values.get(names[0]) if len(names) == 1 else None
    return only if isinstance(only, float) else values or None


def unpack_baseline(names: Sequence[str], baseline: Baseline) -> dict[str, Value]:
    """Return a stored `baseline` as values by name."""
    if baseline is None:
        return {}
    return baseline if isinstance(baseline, dict) else {names[0]: baseline}


def pack_member_baselines(names: Sequence[str], values: Mapping[str, Value | None]) -> MemberBaselines:
    """Return a member's `values` in the order of `names`, to which an amendment can only append."""
    packed = [False if (value := values.get(name)) is None and name in values else value for name in names]
    while packed and packed[-1] is None:
        packed.pop()
    return packed


def unpack_member_baselines(names: Sequence[str], packed: MemberBaselines | None) -> dict[str, Any]:
    """Return a member's values by name, with None for an erased one."""
    pairs = zip(names, packed or (), strict=False)
    return {name: None if value is False else value for name, value in pairs if value is not None}


def aggregate_members(names: Iterable[str], members: Collection[Mapping[str, Value | None]]) -> dict[str, Value]:
    """Return a cluster's baselines: its members' mean of each number, and their mode of each category."""
    values: dict[str, Value] = {}
    for name in names:
        known = [value for member in members if (value := member.get(name)) is not None]
        if numbers := [value for value in known if isinstance(value, float)]:
            values[name] = fsum(numbers) / len(numbers)
        elif known:
            mode = Counter(sorted(match_key(str(value)) for value in known)).most_common(1)[0][0]
            values[name] = max(str(value) for value in known if match_key(str(value)) == mode)
    return values


def resolve_member_baselines[K](
    per_member_names: Collection[str], cluster_values: Mapping[str, Value], own_values: Mapping[K, Mapping[str, Value]]
) -> dict[K, dict[str, Value]]:
    """Return each member's baselines: its own, and its cluster's for those that no member has a value of."""
    member_level_names = set(per_member_names).union(*own_values.values())
    shared = {name: value for name, value in cluster_values.items() if name not in member_level_names}
    return {member: shared | dict(values) for member, values in own_values.items()}


def find_differences(names: Sequence[str], raw_value: Baseline, stored: Baseline) -> dict[str, Value]:
    """Return the values in `raw_value` that differ from `stored`, by name."""
    known = unpack_baseline(names, stored)
    return {
        name: value for name, value in unpack_baseline(names, raw_value).items() if not is_same(value, known.get(name))
    }


def is_same(value: Value, other: Value | None) -> bool:
    """Return whether two baselines are equal, apart from rounding error and spelling."""
    if isinstance(value, float) and isinstance(other, float):
        return isclose(value, other)
    return other is not None and match_key(format_exact(value)) == match_key(format_exact(other))
