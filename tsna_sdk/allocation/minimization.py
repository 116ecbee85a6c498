"""Minimization: a biased coin that balances strata and baselines, for any shares and number of arms.

A subject's x is 1, its standardized numbers, and (indicator - f)/√f for each level of frequency f. W_k is the sum of
(1[arm = k] - π_k)x over the period's earlier subjects, and arm k has the probability π_k - W_k·x/(x·x). Means, SDs and
frequencies are those of the period so far, with this subject. A missing value or a new level adds nothing to x.
Stored trials depend on every result, so none may change.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from tsna_sdk.model.baselines import Value
from tsna_sdk.model.ids import match_key
from tsna_sdk.stats.arrays import Array, divide_or_zero

# No probability differs from its arm's share π by more than this times min(π, 1 - π).
MAX_RELATIVE_STEP = 0.6
# Steps grow to full size over a period's first subjects. At once, the limit above would bias unequal shares.
WARM_UP_COUNT = 20
# Numbers are summed as integers in units of 2**-_FRACTION_BITS, so that a subject can be subtracted without a trace.
_FRACTION_BITS = 64
# The key of the count of subjects, and the name of the stratum among the baselines, whose own names are never blank.
_SUBJECT_COUNT, _STRATUM = "", ""

type ArmSums = dict[str, int]
"""One arm's counts and sums, by key. A sum of zero is absent."""


def compute_max_steps(shares: Array) -> Array:
    """Return how far each arm's probability can be from its share."""
    return np.asarray(MAX_RELATIVE_STEP * np.minimum(shares, 1 - shares))


def compute_probabilities(
    shares: Array, similarities: Array, squared_norm: Array | float, subject_count: Array | int
) -> Array:
    """Return each arm's probability. Arms are the first axis, and any trials the last.

    `similarities` sums x_i·x over each arm's earlier subjects i, of whom there are `subject_count` in all, and
    `squared_norm` is x·x.
    """
    steps = (shares * similarities.sum(0) - similarities) / squared_norm * np.minimum(subject_count / WARM_UP_COUNT, 1)
    excess = np.abs(steps) / np.maximum(compute_max_steps(shares), 1e-12)
    return np.asarray(shares + steps / np.maximum(excess.max(0), 1))


def select_arm(probabilities: Array, uniform: Array | float) -> Array:
    """Return the index of the arm in whose part of [0, 1) `uniform` falls."""
    cumulative = np.cumsum(probabilities, 0)
    return np.asarray((cumulative[:-1] <= uniform * cumulative[-1]).sum(0))


# One trial, in exact sums that are saved with its state


def add_subject(sums: ArmSums, stratum: str | None, baselines: Mapping[str, Value], sign: int = 1) -> None:
    """Add a subject to its arm's `sums`, or subtract it if `sign` is -1."""
    terms = {_SUBJECT_COUNT: 1}
    for name, value in _list_values(stratum, baselines):
        if isinstance(value, str):
            terms[f"{name}\nlevels"] = terms[f"{name}\n={value}"] = 1
        else:
            terms[f"{name}\nnumbers"], terms[f"{name}\nsum"], terms[f"{name}\nsquares"] = 1, value, value * value
    for key, term in terms.items():
        if total := sums.get(key, 0) + sign * term:
            sums[key] = total
        else:
            sums.pop(key, None)


def compute_next_probabilities(
    shares: Sequence[float], sums_by_arm: Sequence[ArmSums], stratum: str | None, baselines: Mapping[str, Value]
) -> Array:
    """Return each arm's probability for a subject that follows those in `sums_by_arm`."""

    def get_sums(key: str) -> list[int]:
        return [sums.get(key, 0) for sums in sums_by_arm]

    similarities, squared_norm = [float(count) for count in get_sums(_SUBJECT_COUNT)], 1.0
    for name, value in _list_values(stratum, baselines):
        if isinstance(value, str):
            terms, square = _compare_level(get_sums(f"{name}\nlevels"), get_sums(f"{name}\n={value}"))
        else:
            squares = sum(get_sums(f"{name}\nsquares"))
            terms, square = _compare_number(get_sums(f"{name}\nnumbers"), get_sums(f"{name}\nsum"), squares, value)
        similarities = [similarity + term for similarity, term in zip(similarities, terms, strict=True)]
        squared_norm += square
    return compute_probabilities(np.array(shares), np.array(similarities), squared_norm, sum(get_sums(_SUBJECT_COUNT)))


