"""Inference after interim analyses, against rpact and against simulated Brownian paths."""

import numpy as np
import pytest
from pytest import approx

from tsna_sdk import Design
from tsna_sdk.stats.boundaries import BOUNDARIES, CAUTIOUS_BOUNDARY, Boundary
from tsna_sdk.stats.multiplicity import Adjustment
from tsna_sdk.stats.sequential import Look, SequentialDesign, compute_median_unbiased_drift

PLANNED_LOOKS = tuple(Look(step / 20, step / 20) for step in range(4, 20))
LOOK_SCHEDULES = {
    "planned": PLANNED_LOOKS,
    "delayed": (Look(0.3, 0.45), Look(0.6, 0.75)),
    "budget_doubled": (*(Look(step / 40, step / 40, 0.5) for step in range(4, 17)), *PLANNED_LOOKS[5:]),
    "budget_cut": (*(Look(0.075 * step, 0.075 * step, 1.5) for step in range(4, 9)), *PLANNED_LOOKS[9:]),
}


def build_two_arm_design(looks, boundary):
    return SequentialDesign(2, looks, boundary, can_stop=True, can_drop=False, keep_control=True)


def simulate_final_scores(looks, boundary, drift):
    """Return each path's score and information when all its outcomes are in."""
    times = sorted({1.0, *(look.used for look in looks), *(look.allocated for look in looks)})
    steps = np.diff(times, prepend=0)
    scores = np.random.default_rng(1).normal(drift * steps, steps**0.5, (40_000, len(times))).cumsum(1)
    end_index = np.full(len(scores), len(times) - 1)
    for look in reversed(looks):
        information = look.used / look.budget
        critical_z = boundary.height * (1 - information) ** boundary.power / information**0.5
        end_index[np.abs(scores[:, times.index(look.used)]) > critical_z * look.used**0.5] = times.index(look.allocated)
    return scores[np.arange(len(scores)), end_index], np.array(times)[end_index]


@pytest.mark.parametrize(
    ("look_size", "expected_z"), [(200, 4.753101383), (500, 3.006125264), (750, 2.454491), (950, 2.180872484)]
)
def test_prove_boundary_matches_rpact(look_size, expected_z):
    # From rpact::getDesignGroupSequential(informationRates = (4:20)/20, alpha = 0.05, sided = 2, "OF").
    information = look_size / 1_000
    assert look_size in Design(budget=1_000, early_stop=True).looks
    assert BOUNDARIES["prove"].compute_height(information) / information**0.5 == approx(expected_z, rel=2e-4)


def test_prove_rule_has_obrien_fleming_final_critical_z():
    adjustment = Adjustment(sequential_design=build_two_arm_design(PLANNED_LOOKS, BOUNDARIES["prove"]))
    assert adjustment.compute_critical_z() == approx(2.126, abs=2e-3)


def test_unreachable_boundary_needs_no_adjustment():
    design = build_two_arm_design((Look(0.5, 0.5),), Boundary(height=9, power=0))
    assert Adjustment(sequential_design=design).compute_critical_z() == approx(1.96, abs=2e-3)
    assert compute_median_unbiased_drift(design, -2.5) == approx(-2.5, abs=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("rule", BOUNDARIES)
@pytest.mark.parametrize("schedule", LOOK_SCHEDULES)
@pytest.mark.parametrize("drift", [0, 1.5, 3])
def test_calibrated_interval_covers_drift(rule, schedule, drift):
    looks, boundary = LOOK_SCHEDULES[schedule], BOUNDARIES[rule]
    critical_z = Adjustment(sequential_design=build_two_arm_design(looks, boundary)).compute_critical_z()[0]
    scores, information = simulate_final_scores(looks, boundary, drift)
    coverage = np.mean(np.abs(scores - drift * information) < critical_z * information**0.5)
    assert 0.945 < coverage < (0.955 if drift == 0 and rule == "prove" else 0.99)


@pytest.mark.parametrize("rule", BOUNDARIES)
@pytest.mark.parametrize("schedule", LOOK_SCHEDULES)
def test_median_unbiased_drift_has_observed_mean_as_median(rule, schedule):
    looks, boundary = LOOK_SCHEDULES[schedule], BOUNDARIES[rule]
    drift = compute_median_unbiased_drift(build_two_arm_design(looks, boundary), 2.6)
    scores, information = simulate_final_scores(looks, boundary, drift)
    assert np.mean(scores / information > 2.6) == approx(0.5, abs=0.01)


def simulate_three_arm_z(boundary):
    """Return both treatments' final z, with no effects, if the worse one can be dropped at half the budget."""
    rng = np.random.default_rng(1)
    # Each arm has a sixth of the budget by the look, and a sixth more or, after a drop, a quarter more.
    first_means, second_noise = rng.normal(size=(3, 200_000)) * 6**0.5, rng.normal(size=(3, 200_000))
    scores = (first_means.max(0) - first_means[:2]) / 12**0.5 * 0.5**0.5
    is_dropped = (scores > boundary.compute_height(0.5)) & (first_means[:2] < first_means[1::-1])
    second_size = np.where(is_dropped.any(0), 1 / 4, 1 / 6)
    means = (first_means / 6 + second_noise * second_size**0.5) / (1 / 6 + second_size)
    continuing_z = (means[:2] - means[2]) / np.sqrt(2 / (1 / 6 + second_size))
    # The regression compares a dropped arm with both other arms of its period, and adds half the remaining effect.
    dropped_effects = first_means[:2] - (first_means[1::-1] + first_means[2]) / 2 + (means[1::-1] - means[2]) / 2
    return np.where(is_dropped, dropped_effects / np.sqrt(9 + 1.2), continuing_z)


@pytest.mark.parametrize("boundary", [BOUNDARIES["choose"], CAUTIOUS_BOUNDARY])
def test_calibration_holds_each_side_of_familywise_error_after_drop(boundary):
    design = SequentialDesign(3, (Look(0.5, 0.5),), boundary, can_stop=False, can_drop=True, keep_control=True)
    benefit_z, harm_z = Adjustment(2, sequential_design=design, direction=1).compute_critical_z()
    z = simulate_three_arm_z(boundary)
    assert np.mean(z.max(0) > benefit_z) == approx(0.025, abs=0.003)
    assert np.mean(z.min(0) < -harm_z) == approx(0.025, abs=0.003)


@pytest.mark.parametrize("direction", [1, 0, -1])
def test_calibrated_p_value_is_monotone_and_inverts_critical_z(direction):
    design = SequentialDesign(3, PLANNED_LOOKS, CAUTIOUS_BOUNDARY, can_stop=False, can_drop=True, keep_control=True)
    adjustment = Adjustment(2, 0.4, design, direction=direction)
    assert adjustment.compute_p_values(adjustment.compute_critical_z() * [1, -1]) == approx(0.05)
    assert np.diff(adjustment.compute_p_values(np.linspace(0, 12, 2_000))).max() <= 1e-15
