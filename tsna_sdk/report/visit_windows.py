"""Counts the values that were measured before, within and after their due days. The arms are pooled."""

from collections import defaultdict
from statistics import median

from tsna_sdk.application.reader import TrialReader
from tsna_sdk.model.display.table import Cell, Column, Row, Table
from tsna_sdk.model.formatting import format_count, format_exact
from tsna_sdk.model.ids import get_member_key
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.visits import Visit, get_local_date, list_visits
from tsna_sdk.tables.measurement_dates import read_value_dates

_COLUMNS = (
    Column("Outcome", ("outcome",), is_text=True),
    Column("Due days", ("first_day", "last_day")),
    Column("Values", ("values",)),
    Column("In window", ("in_window",)),
    Column("Early", ("early",)),
    Column("Late", ("late",)),
    Column("Entered late, undated", ("entered_late",)),
    Column("Median day (range)", ("median_day", "min_day", "max_day")),
)


def build_windows_table(reader: TrialReader) -> Table | None:
    """Return a row for each outcome that has due days, apart from a time to event, or None if there is none."""
    design = reader.design
    visits = list_visits([outcome for outcome in design.outcomes if outcome.horizon_days is None])
    if not visits:
        return None
    dates, recorded_count = read_value_dates(reader), 0
    dated_positions = set(reader.list_dated_positions())
    days_by_outcome: dict[str, list[tuple[int, bool]]] = defaultdict(list)
    names = {name for visit in visits for name in visit.outcomes}
    for subject, observation in reader.iter_observations():
        if observation.value is None or observation.outcome not in names:
            continue
        if subject.stage == "recorded" and subject.position not in dated_positions:
            recorded_count += 1
            continue
        entered_at, measured_on = dates[subject.position][get_member_key(observation.member), observation.outcome]
        day = ((measured_on or get_local_date(entered_at)) - get_local_date(subject.allocated_at)).days
        days_by_outcome[observation.outcome].append((day, measured_on is not None))
    rows = [
        _build_row(design.outcome_named(name), visit, days_by_outcome[name])
        for visit in visits
        for name in visit.outcomes
    ]
    notes = [
        "Days are calendar days after allocation. A value with no date of measurement counts on the day of its first "
        "entry, so one that was entered late may have been measured in time. Every value is in the analysis."
    ]
    if recorded_count:
        notes.append(f"Not counted: {format_count(recorded_count, 'value')} of subjects with no date of allocation.")
    return Table("Visit windows", _COLUMNS, tuple(rows), tuple(notes))


def _build_row(outcome: Outcome, visit: Visit, dated_days: list[tuple[int, bool]]) -> Row:
    """Build a row from each value's day, and whether that is the day of its measurement."""
    days = [day for day, _ in dated_days]
    late_flags = [is_dated for day, is_dated in dated_days if day > visit.last_day]
    early_count = sum(day < visit.first_day for day in days)
    in_window_count = len(days) - early_count - len(late_flags)
    counts = len(days), in_window_count, early_count, late_flags.count(True), late_flags.count(False)
    spread = Cell()
    if days:
        middle = float(median(days))
        spread = Cell(f"{format_exact(middle)} ({min(days)} to {max(days)})", (middle, min(days), max(days)))
    name_cell = Cell(outcome.label or outcome.name, (outcome.name,))
    due_cell = Cell(visit.key, (visit.first_day, visit.last_day))
    return Row((name_cell, due_cell, *(Cell(f"{count:,}", (count,)) for count in counts), spread))
