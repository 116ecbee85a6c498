"""The dialogs that import a roster or outcomes: a sample of the table, the options, and a dry run."""

import asyncio
import itertools
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from rich.text import Text
from textual.containers import Container
from textual.widget import Widget
from textual.widgets import Select

import tsna_sdk
from tsna_sdk import Design, Experiment, Intake, InvalidInput, Message, Progress, TsnaError, printable
from tsna_sdk.model.design_syntax import parse_names
from tsna_sdk.model.formatting import describe_pilot_limit, format_lines
from tsna_sdk.model.visits import has_due_days
from tsna_tui import parsing
from tsna_tui.actions import ActionResult
from tsna_tui.actions import imports as import_actions
from tsna_tui.console.dialogs.factories import resolve_path
from tsna_tui.console.dialogs.forms import Form, Row
from tsna_tui.console.dialogs.import_rows import COMMON_OPTION_NAMES, create_import_rows, split_import_values
from tsna_tui.console.remedies import FIELD_LABELS, format_for_console
from tsna_tui.console.session import Session
from tsna_tui.console.widgets.controls import TextField, create_button, create_yes_no_choice
from tsna_tui.console.widgets.keys import bind_key
from tsna_tui.console.widgets.row_table import TextTable

SAMPLE_ROW_COUNT = 40
SAMPLE_COLUMN_COUNT = 40
SAMPLE_CELL_WIDTH = 24
DRY_RUN_DEBOUNCE_SECONDS = 0.15
MAX_LISTED_PROBLEMS = 100
# By role, the label of the field for columns that are joined to the selected one.
_JOINED_LABELS = {"id": "Id prefix", "stratum": "Crossed with"}
# By keyword of `import_roster`, the placeholders of the fields that record arms in place of drawing them.
_RECORDING_FIELDS = {
    "assigned": "if given elsewhere",
    "kit": "of a lost sealed file",
    "reason": "for either",
    "assigned_on": "column or YYYY-MM-DD",
}
# The rows that few tables need, whatever the design.
_ADVANCED_ROW_NAMES = {"sheet", "where", "accept", "decimal", "average", "joined_id", *_RECORDING_FIELDS}


def _select_advanced_row_names(design: Design) -> set[str]:
    """Return the names of the rows that stay hidden until F4 is pressed or a message names them."""
    names = set(_ADVANCED_ROW_NAMES)
    if not design.clustered:
        names.add("member")
    if not design.looks:
        names.add("count")
    if not any(outcome.binary or outcome.model.is_censorable for outcome in design.outcomes):
        names |= {"yes", "no"}
    return names


