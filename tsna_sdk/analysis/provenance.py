"""The data and the regressions behind an `Analysis`, from which a script can reproduce each estimate."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tsna_sdk.analysis.columns import StudyData
from tsna_sdk.analysis.regression import Regression
from tsna_sdk.model.analysis import Analysis, Estimate
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.recommendation import FittedModel
from tsna_sdk.stats.arrays import Array


@dataclass(frozen=True)
class FittedRegression:
    """One regression and its estimates. `regression.rows` indexes the study's units, in a subgroup too."""

    outcome: Outcome
    regression: Regression
    estimates: list[Estimate]
    model: FittedModel | None = None
    take_up: Outcome | None = None
    """If it is given, the estimates are complier average causal effects, among those who have both values."""
    subgroup_variable: str | None = None
    subgroup_level: str | None = None


class Levels(NamedTuple):
    """A partition of the units into subgroups."""

    codes: Array
    """By row, an index into `names`, or -1."""
    names: tuple[str, ...]


@dataclass(frozen=True)
class Provenance:
    """All that it refers to is in memory. It has no bearing on whether two analyses are equal."""

    data: StudyData = field(compare=False)
    fits: list[FittedRegression] = field(compare=False)
    subgroup_levels: dict[str, Levels] = field(compare=False)
    balance_regressions: list[Regression] = field(compare=False)
    """One for each balance row that has differences. Its outcome is that row's baseline."""
    attrition_regressions: dict[str, Regression] = field(compare=False)
    """By outcome that has missing values, the regression of their indicator."""


def get_provenance(analysis: Analysis) -> Provenance:
    assert isinstance(analysis._provenance, Provenance)
    return analysis._provenance