def _list_values(stratum: str | None, baselines: Mapping[str, Value]) -> list[tuple[str, str | int]]:
    """List each name with its level's match key, or with its number in fixed point."""
    values: list[tuple[str, str | int]] = [(_STRATUM, stratum)] if stratum else []
    for name, value in baselines.items():
        if isinstance(value, str):
            values.append((name, match_key(value)))
        else:
            numerator, denominator = value.as_integer_ratio()
            values.append((name, (numerator << _FRACTION_BITS) // denominator))
    return values


def _compare_level(known_counts: list[int], level_counts: list[int]) -> tuple[list[float], float]:
    """Return a category's part of each arm's similarity and of x·x. Its levels' terms sum to these closed forms."""
    if not any(level_counts):
        return [0.0] * len(level_counts), 0.0
    inverse_frequency = (sum(known_counts) + 1) / (sum(level_counts) + 1)
    terms = [level * inverse_frequency - known for level, known in zip(level_counts, known_counts, strict=True)]
    return terms, inverse_frequency - 1


def _compare_number(counts: list[int], totals: list[int], squares: int, value: int) -> tuple[list[float], float]:
    """Return a number's part of each arm's similarity and of x·x. Only the last division rounds."""
    count, total = sum(counts) + 1, sum(totals) + value
    deviation, variance = count * value - total, count * (squares + value * value) - total * total
    if not variance:
        return [0.0] * len(counts), 0.0
    pairs = zip(counts, totals, strict=True)
    terms = [(count * arm_total - arm_count * total) * deviation / variance for arm_count, arm_total in pairs]
    return terms, deviation * deviation / variance


# Many trials at once, for simulation and randomization inference


class VectorizedMinimization:
    """The same rule for one period of many trials. Their sums are floats, so `numbers` should be near zero.

    `numbers` and `codes` are one subject's, by baseline and trial, with NaN and -1 where a value is missing. The
    stratum is one of the categories. Either may have one column, which all trials share.
    """

    def __init__(self, arm_count: int, trial_count: int, number_count: int, level_counts: Sequence[int]) -> None:
        self._trials = np.arange(trial_count)
        self._subject_counts = np.zeros((arm_count, trial_count))
        self._moments = np.zeros((3, number_count, arm_count, trial_count))
        self._known_counts = np.zeros((len(level_counts), arm_count, trial_count))
        self._level_counts = [np.zeros((arm_count, level_count, trial_count)) for level_count in level_counts]

    def compute_probabilities(self, shares: Array, numbers: Array, codes: Array) -> Array:
        """Return the next subject's probabilities from `shares`, both by arm and trial."""
        counts, totals, squares = self._moments
        values = np.nan_to_num(numbers)
        count = counts.sum(1) + 1
        mean = (totals.sum(1) + values) / count
        mean_square = (squares.sum(1) + values**2) / count
        variance = mean_square - mean**2
        weight = divide_or_zero(values - mean, variance * (variance > 1e-12 * mean_square)) * ~np.isnan(numbers)
        deviations = totals - counts * mean[:, None]
        similarities = self._subject_counts + (deviations * weight[:, None]).sum(0)
        squared_norm = 1 + ((values - mean) * weight).sum(0)
        for code, known_counts, all_counts in zip(codes, self._known_counts, self._level_counts, strict=True):
            level_counts = all_counts[:, code, self._trials]
            is_seen = (code >= 0) & level_counts.any(0)
            inverse_frequency = (known_counts.sum(0) + 1) / (level_counts.sum(0) + 1)
            similarities = similarities + is_seen * (level_counts * inverse_frequency - known_counts)
            squared_norm = squared_norm + is_seen * (inverse_frequency - 1)
        return compute_probabilities(shares, similarities, squared_norm, self._subject_counts.sum(0))

    def add_subjects(self, arms: Array, numbers: Array, codes: Array) -> None:
        """Add a subject to each trial. An index of -1 in `arms` adds none to that trial."""
        is_in_arm = arms == np.arange(len(self._subject_counts))[:, None]
        values = np.nan_to_num(numbers)
        self._subject_counts += is_in_arm
        self._moments += np.stack([~np.isnan(numbers), values, values**2])[:, :, None] * is_in_arm
        self._known_counts += (codes >= 0)[:, None] * is_in_arm
        for code, level_counts in zip(codes, self._level_counts, strict=True):
            level_counts[arms, code, self._trials] += (code >= 0) & (arms >= 0)

    def start_period(self, trials: Array | slice = slice(None)) -> None:
        """Forget the earlier subjects of some of the trials."""
        for sums in (self._subject_counts, self._moments, self._known_counts, *self._level_counts):
            sums[..., trials] = 0
