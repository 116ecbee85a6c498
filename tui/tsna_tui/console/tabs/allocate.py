"""The Allocate tab, which takes a subject's id and details, and shows its arm in large letters."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from rich.align import Align
from rich.console import Group, RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal

from tsna_sdk import (
    Allocation,
    Covariate,
    Experiment,
    Fieldwork,
    InvalidInput,
    Status,
    TypedBaselines,
    UnknownSubject,
    parse_number,
    printable,
)
from tsna_sdk.experiment.held_entries import Entry, HeldEntry
from tsna_sdk.model.formatting import format_count, format_list, quote_text
from tsna_tui.actions.allocations import allocate_subject
from tsna_tui.console.large_text import render_large_text
from tsna_tui.console.remedies import format_for_console
from tsna_tui.console.session import Session
from tsna_tui.console.tabs.entry import PILOT_WAITING_KEYS, TWO_IDS_WARNING, EntryPane, RejectedEntryError
from tsna_tui.console.variables import describe_values, get_label
from tsna_tui.console.widgets.choice_picker import ChoicePicker
from tsna_tui.console.widgets.controls import ChartPanel, format_arm_or_kit, get_arm_color
from tsna_tui.console.widgets.entry_form import FormField
from tsna_tui.console.widgets.fieldwork import format_strata_bars
from tsna_tui.console.widgets.text_layout import format_key_hints, join_lines
from tsna_tui.messages import has_sealed_sites

MAX_LISTED_REVIEWS = 5
_SHORTCUT_KEYS = set("12345678arubicxnoqF/?")
_HEADING_PATTERN = re.compile(r"(?i)(^|[\W_])(id|name|code|subject|participant)s?$")


def _check_subject_id(trial: Experiment, subject: str) -> tuple[bool, str | None]:
    """Return whether `subject` is a new id and, if it may be mistyped, a warning."""
    with suppress(UnknownSubject):
        trial.subject(subject)
        return False, None
    if subject in _SHORTCUT_KEYS and not trial.design.id_pattern:
        return True, f"{subject} is also a shortcut. To use it as one, discard this and press Esc first."
    return True, trial.why_unusual_id(subject)


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


class AllocatePane(EntryPane):
    KIND = "allocate"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.allocation: Allocation | None = None
        self._pasted_heading = self._former_id_warning = ""
        self._picker: ChoicePicker | None = None
        self._fieldwork: Fieldwork | None = None
        self._strata = session.trial.open_strata
        self._stratum_labels = list(self.design.stratum_factors) or (["Stratum"] if self.design.strata else [])
        self._banner = ChartPanel("", self._draw_banner, id="banner")
        self._saved_panel = ChartPanel("Allocated here", self.draw_saved_entries, classes="list")
        self.form.border_title = f"Type or scan the {self.design.randomization_unit}'s id, then Enter"

    @property
    def _covariates(self) -> list[Covariate]:
        return [covariate for covariate in self.design.covariates if not covariate.per_member]

    def compose_panels(self) -> ComposeResult:
        yield self._banner
        with Horizontal(id="lists"):
            yield self._saved_panel
            if self._strata:
                yield ChartPanel("By stratum", self._draw_strata, classes="list")

    def list_fields(self) -> list[FormField]:
        return [
            FormField("", f"{self.design.randomization_unit.title()}'s id", self.design.id_pattern or ""),
            *(
                FormField("", label, format_list(self._list_levels([None] * index), 4))
                for index, label in enumerate(self._stratum_labels)
            ),
            *(
                FormField(covariate.name, get_label(covariate), describe_values(covariate) or "blank if unknown")
                for covariate in self._covariates
            ),
        ]

    def _split_stratum(self, stratum: str) -> list[str]:
        """Return the level of each stratum field in `stratum`."""
        count = len(self._stratum_labels)
        return [*stratum.split("/", count - 1), *[""] * count][:count]

    def _list_levels(self, earlier_levels: Sequence[str | None]) -> list[str]:
        """List the levels that can follow `earlier_levels` in this file's strata. None matches any level."""
        return list(
            dict.fromkeys(
                levels[len(earlier_levels)]
                for levels in map(self._split_stratum, self._strata)
                if all(earlier in (None, level) for earlier, level in zip(earlier_levels, levels, strict=False))
            )
        )

    def build_entry(self, texts: Sequence[str]) -> Entry:
        levels = texts[1 : 1 + len(self._stratum_labels)]
        values = {field.name: text for field, text in zip(self.form.fields, texts, strict=True) if field.name and text}
        return Entry(kind="allocate", subject=texts[0], stratum="/".join(levels) if any(levels) else "", values=values)

    def list_field_texts(self, entry: Entry) -> list[str]:
        baseline_texts = (entry.values.get(covariate.name, "") for covariate in self._covariates)
        return [entry.subject, *self._split_stratum(entry.stratum), *baseline_texts]

    # The form

    @property
    def _current_covariate(self) -> Covariate | None:
        name = self.form.fields[self.form.index].name
        return next((covariate for covariate in self._covariates if covariate.name == name), None)

    def handle_move(self) -> None:
        """Offer the choices of the current field, if it has any."""
        super().handle_move()
        index, covariate = self.form.index, self._current_covariate
        choices: Sequence[str] = covariate.categories if covariate else ()
        if 1 <= index <= len(self._stratum_labels):
            choices = self._list_levels(self.form.texts[1:index]) or self._list_levels([None] * (index - 1))
        self._picker = ChoicePicker(self.form.fields[index].label, choices) if choices else None
        self._banner.refresh()

    def action_arrow(self, step: int) -> None:
        if self._picker:
            self._picker.move(self.line.value.strip(), step)
            self._banner.refresh()
        elif step < 0 or self.form.index + 1 < len(self.form.fields):
            super().action_arrow(step)

    def submit_field(self) -> None:
        """Complete or reject the typed field. In an empty form, confirm the entries under review."""
        text, covariate = self.line.value.strip(), self._current_covariate
        if not text and not self.form.index:
            self.action_confirm_reviews()
            return
        try:
            if self._picker:
                text = self._picker.get_selected(text) or (text and self._resolve_choice(self._picker, text))
            elif text and covariate and covariate.is_numeric:
                covariate.check(parse_number(text))
        except InvalidInput as error:
            self.form.set_problem(printable(str(error)))
            self.line.select_all()
            self.app.bell()
            return
        is_blank_stratum = self._picker and not covariate and not text
        self.line.value = text
        self.advance()
        # A known id needs nothing more to show its arm.
        while is_blank_stratum and self.form.index:
            self.advance()

    def _resolve_choice(self, picker: ChoicePicker, text: str) -> str:
        """Return the choice that `text` spells differently, as `07` does `7`, or raise `InvalidInput`."""
        covariate = self._current_covariate
        with suppress(InvalidInput):
            if (name := covariate.check(text) if covariate else self.design.check_stratum(text)) in picker.names:
                return str(name)
        raise InvalidInput(f"{quote_text(text[:24])} is not on the list. Pick one that is.")

    def handle_confirmed_field(self, index: int) -> None:
        """Queue a complete entry. Hold an incomplete one, so that it survives Esc or a restart."""
        entry = self.build_entry(self.form.texts)
        if index + 1 == len(self.form.fields):
            self.enqueue_entry(entry)
        elif entry.stratum or entry.values:
            draft = HeldEntry(entry=entry, cause="incomplete", message="It is incomplete.", field_index=index + 1)
            if self.edited_ids:
                draft = draft.model_copy(update={"id": min(self.edited_ids)})
            self.edited_ids.add(draft.id)
            self.enqueue(partial(self.session.held_entries.put, draft))

    def paste(self, lines: list[str]) -> None:
        """Enter the pasted `lines`, and note a first line that looks like a column heading."""
        first_id, *other_ids = [line.split("\t")[0].strip() for line in lines if line.strip()] or [""]
        if (
            other_ids
            and not _has_digit(first_id)
            and (any(map(_has_digit, other_ids)) or _HEADING_PATTERN.search(first_id))
        ):
            self._pasted_heading = first_id
        super().paste(lines)

    def on_input_changed(self) -> None:
        if self.form.index or self.line.value:
            self.allocation = None
        self._banner.refresh()

    # The review

    def _list_reviews(self) -> list[HeldEntry]:
        """List the entries that Enter would allocate, which are none unless the latest held entry is under review."""
        held_entries = self.list_held_entries()
        is_reviewing = held_entries and held_entries[-1].cause == "review"
        return [held for held in held_entries if held.cause == "review"] if is_reviewing else []

    def action_confirm_reviews(self) -> None:
        async def allocate_reviewed_entries() -> None:
            for held in self._list_reviews():
                await self.save_or_hold(held.entry.model_copy(update={"is_confirmed": True}), {held.id})

        if len(self.form.fields) > 1:
            self.enqueue(allocate_reviewed_entries)

    def describe_entry(self, entry: Entry) -> str:
        """Describe `entry`, and name the baselines that it leaves blank."""
        blank_labels = [get_label(covariate) for covariate in self._covariates if covariate.name not in entry.values]
        return super().describe_entry(entry) + (f" (no {format_list(blank_labels, 3)})" if blank_labels else "")

    def format_held_entries(self, held_entries: list[HeldEntry]) -> tuple[str, Text]:
        if not (reviews := self._list_reviews()):
            return super().format_held_entries(held_entries)
        lines = [Text(self.describe_entry(held.entry), "bold") for held in reviews[-MAX_LISTED_REVIEWS:]]
        if len(reviews) > MAX_LISTED_REVIEWS:
            lines.insert(0, Text(f"{len(reviews) - MAX_LISTED_REVIEWS:,} earlier ones, and:"))
        if other_count := len(held_entries) - len(reviews):
            lines.append(Text(f"Other entries that are NOT SAVED: {other_count:,}"))
        target = "it" if len(reviews) == 1 else "the last"
        key_hints = format_key_hints(
            ("enter", "Allocate" if len(reviews) == 1 else "Allocate all", "screen.run_in_tab('confirm_reviews')"),
            ("ctrl+r", f"Edit {target}", "screen.run_in_tab('retype')"),
            ("ctrl+n", f"Discard {target}", "screen.run_in_tab('discard')"),
        )
        title = f"Confirm {format_count(len(reviews), self.design.randomization_unit)}: the draw is final"
        return title, Text("\n").join([*lines, key_hints])

    # Saving

    async def save(self, entry: Entry) -> None:
        """Validate `entry`, allocate its subject, and show the arm."""
        # Clear the previous arm, so that it is not mistaken for this subject's if the write is slow or rejected.
        self.clear_last_entry()
        is_new, id_warning = await self.session.read(lambda trial: _check_subject_id(trial, entry.subject))
        if is_new and not id_warning and self.status and has_sealed_sites(self.status) and not self.status.blinded:
            id_warning = "The sites are sealed, but at home this subject would get an open arm, and no kit."
        if is_new and self.session.restore_warning:
            id_warning = f"{format_for_console(self.session.restore_warning)} {id_warning or ''}".strip()
        if is_new and self.design.strata:
            self._check_stratum(entry.stratum)
        baselines = (
            await self.session.read(lambda trial: trial.read_baselines(entry.values))
            if entry.values
            else TypedBaselines({}, {})
        )
        if not entry.is_confirmed:
            self._check_warnings(entry, id_warning, baselines)
            if is_new and len(self.form.fields) > 1:
                raise RejectedEntryError("It awaits confirmation.", cause="review")
        action = partial(
            allocate_subject,
            subject=entry.subject,
            stratum_levels=[entry.stratum] if entry.stratum else [],
            baselines=baselines.values,
            extend_pilot=self.session.extend_pilot,
        )
        try:
            allocation, self._former_id_warning = await self.session.write(action)
        except InvalidInput as error:
            raise RejectedEntryError(error) from None
        self.allocation = allocation
        arm_text = format_arm_or_kit(self.design.arms, allocation)
        repeat_label = "  repeat" if allocation.repeat else ""
        self.saved_entries.appendleft(
            (allocation.subject, Text.assemble(allocation.subject, "  ", arm_text, (repeat_label, "dim")))
        )
        self._banner.refresh()
        self._saved_panel.refresh()

    def _check_stratum(self, text: str) -> None:
        try:
            stratum = self.design.check_stratum(text or None)
        except InvalidInput:
            stratum = None
        if self._strata and stratum not in self._strata:
            problem = f"{quote_text(text)} is not a stratum here" if text else "stratum is required"
            raise RejectedEntryError(f"{problem}. Give one of: {format_list(self._strata)}.", field_index=1)

    def _check_warnings(self, entry: Entry, id_warning: str | None, baselines: TypedBaselines) -> None:
        """Hold `entry` if it may be mistyped, since a draw cannot be reverted."""
        warnings = ["This looks like a column's heading." if entry.subject == self._pasted_heading else id_warning]
        names = [field.name for field in self.list_fields()]
        field_index = 0 if any(warnings) else min(map(names.index, baselines.doubts), default=0)
        first_texts = self.list_field_texts(entry)[:2]
        if entry.pasted_as == "column" and len(first_texts) == 2 and all(map(str.isdecimal, first_texts)):
            warnings.append(TWO_IDS_WARNING)
        if message := " ".join(filter(None, [*warnings, *baselines.doubts.values()])):
            raise RejectedEntryError(f"{message} Is it right?", field_index, "warning")

    # The banner

    def clear_subjects(self, amended_ids: set[str]) -> None:
        if self.allocation and self.allocation.subject in amended_ids and not self.allocation.repeat:
            self.allocation = None

    def clear_last_entry(self) -> None:
        self.allocation = None
        self._banner.refresh()

    async def load(self, status: Status) -> None:
        if not self.allocation:
            self._banner.refresh()

    async def load_summary(self) -> None:
        await super().load_summary()
        if self._strata:
            self._fieldwork = await self.session.read(Experiment.fieldwork)
            self.query("#lists ChartPanel").refresh()

    def _draw_strata(self, width: int, height: int) -> Text:
        lines = format_strata_bars(self._fieldwork, self._strata, width, height)
        return join_lines(lines) or Text("None allocated yet.", "dim")

    def _draw_banner(self, width: int, height: int) -> RenderableType:
        """Draw the current field's choices, the last allocation, or the idle message."""
        if self._picker:
            return self._picker.draw(self.line.value.strip(), height)
        if not (allocation := self.allocation) or self.form.index or self.line.value:
            return Align.center(
                Text(self._get_idle_message(), "dim", justify="center"), vertical="middle", height=height
            )
        assignment = allocation.arm or f"kit {allocation.kit}"
        color = get_arm_color(self.design.arms, allocation.arm) if allocation.arm else ""
        if allocation.repeat:
            heading = Text(f" REPEAT: {allocation.subject} was already allocated to ", "bold reverse")
        else:
            heading = Text.assemble((allocation.subject, "bold"), " goes to" if allocation.arm else " gets")
        if self._former_id_warning:
            heading = Text(f"{self._former_id_warning}\n", justify="center").append_text(heading)
        letters = "" if self._former_id_warning else render_large_text(assignment, width, height - 3)
        name = Text(f"  {assignment}  ", f"bold reverse {color}")
        parts = [heading, *([Text(), Text(letters, color, no_wrap=True)] if letters else []), name]
        return Align.center(Group(*map(Align.center, parts)), vertical="middle", height=height)

    def _get_idle_message(self) -> str:
        """Return the message to show while there is no allocation to show."""
        stage = self.status.stage if self.status else "pilot"
        if self.session.is_backup:
            return "This is a backup, which cannot allocate. A known id still shows its arm."
        if self.status and self.status.blinded:
            return "A blinded trial enrolls in its site files. A known id shows its kit here."
        if self.status and self.status.site:
            assignment = "kit's number" if self.status.site.sealed else "arm"
            return (
                f"The {assignment} appears here, once it is saved."
                if stage != "follow_up"
                else "This site's file has no slots left."
            )
        if stage == "waiting" and self.session.extend_pilot:
            return "The pilot is extended: its shares apply until it closes."
        if stage == "waiting":
            return f"The pilot is full, and waits for its outcomes.\n{PILOT_WAITING_KEYS}"
        if stage in ("follow_up", "finished"):
            return "Enrollment is over. A known id still shows its arm."
        return "The arm appears here, once it is saved."
