"""Decides what happens to a value from a table, a copy or a site file. No I/O.

A merge is three-way. Changes that both files have are their common history, and the rest are concurrent. One file's
concurrent values are kept only if they supersede the other's; otherwise the two conflict, and the local value stays.
"""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from math import isclose
from typing import NamedTuple

from tsna_sdk.domain.censoring import is_lost_to_follow_up, preserves_censored_time
from tsna_sdk.domain.observations import (
    SPREADSHEET_PRECISION,
    WriteOptions,
    build_conflict_error,
    is_manually_missing,
    is_stored,
)
from tsna_sdk.domain.subject_aggregate import Entry
from tsna_sdk.model import baselines
from tsna_sdk.model.amendments import SubjectAmended
from tsna_sdk.model.errors import InvalidInput, OutcomeConflict
from tsna_sdk.model.events import Event
from tsna_sdk.model.formatting import format_exact, quote_subject, quote_text
from tsna_sdk.model.outcome_events import OutcomeCorrected, OutcomeEvent, OutcomeMissing, OutcomeReopened
from tsna_sdk.model.outcome_models import CONTINUOUS, OutcomeModel
from tsna_sdk.model.remedies import suggest_call, suggest_options
from tsna_sdk.model.subjects import Reading

# A history costs a query and most values need none, so it is read on demand.
type HistoryReader = Callable[[], Sequence[OutcomeEvent]]


class Action(Enum):
    """What to do with an incoming value."""

    APPLY = auto()
    SKIP_EQUAL = auto()
    """The local outcome already has the value."""
    SKIP_SUPERSEDED = auto()
    """A later or manual local change supersedes the value."""
    SKIP_INACTIVE = auto()
    """The subject or member is void or withdrawn."""
    CONFLICT = auto()


class Resolution(NamedTuple):
    """An action and, for `Action.CONFLICT`, the error to report."""

    action: Action
    error: OutcomeConflict | None = None


class LocalOutcome(NamedTuple):
    """One outcome of one subject or member in this file. `read_history` returns its events, oldest first."""

    subject_id: str
    entry: Entry
    is_inactive: bool
    read_history: HistoryReader
    model: OutcomeModel = CONTINUOUS


class TableValue(NamedTuple):
    """A value from a table or, if `options.imported_from` is None, from `record_many`."""

    reading: Reading
    options: WriteOptions


class RemoteChange(NamedTuple):
    """An event from a copy or a site file. `read_history` returns that file's events for the same outcome.

    `issue_sequence` is the local sequence number at which a site file was issued, and 0 for a copy.
    """

    event: OutcomeEvent
    file_name: str
    read_history: HistoryReader
    issue_sequence: int = 0


_APPLY = Resolution(Action.APPLY)
_SKIP_EQUAL = Resolution(Action.SKIP_EQUAL)
_SKIP_SUPERSEDED = Resolution(Action.SKIP_SUPERSEDED)
_SKIP_INACTIVE = Resolution(Action.SKIP_INACTIVE)


def reconcile_outcome(local: LocalOutcome, incoming: TableValue | RemoteChange) -> Resolution:
    """Decide whether `incoming` is applied to `local`, is skipped, or conflicts with it."""
    if isinstance(incoming, TableValue):
        return _reconcile_table_value(local, incoming)
    return _reconcile_remote_change(local, incoming)


def _reconcile_table_value(local: LocalOutcome, incoming: TableValue) -> Resolution:
    """Reconcile a row. A table has no history, so a row overrides a manual change only as a correction."""
    entry, (reading, options) = local.entry, incoming
    if not local.is_inactive and not has_history(entry):
        return _APPLY
    if is_stored(entry, reading, options):
        return _SKIP_EQUAL
    if local.is_inactive:
        # Without a source the value is a manual write, which the write path accepts or rejects as `record` would.
        return _SKIP_INACTIVE if options.imported_from else _APPLY
    if options.imported_from and (resolution := _reconcile_import_with_history(local, reading, options)):
        return resolution
    if preserves_censored_time(local.model, entry, reading.value):
        return _SKIP_EQUAL if reading.value is None and entry.state != "pending" else _APPLY
    if entry.value is not None and options.correction is None:
        if options.imported_from and local.model.extends(reading.value, entry.value):
            return _SKIP_SUPERSEDED
        label = quote_subject(local.subject_id, entry.member)
        return Resolution(Action.CONFLICT, build_conflict_error(label, entry.value, reading, options, local.model))
    return _APPLY


