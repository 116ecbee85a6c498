"""Missing codes by column, and REDCap checkboxes that are marked with one."""

import pytest

from tests.tables.helpers import format_column
from tsna_sdk import TableError
from tsna_sdk.tables import import_outcomes, import_roster, read_past_trial

WEIGHT_AND_MOOD = "id,weight,mood / 1,92,1 / 2,99,2 / 3,101,99 / 4,88,4 / 5,104,98"


def get_values(trial, outcome):
    return [
        row.value
        for subject in trial.subjects()
        for row in trial.observations(subject.subject)
        if row.outcome == outcome
    ]


@pytest.mark.parametrize("missing", [["mood=99", "Mood = 98"], "mood=98, 99", {"mood": [98, 99]}])
def test_column_code_keeps_value_in_other_column(enrolled, write_csv, missing):
    trial = enrolled(range(1, 6), outcome=["weight", "mood"])
    assert import_outcomes(trial, write_csv(WEIGHT_AND_MOOD), missing=missing).missing == 2
    assert get_values(trial, "weight") == [92, 99, 101, 88, 104]


def test_column_code_accepts_outcome_name(enrolled, write_csv):
    trial = enrolled(range(1, 6), outcome=["weight", "wellbeing"])
    import_outcomes(trial, write_csv(WEIGHT_AND_MOOD), outcome={"wellbeing": "mood"}, missing={"wellbeing": [98, 99]})
    assert get_values(trial, "wellbeing") == [1, 2, None, 4, None]


@pytest.mark.parametrize(
    ("cells", "code"),
    [
        ("92 99 101 88", 99),
        ("0 3 1 2", 0),
        ("4 9 10 7", 9),
        ("-40 -9 12 30", -9),
        ("250 999 4000 1200", 999),
        ("yes no no yes", "no"),
    ],
)
def test_bare_code_is_refused_if_plausible_in_other_column(enrolled, write_csv, cells, code):
    rows = " / ".join(f"{index},{cell},{index + 500}" for index, cell in enumerate(cells.split(), 1))
    with pytest.raises(TableError, match=f"{code} is also a plausible value of 'a'"):
        import_outcomes(enrolled(outcome=["a", "b"]), write_csv(f"id,a,b / {rows}"), missing=[code])


@pytest.mark.parametrize("code", [9, 99, -1, -999])
def test_bare_code_applies_to_all_columns_if_implausible(enrolled, write_csv, code):
    path = write_csv(f"id,a,b / 1,1,{code} / 2,{code},2 / 3,5,4 / 4,3,1")
    assert import_outcomes(enrolled(outcome=["a", "b"]), path, missing=[code]).missing == 2


def test_bare_code_applies_to_only_column(enrolled, write_csv):
    assert import_outcomes(enrolled(outcome="weight"), write_csv(WEIGHT_AND_MOOD), missing=[99]).missing == 1


def test_undeclared_code_suggests_its_column(enrolled, write_csv):
    intake = import_outcomes(enrolled(outcome=["weight", "mood"]), write_csv(WEIGHT_AND_MOOD))
    assert "missing=['mood=99']" in intake.problems[0].message


def test_unknown_column_is_refused(enrolled, write_csv):
    with pytest.raises(TableError, match="'mod=0' names no column"):
        import_outcomes(enrolled(outcome=["weight", "mood"]), write_csv(WEIGHT_AND_MOOD), missing=["mod=0"])


def test_code_may_contain_equals_sign(enrolled, write_csv):
    assert (
        import_outcomes(enrolled(), write_csv("id,outcome / 1,DK=unknown / 2,4"), missing=["DK=unknown"]).missing == 1
    )


def test_roster_applies_column_code(create_trial, write_csv):
    trial = create_trial(baseline=["weight", "mood"])
    import_roster(trial, write_csv(WEIGHT_AND_MOOD), missing={"mood": [98, 99]})
    assert [trial.subject(index).baseline for index in (2, 3)] == [{"weight": 99, "mood": 2}, {"weight": 101}]


