"""The planner, as a dialog over the new-trial form."""

import asyncio
from collections.abc import Iterable
from typing import Any

from textual.containers import VerticalScroll
from textual.widget import Widget

import tsna_sdk
from tsna_sdk import Design, InvalidInput
from tsna_tui.console.dialogs.forms import Form, Row
from tsna_tui.console.widgets.controls import Choice, TextField, create_button, create_yes_no_choice
from tsna_tui.console.widgets.keys import bind_key

_AIMS = {
    "best choice": "confidence",
    "power": "power",
    "worst regret": "regret",
    "a sample size": "budget",
    "minimum effect": "minimum_detectable_effect",
}
_TARGET_HINTS = {
    "confidence": "Probability of the best arm, as in 0.9",
    "power": "Power, as in 0.8",
    "regret": "Expected loss, in the outcome's units",
    "budget": "Subjects in all",
    "funds": "The total to spend",
    "minimum_detectable_effect": "Power to detect it, as in 0.8",
}
# These aims concern the choice of an arm, and no contrast.
_CHOICE_AIMS = ("confidence", "regret")
_CONTRASTS = {"main effects": "main", "an interaction": "interaction", "the best cell": "cell"}
# These rows hold a choice or several numbers.
_NON_NUMERIC_ROWS = ("aim", "contrast", "roster", "treatment", "member_cost")


def _create_rows(design: Design) -> dict[str, Row]:
    """Return a row for each assumption that matters to `design`, and then for the aim."""
    is_proportion = design.primary_model.is_proportion
    parameter, hint = (
        ("rate", "Share of yes, as in 0.3") if is_proportion else ("SD", "Standard deviation; estimate it")
    )
    if horizon_days := design.primary.horizon_days:
        parameter, hint = "rate", f"Share with the event by day {horizon_days:g}"
    rows = {arm: Row(f"{arm.title()} {parameter}", TextField(), hint) for arm in ("treatment", "control")}
    if len(design.arms) > 2:
        rows["treatment"] = Row(f"Treatment {parameter}s", TextField(), "One for all, or one for each, as in 3; 2")
    if horizon_days:
        rows["loss_rate"] = Row("Loss rate", TextField(placeholder="0"), "Share lost to follow-up by then")
    if design.clustered:
        if design.cost:
            rows["member_cost"] = Row(
                "Member cost", TextField(placeholder="none"), "Added to Cost; one, or one for each arm"
            )
        size_hint = "Blank finds the best for a member cost" if design.cost else "Members in a cluster, on average"
        rows["size"] = Row("Cluster size", TextField(), size_hint)
        rows["icc"] = Row("ICC", TextField(), "Variance between clusters, as in 0.1")
        rows["size_cv"] = Row("Cluster size CV", TextField(placeholder="0"), "SD of the sizes over their mean")
    is_normal = design.clustered or not (is_proportion or horizon_days)
    if design.baseline and is_normal:
        rows["correlation"] = Row("Correlation", TextField(placeholder="0"), "Of baseline with outcome, as in 0.6")
    if design.strata and is_normal:
        rows["strata_share"] = Row("Between strata", TextField(placeholder="0"), "Share of variance, as in 0.1")
    if design.allocation == "blocks" and (design.strata or len(design.baselines) > 1):
        rows["roster"] = Row("By roster", create_yes_no_choice(), "Whether all subjects are known at the start")
    if design.drops:
        rows["waves"] = Row("Waves", TextField(placeholder="none"), "How many, if outcomes come by wave")
    if design.looks:
        rows["delay"] = Row("Delay", TextField(placeholder="0"), "Share enrolled while one outcome is awaited")
    aims = _AIMS | ({"given funds": "funds"} if design.cost else {})
    size_row = Row("Sample size", TextField(), "Clusters in all" if design.clustered else "Subjects in all")
    if design.cost:
        size_row = Row("Funds", TextField(), _TARGET_HINTS["funds"])
    rows |= {
        "gap": Row(
            "Effect size", TextField(), f"Least that matters, {'in days' if horizon_days else 'beyond any margin'}"
        ),
        "attrition": Row("Attrition", TextField(placeholder="0"), "Share of outcomes lost, as in 0.1"),
        "take_up_rate": Row("Take-up rate", TextField(placeholder="1"), "Share who take the treatment, as in 0.7"),
        "aim": Row("Aim for", Choice(aims), "What the plan must achieve or find"),
    }
    if design.factors:
        rows["contrast"] = Row("Power for", Choice(_CONTRASTS), "The contrast that the power is for")
    return rows | {"limit": size_row, "target": Row("Target", TextField("0.9"), _TARGET_HINTS["confidence"])}


