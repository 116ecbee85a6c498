"""The two ways to enroll a roster: by drawing its arms, or by recording those that it already has."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tsna_sdk.experiment import Experiment, access
from tsna_sdk.model.formatting import describe_pilot_limit, format_count, format_list, quote_text
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.job_results import Progress
from tsna_sdk.model.remedies import Message, suggest_options
from tsna_sdk.model.roster import Roster
from tsna_sdk.model.subjects import Allocation
from tsna_sdk.tables.commands.assignments import AssignmentReader, UnassignedCheck

_WAITING_REASONS = {
    "waiting": "must wait until the pilot's outcomes are in; then allocate the same roster again",
    "pilot": "wait for a later wave; allocate the same roster again for that",
    "adaptive": "wait for a later wave; allocate the same roster again for that",
    "follow_up": "got no arm, because enrollment is over",
    "finished": "got no arm, because the trial has finished",
}


class EnrollmentPreview(NamedTuple):
    """The ids that have no arm yet, and how many of them would get one."""

    new_ids: list[str]
    slot_count: int
    notes: list[str]
    pilot_warning: str | None = None


class EnrollmentResult(NamedTuple):
    """The allocations of a roster, and the notes on them."""

    allocations: list[Allocation | None]
    """For each of `roster_ids`, its allocation if it has one."""
    roster_ids: list[str]
    inactive_keys: set[str]
    notes: list[str]


class DrawnEnrollment:
    """Draws the arms of at most `count` new subjects. The constructor raises if the table already gives them arms."""

    def __init__(
        self, trial: Experiment, roster: Roster, arms: UnassignedCheck, extend_pilot: bool, count: int | None
    ) -> None:
        arms.check_unassigned(roster)
        self._trial, self._roster, self._arms = trial, roster, arms
        self._extend_pilot, self._count = extend_pilot, count

    def preview(self) -> EnrollmentPreview:
        """Run the checks of `execute`, and write nothing."""
        trial, design = self._trial, self._trial.design
        new_ids, slot_count = access.preview_roster(trial, self._roster, self._extend_pilot, self._count)
        if new_ids:
            access.query_trial(trial, lambda reader: reader.check_may_allocate())
        notes, pilot_warning = self._arms.list_notes(), None
        if design.funds and not trial.site:
            notes.append("The exact number depends on the arms that are drawn, and on what they cost.")
        is_limited = slot_count < min(len(new_ids), self._count or len(new_ids)) and not self._extend_pilot
        if is_limited and design.adapts and not trial.site and trial.status().stage == "pilot":
            notes.append(pilot_warning := describe_pilot_limit(design.pilot_size))
        return EnrollmentPreview(new_ids, slot_count, [*notes, _describe_dry_run(new_ids)], pilot_warning)

    def execute(self, progress: Progress | None) -> EnrollmentResult:
        """Allocate the roster, and empty it."""
        result = access.enroll_roster(self._trial, self._roster, self._extend_pilot, self._count, progress)
        roster_ids = _pop_ids(self._roster)
        return EnrollmentResult(result.allocations, roster_ids, result.inactive_keys, self._arms.list_notes())

    def describe_waiting(self, waiting_ids: Sequence[str]) -> Iterator[str]:
        """Yield notes on why `waiting_ids` have no arm."""
        trial, stage = self._trial, self._trial.status().stage
        reason = _WAITING_REASONS[stage]
        if trial.site and stage == "follow_up":
            reason = "must wait until home issues this site more slots"
        yield _format_waiting_note(trial, waiting_ids, reason)
        if stage == "waiting":
            yield Message("To allocate them now, at the pilot's shares, use ", suggest_options(extend_pilot=True), ".")
        if stage == "waiting" and trial.design.looks:
            action = "drop arms" if trial.design.drops else "stop"
            yield Message(
                f"The trial can {action} only between waves, so give each wave's size with ",
                suggest_options(count=...),
                ".",
            )


class RecordedEnrollment:
    """Records the arms or kits in a table's column. The constructor raises for an invalid arm, kit or date."""

    def __init__(self, trial: Experiment, roster: Roster, arms: AssignmentReader) -> None:
        self._trial, self._roster, self._arms, self._recording = trial, roster, arms, arms.recording
        self._assignments = arms.parse_assignments(roster)
        self._dates = arms.parse_dates(roster, self._assignments)

    def preview(self) -> EnrollmentPreview:
        """Run the checks of `execute`, and write nothing."""
        new_ids, _ = access.preview_roster(self._trial, self._roster, extend_pilot=False, count=None)
        slot_count = len(access.preview_recording(self._trial, self._roster, self._assignments))
        notes = [
            f"No arm would be drawn: they would be read from the column {quote_text(self._recording.column)}.",
            *self._arms.list_notes(),
            _describe_dry_run([subject for subject in new_ids if match_key(subject) not in self._assignments]),
        ]
        return EnrollmentPreview(new_ids, slot_count, notes)

    def execute(self, progress: Progress | None) -> EnrollmentResult:
        """Record the arms, and empty the roster. A note reports any excess over the budget or the funds."""
        trial, recording = self._trial, self._recording
        previous_budget = trial.status().budget
        result = access.record_roster(trial, self._roster, self._assignments, recording.reason, progress, self._dates)
        status = trial.status()
        notes = [f"No arm was drawn: they were recorded from the column {quote_text(recording.column)}."]
        if status.overspent and status.spending:
            notes.append(status.spending)
        elif status.budget > previous_budget and not status.funds:
            notes.append(f"The budget grew from {previous_budget:,} to {status.budget:,} for these subjects.")
        roster_ids = _pop_ids(self._roster)
        return EnrollmentResult(result.allocations, roster_ids, result.inactive_keys, notes)

    def describe_waiting(self, waiting_ids: Sequence[str]) -> Iterator[str]:
        """Yield a note on why `waiting_ids` have no arm."""
        prerequisite = "import the outcomes so far, and then " if self._trial.status().stage == "waiting" else ""
        reason = f"had a blank in that column; {prerequisite}allocate the same roster without it to draw their arms"
        yield _format_waiting_note(self._trial, waiting_ids, reason)


def _pop_ids(roster: Roster) -> list[str]:
    """Return the ids of `roster` and empty it, so that the allocations, which are built next, reuse its memory."""
    roster_ids = [candidate.subject for candidate in roster.candidates]
    roster.candidates.clear()
    return roster_ids


def _describe_dry_run(waiting_ids: Sequence[str]) -> str:
    return f"This was a dry run. Waiting for an arm: {format_list(waiting_ids, 5) or 'nobody'}."


def _format_waiting_note(trial: Experiment, waiting_ids: Sequence[str], reason: str) -> str:
    count_text = format_count(len(waiting_ids), trial.design.randomization_unit)
    return f"{count_text} {reason}: {format_list(waiting_ids, 5)}."
