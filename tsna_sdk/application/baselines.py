"""Records a batch of baselines in one transaction, and those that come with a roster."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tsna_sdk.application.paging import SUBJECT_BATCH_SIZE, iter_pages
from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.domain import baselines
from tsna_sdk.domain.baselines import BaselineChanges, RecordBaselines
from tsna_sdk.domain.observations import build_inactive_error
from tsna_sdk.domain.subject_aggregate import SubjectAggregate
from tsna_sdk.model.baseline_events import BaselinesByMember
from tsna_sdk.model.baselines import BaselineOptions, BaselineRow, BaselineSchema, is_same
from tsna_sdk.model.design import Design
from tsna_sdk.model.errors import FileError, InvalidInput, OutcomeConflict, TsnaError
from tsna_sdk.model.formatting import quote_subject
from tsna_sdk.model.ids import clean_name, get_member_key, match_key
from tsna_sdk.model.job_results import Progress
from tsna_sdk.model.remedies import suggest_call, suggest_options
from tsna_sdk.model.subjects import Candidate
from tsna_sdk.store.aggregates import load_aggregates


@dataclass
class BaselineResult:
    """The counts of values that a batch changed or, if it was not written, would change."""

    new: int = 0
    corrected: int = 0
    unchanged: int = 0
    left_out: list[BaselineRow] = field(default_factory=list)
    """A table's rows for subjects and members that are void, withdrawn or excluded."""
    refused: list[tuple[BaselineRow, TsnaError]] = field(default_factory=list)


def parse_rows(design: Design, raw_baselines: Any) -> list[BaselineRow]:
    """Validate `raw_baselines`, which maps ids, or pairs of a cluster and a member, to baselines."""
    if not isinstance(raw_baselines, Mapping):
        raise InvalidInput(
            "baselines must be a mapping, such as {'plot-1': {'kg': 380}}, got "
            f"{type(raw_baselines).__name__}. For a table, use tables.import_baselines."
        )
    schema, rows = BaselineSchema(design.covariates), []
    for key, raw_value in raw_baselines.items():
        subject, member = key if design.clustered and isinstance(key, tuple) and len(key) == 2 else (key, None)
        subject, member = clean_name(subject), None if member is None else clean_name(member, "member")
        try:
            rows.append(BaselineRow(subject, member, schema.parse_values(raw_value, is_member=member is not None)))
        except InvalidInput as error:
            raise InvalidInput(f"{quote_subject(subject, member)}: ", error) from None
    return rows


def record_rows(
    unit: UnitOfWork,
    rows: Sequence[BaselineRow],
    options: BaselineOptions,
    *,
    dry_run: bool = False,
    skip_problems: bool = False,
    progress: Progress | None = None,
) -> BaselineResult:
    """Record `rows` in allocation order. If any is refused, write none, unless `skip_problems` is set."""
    result, commands = BaselineResult(), []
    for aggregate, subject_rows in _iter_subject_rows(unit, rows, options, result, progress):
        try:
            changes = _compare_rows(unit, aggregate, subject_rows, options)
        except FileError:
            raise
        except TsnaError as error:
            result.refused.append((subject_rows[0], error.with_traceback(None)))
            continue
        corrected_count = sum(map(len, changes.previous.values()))
        result.new += sum(map(len, changes.baselines.values())) - corrected_count
        result.corrected += corrected_count
        result.unchanged += changes.unchanged_count
        inactive_keys = set(map(get_member_key, changes.inactive_members))
        result.left_out += [row for row in subject_rows if {"", get_member_key(row.member)} & inactive_keys]
        commands.append(RecordBaselines(aggregate, changes, options.reason, options.imported_from))
    if not dry_run and (skip_problems or not result.refused):
        for command in commands:
            unit.execute(command)
    return result


def _iter_subject_rows(
    unit: UnitOfWork,
    rows: Sequence[BaselineRow],
    options: BaselineOptions,
    result: BaselineResult,
    progress: Progress | None,
) -> Iterator[tuple[SubjectAggregate, list[BaselineRow]]]:
    """Yield each known subject with its rows. The rows of unknown ids are added to `result`."""
    rows_by_position: dict[int, list[BaselineRow]] = {}
    for page in iter_pages(rows):
        positions = unit.transaction.get_positions([match_key(row.subject) for row in page])
        for row, position in zip(page, positions, strict=True):
            if position:
                rows_by_position.setdefault(position, []).append(row)
            elif options.imported_from and unit.is_excluded(row.subject):
                result.left_out.append(row)
            else:
                result.refused.append((row, unit.build_unknown_subject_error(row.subject)))
    for positions_page in iter_pages(sorted(rows_by_position), progress, size=SUBJECT_BATCH_SIZE):
        subjects = unit.transaction.get_subjects_at(positions_page)
        for aggregate in load_aggregates(unit.transaction, unit.design, subjects):
            yield aggregate, rows_by_position[aggregate.subject.position]


def _compare_rows(
    unit: UnitOfWork, aggregate: SubjectAggregate, rows: Sequence[BaselineRow], options: BaselineOptions
) -> BaselineChanges:
    """Return what one subject's `rows` change. Raise if they conflict with each other or with a stored value."""
    subject, spellings = aggregate.subject, {"": ""}
    by_member: BaselinesByMember = {}
    for row in rows:
        unit.check_unambiguous(row.subject, subject)
        values = by_member.setdefault(spellings.setdefault(get_member_key(row.member), row.member or ""), {})
        for name, value in row.values.items():
            if not is_same(value, values.setdefault(name, value)):
                raise OutcomeConflict(
                    f"{quote_subject(subject.subject, row.member)} has two values of the baseline {name}. Keep one."
                )
    baselines.check_recordable(unit, aggregate, by_member)
    repeated_count = baselines.drop_cluster_values(unit.setup, aggregate, by_member)
    changes = baselines.compare_baselines(unit, aggregate, by_member, replaces_any=options.is_correction)
    changes.unchanged_count += repeated_count
    if changes.inactive_members and not options.imported_from:
        raise build_inactive_error(subject, changes.inactive_members[0] or None)
    if changes.conflicts:
        remedy = suggest_options(correct=... if options.imported_from else True)
        raise OutcomeConflict(baselines.describe_conflict(subject, changes), " Accept changes with ", remedy, ".")
    return changes


def record_from_roster(unit: UnitOfWork, aggregate: SubjectAggregate, candidate: Candidate) -> None:
    """Store the baselines of the members of `candidate`, and any added baselines that its subject lacks."""
    if not (by_member := baselines.list_new_baselines(unit.setup, candidate, aggregate.subject)):
        return
    changes = baselines.compare_baselines(unit, aggregate, by_member)
    if changes.conflicts:
        remedy = suggest_call("record_baselines", correct=...)
        raise InvalidInput(
            baselines.describe_conflict(aggregate.subject, changes), " Give it as before, or use ", remedy, "."
        )
    unit.execute(RecordBaselines(aggregate, changes, reason=None))
