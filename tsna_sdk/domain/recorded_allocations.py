"""Allocations whose arms were given outside this file. They use the budget, but no draw.

Their probabilities are unknown, or are not this file's, so each batch is compared apart, in a negative period.
A subject that is entered by its kit keeps the site and the period of that kit's slot, as if the site had been merged.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tsna_sdk.allocation.base import Draw
from tsna_sdk.domain.baselines import build_baseline_fields
from tsna_sdk.domain.commands import Command, CommandContext, Context, Decision, check_not_blank, decide
from tsna_sdk.domain.state import State
from tsna_sdk.model.allocation_events import SubjectAllocated
from tsna_sdk.model.design import MAX_BUDGET, Design
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.formatting import format_list, quote_text
from tsna_sdk.model.subjects import Candidate

# A batch starts a period if it has this many subjects in each open arm, which a variance needs.
MIN_ARM_SIZE_FOR_PERIOD = 2


class KitSlot(NamedTuple):
    """The slot of a sealed site that a kit was packed for."""

    site: str
    stratum: str | None
    draw: Draw


@dataclass(frozen=True)
class RecordAllocations(Command):
    """Enrolls new subjects with the arms that they already have."""

    assignments: Sequence[tuple[Candidate, str | KitSlot]]
    """Each candidate with its arm's name, or with the slot of its kit."""
    period: int
    """From `choose_period`."""
    reason: str
    imported_from: str | None = None


@decide.register(RecordAllocations)
def _decide_recorded_allocations(command: RecordAllocations, context: CommandContext) -> Decision:
    events = []
    for offset, (candidate, assignment) in enumerate(command.assignments):
        fields: dict[str, Any] = dict(context.create_metadata(offset))
        if isinstance(assignment, KitSlot):
            fields |= assignment.draw._asdict() | {"site": assignment.site}
        else:
            fields |= {"arm": assignment, "period": command.period}
        fields |= {"subject": candidate.subject, "stratum": candidate.stratum}
        fields |= build_baseline_fields(context.setup, candidate)
        fields |= {"stage": "recorded", "reason": command.reason, "imported_from": command.imported_from}
        events.append(SubjectAllocated(**fields))
    return Decision(events)


def choose_period(design: Design, state: State, arms: Iterable[str | None]) -> int:
    """Return the period of a batch with `arms`: a new one, or the last one if the batch cannot be compared alone."""
    counts = Counter(arms)
    is_comparable = all(counts[arm] >= MIN_ARM_SIZE_FOR_PERIOD for arm in design.arms if arm not in state.dropped)
    return state.last_recorded_period - 1 if is_comparable else min(state.last_recorded_period, -1)


def convert_to_recorded(event: SubjectAllocated, period: int, reason: str) -> SubjectAllocated:
    """Return a home allocation from another copy of the trial as a recorded one, with the same id and time."""
    return event.model_copy(update={"stage": "recorded", "period": period, "reason": reason, "slot": None})


def validate_recorded_allocation(event: SubjectAllocated, context: Context) -> None:
    """Check what a draw would otherwise guarantee. A replay also derives a kit's arm from the seed."""
    arms, state = context.design.arms, context.state
    if state.local_site:
        raise InvalidInput("stage must not be 'recorded' in a site's own allocation.")
    if event.arm not in arms:
        raise InvalidInput(f"arm must be one of {format_list(arms, 20)}, got {quote_text(event.arm)}.")
    if not event.ticket and (event.period is None or event.period >= 0):
        raise InvalidInput(f"period must be negative in a recorded allocation, got {event.period}.")
    if state.allocated + state.reserved >= MAX_BUDGET:
        raise InvalidInput(f"A trial can have up to {MAX_BUDGET:,} subjects.")
    check_not_blank(event.reason or "")
