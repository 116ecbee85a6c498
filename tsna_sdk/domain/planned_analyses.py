"""Planned interim analyses: the command, its validator, reducer and redactor.

An analysis changes nothing but the alpha that is left. Whether to stop is for a monitoring committee to advise.
"""

from dataclasses import dataclass
from math import isclose
from operator import attrgetter
from typing import Any

from tsna_sdk.domain import stages
from tsna_sdk.domain.commands import Command, CommandContext, Context, Decision, decide
from tsna_sdk.domain.interim_schedule import build_schedule, compute_information, get_interim_progress, get_planned_size
from tsna_sdk.domain.redaction import Erasures
from tsna_sdk.domain.setup import Setup
from tsna_sdk.domain.state import State
from tsna_sdk.model.design import Design
from tsna_sdk.model.errors import InvalidInput, WrongStage
from tsna_sdk.model.interim_events import InterimAnalysisRun, InterimArm
from tsna_sdk.model.interim_schedule import CompletedLook
from tsna_sdk.model.version import ANALYSIS_RULES_VERSION
lazy from tsna_sdk.allocation.draws import draw_uniform
lazy from tsna_sdk.analysis.columns import StudyData
lazy from tsna_sdk.analysis.interim_comparisons import compare_at_look
lazy from tsna_sdk.analysis.monitoring import Monitoring
lazy from tsna_sdk.analysis.outcomes import OutcomeAnalysis
lazy from tsna_sdk.domain import results
lazy from tsna_sdk.domain.trial_data import Source


@dataclass(frozen=True)
class RunPlannedAnalysis(Command):
    pass


def get_due_look(design: Design, state: State) -> int:
    """Return the number of the planned analysis that is due, or raise WrongStage."""
    stages.check_at_home(state)
    progress = get_interim_progress(design, state)
    if progress is None:
        raise WrongStage("The design has no interim_looks. They can be declared only when a trial is created.")
    if not (progress.is_due and progress.next_number):
        raise WrongStage(f"No interim analysis is due. {progress}")
    return progress.next_number


@decide.register(RunPlannedAnalysis)
def _decide_planned_analysis(command: RunPlannedAnalysis, context: CommandContext) -> Decision:
    state = context.state
    event = InterimAnalysisRun(
        **context.create_metadata(),
        rules=ANALYSIS_RULES_VERSION,
        look=get_due_look(context.design, state),
        size=state.resolved,
        information=compute_information(state, state.resolved),
        **compute_results(context.setup, state, context.data_source),
    )
    return Decision([event])


def compute_results(setup: Setup, state: State, source: Source) -> dict[str, Any]:
    """Analyze the primary outcome on all current data, and return the result fields of the event."""
    schedule = build_schedule(state, state.resolved)
    monitoring = Monitoring(is_final=False, spending_schedule=schedule)
    data = results.read_study_data(setup, state, source)
    analysis = OutcomeAnalysis(data, setup.design.primary, monitoring)
    result, event_counts, arms = analysis.result, _count_events(data), {}
    for name in setup.design.arms:
        totals = state.sum_arm(name)
        arms[name] = InterimArm(
            allocated=totals.allocated,
            analyzed=result.counts[name],
            missing=totals.missing,
            pending=totals.pending,
            mean=result.means[name],
            events=event_counts.get(name),
        )
    return {"arms": arms, **compare_at_look(analysis, schedule)._asdict()}


def _count_events(data: StudyData) -> dict[str, int]:
    """Count by arm the primary outcome's events up to its horizon. The result is empty unless it is a time to event."""
    design = data.design
    if not (horizon_days := design.primary.horizon_days):
        return {}
    times_by_arm = zip(design.arms, data.split_by_arm(data.read_recorded(design.primary)), strict=True)
    return {arm: int(((times >= 0) & (times <= horizon_days)).sum()) for arm, times in times_by_arm}


def validate_analysis(event: InterimAnalysisRun, context: Context, aggregate: object) -> None:
    """Check that the analysis was due. A merged one was run on another file's data."""
    design, state = context.design, context.state
    if event.merged_from:
        if event.look > len(design.interim_looks):
            raise InvalidInput(f"look must be <= {len(design.interim_looks)}, got {event.look}.")
        return
    expected = get_due_look(design, state), state.resolved
    if (event.look, event.size) != expected or not isclose(event.information, compute_information(state, event.size)):
        raise InvalidInput(f"look, size and information must be those that are due, {expected[0]} at {expected[1]:,}.")


def apply_analysis(setup: Setup, state: State, event: InterimAnalysisRun, aggregate: object) -> None:
    """Record the look. A copy's look spent alpha too, unless it repeats one here or came after the finish."""
    is_repeat = any(look.size == event.size for look in state.completed_looks)
    if is_repeat or event.time > (state.finished_at or event.time):
        return
    # A copy's look used other data, for which the local response rate stands in.
    observed = round(event.size * state.sum_all_arms().observed / max(state.resolved, 1))
    look = CompletedLook(event.size, event.information, event.look, get_planned_size(state), observed, event.time)
    state.completed_looks = tuple(sorted([*state.completed_looks, look], key=attrgetter("size")))
    state.recommendation_outdated |= state.recommendation is not None


def redact_analysis(event: InterimAnalysisRun, erasures: Erasures) -> InterimAnalysisRun:
    """Drop whatever depends on the arms. With several treatments the boundary does, through their correlation."""
    changes: dict[str, Any] = {"conclusions": {}, "arms": {}, "comparisons": {}}
    if len(erasures.design.arms) > 2:
        changes |= {"boundary": None, "alpha_spent": None}
    return event.model_copy(update=changes)


def draw_arm_codes(setup: Setup) -> dict[str, str]:
    """Return each arm's letter, in the order of the letters. The seed fixes them for the whole trial."""
    arms = sorted(setup.design.arms, key=lambda arm: draw_uniform(setup.seed, f"arm-code:{arm}"))
    return {arm: chr(ord("A") + index) for index, arm in enumerate(arms)}
