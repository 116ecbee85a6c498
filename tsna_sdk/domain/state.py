"""A trial's running totals, which the reducers derive from the log."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import reduce
from math import fsum
from operator import add
from typing import Self

from tsna_sdk.allocation.base import PolicyState
from tsna_sdk.domain.accumulator import MomentAccumulator
from tsna_sdk.domain.funds import Funds
from tsna_sdk.model.design import Design
from tsna_sdk.model.design_amendments import DesignChange
from tsna_sdk.model.interim_schedule import CompletedLook
from tsna_sdk.model.recommendation import Recommendation
from tsna_sdk.model.results import Stage
from tsna_sdk.model.subjects import AllocationStage

# The accumulators' key for an arm that a site's file may not know.
UNKNOWN_ARM = ""
STAGES: tuple[AllocationStage, ...] = ("pilot", "adaptive", "recorded")


@dataclass(frozen=True)
class Split:
    """The pilot's result: the shares of the second stage."""

    w_hat: float
    shares: dict[str, float]
    sds: dict[str, float | None]
    observed: dict[str, int]
    explanation: str
    closed_by_hand: bool

    @property
    def pi_hat(self) -> float:
        return sum(list(self.shares.values())[:-1])


@dataclass(frozen=True)
class CachedResults:
    """The secondary outcomes' results, as of the recommendation at `sequence`."""

    sequence: int
    version: str
    data: str
    """JSON, which only a query for the results decodes."""


@dataclass(slots=True)
class SiteState:
    """One site's issues, slots and merges."""

    issue: int = 0
    issued_at: dict[int, int] = field(default_factory=dict)
    """By issue, the sequence number of its event."""
    sealed: bool = False
    has_had_slots: bool = False
    slots: int = 0
    reserved_funds: float = 0.0
    """The most that its slots can cost, in a trial with funds."""
    released_slots: int = 0
    """The slots that a reissue with none released, until the new file is merged."""
    shares: tuple[float, ...] = ()
    next_offsets: dict[str, int] = field(default_factory=dict)
    """By `get_stream_key`."""
    allocated: int = 0
    resolved: int = 0
    merged: dict[int, tuple[int, str]] = field(default_factory=dict)
    """By issue, the sequence number and hash of the last event that was merged."""
    last_merge: datetime | None = None
    written_off: bool = False


