"""An import never restores a retracted value from its source, and never drops another source's value silently."""

import pytest

from tsna_sdk.tables import import_outcomes


@pytest.fixture
def import_value(enrolled, tmp_path):
    """Import one value for subject 1 from a file of the given name."""

    def run_import(trial, file_name, value, **options):
        (tmp_path / file_name).write_text(f"id,outcome\n1,{value}\n", "utf-8")
        return import_outcomes(trial, tmp_path / file_name, **options)

    return run_import


@pytest.fixture(params=["mark_pending", "mark_missing"])
def retract(request):
    return lambda trial: getattr(trial, request.param)(1, reason="wrong subject")


@pytest.mark.parametrize("reason", [None, "recount"])
def test_retracted_value_does_not_return_from_its_source(enrolled, import_value, retract, reason):
    trial = enrolled()
    import_value(trial, "a.csv", 5)
    retract(trial)
    assert import_value(trial, "a.csv", 5, correct=reason).written
    assert trial.subject(1).outcome is None


def test_value_does_not_return_after_correction_and_retraction(enrolled, import_value, retract):
    trial = enrolled()
    import_value(trial, "a.csv", 5)
    trial.correct(1, 6, reason="typo")
    retract(trial)
    import_value(trial, "a.csv", 5)
    assert trial.subject(1).outcome is None


def test_retracted_value_does_not_replace_later_import(enrolled, import_value, retract):
    trial = enrolled()
    import_value(trial, "a.csv", 5)
    retract(trial)
    import_value(trial, "b.csv", 7, correct="measured again")
    import_value(trial, "a.csv", 5, correct="recount")
    assert trial.subject(1).outcome == 7


@pytest.mark.parametrize("reason", [None, "recount"])
def test_retracted_value_from_other_source_is_problem(enrolled, import_value, retract, reason):
    trial = enrolled()
    import_value(trial, "a.csv", 5)
    retract(trial)
    intake = import_value(trial, "b.csv", 5, correct=reason)
    assert "imported from a.csv and then retracted" in intake.problems[0].message
    assert intake.unchanged == 0


def test_retracted_manual_value_is_problem_in_import(enrolled, import_value, retract):
    trial = enrolled(binary=True)
    trial.record(1, True)
    retract(trial)
    assert [problem.subject for problem in import_value(trial, "a.csv", 1).problems] == ["1"]


def test_retracted_manual_value_is_stored_as_correction(enrolled, import_value, retract):
    trial = enrolled(binary=True)
    trial.record(1, True)
    retract(trial)
    import_value(trial, "a.csv", 1, correct="confirmed by the survey")
    assert trial.subject(1).outcome == 1


def test_source_can_give_new_value_after_retraction(enrolled, import_value):
    trial = enrolled()
    import_value(trial, "a.csv", 5)
    trial.mark_pending(1, reason="wrong subject")
    import_value(trial, "a.csv", 8)
    assert trial.subject(1).outcome == 8


def test_manual_correction_survives_renamed_export(enrolled, import_value):
    trial = enrolled()
    import_value(trial, "a.csv", 5)
    trial.correct(1, 6, reason="typo")
    assert import_value(trial, "b.csv", 5).written
    assert trial.subject(1).outcome == 6
