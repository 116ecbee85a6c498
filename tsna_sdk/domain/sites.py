"""Issuing, opening, merging and writing off sites: commands, validators and reducers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tsna_sdk.domain import budget, stages
from tsna_sdk.domain.accumulator import MomentAccumulator
from tsna_sdk.domain.commands import (
    Command,
    CommandContext,
    Context,
    Decision,
    check_not_blank,
    decide,
    is_site_history,
)
from tsna_sdk.domain.setup import Setup
from tsna_sdk.domain.state import UNKNOWN_ARM, SiteState, State
from tsna_sdk.model.errors import InvalidInput, WrongStage
from tsna_sdk.model.formatting import format_list, quote_text
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.numbers import validate_integer
from tsna_sdk.model.sites import SiteIssued, SiteMerged, SiteOpened, SiteWrittenOff, SubjectsListed, clean_site
from tsna_sdk.model.subjects import Subject
lazy from tsna_sdk.domain import issuing


@dataclass(frozen=True)
class IssueSite(Command):
    name: str
    slot_count: int
    is_sealed: bool
    strata: Sequence[str]
    previous: SiteIssued | None
    """The site's latest issue, if it has one."""


@dataclass(frozen=True)
class WriteOffSite(Command):
    name: str
    reason: str


@decide.register(IssueSite)
def _decide_issue(command: IssueSite, context: CommandContext) -> Decision:
    context.check_may_draw()
    event = issuing.build_issue_event(
        context.design,
        context.state,
        context.create_metadata(),
        command.name,
        command.slot_count,
        command.is_sealed,
        command.strata,
        command.previous,
    )
    return Decision([event])


@decide.register(WriteOffSite)
def _decide_write_off(command: WriteOffSite, context: CommandContext) -> Decision:
    name = resolve_site_name(context.state, command.name)
    context.check_may_draw()
    site = context.state.sites[name]
    if site.written_off:
        return Decision()
    return Decision([SiteWrittenOff(**context.create_metadata(), name=name, slots=site.slots, reason=command.reason)])


def normalize_site_name(state: State, name: str) -> str:
    """Return the spelling under which `name` was first issued, or `name` itself if it is new."""
    return next((known_name for known_name in state.sites if match_key(known_name) == match_key(name)), name)


def resolve_site_name(state: State, name: str) -> str:
    """Return the spelling under which `name` was first issued, or raise if it is not a site."""
    stages.check_at_home(state)
    known_name = normalize_site_name(state, name)
    _get_site(state, known_name)
    return known_name


def _get_site(state: State, name: str) -> SiteState:
    if name not in state.sites:
        advice = f"Use: {format_list(state.sites)}." if state.sites else "None has been issued."
        raise InvalidInput(f"site must be an issued site, got {quote_text(name)}. {advice}")
    return state.sites[name]


def validate_issue(event: SiteIssued, context: Context, aggregate: object) -> None:
    """Check the name, the slots and the numbering. A replay also recomputes the slot lists."""
    state = context.state
    name = clean_site(event.name)
    # A restored home can recover an issue from before it gave another site a similar name.
    if not event.merged_from and (known_name := normalize_site_name(state, name)) != event.name:
        raise InvalidInput(f"name must be spelled {quote_text(known_name)}, got {quote_text(event.name)}.")
    validate_integer(event.slots, "number of slots", minimum=0)
    if unknown := [stratum for stratum in event.lists if (stratum or None) not in context.setup.strata]:
        raise InvalidInput(f"lists has strata that the design lacks: {format_list(unknown)}.")
    next_issue = state.sites.get(event.name, SiteState()).issue + 1
    if event.issue != next_issue:
        raise InvalidInput(f"issue must be {next_issue}, got {event.issue}.")
    # Another home may have reached a period that this file has not.
    if event.period > state.period and not event.merged_from:
        raise WrongStage(f"period must be at most {state.period}, got {event.period}.")