class TableForm(Form[str]):
    """The base of the import dialogs. It has a drop-down list of the table's columns for each of `roles`."""

    BINDINGS = [bind_key("f4", "show_all_rows")]

    def __init__(self, session: Session, path: Path, accept_label: str, roles: list[str], rows: dict[str, Row]) -> None:
        self._selects: dict[str, Select[str]] = {
            name: Select([], prompt="choose", compact=True) for name in (*roles, "sheet")
        }
        select_rows = {name: Row(FIELD_LABELS[name], select) for name, select in self._selects.items()}
        joined_rows = {
            f"joined_{role}": Row(label, TextField(placeholder="other columns, if any"))
            for role, label in _JOINED_LABELS.items()
            if role in roles
        }
        all_rows = select_rows | create_import_rows(*COMMON_OPTION_NAMES) | rows | joined_rows
        super().__init__(f"{accept_label} {printable(path.name)}", all_rows, accept_label)
        self.session, self.path, self._roles = session, path, roles
        self._sample = TextTable(show_cursor=False, zebra_stripes=True)
        self._sample.can_focus = False
        self._preview: tsna_sdk.tables.Preview | None = None
        self._submitted_values: list[Any] | None = None
        """The values of the last import or preview that the user asked for."""
        self._more_button = create_button("More (F4)", "screen.show_all_rows")
        for name in _select_advanced_row_names(session.design) & all_rows.keys():
            all_rows[name].display = False

    def compose_body(self) -> Iterable[Widget]:
        return [self._sample, Container(*self.rows.values(), id="fields")]

    def compose_buttons(self) -> Iterable[Widget]:
        return [self._more_button]

    def on_mount(self) -> None:
        self.run_exclusively(self._load_preview)

    def action_show_all_rows(self) -> None:
        self._more_button.display = False
        for row in self.rows.values():
            row.display = True

    def show_rows_named_in(self, text: object) -> None:
        """Show each hidden row whose label is in `text`, as in an error's remedy."""
        console_text = format_for_console(text)
        for row in self.rows.values():
            if row.label in console_text:
                row.display = True

    def show_error(self, error: TsnaError) -> None:
        self.show_rows_named_in(error)
        super().show_error(error)

    def handle_enter(self, is_last_field: bool) -> None:
        self.action_move(1)

    def on_select_changed(self) -> None:
        if self._preview and self._get_selected("sheet") != (self._preview.sheet or None):
            self.run_exclusively(self._load_preview)
        else:
            self._show_sample()
            self.handle_change()

    async def _load_preview(self) -> None:
        """Read the first rows of the selected sheet, and fill the drop-down lists."""
        sheet = self._get_selected("sheet")
        preview = await asyncio.to_thread(tsna_sdk.tables.preview, self.session.trial, self.path, sheet=sheet)
        self._preview = preview
        self._set_select_options("sheet", preview.sheets, preview.sheet)
        if len(preview.sheets) > 1:
            self.rows["sheet"].display = True
        for role in self._roles:
            self._set_select_options(role, preview.columns, preview.obvious.get(role))
        self._show_sample()
        self.handle_change()

    def _show_sample(self) -> None:
        """Show the table's first rows, with the selected columns first."""
        if not (preview := self._preview):
            return
        selected_columns = [self._get_selected(role) for role in self._roles]
        indexes = sorted(range(len(preview.columns)), key=lambda index: preview.columns[index] not in selected_columns)
        header, *rows = (
            [Text(printable(row[index])[:SAMPLE_CELL_WIDTH]) for index in indexes[:SAMPLE_COLUMN_COUNT]]
            for row in [preview.columns, *preview.rows[:SAMPLE_ROW_COUNT]]
        )
        self._sample.clear(columns=True)
        for column in zip(header, *rows, strict=True):
            self._sample.add_column(column[0], width=max(cell.cell_len for cell in column))
        self._sample.add_rows(rows)

    def _set_select_options(self, name: str, options: list[str], selected_option: str | None) -> None:
        select = self._selects[name]
        select.set_options((Text(printable(option)), option) for option in dict.fromkeys(options) if option)
        select.disabled = not any(options)
        if selected_option:
            select.value = selected_option

    def _get_selected(self, name: str) -> str | None:
        value = self._selects[name].value
        return value if isinstance(value, str) else None

    def _list_role_columns(self, role: str) -> list[str]:
        """List the column that is selected for `role`, with any columns that are joined to it."""
        column = self._get_selected(role)
        joined_row = self.rows.get(f"joined_{role}")
        joined_columns = parse_names([joined_row.value]) if joined_row else []
        if not column:
            if joined_columns:
                raise InvalidInput(
                    f"{_JOINED_LABELS[role]} needs a column to join. Choose one in {FIELD_LABELS[role]}."
                )
            return []
        return [*joined_columns, column] if role == "id" else [column, *joined_columns]

    def show_advice(self, text: object, is_problem: bool = False) -> None:
        """Show `text`, unless it arrives late and would replace the result of submitting the same values."""
        if self.list_values() != self._submitted_values:
            self._submitted_values = None
            self.show_rows_named_in(text)
            self.message.set_text(text, problem=is_problem)

    def get_import_values(self) -> dict[str, Any]:
        """Return the import options in the dialog's fields."""
        values = split_import_values({name: row.value for name, row in self.rows.items() if name not in self._selects})
        values["sheet"] = self._get_selected("sheet")
        return values | {role: self._list_role_columns(role) for role in self._roles}


