"""Records a batch of outcomes in one transaction, in allocation order, so that the order of rows has no effect."""

from array import array
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from itertools import compress, groupby
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from tsna_sdk.application.paging import SUBJECT_BATCH_SIZE, iter_pages
from tsna_sdk.application.trial_service import TrialService
from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.domain import observations
from tsna_sdk.domain.observations import WriteOptions
from tsna_sdk.domain.registry import apply_event, validate_event
from tsna_sdk.domain.subject_aggregate import Entry, ObservationKey, SubjectAggregate
from tsna_sdk.model.design import Design, get_logged_name
from tsna_sdk.model.errors import InvalidInput, OutcomeConflict, SubjectOut, TsnaError, UnknownSubject
from tsna_sdk.model.formatting import quote_subject, quote_text
from tsna_sdk.model.ids import clean_name, get_member_key, match_key
from tsna_sdk.model.outcome_events import OutcomeEvent
from tsna_sdk.model.record_list import RecordList
from tsna_sdk.model.subjects import Reading
from tsna_sdk.store.aggregates import load_aggregates
lazy from tsna_sdk.application.value_dates import record_dates
lazy from tsna_sdk.domain.reconciliation import Action, LocalOutcome, TableValue, has_history, reconcile_outcome
lazy from tsna_sdk.domain.value_batches import apply_batch, find_batch
lazy from tsna_sdk.model.job_results import Progress

MAX_READINGS_PER_PAGE = 10_000
# A read of a file blocks other clients' commits and cannot report progress, so a longer dry run reads a snapshot.
MAX_READINGS_WITHOUT_SNAPSHOT = 100_000
_get_subject_id = attrgetter("subject")
# The fields after `row`, which the events of a batch share.
_get_shared_fields = itemgetter(slice(Reading._fields.index("row") + 1, None))


@dataclass
class BatchResult:
    """What a batch of readings changed or, if it was not written, would change."""

    pending: int = 0
    events: Counter[str] = field(default_factory=Counter)
    """The number of events of each type."""
    unchanged: int = 0
    superseded: list[tuple[Reading, Entry]] = field(default_factory=list)
    """The readings that a manual change supersedes, each with the stored entry. They count as `unchanged`."""
    left_out: list[Reading] = field(default_factory=list)
    """A table's readings for subjects that are void, withdrawn or excluded."""
    former_ids: dict[str, str] = field(default_factory=dict)
    """The current id of each subject that a reading named by a former id."""
    refused: list[tuple[Reading, TsnaError]] = field(default_factory=list)


class _Page(NamedTuple):
    """The readings of some subjects in allocation order, and the aggregates by the ids that the readings use."""

    readings: list[Reading]
    aggregates: dict[str, SubjectAggregate]

    def group_by_outcome(self) -> Iterable[list[Reading]]:
        groups = defaultdict(list)
        for reading in self.readings:
            groups[reading.outcome].append(reading)
        return groups.values()


class _RollbackError(Exception):
    """Rolls the transaction back, and carries the result out of it."""

    def __init__(self, result: BatchResult) -> None:
        self.result = result


def parse_reading(design: Design, subject: object, value: object, outcome: str | None, member: object) -> Reading:
    """Validate the arguments, and return them as a reading. A `value` of `...` marks the outcome missing."""
    declared = design.outcome_named(outcome)
    return Reading(
        subject=clean_name(subject),
        value=None if value is ... else declared.check(value),
        outcome=get_logged_name(design, declared),
        member=None if member is None else clean_name(member, "member"),
    )


def parse_readings(design: Design, outcomes: Mapping[Any, object], outcome: str | None) -> list[Reading]:
    """Validate `outcomes`, which maps ids to values of `outcome`, and return one reading for each distinct id."""
    if not hasattr(outcomes, "items") or hasattr(outcomes, "columns"):
        raise InvalidInput(f"outcomes must be a mapping, such as {{'plot-1': 412.5}}, got {type(outcomes).__name__}.")
    if _has_default_index(outcomes):
        raise InvalidInput(
            "outcomes has an integer index with no name, which may hold row numbers and not ids. Pass a column such as "
            "table.set_index('id')['outcome'] or, if the index does hold the ids, add .to_dict()."
        )
    declared = design.outcome_named(outcome)
    logged_name = get_logged_name(design, declared)
    readings: dict[object, Reading] = {}
    for key, value in outcomes.items():
        subject, member = _parse_member_key(key) if design.clustered else (clean_name(key), None)
        try:
            reading = Reading(subject, declared.check(value), outcome=logged_name, member=member)
        except InvalidInput as error:
            raise InvalidInput(f"{quote_subject(subject, member)}: ", error) from None
        first = readings.setdefault(
            (match_key(subject), get_member_key(member)) if member else match_key(subject), reading
        )
        if first.value != reading.value:
            raise _build_duplicate_error(first, reading)
    return list(readings.values())


