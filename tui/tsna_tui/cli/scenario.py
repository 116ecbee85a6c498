"""Turns the options that `plan` and `simulate` share into outcome models, conditions and a design's fields."""

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import wraps
from inspect import Parameter, Signature, signature
from itertools import compress
from typing import Any, NamedTuple

import tsna_sdk
from tsna_sdk import Design, InvalidInput, Outcome, parse_number
from tsna_sdk.model.design_syntax import parse_cost, parse_factors, parse_interim_looks, parse_margin, parse_ratio
from tsna_sdk.model.formatting import format_list, quote_text
from tsna_tui.cli.options import resolve_strata
from tsna_tui.cli.output import print_warning
from tsna_tui.cli.scenario_options import (
    BasicOptions,
    ClusterOptions,
    ConditionOptions,
    CostOptions,
    DesignOptions,
    ModelOptions,
    PastDataOptions,
    move_to_panel,
)
from tsna_tui.parsing import PROVISIONAL_BUDGET

_MISSING_CLUSTER_OPTIONS = (
    "Clusters need --icc and --cluster-size, or past --data with a --cluster column. With --cost and --member-cost, "
    "`tsna plan` finds the best size."
)
# An alias is evaluated on first use, where a field's own type would load the simulator for every command.
type ArmModels = list[tsna_sdk.planning.Model]


class Scenario(NamedTuple):
    """The assumptions of a plan or a simulation."""

    design_fields: dict[str, Any]
    """All but the budget, the funds and the method."""
    models: ArmModels
    conditions: dict[str, Any]
    has_means: bool
    """False if only SDs were given."""
    all_strata: Sequence[str]
    """With those of a past trial that could not be simulated."""

    def check_cluster_size(self) -> None:
        """Raise `InvalidInput` if there are clusters whose size is not given."""
        if (clusters := self.conditions["clusters"]) and clusters.size is None:
            raise InvalidInput(_MISSING_CLUSTER_OPTIONS)


