"""The methods of `Experiment` that enter and correct outcomes."""

import datetime as dt
from collections.abc import Iterable, Mapping
from typing import Any, SupportsFloat

from tsna_sdk.domain.commands import Command
from tsna_sdk.experiment.base import ExperimentBase
from tsna_sdk.model.censoring import Censored
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.formatting import format_argument
from tsna_sdk.model.ids import Id, clean_text
from tsna_sdk.model.numbers import clean_number, validate_boolean
from tsna_sdk.model.subjects import Reading, Subject
from tsna_sdk.model.visits import parse_date
lazy from tsna_sdk.application import outcomes as batches
lazy from tsna_sdk.domain.measurement_dates import DateMeasurements
lazy from tsna_sdk.domain.observations import CorrectOutcome, MarkMissing, RecordOutcome, ReopenOutcome, WriteOptions
lazy from tsna_sdk.model.job_results import Progress


def _mark_censored(value: SupportsFloat, censored: bool) -> SupportsFloat:
    is_censored = validate_boolean(censored, "censored")
    return Censored(clean_number(value)) if is_censored and not isinstance(value, Censored) else value


class OutcomeMethods(ExperimentBase):
    def _parse_reading(self, subject: object, value: object, outcome: str | None, member: object) -> Reading:
        return self._service.parse_arguments(
            lambda design: batches.parse_reading(design, subject, value, outcome, member)
        )

    def record(
        self,
        subject: Id,
        value: SupportsFloat | Mapping[str, SupportsFloat],
        *,
        outcome: str | None = None,
        member: Id | None = None,
        censored: bool = False,
        date: dt.date | str | None = None,
    ) -> Subject:
        """Store a subject's outcome. The same value again changes nothing.

        Args:
            subject: Its id.
            value: The outcome, with 1 or True for yes. A mapping by name stores several outcomes, or none.
            outcome: The outcome's name. The default is the primary one.
            member: The member's id, in a clustered trial.
            censored: The subject has had no event in `value` days. It stays pending until the horizon, and a later
                time extends this one. In a mapping, give `Censored(days)`.
            date: When it was measured, if not today, as a date or as YYYY-MM-DD. The report compares it with
                `Outcome.due_days`. The same value with another date changes only the date.

        Returns:
            The updated subject.

        Raises:
            UnknownSubject: It has not been allocated, or has no such member.
            OutcomeConflict: It already has another outcome.
            SubjectOut: It is void, or has withdrawn.
            InvalidInput: The design does not allow the value.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> trial.record(trial.allocate().subject, 412.5).outcome
            412.5
        """
        if isinstance(value, Mapping) and (outcome or not value):
            raise InvalidInput(
                "value must be one number, or a non-empty mapping from outcome names to numbers with outcome omitted."
            )
        if isinstance(value, Mapping) and censored:
            raise InvalidInput("censored must be omitted for a mapping. Give a censored time in it as Censored(days).")
        values = value.items() if isinstance(value, Mapping) else [(outcome, _mark_censored(value, censored))]
        readings = [self._parse_reading(subject, number, name, member) for name, number in values]
        commands: list[Command] = [*map(RecordOutcome, readings)]
        if date is not None:
            names = tuple(reading.outcome or self.design.primary.name for reading in readings)
            commands.append(DateMeasurements(readings[0].subject, readings[0].member, names, parse_date(date)))
        return self._service.execute(*commands)[-1]

    def record_many(
        self, outcomes: Mapping[Any, SupportsFloat], *, outcome: str | None = None, progress: Progress | None = None
    ) -> None:
        """Store all of these outcomes, or none.

        Args:
            outcomes: The values by id, as a mapping or as a pandas column indexed by id. In a clustered trial, each key
                is a cluster and a member.
            outcome: The outcome's name. The default is the primary one.
            progress: Called inside the transaction, where it may not call this trial.

        Raises:
            UnknownSubject: A subject has not been allocated.
            OutcomeConflict: A subject already has another outcome.
            SubjectOut: A subject is void, or has withdrawn.
            InvalidInput: The design does not allow a value.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> _ = trial.allocate_roster(["plot-1", "plot-2"])
            >>> trial.record_many({"plot-1": 412.5, "plot-2": 380})
        """
        readings = self._service.parse_arguments(lambda design: batches.parse_readings(design, outcomes, outcome))
        batch = batches.record_batch(self._service, readings, WriteOptions(), progress=progress)
        if batch.refused:
            _, first_error = batch.refused[0]
            raise first_error

    def correct(
        self,
        subject: Id,
        value: SupportsFloat,
        *,
        reason: str,
        outcome: str | None = None,
        member: Id | None = None,
        censored: bool = False,
    ) -> Subject:
        """Replace an outcome. The old one stays in the log.

        Args:
            subject: Its id.
            value: The right outcome.
            reason: The reason, for the log.
            outcome: The outcome's name. The default is the primary one.
            member: The member's id, in a clustered trial.
            censored: The subject has had no event in `value` days.

        Returns:
            The updated subject.

        Raises:
            UnknownSubject: It has not been allocated, or has no such member.
            OutcomeConflict: It has no outcome to correct.
            InvalidInput: The design does not allow the value, or the reason is blank.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> _ = trial.record(trial.allocate("plot-17").subject, 4125)
            >>> trial.correct("plot-17", 412.5, reason="no decimal point").outcome
            412.5
        """
        reading = self._parse_reading(subject, _mark_censored(value, censored), outcome, member)
        return self._service.execute(CorrectOutcome(reading, clean_text(reason, "reason")))[0]

    def mark_missing(
        self, subject: Id, *, reason: str, outcome: str | None = None, member: Id | None = None
    ) -> Subject:
        """Mark an outcome as missing, and retract any value. `record` undoes this, but an ordinary import does not.

        A time that is censored before its horizon is kept, and still counts. `mark_pending` retracts it.

        Args:
            subject: Its id.
            reason: The reason, for the log.
            outcome: The outcome's name. The default is the primary one. A composite stands for its pending components.
            member: The member's id, in a clustered trial. The default is each of the cluster's members who is pending.

        Returns:
            The updated subject.

        Raises:
            UnknownSubject: It has not been allocated.
            InvalidInput: The reason is blank.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> trial.mark_missing(trial.allocate().subject, reason="moved away").state
            'missing'
        """
        return self.mark_many_missing([subject], reason=reason, outcome=outcome, member=member)[0]

    def mark_many_missing(
        self, subjects: Iterable[Id], *, reason: str, outcome: str | None = None, member: Id | None = None
    ) -> list[Subject]:
        """Apply `mark_missing` to all of these subjects in one transaction. Their order does not matter.

        Args:
            subjects: Their ids.
            reason: The reason, for the log.
            outcome: The outcome's name. The default is the primary one.
            member: The member's id within each cluster. The default is each member who is pending.

        Returns:
            The updated subjects.

        Raises:
            UnknownSubject: One has not been allocated.
            InvalidInput: The reason is blank.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> _ = trial.allocate_roster(["plot-1", "plot-2"])
            >>> [subject.state for subject in trial.mark_many_missing(["plot-1", "plot-2"], reason="flooded")]
            ['missing', 'missing']
        """
        if isinstance(subjects, str | bytes) or not isinstance(subjects, Iterable):
            raise InvalidInput(
                f"subjects must be a list of ids, such as ['a', 'b'], got {format_argument(subjects)}. Use "
                "mark_missing for one id."
            )
        readings = [self._parse_reading(subject, ..., outcome, member) for subject in subjects]
        reason = clean_text(reason, "reason")
        return self._service.execute(*(MarkMissing(reading._replace(reason=reason)) for reading in readings))

    def mark_pending(
        self, subject: Id, *, reason: str, outcome: str | None = None, member: Id | None = None
    ) -> Subject:
        """Reset an outcome to pending, after it was recorded or marked missing in error.

        Args:
            subject: Its id.
            reason: The reason, for the log.
            outcome: The outcome's name. The default is the primary one.
            member: The member's id, in a clustered trial.

        Returns:
            The updated subject.

        Raises:
            UnknownSubject: It has not been allocated, or has no such member.
            SubjectOut: It is void, or has withdrawn.
            WrongStage: The outcome is the primary one, and the trial has finished.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> _ = trial.record(trial.allocate("plot-17").subject, 412.5)
            >>> trial.mark_pending("plot-17", reason="that was plot-71's").state
            'pending'
        """
        reading = self._parse_reading(subject, ..., outcome, member)
        return self._service.execute(ReopenOutcome(reading._replace(reason=clean_text(reason, "reason"))))[0]
