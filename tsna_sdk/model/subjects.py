"""The records of a subject: as a candidate, an allocation, a stored row and an observation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tsna_sdk.model.baselines import Baseline, GivenBaseline

AllocationStage = Literal["pilot", "adaptive", "recorded", "elsewhere"]
SubjectState = Literal["pending", "observed", "missing", "withdrawn", "void"]
Members = Sequence[str] | Mapping[str, GivenBaseline]
INACTIVE_STATES = ("withdrawn", "void")


@dataclass(frozen=True, slots=True)
class Candidate:
    """A subject to allocate, with what the design needs to know beforehand.

    Attributes:
        subject: Its id.
        stratum: Its stratum, if the design has strata.
        baseline: Its baseline if the design has one, or those that were measured by name.
        members: If it is a cluster, the ids of its members, or a mapping from those to their own baselines.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40, strata=["north", "south"]))
        >>> len(trial.allocate_roster([Candidate("plot-1", "north"), Candidate("plot-2", "south")]))
        2
    """

    subject: str
    stratum: str | None = None
    # Left out of the hash, so that a candidate can be a key for `record_allocations`.
    baseline: Baseline = field(default=None, hash=False)
    members: Members = field(default=(), hash=False)


@dataclass(frozen=True, slots=True)
class Allocation:
    """A subject's arm.

    Attributes:
        subject: Its id, as it is stored.
        arm: The arm's name. At a sealed site or a blinded home this is None, and so are the probabilities.
        stage: `pilot` or `adaptive`, or `recorded` for an arm that was given outside this file.
        probability: Its probability of not getting the control.
        repeat: Whether it already had this arm before the call.
        arm_probability: Its probability of getting this arm.
        kit: The number of the kit to give it, if it is a sealed site's.

    Example:
        >>> print(Experiment.create("maize.tsna", Design(budget=40), seed=1).allocate("plot-1"))
        plot-1: ...
    """

    subject: str
    arm: str | None
    stage: AllocationStage
    probability: float | None
    repeat: bool
    arm_probability: float | None
    kit: int | None = None

    def __str__(self) -> str:
        treatment = ", ".join(filter(None, (self.arm, f"kit {self.kit}" if self.kit else None)))
        return f"{self.subject}: {treatment}" + (" (repeat: already allocated)" if self.repeat else "")


@dataclass(frozen=True, slots=True)
class Subject:
    """A subject's current state.

    Attributes:
        position: Its index in the order of allocation, from 1.
        subject: Its id.
        arm: The arm's name. It is None, like the probabilities, while the trial is blinded, or in a site's file
            that may not know it.
        stage: `pilot`, `adaptive` or `recorded`, or `elsewhere` for one that a site's file knows only by its id.
        probability: Its probability of not getting the control.
        stratum: As given at allocation, or None.
        baseline: As given or amended, or None. Where members have their own, a cluster's is their mean or mode.
        allocated_at: When it was allocated, as ISO 8601 in UTC. For a recorded arm with no date, when it was entered.
        state: `pending`, `observed` or `missing`, by its primary outcome; or else `withdrawn` or `void`. A cluster
            is pending while any member is.
        outcome: Its primary outcome, if it is observed. A cluster's is its members' mean. For an index, which
            the result and exports standardize, it is the components' signed mean in their own units.
        recorded_at: When that outcome or its state last changed.
        arm_probability: Its probability of getting this arm.
        period: 0 for the pilot, 1 after it, and one more after each interim analysis that dropped arms. Each
            batch of recorded arms has a negative one.
        site: The site that allocated it, or None for home.
        kit: Its kit's number, if that site is sealed.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> trial.subject(trial.allocate().subject).state
        'pending'
    """

    position: int
    subject: str
    arm: str | None
    stage: AllocationStage
    probability: float | None
    stratum: str | None
    baseline: Baseline
    allocated_at: str
    state: SubjectState = "pending"
    outcome: float | None = None
    recorded_at: str | None = None
    arm_probability: float | None = None
    period: int = 0
    site: str | None = None
    kit: int | None = None

    @property
    def censored(self) -> bool:
        """Whether `outcome` is a time with no event yet."""
        return False


def with_outcome(subject: Subject, state: SubjectState, outcome: float | None, recorded_at: str | None) -> Subject:
    """Return `subject` with a new outcome. `dataclasses.replace` would take a tenth of an import's time."""
    return Subject(
        subject.position,
        subject.subject,
        subject.arm,
        subject.stage,
        subject.probability,
        subject.stratum,
        subject.baseline,
        subject.allocated_at,
        state,
        outcome,
        recorded_at,
        subject.arm_probability,
        subject.period,
        subject.site,
        subject.kit,
    )


@dataclass(frozen=True, slots=True)
class Observation:
    """One outcome of one subject or, in a clustered trial, of one member.

    Attributes:
        subject: The subject's id.
        member: The member's id, or None.
        outcome: The outcome's name.
        state: `pending`, `observed`, `missing`, `withdrawn` or `void`.
        value: The value, if it is observed.
        recorded_at: When its value or state last changed, as ISO 8601 in UTC.

    Example:
        >>> trial = Experiment.create("star.tsna", Design(budget=40, outcome=["reading", "math"]))
        >>> _ = trial.record(trial.allocate("p1").subject, 473, outcome="math")
        >>> [(row.outcome, row.state) for row in trial.observations("p1")]
        [('reading', 'pending'), ('math', 'observed')]
    """

    subject: str
    member: str | None
    outcome: str
    state: SubjectState
    value: float | None
    recorded_at: str | None

    @property
    def censored(self) -> bool:
        """Whether `value` is a time with no event yet."""
        return False


class Reading(NamedTuple):
    """An outcome to be recorded. A `value` of None marks it missing, for `reason`."""

    subject: str
    value: float | None
    reason: str = "declared missing"
    row: int | None = None
    averaged: int | None = None
    members_lost: int | None = None
    outcome: str | None = None
    """None for the primary one."""
    member: str | None = None
