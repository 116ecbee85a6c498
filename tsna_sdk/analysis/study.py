"""Assembles the `Analysis` of a trial or a table."""

from collections.abc import Iterator

from tsna_sdk.analysis.balance import compute_balance
from tsna_sdk.analysis.columns import StudyData
from tsna_sdk.analysis.estimates import EstimateBuilder
from tsna_sdk.analysis.families import adjust_other_contrasts
from tsna_sdk.analysis.outcomes import Analyzer
from tsna_sdk.analysis.provenance import FittedRegression, Levels, Provenance, get_provenance
from tsna_sdk.analysis.randomization import add_randomization_p_values
from tsna_sdk.analysis.ratios import estimate_risk_ratios
from tsna_sdk.analysis.sensitivity import exclude_most_influential, list_sensitivity_analyses
from tsna_sdk.analysis.subgroups import MAX_LEVEL_COUNT, analyze_subgroups, list_subgroup_levels
from tsna_sdk.analysis.summaries import compute_icc, count_uncompared_units, summarize_by_arm
from tsna_sdk.analysis.survival import summarize_survival
from tsna_sdk.model.analysis import Analysis, OutcomeSummary
from tsna_sdk.model.formatting import format_count, format_list
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.recommendation import Recommendation
from tsna_sdk.stats.permutations import Randomizer


def build_analysis(
    analyzer: Analyzer, recommendation: Recommendation, permutations: int, randomizer: Randomizer | None
) -> Analysis:
    """Analyze every outcome. `recommendation` is the primary result. A stop or a drop leaves no `randomizer`."""
    data, design = analyzer.data, analyzer.design
    results = analyzer.list_results(design.outcomes, recommendation)
    fits = [fit for outcome in design.outcomes for fit in _iter_fits(analyzer, outcome, results[outcome.name])]
    adjust_other_contrasts(design, fits)
    subgroup_levels, subgroups = list_subgroup_levels(data), []
    final_choice = recommendation.arm if analyzer.monitoring.is_final and not recommendation.doubts else None
    for outcome in design.outcomes:
        if outcome.name != design.take_up:
            overall = analyzer.analyze_outcome(outcome).regression
            analyses, subgroup_fits = analyze_subgroups(data, outcome, overall, subgroup_levels, final_choice)
            subgroups += analyses
            fits += subgroup_fits
    notes = [*data.list_notes(), *_iter_index_notes(data), *_iter_subgroup_notes(data, subgroup_levels)]
    if randomizer and permutations:
        fits = add_randomization_p_values(fits, data.units, randomizer, permutations)
    elif permutations:
        notes.append(
            "There are no randomization p-values, since an interim analysis stopped the trial or dropped an arm."
        )
    balance, balance_regressions = compute_balance(data)
    attrition = {outcome.name: analyzer.analyze_outcome(outcome).attrition for outcome in design.outcomes}
    analysis = Analysis(
        design=design,
        arms=design.arms,
        source=data.source,
        is_final=analyzer.monitoring.is_final,
        is_randomization_verified=data.is_randomization_verified,
        recommendation=recommendation,
        estimates=tuple(estimate for fit in fits for estimate in fit.estimates),
        outcomes=tuple(_summarize_outcome(analyzer, outcome, results[outcome.name]) for outcome in design.outcomes),
        balance=balance,
        attrition=tuple(model.summarize() for model in attrition.values()),
        subgroups=tuple(subgroups),
        permutations=permutations if randomizer else 0,
        notes=tuple(notes),
    )
    attrition_regressions = {name: model.regression for name, model in attrition.items() if model.missing.any()}
    analysis._provenance = Provenance(data, fits, subgroup_levels, balance_regressions, attrition_regressions)
    return analysis


def add_sensitivity(analysis: Analysis) -> Analysis:
    """Return `analysis` with the primary effect under other analyses, which cost five more fits."""
    data, result = get_provenance(analysis).data, analysis.recommendation
    if not (result.arm and result.treatment):
        return analysis
    leave_one_out = exclude_most_influential(data, result.arm, result.treatment)
    sensitivity = tuple(list_sensitivity_analyses(data, result, leave_one_out))
    return analysis.model_copy(update={"sensitivity": sensitivity, "leave_one_out": leave_one_out})


def _iter_fits(analyzer: Analyzer, outcome: Outcome, result: Recommendation) -> Iterator[FittedRegression]:
    """Yield the regression of `outcome` on the whole sample, and then any for the effect of take-up on it."""
    design, monitoring, inference = analyzer.design, analyzer.monitoring, analyzer.analyze_outcome(outcome).inference
    control_mean = result.means[design.control]
    builder = EstimateBuilder(outcome, inference.regression, control_mean)
    estimates = [
        *builder.list_against_control(result.comparisons),
        *builder.list_factorial_effects(inference, monitoring),
        *builder.list_between_treatments(inference, monitoring),
    ]
    yield FittedRegression(outcome, inference.regression, estimates, result.model)
    if design.take_up and design.take_up != outcome.name:
        take_up, regression = analyzer.analyze_take_up(outcome)
        estimates = EstimateBuilder(outcome, regression, control_mean).list_against_control(take_up.effects, "cace")
        yield FittedRegression(outcome, regression, estimates, take_up=design.outcome_named(design.take_up))


def _summarize_outcome(analyzer: Analyzer, outcome: Outcome, result: Recommendation) -> OutcomeSummary:
    data, fitted = analyzer.data, analyzer.analyze_outcome(outcome)
    observations = data.read_observations(outcome)
    return OutcomeSummary(
        outcome=outcome,
        result=result,
        arms=summarize_by_arm(data.design, data.units.arm[observations.row], observations.value),
        risk_ratios=estimate_risk_ratios(fitted.inference) if outcome.model.is_proportion else {},
        uncompared_counts=count_uncompared_units(fitted.regression),
        icc=compute_icc(data, outcome),
        survival=summarize_survival(data, outcome, fitted.regression) if outcome.model.is_censorable else None,
    )


def _iter_index_notes(data: StudyData) -> Iterator[str]:
    design = data.design
    for index in (outcome for outcome in design.outcomes if outcome.aggregate == "index"):
        omitted = [name for name in index.components if data.standardize_component(design.outcome_named(name)) is None]
        if omitted:
            yield f"The index {index.name} omits {format_list(omitted)}, for lack of variation in the control."


def _iter_subgroup_notes(data: StudyData, subgroup_levels: dict[str, Levels]) -> Iterator[str]:
    for name in data.design.subgroups:
        codes, names = subgroup_levels[name]
        if len(names) > MAX_LEVEL_COUNT:
            yield f"There are no subgroups by {name}, which has {len(names):,} levels. The limit is {MAX_LEVEL_COUNT}."
        elif missing_count := int((data.is_included & (codes < 0)).sum()):
            yield f"The subgroups by {name} omit {format_count(missing_count, data.row_noun)} with no value of it."