def add_scenario_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's first parameter by the scenario's options, since Typer has no groups of options."""
    groups = BasicOptions, CostOptions, ModelOptions, ConditionOptions, DesignOptions, ClusterOptions, PastDataOptions
    parameters_by_group = {group: signature(group).parameters for group in groups}

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        options: list[Any] = [
            group(**{name: arguments.pop(name) for name in parameters})
            for group, parameters in parameters_by_group.items()
        ]
        command(build_scenario(*options), **arguments)

    _, *own_parameters = signature(command).parameters.values()
    shared_parameters = [
        parameter.replace(annotation=move_to_panel(parameter.annotation, group.panel))
        for group, parameters in parameters_by_group.items()
        for parameter in parameters.values()
    ]
    run_command.__signature__ = Signature(  # type: ignore[attr-defined]
        [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in (*shared_parameters, *own_parameters)]
    )
    return run_command


def build_scenario(
    basic_options: BasicOptions,
    cost_options: CostOptions,
    model_options: ModelOptions,
    condition_options: ConditionOptions,
    design_options: DesignOptions,
    cluster_options: ClusterOptions,
    data_options: PastDataOptions,
) -> Scenario:
    """Validate the options, read any past trial, and combine them."""
    if sum(map(bool, (basic_options.sd, basic_options.rate, model_options.models, data_options.data))) != 1:
        raise InvalidInput("Describe the outcomes with one of --sd, --rate, --models or --data, as in --sd 3 1.")
    horizon_days = model_options.horizon_days
    if (horizon_days is not None and not basic_options.rate) or (model_options.loss_rate and horizon_days is None):
        raise InvalidInput("A time to event needs --rate and --horizon-days, as in --rate 0.3 0.4 --horizon-days 365.")
    past = _read_past_trial(data_options, design_options.control, next(iter(model_options.baseline or ()), None))
    clusters = _build_clustering(past.clusters if past else None, cluster_options, model_options)
    if (model_options.correlation or model_options.strata_share) and not (basic_options.sd or clusters):
        raise InvalidInput("--correlation and --strata-share go with --sd or clusters. With --data, name the columns.")
    strata = all_strata = resolve_strata(design_options.strata, design_options.strata_from)
    if past:
        # Clusters are not resampled, so their strata need not have every arm.
        arms = _select_shared_strata(past) if data_options.stratum and not clusters else list(past)
        # A past trial's arms are not a factorial's cells, so every cell resamples its control.
        models: ArmModels = [tsna_sdk.planning.Empirical(*arm) for arm in arms[-1 if design_options.factors else 0 :]]
        strata, all_strata = strata or _list_strata(arms), strata or _list_strata(list(past))
        is_binary = all(set(arm.values) <= {0, 1} for arm in past)
    else:
        models = _build_models(basic_options, model_options)
        is_binary = all(isinstance(model, tsna_sdk.planning.Bernoulli) for model in models)
    if model_options.strata_share and not strata:
        raise InvalidInput("--strata-share needs the strata, whose number matters. Add --strata or --strata-from.")
    if len(models) == 1 and not design_options.factors:
        raise InvalidInput("Give a value for each arm, with the control last, as in --sd 3 1.")

    arm_fields = _build_arm_fields(design_options, len(models), past)
    arm_names = Design(budget=PROVISIONAL_BUDGET, **arm_fields).arms
    design_fields = asdict(design_options) | {
        "outcome": Outcome("outcome" if past else data_options.outcome or "outcome", horizon_days=horizon_days),
        "binary": is_binary,
        "baseline": model_options.baseline or ("baseline" if model_options.correlation else None),
        "strata": strata,
        "margin": parse_margin(design_options.margin),
        "ratio": parse_ratio(design_options.ratio),
        "interim_looks": parse_interim_looks(design_options.interim_looks),
        "clustered": clusters is not None,
        "cluster_weight": cluster_options.cluster_weight,
        "cost": parse_arm_costs(cost_options.cost, arm_names, "--cost"),
    }
    for name in ("strata_from", "treatment", "control", "factors"):
        del design_fields[name]
    return Scenario(
        design_fields | arm_fields,
        models * len(arm_names) if len(models) == 1 else models,
        asdict(condition_options) | {"clusters": clusters},
        has_means=not basic_options.sd and len(models) > 1,
        all_strata=all_strata,
    )


def parse_arm_costs(texts: list[str] | None, arms: Sequence[str], option: str) -> float | dict[str, float] | None:
    """Parse one cost for all `arms`, one for each in their order, or `ARM=COST` for each."""
    if not texts or len(texts) == 1 or any("=" in text for text in texts):
        return parse_cost(texts)
    if len(texts) != len(arms):
        raise InvalidInput(
            f"{option} must have one value, or one for each arm, got {len(texts)}. "
            f"Their order is: {format_list(arms, 20)}."
        )
    return dict(zip(arms, map(parse_number, texts), strict=True))


def _build_arm_fields(
    options: DesignOptions, model_count: int, past: tsna_sdk.tables.PastTrial | None
) -> dict[str, Any]:
    """Return the design's fields that name its arms, from the options, a past trial or else their positions."""
    fields: dict[str, Any] = {}
    if model_count > 2 and not options.factors:
        names = past.names if past else [*(f"treatment-{number}" for number in range(1, model_count)), "control"]
        fields = {"treatment": names[:-1], "control": names[-1]}
    option_fields = {
        "factors": parse_factors(options.factors),
        "treatment": options.treatment,
        "control": None if past else options.control,
    }
    return fields | {name: value for name, value in option_fields.items() if value}


