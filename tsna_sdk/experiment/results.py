"""The methods of `Experiment` that finish the trial and give its results."""

from collections.abc import Callable

from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.experiment.base import ExperimentBase
from tsna_sdk.model.design import get_logged_name
from tsna_sdk.model.ids import clean_text
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.recommendation import Recommendation
lazy from tsna_sdk.analysis.randomization import check_permutations
lazy from tsna_sdk.application.follow_up_check import check_follow_up_recorded
lazy from tsna_sdk.domain import results
lazy from tsna_sdk.domain.planned_analyses import RunPlannedAnalysis
lazy from tsna_sdk.model.analysis import Analysis
lazy from tsna_sdk.model.interim_events import InterimAnalysisRun


class ResultMethods(ExperimentBase):
    def finish(self, *, reason: str) -> Recommendation:
        """Finish the trial permanently, and mark pending primary outcomes as missing. Secondary outcomes stay open.

        Args:
            reason: The reason, for the log.

        Returns:
            The recommendation. A trial that has finished already gives the one that it issued.

        Raises:
            InvalidInput: The reason is blank.

        Example:
            >>> Experiment.create("maize.tsna", Design(budget=400)).finish(reason="no funding").sentence
            'No recommendation: there are no outcomes in treatment or control to compare.'
        """
        reason = clean_text(reason, "reason")
        return self._service.write(lambda unit: unit.finish_trial(reason))

    def estimate(self, outcome: str | None = None) -> Recommendation:
        """Compare the arms on the data so far, under the current rules.

        Before the finish, the look is logged if the file can be written, at most once a day for each operator. While
        enrollment is open the interval allows for repeated looks, and so it does if the trial is then ended by hand.

        Args:
            outcome: Which outcome to compare. The default is the primary one, which alone decides the choice.

        Returns:
            The comparison. If older rules issued a result that differs, its first note gives that result.

        Raises:
            InvalidInput: The design has no such outcome.

        Example:
            >>> Experiment.create("maize.tsna", Design(budget=400)).estimate().effect is None
            True
        """
        declared = self._service.parse_arguments(lambda design: design.outcome_named(outcome))
        self._log_view(declared)
        if get_logged_name(self.design, declared):
            return self._service.read_snapshot(lambda unit: unit.analyze().list_results([declared])[declared.name])
        return self._service.read(UnitOfWork.estimate)

    def estimate_others(self) -> dict[str, Recommendation]:
        """Compare the arms on every outcome after the primary one. Before the finish, the look is logged.

        Returns:
            The results by name. Each comparison's `adjusted_p_value` allows for the outcomes of its family (Holm).

        Example:
            >>> list(Experiment.create("star.tsna", Design(budget=400, outcome=["reading", "math"])).estimate_others())
            ['math']
        """
        if not self._service.read_design().other_outcomes:
            return {}
        self._log_view(*self.design.other_outcomes)
        cached_results = self._service.read(UnitOfWork.get_cached_results)
        return cached_results or self._service.read_snapshot(UnitOfWork.estimate_others)

    def analyze(self, *, permutations: int = 0) -> Analysis:
        """Analyze every outcome, with balance, attrition and subgroups. Before the finish, the look is logged.

        Args:
            permutations: How many times to repeat the randomization, for randomization p-values. There are none
                after a stop or a drop.

        Returns:
            The analysis. It prints as tables, and converts to JSON or a data frame.

        Raises:
            InvalidInput: `permutations` is not an integer from 0 to 1,000,000.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=40, method="balanced"))
            >>> wave = trial.allocate_roster(range(40))
            >>> trial.record_many({row.subject: int(row.subject) + 50 * (row.arm == "treatment") for row in wave})
            >>> trial.analyze(permutations=999).estimates[0].randomization_p_value
            0.001
        """
        check_permutations(permutations)
        self._service.log_view()

        def load_analysis(unit: UnitOfWork) -> Callable[[], Analysis]:
            unit.check_at_home()
            return results.load_analysis(unit.setup, unit.state, unit.data_source, permutations)

        return self._service.read(load_analysis)()

    def run_interim_analysis(self) -> InterimAnalysisRun:
        """Run the planned interim analysis that is due, on all data so far. It is logged, and stops nothing.

        It spends alpha, and is not an unplanned view. Only `report.write_closed_report` shows its results.

        Returns:
            Its event, with the information and the boundary.

        Raises:
            WrongStage: None of the design's `interim_looks` is due, or the primary outcome is a time to event and a
                subject has been pending with no time for over a week.

        Example:
            >>> trial = Experiment.create("heart.tsna", Design(budget=80, method="balanced", interim_looks=[0.5]))
            >>> trial.record_many({row.subject: int(row.subject) for row in trial.allocate_roster(range(48))})
            >>> trial.run_interim_analysis().information
            0.6
        """
        self._service.query(check_follow_up_recorded)

        def run_analysis(unit: UnitOfWork) -> int:
            unit.execute(RunPlannedAnalysis())
            return unit.transaction.last_sequence

        event = next(self._service.iter_events(self._service.write(run_analysis) - 1))
        assert isinstance(event, InterimAnalysisRun)
        return event

    def _log_view(self, *outcomes: Outcome) -> None:
        """Log a view of `outcomes`. One that shares a component with the primary outcome counts as that outcome."""
        primary = self.design.primary
        shown = {name for outcome in outcomes for name in (outcome.name, *outcome.components)}
        shows_primary = not shown.isdisjoint((primary.name, *primary.components))
        self._service.log_view(secondary_only=not shows_primary)
