"""The events that record, correct, retract and reopen an outcome."""

from typing import Literal

from pydantic import Field

from tsna_sdk.model.censoring import FollowUp, format_time
from tsna_sdk.model.events import ERASED_TEXT, SubjectEvent
from tsna_sdk.model.formatting import format_count, format_exact, format_observation_label


class ObservationEvent(SubjectEvent):
    """An event on one outcome of one subject or member."""

    outcome: str | None = None
    member: str | None = None
    # For a time to event, whether the subject stays in follow-up. It is no personal field, since a replay needs it.
    follow_up: FollowUp | None = Field(default=None, exclude_if=lambda follow_up: follow_up is None)

    def _format_value(self, value: float | None) -> str:
        return format_time(value) if self.follow_up else format_exact(value)

    def _format_label(self) -> str:
        return format_observation_label(self.subject, self.member, self.outcome)


class OutcomeRecorded(ObservationEvent):
    """An outcome was recorded.

    Attributes:
        subject: Its subject's id.
        value: The outcome.
        averaged: For an average of rows, how many members are behind its mean.
        members_lost: For an average of rows, how many members were listed with no outcome.
        outcome: The outcome's name, or None for the primary one.
        member: The member's id, in a clustered trial.
        follow_up: For a time to event, whether follow-up `continues` or has `ended`. A negative time is censored.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> _ = trial.subscribe(lambda event: print(event.value), OutcomeRecorded)
        >>> _ = trial.record(trial.allocate().subject, 412.5)
        412.5
    """

    type: Literal["outcome_recorded"] = "outcome_recorded"
    value: float
    averaged: int | None = None
    members_lost: int | None = None

    personal_fields = {"value": 0.0}

    @property
    def previous(self) -> None:
        """The outcome that this event replaced, which is none."""
        return None

    def _describe_action(self) -> str:
        mean = f", the mean of {format_count(self.averaged, 'row')}" if self.averaged else ""
        return f"recorded {self._format_value(self.value)} for {self._format_label()}{mean}"


class OutcomeCorrected(ObservationEvent):
    """An outcome was replaced.

    Attributes:
        subject: Its subject's id.
        value: The new outcome.
        previous: The outcome that it replaced.
        reason: The reason that the user gave.
        averaged: For an average of rows, how many members are behind its mean.
        members_lost: For an average of rows, how many members were listed with no outcome.
        outcome: The outcome's name, or None for the primary one.
        member: The member's id, in a clustered trial.
        follow_up: For a time to event, whether follow-up `continues` or has `ended`. A negative time is censored.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> _ = trial.record(trial.allocate("plot-1").subject, 4125)
        >>> _ = trial.correct("plot-1", 412.5, reason="no decimal point")
        >>> trial.history("plot-1")[-1].previous
        4125.0
    """

    type: Literal["outcome_corrected"] = "outcome_corrected"
    value: float
    previous: float
    reason: str
    averaged: int | None = None
    members_lost: int | None = None

    personal_fields = {"value": 0.0, "previous": 0.0, "reason": ERASED_TEXT}

    def _describe_action(self) -> str:
        change = f"from {self._format_value(self.previous)} to {self._format_value(self.value)}"
        return f"corrected {self._format_label()} {change}: {self.reason}"


class OutcomeMissing(ObservationEvent):
    """An outcome was marked missing, or its value was retracted.

    Attributes:
        subject: Its subject's id.
        reason: The reason that the user gave.
        previous: The value that was retracted, if there was one.
        at_finish: Whether it was still pending when someone finished the trial.
        members_lost: For an average of rows, how many members were listed with no outcome.
        outcome: The outcome's name, or None for the primary one.
        member: The member's id, in a clustered trial.
        follow_up: For a time to event, whether follow-up `continues` or has `ended`. A negative time is censored.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> _ = trial.mark_missing(trial.allocate("plot-1").subject, reason="flooded")
        >>> trial.history("plot-1")[-1].reason
        'flooded'
    """

    type: Literal["outcome_missing"] = "outcome_missing"
    reason: str
    previous: float | None = None
    at_finish: bool = False
    members_lost: int | None = None

    personal_fields = {"previous": 0.0, "reason": ERASED_TEXT}

    @property
    def value(self) -> None:
        """The subject's outcome after this event, which is none."""
        return None

    def _describe_action(self) -> str:
        if self.follow_up and self.previous is None:
            return f"ended the follow-up of {self._format_label()}, whose time so far counts: {self.reason}"
        retracted = "" if self.previous is None else f", withdrawing {self._format_value(self.previous)}"
        return f"marked {self._format_label()} missing{retracted}: {self.reason}"


class OutcomeReopened(ObservationEvent):
    """An outcome that was recorded or marked missing by mistake became pending again.

    Attributes:
        subject: Its subject's id.
        reason: The reason that the user gave.
        previous: The value that was retracted, if there was one.
        outcome: The outcome's name, or None for the primary one.
        member: The member's id, in a clustered trial.
        follow_up: For a time to event, whether follow-up `continues` or has `ended`. A negative time is censored.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> _ = trial.record(trial.allocate("plot-1").subject, 412), trial.mark_pending("plot-1", reason="not its own")
        >>> trial.history("plot-1")[-1].previous
        412.0
    """

    type: Literal["outcome_reopened"] = "outcome_reopened"
    reason: str
    previous: float | None = None

    personal_fields = {"previous": 0.0, "reason": ERASED_TEXT}

    @property
    def value(self) -> None:
        """The subject's outcome after this event, which is none."""
        return None

    def _describe_action(self) -> str:
        retracted = "" if self.previous is None else f", taking back {self._format_value(self.previous)}"
        return f"marked {self._format_label()} pending again{retracted}: {self.reason}"


OutcomeEvent = OutcomeRecorded | OutcomeCorrected | OutcomeMissing | OutcomeReopened
