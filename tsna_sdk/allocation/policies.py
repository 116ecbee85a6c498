"""Allocation policies: the named procedures that turn a seed into arms.

A stored trial keeps the policy that it was created with, so no policy's draws may ever change. To draw differently,
add a policy and make it the default.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import groupby, islice

lazy import numpy as np
lazy from numpy.random import Generator

from tsna_sdk.allocation import costs, draws, rosters, waves
from tsna_sdk.allocation.base import (
    AllocationPolicy,
    Covariates,
    Draw,
    DrawContext,
    PolicyState,
    get_logged_draw,
    get_stage,
    is_valid_slot,
    list_draws_by_arm,
    select_baselines,
)
from tsna_sdk.allocation.minimization_policy import MinimizationPolicy
from tsna_sdk.model.allocation_events import Slot, SubjectAllocated, Ticket
from tsna_sdk.model.baselines import unpack_baseline
from tsna_sdk.model.design import MAX_BUDGET, Design
from tsna_sdk.model.errors import FileError, InvalidInput
from tsna_sdk.model.formatting import format_list, quote_text
from tsna_sdk.model.sites import SiteIssued, SiteOpened
from tsna_sdk.model.subjects import Candidate
from tsna_sdk.stats.arrays import Array
lazy from tsna_sdk.allocation import rerandomization, vectorized


class StreamPolicy(AllocationPolicy):
    """A policy in which each stratum takes consecutive draws from a stream."""

    def draw_arms(
        self, context: DrawContext, candidates: Sequence[Covariates], slots: Sequence[Slot | None]
    ) -> list[Draw]:
        if len(candidates) == 1 and not slots[0]:
            # A replay draws for one subject at a time, and the grouping below would slow it.
            return self.draw_from_stream(context, candidates[0].stratum, 1)
        counts: dict[str | None, int] = {}
        for candidate, slot in zip(candidates, slots, strict=True):
            if not slot:
                counts[candidate.stratum] = counts.get(candidate.stratum, 0) + 1
        streams: dict[str | None, Iterator[Draw]] = {
            stratum: iter(self.draw_from_stream(context, stratum, count)) for stratum, count in counts.items()
        }
        return [
            self.draw_in_slot(context, slot) if slot else next(streams[candidate.stratum])
            for candidate, slot in zip(candidates, slots, strict=True)
        ]

    @abstractmethod
    def draw_from_stream(self, context: DrawContext, stratum: str | None, count: int) -> list[Draw]:
        """Return the next `count` draws of `stratum`."""

    def draw_in_slot(self, context: DrawContext, slot: Slot) -> Draw:
        """Return the draw of a slot from `plan_wave`."""
        raise InvalidInput(f"slot must be None under the allocation policy {self.name}.")


class PermutedBlockPolicy(StreamPolicy):
    """Each period and stratum has a stream of permuted blocks. Only `paper` without strata draws independently.

    Its state counts the draws taken from the current streams, by stage and then by stratum.
    """

    name = "shuffled-blocks"

    def draw_from_stream(self, context: DrawContext, stratum: str | None, count: int) -> list[Draw]:
        design, seed, period, shares, last_position, policy_state = context
        stage = get_stage(period)
        start = policy_state[stage].get(stratum or "", 0) if stage in policy_state else 0
        positions = range(start, start + count)
        stream = f"period-{period}" if period > 1 else stage
        if draws.uses_independent_draws(design, stage):
            arms = [draws.draw_independent_arm(seed, stream, index, shares) for index in positions]
        elif stratum:
            arms = _draw_from_blocks(seed, f"{stream}:{stratum}", positions, shares, design.budget)
        elif stage == "adaptive":
            earlier_count = last_position - start
            arms = _draw_from_blocks(seed, stream, positions, shares, design.budget - earlier_count)
        else:
            planned, extension = _split_range(positions, design.pilot_size)
            arms = _draw_from_blocks(seed, stream, planned, shares, design.pilot_size)
            arms += _draw_from_blocks(seed, "extension", extension, shares, design.budget - design.pilot_size)
        draws_by_arm = list_draws_by_arm(design.arms, stage, shares)
        return [draws_by_arm[arm] for arm in arms]

    def record_allocation(self, policy_state: PolicyState, event: SubjectAllocated) -> None:
        draw_counts = policy_state.setdefault(event.stage, {})
        stratum = event.stratum or ""
        # A slot takes no draw from the stream, but its stratum is no longer new.
        draw_counts[stratum] = draw_counts.get(stratum, 0) + (0 if event.slot else 1)

    def start_period(self, policy_state: PolicyState) -> None:
        policy_state["adaptive"] = dict.fromkeys(policy_state.get("adaptive", ()), 0)


class WholeRosterPolicy(PermutedBlockPolicy):
    """Permuted blocks, except that a roster with strata or baselines is cut into blocks that fit it."""

    name = "whole-rosters"

    def plan_wave(
        self, context: DrawContext, queue: Sequence[Candidate], requested_count: int, free_slots: int
    ) -> waves.Wave | None:
        design = context.design
        if draws.uses_independent_draws(design, get_stage(context.period)) or not (design.strata or design.baseline):
            return None
        return waves.plan_wave(
            design,
            queue,
            requested_count,
            free_slots,
            wave_number=context.last_position,
            arm_count=draws.count_enrolling_arms(context.shares),
            started_strata={stratum for draw_counts in context.policy_state.values() for stratum in draw_counts},
            rank_stratum=partial(draws.draw_stratum_rank, context.seed, context.last_position),
        )

    def draw_in_slot(self, context: DrawContext, slot: Slot) -> Draw:
        shares = _get_block_shares(context.shares, slot)
        block = self._draw_block(context.seed, slot, shares)
        return list_draws_by_arm(context.design.arms, get_stage(context.period), shares)[block[slot.offset]]

    def _draw_block(self, seed: str, slot: Slot, shares: draws.Shares) -> tuple[int, ...]:
        return draws.draw_block(seed, f"wave:{slot.wave}", slot.start, slot.start + slot.length, shares)

    def create_simulation(
        self, design: Design, stratum_shares: Array, by_roster: bool, trial_count: int, rng: Generator
    ) -> vectorized.Enrollment:
        """Return the same procedure for the simulator, which needs only each arm's count in each trial."""
        if not design.strata:
            return vectorized.UnstratifiedEnrollment(design, stratum_shares, trial_count, rng)
        if by_roster:
            return vectorized.RosterEnrollment(design, stratum_shares, trial_count, rng)
        return vectorized.SequentialEnrollment(design, stratum_shares, trial_count, rng)


