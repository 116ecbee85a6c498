"""Events that change no data: notes, the study's description, unblindings and interim views."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import ValidationError

from tsna_sdk.domain import blinding, stages
from tsna_sdk.domain.commands import Command, CommandContext, Context, Decision, check_not_blank, decide
from tsna_sdk.domain.setup import Setup
from tsna_sdk.domain.state import State
from tsna_sdk.domain.subject_aggregate import SubjectAggregate
from tsna_sdk.model.description import Description, StudyDescribed, update_description
from tsna_sdk.model.design_amendments import mark_after_view
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.formatting import format_list, quote_text
from tsna_sdk.model.sites import ArmRevealed
from tsna_sdk.model.trial_events import ComparisonViewed, NoteAdded

# Notes


@dataclass(frozen=True)
class AddNote(Command):
    text: str
    subject_id: str | None = None


@decide.register(AddNote)
def _decide_note(command: AddNote, context: CommandContext) -> Decision:
    if command.subject_id is None:
        return Decision([NoteAdded(**context.create_metadata(), text=command.text)])
    subject = context.resolve_subject(command.subject_id)
    event = NoteAdded(**context.create_metadata(), text=command.text, subject=subject.subject)
    return Decision([event], context.load_aggregate(subject))


def validate_note(event: NoteAdded, context: Context, aggregate: object) -> None:
    check_not_blank(event.text, "text")


# The description


@dataclass(frozen=True)
class DescribeStudy(Command):
    fields: Mapping[str, Any]
    reason: str | None


@decide.register(DescribeStudy)
def _decide_description(command: DescribeStudy, context: CommandContext) -> Decision:
    """Log only the fields that differ from the current description."""
    current = read_description(context)
    updated = update_description(current, command.fields, context.design.arms)
    changes = {
        name: value
        for name, value in updated.model_dump(mode="json").items()
        if getattr(updated, name) != getattr(current, name)
    }
    if not changes:
        return Decision()
    return Decision([StudyDescribed(**context.create_metadata(), changes=changes, reason=command.reason)])


def read_description(context: Context) -> Description:
    """Return the study's description, with the latest logged value of each field."""
    stages.check_at_home(context.state)
    fields: dict[str, Any] = {}
    changed_at: dict[str, datetime] = {}
    for event in context.iter_events_of_type("study_described"):
        assert isinstance(event, StudyDescribed)
        for name, value in event.changes.items():
            # A copy's older change can be merged after a newer one.
            if not event.merged_from or event.time >= changed_at.get(name, event.time):
                fields[name], changed_at[name] = value, event.time
    return Description.model_validate(fields)


def validate_description(event: StudyDescribed, context: Context, aggregate: object) -> None:
    """Check each changed field. A copy's change is checked alone, since the copy had its own description."""
    try:
        Description.model_validate(event.changes)
    except ValidationError:
        raise InvalidInput(f"changes has an invalid field among {format_list(event.changes)}.") from None
    current = Description() if event.merged_from else read_description(context)
    update_description(current, event.changes, context.design.arms)


# Unblinding


@dataclass(frozen=True)
class RevealArm(Command):
    subject_id: str
    reason: str


@decide.register(RevealArm)
def _decide_unblinding(command: RevealArm, context: CommandContext) -> Decision:
    subject = context.resolve_subject(command.subject_id)
    event = ArmRevealed(**context.create_metadata(), subject=subject.subject, reason=command.reason)
    return Decision([event], context.load_aggregate(subject))


def validate_unblinding(event: ArmRevealed, context: Context, aggregate: SubjectAggregate) -> None:
    subject = aggregate.subject
    if subject.kit is None:
        advice = "Ask at home, or at its own site." if subject.arm is None else "Its arm is among the subjects."
        raise InvalidInput(f"{quote_text(subject.subject)} has no sealed kit in this file. {advice}")
    check_not_blank(event.reason)


# Interim views


@dataclass(frozen=True)
class LogView(Command):
    secondary_only: bool


@decide.register(LogView)
def _decide_view(command: LogView, context: CommandContext) -> Decision:
    """Log an operator's first view of the day, if the trial is unfinished and has a comparison to show."""
    state, metadata = context.state, context.create_metadata()
    blinding.check_arms_visible(context.design, state)
    shows_primary = state.has_primary_comparison and not command.secondary_only
    has_comparison = shows_primary or bool(state.secondary_counts)
    last_dates = state.last_primary_view_dates if shows_primary else state.last_view_dates
    is_first_today = last_dates.get(metadata["operator"]) != metadata["time"].date()
    if state.recommendation or not has_comparison or not is_first_today:
        return Decision()
    return Decision([ComparisonViewed(**metadata, secondary_only=command.secondary_only)])


def apply_view(setup: Setup, state: State, event: ComparisonViewed, aggregate: object) -> None:
    """Count the view. A copy's view can be merged after a plan change or a finish that it preceded."""
    state.view_count += 1
    if event.merged_from:
        state.design_changes = mark_after_view(state.design_changes, event.time)
    state.last_view_dates[event.operator] = event.time.date()
    if state.recommendation:
        state.recommendation_outdated = True
    if state.has_primary_comparison and not event.secondary_only:
        state.last_primary_view_dates[event.operator] = event.time.date()
        state.viewed_through = state.last_position
        if event.merged_from:
            # The log does not say which outcomes were marked missing after a view in a copy, so all of them count.
            missing_member_count = sum(accumulator.missing for accumulator in state.member_accumulators.values())
            state.missing_after_view = state.sum_all_arms().missing, missing_member_count
    if event.merged_from and state.replanned_at and event.time <= state.replanned_at:
        state.replanned_after_view = True
