"""REDCap records whose fields lie in several rows."""

import polars as pl
import pytest

from tsna_sdk import TableError
from tsna_sdk.tables import import_outcomes, import_roster, read_strata

EVENTS = (
    "record_id,redcap_event_name,study_id,eligible,clinic,pain / 1,screening,P1,1,east, / 1,day_0,,,,4 / 1,week_8,,,,2"
    " / 2,screening,P2,1,west, / 2,day_0,,,,5 / 2,week_8,,,,3 / 3,screening,P3,0,north, / 3,day_0,,,,6"
)
ENROLLMENT = {"redcap_event_name": ["screening", "day_0"], "eligible": 1}


def describe_subjects(trial):
    return sorted((subject.subject, subject.stratum, subject.baseline) for subject in trial.subjects())


@pytest.mark.parametrize("events", [["screening", "day_0"], ["day_0"]])
def test_roster_combines_fields_of_events(create_trial, write_csv, events):
    trial = create_trial(strata=["east", "west"], baseline="pain")
    import_roster(
        trial, write_csv(EVENTS), id="study_id", stratum="clinic", where=ENROLLMENT | {"redcap_event_name": events}
    )
    assert describe_subjects(trial) == [("P1", "east", 4), ("P2", "west", 5)]


def test_roster_refuses_conflicting_events(create_trial, write_csv):
    with pytest.raises(TableError, match="Rows 3, 4: The rows of '1' disagree on 'pain': '4' and '2'"):
        import_roster(
            create_trial(baseline="pain"),
            write_csv(EVENTS),
            id="record_id",
            where={"redcap_event_name": ["day_0", "week_8"]},
        )


def test_roster_merges_repeat_rows(create_trial, write_csv):
    trial = create_trial(strata=["east", "west"], baseline="pain")
    rows = "1,,,east,4,NA / 1,drugs,1,NA,NA,aspirin / 1,drugs,2,NA,NA,statin / 2,,,west,5,NA"
    import_roster(
        trial,
        write_csv(f"pid,redcap_repeat_instrument,redcap_repeat_instance,clinic,pain,drug / {rows}"),
        stratum="clinic",
    )
    assert describe_subjects(trial) == [("1", "east", 4), ("2", "west", 5)]


@pytest.mark.parametrize("second_row", ["1,screening,P1", "2,day_0,P1"])
def test_roster_refuses_duplicate_subject(create_trial, write_csv, second_row):
    path = write_csv(f"record_id,redcap_event_name,study_id / 1,screening,P1 / {second_row}")
    with pytest.raises(TableError, match="lists 'P1' again"):
        import_roster(create_trial(), path, id="study_id", where={"redcap_event_name": ["screening", "day_0"]})


def test_arm_list_has_one_row_for_each_record(create_trial, write_csv, tmp_path):
    import_roster(
        create_trial(),
        write_csv(EVENTS),
        id="record_id",
        where=ENROLLMENT,
        out=tmp_path / "a.csv",
        keep=["clinic", "pain"],
    )
    assert pl.read_csv(tmp_path / "a.csv").drop("arm", "stage").rows() == [(1, "east", 4), (2, "west", 5)]


def test_strata_come_from_other_event(write_csv):
    assert read_strata(write_csv(EVENTS), "clinic", where=ENROLLMENT) == ["east", "west"]


def test_import_takes_id_from_other_event(enrolled, write_csv):
    trial = enrolled(["P1", "P2"], outcome="pain")
    import_outcomes(trial, write_csv(EVENTS), id="study_id", where={"redcap_event_name": "week_8"})
    assert [subject.outcome for subject in trial.subjects()] == [2, 3]


def test_filter_does_not_use_other_event_of_same_field(enrolled, write_csv):
    trial = enrolled([1, 2])
    path = write_csv("record_id,redcap_event_name,valid,outcome / 1,a,1,5 / 1,b,,6 / 2,a,1,7 / 2,b,1,8")
    import_outcomes(trial, path, where={"redcap_event_name": "b", "valid": 1})
    assert [subject.outcome for subject in trial.subjects()] == [None, 8]
