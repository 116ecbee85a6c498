"""The rows of the new-trial form, and their conversion to and from a design's fields."""

from collections.abc import Callable, Mapping
from typing import Any

from tsna_sdk import Design, InvalidDesign, InvalidInput
from tsna_sdk.model.design_syntax import (
    parse_cost,
    parse_factors,
    parse_interim_looks,
    parse_margin,
    parse_names,
    parse_ratio,
)
from tsna_sdk.model.formatting import format_exact
from tsna_tui.console.dialogs.forms import Row
from tsna_tui.console.dialogs.variables import (
    create_goal_row,
    create_horizon_row,
    create_outcome_type_row,
    get_outcome_type,
)
from tsna_tui.console.widgets.controls import Choice, TextField
from tsna_tui.parsing import parse_count, split_on_semicolons

_PARSERS: dict[str, Callable[[Row], Any]] = {
    "budget": lambda row: parse_count(row.value, "The sample size"),
    "treatment": lambda row: parse_names([row.value]),
    "strata": lambda row: (
        parse_factors(split_on_semicolons(row.value)) if "=" in row.value else parse_names([row.value])
    ),
    "factors": lambda row: parse_factors(split_on_semicolons(row.value)),
    "cost": lambda row: parse_cost(split_on_semicolons(row.value)),
    "margin": lambda row: parse_margin(split_on_semicolons(row.value)) if "=" in row.value else row.parse_number(),
    "ratio": lambda row: parse_ratio([row.value]),
    "interim_looks": lambda row: parse_interim_looks([row.value]),
    "funds": Row.parse_number,
    "pilot_fraction": Row.parse_number,
}


def _create_text_row(label: str, placeholder: str, hint: str) -> Row:
    return Row(label, TextField(placeholder=placeholder), hint)


def _create_choice_row(label: str, *options: tuple[str, Any, str]) -> Row:
    """Create a row from each option's label, value and hint."""
    return Row(label, Choice({name: value for name, value, _ in options}), {value: hint for _, value, hint in options})


def create_basic_rows() -> dict[str, Row]:
    return {
        "file": _create_text_row("Name", "as in maize", "The trial's file, in this directory"),
        "budget": _create_text_row("Sample size", "400, or roster.csv", "In all arms, or a roster. F2 plans it"),
        "treatment": _create_text_row("Treatment", "treatment", "One name, or several, comma-separated"),
        "control": _create_text_row("Control", "control", "The option that it must beat"),
        "outcome": _create_text_row("Outcome", "outcome", "What decides the choice. F3 adds others"),
        "type": create_outcome_type_row("Outcome type"),
        "horizon_days": create_horizon_row(),
        "goal": create_goal_row("maximize"),
    }


def create_option_rows() -> dict[str, Row]:
    return {
        "strata": _create_text_row("Strata", "none", "north, south; or sex=f,m; site=a,b"),
        "clustered": _create_choice_row(
            "Clusters",
            ("no", None, "Individuals are randomized"),
            ("weigh members", "members", "Clusters; each member counts equally"),
            ("weigh equally", "equal", "Clusters; each one counts equally"),
        ),
        "early_stop": _create_choice_row(
            "Stop early",
            ("no", None, "Enroll the whole sample"),
            ("to choose", "choose", "Stop once the choice is clear"),
            ("to prove", "prove", "Stop once the effect is significant"),
        ),
        "blinded": _create_choice_row(
            "Blinded", ("no", False, "Home shows the arms"), ("yes", True, "Sites use kits, and home hides the arms")
        ),
        "interim_looks": _create_text_row("Interim looks", "none", "For a committee, as in 0.5, 0.75"),
        "cost": _create_text_row("Cost", "none", "Of a subject: 5, or arm=50; arm=5"),
        "funds": _create_text_row("Funds", "none", "The total to spend, in units of cost"),
        "method": _create_choice_row(
            "Method",
            ("field (advised)", "field", "Neyman allocation, with shrinkage"),
            ("paper", "paper", "Kato's Algorithm 1"),
            ("balanced", "balanced", "Fixed shares, with no pilot"),
        ),
        "allocation": _create_choice_row(
            "Allocation",
            ("blocks", "blocks", "Permuted blocks"),
            ("minimization", "minimization", "A coin that balances the covariates"),
        ),
        "pilot_fraction": _create_text_row("Pilot share", "automatic", "The pilot's share of the sample size"),
        "ratio": _create_text_row("Ratio", "equal", "As in 2:1, for the balanced method"),
        "factors": _create_text_row("Factors", "none", "Factorial: seed=old,new; loan=no,yes"),
        "drop_arms": _create_choice_row(
            "Drop arms",
            ("automatic", None, "With several arms, unless factorial"),
            ("yes", True, "Treatments that fall behind are dropped"),
            ("no", False, "Every arm enrolls to the end"),
        ),
        "keep_control": _create_choice_row(
            "Keep control", ("yes", True, "The control enrolls to the end"), ("no", False, "It can be dropped too")
        ),
        "margin": _create_text_row("Margin", "0", "What it must win by: 2, or arm=2; ..."),
        "take_up": _create_text_row("Take-up", "none", "A yes-or-no outcome: who was treated"),
        "id_pattern": _create_text_row("Id pattern", "none", "As in P-###; # is a digit, @ a letter"),
        "roster": _create_text_row("Strata from", "none", "A roster that lists the strata"),
        "column": _create_text_row("Column", "as in school", "Its strata columns, comma-separated"),
        "where": _create_text_row("Only rows", "all", "Of that roster: column=value; ..."),
        "design_file": _create_text_row("Design file", "none", "A TOML file; what is typed overrides it"),
    }


def parse_design_fields(rows: Mapping[str, Row]) -> dict[str, Any]:
    """Return the design's fields that `rows` set, apart from its outcomes and covariates."""
    fields = {}
    for name, row in rows.items():
        if name in Design.model_fields and name not in ("outcome", "goal") and row.value != "":
            try:
                fields[name] = _PARSERS[name](row) if name in _PARSERS else row.value
            except InvalidInput as error:
                raise InvalidDesign(str(error), name) from None
    # These rows each set two fields.
    stop_rule, cluster_weight = fields["early_stop"], fields["clustered"]
    fields |= {"early_stop": bool(stop_rule), "stop_rule": stop_rule or "choose"}
    return fields | {"clustered": bool(cluster_weight), "cluster_weight": cluster_weight or "members"}


def get_choice_values(design: Design) -> dict[str, Any]:
    """Return the value that each choice, and the horizon, has for `design`, by row."""
    return {
        name: getattr(design, name) for name in ("goal", "method", "allocation", "drop_arms", "keep_control", "blinded")
    } | {
        "type": get_outcome_type(design.primary),
        "horizon_days": format_exact(design.primary.horizon_days),
        "clustered": design.cluster_weight if design.clustered else None,
        "early_stop": design.stop_rule if design.early_stop else None,
    }


def format_field(design: Design, name: str) -> str:
    """Format the field `name` of `design` as its row takes it, or return "" if the design leaves it unset."""
    value = {"budget": design.max_budget, "strata": design.stratum_factors or design.strata}.get(
        name, getattr(design, name, None)
    )

    def format_value(item: Any, separator: str) -> str:
        return separator.join(map(format_exact, item)) if isinstance(item, tuple | list) else format_exact(item)

    if isinstance(value, Mapping):
        return "; ".join(f"{key}={format_value(item, ',')}" for key, item in value.items())
    return format_value(value, ":" if name == "ratio" else ", ") if value else ""
