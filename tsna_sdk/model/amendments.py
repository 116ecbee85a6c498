"""Events that correct a mistake or change the plan. Each has a reason, and none changes an arm."""

from collections.abc import Mapping
from typing import Literal

from tsna_sdk.model.baselines import Value
from tsna_sdk.model.events import ERASED_TEXT, Event, SubjectEvent
from tsna_sdk.model.formatting import format_exact, format_observation_label, join_words


class SubjectVoided(SubjectEvent):
    """A subject was allocated in error, and never treated. Its slot returned to the budget.

    Attributes:
        subject: Its id, which can never be allocated again.
        reason: The reason that the user gave.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40), operator="team-a")
        >>> _ = trial.void(trial.allocate("3").subject, reason="a slip of the keys")
        >>> print(trial.last_saved())
        team-a voided 3: a slip of the keys
    """

    type: Literal["subject_voided"] = "subject_voided"
    reason: str

    def _describe_action(self) -> str:
        return f"voided {self.subject}: {self.reason}"


class SubjectAmended(SubjectEvent):
    """A subject's id or baselines were corrected.

    Attributes:
        subject: Its id until then, under which it is still found.
        new_id: Its id from then on, if that changed.
        baselines: The baselines that changed, by name, with None for one that was removed.
        previous: Their values before the amendment.
        shared_id: An id that this subject had, and that was given to another at a site. It now stands for neither.
        reason: The reason that the user gave.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40), operator="team-a")
        >>> _ = trial.amend(trial.allocate("plot-71").subject, id="plot-17", reason="digits swapped")
        >>> print(trial.last_saved())
        team-a amended plot-71, changing its id to plot-17: digits swapped
    """

    type: Literal["subject_amended"] = "subject_amended"
    new_id: str | None = None
    baselines: dict[str, Value | None] = {}
    previous: dict[str, Value | None] = {}
    shared_id: str | None = None
    reason: str

    personal_fields = {"baselines": {}, "previous": {}, "reason": ERASED_TEXT}

    def retain_fields(self, member: str | None) -> Mapping[str, object] | None:
        """Retain the names of the baselines, so that a replay knows that they changed."""
        return None if member else dict.fromkeys(("baselines", "previous"), dict.fromkeys(self.baselines))

    def _describe_action(self) -> str:
        changes = [f"its id to {self.new_id}"] if self.new_id else []
        for name, value in () if self.is_erased else self.baselines.items():
            changes.append(
                f"{name} from {format_exact(self.previous.get(name)) or 'blank'} to {format_exact(value) or 'blank'}"
            )
        return f"amended {self.subject}, changing {join_words(changes or ['its details'])}: {self.reason}"


class SubjectWithdrawn(SubjectEvent):
    """A subject, or one member of a cluster, withdrew from the trial, irreversibly.

    Attributes:
        subject: The subject's id.
        member: The member's id, if only that one left.
        keep_data: Whether they agreed that their values so far still count.
        reason: The reason that the user gave.
        erased: By sequence number, a digest of each row that it erased. None under format 2, or with `keep_data`.
        erases_pilot: Whether those include the pilot's current result.
        repeat: Whether they had withdrawn already, and this only erased what the log still held.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40), operator="team-a")
        >>> _ = trial.withdraw(trial.allocate("plot-1").subject, reason="took back consent")
        >>> print(trial.last_saved())
        team-a withdrew plot-1, erasing its data: took back consent
    """

    type: Literal["subject_withdrawn"] = "subject_withdrawn"
    member: str | None = None
    keep_data: bool = False
    reason: str
    erased: dict[int, str] | None = None
    erases_pilot: bool = False
    repeat: bool = False

    def _describe_action(self) -> str:
        label = format_observation_label(self.subject, self.member)
        if self.repeat:
            return f"erased the data of {label}, which had withdrawn: {self.reason}"
        data = "taking its data out" if self.erased is None else "erasing its data"
        return f"withdrew {label}, {'keeping its data' if self.keep_data else data}: {self.reason}"


