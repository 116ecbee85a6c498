"""The complete analysis of a trial or of a table: what the commands, the console and the report present."""

from math import sqrt
from typing import Any, Literal

from pydantic import Field, PrivateAttr
lazy import narwhals

from tsna_sdk.model.data_frames import Backend, check_backend
from tsna_sdk.model.design import Design
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.recommendation import Comparison, Recommendation
from tsna_sdk.model.records import Frozen, Readable
from tsna_sdk.model.survival import Survival
lazy from tsna_sdk.model.display.analysis import build_tables, render_analysis_html, render_analysis_text
lazy from tsna_sdk.model.display.table import Table

Estimand = Literal["itt", "between_treatments", "main_effect", "interaction", "cace"]
_TEXT_COLUMNS = ("outcome", "estimand", "contrast", "subgroup")
_NUMBER_COLUMNS = (
    *("effect", "standard_error", "degrees_of_freedom", "low", "high"),
    *("p_value", "adjusted_p_value", "randomization_p_value", "control_mean"),
)


class Estimate(Comparison):
    """One contrast of the arms on one outcome. It has the fields of `Comparison` too.

    Attributes:
        outcome: The outcome's name.
        estimand: `itt` for a treatment against the control, by intention to treat; `between_treatments`; a factorial's
            `main_effect` or `interaction`; or `cace`, the complier average causal effect.
        contrast: What is compared, as in `small - regular`.
        treatment: The treatment's name, if the contrast is with the control.
        weights: The coefficient of each arm's mean in the contrast.
        subgroup: The subgroup, as in `sex: female`, or None for the whole sample.
        subgroup_variable: The baseline that defines it, or `stratum` or `site`.
        subgroup_level: Its level of that variable.
        count: The outcomes that were analyzed in the arms that are compared.
        control_mean: The control's unadjusted mean, in the same subgroup.
        randomization_p_value: The two-sided p-value from repeating the randomization, with no adjustment.

    Example:
        >>> path = Path("past.csv")
        >>> _ = path.write_text("arm,kg\\n1,9\\n1,7\\n1,8\\n0,4\\n0,6\\n0,5\\n", "utf-8")
        >>> estimate = tables.analyze_table(path, arm="arm", outcome="kg").estimates[0]
        >>> estimate.contrast, round(estimate.effect, 6), estimate.control_mean
        ('1 - 0', 3.0, 5.0)
    """

    outcome: str
    estimand: Estimand
    contrast: str
    treatment: str | None = None
    weights: dict[str, float]
    subgroup: str | None = None
    subgroup_variable: str | None = None
    subgroup_level: str | None = None
    count: int
    control_mean: float | None = None
    randomization_p_value: float | None = None


class Summary(Frozen):
    """One arm's observed values. The mean of a yes-or-no variable is its share of yeses."""

    count: int
    mean: float | None
    sd: float | None

    @property
    def event_count(self) -> int:
        """The yeses, if the variable is yes or no."""
        return round(self.count * (self.mean or 0))

    def compute_standardized_difference(self, control: Summary) -> float | None:
        """Return this mean minus that of `control`, over the root of their mean variance."""
        if self.sd is None or control.sd is None or not self.sd + control.sd:
            return None
        return ((self.mean or 0) - (control.mean or 0)) / sqrt((self.sd**2 + control.sd**2) / 2)


class OutcomeSummary(Frozen):
    """One outcome's result, with its values as they were recorded. In a clustered trial those are the members'.

    Attributes:
        outcome: Its declaration.
        result: The arm that it favors, with the fitted model, any doubts and the notes.
        arms: Its count, mean and SD by arm.
        risk_ratios: For a yes-or-no outcome, each treatment's rate over the control's.
        uncompared_counts: By arm, the randomized units whose block has no other arm.
        icc: The intraclass correlation, in a clustered trial.
        survival: For a time to event, its curves, hazard ratios and log-rank tests. `arms` is then of pseudo-values.
    """

    outcome: Outcome
    result: Recommendation
    arms: dict[str, Summary]
    risk_ratios: dict[str, Comparison]
    uncompared_counts: dict[str, int]
    icc: float | None
    survival: Survival | None = Field(default=None, exclude_if=lambda survival: survival is None)


