"""The lists of due visits and of adverse events, and the dialogs that they open."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen, Screen

from tsna_sdk import AdverseEvent, DueVisit, Experiment, InvalidInput, Status, TsnaError, printable
from tsna_sdk.model.formatting import format_list, format_observation_label
from tsna_tui.actions import ActionResult
from tsna_tui.actions import follow_up as actions
from tsna_tui.console.dialogs.factories import create_action_dialog, create_reason_row, create_save_dialog
from tsna_tui.console.dialogs.forms import ActionDialog, ConfirmDialog, Row
from tsna_tui.console.session import Session
from tsna_tui.console.widgets.controls import Choice, PlainText, TextField
from tsna_tui.console.widgets.keys import bind_key
from tsna_tui.console.widgets.row_table import RowTable
from tsna_tui.console.widgets.text_layout import format_key_hints

PAGE_SIZE = 100
MAX_CELL_LENGTH = 30
_PERIOD_LABELS_BY_DAYS = {7: "this week", 30: "within 30 days", 90: "within 90 days", 365: "within a year"}
_SERIOUS_HINTS = {
    None: "Press → to choose",
    False: "It is counted in the table of harms",
    True: "Such as death, admission or disability",
}


def _create_field_rows(record: AdverseEvent | None) -> dict[str, Row]:
    """Create the rows of an adverse event. For a new one, whether it is serious has no default."""
    options: dict[str, bool | None] = {"no": False, "yes": True}
    serious = Choice(options, value=record.serious) if record else Choice({"not chosen": None} | options)
    onset = str(record.date or "") if record else ""
    return {
        "term": Row("Term", TextField(record.term if record else "", "as in dizziness")),
        "serious": Row("Serious", serious, _SERIOUS_HINTS),
        "date": Row("Onset", TextField(onset, "YYYY-MM-DD, if known"), is_optional=True),
        "description": Row("Description", TextField((record and record.description) or "", "optional")),
    }


def create_adverse_event_dialog(session: Session, selected_id: str) -> ActionDialog:
    def record_adverse_event(trial: Experiment, **values: Any) -> ActionResult[AdverseEvent]:
        if values["serious"] is None:
            raise InvalidInput("Choose whether it is serious.")
        return actions.record_adverse_event(trial, **values)

    rows = {"subject": Row("Subject", TextField(selected_id, "its id"))}
    if session.design.clustered:
        rows["member"] = Row("Member", TextField(placeholder="its id"), is_optional=True)
    intro = "The report counts events by term, so use the same words for the same event, and name nobody in them."
    rows |= _create_field_rows(None)
    return create_action_dialog(session, "Record an adverse event", intro, rows, record_adverse_event)


class _PagedList[T](ModalScreen[str | None]):
    """Shows a page of items, with keys that act on the selected one."""

    DEFAULT_CLASSES = "paged-list"
    BINDINGS = [
        bind_key("escape,q", "dismiss"),
        bind_key("right_square_bracket", "move_page(1)"),
        bind_key("left_square_bracket", "move_page(-1)"),
        bind_key("e", "export"),
    ]

    def __init__(
        self, session: Session, title: str, headings: Sequence[str], keys: Sequence[tuple[str, str, str]]
    ) -> None:
        super().__init__()
        self.session, self.heading, self._headings = session, title, headings
        self._keys = [*keys, ("e", "Export", "screen.export")]
        self.items: list[T] = []
        self.page_index, self._has_next_page = 0, False
        self.table, self.message = RowTable(), PlainText(id="message")
        self._details = PlainText(id="details")

    def read_items(self, trial: Experiment, offset: int, limit: int) -> list[T]:
        raise NotImplementedError

    def format_cells(self, item: T) -> Iterable[str]:
        raise NotImplementedError

    def describe_item(self, item: T) -> str:
        return str(item)

    def compose(self) -> ComposeResult:
        hints = PlainText()
        hints.set_text(format_key_hints(*self._keys))
        yield Vertical(self.table, self._details, self.message, hints, id="dialog")

    async def on_mount(self) -> None:
        self.table.add_columns(*self._headings)
        await self.load_page()

    async def load_page(self) -> None:
        try:
            items = await self.session.read(
                partial(self.read_items, offset=self.page_index * PAGE_SIZE, limit=PAGE_SIZE + 1)
            )
        except TsnaError as error:
            return self.message.set_text(error, problem=True)
        self.items, self._has_next_page = items[:PAGE_SIZE], len(items) > PAGE_SIZE
        self.table.clear().add_rows([map(_create_cell, self.format_cells(item)) for item in self.items])
        dialog = self.query_one("#dialog")
        dialog.border_title = Content(self.heading)
        page_hint = f"Page {self.page_index + 1}: [ and ] turn it. " if self.page_index or self._has_next_page else ""
        dialog.border_subtitle = Content(f"{page_hint}Esc closes")
        self.on_data_table_row_highlighted()

    @property
    def selected_item(self) -> T | None:
        return self.items[self.table.cursor_row] if self.items else None

    def on_data_table_row_highlighted(self) -> None:
        item = self.selected_item
        self._details.set_text(Text("None." if item is None else printable(self.describe_item(item))))

    async def action_move_page(self, step: int) -> None:
        if self._has_next_page if step > 0 else self.page_index:
            self.page_index += step
            await self.load_page()

    async def open_dialog(self, dialog: Screen[str | None]) -> None:
        """Open `dialog`, and afterward show its message and the changed list."""

        async def show_result(message: str | None) -> None:
            if message:
                await self.load_page()
                self.message.set_text(message)

        await self.app.push_screen(dialog, show_result)


def _create_cell(text: str) -> Text:
    cell = Text(printable(text))
    cell.truncate(MAX_CELL_LENGTH, overflow="ellipsis")
    return cell


class DueVisitList(_PagedList[DueVisit]):
    BINDINGS = [bind_key("s", "select_next_site"), bind_key("w", "select_next_period")]

    def __init__(self, session: Session, status: Status) -> None:
        self._sites: list[str | None] = [None, *(["home", *status.sites] if status.sites else [])]
        headings = [*(["Site"] if status.sites else []), "Subject", "Outcomes", "When"]
        keys = [("s", "Next site", "screen.select_next_site")] if status.sites else []
        keys.append(("w", "Next period", "screen.select_next_period"))
        self._period_days = list(_PERIOD_LABELS_BY_DAYS)
        super().__init__(session, self._format_heading(), headings, keys)

    def _format_heading(self) -> str:
        site_text = f": {self._sites[0]}" if self._sites[0] else ""
        return f"Overdue, or due {_PERIOD_LABELS_BY_DAYS[self._period_days[0]]}{site_text}"

    def read_items(self, trial: Experiment, offset: int, limit: int) -> list[DueVisit]:
        return trial.list_due_outcomes(
            within_days=self._period_days[0], site=self._sites[0], offset=offset, limit=limit
        )

    def format_cells(self, item: DueVisit) -> Iterable[str]:
        cells = [item.subject, ", ".join(item.outcomes), item.timing]
        return [item.site or "home", *cells] if len(self._sites) > 1 else cells

    def describe_item(self, item: DueVisit) -> str:
        return f"{item}. Members: {format_list(item.members)}" if item.members else str(item)

    async def action_select_next_site(self) -> None:
        self._sites = [*self._sites[1:], self._sites[0]]
        await self._load_first_page()

    async def action_select_next_period(self) -> None:
        self._period_days = [*self._period_days[1:], self._period_days[0]]
        await self._load_first_page()

    async def _load_first_page(self) -> None:
        self.heading, self.page_index = self._format_heading(), 0
        await self.load_page()

    async def action_export(self) -> None:
        site = self._sites[0]
        intro = f"The whole list for {site or 'the field team'}, as .csv, .xlsx or .dta. It shows no arm."
        action = partial(actions.export_due_outcomes, site=site, within_days=self._period_days[0])
        suffix = f"-due-{site}.xlsx" if site else "-due.xlsx"
        await self.open_dialog(create_save_dialog(self.session, "Export the list", intro, suffix, action))


class AdverseEventList(_PagedList[AdverseEvent]):
    BINDINGS = [
        bind_key("n", "record"),
        bind_key("a", "acknowledge"),
        bind_key("c", "correct"),
        bind_key("x", "retract"),
    ]

    def __init__(self, session: Session, selected_id: str) -> None:
        keys = [
            ("n", "New", "screen.record"),
            ("a", "Acknowledge", "screen.acknowledge"),
            ("c", "Correct", "screen.correct"),
            ("x", "Retract", "screen.retract"),
        ]
        super().__init__(session, "Adverse events", ["Subject", "Term", "Serious", "Onset", "Site"], keys)
        self._selected_id = selected_id

    def read_items(self, trial: Experiment, offset: int, limit: int) -> list[AdverseEvent]:
        """List the events that await acknowledgment first, and otherwise the latest."""
        records = trial.list_adverse_events()
        records.sort(key=lambda record: (record.needs_acknowledgment, record.recorded_at), reverse=True)
        return records[offset : offset + limit]

    def format_cells(self, item: AdverseEvent) -> Iterable[str]:
        serious_text = "YES, to acknowledge" if item.needs_acknowledgment else "yes" if item.serious else "no"
        label = format_observation_label(item.subject, item.member)
        return label, item.term, serious_text, str(item.date or ""), item.site or "home"

    def describe_item(self, item: AdverseEvent) -> str:
        return f"{item}. {item.description or ''}"

    async def action_record(self) -> None:
        await self.open_dialog(create_adverse_event_dialog(self.session, self._selected_id))

    async def action_acknowledge(self) -> None:
        if record := self.selected_item:
            action = partial(actions.acknowledge_adverse_event, subject=record.subject, number=record.number)
            await self.open_dialog(
                create_action_dialog(self.session, "Acknowledge", self.describe_item(record), {}, action)
            )

    async def action_correct(self) -> None:
        if record := self.selected_item:
            action = partial(actions.correct_adverse_event, subject=record.subject, number=record.number)
            rows = _create_field_rows(record) | create_reason_row("admitted overnight")
            await self.open_dialog(create_action_dialog(self.session, "Correct", str(record), rows, action))

    async def action_retract(self) -> None:
        if record := self.selected_item:
            action = partial(actions.retract_adverse_event, subject=record.subject, number=record.number)
            intro = f"{record}. Retract it only if it was entered in error. It stays in the log."
            rows = create_reason_row("the wrong subject")
            await self.open_dialog(create_action_dialog(self.session, "Retract", intro, rows, action, ConfirmDialog))

    async def action_export(self) -> None:
        intro, action = "All adverse events, as .csv, .xlsx or .dta.", actions.export_adverse_events
        await self.open_dialog(
            create_save_dialog(self.session, "Export the list", intro, "-adverse-events.csv", action)
        )