class ImportForm(TableForm):
    """Imports outcomes. It shows a dry run after each edit."""

    def __init__(self, session: Session, path: Path) -> None:
        roles, rows = self.create_fields(session.design)
        rows["correct"] = Row(FIELD_LABELS["correct"], TextField(placeholder="why values changed"), is_optional=True)
        rows["skip_problems"] = Row(FIELD_LABELS["skip_problems"], create_yes_no_choice())
        super().__init__(session, path, "Import", roles, rows)
        self._edit_event = asyncio.Event()

    def create_fields(self, design: Design) -> tuple[list[str], dict[str, Row]]:
        """Return the roles that get a drop-down list, and the rows for this kind of table."""
        # Several outcomes are matched by name, so a text field replaces the drop-down list.
        roles = ["id"] if design.other_outcomes else ["id", "outcome"]
        rows = create_import_rows("outcome") if design.other_outcomes else {}
        if any(outcome.model.is_censorable for outcome in design.outcomes):
            rows |= create_import_rows("event")
        if has_due_days(design.outcomes):
            rows |= create_import_rows("date")
        rows |= create_import_rows("yes", "no")
        rows |= create_import_rows("member") if design.clustered else create_import_rows("average", "member")
        return roles, rows

    def get_import_action(self) -> Callable[..., ActionResult[Intake]]:
        return import_actions.import_outcomes

    def on_mount(self) -> None:
        self.run_worker(self._run_dry_runs())

    def handle_change(self) -> None:
        if self._preview:
            self._edit_event.set()

    async def _import_table(self, dry_run: bool, progress: Progress | None = None) -> ActionResult[Intake]:
        """Run the import with the dialog's values. A dry run uses the read connection."""
        action = partial(
            self.get_import_action(),
            path=self.path,
            import_values=self.get_import_values(),
            correct=self.rows["correct"].value,
            skip_problems=self.rows["skip_problems"].value,
            dry_run=dry_run,
            progress=progress,
        )
        return await (self.session.read(action) if dry_run else self.session.write(action))

    async def _run_dry_runs(self) -> None:
        """Show a dry run after each pause in editing."""
        while await self._edit_event.wait():
            await asyncio.sleep(DRY_RUN_DEBOUNCE_SECONDS)
            self._edit_event.clear()
            try:
                intake, summary = await self._import_table(dry_run=True)
            except TsnaError as error:
                self.show_advice(error, is_problem=True)
            else:
                self.show_advice(self._format_details(summary, intake), is_problem=bool(intake.problems))

    async def accept(self) -> None:
        self._submitted_values = self.list_values()
        intake, summary = await self._import_table(dry_run=False, progress=self.create_progress_callback())
        if not intake.written:
            raise InvalidInput(
                self._format_details(f"Nothing was written. Fix or skip the problems: {intake}.", intake)
            )
        self.dismiss(summary)

    def _format_details(self, summary: str, intake: Intake) -> str:
        """Format `summary` with the notes and problems. The note on columns is omitted if the fields show them."""
        design = self.session.design
        notes = intake.notes if design.other_outcomes or design.clustered else intake.other_notes
        problems = import_actions.format_problems(intake, MAX_LISTED_PROBLEMS)
        return Message(format_lines([summary, *notes]), "\n", problems)


def _choose_list_name(trial: Experiment, kind: str) -> str:
    """Return the first name for an allocation list that no earlier wave's list has."""
    names = (f"{trial.path.stem}-{kind}{f'-{number}' if number > 1 else ''}.csv" for number in itertools.count(1))
    return next(name for name in names if not os.path.lexists(resolve_path(trial, name)))


