"""Recomputes the draws, slot lists and results in a log, and compares them with what is stored."""

from collections.abc import Callable, Iterable, Mapping
from itertools import zip_longest
from math import isclose
from typing import Any, cast

from pydantic import BaseModel, ValidationError

from tsna_sdk.allocation.base import get_logged_draw
from tsna_sdk.application.unit_of_work import find_complete_run
from tsna_sdk.domain import enrollment, result_cache
from tsna_sdk.domain.commands import Context, is_site_history
from tsna_sdk.domain.derived_events import RELATIVE_TOLERANCE
from tsna_sdk.domain.state import State
from tsna_sdk.model.allocation_events import SubjectAllocated
from tsna_sdk.model.derived_events import (
    ArmsDropped,
    EnrollmentContinued,
    EnrollmentStopped,
    LookEvent,
    PilotClosed,
    RecommendationIssued,
)
from tsna_sdk.model.events import DerivedEvent, Event, EventMetadata
from tsna_sdk.model.interim_events import InterimAnalysisRun
from tsna_sdk.model.recommendation import Recommendation
from tsna_sdk.model.sites import SiteIssued
from tsna_sdk.model.version import ANALYSIS_RULES_VERSION
from tsna_sdk.store.protocol import Transaction
lazy from tsna_sdk.allocation.pilot import PILOT_RULES_VERSION
lazy from tsna_sdk.domain import issuing, pilot_split, planned_analyses, results, stopping_rule

_SHARE_TOLERANCE = 1e-9
_FIELDS_IN_OUTCOME_UNITS = (
    "effect",
    "bias_adjusted_effect",
    "interval",
    "bounds",
    "bounds_interval",
    "comparisons",
    "take_up",
    "means",
)


class Recomputation:
    """Recomputes every draw, and each result that the current rules issued.

    A pilot result or a recommendation is recomputed only if it is the first or the last of its type: each takes a
    pass over the outcomes, and nothing depends on those between. `source` has the log, and `target` the replayed data.
    """

    def __init__(self, context: Context, source: Transaction, target: Transaction) -> None:
        self.has_placeholders = False
        """Whether a replayed outcome or baseline stands in for one that a later withdrawal erased."""
        self.erased_input_count = 0
        self.older_rules_count = 0
        self.superseded_count = 0
        self.merged_count = 0
        self._setup, self._state, self._context = context.setup, context.state, context
        self._target = target
        self._stored_cache = result_cache.get_current_cache(source.state)
        repeatable_rows = source.read_events_of_types(["pilot_closed", "recommendation_issued"])
        self._last_sequences = {stored.type: stored.sequence for stored in repeatable_rows}
        self._types_seen: set[str] = set()
        self._issues: dict[tuple[str | None, int], SiteIssued] = {}
        self._wave_events: list[SubjectAllocated] = []
        self._checks: dict[type[Event], tuple[Callable[[Any], bool], str]] = {
            SubjectAllocated: (self._verify_draw, "is not the allocation that the seed gives"),
            SiteIssued: (self._verify_issue, "does not hold the slots that were due to the site"),
            PilotClosed: (self._verify_split, "holds a pi_hat that the pilot does not give"),
            InterimAnalysisRun: (self._verify_planned_analysis, "holds results that the outcomes do not give"),
            RecommendationIssued: (self._verify_recommendation, "holds a recommendation that the outcomes do not give"),
        }
        for event_class in (EnrollmentContinued, ArmsDropped, EnrollmentStopped):
            self._checks[event_class] = self._verify_look, "is not what the stopping rule gives"

    def find_mismatch(self, event: Event) -> str | None:
        """Describe how the validated `event` differs from its recomputation, if it does."""
        if check := self._checks.get(type(event)):
            verify, fault = check
            return None if verify(event) else fault
        return None

    def _verify_draw(self, event: SubjectAllocated) -> bool:
        """Return whether the seed, or the site's list, gives the logged draw."""
        setup = self._setup
        if setup.site and is_site_history(event, self._context):
            return event.site in (None, setup.site.name)
        is_recorded = event.stage == "recorded"
        if is_recorded and not (event.site or event.ticket):
            return True
        if event.site == self._state.local_site:
            has_all_baselines = not self.has_placeholders
            self.erased_input_count += setup.policy.tracks_baselines and not has_all_baselines
            return enrollment.is_next_draw(setup, self._state, event, has_all_baselines) and self._verify_wave(event)
        issued = self._issues.get((event.site, event.ticket.issue)) if event.ticket else None
        draw = issuing.recompute_site_draw(setup, issued, event)
        if draw and is_recorded:
            draw = draw._replace(stage="recorded")
        return draw == get_logged_draw(event)

    def _verify_wave(self, event: SubjectAllocated) -> bool:
        """At the last subject of a rerandomized wave, return whether the best balanced draw was kept."""
        slot, events = event.slot, self._wave_events
        if not slot or not slot.wave_size:
            return True
        # A merge can take only the first part of a copy's wave as drawn, and record the rest.
        if events and events[0].slot and events[0].slot.wave != slot.wave:
            events.clear()
        events.append(event)
        if len(events) < slot.wave_size:
            return True
        self._wave_events = []
        self.erased_input_count += self.has_placeholders
        context = enrollment.build_draw_context(self._setup, self._state)
        return self.has_placeholders or self._setup.policy.is_balanced_wave(context, events)

    def _verify_issue(self, event: SiteIssued) -> bool:
        """Return whether the same request gives the same issue. A recovered issue was made in another state."""
        self._issues[event.name, event.issue] = event
        if event.merged_from:
            return True
        metadata = cast(EventMetadata, event.model_dump(include=set(EventMetadata.__annotations__)))
        previous = self._issues.get((event.name, event.issue - 1))
        return event == issuing.build_issue_event(
            self._setup.design, self._state, metadata, event.name, event.slots, event.sealed, [*event.lists], previous
        )

    def _verify_split(self, event: PilotClosed) -> bool:
        if not self._should_recompute(event, PILOT_RULES_VERSION):
            return True
        split = pilot_split.compute_split(self._setup.design, self._state, self._target)
        tolerances = dict.fromkeys(("pi_hat", "shares"), _SHARE_TOLERANCE)
        return _are_fields_close(event, split, ("w_hat", "pi_hat", "shares", "sds", "observed"), tolerances)

    def _verify_look(self, event: LookEvent) -> bool:
        if not self._should_recompute(event, ANALYSIS_RULES_VERSION):
            return True
        setup, state = self._setup, self._state
        run = find_complete_run(self._target, state)
        if not isclose(event.information, run.subjects / state.budget):
            return False
        decision = stopping_rule.evaluate_interim(setup.design, setup.boundary, state, self._target, run)
        if isinstance(event, EnrollmentStopped):
            return decision.should_stop
        return decision == (event.could_stop, False, event.arms if isinstance(event, ArmsDropped) else ())

    def _verify_planned_analysis(self, event: InterimAnalysisRun) -> bool:
        if not self._should_recompute(event, ANALYSIS_RULES_VERSION):
            return True
        expected = planned_analyses.compute_results(self._context.setup, self._state, self._target)
        # An erased value that was retracted before the analysis leaves no placeholder, but its figures are erased.
        names = expected.keys() - (event.personal_fields.keys() if event.is_erased else set())
        tolerances = {"comparisons": _SHARE_TOLERANCE, "arms": _SHARE_TOLERANCE}
        return all(_is_close(getattr(event, name), expected[name], tolerances.get(name, 0.0)) for name in names)

    def _verify_recommendation(self, event: RecommendationIssued) -> bool:
        """Return whether the data give the recommendation. Also recompute any cache that was stored with it."""
        should_recompute = self._should_recompute(event, ANALYSIS_RULES_VERSION)
        is_cached = self._stored_cache is not None and self._stored_cache.sequence == event.sequence
        if not (should_recompute or is_cached):
            return True
        # Only the result uses the amended design. `_setup` has the original one.
        analyzer = results.analyze_trial(self._context.setup, self._state, self._target, is_final=True)
        if is_cached:
            result_cache.write_cached_results(self._state, event.sequence, analyzer.secondary_results)
        names = Recommendation.model_fields.keys() - {"sentence", "notes"}
        return not should_recompute or _are_results_close(event.recommendation, analyzer.primary_result, names)

    def _should_recompute(self, event: DerivedEvent, current_rules: str) -> bool:
        """Return whether to recompute `event`. If not, count it by the cause."""
        if event.merged_from:
            self.merged_count += 1
            return False
        is_first = event.type not in self._types_seen
        self._types_seen.add(event.type)
        if event.rules != current_rules:
            self.older_rules_count += 1
            return False
        if self.has_placeholders:
            self.erased_input_count += 1
            return False
        if not is_first and event.sequence != self._last_sequences.get(event.type, event.sequence):
            self.superseded_count += 1
            return False
        return True


