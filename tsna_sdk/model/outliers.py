"""Detects likely missing-value codes and typos, in tables and in typed entries."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from heapq import nlargest, nsmallest
lazy from difflib import get_close_matches

from tsna_sdk.model.formatting import format_exact, format_number, quote_text

_CODE = re.compile(r"-?(?:9+[5-9]|9{2,}\.9+|8{2,}|7{2,})|-9|-6{2,}")
# A value is extreme when it lies beyond the others by more than this many times their range.
OUTLIER_RANGE_MULTIPLE = 2
MIN_REFERENCE_VALUES = 5
MIN_REFERENCE_IDS = 3


@dataclass(frozen=True)
class Span:
    """The range and count of the reference values."""

    low: float
    high: float
    count: int

    def measure_distance(self, value: float) -> float:
        """Return the distance from `value` to the span, which is negative inside it."""
        return max(self.low - value, value - self.high)


def compute_span(values: Collection[float], trimmed: int = 0) -> Span | None:
    """Return the span of `values` without the `trimmed` most extreme at each end, or None if none is left."""
    if len(values) <= 2 * trimmed:
        return None
    return Span(nsmallest(trimmed + 1, values)[-1], nlargest(trimmed + 1, values)[-1], len(values))


def can_be_missing_code(value: float) -> bool:
    """Return whether `value` has the form of a missing-value code. Only other values show whether 99 is one."""
    ends_as_codes_do = value.is_integer() or abs(value) % 100 > 99.8999995
    return ends_as_codes_do and bool(_CODE.fullmatch(format_exact(value)))


def looks_like_code(value: float) -> bool:
    """Check whether a value looks like a missing-value code, with no others to compare.

    Args:
        value: An outcome or a baseline.

    Returns:
        Whether it is likelier a code for no answer than a measurement.

    Example:
        >>> looks_like_code(-999), looks_like_code(99)
        (True, False)
    """
    return (value <= -77 or value >= 999) and can_be_missing_code(float(value))


def describe_missing_code(value: float, others: Span | None) -> str | None:
    """Return a warning if `value` looks like a missing-value code, alone or in comparison with `others`."""
    if looks_like_code(value) if others is None else can_be_missing_code(value) and _is_separated(value, others):
        return f"{format_exact(value)} looks like a code for no answer."
    return None


def _is_separated(value: float, others: Span) -> bool:
    """Return whether a code-like `value` is too far from `others` to be a measurement."""
    distance, size = others.measure_distance(value), abs(value)
    if value <= -66 and distance > 0:
        far_below = value <= -666 and distance > size / 5
        if others.low >= 0 or far_below:
            return True
    # Nearer than a third of its own size, or than most of the others' range, it is just a high value.
    has_three_digits = size > 100
    threshold = max(size / 3, (others.high - others.low) * (0.5 if has_three_digits else 1))
    enough_to_compare = others.count > 1 or has_three_digits or others.high <= 10
    return distance > threshold and enough_to_compare


def describe_outlier(value: float, others: Span | None, label: str = "outcomes") -> str | None:
    """Return a warning if `value` is far outside `others`. The warning calls those `label`."""
    if others is None or others.count < MIN_REFERENCE_VALUES:
        return None
    width = (others.high - others.low) or max(abs(others.high), 1)
    if others.measure_distance(value) <= OUTLIER_RANGE_MULTIPLE * width:
        return None
    value_range = f"{format_number(others.low)} to {format_number(others.high)}"
    return f"{format_number(value, 8)} is far outside the other {label}, {value_range}."


def compute_trimmed_span(values: Collection[float]) -> Span | None:
    """Return the span without the most extreme values, so that typos and codes cannot mask each other.

    That is a few at each end or, up to a tenth, all that lie beyond a gap far wider than the rest are spread.
    """
    ordered, max_trimmed = sorted(values), len(values) // 10
    trimmed = min(3, max_trimmed)
    for count in range(trimmed + 1, max_trimmed + 1):
        low, high = ordered[count], ordered[-count - 1]
        if max(ordered[-count] - high, low - ordered[count - 1]) > OUTLIER_RANGE_MULTIPLE * (high - low) > 0:
            trimmed = count
    return Span(ordered[trimmed], ordered[-trimmed - 1], len(ordered)) if ordered else None


def describe_unusual_baseline(value: float | str, name: str, others: Collection[float | str]) -> str | None:
    """Return a warning if `value` looks like a code, an outlier, text among numbers or a misspelled category."""
    numbers = [other for other in others if isinstance(other, float)]
    if isinstance(value, str):
        is_among_numbers = 2 * len(numbers) > len(others) or (not others and bool(re.search(r"^\d|\d$", value)))
        if is_among_numbers:
            return f"{quote_text(value)} is no number, so it would be taken as a category of {name}."
        return _describe_misspelling(value, name, [other for other in others if isinstance(other, str)])
    return describe_missing_code(value, others=None) or describe_baseline_outlier(
        value, name, compute_trimmed_span(numbers)
    )


def _describe_misspelling(category: str, name: str, others: Collection[str]) -> str | None:
    """Return a warning if `category` is new and similar to another. Numbered categories are exempt."""
    known = {other.casefold(): other for other in others}
    if category.casefold() in known or re.search(r"\d", category) or len(others) < MIN_REFERENCE_VALUES * len(known):
        return None
    if matches := get_close_matches(category.casefold(), known, n=1, cutoff=0.85):
        return f"{quote_text(category)} would be a new category of {name}, beside {quote_text(known[matches[0]])}."
    return None


def describe_baseline_outlier(value: float, name: str, others: Span | None) -> str | None:
    """Return a warning for an outlier, unless `others` are constant, as when most earnings are zero."""
    return describe_outlier(value, others, f"values of {name}") if others and others.low < others.high else None


def _get_id_shape(name: str) -> str:
    """Replace each run of letters in `name` with a, and each run of digits with 0."""
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d_]+", "a", name))


def describe_unusual_id(name: str, others: Sequence[str]) -> str | None:
    """Return a warning if `others` share a format that the id `name` does not have."""
    shapes = Counter(map(_get_id_shape, others))
    # Names and random tokens have no one form.
    if len(others) < MIN_REFERENCE_IDS or len(shapes) > max(1, len(others) / 4):
        return None
    matches = [other for other in others if _get_id_shape(other) == _get_id_shape(name)]
    if matches and not _has_different_form(name, matches):
        return None
    return f"{quote_text(name)} is unlike the ids so far, such as {quote_text((matches or others)[-1])}."


def _has_different_form(name: str, matches: Sequence[str]) -> bool:
    """Return whether `matches` share a prefix or a length that `name` does not have."""
    if len(matches) < MIN_REFERENCE_IDS or "0" not in _get_id_shape(name):
        return False
    prefixes = {re.sub(r"\d.*", "", other).casefold() for other in matches}
    if len(prefixes) == 1 and re.sub(r"\d.*", "", name).casefold() not in prefixes:
        return True
    lengths = set(map(len, matches))
    if len(lengths) == 1 and any(re.search(r"(?<!\d)0\d|\d{4}", other) for other in matches):
        return len(name) not in lengths
    # Plain numbers grow by a digit at a time.
    return len(name) > max(lengths) + 1
