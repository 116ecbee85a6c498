"""How each event type is shown in a listing: without erased values, and without a site's future slots."""

from typing import Protocol

from tsna_sdk.model.allocation_events import SubjectAllocated
from tsna_sdk.model.derived_events import PilotClosed, RecommendationIssued
from tsna_sdk.model.design import Design
from tsna_sdk.model.events import Event
from tsna_sdk.model.outcome_events import OutcomeEvent
from tsna_sdk.model.sites import SiteOpened
from tsna_sdk.model.trial_events import NoteAdded
lazy from tsna_sdk.domain.erasure import erase_event
lazy from tsna_sdk.domain.explanations import describe_split
lazy from tsna_sdk.model.amendments import EventWithheld


class Erasures(Protocol):
    """The withdrawals in a log that erased data."""

    @property
    def design(self) -> Design: ...

    def is_erased(self, subject: str, member: str | None = None) -> bool:
        """Return whether the data of `subject`, or of its `member`, were erased."""

    def has_erased_data(self, subject: str) -> bool:
        """Return whether the data of `subject`, or of any of its members, were erased."""

    def precedes_erasure(self, event: Event) -> bool:
        """Return whether any data were erased after `event`."""

    def follows_erasure(self, event: Event) -> bool:
        """Return whether any data were erased before `event`."""

    def precedes_old_withdrawal(self, event: Event) -> bool:
        """Return whether a withdrawal under format 2 follows `event`, and has not been repeated to erase the log."""


def redact_allocation(event: SubjectAllocated, erasures: Erasures) -> Event:
    """Drop `slot`, which is the baseline's rank in its wave. The gap in the other ranks would reveal an erased one."""
    if event.slot and erasures.precedes_erasure(event) and erasures.design.baseline:
        return event.model_copy(update={"slot": None})
    return event


def redact_outcome(event: OutcomeEvent, erasures: Erasures) -> Event:
    return withhold_event(event) if erasures.is_erased(event.subject, event.member) else event


def redact_note(event: NoteAdded, erasures: Erasures) -> Event:
    """Withhold a note that may quote an erased value. A note on a cluster may quote any member's."""
    return withhold_event(event) if event.subject and erasures.has_erased_data(event.subject) else event


def redact_pilot_result(event: PilotClosed, erasures: Erasures) -> Event:
    """Regenerate the explanation, which may quote an erased value, and round figures that are not erased yet."""
    if event.merged_from and erasures.follows_erasure(event):
        # The merge rounded it, since the other file may have had the value.
        event = event.model_copy(update={"is_erased": True})
    if not (event.is_erased or erasures.precedes_erasure(event)):
        return event
    if erasures.precedes_old_withdrawal(event):
        event = erase_event(event) or event
    explanation = describe_split(erasures.design, event.sds, event.w_hat, event.shares)
    return event.model_copy(update={"explanation": explanation})


def redact_recommendation(event: RecommendationIssued, erasures: Erasures) -> Event:
    """Withhold a result from before an erasure: its difference from the next result would reveal the value."""
    return withhold_event(event) if erasures.precedes_erasure(event) else event


def redact_site_opening(event: SiteOpened, erasures: Erasures) -> Event:
    return event.model_copy(update={"lists": {}, "escrow": ()})


def withhold_event(event: Event) -> EventWithheld:
    """Return a placeholder with only the metadata, the type and the subject of `event`."""
    metadata = event.model_dump(include=Event.model_fields.keys() - {"type"})
    return EventWithheld(**metadata, is_erased=event.is_erased, withheld=event.type, subject=event.subject_id)
