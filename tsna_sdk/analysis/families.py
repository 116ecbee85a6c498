"""Holm's adjustment of p-values within each family of outcomes."""

from collections import defaultdict

import numpy as np

from tsna_sdk.analysis.provenance import FittedRegression
from tsna_sdk.model.design import Design
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.recommendation import Comparison
from tsna_sdk.stats.arrays import get_float
from tsna_sdk.stats.multiplicity import adjust_by_holm


def list_families(design: Design) -> list[list[Outcome]]:
    """List the families of several outcomes. The primary outcome and take-up are in one only if they name it."""
    families = defaultdict(list)
    for outcome in design.outcomes:
        if outcome.family or outcome.name not in (design.primary.name, design.take_up):
            families[outcome.family and match_key(outcome.family)].append(outcome)
    return [family for family in families.values() if len(family) > 1]


def adjust_comparisons(family: list[dict[str, Comparison]]) -> list[dict[str, Comparison]]:
    """Return each outcome's comparisons by treatment, with Holm's adjusted p-values over all of them."""
    fields = [[(item.p_value, item.plain_p_value) for item in comparisons.values()] for comparisons in family]
    p_values, unadjusted = np.moveaxis(np.array(fields, dtype=float), -1, 0)
    # A p-value already covers its outcome's treatments, so its share for one comparison is what Holm's steps take.
    shares = np.maximum(unadjusted, p_values / p_values.shape[1])
    adjusted = np.maximum(adjust_by_holm(shares.ravel()).reshape(shares.shape), p_values)
    return [
        {
            treatment: comparison.model_copy(update={"adjusted_p_value": get_float(row, index)})
            for index, (treatment, comparison) in enumerate(comparisons.items())
        }
        for comparisons, row in zip(family, adjusted, strict=True)
    ]


def adjust_other_contrasts(design: Design, fits: list[FittedRegression]) -> None:
    """Adjust each estimate in `fits` for its family's outcomes, in place, except those of `adjust_comparisons`."""
    for family in list_families(design):
        names = {outcome.name for outcome in family}
        positions_by_contrast = defaultdict(list)
        for fit in (fit for fit in fits if fit.outcome.name in names):
            for index, estimate in enumerate(fit.estimates):
                if estimate.estimand != "itt":
                    positions_by_contrast[estimate.estimand, estimate.contrast].append((fit.estimates, index))
        for positions in positions_by_contrast.values():
            adjusted = adjust_by_holm(np.array([estimates[index].p_value for estimates, index in positions], float))
            for rank, (estimates, index) in enumerate(positions):
                estimates[index] = estimates[index].model_copy(update={"adjusted_p_value": get_float(adjusted, rank)})