class SubjectExcluded(SubjectEvent):
    """Someone was screened, and is not to be allocated.

    Attributes:
        subject: Their id.
        reason: The reason that the user gave.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40), operator="team-a")
        >>> trial.exclude("plot-9", reason="grows no maize")
        >>> print(trial.last_saved())
        team-a excluded plot-9: grows no maize
    """

    type: Literal["subject_excluded"] = "subject_excluded"
    reason: str

    personal_fields = {"reason": ERASED_TEXT}

    def _describe_action(self) -> str:
        return f"excluded {self.subject}: {self.reason}"


class SubjectReadmitted(SubjectEvent):
    """An exclusion was lifted, so that the id can be allocated.

    Attributes:
        subject: The id.
        reason: The reason that the user gave.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40), operator="team-a")
        >>> _ = trial.exclude("plot-9", reason="grows no maize"), trial.readmit("plot-9", reason="sowed late")
        >>> print(trial.last_saved())
        team-a readmitted plot-9: sowed late
    """

    type: Literal["subject_readmitted"] = "subject_readmitted"
    reason: str

    personal_fields = {"reason": ERASED_TEXT}

    def _describe_action(self) -> str:
        return f"readmitted {self.subject}: {self.reason}"


class BudgetChanged(Event):
    """The budget was raised or cut, or enrollment was opened again.

    Attributes:
        budget: The new budget.
        previous: The one before it.
        funds: The new total to spend, if that is what changed. `budget` is then what it is expected to pay for.
        previous_funds: The total before it.
        reason: The reason that the user gave.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40), operator="team-a")
        >>> trial.set_budget(60, reason="a second grant")
        >>> print(trial.last_saved())
        team-a changed the budget from 40 to 60: a second grant
    """

    type: Literal["budget_changed"] = "budget_changed"
    budget: int
    previous: int
    funds: float | None = None
    previous_funds: float | None = None
    reason: str

    def _describe_action(self) -> str:
        if self.funds != self.previous_funds:
            change = f"from {format_exact(self.previous_funds)} to {format_exact(self.funds)}"
            return f"changed the funds {change}: {self.reason}"
        if self.budget == self.previous:
            return f"opened enrollment again, up to {self.budget:,}: {self.reason}"
        return f"changed the budget from {self.previous:,} to {self.budget:,}: {self.reason}"


class EnrollmentEnded(Event):
    """Someone closed enrollment with slots unused. Follow-up goes on.

    Attributes:
        reason: The reason that the user gave.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40), operator="team-a")
        >>> _ = trial.allocate(), trial.close_enrollment(reason="sowing is over")
        >>> print(trial.last_saved())
        team-a closed enrollment: sowing is over
    """

    type: Literal["enrollment_ended"] = "enrollment_ended"
    reason: str

    def _describe_action(self) -> str:
        return f"closed enrollment: {self.reason}"


class EventWithheld(Event):
    """A placeholder in a listing for an event that could show a withdrawn subject's values. It is never stored.

    Attributes:
        withheld: The type of the event that the file's log has at this sequence number.
        subject: The subject's id, or None for a result that was issued before the withdrawal.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> _ = trial.record(trial.allocate("plot-1").subject, 412), trial.withdraw("plot-1", reason="asked to")
        >>> trial.history("plot-1")[1].withheld
        'outcome_recorded'
    """

    type: Literal["event_withheld"] = "event_withheld"
    withheld: str
    subject: str | None = None

    @property
    def subject_id(self) -> str | None:
        """The id of the subject that it concerns, if any."""
        return self.subject

    def _describe_action(self) -> str:
        action = f"made an entry on {self.subject}" if self.subject else "got a recommendation"
        return f"{action}, which a withdrawal has since hidden"


SubjectAmendment = SubjectVoided | SubjectAmended | SubjectWithdrawn
Screening = SubjectExcluded | SubjectReadmitted
PlanChange = BudgetChanged | EnrollmentEnded
Amendment = SubjectAmendment | Screening | PlanChange