def _parse_member_key(key: object) -> tuple[str, str]:
    if not isinstance(key, tuple) or len(key) != 2:
        raise InvalidInput(
            "In a clustered trial, each key of outcomes must be a cluster and a member, as in ('Kolda', 'hh-1'), "
            f"got {quote_text(key)}."
        )
    return clean_name(key[0]), clean_name(key[1], "member")


def _has_default_index(column: Any) -> bool:
    """Return whether `column` is a pandas column with an unnamed integer index, which could be mistaken for ids."""
    index = getattr(column, "index", None)
    return getattr(index, "inferred_type", "") == "integer" and column.index.name is None


def record_batch(
    service: TrialService,
    readings: Sequence[Reading],
    options: WriteOptions,
    *,
    dry_run: bool = False,
    skip_problems: bool = False,
    progress: Progress | None = None,
    dates: Mapping[Reading, date] | None = None,
) -> BatchResult:
    """Record `readings` in one transaction. If any is refused, write none, unless `skip_problems` is set."""
    records = readings if isinstance(readings, RecordList) else RecordList(Reading, readings)

    def record_readings(unit: UnitOfWork) -> BatchResult:
        result = _BatchWriter(unit, options, dry_run).record_readings(records, progress)
        if result.refused and not skip_problems:
            raise _RollbackError(result)
        if dates and not dry_run:
            skipped = {*result.left_out, *(reading for reading, _ in (*result.refused, *result.superseded))}
            record_dates(unit, dates, skipped, options.imported_from)
        return result

    needs_snapshot = len(records) > MAX_READINGS_WITHOUT_SNAPSHOT and isinstance(service.store.path, Path)
    try:
        if not dry_run:
            return service.write(record_readings)
        return service.read_snapshot(record_readings) if needs_snapshot else service.read(record_readings)
    except _RollbackError as error:
        return error.result


