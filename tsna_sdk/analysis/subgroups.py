"""The effects within subgroups, the tests of their differences, and any recommendation by subgroup."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
lazy from scipy.special import ndtr

from tsna_sdk.analysis.balance import MAX_CATEGORY_COUNT, MIN_CATEGORY_SIZE
from tsna_sdk.analysis.columns import Columns, CovariateValues, StudyData
from tsna_sdk.analysis.estimates import EstimateBuilder
from tsna_sdk.analysis.inference import Inference, build_objective, compute_advantages
from tsna_sdk.analysis.provenance import FittedRegression, Levels
from tsna_sdk.analysis.regression import Regression
from tsna_sdk.model.analysis import SubgroupAnalysis, SubgroupLevel
from tsna_sdk.model.formatting import format_exact, format_labeled_p_value, join_words
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.recommendation import MIN_CLEAR_CONFIDENCE, Comparison
from tsna_sdk.stats.arrays import Array, divide_or_zero, get_float, index_combinations
from tsna_sdk.stats.interaction import compute_interaction_p_value
from tsna_sdk.stats.interim import find_leader
from tsna_sdk.stats.intervals import TStatistic
from tsna_sdk.stats.multiplicity import ALPHA, adjust_by_holm

MAX_LEVEL_COUNT = 100
_TERCILES = (1 / 3, 2 / 3)


def list_subgroup_levels(data: StudyData) -> dict[str, Levels]:
    """Return the levels of each declared variable, and then those of the strata and the sites if they are few."""
    design, units = data.design, data.units
    declared = {covariate.name: tuple(covariate.categories) for covariate in design.covariates}
    variables = {
        name: _split_covariate(units.covariates[name], data.is_included, declared[name]) for name in design.subgroups
    }
    for name, codes, names in (("stratum", units.stratum, design.strata), ("site", units.site, data.site_names)):
        if 1 < len(names) <= MAX_CATEGORY_COUNT:
            variables.setdefault(name, Levels(codes, tuple(names)))
    return variables


def _split_covariate(values: CovariateValues, is_included: Array, declared_order: tuple[str, ...]) -> Levels:
    """Return a level for each tercile of the numbers, and for each category."""
    codes, names = np.full(is_included.size, -1), list[str]()
    if (is_number := is_included & ~np.isnan(values.numbers)).any():
        cuts, names = _choose_cuts(values.numbers[is_number])
        codes[is_number] = np.searchsorted(cuts, values.numbers[is_number])
        names = ["no (0)", "yes (1)"] if values.is_binary and len(names) == 2 else names
    ranks = {name: rank for rank, name in enumerate(declared_order)}
    categories = sorted(values.levels, key=lambda name: (ranks.get(name, len(ranks)), match_key(name)))
    new_codes = {name: code for code, name in enumerate(categories, len(names))}
    is_category = is_included & (values.codes >= 0)
    codes[is_category] = np.array([new_codes[name] for name in values.levels], dtype=int)[values.codes[is_category]]
    return Levels(codes, (*names, *categories))


def has_terciles(numbers: Array) -> bool:
    """Return whether `numbers` has too many distinct values, apart from NaN, for each to be a level."""
    return np.unique(numbers[~np.isnan(numbers)]).size > len(_TERCILES) + 1


def _choose_cuts(numbers: Array) -> tuple[Array, list[str]]:
    """Return the upper limit of each level but the last, and the levels' names. Ties go to the lower level."""
    distinct = np.unique(numbers)
    if not has_terciles(distinct):
        return distinct[:-1], [format_exact(value) for value in distinct.tolist()]
    # These observed values divide the rows as R's interpolated quantiles do. A cut at the maximum would divide nothing.
    cuts = np.unique(np.minimum(np.quantile(numbers, _TERCILES, method="lower"), distinct[-2]))
    digits = next(count for count in range(6, 18) if len({f"{cut:.{count}g}" for cut in cuts}) == cuts.size)
    texts = [f"{cut:.{digits}g}" if cut % 1 else format_exact(cut) for cut in cuts.tolist()]
    middle = [f"over {low}, up to {high}" for low, high in pairwise(texts)]
    return cuts, [f"up to {texts[0]}", *middle, f"over {texts[-1]}"]