class RerandomizedRosterPolicy(WholeRosterPolicy):
    """Whole rosters, in which the blocks of each wave are shuffled many times, and the best balanced draw is kept."""

    name = "rerandomized-rosters"

    def balance_wave(self, context: DrawContext, queue: Sequence[Candidate], wave: waves.Wave) -> waves.Wave:
        slots = dict(islice(((index, slot) for index, slot in wave.items() if slot), rerandomization.MAX_WAVE_SIZE + 1))
        if len(slots) > rerandomization.MAX_WAVE_SIZE:
            return wave
        distances = self._compute_distances(context, ((slot, queue[index]) for index, slot in slots.items()))
        if distances is None:
            return wave
        draw_index = rerandomization.choose_draw(distances)
        return dict(wave) | {index: Slot(*slot[:5], draw_index, len(slots)) for index, slot in slots.items()}

    def is_next_draw(self, context: DrawContext, event: SubjectAllocated, has_all_baselines: bool) -> bool:
        slot = event.slot
        if not slot or not slot.wave_size:
            return super().is_next_draw(context, event, has_all_baselines)
        return (
            is_valid_slot(context, slot)
            and 0 <= slot.draw_index < rerandomization.MAX_DRAW_COUNT
            and 0 <= slot.start <= slot.wave_size - slot.length
            and slot.wave_size <= rerandomization.MAX_WAVE_SIZE
            and self.draw_in_slot(context, slot) == get_logged_draw(event)
        )

    def is_balanced_wave(self, context: DrawContext, events: Sequence[SubjectAllocated]) -> bool:
        units = [(event.slot, event) for event in events if event.slot]
        slots = [slot for slot, _ in units]
        draw_index = slots[0].draw_index
        if any(slot.draw_index != draw_index for slot in slots):
            return False
        if sorted(slot.start + slot.offset for slot in slots) != list(range(len(slots))):
            return False
        if sum(slot.length for slot in slots if not slot.offset) != len(slots):
            return False
        design = context.design
        min_baseline_count = min(len(select_baselines(design, event.baseline)) for event in events)
        if design.clustered and min_baseline_count < len(design.baselines):
            # The draw may have used the means of members' baselines, which an allocation does not log.
            return True
        distances = self._compute_distances(context, units)
        return distances is not None and rerandomization.is_best_draw(distances, draw_index)

    def _compute_distances(self, context: DrawContext, units: Iterable[tuple[Slot, Covariates]]) -> Array | None:
        """Return the distance of each draw of a wave, or None if it has too few assignments or no baseline varies."""
        ordered = sorted(units, key=lambda unit: unit[0].start + unit[0].offset)
        seed, names, draw_block = context.seed, context.design.baselines, super()._draw_block
        first_slots = [slot for slot, _ in ordered if not slot.offset]
        blocks = [draw_block(seed, slot, _get_block_shares(context.shares, slot)) for slot in first_slots]
        if (draw_count := rerandomization.count_draws(blocks)) < 2:
            return None
        columns = rerandomization.encode_baselines(
            names, [unpack_baseline(names, unit.baseline) for _, unit in ordered]
        )
        indexes: dict[str | None, int] = {}
        stratum = np.array([indexes.setdefault(unit.stratum, len(indexes)) for _, unit in ordered])
        whitened = rerandomization.whiten_columns(columns, stratum)
        if not whitened.size:
            return None
        arms = rerandomization.shuffle_wave(seed, first_slots[0].wave, blocks, draw_count)
        return rerandomization.compute_distances(whitened, arms)

    def _draw_block(self, seed: str, slot: Slot, shares: draws.Shares) -> tuple[int, ...]:
        block = super()._draw_block(seed, slot, shares)
        if not slot.wave_size:
            return block
        return rerandomization.shuffle_block(seed, slot.wave, slot.wave_size, slot.draw_index, slot.start, block)


