"""The Subjects tab, which pages through the subjects and shows the selected one's history."""

from contextlib import suppress
from itertools import islice
from typing import Any

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container, Horizontal

from tsna_sdk import Event, Observation, Status, Subject, TsnaError
from tsna_sdk.model.formatting import format_exact, format_list
from tsna_tui.console.dialogs.outcomes import OUTCOME_DIALOGS
from tsna_tui.console.dialogs.trial import create_note_dialog
from tsna_tui.console.session import Session
from tsna_tui.console.tabs.pane import Pane
from tsna_tui.console.widgets.controls import ChartPanel, Choice, PlainText, TextField, format_arm_or_kit
from tsna_tui.console.widgets.keys import bind_key
from tsna_tui.console.widgets.row_table import RowTable
from tsna_tui.messages import format_event, format_event_time

PAGE_SIZE = 100
MAX_BASELINE_COLUMNS = 8
MAX_CELL_WIDTH = 22


class SubjectsPane(Pane):
    BINDINGS = [
        bind_key("f", "filter"),
        bind_key("c", "change('correct')", "Correct"),
        bind_key("m", "change('mark_missing')", "Missing"),
        bind_key("e", "change('amend')", "Amend"),
        bind_key("v", "change('void')", "Void"),
        bind_key("w", "change('withdraw')", "Withdraw"),
        bind_key("p", "change('mark_pending')"),
        bind_key("n", "change('note')"),
        # The screen's bindings, repeated without descriptions to hide them from the full footer.
        bind_key("a", "screen.show('allocate')"),
        bind_key("r", "screen.show('record')"),
        bind_key("u", "screen.execute('undo')"),
        bind_key("right_square_bracket", "move_page(1)"),
        bind_key("left_square_bracket", "move_page(-1)"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.table = RowTable()
        self._search = TextField(placeholder="/ searches by id, f filters", on_enter=self.handle_back, id="search")
        self._search.on_change = self._reset_paging
        self._filter = Choice(
            {"all": None} | {state: state for state in ("pending", "observed", "missing", "withdrawn", "void")},
            self._reset_paging,
        )
        self._page_label = PlainText(id="page")
        self._page_starts = [0]
        self._rows: list[Subject] = []
        self._has_next_page = False
        self._loaded_query: dict[str, Any] = {}
        self._history: list[Event] = []
        self._observations: list[Observation] = []

    def compose(self) -> ComposeResult:
        yield Horizontal(self._search, self._filter, self._page_label, id="filters")
        yield Container(self.table, ChartPanel("History", self._draw_history, id="history", classes="panel"), id="rows")

    def on_mount(self) -> None:
        self.table.add_columns("#", "Subject", "Arm", "Stage", "State", "Outcome")
        if self.design.strata:
            self.table.add_column("Stratum")
        names = self.design.baselines
        self.table.add_columns(
            *(map(Text, names[:MAX_BASELINE_COLUMNS]) if len(names) > 1 else ["Baseline" for _ in names])
        )

    def get_initial_focus(self) -> RowTable:
        return self.table

    def handle_back(self) -> bool:
        """Focus the table, and return whether the search field had the focus."""
        is_searching = self._search.has_focus or self.screen.focused is self._search
        self.screen.set_focus(self.table)
        return is_searching

    @property
    def selected(self) -> Subject | None:
        return self._rows[self.table.cursor_row] if self.table.cursor_row < len(self._rows) else None

    def get_selected_id(self) -> str:
        return self.selected.subject if self.selected else ""

    def on_data_table_row_highlighted(self) -> None:
        self.reload()

    def _reset_paging(self) -> None:
        self._page_starts = [0]
        self.reload()

    def action_filter(self) -> None:
        self._filter.action_step(1)

    def action_move_page(self, step: int) -> None:
        if step > 0 and self._has_next_page:
            self._page_starts.append(self._rows[-1].position)
            self._has_next_page = False
        elif step < 0 and len(self._page_starts) > 1:
            self._page_starts.pop()
        self.reload()

    def _get_query(self) -> dict[str, Any]:
        return {"state": self._filter.value, "search": self._search.value.strip(), "after": self._page_starts[-1]}

    async def _load_rows(self) -> None:
        """Load the current page, unless the query changes in the meantime."""
        query = self._get_query()
        rows = await self.session.read(lambda trial: list(islice(trial.subjects(**query), PAGE_SIZE + 1)))
        if query != self._get_query():
            return
        self._has_next_page, self._loaded_query = len(rows) > PAGE_SIZE, query
        if rows[:PAGE_SIZE] != self._rows:
            self._set_rows(rows[:PAGE_SIZE])
        previous_hint = "   [ previous" if len(self._page_starts) > 1 else ""
        next_hint = "   ] next" if self._has_next_page else ""
        self._page_label.set_text(
            f"Page {len(self._page_starts)}{previous_hint}{next_hint}" if rows else "No subjects match"
        )

    async def load(self, status: Status) -> None:
        """Load the current page, and the selected subject's history and values."""
        await self._load_rows()
        selected_subject = self.selected
        self._history = (
            await self.session.read(lambda trial: trial.history(selected_subject.subject)) if selected_subject else []
        )
        has_several_values = self.design.clustered or self.design.other_outcomes
        self._observations = (
            await self.session.read(lambda trial: trial.observations(selected_subject.subject))
            if selected_subject and has_several_values
            else []
        )
        self.query(ChartPanel).refresh()

    def _set_rows(self, rows: list[Subject]) -> None:
        """Show `rows`. The cursor follows its subject, so that another process cannot change the selection."""
        selected_subject, self._rows = self.selected, rows
        self.table.clear()
        self.table.add_rows(map(self._format_cells, rows))
        indexes_by_position = {row.position: index for index, row in enumerate(rows)}
        self.table.move_cursor(row=indexes_by_position.get(selected_subject.position, 0) if selected_subject else 0)

    def _format_cells(self, row: Subject) -> list[Text]:
        """Format the table's cells for the subject `row`."""
        cells = [
            Text(f"{row.position:,}", "dim", justify="right"),
            Text(row.subject),
            format_arm_or_kit(self.design.arms, row, MAX_CELL_WIDTH),
        ]
        cells += [Text(self.design.format_stage(row.stage)), Text(row.state)]
        cells += [Text(format_exact(row.outcome), justify="right")]
        cells += [Text(row.stratum or "")] if self.design.strata else []
        for name in self.design.baselines[:MAX_BASELINE_COLUMNS]:
            value = row.baseline.get(name) if isinstance(row.baseline, dict) else row.baseline
            cells.append(Text(format_exact(value), justify="right"))
        for cell in cells:
            cell.truncate(MAX_CELL_WIDTH, overflow="ellipsis")
            cell.stylize("dim" if row.state in ("withdrawn", "void") else "")
        return cells

    def _draw_history(self, width: int, height: int) -> Text:
        """Draw the selected subject's values and events, newest first."""
        lines = (
            Text.assemble((format_event_time(event), "dim"), "  ", format_event(event))
            for event in reversed(self._history)
        )
        values = [
            f"{observation.member or observation.outcome} {format_exact(observation.value) or observation.state}"
            for observation in self._observations
            if not observation.member or observation.outcome == self.design.primary.name
        ]
        summary = [Text(format_list(values, 40), "bold")] if values else []
        return Text("\n").join([*summary, *islice(lines, height)]) or Text(
            "Select a subject to see its history.", "dim"
        )

    async def _read_selected_subject(self) -> Subject | None:
        """Return the selected subject, once any search and any queued entries that precede the key have finished."""
        shown_subject = self.selected if self._loaded_query == self._get_query() else None
        await self.session.wait_for_writes()
        with suppress(TsnaError):
            await self._load_rows()
        if self._loaded_query != self._get_query() or not (subject := self.selected):
            return None
        # A write can remove the row from the filter, and the cursor is then on a subject that the user did not select.
        return subject if not shown_subject or shown_subject.position == subject.position else None

    async def action_change(self, action_name: str) -> None:
        """Start the action `action_name` on the selected subject."""
        screen: Any = self.screen
        if not (subject := await self._read_selected_subject()):
            screen.show_notice("No subject is selected.", problem=True)
        elif action_name == "note":
            await screen.open_dialog(create_note_dialog(self.session, subject.subject))
        elif action_name not in OUTCOME_DIALOGS:
            await screen.action_execute(action_name)
        elif (
            action_name == "correct"
            and subject.outcome is None
            and not (self.design.clustered or self.design.other_outcomes)
        ):
            screen.show_notice(f"{subject.subject} has no outcome to correct. Press r to record one.", problem=True)
        else:
            await screen.open_dialog(OUTCOME_DIALOGS[action_name](self.session, subject))
