"""Composite outcomes: the mean of several outcomes, or of their z-scores against the control."""

from collections.abc import Sequence

import numpy as np

from tsna_sdk.stats.arrays import Array


def standardize_on_control(values: Array, is_control: Array) -> Array | None:
    """Return z-scores by the control's mean and SD, or None if the control's values do not vary."""
    control = values[is_control]
    if not control.size or control.min() == control.max():
        return None
    return np.asarray((values - control.mean()) / control.std(ddof=1))


def index_members(row: Array, member: Array) -> Array:
    """Return an integer for each pair of a row and a member's key, which ascends with the row."""
    keys = member.tolist()
    codes = {key: code for code, key in enumerate(sorted(set(keys)))}
    return np.asarray(row * len(codes) + np.fromiter(map(codes.__getitem__, keys), dtype=np.intp, count=len(keys)))


def average_components(components: Sequence[tuple[Array, Array, Array]]) -> tuple[Array, Array, Array]:
    """Return each subject's or member's mean of the components that it has. Each is its rows, members and values."""
    row, member, value = map(np.concatenate, zip(*components, strict=True))
    _, first, index = np.unique(index_members(row, member), return_index=True, return_inverse=True)
    return row[first], member[first], np.bincount(index, value) / np.bincount(index)
