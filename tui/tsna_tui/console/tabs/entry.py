"""The base of the entry tabs. A form takes an entry's fields in turn, and a queue saves the entries in order."""

from collections import deque
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult

from tsna_sdk import (
    AwaitingPilot,
    DuplicateSubject,
    Experiment,
    FileError,
    InvalidInput,
    Status,
    SubjectOut,
    TsnaError,
    UnknownSubject,
    printable,
)
from tsna_sdk.experiment.held_entries import Entry, EntryKind, HeldEntry, HoldCause
from tsna_sdk.model.formatting import format_list
from tsna_tui.console.remedies import format_for_console
from tsna_tui.console.session import Session
from tsna_tui.console.tabs.pane import Pane
from tsna_tui.console.widgets.controls import ChartPanel, PlainText
from tsna_tui.console.widgets.entry_form import EntryForm, EntryLine, FieldState, FormField
from tsna_tui.console.widgets.keys import bind_key
from tsna_tui.console.widgets.text_layout import format_key_hints, join_lines

_AMENDMENT_EVENT_TYPES = (
    "subject_voided",
    "subject_amended",
    "subject_withdrawn",
    "outcome_reopened",
    "outcome_corrected",
    "outcome_missing",
)
_CELL_PREFIX = "\tcell "
"""Starts the names of the values in a pasted row that does not fit the form. No variable's name has a tab."""
MAX_SHOWN_TEXT_LENGTH = 40
PILOT_WAITING_KEYS = "Press Esc, then r to record, c to close the pilot, or x to extend it."
TWO_IDS_WARNING = "This was pasted as one column, so these may be two ids."


class RejectedEntryError(TsnaError):
    """An entry is held for `cause`. `field_index` is the form's field that is most likely wrong."""

    def __init__(
        self, message: object, field_index: int = 0, cause: HoldCause = "error", is_typing_error: bool = False
    ) -> None:
        super().__init__(message)
        self.field_index, self.cause, self.is_typing_error = field_index, cause, is_typing_error


def _is_amended(trial: Experiment, name: str) -> bool:
    """Return whether the subject's last event amends it, so that its entry as shown is out of date."""
    try:
        return trial.history(name)[-1].type in _AMENDMENT_EVENT_TYPES
    except UnknownSubject:
        return True


def _is_malformed(entry: Entry) -> bool:
    return any(name.startswith(_CELL_PREFIX) for name in entry.values)


