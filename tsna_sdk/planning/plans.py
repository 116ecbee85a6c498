"""A sized design, and its description."""

from collections.abc import Iterator
from typing import Literal

from tsna_sdk.allocation.costs import compute_mean_cost
from tsna_sdk.model.clustering import Clustering
from tsna_sdk.model.design import Design, Method
from tsna_sdk.model.formatting import format_number, format_probability, join_words
from tsna_sdk.model.records import Frozen, Readable
from tsna_sdk.planning.scenario import get_cluster_size

# A plan claims no saving if a larger share of its trials are in doubt.
MAX_DOUBTED_SHARE = 0.05
# A plan suggests `balanced` if adapting saves a smaller share of the subjects or money.
MIN_ADAPTIVE_SAVING = 0.05

Feature = Literal["plain", "covariates", "costs", "ratio", "adapting", "early stopping"]


class SavingStep(Frozen):
    """One row of a plan's savings: a trial that meets the same aim, with this feature and those of earlier rows.

    Attributes:
        feature: `plain`, `covariates`, `costs` or `ratio` for unequal fixed shares, `adapting` or `early stopping`.
        budget: The trial's sample size. With funds, it is what they pay for at the first shares.
        mean_subjects: How many subjects it uses on average.
        mean_spent: What it spends on average, or None without costs.
        saving: The share of the previous row's `amount` that it saves, or 0 within the Monte Carlo error.

    Example:
        >>> sized = planning.plan(planning.Normal(0, 1), planning.Normal(0, 1), budget=100, cost=[9, 1])
        >>> [step.feature for step in sized.savings]
        ['plain', 'costs', 'adapting']
    """

    feature: Feature
    budget: int
    mean_subjects: float
    mean_spent: float | None
    saving: float

    @property
    def amount(self) -> float:
        """`mean_spent` or, without costs, `mean_subjects`."""
        return self.mean_spent or self.mean_subjects


class Plan(Readable):
    """A sized design, with its simulated performance.

    Attributes:
        design: The design, ready for `Experiment.create`. Its `rationale` has the plan's assumptions.
        treated_share: The share of subjects that is expected to get a treatment.
        shares: Each arm's expected share, by name.
        clusters: The clusters that it is for. Its subjects are then clusters.
        best_cluster_size: The cluster size that costs least, if the plan was given `member_cost`.
        stratum_count: How many strata its subjects come from, or 0 if it has none.
        attrition: The share of outcomes that it expects to go missing.
        take_up_rate: The share of each treatment's subjects that it expects to take the treatment.
        mean_subjects: How many subjects it uses on average.
        mean_spent: What it spends on average, or None without costs.
        subjects_at_no_effect: How many it uses on average if the arms are equal.
        cautious_budget: The budget if the SD is at its 80th percentile, where a small past trial leaves that open.
        balanced_budget: How many an equally allocated trial needs, with no baseline, strata or early stopping.
        saved: That number less `mean_subjects`, or 0 if it is within the Monte Carlo error or in doubt.
        savings: A plain trial, and then what each of the design's features takes off.
        adaptive_saving: The share of subjects or money that adapting saves over `balanced`, with the same covariates
            and costs. It is None if that is its own method.
        suggested_method: `balanced` if that share is under 5%, and otherwise the design's method.
        worst_regret: The expected loss from a wrong choice, at the hardest gap.
        gap: The gap at which the figures below were taken.
        effects: Each treatment's mean less the control's at that gap, by name, among those who take it.
        minimum_detectable_effect: That gap, if the plan was given a power and either a budget or funds.
        best_treatment: The treatment with the best of those effects.
        contrast: The comparison that `power` and `coverage` describe, in words.
        effect_size: That comparison's true value.
        probability_right: The probability of choosing the best arm. In a factorial, one cell then leads by the gap.
        power: The probability that the contrast's 95% confidence interval wholly favors its better arm.
        factorial_powers: In a factorial design, the power of each kind of contrast at that gap, by name.
        coverage: How often that interval held the true effect.
        doubted: How often heavy tails put the result in doubt.
        replications: How many trials those figures come from.

    Example:
        >>> planning.plan(planning.Normal(0, 150), planning.Normal(0, 90), budget=400).design.pilot_size
        56
    """

    design: Design
    treated_share: float
    shares: dict[str, float]
    clusters: Clustering | None
    best_cluster_size: int | None
    stratum_count: int
    attrition: float
    take_up_rate: float
    mean_subjects: float
    mean_spent: float | None
    subjects_at_no_effect: float
    cautious_budget: int | None
    balanced_budget: int
    saved: int
    savings: tuple[SavingStep, ...]
    adaptive_saving: float | None
    suggested_method: Method
    worst_regret: float
    gap: float
    effects: dict[str, float]
    minimum_detectable_effect: float | None
    best_treatment: str
    contrast: str
    effect_size: float
    probability_right: float
    power: float
    factorial_powers: dict[str, float]
    coverage: float
    doubted: float
    replications: int

    @property
    def budget(self) -> int:
        """The design's budget. With funds, it is what they pay for at the first shares."""
        return self.design.budget

    @property
    def funds(self) -> float | None:
        """The design's funds, if it has costs and was not given a budget."""
        return self.design.funds

    def __str__(self) -> str:
        unit = "clusters" if self.clusters else "subjects"
        return "\n".join(
            [
                *_describe_sample(self, unit),
                *_describe_power(self),
                *_describe_conditions(self, unit),
                *_describe_savings(self, unit),
                f"Worst-case regret, the expected loss at the hardest gap: {format_number(self.worst_regret, 3)}.",
                f"Checked on {self.replications:,} simulated trials, whose intervals covered {self.coverage:.1%}.",
            ]
        )