def validate_opening(event: SiteOpened, context: Context, aggregate: object) -> None:
    if event != context.setup.site:
        raise WrongStage("A site is opened only by the second event of its own file.")


def validate_listing(event: SubjectsListed, context: Context, aggregate: object) -> None:
    if not is_site_history(event, context):
        raise WrongStage("Subjects are listed only in the history that starts a site's file.")
    if not len(event.subject_ids) == len(event.stages) == len(event.times) == len(event.allocation_ids):
        raise InvalidInput("subject_ids, stages, times and allocation_ids must have equal lengths.")


def validate_merge(event: SiteMerged, context: Context, aggregate: object) -> None:
    site = _get_site(context.state, event.name)
    if not 1 <= event.issue <= site.issue:
        raise InvalidInput(f"issue must be from 1 to {site.issue}, got {event.issue}.")


def validate_write_off(event: SiteWrittenOff, context: Context, aggregate: object) -> None:
    site = _get_site(context.state, event.name)
    if event.slots != site.slots:
        raise InvalidInput(f"slots must be the site's {site.slots:,} unused slots, got {event.slots:,}.")
    check_not_blank(event.reason)


def apply_issue(setup: Setup, state: State, event: SiteIssued | SiteOpened, aggregate: object) -> None:
    """Replace the site's reserved slots with those of the new issue."""
    site = state.sites.setdefault(event.name, SiteState())
    site.released_slots = 0 if event.slots else site.released_slots + site.slots
    # A restored home can recover an issue after its slots have been used elsewhere.
    site.slots = min(event.slots, state.free_slots + site.slots) if event.merged_from else event.slots
    site.issue = event.issue
    site.sealed = event.sealed
    site.shares = event.shares
    site.written_off = False
    budget.reserve_funds(state, site, len(event.lists))
    site.issued_at[event.issue] = event.sequence
    site.has_had_slots |= event.slots > 0
    state.split_issued_to_site |= event.slots > 0 and event.period > 0
    state.last_kit = max([state.last_kit, *(kit for slot_list in event.lists.values() for kit in slot_list.kits)])


def apply_opening(setup: Setup, state: State, event: SiteOpened, aggregate: object) -> None:
    """Make the state a site's, with accumulators for the subjects whose arms it does not know."""
    apply_issue(setup, state, event, aggregate)
    state.local_site = event.name
    state.accumulators["elsewhere"] = {}
    for accumulators in (*state.accumulators.values(), state.member_accumulators):
        accumulators[UNKNOWN_ARM] = MomentAccumulator()


def apply_listing(setup: Setup, state: State, event: SubjectsListed, aggregate: object) -> None:
    """Count the listed subjects. A replay stores their rows, from `build_listed_subjects`."""
    for stage, count in Counter(event.stages).items():
        state.accumulators[stage][UNKNOWN_ARM].allocated += count
    state.allocated += len(event.subject_ids)


def build_listed_subjects(state: State, event: SubjectsListed) -> list[Subject]:
    """Return the subjects of `event`, which is the last one that `state` has counted."""
    rows = zip(event.subject_ids, event.stages, event.times, strict=True)
    numbered = enumerate(rows, state.last_position - len(event.subject_ids) + 1)
    return [Subject(position, name, None, stage, None, None, None, time) for position, (name, stage, time) in numbered]


def apply_merge(setup: Setup, state: State, event: SiteMerged, aggregate: object) -> None:
    site = state.sites[event.name]
    # This file may have read more of the site's file than another home had.
    if not event.merged_from or event.through > site.merged.get(event.issue, (0, ""))[0]:
        site.merged[event.issue] = event.through, event.hash
        site.last_merge = max(event.time, site.last_merge or event.time)
    if event.issue == site.issue:
        site.released_slots = 0


def apply_write_off(setup: Setup, state: State, event: SiteWrittenOff, aggregate: object) -> None:
    site = state.sites[event.name]
    site.written_off = True
    site.slots = site.released_slots = 0
