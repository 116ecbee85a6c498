"""Checks that a design's fields are consistent with one another, and words the errors of an invalid design."""

import re
from collections.abc import Iterable, Mapping
from math import floor, fsum
from typing import TYPE_CHECKING

from pydantic import ValidationError

from tsna_sdk.model.errors import InvalidDesign
from tsna_sdk.model.formatting import format_argument, format_exact, format_list, quote_text
from tsna_sdk.model.ids import match_key

if TYPE_CHECKING:
    from tsna_sdk.model.design import Design

MIN_BUDGET, MAX_BUDGET = 8, 10_000_000


def check_fields(design: Design) -> None:
    """Raise InvalidDesign for a contradiction that does not depend on the budget."""
    _check_arms(design)
    _check_margins(design)
    _check_costs(design)
    _check_allocation(design)
    _check_times_to_event(design)
    if design.blinded:
        _check_blinding(design)
    if design.interim_looks and (design.early_stop or design.drop_arms):
        raise InvalidDesign(
            f"interim_looks excludes {'early_stop' if design.early_stop else 'drop_arms'}, which acts by a boundary of "
            "its own. Keep interim_looks if a committee is to decide, and otherwise omit it.",
            "interim_looks",
        )
    if design.stop_rule == "prove" and not design.early_stop:
        raise InvalidDesign("stop_rule 'prove' requires early_stop. Turn that on too.", "stop_rule")
    if design.cluster_weight != "members" and not design.clustered:
        raise InvalidDesign(
            f"cluster_weight {quote_text(design.cluster_weight)} requires clustered. Turn that on too.",
            "cluster_weight",
        )


def check_sizes(design: Design) -> None:
    """Raise InvalidDesign unless the budget has room for every arm, and for a second stage."""
    if design.budget <= 2 * len(design.arms):
        raise InvalidDesign(
            f"budget must be over {2 * len(design.arms)} for {len(design.arms)} arms, got {design.budget}.", "budget"
        )
    if design.pilot_size >= design.budget:
        raise InvalidDesign(
            f"pilot_fraction must leave subjects for the second stage, got a pilot of {design.pilot_size:,} in a "
            f"budget of {design.budget:,}. Lower it.",
            "pilot_fraction",
        )


def check_new(design: Design) -> None:
    """Raise InvalidDesign for a lone stratum, or for one name that looks like a list."""
    if len(design.strata) == 1:
        raise InvalidDesign(
            f"{quote_text(design.strata[0])} is the only stratum, so it would balance nothing. List the groups "
            "themselves, as in north and south, and not the name of their column.",
            "strata",
        )
    names_by_field = {
        "treatment": design.treatments,
        "outcome": [outcome.name for outcome in design.outcomes],
        "baseline": design.baselines,
    }
    for field, names in names_by_field.items():
        if len(names) == 1 and re.search(r",[^\s\d]|,\D.*,\D", names[0]):
            raise InvalidDesign(
                f"{quote_text(names[0])} looks like several names, but would be one {field}. Give each by itself, "
                "in a list or by repeating the option. If it is one name, write it without commas.",
                field,
            )


def _check_arms(design: Design) -> None:
    if match_key(design.control) in map(match_key, design.treatments):
        raise InvalidDesign(
            f"control must differ from every treatment, got {quote_text(design.control)} twice. Rename one.",
            "control",
        )
    if len(design.arms) > 2 and design.method == "paper":
        raise InvalidDesign(
            f"method 'paper' requires two arms, got {len(design.arms)}. Use field or balanced.", "method"
        )
    if len(design.arms) > 2 and design.stop_rule == "prove":
        raise InvalidDesign(f"stop_rule 'prove' requires two arms, got {len(design.arms)}. Use choose.", "stop_rule")
    if design.ratio and design.method != "balanced":
        raise InvalidDesign(
            f"ratio requires method 'balanced', got {quote_text(design.method)}, which sets its own shares.", "ratio"
        )
    if design.ratio and len(design.ratio) != len(design.arms):
        raise InvalidDesign(
            f"ratio must have one weight for each arm, got {len(design.ratio)} for {len(design.arms)}. "
            f"Their order is: {format_list(design.arms, 20)}.",
            "ratio",
        )


def _check_times_to_event(design: Design) -> None:
    if design.primary.model.is_censorable and design.method == "paper":
        raise InvalidDesign(
            "method must be field or balanced for a time to event, whose shares stay fixed, got 'paper'.", "method"
        )
    components = {name for outcome in design.outcomes for name in outcome.components}
    for outcome in design.outcomes:
        if outcome.model.is_censorable and outcome.name in components:
            raise InvalidDesign(
                f"components must not include the time to event {quote_text(outcome.name)}, which can be censored. "
                "For a composite endpoint, declare one outcome for the time to the first event.",
                "outcome",
            )


