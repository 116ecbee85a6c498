"""The first step of the write path: `decide` turns a command into events.

Each topic's module defines its commands, and registers a decision function for each. A decision has no side effects:
it raises to reject a command, and returns no events if the command would change nothing.
"""

from collections.abc import Iterator, Sequence
from functools import singledispatch
from typing import NamedTuple, Protocol

from tsna_sdk.domain.setup import Setup
from tsna_sdk.domain.state import State
from tsna_sdk.domain.subject_aggregate import SubjectAggregate
from tsna_sdk.model.design import Design
from tsna_sdk.model.errors import HomeOnly, InvalidInput
from tsna_sdk.model.events import Event, EventMetadata
from tsna_sdk.model.formatting import quote_text
from tsna_sdk.model.outcome_events import OutcomeEvent
from tsna_sdk.model.subjects import Reading, Subject
lazy from tsna_sdk.domain.trial_data import Source


class Command:
    """A request to change a trial. Each subclass is a frozen dataclass of parsed arguments."""


class Decision(NamedTuple):
    """The events that a command appends."""

    events: Sequence[Event] = ()
    aggregate: SubjectAggregate | None = None
    """The existing subject that the command concerns, if any."""


class Context(Protocol):
    """The trial before an event, as a validator sees it. `UnitOfWork` and `Replay` both implement it."""

    setup: Setup
    design: Design
    state: State

    def find_subject(self, subject_id: str) -> Subject | None:
        """Return the subject that has or had `subject_id`, if any."""

    def get_mark(self, subject_id: str) -> int | None:
        """Return `EXCLUDED` or `SHARED` if `subject_id` has such a mark."""

    def is_unused_id(self, subject_id: str) -> bool:
        """Return whether `subject_id` has neither a subject nor a mark."""

    def read_history(self, subject: Subject) -> list[Event]:
        """Return the unredacted events of `subject`, oldest first."""

    def iter_events_of_type(self, type_name: str) -> Iterator[Event]:
        """Yield the events stored under `type_name`, oldest first."""


class CommandContext(Context, Protocol):
    """The trial as a decision function sees it. `UnitOfWork` implements it."""

    @property
    def data_source(self) -> Source:
        """The stored outcomes and baselines, for an analysis."""

    def create_metadata(self, offset: int = 0) -> EventMetadata:
        """Return the metadata of the next event, or of the one `offset` places after it."""

    def resolve_subject(self, subject_id: str) -> Subject:
        """Return the subject of `subject_id`. Raise UnknownSubject if the id is unknown or ambiguous."""

    def load_aggregate(self, subject: Subject, outcome: str | None = None) -> SubjectAggregate:
        """Load `subject` with its primary outcome, and with `outcome`."""

    def load_full_aggregate(self, subject: Subject) -> SubjectAggregate:
        """Load `subject` with every outcome."""

    def read_outcome_events(self, aggregate: SubjectAggregate, reading: Reading) -> list[OutcomeEvent]:
        """Return the events of the observation that `reading` names."""

    def check_may_draw(self) -> None:
        """Raise unless this file may use the seed to give out arms."""


@singledispatch
def decide(command: Command, context: CommandContext) -> Decision:
    """Return the events that `command` appends, or raise a TsnaError if a precondition fails."""
    raise NotImplementedError(f"{type(command).__name__} has no function registered with decide.register.")


def is_site_history(event: Event, context: Context) -> bool:
    """Return whether `event` is in the partial, redacted copy of home's log that starts a site's file."""
    site = context.setup.site
    return site is not None and event.sequence <= site.history_through


def is_replicated(event: Event, context: Context) -> bool:
    """Return whether `event` was first written to another file, where the trial may have been in another state."""
    return event.merged_from is not None or is_site_history(event, context)


def check_not_blank(text: str, field_name: str = "reason") -> None:
    if not text.strip():
        raise InvalidInput(f"{field_name} must not be blank.")


def check_written_at_home(event: Event) -> None:
    if event.site is not None:
        raise HomeOnly(f"site must be None for a {event.type} event, got {quote_text(event.site)}.")