class SiteListPolicy(StreamPolicy):
    """A site's policy: it reads the slots that home drew, in order. Its state is the next offset of each stream."""

    name = "from-lists"

    def __init__(self, opened: SiteOpened) -> None:
        self._opened = opened

    def draw_from_stream(self, context: DrawContext, stratum: str | None, count: int) -> list[Draw]:
        opened = self._opened
        slot_list = opened.lists.get(stratum or "")
        if not slot_list:
            raise InvalidInput(
                f"stratum must be one in which this site has slots ({format_list(opened.lists)}), got "
                f"{quote_text(stratum)}."
            )
        next_offsets = context.policy_state.get("next_offsets", {})
        start = next_offsets.get(get_stream_key(opened.series, stratum), slot_list.first)
        site_draws = []
        for offset in range(start, start + count):
            arm = slot_list.arms[offset - slot_list.first] if slot_list.arms else None
            site_draws.append(build_site_draw(context.design, opened, stratum, offset, arm))
        return site_draws

    def record_allocation(self, policy_state: PolicyState, event: SubjectAllocated) -> None:
        if ticket := event.ticket:
            next_offsets = policy_state.setdefault("next_offsets", {})
            stream_key = get_stream_key(ticket.series, event.stratum)
            next_offsets[stream_key] = max(next_offsets.get(stream_key, 0), ticket.offset + 1)

    def start_period(self, policy_state: PolicyState) -> None:
        """Do nothing, since a site learns of a new period only through a new file."""


