"""Monte Carlo performance of a design."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import sqrt
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from tsna_sdk.model.clustering import Clustering
from tsna_sdk.model.design import Design
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.formatting import format_argument, format_number
from tsna_sdk.model.job_results import Progress
from tsna_sdk.model.numbers import validate_integer
from tsna_sdk.model.records import Readable
from tsna_sdk.planning.conditions import build_scenario
from tsna_sdk.planning.model import Model
from tsna_sdk.planning.run_cost import warn_if_expensive
from tsna_sdk.planning.scenario import Scenario
from tsna_sdk.planning.trial_results import TrialResults
from tsna_sdk.planning.trials import SimulatedTrials
from tsna_sdk.stats.arrays import Array

MAX_REPLICATIONS = 1_000_000_000
MAX_WORKERS = 8
PI_BINS = 1_000
# Just under the largest block, 32 MiB, to which glibc adapts its thresholds.
WORKING_SET_BYTES = 30_000_000


class Estimate(float):
    """A simulated figure: a float that also has its Monte Carlo standard error.

    Args:
        value: The figure.
        error: Its standard error.

    Example:
        >>> regret = planning.Estimate(0.25, error=0.01)
        >>> regret * 4, regret.error
        (1.0, 0.01)
    """

    error: float

    def __new__(cls, value: float, error: float = 0.0) -> Self:
        estimate = super().__new__(cls, value)
        estimate.error = float(error)
        return estimate


class Simulation(Readable):
    """How a design did over many trials.

    Attributes:
        replications: How many trials were run.
        gap: The best arm's true lead over the next, beyond any margin. It is negative if that arm is the control.
        regret: By how much the chosen arm falls short of the best, on average.
        error_rate: The probability of choosing another arm than the best.
        rmse: The root mean squared error of the reported effect, which is the best-looking treatment's.
        bias: Its mean error.
        coverage: How often the 95% interval held the true effect. Under a cap, this and `rmse` are for the capped one.
        power: How often the choice was right, and the interval wholly favored it.
        mean_subjects: How many subjects a trial used on average.
        mean_spent: What a trial spent on average, or None if the design has no `cost`.
        doubted: How often the result carried a doubt.
        misled: How often the interval missed the true effect, and no doubt was raised.
        pi_hat_mean: The mean of π̂.
        pi_hat_sd: Its standard deviation.
        pi_hat_range: Its 5th and 95th percentiles.
        chosen: How often each arm was chosen, by name.
        shares: Each arm's mean share of the subjects, by name.

    Example:
        >>> arms = planning.Normal(1, 3), planning.Normal(0, 1)
        >>> planning.simulate(Design(budget=100), *arms, replications=1000).mean_subjects
        100.0
    """

    model_config = {"arbitrary_types_allowed": True, "allow_inf_nan": True}

    replications: int
    gap: float
    regret: Estimate
    error_rate: Estimate
    rmse: Estimate
    bias: Estimate
    coverage: Estimate
    power: Estimate
    mean_subjects: Estimate
    mean_spent: Estimate | None
    doubted: Estimate
    misled: Estimate
    pi_hat_mean: Estimate
    pi_hat_sd: float
    pi_hat_range: tuple[float, float]
    chosen: dict[str, float]
    shares: dict[str, float]

    def figures(self) -> dict[str, Any]:
        """Return the result as plain numbers, as for JSON.

        Returns:
            Every figure by name, with each Monte Carlo error under `<name>_error`.

        Example:
            >>> arms = planning.Normal(1, 3), planning.Normal(0, 1)
            >>> "regret_error" in planning.simulate(Design(budget=100), *arms, replications=100).figures()
            True
        """
        values = {name: float(value) if isinstance(value, Estimate) else value for name, value in self}
        return values | {f"{name}_error": value.error for name, value in self if isinstance(value, Estimate)}

    def __str__(self) -> str:
        lines = [
            f"{name}: {format_number(value)} +/- {format_number(value.error, 2)}"
            for name, value in self
            if isinstance(value, Estimate)
        ]
        low, high = self.pi_hat_range
        return "\n".join([*lines, f"pi_hat: 90% of {self.replications:,} trials lie from {low:.3f} to {high:.3f}"])


def simulate(
    design: Design,
    *models: Model,
    replications: int,
    seed: int | None = None,
    drift: float = 0.0,
    attrition: float = 0.0,
    selective_attrition: float | None = None,
    take_up_rate: float = 1.0,
    delay: float = 0.0,
    roster: bool = False,
    waves: int | None = None,
    clusters: Clustering | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Simulation:
    """Run a design many times, with a live trial's rules, and its allocator's counts for each arm.

    The simulator, which `plan` also uses, makes these simplifications:

    - The first baseline has all of the correlation, and a roster's blocks are not matched on it. Other baselines are
      uninformative, as are baselines and strata that the model does not describe. From 50 subjects per baseline, the
      other baselines are omitted, and a plan treats minimization as permuted blocks.
    - Rerandomization takes the smallest of 200 Mahalanobis distances from their chi-squared distribution.
    - Funds are spent at each period's expected cost, so a trial can be a few subjects over or under.
    - Cluster sizes are gamma distributed, and cluster means are normal. `cap` does not apply to clusters.
    - Partial take-up lowers a treatment's mean. It adds variance only to normal and binary outcomes.
    - Outcomes arrive in allocation order.
    - From 40 subjects per arm and stratum, normal outcomes are drawn as sums, so the standard error is not HC2's.
    - A plan simulates at most 400,000 subjects (4,000 if each is drawn) or 500 clusters, and scales the gap to match.
      It takes worst-case regret at 0.75 standard errors, and further out for rare outcomes and more arms.

    Args:
        design: The design.
        models: Each arm's primary outcomes, in the order of `design.arms`.
        replications: How many trials to run.
        seed: Makes the result repeatable, on any number of cores.
        drift: Added to all arms' outcomes after the pilot.
        attrition: The share of outcomes that go missing at random.
        selective_attrition: The share of the treated who go missing because their outcomes are the worst. Only when
            this is given, even as 0, is the doubt of attrition judged, since that takes drawing every subject.
        take_up_rate: The share of a treatment's subjects who take it. Results are then by intention to treat.
        delay: The share of the budget that is enrolled while one outcome is awaited. It matters to the looks.
        roster: Allocate from a roster that is known whole, and not one subject at a time.
        waves: Outcomes come in only after each of this many equal waves. The pilot is the start of the first.
        clusters: The clusters' size and intraclass correlation. The models then describe their members.
        workers: How many threads to use. The default is one for each core, up to eight.
        progress: Called as trials are run.

    Returns:
        The design's performance.

    Raises:
        InvalidInput: An option is out of range, or the models do not suit the design.

    Example:
        >>> arms = planning.Normal(1, 3), planning.Normal(0, 1)
        >>> planning.simulate(Design(budget=400), *arms, replications=1000, seed=1).error_rate
        0.0
    """
    scenario = build_scenario(
        design,
        models,
        drift=drift,
        attrition=attrition,
        selective_attrition=selective_attrition,
        take_up_rate=take_up_rate,
        delay=delay,
        roster=roster,
        waves=waves,
        clusters=clusters,
    )
    validate_run_options(replications, seed)
    worker_count = choose_worker_count(workers)
    warn_if_expensive(scenario, replications, worker_count)
    return run_trials(scenario, replications, seed, worker_count, progress)


def choose_worker_count(requested_count: int | None) -> int:
    """Return `requested_count`, or by default the number of usable cores, up to `MAX_WORKERS`."""
    if requested_count is None:
        return min(os.process_cpu_count() or 1, MAX_WORKERS)
    return validate_integer(requested_count, "workers", 1)


def validate_run_options(replications: int, seed: int | None) -> None:
    """Raise `InvalidInput` if `replications` or `seed` is out of range."""
    validate_integer(replications, "replications", 1, MAX_REPLICATIONS)
    # A seed has no maximum, since numpy's own have 128 bits.
    if seed is not None and (not isinstance(seed, Integral) or seed < 0):
        raise InvalidInput(f"seed must be an integer >= 0, got {format_argument(seed)}.")


def run_trials(
    scenario: Scenario, replications: int, seed: int | None, worker_count: int, progress: Progress | None
) -> Simulation:
    """Run a validated scenario in chunks, and summarize its trials."""
    # After freeing a block of this size, malloc reuses the temporary arrays' pages, which saves a third of the time.
    np.empty(WORKING_SET_BYTES, dtype=np.uint8)
    entropy = np.random.SeedSequence(seed).entropy
    run_chunk = partial(_run_chunk, scenario, _compute_estimands(scenario), entropy, int(replications))
    starts = range(0, replications, _choose_chunk_size(scenario))
    totals, histogram = np.zeros((2, len(_Measures._fields) + 2 * len(scenario.models))), np.zeros(PI_BINS + 1)
    for chunk_count, (moments, bin_counts) in enumerate(_map_in_threads(run_chunk, starts, worker_count), 1):
        totals += moments
        histogram += bin_counts
        if progress:
            progress(min(chunk_count * starts.step, replications), replications)
    return _summarize_trials(scenario, totals, histogram, int(replications))


def _choose_chunk_size(scenario: Scenario) -> int:
    """Return how many trials to run at once. It depends on the scenario alone, so the cores cannot change a result."""
    design = scenario.design
    pair_count = len(design.arms) // 2
    if scenario.fits_rows:
        column_factor = pair_count * (scenario.fitted_baseline_count // 4 + 1)
        return max(1, 60_000 // (column_factor * (design.budget + 4 * scenario.stratum_count)))
    if scenario.is_minimized:
        # Each subject has a fixed cost for a chunk, whatever its size.
        return max(1, min(8_192, 4_000_000 // (design.budget * (3 + len(design.baselines)) + 20 * len(design.strata))))
    if scenario.draws_sums:
        # Each look has a fixed cost for a chunk, whatever its size.
        trial_count = (16_384 if scenario.looks else 8_192) if scenario.has_closed_form_sums else 2_048
        return max(1, trial_count // (pair_count * scenario.stratum_count))
    batch_size = design.budget // 5 if design.early_stop and not design.cap else design.budget
    return max(1, min(8_192, 400_000 // max(batch_size, 20 * pair_count * len(design.strata))))


def _compute_estimands(scenario: Scenario) -> Array:
    """Return the effects that the trial estimates. Capped ones are taken from one much larger trial."""
    design = scenario.design
    if not design.cap:
        return scenario.effects
    budget = min(max(400_000, 50 * design.budget), 4_000_000)
    large_design = design.replace(budget=budget, funds=None, allocation="blocks", early_stop=False, stop_rule="choose")
    large_scenario = Scenario(large_design, scenario.models, scenario.drift, waves=1)
    results = SimulatedTrials(large_scenario, 1, np.random.default_rng(0)).run()
    return np.asarray(results.fit.against_control.effect[:, 0])


def _map_in_threads[T](function: Callable[[int], T], starts: range, worker_count: int) -> Iterator[T]:
    """Yield `function` of each start, in order."""
    # Threads suffice, since numpy releases the GIL. A window at a time bounds memory and lets Ctrl-C through.
    window_size = 16 * worker_count
    with ThreadPoolExecutor(worker_count) as pool:
        for first in range(0, len(starts), window_size):
            yield from pool.map(function, starts[first : first + window_size])


class _Measures[T](NamedTuple):
    """What is measured on each trial, or the mean of that over trials."""

    is_wrong: T
    regret: T
    estimation_error: T
    squared_error: T
    has_estimate: T
    is_covered: T
    is_significant: T
    subject_count: T
    spent: T
    is_doubted: T
    is_misleading: T
    pi_hat: T


def _measure_trials(trials: SimulatedTrials, results: TrialResults, estimands: Array) -> _Measures[Array]:
    """Compare each trial's result with the truth."""
    scenario, advantages = trials.scenario, trials.scenario.advantages
    # A trial with no comparison recommends nothing, which leaves the control in place.
    regret = advantages.max() - advantages[results.chosen]
    estimand = results.select_reported(estimands[:, None])
    estimation_error = results.effect - estimand
    is_doubted = results.has_heavy_tails()
    if scenario.selective_attrition is not None:
        is_doubted |= results.has_attrition_doubt()
    is_covered = is_significant = is_misleading = np.full(regret.size, np.nan)
    if scenario.computes_intervals:
        side = results.locate_interval(estimand)
        is_covered, is_misleading = side == 0, (np.abs(side) == 1) & ~is_doubted
        is_significant = _find_significant_trials(scenario, results, regret)
    return _Measures(
        is_wrong=regret > 0,
        regret=regret,
        estimation_error=np.nan_to_num(estimation_error),
        squared_error=np.nan_to_num(estimation_error * estimation_error),
        has_estimate=~np.isnan(estimation_error),
        is_covered=is_covered,
        is_significant=is_significant,
        subject_count=results.subjects,
        spent=trials.spent,
        is_doubted=is_doubted,
        is_misleading=is_misleading,
        pi_hat=trials.second_stage[:-1].sum(0),
    )


