"""Measures minimization and rerandomization: python -m tests.benchmarks.balance [loss | coverage]

Each trial is drawn by the policy that a live trial uses, and goes through its regression.
"""

import sys
from itertools import count
from statistics import median
from unittest.mock import patch

import numpy as np

from tests.benchmarks.inference import SyntheticData, estimate_first_effect
from tests.benchmarks.measuring import measure_interleaved, measure_seconds
from tests.benchmarks.pages import format_table, format_with_error
from tsna_sdk import Candidate, Design, Experiment
from tsna_sdk.allocation import minimization, policies
from tsna_sdk.allocation.base import DrawContext

RATIOS = {"50:50": (1, 1), "70:30": (7, 3), "four arms": (1, 1, 1, 1)}
FACTOR_COUNT, LEVEL_COUNT = 5, 3
POCOCK_SIMON_PROBABILITY = 0.8


def simulate_minimization(codes, shares, rng):
    """Return the arms by subject and trial, and the rate of correct guesses by one who knows all but the seed."""
    trial_count = codes.shape[-1]
    state = minimization.VectorizedMinimization(len(shares), trial_count, 0, [LEVEL_COUNT] * FACTOR_COUNT)
    numbers, arms, guess_rates = np.zeros((0, 1)), [], []
    for subject_codes in codes:
        probabilities = state.compute_probabilities(np.array(shares)[:, None], numbers, subject_codes)
        arms.append(minimization.select_arm(probabilities, rng.random(trial_count)))
        state.add_subjects(arms[-1], numbers, subject_codes)
        guess_rates.append(probabilities.max(0).mean())
    return np.array(arms), np.mean(guess_rates)


def simulate_pocock_simon(codes, rng):
    """Return the same for Pocock and Simon's rule with two equal arms."""
    trials, factors = np.arange(codes.shape[-1]), np.arange(FACTOR_COUNT)[:, None]
    differences, arms, guess_rates = np.zeros((FACTOR_COUNT, LEVEL_COUNT, trials.size)), [], []
    for subject_codes in codes:
        lead = np.sign(differences[factors, subject_codes, trials].sum(0))
        first_probability = 0.5 - lead * (POCOCK_SIMON_PROBABILITY - 0.5)
        arms.append((rng.random(trials.size) >= first_probability).astype(int))
        differences[factors, subject_codes, trials] += 1 - 2 * arms[-1]
        guess_rates.append(np.maximum(first_probability, 1 - first_probability).mean())
    return np.array(arms), np.mean(guess_rates)


def compute_loss(codes, arms, shares):
    """Return Atkinson's loss for the first arm in each trial: the subjects' worth of information lost to imbalance."""
    indicators = [codes[:, factor] == level for factor in range(FACTOR_COUNT) for level in range(1, LEVEL_COUNT)]
    columns = np.stack([np.ones_like(arms), *indicators], -1).swapaxes(0, 1).astype(float)
    imbalance = np.einsum("tuc,ut->tc", columns, (arms == 0) - shares[0])
    solved = np.linalg.solve(columns.mT @ columns, imbalance[..., None])[..., 0]
    return (imbalance * solved).sum(1) / (shares[0] * (1 - shares[0]))


def generate_codes(rng, trial_count, subject_count=200):
    return rng.integers(LEVEL_COUNT, size=(subject_count, FACTOR_COUNT, trial_count))


def build_loss_rows(trial_count=4_000):
    rng = np.random.default_rng(1)
    codes = generate_codes(rng, trial_count)
    results = {
        "a fair coin": ((0.5, 0.5), rng.integers(2, size=codes[:, 0].shape), 0.5),
        "Pocock and Simon, p = 0.8": ((0.5, 0.5), *simulate_pocock_simon(codes, rng)),
    }
    for name, ratio in RATIOS.items():
        shares = np.divide(ratio, sum(ratio))
        results[f"minimization, {name}"] = shares, *simulate_minimization(codes, shares, rng)
    for name, (shares, arms, guess_rate) in results.items():
        loss = compute_loss(codes, arms, shares)
        yield [name, format_with_error(loss.mean(), loss.std() / np.sqrt(trial_count), 2), f"{guess_rate:.1%}"]


def draw_roster_arms(design, seed, candidates):
    """Return the arm indexes that a new trial gives `candidates`, which must be in a random order."""
    policy, context = policies.choose_policy(design), DrawContext(design, seed, 1, design.first_shares, 0, {})
    wave = policy.plan_wave(context, candidates, len(candidates), len(candidates))
    wave = policy.balance_wave(context, candidates, wave) if wave else {}
    draws = policy.draw_arms(context, candidates, [wave.get(index) for index in range(len(candidates))])
    return np.array([design.arms.index(draw.arm) for draw in draws])


