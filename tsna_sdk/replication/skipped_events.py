"""Logs the remote events that a merge did not apply, so that the local log accounts for every event that it read."""

from collections.abc import Sequence, Set

from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.model.allocation_events import SubjectAllocated
from tsna_sdk.model.amendments import Screening
from tsna_sdk.model.events import DerivedEvent, Event
from tsna_sdk.model.merge_events import SKIPPED_SUFFIX, EventSkipped
from tsna_sdk.model.subjects import Subject
from tsna_sdk.replication.merge_source import MergeSource, MissingSubjectError

# An `EventSkipped` has its own fields for these. `erased` lists rows of the other log.
_METADATA_FIELDS = {*Event.model_fields, "source", "member", "erased"} - {"imported_from", "site"}


def log_skipped_events(unit: UnitOfWork, source: MergeSource, events: Sequence[Event], conflict_ids: Set[str]) -> None:
    """Append an `EventSkipped` for each of `events` that has none yet."""
    if not events:
        return
    logged_ids = {event.id for event in unit.iter_events_of_type("event_skipped")}
    for event in events:
        has_subject = event.subject_id and not isinstance(event, Screening)
        try:
            subject = source.resolve_subject(str(event.subject_id)) if has_subject else None
        except MissingSubjectError:
            continue
        skipped = event if isinstance(event, EventSkipped) else _build_event(event, subject, event.id in conflict_ids)
        if skipped.id not in logged_ids:
            logged_ids.add(skipped.id)
            aggregate = unit.load_aggregate(subject) if subject else None
            source.append_event(skipped, aggregate, subject=subject.subject if subject else None)


def _build_event(event: Event, subject: Subject | None, is_conflict: bool) -> EventSkipped:
    return EventSkipped(
        sequence=0,
        time=event.time,
        operator=event.operator,
        origin=event.origin + SKIPPED_SUFFIX,
        number=event.number,
        merged_from=event.merged_from,
        skipped_type=event.type,
        member=getattr(event, "member", None),
        data=_dump_fields(event, subject),
        is_conflict=is_conflict,
    )


def _dump_fields(event: Event, subject: Subject | None) -> str | None:
    """Return the fields of `event` as JSON, without arms, results, placeholders, or data that cannot be erased."""
    if isinstance(event, DerivedEvent):
        return None
    names = set(event.personal_fields if isinstance(event, SubjectAllocated) else type(event).model_fields)
    names -= _METADATA_FIELDS
    if subject:
        names.discard("subject")
    if event.is_erased or not subject:
        names -= event.personal_fields.keys()
    data = event.model_dump_json(include=names, exclude_defaults=True)
    return None if data == "{}" else data
