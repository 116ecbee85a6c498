"""The events that change no subject: the trial's creation, notes and views of the comparison."""

from collections.abc import Mapping
from typing import Literal

from tsna_sdk.model.design import Design
from tsna_sdk.model.events import ERASED_TEXT, Event
from tsna_sdk.stats.boundaries import Boundary


class ExperimentCreated(Event):
    """The design was locked. The seed is stored apart, so that the log can be shown.

    Attributes:
        design: The design, with every field.
        allocator: The name of the allocation policy that turns the seed into arms.
        boundary: The early-stopping boundary's `height` and `power`.
        seed_commitment: The SHA-256 of `salt:seed`.
        seed_by_hand: Whether someone chose the seed. None if the log does not say.

    Example:
        >>> next(Experiment.create("maize.tsna", Design(budget=40)).events()).allocator
        'whole-rosters'
    """

    type: Literal["experiment_created"] = "experiment_created"
    design: Design
    allocator: str
    boundary: Boundary
    seed_commitment: str
    seed_by_hand: bool | None

    def _describe_action(self) -> str:
        design = self.design
        return f"created the trial: {design.title}, {design.budget:,} subjects"


class NoteAdded(Event):
    """A remark or a deviation; it changes no result.

    Attributes:
        text: The note.
        subject: The id of the subject that it concerns, if any.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> _ = trial.subscribe(lambda event: print(event.text), NoteAdded)
        >>> trial.add_note("the rains came late")
        the rains came late
    """

    type: Literal["note_added"] = "note_added"
    text: str
    subject: str | None = None

    personal_fields = {"text": ERASED_TEXT}

    def retain_fields(self, member: str | None) -> Mapping[str, object]:
        """Retain nothing, since a note on a cluster may quote any member."""
        return {}

    @property
    def subject_id(self) -> str | None:
        """The id of the subject that it concerns, if any."""
        return self.subject

    def _describe_action(self) -> str:
        return f"noted{f' on {self.subject}' if self.subject else ''}: {self.text}"


class ComparisonViewed(Event):
    """Someone compared the arms before the finish. It is logged at most once a day for each operator.

    Attributes:
        secondary_only: Whether the view left out the primary outcome. A later view of that outcome is logged too.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40), operator="team-a")
        >>> trial.record_many({row.subject: int(row.subject) for row in trial.allocate_roster(range(12))})
        >>> _ = trial.estimate()
        >>> print(trial.last_saved())
        team-a looked at the interim comparison
    """

    type: Literal["comparison_viewed"] = "comparison_viewed"
    secondary_only: bool = False

    def _describe_action(self) -> str:
        return "looked at the interim comparison"
