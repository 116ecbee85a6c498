"""The sample size that an aim needs, or what a given sample size achieves."""

from dataclasses import replace
from math import ceil, hypot, sqrt
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import chdtri, ndtri

from tsna_sdk.model.clustering import Clustering
from tsna_sdk.model.design import MAX_BUDGET, Design
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.job_results import Progress
from tsna_sdk.model.numbers import clean_number
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.planning.conditions import build_scenario, parse_take_up_rate, validate_design
from tsna_sdk.planning.costs import ClusterCosts, CostInput, parse_arm_amounts, resize_design, round_funds
from tsna_sdk.planning.discrete import Bernoulli
from tsna_sdk.planning.evaluation import Alternative, Evaluation, Evaluator
from tsna_sdk.planning.exponential import Exponential
from tsna_sdk.planning.factorials import choose_factorial_contrast, has_equal_power, list_factorial_contrasts
from tsna_sdk.planning.model import Model, validate_models
from tsna_sdk.planning.plans import MAX_DOUBTED_SHARE, MIN_ADAPTIVE_SAVING, Plan
from tsna_sdk.planning.rationale import format_rationale
from tsna_sdk.planning.savings import measure_savings
from tsna_sdk.planning.scenario import Models, Scenario, compute_max_gap, shift_to_gap
from tsna_sdk.planning.search import (
    Aim,
    ProbabilityAim,
    RegretAim,
    SizedDesign,
    find_budget,
    find_minimum_detectable_effect,
)

# The budget of a design that is not yet sized. It leaves a second stage after any pilot.
_PROVISIONAL_BUDGET = 10_000


class _Targets(NamedTuple):
    """The arguments of `plan` that state its aim."""

    budget: int | None
    funds: float | None
    regret: float | None
    confidence: float | None
    power: float | None

    @property
    def has_size(self) -> bool:
        return self.budget is not None or self.funds is not None


