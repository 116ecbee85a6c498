"""The dialogs that declare one outcome or one covariate of a design."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from textual.containers import VerticalScroll
from textual.widget import Widget

from tsna_sdk import Covariate, InvalidDesign, InvalidInput, Outcome
from tsna_sdk.model.design_syntax import parse_names
from tsna_sdk.model.formatting import format_exact
from tsna_sdk.model.visits import format_due_days
from tsna_tui.console.dialogs.forms import Form, Row
from tsna_tui.console.widgets.controls import Choice, TextField

_OUTCOME_TYPES = {"a number": "number", "yes or no": "binary", "a capped number": "cap", "time to event": "time"}
_OUTCOME_TYPE_HINTS = {
    "number": "Such as a yield, a score or a count",
    "binary": "Reported as a rate in each arm",
    "cap": "Winsorized at 1% and 99%",
    "time": "Days to it, so higher means later",
}
_GOAL_HINTS = {
    None: "Press → to choose",
    "maximize": "As with a yield or an income",
    "minimize": "As with pain or adverse events",
}


def get_outcome_type(outcome: Outcome) -> str:
    return "time" if outcome.horizon_days else "binary" if outcome.binary else "cap" if outcome.cap else "number"


def create_horizon_row(outcome: Outcome | None = None) -> Row:
    """Create the row for a time to event's horizon. `update_horizon_row` hides it for any other type."""
    horizon_days = outcome.horizon_days if outcome else None
    row = Row("Horizon", TextField(format_exact(horizon_days), "as in 365"), "The days over which arms are compared")
    row.display = horizon_days is not None
    return row


def update_horizon_row(rows: Mapping[str, Row]) -> None:
    rows["horizon_days"].display = rows["type"].value == "time"


def parse_type_rows(rows: Mapping[str, Row]) -> dict[str, Any]:
    """Return the fields of an `Outcome` that the rows for its type and its horizon set."""
    outcome_type, horizon_days = rows["type"].value, None
    if outcome_type == "time":
        try:
            horizon_days = rows["horizon_days"].parse_number()
        except InvalidInput as error:
            raise InvalidDesign(str(error), "horizon_days") from None
        if horizon_days is None:
            raise InvalidDesign("Give the horizon: the days for which each subject is followed.", "horizon_days")
    return {"binary": outcome_type == "binary", "cap": outcome_type == "cap", "horizon_days": horizon_days}


def get_outcome_type_label(outcome: Outcome) -> str:
    if outcome.components:
        return f"{outcome.aggregate} of {len(outcome.components)}"
    return {value: label for label, value in _OUTCOME_TYPES.items()}[get_outcome_type(outcome)]


def create_outcome_type_row(label: str, value: str = "number") -> Row:
    return Row(label, Choice(_OUTCOME_TYPES, value=value), _OUTCOME_TYPE_HINTS)


def create_goal_row(goal: str | None) -> Row:
    """Create the row for an outcome's goal. If `goal` is None, the user must choose one."""
    options: dict[str, str | None] = {"higher": "maximize", "lower": "minimize"}
    return Row("Better is", Choice(options if goal else {"not chosen": None} | options, value=goal), _GOAL_HINTS)


def _create_text_row(label: str, value: str | float | None, hint: str) -> Row:
    return Row(label, TextField(format_exact(value), "none"), hint, is_optional=True)


def _create_detail_rows(variable: Outcome | Covariate | None) -> dict[str, Row]:
    return {
        name: _create_text_row(name.title(), getattr(variable, name, None), hint)
        for name, hint in {
            "unit": "Such as kg",
            "minimum": "Lower values are refused",
            "maximum": "Higher values are refused",
            "label": "For screens and reports",
        }.items()
    }


class _VariableForm[T](Form[T]):
    def compose_body(self) -> Iterable[Widget]:
        return [VerticalScroll(*self.rows.values(), id="choices", can_focus=False)]

    def parse_rows(self) -> dict[str, Any]:
        limits = {name: self.rows[name].parse_number() for name in ("minimum", "maximum")}
        return {name: row.value for name, row in self.rows.items()} | limits


class OutcomeForm(_VariableForm[Outcome]):
    """Edits `outcome`, or declares a new one, whose goal has no default."""

    def __init__(self, outcome: Outcome | None) -> None:
        aggregates = {"their mean": "mean", "an index": "index"}
        rows = {
            "name": Row("Name", TextField(outcome.name if outcome else ""), "The column that an import looks for"),
            "type": create_outcome_type_row("Type", get_outcome_type(outcome) if outcome else "number"),
            "horizon_days": create_horizon_row(outcome),
            "goal": create_goal_row(outcome.goal if outcome else None),
            **_create_detail_rows(outcome),
            "baseline": _create_text_row(
                "Own baseline", outcome.baseline if outcome else None, "Its earlier measurement"
            ),
            "due_days": _create_text_row(
                "Due", format_due_days(outcome.due_days if outcome else None), "Days after allocation: 30, or 25-35"
            ),
            "family": _create_text_row(
                "Family", outcome.family if outcome else None, "p-values are adjusted within each"
            ),
            "components": _create_text_row(
                "Components", ", ".join(outcome.components if outcome else ()), "Outcomes to compute it from"
            ),
            "aggregate": Row(
                "Combined as",
                Choice(aggregates, value=outcome.aggregate if outcome else "mean"),
                {"mean": "If it has components", "index": "The mean of their z-scores"},
            ),
        }
        super().__init__("Outcome", rows, "Keep it")

    def handle_change(self) -> None:
        update_horizon_row(self.rows)

    async def accept(self) -> None:
        fields = self.parse_rows()
        if not fields["goal"]:
            self.set_focus(self.rows["goal"].field)
            raise InvalidInput(
                "Say whether a higher or a lower value is better, so that harm can be told from benefit."
            )
        del fields["type"]
        fields["components"] = parse_names([fields["components"] or ""])
        self.dismiss(Outcome(**fields | parse_type_rows(self.rows)))


class CovariateEntry(NamedTuple):
    covariate: Covariate
    is_subgroup: bool = False


class CovariateForm(_VariableForm[CovariateEntry]):
    """Edits `entry`, or declares a new covariate."""

    def __init__(self, entry: CovariateEntry | None) -> None:
        covariate, yes_no = entry.covariate if entry else None, {"no": False, "yes": True}
        rows = {
            "name": Row("Name", TextField(covariate.name if covariate else ""), "The column that a roster looks for"),
            "categories": _create_text_row(
                "Categories",
                ", ".join(covariate.categories if covariate else ()),
                "Comma-separated; blank for a number",
            ),
            **_create_detail_rows(covariate),
            "is_subgroup": Row(
                "Subgroups",
                Choice(yes_no, value=bool(entry and entry.is_subgroup)),
                {False: "It only adjusts the estimate", True: "An effect is estimated for each level"},
            ),
            "per_member": Row(
                "Per member",
                Choice(yes_no, value=bool(covariate and covariate.per_member)),
                {False: "One value for a subject or cluster", True: "Each member of a cluster has a value"},
            ),
        }
        super().__init__("Covariate, measured before allocation", rows, "Keep it")

    async def accept(self) -> None:
        fields = self.parse_rows()
        is_subgroup, categories = fields.pop("is_subgroup"), parse_names([fields.pop("categories") or ""])
        self.dismiss(CovariateEntry(Covariate(**fields, categories=categories), is_subgroup))
