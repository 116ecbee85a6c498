"""The statistical methods in words: as planned, for the protocol, and as fitted, for the report."""

from collections.abc import Iterable, Iterator, Sequence

from tsna_sdk.analysis.balance import MAX_CATEGORY_COUNT
from tsna_sdk.analysis.covariates import MAX_MISSING_SHARE_WITHOUT_INDICATOR
from tsna_sdk.analysis.provenance import get_provenance
from tsna_sdk.analysis.subgroups import has_terciles
from tsna_sdk.model.analysis import Analysis, OutcomeSummary
from tsna_sdk.model.design import Design
from tsna_sdk.model.display.notes import (
    MAX_LISTED_NAMES,
    combine_clauses,
    format_sentence,
    list_block_factor_names,
    list_covariate_labels,
    list_estimated_outcomes,
)
from tsna_sdk.model.formatting import format_count, format_exact, format_list, format_number, join_words
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.recommendation import AdjustmentMethod, FittedModel
from tsna_sdk.report.methods import format_margins
from tsna_sdk.stats import blocking
from tsna_sdk.stats.estimator import MIN_UNITS_PER_CELL_FOR_HC2, MIN_UNITS_PER_COLUMN
from tsna_sdk.stats.intervals import MIN_EVENTS_FOR_WALD

_ITT = "Subjects are analyzed as allocated (intention to treat)."
_CAP = "values are winsorized at their pooled 1st and 99th percentiles"
_POPULATION_TERM = "intervals add the variance from estimating the covariates' mean"
_AGRESTI_CAFFO = (
    f"where an arm has under {MIN_EVENTS_FOR_WALD} events or non-events, the interval and the p-value have Agresti "
    "and Caffo's correction"
)
_RISK_RATIOS = "Risk ratios come from the same regression, with Fieller's interval."
_FACTORIAL = (
    "The arms are the cells of a factorial design. A main effect averages over the other factors' levels with equal "
    "weights, and is given with the interactions."
)


def list_planned_methods(design: Design, exploratory_subgroups: Sequence[str]) -> list[str]:
    """Return the analysis plan, with only the rules that `design` can use."""
    return [
        f"{_ITT} Missing outcomes are omitted (complete-case analysis).",
        *_iter_composites(design.outcomes),
        *_iter_times_to_event(design, design.outcomes),
        *_iter_planned_regression(design),
        *_iter_planned_covariates(design),
        *_iter_planned_inference(design),
        _describe_decision_rule(design, bool(design.drops and design.looks)),
        *_iter_planned_further_analyses(design, exploratory_subgroups),
    ]


def _iter_planned_regression(design: Design) -> Iterator[str]:
    factors = ["period"] if design.method == "field" else []
    if design.strata:
        factors.append("stratum")
    yield "Each effect is a treatment's coefficient, against the control, in a least-squares regression."
    if factors:
        yield format_sentence(f"{_describe_blocks(design, factors)}; blocks are also split by site, if sites enroll")
    else:
        site_factors = ["period", "site"] if design.adapts else ["site"]
        yield format_sentence(f"if sites enroll, {_describe_blocks(design, site_factors)}")
    if design.drops and design.looks:
        yield "After an arm is dropped, weights are also divided by the number of arms that enroll in the period."
    if design.clustered:
        yield _describe_cluster_weight(design)
    if design.strata:
        yield (
            "The allocation probability replaces the stratum in the blocks if over "
            f"{blocking.MAX_UNCOMPARED_SHARE:.0%} of the {design.randomization_unit}s would have no other arm in "
            "theirs."
        )
    if design.strata and design.clustered and design.cluster_weight == "members":
        yield (
            f"It also does if cluster sizes differ and strata average under {blocking.MIN_CLUSTERS_PER_STRATUM} "
            f"clusters. Standard errors are then clustered by stratum if there are {blocking.MIN_STRATA_TO_CLUSTER} "
            "strata or more, unless one of them holds a whole block."
        )
    if capped_names := [outcome.name for outcome in design.outcomes if outcome.cap]:
        yield f"For {format_list(capped_names, MAX_LISTED_NAMES)}, {_CAP}."


def _iter_planned_covariates(design: Design) -> Iterator[str]:
    if not design.baselines:
        return
    units = f"{MIN_UNITS_PER_COLUMN} {design.randomization_unit}s"
    own_first = ", after the outcome's own" if any(outcome.baseline for outcome in design.outcomes) else ""
    yield (
        f"The baselines enter as centered covariates in their declared order{own_first}, up to one column for "
        f"every {units}. A categorical baseline enters whole or not at all."
    )
    yield (
        "A missing baseline value is replaced by the mean, with an indicator where over "
        f"{MAX_MISSING_SHARE_WITHOUT_INDICATOR:.0%} are missing."
    )
    yield (
        f"Each arm has its own slopes (Lin 2013) if every arm has {units} for each column, and {_POPULATION_TERM}. "
        "Otherwise the slopes are common (ANCOVA)."
    )


