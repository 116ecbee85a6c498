"""The schedule and the boundaries of the interim analyses that drop arms or stop a trial automatically."""

from dataclasses import dataclass
from functools import lru_cache
from math import ceil

STEPS = 20
FIRST_STEP = 4


@dataclass(frozen=True)
class Boundary:
    """At the information fraction t, an arm crosses if z√t exceeds height·(1 - t)^power. z is against the leader."""

    height: float
    power: float

    def compute_height(self, information: float) -> float:
        """Return the value that |z|√t must exceed."""
        return float(self.height * (1 - information) ** self.power)


# The defaults for new trials, by stop rule. A stored trial keeps its own. `prove` is O'Brien and Fleming's boundary.
BOUNDARIES = {"choose": Boundary(height=1.1, power=0.4), "prove": Boundary(height=2.126, power=0.0)}
# For three arms of which the control and the best treatment are protected, where a drop gains little.
CAUTIOUS_BOUNDARY = Boundary(height=1.7, power=0.4)


@lru_cache(maxsize=16)
def list_look_counts(budget: int, pilot_size: int) -> tuple[int, ...]:
    """List the sample sizes of the interim analyses: each twentieth of `budget` from a fifth on, after the pilot."""
    counts = {ceil(step * budget / STEPS) for step in range(FIRST_STEP, STEPS)}
    return tuple(sorted(count for count in counts if pilot_size < count < budget))
