"""The event that ends a trial's blinding, and the placeholders that a blinded trial shows until then."""

from typing import Literal

from tsna_sdk.model.amendments import EventWithheld
from tsna_sdk.model.events import Event
from tsna_sdk.model.recommendation import build_placeholder_recommendation

BLINDED_RECOMMENDATION = build_placeholder_recommendation("The result is hidden until the trial is unblinded.")


class BlindingEnded(Event):
    """A blinded trial was unblinded, irreversibly. Every listing then shows the earlier events in full.

    Attributes:
        reason: The reason that the user gave.

    Example:
        >>> trial = Experiment.create("drug.tsna", Design(budget=40, blinded=True), operator="team-a")
        >>> trial.reveal_all(reason="database lock")
        >>> print(trial.last_saved())
        team-a unblinded the whole trial: database lock
    """

    type: Literal["blinding_ended"] = "blinding_ended"
    reason: str

    def _describe_action(self) -> str:
        return f"unblinded the whole trial: {self.reason}"


class EventBlinded(EventWithheld):
    """A placeholder in a blinded trial's listing for an event that has figures by arm. It is never stored.

    Attributes:
        reason: The reason that the user gave, if a user caused the event.

    Example:
        >>> trial = Experiment.create("drug.tsna", Design(budget=40, blinded=True))
        >>> _ = trial.issue_site("north.tsna", "north", slots=10), Experiment.open("north.tsna").allocate("n1")
        >>> _ = trial.merge("north.tsna"), trial.close_pilot(reason="slow outcomes")
        >>> trial.last_saved().withheld
        'pilot_closed'
    """

    reason: str | None = None

    def _describe_action(self) -> str:
        action = "closed the pilot" if self.withheld == "pilot_closed" else "reached an interim analysis"
        return f"{action}, whose result is hidden by the blinding" + (f": {self.reason}" if self.reason else "")
