"""The notes that let a table of effects stand alone in a manuscript."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from tsna_sdk.model.design import Design
from tsna_sdk.model.formatting import format_count, format_exact, format_list, join_words
from tsna_sdk.model.outcome import Outcome

if TYPE_CHECKING:
    from tsna_sdk.model.analysis import Analysis, OutcomeSummary

MAX_LISTED_NAMES = 12
_BLOCK_FACTOR_NAMES = {"probability": "allocation probability"}
_VARIANCE_NAMES = {
    None: "heteroskedasticity-robust (HC2)",
    "cluster": "cluster-robust (CR2)",
    "stratum": "clustered by stratum (CR2)",
}


def get_label(design: Design, name: str) -> str:
    """Return the label of the baseline `name`, with its unit. Any other name is returned as it is."""
    return next((covariate.display_name for covariate in design.covariates if covariate.name == name), name)


def format_baseline_label(design: Design, baseline: str, category: str | None) -> str:
    """Return the label of a baseline's row in a table, followed by its `category` if it has one."""
    label = get_label(design, baseline)
    return f"{label}: {category}" if category else label


def list_block_factor_names(factors: Iterable[str]) -> list[str]:
    return [_BLOCK_FACTOR_NAMES.get(factor, factor) for factor in factors]


def format_sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."


def combine_clauses(clauses_by_name: dict[str, Iterable[str]]) -> Iterator[str]:
    """Yield each distinct clause as a sentence, which names the outcomes that it holds for unless that is all."""
    names_by_clause = defaultdict[str, list[str]](list)
    for name, clauses in clauses_by_name.items():
        for clause in clauses:
            names_by_clause[clause].append(name)
    for clause, names in names_by_clause.items():
        scope = "" if len(names) == len(clauses_by_name) else f"for {format_list(names, MAX_LISTED_NAMES)}, "
        yield format_sentence(scope + clause)


def list_estimated_outcomes(analysis: Analysis) -> list[OutcomeSummary]:
    """List the outcomes that have an effect, without take-up, which has its own table."""
    take_up = analysis.design.take_up
    return [item for item in analysis.outcomes if item.result.effect is not None and item.outcome.name != take_up]


def describe_models(analysis: Analysis) -> list[str]:
    """State each outcome's fixed effects, covariates and standard errors, and any doubt about its interval."""
    outcomes = list_estimated_outcomes(analysis)
    clauses = {item.outcome.label or item.outcome.name: _iter_clauses(analysis.design, item) for item in outcomes}
    return list(combine_clauses(dict(clauses)))


def _iter_clauses(design: Design, summary: OutcomeSummary) -> Iterator[str]:
    outcome, result, model = summary.outcome, summary.result, summary.result.model
    assert model
    if model.blocks:
        factors = " x ".join(list_block_factor_names(model.blocks))
        yield f"estimates have fixed effects for {factors}, with inverse-probability weights"
    if model.covariates:
        yield f"estimates are adjusted for {join_words(list_covariate_labels(design, outcome, model.covariates))}"
    if outcome.cap:
        yield "values are winsorized at the 1st and 99th percentiles"
    if outcome.model.is_proportion:
        yield "effects are risk differences"
    if outcome.horizon_days:
        yield (
            f"means and effects are days of restricted mean survival time to day {format_exact(outcome.horizon_days)}, "
            "from Kaplan-Meier pseudo-values"
        )
    if result.interval:
        yield f"standard errors (SE) are {_VARIANCE_NAMES[model.clustered_by]}"
    if result.doubts:
        yield f"the confidence interval is unreliable, because of {join_words(result.doubts).replace('_', ' ')}"


def list_covariate_labels(design: Design, outcome: Outcome, names: Iterable[str]) -> list[str]:
    """Return the covariates' labels. With several outcomes, each one's own baseline is described alike."""
    own_baseline = outcome.baseline if len(design.outcomes) > 1 else None
    return ["the outcome's own baseline" if name == own_baseline else get_label(design, name) for name in names]


def describe_adjustment(analysis: Analysis) -> list[str]:
    """State what the intervals and p-values against the control are adjusted for, if anything."""
    model, treatment_count = analysis.recommendation.model, len(analysis.design.treatments)
    if not (model and model.adjustment):
        return []
    causes = {"sequential": ["the interim analyses"], "always_valid": ["repeated views"]}.get(model.adjustment, [])
    if treatment_count > 1:
        causes.append(f"the {treatment_count} comparisons with the control")
    return [f"Intervals and p-values are adjusted for {join_words(causes)}."]


def describe_sample(analysis: Analysis) -> list[str]:
    """State the clusters behind the primary outcome, and that an interim result may change."""
    primary, notes = analysis.outcomes[0], []
    if cluster_count := sum(primary.result.cluster_counts.values()):
        icc = "" if primary.icc is None else f", with an intraclass correlation of {primary.icc:.2f}"
        notes.append(f"N counts members. The primary outcome has {format_count(cluster_count, 'cluster')}{icc}.")
    return notes if analysis.is_final else [*notes, "These results are interim, and may change."]
