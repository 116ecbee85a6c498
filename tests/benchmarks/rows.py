"""The two kinds of row that the benchmark prints."""

from typing import Literal, NamedTuple

AT_LEAST, AT_MOST = "≥", "≤"
# Runs differ by about this share, so a miss within it says little.
NOISE = 0.1
MAX_GROWTH = 12


class Figure(NamedTuple):
    """A row of the table in docs/explanation/performance.md."""

    task: str
    result: str
    comparison: str


class Ratio(NamedTuple):
    """A measured value, with its target."""

    name: str
    value: float
    relation: Literal["≥", "≤"]
    target: float

    def format_cells(self):
        shortfall = (self.target - self.value if self.relation == AT_LEAST else self.value - self.target) / self.target
        result_label = "yes" if shortfall <= 0 else "within a tenth" if shortfall <= NOISE else "**no**"
        return (
            self.name,
            f"{self.value:,.{2 if self.value < 20 else 0}f}",
            f"{self.relation} {self.target}",
            result_label,
        )


def build_growth_row(what, small_times, large_times):
    """Return the row of the step whose time grows most, given each step's seconds at two sizes."""
    growth, step = max((large_times[step] / small_times[step], step) for step in small_times)
    return Ratio(f"any step at ten times the {what}: time ratio (worst: {step})", growth, AT_MOST, MAX_GROWTH)