def test_roster_refuses_plausible_bare_code(create_trial, write_csv):
    with pytest.raises(TableError, match="plausible value of 'weight'"):
        import_roster(create_trial(baseline=["weight", "mood"]), write_csv(WEIGHT_AND_MOOD), missing=[99])


def test_past_trial_applies_column_code(write_csv):
    path = write_csv("arm,outcome,mood / 1,99,1 / 1,95,99 / 0,101,3")
    treatment, _ = read_past_trial(path, baseline="mood", missing=["mood=99"])
    assert (treatment.values, treatment.baselines) == ([99, 95], [1, None])


CHECKBOX_LAYOUTS = [
    ("aids___1,aids___2,aids___unk", "UNK"),
    ("aids___1,aids___2,aids____99", "-99"),
    ("Aids (choice=Cane),Aids (choice=Frame),Aids (choice=Not asked)", "Not asked"),
]


def import_checkbox(trial, write_csv, headings, **options):
    path = write_csv(f"record_id,{headings},visit_complete / 1,1,0,0,2 / 2,0,0,1,2 / 3,0,1,0,2")
    return import_outcomes(trial, path, outcome=headings.split(",")[0], **options)


@pytest.mark.parametrize(("headings", "code"), CHECKBOX_LAYOUTS)
def test_checkbox_with_declared_code_is_missing(enrolled, write_csv, headings, code):
    trial = enrolled([1, 2, 3], binary=True)
    import_checkbox(trial, write_csv, headings, missing=[code])
    assert [(row.state, row.outcome) for row in trial.subjects()] == [
        ("observed", 1),
        ("missing", None),
        ("observed", 0),
    ]


@pytest.mark.parametrize(("headings", "code"), CHECKBOX_LAYOUTS)
def test_checkbox_with_undeclared_code_is_problem(enrolled, write_csv, headings, code):
    intake = import_checkbox(enrolled(binary=True), write_csv, headings)
    assert [problem.subject for problem in intake.problems] == ["2"]


@pytest.mark.parametrize(("headings", "code"), CHECKBOX_LAYOUTS)
def test_checkbox_with_accepted_choice_is_no(enrolled, write_csv, headings, code):
    trial = enrolled(binary=True)
    import_checkbox(trial, write_csv, headings, accept=[code])
    assert trial.subject(2).outcome == 0


def test_checkbox_baseline_with_declared_code_is_blank(create_trial, write_csv):
    trial = create_trial(baseline="aids___1")
    import_roster(
        trial, write_csv("record_id,aids___1,aids___unk,a_complete / 1,1,0,2 / 2,0,1,2 / 3,0,0,2"), missing=["UNK"]
    )
    assert [trial.subject(index).baseline for index in (1, 2, 3)] == [1, None, 0]


@pytest.mark.parametrize(
    ("cells", "is_binary", "missing", "expected_states"),
    [
        (["4.5", "N/A", " n/a"], False, (), ["observed", "pending", "pending"]),
        (["yes", "N/A", "no"], True, (), ["observed", "pending", "observed"]),
        (["4.5", "N/A", "5"], False, ["n/a"], ["observed", "missing", "observed"]),
    ],
)
def test_not_available_is_blank_unless_declared(enrolled, write_csv, cells, is_binary, missing, expected_states):
    trial = enrolled(range(1, 4), binary=is_binary)
    import_outcomes(trial, write_csv(format_column(*cells)), missing=missing)
    assert [trial.subject(number).state for number in (1, 2, 3)] == expected_states


def test_not_available_stays_category_among_words(create_trial, write_csv):
    trial = create_trial(baseline="insured")
    import_roster(trial, write_csv("id,insured / 1,yes / 2,N/A / 3,no"))
    assert trial.subject(2).baseline == {"insured": "N/A"}


def test_note_names_subjects_whose_only_row_is_blank(enrolled, write_csv):
    intake = import_outcomes(enrolled(range(1, 6)), write_csv("id,outcome / 1,5 / 2, / 3,NA / 4, / 4,7"))
    assert "Recorded nothing where 'outcome' is blank or NA: 2, 3." in intake.notes
