"""A plan's assumptions in words, which its design keeps for the protocol."""

from collections.abc import Iterator, Mapping
from typing import Any

from tsna_sdk.model.formatting import format_number, join_words
from tsna_sdk.planning.discrete import Bernoulli, Empirical
from tsna_sdk.planning.exponential import Exponential
from tsna_sdk.planning.model import Model
from tsna_sdk.planning.normal import Normal
from tsna_sdk.planning.plans import Plan
from tsna_sdk.planning.scenario import Models, Scenario

_AIM_TEMPLATES = {
    "budget": "a fixed sample size",
    "funds": "fixed funds",
    "regret": "a worst-case regret of {}",
    "confidence": "a probability of {} of choosing the best arm",
    "power": "a power of {}",
}
_CONDITION_TEMPLATES = {
    "attrition": "attrition of {}",
    "delay": "a share of {} enrolled while an outcome is awaited",
    "waves": "{} waves",
    "roster": "a roster",
}


def format_rationale(plan: Plan, models: Models, scenario: Scenario, aims: Mapping[str, Any]) -> str:
    """Describe the plan with no percent sign or quotation mark, so that any shell takes it as one quoted word."""
    aim = join_words(
        template.format(format_number(aims[name]))
        for name, template in _AIM_TEMPLATES.items()
        if aims[name] is not None
    )
    assumptions = "; ".join([_format_models(models), *_list_conditions(plan, scenario)])
    design, power = plan.design, f"a power of {min(plan.power, 0.99):.2f}"
    effect_kind = "an effect size" if plan.minimum_detectable_effect is None else "a minimum detectable effect"
    choice = "the best arm"
    if plan.contrast in plan.factorial_powers:
        power, choice = f"{power} for {plan.contrast}", "a cell that led by as much"
    elif (treatment_count := len(design.treatments)) > 1:
        # The arms may be renamed before the trial is created, so the contrast is named by position.
        position = design.treatments.index(plan.best_treatment) + 1
        power += f" for treatment {position} of {treatment_count} against the control"
    size = f"of {plan.budget:,}" if design.funds is None else f"with funds of {format_number(design.funds)}"
    return (
        f"Planned for {aim}, assuming {assumptions}. In {plan.replications:,} simulated trials {size}, {effect_kind} "
        f"of {format_number(plan.effect_size, 3)} gave {power}, and {choice} was chosen with probability "
        f"{min(plan.probability_right, 0.99):.2f}."
    )


def _list_conditions(plan: Plan, scenario: Scenario) -> Iterator[str]:
    if clusters := plan.clusters:
        spread = f" (CV {format_number(clusters.size_cv, 2)})" if clusters.size_cv else ""
        yield f"clusters of {format_number(clusters.size, 3)}{spread} with an ICC of {format_number(clusters.icc, 2)}"
    for name, label, is_used in (
        ("correlation", "a correlation with the baseline of", plan.design.baseline),
        ("strata_share", "a between-strata share of", plan.design.strata),
    ):
        values = [getattr(model, name, 0) for model in scenario.models]
        if any(values) and is_used:
            yield f"{label} {join_words(dict.fromkeys(format_number(value, 3) for value in values if value))}"
    if costs := plan.design.costs:
        yield f"costs of {join_words(map(format_number, costs))} for each {'cluster' if clusters else 'subject'}"
    if plan.take_up_rate < 1:
        yield f"a take-up rate of {format_number(plan.take_up_rate)}"
    for name, template in _CONDITION_TEMPLATES.items():
        if value := getattr(scenario, name):
            yield template.format(format_number(value))


def _format_models(models: Models) -> str:
    if all(isinstance(model, Bernoulli) for model in models):
        return f"rates of {join_words(format_number(model.mean, 3) for model in models)} (control last)"
    if times := [model for model in models if isinstance(model, Exponential)]:
        rates = join_words(format_number(model.event_rate, 3) for model in times)
        losses = join_words(dict.fromkeys(format_number(model.loss_rate, 3) for model in times))
        return (
            f"constant hazards, event rates of {rates} (control last) and a loss to follow-up of {losses} by day "
            f"{format_number(times[0].horizon_days)}, with effects in days of restricted mean survival time"
        )
    families = join_words(dict.fromkeys(map(_format_family, models)), "or")
    return f"{families} with SDs of {join_words(format_number(model.sd, 3) for model in models)} (control last)"


def _format_family(model: Model) -> str:
    if isinstance(model, Empirical):
        return "outcomes like past data"
    return "normal outcomes" if isinstance(model, Normal) else f"{type(model).__name__} outcomes"
