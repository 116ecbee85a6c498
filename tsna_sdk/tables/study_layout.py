"""Derives the arms, strata and clusters of a trial from its table's columns, and checks that they fit together."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tsna_sdk.model.design import Design
from tsna_sdk.model.design_fields import MAX_TREATMENTS
from tsna_sdk.model.errors import InvalidInput, TableError
from tsna_sdk.model.factors import list_cells, validate_factors
from tsna_sdk.model.formatting import format_list, join_words, quote_text
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.remedies import suggest_options
from tsna_sdk.stats.arrays import Array
from tsna_sdk.tables.parsing.arms import find_control, match_control
from tsna_sdk.tables.parsing.columns import Groups
from tsna_sdk.tables.parsing.identifiers import SEPARATOR
from tsna_sdk.tables.parsing.numbers import normalize_code
lazy from tsna_sdk.analysis.columns import Units
lazy from tsna_sdk.analysis.table_data import infer_probability_groups

# An arm with fewer rows than this, and under this share of the largest arm's, is probably a mistyped value.
_MIN_ARM_SIZE, _MIN_ARM_SHARE = 5, 0.1


def combine_groups(columns: list[Groups]) -> Groups | None:
    """Return a group for each combination of the columns' values that occurs. A blank is a value of its own."""
    if not columns:
        return None
    combinations, codes = np.unique(np.column_stack([column.codes for column in columns]), axis=0, return_inverse=True)
    names_by_column = [[*column.names.values(), "(blank)"] for column in columns]
    names = (
        SEPARATOR.join(column_names[code] for column_names, code in zip(names_by_column, combination, strict=True))
        for combination in combinations.tolist()
    )
    return Groups(codes, {str(index): name for index, name in enumerate(names)})


def index_arms(groups: Groups, control: object, notes: list[str]) -> tuple[Array, dict[str, Any]]:
    """Return each row's arm index, with the control last, and the design's fields that name the arms.

    Unlabeled numeric codes would be unreadable beside the estimates, so they get names, which are added to `notes`.
    """
    if not 2 <= len(groups.names) <= MAX_TREATMENTS + 1:
        raise TableError(
            f"arm must have from 2 to {MAX_TREATMENTS + 1} values, got {len(groups.names):,}: "
            f"{format_list(map(quote_text, groups.names.values()))}. Check that it is the right column."
        )
    control_key = find_control(groups.names, control)
    keys = [*(key for key in groups.names if key != control_key), control_key]
    names = [groups.names[key] for key in keys]
    if all(isinstance(normalize_code(name), float) for name in names):
        codes = names
        names = [*("treatment" if len(codes) == 2 else f"treatment {code}" for code in codes[:-1]), "control"]
        pairs = (f"{code} as {name}" for code, name in zip(codes, names, strict=True))
        notes.append(f"Read the arm codes {join_words(pairs)}.")
    indexes = np.array([keys.index(key) for key in groups.names])
    return indexes[groups.codes], {"treatment": names[:-1], "control": names[-1]}


def index_cells(names: list[str], columns: list[Groups], control: object) -> tuple[Array, dict[str, Any]]:
    """Return each row's arm index in a factorial design, and its `factors`, with each control level first."""
    controls = {match_key(str(name)): level for name, level in control.items()} if isinstance(control, Mapping) else {}
    if unknown := controls.keys() - map(match_key, names):
        raise InvalidInput(f"control must name factors, got {format_list(sorted(unknown))}. Use: {format_list(names)}.")
    factors, row_ranks = {}, []
    for name, groups in zip(names, columns, strict=True):
        control_level = controls.get(match_key(name)) if isinstance(control, Mapping) else control
        matches = match_control(groups.names, control_level)
        if not matches and not isinstance(control, Mapping):
            matches = match_control(groups.names, None)
        if len(matches) != 1:
            raise TableError(
                f"Which level of {quote_text(name)} is the control's? Name it, as in ",
                suggest_options(control={name: next(iter(groups.names.values()))}),
                f": {format_list(map(quote_text, groups.names.values()))}.",
            )
        keys = [matches[0], *(key for key in groups.names if key != matches[0])]
        factors[name] = [groups.names[key] for key in keys]
        ranks = {key: rank for rank, key in enumerate(keys)}
        row_ranks.append(np.array([ranks[key] for key in groups.names])[groups.codes])
    validate_factors(factors, "factors", MAX_TREATMENTS + 1)
    # The cell of all first levels is the control, which is the last arm.
    control_cell, *treatment_cells = list_cells({name: range(len(levels)) for name, levels in factors.items()})
    arm_by_ranks = np.zeros([len(levels) for levels in factors.values()], dtype=np.intp)
    for arm, cell in enumerate([*treatment_cells, control_cell]):
        arm_by_ranks[*map(int, cell.values())] = arm
    return arm_by_ranks[*row_ranks], {"factors": factors}


def check_arm_sizes(design: Design, arm: Array) -> None:
    """Raise if an arm is empty, or so much smaller than the others that it is probably a mistyped value."""
    sizes = np.bincount(arm, minlength=len(design.arms))
    is_rare = (sizes < _MIN_ARM_SIZE) & (sizes < _MIN_ARM_SHARE * sizes.max()) & (len(sizes) > 2)
    if (is_rare | (sizes == 0)).any():
        arms = format_list(
            (f"{quote_text(name)} ({size:,})" for name, size in zip(design.arms, sizes, strict=True)), 20
        )
        remedy = (
            "Check for mistyped levels. If a combination was not used, give one column of arms."
            if design.factors
            else "Fix any mistyped arm."
        )
        raise TableError(f"An arm has too few rows: {arms}. {remedy}")


def build_units(arm: Array, strata: Groups | None, clusters: Groups | None) -> Units:
    """Return the rows' design columns. Raise if a cluster spans arms or strata, or no stratum has two arms."""
    zeros = np.zeros_like(arm)
    stratum, cluster = strata.codes if strata else zeros, clusters.codes if clusters else None
    if clusters:
        first_rows, names = (
            np.unique(clusters.codes, return_index=True)[1][clusters.codes],
            list(clusters.names.values()),
        )
        for noun, column, remedy in (
            (
                "strata",
                stratum,
                "If its number is reused in each stratum, name the stratum's column as a cluster column too.",
            ),
            ("arms", arm, "Check those rows. If arms were assigned within it, it is a stratum and not a cluster."),
        ):
            if (differs := column != column[first_rows]).any():
                name = names[clusters.codes[differs.argmax()]]
                raise TableError(f"The cluster {quote_text(name)} has rows in several {noun}. {remedy}")
    if np.unique(stratum * (arm.max() + 1) + arm).size == stratum.max() + 1:
        raise TableError(
            "No stratum has more than one arm. If those groups were randomized whole, name them with ",
            suggest_options(cluster=...),
            ".",
        )
    return Units(arm, zeros, zeros, stratum, infer_probability_groups(arm, stratum, cluster), cluster)
