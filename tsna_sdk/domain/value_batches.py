"""Batches of first values, which are most of the events of an import and of a replay.

A batch follows an event that has taken the write path by itself, and its events differ from that one only in their
subjects and values. What they share is therefore validated, encoded and decoded once. Whatever does not qualify for a
batch is left to `validate_event`, so a batch never rejects anything.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeGuard

from tsna_sdk.domain import totals
from tsna_sdk.domain.commands import Context
from tsna_sdk.domain.subject_aggregate import PENDING, Entry, SubjectAggregate
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.events import Event, format_timestamp
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.outcome_events import OutcomeRecorded

# An event that sets any other field, such as a member, is not repeated by a batch.
_METADATA_FIELDS = "sequence", "time", "operator", "origin", "number", "site", "imported_from"
_OTHER_DEFAULTS = {
    name: field.default
    for name, field in OutcomeRecorded.model_fields.items()
    if name not in (*_METADATA_FIELDS, "subject", "outcome", "value")
}


class ValueBatch(NamedTuple):
    """The events that directly follow `template` in the log: one for each of `aggregates`, with its value."""

    template: OutcomeRecorded
    aggregates: Sequence[SubjectAggregate]
    values: Sequence[float]

    @property
    def sequences(self) -> range:
        return range(self.template.sequence + 1, self.template.sequence + 1 + len(self.values))


def find_batch(
    context: Context,
    event: Event,
    aggregates: Sequence[SubjectAggregate | None],
    values: Sequence[float | None],
    start: int,
) -> ValueBatch | None:
    """Return as many `aggregates` and `values` from the index `start` as can repeat `event`, the last one applied."""
    if start == len(values) or not _is_template(event, context):
        return None
    outcome = event.outcome
    accepted: dict[SubjectAggregate, float] = {}
    for index in range(start, len(values)):
        aggregate, value = aggregates[index], values[index]
        if aggregate is None or value is None or aggregate in accepted:
            break
        if aggregate.get_entry(outcome, None) is not PENDING or aggregate.is_inactive(PENDING):
            break
        accepted[aggregate] = value
    batch = ValueBatch(event, list(accepted), list(accepted.values()))
    return batch if accepted and _allows_values(context.setup.outcomes[outcome], batch.values) else None


def _is_template(event: Event, context: Context) -> TypeGuard[OutcomeRecorded]:
    """Return whether `event` was written in this file, and sets a value from which nothing else is derived."""
    setup = context.setup
    return (
        type(event) is OutcomeRecorded
        and vars(event).items() >= _OTHER_DEFAULTS.items()
        and event.number == event.sequence
        and event.site == context.state.local_site
        and event.outcome not in setup.component_signs
        and not setup.outcomes[event.outcome].model.is_censorable
    )


def _allows_values(outcome: Outcome, values: Sequence[float]) -> bool:
    """Return whether all `values` are valid. A type that has the mean of any two has all between the extremes."""
    try:
        for value in (min(values), max(values)) if outcome.model.is_closed_under_mean else set(values):
            outcome.check(value)
    except InvalidInput:
        return False
    return True


def apply_batch(context: Context, batch: ValueBatch) -> None:
    """Apply the events of `batch` to the state and to their aggregates."""
    recorded_at = format_timestamp(batch.template.time)
    entries = [Entry(None, "observed", value, recorded_at) for value in batch.values]
    totals.set_first_entries(context.design, context.state, batch.template.outcome, batch.aggregates, entries)
