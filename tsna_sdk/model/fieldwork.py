"""Enrollment over time, and the outcomes that are due."""

from dataclasses import dataclass, field
from datetime import date, datetime

from tsna_sdk.model.formatting import format_count, format_list


@dataclass(frozen=True)
class Enrollment:
    """How many subjects a trial had by some time.

    Attributes:
        time: When the latest of them was allocated, in UTC.
        allocated: How many there were, apart from void ones.
        by_stratum: The same for each of the design's strata.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40, strata=["north", "south"]))
        >>> _ = trial.allocate("plot-1", stratum="north")
        >>> trial.fieldwork().enrollment[-1].by_stratum
        {'north': 1, 'south': 0}
    """

    time: datetime
    allocated: int
    by_stratum: dict[str, int]


@dataclass(frozen=True)
class DueVisit:
    """A subject's pending outcomes that are due at the same time. It does not name the subject's arm.

    Attributes:
        subject: The subject's id.
        site: The site that allocated it, or None for home.
        stratum: Its stratum, if the design has strata.
        outcomes: The names of the outcomes that are pending.
        members: In a clustered trial, the members who lack any of them.
        due_from: The first date of the window.
        due_until: Its last date.
        days_overdue: The days since `due_until`, or 0 if that has not passed.

    Example:
        >>> trial = Experiment.create("bp.tsna", Design(budget=40, outcome=Outcome("sbp", due_days=(5, 9))))
        >>> _ = trial.allocate("P-1")
        >>> print(trial.list_due_outcomes()[0])
        P-1: sbp, due ...
    """

    subject: str
    site: str | None
    stratum: str | None
    outcomes: tuple[str, ...]
    members: tuple[str, ...]
    due_from: date
    due_until: date
    days_overdue: int

    @property
    def timing(self) -> str:
        """When it is due, or by how much it is overdue, in words."""
        if self.days_overdue:
            return f"{format_count(self.days_overdue, 'day')} overdue"
        return "due " + " to ".join(map(str, dict.fromkeys((self.due_from, self.due_until))))

    def __str__(self) -> str:
        members = f" ({format_count(len(self.members), 'member')})" if self.members else ""
        return f"{self.subject}{members}: {format_list(self.outcomes)}, {self.timing}"


@dataclass(frozen=True)
class DueCounts:
    """How many visits of one site's subjects have pending outcomes.

    Attributes:
        due: Those whose window is open, or opens within seven days.
        overdue: Those whose window has closed.

    Example:
        >>> trial = Experiment.create("bp.tsna", Design(budget=40, outcome=Outcome("sbp", due_days=7)))
        >>> _ = trial.allocate("P-1")
        >>> trial.fieldwork().due_by_site
        {'home': DueCounts(due=1, overdue=0)}
    """

    due: int
    overdue: int

    def __str__(self) -> str:
        return f"{self.overdue:,} overdue, {self.due:,} due this week"


@dataclass(frozen=True)
class Fieldwork:
    """Enrollment over time, and the outcomes that are late. It says nothing of how the arms compare.

    Attributes:
        enrollment: Up to 60 steps, from the first subjects to the latest.
        usual_wait: The whole days within which nine in ten primary outcomes came, once five are in. It stands
            in for `Outcome.due_days` in a design that has none, and is otherwise None.
        overdue: How many visits are past their last due day.
        longest_waits: By id, the whole days that each of the first 60 pending subjects has waited.
        due_by_site: The counts of each site that has a visit due or overdue.
        urgent_visits: Up to 60 of those visits, with the most overdue first.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> _ = trial.allocate("plot-1")
        >>> trial.fieldwork().longest_waits
        {'plot-1': 0}
    """

    enrollment: list[Enrollment]
    usual_wait: int | None
    overdue: int
    longest_waits: dict[str, int]
    due_by_site: dict[str, DueCounts] = field(default_factory=dict)
    urgent_visits: list[DueVisit] = field(default_factory=list)