def plan(
    *models: Model,
    budget: int | None = None,
    funds: float | None = None,
    regret: float | None = None,
    confidence: float | None = None,
    power: float | None = None,
    gap: float | None = None,
    contrast: str | None = None,
    cost: CostInput | None = None,
    member_cost: CostInput | None = None,
    attrition: float = 0.0,
    take_up_rate: float = 1.0,
    delay: float = 0.0,
    roster: bool = False,
    waves: int | None = None,
    clusters: Clustering | None = None,
    design: Design | None = None,
    progress: Progress | None = None,
) -> Plan:
    """Find the sample size or the funds for an aim, or what they achieve.

    Give one of `budget`, `funds`, `regret`, `confidence` and `power`. With `budget` or `funds`, `power` finds the
    minimum detectable effect.

    Args:
        models: Each arm's primary outcomes, with the control's last.
        budget: The sample size.
        funds: The total to spend, in the units of `cost`.
        regret: The largest expected loss from a wrong choice, over all gaps, in the outcome's units.
        confidence: The probability of choosing the best arm at the gap.
        power: The probability that the best treatment's 95% confidence interval against the control wholly favors
            the better of the two. In a factorial design, it is for `contrast`.
        gap: The smallest effect size that matters, beyond any margin: the lead of one treatment over all other arms,
            or the size of `contrast`. The default is the one between the models' means.
        contrast: In a factorial design, what the power is for: `main`, the least precise main effect and the default;
            a factor's name, for its main effect; `interaction`; or `cell`, the best cell against the control.
        cost: The cost of one subject or cluster, in place of the design's: one for all arms, a list in the order of
            `models`, or a mapping by arm. The plan's design then has funds, unless `budget` is given.
        member_cost: The cost of each member, in the same forms, on top of the cluster's `cost`.
        attrition: The share of outcomes that go missing at random. With clusters, those are members'.
        take_up_rate: The share of a treatment's subjects who take it. The gap is the effect on them.
        delay: The share of the budget that is enrolled while one outcome is awaited. It matters to the looks.
        roster: Allocate from a roster that is known whole, and not one subject at a time.
        waves: Outcomes come in only after each of this many equal waves.
        clusters: The clusters' size and intraclass correlation. The models then describe members, and the budget
            counts clusters.
        design: Gives everything but the budget and funds. With two arms and early stopping, a plan for power stops
            to `prove`.
        progress: Called after each simulation.

    Returns:
        The plan.

    Raises:
        InvalidInput: The aims do not go together, or one is out of range or out of reach.

    Example:
        >>> sized = planning.plan(planning.Normal(0, 150), planning.Normal(0, 90), confidence=0.95, gap=20)
        >>> 380 < sized.budget < 420
        True
    """
    if design is None:
        validate_models(models)
        design = _build_default_design(models)
    validate_design(design, models)
    targets = _Targets(budget, funds, regret, confidence, power)
    _validate_aims(targets._asdict(), gap)
    if not sum(model.variance() for model in models):
        raise InvalidInput("These outcomes do not vary, so there is nothing to plan. Check the data.")
    design = _prepare_design(design, targets, is_clustered=clusters is not None)
    if cost is not None:
        design = design.replace(cost=parse_arm_amounts(cost, design.arms, "cost"))
    conditions: dict[str, Any] = {
        "attrition": attrition,
        "delay": delay,
        "roster": roster,
        "waves": waves,
        "clusters": clusters,
    }
    if member_cost is not None and isinstance(clusters, Clustering):
        # Neither the effects nor the target precision depend on the cluster size.
        conditions["clusters"] = replace(clusters, size=clusters.size or 1)
    scenario = build_scenario(design, models, **conditions)
    alternative = _choose_alternative(scenario, targets, gap, contrast, parse_take_up_rate(take_up_rate))

    best_cluster_size = None
    if member_cost is not None:
        costs = ClusterCosts(scenario, parse_arm_amounts(member_cost, design.arms, "member_cost"))
        aim = _build_aim(Evaluator(models, conditions, None), alternative, targets)
        best_cluster_size = costs.find_best_size(funds, aim.compute_target_standard_error(design) if aim else None)
        assert clusters is not None
        size = clusters.size or best_cluster_size
        conditions["clusters"] = replace(clusters, size=size)
        design = design.replace(cost=costs.compute_total_costs(size))

    evaluator = Evaluator(models, conditions, progress)
    if aim := _build_aim(evaluator, alternative, targets):
        design = resize_design(design, design.budget, is_funded=design.cost is not None)
        design = round_funds(find_budget(design, aim, aim.estimate_budget(design)).design)
    else:
        design = design.replace(budget=budget, funds=funds)
        if power is not None:
            alternative = find_minimum_detectable_effect(evaluator, design, power, alternative)
            aim = ProbabilityAim(evaluator, alternative, power, is_power=True)

    result = _evaluate_plan(evaluator, design, alternative, aim)
    updates = {
        "best_cluster_size": best_cluster_size,
        "cautious_budget": None if targets.has_size else _compute_cautious_budget(design.budget, clusters, models),
        "minimum_detectable_effect": result.gap if targets.has_size and power is not None else None,
    }
    result = result.model_copy(update=updates)
    rationale = format_rationale(result, models, scenario, targets._asdict())
    return result.model_copy(update={"design": design.replace(rationale=rationale)})


def _prepare_design(design: Design, targets: _Targets, *, is_clustered: bool) -> Design:
    """Return the design to size, with a provisional budget and the stop rule that the aim needs."""
    design.check_new()
    design = design.replace(budget=_PROVISIONAL_BUDGET, funds=None, clustered=is_clustered or design.clustered)
    if targets.power is not None and design.early_stop and len(design.arms) == 2:
        return design.replace(stop_rule="prove")
    return design


def _build_aim(evaluator: Evaluator, alternative: Alternative, targets: _Targets) -> Aim | None:
    """Return the aim to size the design for, or None if its size is given."""
    if targets.has_size:
        return None
    if targets.regret is not None:
        return RegretAim(evaluator, targets.regret)
    if not alternative.gap:
        raise InvalidInput("This aim needs the smallest effect size that matters. Give gap, in outcome units.")
    probability = targets.power or targets.confidence
    assert probability is not None
    return ProbabilityAim(evaluator, alternative, probability, is_power=targets.power is not None)


