"""Where a plan's saving comes from: a plain trial, and then the same aim with one more of the design's features."""

from collections.abc import Iterator
from typing import Any

from tsna_sdk.model.design import Design
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.planning.costs import resize_design
from tsna_sdk.planning.plans import Feature, SavingStep
from tsna_sdk.planning.search import Aim, SizedDesign, find_budget

_PLAIN_TRIAL_FIELDS = {
    *("treatment", "control", "factors", "goal", "margin", "binary", "cap"),
    *("clustered", "cluster_weight", "cost", "interim_looks"),
}


def measure_savings(planned: SizedDesign, aim: Aim, noise_share: float) -> list[SavingStep]:
    """Size each simpler design for `aim`, and compare each with the one before. The last is `planned` itself."""
    design = planned.design
    *simpler, (last_feature, _) = _list_designs(design)
    sized_designs: list[tuple[Feature, SizedDesign]] = []
    correction = 1.0
    for feature, candidate in simpler:
        candidate = resize_design(candidate, candidate.budget, is_funded=design.funds is not None)
        # The approximation errs alike for successive rows, so each search starts from the last one's correction.
        approximate_budget = aim.estimate_budget(candidate)
        sized = find_budget(candidate, aim, correction * approximate_budget, is_capped=True)
        sized_designs.append((feature, sized))
        correction = sized.design.budget / approximate_budget
    steps: list[SavingStep] = []
    for feature, sized in [*sized_designs, (last_feature, planned)]:
        spent = None if design.cost is None else sized.mean_spent
        saving = 1 - sized.mean_spent / steps[-1].amount if steps else 0.0
        steps.append(
            SavingStep(
                feature=feature,
                budget=sized.design.budget,
                mean_subjects=sized.mean_subjects,
                mean_spent=spent,
                saving=round(saving, 3) if abs(saving) > noise_share else 0.0,
            )
        )
    return steps


def _list_designs(design: Design) -> Iterator[tuple[Feature, Design]]:
    """Yield a plain trial, and then each feature of `design` with the trial that has it and all earlier ones."""
    equal_ratio = [1] * len(design.arms)
    fields: dict[str, Any] = design.model_dump(include=_PLAIN_TRIAL_FIELDS)
    fields |= {"budget": design.budget, "method": "balanced", "ratio": equal_ratio}
    fields["outcome"] = Outcome(design.primary.name, horizon_days=design.primary.horizon_days)
    yield "plain", Design(**fields)
    changes_by_feature: dict[Feature, tuple[object, set[str]]] = {
        "covariates": (design.baseline or design.strata, {"baseline", "strata", "allocation"}),
        "ratio" if design.ratio else "costs": (len(set(design.first_shares)) > 1, {"ratio"}),
        "adapting": (design.adapts or design.drops, {"method", "ratio", "pilot_fraction", "keep_control", "drop_arms"}),
        "early stopping": (design.early_stop, {"early_stop", "stop_rule"}),
    }
    for feature, (is_used, names) in changes_by_feature.items():
        if is_used:
            fields |= design.model_dump(include=names)
            yield feature, Design(**fields)