def _reconcile_import_with_history(local: LocalOutcome, reading: Reading, options: WriteOptions) -> Resolution | None:
    """Reconcile an imported value with earlier manual changes. Return None if none of them affects it."""
    if not (history := local.read_history()):
        return None
    if resolution := _reconcile_overruled_import(local, history, reading.value, options):
        return resolution

    last_change = history[-1]
    if _is_manual(last_change) and _is_previously_imported(history, reading.value):
        return _SKIP_SUPERSEDED
    if options.correction is not None or not isinstance(last_change, OutcomeMissing) or local.entry.value is not None:
        return None
    if last_change.previous is not None:
        error = OutcomeConflict(
            f"The {last_change.outcome or 'outcome'} of {quote_subject(local.subject_id, last_change.member)} was "
            f"retracted and marked missing. To replace it with {local.model.format_value(reading.value)}, use ",
            suggest_options(correct=...),
            ".",
        )
        return Resolution(Action.CONFLICT, error)
    return _SKIP_SUPERSEDED if is_manually_missing(last_change) else None


def _reconcile_remote_change(local: LocalOutcome, incoming: RemoteChange) -> Resolution:
    """Reconcile an event that the local log lacks, by comparing the two files' histories of the outcome."""
    entry, event = local.entry, incoming.event
    if local.is_inactive and entry.value is None:
        return _SKIP_INACTIVE
    if _is_value_change(event) and event.value == entry.value:
        return _SKIP_EQUAL
    if not has_history(entry) and event.previous is None:
        return _SKIP_EQUAL if isinstance(event, OutcomeReopened) else _APPLY

    local_history, remote_history = local.read_history(), incoming.read_history()
    local_changes, remote_changes = _find_concurrent_changes(local_history, remote_history)
    if not (remote_changes := _truncate_after(remote_changes, event)):
        return _SKIP_SUPERSEDED
    if event.imported_from and _has_unshared_manual_change(local_history, remote_history):
        # The remote importer could not apply this rule, since its file lacks the manual change.
        options = WriteOptions(event.reason if isinstance(event, OutcomeCorrected) else None, event.imported_from)
        resolution = _reconcile_overruled_import(local, local_history, event.value, options)
        if resolution and resolution.action is not Action.APPLY:
            return resolution

    local_changes = _drop_changes_before_issue(local_changes, incoming.issue_sequence)
    reconcile = _reconcile_value_change if _is_value_change(event) else _reconcile_state_change
    action = _reconcile_follow_up(local, local_history, event) or reconcile(local, local_changes, remote_changes)
    return Resolution(action, _build_merge_conflict(local, incoming) if action is Action.CONFLICT else None)


def _reconcile_follow_up(
    local: LocalOutcome, local_history: Sequence[OutcomeEvent], event: OutcomeEvent
) -> Action | None:
    """Reconcile two files' follow-up of one subject, of which the longer is kept. Return None for any other change."""
    entry, model = local.entry, local.model
    if not model.is_censorable or entry.value is None or event.previous is not None:
        return None
    if isinstance(event, OutcomeReopened):
        return None
    if event.value is None:
        if entry.state == "pending":
            return Action.APPLY
        return Action.SKIP_SUPERSEDED if event.follow_up or is_lost_to_follow_up(model, entry) else None
    if model.extends(event.value, entry.value):
        return Action.SKIP_SUPERSEDED
    # A time that was corrected here does not return as an extension.
    if model.extends(entry.value, event.value) and all(change.previous != event.value for change in local_history):
        return Action.SKIP_INACTIVE if local.is_inactive else Action.APPLY
    return None


def _reconcile_value_change(
    local: LocalOutcome, local_changes: Sequence[OutcomeEvent], remote_changes: Sequence[OutcomeEvent]
) -> Action:
    """Reconcile the last of `remote_changes`, which records, corrects or retracts a value."""
    event = remote_changes[-1]
    local_values, remote_values = _list_values(local_changes), _list_values(remote_changes)
    if _supersedes(local_values, remote_values):
        # A manual `mark_missing` may record a withdrawal of consent, so it is never dropped or overridden silently.
        is_unmatched = is_manually_missing(event) and not any(map(is_manually_missing, local_changes))
        return Action.CONFLICT if is_unmatched else Action.SKIP_SUPERSEDED
    if event.previous != local.entry.value or not _supersedes(remote_values, local_values):
        return Action.CONFLICT
    if local_changes and is_manually_missing(local_changes[-1]):
        return Action.CONFLICT
    # A withdrawn subject's retained value could not be recorded again after a retraction.
    return Action.CONFLICT if local.is_inactive and event.value is None else Action.APPLY


