"""Describes an outcome or a covariate, and its values, for forms and tables."""

from tsna_sdk import Covariate, Outcome
from tsna_sdk.model.censoring import CENSORING_MARK
from tsna_sdk.model.formatting import format_exact, format_list


def get_label(variable: Outcome | Covariate) -> str:
    return variable.label or variable.name


def describe_values(variable: Outcome | Covariate) -> str:
    """Describe the values that `variable` takes, as in `kg, 0 to 100`, or return "" if it takes any."""
    if isinstance(variable, Outcome) and variable.horizon_days:
        return f"days, or 30{CENSORING_MARK} if no event by day 30"
    if isinstance(variable, Outcome) and variable.model.type_label:
        return variable.model.type_label
    if isinstance(variable, Covariate) and variable.categories:
        return format_list(variable.categories, 6)
    low, high = format_exact(variable.minimum), format_exact(variable.maximum)
    range_text = f"{low} to {high}" if low and high else f"at least {low}" if low else high and f"at most {high}"
    return ", ".join(filter(None, (variable.unit, range_text)))


def format_outcome_value(outcome: Outcome, value: float) -> str:
    return ("yes" if value else "no") if outcome.model.parses_yes_no else outcome.model.format_value(value)
