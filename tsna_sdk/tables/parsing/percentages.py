"""Checks a column with percent-formatted cells, which store 0.55 and display 55%."""

from collections.abc import Callable, Mapping, Sequence
from statistics import median
from typing import Any

from tsna_sdk.model import outliers
from tsna_sdk.model.formatting import format_exact
from tsna_sdk.model.remedies import Message, suggest_options
from tsna_sdk.tables.parsing.numbers import InvalidCell, ParsedCell
from tsna_sdk.tables.readers.numeric import Percentage


def check_percentages(
    parsed_cells: Mapping[Any, ParsedCell],
    codes: Mapping[str | float, ParsedCell],
    is_accepted: Callable[[float], bool],
) -> dict[Any, ParsedCell]:
    """Return new results for the cells that are missing-value codes, or whose scale is ambiguous.

    A percentage is its fraction, unless the column's plain numbers are not fractions. Then the rarer kind is an error.
    """
    percentages = [cell for cell, value in parsed_cells.items() if type(cell) is Percentage and type(value) is float]
    if not percentages:
        return {}
    results: dict[Any, ParsedCell] = {
        cell: result for cell in percentages if (result := _parse_code(cell, codes, is_accepted)) is not None
    }
    percentages = [cell for cell in percentages if cell not in results]
    numbers: dict[Any, float] = {
        cell: value
        for cell, value in parsed_cells.items()
        if type(cell) is not Percentage and type(value) is float and value
    }
    magnitudes = [abs(value) for value in numbers.values()]
    if not percentages or not numbers or min(magnitudes) < 1 >= max(magnitudes):
        return results
    example = max(numbers.values(), key=abs)
    if len(percentages) <= len(numbers):
        results.update((cell, _describe_mixed_scales(cell, example)) for cell in percentages if cell.fraction)
    else:
        results.update((cell, _describe_mixed_scales(percentages[0], value)) for cell, value in numbers.items())
    return results


def check_stored_scale(
    parsed_cells: Mapping[Any, ParsedCell], sample_stored_values: Callable[[], Sequence[float]]
) -> dict[Any, ParsedCell]:
    """Return an error for each percentage if the outcome's nonzero stored values are on a scale of 0 to 100."""
    fractions = {
        cell: value
        for cell, value in parsed_cells.items()
        if type(cell) is Percentage and type(value) is float and value
    }
    if not fractions:
        return {}

    stored_median = median(map(abs, sample_stored_values() or [0]))
    # The two scales differ by a factor of 100, so a factor of 10 is the midpoint.
    if stored_median <= max(1, 10 * median(map(abs, fractions.values()))):
        return {}
    return {
        cell: InvalidCell(
            f"The percent-formatted cell {cell} is stored as {format_exact(fraction)}, but the trial's values are "
            f"around {stored_median:g}. Enter it as a plain number on the same scale.",
            unconfirmed_value=fraction,
        )
        for cell, fraction in fractions.items()
    }


def _parse_code(
    cell: Percentage, codes: Mapping[str | float, ParsedCell], is_accepted: Callable[[float], bool]
) -> ParsedCell:
    """Recognize a code such as -99, which a percent-formatted cell stores as -0.99."""
    if cell.percent in codes:
        return codes[cell.percent]
    if 0 <= cell.percent <= 100 or not outliers.can_be_missing_code(cell.percent) or is_accepted(cell.percent):
        return None
    code = format_exact(cell.percent)
    advice = "Declare it with ", suggest_options(missing=[code]), ", or confirm that it is a measurement with "
    message = Message(f"{cell} looks like a missing-value code. ", *advice, suggest_options(accept=[code]), ".")
    return InvalidCell(message, unconfirmed_value=float(cell.fraction))


def _describe_mixed_scales(percentage: Percentage, number: float) -> InvalidCell:
    return InvalidCell(
        f"The column mixes percent-formatted cells with plain numbers: {percentage} is stored as "
        f"{format_exact(percentage.fraction)}, beside {format_exact(number)}. Use one format and one scale for the "
        "whole column."
    )
