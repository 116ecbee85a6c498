"""The text forms of design fields, shared by command options, console fields and design files."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

from tsna_sdk.model.covariate import Covariate
from tsna_sdk.model.design_fields import parse_covariates, parse_outcomes, validate_strata
from tsna_sdk.model.errors import InvalidDesign, InvalidInput
from tsna_sdk.model.formatting import quote_text
from tsna_sdk.model.ids import fold_case
from tsna_sdk.model.numbers import parse_number
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.variables import as_list
lazy from tsna_sdk.model.toml_files import read_toml


def parse_names(texts: Iterable[str] | None) -> list[str]:
    """Parse `north, south` as two names."""
    return [name.strip() for text in texts or () for name in text.split(",") if name.strip()]


def parse_pairs(texts: Iterable[str], expected_form: str) -> dict[str, str]:
    """Parse each `NAME=VALUE`. An error message shows `expected_form`."""
    values: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise InvalidInput(f"Expected {expected_form}, got {quote_text(text)}.")
        if name.strip() in values:
            raise InvalidInput(f"{quote_text(name.strip())} is given twice. Keep the right one.")
        values[name.strip()] = value.strip()
    return values


def parse_margin(texts: Sequence[str] | None) -> float | dict[str, float]:
    """Parse one number for all treatments, or `NAME=VALUE` for each."""
    return _parse_amounts(texts, "TREATMENT=MARGIN") if texts else 0.0


def parse_cost(texts: Sequence[str] | None) -> float | dict[str, float] | None:
    """Parse one number for all arms, or `NAME=VALUE` for each."""
    return _parse_amounts(texts, "ARM=COST") if texts else None


def parse_strata(texts: Sequence[str] | None) -> Sequence[str]:
    """Parse `north, south` as two strata, or two or more `FACTOR=LEVEL,LEVEL` as strata that cross those factors."""
    if texts and len(texts) > 1 and all(re.fullmatch(r"[^=,]+=[^=]*,[^=]*", text) for text in texts):
        return validate_strata(parse_factors(texts))
    return parse_names(texts)


def _parse_amounts(texts: Sequence[str], expected_form: str) -> float | dict[str, float]:
    if len(texts) == 1 and "=" not in texts[0]:
        return parse_number(texts[0])
    return {name: parse_number(value) for name, value in parse_pairs(texts, expected_form).items()}


def parse_factors(texts: Iterable[str] | None) -> dict[str, list[str]] | None:
    """Parse each `NAME=LEVEL,LEVEL`."""
    pairs = parse_pairs(texts or (), "FACTOR=LEVEL,LEVEL")
    return {name: parse_names([levels]) for name, levels in pairs.items()} or None


def parse_ratio(texts: Iterable[str] | None) -> list[float] | None:
    """Parse `2:1:1`, or one weight in each text."""
    weights = (weight for text in texts or () for weight in re.split(r":|, ", text))
    return [parse_number(weight) for weight in weights if weight.strip()] or None


def parse_interim_looks(texts: Iterable[str] | None) -> list[float]:
    """Parse `0.5, 0.75` or `50% 75%`, or one share in each text. A comma after a lone 0 is a decimal mark."""
    items = (item for text in texts or () for item in re.findall(r"(?:\b0,)?[^\s,;%]+\s*%?", text))
    return [parse_number(item.rstrip("%")) / (100 if item.endswith("%") else 1) for item in items]


_AMENDMENT_KEYS = {
    key: f"add_{plural}"
    for plural in ("outcomes", "baselines", "subgroups")
    for key in (plural.removesuffix("s"), plural, f"add_{plural}")
}
_CHOICE_FIELDS = ("goal", "method", "stop_rule", "cluster_weight", "allocation")
_PARSERS: dict[str, Callable[[list[str]], Any]] = {
    "margin": parse_margin,
    "ratio": parse_ratio,
    "interim_looks": parse_interim_looks,
    "strata": parse_names,
    "cost": parse_cost,
    "factors": parse_factors,
}


def read_design_file(path: str | PathLike[str]) -> dict[str, Any]:
    """Return the unvalidated fields of a design file."""
    return parse_file_fields(read_toml(path, "design", 'budget = 400 or control = "none"', InvalidDesign))


def list_declarations(fields: Mapping[str, Any]) -> tuple[list[Outcome], list[Covariate]]:
    """Return the outcomes and the baselines that a design's unvalidated `fields` declare."""
    return parse_outcomes(fields.get("outcome", "outcome")), parse_covariates(fields.get("baseline"))


def read_amendment_file(path: str | PathLike[str]) -> dict[str, Any]:
    """Return the arguments of `amend_design` from a TOML file with a design file's outcome, baseline and subgroups."""
    arguments: dict[str, Any] = {}
    for key, value in read_toml(path, "amendment", 'outcome = ["income"]', InvalidDesign).items():
        if (parameter := _AMENDMENT_KEYS.get(key.strip().lower().replace("-", "_"))) is None:
            raise InvalidDesign(
                f"An amendment can set only outcome, baseline and subgroups, got {quote_text(key)}. Remove that key.",
                key,
            )
        arguments[parameter] = [*arguments.get(parameter, ()), *as_list(value)]
    return arguments


def parse_file_fields(document: Mapping[str, Any]) -> dict[str, Any]:
    """Convert a design file's keys and values from their command-line spellings, as in `early-stop` and `"1:1:2"`."""
    fields: dict[str, Any] = {}
    for key, value in document.items():
        name = re.sub(r"[- ]", "_", key.strip().lower())
        if name in fields:
            raise InvalidDesign(f"The design file sets {name} twice. Keep one.", name)
        texts = [value] if isinstance(value, str) else value
        is_text = isinstance(texts, list) and all(isinstance(text, str) for text in texts)
        # In a list of strata, a comma is part of a name.
        if name in _PARSERS and is_text and not (name == "strata" and texts is value):
            try:
                value = _PARSERS[name](texts)
            except InvalidInput as error:
                raise InvalidDesign(f"{name} is invalid, got {quote_text(value)}. {error}", name) from None
        fields[name] = fold_case(value).strip() if name in _CHOICE_FIELDS and isinstance(value, str) else value
    return fields
