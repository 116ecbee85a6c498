"""A design in words, to be checked before it is locked."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from tsna_sdk import Covariate, Design, Outcome
from tsna_sdk.model.formatting import format_list, format_number, format_split
from tsna_sdk.model.visits import describe_due_days
from tsna_tui.console.dialogs.design_rows import format_field
from tsna_tui.console.dialogs.variables import CovariateEntry, get_outcome_type_label
from tsna_tui.console.variables import describe_values
from tsna_tui.console.widgets.text_layout import format_table, wrap_text

LABEL_WIDTH = 15
_GOAL_WORDS = {"maximize": "higher", "minimize": "lower"}
_OPTION_LABELS = {
    "factors": "Factors",
    "interim_looks": "Interim looks",
    "cost": "Cost",
    "margin": "Margin",
    "take_up": "Take-up",
    "id_pattern": "Id pattern",
    "subgroups": "Subgroups",
}


def _get_covariate_type_label(covariate: Covariate) -> str:
    return "a category" if covariate.categories else "a number" if covariate.is_numeric else "any value"


def _describe_declared_values(outcome: Outcome) -> str:
    values_text = "" if outcome.binary else describe_values(outcome)
    if outcome.horizon_days:
        values_text = f"horizon {format_number(outcome.horizon_days)} days"
    due_text = "" if outcome.due_days is None else f"due on {describe_due_days(outcome.due_days)}"
    return ", ".join(filter(None, (values_text, due_text)))


def format_variables_table(outcomes: Sequence[Outcome], entries: Sequence[CovariateEntry], width: int) -> list[Text]:
    """Format a heading, and a line for each of `outcomes` and then for each covariate in `entries`."""
    rows = [
        [
            outcome.name,
            "secondary" if index else "primary",
            get_outcome_type_label(outcome),
            _GOAL_WORDS[outcome.goal],
            _describe_declared_values(outcome),
        ]
        for index, outcome in enumerate(outcomes)
    ]
    for covariate, is_subgroup in entries:
        role = "subgroups" if is_subgroup else "covariate"
        rows.append([covariate.name, role, _get_covariate_type_label(covariate), "", describe_values(covariate)])
    return format_table(("Name", "Role", "Type", "Better is", "Values"), rows, width, left_columns=range(5))


def describe_allocation(design: Design) -> str:
    """Say how `design` allocates, in a sentence or two."""
    units = f"{design.randomization_unit}s"
    if not design.adapts:
        return f"The {units} are split {format_split(design.first_shares)} throughout."
    return (
        f"The pilot will be {design.pilot_size:,} {units}, split {format_split(design.first_shares)}. "
        "Its outcomes set the shares for the rest."
    )


def _iter_review_rows(design: Design) -> Iterator[tuple[str, Text | str]]:
    """Yield a label and a text for each choice in `design`. An option that is not in use gets an empty text."""
    yield "Arms", design.title if len(design.arms) <= 5 else f"{', '.join(design.treatments)} against {design.control}"
    size_text = f"{design.budget:,} {design.randomization_unit}s"
    yield "Sample size", size_text + (f", within funds of {format_number(design.funds)}" if design.funds else "")
    for index, outcome in enumerate(design.outcomes):
        details = filter(None, (get_outcome_type_label(outcome), _describe_declared_values(outcome)))
        goal_text = f"{_GOAL_WORDS[outcome.goal].upper()} is better"
        yield (
            "Secondary" if index else "Primary",
            Text.assemble((outcome.name, "bold"), f": {', '.join(details)}; ", (goal_text, "bold")),
        )
    for covariate in design.covariates:
        yield "Covariate", str(covariate)
    yield "Strata", f"{len(design.strata):,} strata: {format_list(design.strata, 6)}" if design.strata else ""
    yield "Allocation", describe_allocation(design)
    yield "Blinding", "Sites enroll with kits. Home hides the arms until you unblind it." if design.blinded else ""
    method_parts = [
        design.method,
        "minimization" if design.allocation == "minimization" else "",
        f"stops early to {design.stop_rule}" if design.early_stop else "",
        f"drops {'treatments' if design.keep_control else 'arms'} that fall behind" if design.drops else "",
        f"{design.cluster_weight} weights" if design.clustered else "",
    ]
    yield "Method", "; ".join(filter(None, method_parts))
    for name, label in _OPTION_LABELS.items():
        yield label, format_field(design, name)


def format_review(design: Design, file_name: str, width: int) -> list[Text]:
    lines = []
    for label, text in (("File", file_name), *_iter_review_rows(design)):
        for index, line in enumerate(wrap_text(text, width - LABEL_WIDTH)):
            lines.append(Text.assemble((("" if index else label).ljust(LABEL_WIDTH), "dim"), line))
    return lines
