"""An event that breaks a rule is rejected by the write path and, if it is appended without it, by `verify`."""

from datetime import UTC, datetime
from typing import NamedTuple

import pytest

from tsna_sdk import (
    ArmRevealed,
    BudgetChanged,
    ComparisonViewed,
    EnrollmentEnded,
    EnrollmentStopped,
    MembersListed,
    NoteAdded,
    OutcomeCorrected,
    OutcomeMissing,
    OutcomeRecorded,
    OutcomeReopened,
    RecommendationIssued,
    SiteIssued,
    SiteMerged,
    SiteWrittenOff,
    StudyDescribed,
    SubjectAllocated,
    SubjectAmended,
    SubjectExcluded,
    SubjectReadmitted,
    SubjectVoided,
    SubjectWithdrawn,
    TsnaError,
)
from tsna_sdk.domain import enrollment
from tsna_sdk.domain.registry import EVENT_TYPES, SubjectScope


class Case(NamedTuple):
    scenario: str
    event_class: type
    fields: dict
    message: str = ""


def build_case(scenario, event_class, message="", **fields):
    """Return a case whose event has a valid reason, unless `fields` has another."""
    if "reason" in event_class.model_fields:
        fields = {"reason": "test"} | fields
    return Case(scenario, event_class, fields, message)


def create_individual_trial(create_trial, issue_site):
    """P-1 is pending, P-2 observed, P-3 retracted, P-4 withdrawn with its value, P-5 erased, P-6 void, P-9 excluded."""
    trial = create_trial(40, method="balanced", id_pattern="P-#", baseline="age", minimum=0, outcome=["y", "z"])
    for number in range(1, 7):
        trial.allocate(f"P-{number}", baseline=30)
    trial.record_many({f"P-{number}": number for number in (2, 3, 4, 5)})
    trial.mark_pending("P-3", reason="another subject's")
    trial.withdraw("P-4", reason="moved", keep_data=True)
    trial.withdraw("P-5", reason="asked to")
    trial.void("P-6", reason="typo")
    trial.exclude("P-9", reason="ineligible")
    trial.describe(start="2027-03-01")
    return trial


def create_stratified_trial(create_trial, issue_site):
    return create_trial(40, strata=["north", "south"])


def create_resolved_trial(create_trial, issue_site):
    trial = create_trial(40, method="balanced")
    trial.allocate_roster(range(1, 9))
    trial.record_many({number: number for number in range(1, 9)})
    return trial


def create_clustered_trial(create_trial, issue_site):
    trial = create_trial(40, method="balanced", clustered=True)
    trial.allocate("village", members=["ann", "bob"])
    trial.record("village", 3, member="ann")
    return trial


def create_finished_trial(create_trial, issue_site):
    trial = create_clustered_trial(create_trial, issue_site)
    trial.finish(reason="no funding")
    return trial


def create_home_trial(create_trial, issue_site):
    trial = create_resolved_trial(create_trial, issue_site)
    issue_site(trial, "north", 5)
    return trial


def create_site_trial(create_trial, issue_site):
    home = create_trial(40, method="balanced")
    home.allocate("at-home")
    return issue_site(home, "north", 5)


