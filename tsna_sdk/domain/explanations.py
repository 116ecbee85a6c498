"""Explains the pilot's result in words."""

import numpy as np

from tsna_sdk.allocation.costs import get_cost_weights
from tsna_sdk.allocation.rosters import MIN_SIZE_TO_SPLIT
from tsna_sdk.model.design import Design
from tsna_sdk.model.formatting import format_list, format_number, format_split, join_words
from tsna_sdk.stats.arrays import Array

# Arms vary about equally while the largest SD is under this many times the smallest.
MAX_EQUAL_SD_RATIO = 13 / 12


def describe_dominant_value(design: Design, values_by_arm: list[Array]) -> str:
    """Warn of a pilot value that dominates its arm's variance, while a typo can still be corrected."""
    if not design.adapts:
        return ""
    for name, y in zip(design.arms, values_by_arm, strict=True):
        if y.size >= 5:
            outlier_index = np.abs(y - y.mean()).argmax()
            if y.std() > 5 * np.delete(y, outlier_index).std() > 0:
                outlier = format_number(float(y[outlier_index]), 8)
                return f"Check the pilot's {outlier}: it makes most of the variance in {name}. "
    return ""


def describe_split(design: Design, sds: dict[str, float | None], w_hat: float, shares: dict[str, float]) -> str:
    """Explain how the arms' `sds` led to the second stage's `shares`."""
    if not design.adapts:
        outcome_type = design.primary_model.name.replace("_", " ")
        cause = "the method is balanced" if design.method == "balanced" else f"the outcome is {outcome_type}"
        cause += " and the costs differ" if get_cost_weights(design) else ""
        return f"Subjects are still split {format_split(design.first_shares)}, because {cause}."
    first, *others = design.treatments
    result = f"{shares[first]:.0%} of the second stage goes to {first}"
    if others:
        result = f"the second stage sends {format_list((f'{share:.0%} to {arm}' for arm, share in shares.items()), 4)}"
    if design.budget < MIN_SIZE_TO_SPLIT * len(design.arms) * len(design.strata):
        result += ", as far as small strata allow"
    if sparse_arms := [name for name, sd in sds.items() if sd is None]:
        return (
            f"The pilot had under two outcomes in {join_words(sparse_arms)}, too few to measure variance, so {result}."
        )
    if constant_arms := [name for name, sd in sds.items() if not sd]:
        return f"The pilot's outcomes had no variance in {join_words(constant_arms)}, so {result}."
    method_text = "Allowing for the pilot's uncertainty" if design.method == "field" else "To end at that share"
    lowest_sd_arm, *_, highest_sd_arm = sorted(sds, key=lambda arm: sds[arm] or 0)
    finding = f"Outcomes vary {'most' if others else 'more'} in {highest_sd_arm}"
    if design.baseline or design.strata:
        finding = f"Once adjusted, {finding[0].lower()}{finding[1:]}"
    if (sds[highest_sd_arm] or 0) < MAX_EQUAL_SD_RATIO * (sds[lowest_sd_arm] or 0):
        finding = "The arms vary about equally"
    cost_text = "given the costs, " if get_cost_weights(design) else ""
    ideal = "" if others else f": {cost_text}the ideal share for {first} is {w_hat:.0%}"
    if cost_text and others:
        method_text += " and the costs"
    return f"{finding}{ideal}. {method_text}, {result}."
