"""The Record tab: one form for a subject's outcomes, each of which is saved when it is confirmed."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from itertools import islice

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.suggester import SuggestionReady

from tsna_sdk import Experiment, Fieldwork, InvalidInput, Observation, Outcome, Status, UnknownSubject
from tsna_sdk.experiment.held_entries import Entry, HeldEntry
from tsna_sdk.model.formatting import format_observation_label
from tsna_sdk.model.visits import Visit, describe_due_days, get_local_date, has_due_days, list_visits, parse_date
from tsna_tui.console.session import Session
from tsna_tui.console.tabs.entry import TWO_IDS_WARNING, EntryPane, RejectedEntryError
from tsna_tui.console.variables import describe_values, format_outcome_value, get_label
from tsna_tui.console.widgets.controls import ChartPanel
from tsna_tui.console.widgets.entry_form import FieldState, FormField
from tsna_tui.console.widgets.fieldwork import format_due_line, format_pending_line
from tsna_tui.console.widgets.keys import bind_key
from tsna_tui.console.widgets.text_layout import join_lines
from tsna_tui.parsing import is_subject_id, parse_outcome_value

SEARCH_DEBOUNCE_SECONDS = 0.06
MAX_LISTED_PENDING = 60
_DATE_FIELD = FormField("", "Measured on", "YYYY-MM-DD; blank if today")


class RecordPane(EntryPane):
    KIND = "record"
    BINDINGS = [bind_key("f2", "select_next_visit")]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._id_field_count = 2 if self.design.clustered else 1
        self._visit: Visit | None = None
        """The visit whose outcomes the form has, or None for all outcomes."""
        self._pending_lines: dict[str, Text] = {}
        """By id, the lines of the list of pending subjects or members."""
        self._fieldwork: Fieldwork | None = None
        self._completion = ("", "")
        self._last_cluster = self._empty_message = ""
        self._loaded_subject: tuple[str, list[Observation] | None] = ("", None)
        """A typed id with its stored outcomes, or with None if it is unknown."""
        self._pending_panel = ChartPanel("Pending", self._draw_pending, classes="list")
        self._saved_panel = ChartPanel("Recorded here", self.draw_saved_entries, classes="list")

    def compose_panels(self) -> ComposeResult:
        yield Horizontal(self._saved_panel, self._pending_panel, id="lists")

    @property
    def _first_value_index(self) -> int:
        """The index of the first outcome's field. With due days, the date of measurement precedes it."""
        return self._id_field_count + has_due_days(self.design.outcomes)

    def list_fields(self) -> list[FormField]:
        fields = self.list_entry_fields()
        return [field for field in fields if not (self._visit and field.name) or field.name in self._visit.outcomes]

    def list_entry_fields(self) -> list[FormField]:
        """Return the form's fields when no visit is selected."""
        labels = ("Cluster's id", "Member's id") if self.design.clustered else ("Subject's id",)
        return [
            *(FormField("", label, "Tab completes it") for label in labels),
            *([_DATE_FIELD] if has_due_days(self.design.outcomes) else []),
            *(
                FormField(outcome.name, get_label(outcome), _format_hint(outcome))
                for outcome in self.design.entered_outcomes
            ),
        ]

    def build_entry(self, texts: Sequence[str]) -> Entry:
        values = {field.name: text for field, text in zip(self.form.fields, texts, strict=True) if field.name and text}
        member = texts[1] if self.design.clustered else ""
        date_text = "".join(texts[self._id_field_count : self._first_value_index])
        return Entry(kind="record", subject=texts[0], member=member, date=date_text, values=values)

    def list_field_texts(self, entry: Entry) -> list[str]:
        value_texts = (entry.values.get(outcome.name, "") for outcome in self.design.entered_outcomes)
        return [
            *(entry.subject, entry.member)[: self._id_field_count],
            *([entry.date] if has_due_days(self.design.outcomes) else []),
            *value_texts,
        ]

    def get_remaining_values(self, held: HeldEntry, entry: Entry) -> dict[str, str]:
        return {name: text for name, text in held.entry.values.items() if name not in entry.values}

    def choose_retyped_field(self, held: HeldEntry) -> int:
        """Start no later than the first value, so that the user confirms each value of a pasted row."""
        value_indexes = [index for index, field in enumerate(self.form.fields) if field.name in held.entry.values]
        return min([held.field_index, *value_indexes])

    # The form

    def reset_form(self, texts: Sequence[str] = (), index: int = 0) -> None:
        visits = list_visits(self.design.outcomes)
        # An amendment can change the visits.
        self._visit = self._visit if self._visit in visits else None
        title = "Record: Enter saves each value"
        if self._has_choice_of_visits:
            label = self._visit.label if self._visit else "any visit"
            title = f"Record {label}: Enter saves each value, F2 changes the visit"
        self.form.border_title = title
        super().reset_form(texts, index)

    @property
    def _has_choice_of_visits(self) -> bool:
        return any(
            len(visit.outcomes) < len(self.design.entered_outcomes) for visit in list_visits(self.design.outcomes)
        )

    def action_select_next_visit(self) -> None:
        """Show the outcomes of the next visit, or else all. The ids and the date that are typed stay."""
        if self._has_choice_of_visits:
            choices = [*list_visits(self.design.outcomes), None]
            self._visit = choices[(choices.index(self._visit) + 1) % len(choices)] if self._visit in choices else None
            self.form.texts[self.form.index] = self.line.value
            self.reset_form(self.form.texts[: self._first_value_index], min(self.form.index, self._first_value_index))

    def action_retype(self) -> None:
        """Show all outcomes, since the held entry can be of any visit."""
        if self.list_held_entries():
            self._visit = None
        super().action_retype()

    def handle_confirmed_field(self, index: int) -> None:
        """Queue the outcome in the field `index`. Its text is cleared, so that another id cannot inherit it."""
        texts = self.form.texts
        if index >= self._first_value_index and texts[index]:
            entry_texts = [
                text if text_index < self._first_value_index or text_index == index else ""
                for text_index, text in enumerate(texts)
            ]
            self.enqueue_entry(self.build_entry(entry_texts))
            texts[index] = ""
        if self.design.clustered:
            self._last_cluster = texts[0]

    handle_leaving_field = handle_confirmed_field

    def handle_move(self) -> None:
        super().handle_move()
        can_keep_cluster = self._last_cluster and not self.form.index
        self.line.placeholder = f"↓ {self._last_cluster}" if can_keep_cluster else ""
        self.reload()

    def on_input_changed(self) -> None:
        if self.form.index < self._id_field_count:
            self.reload()

    def action_arrow(self, step: int) -> None:
        """Move between the fields. In an empty form, down takes the last cluster again."""
        if step > 0 and not self.form.index and not self.line.value:
            self.line.value = self._last_cluster
        super().action_arrow(step)

    def action_tab(self) -> None:
        """Complete the id, and move to the next field."""
        completed_prefix, completion = self._completion
        if completion and self.form.index < self._id_field_count and completed_prefix == self.line.value.strip():
            self.line.value = completion
        self._completion = ("", "")
        super().action_tab()

    def get_field_state(self, index: int) -> FieldState:
        """Return the stored value of the field `index`, or say that its id is unknown or its value is held."""
        texts, (loaded_id, observations) = self.form.texts, self._loaded_subject
        if not self.form.index or loaded_id != texts[0]:
            return FieldState()
        if observations is None:
            return FieldState(note="NO SUCH ID", style="bold reverse") if not index else FieldState()
        if self._id_field_count <= index < min(self._first_value_index, self.form.index) and texts[index]:
            try:
                parse_date(texts[index])
            except InvalidInput:
                return FieldState(note="NOT A DATE", style="bold reverse")
        if index < self._first_value_index or self.form.index < self._id_field_count:
            return FieldState()
        name, member = self.form.fields[index].name, texts[1] if self.design.clustered else ""
        for held in self.list_held_entries():
            if (held.entry.subject, held.entry.member) == (texts[0], member) and name in held.entry.values:
                return FieldState(held.entry.values[name], "NOT SAVED", "bold reverse")
        for observation in observations:
            if observation.outcome == name and (observation.member or "").casefold() == member.casefold():
                if observation.value is None:
                    return FieldState(note=observation.state, style="dim")
                return FieldState(format_outcome_value(self.design.outcome_named(name), observation.value), "✓ saved")
        return FieldState()

    # Loading

    async def load_summary(self) -> None:
        await super().load_summary()
        self._fieldwork = await self.session.read(Experiment.fieldwork)
        self.reload()

    async def load(self, status: Status) -> None:
        """Load the entered subject's stored outcomes, and the pending ids or members that match the input."""
        previous_input = None
        while previous_input != (current_input := (self.form.index, self.line.value)):
            previous_input = current_input
            await asyncio.sleep(SEARCH_DEBOUNCE_SECONDS)
        index, subject_id = self.form.index, self.form.texts[0]
        text = self.line.value.strip() if index < self._id_field_count else ""
        observations = await self.session.read(lambda trial: _read_observations(trial, subject_id)) if index else None
        self._loaded_subject = subject_id if index else "", observations
        if observations is not None and self.design.clustered:
            outcome_names = self._visit.outcomes if self._visit else [self.design.primary.name]
            members = [
                str(observation.member)
                for observation in observations
                if observation.outcome in outcome_names and observation.state == "pending"
            ]
            title = f"Members pending: {len(set(members)):,}"
            self._pending_lines = {name: Text(name) for name in members if text.casefold() in name.casefold()}
            is_complete = any(text.casefold() == str(observation.member).casefold() for observation in observations)
        else:
            overdue_count = self._fieldwork.overdue if self._fieldwork else 0
            title = f"Pending: {status.pending:,}" + (f", overdue: {overdue_count:,}" if overdue_count else "")
            if has_due_days(self.design.outcomes):
                title = "Matching subjects" if text and not index else "Overdue, or due this week"
            self._pending_lines, is_complete = await self.session.read(
                lambda trial: (
                    self._list_pending(trial, "" if index else text),
                    index > 0 or is_subject_id(trial, text),
                )
            )
        matches = (name for name in self._pending_lines if name.casefold().startswith(text.casefold()))
        if index == self.form.index:
            self._completion = text, next(matches, "") if text and not is_complete else ""
            if self._completion[1]:
                self.line.post_message(SuggestionReady(*self._completion))
        self._pending_panel.border_title, self._empty_message = title, "None match." if text else "None."
        self._pending_panel.refresh()
        self.form.refresh()

    def _list_pending(self, trial: Experiment, text: str) -> dict[str, Text]:
        """Return a line for each pending id that contains `text` or, with due days and no `text`, that is due."""
        if not has_due_days(trial.design.outcomes):
            today = get_local_date(datetime.now(UTC))
            return {
                row.subject: format_pending_line(
                    row.subject, max((today - get_local_date(row.allocated_at)).days, 0), self._fieldwork
                )
                for row in islice(trial.subjects(state="pending", search=text), MAX_LISTED_PENDING)
            }
        if text:
            return {row.subject: Text(row.subject) for row in islice(trial.subjects(search=text), MAX_LISTED_PENDING)}
        lines: dict[str, Text] = {}
        for visit in trial.list_due_outcomes(outcome=self._visit and self._visit.outcomes[0], limit=MAX_LISTED_PENDING):
            lines.setdefault(visit.subject, format_due_line(visit))
        return lines

    def _draw_pending(self, width: int, height: int) -> Text:
        return join_lines(islice(self._pending_lines.values(), height)) or Text(self._empty_message, "dim")

    # Saving

    async def save(self, entry: Entry) -> None:
        """Validate `entry`, and record its values."""
        if not entry.values:
            raise InvalidInput("This entry has no value. Retype it, or discard it.")
        outcomes = [self.design.outcome_named(name) for name in entry.values]
        values = {outcome.name: self._parse_value(outcome, entry.values[outcome.name]) for outcome in outcomes}
        measured_on = self._parse_date(entry.date) if entry.date else None
        has_typing_error = any(held.is_typing_error for held in self.list_held_entries())

        def record_values(trial: Experiment) -> str:
            row = trial.subject(entry.subject)
            if not entry.is_confirmed:
                self._check_swap(trial, entry, has_typing_error)
                if row.state == "pending" or row.outcome is None or entry.member or self.design.other_outcomes:
                    self._check_unusual_values(trial, row.subject, values)
            member = entry.member if self.design.clustered else None
            return trial.record(entry.subject, values, member=member, date=measured_on).subject

        subject_id = await self.session.write(record_values)
        text = Text(f"✓ {format_observation_label(subject_id, entry.member)}")
        for outcome in outcomes:
            label = f"  {get_label(outcome)} " if self.design.other_outcomes else "  "
            text.append(label).append(format_outcome_value(outcome, values[outcome.name]), "bold")
        self.saved_entries.appendleft((subject_id, text))
        self._saved_panel.refresh()

    def _get_field_index(self, outcome_name: str) -> int:
        return [field.name for field in self.list_entry_fields()].index(outcome_name)

    def _parse_date(self, text: str) -> date:
        try:
            return parse_date(text, "The date of measurement")
        except InvalidInput as error:
            raise RejectedEntryError(error, self._id_field_count, is_typing_error=True) from None

    def _parse_value(self, outcome: Outcome, text: str) -> float:
        try:
            return outcome.model.decode_value(outcome.check(parse_outcome_value(self.design, text, outcome.name)))
        except InvalidInput as error:
            raise RejectedEntryError(error, self._get_field_index(outcome.name), is_typing_error=True) from None

    def _check_swap(self, trial: Experiment, entry: Entry, has_typing_error: bool) -> None:
        """Hold an entry whose value may be an id: with numeric ids, one missed Enter shifts every later field."""
        name, text = next(iter(entry.values.items()))
        may_be_shifted = entry.pasted_as == "column" or (has_typing_error and not entry.pasted_as)
        if may_be_shifted and not entry.member and is_subject_id(trial, text):
            warning = "After the previous error, ids and values may be swapped."
            raise RejectedEntryError(
                f"{TWO_IDS_WARNING if entry.pasted_as else warning} Is it right?",
                self._get_field_index(name),
                "warning",
                is_typing_error=has_typing_error,
            )

    def _check_unusual_values(self, trial: Experiment, subject_id: str, values: dict[str, float]) -> None:
        for name, value in values.items():
            if warning := trial.why_unusual(value, outcome=name, subject=subject_id):
                prefix = f"{name}: " if len(values) > 1 else ""
                raise RejectedEntryError(f"{prefix}{warning} Is it right?", self._get_field_index(name), "warning")


def _read_observations(trial: Experiment, subject_id: str) -> list[Observation] | None:
    """Return the subject's outcomes, or None if `subject_id` is unknown."""
    with suppress(UnknownSubject, InvalidInput):
        return trial.observations(subject_id)
    return None


def _format_hint(outcome: Outcome) -> str:
    due_text = "" if outcome.due_days is None else describe_due_days(outcome.due_days)
    return "; ".join(filter(None, (due_text, describe_values(outcome))))
