"""The methods of `Experiment` that allocate subjects and change the sample size."""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any

from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.experiment.base import ExperimentBase
from tsna_sdk.model.baselines import GivenBaseline
from tsna_sdk.model.ids import Id, clean_name, clean_text
from tsna_sdk.model.numbers import clean_number
from tsna_sdk.model.subjects import Allocation, Candidate
lazy from tsna_sdk.application import recorded_allocations, rosters
lazy from tsna_sdk.domain.budget import CloseEnrollment, SetBudget, SetFunds, parse_budget
lazy from tsna_sdk.domain.derived_events import ClosePilot
lazy from tsna_sdk.domain.screening import ExcludeSubject, ReadmitSubject
lazy from tsna_sdk.model.job_results import Progress
lazy from tsna_sdk.model.roster import CandidateParser, validate_count


class EnrollmentMethods(ExperimentBase):
    def allocate(
        self,
        subject: Id | None = None,
        *,
        extend_pilot: bool = False,
        stratum: Id | float | None = None,
        baseline: GivenBaseline = None,
        members: Iterable[Id] | Mapping[Any, GivenBaseline] = (),
    ) -> Allocation:
        """Allocate a subject to an arm. Repeating an id returns the same arm, and uses no slot.

        Args:
            subject: Its id. The default is the next free number.
            extend_pilot: Keep enrolling at equal shares while the pilot waits for its outcomes.
            stratum: Its stratum, if the design has strata. A crossed one is named as in `north/f`.
            baseline: Its baseline as a number, or a mapping from names to numbers and categories, with gaps left out.
            members: A cluster's members. Once any are listed, it waits for each and takes no others. A repeat adds
                more. A mapping gives each member's own baselines.

        Returns:
            The allocation.

        Raises:
            AwaitingPilot: The pilot is full, and its outcomes are due.
            EnrollmentClosed: The budget is spent, or the trial has stopped or finished.
            NotRestored: The file is a backup.
            TrialBlinded: This is a blinded trial's home, which enrolls only through site files.
            DuplicateSubject: The id differs from an existing id only in case or number format.
            SubjectOut: The id is void, withdrawn or excluded.
            InvalidInput: The id, stratum or baseline cannot be used, or a repeat brings another.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> trial.allocate("plot-17").arm == trial.allocate("plot-17").arm
            True
        """
        name = None if subject is None else clean_name(subject)
        declared_stratum = None if stratum is None else self.design.check_stratum(stratum)
        baseline_values, member_ids = self._service.parse_arguments(
            lambda design: CandidateParser(design).parse_details(baseline, members)
        )

        def allocate(unit: UnitOfWork) -> Allocation:
            candidate = Candidate(
                name or rosters.generate_subject_id(unit), declared_stratum, baseline_values, member_ids
            )
            return rosters.allocate_subject(unit, candidate, extend_pilot)

        return self._service.write(allocate)

    def allocate_roster(
        self,
        subjects: Iterable[Id | Candidate],
        *,
        count: int | None = None,
        extend_pilot: bool = False,
        progress: Progress | None = None,
    ) -> list[Allocation]:
        """Allocate a random part of a roster, as large as the stage allows. Call it again for those who had to wait.

        Args:
            subjects: Ids or, with strata, baselines or members, candidates. Their order does not matter.
            count: Allocate a random wave of at most this many. Arms can be dropped, or the trial stopped, between
                waves. In a trial that can stop early, the default is a quarter of the budget.
            extend_pilot: Keep enrolling at equal shares while the pilot waits for its outcomes.
            progress: Called inside the transaction, where it may not call this trial.

        Returns:
            Everyone on the roster who has an arm, in the roster's order, apart from the void and the withdrawn.

        Raises:
            DuplicateSubject: The roster lists a subject twice.
            NotRestored: The file is a backup.
            InvalidInput: An id, stratum or baseline cannot be used.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> len(trial.allocate_roster(f"plot-{number}" for number in range(400))) == trial.design.pilot_size
            True
        """
        roster = rosters.build_roster(self._service.read_design(), subjects)
        wave_size = validate_count(count)
        result = self._service.write(
            lambda unit: rosters.allocate_roster(unit, roster, extend_pilot, wave_size, progress)
        )
        return [allocation for allocation in result.allocations if allocation]

    def record_allocations(
        self,
        arms: Mapping[Any, Id],
        *,
        reason: str,
        by_kit: bool = False,
        assigned_on: date | str | Mapping[Any, date | str] | None = None,
    ) -> list[Allocation]:
        """Enroll subjects with arms that were given outside this file, as by a public lottery. Nothing is drawn.

        They have the stage `recorded`, and count toward the pilot and the budget, which grows if it must. Each call's
        subjects are compared among themselves, unless an arm has under two: they then join the previous call's.

        Args:
            arms: Each subject's arm, by its id or its `Candidate`.
            reason: Where the arms came from, for the log and the report.
            by_kit: The values are the numbers of kits that a sealed site gave out, whose file is lost. The subjects
                are then that site's, as if it had been merged.
            assigned_on: When the arms were given: one date, or dates by id. Due dates count from it, or else from
                today. Repeat the call to add or change it.

        Returns:
            The allocations, in the order given, apart from the void and the withdrawn.

        Raises:
            DuplicateSubject: A subject already has another arm, or a kit has another subject.
            EnrollmentClosed: The trial has finished. Kits are accepted even then, as are arms after a write-off.
            HomeOnly: This is a site's file.
            TrialBlinded: The trial is blinded, and `by_kit` is false.
            InvalidInput: An id, arm, kit, stratum or baseline cannot be used. Nobody is enrolled.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> _ = trial.record_allocations({"plot-1": "control", "plot-2": "treatment"}, reason="a public lottery")
            >>> trial.subject("plot-1").stage
            'recorded'
        """
        roster, assignments = recorded_allocations.parse_assignments(self._service.read_design(), arms, by_kit)
        text = clean_text(reason, "reason")
        dates = recorded_allocations.parse_dates(roster, assigned_on)
        result = self._service.write(
            lambda unit: recorded_allocations.record_roster(unit, roster, assignments, text, dates=dates)
        )
        return [allocation for allocation in result.allocations if allocation]

    def close_pilot(self, *, reason: str) -> None:
        """Set π̂ from the pilot outcomes recorded so far. Later outcomes still count in the result.

        Args:
            reason: The reason, for the log.

        Raises:
            WrongStage: The pilot is closed already, or has no subjects.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> _ = trial.allocate_roster(range(400))
            >>> trial.close_pilot(reason="planting starts")
            >>> trial.status().stage
            'adaptive'
        """
        self._service.execute(ClosePilot(clean_text(reason, "reason")))

    def exclude(self, subject: Id, *, reason: str) -> None:
        """Exclude a screened candidate from allocation. Rosters and imports then skip the id.

        Args:
            subject: Their id.
            reason: Why, for the log and the report's flow diagram.

        Raises:
            DuplicateSubject: The id has been allocated.
            InvalidInput: The id does not fit the design's pattern.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> trial.exclude("plot-9", reason="grows no maize")
            >>> trial.status().excluded
            1
        """
        self._service.execute(ExcludeSubject(clean_name(subject), clean_text(reason, "reason")))

    def readmit(self, subject: Id, *, reason: str) -> None:
        """Lift an exclusion, so that the id can be allocated.

        Args:
            subject: The id.
            reason: The reason, for the log.

        Raises:
            UnknownSubject: It is not excluded.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> trial.exclude("plot-9", reason="grows no maize")
            >>> trial.readmit("plot-9", reason="sowed late")
        """
        self._service.execute(ReadmitSubject(clean_name(subject), clean_text(reason, "reason")))

    def set_budget(self, budget: int, *, reason: str) -> None:
        """Raise or cut the budget. This opens enrollment again if it was closed, or if the budget was spent.

        The looks move with the budget, and the pilot keeps its size. If anyone has viewed the comparison by then, the
        result has the wider interval that allows for any number of looks.

        Args:
            budget: How many subjects in all. In a trial with funds, it is a cap.
            reason: The reason, for the log.

        Raises:
            InvalidInput: The trial already has more subjects than that.
            WrongStage: It has finished, or its stopping rule has ended enrollment.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> trial.set_budget(600, reason="a second grant")
            >>> trial.status().budget, trial.design.budget
            (600, 400)
        """
        self._service.execute(SetBudget(parse_budget(budget), clean_text(reason, "reason")))

    def set_funds(self, funds: float, *, reason: str) -> None:
        """Raise or cut the total to spend. The budget is derived again, and otherwise this acts like `set_budget`.

        Args:
            funds: The new total, with what is already spent.
            reason: The reason, for the log.

        Raises:
            InvalidInput: More than that is spent or committed, or the design has no funds.
            WrongStage: The trial has finished, or its stopping rule has ended enrollment.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(cost=25, funds=10_000))
            >>> trial.set_funds(15_000, reason="a second grant")
            >>> trial.status().budget, trial.design.budget
            (600, 400)
        """
        self._service.execute(SetFunds(clean_number(funds, "funds"), clean_text(reason, "reason")))

    def close_enrollment(self, *, reason: str) -> None:
        """Close enrollment. Follow-up continues, and the last outcome finishes the trial.

        If anyone has viewed the comparison by then, the result has the interval that allows for any number of looks.

        Args:
            reason: The reason, for the log.

        Raises:
            WrongStage: The trial has no subjects, or enrollment is over for another reason.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> _ = trial.allocate("plot-17"), trial.close_enrollment(reason="sowing is over")
            >>> trial.status().stage
            'follow_up'
        """
        self._service.execute(CloseEnrollment(clean_text(reason, "reason")))
