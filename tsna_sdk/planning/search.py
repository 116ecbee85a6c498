"""Searches for the budget, or the effect size, at which a design meets an aim."""

from abc import ABC, abstractmethod
from math import ceil, copysign, exp, log, sqrt
from typing import NamedTuple

lazy from scipy.special import ndtri

from tsna_sdk.model.design import MAX_BUDGET, MIN_BUDGET, Design
from tsna_sdk.model.errors import InvalidDesign, InvalidInput
from tsna_sdk.planning.costs import resize_design
from tsna_sdk.planning.evaluation import Alternative, Evaluation, Evaluator
from tsna_sdk.planning.scenario import build_default_pattern, compute_max_gap
from tsna_sdk.planning.theory import MINIMAX_CONSTANT
from tsna_sdk.stats.boundaries import STEPS

MAX_ITERATIONS = 6
# A search ends once the budget is within this share of what the aim needs, and then applies that last correction.
TOLERANCE = 0.03
MIN_BUDGET_TO_ALIGN = 200
MIN_NOISE_SHARE = 0.01


class Shortfall(NamedTuple):
    """The `factor` by which a design's budget must grow to meet an aim, and the simulation that shows it."""

    factor: float
    evaluation: Evaluation


class Aim(ABC):
    """What a design must achieve."""

    needs_intervals = False

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator

    @abstractmethod
    def compute_target_standard_error(self, design: Design) -> float:
        """Return the standard error of one treatment's effect that meets the aim, by the normal approximation."""

    def compute_noise_share(self, replications: int) -> float:
        """Return the share by which two simulated sizes for this aim can differ through Monte Carlo error."""
        # A power determines a size about twice as precisely as an error rate does.
        return max((3 if self.needs_intervals else 6) / sqrt(replications), MIN_NOISE_SHARE)

    def estimate_budget(self, design: Design) -> float:
        """Return the budget that meets the aim at the first shares, by that approximation."""
        variances = self.evaluator.build_scenario(design, Alternative(0.0)).unit_variances
        return float(2 * (variances / design.first_shares).mean() / self.compute_target_standard_error(design) ** 2)

    @abstractmethod
    def measure_shortfall(self, design: Design) -> Shortfall:
        """Simulate `design`, and compare it with the aim."""


class RegretAim(Aim):
    """A worst-case regret of at most `regret`."""

    def __init__(self, evaluator: Evaluator, regret: float) -> None:
        super().__init__(evaluator)
        self.regret = regret

    def compute_target_standard_error(self, design: Design) -> float:
        # A fit to the worst regret of equal allocation, in standard errors, against the number of arms.
        return self.regret / (MINIMAX_CONSTANT + 0.22 * log(len(design.arms) / 2))

    def measure_shortfall(self, design: Design) -> Shortfall:
        regret, evaluation = self.evaluator.estimate_worst_regret(design, self.compute_target_standard_error(design))
        return Shortfall((regret / self.regret) ** 2, evaluation)


class ProbabilityAim(Aim):
    """A `probability` under `alternative`: the power if `is_power`, and otherwise that of choosing the best arm."""

    def __init__(self, evaluator: Evaluator, alternative: Alternative, probability: float, *, is_power: bool) -> None:
        super().__init__(evaluator)
        self.alternative, self.probability, self.needs_intervals = alternative, probability, is_power

    def compute_required_z(self, probability: float) -> float:
        """Return the approximate gap, in standard errors, that gives `probability`."""
        arm_count = len(self.evaluator.models)
        comparison_count = 1 if self.alternative.contrast else arm_count - 1
        null_probability = 0.025 / comparison_count if self.needs_intervals else 1 / arm_count
        return float(ndtri(probability) - ndtri(null_probability))

    def compute_target_standard_error(self, design: Design) -> float:
        scenario = self.evaluator.build_scenario(design, self.alternative)
        gap = scenario.reported_advantage if self.needs_intervals else scenario.gap
        if not gap * self.alternative.gap > 0:
            raise InvalidInput(
                f"At take_up_rate={self.alternative.take_up_rate:g}, the best arm no longer leads beyond its margin. "
                "Give a larger gap or take-up rate."
            )
        return float(abs(gap) / self.compute_required_z(self.probability) / self.alternative.relative_error)

    def measure_shortfall(self, design: Design) -> Shortfall:
        evaluation = self.evaluator.evaluate_design(design, self.alternative, computes_intervals=self.needs_intervals)
        achieved = evaluation.result.power if self.needs_intervals else 1 - evaluation.result.error_rate
        achieved_z = max(self.compute_required_z(min(max(achieved, 1e-4), 1 - 1e-4)), 0.02)
        return Shortfall((self.compute_required_z(self.probability) / achieved_z) ** 2, evaluation)


