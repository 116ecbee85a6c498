"""Lists and counts the visits that are due or overdue."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta
from heapq import merge
from itertools import batched, chain, islice
from math import ceil
from statistics import quantiles
from typing import NamedTuple

from tsna_sdk.application.unit_of_work import UnitOfWork, find_first_pending
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.events import format_timestamp
from tsna_sdk.model.fieldwork import DueCounts, DueVisit
from tsna_sdk.model.formatting import format_list, quote_text
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.sites import HOME
from tsna_sdk.model.visits import MAX_DUE_DAYS, Visit, get_day_start, get_local_date, list_visits
from tsna_sdk.store.due_index import list_pending_outcomes, load_visit_aggregates
from tsna_sdk.store.protocol import PAGE_SIZE

MIN_DELAY_COUNT = 5
WEEK_DAYS = 7
DAY = timedelta(days=1)


class _IndexRow(NamedTuple):
    """A due visit, with its fields in the order in which a site's list is sorted."""

    due_until: date
    allocated_at: str
    position: int
    visit: Visit


class Schedule:
    """A trial's visits as of `today`. Without due days, the primary outcome is due at its horizon or usual delay."""

    def __init__(self, unit: UnitOfWork, today: date) -> None:
        self._unit, self._today = unit, today
        self._visits = list_visits(unit.design.outcomes)
        self._is_declared = bool(self._visits)
        primary = unit.design.primary
        # The first times to event are early events, so their delays would make everyone else overdue.
        self.usual_days = None if self._is_declared or primary.horizon_days else _estimate_usual_delay(unit)
        if not self._is_declared and (day := self.usual_days or min(ceil(primary.horizon_days or 0), MAX_DUE_DAYS)):
            self._visits = [Visit(day, day, (primary.name,))]

    def count_by_site(self) -> dict[str, DueCounts]:
        """Return the counts of each site that has a visit overdue, or due within a week."""
        transaction, counts = self._unit.transaction, {}
        for site in self._list_sites():
            total_count = overdue_count = 0
            for visit in self._visits:
                key = self._get_index_key(visit)
                total_count += transaction.count_due_visits(site, key, self._get_cutoff(visit.first_day - WEEK_DAYS))
                overdue_count += transaction.count_due_visits(site, key, self._get_cutoff(visit.last_day + 1))
            if total_count:
                counts[site or HOME] = DueCounts(total_count - overdue_count, overdue_count)
        return counts

    def list_most_urgent(self, limit: int) -> list[DueVisit]:
        """Return the `limit` visits that end first among those of all sites that are due within a week."""
        streams = [
            self._read_rows(site, visit, WEEK_DAYS, limit) for site in self._list_sites() for visit in self._visits
        ]
        return list(self._build_due_visits(tuple(islice(merge(*streams), limit))))

    def list_due_visits(
        self, within_days: int, site: str | None, outcome: str | None, offset: int, limit: int | None
    ) -> list[DueVisit]:
        """Return a page of the visits whose window opens within `within_days`, by site and then by last due date."""
        stop = None if limit is None else offset + limit
        visits = [visit for visit in self._visits if outcome in (None, *visit.outcomes)]
        site_rows = (
            merge(*(self._read_rows(name, visit, within_days, stop) for visit in visits))
            for name in self._list_sites(site)
        )
        pages = batched(islice(chain.from_iterable(site_rows), offset, stop), PAGE_SIZE, strict=False)
        return [due_visit for page in pages for due_visit in self._build_due_visits(page)]

    def _list_sites(self, name: str | None = None) -> list[str]:
        """Return the index's key for each site, or only for the one called `name`. Home's is empty."""
        sites = ["", *sorted(self._unit.state.sites)]
        matches = [site for site in sites if name is None or match_key(site or HOME) == match_key(name)]
        if not matches:
            names = format_list(site or HOME for site in sites)
            raise InvalidInput(f"site must be one of {names}, got {quote_text(name)}.")
        return matches

    def _get_index_key(self, visit: Visit) -> str | None:
        return visit.key if self._is_declared else None

    def _get_cutoff(self, day: int) -> str:
        """Return the time before which a subject was allocated if today is at least its day `day`."""
        return format_timestamp(get_day_start(self._today - (day - 1) * DAY))

    def _read_rows(self, site: str, visit: Visit, within_days: int, limit: int | None) -> Iterator[_IndexRow]:
        cutoff = self._get_cutoff(visit.first_day - within_days)
        rows = self._unit.transaction.read_due_visits(site, self._get_index_key(visit), cutoff, limit)
        for allocated_at, position in rows:
            yield _IndexRow(get_local_date(allocated_at) + visit.last_day * DAY, allocated_at, position, visit)

    def _build_due_visits(self, rows: tuple[_IndexRow, ...]) -> Iterator[DueVisit]:
        transaction = self._unit.transaction
        subjects = transaction.get_subjects_at([row.position for row in rows])
        aggregates = load_visit_aggregates(transaction, self._unit.design, subjects)
        aggregates_by_position = {aggregate.subject.position: aggregate for aggregate in aggregates}
        for due_until, _, position, visit in rows:
            aggregate = aggregates_by_position[position]
            subject, pending = aggregate.subject, list_pending_outcomes(aggregate, visit)
            pending_names = {name for _, name in pending}
            yield DueVisit(
                subject=subject.subject,
                site=subject.site,
                stratum=subject.stratum,
                outcomes=tuple(name for name in visit.outcomes if name in pending_names),
                members=tuple(dict.fromkeys(member for member, _ in pending if member)),
                due_from=due_until - (visit.last_day - visit.first_day) * DAY,
                due_until=due_until,
                days_overdue=max((self._today - due_until).days, 0),
            )


def _estimate_usual_delay(unit: UnitOfWork) -> int | None:
    """Return the 90th percentile of the days from allocation to outcome, near the first pending subject."""
    first_pending = find_first_pending(unit.transaction)
    center = first_pending.position if first_pending else unit.state.last_position
    delays = [
        (datetime.fromisoformat(str(subject.recorded_at)) - datetime.fromisoformat(subject.allocated_at)) / DAY
        for subject in unit.transaction.read_subjects(max(center - PAGE_SIZE // 2, 0), state="observed")
        # An adopted trial's outcomes are entered all at once, whenever they were measured.
        if subject.stage != "recorded"
    ]
    if len(delays) < MIN_DELAY_COUNT:
        return None
    return max(ceil(quantiles(delays, n=10, method="inclusive")[-1]), 1)
