"""Permuted blocks, independent draws, minimum shares and wave sizes."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from tsna_sdk.allocation.draws import draw_block, draw_blocked_arms, draw_independent_arm
from tsna_sdk.allocation.rosters import compute_wave_sizes
from tsna_sdk.allocation.shares import apply_minimum_share

SHARES = st.lists(st.integers(1, 50), min_size=2, max_size=20).map(lambda weights: np.array(weights) / sum(weights))
QUICK = settings(max_examples=50, deadline=None, derandomize=True)


def assert_frequencies_match_shares(arms_by_seed, shares):
    for arm, share in enumerate(shares):
        standard_error = (share * (1 - share) / len(arms_by_seed)) ** 0.5
        assert np.equal(arms_by_seed, arm).mean(0) == approx(share, abs=4.2 * standard_error)


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.1, 0.5, 0.626931])
def test_two_arm_blocks_give_each_position_its_probability(share):
    shares = share, 1 - share
    arms = [draw_blocked_arms(str(seed), "s", range(13), shares, 13) for seed in range(3_000)]
    assert_frequencies_match_shares(arms, shares)


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.1, 0.5, 0.626931])
def test_independent_draws_give_each_position_its_probability(share):
    shares = share, 1 - share
    arms = [[draw_independent_arm(str(seed), "s", index, shares) for index in range(13)] for seed in range(3_000)]
    assert_frequencies_match_shares(arms, shares)


@pytest.mark.slow
@pytest.mark.parametrize("shares", [(0.2, 0.5, 0.3), (0.07, 0.0, 0.31, 0.62), (0.5, 0.4, 0.1, 0.0), (0.05,) * 20])
def test_multi_arm_blocks_give_each_position_its_probabilities(shares):
    arms = [draw_blocked_arms(str(seed), "s", range(86), shares, 86)[::7] for seed in range(2_000)]
    assert_frequencies_match_shares(arms, shares)


def test_range_of_positions_equals_slice_of_stream():
    rng, shares = random.Random(1), (0.2, 0.5, 0.3)
    stream = draw_blocked_arms("seed", "s", range(1_500), shares, 1_500)
    for _ in range(200):
        start, stop = sorted(rng.sample(range(1_501), 2))
        assert draw_blocked_arms("seed", "s", range(start, stop), shares, 1_500) == stream[start:stop]


def test_running_count_stays_near_target():
    treated_counts = np.equal(draw_blocked_arms("seed", "s", range(5_000), (0.7, 0.3), 5_000), 0).cumsum()
    assert treated_counts == approx(0.7 * np.arange(1, 5_001), abs=3)


@QUICK
@given(SHARES, st.integers(0, 999), st.integers(1, 99))
def test_block_has_each_share_within_rounding(shares, start, length):
    block = draw_block("seed", "s", start, start + length, tuple(shares))
    assert len(block) == length
    assert np.bincount(block, minlength=shares.size) == approx(shares * length, abs=3)


@QUICK
@given(SHARES, st.floats(0.1, 1))
def test_minimum_share_preserves_sum_and_order(shares, relative_minimum):
    minimum = relative_minimum / shares.size
    raised_shares = apply_minimum_share(shares, minimum)
    assert raised_shares.sum() == approx(1)
    assert raised_shares.min() >= minimum - 1e-12
    assert np.diff(raised_shares[np.argsort(shares)]).min() >= -1e-12


@QUICK
@given(
    st.lists(st.integers(0, 30), min_size=1, max_size=12), st.integers(1, 60), st.integers(0, 40), st.integers(0, 99)
)
def test_wave_is_filled_and_keeps_small_strata_whole(waiting_counts, requested_count, spare_count, seed):
    waiting, free_slot_count = np.array(waiting_counts)[:, None], requested_count + spare_count
    ranks = np.random.default_rng(seed).random(waiting.shape)
    sizes = compute_wave_sizes(waiting, ranks, requested_count, free_slot_count, 2)
    assert (sizes <= waiting).all()
    assert min(requested_count, waiting.sum()) <= sizes.sum() <= min(requested_count + 6, free_slot_count)
    if sizes.sum() < free_slot_count:
        assert ((sizes == 0) | (sizes == waiting) | (waiting >= 8)).all()
