"""Runs real trials of a planned design, to compare their power with the plan's."""

from math import sqrt

import numpy as np

from tsna_sdk import Candidate, Experiment


def measure_live_power(directory, plan, build_population, trial_count):
    """Return the share of live trials in which the interval of the plan's contrast is above its margin.

    `build_population(rng)` returns a roster, and a function from an allocation to its outcomes by key.
    """
    rng, design = np.random.default_rng(1), plan.design
    treatment = plan.best_treatment
    margin = design.margins[design.treatments.index(treatment)]
    significant_count = 0
    for seed in range(trial_count):
        roster, draw_outcomes = build_population(rng)
        path = directory / f"{seed}.tsna"
        with Experiment.create(path, design, seed=seed) as trial:
            _run_trial(trial, roster, draw_outcomes)
            interval = trial.estimate().comparisons[treatment].interval
        path.unlink()
        significant_count += interval is not None and interval[0] > margin
    return significant_count / trial_count


def _run_trial(trial, roster, draw_outcomes):
    """Allocate and record in four equal waves if arms can be dropped, and otherwise stage by stage."""
    design, waiting = trial.design, {candidate.subject: candidate for candidate in roster}
    wave_ends = [design.pilot_size] if design.adapts else []
    wave_ends += [-(-wave * design.budget // 4) for wave in (1, 2, 3)] if design.drops else []
    for wave_end in sorted({*wave_ends, len(roster) if design.funds else design.budget}):
        while (count := wave_end - len(roster) + len(waiting)) > 0 and not trial.status().recommendation:
            allocations = trial.allocate_roster(list(waiting.values()), count=count)
            outcomes = {}
            for allocation in allocations:
                del waiting[allocation.subject]
                outcomes |= draw_outcomes(allocation)
            trial.record_many(outcomes)


def _count_candidates(plan):
    """Return a roster's length. Funds can pay for more than the budget once the shares change."""
    return plan.budget * (3 if plan.funds else 1)


def build_subjects(rng, plan, draw_outcome):
    """Return a population of single subjects. `draw_outcome(rng, effect)` draws one under an arm's effect."""

    def draw_outcomes(allocation):
        is_treated = rng.random() < plan.take_up_rate
        return {allocation.subject: draw_outcome(rng, plan.effects.get(allocation.arm, 0) * is_treated)}

    return [Candidate(str(index)) for index in range(_count_candidates(plan))], draw_outcomes


def build_clusters(rng, plan):
    """Return a population of clusters whose members have an SD of 1, drawn member by member."""
    design, clusters = plan.design, plan.clusters
    squared_cv, correlation, strata_share = clusters.size_cv**2, clusters.correlation or 0, clusters.strata_share or 0
    mean_variance = clusters.icc + (1 - clusters.icc) / (clusters.size * (1 + squared_cv))
    unexplained_sd = sqrt(clusters.icc - mean_variance * (correlation**2 + strata_share))
    strata = design.strata or [None]
    stratum_levels = rng.standard_normal(len(strata))
    roster, means_by_cluster, members_by_cluster = [], {}, {}
    for index in range(max(_count_candidates(plan), len(design.arms) * len(design.strata))):
        name, baseline, stratum_index = str(index), rng.standard_normal(), index % len(strata)
        size = max(1, round(rng.gamma(1 / squared_cv, clusters.size * squared_cv)))
        explained = correlation * baseline + sqrt(strata_share) * stratum_levels[stratum_index]
        means_by_cluster[name] = sqrt(mean_variance) * explained + unexplained_sd * rng.standard_normal()
        members = members_by_cluster[name] = [str(member) for member in range(size)]
        roster.append(Candidate(name, strata[stratum_index], baseline if design.baseline else None, members=members))

    def draw_outcomes(allocation):
        mean = means_by_cluster[allocation.subject] + plan.effects.get(allocation.arm, 0)
        members = members_by_cluster[allocation.subject]
        return {(allocation.subject, member): rng.normal(mean, sqrt(1 - clusters.icc)) for member in members}

    return roster, draw_outcomes
