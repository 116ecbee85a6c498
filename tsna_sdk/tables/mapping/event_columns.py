"""Finds the column that says, for each time to event, whether it ended in the event or was censored."""

from collections.abc import Mapping, Sequence

from tsna_sdk.model.design import Design
from tsna_sdk.model.errors import InvalidInput, TableError
from tsna_sdk.model.formatting import format_list, quote_text
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.remedies import suggest_options
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.names import match_columns, normalize_name
from tsna_sdk.tables.options import ColumnMapping, ImportOptions

_GENERIC_HEADING = "event"


def get_event_heading(outcome: Outcome) -> str:
    """Return the heading under which `export` writes the events of `outcome`."""
    return f"{outcome.name}_event"


def list_default_event_headings(design: Design) -> list[str]:
    """List the headings that are read as columns of events with no option."""
    headings = [get_event_heading(outcome) for outcome in design.outcomes if outcome.model.is_censorable]
    return [*headings, _GENERIC_HEADING] if len(headings) == 1 else headings


def find_event_columns(
    table: Table, options: ImportOptions, design: Design, columns: Mapping[Outcome, int], id_columns: Sequence[int]
) -> dict[Outcome, int]:
    """Return the column of events for each time to event in `columns`, unless the options say that it has none."""
    times = [outcome for outcome in columns if outcome.model.is_censorable]
    names = _resolve_event_mapping(options.event, design, times)
    allows_generic = _GENERIC_HEADING in list_default_event_headings(design)
    event_columns = {}
    for outcome in times:
        if (index := find_event_column(table, outcome, names.get(outcome), allows_generic)) is None:
            continue
        if index in (*id_columns, *(columns[time] for time in times)):
            raise TableError(
                f"The column {table.format_headings([index])} cannot also hold the events of {outcome.name}."
            )
        event_columns[outcome] = index
    return event_columns


def find_event_column(table: Table, outcome: Outcome, name: str | None, allows_generic: bool = False) -> int | None:
    """Return the column `name`, or None if that is "". With no name, return the one that has a default heading."""
    if name is not None:
        return table.find_column(name) if name else None
    matches = match_columns(table.columns, get_event_heading(outcome))
    if allows_generic and not matches:
        # A looser match could be REDCap's name of a visit.
        matches = [index for index, heading in enumerate(table.columns) if normalize_name(heading) == _GENERIC_HEADING]
    if len(matches) == 1:
        return matches[0]
    raise TableError(
        f"Which column says whether {outcome.name} ended in the event or was censored? Name it with ",
        suggest_options(event={outcome.name: "COLUMN"}),
        f": {table.format_headings(table.user_columns)}. If no time is censored, give ",
        suggest_options(event={outcome.name: ""}),
        ".",
    )


def _build_unread_time_error(heading: str, design: Design) -> InvalidInput:
    cause = f"event is {quote_text(heading)}, but no time to event is read."
    if outcome := next((outcome for outcome in design.outcomes if outcome.model.is_censorable), None):
        return InvalidInput(
            f"{cause} Name the column of days with ", suggest_options(outcome={outcome.name: "COLUMN"}), "."
        )
    return InvalidInput(f"{cause} Omit that option.")


def _resolve_event_mapping(mapping: ColumnMapping, design: Design, times: Sequence[Outcome]) -> dict[Outcome, str]:
    if isinstance(mapping, Mapping):
        names = {design.outcome_named(name): column or "" for name, column in mapping.items()}
        if others := [outcome.name for outcome in names if not outcome.model.is_censorable]:
            raise InvalidInput(f"event must name outcomes that have horizon_days, got {format_list(others)}.")
        return names
    if mapping is not None and not times:
        raise _build_unread_time_error(mapping, design)
    if mapping is not None and len(times) > 1:
        raise InvalidInput(
            f"Several times to event are read. Specify whose events {quote_text(mapping)} holds, as in ",
            suggest_options(event={times[0].name: mapping}),
            ".",
        )
    return {} if mapping is None else {times[0]: mapping}
