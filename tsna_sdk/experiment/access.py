"""What the packages above the facade need of a trial, beyond its public methods."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import date

from tsna_sdk.application.reader import TrialReader
from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.domain.observations import WriteOptions
from tsna_sdk.experiment.facade import Experiment
from tsna_sdk.model.baselines import BaselineOptions, BaselineRow
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.formatting import quote_text
from tsna_sdk.model.roster import Roster
from tsna_sdk.model.subjects import Reading
lazy from tsna_sdk.application import baselines, recorded_allocations, rosters, unnamed_members
lazy from tsna_sdk.application import outcomes as batches
lazy from tsna_sdk.model.assignments import Assignments
lazy from tsna_sdk.model.job_results import Progress


def check_trial(trial: object) -> None:
    """Raise InvalidInput unless `trial` is an `Experiment`."""
    if not isinstance(trial, Experiment):
        raise InvalidInput(f"trial must be an open trial, got {quote_text(trial)}. Pass Experiment.open(path).")


def query_trial[T](trial: Experiment, query: Callable[[TrialReader], T]) -> T:
    """Run a short `query` in one read transaction."""
    check_trial(trial)
    return trial._service.query(query)


def open_snapshot(trial: Experiment) -> AbstractContextManager[TrialReader]:
    """Return a context manager for a reader of a private copy, for long work that must not block writers."""
    check_trial(trial)
    return trial._service.open_snapshot()


def log_interim_view(trial: Experiment) -> None:
    """Log that the operator is comparing the arms, unless the trial has finished or is read-only."""
    trial._service.log_view()


def import_readings(
    trial: Experiment,
    readings: Sequence[Reading],
    *,
    source: str,
    correction_reason: str | None,
    dry_run: bool,
    skip_problems: bool,
    progress: Progress | None,
    dates: Mapping[Reading, date] | None = None,
) -> batches.BatchResult:
    """Record the `readings` of the table named `source` in one transaction."""
    options = WriteOptions(correction=correction_reason, imported_from=source)
    return batches.record_batch(
        trial._service, readings, options, dry_run=dry_run, skip_problems=skip_problems, progress=progress, dates=dates
    )


def import_baseline_rows(
    trial: Experiment,
    rows: Sequence[BaselineRow],
    options: BaselineOptions,
    dry_run: bool,
    skip_problems: bool,
    progress: Progress | None,
) -> baselines.BaselineResult:
    """Record the `rows` of a table of baselines in one transaction."""
    run = trial._service.read if dry_run else trial._service.write
    return run(
        lambda unit: baselines.record_rows(
            unit, rows, options, dry_run=dry_run, skip_problems=skip_problems, progress=progress
        )
    )


def match_unnamed_members(
    trial: Experiment, outcomes: Sequence[str | None], clusters: Sequence[tuple[str, Sequence[unnamed_members.Values]]]
) -> list[list[str] | InvalidInput]:
    """Return, for each cluster id and its rows, a member id for each row or else the reason that there is none.

    This is not a query of `TrialReader`, since a withdrawn member's row is recognized by its withdrawn values.
    """

    def match_clusters(unit: UnitOfWork) -> list[list[str] | InvalidInput]:
        results: list[list[str] | InvalidInput] = []
        for cluster_id, rows in clusters:
            try:
                results.append(unnamed_members.assign_member_ids(unit, cluster_id, outcomes, rows))
            except InvalidInput as error:
                results.append(error.with_traceback(None))
        return results

    return trial._service.read(match_clusters)


def preview_roster(trial: Experiment, roster: Roster, extend_pilot: bool, count: int | None) -> tuple[list[str], int]:
    """Check `roster` without a draw. Return its new ids, and how many of them have a slot."""
    return trial._service.read(lambda unit: rosters.preview_roster(unit, roster, extend_pilot, count))


def enroll_roster(
    trial: Experiment, roster: Roster, extend_pilot: bool, count: int | None, progress: Progress | None
) -> rosters.RosterAllocations:
    """Allocate at most `count` new subjects of a validated `roster` in one transaction."""
    return trial._service.write(lambda unit: rosters.allocate_roster(unit, roster, extend_pilot, count, progress))


def preview_recording(trial: Experiment, roster: Roster, assignments: Assignments) -> list[str]:
    """Check `assignments` against the trial, and return the keys of the subjects that they would enroll."""
    return trial._service.read(lambda unit: list(recorded_allocations.check_assignments(unit, roster, assignments)))


def record_roster(
    trial: Experiment,
    roster: Roster,
    assignments: Assignments,
    reason: str,
    progress: Progress | None,
    dates: Mapping[str, date] | None = None,
) -> rosters.RosterAllocations:
    """Enroll the new subjects of a validated `roster` with the arms or kits that they have, in one transaction."""
    return trial._service.write(
        lambda unit: recorded_allocations.record_roster(unit, roster, assignments, reason, progress, dates)
    )


def set_bookmark(trial: Experiment, kind: str, name: str, data: str | None) -> None:
    """Store a record outside the log, or delete it if `data` is None."""
    check_trial(trial)
    trial._service.store.write(lambda transaction: transaction.set_bookmark(kind, name, data))
