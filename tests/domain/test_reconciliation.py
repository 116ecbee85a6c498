"""`reconcile_outcome`, from tables of histories.

A history is a list of steps: a number, "missing" or "pending", with "@FILE" if it was imported.
"""

import random
from datetime import UTC, datetime

import pytest

from tsna_sdk import OutcomeCorrected, OutcomeMissing, OutcomeRecorded, OutcomeReopened
from tsna_sdk.domain.observations import WriteOptions
from tsna_sdk.domain.reconciliation import Action, LocalOutcome, RemoteChange, TableValue, reconcile_outcome
from tsna_sdk.domain.subject_aggregate import Entry
from tsna_sdk.model.subjects import Reading

APPLY, EQUAL, SUPERSEDED = Action.APPLY, Action.SKIP_EQUAL, Action.SKIP_SUPERSEDED
INACTIVE, CONFLICT = Action.SKIP_INACTIVE, Action.CONFLICT
TIME = datetime(2027, 1, 1, tzinfo=UTC)


def build_history(steps, origin, prefix=()):
    history = list(prefix)
    for step in steps.split():
        action, _, source = step.partition("@")
        sequence, previous = len(history) + 1, history[-1].value if history else None
        fields = {"sequence": sequence, "time": TIME, "operator": origin, "origin": origin, "number": sequence}
        fields |= {"subject": "a", "imported_from": source or None}
        if action in ("missing", "pending"):
            event_class = OutcomeMissing if action == "missing" else OutcomeReopened
            history.append(event_class(**fields, previous=previous, reason="test"))
        elif previous is None:
            history.append(OutcomeRecorded(**fields, value=float(action)))
        else:
            history.append(OutcomeCorrected(**fields, value=float(action), previous=previous, reason="test"))
    return history


def build_local(history, is_inactive=False):
    entry = Entry()
    if history:
        states = {OutcomeMissing: "missing", OutcomeReopened: "pending"}
        entry = Entry(None, states.get(type(history[-1]), "observed"), history[-1].value, TIME.isoformat())
    if is_inactive:
        entry = entry._replace(state="withdrawn")
    return LocalOutcome("a", entry, is_inactive, lambda: history)


def reconcile_row(steps, value, correction=None, source="a.csv", is_inactive=False):
    local = build_local(build_history(steps, "home"), is_inactive)
    return reconcile_outcome(local, TableValue(Reading("a", value), WriteOptions(correction, source)))


def reconcile_last_change(shared_steps, local_steps, remote_steps, is_inactive=False):
    shared = build_history(shared_steps, "shared")
    local, remote = build_history(local_steps, "home", shared), build_history(remote_steps, "remote", shared)
    return reconcile_outcome(build_local(local, is_inactive), RemoteChange(remote[-1], "copy.tsna", lambda: remote))


@pytest.mark.parametrize(
    ("steps", "value", "without_correction", "with_correction"),
    [
        ("", 5, APPLY, APPLY),
        ("", None, APPLY, APPLY),
        ("5", 5, EQUAL, EQUAL),
        ("0.30000000000000004", 0.3, EQUAL, EQUAL),
        ("5", 6, CONFLICT, APPLY),
        ("5", None, CONFLICT, APPLY),
        ("missing", None, EQUAL, EQUAL),
        ("missing@a.csv", 5, APPLY, APPLY),
        ("missing", 5, SUPERSEDED, APPLY),
        ("missing@a.csv pending", None, SUPERSEDED, SUPERSEDED),
        ("5@a.csv 6", 5, SUPERSEDED, SUPERSEDED),
        ("5@b.csv 6", 5, SUPERSEDED, SUPERSEDED),
        ("5@a.csv pending", 5, SUPERSEDED, SUPERSEDED),
        ("5@a.csv missing", 5, SUPERSEDED, SUPERSEDED),
        ("5@a.csv pending 7@b.csv", 5, SUPERSEDED, SUPERSEDED),
        ("5@b.csv pending", 5, CONFLICT, CONFLICT),
        ("5 pending", 5, CONFLICT, APPLY),
        ("5@a.csv pending", 8, APPLY, APPLY),
        ("5 missing", 8, CONFLICT, APPLY),
    ],
)
def test_table_value(steps, value, without_correction, with_correction):
    actions = [reconcile_row(steps, value, correction).action for correction in (None, "recount")]
    assert actions == [without_correction, with_correction]


