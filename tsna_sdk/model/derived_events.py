"""The events that the statistical rules compute: the pilot's result, the looks and the recommendation."""

from collections.abc import Mapping
from typing import Literal

from tsna_sdk.model.events import ERASED_TEXT, DerivedEvent
from tsna_sdk.model.formatting import format_split, join_words
from tsna_sdk.model.recommendation import Recommendation, build_placeholder_recommendation


def round_share(share: float) -> float:
    """Round a share that was computed from a withdrawn value to a whole percentage."""
    return round(share, 2)


def round_pilot_figures(
    w_hat: float, sds: dict[str, float | None], shares: dict[str, float], adapts: bool
) -> tuple[float, dict[str, float | None]]:
    """Return `w_hat` and `sds` to two digits. If they set no shares, drop them: two digits can reveal a yes or no."""
    if not adapts:
        return round_share(sum(list(shares.values())[:-1])), dict.fromkeys(sds)
    return round_share(w_hat), {arm: sd and float(f"{sd:.2g}") for arm, sd in sds.items()}


class PilotClosed(DerivedEvent):
    """π̂ was set.

    Attributes:
        w_hat: The ideal share for the treatments together, as the pilot measured it.
        pi_hat: The second stage's probability of a treatment.
        shares: Each arm's probability in the second stage, by name.
        sds: Each arm's residual SD in the pilot, or None with under two outcomes.
        observed: How many outcomes each arm had.
        explanation: The split, in words.
        reason: Why, if someone closed the pilot before its outcomes were in.
        recomputed: Whether this replaces an earlier π̂, after a correction.
        adapts: False in a trial whose shares do not wait for a pilot, where this changes nothing.
        rules: The version of the rules that computed it.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40, method="balanced"))
        >>> _ = trial.subscribe(lambda event: print(event.pi_hat), PilotClosed)
        >>> _ = trial.allocate_roster(range(12))
        0.5
    """

    type: Literal["pilot_closed"] = "pilot_closed"
    w_hat: float
    pi_hat: float
    shares: dict[str, float]
    sds: dict[str, float | None]
    observed: dict[str, int]
    explanation: str
    reason: str | None = None
    recomputed: bool = False
    adapts: bool = True

    personal_fields = {"w_hat": 0.5, "sds": {}, "explanation": ERASED_TEXT}

    def retain_fields(self, member: str | None) -> Mapping[str, object]:
        """Round the figures from which the other subjects' values would give the withdrawn one."""
        w_hat, sds = round_pilot_figures(self.w_hat, self.sds, self.shares, self.adapts)
        return {"w_hat": w_hat, "sds": sds}

    def _describe_action(self) -> str:
        if not self.adapts:
            return f"went on allocating {format_split(list(self.shares.values()))}" + (
                f": {self.reason}" if self.reason else ""
            )
        action = "revised the pilot's result" if self.recomputed else "closed the pilot"
        *treatments, _ = self.shares
        reason = f": {self.reason}" if self.reason else ""
        return f"{action}, sending {self.pi_hat:.1%} of the rest to {join_words(treatments)}{reason}"


class EnrollmentContinued(DerivedEvent):
    """An interim analysis dropped no arm, and did not stop enrollment.

    Attributes:
        information: The share of the budget that the look used: the first subjects, with none pending.
        could_stop: False if the outcomes were too few or too skewed for any stop, or the design allows none.
        rules: The version of the rules that made the decision.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=100, method="balanced", early_stop=True))
        >>> _ = trial.subscribe(lambda event: print(event.could_stop), EnrollmentContinued)
        >>> trial.record_many({row.subject: int(row.subject) for row in trial.allocate_roster(range(30))})
        False
    """

    type: Literal["enrollment_continued"] = "enrollment_continued"
    information: float
    could_stop: bool

    def _describe_action(self) -> str:
        return f"passed a planned look with {self.information:.0%} of the planned outcomes in"


class ArmsDropped(DerivedEvent):
    """An interim analysis dropped arms, which get no more subjects. Their pending outcomes still count.

    Attributes:
        information: The share of the budget that the look used: the first subjects, with none pending.
        could_stop: Whether the look could have ended enrollment instead.
        arms: Their names.
        shares: Each arm's probability from now on, by name.
        rules: The version of the rules that made the decision.

    Example:
        >>> trial = Experiment.create("star.tsna", Design(budget=600, treatment=["small", "aide"]))
        >>> _ = trial.subscribe(lambda event: print(event.arms), ArmsDropped)
        >>> for _ in range(2):
        ...     wave = [row for row in trial.allocate_roster(range(600), count=200) if not row.repeat]
        ...     trial.record_many({row.subject: int(row.subject) % 9 - 50 * (row.arm == "aide") for row in wave})
        ('aide',)
    """

    type: Literal["arms_dropped"] = "arms_dropped"
    information: float
    could_stop: bool
    arms: tuple[str, ...]
    shares: dict[str, float]

    def _describe_action(self) -> str:
        arms = join_words(self.arms)
        return f"reached a look that dropped {arms}, with {self.information:.0%} of the planned outcomes in"


class EnrollmentStopped(DerivedEvent):
    """The early-stopping rule ended enrollment.

    Attributes:
        information: The share of the budget that the look used: the first subjects, with none pending.
        rules: The version of the rules that made the decision.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=400, method="balanced", early_stop=True))
        >>> _ = trial.subscribe(lambda event: print(event.information), EnrollmentStopped)
        >>> wave = trial.allocate_roster(range(100))
        >>> trial.record_many({row.subject: int(row.subject) + 99 * (row.arm == "control") for row in wave})
        0.25
    """

    type: Literal["enrollment_stopped"] = "enrollment_stopped"
    information: float

    def _describe_action(self) -> str:
        return f"reached the early-stopping rule with {self.information:.0%} of the planned outcomes in"


class RecommendationIssued(DerivedEvent):
    """The trial finished, or its data changed afterward.

    Attributes:
        recommendation: The result.
        reason: Why, if someone finished the trial by hand.
        rules: The version of the rules that computed it.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> _ = trial.subscribe(lambda event: print(event.reason), RecommendationIssued)
        >>> _ = trial.finish(reason="no funding")
        no funding
    """

    type: Literal["recommendation_issued"] = "recommendation_issued"
    recommendation: Recommendation
    reason: str | None = None

    # Its difference from the next result would give the withdrawn value.
    personal_fields = {"recommendation": build_placeholder_recommendation(ERASED_TEXT)}

    def _describe_action(self) -> str:
        action = f"finished the trial ({self.reason})" if self.reason else "got the recommendation"
        return f"{action}: {self.recommendation.sentence}"


LookEvent = EnrollmentContinued | ArmsDropped | EnrollmentStopped
