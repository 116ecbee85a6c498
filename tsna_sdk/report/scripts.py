"""Writes the data, the estimates, and the R and Stata scripts that reproduce them.

A script gets only numbers and ASCII column names, never users' text.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tsna_sdk.analysis.provenance import get_provenance
from tsna_sdk.model.analysis import Analysis
from tsna_sdk.report.dataset import BLOCK_COLUMNS, Dataset, Term, Variable
from tsna_sdk.report.rendering import render_template
from tsna_sdk.report.specifications import Specification, list_specifications
from tsna_sdk.stats.robust_variance import EXACT_FIT_TOLERANCE
from tsna_sdk.stats.tails import CAPPED_SHARE
from tsna_sdk.tables.output.writers import write_table

_ESTIMATE_FIELDS = (
    *("outcome", "estimand", "contrast", "subgroup", "effect", "standard_error", "degrees_of_freedom", "low", "high"),
    *("p_value", "adjusted_p_value", "plain_p_value", "randomization_p_value", "control_mean", "count"),
)


def write_scripts(analysis: Analysis, directory: Path, subject_variables: Sequence[Variable] = ()) -> None:
    """Write data.csv, codebook.csv, estimates.csv, analysis.R and analysis.do into `directory`."""
    design, provenance, all_specifications = analysis.design, get_provenance(analysis), list_specifications(analysis)
    specifications = [item for item in all_specifications if item.variable and item.against_control]
    terms = [term for item in specifications for term in (*item.terms, item.variable) if isinstance(term, Term)]
    dataset, data = Dataset(provenance, terms, subject_variables), provenance.data
    specifications = [
        item for item in specifications if item.kind != "attrition" or item.variable in dataset.resolved_outcomes
    ]
    variables = dataset.variables
    codebook_rows = [(variable.name, variable.meaning) for variable in variables]
    write_table(directory / "data.csv", [variable.name for variable in variables], dataset.iter_rows(), overwrite=False)
    write_table(directory / "codebook.csv", ["variable", "meaning"], codebook_rows, overwrite=False)
    write_table(directory / "estimates.csv", _ESTIMATE_FIELDS, _iter_estimate_rows(all_specifications), overwrite=False)
    # An index leaves out a component that does not vary in the control.
    composites = {
        outcome: [
            component
            for component in map(design.outcome_named, outcome.components)
            if outcome.aggregate == "mean" or data.standardize_component(component) is not None
        ]
        for outcome in design.outcomes
    }
    for name in ("analysis.R", "analysis.do"):
        script = render_template(
            f"package/{name}",
            specifications=specifications,
            dataset=dataset,
            composites={outcome: components for outcome, components in composites.items() if components},
            time_summaries=[summary for summary in analysis.outcomes if summary.survival],
            arm_numbers={arm: number for number, arm in enumerate(design.treatments, 1)},
            has_caps=any(outcome.cap for outcome in design.outcomes),
            block_columns=BLOCK_COLUMNS,
            stratum_columns=["site_number", "stratum_number"] if len(data.site_names) > 1 else ["stratum_number"],
            arm_count=len(design.arms),
            is_clustered=design.clustered,
            weighs_clusters_equally=design.clustered and design.cluster_weight == "equal",
            last_periods=sorted(data.last_periods.values()),
            capped_share=CAPPED_SHARE,
            exact_fit_tolerance=EXACT_FIT_TOLERANCE,
        )
        (directory / name).write_text(script, encoding="ascii")


def _iter_estimate_rows(specifications: Sequence[Specification]) -> Iterator[list[Any]]:
    """Yield the values of `_ESTIMATE_FIELDS` for each contrast."""
    for specification in specifications:
        for contrast in specification.all_contrasts:
            low, high = contrast.record["interval"] or (None, None)
            record = contrast.record | {"low": low, "high": high}
            yield [record.get(field) for field in _ESTIMATE_FIELDS]