class BalanceRow(Frozen):
    """A numeric baseline, or one category of a baseline, over all who were randomized.

    Attributes:
        baseline: The baseline's name, or `Stratum`.
        category: The category whose share this is, if any.
        arms: Its count, mean and SD by arm.
        differences: Each treatment against the control, in the regression with blocks. Strata have none.
        standardized_differences: By treatment, the difference in means over the root of the arms' mean variance.
    """

    baseline: str
    category: str | None
    arms: dict[str, Summary]
    differences: dict[str, Comparison]
    standardized_differences: dict[str, float | None]


class Balance(Frozen):
    """The baselines by arm, and Hansen and Bowers' joint test that they differ only by chance.

    Attributes:
        rows: One for each numeric baseline and each common category.
        statistic: The test's chi-squared statistic, if any baseline varies within the blocks.
        degrees_of_freedom: Those of the statistic.
        p_value: The test's p-value.
    """

    rows: tuple[BalanceRow, ...] = ()
    statistic: float | None = None
    degrees_of_freedom: int | None = None
    p_value: float | None = None


class Attrition(Frozen):
    """One outcome's missing values. In a clustered trial they are counted in members.

    Attributes:
        outcome: The outcome's name.
        observed: By arm, the values that were recorded.
        missing: By arm, those that are missing. For a secondary outcome, that includes any that are pending.
        differences: By treatment, its share of missing values minus the control's, if any value is missing.
        bounds: By treatment, Lee's bounds on its effect, if it or the control has a missing value.
        bounds_intervals: By treatment, the 95% confidence interval that covers both bounds.
    """

    outcome: str
    observed: dict[str, int]
    missing: dict[str, int]
    differences: dict[str, Comparison]
    bounds: dict[str, tuple[float, float]]
    bounds_intervals: dict[str, tuple[float, float]]


class SubgroupLevel(Frozen):
    """One subgroup's name, its count of outcomes, and the arm with its best estimate."""

    name: str
    count: int
    arm: str | None


class SubgroupAnalysis(Frozen):
    """The test of whether the effects on one outcome differ between the levels of one variable.

    Attributes:
        outcome: The outcome's name.
        variable: The baseline's name, or `stratum` or `site`.
        levels: The subgroups. Their effects are among `Analysis.estimates`.
        p_value: That of the interaction test, over all treatments and levels.
        adjusted_p_value: Adjusted for the outcome's other declared subgroup variables (Holm). Strata and sites have
            none.
        is_exploratory: Whether the variable was not declared before the first view of the results.
        recommendation: The arm to choose at each level, if the evidence supports different choices.
        sentence: The conclusion, in words.
    """

    outcome: str
    variable: str
    levels: tuple[SubgroupLevel, ...]
    p_value: float | None
    adjusted_p_value: float | None
    is_exploratory: bool
    recommendation: dict[str, str] | None
    sentence: str


class SensitivityAnalysis(Frozen):
    """The best treatment's effect on the primary outcome under another analysis, and the arm that this would favor.

    For Lee's bounds, `bounds` replaces the effect, and the comparison's interval covers both.
    """

    analysis: str
    comparison: Comparison
    favors: str
    bounds: tuple[float, float] | None = None


class LeaveOneOut(Frozen):
    """The result without one `value` of the arm `value_arm`: the best treatment's `effect`, and the chosen `arm`."""

    value: float
    value_arm: str
    effect: float
    arm: str


