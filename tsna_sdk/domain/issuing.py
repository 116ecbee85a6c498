"""Builds the events that issue a site file: its slots, their kits, and its opening event. No I/O."""

from collections.abc import Sequence
from hashlib import sha256
from itertools import islice
from typing import Any

from tsna_sdk.allocation.base import Draw
from tsna_sdk.allocation.policies import build_site_draw, draw_site_arm, get_stream_key
from tsna_sdk.domain import budget, stages
from tsna_sdk.domain.setup import Setup
from tsna_sdk.domain.state import SiteState, State
from tsna_sdk.model.allocation_events import SubjectAllocated
from tsna_sdk.model.design import Design
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.events import EventMetadata
from tsna_sdk.model.formatting import join_words
from tsna_sdk.model.sites import SiteIssued, SiteOpened, SlotList

MAX_SITES = 500
MAX_LISTED_SLOTS = 1_000_000


def build_issue_event(
    design: Design,
    state: State,
    metadata: EventMetadata,
    name: str,
    slots: int,
    sealed: bool,
    strata: Sequence[str],
    previous: SiteIssued | None,
) -> SiteIssued:
    """Return the event that reserves `slots` for the site `name`, whose last issue is `previous`.

    Unused slots keep their arms and kits while the shares stay the same, so nothing has to be packed again.
    """
    site = state.sites.get(name, SiteState())
    sealed |= design.blinded
    if sealed and site.has_had_slots and not site.sealed:
        raise InvalidInput(f"The site {name} has been given arms, so it cannot be sealed now. Use another name.")
    if previous is None and len(state.sites) >= MAX_SITES:
        raise InvalidInput(f"A trial can have up to {MAX_SITES} sites. Reissue the file of an existing site.")
    if slots and not state.is_enrolling:
        if previous is None:
            raise stages.build_no_slot_error(design, state)
        slots = 0
    stratum_names = list(strata or (previous and list(previous.lists)) or design.strata or [""]) if slots else []
    budget.check_issuable(design, state, name, slots, len(stratum_names))
    if slots * len(stratum_names) > MAX_LISTED_SLOTS:
        raise InvalidInput(
            f"slots times the number of strata must be <= {MAX_LISTED_SLOTS:,}, got {slots * len(stratum_names):,}. "
            "Give fewer slots or fewer strata."
        )
    continued_issue = previous if previous and not site.written_off and site.shares == state.shares else None
    series = continued_issue.series if continued_issue else site.issue + 1
    lists = {stratum: SlotList(site.next_offsets.get(get_stream_key(series, stratum), 0)) for stratum in stratum_names}
    is_sealed = sealed or site.sealed
    return SiteIssued(
        **metadata,
        name=name,
        issue=site.issue + 1,
        sealed=is_sealed,
        slots=slots,
        series=series,
        period=state.period,
        shares=state.shares,
        lists=_assign_kits(lists, slots, continued_issue, state.last_kit) if is_sealed else lists,
    )


def _assign_kits(
    lists: dict[str, SlotList], slots: int, previous: SiteIssued | None, last_kit: int
) -> dict[str, SlotList]:
    """Return `lists` with a kit for each slot. The unused kits of `previous` are kept.

    New kits take the numbers after `last_kit`, shuffled without the seed, so they reveal neither arms nor order.
    """
    unused_kits: dict[str, tuple[int, ...]] = dict.fromkeys(lists, ())
    for stratum, previous_list in previous.lists.items() if previous else ():
        if stratum in lists:
            used_count = lists[stratum].first - previous_list.first
            unused_kits[stratum] = previous_list.kits[used_count:][:slots]
    new_count = sum(slots - len(kits) for kits in unused_kits.values())
    numbers = range(last_kit + 1, last_kit + 1 + new_count)
    new_kits = iter(sorted(numbers, key=lambda number: sha256(f"kit:{number}".encode()).digest()))
    return {
        stratum: lists[stratum]._replace(kits=(*kits, *islice(new_kits, slots - len(kits))))
        for stratum, kits in unused_kits.items()
    }


def build_opening_event(setup: Setup, state: State, issued: SiteIssued, history_length: int) -> SiteOpened:
    """Return the opening event of the file of `issued`. `history_length` events from home's log follow it."""
    lists = issued.lists
    if not issued.sealed:
        lists = {
            stratum: slot_list._replace(arms=_draw_arms(setup, issued, stratum, slot_list.first))
            for stratum, slot_list in lists.items()
        }
    shares = issued.shares if issued.slots and not issued.sealed else ()
    fields: dict[str, Any] = dict(issued)
    fields |= {"type": "site_opened", "sequence": 2, "lists": lists, "shares": shares}
    return SiteOpened(
        **fields,
        history_through=2 + history_length,
        news=_describe_enrollment(setup.design, state, issued),
    )


def _draw_arms(setup: Setup, issued: SiteIssued, stratum: str, first_offset: int) -> tuple[int, ...]:
    offsets = range(first_offset, first_offset + issued.slots)
    return tuple(draw_site_arm(setup.seed, issued, stratum, offset) for offset in offsets)


def _describe_enrollment(design: Design, state: State, issued: SiteIssued) -> str:
    """Return the status text that the site shows. A sealed site's text has no shares."""
    if not state.is_enrolling:
        return "The trial has finished." if state.recommendation else "Enrollment is over."
    if issued.sealed or not issued.slots:
        return "The trial is enrolling."
    share_texts = [f"{share:.0%} to {arm}" for arm, share in zip(design.arms, issued.shares, strict=True) if share]
    dropped = f" Dropped for falling behind: {join_words(state.dropped)}." if state.dropped else ""
    return f"These slots go {join_words(share_texts)}.{dropped}"


def recompute_site_draw(setup: Setup, issued: SiteIssued | None, event: SubjectAllocated) -> Draw | None:
    """Return the draw that the seed gives for the ticket of `event`, or None if `issued` has no such slot."""
    slots = issued.lists.get(event.stratum or "") if issued else None
    if not (issued and slots and event.ticket and 0 <= event.ticket.offset - slots.first < issued.slots):
        return None
    arm = draw_site_arm(setup.seed, issued, event.stratum, event.ticket.offset)
    return build_site_draw(setup.design, issued, event.stratum, event.ticket.offset, arm)