class PlanForm(Form[Design]):
    """Simulates a design under the assumptions typed, and returns it with the planned budget or funds."""

    BINDINGS = [bind_key("pagedown", "scroll_plan(1)"), bind_key("pageup", "scroll_plan(-1)")]

    def __init__(self, design: Design) -> None:
        super().__init__("Plan the sample size", _create_rows(design), "Use it")
        self._design = design
        self._last_plan: tuple[list[Any], Design] | None = None
        """The inputs of the last simulation, and the design that it gave."""

    def compose_body(self) -> Iterable[Widget]:
        return [VerticalScroll(*self.rows.values(), id="guesses", can_focus=False)]

    def compose_buttons(self) -> Iterable[Widget]:
        return [create_button("Simulate (enter)", "screen.simulate")]

    def handle_change(self) -> None:
        aim = self.rows["aim"].value
        self.rows["target"].hint.set_text(_TARGET_HINTS[aim])
        self.rows["limit"].display = aim == "minimum_detectable_effect"
        if "contrast" in self.rows:
            self.rows["contrast"].display = aim not in _CHOICE_AIMS
        self.rows["gap"].display = aim != "minimum_detectable_effect"
        if not self._has_current_plan():
            money_hint = "" if self._design.cost else "\nTo plan in money, first give a Cost under the trial's Options."
            self.message.set_text(f"Fill these in. Enter on the last one simulates the trial.{money_hint}")

    def handle_enter(self, is_last_field: bool) -> None:
        if is_last_field:
            self.action_simulate()
        else:
            self.action_move(1)

    def action_scroll_plan(self, page_count: int) -> None:
        messages = self.query_one("#messages")
        messages.scroll_relative(y=page_count * (messages.size.height - 1), animate=False)

    def action_simulate(self) -> None:
        self.run_exclusively(self._simulate)

    def _has_current_plan(self) -> bool:
        return self._last_plan is not None and self._last_plan[0] == self.list_values()

    async def _simulate(self) -> None:
        """Plan in a thread, and show the result."""
        inputs = self.list_values()
        numbers = {
            name: number
            for name, row in self.rows.items()
            if name not in _NON_NUMERIC_ROWS and row.display and (number := row.parse_number()) is not None
        }
        models, options = self._build_models(numbers), self._build_options(numbers)
        plan = await asyncio.to_thread(
            tsna_sdk.planning.plan, *models, design=self._design, progress=self.create_progress_callback(), **options
        )
        self._last_plan = inputs, plan.design
        if self._has_current_plan():
            self.message.set_text(plan)
            self.query_one("#dialog").border_subtitle = "PgDn and PgUp scroll the plan"

    def _build_models(self, numbers: dict[str, float]) -> list[tsna_sdk.planning.Model]:
        """Return each arm's outcome model. `numbers` has the rows that are filled in."""
        parameters = self.rows["treatment"].parse_numbers()
        if not parameters or not numbers.keys() >= {"control", "target"}:
            raise InvalidInput("Fill in each arm's SD or rate, and the target.")
        if len(parameters) == 1:
            parameters *= len(self._design.treatments)
        parameters.append(numbers["control"])
        if self._design.primary_model.is_proportion:
            return [tsna_sdk.planning.Bernoulli(rate) for rate in parameters]
        if horizon_days := self._design.primary.horizon_days:
            loss_rate = numbers.get("loss_rate", 0)
            return [tsna_sdk.planning.Exponential(rate, horizon_days, loss_rate) for rate in parameters]
        correlation, strata_share = numbers.get("correlation", 0), numbers.get("strata_share", 0)
        return [tsna_sdk.planning.Normal(0, sd, correlation, strata_share) for sd in parameters]

    def _build_options(self, numbers: dict[str, float]) -> dict[str, Any]:
        """Return the keyword arguments of `plan` for the aim and the conditions."""
        aim = self.rows["aim"].value
        names = "gap", "attrition", "take_up_rate", "delay"
        options: dict[str, Any] = {name: numbers[name] for name in names if name in numbers}
        if aim != "minimum_detectable_effect":
            options[aim] = numbers["target"]
        elif "limit" in numbers:
            options |= {"power": numbers["target"], "funds" if self._design.cost else "budget": numbers["limit"]}
        else:
            raise InvalidInput(f"Fill in the {self.rows['limit'].label.lower()}.")
        if "contrast" in self.rows and aim not in _CHOICE_AIMS:
            options["contrast"] = self.rows["contrast"].value
        if "member_cost" in self.rows:
            options["member_cost"] = self.rows["member_cost"].parse_numbers() or None
        options["roster"] = "roster" in self.rows and self.rows["roster"].value
        if waves := numbers.get("waves"):
            options["waves"] = int(waves)
        if self._design.clustered:
            if "icc" not in numbers or not ("size" in numbers or options.get("member_cost")):
                raise InvalidInput("Fill in the cluster size and the ICC.")
            options["clusters"] = tsna_sdk.planning.Clustering(
                numbers.get("size"),
                numbers["icc"],
                numbers.get("size_cv", 0),
                correlation=numbers.get("correlation"),
                strata_share=numbers.get("strata_share"),
            )
        return options

    async def accept(self) -> None:
        if self._last_plan and self._has_current_plan():
            self.dismiss(self._last_plan[1])
        else:
            await self._simulate()
