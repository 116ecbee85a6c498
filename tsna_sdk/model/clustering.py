"""The clusters of a trial that is being planned."""

from dataclasses import dataclass

from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.numbers import clean_number

MAX_CLUSTER_SIZE = 1_000_000_000
MAX_SIZE_CV = 10


@dataclass(frozen=True)
class Clustering:
    """The clusters of a trial that is being planned.

    Attributes:
        size: The mean number of members in a cluster. With None, a plan that has `member_cost` finds the best.
        icc: The intraclass correlation: the share of the members' variance that lies between clusters.
        size_cv: The coefficient of variation of the clusters' sizes: their SD over their mean.
        measured_on: The number of clusters that these figures come from, if they are a past trial's.
        correlation: The correlation of the clusters' means with their baselines. The default is a `Normal` model's.
        strata_share: The share of those means' variance that lies between strata, with the same default.
        size_strata_share: The share of the sizes' variance that lies between strata.

    Raises:
        InvalidInput: A value is out of range.

    Example:
        >>> arms = planning.Normal(0, 1), planning.Normal(0, 1)
        >>> planning.plan(*arms, budget=40, clusters=planning.Clustering(size=25, icc=0.1)).design.clustered
        True
    """

    size: float | None
    icc: float
    size_cv: float = 0.0
    measured_on: int | None = None
    correlation: float | None = None
    strata_share: float | None = None
    size_strata_share: float = 0.0

    def __post_init__(self) -> None:
        if self.size is not None and not 1 <= clean_number(self.size, "cluster size") <= MAX_CLUSTER_SIZE:
            raise InvalidInput(
                f"Cluster size must be from 1 to {MAX_CLUSTER_SIZE:,}, got {self.size}. Give the mean member count."
            )
        if not 0 <= clean_number(self.icc, "icc") <= 1:
            raise InvalidInput(f"icc must be from 0 to 1, got {self.icc}. Give a share such as 0.1.")
        if not 0 <= clean_number(self.size_cv, "size_cv") <= MAX_SIZE_CV:
            raise InvalidInput(
                f"size_cv must be from 0 to {MAX_SIZE_CV}, got {self.size_cv}. Give the sizes' SD over their mean."
            )
        if not 0 <= clean_number(self.size_strata_share, "size_strata_share") <= 1:
            raise InvalidInput(f"size_strata_share must be from 0 to 1, got {self.size_strata_share}.")
        validate_explained_variance(self.correlation or 0.0, self.strata_share or 0.0)


def validate_explained_variance(correlation: float, strata_share: float) -> None:
    """Raise `InvalidInput` unless the baseline and the strata leave some variance unexplained."""
    if not abs(clean_number(correlation, "correlation")) < 1:
        raise InvalidInput(f"correlation must be between -1 and 1, got {correlation}. Give one such as 0.6.")
    if not 0 <= clean_number(strata_share, "strata_share") < 1 - correlation**2:
        raise InvalidInput(
            f"strata_share must be >= 0 and below 1 - correlation^2 = {1 - correlation**2:.3g}, got {strata_share}."
        )