@pytest.mark.parametrize(("steps", "value", "expected"), [("", 5, INACTIVE), ("5", 6, INACTIVE), ("5", 5, EQUAL)])
def test_table_value_for_withdrawn_subject(steps, value, expected):
    assert reconcile_row(steps, value, "recount", is_inactive=True).action is expected


@pytest.mark.parametrize("steps", ["missing", "5 pending", "5@a.csv missing"])
def test_value_without_source_overrides_manual_change(steps):
    assert reconcile_row(steps, 5, source=None).action is APPLY


@pytest.mark.parametrize(
    ("shared_steps", "local_steps", "remote_steps", "expected"),
    [
        ("", "", "5", APPLY),
        ("5", "", "6", APPLY),
        ("5", "", "pending", APPLY),
        ("5 pending", "", "5", APPLY),
        ("missing", "", "5", APPLY),
        ("missing", "", "pending", APPLY),
        ("", "5", "5", EQUAL),
        ("", "5", "6 5", EQUAL),
        ("5", "missing", "pending", EQUAL),
        ("", "5", "5 6", APPLY),
        ("", "5 6", "6 7", APPLY),
        ("", "5 6", "5", SUPERSEDED),
        ("", "5 pending", "5", SUPERSEDED),
        ("", "5 missing", "5", SUPERSEDED),
        ("", "5", "6", CONFLICT),
        ("", "5 6", "6 5", CONFLICT),
        ("", "5 pending", "7", CONFLICT),
        ("5", "6 5", "7", CONFLICT),
        ("5", "6", "pending", CONFLICT),
        ("", "missing", "5", CONFLICT),
        ("", "missing@a.csv", "5", APPLY),
        ("", "missing pending", "5", APPLY),
        ("5", "missing", "pending 7", CONFLICT),
        ("", "5", "missing", CONFLICT),
        ("5", "pending 7", "missing", CONFLICT),
        ("", "5", "missing@a.csv", SUPERSEDED),
        ("", "5", "6 missing pending", CONFLICT),
        ("", "missing@a.csv", "missing", APPLY),
        ("", "missing pending", "missing", SUPERSEDED),
        ("", "missing", "missing pending", SUPERSEDED),
    ],
)
def test_remote_change(shared_steps, local_steps, remote_steps, expected):
    assert reconcile_last_change(shared_steps, local_steps, remote_steps).action is expected


@pytest.mark.parametrize(
    ("shared_steps", "remote_steps", "expected"), [("", "5", INACTIVE), ("5", "6", APPLY), ("5", "missing", CONFLICT)]
)
def test_remote_change_for_withdrawn_subject(shared_steps, remote_steps, expected):
    assert reconcile_last_change(shared_steps, "", remote_steps, is_inactive=True).action is expected


@pytest.mark.parametrize(
    ("steps_before_issue", "site_step", "expected"),
    [
        ("5 pending", "7", APPLY),
        ("5 pending", "5", APPLY),
        ("5 pending", "5@a.csv", CONFLICT),
        ("5@a.csv pending", "5@a.csv", SUPERSEDED),
        ("5@a.csv pending", "5@b.csv", CONFLICT),
        ("5@a.csv pending", "7@a.csv", APPLY),
        ("missing", "5", CONFLICT),
        ("5", "7", CONFLICT),
    ],
)
def test_change_from_site_without_history(steps_before_issue, site_step, expected):
    local, remote = build_history(steps_before_issue, "home"), build_history(site_step, "site")
    incoming = RemoteChange(remote[0], "site.tsna", lambda: remote, issue_sequence=len(local) + 1)
    assert reconcile_outcome(build_local(local), incoming).action is expected


def test_conflict_names_both_values():
    error = reconcile_last_change("", "5", "6").error
    assert "'a' is 5 here and 6 in copy.tsna" in str(error)


def test_concurrent_histories_never_overwrite_each_other():
    rng = random.Random(1)
    for _ in range(500):
        first, second = (" ".join(rng.sample("1234", rng.randint(1, 3))) for _ in range(2))
        actions = [reconcile_last_change("", *sides).action for sides in ((first, second), (second, first))]
        assert actions != [APPLY, APPLY], (first, second)