def _read_past_trial(
    options: PastDataOptions, control: str | None, baseline: str | None
) -> tsna_sdk.tables.PastTrial | None:
    """Read the table of --data, or return None if there is none."""
    arguments = {name: value for name, value in asdict(options).items() if value}
    if path := arguments.pop("data", None):
        return tsna_sdk.tables.read_past_trial(path, control=control, baseline=baseline, **arguments)
    if unused := [f"--{name}" for name in arguments if name != "outcome"]:
        raise InvalidInput(
            f"Only --data takes {format_list(unused)}. Without it, give --strata, or --cluster-size and --icc."
        )
    return None


def _build_clustering(
    measured: tsna_sdk.planning.Clustering | None, options: ClusterOptions, model_options: ModelOptions
) -> tsna_sdk.planning.Clustering | None:
    """Return the `measured` clusters with each option in place of its figure, or None if there are no clusters."""
    overrides = {"size": options.cluster_size, "icc": options.icc, "size_cv": options.size_cv}
    fields: dict[str, Any] = asdict(measured) if measured else {}
    fields |= {name: value for name, value in overrides.items() if value is not None}
    if not fields:
        return None
    if "icc" not in fields:
        raise InvalidInput(_MISSING_CLUSTER_OPTIONS)
    explained = {"correlation": model_options.correlation, "strata_share": model_options.strata_share}
    fields |= {name: value for name, value in explained.items() if value}
    return tsna_sdk.planning.Clustering(fields.pop("size", None), **fields)


def _build_models(basic_options: BasicOptions, options: ModelOptions) -> ArmModels:
    """Return a model for each value of --sd, --rate or --models."""
    if (horizon_days := options.horizon_days) is not None:
        return [
            tsna_sdk.planning.Exponential(rate, horizon_days, options.loss_rate) for rate in basic_options.rate or ()
        ]
    return [
        *(tsna_sdk.planning.Normal(0, sd, options.correlation, options.strata_share) for sd in basic_options.sd or ()),
        *map(tsna_sdk.planning.Bernoulli, basic_options.rate or ()),
        *map(_parse_model, options.models or ()),
    ]


def _parse_model(text: str) -> tsna_sdk.planning.Model:
    """Parse one value of --models, such as `normal:10,3`."""
    families: dict[tuple[str, int], Callable[..., tsna_sdk.planning.Model]] = {
        ("normal", 2): tsna_sdk.planning.Normal,
        ("bernoulli", 1): tsna_sdk.planning.Bernoulli,
        ("poisson", 1): tsna_sdk.planning.Poisson,
        ("negbin", 2): tsna_sdk.planning.NegativeBinomial,
    }
    name, *numbers = re.split("[:,]", text.lower())
    try:
        family, parameters = families[name, len(numbers)], [float(number) for number in numbers]
    except KeyError, ValueError:
        raise InvalidInput(
            f"--models takes normal:10,3 or bernoulli:0.3 or poisson:5 or negbin:5,2, got {quote_text(text)}."
        ) from None
    return family(*parameters)


def _list_strata(arms: list[tsna_sdk.tables.PastArm]) -> list[str]:
    return sorted({name for arm in arms for name in arm.strata or ()})


def _select_shared_strata(past: tsna_sdk.tables.PastTrial) -> list[tsna_sdk.tables.PastArm]:
    """Return the subjects of the strata that have every arm, since the others have nothing to resample for one."""
    strata_by_arm = [set(arm.strata or ()) for arm in past]
    shared_strata = set.intersection(*strata_by_arm)
    if not shared_strata:
        raise InvalidInput("No stratum has outcomes in every arm. Leave out --stratum.")
    if omitted_strata := sorted(set.union(*strata_by_arm) - shared_strata):
        print_warning(
            f"The simulation leaves out the strata that have no outcome in some arm: {format_list(omitted_strata)}."
        )
    arms = []
    for arm in past:
        is_kept = [name in shared_strata for name in arm.strata or ()]
        columns: list[Any] = [column and list(compress(column, is_kept)) for column in arm]
        arms.append(tsna_sdk.tables.PastArm(*columns))
    return arms
