"""Formats numbers and lists, identically in every interface."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from math import floor, log10
from numbers import Number

from tsna_sdk.model.remedies import Message, suggest_options


def format_number(value: float | None, digits: int = 4) -> str:
    """Round `value` to `digits` significant digits, without rounding its integer part."""
    if value is None:
        return "-"
    if value == 0 or not 1e-4 <= abs(value) < 1e15:
        return f"{value + 0.0:.{digits}g}"
    text = f"{value:,.{max(0, digits - 1 - floor(log10(abs(value))))}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def format_estimate(value: float | None, error: float | None) -> str:
    """Round `value` to the second significant digit of its standard error, `error`, but keep its integer part."""
    if value is None or not error or not 1e-9 <= error < 1e15 or abs(value) > 1e9 * error:
        return format_number(value)
    decimals = max(0, 1 - floor(log10(error)))
    return f"{round(value, decimals) + 0.0:,.{decimals}f}"


def format_interval(ends: tuple[float, float], error: float | None) -> str:
    """Round both ends of an interval by `error`, but never round an end to 0, which would hide its sign."""
    texts = [format_estimate(end, error) for end in ends]
    return " to ".join(
        text if text.strip("-0.") or not end else format_number(end, 1) for end, text in zip(ends, texts, strict=True)
    )


def format_exact(value: float | str | None) -> str:
    """Format a measurement without rounding, or return a category unchanged."""
    if isinstance(value, str):
        return value
    return "" if value is None else repr(value).removesuffix(".0")


def format_probability(probability: float) -> str:
    """Format `probability` as a percentage that never rounds up to 100%."""
    if probability > 0.999:
        return "over 99.9%"
    return f"{probability:.1%}" if probability > 0.99 else f"{probability:.0%}"


def format_p_value(value: float | None) -> str:
    """Format a p-value to three decimals."""
    if value is None:
        return "-"
    if value < 0.001:
        return "<0.001"
    # A p-value under 0.05 must not round up to it, beside an interval that excludes 0.
    return f"{min(value, 0.049) if value < 0.05 else value:.3f}"


def format_labeled_p_value(value: float | None, label: str = "p") -> str:
    """Format a p-value as `p = 0.031` or `p < 0.001`."""
    text = format_p_value(value)
    return f"{label} < {text[1:]}" if text.startswith("<") else f"{label} = {text}"


def format_split(shares: Sequence[float]) -> str:
    """Format fixed `shares` as `50:50` or, for over two equal shares, as `equally`."""
    if len(shares) > 2 and len(set(shares)) == 1:
        return "equally"
    return ":".join(f"{100 * share:.0f}" for share in shares)


def join_words(items: Iterable[object], word: str = "and") -> str:
    """Join `items` as `a, b and c`."""
    *first, last = map(str, items)
    return f"{', '.join(first)} {word} {last}" if first else last


def format_observation_label(subject: str, member: str | None, outcome: str | None = None) -> str:
    """Name a subject or its member, and the outcome unless it is the primary one."""
    return (f"{member} in {subject}" if member else subject) + (f" ({outcome})" if outcome else "")


def quote_subject(subject: str, member: str | None) -> str:
    """Quote a subject's id, or a member's and its cluster's, for a message."""
    return f"{quote_text(member)} in {quote_text(subject)}" if member else quote_text(subject)


def pluralize(noun: str, count: int) -> str:
    """Return `noun`, with an s unless `count` is 1."""
    return noun if count == 1 else f"{noun}s"


def format_count(count: int, noun: str) -> str:
    """Format a count as `1 subject` or `2 subjects`."""
    return f"{count:,} {pluralize(noun, count)}"


def format_list(items: Iterable[object], max_count: int = 10) -> str:
    """Join the first `max_count` items with commas, and count the rest."""
    rest = iter(items)
    text = ", ".join(map(str, islice(rest, max_count)))
    more = sum(1 for _ in rest)
    return f"{text} and {more:,} more" if more else text


def split_list(text: str) -> list[str]:
    """Split `text` at commas, except between digits, where a comma may be part of a number."""
    return [item.strip() for item in re.split(r"(?<!\d),|,(?!\d)", text) if item.strip()]


def quote_text(value: object) -> str:
    """Quote `value` for a message, truncated and with control characters escaped."""
    try:
        text = str(value)
    except ValueError:  # An integer over sys.get_int_max_str_digits().
        return "a number with thousands of digits"
    return repr(text if len(text) <= 60 else text[:57] + "...")


def format_argument(value: object) -> str:
    """Format a rejected argument for a message. Only a number, a bool or None is left unquoted."""
    quoted = quote_text(value)
    return quoted.strip("'") if value is None or isinstance(value, Number) else quoted


def format_lines(items: Sequence[object], max_count: int = 30) -> Message:
    """Put the first `max_count` items on a line each, and count the rest."""
    shown = list(items[:max_count])
    if len(items) > max_count:
        shown.append(f"... and {len(items) - max_count:,} more.")
    parts = [part for item in shown for part in ("\n", item)]
    return Message(*parts[1:])


def describe_former_id(entered_id: str, current_id: str) -> str:
    """Return a warning that `entered_id` was amended to `current_id`, since it may be another subject's true id."""
    if entered_id.strip() == current_id:
        return ""
    return (
        f"{entered_id} was amended to {current_id}. If this is someone else, allocate them as {entered_id.strip()}@2."
    )


def describe_pilot_limit(pilot_size: int) -> Message:
    """Say that a roster stops at the end of the pilot, and how to allocate everyone at once."""
    return Message(
        f"A roster stops at the pilot's {pilot_size:,}, and the rest wait until those outcomes set their "
        "shares. To allocate everyone at once, at the pilot's shares, use ",
        suggest_options(extend_pilot=True),
        ".",
    )
