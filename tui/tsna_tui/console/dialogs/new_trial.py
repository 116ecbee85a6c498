"""The form that creates a trial: a short first page, optional pages, and a review before the lock."""

import asyncio
import os
import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from rich.style import Style
from rich.text import Text
from textual.containers import VerticalScroll
from textual.widget import Widget
from textual.widgets import Button
from textual.widgets.option_list import Option

import tsna_sdk
from tsna_sdk import Design, Experiment, InvalidDesign, Message, Outcome, TsnaError
from tsna_sdk.model.design_syntax import parse_names
from tsna_sdk.model.formatting import format_exact
from tsna_tui import operator_name, parsing
from tsna_tui.console.dialogs import design_review, design_rows
from tsna_tui.console.dialogs.forms import Form
from tsna_tui.console.dialogs.variables import (
    CovariateEntry,
    CovariateForm,
    OutcomeForm,
    get_outcome_type,
    parse_type_rows,
    update_horizon_row,
)
from tsna_tui.console.widgets.controls import LinesPanel, PlainText, TextField, create_button
from tsna_tui.console.widgets.keys import bind_key
from tsna_tui.console.widgets.menu import Menu
from tsna_tui.parsing import PROVISIONAL_BUDGET
lazy from tsna_tui.console.dialogs.planner import PlanForm

_PAGE_LABELS = {
    "basics": "Basics",
    "variables": "F3 Outcomes and covariates",
    "options": "F4 Options",
    "review": "Review",
}
_PLANNED_FIELDS = (
    "budget",
    "method",
    "binary",
    "margins",
    "first_shares",
    "strata",
    "early_stop",
    "clustered",
    "interim_looks",
)
_ROW_NAMES_BY_FIELD = {"cap": "type", "binary": "type", "stop_rule": "early_stop", "cluster_weight": "clustered"}


@lru_cache(maxsize=2)
def _inspect_roster(
    inspect: Callable[..., Any], path: Path, modified_time: float, filters: str, **options: Hashable
) -> Any:
    """Call `inspect` on a roster. The form is validated at every key, so this is cached by `modified_time`."""
    return inspect(path, where=parsing.parse_filters(parsing.split_on_semicolons(filters)), **options)


