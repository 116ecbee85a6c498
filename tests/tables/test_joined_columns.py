"""Ids and strata from several columns, and cluster ids that restart in each area."""

import polars as pl
import pyreadstat
import pytest

from tests.tables.helpers import list_ids
from tsna_sdk import TableError
from tsna_sdk.tables import import_outcomes, import_roster, read_strata

CODED_AREAS = {"a1": [1, 1, 2, 2], "a2": [1, 2, 1, 2], "a3": [1, 2, 3, 4]}


def make_households(area="district", cluster="village"):
    rows = [
        f"{name},{village},{name[0]}{village}{index},{10 * village + index}"
        for name in ("North", "South")
        for village in (1, 2)
        for index in (1, 2)
    ]
    return " / ".join([f"{area},{cluster},hh,outcome", *rows])


def test_roster_joins_id_columns(create_trial, write_csv):
    trial = create_trial(clustered=True)
    import_roster(trial, write_csv(make_households()), id=["district", "village"], member="hh")
    assert list_ids(trial) == ["North/1", "North/2", "South/1", "South/2"]


def test_joined_id_ignores_case_and_zero_padding(enrolled, write_csv):
    trial = enrolled(["North/1", "North/10"])
    import_outcomes(trial, write_csv("district,plot,outcome / NORTH,01,5 / north,10.0,6"), id=["district", "plot"])
    assert [subject.outcome for subject in trial.subjects()] == [5, 6]


def test_joined_id_reads_labels_that_name_subjects(enrolled, tmp_path):
    trial = enrolled(["North/1", "South/1"])
    frame = pl.DataFrame({"district": [1, 2], "plot": [1, 1], "outcome": [5.0, 6.0]})
    pyreadstat.write_dta(frame, tmp_path / "a.dta", variable_value_labels={"district": {1: "North", 2: "South"}})
    assert import_outcomes(trial, tmp_path / "a.dta", id=["district", "plot"]).new == 2


def test_blank_id_part_is_refused(create_trial, write_csv):
    with pytest.raises(TableError, match="Row 3: id must not be blank"):
        import_roster(create_trial(), write_csv("district,plot / North,1 / ,2"), id=["district", "plot"])


def test_joined_id_is_judged_by_its_last_part(create_trial, write_csv):
    with pytest.raises(TableError, match=r"roster:\nRow 5: 'North/test' is unlike the other ids[^\n]*$"):
        import_roster(
            create_trial(), write_csv("area,plot / North,1 / North,2 / Far East,1 / North,test"), id=["area", "plot"]
        )


def test_colliding_id_parts_are_refused(create_trial, write_csv):
    with pytest.raises(TableError, match="both give '1/2/3'"):
        import_roster(create_trial(clustered=True), write_csv("a,b,hh / 1/2,3,x / 1,2/3,y"), id=["a", "b"], member="hh")


def test_arm_list_has_joined_id_and_its_parts(create_trial, write_csv, tmp_path):
    import_roster(
        create_trial(clustered=True),
        write_csv(make_households()),
        id=["district", "village"],
        member="hh",
        out=tmp_path / "a.csv",
    )
    assert pl.read_csv(tmp_path / "a.csv").drop("arm", "stage").rows()[1:3] == [
        ("North/2", "North", 2),
        ("South/1", "South", 1),
    ]


@pytest.mark.parametrize(
    ("area", "cluster"),
    [
        ("district", "village"),
        ("Région", "cluster"),
        ("geo-ward_code", "ea"),
        ("q2_SubCounty", "vill"),
        ("school_id", "class"),
        ("DISTRICTID", "school"),
        ("v024", "v001"),
        ("HV024", "HV001"),
        ("sdistrict", "v021"),
    ],
)
def test_roster_asks_when_cluster_spans_areas(create_trial, write_csv, area, cluster):
    with pytest.raises(TableError, match=rf"id=\['{area}', '{cluster}'\]"):
        import_roster(create_trial(clustered=True), write_csv(make_households(area, cluster)), id=cluster, member="hh")