def _validate_aims(aims: dict[str, Any], gap: float | None) -> None:
    names = [name for name, value in aims.items() if value is not None]
    if len(names) != 1 and names not in (["budget", "power"], ["funds", "power"]):
        raise InvalidInput(
            "Give one of budget, funds, regret, confidence and power, or power with budget or funds; "
            f"got {', '.join(names) or 'none'}."
        )
    if len(names) == 2 and gap is not None:
        raise InvalidInput(f"{names[0]} and power give the minimum detectable effect, so leave out gap={gap} or power.")
    for name, value in (("gap", gap), ("regret", aims["regret"])):
        if value is not None and clean_number(value, name) <= 0:
            raise InvalidInput(f"{name} must be > 0, in the outcome's units, got {value}.")
    if aims["funds"] is not None and clean_number(aims["funds"], "funds") <= 0:
        raise InvalidInput(f"funds must be > 0, in the units of cost, got {aims['funds']}.")
    for name in ("confidence", "power"):
        if aims[name] is None:
            continue
        # Two arms are chosen correctly half the time with no subjects at all.
        if not 0.5 <= clean_number(aims[name], name) <= 0.999 or aims["confidence"] == 0.5:
            raise InvalidInput(f"{name} must be between 0.5 and 0.999, got {aims[name]}. Give 0.9 for 90%.")


def _build_default_design(models: Models) -> Design:
    treatments = [f"treatment-{number}" for number in range(1, len(models))]
    is_binary = all(isinstance(model, Bernoulli) for model in models)
    outcome = Outcome("outcome", horizon_days=models[-1].horizon_days if isinstance(models[-1], Exponential) else None)
    treatment = treatments if len(models) > 2 else "treatment"
    return Design(budget=MAX_BUDGET, treatment=treatment, outcome=outcome, binary=is_binary)


def _choose_alternative(
    scenario: Scenario, targets: _Targets, gap: float | None, contrast_name: str | None, take_up_rate: float
) -> Alternative:
    """Return the effects at `gap`, or by default those of the models. Their gap is 0 if the best arms tie."""
    design, is_for_choice = scenario.design, targets.confidence is not None or targets.regret is not None
    if contrast_name is None and design.factors and not is_for_choice and not any(design.margins):
        contrast_name = "main"
    contrast = None if contrast_name is None else choose_factorial_contrast(design, scenario.models, contrast_name)
    if contrast and is_for_choice:
        raise InvalidInput("confidence and regret concern the choice of a cell. Leave out contrast, or aim for power.")
    default = Alternative(gap or 0.0, contrast.pattern if contrast else None, take_up_rate, contrast)
    model_gap = scenario.gap
    if contrast or targets.power is not None:
        model_gap = scenario._replace(reported_contrast=contrast).reported_advantage
    if gap is not None or abs(model_gap) < 1e-12 * scenario.models[-1].sd:
        return default
    return default._replace(gap=model_gap, pattern=scenario.advantages[:-1] / model_gap)


def _compute_cautious_budget(budget: int, clusters: Clustering | None, models: Models) -> int | None:
    """Return the budget at the 80th percentile of a variance that past data measured, if that is over 5% more."""
    relative_error = hypot(*(model.variance_error for model in models)) / sum(model.variance() for model in models)
    if clusters and clusters.measured_on:
        # The number of clusters, and not of members, limits the precision of their means' variance.
        relative_error = sqrt(2 / max(clusters.measured_on - len(models), 1))
    if not relative_error:
        return None
    # Satterthwaite's approximation, which allows for the data's own tails.
    degrees_of_freedom = 2 / relative_error**2
    factor = degrees_of_freedom / chdtri(degrees_of_freedom, 0.8)
    return ceil(budget * factor) if factor > 1.05 else None


def _describe_comparison(scenario: Scenario) -> str:
    return f"{scenario.design.treatments[scenario.best_treatment]} against {scenario.design.control}"


def _evaluate_factorial(
    evaluator: Evaluator, design: Design, alternative: Alternative, at_alternative: Evaluation
) -> tuple[dict[str, float], Evaluation]:
    """Return each contrast's power at the alternative's gap, and the evaluation in which one cell leads by that."""
    powers = {}
    contrasts = [] if any(design.margins) else list_factorial_contrasts(design, evaluator.models)

    def is_simulated(other: Alternative) -> bool:
        """Whether `other` has the power of `alternative`, from which a second simulation would differ by chance."""
        if not (other.contrast and alternative.contrast):
            return other.contrast is alternative.contrast
        pairs = [
            (contrast, shift_to_gap(design, evaluator.models, alternative.gap, pattern))
            for contrast, pattern in ((other.contrast, other.pattern), (alternative.contrast, alternative.pattern))
        ]
        return other.contrast.name == alternative.contrast.name or has_equal_power(design, pairs)

    for contrast in (*contrasts, None):
        evaluation = at_alternative
        other = alternative._replace(pattern=contrast.pattern if contrast else None, contrast=contrast)
        if not is_simulated(other):
            evaluation = evaluator.evaluate_design(design, other, effort=0.25, computes_intervals=True)
        name = contrast.name if contrast else _describe_comparison(evaluator.build_scenario(design, other))
        powers[name] = float(evaluation.result.power)
    return powers, evaluation