def _iter_planned_inference(design: Design) -> Iterator[str]:
    yield format_sentence(_describe_variance("cluster" if design.clustered else None))
    if not design.clustered:
        yield (
            f"If an arm averages under {MIN_UNITS_PER_CELL_FOR_HC2} subjects in each of several blocks, intervals use "
            "CR2 with each subject as its own cluster."
        )
    if any(map(design.compares_rates, design.outcomes)):
        yield f"For a binary outcome {_AGRESTI_CAFFO}."
    if design.looks or design.interim_looks:
        yield _describe_adjustment(design, "sequential")
    elif len(design.arms) > 2:
        yield _describe_adjustment(design, "dunnett")
    yield (
        "If the sample size is changed, enrollment is closed by hand or many outcomes are given up after an unplanned "
        "view of the comparison, intervals and p-values are made valid at any number of interim analyses."
    )
    if len(design.arms) > 2 or (design.early_stop and design.looks):
        yield _describe_bias_adjustment(design)


def _iter_planned_further_analyses(design: Design, exploratory_subgroups: Sequence[str]) -> Iterator[str]:
    secondary_count = sum(outcome.name != design.take_up for outcome in design.other_outcomes)
    if secondary_count:
        yield "Secondary outcomes play no part in the choice."
    if design.factors:
        yield _FACTORIAL
    if len(design.treatments) > 1:
        yield _describe_pairs(design)
    if secondary_count > 1 or any(outcome.family for outcome in design.other_outcomes):
        yield _describe_holm(design)
    if any(outcome.model.is_proportion and outcome.name != design.take_up for outcome in design.outcomes):
        yield _RISK_RATIOS
    if design.take_up:
        yield _describe_take_up(design)
    yield (
        "If outcomes are missing, the missing indicator is regressed in the same model to test for differential "
        "attrition, and Lee bounds are given with a confidence interval."
    )
    heavy_tails = "" if all(outcome.is_bounded for outcome in design.outcomes) else ", or if its tails are heavy"
    yield f"A result is reported as in doubt if differential attrition could reverse it{heavy_tails}."
    influence = "" if design.primary_model.is_censorable else ", and without the most influential value"
    yield f"Sensitivity analyses give the primary effect unadjusted{influence}."
    if planned := [name for name in design.subgroups if name not in exploratory_subgroups]:
        yield _describe_planned_subgroups(planned)
    exploratory = list(exploratory_subgroups)
    if 1 < len(design.strata) <= MAX_CATEGORY_COUNT:
        exploratory.append("stratum")
    if exploratory:
        yield _describe_exploratory_subgroups(exploratory)
    if any(not covariate.categories for covariate in design.covariates if covariate.name in design.subgroups):
        yield "The subgroups of a numeric baseline are split at its terciles."


def list_fitted_methods(analysis: Analysis) -> list[str]:
    """Return the methods that gave these results, and no others."""
    design, result, estimated = analysis.design, analysis.recommendation, list_estimated_outcomes(analysis)
    if not estimated:
        return ["No effect could be estimated."]
    has_drops = bool(get_provenance(analysis).data.last_periods)
    sentences = [_ITT, *([_describe_cluster_weight(design)] if design.clustered else [])]
    sentences += _iter_composites(summary.outcome for summary in estimated)
    sentences += _iter_times_to_event(design, [summary.outcome for summary in estimated])
    sentences += combine_clauses(
        {item.outcome.label or item.outcome.name: _iter_fitted_clauses(design, item, has_drops) for item in estimated}
    )
    if result.model and result.model.adjustment:
        sentences.append(_describe_adjustment(design, result.model.adjustment))
    if result.bias_adjusted_effect is not None:
        sentences.append(_describe_bias_adjustment(design))
    return [*sentences, _describe_decision_rule(design, has_drops), *_iter_fitted_further_analyses(analysis, estimated)]


