"""An adverse event as it stands after its corrections."""

import datetime as dt
from dataclasses import dataclass

from tsna_sdk.model.events import ERASED_TEXT
from tsna_sdk.model.formatting import format_observation_label


@dataclass(frozen=True, slots=True)
class AdverseEvent:
    """One adverse event of one subject. It does not name the subject's arm.

    Attributes:
        subject: The subject's current id.
        member: The member's id, in a clustered trial.
        number: Its number among the subject's adverse events in this file, from 1.
        term: What happened, in a few words.
        serious: Whether it is a serious adverse event.
        date: Its onset, if that was given.
        description: Further details, if any.
        recorded_at: When it was first entered, in UTC.
        site: The site that entered it, or None for home.
        needs_acknowledgment: Whether it is serious, and has not been acknowledged in this file since its last change.
        retracted: Whether it was entered in error, and does not count.
        record_id: The `id` of its `AdverseEventRecorded`, which is the same in every file.

    Example:
        >>> trial = Experiment.create("bp.tsna", Design(budget=40))
        >>> print(trial.record_adverse_event(trial.allocate("P-1").subject, term="stroke", serious=True))
        P-1, event 1: stroke (SERIOUS, not acknowledged)
    """

    subject: str
    member: str | None
    number: int
    term: str
    serious: bool
    date: dt.date | None
    description: str | None
    recorded_at: dt.datetime
    site: str | None
    needs_acknowledgment: bool
    retracted: bool
    record_id: str

    @property
    def is_erased(self) -> bool:
        """Whether a withdrawal erased its term, onset and description."""
        return self.term == ERASED_TEXT

    def __str__(self) -> str:
        details = (
            self.serious and "SERIOUS",
            self.needs_acknowledgment and "not acknowledged",
            self.date and f"onset {self.date}",
            self.site and f"at {self.site}",
            self.retracted and "retracted",
        )
        summary = ", ".join(detail for detail in details if detail)
        label = format_observation_label(self.subject, self.member)
        return f"{label}, event {self.number}: {self.term}" + (f" ({summary})" if summary else "")