class SizedDesign(NamedTuple):
    """A design whose budget meets an aim, and what it uses on average. Without costs, each subject costs 1."""

    design: Design
    mean_subjects: float
    mean_spent: float


def find_budget(design: Design, aim: Aim, initial_budget: float, *, is_capped: bool = False) -> SizedDesign:
    """Scale the budget by its simulated shortfall until that is within `TOLERANCE` or the Monte Carlo error.

    A design with funds gets the funds for that budget. A budget over `MAX_BUDGET` is clipped if `is_capped`, and
    otherwise raises `InvalidInput`.
    """
    budget, subject_rate, spending_rate = initial_budget, 1.0, 1.0
    factors_by_budget: dict[int, float] = {}
    for _ in range(MAX_ITERATIONS):
        # Multiples of STEPS share one schedule of looks, whose critical values are then calibrated only once.
        is_aligned = aim.needs_intervals and design.looks and budget >= MIN_BUDGET_TO_ALIGN
        candidate = _resize_design(design, STEPS * round(budget / STEPS) if is_aligned else budget, is_capped)
        if candidate.budget in factors_by_budget:
            break
        factor, evaluation = aim.measure_shortfall(candidate)
        factors_by_budget[candidate.budget] = min(max(factor, 0.1), 10)
        subject_rate, spending_rate = (
            evaluation.mean_subjects / candidate.budget,
            evaluation.mean_spent / candidate.budget,
        )
        budget = _estimate_next_budget(factors_by_budget)
        if abs(factor - 1) < max(TOLERANCE, aim.compute_noise_share(evaluation.result.replications)):
            break
    sized = _resize_design(design, budget, is_capped)
    return SizedDesign(sized, subject_rate * sized.budget, spending_rate * sized.budget)


def _estimate_next_budget(factors_by_budget: dict[int, float]) -> float:
    """Return the budget whose shortfall factor would be 1, from a line through the logarithms of the last two."""
    *earlier, (budget, factor) = factors_by_budget.items()
    # The factor falls as 1/budget for normal means, and faster for rare outcomes and few degrees of freedom.
    slope = 1.0
    if earlier and abs(log_step := log(budget / earlier[-1][0])) > 0.05:
        slope = min(max(log(earlier[-1][1] / factor) / log_step, 1), 3)
    return budget * exp(log(factor) / slope)


def _resize_design(design: Design, budget: float, is_capped: bool) -> Design:
    if budget > MAX_BUDGET and not is_capped:
        raise InvalidInput(f"This aim needs about {budget:,.0f} subjects, over the limit of {MAX_BUDGET:,}. Relax it.")
    try:
        return resize_design(design, min(max(MIN_BUDGET, ceil(budget)), MAX_BUDGET), is_funded=design.funds is not None)
    except InvalidDesign:
        # A large pilot fraction can leave a small budget no second stage.
        return _resize_design(design, max(MIN_BUDGET, budget) * 1.1, is_capped and budget < MAX_BUDGET)


def find_minimum_detectable_effect(
    evaluator: Evaluator, design: Design, power: float, assumed: Alternative
) -> Alternative:
    """Return `assumed` with the smallest gap of the same sign at which `design` has `power`."""
    sign, take_up_rate = assumed.gap or 1, assumed.take_up_rate
    pattern = assumed.contrast.pattern if assumed.contrast else build_default_pattern(design, evaluator.models, sign)
    margin, max_gap = design.margins[int(pattern.argmax())], compute_max_gap(design, evaluator.models, sign)

    def build_alternative(diluted_size: float) -> Alternative:
        gap = (copysign(diluted_size, sign) + margin) / take_up_rate - margin
        if gap * sign <= 0:
            raise InvalidInput(
                f"At take_up_rate={take_up_rate:g}, dilution alone carries an effect across margin={margin:g}. "
                "Give a higher take-up rate, or a margin nearer 0."
            )
        return assumed._replace(gap=copysign(min(abs(gap), max_gap), sign), pattern=pattern)

    aim = ProbabilityAim(evaluator, assumed, power, is_power=True)
    diluted_size = aim.compute_required_z(power) * evaluator.estimate_standard_error(design) * assumed.relative_error
    for _ in range(MAX_ITERATIONS):
        aim.alternative = build_alternative(diluted_size)
        factor = aim.measure_shortfall(design).factor
        diluted_size *= sqrt(min(max(factor, 0.1), 10))
        is_at_limit = abs(aim.alternative.gap) == max_gap
        if abs(factor - 1) < TOLERANCE or (is_at_limit and factor > 1):
            break
    if factor > 1 + (TOLERANCE if is_at_limit else 0.5):
        raise InvalidInput(
            f"No possible effect gives power={power:g} with {design.budget:,} subjects. Raise the budget or funds."
        )
    return build_alternative(diluted_size)
