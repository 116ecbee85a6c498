"""Importing a roster: waves, invalid rows, unusual ids, baselines and the allocation list."""

import csv

import pytest

from tests.helpers import get_arm_initials
from tests.studies import draw_noise
from tests.tables.helpers import list_outcomes
from tsna_sdk import FileError, TableError
from tsna_sdk.tables import import_outcomes, import_roster, read_strata


@pytest.fixture
def roster(write_csv):
    return write_csv("hh_id,village\n" + "".join(f"{number:04},v\n" for number in range(1, 46)))


def test_roster_allocates_only_pilot(create_trial, roster):
    result = import_roster(create_trial(), roster)
    assert (len(result.allocations), len(result.waiting)) == (12, 33)
    assert "must wait" in str(result)


def test_roster_gives_same_arms_as_list_of_ids(create_trial, roster):
    from_table, from_list = create_trial(), create_trial()
    import_roster(from_table, roster)
    from_list.allocate_roster(range(1, 46))
    assert get_arm_initials(from_table) == get_arm_initials(from_list)


def test_second_wave_stops_at_budget(create_trial, roster, tmp_path):
    trial = create_trial()
    pilot = import_roster(trial, roster, out=tmp_path / "arms.csv").allocations
    trial.record_many({allocation.subject: int(allocation.subject) for allocation in pilot})
    assert "5 subjects got no arm" in str(import_roster(trial, roster, out=tmp_path / "arms.csv", overwrite=True))


def test_list_has_id_arm_and_stage(create_trial, roster, tmp_path):
    first = import_roster(create_trial(), roster, out=tmp_path / "arms.csv").allocations[0]
    lines = (tmp_path / "arms.csv").read_text(encoding="utf-8").splitlines()
    assert lines[:2] == ["hh_id,arm,stage", f"{first.subject},{first.arm},{first.stage}"]


def test_existing_list_prevents_allocation(create_trial, roster, tmp_path):
    trial = create_trial()
    (tmp_path / "arms.csv").touch()
    with pytest.raises(FileError, match="already exists"):
        import_roster(trial, roster, out=tmp_path / "arms.csv")
    assert trial.status().allocated == 0


def test_list_cannot_overwrite_roster(create_trial, write_csv, tmp_path):
    trial, roster = create_trial(), write_csv("id,phone / 1,555")
    (tmp_path / "link.csv").hardlink_to(roster)
    for out in (roster, tmp_path / "link.csv"):
        with pytest.raises(FileError, match="being read"):
            import_roster(trial, roster, out=out, overwrite=True)
    assert b"555" in roster.read_bytes()
    assert trial.status().allocated == 0


EXTRA_COLUMNS = "id,phone,arm,name / a,0712,left,=1+1 / b,0713,right,Bo"


def test_list_includes_kept_columns(create_trial, write_csv, run_cli):
    trial = create_trial()
    options = "--out", "all.csv", "--keep", "all", "--accept", "arm"
    assert run_cli("allocate", trial.path, "--roster", write_csv(EXTRA_COLUMNS), *options)[0] == 0
    with open("all.csv", encoding="utf-8-sig", newline="") as file:
        row = next(csv.DictReader(file))
    assert row == {
        "id": "a",
        "arm": trial.subject("a").arm,
        "stage": "pilot",
        "phone": "0712",
        "roster_arm": "left",
        "name": "'=1+1",
    }


def test_unknown_kept_column_prevents_allocation(create_trial, write_csv, run_cli):
    trial = create_trial()
    _, _, errors = run_cli(
        "allocate", trial.path, "--roster", write_csv(EXTRA_COLUMNS), "--out", "x.csv", "--keep", "town"
    )
    assert "no column" in errors
    assert trial.status().allocated == 0


@pytest.fixture
def stratified_trial(create_trial):
    return create_trial(strata=["north", "south"], baseline="before")


def test_invalid_rows_are_named(stratified_trial, write_csv):
    path = write_csv("id,stratum,before\n01,north,1\n1,north,2\n,south,3\n4,east,4\n5,south,-999\n")
    with pytest.raises(TableError, match=r"(?s)Rows 2, 3.*again.*Row 4.*blank.*Row 5.*east.*Row 6.*-999"):
        import_roster(stratified_trial, path)


def test_baseline_column_is_required(stratified_trial, write_csv):
    with pytest.raises(TableError, match="baseline="):
        import_roster(stratified_trial, write_csv("id,stratum\n1,north\n"))


def test_stratum_and_baseline_columns_are_inferred(stratified_trial, write_csv):
    import_roster(stratified_trial, write_csv("id;region;Before\n1;North ;1,5\n2;SOUTH;\n"))
    assert {(subject.stratum, subject.baseline) for subject in stratified_trial.subjects()} == {
        ("north", 1.5),
        ("south", None),
    }


def test_read_strata_lists_distinct_values(write_csv):
    assert read_strata(write_csv("Pupils / id;School / 1;Oak / 2;oak  /  / 3;07 / 4;7.0"), "school") == ["Oak", "07"]


def test_read_strata_refuses_blank(write_csv):
    with pytest.raises(TableError, match="Row 3 has no 'school'"):
        read_strata(write_csv("id,school / 1,Oak / 2, / 3,Elm"), "school")


UNUSUAL_IDS = ["Household number", "North region", "test", "TEST_01", "Q1. Household", "Ward 1"]