def _reconcile_state_change(
    local: LocalOutcome, local_changes: Sequence[OutcomeEvent], remote_changes: Sequence[OutcomeEvent]
) -> Action:
    """Reconcile the last of `remote_changes`, which moves an outcome with no value between pending and missing."""
    entry, event = local.entry, remote_changes[-1]
    if entry.value is not None:
        is_superseded = _supersedes(_list_values(local_changes), _list_values(remote_changes))
        return Action.SKIP_SUPERSEDED if is_superseded and not is_manually_missing(event) else Action.CONFLICT
    if is_manually_missing(event):
        return Action.SKIP_SUPERSEDED if any(map(is_manually_missing, local_changes)) else Action.APPLY
    if entry.state == ("pending" if isinstance(event, OutcomeReopened) else "missing"):
        return Action.SKIP_EQUAL
    return Action.SKIP_SUPERSEDED if any(map(_is_manual, local_changes)) else Action.APPLY


def _build_merge_conflict(local: LocalOutcome, incoming: RemoteChange) -> OutcomeConflict:
    entry, event = local.entry, incoming.event
    label = quote_subject(local.subject_id, event.member)
    if event.outcome:
        label = f"The {event.outcome} of {label}"
    local_text = local.model.format_value(entry.value) or entry.state
    remote_text = local.model.format_value(event.value)
    remote_text = remote_text or ("pending" if isinstance(event, OutcomeReopened) else "missing")
    return OutcomeConflict(
        f"{label} is {local_text} here and {remote_text} in {incoming.file_name}. Correct the wrong one."
    )


def _reconcile_overruled_import(
    local: LocalOutcome, history: Sequence[OutcomeEvent], value: float | None, options: WriteOptions
) -> Resolution | None:
    """Reconcile an imported `value` that was corrected or retracted manually. Return None for any other value.

    A retracted value that was imported never returns by import: another source may be the same export, renamed.
    """
    if any(change.imported_from == options.imported_from for change in _find_overruled(history, value, _is_manual)):
        return _SKIP_SUPERSEDED
    retracted = [] if value is None else _find_overruled(history, value, _is_retraction)
    if not retracted:
        return None
    source = next((change.imported_from for change in retracted if change.imported_from), None)
    if source is None and options.correction is not None:
        return _APPLY
    last_change = history[-1]
    command = suggest_call("record") if last_change.value is None else suggest_call("correct", reason=...)
    error = OutcomeConflict(
        f"The {last_change.outcome or 'outcome'} {local.model.format_value(value)} of "
        f"{quote_subject(local.subject_id, last_change.member)} was "
        f"{f'imported from {source}' if source else 'recorded'} and then retracted, and {options.imported_from} has "
        "the same value. If the value is wrong, remove it from the table. If it is right, use ",
        *([command] if source else [command, " or ", suggest_options(correct=...)]),
        ".",
    )
    return Resolution(Action.CONFLICT, error)


def _find_overruled(
    history: Sequence[OutcomeEvent], value: float | None, overrules: Callable[[OutcomeEvent], bool]
) -> list[OutcomeEvent]:
    """Return the changes that set `value` and precede one that `overrules` it, unless it was re-entered manually."""
    overruled: list[OutcomeEvent] = []
    candidates: list[OutcomeEvent] = []
    for change in history:
        if _is_same_value(change.value, value) and (value is not None or change.imported_from):
            candidates.append(change)
            if _is_manual(change):
                overruled = []
        elif overrules(change):
            overruled = list(candidates)
    return overruled


def _is_previously_imported(history: Sequence[OutcomeEvent], value: float | None) -> bool:
    """Return whether `value` was imported before, here or in a merged file.

    A merge skips an imported value that equals the local one, so only the merged correction of it is in `history`.
    """
    if any(change.imported_from and change.value == value for change in history):
        return True
    return value is not None and any(change.merged_from and change.previous == value for change in history)