def _find_significant_trials(scenario: Scenario, results: TrialResults, regret: Array) -> Array:
    """Return where the interval wholly favors the better arm. With no fixed contrast, the choice must be right."""
    advantages = scenario.advantages
    favored_side = scenario.design.direction * results.locate_interval(results.threshold)
    if scenario.reported_treatment is not None:
        return np.asarray(favored_side == (1 if scenario.reported_advantage > 0 else -1))
    chose_treatment = results.chosen == results.best
    # Where a treatment only ties with the control, the control is the right choice.
    is_right = (regret == 0) & ((advantages.max() > 0) | ~chose_treatment)
    return np.asarray(is_right & (favored_side == np.where(chose_treatment, 1, -1)))


def _run_chunk(
    scenario: Scenario, estimands: Array, entropy: Any, replications: int, start: int
) -> tuple[Array, Array]:
    """Return the sums and sums of squares of the measures and of each arm's choice and share, and a histogram of π̂."""
    size = min(_choose_chunk_size(scenario), replications - start)
    rng = np.random.Generator(np.random.SFC64(np.random.SeedSequence(entropy, spawn_key=(start,))))
    trials = SimulatedTrials(scenario, size, rng)
    results = trials.run()
    measures = _measure_trials(trials, results, estimands)
    is_chosen = np.arange(len(scenario.models))[:, None] == results.chosen
    table = np.vstack([*measures, is_chosen, trials.allocated_by_arm / results.subjects])
    histogram = np.bincount((measures.pi_hat * PI_BINS + 0.5).astype(np.intp), minlength=PI_BINS + 1)
    return np.stack([table.sum(1), (table * table).sum(1)]), histogram


