"""Merges amendments to the design, and recorded baselines. Each function returns whether it appended an event."""

from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.domain import baselines, design_amendments
from tsna_sdk.model.baseline_events import BaselinesRecorded
from tsna_sdk.model.design_amendments import DesignAmended
from tsna_sdk.model.errors import InvalidDesign, InvalidInput
from tsna_sdk.model.formatting import format_list, format_observation_label
from tsna_sdk.model.subjects import Subject
from tsna_sdk.replication.merge_source import MergeSource


def merge_design_amendment(unit: UnitOfWork, source: MergeSource, event: DesignAmended) -> bool:
    """Append the declarations that apply here, and then raise if the two files changed one differently."""
    command, conflicts = design_amendments.reconcile_amendment(event, unit)
    last_sequence = unit.transaction.last_sequence
    with unit.use_metadata_of(event, source.get_source_name(event)):
        try:
            unit.execute(command)
        except InvalidDesign:
            # The local data rule out a change. Later events may still need what the amendment adds.
            unit.execute(design_amendments.select_additions(command, unit.design))
            raise
    if conflicts:
        raise InvalidInput(f"Each file declares {format_list(conflicts)} differently. Amend the wrong one.")
    return unit.transaction.last_sequence > last_sequence


def merge_baselines(unit: UnitOfWork, source: MergeSource, event: BaselinesRecorded, subject: Subject) -> bool:
    """Append the values that apply here, and then raise if the two files have different ones."""
    aggregate = unit.load_aggregate(subject)
    changes = baselines.compare_baselines(unit, aggregate, event.baselines, replaces=event.previous)
    if changes.baselines:
        # The comparison has dropped any placeholders.
        source.append_event(
            event,
            aggregate,
            subject=subject.subject,
            baselines=changes.baselines,
            previous=changes.previous,
            is_erased=False,
        )
    if changes.conflicts:
        # The message has no values, since a site's conflicts are saved in notes.
        labels = (
            f"{name} of {format_observation_label(subject.subject, member or None)}"
            for member, name, _, _ in changes.conflicts
        )
        raise InvalidInput(f"The files have different values for {format_list(labels, 5)}. Correct the wrong one.")
    return bool(changes.baselines)