@pytest.mark.parametrize("subject_id", UNUSUAL_IDS)
def test_unusual_id_is_refused(create_trial, write_csv, subject_id):
    with pytest.raises(TableError, match=r"Row 2: .* unlike the other ids"):
        import_roster(create_trial(), write_csv(f"hh,village / {subject_id}, / H1,a / H2,a / H3,b"), id="hh")


@pytest.mark.parametrize("subject_id", UNUSUAL_IDS)
def test_unusual_id_needs_accepting_only_once(create_trial, write_csv, subject_id):
    trial, path = create_trial(), write_csv(f"hh,village / {subject_id}, / H1,a / H2,a / H3,b")
    assert len(import_roster(trial, path, id="hh", accept=[subject_id]).allocations) == 4
    assert len(import_roster(trial, path, id="hh").allocations) == 4


@pytest.mark.parametrize(("name", "encoding"), [("Łódź-1", "cp1250"), ("Иванов-1", "cp1251")])
def test_id_in_other_encoding_is_refused(create_trial, write_csv, name, encoding):
    with pytest.raises(TableError, match="garbled"):
        import_roster(create_trial(), write_csv(f"id / {name}", encoding))


def test_random_token_without_digit_is_allocated(create_trial, write_csv):
    path = write_csv("id / R_a1Kq / R_2bLw / R_cM3e / R_dNr4 / R_eOsx")
    assert len(import_roster(create_trial(), path).allocations) == 5


def test_roster_expands_ids_in_scientific_notation(create_trial, write_csv):
    allocations = import_roster(create_trial(), write_csv("id / 99999 / 1e+05 / 1.5e+07")).allocations
    assert [allocation.subject for allocation in allocations] == ["99999", "100000", "15000000"]


def test_import_prefers_literal_id_to_expanded_id(enrolled, write_csv):
    trial = enrolled(["100000", "1e+05", "200000"])
    import_outcomes(trial, write_csv("id,y / 1e+05,4 / 2e+05,5"))
    assert list_outcomes(trial) == [None, 4, 5]


THREE_BASELINES = "id,Age,gender,poor / p1,31,f,yes / p2,,M,no / p3,-99,NA,no / p4,28,m,"


def test_each_baseline_requires_column(create_trial, write_csv):
    with pytest.raises(TableError, match="holds the baseline sex"):
        import_roster(create_trial(baseline=["age", "sex", "poor"]), write_csv(THREE_BASELINES))


def test_baselines_are_numbers_or_categories(create_trial, write_csv):
    trial = create_trial(baseline=["age", "sex", "poor"])
    result = import_roster(trial, write_csv(THREE_BASELINES), baseline={"sex": "gender"}, missing=[-99])
    baselines = [trial.subject(f"p{number}").baseline for number in (1, 2, 3)]
    assert baselines == [{"age": 31, "sex": "f", "poor": 1}, {"sex": "M", "poor": 0}, {"poor": 0}]
    assert "Read sex as categories" in str(result)


@pytest.mark.parametrize("cells", [["31", "28", "3l", "40"], ["31 kg", "28 kg", "35 kg", "40 kg"]])
def test_mistyped_numbers_are_not_categories(create_trial, write_csv, cells):
    with pytest.raises(TableError, match="is not a number"):
        import_roster(
            create_trial(baseline="x"),
            write_csv(" / ".join(["id,x", *(f"p{n},{cell}" for n, cell in enumerate(cells))])),
        )


DEPTHS = " / ".join(["id,depth", *(f"p{number},{3 + draw_noise(number) / 2:.3f}" for number in range(30))])


@pytest.fixture
def depth_trial(create_trial):
    return create_trial(100, baseline="depth", method="balanced")


def test_baseline_outlier_in_roster_is_refused(depth_trial, write_csv):
    with pytest.raises(TableError, match=r"Row 32: 31\.27 is far outside the other values of depth"):
        import_roster(depth_trial, write_csv(f"{DEPTHS} / p99,31.27"))


def test_baseline_outlier_among_stored_values_is_refused(depth_trial, write_csv):
    import_roster(depth_trial, write_csv(DEPTHS))
    with pytest.raises(TableError, match="far outside"):
        import_roster(depth_trial, write_csv("id,depth / p99,31.27"))


def test_baseline_outlier_needs_accepting_only_once(depth_trial, write_csv):
    import_roster(depth_trial, write_csv(DEPTHS))
    path = write_csv("id,depth / p99,31.27")
    assert import_roster(depth_trial, path, accept=["31.27"]).allocations
    assert import_roster(depth_trial, path).allocations[0].repeat


def test_baseline_outliers_do_not_mask_each_other(create_trial, write_csv):
    rows = [f"p{number},{(2 + number % 17 / 10) * (10 if number < 9 else 1):.2f}" for number in range(200)]
    with pytest.raises(TableError, match="far outside") as refused:
        import_roster(create_trial(400, baseline="land"), write_csv(" / ".join(["id,land", *rows])))
    assert str(refused.value).count("far outside") == 9


def test_list_of_later_wave_says_that_it_includes_earlier_ones(create_trial, write_csv, tmp_path):
    trial, roster = create_trial(method="balanced"), write_csv("id / a / b / c")
    import_roster(trial, roster, count=2)
    assert "includes the 2 from earlier waves" in str(import_roster(trial, roster, out=tmp_path / "arms.csv"))
