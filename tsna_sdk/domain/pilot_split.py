"""Applies the allocation rule to a trial's pilot."""

import numpy as np

from tsna_sdk.allocation import costs, pilot, pilot_baselines
from tsna_sdk.analysis.columns import Columns
from tsna_sdk.domain import explanations
from tsna_sdk.domain.state import Split, State
from tsna_sdk.domain.trial_data import Source, TrialData
from tsna_sdk.model.design import Design
from tsna_sdk.stats.arrays import Array
from tsna_sdk.stats.moments import CellValues


def compute_split(design: Design, state: State, source: Source) -> Split:
    """Compute the second stage's shares from the outcomes that are in."""
    data = TrialData(design, state, source)
    observations = data.read_observations(design.primary).apply_cap(design.primary)
    spread = _measure_spread(data, Columns.from_observations(data.units, observations))
    shares, cost_weights = np.array(design.first_shares), costs.get_cost_weights(design)
    if design.adapts:
        allocated = np.array([[state.sum_pilot_arm(arm).allocated] for arm in design.arms])
        shares = pilot.compute_second_stage_shares(design.method, spread, allocated, state.budget, cost_weights)[:-1, 0]
        # The control takes exactly the remainder, so that two arms' draws follow from π̂ alone.
        shares = np.append(shares, 1 - shares.sum())
    w_hat = float(pilot.estimate_neyman_shares(spread, cost_weights)[:-1].sum())
    observed = {arm: int(count[0]) for arm, count in zip(design.arms, spread.arm_size, strict=True)}
    sds = {arm: float(sd[0]) if observed[arm] > 1 else None for arm, sd in zip(design.arms, spread.sd, strict=True)}
    shares_by_arm = dict(zip(design.arms, shares.tolist(), strict=True))
    explanation = explanations.describe_dominant_value(design, data.split_by_arm(observations))
    explanation += explanations.describe_split(design, sds, w_hat, shares_by_arm)
    return Split(w_hat, shares_by_arm, sds, observed, explanation, closed_by_hand=False)


def _measure_spread(data: TrialData, columns: Columns) -> pilot.PilotSpread:
    design, units, rows = data.design, columns.units, np.flatnonzero(columns.count)
    arm, y, x = units.arm[rows], columns.mean[rows], None
    stratum, stratum_count = _index_strata(design, units.site[rows], units.stratum[rows])
    if design.baselines:
        baselines = [
            column[rows]
            for values in units.covariates.values()
            for column in pilot_baselines.encode_baseline(values.numbers, values.codes)
        ] or [np.full(rows.size, np.nan)]
        y, x = pilot_baselines.adjust_for_baselines(y, baselines, stratum, [arm, data.allocation_periods[rows]])
    origin = np.array([np.median(y[arm == index]) if index in arm else 0.0 for index in range(len(design.arms))])
    weight = columns.count[rows] if design.clustered and design.cluster_weight == "members" else None
    values = CellValues.from_indexes((stratum, arm), (stratum_count, len(design.arms)), y - origin[arm], x, weight)
    return pilot.measure_spread(values.compute_sums(), values.counts, [values])


def _index_strata(design: Design, site: Array, stratum: Array) -> tuple[Array, int]:
    """Index home's strata in the design's order, and then each site's as they appear. Return their number too."""
    indexes = {(0, index): index for index in range(len(design.strata) or 1)}
    pairs = zip(site.tolist(), stratum.tolist(), strict=True)
    return np.array([indexes.setdefault(pair, len(indexes)) for pair in pairs], dtype=np.intp), len(indexes)