def _describe_sample(plan: Plan, unit: str) -> Iterator[str]:
    design = plan.design
    pilot = f", with a pilot of {design.pilot_size:,}" if design.adapts else ""
    sample_size = design.budget
    mean_cost = compute_mean_cost(list(plan.shares.values()), design.costs) if design.costs else 0.0
    if design.funds is not None:
        sample_size = round(design.funds / mean_cost if design.early_stop else plan.mean_subjects)
        yield f"Funds: {format_number(design.funds)}, for about {sample_size:,} {unit}{pilot}."
    else:
        cost = f" They cost about {format_number(sample_size * mean_cost, 3)}." if design.cost else ""
        yield f"Budget: {sample_size:,} {unit} (the sample size){pilot}.{cost}"
    if clusters := plan.clusters:
        member_count = sample_size * get_cluster_size(clusters)
        spread = f" (CV {format_number(clusters.size_cv, 2)})" if clusters.size_cv else ""
        yield (
            f"That is about {member_count:,.0f} members, at {format_number(clusters.size, 3)} to a "
            f"cluster{spread} and an intraclass correlation of {format_number(clusters.icc, 2)}."
        )
    if plan.best_cluster_size:
        yield f"The cluster size that costs least for its precision is {plan.best_cluster_size:,}."
    if plan.stratum_count < len(design.strata):
        yield f"It takes whole strata from the roster: {plan.stratum_count:,} of the {len(design.strata):,}."
    prices = [f" at {format_number(cost)} each" for cost in design.costs] if design.costs else [""] * len(design.arms)
    shares = (f"{share:.0%} {arm}{price}" for (arm, share), price in zip(plan.shares.items(), prices, strict=True))
    yield f"Expected allocation: {', '.join(shares)}."


def _describe_power(plan: Plan) -> Iterator[str]:
    design, effect = plan.design, format_number(plan.effect_size, 3)
    margin = design.margins[design.treatments.index(plan.best_treatment)]
    if plan.minimum_detectable_effect is not None:
        yield f"Minimum detectable effect: {format_number(plan.gap, 3)}{' beyond the margin' if margin else ''}."
    if horizon_days := design.primary.horizon_days:
        yield f"Effects are days of restricted mean survival time, up to day {format_number(horizon_days)}."
    margin_kind = "non-inferiority margin" if margin < 0 else "margin"
    margin_text = f" and a {margin_kind} of {format_number(abs(margin), 3)}" if margin else ""
    power = f"At an effect size of {effect}{margin_text}, it has {format_probability(plan.power)} power"
    probability_right = format_probability(plan.probability_right)
    if design.factors:
        yield f"{power} for {plan.contrast}. Each contrast's power at that size:"
        yield from (f"  {format_probability(value):>4} {name}" for name, value in plan.factorial_powers.items())
        yield f"A cell that leads all others by that much is chosen with probability {probability_right}."
    else:
        yield f"{power}, and chooses the best arm with probability {probability_right}."
    other_effects = [format_number(value, 3) for name, value in plan.effects.items() if name != plan.best_treatment]
    if other_effects and not design.factors:
        assumption = (
            f"any other treatment has an effect of {other_effects[0]}"
            if len(set(other_effects)) == 1
            else f"the other treatments have effects of {join_words(other_effects)}"
        )
        comparison_count = len(design.treatments)
        yield f"That power is for {plan.contrast}, adjusted for {comparison_count} comparisons, when {assumption}."
    if plan.take_up_rate < 1:
        yield (
            f"That effect is on those who take the treatment. At {plan.take_up_rate:.0%} take-up, the "
            f"intention-to-treat effect is {format_number(plan.effect_size * plan.take_up_rate, 3)}."
        )


