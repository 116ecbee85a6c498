"""Id and outcome columns that are inferred from headings such as `Plot No.` and `Yield (t/ha)`."""

import pytest

from tests.tables.helpers import list_ids
from tsna_sdk import Outcome, TableError
from tsna_sdk.tables import count_subjects, import_outcomes, import_roster


@pytest.mark.parametrize("heading", ["Plot No.", "Plot", "plot_number", "Field #", "Farm code"])
def test_roster_infers_unit_column(create_trial, write_csv, heading):
    trial = create_trial()
    import_roster(trial, write_csv(f"{heading},Farmer,Area / P-1,Ada,0.5 / P-2,Ben,0.7"))
    assert list_ids(trial) == ["P-1", "P-2"]


def test_count_infers_unit_column(write_csv):
    assert count_subjects(write_csv("Plot No.,Area / 1,0.5 / 2,0.7")) == 2


def test_id_heading_precedes_unit_heading(create_trial, write_csv):
    trial = create_trial()
    import_roster(trial, write_csv("Plot No.,id / 1,a7 / 2,a8"))
    assert list_ids(trial) == ["a7", "a8"]


@pytest.mark.parametrize(
    "text",
    [
        "Plot No.,Village / 1,Busia / 1,Siaya",
        "Farm,Plot / 1,7 / 2,8",
        "Plot size,Village / 1,Busia / 2,Siaya",
        "Village,Plot / Busia,1 / Siaya,2",
        "Farmer,Area / Ada,0.5 / Ben,0.7",
    ],
)
def test_roster_rejects_ambiguous_unit_column(create_trial, write_csv, text):
    with pytest.raises(TableError, match="Which column holds the ids"):
        import_roster(create_trial(), write_csv(text))


@pytest.mark.parametrize("import_table", [import_roster, import_outcomes])
def test_unit_column_is_rejected_if_another_has_trial_ids(create_trial, write_csv, import_table):
    trial = create_trial()
    path = write_csv("Plot No.,Serial,outcome / 1,2,0.5 / 2,1,0.7")
    import_roster(trial, path, id="Serial")
    with pytest.raises(TableError, match=r"'Plot No\.', 'Serial'"):
        import_table(trial, path)


@pytest.mark.parametrize(
    "outcome",
    [Outcome("yield", unit="t/ha"), Outcome("y1", label="Yield (t/ha)"), Outcome("y1", label="Yield", unit="t/ha")],
)
def test_import_matches_outcome_by_unit_or_label(create_trial, write_csv, outcome):
    trial = create_trial(outcome=outcome)
    trial.allocate_roster([1, 2])
    import_outcomes(trial, write_csv("Plot No.,Yield (bags),Yield (t/ha) / 1,25,2.5 / 2,31,3.1"))
    assert trial.subject("2").outcome == 3.1


def test_import_rejects_column_with_another_unit(create_trial, write_csv):
    trial = create_trial(outcome=Outcome("yield", unit="t/ha"))
    trial.allocate_roster([1, 2])
    with pytest.raises(TableError, match="Which column holds the outcome"):
        import_outcomes(trial, write_csv("id,Yield (bags),Notes / 1,25,dry / 2,31,wet"))