@dataclass(frozen=True)
class _Interaction:
    """One variable's levels, with the fit of each, and the test of their differences."""

    variable: str
    levels: list[SubgroupLevel]
    fits: list[FittedRegression]
    p_value: float | None
    inferences: dict[str, Inference]
    """By name, for the levels that have an interval."""


def analyze_subgroups(
    data: StudyData, outcome: Outcome, overall: Regression, variables: dict[str, Levels], overall_choice: str | None
) -> tuple[list[SubgroupAnalysis], list[FittedRegression]]:
    """Analyze `outcome` by each declared variable and, if it is the primary one, by stratum and site.

    `overall_choice` is the recommended arm if that is final and in no doubt. Without one, no subgroup gets its own.
    """
    design = data.design
    is_primary = outcome.name == design.primary.name
    interactions = [
        interaction
        for name, levels in variables.items()
        if (is_primary or name in design.subgroups) and len(levels.names) <= MAX_LEVEL_COUNT
        if (interaction := _fit_levels(data, outcome, overall, name, levels)).p_value is not None
        or name in design.subgroups
    ]
    p_values = np.array([interaction.p_value for interaction in interactions], dtype=float)
    is_declared = np.array([item.variable in design.subgroups for item in interactions], dtype=bool)
    is_planned = is_declared & np.array(
        [item.variable not in data.exploratory_subgroups for item in interactions], bool
    )
    # A variable that was added after a view must not change the conclusions about the planned ones.
    among_planned, among_declared = (
        adjust_by_holm(np.where(mask, p_values, np.nan)) for mask in (is_planned, is_declared)
    )
    adjusted = np.where(is_planned, among_planned, among_declared)
    analyses = [
        _build_subgroup_analysis(
            outcome, item, get_float(adjusted, index), not is_planned[index], overall_choice if is_primary else None
        )
        for index, item in enumerate(interactions)
    ]
    return analyses, [fit for interaction in interactions for fit in interaction.fits]


def _fit_levels(data: StudyData, outcome: Outcome, overall: Regression, variable: str, levels: Levels) -> _Interaction:
    design, columns = data.design, data.build_columns(outcome)
    recorded = Columns.from_observations(data.units, data.read_observations(outcome))
    summaries, fits, inferences = [], [], {}
    for code, name in enumerate(levels.names):
        is_in_level = levels.codes == code
        if (count := round(columns.count @ is_in_level)) < MIN_CATEGORY_SIZE:
            continue
        regression = Regression(design, columns.mask_rows(is_in_level))
        inference = Inference(regression, outcome, monitoring=None)
        # An effect that has no interval rests on so few values that it could reveal one.
        comparisons = {
            arm: item if item.interval else Comparison(effect=None) for arm, item in inference.comparisons.items()
        }
        arm = control_mean = None
        if any(comparison.interval for comparison in comparisons.values()):
            advantages = compute_advantages(data, outcome, regression.fit)
            advantages[:-1][np.isnan(inference.statistic.error)] = np.nan
            arm = design.arms[find_leader(advantages, regression.fit.rounding_error)[0]]
            control_mean = get_float(recorded.mask_rows(is_in_level).compute_means(design), -1)
            inferences[name] = inference
        builder = EstimateBuilder(outcome, regression, control_mean, subgroup=(variable, name))
        estimates, model = builder.list_against_control(comparisons), inference.describe_model()
        summaries.append(SubgroupLevel(name=name, count=count, arm=arm))
        fits.append(
            FittedRegression(outcome, regression, estimates, model, subgroup_variable=variable, subgroup_level=name)
        )
    p_value = None
    if len(inferences) > 1:
        statistics = TStatistic(*np.stack([inference.statistic for inference in inferences.values()], axis=1)[..., 0])
        correlation = _compute_correlation(data, overall, list(inferences.values()))
        p_value = compute_interaction_p_value(statistics, correlation)
    # The effects in a single level would only repeat the overall ones.
    return _Interaction(variable, summaries, fits if len(fits) > 1 else [], p_value, inferences)


