"""What a withdrawal erases from an event. Each event class declares that in `personal_fields` and `retain_fields`."""

from collections.abc import Sequence, Set

from tsna_sdk.model.allocation_events import SubjectAllocated
from tsna_sdk.model.amendments import SubjectAmended, SubjectWithdrawn
from tsna_sdk.model.baseline_events import BaselinesRecorded
from tsna_sdk.model.baselines import unpack_baseline
from tsna_sdk.model.events import ERASED_TEXT, Event
from tsna_sdk.model.ids import get_member_key


def erase_event[E: Event](event: E, member: str | None = None) -> E | None:
    """Return `event` without the data of its subject, or of `member`. Return None if it has none to erase."""
    retained = event.retain_fields(member)
    if retained is None:
        return None
    changes = {name: retained.get(name, event.personal_fields[name]) for name in event.list_personal_fields()}
    for name, new_value in changes.items():
        value = getattr(event, name)
        # A measurement can equal its placeholder, and leaving it would reveal that.
        if value != new_value or (isinstance(value, float) and not event.is_erased):
            return event.model_copy(update=changes | {"is_erased": True})
    return None


def erase_cluster_summary(history: Sequence[Event], names: Sequence[str], member_names: Set[str]) -> list[Event]:
    """Return a cluster's allocation without the baselines `member_names`, if it has any of them.

    Minimization logs the members' means, which would reveal an erased member's values. `names` are the design's.
    """
    allocation, erased_names = history[0], set(member_names)
    # A site's file only lists a cluster that was allocated elsewhere.
    if not isinstance(allocation, SubjectAllocated):
        return []
    # A value that was corrected for the whole cluster is not its members' mean.
    for event in history:
        if isinstance(event, SubjectAmended | BaselinesRecorded):
            erased_names -= set(event.baselines if isinstance(event, SubjectAmended) else event.baselines.get("", ()))
    values = unpack_baseline(names, allocation.baseline)
    if erased_names.isdisjoint(values):
        return []
    remaining = {name: value for name, value in values.items() if name not in erased_names}
    return [allocation.model_copy(update={"baseline": remaining or None, "is_erased": True})]


def has_measurements(event: Event) -> bool:
    """Return whether the erased `event` had an outcome or a baseline, and not only text."""
    # A placeholder can be the field's default, as for a baseline, and then no personal field is left.
    names = event.list_personal_fields()
    return not names or any(event.personal_fields[name] != ERASED_TEXT for name in names)


def list_withdrawals(history: Sequence[Event], member: str | None) -> list[SubjectWithdrawn]:
    """Return the withdrawals in `history` of the whole subject, or of `member`."""
    keys = "", get_member_key(member)
    return [event for event in history if isinstance(event, SubjectWithdrawn) and get_member_key(event.member) in keys]


def needs_erasure(history: Sequence[Event], member: str | None) -> bool:
    """Return whether withdrawing again would erase more: a withdrawal under format 2, or a note added since."""
    if all(withdrawal.erased is None for withdrawal in list_withdrawals(history, member)):
        return True
    return any(erase_event(event, member) for event in history)
