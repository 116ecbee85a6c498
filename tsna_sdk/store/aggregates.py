"""Maps observations to their rows. A subject's own primary outcome is in `subjects`, and all else in `observations`."""

from collections.abc import Iterable, Sequence

from tsna_sdk.domain.subject_aggregate import Entry, ObservationKey, SubjectAggregate
from tsna_sdk.model.design import Design
from tsna_sdk.model.subjects import Subject
from tsna_sdk.store.codec import StoredEvent
from tsna_sdk.store.protocol import Transaction


def get_stored_outcome_name(design: Design, outcome: str | None) -> str | None:
    """Return the name of `outcome` in the observations table, or None if its values are in the subjects table."""
    return design.primary.name if outcome is None and design.clustered else outcome


def load_aggregates(
    transaction: Transaction, design: Design, subjects: Sequence[Subject], outcomes: Iterable[str | None] = ()
) -> list[SubjectAggregate]:
    """Load each of `subjects` with its entries for the primary outcome and for `outcomes`."""
    # A composite primary outcome is derived from all of its components whenever one changes.
    names = [name for name in {get_stored_outcome_name(design, None), *design.primary.components, *outcomes} if name]
    entries = transaction.read_entries([subject.position for subject in subjects], names) if names else {}
    primary_outcome, is_clustered = design.primary.name, design.clustered
    aggregates = []
    for subject in subjects:
        aggregate = SubjectAggregate(subject, primary_outcome, is_clustered, entries.get(subject.position, {}))
        if subject.state != "pending" or subject.recorded_at:
            aggregate.entries[aggregate.primary_key] = Entry(None, subject.state, subject.outcome, subject.recorded_at)
        aggregates.append(aggregate)
    return aggregates


def read_observation_history(
    transaction: Transaction, aggregate: SubjectAggregate, key: ObservationKey
) -> list[StoredEvent]:
    """Return the events that changed the row of `key`."""
    if key == aggregate.primary_key:
        return transaction.read_history(aggregate.subject)
    return transaction.read_history(aggregate.subject, [key.outcome], key.member)
