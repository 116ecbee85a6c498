"""The events and the status of sites."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.events import ERASED_TEXT, Event, SubjectEvent
from tsna_sdk.model.formatting import format_count, quote_text
from tsna_sdk.model.ids import clean_name, match_key
from tsna_sdk.model.subjects import AllocationStage

HOME = "home"


def clean_site(name: object) -> str:
    """Return `name` as a site's name, or raise InvalidInput if it is not valid as one."""
    text = clean_name(name, "site's name")
    if not re.fullmatch(r"\w[\w .'-]{0,39}", text) or text.casefold() == HOME:
        raise InvalidInput(
            f"A site's name must be up to 40 letters, digits and hyphens, other than home, got {quote_text(text)}."
        )
    return text


def strip_site_suffix(name: str) -> str:
    """Return the match key of `name` without its `@site` suffix."""
    return match_key(name.rpartition("@")[0] or name)


class SlotList(NamedTuple):
    """A stratum's slots at a site, from the offset `first` in their stream. A file has arms or kits, never both."""

    first: int
    arms: tuple[int, ...] = ()
    kits: tuple[int, ...] = ()


class _IssueEvent(Event):
    name: str
    issue: int
    sealed: bool = False
    slots: int
    series: int
    period: int
    shares: tuple[float, ...] = ()
    lists: dict[str, SlotList] = {}

    def _describe_slots(self) -> str:
        if not self.slots:
            return "with no slots"
        return f"with {format_count(self.slots, 'sealed slot' if self.sealed else 'slot')}"


class SiteIssued(_IssueEvent):
    """Home wrote a site's file. The slots of its earlier file returned to the budget, and these were reserved.

    Attributes:
        name: The site's name.
        issue: How many files the site has had, with this one.
        sealed: Whether it gives kit numbers in place of arms.
        slots: How many subjects it may allocate.
        series: The issue at which its present streams of draws began. They go on while the shares stay the same.
        period: The period that its subjects belong to.
        shares: Each arm's probability, in the order of `Design.arms`.
        lists: By stratum, where its slots begin in their stream, and their kit numbers. They hold no arm.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40), operator="team-a")
        >>> _ = trial.issue_site("north.tsna", "north", slots=10)
        >>> print(trial.last_saved())
        team-a issued file 1 of the site north, with 10 slots
    """

    type: Literal["site_issued"] = "site_issued"

    def _describe_action(self) -> str:
        return f"issued file {self.issue} of the site {self.name}, {self._describe_slots()}"


class SiteOpened(_IssueEvent):
    """The second event of a site's file. It has the fields of `SiteIssued`, but a sealed one has no shares.

    Its `lists` hold the arms or kits to come, so listings of the log leave them out.

    Attributes:
        escrow: In format 2, the site's `SiteIssued` events, encrypted with the seed. Listings leave these out too.
        history_through: The last of the events that home put in the file.
        news: Where the trial stood at home, in words.

    Example:
        >>> _ = Experiment.create("maize.tsna", Design(budget=40)).issue_site("north.tsna", "north", slots=10)
        >>> next(Experiment.open("north.tsna").events(after=1)).slots
        10
    """

    type: Literal["site_opened"] = "site_opened"
    escrow: tuple[str, ...] = ()
    history_through: int
    news: str

    def _describe_action(self) -> str:
        return f"issued this as file {self.issue} of the site {self.name}, {self._describe_slots()}"


class SubjectsListed(Event):
    """Consecutive subjects that were allocated elsewhere, as home lists them in a site's file: with no arm.

    Attributes:
        subject_ids: Their ids. The event's `number` is the position of the first.
        stages: Each one's stage.
        times: When each was allocated, in ISO 8601.
        allocation_ids: The id of each one's allocation event.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> _ = trial.allocate_roster(range(5)), trial.issue_site("north.tsna", "north")
        >>> print(next(Experiment.open("north.tsna").events(after=2)))
        home listed 5 subjects allocated elsewhere
    """

    type: Literal["subjects_listed"] = "subjects_listed"
    subject_ids: tuple[str, ...]
    stages: tuple[AllocationStage, ...]
    times: tuple[str, ...]
    allocation_ids: tuple[str, ...]

    def _describe_action(self) -> str:
        return f"listed {format_count(len(self.subject_ids), 'subject')} allocated elsewhere"


