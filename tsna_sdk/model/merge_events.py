"""The events in which a merge records what it did not apply, and what it replaced."""

from collections.abc import Mapping
from typing import Literal

from tsna_sdk.model.events import ERASED_TEXT, Event

SKIPPED_SUFFIX = "-skipped"


class EventSkipped(Event):
    """Another file's event that a merge did not apply, as a duplicate or a conflict. It changes no result.

    It has that event's time, operator and number, and its origin with the suffix `-skipped`.

    Attributes:
        skipped_type: That event's type.
        subject: The id that its subject has here, if it has one.
        member: The id of the member that it concerns, if any.
        data: Its other fields as JSON. They never include an arm or a computed result.
        is_conflict: Whether the merge reported it as a conflict.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> _ = trial.allocate("plot-1"), trial.backup("copy.tsna"), trial.record("plot-1", 412)
        >>> _ = Experiment.open("copy.tsna", operator="team-b").record("plot-1", 421), trial.merge("copy.tsna")
        >>> print(trial.last_saved())
        team-b wrote outcome_recorded {"value":421.0} on plot-1, which a merge skipped as a conflict (from copy.tsna)
    """

    type: Literal["event_skipped"] = "event_skipped"
    skipped_type: str
    subject: str | None = None
    member: str | None = None
    data: str | None = None
    is_conflict: bool = False

    personal_fields = {"data": ERASED_TEXT}

    def retain_fields(self, member: str | None) -> Mapping[str, object] | None:
        """Retain nothing of an event on a whole cluster, since it may have any member's values."""
        return super().retain_fields(member) if self.member else {}

    @property
    def skipped_id(self) -> str:
        """The id of the event that was not applied."""
        return f"{self.origin.removesuffix(SKIPPED_SUFFIX)}-{self.number}"

    @property
    def subject_id(self) -> str | None:
        """The id of the subject that it concerns, if any."""
        return self.subject

    def _describe_action(self) -> str:
        data = f" {self.data}" if self.data and self.data != ERASED_TEXT else ""
        subject = f" on {self.subject}" if self.subject else ""
        cause = " as a conflict" if self.is_conflict else ""
        return f"wrote {self.skipped_type}{data}{subject}, which a merge skipped{cause}"


class LogRebased(Event):
    """A restored home that had only merged took a later log of home, and repeated those merges on top of it.

    A fingerprint of the replaced events no longer verifies.

    Attributes:
        first_replaced: The sequence number of the first event that was replaced.
        fingerprint: The fingerprint of the log before that happened.

    Example:
        >>> home = Experiment.create("maize.tsna", Design(budget=40))
        >>> _ = home.backup("copy.tsna"), home.issue_site("a.tsna", "a", slots=2), home.issue_site("b.tsna", "b")
        >>> _ = Experiment.open("a.tsna").allocate("plot-1")
        >>> restored = Experiment.restore("copy.tsna", "restored.tsna")
        >>> _ = restored.merge("a.tsna"), restored.merge("b.tsna")
        >>> restored.last_saved().first_replaced
        3
    """

    type: Literal["log_rebased"] = "log_rebased"
    first_replaced: int
    fingerprint: str

    def _describe_action(self) -> str:
        return f"replaced the events from {self.first_replaced:,} to {self.fingerprint}, and merged them again"