def _describe_conditions(plan: Plan, unit: str) -> Iterator[str]:
    design = plan.design
    if plan.attrition:
        yield f"The budget allows for {plan.attrition:.0%} attrition{' of members' if plan.clusters else ''}."
    if design.drops:
        yield "Arms can be dropped only as outcomes come in, so allocate one by one or in waves."
    if design.early_stop:
        yield (
            f"Stopping early to {design.stop_rule}, it uses {plan.mean_subjects:,.0f} {unit} on average, and "
            f"{plan.subjects_at_no_effect:,.0f} if there is no effect."
        )
    if design.interim_looks:
        yield "The power allows for the alpha that the planned interim analyses spend, and assumes no early stop."
    if plan.cautious_budget:
        size = f"budget {plan.cautious_budget:,}"
        if design.funds is not None:
            size = f"allow funds of {format_number(design.funds * plan.cautious_budget / design.budget, 3)}"
        yield f"The past trial is small. With the SD at its 80th percentile, {size}."


def _describe_savings(plan: Plan, unit: str) -> Iterator[str]:
    plain_trial = "plain 50:50 trial" if len(plan.design.arms) == 2 else "plain trial with equal arms"
    if plan.doubted > MAX_DOUBTED_SHARE:
        yield (
            f"Extreme outcomes put {plan.doubted:.0%} of these trials in doubt, so no saving is claimed. "
            "Consider a cap, or a less variable outcome."
        )
        return
    if any(step.saving for step in plan.savings):
        yield "What each feature saves over the row above, for the same aim:"
        yield from _format_savings_table(plan, plain_trial, unit)
        if not all(step.saving for step in plan.savings[1:]):
            yield "An unclear saving is within the Monte Carlo error."
    total_saving = 1 - plan.savings[-1].amount / plan.savings[0].amount
    if plan.mean_spent is not None and any(step.saving for step in plan.savings):
        yield f"In all, it spends {1 - total_saving:.0%} of what a {plain_trial} does."
    elif plan.mean_spent is None and plan.saved:
        yield f"In all, this saves {plan.saved:,} {unit} ({total_saving:.0%}) against a {plain_trial}."
    else:
        yield f"This saves no {unit if plan.mean_spent is None else 'money'} against a {plain_trial}."
    if (plan.design.adapts or plan.design.drops) and plan.suggested_method == "balanced":
        saving = f"only {plan.adaptive_saving:.0%}" if plan.adaptive_saving else "nothing"
        yield f"Adapting saves {saving} here. Consider the balanced method, which is simpler to run."


def _format_savings_table(plan: Plan, plain_trial: str, unit: str) -> Iterator[str]:
    """Yield a heading and a line for each step, with its mean subjects, its mean spending and its saving."""
    rows = [["", unit, "money", "saving"]]
    for index, step in enumerate(plan.savings):
        saving = f"{step.saving:.0%}" if step.saving else "unclear"
        label, saving = (f"+ {step.feature}", saving) if index else (plain_trial, "")
        rows.append([label, f"{step.mean_subjects:,.0f}", format_number(step.mean_spent, 3), saving])
    columns = (1, 3) if plan.mean_spent is None else (1, 2, 3)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (row[index].rjust(widths[index]) for index in columns)
        yield "  ".join(["", row[0].ljust(widths[0]), *cells]).rstrip()
