"""The events of follow-up: the dates of allocations and measurements, and adverse events."""

import datetime as dt
from typing import Literal

from tsna_sdk.model.events import ERASED_TEXT, SubjectEvent
from tsna_sdk.model.formatting import format_list, format_observation_label


class AllocationDated(SubjectEvent):
    """The date on which a subject was given an arm outside this file was entered or changed.

    Attributes:
        subject: The subject's id.
        date: When it was given its arm.
        allocated_at: The subject's new `allocated_at`: noon on that date where it was entered, if that has passed.

    Example:
        >>> trial = Experiment.create("bp.tsna", Design(budget=40))
        >>> _ = trial.record_allocations({"P-1": "control"}, reason="a lottery", assigned_on="2025-03-31")
        >>> print(trial.history("P-1")[-1].date)
        2025-03-31
    """

    type: Literal["allocation_dated"] = "allocation_dated"
    date: dt.date
    allocated_at: dt.datetime

    def _describe_action(self) -> str:
        return f"recorded that {self.subject} was allocated on {self.date}"


class MeasurementDated(SubjectEvent):
    """The date on which recorded values were measured was given or changed.

    Attributes:
        subject: The subject's id.
        member: The member's id, in a clustered trial.
        outcomes: The outcomes' names.
        date: When they were measured.

    Example:
        >>> from datetime import date
        >>> trial = Experiment.create("bp.tsna", Design(budget=40, outcome=Outcome("sbp", due_days=0)))
        >>> _ = trial.record(trial.allocate("P-1").subject, 128, date=date.today())
        >>> trial.history("P-1")[-1].outcomes
        ('sbp',)
    """

    type: Literal["measurement_dated"] = "measurement_dated"
    member: str | None = None
    outcomes: tuple[str, ...]
    date: dt.date

    personal_fields = {"date": dt.date.min}

    def _describe_action(self) -> str:
        label = format_observation_label(self.subject, self.member)
        return f"dated {format_list(self.outcomes)} of {label} {self.date}"


class AdverseEventEntry(SubjectEvent):
    """An event on one adverse event of one subject or member."""

    member: str | None = None

    def _format_label(self) -> str:
        return format_observation_label(self.subject, self.member)


class AdverseEventRecorded(AdverseEventEntry):
    """An adverse event was reported. A withdrawal erases its details, but it is still counted.

    Attributes:
        subject: The subject's id.
        member: The member's id, in a clustered trial.
        term: What happened, in a few words.
        serious: Whether it is a serious adverse event.
        date: Its onset, if that was given.
        description: Further details, if any.

    Example:
        >>> trial = Experiment.create("bp.tsna", Design(budget=40))
        >>> _ = trial.subscribe(lambda event: print(event.term, event.serious), AdverseEventRecorded)
        >>> _ = trial.record_adverse_event(trial.allocate().subject, term="syncope", serious=True)
        syncope True
    """

    type: Literal["adverse_event_recorded"] = "adverse_event_recorded"
    term: str
    serious: bool = False
    date: dt.date | None = None
    description: str | None = None

    personal_fields = {"term": ERASED_TEXT, "date": None, "description": None}

    def _describe_action(self) -> str:
        kind = "a SERIOUS adverse event" if self.serious else "an adverse event"
        return f"recorded {kind} of {self._format_label()}: {self.term}"


class AdverseEventChange(AdverseEventEntry):
    """An event on an adverse event that was recorded earlier. `record_id` is the id of that event."""

    record_id: str


class AdverseEventCorrected(AdverseEventChange):
    """An adverse event was corrected or updated. A field that is None did not change.

    Attributes:
        subject: The subject's id.
        member: The member's id, in a clustered trial.
        record_id: The `id` of its `AdverseEventRecorded`.
        term: The new term.
        serious: Whether it is now serious.
        date: The new onset.
        description: The new description, which is empty if it was removed.
        reason: The reason that the user gave.

    Example:
        >>> trial = Experiment.create("bp.tsna", Design(budget=40))
        >>> _ = trial.record_adverse_event(trial.allocate("P-1").subject, term="fall")
        >>> _ = trial.correct_adverse_event("P-1", serious=True, reason="admitted overnight")
        >>> trial.history("P-1")[-1].serious
        True
    """

    type: Literal["adverse_event_corrected"] = "adverse_event_corrected"
    term: str | None = None
    serious: bool | None = None
    date: dt.date | None = None
    description: str | None = None
    reason: str

    personal_fields = {"term": ERASED_TEXT, "date": None, "description": None, "reason": ERASED_TEXT}

    def _describe_action(self) -> str:
        changes = {
            f"the term to {self.term}": self.term,
            f"the grade to {'SERIOUS' if self.serious else 'not serious'}": self.serious,
            f"the onset to {self.date}": self.date,
            "the description": self.description,
        }
        summary = format_list(text for text, value in changes.items() if value is not None)
        return f"corrected an adverse event of {self._format_label()}, changing {summary or 'details'}: {self.reason}"


class AdverseEventRetracted(AdverseEventChange):
    """An adverse event that was entered in error no longer counts.

    Attributes:
        subject: The subject's id.
        member: The member's id, in a clustered trial.
        record_id: The `id` of its `AdverseEventRecorded`.
        reason: The reason that the user gave.
        serious: Whether it was serious then. If only another file had made it serious, the retraction has no effect.

    Example:
        >>> trial = Experiment.create("bp.tsna", Design(budget=40))
        >>> _ = trial.record_adverse_event(trial.allocate("P-1").subject, term="rash")
        >>> _ = trial.retract_adverse_event("P-1", reason="it was P-7's")
        >>> trial.history("P-1")[-1].reason
        "it was P-7's"
    """

    type: Literal["adverse_event_retracted"] = "adverse_event_retracted"
    reason: str
    serious: bool = False

    personal_fields = {"reason": ERASED_TEXT}

    def _describe_action(self) -> str:
        return f"retracted an adverse event of {self._format_label()}: {self.reason}"


class AdverseEventAcknowledged(AdverseEventChange):
    """Someone confirmed having seen a serious adverse event. A site's acknowledgment does not count at home.

    Attributes:
        subject: The subject's id.
        member: The member's id, in a clustered trial.
        record_id: The `id` of its `AdverseEventRecorded`.

    Example:
        >>> trial = Experiment.create("bp.tsna", Design(budget=40), operator="monitor")
        >>> _ = trial.record_adverse_event(trial.allocate("P-1").subject, term="stroke", serious=True)
        >>> _ = trial.acknowledge_adverse_event("P-1")
        >>> print(trial.last_saved())
        monitor acknowledged a serious adverse event of P-1
    """

    type: Literal["adverse_event_acknowledged"] = "adverse_event_acknowledged"

    def _describe_action(self) -> str:
        return f"acknowledged a serious adverse event of {self._format_label()}"