SCENARIOS = {
    "individual": create_individual_trial,
    "stratified": create_stratified_trial,
    "resolved": create_resolved_trial,
    "clustered": create_clustered_trial,
    "finished": create_finished_trial,
    "home": create_home_trial,
    "site": create_site_trial,
}
ISSUE_FIELDS = {"issue": 1, "slots": 0, "series": 1, "period": 0, "shares": (0.5, 0.5)}
CASES = {
    "allocation_outside_id_pattern": build_case("individual", SubjectAllocated, "P-#", subject="Q-1"),
    "allocation_with_control_character": build_case("resolved", SubjectAllocated, "control", subject="a\x1bb"),
    "allocation_of_known_id": build_case("individual", SubjectAllocated, "already", subject="P-1"),
    "allocation_of_excluded_id": build_case("individual", SubjectAllocated, "excluded", subject="P-9"),
    "allocation_in_misspelled_stratum": build_case(
        "stratified", SubjectAllocated, "spelled", subject="a", stratum="NORTH"
    ),
    "allocation_with_undeclared_baseline": build_case(
        "resolved", SubjectAllocated, "baseline", subject="a", baseline=1.0
    ),
    "allocation_with_shared_id": build_case("resolved", SubjectAllocated, "shared_id", subject="a", shared_id="b"),
    "members_after_finish": build_case("finished", MembersListed, "finished", subject="village", members=("cy",)),
    "members_listed_again": build_case("clustered", MembersListed, "already", subject="village", members=("bob",)),
    "members_repeated": build_case("clustered", MembersListed, "again", subject="village", members=("cy", "CY")),
    "members_without_clusters": build_case("individual", MembersListed, "clustered", subject="P-1", members=("a",)),
    "outcome_of_unknown_subject": build_case("individual", OutcomeRecorded, "P-8", subject="P-8", value=1),
    "outcome_below_minimum": build_case("individual", OutcomeRecorded, subject="P-1", value=-1),
    "outcome_undeclared": build_case("individual", OutcomeRecorded, "'w'", subject="P-1", value=1, outcome="w"),
    "outcome_recorded_twice": build_case("individual", OutcomeRecorded, "previous", subject="P-2", value=1),
    "outcome_of_void_subject": build_case("individual", OutcomeRecorded, "void", subject="P-6", value=1),
    "outcome_of_unlisted_member": build_case(
        "clustered", OutcomeRecorded, "no member", subject="village", value=1, member="cy"
    ),
    "correction_without_reason": build_case(
        "individual", OutcomeCorrected, "reason", subject="P-2", value=1, previous=2, reason=" "
    ),
    "correction_imported_after_withdrawal": build_case(
        "individual", OutcomeCorrected, "withdrawn", subject="P-4", value=1, previous=4, imported_from="a.csv"
    ),
    "retraction_after_withdrawal": build_case("individual", OutcomeMissing, "withdrawn", subject="P-4", previous=4),
    "reopening_after_withdrawal": build_case("individual", OutcomeReopened, "withdrawn", subject="P-4", previous=4),
    "reopening_of_pending_outcome": build_case("individual", OutcomeReopened, "pending", subject="P-1"),
    "reopening_after_finish": build_case(
        "finished", OutcomeReopened, "finished", subject="village", member="ann", previous=3
    ),
    "void_with_outcome": build_case("individual", SubjectVoided, "outcome", subject="P-2"),
    "void_with_retracted_outcome": build_case("individual", SubjectVoided, "outcome", subject="P-3"),
    "void_without_reason": build_case("individual", SubjectVoided, "reason", subject="P-1", reason=""),
    "void_of_another_sites_subject": build_case("site", SubjectVoided, "elsewhere", subject="at-home"),
    "amendment_after_erasure": build_case(
        "individual", SubjectAmended, "withdrawn", subject="P-5", baselines={"age": 3.0}, previous={"age": None}
    ),
    "amendment_without_change": build_case("individual", SubjectAmended, "new_id", subject="P-1"),
    "amendment_to_used_id": build_case("individual", SubjectAmended, "P-2", subject="P-1", new_id="P-2"),
    "amendment_to_blank_id": build_case("resolved", SubjectAmended, "blank", subject="1", new_id=" "),
    "amendment_with_shared_id": build_case("individual", SubjectAmended, "shared_id", subject="P-6", shared_id="P-6"),
    "amendment_of_another_sites_subject": build_case(
        "site", SubjectAmended, "elsewhere", subject="at-home", new_id="b"
    ),
    "withdrawal_keeping_erased_data": build_case(
        "individual", SubjectWithdrawn, "final", subject="P-5", keep_data=True
    ),
    "withdrawal_repeated": build_case("individual", SubjectWithdrawn, "already", subject="P-5"),
    "withdrawal_of_unknown_member": build_case(
        "clustered", SubjectWithdrawn, "no member", subject="village", member="cy"
    ),
    "exclusion_outside_id_pattern": build_case("individual", SubjectExcluded, "P-#", subject="Q-1"),
    "exclusion_of_allocated_id": build_case("individual", SubjectExcluded, "allocated", subject="P-1"),
    "readmission_without_exclusion": build_case("individual", SubjectReadmitted, "excluded", subject="P-8"),
    "budget_over_maximum": build_case("resolved", BudgetChanged, "budget", budget=10**9, previous=40),
    "budget_under_allocated": build_case("resolved", BudgetChanged, "budget", budget=7, previous=40),
    "budget_that_finishes_trial": build_case("resolved", BudgetChanged, "finish", budget=8, previous=40),
    "budget_changed_by_site": build_case(
        "home", BudgetChanged, "site", budget=50, previous=40, site="north", merged_from="north.tsna"
    ),
    "closure_after_finish": build_case("finished", EnrollmentEnded, "finished"),
    "note_on_unknown_subject": build_case("individual", NoteAdded, "P-8", subject="P-8", text="a"),
    "note_without_text": build_case("resolved", NoteAdded, "blank", text=" "),
    "note_from_unknown_site": build_case("home", NoteAdded, "south", text="a", site="south", merged_from="a.tsna"),
    "note_from_home_in_site_file": build_case("site", NoteAdded, "north", text="a", site=None),
    "description_with_unknown_field": build_case("resolved", StudyDescribed, "color", changes={"color": "red"}),
    "description_ending_before_start": build_case("individual", StudyDescribed, "end", changes={"end": "2027-01-01"}),
    "description_at_site": build_case("site", StudyDescribed, "home", changes={"title": "Maize"}),
    "view_at_site": build_case("site", ComparisonViewed, "home"),
    "unblinding_without_kit": build_case("individual", ArmRevealed, "kit", subject="P-1"),
    "stop_that_is_not_due": build_case("resolved", EnrollmentStopped, "due", rules="older", information=0.2),
    "finish_without_reason": build_case("resolved", RecommendationIssued, "reason", reason=None),
    "finish_with_slots_at_site": build_case("home", RecommendationIssued, "north"),
    "site_named_home": build_case("resolved", SiteIssued, "home", name="home", **ISSUE_FIELDS),
    "site_with_respelled_name": build_case("home", SiteIssued, "spelled", name="NORTH", **ISSUE_FIELDS),
    "merge_of_unknown_issue": build_case("home", SiteMerged, "issue", name="north", issue=2, through=3, hash="00"),
    "write_off_with_wrong_slots": build_case("home", SiteWrittenOff, "slots", name="north", slots=1),
}


