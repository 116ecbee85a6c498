"""Writes Stata 14 files."""

from collections.abc import Iterable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, get_args

lazy import narwhals
lazy import pyreadstat

from tsna_sdk.model.data_frames import BACKENDS, Backend
from tsna_sdk.model.design import Design
from tsna_sdk.model.errors import FileError
from tsna_sdk.model.subjects import SubjectState
from tsna_sdk.tables.names import to_variable_names
from tsna_sdk.tables.output.frames import build_frame

MAX_LABEL_LENGTH = 80
_TIME_COLUMNS = ("allocated_at", "recorded_at")
_VARIABLE_LABELS = {
    "position": "Order of allocation",
    "subject": "Subject's id",
    "arm": "Arm, as allocated",
    "stage": "Stage at allocation",
    "probability": "Chance of not getting the control",
    "arm_probability": "Chance of this arm",
    "period": "Period: each stage or drop starts one, from 0; recorded arms are below 0",
    "allocated_at": "When it was allocated, in UTC",
    "state": "State of the primary outcome",
    "recorded_at": "When the primary outcome last changed, in UTC",
}


class StataMetadata(NamedTuple):
    """Labels and types, by column heading. A column with value labels is written as their codes."""

    title: str = ""
    variable_labels: Mapping[str, str] = {}
    value_labels: Mapping[str, dict[int, str]] = {}
    time_columns: Sequence[str] = ()


def build_export_metadata(design: Design) -> StataMetadata:
    """Label the arm, stage, stratum and state, since Stata's commands need numbers. The control is 0."""
    stages = "pilot", "adaptive", "elsewhere", "recorded"
    stage_codes = {design.format_stage(stage): code for code, stage in enumerate(stages, 1)}
    value_labels = {
        "arm": dict(enumerate((design.control, *design.treatments))),
        "stage": {code: name for name, code in stage_codes.items()},
        "state": dict(enumerate(get_args(SubjectState), 1)),
        "stratum": dict(enumerate(design.strata, 1)),
    }
    design_labels = {outcome.name: outcome.display_name for outcome in design.other_outcomes} | _VARIABLE_LABELS
    design_labels |= {f"baseline_{covariate.name}": covariate.display_name for covariate in design.covariates}
    design_labels["baseline"] = ", ".join(covariate.display_name for covariate in design.covariates) or "baseline"
    design_labels["outcome"] = design.primary.display_name
    return StataMetadata(design.title, design_labels, value_labels, _TIME_COLUMNS)


def require_backend() -> Backend:
    """Return an installed data frame library, which pyreadstat needs for writing, or raise FileError."""
    if not (backend := next(filter(find_spec, BACKENDS), None)):
        raise FileError('Writing Stata files needs the stata extra. In a clone of TSNA, run: pip install ".[stata]"')
    return backend


def write_dta(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]], metadata: StataMetadata) -> None:
    """Write the rows, with each heading converted to a valid variable name and kept as the default label."""
    columns = list(zip(*rows, strict=True)) or [()] * len(header)
    names = to_variable_names(header, ascii_only=False)
    # build_frame infers some types from a column's name, which must not apply to a roster's own columns.
    keys = [heading if heading in metadata.time_columns else str(index) for index, heading in enumerate(header)]
    cells = {
        key: _encode_column(column, metadata.value_labels.get(heading))
        for key, heading, column in zip(keys, header, columns, strict=True)
    }
    frame = narwhals.from_native(build_frame(cells, require_backend()), eager_only=True)
    try:
        pyreadstat.write_dta(
            frame.head(len(columns[0])).rename(dict(zip(keys, names, strict=True))).to_native(),
            path,
            file_label=metadata.title[:MAX_LABEL_LENGTH],
            column_labels=[metadata.variable_labels.get(heading, heading)[:MAX_LABEL_LENGTH] for heading in header],
            variable_value_labels={heading: labels for heading, labels in metadata.value_labels.items() if labels},
            version=14,
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise FileError(f"Could not write the Stata file ({error}). Use a .csv or .xlsx file.") from error


def _encode_column(cells: Sequence[Any], value_labels: Mapping[int, str] | None) -> list[Any]:
    """Replace labels with their codes. A blank column becomes at least one NaN, so that its type is numeric."""
    if value_labels:
        cells = list(map({label: code for code, label in value_labels.items()}.get, cells))
    return list(cells) if any(cell is not None for cell in cells) else [float("nan")] * (len(cells) or 1)
