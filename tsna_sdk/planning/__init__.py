"""Before a trial: outcome models, a simulator, the paper's theory and sample size."""

from tsna_sdk.model.clustering import Clustering
from tsna_sdk.planning.comparison import MethodComparison, compare_methods
from tsna_sdk.planning.discrete import Bernoulli, Empirical, NegativeBinomial, Poisson
from tsna_sdk.planning.exponential import Exponential
from tsna_sdk.planning.model import Model
from tsna_sdk.planning.normal import Normal
from tsna_sdk.planning.plans import Plan, SavingStep
from tsna_sdk.planning.regret_curves import save_regret_curves
from tsna_sdk.planning.sample_size import plan
from tsna_sdk.planning.simulator import Estimate, Simulation, simulate
from tsna_sdk.planning.theory import (
    MINIMAX_CONSTANT,
    PRINTED_MINIMAX_CONSTANT,
    average_ratio,
    bayes_limit,
    hardest_gap,
    ideal_ratio,
    largest_pilot_fraction,
    minimax_limit,
    misidentification_bound,
    printed_second_stage_share,
    variance_at,
    worst_case_ratio,
)

__all__ = [
    "MINIMAX_CONSTANT",
    "PRINTED_MINIMAX_CONSTANT",
    "Bernoulli",
    "Clustering",
    "Empirical",
    "Estimate",
    "Exponential",
    "MethodComparison",
    "Model",
    "NegativeBinomial",
    "Normal",
    "Plan",
    "Poisson",
    "SavingStep",
    "Simulation",
    "average_ratio",
    "bayes_limit",
    "compare_methods",
    "hardest_gap",
    "ideal_ratio",
    "largest_pilot_fraction",
    "minimax_limit",
    "misidentification_bound",
    "plan",
    "printed_second_stage_share",
    "save_regret_curves",
    "simulate",
    "variance_at",
    "worst_case_ratio",
]