def reconcile_amendment(
    event: SubjectAmended, local_history: Sequence[Event], remote_history: Sequence[Event]
) -> dict[str | None, baselines.Value | None]:
    """Return the fields of a remote amendment that are to be applied: baselines by name, and the id under None.

    Raises:
        InvalidInput: The two files amended one field to different values.
    """
    changes = {}
    for field, value in _get_amended_fields(event).items():
        local_changes, remote_changes = _find_concurrent_changes(
            _filter_amendments(local_history, field), _filter_amendments(remote_history, field)
        )
        local_values, final_values = (
            [_get_amended_fields(change)[field] for change in side] for side in (local_changes, remote_changes)
        )
        remote_values = final_values[: len(_truncate_after(remote_changes, event))]
        if _supersedes(local_values, remote_values):
            continue
        if _supersedes(remote_values, local_values):
            changes[field] = value
        elif not _supersedes(local_values, final_values) and not _supersedes(final_values, local_values):
            local_text, remote_text = (format_exact(side[-1]) or "blank" for side in (local_values, final_values))
            raise InvalidInput(
                f"The {field or 'id'} of {quote_text(event.subject)} is {local_text} here and {remote_text} there. "
                "Amend the wrong one."
            )
    return changes


def _get_amended_fields(event: SubjectAmended) -> dict[str | None, baselines.Value | None]:
    fields: dict[str | None, baselines.Value | None] = dict(event.baselines.items())
    # A merge adds a site suffix to an id that two sites used, which is not a user's amendment.
    if event.new_id and not event.shared_id:
        fields[None] = event.new_id
    return fields


def _filter_amendments(history: Sequence[Event], field: str | None) -> list[SubjectAmended]:
    return [event for event in history if isinstance(event, SubjectAmended) and field in _get_amended_fields(event)]


def _find_concurrent_changes[E: Event](
    local_history: Sequence[E], remote_history: Sequence[E]
) -> tuple[Sequence[E], Sequence[E]]:
    """Return the events of each history that follow the last one that the other history also has."""
    common_ids = {event.id for event in local_history} & {event.id for event in remote_history}
    return (
        _drop_through_last(local_history, lambda event: event.id in common_ids),
        _drop_through_last(remote_history, lambda event: event.id in common_ids),
    )


def _drop_changes_before_issue(changes: Sequence[OutcomeEvent], issue_sequence: int) -> Sequence[OutcomeEvent]:
    """Drop the changes that had ended in `mark_pending` when a site file was issued.

    A site file has no history of other sites' subjects and lists them as pending, so that state is common to both.
    """
    return _drop_through_last(
        changes, lambda change: isinstance(change, OutcomeReopened) and change.sequence < issue_sequence
    )


def _drop_through_last[E](events: Sequence[E], matches: Callable[[E], bool]) -> Sequence[E]:
    start = max((index + 1 for index, event in enumerate(events) if matches(event)), default=0)
    return events[start:]


def _truncate_after[E: Event](events: Sequence[E], last_event: Event) -> Sequence[E]:
    """Return `events` up to and including `last_event`, or none if it is not among them."""
    end = next((index + 1 for index, event in enumerate(events) if event.id == last_event.id), 0)
    return events[:end]


def _supersedes(values: Sequence[object], other_values: Sequence[object]) -> bool:
    """Return whether `values` reached the last of `other_values`, and then returned to none that the other replaced."""
    if values[: len(other_values)] == other_values:
        return True
    *replaced_values, final_value = other_values
    later_values = _drop_through_last(values, lambda value: value == final_value)
    return final_value in values and not any(value in replaced_values for value in later_values)


def _list_values(changes: Sequence[OutcomeEvent]) -> list[float | None]:
    """Return the successive values that `changes` set, with None for a retraction."""
    return [change.value for change in changes if _is_value_change(change)]


def _has_unshared_manual_change(local_history: Sequence[OutcomeEvent], remote_history: Sequence[OutcomeEvent]) -> bool:
    """Return whether `remote_history` lacks a manual correction, retraction or reopening in `local_history`."""
    remote_ids = {change.id for change in remote_history}
    return any(_is_manual(change) and change.id not in remote_ids for change in local_history[1:])


def has_history(entry: Entry) -> bool:
    """Return whether any event has changed `entry`."""
    return entry.state != "pending" or entry.recorded_at is not None


def _is_value_change(change: OutcomeEvent) -> bool:
    return change.value is not None or change.previous is not None


def _is_manual(change: OutcomeEvent) -> bool:
    return not change.imported_from


def _is_retraction(change: OutcomeEvent) -> bool:
    return _is_manual(change) and change.value is None and change.previous is not None


def _is_same_value(first: float | None, second: float | None) -> bool:
    if first is None or second is None:
        return first is second
    return isclose(first, second, rel_tol=SPREADSHEET_PRECISION)