class Analysis(Readable):
    """Every estimate of a trial or a table, with its balance, attrition and subgroups.

    Attributes:
        design: The design that was analyzed. For a table it is built from the columns. JSON omits it.
        arms: The arms' names, with the control last.
        source: The table's name, or None for a trial.
        is_final: False while a trial is under way.
        is_randomization_verified: Whether TSNA drew every arm, so that `verify` can check it.
        recommendation: The arm to choose, on the primary outcome.
        estimates: The effects, outcome by outcome, and then those within subgroups.
        outcomes: For each outcome, its `result`, its count, mean and SD in `arms`, any `risk_ratios`, and its `icc`.
            A time to event has `survival`, with `curves`, `hazard_ratios` and `log_rank_p_values` by arm.
        balance: The baselines by arm as `rows`, and the `p_value` of their joint test.
        attrition: For each outcome, the `observed` and `missing` counts, their `differences`, and Lee's `bounds`.
        subgroups: For each outcome and variable, the `levels`, the interaction's `p_value` and `adjusted_p_value`,
            `is_exploratory`, any `recommendation` by level, and a `sentence`.
        sensitivity: In a report, the primary effect under other analyses.
        leave_one_out: In a report, the primary result without its most influential value.
        permutations: The number of re-randomizations behind each `randomization_p_value`, or 0.
        notes: What a reader should know of the whole analysis. Each outcome's result has its own notes.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40, outcome="kg", method="balanced"))
        >>> trial.record_many({row.subject: int(row.subject) for row in trial.allocate_roster(range(40))})
        >>> [(estimate.outcome, estimate.contrast) for estimate in trial.analyze().estimates]
        [('kg', 'treatment - control')]
    """

    design: Design = Field(exclude=True, repr=False)
    arms: tuple[str, ...]
    source: str | None
    is_final: bool
    is_randomization_verified: bool
    recommendation: Recommendation
    estimates: tuple[Estimate, ...]
    outcomes: tuple[OutcomeSummary, ...]
    balance: Balance
    attrition: tuple[Attrition, ...]
    subgroups: tuple[SubgroupAnalysis, ...]
    sensitivity: tuple[SensitivityAnalysis, ...] = ()
    leave_one_out: LeaveOneOut | None = None
    permutations: int = 0
    notes: tuple[str, ...] = ()
    _provenance: object = PrivateAttr(None)

    @property
    def tables(self) -> dict[str, Table]:
        """The tables of a paper, by name, with their numbers rounded."""
        return build_tables(self)

    def __str__(self) -> str:
        return render_analysis_text(self)

    def _repr_html_(self) -> str:
        return render_analysis_html(self)

    def select_estimates(
        self, outcome: str | None = None, estimand: Estimand | None = None, subgroup_variable: str | None = None
    ) -> list[Estimate]:
        """List some of the estimates.

        Args:
            outcome: Only those on this outcome. The default is all outcomes.
            estimand: Only those of this kind. The default is all kinds.
            subgroup_variable: Those within this variable's levels. The default is those of the whole sample.

        Returns:
            The estimates, in order.

        Example:
            >>> trial = Experiment.create("star.tsna", Design(budget=60, treatment=["small", "aide"]))
            >>> [estimate.contrast for estimate in trial.analyze().select_estimates(estimand="between_treatments")]
            ['small - aide']
        """
        return [
            estimate
            for estimate in self.estimates
            if outcome in (None, estimate.outcome)
            and estimand in (None, estimate.estimand)
            and subgroup_variable == estimate.subgroup_variable
        ]

    def to_frame(self, backend: Backend = "pandas") -> Any:
        """Return the estimates as a data frame, with the interval's ends as `low` and `high`.

        Args:
            backend: The library whose frame it is. TSNA installs neither.

        Returns:
            A row for each estimate.

        Raises:
            InvalidInput: `backend` is neither of those, or is not installed.

        Example:
            >>> Experiment.create("maize.tsna", Design(budget=40)).analyze().to_frame("polars")["contrast"].to_list()
            ['treatment - control']
        """
        check_backend(backend)
        rows = [
            dict(estimate) | dict(zip(("low", "high"), estimate.interval or (None, None), strict=True))
            for estimate in self.estimates
        ]
        # With an explicit string type, older pandas converts None to "None".
        types: dict[str, Any] = dict.fromkeys(_TEXT_COLUMNS, narwhals.String if backend == "polars" else None)
        types |= dict.fromkeys(_NUMBER_COLUMNS, narwhals.Float64) | {"count": narwhals.Int64}
        series = {
            name: narwhals.new_series(name, [row[name] for row in rows], dtype, backend=backend).to_native()
            for name, dtype in types.items()
        }
        return narwhals.from_dict(series, backend=backend).to_native()
