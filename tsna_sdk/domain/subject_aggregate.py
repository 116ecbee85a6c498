"""One subject with its observations, and the changes that an event makes to them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from tsna_sdk.domain.accumulator import MomentAccumulator
from tsna_sdk.domain.state import UNKNOWN_ARM
from tsna_sdk.model.baselines import MemberBaselines
from tsna_sdk.model.ids import get_member_key, match_key
from tsna_sdk.model.subjects import INACTIVE_STATES, Subject, SubjectState, with_outcome


class ObservationKey(NamedTuple):
    """Identifies one outcome of one subject or member."""

    position: int
    member: str
    """The member's match key, or "" for the subject itself."""
    outcome: str
    """The outcome's declared name."""


class Entry(NamedTuple):
    """The current value and state of one observation."""

    member: str | None = None
    state: SubjectState = "pending"
    value: float | None = None
    recorded_at: str | None = None
    is_listed: bool = False
    """Whether its member was listed beforehand. It is set only for the primary outcome."""
    baselines: MemberBaselines | None = None
    """Its member's own baselines. They are set only for the primary outcome."""

    @property
    def counted_state(self) -> SubjectState:
        """The state for counts: a withdrawn outcome is observed if its value was kept, and otherwise missing."""
        if self.state != "withdrawn":
            return self.state
        return "missing" if self.value is None else "observed"


PENDING = Entry()
# Marks, which are stored in place of a position for an id that has no subject.
EXCLUDED, READMITTED, SHARED = 0, -1, -2


def get_allocation_key(event_id: str) -> str:
    """Return the key by which home finds a site's subject, whatever its id becomes. No id has a line break."""
    return f"\n{event_id}"


class SubjectAggregate:
    """A subject with the entries of its primary outcome, and of any other outcomes that were loaded.

    An absent entry is pending. A cluster's own entry for the primary outcome summarizes its members' entries.
    """

    __slots__ = ("entries", "is_listed", "members", "primary_key", "subject")

    def __init__(
        self, subject: Subject, primary_outcome: str, is_cluster: bool, entries: dict[ObservationKey, Entry]
    ) -> None:
        self.subject = subject
        self.entries = entries
        self.primary_key = ObservationKey(subject.position, "", primary_outcome)
        self.members: MomentAccumulator | None = None
        """For a cluster, the sums of its members' primary outcomes."""
        self.is_listed = False
        """Whether it is a cluster that takes outcomes only for listed members."""
        if is_cluster:
            self.members = MomentAccumulator()
            for entry in self.list_member_entries():
                self.is_listed |= entry.is_listed
                self.members.allocated += 1
                if entry.state != "pending":
                    self.members.add(entry.value)

    @property
    def arm(self) -> str:
        """The arm's key in the accumulators."""
        return self.subject.arm or UNKNOWN_ARM

    @property
    def is_empty_cluster(self) -> bool:
        """Whether it is a cluster with no known member, which can be missing as a whole."""
        return self.members is not None and not self.members.allocated

    def get_key(self, outcome: str | None, member: str | None) -> ObservationKey:
        """Return an observation's key. As in events, an `outcome` of None is the primary one."""
        primary_key = self.primary_key
        if outcome is None and member is None:
            return primary_key
        return ObservationKey(primary_key.position, get_member_key(member), outcome or primary_key.outcome)

    def get_entry(self, outcome: str | None, member: str | None) -> Entry:
        """Return an observation's entry. A plain tuple equals its `ObservationKey`, and is faster to create."""
        position, _, primary_outcome = self.primary_key
        key: Any = position, match_key(member) if member else "", outcome or primary_outcome
        return self.entries.get(key, PENDING)

    def put_entry(self, key: ObservationKey, entry: Entry) -> None:
        """Store `entry`, and keep the summary in `subject` equal to the primary outcome's entry."""
        self.entries[key] = entry
        if key == self.primary_key:
            self.subject = with_outcome(self.subject, entry.state, entry.value, entry.recorded_at)

    def list_member_entries(self) -> list[Entry]:
        """Return each member's entry for the primary outcome."""
        primary_outcome = self.primary_key.outcome
        return [entry for key, entry in self.entries.items() if key.member and key.outcome == primary_outcome]

    def list_members(self) -> list[str | None]:
        """Return the id of each member that has an entry for any outcome, in natural order."""
        members = {key.member: entry.member for key, entry in self.entries.items() if key.member}
        return [members[key] for key in sorted(members, key=lambda key: (len(key), key))]

    def find_member(self, member: str) -> str | None:
        """Return the stored spelling of `member`, if its primary outcome is listed or recorded."""
        return self.get_entry(None, member).member

    def filter_unlisted(self, members: Iterable[str]) -> tuple[str, ...]:
        return tuple(member for member in members if not self.get_entry(None, member).is_listed)

    def accepts_value(self, outcome: str | None, member: str | None, value: float | None) -> bool:
        """Return whether `member` is given exactly for a cluster. One without members can be missing as a whole."""
        if self.members is None:
            return member is None
        return bool(member) or (outcome is None and value is None and self.is_empty_cluster)

    def is_inactive(self, entry: Entry) -> bool:
        """Return whether the subject, or the member of `entry`, is void or withdrawn."""
        return self.subject.state in INACTIVE_STATES or entry.state in INACTIVE_STATES


@dataclass(slots=True)
class Change:
    """What the store must update after an event."""

    subject: Subject | None = None
    """The subject, if it changed or the event belongs in its history."""
    entries: Mapping[ObservationKey, Entry] | None = None
    primary_key: ObservationKey | None = None
    """The key of the entry that `subject` summarizes."""
    is_amendment: bool = False
    """Whether the id or the baselines of `subject` may have changed."""
    other_id: tuple[str, int] | None = None
    """A key that is no subject's current id, with the position or mark that it now maps to."""
