"""Applies the rule for dropping arms and stopping to a trial's data."""

from typing import NamedTuple

import numpy as np

from tsna_sdk.allocation.shares import renormalize_shares
from tsna_sdk.analysis.monitoring import build_interim_rule, compute_planned_shares
from tsna_sdk.analysis.regression import Regression
from tsna_sdk.domain.member_data import read_trial_data
from tsna_sdk.domain.state import State
from tsna_sdk.domain.trial_data import CompleteRun, Source
from tsna_sdk.model.design import Design
from tsna_sdk.stats.boundaries import Boundary


class InterimDecision(NamedTuple):
    could_stop: bool
    should_stop: bool
    arms_to_drop: tuple[str, ...]


def evaluate_interim(
    design: Design, boundary: Boundary, state: State, source: Source, run: CompleteRun
) -> InterimDecision:
    """Judge the arms on `run` alone, since outcomes that arrive sooner may differ from the rest."""
    assert state.split
    columns = read_trial_data(design, state, source, run).build_columns(design.primary)
    observed_count = columns.unit_count.sum()
    is_enrolling = np.isin(design.arms, list(state.dropped), invert=True)
    if state.dropped:
        # The remaining arms have kept their proportions since the pilot, so their later periods form one block.
        columns = columns.select_rows(np.flatnonzero(is_enrolling[columns.units.arm]))
        columns = columns.replace_units(period=np.minimum(columns.units.period, 1), enrolling_arm_count=None)
    second_stage_shares = np.array(list(state.split.shares.values()))[:, None]
    evaluation = build_interim_rule(design, boundary, run.subjects / state.budget).evaluate_fit(
        Regression(design, columns).fit,
        columns.compute_shape(design),
        is_enrolling[:, None],
        compute_planned_shares(design, second_stage_shares, state.budget) * observed_count,
    )
    should_stop = design.early_stop and bool(evaluation.has_one_arm_left[0])
    arms_behind = tuple(arm for arm, is_out in zip(design.arms, evaluation.should_drop[:, 0], strict=True) if is_out)
    arms_to_drop = arms_behind if design.drops and not should_stop else ()
    return InterimDecision(design.early_stop and bool(evaluation.could_stop[0]), should_stop, arms_to_drop)


def compute_shares_after_drop(design: Design, state: State, dropped_arms: tuple[str, ...]) -> dict[str, float]:
    shares = renormalize_shares(np.array(state.shares), np.isin(design.arms, dropped_arms, invert=True))
    return dict(zip(design.arms, shares.tolist(), strict=True))
