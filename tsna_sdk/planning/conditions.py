"""Validates a simulation's inputs, and combines them into a scenario."""

from collections.abc import Sequence

from tsna_sdk.model.clustering import Clustering
from tsna_sdk.model.design import Design
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.numbers import clean_number, validate_boolean, validate_integer
from tsna_sdk.model.remedies import suggest_options
from tsna_sdk.planning.clusters import build_member_model
from tsna_sdk.planning.discrete import Bernoulli, Empirical
from tsna_sdk.planning.exponential import Exponential
from tsna_sdk.planning.model import Model, validate_models
from tsna_sdk.planning.scenario import Scenario

MAX_WAVES = 1_000


def build_scenario(
    design: Design,
    models: Sequence[Model],
    *,
    drift: float = 0.0,
    attrition: float = 0.0,
    selective_attrition: float | None = None,
    take_up_rate: float = 1.0,
    delay: float = 0.0,
    roster: bool = False,
    waves: int | None = None,
    clusters: Clustering | None = None,
) -> Scenario:
    """Validate the arguments of `simulate`, and return their scenario, whose effects are intention-to-treat."""
    validate_design(design, models)
    if design.primary_model.is_proportion and not all(isinstance(model, Bernoulli | Empirical) for model in models):
        raise InvalidInput("A binary design needs Bernoulli outcomes. Change the models or the design.")
    horizons = {model.horizon_days if isinstance(model, Exponential) else None for model in models}
    if horizons != {design.primary.horizon_days}:
        raise InvalidInput(
            "A time to event needs Exponential models with its horizon_days, and no other outcome takes them. Change "
            "the models or the design."
        )
    scenario = Scenario(
        design if clusters is None else design.replace(clustered=True),
        tuple(models),
        drift=clean_number(drift, "drift"),
        attrition=_parse_share(attrition, "attrition"),
        selective_attrition=selective_attrition and _parse_share(selective_attrition, "selective_attrition"),
        delay=_parse_share(delay, "delay"),
        roster=validate_boolean(roster, "roster"),
        waves=None if waves is None else validate_integer(waves, "waves", 1, MAX_WAVES),
    )
    if design.strata and not scenario.design.clustered and len({getattr(model, "strata", ()) for model in models}) > 1:
        raise InvalidInput("The arms' data have different strata. Merge or drop the strata that one arm lacks.")
    scenario = _apply_take_up(scenario, parse_take_up_rate(take_up_rate))
    return _apply_clusters(scenario, clusters) if scenario.design.clustered else scenario


def validate_design(design: object, models: Sequence[object]) -> None:
    """Raise `InvalidInput` unless `design` is a `Design`, with one of `models` for each arm."""
    if not isinstance(design, Design):
        raise InvalidInput(f"design must be a Design, such as Design(budget=400), got {type(design).__name__}.")
    validate_models(models, design.arms)


def parse_take_up_rate(value: float) -> float:
    """Return `value` as a float, or raise `InvalidInput` unless it is above 0 and at most 1."""
    if not 0 < (rate := clean_number(value, "take_up_rate")) <= 1:
        raise InvalidInput(f"take_up_rate must be a share > 0 and <= 1, got {value}. Give 0.6 for 60%.")
    return rate


def _parse_share(value: float, name: str) -> float:
    if not 0 <= (share := clean_number(value, name)) < 1:
        raise InvalidInput(f"{name} must be a share >= 0 and < 1, got {value}. Give 0.1 for 10%.")
    return share


def _apply_take_up(scenario: Scenario, rate: float) -> Scenario:
    """Give each treatment its effect in only the share `rate` of its subjects."""
    if rate == 1:
        return scenario
    *treatments, control = scenario.models
    pairs = zip(treatments, scenario.effects.tolist(), strict=True)
    return scenario._replace(models=(*(model.apply_take_up(effect, rate) for model, effect in pairs), control))


def _apply_clusters(scenario: Scenario, clusters: Clustering | None) -> Scenario:
    """Make clusters the randomized units. A cap applies to members, who are not drawn, so it is left out."""
    if clusters is None:
        raise InvalidInput(
            "A clustered trial needs its clusters' size and intraclass correlation. Give them with ",
            suggest_options(clusters=...),
            ".",
        )
    if not isinstance(clusters, Clustering):
        raise InvalidInput(f"clusters must be a Clustering, got {clusters!r}. Pass Clustering(size=25, icc=0.1).")
    models = tuple(build_member_model(model, clusters) for model in scenario.models)
    return scenario._replace(design=scenario.design.replace(cap=False), models=models, clusters=clusters)
