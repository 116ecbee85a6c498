"""The events that allocate a subject and list a cluster's members."""

from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple

from pydantic import PlainSerializer

from tsna_sdk.model.baselines import Baseline
from tsna_sdk.model.events import SubjectEvent
from tsna_sdk.model.formatting import format_count
from tsna_sdk.model.subjects import AllocationStage


class Ticket(NamedTuple):
    """Which of a site's slots a subject took. With the seed, it gives the arm."""

    issue: int
    series: int
    period: int
    offset: int


class Slot(NamedTuple):
    """A subject's offset in a block of a roster's wave. With the seed, it gives the arm."""

    wave: int
    """How many subjects were allocated before the wave."""
    start: int
    length: int
    offset: int
    is_whole_stratum: bool
    draw_index: int = 0
    """Which of a rerandomized wave's draws was kept."""
    wave_size: int = 0
    """How many subjects were rerandomized together, or 0 if the wave was drawn once."""


def _trim_slot(slot: Slot) -> tuple[int, int, int, int, bool] | Slot:
    """Leave out the fields that only a rerandomized wave has."""
    return slot if slot.wave_size else slot[:5]


class SubjectAllocated(SubjectEvent):
    """A subject was allocated to an arm, irreversibly.

    Attributes:
        subject: Its id.
        arm: The arm's name. A site's file has only those of its own slots, and none if it is sealed.
        stage: `pilot` or `adaptive`; `recorded` if the arm was given outside this file; or `elsewhere` for one that a
            site's file knows only by its id.
        probability: The probability that it had of not getting the control, where the arm is known.
        arm_probability: The probability that it had of this arm, where there are several treatments.
        stratum: Its stratum, if the design has strata.
        baseline: Its baseline or, by name, its baselines, if any were given.
        summarized: The baselines that are the mean or the mode of its members' own.
        slot: Its position in a block, if it came with a roster that has strata or baselines.
        ticket: Its position among a site's slots, if a site allocated it.
        kit: Its kit's number, if that site is sealed.
        shared_id: The id that it was given there, if another subject had that too.
        period: The negative period in which a recorded arm is compared, unless it has a ticket.
        reason: Why the arm was recorded, and not drawn.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> _ = trial.subscribe(lambda event: print(event.subject, event.probability), SubjectAllocated)
        >>> _ = trial.allocate("plot-1")
        plot-1 0.5
    """

    type: Literal["subject_allocated"] = "subject_allocated"
    arm: str | None = None
    stage: AllocationStage
    probability: float | None = None
    stratum: str | None = None
    arm_probability: float | None = None
    baseline: Baseline = None
    summarized: tuple[str, ...] = ()
    slot: Annotated[Slot, PlainSerializer(_trim_slot, when_used="json")] | None = None
    ticket: Ticket | None = None
    kit: int | None = None
    shared_id: str | None = None
    period: int | None = None
    reason: str | None = None

    personal_fields = {"baseline": None}

    def retain_fields(self, member: str | None) -> Mapping[str, object] | None:
        """A member's withdrawal erases the members' means, from which its own values would follow."""
        if member is None or not self.summarized:
            return super().retain_fields(member)
        values = self.baseline if isinstance(self.baseline, dict) else {}
        return {"baseline": {name: value for name, value in values.items() if name not in self.summarized} or None}

    def _describe_action(self) -> str:
        details = (f" to {self.arm}" if self.arm else "") + (f" with kit {self.kit}" if self.kit else "")
        details += f" in {self.stratum}" if self.stratum else ""
        if self.stage == "recorded":
            return f"recorded that {self.subject} was allocated elsewhere{details}: {self.reason}"
        return f"allocated {self.subject}{details}"


class MembersListed(SubjectEvent):
    """Members were added to a cluster. From then on it takes outcomes only for those who are listed.

    Attributes:
        subject: The cluster's id.
        members: Their ids.

    Example:
        >>> trial = Experiment.create("villages.tsna", Design(budget=40, clustered=True))
        >>> _ = trial.allocate("Kolda", members=["hh-1", "hh-2"])
        >>> trial.history("Kolda")[-1].members
        ('hh-1', 'hh-2')
    """

    type: Literal["members_listed"] = "members_listed"
    members: tuple[str, ...]

    def _describe_action(self) -> str:
        return f"listed {format_count(len(self.members), 'member')} of {self.subject}"
