"""The interface of an allocation policy, and what all policies share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol

from tsna_sdk.allocation import draws, rosters, waves
from tsna_sdk.model.allocation_events import Slot, SubjectAllocated, Ticket
from tsna_sdk.model.baselines import Baseline, Value, unpack_baseline
from tsna_sdk.model.design import Design
from tsna_sdk.model.subjects import AllocationStage, Candidate, Subject

type PolicyState = dict[str, dict[str, int]]
"""Named tables of counters. It is saved with the trial's state, and only the policy interprets it."""


class Covariates(Protocol):
    """What is known of a subject before its allocation."""

    @property
    def stratum(self) -> str | None: ...

    @property
    def baseline(self) -> Baseline: ...


class Draw(NamedTuple):
    """An arm and its stage, with the probabilities that `SubjectAllocated` records."""

    arm: str | None
    stage: AllocationStage
    probability: float | None
    arm_probability: float | None
    ticket: Ticket | None = None
    kit: int | None = None


class DrawContext(NamedTuple):
    """The trial as a policy sees it. It holds no outcome."""

    design: Design
    seed: str
    period: int
    """0 for the pilot, 1 after it, and one more after each interim analysis that dropped arms."""
    shares: draws.Shares
    last_position: int
    policy_state: PolicyState


class AllocationPolicy(ABC):
    """Draws arms as a pure function of the context and the covariates, so that a replay can recompute them."""

    name: str
    """Stored in `ExperimentCreated.allocator`."""
    tracks_baselines = False
    """Whether it needs `update_subject` for each new subject."""

    def rank_candidate(self, seed: str, key: str) -> float:
        """Return the sort key of the id `key` in the random order of any roster."""
        return draws.draw_roster_rank(seed, key)

    def plan_wave(
        self, context: DrawContext, queue: Sequence[Candidate], requested_count: int, free_slots: int
    ) -> waves.Wave | None:
        """Choose which of `queue` to allocate now, and their slots. None means the first ones, without slots."""
        return None

    def balance_wave(self, context: DrawContext, queue: Sequence[Candidate], wave: waves.Wave) -> waves.Wave:
        """Return the slots in which to allocate the subjects of a planned `wave`."""
        return wave

    def is_next_draw(self, context: DrawContext, event: SubjectAllocated, has_all_baselines: bool) -> bool:
        """Return whether the policy gives the draw that `event` logs. `has_all_baselines` is false after an erasure."""
        slot = event.slot
        if slot and (slot.wave_size or slot.draw_index or not is_valid_slot(context, slot)):
            return False
        return self.draw_arms(context, [event], [slot])[0] == get_logged_draw(event)

    def is_balanced_wave(self, context: DrawContext, events: Sequence[SubjectAllocated]) -> bool:
        """Return whether `balance_wave` gives the slots of `events`, which are a whole rerandomized wave."""
        return False

    @abstractmethod
    def draw_arms(
        self, context: DrawContext, candidates: Sequence[Covariates], slots: Sequence[Slot | None]
    ) -> list[Draw]:
        """Return the draws that `candidates` would get one at a time. It must not modify the policy's state."""

    @abstractmethod
    def record_allocation(self, policy_state: PolicyState, event: SubjectAllocated) -> None:
        """Update `policy_state` after an allocation that this policy drew."""

    def update_subject(self, design: Design, policy_state: PolicyState, before: Subject | None, after: Subject) -> None:
        """Update `policy_state` after a subject was allocated or voided, or its baselines changed."""
        return

    @abstractmethod
    def start_period(self, policy_state: PolicyState) -> None:
        """Update `policy_state` after arms were dropped."""


def get_logged_draw(event: SubjectAllocated) -> Draw:
    return Draw(event.arm, event.stage, event.probability, event.arm_probability, event.ticket, event.kit)


def is_valid_slot(context: DrawContext, slot: Slot) -> bool:
    return 0 <= slot.offset < slot.length < rosters.MIN_SIZE_TO_SPLIT * draws.count_enrolling_arms(context.shares)


def select_baselines(design: Design, baseline: Baseline) -> dict[str, Value]:
    """Return the values of the baselines of `design` in its order, without any that an amendment added."""
    names = design.baselines
    values = unpack_baseline(names, baseline) if names else {}
    return {name: values[name] for name in names if name in values}


def get_stage(period: int) -> AllocationStage:
    return "adaptive" if period else "pilot"


@lru_cache(maxsize=64)
def list_draws_by_arm(arms: tuple[str, ...], stage: AllocationStage, shares: draws.Shares) -> tuple[Draw, ...]:
    treated_share = sum(shares[:-1])
    return tuple(
        Draw(arm, stage, treated_share, share if len(arms) > 2 else None)
        for arm, share in zip(arms, shares, strict=True)
    )
