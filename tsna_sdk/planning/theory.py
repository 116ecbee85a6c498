"""The paper's results as functions (Kato 2025, arXiv 2512.08513)."""

from math import exp, sqrt
from typing import Any

import numpy as np

from tsna_sdk.allocation.shares import compute_neyman_shares
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.planning.model import Model

Means = tuple[float, float]

HARDEST_GAP = 0.7517915246935645
"""Where h·Φ(-h) peaks: the gap, in standard errors, with the worst regret."""
MINIMAX_CONSTANT = 0.16997120747990366
"""That peak's height."""
PRINTED_MINIMAX_CONSTANT = 0.15865525393145707
"""Φ(-1), which the paper takes for the peak."""


def ideal_ratio(treatment: Model, control: Model) -> float:
    """Find the treated share that minimizes the effect's variance.

    Args:
        treatment: The treated arm's outcomes.
        control: The control arm's outcomes.

    Returns:
        w*.

    Example:
        >>> planning.ideal_ratio(planning.Normal(0, 3), planning.Normal(0, 1))
        0.75
    """
    return float(compute_neyman_shares([treatment.sd, control.sd])[0])


def variance_at(share: float, treatment: Model, control: Model) -> float:
    """Find the effect's variance at a treated share.

    Args:
        share: The treated share.
        treatment: The treated arm's outcomes.
        control: The control arm's outcomes.

    Returns:
        V(w), which is T times that variance.

    Raises:
        InvalidInput: The share is not between 0 and 1.

    Example:
        >>> planning.variance_at(0.75, planning.Normal(0, 3), planning.Normal(0, 1))
        16.0
    """
    if not 0 < share < 1:
        raise InvalidInput(f"share must be between 0 and 1, got {share}.")
    return treatment.variance() / share + control.variance() / (1 - share)


def _compute_max_sd(model: Model, means: Means | None) -> float:
    """Return the model's largest SD over the range `means`, or by default its own SD."""
    if means is None:
        return model.sd
    low, high = sorted(means)
    # Each variance function is monotone, but for Bernoulli's peak at a half.
    variances = [model.variance(mean) for mean in (low, high, min(max(0.5, low), high))]
    if min(variances) < 0:
        raise InvalidInput(f"{model} cannot have means from {low} to {high}. Narrow the range.")
    return sqrt(max(variances))


def worst_case_ratio(treatment: Model, control: Model, means: Means | None = None) -> float:
    """Find the ideal share at each arm's largest SD (section 7).

    Args:
        treatment: The treated arm's outcomes.
        control: The control arm's outcomes.
        means: The lowest and the highest mean to allow for. The default is each model's own.

    Returns:
        The treated share.

    Raises:
        InvalidInput: A model cannot have those means.

    Example:
        >>> planning.worst_case_ratio(planning.Bernoulli(0.1), planning.Bernoulli(0.3), (0.05, 0.6))
        0.5
    """
    return float(compute_neyman_shares([_compute_max_sd(treatment, means), _compute_max_sd(control, means)])[0])


def average_ratio(treatment: Model, control: Model, mean: float) -> float:
    """Find the ideal share where the arms tie, which is where average regret arises (section 7).

    Args:
        treatment: The treated arm's outcomes.
        control: The control arm's outcomes.
        mean: The mean that both arms have.

    Returns:
        The treated share.

    Raises:
        InvalidInput: A model cannot have that mean.

    Example:
        >>> planning.average_ratio(planning.Poisson(9), planning.Poisson(1), mean=4)
        0.5
    """
    return worst_case_ratio(treatment, control, (mean, mean))


def minimax_limit(treatment: Model, control: Model, means: Means | None = None, *, printed: bool = False) -> float:
    """Find the limit of √T times worst-case regret.

    Args:
        treatment: The treated arm's outcomes.
        control: The control arm's outcomes.
        means: The lowest and the highest mean to allow for. The default is each model's own.
        printed: Use the constant that Theorems 5.1 and 6.1 print, and not the corrected one.

    Returns:
        The limit.

    Raises:
        InvalidInput: A model cannot have those means.

    Example:
        >>> round(planning.minimax_limit(planning.Normal(0, 3), planning.Normal(0, 1)), 3)
        0.68
    """
    constant = PRINTED_MINIMAX_CONSTANT if printed else MINIMAX_CONSTANT
    return constant * (_compute_max_sd(treatment, means) + _compute_max_sd(control, means))