DEFAULT_POLICY = WholeRosterPolicy()
_POLICIES: dict[str, AllocationPolicy] = {
    policy.name: policy
    for policy in (PermutedBlockPolicy(), DEFAULT_POLICY, RerandomizedRosterPolicy(), MinimizationPolicy())
}


def choose_policy(design: Design) -> AllocationPolicy:
    """Return the policy of a new trial."""
    if design.allocation == "minimization":
        return _POLICIES[MinimizationPolicy.name]
    return _POLICIES[RerandomizedRosterPolicy.name] if len(design.baselines) > 1 else DEFAULT_POLICY


def get_policy(name: str) -> AllocationPolicy:
    """Return the policy stored as `name`, or raise FileError if this version lacks it."""
    if name not in _POLICIES:
        raise FileError(
            f"This trial uses the allocation policy {quote_text(name)}, which this version lacks. Upgrade TSNA."
        )
    return _POLICIES[name]


def get_stream_key(series: int, stratum: str | None) -> str:
    """Return the name of one of a site's streams. It is part of the hashed draw label."""
    return f"{series}:{stratum or ''}"


def draw_site_arm(seed: str, issued: SiteIssued, stratum: str | None, offset: int) -> int:
    """Return the arm index of a site's slot. Under any policy, each stratum of a site has permuted blocks."""
    stream = f"site:{issued.name}:{get_stream_key(issued.series, stratum)}"
    (arm,) = draws.draw_blocked_arms(seed, stream, range(offset, offset + 1), issued.shares, 2 * MAX_BUDGET)
    return arm


def build_site_draw(
    design: Design, issue: SiteIssued | SiteOpened, stratum: str | None, offset: int, arm: int | None
) -> Draw:
    """Return the draw of the site's slot at `offset`. `arm` is None at a sealed site."""
    slot_list, stage = issue.lists[stratum or ""], get_stage(issue.period)
    draw = Draw(None, stage, None, None) if arm is None else list_draws_by_arm(design.arms, stage, issue.shares)[arm]
    kit = slot_list.kits[offset - slot_list.first] if slot_list.kits else None
    return draw._replace(ticket=Ticket(issue.issue, issue.series, issue.period, offset), kit=kit)


def compute_max_wave_cost(shares: draws.Shares, wave: waves.Wave, arm_costs: Sequence[float]) -> float:
    """Return the most that a planned `wave` can cost, whatever is drawn."""
    slots = sorted(slot for slot in wave.values() if slot)
    runs = groupby(slots, key=partial(_get_block_shares, shares))
    block_cost = sum(costs.compute_max_run_cost(len(list(run)), run_shares, arm_costs) for run_shares, run in runs)
    return block_cost + (len(wave) - len(slots)) * costs.get_max_cost(shares, arm_costs)


def _get_block_shares(shares: draws.Shares, slot: Slot) -> draws.Shares:
    return _compute_small_stratum_shares(shares, slot.length) if slot.is_whole_stratum else shares


@lru_cache(maxsize=256)
def _compute_small_stratum_shares(shares: draws.Shares, size: int) -> draws.Shares:
    return tuple(rosters.compute_small_stratum_shares(np.array(shares), size).tolist())


def _split_range(positions: range, boundary: int) -> tuple[range, range]:
    """Return the positions before `boundary`, and the rest as offsets from it."""
    before = range(positions.start, min(positions.stop, boundary))
    return before, range(max(positions.start - boundary, 0), positions.stop - boundary)


def _draw_from_blocks(seed: str, stream: str, positions: range, shares: draws.Shares, planned_length: int) -> list[int]:
    """Return arm indexes. After voids or a raised budget, a second stream continues past `planned_length`."""
    planned, overflow = _split_range(positions, max(planned_length, 0))
    arms = draws.draw_blocked_arms(seed, stream, planned, shares, planned_length)
    if overflow:
        arms += draws.draw_blocked_arms(seed, f"beyond:{stream}", overflow, shares, 2 * MAX_BUDGET)
    return arms
