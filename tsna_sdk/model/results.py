"""A trial's status and summaries. The text is ASCII, so that it prints in any terminal."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from pydantic import Field

from tsna_sdk.model import html
from tsna_sdk.model.formatting import format_count, format_number
from tsna_sdk.model.interim_schedule import InterimProgress
from tsna_sdk.model.money import format_money, round_money
from tsna_sdk.model.recommendation import Recommendation
from tsna_sdk.model.records import Readable
from tsna_sdk.model.sites import SiteStatus

Stage = Literal["pilot", "waiting", "adaptive", "follow_up", "finished"]
Action = Literal["close_pilot", "extend_pilot", "set_budget", "close_enrollment", "finish"]
POOLED_ARM = "all arms"
"""The name of the one group that stands for the arms while they are hidden."""


@dataclass(frozen=True)
class Counts:
    """How many values of one outcome are in.

    Attributes:
        observed: Those with a value.
        missing: Those marked missing.
        pending: Those that are due.

    Example:
        >>> trial = Experiment.create("star.tsna", Design(budget=40, outcome=["reading", "math"]))
        >>> _ = trial.allocate("p1")
        >>> print(trial.status().other_outcomes["math"])
        0 observed, 0 missing, 1 pending
    """

    observed: int
    missing: int
    pending: int

    def __str__(self) -> str:
        return f"{self.observed:,} observed, {self.missing:,} missing, {self.pending:,} pending"


class ArmStatus(Readable):
    """One arm's counts, and the SD of its outcomes so far.

    Attributes:
        allocated: How many subjects the arm has, apart from void ones.
        observed: Those with an outcome.
        missing: Those marked missing, or withdrawn with no outcome that counts.
        pending: Those whose outcome is due.
        sd: The outcomes' standard deviation, or None with under two. See `Status.pooled`.
        variance: Its square.
        dropped: Whether an interim analysis dropped it, so that it gets no more subjects.
        members: In a clustered trial, its members' primary outcomes. The other figures are then of clusters.
        withdrawn: How many of its subjects withdrew. Each is also among the observed or the missing.
        void: How many more were allocated to it in error.

    Example:
        >>> print(Experiment.create("maize.tsna", Design(budget=40)).status().arms["control"])
        0 allocated, 0 observed, 0 missing, 0 pending, SD -, variance -
    """

    allocated: int
    observed: int
    missing: int
    pending: int
    sd: float | None
    variance: float | None
    dropped: bool = False
    members: Counts | None = None
    withdrawn: int = 0
    void: int = 0

    def __str__(self) -> str:
        members = f"; members: {self.members}" if self.members else ""
        return (
            f"{self.allocated:,} allocated, {self.observed:,} observed, {self.missing:,} missing, "
            f"{self.pending:,} pending, SD {format_number(self.sd)}, variance {format_number(self.variance)}{members}"
            + (f"; {self.withdrawn:,} withdrawn" if self.withdrawn else "")
            + (f"; {self.void:,} void" if self.void else "")
            + ("; dropped" if self.dropped else "")
        )


@dataclass(frozen=True)
class ConsumerStatus:
    """A named consumer's progress through the log.

    Attributes:
        name: Its name.
        position: The sequence number up to which it is done.
        behind: How many events of the types that it handles follow that.
        problem: The event at which its handler last raised, and the error, until it gets past that.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> _ = trial.consume("texts", print, SubjectAllocated), trial.allocate("plot-1")
        >>> print(trial.status().consumers["texts"])
        texts: 1 event behind
    """

    name: str
    position: int
    behind: int
    problem: str | None

    def __str__(self) -> str:
        progress = f"{format_count(self.behind, 'event')} behind" if self.behind else "up to date"
        return f"{self.name}: {progress}" + (f", stuck at {self.problem}" if self.problem else "")


class Status(Readable):
    """A trial's stage and counts. It holds no comparison of means until the trial has finished.

    Attributes:
        stage: `pilot`, `waiting`, `adaptive`, `follow_up` or `finished`.
        budget: How many subjects the trial may have. `Design.budget` stays as it was planned. With `funds` it is an
            estimate, which is exact once they have run out.
        allocated: How many it has, apart from void ones.
        recorded: How many of those got their arms outside this file.
        spent: The cost of the allocated subjects, if the design has costs.
        committed: The most that the slots at sites can cost, if it has funds.
        funds: The total to spend, if it has one.
        excluded: How many were screened, and not allocated.
        pending: How many outcomes are due.
        adapts: Whether a pilot sets the shares. If not, allocation never waits, and screens show no pilot.
        pilot_size: How many subjects the pilot has by design.
        pilot_due: How many more outcomes would close the pilot.
        arms: Each arm's counts and SD, by name. While the trial is `blinded`, the only name is `all arms`.
        pooled: Whether every arm shows the pooled SD of all outcomes. A yes-or-no trial does until it has
            finished, since an arm's own variance reveals its rate.
        w_hat: The Neyman share for the treatments together, once the pilot has closed.
        pilot_sds: The SDs that it came from, by arm, net of any baseline and strata, if the trial adapts.
        pi_hat: The second stage's probability of a treatment, once the pilot has closed.
        shares: Each arm's probability of getting the next subject, by name.
        w_hat_so_far: The Neyman share by the pilot's outcomes so far.
        treated_share: The share of subjects that have a treatment.
        explanation: The split, in words.
        stopped_early: Whether the early-stopping rule ended enrollment.
        closed_by_hand: Whether someone closed enrollment.
        held_up_by: The first pending subject, while it delays an interim analysis.
        monitoring: At home, which planned interim analysis is next, if the design has `interim_looks`.
        recommendation: The result as it was issued, once the trial has finished. While it is `blinded`, a placeholder.
        unavailable: Why the stage rules out `close_pilot`, `extend_pilot`, `set_budget`, `close_enrollment` or
            `finish`, for each that it does.
        other_outcomes: How many values of each outcome after the primary one are in, by name.
        sites: At home, each site by name.
        shared_ids: The subjects who were given one id at two sites, and have not been amended since.
        site: In a site's file, that site. The counts are then the file's own, and there are no arms or shares.
        unacknowledged_adverse_events: How many serious adverse events nobody has acknowledged in this file.
        consumers: Each named consumer of the log.
        sequence: The number of the log's last event.

    Example:
        >>> status = Experiment.create("maize.tsna", Design(budget=40)).status()
        >>> status.stage, status.pilot_due
        ('pilot', 12)
    """

    stage: Stage
    budget: int
    allocated: int
    recorded: int = 0
    spent: float | None = None
    committed: float | None = None
    funds: float | None = None
    excluded: int
    pending: int
    adapts: bool
    pilot_size: int
    pilot_due: int
    arms: dict[str, ArmStatus]
    pooled: bool
    w_hat: float | None
    pilot_sds: dict[str, float | None] | None
    pi_hat: float | None
    shares: dict[str, float]
    w_hat_so_far: float | None
    treated_share: float | None
    explanation: str
    stopped_early: bool
    closed_by_hand: bool
    held_up_by: str | None
    monitoring: InterimProgress | None = Field(default=None, exclude_if=lambda progress: progress is None)
    recommendation: Recommendation | None
    unavailable: dict[Action, str]
    other_outcomes: dict[str, Counts]
    sites: dict[str, SiteStatus] = {}
    shared_ids: tuple[str, ...] = ()
    site: SiteStatus | None = None
    unacknowledged_adverse_events: int = Field(default=0, exclude_if=lambda count: not count)
    consumers: dict[str, ConsumerStatus] = {}
    sequence: int

    @property
    def blinded(self) -> bool:
        """Whether the arms are pooled. There are then no shares, and no `spent` if the arms' costs differ."""
        return len(self.arms) == 1

    @property
    def overspent(self) -> float:
        """By how much `spent` and `committed` exceed `funds`. Only arms that were given elsewhere can cause that."""
        if self.funds is None:
            return 0.0
        return round_money(max(round_money((self.spent or 0) + (self.committed or 0)) - self.funds, 0))

    @property
    def spending(self) -> str | None:
        """The money in a sentence, if the design has costs."""
        if self.spent is None:
            return None
        text = f"Spent {format_money(self.spent)}" + (f" of {format_money(self.funds)}" if self.funds else "")
        if self.committed:
            text += f", with up to {format_money(self.committed)} committed to sites"
        if self.overspent:
            text += f". Arms that were given elsewhere exceed the funds by {format_money(self.overspent)}"
        return f"{text}."

    def _repr_html_(self) -> str:
        heading, *lines = str(self).splitlines()
        rows = [
            (
                name,
                arm.allocated,
                arm.observed,
                arm.missing,
                arm.pending,
                format_number(arm.sd),
                "-" if self.blinded else f"{self.shares[name]:.0%}",
            )
            for name, arm in self.arms.items()
        ]
        columns = "Arm", "Allocated", "Observed", "Missing", "Pending", "Pooled SD" if self.pooled else "SD", "Share"
        if not self.recommendation:
            return html.render_block([heading], columns, rows, lines[len(rows) :])
        return html.render_block([heading], columns, rows, [self.explanation]) + self.recommendation._repr_html_()

    def __str__(self) -> str:
        stage = "enrolling" if self.stage in ("pilot", "adaptive") and not self.adapts else self.stage
        about = "about " if self.funds and self.budget > self.allocated else ""
        recorded = f", {self.recorded:,} of them elsewhere" if self.recorded else ""
        lines = [f"Stage: {stage}, {self.allocated:,} of {about}{self.budget:,} allocated{recorded}"]
        pooled = " (pooled)" if self.pooled else ""
        lines += [f"{name}: {arm}{pooled}" for name, arm in self.arms.items()]
        if self.adapts and self.pi_hat is not None:
            lines.append(f"w_hat {format_number(self.w_hat, 3)}, pi_hat {format_number(self.pi_hat, 3)}")
        lines += filter(None, [self.explanation, self.spending, str(self.monitoring or "")])
        lines += [f"{name}: {counts}" for name, counts in self.other_outcomes.items()]
        lines += map(str, self.sites.values())
        if self.unacknowledged_adverse_events:
            lines.append(f"SERIOUS adverse events to acknowledge: {self.unacknowledged_adverse_events:,}")
        lines += [f"Consumer {consumer}" for consumer in self.consumers.values() if consumer.behind]
        if self.recommendation:
            lines.append(str(self.recommendation))
        return "\n".join(lines)


