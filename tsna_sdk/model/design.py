"""The choices that are fixed before the first subject."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from math import ceil, sqrt
from os import PathLike
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_serializer, model_validator

from tsna_sdk.model import design_checks, design_fields
from tsna_sdk.model.covariate import Covariate
from tsna_sdk.model.design_checks import MAX_BUDGET as MAX_BUDGET
from tsna_sdk.model.design_checks import MIN_BUDGET as MIN_BUDGET
from tsna_sdk.model.design_syntax import read_design_file
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.factors import CrossedStrata, list_cells
from tsna_sdk.model.formatting import format_list, join_words, quote_text
from tsna_sdk.model.id_pattern import check_mask
from tsna_sdk.model.ids import clean_name, clean_text, match_key
from tsna_sdk.model.interim_schedule import validate_interim_looks
from tsna_sdk.model.outcome import Goal, Outcome
from tsna_sdk.model.outcome_models import OutcomeModel
from tsna_sdk.model.records import Frozen, describe_fields
from tsna_sdk.stats.boundaries import list_look_counts

Method = Literal["field", "paper", "balanced"]
StopRule = Literal["choose", "prove"]
ClusterWeight = Literal["members", "equal"]
AllocationRule = Literal["blocks", "minimization"]


class Design(Frozen):
    """A trial's budget, arms, outcomes and rules. Each field is a keyword argument, and only `budget` is needed.

    Args:
        budget: The total sample size. It includes subjects who are lost. With funds, it is an optional cap.
        treatment: The treatment arm's name. A trial can have up to 19 treatments.
        control: The control arm's name.
        outcome: What you measure on each subject. The first outcome is primary, and decides the choice.
        goal: Which way the outcome should go. It is maximize or minimize, for the primary outcome.
        binary: The primary outcome is yes or no. Under the field method, such a trial stays at 50:50.
        minimum: Lower outcomes are refused as typos.
        maximum: Higher outcomes are refused as typos.
        method: The allocation rule. field: shrunk Neyman shares in blocks; paper: Kato's Algorithm 1; balanced: fixed.
        pilot_fraction: The pilot's share of the budget. By default it is budget^(-1/3).
        baseline: A covariate measured before allocation. It adds precision. List the most predictive ones first.
        strata: Groups to randomize within. Name each one, as in north and south, or the levels of factors to cross.
        margin: What the treatment must win by. It is in outcome units. A negative margin tests non-inferiority.
        early_stop: Stop once the choice is clear. The budget is then a cap.
        stop_rule: What stopping early waits for. choose needs a clear choice, and prove a significant one.
        cap: Winsorize the outcomes. They are capped at the 1st and 99th percentiles, for heavy tails.
        ratio: Fixed weights for the arms. They are for the balanced method, with the control's last.
        keep_control: The control enrolls to the end. If not, it can be dropped like a treatment that falls behind.
        take_up: A yes-or-no outcome for who was treated. The result then gives the effect on those who were.
        clustered: Allocate clusters, measure members. The budget then counts clusters.
        cluster_weight: What counts equally in the effect. It is members, or equal for each cluster.
        id_pattern: A mask that every id must fit. In P-###, # is a digit; @ would be a letter, and ? either.
        rationale: Why the budget is this size. A plan fills in its assumptions, and the protocol prints them.
        subgroups: Baselines by which to estimate separate effects. A number is split at its terciles.
        factors: Each factor's levels, in place of treatment. The combinations are the arms; first levels are control.
        drop_arms: Drop treatments that fall behind. The field method does, unless factorial, blinded or monitored.
        cost: The cost of one subject, or one cluster. It can differ by arm, and a cheaper arm gets more subjects.
        funds: The total to spend, in the units of cost. Enrollment then ends when the money does.
        allocation: How arms are drawn. blocks: permuted blocks; minimization: a coin that balances the baselines.
        blinded: Hide the arms at home too, until the trial is unblinded. Sites then enroll with numbered kits.
        interim_looks: Planned analyses for a monitoring committee. They are shares of the budget, as in 0.5.

    Raises:
        InvalidDesign: A field is unknown, out of range or inconsistent with another.

    Example:
        >>> design = Design(budget=400, treatment="voucher", control="none", strata=["north", "south"])
        >>> design.arms, design.pilot_size
        (('voucher', 'none'), 56)
    """

    # If it is omitted, `derive_budget` replaces the default, and it is stored as None.
    budget: Annotated[int, Field(ge=MIN_BUDGET, le=MAX_BUDGET)] = 0
    treatment: str | Sequence[str] = "treatment"
    control: str = "control"
    outcome: str | Outcome | Sequence[str | Outcome] = "outcome"
    goal: Goal = "maximize"
    binary: bool = False
    minimum: float | None = None
    maximum: float | None = None
    method: Method = "field"
    pilot_fraction: Annotated[float, Field(gt=0, lt=1)] | None = None
    baseline: str | Covariate | Sequence[str | Covariate] | None = None
    if TYPE_CHECKING:
        strata: design_fields.StrataField = design_fields.StrataField()
    else:
        strata: Sequence[str] = ()
    margin: float | Mapping[str, float] = 0.0
    early_stop: bool = False
    stop_rule: StopRule = "choose"
    cap: bool = False
    ratio: Sequence[float] | None = None
    keep_control: bool = True
    take_up: str | None = None
    clustered: bool = False
    cluster_weight: ClusterWeight = "members"
    id_pattern: str | None = None
    rationale: str | None = None
    subgroups: Sequence[str] = ()
    factors: Mapping[str, Sequence[str]] | None = None
    drop_arms: bool | None = None
    cost: float | Mapping[str, float] | None = None
    funds: Annotated[float, Field(gt=0)] | None = None
    allocation: AllocationRule = "blocks"
    blinded: bool = False
    interim_looks: Sequence[float] = ()

    # Hidden from type checkers, which then take the arguments from the fields.
    if not TYPE_CHECKING:

        def __init__(self, /, **fields: Any) -> None:
            try:
                super().__init__(**fields)
            except ValidationError as invalid:
                raise design_checks.translate_validation_error(invalid, Design.model_fields) from None

    @model_validator(mode="before")
    @classmethod
    def _normalize_fields(cls, fields: Any) -> Any:
        return design_fields.normalize_fields(fields) if isinstance(fields, dict) else fields

    @field_validator("control")
    @classmethod
    def _validate_control(cls, name: str) -> str:
        return clean_name(name, "control name")

    @field_validator("id_pattern")
    @classmethod
    def _validate_id_pattern(cls, raw_value: str | None) -> str | None:
        if raw_value is None:
            return None
        check_mask(mask := clean_name(raw_value, "id pattern"))
        return mask

    @field_validator("rationale")
    @classmethod
    def _validate_rationale(cls, raw_value: str | None) -> str | None:
        return clean_text(raw_value, "rationale") if raw_value else None

    @field_validator("treatment", mode="before")
    @classmethod
    def _validate_treatments(cls, raw_value: Any) -> Any:
        return design_fields.validate_treatments(raw_value)

    # pydantic's own validation of a sequence would drop the factors of `CrossedStrata`.
    @field_validator("strata", mode="wrap")
    @classmethod
    def _validate_strata(cls, raw_value: Any, _handler: Any) -> tuple[str, ...]:
        return design_fields.validate_strata(raw_value)

    @field_validator("cost", mode="before")
    @classmethod
    def _validate_cost(cls, raw_value: Any) -> Any:
        return design_fields.validate_cost(raw_value)

    @field_validator("interim_looks", mode="before")
    @classmethod
    def _validate_interim_looks(cls, raw_value: Any) -> tuple[float, ...]:
        return validate_interim_looks(raw_value)

    @field_validator("ratio")
    @classmethod
    def _validate_ratio(cls, weights: Sequence[float] | None) -> tuple[float, ...] | None:
        return design_fields.validate_ratio(weights)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        for name in ("cost", "margin"):
            if isinstance(amounts := self.__dict__[name], Mapping):
                self.__dict__[name] = design_fields.match_arm_names(amounts, self.arms)
        design_checks.check_fields(self)
        if self.max_budget is None:
            self.__dict__["budget"] = design_checks.derive_budget(self)
        design_checks.check_sizes(self)
        return self

    @model_serializer(mode="wrap")
    def _serialize_as_declared(self, serialize: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        """Give crossed strata as their factors, and a derived budget as None."""
        declared = {"strata": self.stratum_factors or self.strata, "budget": self.max_budget}
        return {name: declared.get(name, value) for name, value in serialize(self).items()}

    @property
    def treatments(self) -> tuple[str, ...]:
        """The treatments' names."""
        return (self.treatment,) if isinstance(self.treatment, str) else tuple(self.treatment)

    @property
    def arms(self) -> tuple[str, ...]:
        """The arms' names: the treatments, and then the control."""
        return *self.treatments, self.control

    @property
    def primary(self) -> Outcome:
        """The outcome that decides the shares, the stop and the choice."""
        declared = self.outcome[0] if isinstance(self.outcome, tuple) else self.outcome
        return _build_primary_outcome(declared, self.goal, self.binary, self.minimum, self.maximum, self.cap)

    @property
    def primary_model(self) -> OutcomeModel:
        """The rules for the primary outcome's type."""
        return self.primary.model

    @property
    def other_outcomes(self) -> tuple[Outcome, ...]:
        """The outcomes after the primary one."""
        return self.outcome[1:] if isinstance(self.outcome, tuple) else ()

    @property
    def outcomes(self) -> tuple[Outcome, ...]:
        """All of the outcomes, the primary one first."""
        return self.primary, *self.other_outcomes

    @property
    def entered_outcomes(self) -> tuple[Outcome, ...]:
        """The outcomes that are recorded or imported, which are all but the composites."""
        return tuple(outcome for outcome in self.outcomes if not outcome.components)

    @property
    def _declared_baselines(self) -> Sequence[str | Covariate]:
        return (self.baseline,) if isinstance(self.baseline, str | Covariate) else self.baseline or ()

    @property
    def baselines(self) -> tuple[str, ...]:
        """The baselines' names."""
        return tuple(item if isinstance(item, str) else item.name for item in self._declared_baselines)

    @property
    def covariates(self) -> tuple[Covariate, ...]:
        """The baselines' declarations."""
        return tuple(Covariate(item) if isinstance(item, str) else item for item in self._declared_baselines)

    @property
    def stratum_factors(self) -> dict[str, tuple[str, ...]]:
        """The levels of each factor that the strata cross. It is empty if the strata were listed."""
        return dict(self.strata.factors) if isinstance(self.strata, CrossedStrata) else {}

    @property
    def arm_levels(self) -> dict[str, dict[str, str]]:
        """In the order of `arms`, each arm's level of each factor. It is empty unless the design is factorial."""
        if not self.factors:
            return {}
        control_cell, *treatment_cells = list_cells(self.factors)
        return dict(zip(self.arms, [*treatment_cells, control_cell], strict=True))

    @property
    def costs(self) -> tuple[float, ...] | None:
        """The cost of a subject in each arm, in the order of `arms`, or None."""
        cost = self.cost
        return None if cost is None else tuple(cost[arm] if isinstance(cost, Mapping) else cost for arm in self.arms)

    @property
    def max_budget(self) -> int | None:
        """The budget if it was given, or None if it is what `funds` pays for at the first shares."""
        return self.budget if "budget" in self.model_fields_set else None

    @property
    def margins(self) -> tuple[float, ...]:
        """What each treatment must win by."""
        margin = self.margin
        return tuple(margin.get(name, 0.0) if isinstance(margin, Mapping) else margin for name in self.treatments)

    @property
    def title(self) -> str:
        """The arms in a few words, as in `small and aide against regular`."""
        if self.factors:
            return f"a factorial of {join_words(list(self.factors))}"
        treatments = join_words(self.treatments) if len(self.treatments) <= 4 else f"{len(self.treatments)} treatments"
        return f"{treatments} against {self.control}"

    @property
    def first_shares(self) -> tuple[float, ...]:
        """Each arm's share until a pilot or a drop changes it. Without `ratio`, it goes as 1 over the root of cost."""
        weights = self.ratio or [1] * len(self.arms)
        if isinstance(self.cost, Mapping) and not self.ratio and self.method != "paper":
            # Relative to the least, so that equal costs give exactly the shares of no costs.
            weights = [sqrt(min(self.cost.values()) / self.cost[arm]) for arm in self.arms]
        return tuple(weight / sum(weights) for weight in weights)

    @property
    def pilot_size(self) -> int:
        """The subjects in the pilot, which expects at least 2 in each arm. Equal shares divide it evenly."""
        fraction, arms = self.pilot_fraction or self.budget ** (-1 / 3), len(self.arms)
        # Rounded first, so that float error cannot add a subject.
        size = arms * max(2, ceil(round(fraction * self.budget / arms, 8)))
        return max(size, ceil(round(2 / min(self.first_shares), 8))) if self.cost and self.adapts else size

    @property
    def adapts(self) -> bool:
        """Whether the second stage waits for the pilot's outcomes and depends on them."""
        return self.method == "paper" or (self.method == "field" and self.primary_model.adapts_shares)

    @property
    def randomization_unit(self) -> str:
        """What is allocated to an arm: `subject` or `cluster`."""
        return "cluster" if self.clustered else "subject"

    def format_stage(self, stage: str) -> str:
        """Return a subject's stage as tables show it. Unless the design adapts, every drawn arm's stage is `fixed`.

        Args:
            stage: The `stage` of a `Subject` or an `Allocation`.

        Returns:
            `fixed`, or `stage` itself.

        Example:
            >>> Design(budget=40, method="balanced").format_stage("adaptive")
            'fixed'
        """
        return "fixed" if stage in ("pilot", "adaptive") and not self.adapts else stage

    @property
    def drops(self) -> bool:
        """Whether arms that fall behind get no more subjects. Two arms always go on."""
        is_default = not (self.factors or self.blinded or self.interim_looks)
        is_enabled = is_default if self.drop_arms is None else self.drop_arms
        return is_enabled and self.method == "field" and not isinstance(self.treatment, str)

    @property
    def direction(self) -> int:
        """1 if a higher primary outcome is better, and -1 if a lower one is."""
        return self.primary.direction

    @property
    def looks(self) -> tuple[int, ...]:
        """The counts of first subjects, none of them pending, at which arms can be dropped or the trial stopped."""
        return list_look_counts(self.budget, self.pilot_size) if self.early_stop or self.drops else ()

    @classmethod
    def from_toml(cls, path: str | PathLike[str], **changes: Any) -> Design:
        """Read a design file, whose keys are the design's fields.

        It also takes the command line's spellings, such as `ratio = "1:1:2"` and `early-stop = true`.

        Args:
            path: The TOML file.
            changes: Fields to add to the file's, or to replace them.

        Returns:
            The design.

        Raises:
            FileError: The file cannot be read.
            InvalidDesign: It is not TOML, or its design cannot be run.

        Example:
            >>> _ = Path("design.toml").write_text('budget = 600\\ntreatment = ["small", "aide"]', "utf-8")
            >>> Design.from_toml("design.toml").arms
            ('small', 'aide', 'control')
        """
        return cls(**(read_design_file(path) | changes))

    def replace(self, **changes: Any) -> Design:
        """Make a checked copy with some fields changed.

        Args:
            changes: The new values, by field.

        Returns:
            The copy.

        Raises:
            InvalidDesign: The changed design cannot be run.

        Example:
            >>> Design(budget=400, outcome="yield_kg").replace(budget=600).outcome
            'yield_kg'
        """
        derived_fields = {"treatment", "control"} if changes.get("factors") else set()
        return Design(**(self.model_dump(exclude=derived_fields) | changes))

    def compares_rates(self, outcome: Outcome) -> bool:
        """Say whether an outcome is analyzed as yes or no. A cluster's mean of those is a share, and is not.

        Args:
            outcome: One of the design's.

        Returns:
            Whether it is.

        Example:
            >>> design = Design(budget=400, binary=True, clustered=True)
            >>> design.compares_rates(design.primary)
            False
        """
        return outcome.model.get_unit_model(self.clustered).is_proportion

    def check_new(self) -> None:
        """Reject values that a stored trial may have, but that are mistakes in a new one.

        Raises:
            InvalidDesign: There is one stratum, which is likely a column's name, or one name that is likely a list.

        Example:
            >>> Design(budget=400, strata=["school"]).check_new()
            Traceback (most recent call last):
            InvalidDesign: 'school' is the only stratum, ...
        """
        design_checks.check_new(self)

    def outcome_named(self, name: str | None) -> Outcome:
        """Find the declared outcome that a name means.

        Args:
            name: Its name in any letter case, or None for the primary one.

        Returns:
            The outcome.

        Raises:
            InvalidInput: There is none of that name.

        Example:
            >>> Design(budget=40, outcome=["reading", "math"]).outcome_named("Math").name
            'math'
        """
        if name is None:
            return self.primary
        key = match_key(clean_name(name, "outcome name"))
        for outcome in self.outcomes:
            if match_key(outcome.name) == key:
                return outcome
        raise InvalidInput(
            f"{quote_text(name)} is not an outcome. Use: {format_list(outcome.name for outcome in self.outcomes)}."
        )

    def check_stratum(self, stratum: object) -> str | None:
        """Find the declared stratum that a value means.

        Args:
            stratum: Its name, matched as ids are, or None in a design without strata. A crossed stratum is also
                its level by factor.

        Returns:
            The name as the design spells it, or None.

        Raises:
            InvalidInput: It is absent or unknown, or the design has no strata.

        Example:
            >>> Design(budget=40, strata=["north", "south"]).check_stratum("North ")
            'north'
        """
        if not self.strata:
            if stratum is not None:
                raise InvalidInput(
                    f"stratum must be omitted, since this trial declares no strata, got {quote_text(stratum)}."
                )
            return None
        if stratum is None or not str(stratum).strip():
            raise InvalidInput(f"stratum is required. Give one of: {format_list(self.strata)}.")
        indexes = _index_strata(tuple(self.strata))
        if isinstance(self.strata, CrossedStrata) and not (isinstance(stratum, str) and match_key(stratum) in indexes):
            stratum = str(self.strata.join_levels(stratum))
        index = indexes.get(match_key(clean_name(stratum, "stratum")))
        if index is None:
            raise InvalidInput(f"{quote_text(stratum)} is not a stratum. Give one of: {format_list(self.strata)}.")
        return self.strata[index]


describe_fields(Design)


@lru_cache(maxsize=16)
def _index_strata(strata: tuple[str, ...]) -> dict[str, int]:
    return {match_key(name): index for index, name in enumerate(strata)}


# Each write reads `Design.primary` several times, and an `Outcome` validates its fields when it is built.
@lru_cache(maxsize=16, typed=True)
def _build_primary_outcome(
    declared: object, goal: Goal, binary: bool, minimum: float | None, maximum: float | None, cap: bool
) -> Outcome:
    """Return `declared`, an outcome or its name, with the settings that the design holds for it."""
    if isinstance(declared, Outcome):
        return replace(declared, goal=goal, binary=binary, minimum=minimum, maximum=maximum, cap=cap)
    return Outcome(str(declared), goal, binary, minimum, maximum, cap)


def get_logged_name(design: Design, outcome: Outcome) -> str | None:
    """Return the name of `outcome` in readings and events, which is None for the primary outcome."""
    return outcome.name if outcome.name != design.primary.name else None