def _iter_fitted_clauses(design: Design, summary: OutcomeSummary, has_drops: bool) -> Iterator[str]:
    """Describe one outcome's regression, in clauses that other outcomes may share."""
    model = summary.result.model
    assert model
    if summary.outcome.cap:
        yield _CAP
    if model.blocks or model.covariates:
        yield "each effect is a treatment's coefficient, against the control, in a weighted least-squares regression"
    else:
        yield "each effect is the difference in means, treatment minus control"
    if model.blocks:
        yield _describe_blocks(design, list_block_factor_names(model.blocks))
    if has_drops and "period" in model.blocks:
        yield "weights are also divided by the number of arms that enrolled in the period"
    if model.strata_omitted_for == "sparsity":
        yield "the strata have no fixed effects, because most have outcomes in only one arm"
    elif model.strata_omitted_for:
        yield "the strata have no fixed effects, because they are small and their clusters differ in size"
    if model.uncompared_count:
        units = format_count(model.uncompared_count, design.randomization_unit)
        yield f"the blocks with only one arm, which allow no comparison, hold {units}"
    yield from _iter_fitted_covariate_clauses(design, summary.outcome, model)
    if any(comparison.interval for comparison in summary.result.comparisons.values()):
        yield _describe_variance(model.clustered_by)
        if model.has_small_blocks:
            yield "the blocks are small, so intervals use CR2 with each subject as its own cluster"
        if model.slopes == "separate":
            yield _POPULATION_TERM
        if model.agresti_caffo:
            yield _AGRESTI_CAFFO


def _iter_fitted_covariate_clauses(design: Design, outcome: Outcome, model: FittedModel) -> Iterator[str]:
    def join_labels(names: Iterable[str]) -> str:
        return join_words(list_covariate_labels(design, outcome, names))

    if model.covariates:
        slopes = "separate slopes for each arm (Lin 2013)" if model.slopes == "separate" else "common slopes (ANCOVA)"
        yield f"the regression adjusts for {join_labels(model.covariates)}, centered, with {slopes}"
    if model.imputed_covariates:
        yield f"missing values of {join_labels(model.imputed_covariates)} are replaced by the mean"
    if model.missing_indicators:
        yield f"a missing indicator is added for {join_labels(model.missing_indicators)}"
    if model.omitted_covariates:
        yield f"the sample did not support an adjustment for {join_labels(model.omitted_covariates)}"


def _iter_fitted_further_analyses(analysis: Analysis, outcomes: list[OutcomeSummary]) -> Iterator[str]:
    design, estimates = analysis.design, [estimate for estimate in analysis.estimates if estimate.effect is not None]
    estimands = {estimate.estimand for estimate in estimates}
    if "main_effect" in estimands:
        yield _FACTORIAL
    if "between_treatments" in estimands:
        yield _describe_pairs(design)
    if any(estimate.adjusted_p_value is not None for estimate in estimates):
        yield _describe_holm(design)
    if any(estimate.randomization_p_value is not None for estimate in estimates):
        procedure = "allocation" if analysis.source is None else "a complete randomization within the blocks"
        yield f"Randomization p-values repeat {procedure} {analysis.permutations:,} times, with the studentized effect."
    if any(summary.risk_ratios for summary in outcomes):
        yield _RISK_RATIOS
    if "cace" in estimands:
        yield _describe_take_up(design)
    if any(attrition.bounds for attrition in analysis.attrition):
        yield (
            "Missing outcomes are omitted (complete-case analysis). Differential attrition is tested by regressing the "
            "missing indicator in the same model, and Lee bounds give the effects that it could conceal."
        )
    if analysis.balance.p_value is not None:
        yield "Baseline balance has Hansen and Bowers' joint test."
    if analysis.sensitivity:
        yield "The sensitivity analyses play no part in the choice."
    tested = [subgroups for subgroups in analysis.subgroups if subgroups.p_value is not None]
    planned, exploratory = (
        list(dict.fromkeys(item.variable for item in tested if item.is_exploratory == flag)) for flag in (False, True)
    )
    covariates = get_provenance(analysis).data.units.covariates
    split = [name for name in (*planned, *exploratory) if name in covariates and has_terciles(covariates[name].numbers)]
    if planned:
        yield _describe_planned_subgroups(planned)
    if exploratory:
        yield _describe_exploratory_subgroups(exploratory)
    if split:
        yield f"The subgroups of {join_words(split)} are split at the terciles."


def _iter_times_to_event(design: Design, outcomes: Sequence[Outcome]) -> Iterator[str]:
    horizons = [f"day {format_number(item.horizon_days)} for {item.name}" for item in outcomes if item.horizon_days]
    if not horizons:
        return
    yield (
        "The effect on a time to event is the difference in restricted mean survival time, up to "
        f"{format_list(horizons, MAX_LISTED_NAMES)}. Its values in the regression are pseudo-values from each arm's "
        "Kaplan-Meier curve, by the infinitesimal jackknife. A subject who is lost to follow-up is censored, which "
        "assumes independent censoring, and no curve is extrapolated."
    )
    details = "a cluster-robust score test, with t quantiles" if design.clustered else "the log-rank test"
    blocks = "any periods and sites" if design.clustered else "any blocks"
    yield (
        f"A Cox model's hazard ratio (Efron's ties) and {details}, both stratified by {blocks}, use all follow-up and "
        "play no part in the choice."
    )


