"""Draws arm indexes from the seed. Stored trials depend on every result, so none may change."""

import hmac
from bisect import bisect_right
from functools import lru_cache
from hashlib import sha256, shake_128

from tsna_sdk.allocation.shares import compute_quotas
from tsna_sdk.model.design import Design
from tsna_sdk.model.subjects import AllocationStage

Shares = tuple[float, ...]

# Lengths are these numbers times the arms that enroll: 4, 6 or 8 for two.
BLOCK_ROUNDS = (2, 3, 4)
# Blocks are laid out a span at a time, so that any position is found without walking from the start.
SPAN_ROUNDS = 240
# One digest has the entropy to shuffle this many positions of the longest block.
DRAWS_PER_DIGEST = 24


@lru_cache(maxsize=16)
def _create_hmac(seed: str) -> hmac.HMAC:
    return hmac.new(seed.encode("utf-8"), digestmod="sha256")


def _compute_digest(seed: str, message: str) -> bytes:
    keyed = _create_hmac(seed).copy()
    keyed.update(message.encode("utf-8"))
    return keyed.digest()


def compute_commitment(seed: str, salt: str) -> str:
    """Return a hash that commits to `seed`. The salt keeps a short seed from being guessed."""
    return sha256(f"{salt}:{seed}".encode()).hexdigest()


def draw_roster_rank(seed: str, key: str) -> float:
    """Return the sort key of the id `key` in the random order of any roster."""
    return int.from_bytes(_compute_digest(seed, f"roster:{key}")[:8]) / 2**64


def draw_stratum_rank(seed: str, wave: int, name: str) -> float:
    """Return the sort key of the stratum `name` in the random order of one wave."""
    return int.from_bytes(_compute_digest(seed, f"stratum:{wave}:{name}")[:8]) / 2**64


def draw_uniform(seed: str, label: str) -> float:
    """Return a uniform number in [0, 1) that is exact as a float."""
    return (int.from_bytes(_compute_digest(seed, label)[:8]) >> 11) / 2**53


def draw_bytes(seed: str, label: str, length: int) -> bytes:
    """Return `length` uniform bytes."""
    return shake_128(_compute_digest(seed, label)).digest(length)


def count_enrolling_arms(shares: Shares) -> int:
    """Count the arms with a positive share, but at least two: under `paper`, one of two can have none."""
    return max(2, len(shares) - shares.count(0))


def uses_independent_draws(design: Design, stage: AllocationStage) -> bool:
    """Return whether `stage` uses simple randomization, and not permuted blocks."""
    return stage == "adaptive" and design.method == "paper" and not design.strata


def draw_independent_arm(seed: str, stream: str, index: int, shares: Shares) -> int:
    """Return one of two arms for position `index`, independently of every other position."""
    return 0 if int.from_bytes(_compute_digest(seed, f"draw:{index}:{stream}")[:8]) < shares[0] * 2**64 else 1


def draw_blocked_arms(seed: str, stream: str, positions: range, shares: Shares, length: int) -> list[int]:
    """Return the arms at `positions` in a stream of `length` draws that is cut into permuted blocks."""
    arms, index = count_enrolling_arms(shares), positions.start
    arm_indexes: list[int] = []
    while index < min(positions.stop, length):
        edges = _draw_block_edges(seed, stream, index // (SPAN_ROUNDS * arms), arms)
        block = bisect_right(edges, index)
        start, end = edges[block - 1], min(edges[block], length)
        arm_indexes += draw_block(seed, stream, start, end, shares)[index - start : positions.stop - start]
        index = end
    return arm_indexes


def locate_block(seed: str, stream: str, index: int, arms: int) -> int:
    """Return the start of the permuted block that holds the position `index` of `stream`."""
    edges = _draw_block_edges(seed, stream, index // (SPAN_ROUNDS * arms), arms)
    return edges[bisect_right(edges, index) - 1]


@lru_cache(maxsize=1024)
def _draw_block_edges(seed: str, stream: str, span: int, arms: int) -> tuple[int, ...]:
    """Return the boundaries of the blocks in one span of `stream`."""
    entropy = int.from_bytes(_compute_digest(seed, f"lengths:{span}:{stream}"))
    edges, end = [span * SPAN_ROUNDS * arms], (span + 1) * SPAN_ROUNDS * arms
    while edges[-1] < end:
        entropy, choice = divmod(entropy, len(BLOCK_ROUNDS))
        edges.append(min(end, edges[-1] + BLOCK_ROUNDS[choice] * arms))
    return tuple(edges)


# A wave is allocated in a random order, so each of its blocks is needed throughout.
@lru_cache(maxsize=16_384)
def draw_block(seed: str, stream: str, start: int, end: int, shares: Shares) -> tuple[int, ...]:
    """Return the shuffled arms of the block from `start` to `end` in `stream`."""
    offsets = _draw_offsets(seed, stream, len(shares) - 1)
    before, after = compute_quotas(shares, start, offsets), compute_quotas(shares, end, offsets)
    urn = [arm for arm in range(len(shares)) for _ in range(int(after[arm] - before[arm]))]
    arms = []
    for offset in range(end - start):
        if offset % DRAWS_PER_DIGEST == 0:
            entropy = int.from_bytes(_compute_digest(seed, f"shuffle:{start + offset}:{stream}"))
        entropy, choice = divmod(entropy, len(urn))
        arms.append(urn.pop(choice))
    return tuple(arms)


@lru_cache(maxsize=1024)
def _draw_offsets(seed: str, stream: str, count: int) -> tuple[float, ...]:
    """Return the `count` uniform rounding offsets of `stream`."""
    labels = ["offset", *(f"offset-{arm}" for arm in range(1, count))]
    # 28 bits add to half of any count without rounding, so an even pilot splits exactly.
    return tuple((int.from_bytes(_compute_digest(seed, f"{label}:{stream}")[:4]) >> 4) / 2**28 for label in labels)
