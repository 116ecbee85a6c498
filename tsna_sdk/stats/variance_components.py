"""How much of the variance of clusters' means a baseline and strata explain."""

from dataclasses import replace
from math import sqrt
from typing import NamedTuple

import numpy as np

from tsna_sdk.stats.arrays import Array
from tsna_sdk.stats.estimator import Sample, fit_effects

# An estimate from few clusters can reach 1, which would promise a trial with no error.
MAX_EXPLAINED_SHARE = 0.95


class ExplainedVariance(NamedTuple):
    """The size of the baseline's correlation with the means, and the further share of variance that strata explain."""

    correlation: float
    strata_share: float


def compute_explained_variance(
    mean: Array, size: Array, arm: Array, baseline: Array, stratum: Array
) -> ExplainedVariance:
    """Compare the variance of the member-weighted effects with and without the baseline, and then the strata.

    All arrays are by cluster. `baseline` is NaN where it is missing.
    """
    is_known = ~np.isnan(baseline)
    covariate = np.where(is_known, baseline, baseline[is_known].mean() if is_known.any() else 0)
    unadjusted = Sample(
        arm,
        block=np.zeros_like(arm),
        origin=np.zeros(arm.max() + 1),
        outcome=mean[:, None],
        count=size[:, None],
        cluster=np.arange(arm.size),
        unit_count=np.ones((arm.size, 1)),
    )
    if not (total_variance := _compute_effect_variance(unadjusted)) > 0:
        return ExplainedVariance(0.0, 0.0)
    with_baseline = replace(unadjusted, covariates=covariate[:, None, None])
    with_strata = replace(with_baseline, block=np.unique(stratum, return_inverse=True)[1])
    baseline_share, joint_share = (
        float(np.clip(np.nan_to_num(1 - _compute_effect_variance(sample) / total_variance), 0, MAX_EXPLAINED_SHARE))
        for sample in (with_baseline, with_strata)
    )
    return ExplainedVariance(sqrt(baseline_share), max(joint_share - baseline_share, 0.0))


def _compute_effect_variance(sample: Sample) -> float:
    """Return the mean variance of the treatments' effects, or NaN if the sample cannot give it."""
    return float(np.mean(fit_effects(sample).against_control.standard_error ** 2))