def _iter_composites(outcomes: Iterable[Outcome]) -> Iterator[str]:
    for outcome in outcomes:
        components = format_list(outcome.components, MAX_LISTED_NAMES)
        if outcome.components and outcome.aggregate == "index":
            yield (
                f"The index {outcome.name} is the mean of the observed z-scores of {components} against the control, "
                "each signed by its goal (Kling, Liebman and Katz 2007)."
            )
        elif outcome.components:
            yield f"The outcome {outcome.name} is the mean of the observed values of {components}."


def _describe_pairs(design: Design) -> str:
    adjustment = ", with Šidák's adjustment for the number of pairs" if len(design.treatments) > 2 else ""
    return f"The treatments are also compared with each other in the same regression{adjustment}."


def _describe_holm(design: Design) -> str:
    scope = (
        "within each family" if any(outcome.family for outcome in design.outcomes) else "across the secondary outcomes"
    )
    return f"P-values that are adjusted {scope} by Holm's method are given too, and labeled so."


def _describe_planned_subgroups(variables: Sequence[str]) -> str:
    adjustment = ", with Holm's adjustment across them" if len(variables) > 1 else ""
    return (
        f"Effects are estimated within the subgroups of {join_words(variables)}, with one test of the interaction for "
        f"each variable{adjustment}. Arms are recommended by subgroup only if that test passes and the choices differ."
    )


def _describe_blocks(design: Design, factors: list[str]) -> str:
    return (
        f"each block ({' × '.join(factors)}) has a fixed effect, and each {design.randomization_unit} is weighted by "
        "its block's size over its arm's count in the block"
    )


def _describe_cluster_weight(design: Design) -> str:
    if design.cluster_weight == "equal":
        return "The rows are the clusters' members, each weighted by the inverse of its cluster's size."
    return "The rows are the clusters' members, so a larger cluster counts for more."


def _describe_variance(clustered_by: str | None) -> str:
    variance = {None: "HC2", "cluster": "cluster-robust (CR2)", "stratum": "clustered by stratum (CR2)"}[clustered_by]
    return (
        f"standard errors are {variance}, and 95% confidence intervals use the t distribution with Bell-McCaffrey "
        "degrees of freedom"
    )


def _describe_adjustment(design: Design, adjustment: AdjustmentMethod) -> str:
    comparisons = f"the {len(design.treatments)} comparisons with the control"
    if adjustment == "dunnett":
        return f"Intervals and p-values are adjusted for {comparisons} (Dunnett)."
    also_comparisons = f" and for {comparisons}" if len(design.arms) > 2 else ""
    if adjustment == "always_valid":
        return f"Intervals and p-values are adjusted for any number of unplanned interim analyses{also_comparisons}."
    if design.interim_looks:
        return (
            f"Intervals and p-values are adjusted for the planned interim analyses{also_comparisons}: they are the "
            "repeated confidence intervals and p-values of Jennison and Turnbull, at the last boundary."
        )
    return (
        f"Intervals and p-values are adjusted for the interim analyses{also_comparisons}, by critical values that are "
        "calibrated on the design's own rule under the null hypothesis."
    )


def _describe_bias_adjustment(design: Design) -> str:
    if len(design.arms) > 2:
        return (
            "Where it differs, a note gives the best treatment's effect adjusted for its selection (the hybrid "
            "estimator of Andrews, Kitagawa and McCloskey)."
        )
    return "Where it differs, a note gives the median-unbiased estimate, which is adjusted for early stopping."


def _describe_decision_rule(design: Design, has_drops: bool) -> str:
    margins = format_margins(design)
    margin = f" by a margin of {margins}" if margins else ""
    if len(design.arms) == 2 and design.margins[0] < 0:
        return (
            "The treatment is recommended unless its estimated outcome is worse by the non-inferiority margin of "
            f"{format_exact(-design.margins[0])} or more. Non-inferiority is shown if the confidence interval excludes "
            "that loss."
        )
    if len(design.arms) == 2:
        return f"The treatment is recommended if its estimated outcome is better{margin}; otherwise the control is."
    if min(design.margins) < 0:
        margin += ", where a negative margin is the loss that non-inferiority allows"
    candidates = "Of the arms that were not dropped, the" if has_drops else "The"
    return f"{candidates} best estimate decides the recommendation. A treatment must beat the control{margin}."


def _describe_take_up(design: Design) -> str:
    return (
        f"The complier average causal effect is the Wald ratio, with allocation as the instrument for "
        f"{design.take_up}. Its Anderson-Rubin interval is unbounded if allocation barely changes take-up."
    )


def _describe_exploratory_subgroups(variables: Sequence[str]) -> str:
    return f"Effects by {join_words(variables)} are exploratory, with a test of heterogeneity."
