"""Exports the list of due outcomes for a field team, and the adverse events."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path

from tsna_sdk.application.reader import TrialReader
from tsna_sdk.experiment import Experiment
from tsna_sdk.experiment.access import check_trial, query_trial
from tsna_sdk.filesystem.files import PathLike, validate_output_path
from tsna_sdk.model.design import Design
from tsna_sdk.model.events import format_timestamp
from tsna_sdk.model.fieldwork import DueVisit
from tsna_sdk.model.sites import HOME
from tsna_sdk.tables.output.writers import check_extension, write_table

type Record = dict[str, object]

_DUE_COLUMNS = ("site", "subject", "stratum", "member", "outcomes", "due_from", "due_until", "days_overdue")
_ADVERSE_EVENT_COLUMNS = (
    *("subject", "member", "arm", "number", "term", "serious", "onset", "description"),
    *("site", "recorded_at", "needs_acknowledgment"),
)


def export_due_outcomes(
    trial: Experiment,
    path: PathLike,
    *,
    within_days: int = 7,
    site: str | None = None,
    outcome: str | None = None,
    as_of: date | str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write the visits of `Experiment.list_due_outcomes`, with a row for each subject or member. It has no arms.

    Args:
        trial: The open trial.
        path: A .csv, .xlsx or Stata .dta file.
        within_days: Include the visits whose window opens within this many days.
        site: Only the subjects that this site allocated.
        outcome: Only the visit that has this outcome.
        as_of: The date to count from. The default is today.
        overwrite: Replace the file if it exists.

    Returns:
        The file's path.

    Raises:
        FileError: The file exists.
        InvalidInput: The extension is none of those, or the trial has no such site or outcome.

    Example:
        >>> trial = Experiment.create("bp.tsna", Design(budget=40, outcome=Outcome("sbp", due_days=7)))
        >>> tables.export_due_outcomes(trial, "due.csv").name
        'due.csv'
    """
    target = _validate_target(trial, path, overwrite)
    visits = trial.list_due_outcomes(within_days=within_days, site=site, outcome=outcome, as_of=as_of)
    header = _select_columns(_DUE_COLUMNS, trial.design, has_arms=False)
    records = (record for visit in visits for record in _iter_visit_records(visit))
    write_table(target, header, ([record[name] for name in header] for record in records), overwrite)
    return target


def _iter_visit_records(visit: DueVisit) -> Iterator[Record]:
    for member in visit.members or [None]:
        yield vars(visit) | {
            "site": visit.site or HOME,
            "member": member,
            "outcomes": ", ".join(visit.outcomes),
            "due_from": visit.due_from.isoformat(),
            "due_until": visit.due_until.isoformat(),
        }


def export_adverse_events(trial: Experiment, path: PathLike, *, overwrite: bool = False) -> Path:
    """Write a row for each adverse event that is not retracted. Only a home file that is not blinded adds the arms.

    Args:
        trial: The open trial.
        path: A .csv, .xlsx or Stata .dta file.
        overwrite: Replace the file if it exists.

    Returns:
        The file's path.

    Raises:
        FileError: The file exists.
        InvalidInput: The extension is none of those.

    Example:
        >>> tables.export_adverse_events(Experiment.create("bp.tsna", Design(budget=40)), "harms.csv").name
        'harms.csv'
    """
    target = _validate_target(trial, path, overwrite)

    def read_table(reader: TrialReader) -> tuple[list[str], list[list[object]]]:
        header = _select_columns(_ADVERSE_EVENT_COLUMNS, reader.design, not (trial.site or reader.is_blinded))
        return header, [[record[name] for name in header] for record in _iter_adverse_event_records(reader)]

    write_table(target, *query_trial(trial, read_table), overwrite)
    return target


def _iter_adverse_event_records(reader: TrialReader) -> Iterator[Record]:
    for event in reader.list_adverse_events():
        if not event.retracted:
            subject = reader.find_subject(event.subject)
            yield {name: getattr(event, name) for name in ("subject", "member", "number", "term", "description")} | {
                "arm": subject and subject.arm,
                "serious": int(event.serious),
                "onset": event.date and event.date.isoformat(),
                "site": event.site or HOME,
                "recorded_at": format_timestamp(event.recorded_at),
                "needs_acknowledgment": int(event.needs_acknowledgment),
            }


def _validate_target(trial: Experiment, path: PathLike, overwrite: bool) -> Path:
    check_trial(trial)
    target = validate_output_path(path, overwrite, trial=trial.path)
    check_extension(target)
    return target


def _select_columns(names: tuple[str, ...], design: Design, has_arms: bool) -> list[str]:
    is_used = {"stratum": bool(design.strata), "member": design.clustered, "arm": has_arms}
    return [name for name in names if is_used.get(name, True)]
