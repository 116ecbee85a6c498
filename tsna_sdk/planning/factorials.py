"""The contrasts of a factorial design for which a plan gives the power."""

from collections.abc import Sequence

import numpy as np

from tsna_sdk.analysis.estimates import iter_factorial_contrasts
from tsna_sdk.model.design import Design
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.formatting import format_list, join_words, quote_text
from tsna_sdk.model.ids import match_key
from tsna_sdk.planning.scenario import FactorialContrast, Models


def list_factorial_contrasts(design: Design, models: Models) -> list[FactorialContrast]:
    """Return each factor's main effect and each pair's interaction, at the levels that are estimated least well."""
    contrasts_by_factors: dict[tuple[str, ...], list[FactorialContrast]] = {}
    for *_, weights in iter_factorial_contrasts(design):
        contrast = _build_contrast(design, weights)
        contrasts_by_factors.setdefault(contrast.factors, []).append(contrast)
    return [
        max(contrasts, key=lambda contrast: _compute_variance(contrast, design, models))
        for factors, contrasts in contrasts_by_factors.items()
        if len(factors) <= 2
    ]


def choose_factorial_contrast(design: Design, models: Models, name: str) -> FactorialContrast | None:
    """Return the contrast that `name` selects, or None for `cell`, which compares the best cell with the control."""
    if not design.factors:
        raise InvalidInput(f"contrast requires a design with factors, got contrast={quote_text(name)}. Leave it out.")
    key = match_key(str(name))
    contrasts = list_factorial_contrasts(design, models)
    candidates = [contrast for contrast in contrasts if [match_key(factor) for factor in contrast.factors] == [key]]
    if not candidates and key == "cell":
        return None
    factor_count = {"main": 1, "interaction": 2}.get(key)
    if not (candidates := candidates or [contrast for contrast in contrasts if len(contrast.factors) == factor_count]):
        raise InvalidInput(
            f"contrast must be main, interaction, cell or a factor ({format_list(design.factors)}), "
            f"got {quote_text(name)}."
        )
    if any(design.margins):
        raise InvalidInput(f"A margin applies to cells, and not to contrast={quote_text(name)}. Plan for cell.")
    return max(candidates, key=lambda contrast: _compute_variance(contrast, design, models))


def has_equal_power(design: Design, contrasts: Sequence[tuple[FactorialContrast, Models]]) -> bool:
    """Return whether `contrasts`, each under its own models, have the same absolute weights and the same variance."""
    keys = {(*np.abs(contrast.weights), _compute_variance(contrast, design, models)) for contrast, models in contrasts}
    return len(keys) == 1


def _compute_variance(contrast: FactorialContrast, design: Design, models: Models) -> float:
    """Return the contrast's variance for one subject at the first shares, rounded so that equal ones tie."""
    weights = np.append(contrast.weights, -contrast.weights.sum())
    variances = np.array([model.variance() for model in models]) / design.first_shares
    return float(f"{weights**2 @ variances:.9g}")


def _build_contrast(design: Design, weights: dict[str, float]) -> FactorialContrast:
    """Return the contrast with the analysis's `weights` by arm."""
    factors, cells = design.factors or {}, design.arm_levels
    # A level belongs to the term if changing to it, in the control's cell, reverses the weight.
    changes = [
        cell.items() - cells[design.control].items()
        for arm, cell in cells.items()
        if weights.get(arm) == -weights[design.control]
    ]
    levels = {name: level for name in factors for level in factors[name] if {(name, level)} in changes}
    labels = [name if len(factors[name]) == 2 else f"{name} ({level})" for name, level in levels.items()]
    return FactorialContrast(
        f"the {'main effect' if len(levels) == 1 else 'interaction'} of {join_words(labels)}",
        tuple(levels),
        weights=np.array([weights.get(arm, 0.0) for arm in design.treatments]),
        pattern=np.array([float(levels.items() <= cells[arm].items()) for arm in design.treatments]),
    )
