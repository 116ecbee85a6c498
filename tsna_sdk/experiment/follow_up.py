"""The methods of `Experiment` for follow-up: due outcomes and adverse events."""

import datetime as dt
from typing import Any

from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.experiment.base import ExperimentBase
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.ids import Id, clean_name, clean_text
from tsna_sdk.model.numbers import validate_boolean, validate_integer
from tsna_sdk.model.visits import MAX_DUE_DAYS, get_local_date, parse_date
lazy from tsna_sdk.application.due_visits import Schedule
lazy from tsna_sdk.domain import adverse_events
lazy from tsna_sdk.model.adverse_events import AdverseEvent
lazy from tsna_sdk.model.fieldwork import DueVisit


class FollowUpMethods(ExperimentBase):
    def list_due_outcomes(
        self,
        *,
        within_days: int = 7,
        site: str | None = None,
        outcome: str | None = None,
        as_of: dt.date | str | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> list[DueVisit]:
        """List who is due or overdue, and for which outcomes.

        If no outcome has `due_days`, the primary one is due after `Fieldwork.usual_wait`.

        Args:
            within_days: Include the visits whose window opens within this many days.
            site: Only the subjects that this site allocated, which can be `home`.
            outcome: Only the visit that has this outcome.
            as_of: The date to count from. The default is today, in this computer's time zone.
            limit: The most visits to return. The cost of a page does not depend on the trial's size.
            offset: How many visits to skip.

        Returns:
            One item for each subject and visit, by site and then with the most overdue first.

        Raises:
            InvalidInput: The trial has no such site or outcome, or a number or the date is invalid.

        Example:
            >>> trial = Experiment.create("bp.tsna", Design(budget=40, outcome=Outcome("sbp", due_days=(5, 9))))
            >>> _ = trial.allocate("P-1")
            >>> [(visit.subject, visit.outcomes) for visit in trial.list_due_outcomes()]
            [('P-1', ('sbp',))]
        """
        today = get_local_date(dt.datetime.now(dt.UTC)) if as_of is None else parse_date(as_of, "as_of")
        if not 1900 < today.year < 3000:
            raise InvalidInput(f"as_of must be between the years 1900 and 3000, got {today}.")
        day_count = min(validate_integer(within_days, "within_days", minimum=0), MAX_DUE_DAYS)
        page_size = None if limit is None else validate_integer(limit, "limit", minimum=0)
        start = validate_integer(offset, "offset", minimum=0)
        site_name = None if site is None else clean_name(site, "site")

        def list_visits(unit: UnitOfWork) -> list[DueVisit]:
            outcome_name = None if outcome is None else unit.design.outcome_named(outcome).name
            return Schedule(unit, today).list_due_visits(day_count, site_name, outcome_name, start, page_size)

        return self._service.read(list_visits)

    def record_adverse_event(
        self,
        subject: Id,
        *,
        term: str,
        serious: bool = False,
        date: dt.date | str | None = None,
        description: str | None = None,
        member: Id | None = None,
    ) -> AdverseEvent:
        """Record an adverse event. A subject can have any number, also after its withdrawal or the trial's finish.

        Args:
            subject: Its id.
            term: What happened, in a few words. The table of harms counts by term, ignoring case.
            serious: Whether it is a serious adverse event, which `status` shows until it is acknowledged.
            date: Its onset, as a date or as YYYY-MM-DD.
            description: Further details, which the report omits.
            member: The member's id, in a clustered trial.

        Returns:
            The adverse event. If a withdrawal erased the subject's data, only `serious` is stored.

        Raises:
            UnknownSubject: It has not been allocated, or has no such member.
            SubjectOut: It is void.
            InvalidInput: The term is blank, or the date is invalid or in the future.

        Example:
            >>> trial = Experiment.create("bp.tsna", Design(budget=40))
            >>> trial.record_adverse_event(trial.allocate("P-1").subject, term="dizziness").number
            1
        """
        fields = _parse_fields(clean_name(term, "term"), serious, date, description)
        command = adverse_events.RecordAdverseEvent(
            subject_id=clean_name(subject),
            member=None if member is None else clean_name(member, "member"),
            term=fields["term"],
            serious=fields.get("serious", False),
            date=fields.get("date"),
            description=fields.get("description") or None,
        )

        def record(unit: UnitOfWork) -> AdverseEvent:
            (row,) = unit.execute(command)
            return adverse_events.fold_adverse_events(row, unit.read_history(row), unit.state)[-1]

        return self._service.write(record)

    def correct_adverse_event(
        self,
        subject: Id,
        number: int | None = None,
        *,
        reason: str,
        term: str | None = None,
        serious: bool | None = None,
        date: dt.date | str | None = None,
        description: str | None = None,
    ) -> AdverseEvent:
        """Correct or update an adverse event. A serious one must then be acknowledged again.

        Args:
            subject: Its subject's id.
            number: Its `AdverseEvent.number`, if the subject has several.
            reason: The reason, for the log.
            term: The new term.
            serious: Whether it is serious.
            date: The new onset.
            description: The new description. An empty one removes it.

        Returns:
            The adverse event as it now stands.

        Raises:
            InvalidInput: The subject has no such adverse event, it is retracted, or no valid field is given.

        Example:
            >>> trial = Experiment.create("bp.tsna", Design(budget=40))
            >>> _ = trial.record_adverse_event(trial.allocate("P-1").subject, term="fall")
            >>> trial.correct_adverse_event("P-1", serious=True, reason="admitted overnight").needs_acknowledgment
            True
        """
        if not (fields := _parse_fields(term, serious, date, description)):
            raise InvalidInput("A correction must give a new term, serious, date or description.")
        target, reason = _parse_target(subject, number), clean_text(reason, "reason")
        return self._change_adverse_event(adverse_events.CorrectAdverseEvent(*target, fields, reason))

    def retract_adverse_event(self, subject: Id, number: int | None = None, *, reason: str) -> AdverseEvent:
        """Stop counting an adverse event that was entered twice, or for the wrong subject. It stays in the log.

        Args:
            subject: Its subject's id.
            number: Its `AdverseEvent.number`, if the subject has several.
            reason: The reason, for the log.

        Returns:
            The adverse event as it now stands.

        Raises:
            InvalidInput: The subject has no such adverse event, or the reason is blank.

        Example:
            >>> trial = Experiment.create("bp.tsna", Design(budget=40))
            >>> _ = trial.record_adverse_event(trial.allocate("P-1").subject, term="rash")
            >>> trial.retract_adverse_event("P-1", reason="it was P-7's").retracted
            True
        """
        target, reason = _parse_target(subject, number), clean_text(reason, "reason")
        return self._change_adverse_event(adverse_events.RetractAdverseEvent(*target, reason))

    def acknowledge_adverse_event(self, subject: Id, number: int | None = None) -> AdverseEvent:
        """Log that a serious adverse event has been seen. One from a site must be acknowledged at home too.

        Args:
            subject: Its subject's id.
            number: Its `AdverseEvent.number`, if several of the subject's are not acknowledged.

        Returns:
            The adverse event as it now stands.

        Raises:
            InvalidInput: The subject has no such adverse event, or it is retracted or not serious.

        Example:
            >>> trial = Experiment.create("bp.tsna", Design(budget=40))
            >>> _ = trial.record_adverse_event(trial.allocate("P-1").subject, term="stroke", serious=True)
            >>> _ = trial.acknowledge_adverse_event("P-1")
            >>> trial.status().unacknowledged_adverse_events
            0
        """
        return self._change_adverse_event(adverse_events.AcknowledgeAdverseEvent(*_parse_target(subject, number)))

    def _change_adverse_event(self, command: adverse_events.ChangeAdverseEvent) -> AdverseEvent:
        def execute_change(unit: UnitOfWork) -> AdverseEvent:
            number = adverse_events.select_adverse_event(command, unit).number
            unit.execute(command)
            row = unit.resolve_subject(command.subject_id)
            return adverse_events.fold_adverse_events(row, unit.read_history(row), unit.state)[number - 1]

        return self._service.write(execute_change)

    def list_adverse_events(self, subject: Id | None = None, *, include_retracted: bool = False) -> list[AdverseEvent]:
        """List the adverse events. A site's file has only those that the site entered.

        Args:
            subject: Only those of the subject that has this id.
            include_retracted: Also list those that were entered in error.

        Returns:
            The adverse events, by subject in allocation order.

        Raises:
            UnknownSubject: The subject has not been allocated.

        Example:
            >>> trial = Experiment.create("bp.tsna", Design(budget=40))
            >>> _ = trial.record_adverse_event(trial.allocate("P-1").subject, term="rash")
            >>> [(event.subject, event.term) for event in trial.list_adverse_events()]
            [('P-1', 'rash')]
        """
        name = None if subject is None else clean_name(subject)
        records = self._service.query(lambda reader: reader.list_adverse_events(name))
        return [record for record in records if include_retracted or not record.retracted]


def _parse_target(subject: object, number: object) -> tuple[str, int | None]:
    return clean_name(subject), None if number is None else validate_integer(number, "number", minimum=1)


def _parse_fields(term: object, serious: object, date: object, description: object) -> dict[str, Any]:
    """Validate the fields of an adverse event, and return those that are not None."""
    fields: dict[str, Any] = {}
    if term is not None:
        fields["term"] = " ".join(clean_name(term, "term").split())
    if serious is not None:
        fields["serious"] = validate_boolean(serious, "serious")
    if date is not None:
        fields["date"] = parse_date(date)
    if description is not None:
        fields["description"] = clean_text(description, "description") if description != "" else ""
    return fields