@dataclass(frozen=True)
class Checkpoint:
    """Summary statistics of a trial's first subjects.

    Attributes:
        allocated: How many subjects are counted.
        treated_share: The share of them that have a treatment.
        sds: Each arm's SD among them, in the order of `Design.arms`, and pooled when `Status.pooled` is.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> _ = trial.allocate_roster(range(12))
        >>> trial.trajectory()[-1]
        Checkpoint(allocated=12, treated_share=0.5, sds=(None, None))
    """

    allocated: int
    treated_share: float
    sds: tuple[float | None, ...]


@dataclass(frozen=True)
class Distribution:
    """A histogram of each arm's outcomes, in equal bins.

    Attributes:
        low: Where the first bin starts.
        high: Where the last bin ends.
        counts: The outcomes in each bin, by arm.

    Example:
        >>> trial = Experiment.create("maize.tsna", Design(budget=40))
        >>> trial.record_many({row.subject: int(row.subject) for row in trial.allocate_roster(range(12))})
        >>> trial.distribution().high
        11.0
    """

    low: float
    high: float
    counts: dict[str, list[int]]


class Secret(NamedTuple):
    """The secret from which a trial's draws are derived.

    Attributes:
        seed: Whoever knows it can predict every arm.
        salt: Keeps a short seed from being guessed from its commitment.

    Example:
        >>> Experiment.create("maize.tsna", Design(budget=40), seed="rehearsal").reveal_seed().seed
        'rehearsal'
    """

    seed: str
    salt: str