def simulate_estimates(allocation, ratio, subject_count, trial_count):
    """Return each trial's estimation error and coverage, with a skewed baseline and an effect that varies with it."""
    rng, names = np.random.default_rng(2), ["normal", "skewed", "binary"]
    treatments = [f"t{number}" for number in range(1, len(ratio))]
    design = Design(
        budget=subject_count,
        treatment=treatments,
        method="balanced",
        ratio=ratio,
        baseline=names,
        allocation=allocation,
    )
    results = []
    for seed in range(trial_count):
        normal, skewed = rng.normal(size=subject_count), rng.exponential(size=subject_count) - 1
        columns = np.array([normal, skewed, rng.integers(2, size=subject_count)])
        candidates = [Candidate("", None, dict(zip(names, row, strict=True))) for row in columns.T.tolist()]
        arm = draw_roster_arms(design, str(seed), candidates)
        effect = 0.3 + 0.5 * skewed + 0.3 * (normal**2 - 1)
        values = columns.sum(0) + (arm == 0) * effect + rng.normal(size=subject_count)
        data = SyntheticData(design, arm, np.arange(subject_count), values, covariates=columns)
        results.append(estimate_first_effect(data, true_effect=0.3))
    return np.array(results, dtype=float).T


def build_coverage_rows(allocations, subject_count=120, trial_count=2_000):
    for allocation in allocations:
        for name, ratio in RATIOS.items():
            errors, is_covered = simulate_estimates(allocation, ratio, subject_count, trial_count)
            bias = format_with_error(errors.mean(), errors.std() / np.sqrt(trial_count))
            yield [allocation, name, bias, f"{is_covered.mean():.1%}"]


def generate_candidates(size, rng):
    """Return subjects with 4 numbers and 4 categories."""
    numbers, levels = rng.normal(size=(size, 4)).tolist(), rng.choice(list("abc"), (size, 4)).tolist()
    rows = (
        dict(zip("stuvwxyz", [*first, *second], strict=True)) for first, second in zip(numbers, levels, strict=True)
    )
    return [Candidate(f"s{index}", None, row) for index, row in enumerate(rows)]


def measure_minimization_cost(directory, sizes=(1_000, 20_000)):
    """Return an `allocate`'s time under minimization over its time under blocks, by the trial's size."""
    candidates, works = generate_candidates(max(sizes), np.random.default_rng(3)), {}
    numbers = count()
    for size in sizes:
        for allocation in ("blocks", "minimization"):
            design = Design(budget=2 * size, method="balanced", baseline=list("stuvwxyz"), allocation=allocation)
            trial = Experiment.create(directory / f"{allocation}-{size}.tsna", design)
            trial.allocate_roster(candidates[:size])
            works[f"{allocation} {size}"] = lambda trial=trial, size=size: trial.allocate(
                baseline=candidates[next(numbers) % size].baseline
            )
    times = measure_interleaved(150, **works)
    return {size: times[f"minimization {size}"] / times[f"blocks {size}"] for size in sizes}


def measure_rerandomization_cost(directory, sizes=(40, 400, 2_000), round_count=5):
    """Return a roster's elapsed time when it is rerandomized over its time when it is drawn once, by its size."""
    ratios, numbers = {}, count()

    def measure_roster(policy_name, candidates):
        design = Design(budget=len(candidates), method="balanced", baseline=list("stuvwxyz"))
        with patch.object(policies, "choose_policy", lambda design: policies.get_policy(policy_name)):
            trial = Experiment.create(directory / f"roster-{next(numbers)}.tsna", design)
        with trial:
            return measure_seconds(trial.allocate_roster, candidates)

    for size in sizes:
        candidates = generate_candidates(size, np.random.default_rng(4))
        ratios[size] = median(
            measure_roster("rerandomized-rosters", candidates) / measure_roster("whole-rosters", candidates)
            for _ in range(round_count)
        )
    return ratios


if __name__ == "__main__":
    part, *allocations = sys.argv[1:] or [None]
    if part in (None, "loss"):
        print(format_table(["five factors, n = 200", "Atkinson's loss", "correct guesses"], build_loss_rows()))
    if part in (None, "coverage"):
        rows = build_coverage_rows(allocations or ["blocks", "minimization"])
        print(format_table(["allocation", "shares", "bias", "coverage"], rows))