def _check_costs(design: Design) -> None:
    if isinstance(design.cost, Mapping) and design.cost.keys() != set(design.arms):
        raise InvalidDesign(
            f"cost must name every arm ({format_list(design.arms, 20)}), got {format_list(design.cost, 20) or 'none'}.",
            "cost",
        )
    if design.funds is not None and design.cost is None:
        raise InvalidDesign("funds requires cost. Give the cost of one subject in each arm.", "cost")
    min_count = max(MIN_BUDGET, 2 * len(design.arms) + 1)
    if design.funds is not None and (count := _count_affordable_subjects(design)) < min_count:
        raise InvalidDesign(
            f"funds must pay for at least {min_count} subjects, got {format_exact(design.funds)}, which pays "
            f"for {count}. Give cost for one subject, and funds in the same currency.",
            "funds",
        )


def _check_allocation(design: Design) -> None:
    if design.drop_arms and (design.method != "field" or len(design.arms) == 2):
        raise InvalidDesign("drop_arms requires method 'field' and at least three arms. Omit it.", "drop_arms")
    if design.allocation == "minimization" and design.method == "paper":
        raise InvalidDesign(
            "allocation 'minimization' requires method 'field' or 'balanced', got 'paper'.", "allocation"
        )
    if design.allocation == "minimization" and not (design.baseline or design.strata):
        raise InvalidDesign(
            "allocation 'minimization' requires a baseline or strata to balance. Declare one.", "allocation"
        )
    for covariate in () if design.clustered else design.covariates:
        if covariate.per_member:
            raise InvalidDesign(
                f"per_member of {quote_text(covariate.name)} requires clustered. Turn that on too.", "baseline"
            )


def _check_blinding(design: Design) -> None:
    """Reject the options whose visible effects depend on the arms, or that need home to allocate."""
    conflicts = {
        "early_stop": design.early_stop
        and "a stop shows that the arms differ. Plan interim_looks for a monitoring committee instead",
        "drop_arms": design.drop_arms
        and "a drop shows that an arm is behind. Plan interim_looks for a monitoring committee instead",
        "allocation": design.allocation == "minimization"
        and "kits are packed before the baselines are known. Use allocation 'blocks' with strata instead",
        "take_up": design.take_up
        and "it shows who got a treatment. Declare adherence to the kit as a secondary outcome instead",
        "funds": design.funds
        and len(set(design.costs or ())) > 1
        and "under unequal costs the money left shows the counts by arm. Give budget instead",
    }
    for field, cause in conflicts.items():
        if cause:
            option = "minimization" if field == "allocation" else field
            raise InvalidDesign(f"blinded excludes {option}, since {cause}.", field)


def _count_affordable_subjects(design: Design) -> int:
    """Count the subjects that `funds` pays for at the first shares."""
    assert design.funds and design.costs
    mean_cost = fsum(share * cost for share, cost in zip(design.first_shares, design.costs, strict=True))
    # Rounded first, so that float error cannot remove a subject.
    return floor(round(min(design.funds / mean_cost, 2.0 * MAX_BUDGET), 8))


def derive_budget(design: Design) -> int:
    """Return the budget of a design that gives only funds."""
    if design.funds is None:
        raise InvalidDesign("budget is required. Give the total sample size, or else cost and funds.", "budget")
    if (count := _count_affordable_subjects(design)) > MAX_BUDGET:
        raise InvalidDesign(
            f"funds must pay for at most {MAX_BUDGET:,} subjects, got {format_exact(design.funds)}. Check cost.",
            "funds",
        )
    return count


def _check_margins(design: Design) -> None:
    for name in design.margin if isinstance(design.margin, Mapping) else ():
        if name not in design.treatments:
            raise InvalidDesign(
                f"margin must name treatments, got {quote_text(name)}. Use: {format_list(design.treatments, 19)}.",
                "margin",
            )
    design.primary.model.check_margin(max(design.margins, key=abs))


def translate_validation_error(invalid: ValidationError, field_names: Iterable[str]) -> InvalidDesign:
    """Return the first of pydantic's errors as an InvalidDesign that names the field and its value."""
    # An unknown key comes first, since it may be why another is absent.
    error = min(invalid.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
    field = str(error["loc"][0]) if error["loc"] else ""
    if cause := error.get("ctx", {}).get("error"):
        return InvalidDesign(str(cause), getattr(cause, "field", field))
    if error["type"] == "extra_forbidden":
        return InvalidDesign(f"A design has no {field}. Use: {', '.join(field_names)}.", field)
    rule = error["msg"]
    requirement = rule.replace("Input should", "must") if rule.startswith("Input should") else f"is invalid ({rule})"
    return InvalidDesign(f"{field} {requirement}, got {format_argument(error['input'])}.", field)