class SiteMerged(Event):
    """Home merged a site's file.

    Attributes:
        name: The site's name.
        issue: Which of its files it was.
        through: The sequence number of that file's last event.
        hash: That event's hash, in hex.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> _ = trial.issue_site("north.tsna", "north", slots=10), Experiment.open("north.tsna").allocate("n1")
        >>> _ = trial.merge("north.tsna")
        >>> trial.last_saved().through
        3
    """

    type: Literal["site_merged"] = "site_merged"
    name: str
    issue: int
    through: int
    hash: str

    def _describe_action(self) -> str:
        return f"merged file {self.issue} of the site {self.name}, up to its event {self.through:,}"


class SiteWrittenOff(Event):
    """A site's file was declared lost, and its slots returned to the budget.

    Attributes:
        name: The site's name.
        slots: How many it had left at its last merge. It may have used some of them since.
        reason: The reason that the user gave.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40), operator="team-a")
        >>> _ = trial.issue_site("north.tsna", "north", slots=10), trial.write_off("north", reason="stolen")
        >>> print(trial.last_saved())
        team-a wrote off the file of the site north, with 10 slots: stolen
    """

    type: Literal["site_written_off"] = "site_written_off"
    name: str
    slots: int
    reason: str

    def _describe_action(self) -> str:
        return f"wrote off the file of the site {self.name}, with {format_count(self.slots, 'slot')}: {self.reason}"


class ArmRevealed(SubjectEvent):
    """A sealed subject was unblinded. The event does not hold the arm.

    Attributes:
        subject: Its id.
        reason: The reason that the user gave.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> _ = trial.issue_site("north.tsna", "north", slots=10, sealed=True)
        >>> north = Experiment.open("north.tsna", operator="nurse")
        >>> _ = north.reveal(north.allocate("n1").subject, reason="a severe reaction")
        >>> print(north.last_saved())
        nurse unblinded n1: a severe reaction
    """

    type: Literal["arm_revealed"] = "arm_revealed"
    reason: str

    personal_fields = {"reason": ERASED_TEXT}

    def _describe_action(self) -> str:
        return f"unblinded {self.subject}: {self.reason}"


SiteEvent = SiteIssued | SiteOpened | SiteMerged | SiteWrittenOff


@dataclass(frozen=True)
class SiteStatus:
    """A site's status. Home knows only what has been merged.

    Attributes:
        name: The site's name.
        sealed: Whether it gives kit numbers in place of arms.
        slots: How many more subjects it may allocate.
        allocated: How many it has allocated, apart from void ones.
        pending: How many of those have their outcome due.
        last_merge: When home last merged new events from it, in UTC.
        written_off: Whether its latest file was declared lost.
        outdated: Whether it holds slots under shares that have changed, or though enrollment is over.
        released_slots: The unused slots that it had when it was reissued with none, until the new file is merged. If
            only a copy was reissued, the site can still enroll in them.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> print(trial.issue_site("north.tsna", "north", slots=10))
        north: 10 slots left, 0 allocated, 0 pending, nothing merged yet
    """

    name: str
    sealed: bool
    slots: int
    allocated: int
    pending: int
    last_merge: datetime | None
    written_off: bool
    outdated: bool
    released_slots: int = 0

    @property
    def remark(self) -> str:
        """The action that the site needs, if anything."""
        if self.released_slots:
            return "may still be enrolling in its previous file"
        return "written off" if self.written_off else "issue it again" if self.outdated else ""

    def __str__(self) -> str:
        merged = (
            f"last merged {self.last_merge.astimezone():%Y-%m-%d %H:%M}" if self.last_merge else "nothing merged yet"
        )
        return (
            f"{self.name}{' (sealed)' if self.sealed else ''}: {format_count(self.slots, 'slot')} left, "
            f"{self.allocated:,} allocated, {self.pending:,} pending, {merged}{self.remark and '; '}{self.remark}"
        )


@dataclass(frozen=True)
class Kit:
    """One numbered kit of a sealed site, and what goes in it.

    Attributes:
        number: No other kit of the trial has it. It does not depend on the seed.
        site: The site's name.
        stratum: The stratum whose list it is on, if the design has strata.
        arm: The arm's name.
        is_new: False if it was on the list of an earlier issue, and so has been packed.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> _ = trial.issue_site("north.tsna", "north", slots=3, sealed=True)
        >>> [kit.number for kit in trial.kits()]
        [1001, 1002, 1003]
    """

    number: int
    site: str
    stratum: str | None
    arm: str
    is_new: bool