def _summarize_trials(scenario: Scenario, totals: Array, histogram: Array, replications: int) -> Simulation:
    """Convert the sums of `_run_chunk` into means with Monte Carlo errors."""
    means, measure_count = totals[0] / replications, len(_Measures._fields)
    errors = np.sqrt(np.maximum(totals[1] / replications - means**2, 0) / replications)
    measures = _Measures(*map(Estimate, means[:measure_count], errors[:measure_count], strict=True))
    if not (estimated_share := measures.has_estimate):
        raise InvalidInput("No simulated trial had outcomes in both arms. Lower the attrition or raise the budget.")
    rmse = sqrt(measures.squared_error / estimated_share)
    low, high = np.searchsorted(np.cumsum(histogram), [0.05 * replications, 0.95 * replications]) / PI_BINS
    chosen, shares = (
        dict(zip(scenario.design.arms, by_arm, strict=True)) for by_arm in means[measure_count:].reshape(2, -1).tolist()
    )
    return Simulation(
        replications=replications,
        gap=scenario.gap,
        regret=measures.regret,
        error_rate=measures.is_wrong,
        rmse=Estimate(rmse, measures.squared_error.error / estimated_share / (2 * rmse) if rmse else 0),
        bias=Estimate(measures.estimation_error / estimated_share, measures.estimation_error.error / estimated_share),
        coverage=measures.is_covered,
        power=measures.is_significant,
        mean_subjects=measures.subject_count,
        mean_spent=measures.spent if scenario.design.cost else None,
        doubted=measures.is_doubted,
        misled=measures.is_misleading,
        pi_hat_mean=measures.pi_hat,
        pi_hat_sd=measures.pi_hat.error * sqrt(replications),
        pi_hat_range=(low, high),
        chosen=chosen,
        shares=shares,
    )
