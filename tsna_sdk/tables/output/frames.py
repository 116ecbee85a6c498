"""Converts a trial to tidy data frames."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, Literal

lazy import narwhals

from tsna_sdk.application.reader import TrialReader
from tsna_sdk.experiment import Experiment
from tsna_sdk.experiment.access import open_snapshot
from tsna_sdk.model.censoring import split_time
from tsna_sdk.model.data_frames import Backend, check_backend
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.formatting import format_exact, quote_text
from tsna_sdk.tables.output.rounding import ShareRounder

Rows = Iterator[Sequence[Any]]
_NUMERIC_COLUMNS = {"probability", "arm_probability", "kit", "value", "event"}
_TIME_COLUMNS = {"time", "allocated_at", "recorded_at"}


def to_frame(
    trial: Experiment,
    what: Literal["subjects", "observations", "events"] = "subjects",
    backend: Backend = "pandas",
) -> Any:
    """Return a snapshot of the trial as a data frame. Ids are text, and times are in UTC.

    Args:
        trial: The open trial.
        what: `subjects` has a row for each, with its baselines and its primary outcome as `value`. `observations` has
            one for each outcome of each subject or member, and `events` one for each entry of the log. For a time to
            event, the first two have `event`, which is 0 if the time is censored.
        backend: The library whose frame it is. TSNA installs neither.

    Returns:
        The frame.

    Raises:
        InvalidInput: An argument is none of those, or the library is not installed.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> _ = trial.record(trial.allocate("plot-1").subject, 412.5)
        >>> tables.to_frame(trial, backend="polars")["subject", "value"].rows()
        [('plot-1', 412.5)]
    """
    if what not in _ROW_ITERATORS:
        raise InvalidInput(f"what must be subjects, observations or events, got {quote_text(what)}.")
    check_backend(backend)

    with open_snapshot(trial) as reader:
        rows = _ROW_ITERATORS[what](reader)
        columns = _transpose_rows(next(rows), rows)
    return build_frame(columns, backend)


def _transpose_rows(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> dict[str, list[Any]]:
    columns = list(zip(*rows, strict=True)) or [()] * len(header)
    return {name: list(column) for name, column in zip(header, columns, strict=True)}


def build_frame(columns: dict[str, list[Any]], backend: Backend) -> Any:
    """Return a data frame in which each column has one type, even if it is empty."""
    series = {}
    for name, cells in columns.items():
        cell_types = {type(cell) for cell in cells} - {type(None)}
        dtype: Any = narwhals.String
        if name in _TIME_COLUMNS and float not in cell_types:
            cells = [datetime.fromisoformat(cell) if isinstance(cell, str) else cell for cell in cells]
            dtype = narwhals.Datetime("us", "UTC")
        elif cell_types == {int} and None not in cells:
            dtype = narwhals.Int64
        elif str in cell_types:
            cells = [None if cell is None else format_exact(cell) for cell in cells]
        elif cell_types or name in _NUMERIC_COLUMNS:
            cells, dtype = [None if cell is None else float(cell) for cell in cells], narwhals.Float64
        # With an explicit string type, older pandas converts a blank to "None".
        infers_type = backend == "pandas" and dtype is narwhals.String
        series[name] = narwhals.new_series(name, cells, None if infers_type else dtype, backend=backend).to_native()
    return narwhals.from_dict(series, backend=backend).to_native()


def _iter_subject_rows(reader: TrialReader) -> Rows:
    """Yield a header, and then a row for each subject."""
    baseline_names = reader.design.baselines
    fields = ["period", "probability", "arm_probability", "stratum"]
    fields += ["site", "kit"] if reader.has_sites else []
    header = ["position", "subject", "arm", "stage", *fields, *(f"baseline_{name}" for name in baseline_names)]
    is_time = reader.design.primary_model.is_censorable and not reader.design.clustered
    yield [*header, "allocated_at", "state", *(["value", "event"] if is_time else ["value"]), "recorded_at"]
    rounder = ShareRounder(reader)
    for exact_subject, baselines in reader.iter_baselines():
        subject = rounder.round_subject(exact_subject)
        yield [
            subject.position,
            subject.subject,
            subject.arm,
            reader.design.format_stage(subject.stage),
            *(getattr(subject, field) for field in fields),
            *map(baselines.get, baseline_names),
            subject.allocated_at,
            subject.state,
            *(split_time(subject.outcome) if is_time else [subject.outcome]),
            subject.recorded_at,
        ]


def _iter_observation_rows(reader: TrialReader) -> Rows:
    """Yield a header, and then a row for each outcome of each subject or member."""
    fields = "outcome", "state", "value", "recorded_at"
    time_names = {outcome.name for outcome in reader.design.outcomes if outcome.model.is_censorable}
    yield "subject", "member", "arm", *fields, *(["event"] if time_names else [])
    for subject, observation in reader.iter_observations():
        row = [observation.subject, observation.member, subject.arm, *(getattr(observation, field) for field in fields)]
        if time_names:
            row.append(split_time(observation.value)[1] if observation.outcome in time_names else None)
        yield row


def _iter_event_rows(reader: TrialReader) -> Rows:
    """Yield a header, and then a row for each event. A field that its type does not declare is blank."""
    common_fields = "sequence", "id", "time", "operator", "type"
    optional_fields = "subject", "member", "outcome", "arm", "value", "reason"
    yield *common_fields, *optional_fields, "site", "source", "sentence"
    for event in ShareRounder(reader).iter_events():
        declared_fields = type(event).model_fields
        yield [
            *(getattr(event, field) for field in common_fields),
            *(getattr(event, field) if field in declared_fields else None for field in optional_fields),
            event.site,
            event.source,
            str(event),
        ]


_ROW_ITERATORS = {"subjects": _iter_subject_rows, "observations": _iter_observation_rows, "events": _iter_event_rows}
