"""Analyzes a trial, given the interim analyses and the views that its log records."""

from collections.abc import Callable
from copy import deepcopy

from tsna_sdk.analysis.monitoring import Monitoring, build_sequential_design
from tsna_sdk.analysis.outcomes import Analyzer
from tsna_sdk.domain import interim_schedule, stages
from tsna_sdk.domain.member_data import read_trial_data
from tsna_sdk.domain.setup import Setup
from tsna_sdk.domain.state import State
from tsna_sdk.domain.trial_data import Source, TrialData
from tsna_sdk.model.allocation_events import SubjectAllocated
from tsna_sdk.model.formatting import format_count
from tsna_sdk.model.recommendation import Recommendation
from tsna_sdk.model.version import ANALYSIS_RULES_VERSION
from tsna_sdk.stats.sequential import Look
lazy from tsna_sdk.allocation.redraws import TrialRandomizer
lazy from tsna_sdk.analysis.randomization import check_permutations
lazy from tsna_sdk.analysis.study import build_analysis
lazy from tsna_sdk.model.analysis import Analysis

# Marking a smaller share of the outcomes missing after a view has little influence on the result.
MAX_MISSING_SHARE_AFTER_VIEW = 0.05


def analyze_trial(setup: Setup, state: State, source: Source, is_final: bool) -> Analyzer:
    return Analyzer(read_study_data(setup, state, source), _build_monitoring(setup, state, is_final))


def load_analysis(setup: Setup, state: State, source: Source, permutations: int) -> Callable[[], Analysis]:
    """Read all that a full analysis needs, and return the function that computes it after the transaction has ended."""
    check_permutations(permutations)
    state = deepcopy(state)
    is_final, data = state.recommendation is not None, read_study_data(setup, state, source)
    data.load_rows()
    analyzer = Analyzer(data, _build_monitoring(setup, state, is_final))
    # The headline must equal the issued one to the last digit, so it comes from the running sums wherever that does.
    headline = analyze_trial(setup, state, source, is_final) if data.has_sufficient_sums else analyzer
    is_repeatable = bool(permutations) and not (
        state.stopped or state.dropped or interim_schedule.has_ended_short(state)
    )
    stored_events = list(source.read_events_of_types(["subject_allocated"])) if is_repeatable else []

    def compute_analysis() -> Analysis:
        randomizer = None
        if is_repeatable:
            allocations = [event for stored in stored_events if isinstance(event := stored.decode(), SubjectAllocated)]
            randomizer = TrialRandomizer(setup.original_design, setup.seed, allocations, state.shares, data.is_void)
        return build_analysis(analyzer, get_current_result(headline, state), permutations, randomizer)

    return compute_analysis


def read_study_data(setup: Setup, state: State, source: Source) -> TrialData:
    """Return all current data, without the covariates that were declared after a view."""
    data = read_trial_data(setup.design, state, source)
    planned_changes = (change for change in setup.design_changes if not change.after_view)
    planned = {
        *setup.original_design.baselines,
        *(item.name for change in planned_changes for item in change.covariates),
    }
    data.unplanned_baselines = [name for name in setup.design.baselines if name not in planned]
    return data


def get_current_result(analyzer: Analyzer, state: State) -> Recommendation:
    """Return the primary result. Its first note quotes any different result that earlier rules issued."""
    issued, current = state.recommendation, analyzer.primary_result
    if issued is None or state.recommendation_rules == ANALYSIS_RULES_VERSION:
        return current
    if (issued.arm, issued.effect_text) == (current.arm, current.effect_text):
        return current
    note = f"This uses today's rules. The result issued under earlier ones was: {issued.sentence} {issued.effect_text}"
    return current.model_copy(update={"notes": (note.strip(), *current.notes)})


def _build_monitoring(setup: Setup, state: State, is_final: bool) -> Monitoring:
    design = setup.design
    is_ended_early = state.closed or _is_finished_by_hand(state, is_final)
    final_size = max(state.allocated, 1) if is_ended_early else state.budget
    sequential_design = build_sequential_design(
        design, setup.boundary, _list_looks(setup, state, final_size), final_size
    )
    spending_schedule = interim_schedule.build_final_schedule(state)
    monitoring = Monitoring(
        is_final, sequential_design, state.resolved / final_size, spending_schedule=spending_schedule
    )
    if cause := _find_unplanned_cause(state, is_final, could_stop=design.early_stop and bool(sequential_design)):
        # The planned budget is the one scale that no view can have influenced.
        information = max(state.sum_all_arms().observed, 1) / design.budget
        return monitoring._replace(unplanned_information=information, unplanned_cause=cause)
    return monitoring


def _is_finished_by_hand(state: State, is_final: bool) -> bool:
    """Return whether the finish ended enrollment. The first result is computed before the state records that."""
    return state.finished_while_enrolling or (is_final and state.is_enrolling)


def _find_unplanned_cause(state: State, is_final: bool, could_stop: bool) -> str | None:
    """Return how someone who saw the comparison could have chosen the data that are analyzed, if anyone could."""
    if state.replanned_after_view:
        return "The sample size was changed after an unplanned view of the comparison"
    if not is_final:
        return "The trial is still under way" if state.is_enrolling or could_stop else None
    if _is_finished_by_hand(state, is_final) and state.view_count:
        return f"The trial was ended by hand after {format_count(state.view_count, 'unplanned view')} of the comparison"
    member_count = sum(accumulator.allocated for accumulator in state.member_accumulators.values())
    counts = zip(state.missing_after_view, (state.allocated, member_count), strict=True)
    if any(missing_count > MAX_MISSING_SHARE_AFTER_VIEW * total_count for missing_count, total_count in counts):
        return (
            f"Over {MAX_MISSING_SHARE_AFTER_VIEW:.0%} of the outcomes were marked missing after an unplanned view of "
            "the comparison"
        )
    return None


def _list_looks(setup: Setup, state: State, final_size: int) -> list[Look]:
    """List the looks that could have changed the trial's course and, after a stop, those that would have followed."""
    counts = list(state.looks)
    if state.stopped:
        used, allocated, budget = counts[-1]
        # Sites go on enrolling until they learn of the stop.
        allocated = max(allocated, state.allocated)
        counts[-1] = used, allocated, budget
        later_looks = (later for later in stages.list_look_sizes(setup.design, state) if later > used)
        counts += [(later, later + allocated - used, final_size) for later in later_looks]
    return [Look(*(count / final_size for count in look)) for look in counts]
