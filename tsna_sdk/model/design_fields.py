"""Validates a design's list fields, and normalizes each to the one form in which it is stored."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tsna_sdk.model.baselines import resolve_name
from tsna_sdk.model.covariate import Covariate
from tsna_sdk.model.errors import InvalidDesign, InvalidInput
from tsna_sdk.model.factors import CrossedStrata, build_arm_names, validate_factors
from tsna_sdk.model.formatting import format_argument, format_exact, format_list, quote_text
from tsna_sdk.model.ids import clean_name, match_key
from tsna_sdk.model.numbers import clean_number
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.variables import as_list, validate_distinct_names

MAX_TREATMENTS = 19
MAX_OUTCOMES = 201
MAX_BASELINES = 100
MAX_STRATA = 5_000
MAX_ALLOCATION_RATIO = 100
MAX_COST_RATIO = MAX_ALLOCATION_RATIO**2
# The design holds these attributes of the primary outcome in fields of its own.
_PRIMARY_DEFAULTS: dict[str, Any] = {
    "goal": "maximize",
    "binary": False,
    "minimum": None,
    "maximum": None,
    "cap": False,
}


if TYPE_CHECKING:

    class StrataField:
        """Tells a type checker that `Design` takes strata or factors to cross, and gives back strata."""

        def __get__(self, design: object, owner: object) -> Sequence[str]: ...

        def __set__(self, design: object, value: Sequence[str] | Mapping[str, Sequence[str]]) -> None: ...


def _unwrap_single(names: tuple[Any, ...]) -> Any:
    """Return the only item of `names`, or else the tuple, so that a design has one stored form."""
    return names[0] if len(names) == 1 else names


def normalize_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the fields with those that refer to one another resolved: outcomes, baselines, subgroups and factors."""
    normalized = {name: value for name, value in fields.items() if name != "budget" or value is not None}
    raw_outcomes = fields.get("outcome", "outcome")
    primary, *others = parse_outcomes(raw_outcomes)
    if primary_fields := _get_primary_fields(primary, fields):
        normalized |= primary_fields
        primary = replace(primary, **_PRIMARY_DEFAULTS)
    if fields.get("take_up") is not None:
        normalized["take_up"], others = _resolve_take_up(fields["take_up"], primary, others)
    outcomes = _resolve_components([primary, *others])
    (primary, *others), covariates = _resolve_own_baselines(outcomes, parse_covariates(fields.get("baseline")))
    normalized["outcome"] = _unwrap_single((_reduce_to_name(primary), *others))
    normalized["baseline"] = _unwrap_single(tuple(map(_reduce_to_name, covariates))) or None
    normalized["subgroups"] = _resolve_subgroups(fields.get("subgroups"), covariates)
    if fields.get("factors") is not None:
        normalized |= _derive_arms(fields)
    return normalized


def validate_treatments(raw_value: Any) -> Any:
    """Return the only treatment's name, or else a tuple of distinct names."""
    if not (names := validate_distinct_names(as_list(raw_value), "treatment name", MAX_TREATMENTS)):
        raise InvalidInput("treatment must have at least one name, got an empty list.")
    return _unwrap_single(names)


def validate_strata(raw_value: Any) -> tuple[str, ...]:
    """Return the strata from None, from their names, or from the levels of factors to cross."""
    if raw_value is None:
        return ()
    if isinstance(raw_value, CrossedStrata):
        return raw_value
    if isinstance(raw_value, Mapping) and raw_value:
        return CrossedStrata.from_factors(validate_factors(raw_value, "strata", MAX_STRATA), MAX_STRATA)
    if isinstance(raw_value, str) or not isinstance(raw_value, Iterable):
        raise InvalidInput(
            f"strata must be a list of names, such as ['north', 'south'], got {format_argument(raw_value)}."
        )
    # A set's order differs from one run to the next.
    names = sorted(raw_value, key=str) if isinstance(raw_value, set | frozenset) else raw_value
    return validate_distinct_names(names, "stratum", MAX_STRATA)


