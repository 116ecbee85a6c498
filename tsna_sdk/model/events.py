"""The base classes of events. Each subclass has a `type`, which is stored and never changes."""

from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from typing import ClassVar, NotRequired, Protocol, TypedDict, runtime_checkable

from pydantic import Field, computed_field

from tsna_sdk.model.ids import get_member_key
from tsna_sdk.model.records import Frozen

ERASED_TEXT = "erased by a withdrawal"


class EventMetadata(TypedDict):
    """The fields that every new event gets from its transaction."""

    sequence: int
    time: datetime
    operator: str
    origin: str
    number: int
    site: NotRequired[str | None]
    merged_from: NotRequired[str | None]


# A batch's events share one time.
@lru_cache(maxsize=1)
def format_timestamp(time: datetime) -> str:
    """Format `time` as it is stored: ISO 8601 in UTC."""
    return time.isoformat(timespec="microseconds").replace("+00:00", "Z")


class Event(Frozen):
    """Something that happened in a trial; `str(event)` says it in a sentence.

    Attributes:
        sequence: Its position in this file's log, from 1.
        time: When it happened, in UTC.
        operator: The name of the user who wrote it.
        type: The name of its class, in snake case.
        origin: A random name for the `Experiment` object that first wrote it.
        number: Its number at that origin.
        imported_from: The name of the table that it was read from, if any.
        merged_from: The name of the copy that it was merged from, if any.
        site: The site at which it happened, or None for home.
        is_erased: Whether a withdrawal erased its personal fields.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40), operator="team-a")
        >>> print(next(trial.events()))
        team-a created the trial: treatment against control, 40 subjects
    """

    sequence: int
    time: datetime
    operator: str
    type: str
    origin: str
    number: int
    imported_from: str | None = None
    merged_from: str | None = None
    site: str | None = None
    is_erased: bool = Field(default=False, exclude=True)

    # The fields that a withdrawal erases, each with the placeholder that a replay reads in its place.
    personal_fields: ClassVar[Mapping[str, object]] = {}

    def list_personal_fields(self) -> list[str]:
        """Return the names of the personal fields that differ from their defaults."""
        fields = type(self).model_fields
        return [name for name in self.personal_fields if getattr(self, name) != fields[name].default]

    def retain_fields(self, member: str | None) -> Mapping[str, object] | None:
        """Return what remains of the personal fields if the subject, or its `member`, withdraws.

        Return None if the event does not concern `member`.
        """
        return {} if member is None or get_member_key(getattr(self, "member", None)) == get_member_key(member) else None

    @property
    def id(self) -> str:
        """The origin and the number. Unlike `sequence`, they stay the same when the event is merged."""
        return f"{self.origin}-{self.number}"

    @property
    def subject_id(self) -> str | None:
        """The id of the subject that it concerns, or None for an event on the whole trial."""
        return None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def source(self) -> str | None:
        """The files that the event came from, in words."""
        return ", through ".join(filter(None, (self.imported_from, self.merged_from))) or None

    def __str__(self) -> str:
        return f"{self.operator} {self._describe_action()}" + (f" (from {self.source})" if self.source else "")

    def _describe_action(self) -> str:
        raise NotImplementedError


class SubjectEvent(Event):
    """An event on one subject, or on one screened id."""

    subject: str

    @property
    def subject_id(self) -> str:
        """The same as `subject`."""
        return self.subject


@runtime_checkable
class _HasReason(Protocol):
    @property
    def reason(self) -> str | None: ...


def get_reason(event: Event) -> str | None:
    """Return the reason that was given for `event`, or None if it has none."""
    return event.reason if isinstance(event, _HasReason) else None


class DerivedEvent(Event):
    """An event that the statistical rules computed from the data. `rules` names their version."""

    rules: str
