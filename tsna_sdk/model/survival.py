"""The description of a time-to-event outcome that accompanies its effect."""

from tsna_sdk.model.formatting import format_labeled_p_value
from tsna_sdk.model.recommendation import Comparison, format_ratio
from tsna_sdk.model.records import Frozen


class SurvivalCurve(Frozen):
    """One arm's Kaplan-Meier curve.

    Attributes:
        count: The subjects, or members, who have a time.
        event_count: Their events, at any time.
        censored_early_count: Those who were censored before the horizon.
        follow_up_days: The longest time.
        median_days: The median survival time, if the curve falls that far.
        restricted_mean: The area under the curve up to the horizon, or None if follow-up ends before that.
        standard_error: That of `restricted_mean`, allowing for any clusters.
        days: The days at which the curve starts, steps and ends, up to the horizon.
        survival: The share with no event after each of those days.
        at_risk: The number at risk on each of `Survival.risk_days`.
    """

    count: int
    event_count: int
    censored_early_count: int
    follow_up_days: float
    median_days: float | None
    restricted_mean: float | None
    standard_error: float | None
    days: tuple[float, ...]
    survival: tuple[float, ...]
    at_risk: tuple[int, ...]

    def list_corners(self) -> list[tuple[float, float]]:
        """List the points, as days and shares, that straight lines join into the step function."""
        steps = zip(self.days, (1.0, *self.survival), self.survival, strict=False)
        return [point for day, before, after in steps for point in ((day, before), (day, after))]


class Survival(Frozen):
    """The curves of a time-to-event outcome, and its hazards compared over all of the follow-up.

    Attributes:
        horizon_days: The outcome's horizon.
        risk_days: The days on which the numbers at risk are counted.
        curves: By arm, for each that has a time.
        hazard_ratios: By treatment, from a Cox model with no covariates, unless an arm has no event.
        log_rank_p_values: By treatment. With clusters, it is that of the robust score test.
        strata: The factors by which both are stratified.
    """

    horizon_days: float
    risk_days: tuple[float, ...]
    curves: dict[str, SurvivalCurve]
    hazard_ratios: dict[str, Comparison]
    log_rank_p_values: dict[str, float]
    strata: tuple[str, ...]

    def describe_hazards(self) -> list[str]:
        """Return a line for each treatment that has a log-rank test, with its hazard ratio."""
        texts = {arm: format_ratio(ratio) for arm, ratio in self.hazard_ratios.items()}
        return [
            f"Hazard ratio of {arm} (95% CI): {texts.get(arm, 'not estimable')}, "
            + format_labeled_p_value(p_value, "log-rank p")
            for arm, p_value in self.log_rank_p_values.items()
        ]