class NewTrialForm(Form[Path]):
    BINDINGS = [
        bind_key("f2", "plan"),
        bind_key("f3", "open_page('variables')"),
        bind_key("f4", "open_page('options')"),
        bind_key("delete", "remove_variable"),
    ]

    def __init__(self, directory: Path) -> None:
        basic_rows, option_rows = design_rows.create_basic_rows(), design_rows.create_option_rows()
        super().__init__("New trial", basic_rows | option_rows, "Review")
        self._directory, self.page, self._is_discard_pending = directory, "basics", False
        self._outcomes = [Outcome("outcome")]
        """The first page overrides the name, the type and the goal of the first of these."""
        self._covariates: list[CovariateEntry] = []
        self._planned_design: Design | None = None
        self._file_design: Design | None = None
        self._reviewed_design: Design | None = None
        self._placeholders = {
            name: row.field.placeholder for name, row in self.rows.items() if isinstance(row.field, TextField)
        }
        self._page_tabs, self._variable_menu = PlainText(id="pages"), Menu(self._edit_variable)
        self._pages: dict[str, Widget] = {
            "basics": VerticalScroll(*basic_rows.values(), can_focus=False),
            "variables": self._variable_menu,
            "options": VerticalScroll(*option_rows.values(), can_focus=False),
            "review": VerticalScroll(LinesPanel(self._draw_review)),
        }
        for name, page in self._pages.items():
            page.add_class("page").display = name == self.page

    def compose_body(self) -> Iterable[Widget]:
        self._draw_page_tabs()
        return [self._page_tabs, *(page for name, page in self._pages.items() if name != "options")]

    def compose_buttons(self) -> Iterable[Widget]:
        return [create_button("Plan (F2)", "screen.plan")]

    # Pages

    def _draw_page_tabs(self) -> None:
        tabs = (
            Text(f" {label} ", Style(reverse=name == self.page, meta={"@click": f"screen.open_page({name!r})"}))
            for name, label in _PAGE_LABELS.items()
        )
        self._page_tabs.set_text(Text(" ").join(tabs))

    async def action_open_page(self, name: str) -> None:
        """Show the page `name`. The options are mounted on first use, since they would delay the first page."""
        if not self._pages[name].is_attached:
            await self.query_one("#dialog").mount(self._pages[name], after=self._page_tabs)
        self._show_page(name)

    def _show_page(self, name: str) -> None:
        """Switch to the page `name`. The review opens only if the design and the trial's name are valid."""
        try:
            if name == "review":
                self._get_trial_path()
                self._reviewed_design = self._build_design()
            elif name == "variables":
                self._list_variables()
        except TsnaError as error:
            self._show_field_error(error, is_submitted=True)
            return
        self.page = name
        for page_name, page in self._pages.items():
            page.display = page_name == name
        self._draw_page_tabs()
        self._pages["review"].query(LinesPanel).refresh(layout=True)
        button = self.query_one("Button.-primary", Button)
        button.label = f"{'Lock and create' if name == 'review' else 'Review'} ({self.ACCEPT_KEY})"
        button.refresh(layout=True)
        first_row_name = {"basics": "file", "options": "strata"}.get(name)
        self.set_focus(self.rows[first_row_name].field if first_row_name else self._pages[name])
        self.handle_change()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.page == "variables" if action == "remove_variable" else True

    def handle_enter(self, is_last_field: bool) -> None:
        if is_last_field or self.focused is self.rows["goal"].field:
            self._show_page("review")
        else:
            self.action_move(1)

    def action_move(self, step: int) -> None:
        if self.page == "variables":
            (self._variable_menu.action_cursor_down if step > 0 else self._variable_menu.action_cursor_up)()
        elif self.page == "review":
            self._pages["review"].scroll_relative(y=step, animate=False)
        else:
            super().action_move(step)

    def action_cancel(self) -> None:
        """Go back to the first page. From there, discard what was typed only at the second request."""
        if self.page != "basics":
            self._show_page("basics")
        elif self._is_discard_pending or not any(self.rows[name].value for name in self._placeholders):
            super().action_cancel()
        else:
            self._is_discard_pending = True
            self.message.set_text("Press Esc again to discard this design.", problem=True)

    def action_accept(self) -> None:
        if self.page == "review":
            super().action_accept()
        else:
            self._show_page("review")

    def _draw_review(self, width: int) -> list[Text]:
        file_name = f"{self.rows['file'].value.removesuffix('.tsna')}.tsna"
        return design_review.format_review(self._reviewed_design, file_name, width) if self._reviewed_design else []

    # Outcomes and covariates

    def _list_outcomes(self) -> list[Outcome]:
        """List the outcomes, with the primary one as the first page has it."""
        name = self.rows["outcome"].value or self._outcomes[0].name
        if len(parse_names([name])) > 1:
            raise InvalidDesign("Name one outcome here. F3 adds others, each with its type and goal.", "outcome")
        changes = {"goal": self.rows["goal"].value, **parse_type_rows(self.rows)}
        return [replace(self._outcomes[0], name=name, **changes), *self._outcomes[1:]]

    def _list_variables(self, highlighted_index: int = 0) -> None:
        """Fill the table, and highlight the variable at `highlighted_index`."""
        width = min(self.app.size.width, 100) - 8
        heading, *lines = design_review.format_variables_table(self._list_outcomes(), self._covariates, width)
        additions = Text("+ Add an outcome", "bold"), Text("+ Add a covariate", "bold")
        self._variable_menu.set_options([Option(heading, disabled=True), *lines, *additions])
        self._variable_menu.highlighted = highlighted_index + 1

    async def _edit_variable(self, option_index: int) -> None:
        """Open the dialog for the variable at `option_index` of the table, or for a new one."""
        outcomes, index = self._list_outcomes(), option_index - 1
        covariate_index = index - len(outcomes)
        if covariate_index < 0:
            await self.app.push_screen(OutcomeForm(outcomes[index]), partial(self._set_outcome, index))
        elif covariate_index == len(self._covariates):
            await self.app.push_screen(OutcomeForm(None), partial(self._set_outcome, len(outcomes)))
        else:
            entry = self._covariates[covariate_index] if covariate_index < len(self._covariates) else None
            covariate_index = min(covariate_index, len(self._covariates))
            await self.app.push_screen(CovariateForm(entry), partial(self._set_covariate, covariate_index))

    def _set_outcome(self, index: int, outcome: Outcome | None) -> None:
        if outcome:
            self._outcomes[index : index + 1] = [outcome]
            if not index:
                self.set_values(outcome=outcome.name, type=get_outcome_type(outcome), goal=outcome.goal)
                self.set_values(horizon_days=format_exact(outcome.horizon_days))
            self._refresh_variables(index)

    def _set_covariate(self, index: int, entry: CovariateEntry | None) -> None:
        if entry:
            self._covariates[index : index + 1] = [entry]
            self._refresh_variables(len(self._outcomes) + index)

    def action_remove_variable(self) -> None:
        """Remove the highlighted variable, unless it is the primary outcome."""
        index = (self._variable_menu.highlighted or 1) - 1
        if 0 < index < len(self._outcomes):
            del self._outcomes[index]
        elif 0 <= index - len(self._outcomes) < len(self._covariates):
            del self._covariates[index - len(self._outcomes)]
        self._refresh_variables(index)

    def _refresh_variables(self, highlighted_index: int) -> None:
        try:
            self._list_variables(highlighted_index)
        except InvalidDesign:
            self._show_page("basics")
        self.handle_change()

    # The design

    def _get_trial_path(self) -> Path:
        """Return the path of the new trial, or raise `InvalidDesign` if its name is invalid or in use."""
        name = self.rows["file"].value.removesuffix(".tsna")
        if not name:
            raise InvalidDesign("Give the trial a name.", "file")
        if re.search(r'[<>:"/\\|?*]', name) or not name.isprintable() or len(name) > 60:
            raise InvalidDesign('Keep the name short, and free of < > : " / \\ | ? and *.', "file")
        if os.path.lexists(path := self._directory / f"{name}.tsna"):
            raise InvalidDesign(f"{path.name} is already there. Choose another name, or resume that trial.", "file")
        return path

    def _get_input_path(self, row_name: str) -> Path:
        """Return the path of the existing file that the row `row_name` names."""
        path = parsing.parse_path(self.rows[row_name].value, self._directory)
        if not os.path.isfile(path):
            raise InvalidDesign(f"There is no file at {path}. Check the name.", row_name)
        return path

    def _load_design_file(self) -> None:
        """Show a newly named design file's values in the form, so that no row contradicts the design."""
        design = None
        if self.rows["design_file"].value:
            path = self._get_input_path("design_file")
            try:
                design = Design.from_toml(path)
            except InvalidDesign:
                design = Design.from_toml(path, budget=PROVISIONAL_BUDGET)
        if design == self._file_design:
            return
        self._file_design = design
        for name, placeholder in self._placeholders.items():
            field = self.rows[name].field
            assert isinstance(field, TextField)
            file_text = design_rows.format_field(design, name) if design and name != "outcome" else ""
            field.placeholder = file_text or placeholder
        if design:
            self._outcomes = list(design.outcomes)
            self._covariates = [CovariateEntry(item, item.name in design.subgroups) for item in design.covariates]
            self.set_values(outcome=design.primary.name, **design_rows.get_choice_values(design))

    def _read_roster[T](self, inspect: Callable[..., T], row_name: str, **options: Hashable) -> T:
        """Call `inspect` on the filtered roster that the row `row_name` names."""
        path = self._get_input_path(row_name)
        result: T = _inspect_roster(inspect, path, path.stat().st_mtime, self.rows["where"].value, **options)
        return result

    def _read_roster_strata(self) -> list[str]:
        try:
            columns = tuple(parse_names([self.rows["column"].value]))
            return self._read_roster(tsna_sdk.tables.read_strata, "roster", column=columns)
        except InvalidDesign:
            raise
        except TsnaError as error:
            raise InvalidDesign(error.message, "column") from None

    def _count_roster_subjects(self) -> int:
        """Count the ids of the roster that the sample size's row names."""
        try:
            return self._read_roster(
                tsna_sdk.tables.count_subjects, "budget", clustered=bool(self.rows["clustered"].value)
            )
        except TsnaError as error:
            # This form has no field for the column of ids.
            needs_id_option = any("id" in remedy.options for remedy in Message(error).remedies)
            message = "The roster has no clear column of ids. Type the number." if needs_id_option else error.message
            raise InvalidDesign(message, "budget") from None

    def _build_design(self, **overrides: Any) -> Design:
        """Build and validate the design, with `overrides` in place of the form's fields."""
        self._load_design_file()
        has_budget_roster = bool(re.search(r"\.[^\W\d]", self.rows["budget"].value))
        rows = {name: row for name, row in self.rows.items() if name != "budget" or not has_budget_roster}
        outcomes, fields = self._list_outcomes(), design_rows.parse_design_fields(rows)
        if has_budget_roster:
            fields["budget"] = self._count_roster_subjects()
        fields |= {name: getattr(outcomes[0], name) for name in ("goal", "binary", "minimum", "maximum", "cap")}
        fields["outcome"] = outcomes
        fields["baseline"] = [entry.covariate for entry in self._covariates]
        fields["subgroups"] = [entry.covariate.name for entry in self._covariates if entry.is_subgroup]
        if (
            self.rows["roster"].value
            or self.rows["column"].value
            or (self.rows["where"].value and not has_budget_roster)
        ):
            if "strata" in fields:
                raise InvalidDesign("Type the strata or take them from a roster, not both.", "strata")
            fields["strata"] = self._read_roster_strata()
        create_design = partial(Design.from_toml, self._get_input_path("design_file")) if self._file_design else Design
        design = create_design(**(fields | overrides))
        design.check_new()
        # The plan's rationale applies as long as the planned fields are unchanged.
        if self._planned_design and all(
            getattr(design, name) == getattr(self._planned_design, name) for name in _PLANNED_FIELDS
        ):
            return design.replace(rationale=self._planned_design.rationale)
        return design

    def handle_change(self) -> None:
        """Validate the form, and show either a summary for the current page or the error."""
        self._is_discard_pending = False
        self._mark_invalid_row("")
        update_horizon_row(self.rows)
        try:
            has_size = any(self.rows[name].value for name in ("budget", "funds", "design_file"))
            design = self._build_design() if has_size else self._build_design(budget=PROVISIONAL_BUDGET)
            if self.page == "variables":
                message = "Enter edits a row or adds one, and Delete removes it. Esc goes back."
            elif self.page == "review":
                message = "The arms, the primary outcome and the rules cannot change after the lock. Esc goes back."
            else:
                if self.rows["file"].value or self.page == "basics":
                    self._get_trial_path()
                message = design_review.describe_allocation(design) if has_size else "Give the sample size, or plan it."
                if has_size and design.adapts and self.page == "basics":
                    message += " To allocate everyone at once, set Method to balanced (F4)."
            self.message.set_text(message)
        except TsnaError as error:
            self._show_field_error(error)

    def _show_field_error(self, error: TsnaError, is_submitted: bool = False) -> None:
        """Show `error`, and mark its row. An empty row is marked only once the form is submitted."""
        field = getattr(error, "field", "")
        row_name = _ROW_NAMES_BY_FIELD.get(field, field)
        candidate_names = [row_name] if row_name == "file" else [row_name, "design_file"]
        filled_names = [name for name in candidate_names if name in self.rows and self.rows[name].value != ""]
        self._mark_invalid_row(filled_names[0] if filled_names else row_name if is_submitted else "")
        self.message.set_text(error, problem=is_submitted or bool(filled_names) or row_name not in self.rows)

    def _mark_invalid_row(self, row_name: str) -> None:
        for name, row in self.rows.items():
            row.set_class(name == row_name, "-problem")

    async def action_plan(self) -> None:
        """Open the planner, and copy its sample size, costs, funds and stopping rule to the form."""

        def apply_plan(design: Design | None) -> None:
            if design:
                self._planned_design = design
                texts = {name: design_rows.format_field(design, name) for name in ("budget", "cost", "funds")}
                self.set_values(**texts, early_stop=design_rows.get_choice_values(design)["early_stop"])
                self._show_page("basics")

        try:
            await self.app.push_screen(PlanForm(self._build_design(budget=PROVISIONAL_BUDGET, funds=None)), apply_plan)
        except TsnaError as error:
            self._show_field_error(error, is_submitted=True)

    async def accept(self) -> None:
        path, design = self._get_trial_path(), self._reviewed_design
        assert design
        await asyncio.to_thread(
            lambda: Experiment.create(path, design, operator=operator_name.load_operator_name()).close()
        )
        self.dismiss(path)