def match_arm_names[V](values: Mapping[str, V], arms: Sequence[str]) -> dict[str, V]:
    """Return `values` by arm, where a key may differ from one arm's name in case or spaces, as `cash+training` does."""

    def find_arm(name: str) -> str:
        matches = [arm for arm in arms if match_key(arm).replace(" ", "") == match_key(name).replace(" ", "")]
        return matches[0] if len(matches) == 1 else name

    matched = {find_arm(str(name)): value for name, value in values.items()}
    # Two spellings of one arm are left for the caller to reject.
    return matched if len(matched) == len(values) else dict(values)


def validate_cost(raw_value: Any) -> float | dict[str, float] | None:
    """Return None, one positive cost for all arms, or one for each by name."""
    if raw_value is None:
        return None
    is_by_arm = isinstance(raw_value, Mapping)
    amounts = [clean_number(amount, "cost") for amount in (raw_value.values() if is_by_arm else [raw_value])]
    if amounts and not 0 < max(amounts) <= MAX_COST_RATIO * min(amounts):
        raise InvalidInput(
            f"cost must be positive, and none over {MAX_COST_RATIO:,} times another, got "
            f"{format_list(map(format_exact, amounts))}. Include what it costs to measure a subject."
        )
    if not is_by_arm:
        return amounts[0]
    return dict(zip((clean_name(arm, "arm name") for arm in raw_value), amounts, strict=True))


def validate_ratio(weights: Sequence[float] | None) -> tuple[float, ...] | None:
    """Return the positive `weights` as a tuple, or None if there are none."""
    if not weights:
        return None
    if not 0 < max(weights) <= MAX_ALLOCATION_RATIO * min(weights):
        raise InvalidInput(
            f"ratio must have positive weights, none over {MAX_ALLOCATION_RATIO} times another, "
            f"got {format_list(map(format_exact, weights))}."
        )
    return tuple(weights)


def parse_outcomes(raw_value: Any) -> list[Outcome]:
    """Return one outcome or more from names, mappings of fields or `Outcome`s."""
    if outcomes := _parse_variables(raw_value, Outcome, "outcome", MAX_OUTCOMES):
        return outcomes
    raise InvalidDesign("outcome must name at least the primary outcome, got an empty list.", "outcome")


def parse_covariates(raw_value: Any) -> list[Covariate]:
    """Return the covariates from None, or from names, mappings of fields or `Covariate`s."""
    return [] if raw_value is None else _parse_variables(raw_value, Covariate, "baseline", MAX_BASELINES)


def _parse_variables[V: (Outcome, Covariate)](raw_value: Any, kind: type[V], field: str, max_count: int) -> list[V]:
    try:
        variables = [_parse_variable(item, kind, field) for item in as_list(raw_value)]
        validate_distinct_names((variable.name for variable in variables), field, max_count)
    except InvalidInput as error:
        raise InvalidDesign(str(error), getattr(error, "field", field)) from None
    return variables


def _parse_variable[V: (Outcome, Covariate)](raw_value: Any, kind: type[V], field: str) -> V:
    if isinstance(raw_value, kind):
        return raw_value
    if not isinstance(raw_value, Mapping):
        return kind(raw_value)
    names = [attribute.name for attribute in dataclasses.fields(kind)]
    if "name" not in raw_value or raw_value.keys() - names:
        raise InvalidInput(
            f"{field} must have a name, and may have {', '.join(names[1:])}, got {quote_text(dict(raw_value))}."
        )
    return kind(**raw_value)


def _reduce_to_name(variable: Outcome | Covariate) -> str | Outcome | Covariate:
    """Return the name of a variable that declares nothing else, or the variable."""
    return variable.name if variable == type(variable)(variable.name) else variable


def _resolve_components(outcomes: list[Outcome]) -> list[Outcome]:
    """Return `outcomes` with each component spelled as it is declared. A component must be an entered outcome."""
    entered = {match_key(outcome.name): outcome.name for outcome in outcomes if not outcome.components}

    def resolve_component(composite: Outcome, name: str) -> str:
        if match_key(name) not in entered:
            raise InvalidDesign(
                f"components of {quote_text(composite.name)} must be declared outcomes that are not composites, got "
                f"{quote_text(name)}. Declare it" + (f", or use: {format_list(entered.values())}." if entered else "."),
                "outcome",
            )
        return entered[match_key(name)]

    return [
        replace(outcome, components=[resolve_component(outcome, name) for name in outcome.components])
        if outcome.components
        else outcome
        for outcome in outcomes
    ]