class RosterForm(TableForm):
    """Allocates a roster. It shows a dry run on request."""

    BINDINGS = [bind_key("f2", "preview")]

    def __init__(self, session: Session, path: Path) -> None:
        design = session.design
        roles = ["id", "stratum"] if design.strata else ["id"]
        count_placeholder = "automatic" if design.early_stop else "all that fit"
        list_name = "allocations" if design.blinded else "arms"
        rows = {
            "out": Row(FIELD_LABELS["out"], TextField(_choose_list_name(session.trial, list_name))),
            "overwrite": Row(FIELD_LABELS["overwrite"], create_yes_no_choice()),
            **(create_import_rows("extend_pilot") if design.adapts else {}),
            "keep": Row(FIELD_LABELS["keep"], TextField(placeholder="names, or all")),
            "count": Row(FIELD_LABELS["count"], TextField(placeholder=count_placeholder)),
        }
        if len(design.baselines) == 1:
            roles.append("baseline")
        elif design.baselines:
            rows |= create_import_rows("baseline")
        if design.clustered:
            rows |= create_import_rows("member")
        if not session.site:
            rows |= {
                name: Row(FIELD_LABELS[name], TextField(placeholder=placeholder), is_optional=True)
                for name, placeholder in _RECORDING_FIELDS.items()
            }
        super().__init__(session, path, "Allocate", roles, rows)
        self._is_first_roster = False

    async def _load_preview(self) -> None:
        status = await self.session.read_status()
        self._is_first_roster = status.adapts and not (status.allocated or status.site)
        await super()._load_preview()

    def compose_buttons(self) -> Iterable[Widget]:
        return [*super().compose_buttons(), create_button("Preview (F2)", "screen.preview")]

    def handle_change(self) -> None:
        if not self._preview:
            return
        advice = (
            "This allocates a random part of the roster, as large as the stage allows, and cannot be undone. "
            "Those who must wait get their arms when you allocate the same roster again."
        )
        if not self.session.design.adapts or self.rows["extend_pilot"].value:
            advice = "This allocates the roster in random order, up to the sample size, and cannot be undone."
        elif self._is_first_roster:
            advice = Message(describe_pilot_limit(self.session.design.pilot_size), " The draw cannot be undone.")
        if any(self._get_recording_values().values()):
            advice = "This records the arms that the subjects already have, draws none, and cannot be undone."
        elif self.session.design.early_stop and not self.session.site:
            advice += " After any pilot, a wave is a quarter of the budget unless you give a wave size."
        elif self.session.design.looks:
            advice += " Give a wave size, since interim analyses happen only between waves."
        self.show_advice(Message(warning, " ", advice) if (warning := self.session.restore_warning) else advice)

    def _get_recording_values(self) -> dict[str, Any]:
        return {name: self.rows[name].value or None for name in _RECORDING_FIELDS if name in self.rows}

    async def _import_table(self, dry_run: bool, progress: Progress | None = None) -> str:
        """Allocate the roster with the dialog's values, and return the summary. A dry run uses the read connection."""
        self._submitted_values = self.list_values()
        output_text, count_text = self.rows["out"].value, self.rows["count"].value
        action = partial(
            import_actions.import_roster,
            path=self.path,
            import_values=self.get_import_values(),
            count=parsing.parse_count(count_text, FIELD_LABELS["count"]) if count_text else None,
            output_path=resolve_path(self.session.trial, output_text) if output_text else None,
            keep=parse_names([self.rows["keep"].value]),
            overwrite=self.rows["overwrite"].value,
            **self._get_recording_values(),
            dry_run=dry_run,
            progress=progress,
        )
        result = await (self.session.read(action) if dry_run else self.session.write(action))
        return result.message

    def action_preview(self) -> None:
        async def show_dry_run() -> None:
            summary = await self._import_table(dry_run=True)
            if self.list_values() == self._submitted_values:
                self.message.set_text(summary)

        self.run_exclusively(show_dry_run)

    async def accept(self) -> None:
        self.dismiss(await self._import_table(dry_run=False, progress=self.create_progress_callback()))
