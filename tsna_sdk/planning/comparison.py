"""Compares the allocation methods by simulation."""

from typing import Any, Literal, NamedTuple, get_args

from tsna_sdk.model.design import Design, Method
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.formatting import quote_text
from tsna_sdk.model.job_results import Progress
from tsna_sdk.model.numbers import clean_number
from tsna_sdk.planning.conditions import build_scenario, validate_design
from tsna_sdk.planning.model import Model
from tsna_sdk.planning.run_cost import warn_if_expensive
from tsna_sdk.planning.scenario import compute_hardest_gap, compute_max_gap, shift_to_gap
from tsna_sdk.planning.simulator import Simulation, choose_worker_count, run_trials, validate_run_options

# In units of the hardest gap. Both signs, since drift and ties do not treat the arms alike.
CURVE_GAP_MULTIPLES = (-4, -3, -2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4)
MAX_CURVE_REPLICATIONS = 20_000


class MethodComparison(NamedTuple):
    """The methods on one scenario. `paper` is among them only with two arms in blocks.

    Attributes:
        results: By method, the result in the scenario that was asked for.
        curves: By method, the results along a range of gaps.

    Example:
        >>> arms = planning.Normal(0.2, 3), planning.Normal(0, 1)
        >>> list(planning.compare_methods(Design(budget=100), *arms, replications=100).results)
        ['field', 'paper', 'balanced']
    """

    results: dict[str, Simulation]
    curves: dict[str, list[Simulation]]


def compare_methods(
    design: Design,
    *models: Model,
    replications: int,
    gap: float | Literal["hardest"] | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> MethodComparison:
    """Simulate a design under each method, and trace each one's regret against the gap.

    Args:
        design: The design. Its own method is ignored.
        models: Each arm's outcomes, in the order of `design.arms`.
        replications: How many trials to run for each method.
        gap: One treatment's lead over all other arms, or `hardest`. By default, the models keep their means.
        progress: Called as trials are run.
        options: Those of `simulate`.

    Returns:
        The results and the curves.

    Raises:
        InvalidInput: The models, the design and the options do not go together.

    Example:
        >>> arms = planning.Normal(0, 3), planning.Normal(0, 1)
        >>> results, curves = planning.compare_methods(Design(budget=100), *arms, replications=100, gap=0.3)
        >>> round(results["field"].gap, 2), len(curves["field"])
        (0.3, 13)
    """
    validate_design(design, models)
    if isinstance(gap, str) and gap != "hardest":
        raise InvalidInput(f"gap must be a number or 'hardest', got {quote_text(gap)}.")
    design.check_new()
    seed, worker_count = options.pop("seed", None), choose_worker_count(options.pop("workers", None))
    validate_run_options(replications, seed)
    scenario = build_scenario(design, models, **options)
    design = design.replace(clustered=scenario.design.clustered)
    hardest_gap = compute_hardest_gap(models, design.budget) * scenario.unit_sd_ratio
    # The hardest gap and the curves' gaps are already by intention to treat.
    curve_options: dict[str, Any] = options | {"take_up_rate": 1.0}
    if gap == "hardest":
        runs = [(shift_to_gap(design, models, hardest_gap), replications, curve_options)]
    else:
        runs = [
            (models if gap is None else shift_to_gap(design, models, clean_number(gap, "gap")), replications, options)
        ]
    for multiple in CURVE_GAP_MULTIPLES:
        gap_unit = min(hardest_gap, compute_max_gap(design, models, multiple or -1) / max(CURVE_GAP_MULTIPLES))
        curve_models = shift_to_gap(design, models, multiple * gap_unit)
        runs.append((curve_models, min(replications, MAX_CURVE_REPLICATIONS), curve_options))
    allows_paper = len(models) == 2 and design.allocation == "blocks" and not design.primary_model.is_censorable
    methods = [method for method in get_args(Method) if method != "paper" or allows_paper]
    completed_count, total_count = 0, len(methods) * sum(trial_count for _, trial_count, _ in runs)
    warn_if_expensive(scenario, total_count, worker_count)

    def report_progress(trial_count: int, _: int) -> None:
        if progress:
            progress(completed_count + trial_count, total_count)

    comparison = MethodComparison({}, {})
    for method in methods:
        results = []
        method_design = design.replace(
            method=method,
            ratio=design.ratio if method == "balanced" else None,
            drop_arms=design.drop_arms if method == "field" else None,
        )
        for run_models, trial_count, run_options in runs:
            scenario = build_scenario(method_design, run_models, **run_options)
            results.append(run_trials(scenario, trial_count, seed, worker_count, report_progress))
            completed_count += trial_count
        comparison.results[method], *comparison.curves[method] = results
    return comparison