def _evaluate_plan(evaluator: Evaluator, design: Design, alternative: Alternative, aim: Aim | None) -> Plan:
    """Simulate the sized `design`, and compare it with simpler ones at `aim`, or by default at its worst regret."""
    standard_error = evaluator.estimate_standard_error(design)
    worst_regret, at_hardest_gap = evaluator.estimate_worst_regret(design, standard_error)
    aim = aim or RegretAim(evaluator, worst_regret)
    if not alternative.gap:
        default_gap = float(ndtri(0.95)) * standard_error / alternative.take_up_rate
        alternative = alternative._replace(gap=min(default_gap, compute_max_gap(design, evaluator.models, 1)))
    at_alternative = evaluator.evaluate_design(design, alternative, computes_intervals=True)
    at_no_effect = at_leading_arm = at_alternative
    if design.early_stop:
        at_no_effect = evaluator.evaluate_design(design, Alternative(-1.0, np.array(design.margins)), effort=0.25)
    factorial_powers: dict[str, float] = {}
    if design.factors:
        factorial_powers, at_leading_arm = _evaluate_factorial(evaluator, design, alternative, at_alternative)
    result, scenario = at_alternative.result, evaluator.build_scenario(design, alternative)

    at_aim = at_hardest_gap if isinstance(aim, RegretAim) else at_alternative
    noise_share = aim.compute_noise_share(result.replications)
    savings = measure_savings(SizedDesign(design, at_aim.mean_subjects, at_aim.mean_spent), aim, noise_share)
    can_claim_saving = result.doubted <= MAX_DOUBTED_SHARE
    saved_count = round(savings[0].budget - at_aim.mean_subjects)
    monte_carlo_error = max(1, noise_share * savings[0].budget)
    adaptive_saving = sum(max(step.saving, 0.0) for step in savings if step.feature == "adapting" and can_claim_saving)

    effects = Scenario(design, shift_to_gap(design, evaluator.models, alternative.gap, alternative.pattern)).effects
    effects *= np.abs(effects) > 1e-9 * abs(alternative.gap)
    best_treatment = design.treatments[scenario.best_treatment]
    return Plan(
        design=design,
        treated_share=1 - result.shares[design.control],
        shares=result.shares,
        clusters=scenario.clusters,
        best_cluster_size=None,
        stratum_count=scenario.stratum_count if design.strata else 0,
        attrition=scenario.attrition,
        take_up_rate=alternative.take_up_rate,
        mean_subjects=at_aim.mean_subjects,
        mean_spent=savings[-1].mean_spent,
        subjects_at_no_effect=at_no_effect.mean_subjects,
        cautious_budget=None,
        balanced_budget=savings[0].budget,
        saved=saved_count if saved_count > monte_carlo_error and can_claim_saving else 0,
        savings=tuple(savings),
        adaptive_saving=None if design.method == "balanced" else adaptive_saving,
        suggested_method="balanced" if adaptive_saving < MIN_ADAPTIVE_SAVING else design.method,
        worst_regret=worst_regret,
        gap=abs(alternative.gap),
        effects=dict(zip(design.treatments, (effects + 0.0).tolist(), strict=True)),
        minimum_detectable_effect=None,
        best_treatment=best_treatment,
        contrast=alternative.contrast.name if alternative.contrast else _describe_comparison(scenario),
        effect_size=(
            alternative.gap * design.direction if alternative.contrast else float(effects[scenario.best_treatment])
        ),
        probability_right=1 - at_leading_arm.result.error_rate,
        power=result.power,
        factorial_powers=factorial_powers,
        coverage=result.coverage,
        doubted=result.doubted,
        replications=result.replications,
    )
