"""Crossed factors, whose combinations of levels are a design's strata or a factorial design's arms."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from typing import Any, Self

from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.formatting import format_argument, quote_text
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.numbers import BOOLEAN_WORDS, read_number
from tsna_sdk.model.variables import validate_distinct_names, validate_levels

Factors = dict[str, tuple[str, ...]]
"""Each factor's levels."""
LEVEL_SEPARATOR = "/"
"""Joins levels in a crossed stratum's name."""


def validate_factors(raw_value: Any, field: str, max_cell_count: int) -> Factors:
    """Return the mapping `raw_value` with valid names, two levels or more each, and at most `max_cell_count` cells."""
    if not isinstance(raw_value, Mapping):
        raise InvalidInput(
            f"{field} must map each factor to its levels, as in {{'seed': ['local', 'hybrid']}}, "
            f"got {format_argument(raw_value)}."
        )
    factors: Factors = {}
    for name, levels in zip(
        validate_distinct_names(raw_value, "factor", max_cell_count), raw_value.values(), strict=True
    ):
        factors[name] = validate_levels(levels, f"levels of {quote_text(name)}", max_cell_count)
        if not factors[name]:
            raise InvalidInput(f"levels of {quote_text(name)} must be a list of at least 2 names, got none.")
        if (cell_count := prod(map(len, factors.values()))) > max_cell_count:
            raise InvalidInput(
                f"{field} must have at most {max_cell_count:,} combinations of levels, got {cell_count:,} or more. "
                "Use fewer factors or levels."
            )
    return factors


def list_cells(factors: Mapping[str, Any]) -> list[dict[str, str]]:
    """Return each combination's level by factor, in Yates's standard order: neither, A, B, and then both."""
    return [dict(zip(factors, reversed(levels), strict=True)) for levels in product(*reversed([*factors.values()]))]


def is_indicator(levels: Sequence[str]) -> bool:
    """Return whether `levels` are no and yes, or 0 and 1, in that order."""
    return [BOOLEAN_WORDS.get(key, read_number(key, ".")) for key in map(match_key, levels)] == [0, 1]


def build_arm_names(factors: Factors) -> list[str]:
    """Return each cell's name, as in `hybrid + loan`. A level that is unclear alone follows its factor's name.

    An indicator factor appears by its name where it is yes, and not at all where it is no.
    """
    indicators = [name for name, levels in factors.items() if is_indicator(levels) and match_key(name) != "control"]
    other_levels = [level for name, levels in factors.items() if name not in indicators for level in levels]
    keys = list(map(match_key, [*indicators, *other_levels]))

    def is_unclear(level: str) -> bool:
        key = match_key(level)
        return keys.count(key) > 1 or key in BOOLEAN_WORDS or read_number(level, ".") is not None

    def list_labels(name: str, levels: Sequence[str]) -> Sequence[str]:
        if name in indicators:
            return "", name
        return [f"{name} {level}" for level in levels] if any(map(is_unclear, levels)) else levels

    cells = list_cells({name: list_labels(name, levels) for name, levels in factors.items()})
    return [" + ".join(filter(None, cell.values())) or "control" for cell in cells]


class CrossedStrata(tuple[str, ...]):
    """The names of strata, as in `north/f`, with the factors that were crossed to give them."""

    factors: Factors

    @classmethod
    def from_factors(cls, factors: Factors, max_count: int) -> Self:
        names = map(LEVEL_SEPARATOR.join, product(*factors.values()))
        strata = cls(validate_distinct_names(names, "stratum", max_count))
        strata.factors = factors
        return strata

    def join_levels(self, raw_value: object) -> object:
        """Return the stratum that a mapping, a list or `north/f` gives by levels, or else `raw_value`.

        A level may be named, as in `sex=f`, and needs no name or order if only one factor has it.
        """
        parts: list[tuple[object, object]]
        if isinstance(raw_value, Mapping):
            parts = list(raw_value.items())
        elif isinstance(raw_value, list | tuple):
            parts = [(None, level) for level in raw_value]
        else:
            texts = [text.rpartition("=") for text in str(raw_value).split(LEVEL_SEPARATOR)]
            parts = [(name or None, level) for name, _, level in texts]
        if len(parts) != len(self.factors):
            return raw_value
        matches = [self._find_levels(name, level) for name, level in parts]
        if all(len(match) == 1 for match in matches):
            levels = {factor: level for match in matches for factor, level in match.items()}
        else:
            levels = {
                factor: match[factor] for factor, match in zip(self.factors, matches, strict=True) if factor in match
            }
        return LEVEL_SEPARATOR.join(map(levels.__getitem__, self.factors)) if len(levels) == len(parts) else raw_value

    def _find_levels(self, factor_name: object, raw_level: object) -> dict[str, str]:
        """Return the level that `raw_level` matches in each factor, or only in the one that is named."""
        factor_key, key = factor_name and match_key(str(factor_name).strip()), match_key(str(raw_level).strip())
        return {
            factor: level
            for factor, levels in self.factors.items()
            if factor_key in (None, match_key(factor))
            for level in levels
            if match_key(level) == key
        }