def _resolve_own_baselines(
    outcomes: list[Outcome], covariates: list[Covariate]
) -> tuple[list[Outcome], list[Covariate]]:
    """Return `outcomes` with their baselines spelled as declared, and `covariates` with any that were undeclared."""
    by_key = {match_key(covariate.name): covariate for covariate in covariates}
    resolved = [
        replace(outcome, baseline=by_key.setdefault(match_key(outcome.baseline), Covariate(outcome.baseline)).name)
        if outcome.baseline
        else outcome
        for outcome in outcomes
    ]
    return resolved, parse_covariates(by_key.values())


def _resolve_subgroups(raw_value: Any, covariates: Iterable[Covariate]) -> tuple[str, ...]:
    """Return the names of the baselines in `raw_value`, as they are declared."""
    baselines = [covariate.name for covariate in covariates]
    try:
        names = validate_distinct_names([] if raw_value is None else as_list(raw_value), "subgroup", MAX_BASELINES)
        return tuple(resolve_name(baselines, name) for name in names)
    except InvalidInput as error:
        raise InvalidDesign(f"subgroups must name declared baselines. {error}", "subgroups") from None


def _derive_arms(fields: dict[str, Any]) -> dict[str, Any]:
    """Return a factorial design's `factors`, `treatment` and `control`. A stored design has all three."""
    try:
        factors = validate_factors(fields["factors"], "factors", MAX_TREATMENTS + 1)
        if len(factors) < 2:
            raise InvalidInput(f"factors must have at least 2 factors, got {len(factors)}. For one, use treatment.")
        control, *treatments = validate_distinct_names(build_arm_names(factors), "arm name", MAX_TREATMENTS + 1)
        if as_list(fields.get("treatment", treatments)) != treatments or fields.get("control", control) != control:
            raise InvalidInput(
                "treatment and control must be omitted with factors, whose combinations of levels are the arms. "
                "Each factor's first level is the control's."
            )
    except InvalidInput as error:
        raise InvalidDesign(str(error), "factors") from None
    return {"factors": factors, "treatment": treatments, "control": control}


def _get_primary_fields(primary: Outcome, fields: dict[str, Any]) -> dict[str, Any]:
    """Return the non-default fields of `primary`. Raise if the design's `fields` contradict one."""
    attributes = {
        name: getattr(primary, name) for name, default in _PRIMARY_DEFAULTS.items() if getattr(primary, name) != default
    }
    for name, value in attributes.items():
        if fields.get(name, _PRIMARY_DEFAULTS[name]) not in (_PRIMARY_DEFAULTS[name], value):
            raise InvalidDesign(
                f"{name} of {quote_text(primary.name)} is given twice, as {format_argument(value)} and "
                f"{format_argument(fields[name])}. Keep one.",
                name,
            )
    return attributes


def _resolve_take_up(raw_value: object, primary: Outcome, others: list[Outcome]) -> tuple[str, list[Outcome]]:
    """Return the take-up outcome's name, and `others` with that outcome present and binary."""
    try:
        name = clean_name(raw_value, "take-up name")
    except InvalidInput as error:
        raise InvalidDesign(str(error), "take_up") from None
    if match_key(name) == match_key(primary.name):
        raise InvalidDesign(
            f"take_up must not be the primary outcome, got {quote_text(name)}. Name another, such as attended.",
            "take_up",
        )
    for outcome in others:
        if match_key(outcome.name) == match_key(name):
            if outcome.components:
                raise InvalidDesign(f"take_up must not be a composite outcome, got {quote_text(name)}.", "take_up")
            return outcome.name, [replace(other, binary=True) if other is outcome else other for other in others]
    return name, [*others, Outcome(name, binary=True)]
