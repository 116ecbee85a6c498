"""The event of a planned interim analysis, and the results in it that only the closed report shows."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from tsna_sdk.model.events import DerivedEvent
from tsna_sdk.model.recommendation import Comparison, Doubt
from tsna_sdk.model.records import Frozen

Conclusion = Literal["benefit", "harm", "futility", "continue", "no_estimate"]


class InterimArm(Frozen):
    """One arm's counts, and the mean of its primary outcome."""

    allocated: int
    analyzed: int
    missing: int
    pending: int
    mean: float | None
    events: int | None = None
    """For a time to event, the number of events up to the horizon."""


class InterimComparison(Frozen):
    """One treatment against the control, with the repeated confidence interval and p-value."""

    comparison: Comparison
    z: float | None = None
    conditional_power: float | None = None
    reversed_conditional_power: float | None = None
    """The conditional power if the two arms were exchanged. Showing both keeps them coded."""
    doubts: tuple[Doubt, ...] = ()


class InterimAnalysisRun(DerivedEvent):
    """A planned interim analysis was run. The log stores its results, but no listing shows them.

    Attributes:
        look: Which of the design's `interim_looks` it is, from 1. One that was passed unrun is skipped.
        size: How many subjects had their primary outcome, or had it marked missing.
        information: That number as a share of the budget.
        alpha_spent: How much of the two-sided 5% is spent so far, for each comparison with the control.
        boundary: The |z| at which it rejects. With several treatments, listings omit this and `alpha_spent`.
        conclusions: By treatment, the boundary that it crossed, if any. Empty in listings.
        arms: Each arm's counts and mean. Empty in listings.
        comparisons: Each treatment's effect. Empty in listings.
        rules: The version of the rules that computed it.

    Example:
        >>> trial = Experiment.create("heart.tsna", Design(budget=80, method="balanced", interim_looks=[0.5]))
        >>> trial.record_many({row.subject: int(row.subject) for row in trial.allocate_roster(range(40))})
        >>> round(trial.run_interim_analysis().boundary, 3)
        2.963
    """

    type: Literal["interim_analysis_run"] = "interim_analysis_run"
    look: Annotated[int, Field(ge=1)]
    size: Annotated[int, Field(ge=1)]
    information: Annotated[float, Field(ge=0.01, lt=1)]
    alpha_spent: float | None = None
    boundary: float | None = None
    conclusions: dict[str, Conclusion] = {}
    arms: dict[str, InterimArm] = {}
    comparisons: dict[str, InterimComparison] = {}

    # Their difference from the other subjects' values would give the withdrawn value.
    personal_fields: ClassVar[Mapping[str, object]] = {"arms": {}, "comparisons": {}}

    def _describe_action(self) -> str:
        return f"ran planned interim analysis {self.look}, with {self.information:.0%} of the planned outcomes in"