class EntryPane(Pane):
    """A tab for fast entry. It never blocks or opens a dialog, so keys always reach the input in order."""

    KIND: ClassVar[EntryKind]
    BINDINGS = [
        bind_key("ctrl+y", "retry"),
        bind_key("ctrl+r", "retype"),
        bind_key("ctrl+n", "discard"),
        bind_key("tab", "tab"),
        bind_key("shift+tab", "move(-1)"),
        bind_key("down", "arrow(1)"),
        bind_key("up", "arrow(-1)"),
        bind_key("ctrl+s", "skip_remaining_fields"),
        bind_key("f1", "screen.help", "Help"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.line = EntryLine(self.submit_field, self.paste)
        self.form = EntryForm(self.line, self.get_field_state)
        self.saved_entries: deque[tuple[str, Text]] = deque(maxlen=40)
        """The latest entries, each with its subject."""
        self.edited_ids: set[str] = set()
        """The held entries that are in the form. They stay held until what is typed there replaces them."""
        self._queued_ids: set[str] = set()
        """The held entries that a queued job will save or discard."""
        self._is_pasted_column = False
        self._held_panel = PlainText(id="unsaved")

    # What a subclass provides

    def compose_panels(self) -> ComposeResult:
        raise NotImplementedError

    def list_fields(self) -> list[FormField]:
        raise NotImplementedError

    def build_entry(self, texts: Sequence[str]) -> Entry:
        """Build an entry from the text of each field."""
        raise NotImplementedError

    def list_field_texts(self, entry: Entry) -> list[str]:
        """Return the text of each field in `entry`. This is the inverse of `build_entry`."""
        raise NotImplementedError

    def handle_confirmed_field(self, index: int) -> None:
        """Queue whatever the text of the field `index` completes."""
        raise NotImplementedError

    async def save(self, entry: Entry) -> None:
        """Write `entry` to the trial, or raise `TsnaError`."""
        raise NotImplementedError

    def list_entry_fields(self) -> Sequence[FormField]:
        """Return the fields that `list_field_texts` gives the texts of."""
        return self.form.fields

    def get_field_state(self, index: int) -> FieldState:
        return FieldState()

    def clear_subjects(self, amended_ids: set[str]) -> None:
        """Stop showing these subjects as they were entered."""

    def get_remaining_values(self, held: HeldEntry, entry: Entry) -> dict[str, str]:
        """Return the values of `held` that stay held when `entry` replaces it."""
        return {}

    # The tab

    def compose(self) -> ComposeResult:
        yield self.form
        yield self._held_panel
        yield from self.compose_panels()

    def on_mount(self) -> None:
        self.reset_form()

    def get_initial_focus(self) -> EntryLine:
        return self.line

    def show(self, status: Status) -> None:
        super().show(status)
        if not self.form.index and not self.line.value and self.form.fields != self.list_fields():
            self.reset_form()
        self.show_held_entries()

    async def load_summary(self) -> None:
        """Remove the amended subjects from the saved entries."""
        checked_entries = list(self.saved_entries)
        subject_ids = {name for name, _ in checked_entries}
        amended_ids = await self.session.read(lambda trial: {name for name in subject_ids if _is_amended(trial, name)})
        # An entry that was saved during the read can be newer than its subject's amendment.
        amended_ids -= {name for name, text in self.saved_entries if (name, text) not in checked_entries}
        if amended_ids:
            self.saved_entries = deque(
                (saved_entry for saved_entry in self.saved_entries if saved_entry[0] not in amended_ids),
                self.saved_entries.maxlen,
            )
            self.clear_subjects(amended_ids)
            self.query(ChartPanel).refresh()

    def draw_saved_entries(self, width: int, height: int) -> Text:
        return join_lines([text for _, text in self.saved_entries][:height]) or Text("Nothing yet.", "dim")

    # The form

    def reset_form(self, texts: Sequence[str] = (), index: int = 0) -> None:
        self._is_pasted_column, self.edited_ids = False, set()
        self.form.reset(self.list_fields(), texts, index)
        self.handle_move()

    def handle_move(self) -> None:
        """Respond to a change of the current field."""
        self.show_held_entries()

    def submit_field(self) -> None:
        """Confirm the typed field. Unlike a pasted one, a subclass can complete or reject it first."""
        self.advance()

    def advance(self) -> None:
        """Confirm the current field, and move to the next one or to a new entry."""
        index, text = self.form.index, self.line.value.strip()
        if not text and not index:
            self.line.value = ""
            return
        self.form.texts[index] = text
        self.handle_confirmed_field(index)
        if index + 1 == len(self.form.fields):
            self.reset_form()
        else:
            self.form.move_to(index + 1)
            self.handle_move()

    def action_tab(self) -> None:
        if self.form.index or self.line.value:
            self.submit_field()

    def action_move(self, step: int) -> None:
        """Move to the next or the previous field, and confirm any text in the current one."""
        index = self.form.index
        if step > 0:
            self.action_tab()
        elif index:
            self.form.texts[index] = self.line.value.strip()
            self.handle_leaving_field(index)
            self.form.move_to(index - 1)
            self.handle_move()

    def handle_leaving_field(self, index: int) -> None:
        """Respond to a move back from the field `index`."""

    def action_arrow(self, step: int) -> None:
        self.action_move(step)

    def action_skip_remaining_fields(self) -> None:
        """Confirm the typed field, and leave the later ones as they are."""
        index = self.form.index
        self.action_tab()
        while self.form.index > index:
            self.advance()

    def handle_back(self) -> bool:
        has_input = bool(self.form.index or self.line.value)
        self.reset_form()
        return has_input

    def paste(self, lines: list[str]) -> None:
        """Enter the pasted `lines`. The last one stays in the input, since no line break follows it."""
        is_multiline = sum(bool(line.strip()) for line in lines) > 1
        for number, line in enumerate(lines, 1):
            self._is_pasted_column |= is_multiline and bool(line.strip()) and "\t" not in line
            self._enter_line(line, is_complete=number < len(lines))

    def _enter_line(self, text: str, *, is_complete: bool) -> None:
        """Enter a pasted line. A line with tabs is a spreadsheet row, and is one entry even if cells are empty."""
        cells = [printable(cell) for cell in text.split("\t")]
        if len(cells) > 1:
            cells[0] = ("" if self.form.index else self.line.value) + cells[0]
            self.reset_form()
            if is_complete or len(cells) > len(self.form.fields) or not cells[0].strip():
                self._enqueue_row([cell.strip() for cell in cells])
                return
            for cell in cells[:-1]:
                self.line.value = cell
                self.advance()
        if cells[-1]:
            self.line.replace(cells[-1], *self.line.selection)
        if is_complete:
            self.advance()

    def _enqueue_row(self, cells: list[str]) -> None:
        if len(cells) == len(self.form.fields):
            entry = self.build_entry(cells)
        else:
            values = {f"{_CELL_PREFIX}{number}": cell for number, cell in enumerate(cells[1:], 2)}
            entry = Entry(kind=self.KIND, subject=cells[0], values=values)
        if any(cells):
            self.enqueue_entry(entry.model_copy(update={"pasted_as": "row"}))

    # The queue

    def enqueue(self, job: Callable[[], Awaitable[None]]) -> None:
        """Queue `job`, and redraw the tab after it."""

        async def run_and_redraw() -> None:
            await job()
            self.show_held_entries()
            self.form.refresh()

        self.session.job_queue.put_nowait(run_and_redraw)

    def enqueue_entry(self, entry: Entry) -> None:
        """Queue `entry`, which replaces any held entries that the form was editing."""
        if self._is_pasted_column:
            entry = entry.model_copy(update={"pasted_as": "column"})
        self._queued_ids |= self.edited_ids
        self.enqueue(partial(self.save_or_hold, entry, set(self.edited_ids)))

    async def save_or_hold(self, entry: Entry, replaced_ids: Collection[str]) -> None:
        """Save `entry` or else hold it. Then release the held entries that it replaces: by id, or by subject."""
        held_entries = self.session.held_entries
        replaced_entries = [
            held
            for held in held_entries.select(self.KIND)
            if held.id in replaced_ids or (held.entry.subject, held.entry.member) == (entry.subject, entry.member)
        ]
        try:
            if _is_malformed(entry):
                raise TsnaError(f"This row has {len(entry.values) + 1} cells. Paste {len(self.form.fields)} to a row.")
            await self.save(entry)
        except TsnaError as error:
            await held_entries.put(self._build_held_entry(entry, error), not isinstance(error, FileError))
            if getattr(error, "cause", None) != "review":
                self.app.bell()
        for held in replaced_entries:
            remaining_values = {} if _is_malformed(held.entry) else self.get_remaining_values(held, entry)
            if not remaining_values:
                await held_entries.remove(held)
            elif remaining_values != held.entry.values:
                remaining_entry = held.entry.model_copy(update={"values": remaining_values})
                await held_entries.put(held.model_copy(update={"entry": remaining_entry}))
        self._queued_ids.difference_update(replaced_ids)

    def _build_held_entry(self, entry: Entry, error: TsnaError) -> HeldEntry:
        """Record why `entry` is held, and which field to retype."""
        if not isinstance(error, RejectedEntryError):
            is_id_error = isinstance(error, UnknownSubject | SubjectOut | DuplicateSubject)
            filled_indexes = [index for index, text in enumerate(self._list_texts(entry)) if text]
            error = RejectedEntryError(
                f"The pilot is waiting for its outcomes. {PILOT_WAITING_KEYS}"
                if isinstance(error, AwaitingPilot)
                else error,
                0 if is_id_error else max(filled_indexes, default=0),
                is_typing_error=isinstance(error, UnknownSubject | InvalidInput),
            )
        return HeldEntry(
            entry=entry,
            cause=error.cause,
            message=format_for_console(error),
            field_index=error.field_index,
            is_typing_error=error.is_typing_error and entry.pasted_as != "row",
        )

    # Held entries

    def list_held_entries(self) -> list[HeldEntry]:
        """List the held entries that await the user, oldest first."""
        return self.session.held_entries.select(self.KIND, self.edited_ids | self._queued_ids)

    def _list_texts(self, entry: Entry) -> list[str]:
        return [entry.subject, *entry.values.values()] if _is_malformed(entry) else self.list_field_texts(entry)

    def describe_entry(self, entry: Entry) -> str:
        """Describe `entry` in a line. Its values have labels, unless the form has only one value."""
        fields = self.list_entry_fields()
        subject, *texts = (printable(text[:MAX_SHOWN_TEXT_LENGTH]) for text in self._list_texts(entry))
        if _is_malformed(entry) or (self.KIND == "record" and len(fields) == 2):
            return "  ".join([subject, *texts])
        labeled_texts = (f"{field.label} {text}" for field, text in zip(fields[1:], texts, strict=False) if text)
        return "  ".join(filter(None, (subject, ", ".join(labeled_texts))))

    def format_held_entries(self, held_entries: list[HeldEntry]) -> tuple[str, Text]:
        """Return a title, and the latest of `held_entries` with its message, followed by a list of the others."""
        *earlier_entries, latest = held_entries
        text = Text.assemble((self.describe_entry(latest.entry), "bold"), "  ·  ", latest.message, "\n")
        if earlier_entries:
            descriptions = (self.describe_entry(held.entry) for held in reversed(earlier_entries))
            text.append(f"Also: {format_list(descriptions, 4)}\n")
        text += format_key_hints(
            ("ctrl+y", "Yes, save it" if latest.cause == "warning" else "Try again", "screen.run_in_tab('retry')"),
            ("ctrl+r", "Retype it", "screen.run_in_tab('retype')"),
            ("ctrl+n", "Discard it", "screen.run_in_tab('discard')"),
        )
        return f"NOT SAVED ({len(held_entries)} entries; this is the latest)" if earlier_entries else "NOT SAVED", text

    def show_held_entries(self) -> None:
        held_entries = self.list_held_entries()
        self._held_panel.display = bool(held_entries)
        self.set_class(bool(held_entries), "-holding")
        if held_entries:
            self._held_panel.border_title, text = self.format_held_entries(held_entries)
            self._held_panel.set_text(text)
            self._held_panel.set_class(held_entries[-1].cause == "review", "-review")

    def action_retry(self) -> None:
        """Queue the latest held entry again, as confirmed if it was held for a warning or a review."""
        for held in self.list_held_entries()[-1:]:
            is_confirmed = held.entry.is_confirmed or held.cause in ("warning", "review")
            self._queued_ids.add(held.id)
            self.enqueue(
                partial(self.save_or_hold, held.entry.model_copy(update={"is_confirmed": is_confirmed}), {held.id})
            )
        self.show_held_entries()

    def action_retype(self) -> None:
        """Put the latest held entry in the form, at the field that is most likely wrong."""
        if not (held_entries := self.list_held_entries()):
            return
        latest = held_entries[-1]
        # A mistyped id holds each of the subject's values by itself, and is retyped once for all of them.
        related_entries = [
            held
            for held in held_entries
            if (held.entry.subject, held.entry.member) == (latest.entry.subject, latest.entry.member)
            and held.field_index == latest.field_index
        ]
        values = {name: text for held in related_entries for name, text in held.entry.values.items()}
        texts = self._list_texts(latest.entry.model_copy(update={"values": values}))
        self.reset_form(texts, min(self.choose_retyped_field(latest), len(self.list_fields()) - 1))
        self.edited_ids = {held.id for held in related_entries}
        self.line.action_end()
        self.show_held_entries()

    def choose_retyped_field(self, held: HeldEntry) -> int:
        return held.field_index

    def action_discard(self) -> None:
        for held in self.list_held_entries()[-1:]:
            self._queued_ids.add(held.id)
            self.enqueue(partial(self.session.held_entries.remove, held))
        self.show_held_entries()