def build_event(unit, case):
    """Return the event of `case`, with the correct draw or result, so that only the case's own fault is in it."""
    fields = unit.create_metadata() | {"time": datetime.now(UTC)} | case.fields
    if case.event_class is SubjectAllocated:
        candidate = SubjectAllocated(**fields, stage="pilot")
        context = enrollment.build_draw_context(unit.setup, unit.state)
        fields |= unit.setup.policy.draw_arms(context, [candidate], [None])[0]._asdict()
    elif case.event_class is RecommendationIssued:
        fields |= {"recommendation": unit.estimate(), "rules": "older"}
    return case.event_class(**fields)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_verify_rejects_event_appended_without_validation(create_trial, issue_site, case):
    trial = SCENARIOS[case.scenario](create_trial, issue_site)
    trial._service.write(lambda unit: unit.transaction.append(build_event(unit, case)))
    result = trial.verify()
    assert result.first_bad_event == result.events
    assert case.message in str(result.problem)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_write_path_rejects_event(create_trial, issue_site, case):
    def append_event(unit):
        event = build_event(unit, case)
        has_subject = event.subject_id and EVENT_TYPES[event.type].scope is not SubjectScope.NEW_ID
        subject = unit.find_subject(event.subject_id) if has_subject else None
        unit.append_event(event, unit.load_full_aggregate(subject) if subject else None)

    trial = SCENARIOS[case.scenario](create_trial, issue_site)
    with pytest.raises(TsnaError, match=case.message or None):
        trial._service.write(append_event)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario_verifies_without_invalid_event(create_trial, issue_site, scenario):
    assert SCENARIOS[scenario](create_trial, issue_site).verify()


@pytest.mark.parametrize(
    "name",
    ["members_after_finish", "outcome_of_unlisted_member", "retraction_after_withdrawal", "budget_that_finishes_trial"],
)
def test_verify_accepts_event_that_was_valid_in_merged_copy(create_trial, issue_site, name):
    def append_event(unit):
        event = build_event(unit, case).model_copy(update={"merged_from": "copy.tsna"})
        subject = event.subject_id and unit.get_subject(event.subject_id)
        unit.append_event(event, subject and unit.load_full_aggregate(subject))
        if unit.state.recommendation:
            unit.mark_pending_outcomes_missing("merged after the finish")

    case = CASES[name]
    trial = SCENARIOS[case.scenario](create_trial, issue_site)
    trial._service.write(append_event)
    assert trial.verify()
