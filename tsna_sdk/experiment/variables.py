"""The methods of `Experiment` that amend the design, and record baselines after the allocation."""

from collections.abc import Iterable, Mapping
from typing import Any

from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.experiment.base import ExperimentBase
from tsna_sdk.model.baselines import BaselineOptions, GivenBaseline
from tsna_sdk.model.covariate import Covariate
from tsna_sdk.model.design import Design
from tsna_sdk.model.design_amendments import Declaration
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.ids import clean_text
from tsna_sdk.model.numbers import validate_boolean
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.variables import as_list
lazy from tsna_sdk.application import baselines as batches
lazy from tsna_sdk.domain.design_amendments import AmendDesign
lazy from tsna_sdk.model.job_results import Progress


class VariableMethods(ExperimentBase):
    def amend_design(
        self,
        *,
        add_outcomes: Declaration[Outcome] | Iterable[Declaration[Outcome]] = (),
        add_baselines: Declaration[Covariate] | Iterable[Declaration[Covariate]] = (),
        add_subgroups: str | Iterable[str] = (),
        reason: str,
    ) -> Design:
        """Add outcomes, baselines or subgroups to the locked design, or change how one is declared.

        The draws, π̂ and the interim analyses go on using the original design. The report says whether the amendment
        came before any view of the results. A site learns of it when its file is reissued.

        Args:
            add_outcomes: Secondary outcomes. One that has the name of a declared outcome changes that one: an `Outcome`
                sets its goal, type and limits, and a mapping sets only its own keys.
            add_baselines: Baselines. One that has the name of a declared baseline changes that one in the same way.
            add_subgroups: Baselines by which to estimate separate effects. After a view, they are exploratory.
            reason: The reason, for the log.

        Returns:
            The amended design, which `design` now is too.

        Raises:
            InvalidDesign: A declaration is invalid, does not allow a stored value, or changes the primary outcome's
                goal, type or limits.
            InvalidInput: Nothing is given, or the reason is blank.
            HomeOnly: This is a site's file.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400, outcome=["yield_kg", "in_debt"]))
            >>> in_debt = Outcome("in_debt", goal="minimize", binary=True)
            >>> design = trial.amend_design(add_outcomes=[in_debt, "income"], reason="a second survey")
            >>> [(outcome.name, outcome.goal) for outcome in design.other_outcomes]
            [('in_debt', 'minimize'), ('income', 'maximize')]
        """
        outcomes, covariates, subgroups = map(as_list, (add_outcomes, add_baselines, add_subgroups))
        if not (outcomes or covariates or subgroups):
            raise InvalidInput("There is nothing to amend: give an outcome, a baseline or a subgroup.")
        command = AmendDesign(outcomes, covariates, subgroups, clean_text(reason, "reason"))

        def amend(unit: UnitOfWork) -> Design:
            unit.execute(command)
            return unit.design

        return self._service.write(amend)

    def record_baselines(
        self,
        baselines: Mapping[Any, GivenBaseline],
        *,
        reason: str,
        correct: bool = False,
        progress: Progress | None = None,
    ) -> None:
        """Store baselines that were measured before treatment, but arrive after allocation: all of them, or none.

        Args:
            baselines: By id, a subject's baselines as `allocate` takes them. In a clustered trial, a key may also be a
                cluster and a member. A blank, or the same value again, changes nothing.
            reason: The reason, for the log.
            correct: Replace stored values that differ.
            progress: Called inside the transaction, where it may not call this trial.

        Raises:
            UnknownSubject: A subject has not been allocated, or has no such member.
            OutcomeConflict: A subject already has another value, and `correct` is off.
            SubjectOut: A subject is void, or has withdrawn.
            InvalidInput: The design does not allow a value.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400, baseline=["kg", "soil"]))
            >>> _ = trial.allocate("plot-17")
            >>> trial.record_baselines({"plot-17": {"kg": 380, "soil": "clay"}}, reason="late data entry")
            >>> trial.subject("plot-17").baseline
            {'kg': 380.0, 'soil': 'clay'}
        """
        options = BaselineOptions(clean_text(reason, "reason"), validate_boolean(correct, "correct"))
        rows = self._service.parse_arguments(lambda design: batches.parse_rows(design, baselines))
        result = self._service.write(lambda unit: batches.record_rows(unit, rows, options, progress=progress))
        if result.refused:
            _, first_error = result.refused[0]
            raise first_error