class _BatchWriter:
    """Reconciles readings and appends their events. A dry run applies them to a copy of the state instead."""

    def __init__(self, unit: UnitOfWork, options: WriteOptions, dry_run: bool) -> None:
        self._unit, self._options, self._dry_run = unit, options, dry_run
        if dry_run:
            unit.state = deepcopy(unit.state)
        self._result = BatchResult()
        self._first_readings: dict[ObservationKey, Reading] = {}

    def record_readings(self, readings: RecordList[Reading], progress: Progress | None) -> BatchResult:
        """Record each reading, or add it to the result as skipped or refused."""
        for page in self._iter_pages(readings, progress):
            if self._unit.state.has_former_ids:
                self._first_readings.clear()
                page.readings[:] = filter(partial(self._accept_id, page.aggregates), page.readings)
            for outcome_readings in page.group_by_outcome():
                for _, group in groupby(outcome_readings, _get_shared_fields):
                    run = list(group)
                    self._record_run(run, [page.aggregates[reading.subject] for reading in run])
        self._result.pending = self._unit.state.pending
        return self._result

    def _record_run(self, readings: Sequence[Reading], aggregates: Sequence[SubjectAggregate]) -> None:
        """Record `readings`, which differ only in their subjects and values, in batches as far as they qualify."""
        unit, values, index = self._unit, [reading.value for reading in readings], 0
        while index < len(readings):
            try:
                event = self._record_reading(readings[index], aggregates[index])
            except (OutcomeConflict, UnknownSubject, SubjectOut) as error:
                event = None
                self._reject_reading(readings[index], aggregates[index], error)
            index += 1
            if event and (batch := find_batch(unit, event, aggregates, values, index)):
                if self._dry_run:
                    apply_batch(unit, batch)
                else:
                    unit.append_batch(batch)
                self._result.events[event.type] += len(batch.values)
                index += len(batch.values)

    def _reject_reading(self, reading: Reading, aggregate: SubjectAggregate, error: TsnaError) -> None:
        """Add `reading` to the result as refused or, if it is a table's for an inactive subject, as left out."""
        if self._options.imported_from and aggregate.is_inactive(aggregate.get_entry(reading.outcome, reading.member)):
            self._result.left_out.append(reading)
        else:
            self._result.refused.append((reading, error.with_traceback(None)))

    def _record_reading(self, reading: Reading, aggregate: SubjectAggregate) -> OutcomeEvent | None:
        """Append and return the event for `reading`, or count it as skipped. Raise for a conflict."""
        unit = self._unit
        entry = observations.resolve_entry(aggregate, reading)
        # Most rows are an outcome's first value, which has nothing to be reconciled with.
        if has_history(entry) and not self._should_apply(reading, aggregate, entry):
            return None
        model, options = unit.setup.outcomes[reading.outcome].model, self._options
        event = observations.build_outcome_event(unit.create_metadata(), aggregate, entry, reading, options, model)
        if self._dry_run:
            validate_event(event, unit, aggregate)
            apply_event(unit.setup, unit.state, event, aggregate)
        else:
            unit.append_event(event, aggregate)
        self._result.events[event.type] += 1
        return event

    def _should_apply(self, reading: Reading, aggregate: SubjectAggregate, entry: Entry) -> bool:
        """Reconcile `reading` with `entry`. Count a skipped reading in the result, and raise for a conflict."""
        read_history = partial(self._unit.read_outcome_events, aggregate, reading)
        model = self._unit.setup.outcomes[reading.outcome].model
        local = LocalOutcome(aggregate.subject.subject, entry, aggregate.is_inactive(entry), read_history, model)
        action, error = reconcile_outcome(local, TableValue(reading, self._options))
        if error:
            raise error
        if action is Action.SKIP_INACTIVE:
            self._result.left_out.append(reading)
        elif action is not Action.APPLY:
            self._result.unchanged += 1
        if action is Action.SKIP_SUPERSEDED:
            self._result.superseded.append((reading, entry))
        return action is Action.APPLY

    def _accept_id(self, aggregates: Mapping[str, SubjectAggregate], reading: Reading) -> bool:
        """Return whether the reading's id is unambiguous, and the subject has no other value under another id.

        Add a refusal, or the use of a former id, to the result.
        """
        aggregate = aggregates[reading.subject]
        subject = aggregate.subject
        try:
            self._unit.check_unambiguous(reading.subject, subject)
        except UnknownSubject as error:
            self._result.refused.append((reading, error.with_traceback(None)))
            return False
        if match_key(reading.subject) != match_key(subject.subject):
            self._result.former_ids[reading.subject] = subject.subject
        first = self._first_readings.setdefault(aggregate.get_key(reading.outcome, reading.member), reading)
        if first.value != reading.value:
            self._reject_reading(reading, aggregate, _build_duplicate_error(first, reading))
        return first.value == reading.value

    def _iter_pages(self, readings: RecordList[Reading], progress: Progress | None) -> Iterator[_Page]:
        """Yield the readings of known subjects in allocation order, with all of one subject's in the same page."""
        transaction, positions = self._unit.transaction, self._find_positions(readings)
        known_indexes = compress(range(len(positions)), positions)
        # An array, since a list would hold an object for each number.
        indexes, start = array("q", sorted(known_indexes, key=positions.__getitem__)), 0
        transaction.report_progress()
        sorted_positions = array("q", map(positions.__getitem__, indexes))
        while start < len(indexes):
            end = _find_page_end(sorted_positions, start)
            page_readings = readings.select(indexes[start:end])
            positions_by_id = dict(zip(map(_get_subject_id, page_readings), sorted_positions[start:end], strict=True))
            subjects = transaction.get_subjects_at(list(positions_by_id.values()))
            outcomes = {reading.outcome for reading in page_readings}
            aggregates = load_aggregates(transaction, self._unit.design, subjects, outcomes)
            by_position = {aggregate.subject.position: aggregate for aggregate in aggregates}
            yield _Page(page_readings, {name: by_position[position] for name, position in positions_by_id.items()})
            start = end
            if progress:
                progress(end, len(indexes))

    def _find_positions(self, readings: RecordList[Reading]) -> Sequence[int]:
        """Return the position of each reading's subject. An unknown id gets 0, and is added to the result."""
        unit, subject_ids = self._unit, readings.get_column("subject")
        positions_by_id = dict.fromkeys(subject_ids, 0)
        for page in iter_pages(list(positions_by_id)):
            positions_by_id.update(zip(page, unit.transaction.get_positions(list(map(match_key, page))), strict=True))
        positions = array("q")
        for page in iter_pages(subject_ids):
            unit.transaction.report_progress()
            start, page_positions = len(positions), list(map(positions_by_id.__getitem__, page))
            positions.extend(page_positions)
            if not all(page_positions):
                unknown_indexes = [index for index, position in enumerate(page_positions, start) if not position]
                for reading in readings.select(unknown_indexes):
                    self._reject_unknown_subject(reading)
        return positions

    def _reject_unknown_subject(self, reading: Reading) -> None:
        """Add `reading` to the result as refused or, if it is a table's for an excluded candidate, as left out."""
        if self._options.imported_from and self._unit.is_excluded(reading.subject):
            self._result.left_out.append(reading)
        else:
            self._result.refused.append((reading, self._unit.build_unknown_subject_error(reading.subject)))


def _find_page_end(sorted_positions: Sequence[int], start: int) -> int:
    """Return the index after the last subject of the page that begins at the index `start`."""
    end = start
    for _ in range(SUBJECT_BATCH_SIZE):
        if end < min(len(sorted_positions), start + MAX_READINGS_PER_PAGE):
            end = bisect_right(sorted_positions, sorted_positions[end], lo=end)
    return end


def _build_duplicate_error(first: Reading, second: Reading) -> OutcomeConflict:
    first_label, second_label = (quote_subject(reading.subject, reading.member) for reading in (first, second))
    return OutcomeConflict(f"{first_label} and {second_label} are one subject with two values. Keep one.")