@pytest.mark.parametrize(
    ("column", "cluster"),
    [("sex", "village"), ("ward", "district"), ("village", "school"), ("birth_district", "village")],
)
def test_roster_allows_columns_that_vary_within_cluster(create_trial, write_csv, column, cluster):
    result = import_roster(
        create_trial(clustered=True), write_csv(make_households(column, cluster)), id=cluster, member="hh"
    )
    assert len(result.allocations) == 2


@pytest.mark.parametrize("write_file", [pyreadstat.write_dta, pyreadstat.write_sav], ids=["dta", "sav"])
@pytest.mark.parametrize("label", ["Region", "Q3. Name of the district", "de facto region of residence"])
def test_variable_label_names_area(create_trial, tmp_path, write_file, label):
    path = tmp_path / f"a.{write_file.__name__[-3:]}"
    write_file(pl.DataFrame(CODED_AREAS), path, column_labels=[label, "Village", "Household"])
    with pytest.raises(TableError, match="disagree on 'a1'"):
        import_roster(create_trial(clustered=True), path, id="a2", member="a3")


@pytest.mark.parametrize("labels", [["District of birth", "Village", "Household"], ["Ward", "District", "Household"]])
def test_variable_label_of_other_unit_is_not_area(create_trial, tmp_path, labels):
    pyreadstat.write_dta(pl.DataFrame(CODED_AREAS), tmp_path / "a.dta", column_labels=labels)
    assert len(import_roster(create_trial(clustered=True), tmp_path / "a.dta", id="a2", member="a3").allocations) == 2


def test_accepted_area_column_is_not_checked(create_trial, write_csv):
    result = import_roster(
        create_trial(clustered=True), write_csv(make_households()), id="village", member="hh", accept=["district"]
    )
    assert len(result.allocations) == 2


def test_area_check_reads_only_selected_rows(create_trial, write_csv):
    result = import_roster(
        create_trial(clustered=True),
        write_csv(make_households()),
        id="village",
        member="hh",
        where={"district": "North"},
    )
    assert len(result.allocations) == 2


@pytest.mark.parametrize("is_clustered", [True, False])
def test_import_asks_when_cluster_spans_areas(enrolled, write_csv, is_clustered):
    trial = enrolled([1, 2], clustered=is_clustered)
    with pytest.raises(TableError, match="disagree on 'district'"):
        import_outcomes(trial, write_csv(make_households()), id="village", member="hh", average=not is_clustered)


SEX_AND_SITE = "id,sex,site,eligible / 1,f,hill,yes / 2,m,hill,yes / 3,F,port,yes / 4,f,Hill,yes / 5,,,no"


def test_read_strata_crosses_columns_of_selected_rows(write_csv):
    assert read_strata(write_csv(SEX_AND_SITE), ["sex", "site"], where={"eligible": "yes"}) == [
        "f/hill",
        "m/hill",
        "F/port",
    ]


def test_read_strata_suggests_filter_for_blank(write_csv):
    with pytest.raises(TableError, match=r"Row 6 has no 'site'.*where="):
        read_strata(write_csv(SEX_AND_SITE), "site")


@pytest.mark.parametrize("separator", ["/", "-", " "])
def test_roster_crosses_stratum_columns(create_trial, write_csv, separator):
    trial = create_trial(strata=[f"{sex}{separator}{site}" for sex in "fm" for site in ("hill", "port")])
    import_roster(trial, write_csv(SEX_AND_SITE), stratum=["sex", "site"], where={"eligible": "yes"})
    assert trial.subject(3).stratum == f"f{separator}port"


def test_labeled_strata_round_trip(create_trial, tmp_path):
    frame = pl.DataFrame({"id": ["a1", "a2"], "sex": [1, 2], "grade": [3, 4]})
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels={"sex": {1: "Girl", 2: "Boy"}})
    trial = create_trial(strata=read_strata(tmp_path / "a.sav", ["sex", "grade"]))
    import_roster(trial, tmp_path / "a.sav", stratum=["sex", "grade"])
    assert trial.subject("a2").stratum == "Boy/4"
