"""The methods of `Experiment` that read the trial's status and subjects."""

from collections.abc import Iterator, Mapping
from typing import SupportsFloat, get_args

from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.experiment.base import ExperimentBase
from tsna_sdk.model.baselines import BaselineSchema, TypedBaselines
from tsna_sdk.model.censored_records import decode_subject
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.events import Event
from tsna_sdk.model.formatting import quote_text
from tsna_sdk.model.ids import Id, clean_name
from tsna_sdk.model.numbers import clean_number, validate_integer
from tsna_sdk.model.results import Checkpoint, Distribution, Status
from tsna_sdk.model.subjects import Observation, Subject, SubjectState
lazy from tsna_sdk.application import plausibility, summaries
lazy from tsna_sdk.application.reader import TrialReader
lazy from tsna_sdk.model.fieldwork import Fieldwork


class QueryMethods(ExperimentBase):
    def status(self) -> Status:
        """Return the trial's status.

        Returns:
            The stage, the counts and the split, with no comparison of the arms before the finish.

        Example:
            >>> Experiment.create("maize.tsna", Design(budget=400)).status().pilot_due
            56
        """
        return self._service.read(UnitOfWork.get_status)

    def subject(self, subject: Id) -> Subject:
        """Look up one subject.

        Args:
            subject: Its id, in any spelling that a spreadsheet could give it.

        Returns:
            The subject as it stands.

        Raises:
            UnknownSubject: It has not been allocated.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> _ = trial.allocate("0101")
            >>> trial.subject(101).subject
            '0101'
        """
        name = clean_name(subject)
        return self._service.read(lambda unit: decode_subject(unit.design, unit.resolve_subject(name)))

    def subjects(self, *, state: SubjectState | None = None, search: str = "", after: int = 0) -> Iterator[Subject]:
        """Iterate over the subjects. They are read a page at a time, so later pages show later writes.

        Args:
            state: Only those that are `pending`, `observed`, `missing`, `withdrawn` or `void`.
            search: Only those whose id holds this text, in any case, or is another spelling of it.
            after: Only those past this position.

        Returns:
            The subjects, in allocation order.

        Raises:
            InvalidInput: The state is none of those.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> _ = trial.allocate_roster(["north-1", "south-1"])
            >>> [subject.subject for subject in trial.subjects(state="pending", search="north")]
            ['north-1']
        """
        if state is not None and state not in get_args(SubjectState):
            raise InvalidInput(f"state must be one of {', '.join(get_args(SubjectState))}, got {quote_text(state)}.")
        return self._service.iter_subjects(state, str(search), after)

    def observations(self, subject: Id) -> list[Observation]:
        """List the state and value of each of a subject's outcomes.

        Args:
            subject: Its id.

        Returns:
            One for each outcome or, in a clustered trial, for each member and outcome.

        Raises:
            UnknownSubject: It has not been allocated.

        Example:
            >>> trial = Experiment.create("villages.tsna", Design(budget=40, clustered=True))
            >>> _ = trial.allocate("Kolda", members=["hh-1", "hh-2"]), trial.record("Kolda", 412, member="hh-2")
            >>> [(observation.member, observation.value) for observation in trial.observations("Kolda")]
            [('hh-1', None), ('hh-2', 412.0)]
        """
        name = clean_name(subject)

        def list_observations(reader: TrialReader) -> list[Observation]:
            return [observation for _, observation in reader.iter_observations([reader.get_subject(name)])]

        return self._service.query(list_observations)

    def history(self, subject: Id) -> list[Event]:
        """List the events of one subject.

        Args:
            subject: Its id.

        Returns:
            Its events, oldest first.

        Raises:
            UnknownSubject: It has not been allocated.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> [event.type for event in trial.history(trial.allocate().subject)]
            ['subject_allocated']
        """
        name = clean_name(subject)
        return self._service.query(lambda reader: reader.get_history(reader.get_subject(name)))

    def last_saved(self) -> Event | None:
        """Return the last event that this object committed, which shows its progress after Ctrl-C.

        Returns:
            The last event that it saved, or None if it has saved none.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> _ = trial.allocate("plot-17")
            >>> trial.last_saved().subject
            'plot-17'
        """
        return self._service.get_last_saved()

    def trajectory(self, points: int = 60) -> list[Checkpoint]:
        """Trace how the treated share and the SDs moved as subjects were allocated.

        Args:
            points: The maximum number of checkpoints.

        Returns:
            Checkpoints that are evenly spread over the subjects.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> _ = trial.allocate_roster(range(40))
            >>> [point.allocated for point in trial.trajectory(points=4)]
            [10, 20, 30, 40]
        """
        return summaries.compute_trajectory(self._service, validate_integer(points, "points", minimum=0))

    def estimate_sd_intervals(self) -> dict[str, tuple[float, float] | None]:
        """Estimate the uncertainty of each arm's SD, by Bonett's method. It says nothing of the arms' means.

        Returns:
            By arm, a 95% confidence interval, or None with under five outcomes or while `Status.pooled` is true.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=40))
            >>> trial.estimate_sd_intervals()
            {'treatment': None, 'control': None}
        """
        return self._service.read(summaries.compute_sd_intervals)

    def fieldwork(self) -> Fieldwork:
        """Summarize enrollment over time, and the outcomes that are overdue.

        Returns:
            The counts by time and stratum, and the longest waits.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> _ = trial.allocate_roster(range(40))
            >>> trial.fieldwork().enrollment[-1].allocated
            40
        """
        return summaries.summarize_fieldwork(self._service)

    def distribution(self, bins: int = 20) -> Distribution | None:
        """Count each arm's outcomes for a histogram. Like `estimate`, this shows how the arms compare.

        Before the finish, this is a look at the comparison, and is logged as one.

        Args:
            bins: How many bins. A yes-or-no outcome always has two.

        Returns:
            The counts, or None if there is no outcome to set the range.

        Example:
            >>> Experiment.create("maize.tsna", Design(budget=400, binary=True)).distribution().counts
            {'treatment': [0, 0], 'control': [0, 0]}
        """
        count = validate_integer(bins, "bins", minimum=0)
        self._service.log_view()
        return self._service.query(lambda reader: reader.compute_distribution(count))

    def why_unusual(self, value: SupportsFloat, *, outcome: str | None = None, subject: Id | None = None) -> str | None:
        """Check whether a value looks like a missing-value code or a typo.

        Args:
            value: An outcome that is about to be recorded.
            outcome: The outcome's name. The default is the primary one.
            subject: Its subject's id, to check a time to event against the days since allocation.

        Returns:
            A sentence that says why, or None if it looks ordinary.

        Raises:
            InvalidInput: The value is not a finite number.

        Example:
            >>> Experiment.create("maize.tsna", Design(budget=400)).why_unusual(-999)
            '-999 looks like a code for no answer.'
        """
        number = clean_number(value)
        declared = self._service.parse_arguments(lambda design: design.outcome_named(outcome))
        if subject is not None and declared.horizon_days:
            subject_id = clean_name(subject)
            if warning := self._service.read(lambda unit: plausibility.describe_future_time(unit, subject_id, number)):
                return warning
        return self._service.read(lambda unit: plausibility.describe_unusual_outcome(unit, declared, number))

    def why_unusual_id(self, subject: Id) -> str | None:
        """Check whether a new id differs in format from the latest ones. A design's `id_pattern` replaces this.

        Args:
            subject: An id that is about to be allocated.

        Returns:
            A sentence that says why, or None if it looks ordinary or is known already.

        Example:
            >>> trial = Experiment.create("maize.tsna", Design(budget=400))
            >>> _ = trial.allocate_roster(["P-001", "P-002", "P-003"])
            >>> trial.why_unusual_id("412")
            "'412' is unlike the ids so far, such as 'P-00...'."
        """
        name = clean_name(subject)
        return self._service.read(lambda unit: plausibility.describe_unusual_id(unit, name))

    def read_baselines(self, typed: Mapping[str, str]) -> TypedBaselines:
        """Parse one subject's typed baselines, and compare each with those of the latest subjects.

        Args:
            typed: The text by baseline's name. A blank is one that was not measured.

        Returns:
            The values, ready for `allocate`, and why any of them looks like a mistake.

        Raises:
            InvalidInput: A name is not a baseline, or a value is ambiguous or is not one that the design allows.

        Example:
            >>> trial = Experiment.create("star.tsna", Design(budget=400, baseline=["age", "sex"]))
            >>> trial.read_baselines({"age": "-999", "sex": "f"})
            TypedBaselines(values={'age': -999.0, 'sex': 'f'}, doubts={'age': '-999 looks like a code for no answer.'})
        """
        return self._service.query(
            lambda reader: BaselineSchema(reader.design.covariates).parse_texts(typed, reader.sample_baselines())
        )