def hardest_gap(treatment: Model, control: Model, budget: int) -> float:
    """Find the gap at which an ideally split trial has its worst regret.

    Args:
        treatment: The treated arm's outcomes.
        control: The control arm's outcomes.
        budget: How many subjects it has.

    Returns:
        The gap, in the outcome's units.

    Example:
        >>> round(planning.hardest_gap(planning.Normal(0, 3), planning.Normal(0, 1), budget=400), 3)
        0.15
    """
    return HARDEST_GAP * (treatment.sd + control.sd) / sqrt(budget)


def bayes_limit(treatment: Model, control: Model, prior: Any, control_prior: Any = None) -> float:
    """Find the limit of T times average regret, for independent means (Theorems 5.2 and 6.3).

    Args:
        treatment: The treated arm's outcomes.
        control: The control arm's outcomes.
        prior: A scipy distribution of the treatment's mean.
        control_prior: That of the control's mean. The default is the same.

    Returns:
        The limit.

    Raises:
        InvalidInput: A prior has no `pdf` or `ppf` method.

    Example:
        >>> from scipy.stats import uniform
        >>> round(planning.bayes_limit(planning.Normal(0, 3), planning.Normal(0, 1), uniform(0, 1)), 3)
        8.0
    """
    control_prior = control_prior or prior
    if not all(
        hasattr(distribution, "ppf") and hasattr(distribution, "pdf") for distribution in (prior, control_prior)
    ):
        raise InvalidInput("A prior needs pdf and ppf methods. Pass one such as scipy.stats.norm(0, 1).")
    point_count = 20_000
    means = prior.ppf((np.arange(point_count) + 0.5) / point_count)
    sd_sums = [_compute_max_sd(treatment, (mean, mean)) + _compute_max_sd(control, (mean, mean)) for mean in means]
    return float(np.mean(control_prior.pdf(means) * np.square(sd_sums)) / 2)


def misidentification_bound(budget: int, pilot_fraction: float, gap: float, variance_proxy: float) -> float:
    """Bound the probability of choosing wrongly, by Lemma C.2.

    Args:
        budget: T.
        pilot_fraction: r.
        gap: The gap between the arms.
        variance_proxy: The larger of the arms' sub-Gaussian variance proxies.

    Returns:
        The bound, which is at most 1.

    Raises:
        InvalidInput: The proxy or the fraction is out of range.

    Example:
        >>> round(planning.misidentification_bound(1000, 0.1, gap=1, variance_proxy=1), 4)
        0.0039
    """
    if variance_proxy <= 0 or not 0 < pilot_fraction < 1:
        raise InvalidInput(
            f"variance_proxy must be > 0 and pilot_fraction between 0 and 1, got {variance_proxy} and {pilot_fraction}."
        )
    return min(1.0, 2 * exp(-pilot_fraction * budget * gap**2 / (16 * variance_proxy)))


def largest_pilot_fraction(treatment: Model, control: Model, means: Means | None = None) -> float:
    """Find the largest r for which the theorems hold. A larger pilot already overfills the arm with the smaller SD.

    Args:
        treatment: The treated arm's outcomes.
        control: The control arm's outcomes.
        means: The lowest and the highest mean to allow for. The default is each model's own.

    Returns:
        That share of the budget.

    Raises:
        InvalidInput: A model cannot have those means.

    Example:
        >>> planning.largest_pilot_fraction(planning.Normal(0, 3), planning.Normal(0, 1))
        0.5
    """
    share = worst_case_ratio(treatment, control, means)
    return 2 * min(share, 1 - share)


def printed_second_stage_share(w_hat: float, pilot_fraction: float) -> float | None:
    """Compute π̂ by equation (2) as the paper prints it.

    Args:
        w_hat: The pilot's estimate of the ideal share.
        pilot_fraction: r.

    Returns:
        π̂, or None where the equation gives 0/0.

    Example:
        >>> round(planning.printed_second_stage_share(0.75, 0.1), 3)
        0.832
    """
    offset = pilot_fraction / (1 - pilot_fraction) ** 2
    treated, untreated = max(w_hat - offset, 0), max(1 - w_hat - offset, 0)
    return treated / (treated + untreated) if treated + untreated else None