@dataclass(slots=True)
class State:
    """Everything that a decision needs, apart from the subjects that it concerns."""

    accumulators: dict[AllocationStage, dict[str, MomentAccumulator]]
    """By stage, then by the arm's name."""
    shares: tuple[float, ...]
    """Each arm's probability for the next subject."""
    member_accumulators: dict[str, MomentAccumulator]
    """By arm, the primary outcomes of clusters' members. `accumulators` then sum the complete clusters' means."""
    planned_budget: int
    """With funds, it is derived again when the shares change. Read `budget`."""
    funds: Funds | None = None
    policy_state: PolicyState = field(default_factory=dict)
    has_adaptive_draws: bool = False
    """Whether this file has allocated a subject after the pilot."""
    last_recorded_period: int = 0
    """The negative period of the latest recorded arms, or 0 if there are none."""
    secondary_counts: dict[str, tuple[int, int]] = field(default_factory=dict)
    """By secondary outcome, the numbers of observed and missing values."""
    dropped: dict[str, int] = field(default_factory=dict)
    """The last period in which each dropped arm enrolled."""
    allocated: int = 0
    """The number of subjects that are not void."""
    void_positions: tuple[int, ...] = ()
    void_counts: dict[str, int] = field(default_factory=dict)
    withdrawn_counts: dict[str, int] = field(default_factory=dict)
    excluded_count: int = 0
    has_former_ids: bool = False
    sites: dict[str, SiteState] = field(default_factory=dict)
    local_site: str | None = None
    """The name of the site whose file this is, or None at home."""
    last_kit: int = 1_000
    """Kits have four digits or more, so that none is mistaken for a subject's position."""
    split_issued_to_site: bool = False
    shared_ids: tuple[str, ...] = ()
    resolved: int = 0
    split: Split | None = None
    split_outdated: bool = False
    stopped: bool = False
    closed: bool = False
    """Whether a user closed enrollment."""
    replanned_at: datetime | None = None
    """When a user last changed the budget or closed enrollment."""
    replanned_after_view: bool = False
    finished_at: datetime | None = None
    finished_while_enrolling: bool = False
    last_look_size: int = 0
    """The number of subjects that the last interim analysis used."""
    looks: tuple[tuple[int, int, int], ...] = ()
    """For each look that could stop or drop: the subjects that it used, those allocated by then, and the budget."""
    completed_looks: tuple[CompletedLook, ...] = ()
    """The planned interim analyses that were run, by size."""
    view_count: int = 0
    last_view_dates: dict[str, date] = field(default_factory=dict)
    """The day on which each operator last viewed the comparison."""
    last_primary_view_dates: dict[str, date] = field(default_factory=dict)
    """The same, for views that showed the primary outcome."""
    viewed_through: int = 0
    """The last position at the latest view that showed the primary outcome."""
    missing_after_view: tuple[int, int] = (0, 0)
    """How many subjects up to that position went missing after a view, and how many of their members did."""
    recommendation: Recommendation | None = None
    recommendation_rules: str | None = None
    recommendation_outdated: bool = False
    cached_results: CachedResults | None = field(default=None, compare=False)
    """Its last digits differ between platforms, so verification compares it separately."""
    design_changes: tuple[DesignChange, ...] = ()
    blinding_ended: bool = False
    serious_adverse_events: dict[str, bool] = field(default_factory=dict)
    """By the id of each one's record, whether this file has acknowledged it since its last change."""

    @classmethod
    def create_initial(cls, design: Design) -> Self:
        accumulators = {stage: {arm: MomentAccumulator() for arm in design.arms} for stage in STAGES}
        members = {arm: MomentAccumulator() for arm in design.arms if design.clustered}
        return cls(accumulators, design.first_shares, members, design.budget, Funds.from_design(design))

    @property
    def budget(self) -> int:
        """The sample size. With funds it is an estimate, which is exact once they have run out."""
        if self.funds is None or self.local_site:
            return self.planned_budget
        taken_count = self.allocated + self.reserved
        return self.funds.limit_budget(self.planned_budget, taken_count, self.available_funds, self.dropped)

    def compute_spent(self, costs: Iterable[tuple[str, float]]) -> float:
        """Return the cost of the subjects that are not void, given each arm's name and cost."""
        return fsum(cost * sum(self.accumulators[stage][arm].allocated for stage in STAGES) for arm, cost in costs)

    @property
    def committed_funds(self) -> float:
        """The money that is reserved for the unused slots that sites hold."""
        return fsum(site.reserved_funds for site in self.sites.values() if site.slots)

    @property
    def available_funds(self) -> float:
        """The money that is neither spent nor committed. It is negative after overspending, and 0 without funds."""
        if self.funds is None:
            return 0.0
        return self.funds.total - self.compute_spent(self.funds.costs.items()) - self.committed_funds

    def sum_arm(self, name: str) -> MomentAccumulator:
        """Return the sums of the arm `name` over all stages."""
        return reduce(add, (self.accumulators[stage][name] for stage in STAGES))

    def sum_pilot_arm(self, name: str) -> MomentAccumulator:
        """Return the sums of the arm `name` in the pilot, toward which recorded allocations count too."""
        return self.accumulators["pilot"][name] + self.accumulators["recorded"][name]

    def sum_all_arms(self) -> MomentAccumulator:
        """Return the sums over all arms. A site's exclude the subjects that it knows only by id."""
        return sum(
            (accumulator for stage in STAGES for accumulator in self.accumulators[stage].values()), MomentAccumulator()
        )

    @property
    def has_primary_comparison(self) -> bool:
        """Whether two arms have a primary outcome."""
        accumulators = self.member_accumulators.values() or map(self.sum_arm, self.accumulators["pilot"])
        return sum(accumulator.observed > 0 for accumulator in accumulators) > 1

    @property
    def pending(self) -> int:
        return self.sum_all_arms().pending if self.local_site else self.allocated - self.resolved

    @property
    def reserved(self) -> int:
        """The number of unused slots that sites hold."""
        return sum(site.slots for site in self.sites.values()) if self.sites else 0

    def can_be_pending(self, outcome: str | None) -> bool:
        """Return whether `outcome` can be pending. The primary one, None, cannot be after the finish."""
        return outcome is not None or self.recommendation is None

    @property
    def free_slots(self) -> int:
        """The slots that this file may still fill."""
        return self.reserved if self.local_site else self.budget - self.allocated - self.reserved

    @property
    def exploratory_subgroups(self) -> tuple[str, ...]:
        """The subgroups that were added after a view of the comparison, or after the finish."""
        return tuple(name for change in self.design_changes if change.after_view for name in change.subgroups)

    @property
    def unacknowledged_count(self) -> int:
        """The number of serious adverse events that this file has not acknowledged."""
        return list(self.serious_adverse_events.values()).count(False)

    @property
    def has_site_subjects(self) -> bool:
        return any(site.allocated for site in self.sites.values())

    @property
    def last_position(self) -> int:
        """The number of allocations. A void subject keeps its position."""
        return self.allocated + len(self.void_positions)

    def count_subjects_through(self, position: int) -> int:
        """Count the subjects up to `position` that are not void."""
        return position - bisect_right(self.void_positions, position)

    @property
    def is_enrolling(self) -> bool:
        if self.local_site:
            return self.free_slots > 0
        return not (self.recommendation or self.stopped or self.closed) and self.allocated < self.budget

    @property
    def pilot_resolved(self) -> int:
        accumulators = *self.accumulators["pilot"].values(), *self.accumulators["recorded"].values()
        return sum(accumulator.observed + accumulator.missing for accumulator in accumulators)

    @property
    def split_is_frozen(self) -> bool:
        """Whether an adaptive allocation, a site's slots or a drop has fixed π̂."""
        return bool(self.has_adaptive_draws or self.dropped or self.split_issued_to_site)

    @property
    def period(self) -> int:
        """0 for the pilot, 1 after it, and one more after each interim analysis that dropped arms."""
        if not self.split:
            return 0
        return max(self.dropped.values()) + 1 if self.dropped else 1

    def get_stage(self, design: Design) -> Stage:
        if self.recommendation:
            return "finished"
        if not self.is_enrolling:
            return "follow_up"
        if self.split or self.local_site:
            return "adaptive"
        return "pilot" if self.allocated < design.pilot_size else "waiting"
