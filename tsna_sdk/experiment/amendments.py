"""The methods of `Experiment` that amend or annotate what was entered."""

from typing import Any

from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.experiment.base import ExperimentBase
from tsna_sdk.model.baselines import BaselineSchema, GivenBaseline
from tsna_sdk.model.censored_records import decode_subject
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.ids import Id, clean_name, clean_text
from tsna_sdk.model.numbers import validate_boolean
from tsna_sdk.model.subjects import Subject
lazy from tsna_sdk.application.reader import TrialReader
lazy from tsna_sdk.domain.amendments import AmendSubject, VoidSubject, WithdrawSubject
lazy from tsna_sdk.domain.annotations import AddNote, DescribeStudy, read_description
lazy from tsna_sdk.domain.blinding import EndBlinding
lazy from tsna_sdk.experiment.held_entries import HeldEntryStore
lazy from tsna_sdk.model.description import Description


class AmendmentMethods(ExperimentBase):
    def void(self, subject: Id, *, reason: str) -> Subject:
        """Void a subject that was allocated in error and never treated. This is permanent.

        Its slot returns to the budget. Its draw is not used again, and its id cannot be allocated again. If the subject
        is real and only its id is wrong, use `amend`.

        Args:
            subject: Its id.
            reason: The reason, for the log.

        Returns:
            The subject, whose state is now `void`.

        Raises:
            UnknownSubject: It has not been allocated.
            OutcomeConflict: It has, or once had, an outcome.
            SubjectOut: It has withdrawn.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> trial.void(trial.allocate("3").subject, reason="a slip of the keys").state
            'void'
        """
        return self._service.execute(VoidSubject(clean_name(subject), clean_text(reason, "reason")))[0]

    def amend(self, subject: Id, *, id: Id | None = None, baseline: GivenBaseline = None, reason: str) -> Subject:
        """Correct a subject's id or baselines. Its arm and stratum do not change.

        Args:
            subject: Its id.
            id: The right id. The subject is still found under the old one, which nobody else can have.
            baseline: The right baseline, or a mapping of those to change, where None removes one.
            reason: The reason, for the log.

        Returns:
            The updated subject.

        Raises:
            UnknownSubject: It has not been allocated.
            DuplicateSubject: Another subject has or had the new id.
            SubjectOut: It is void or has withdrawn its data, or the new id is excluded.
            InvalidInput: There is nothing to change, or the id or a baseline cannot be used.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> _ = trial.amend(trial.allocate("plot-71").subject, id="plot-17", reason="digits swapped")
            >>> trial.subject("plot-71").subject
            'plot-17'
        """
        subject_id, reason = clean_name(subject), clean_text(reason, "reason")
        new_id = None if id is None else clean_name(id)
        new_baselines = self._service.parse_arguments(
            lambda design: BaselineSchema(design.covariates).parse_changes(baseline)
        )
        if not new_id and not new_baselines:
            raise InvalidInput("There is nothing to amend: id or baseline is required.")
        return self._service.execute(AmendSubject(subject_id, new_id, new_baselines, reason))[0]

    def withdraw(self, subject: Id, *, reason: str, keep_data: bool = False, member: Id | None = None) -> Subject:
        """Withdraw a subject permanently, as when consent is withdrawn. No import or merge reverses this.

        Its outcomes, baselines and notes are erased from the trial's file, and it counts as lost. Earlier backups and
        site files still hold them. Withdrawing again erases a subject who withdrew before TSNA could erase.

        Args:
            subject: Its id.
            reason: The reason, for the log. It is not erased.
            keep_data: The subject agreed that its values so far still count. No more are taken.
            member: In a clustered trial, the one member who withdraws. The default is the whole cluster.

        Returns:
            The updated subject. Unless it is void or only a member left, its state is `withdrawn`.

        Raises:
            UnknownSubject: It has not been allocated, or has no such member.
            SubjectOut: Its data is to be kept, and it is void or has withdrawn its data already.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> _ = trial.record(trial.allocate("plot-17").subject, 412.5)
            >>> trial.withdraw("plot-17", reason="took back consent").outcome is None
            True
        """
        keep_data = validate_boolean(keep_data, "keep_data")
        subject_id, reason = clean_name(subject), clean_text(reason, "reason")
        member_id = None if member is None else clean_name(member, "member")

        def withdraw_and_purge(unit: UnitOfWork) -> Subject:
            (row,) = unit.execute(WithdrawSubject(subject_id, member_id, keep_data, reason))
            # Even if it has withdrawn already: on a server, the purge that follows an erasure can be interrupted.
            if not keep_data:
                unit.transaction.request_purge()
            return decode_subject(unit.design, row)

        row = self._service.write(withdraw_and_purge)
        HeldEntryStore(self).delete_withdrawn()
        return row

    def add_note(self, text: str, *, subject: Id | None = None) -> None:
        """Add a note, such as a protocol deviation, to the log. It changes no result.

        Args:
            text: The note.
            subject: The id of the subject that it concerns, if any.

        Raises:
            UnknownSubject: That subject has not been allocated.
            InvalidInput: The note is blank or too long.

        Example:
            >>> Experiment.create("maize.tsna", Design(budget=400)).add_note("the rains came late")
        """
        note = clean_text(text, "note")
        name = None if subject is None else clean_name(subject)
        self._service.execute(AddNote(note, name))

    def reveal_all(self, *, reason: str) -> None:
        """Unblind a blinded trial permanently, and log that. Home then shows every arm, and the result.

        Args:
            reason: The reason, for the log and the report. Before the finish, the report counts it as a deviation.

        Raises:
            WrongStage: The design is not blinded.
            HomeOnly: This is a site's file.

        Example:
            >>> trial = Experiment.create("drug.tsna", Design(budget=400, blinded=True))
            >>> trial.reveal_all(reason="database lock")
            >>> trial.status().blinded
            False
        """
        self._service.execute(EndBlinding(clean_text(reason, "reason")))

    def describe(self, *, reason: str | None = None, **fields: Any) -> Description:
        """Describe the study for the protocol and the report. Each change is logged, and none alters a result.

        Args:
            reason: Why it changed, for the log and the report.
            fields: Those of a `Description`. The rest stay as they are, and None or blank text clears one. With none
                at all, this only reads.

        Returns:
            The updated description.

        Raises:
            InvalidInput: A field is unknown or cannot be used.
            HomeOnly: This is a site's file.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400, treatment="voucher"))
            >>> _ = trial.describe(title="Vouchers for maize", interventions={"voucher": "50 kg of fertilizer"})
            >>> trial.describe().title
            'Vouchers for maize'
        """
        if not fields:
            return self._service.query(TrialReader.get_description)
        reason = None if reason is None else clean_text(reason, "reason")

        def describe_study(unit: UnitOfWork) -> Description:
            unit.execute(DescribeStudy(fields, reason))
            return read_description(unit)

        return self._service.write(describe_study)
