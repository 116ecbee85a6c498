"""Records the dates of a batch of values."""

from collections import defaultdict
from collections.abc import Mapping, Set
from datetime import date

from tsna_sdk.application.unit_of_work import UnitOfWork
from tsna_sdk.domain.measurement_dates import DateMeasurements
from tsna_sdk.model.subjects import Reading


def record_dates(unit: UnitOfWork, dates: Mapping[Reading, date], skipped: Set[Reading], source: str | None) -> None:
    """Give each reading its date, apart from the `skipped` ones. `source` is the table that they are from."""
    names_by_visit: dict[tuple[str, str, date], list[str]] = defaultdict(list)
    for reading, day in dates.items():
        if reading not in skipped:
            name = reading.outcome or unit.design.primary.name
            names_by_visit[reading.subject, reading.member or "", day].append(name)
    # As for the values, the order of the table's rows does not affect the log.
    for (subject_id, member, day), names in sorted(names_by_visit.items()):
        unit.execute(DateMeasurements(subject_id, member or None, tuple(names), day, source))
