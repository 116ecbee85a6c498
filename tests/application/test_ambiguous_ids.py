"""A former id is ambiguous once its real owner has enrolled with a suffix."""

import pytest

from tsna_sdk import Design, Experiment, UnknownSubject, tables


@pytest.fixture
def trial(trial_location):
    with Experiment.create(trial_location, Design(budget=40, method="balanced")) as created:
        created.allocate("L-030")
        created.amend("L-030", id="L-003", reason="typo")
        created.allocate("L-030@2")
        yield created


OPERATIONS = {
    "subject": lambda trial: trial.subject("l-030"),
    "history": lambda trial: trial.history("L-030"),
    "observations": lambda trial: trial.observations("L-030"),
    "record": lambda trial: trial.record("L-030", 7),
    "record_many": lambda trial: trial.record_many({"L-030": 7}),
    "correct": lambda trial: trial.correct("L-030", 7, reason="typo"),
    "mark_missing": lambda trial: trial.mark_missing("L-030", reason="moved"),
    "mark_pending": lambda trial: trial.mark_pending("L-030", reason="wrong subject"),
    "add_note": lambda trial: trial.add_note("late", subject="L-030"),
    "void": lambda trial: trial.void("L-030", reason="duplicate"),
    "withdraw": lambda trial: trial.withdraw("L-030", reason="no consent"),
    "amend": lambda trial: trial.amend("L-030", id="L-031", reason="typo"),
    "allocate": lambda trial: trial.allocate("L-030"),
    "allocate_roster": lambda trial: trial.allocate_roster(["L-030", "L-040"]),
}


@pytest.mark.parametrize("trial_location", ["sqlite"], indirect=True)
@pytest.mark.parametrize("operation", OPERATIONS)
def test_lookup_refuses_ambiguous_id(trial, operation):
    with pytest.raises(UnknownSubject, match=r"'L-003'.*'L-030@2'"):
        OPERATIONS[operation](trial)


def test_import_names_both_subjects(trial, write_csv):
    (problem,) = tables.import_outcomes(trial, write_csv("id,outcome / L-030,7 / L-030@2,8")).problems
    assert "'L-003', which had it before an amendment, or 'L-030@2'" in problem.message


def test_import_takes_current_ids(trial, write_csv):
    tables.import_outcomes(trial, write_csv("id,outcome / L-003,7 / L-030@2,8"))
    assert [subject.outcome for subject in trial.subjects()] == [7, 8]


def test_id_stays_ambiguous_after_second_amendment(trial):
    trial.amend("L-030@2", id="L-030b", reason="easier to type")
    with pytest.raises(UnknownSubject, match="L-030b"):
        trial.record("L-030", 7)


def test_void_subject_makes_no_id_ambiguous(trial):
    trial.void("L-030@2", reason="no such subject")
    assert trial.record("L-030", 7).subject == "L-003"


def test_import_reports_use_of_former_id(enrolled_with_former_id, write_csv):
    intake = tables.import_outcomes(enrolled_with_former_id, write_csv("id,outcome / ana,7"))
    assert "Read amended ids: ana as ana@example.org" in intake.notes[-1]


@pytest.fixture
def enrolled_with_former_id(create_trial):
    trial = create_trial()
    trial.amend(trial.allocate("ana").subject, id="ana@example.org", reason="incomplete")
    return trial