def _compute_correlation(data: StudyData, overall: Regression, inferences: list[Inference]) -> Array:
    """Return the correlation of the effects by level and treatment. Levels can share clusters."""
    units, treatment_count = data.units, len(data.design.treatments)
    if (cluster := overall.blocking.get_clusters(units)) is None:
        blocks = np.nan_to_num([inference.contrasts.covariance[:, :, 0] for inference in inferences])
        covariance = np.einsum("lij,lm->limj", blocks, np.eye(len(blocks))).reshape(-1, len(blocks) * treatment_count)
    else:
        cluster = index_combinations(cluster)
        scores = np.zeros((cluster.max() + 1, len(inferences), treatment_count))
        for index, inference in enumerate(inferences):
            regression = inference.regression
            np.add.at(scores[:, index], cluster[regression.rows], regression.fit.compute_scores()[:, :, 0])
        scores = scores.reshape(len(scores), -1)
        covariance = scores.T @ scores
    inverse_errors = divide_or_zero(1, np.sqrt(np.maximum(np.diag(covariance), 0)))
    correlation: Array = covariance * np.outer(inverse_errors, inverse_errors)
    np.fill_diagonal(correlation, 1)
    return correlation


def _choose_arm(inference: Inference, best_arm: str, overall_choice: str) -> str:
    """Return a level's `best_arm` if it clearly beats `overall_choice` there, and otherwise that choice."""
    if best_arm == overall_choice:
        return overall_choice
    design, outcome = inference.design, inference.outcome
    best, overall = map(design.arms.index, (best_arm, overall_choice))
    _, statistic = inference.unit_model.compare_arms(
        inference.regression.fit, np.full((1, 1), best), np.full((1, 1), overall)
    )
    thresholds = build_objective(design, outcome).thresholds
    z = outcome.direction * statistic.compute_z(thresholds[best] - thresholds[overall])
    return best_arm if ndtr(z[0, 0]) >= MIN_CLEAR_CONFIDENCE else overall_choice


def _build_subgroup_analysis(
    outcome: Outcome,
    interaction: _Interaction,
    adjusted_p_value: float | None,
    is_exploratory: bool,
    overall_choice: str | None,
) -> SubgroupAnalysis:
    """Recommend by subgroup only if the variable was planned, its test passes, and the levels' clear choices differ."""
    variable, p_value = interaction.variable, interaction.p_value
    favored_arms = {level.arm for level in interaction.levels if level.arm}
    tested = p_value if adjusted_p_value is None else adjusted_p_value
    evidence = format_labeled_p_value(tested, "interaction p" if tested == p_value else "Holm-adjusted interaction p")
    recommendation = None
    if tested is None:
        sentence = f"The subgroups of {variable} are too few or too small to compare on {outcome.name}."
    elif tested >= ALPHA:
        sentence = f"There is no clear evidence that the effect on {outcome.name} differs by {variable} ({evidence})."
    else:
        sentence = f"The effect on {outcome.name} differs by {variable} ({evidence})"
        if len(favored_arms) == 1:
            sentence += f", but every subgroup favors {favored_arms.pop()}."
        elif is_exploratory or not overall_choice:
            sentence += "."
        else:
            choices = {
                level.name: _choose_arm(interaction.inferences[level.name], level.arm, overall_choice)
                if level.arm
                else overall_choice
                for level in interaction.levels
            }
            if len(set(choices.values())) > 1:
                recommendation = choices
                sentence += f". Choose {join_words(f'{arm} for {name}' for name, arm in choices.items())}."
            else:
                sentence += ", but not clearly enough for different choices."
    return SubgroupAnalysis(
        outcome=outcome.name,
        variable=variable,
        levels=tuple(interaction.levels),
        p_value=p_value,
        adjusted_p_value=adjusted_p_value,
        is_exploratory=is_exploratory,
        recommendation=recommendation,
        sentence=f"Exploratory: {sentence[0].lower()}{sentence[1:]}" if is_exploratory else sentence,
    )
