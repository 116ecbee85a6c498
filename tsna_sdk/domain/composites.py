"""Derives the stored state and value of a composite primary outcome from those of its components.

An index depends on the control's outcomes, so only the analysis can standardize it. Secondary composites are not
stored, since nothing waits for them.
"""

from math import fsum

from tsna_sdk.domain import totals
from tsna_sdk.domain.setup import Setup
from tsna_sdk.domain.state import State
from tsna_sdk.domain.subject_aggregate import PENDING, Entry, ObservationKey, SubjectAggregate
from tsna_sdk.model.subjects import SubjectState


def update_primary(
    setup: Setup, state: State, aggregate: SubjectAggregate, member: str | None, recorded_at: str, waits: bool = True
) -> dict[ObservationKey, Entry]:
    """Set the primary outcome of the subject or `member` to the mean of its observed components, and return it.

    It is pending while any component is, unless the trial has finished or `waits` is false.
    """
    key = aggregate.get_key(None, member)
    previous = aggregate.entries.get(key, PENDING)
    components = [(aggregate.get_entry(name, member), sign) for name, sign in setup.component_signs.items()]
    values = [sign * entry.value for entry, sign in components if entry.value is not None]
    value = fsum(values) / len(values) if values else None
    new_state: SubjectState = "missing" if value is None else "observed"
    if previous.state == "withdrawn":
        new_state = "withdrawn"
    elif waits and state.can_be_pending(None) and any(entry.state == "pending" for entry, _ in components):
        new_state, value = "pending", None
    entry = previous._replace(member=previous.member or member, state=new_state, value=value, recorded_at=recorded_at)
    totals.set_entry(setup.design, state, aggregate, key, entry)
    return {key: entry}


def resolve_before_withdrawal(
    setup: Setup, state: State, aggregate: SubjectAggregate, member: str | None, recorded_at: str
) -> None:
    """Compute the pending composites of a subject or `member` that withdraws, so that its kept components count."""
    if not setup.component_signs or aggregate.is_empty_cluster:
        return
    members = [member] if member else [entry.member for entry in aggregate.list_member_entries()]
    for name in members or [None]:
        if aggregate.get_entry(None, name).state == "pending":
            update_primary(setup, state, aggregate, name, recorded_at, waits=False)
