"""The groups of options that `plan` and `simulate` share. Each field is one option."""

from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, get_args

from typer import Option

from tsna_tui.cli import options as o

MONEY_PANEL, DESIGN_PANEL = "Money", "Design"
_PER_ARM_OPTIONS = ("--sd", "--rate", "--models", "--cost", "--member-cost")


def move_to_panel(annotation: Any, panel: str | None) -> Any:
    """Return an option's `annotation`, with its help in `panel`. None is the first panel."""
    value_type, option = get_args(annotation)
    option = copy(option)
    option.rich_help_panel = panel
    return Annotated[value_type, option]


def _create_column_option(help_text: str) -> Any:
    return Option(help=help_text, metavar="COLUMN")


@dataclass
class BasicOptions:
    """Each arm's outcomes, in the common forms."""

    panel: ClassVar = None
    sd: Annotated[list[float] | None, Option(help="Each arm's SD, the control's last.", metavar="SD SD...")] = None
    rate: Annotated[
        list[float] | None, Option(help="Or each arm's rate of yes, as in 0.3 0.25.", metavar="RATE RATE...")
    ] = None


@dataclass
class CostOptions:
    """What subjects cost."""

    panel: ClassVar = MONEY_PANEL
    cost: Annotated[
        list[str] | None,
        Option(
            help="Each arm's cost for one subject or cluster, the control's last, or ARM=COST.", metavar="COST COST..."
        ),
    ] = None


@dataclass
class ModelOptions:
    """Each arm's outcomes, in more detail."""

    panel: ClassVar = "More about the outcomes"
    correlation: Annotated[
        float, Option(help="With --sd or clusters: the baselines' correlation with the outcome.")
    ] = 0.0
    baseline: Annotated[
        list[str] | None,
        Option(help="A baseline's name. Repeat it for each. With --data, the first is a column.", metavar="NAME"),
    ] = None
    horizon_days: Annotated[
        float | None, Option(help="Plan a time to event. --rate is then the share with the event by this day.")
    ] = None
    loss_rate: Annotated[float, Option(help="With --horizon-days: the share lost to follow-up by then.")] = 0.0
    strata_share: Annotated[float, Option(help="With --sd or clusters: the share of variance between strata.")] = 0.0
    models: Annotated[
        list[str] | None,
        Option(
            help="For each arm, normal:MEAN,SD bernoulli:RATE poisson:MEAN or negbin:MEAN,DISPERSION.",
            metavar="MODEL MODEL...",
        ),
    ] = None


@dataclass
class ConditionOptions:
    """What happens in the field. The fields are keyword arguments of the SDK's `plan` and `simulate`."""

    panel: ClassVar = "Field conditions"
    attrition: Annotated[float, Option(help="The share of outcomes that go missing.")] = 0.0
    take_up_rate: Annotated[float, Option(help="The share of a treatment's subjects who take it.")] = 1.0
    delay: Annotated[float, Option(help="The share of the budget enrolled while one outcome is awaited.")] = 0.0
    roster: Annotated[bool, o.declare_flag("--roster", "Subjects come on a roster, not one by one.")] = False
    waves: Annotated[int | None, Option(help="Outcomes come after each of this many waves.")] = None


@dataclass
class DesignOptions:
    """The fields of the design that name its arms or affect its performance."""

    panel: ClassVar = DESIGN_PANEL
    treatment: Annotated[list[str] | None, Option(help="A treatment's name. Repeat it for each.", metavar="NAME")] = (
        None
    )
    control: Annotated[
        str | None, Option(help="The control's name or, with --data, its value there.", metavar="NAME")
    ] = None
    early_stop: o.EarlyStop = False
    interim_looks: Annotated[
        list[str] | None, Option(metavar="0.5,0.75", help="Planned interim analyses, as shares of the budget.")
    ] = None
    strata: o.Strata = None
    strata_from: o.StrataFrom = None
    factors: o.Factors = None
    goal: o.Goal = "maximize"
    margin: o.Margin = None
    allocation: o.Allocation = "blocks"
    stop_rule: o.StopRule = "choose"
    pilot_fraction: o.PilotFraction = None
    cap: o.Cap = False
    ratio: o.Ratio = None
    drop_arms: o.DropArms = None
    keep_control: o.KeepControl = True


@dataclass
class ClusterOptions:
    """The clusters' parameters, which replace any that past data show."""

    panel: ClassVar = "Clusters"
    icc: Annotated[float | None, Option(help="The intraclass correlation: the variance share between clusters.")] = None
    cluster_size: Annotated[float | None, Option(help="The mean number of members in a cluster.")] = None
    size_cv: Annotated[
        float | None, Option("--cluster-size-cv", "--size-cv", help="The SD of clusters' sizes over their mean.")
    ] = None
    cluster_weight: o.ClusterWeight = "members"


@dataclass
class PastDataOptions:
    """A past trial's table, and how to read it."""

    panel: ClassVar = "Past data, in place of --sd or --rate"
    data: Annotated[Path | None, Option(help="A past trial, to resample.", metavar="TABLE")] = None
    arm: Annotated[str | None, _create_column_option("Its column of arms.")] = None
    outcome: o.OutcomeColumn = None
    stratum: Annotated[str | None, _create_column_option("Its column of strata.")] = None
    cluster: Annotated[str | None, _create_column_option("Its column of clusters.")] = None
    missing: o.Missing = None
    accept: o.Accept = None
    sheet: o.Sheet = None
    decimal: o.Decimal = None


def expand_per_arm_options(arguments: list[str]) -> list[str]:
    """Rewrite `--sd 3 1` as `--sd 3 --sd 1`, since an option cannot take a variable number of values."""
    expanded: list[str] = []
    for argument in arguments:
        if len(expanded) >= 2 and expanded[-2] in _PER_ARM_OPTIONS and not argument.startswith("-"):
            expanded.append(expanded[-2])
        expanded.append(argument)
    return expanded