def is_cache_valid(stored: State, replayed: State) -> bool:
    """Return whether the replay recomputed the same results as `stored` would serve from its cache, if any."""
    if not (cached := result_cache.get_current_cache(stored)):
        return True
    if not replayed.cached_results:
        return False
    try:
        actual = result_cache.decode_results(cached)
    except ValidationError:
        return False
    expected = result_cache.decode_results(replayed.cached_results)
    return actual.keys() == expected.keys() and all(
        _are_results_close(actual[name], expected[name], Recommendation.model_fields) for name in actual
    )


def _are_results_close(stored: Recommendation, expected: Recommendation, names: Iterable[str]) -> bool:
    # An effect near zero is a difference of large numbers, so its tolerance scales with the standard error.
    tolerance = RELATIVE_TOLERANCE * max(abs(expected.effect or 0), expected.standard_error or 0)
    return _are_fields_close(stored, expected, names, dict.fromkeys(_FIELDS_IN_OUTCOME_UNITS, tolerance))


def _are_fields_close(stored: object, expected: object, names: Iterable[str], tolerances: Mapping[str, float]) -> bool:
    return all(_is_close(getattr(stored, name), getattr(expected, name), tolerances.get(name, 0.0)) for name in names)


def _is_close(stored: Any, expected: Any, absolute_tolerance: float) -> bool:
    """Compare two values recursively, with a tolerance for floats."""
    if isinstance(stored, BaseModel) and isinstance(expected, BaseModel):
        return _is_close(dict(stored), dict(expected), absolute_tolerance)
    if isinstance(stored, dict) and isinstance(expected, dict):
        has_same_keys = stored.keys() == expected.keys()
        return has_same_keys and all(_is_close(stored[key], expected[key], absolute_tolerance) for key in stored)
    if isinstance(stored, tuple) and isinstance(expected, tuple):
        return all(_is_close(left, right, absolute_tolerance) for left, right in zip_longest(stored, expected))
    if isinstance(stored, float) and isinstance(expected, float):
        return isclose(stored, expected, rel_tol=RELATIVE_TOLERANCE, abs_tol=absolute_tolerance)
    return bool(stored == expected)
