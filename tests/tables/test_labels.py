"""Stata and SPSS cells, which have a code and a label."""

import struct

import pytest

from tests.helpers import DATA
from tsna_sdk import TableError
from tsna_sdk.tables import import_outcomes, import_roster, read_past_trial

HARD = DATA / "exports/hard"


def write_dta(path, columns, labels):
    """Numeric columns in Stata's format 114, since pyreadstat writes only from a data frame."""

    def pad_texts(texts, width):
        return b"".join(text.encode().ljust(width, b"\0") for text in texts)

    names, rows = list(columns), list(zip(*columns.values(), strict=True))
    data = struct.pack("<4BHI", 114, 2, 1, 0, len(names), len(rows)) + bytes(81 + 18) + b"\xff" * len(names)
    data += pad_texts(names, 33) + bytes(2 * len(names) + 2) + pad_texts(["%10.0g"] * len(names), 49)
    data += pad_texts([name if name in labels else "" for name in names], 33) + bytes(81 * len(names) + 5)
    data += b"".join(struct.pack(f"<{len(names)}d", *row) for row in rows)
    for name, by_code in labels.items():
        texts = [label.encode("cp1252") + b"\0" for label in by_code.values()]
        offsets = [sum(map(len, texts[:count])) for count in range(len(texts))]
        body = struct.pack(f"<{2 + 2 * len(texts)}i", len(texts), sum(map(len, texts)), *offsets, *by_code)
        body += b"".join(texts)
        data += struct.pack("<i", len(body)) + pad_texts([name], 36) + body
    path.write_bytes(data)
    return path


@pytest.fixture
def import_labeled(enrolled, tmp_path):
    """Import a labeled column, and return each outcome, or "?" where it was a problem."""

    def import_column(values, labels, binary=False, **options):
        ids = range(1, len(values) + 1)
        trial = enrolled(ids, binary=binary)
        path = write_dta(tmp_path / "x.dta", {"id": ids, "y": values}, {"y": labels})
        problem_ids = {
            problem.subject for problem in import_outcomes(trial, path, skip_problems=True, **options).problems
        }
        return ["?" if subject.subject in problem_ids else subject.outcome for subject in trial.subjects()]

    return import_column


@pytest.mark.parametrize(
    ("values", "labels", "options", "expected"),
    [
        ([1, 2], {1: "Yes", 2: "No"}, {"binary": True}, [1, 0]),
        ([1, 2], {1: "1. Oui", 2: "2. Non"}, {}, [1, 0]),
        ([1, 2], {1: "Yes", 2: "No"}, {"binary": True, "yes": "No", "no": "Yes"}, [0, 1]),
        ([1, 2], {1: "Smoker", 2: "Quit"}, {"binary": True, "yes": "quit", "no": 1}, [0, 1]),
        ([1, 2, 8], {1: "Yes", 2: "No", 8: "Don't know"}, {"binary": True}, [1, 0, "?"]),
        ([1, 2, 3], {1: "Yes", 2: "No", 3: "Absent"}, {"binary": True, "missing": ["absent"]}, [1, 0, None]),
        ([0, 2], {0: "No", 1: "Maybe", 2: "Yes"}, {}, [0, 2]),
        ([1, 2, 3, 4], {1: "Low", 2: "Mid", 3: "High", 4: "Ne sait pas"}, {}, [1, 2, 3, "?"]),
        ([1, 2, 3, 9], {1: "Low", 2: "Mid", 3: "High", 9: "Sijui"}, {}, [1, 2, 3, "?"]),
        ([1, 2, 3, 4, 5, 6], {6: "Sijui"}, {}, [1, 2, 3, 4, 5, "?"]),
        ([1, 2, 3, 4, 5, 6], {6: "Sijui"}, {"accept": [6]}, [1, 2, 3, 4, 5, 6]),
        ([0, 3, -1], {-1: "Amekataa"}, {}, [0, 3, "?"]),
        ([0, 3, 4, 9], {0: "None", 9: "Sijui"}, {}, [0, 3, 4, "?"]),
        ([0, 3, 7, 10], {0: "No pain", 10: "Worst"}, {}, [0, 3, 7, 10]),
        ([1, 4, 5, 6], {1: "Never", 5: "Always", 6: "Sijui"}, {}, [1, 4, 5, "?"]),
        ([-2, 0, 1, 2], {-2: "Disagree", 2: "Agree"}, {}, [-2, 0, 1, 2]),
        ([1, 2, 7], {7: "7 or more"}, {}, [1, 2, 7]),
        ([0, 25, 50, 100], {0: "Poor", 25: "Fair", 50: "Good", 75: "Very good", 100: "Best"}, {}, [0, 25, 50, 100]),
        ([0, 1], {0: "Yes", 1: "No", 2: "Away"}, {"binary": True}, [1, 0]),
        ([0, 1], {0: "Yes"}, {"binary": True}, [1, "?"]),
        ([1, 2, 3], {1: "Yes", 2: "No", 3: "Sijui"}, {}, [1, 0, "?"]),
        ([0, 1, 9], {0: "Not present", 1: "Present", 9: "Unknown"}, {"binary": True}, [0, 1, "?"]),
        ([1, 2, 3], {1: "Disagree", 2: "Not sure", 3: "Agree"}, {}, [1, 2, 3]),
        ([1, 2, 3], {1: "Disagree", 2: "Agree", 3: "Not sure"}, {}, [1, 2, "?"]),
        ([1, 2, 3], {1: "Low", 2: "High", 3: "Can't remember"}, {}, [1, 2, "?"]),
        ([0, 10, 22], {0: "Hakuhojiwa"}, {}, ["?", 10, 22]),
        ([0, 10, 22], {0: "No harvest"}, {}, [0, 10, 22]),
        ([1, 5, 8], {8: "Absent (8)"}, {}, [1, 5, "?"]),
        ([60, 98, 130], {98: "Refused"}, {}, [60, "?", 130]),
    ],
)
def test_labeled_codes_are_parsed(import_labeled, values, labels, options, expected):
    assert import_labeled(values, labels, **options) == expected


@pytest.mark.parametrize("value", ["hills", "2", 2, ["Hills", "nowhere"]])
def test_where_matches_code_or_label(create_trial, value):
    allocations = import_roster(create_trial(), HARD / "labeled_strata_a.dta", where={"region": value}).allocations
    assert [allocation.subject for allocation in allocations] == ["H02", "H04", "H06", "H08"]


@pytest.fixture
def visits(tmp_path):
    """A file in which 1 and 2 are both codes and labels."""
    return write_dta(tmp_path / "x.dta", {"id": [7, 8, 9], "visit": [1, 2, 3]}, {"visit": {1: "0", 2: "1", 3: "2"}})


def test_where_refuses_value_that_is_code_and_label(create_trial, visits):
    with pytest.raises(TableError, match="label:2"):
        import_roster(create_trial(), visits, where={"visit": 2})


@pytest.mark.parametrize(("value", "expected"), [("code:2", "8"), ("label:2", "9"), ("0", "7"), ("3", "9")])
def test_where_accepts_unambiguous_code_or_label(create_trial, visits, value, expected):
    (allocation,) = import_roster(create_trial(), visits, where={"visit": value}).allocations
    assert allocation.subject == expected


@pytest.fixture
def labeled_arms(tmp_path):
    labels = {"arm": {0: "Coaching", 1: "Leaflet", 9: "Not randomized"}}
    return write_dta(tmp_path / "x.dta", {"arm": [0, 1, 9], "outcome": [4, 5, 6]}, labels)


def test_labeled_zero_is_not_inferred_as_control(labeled_arms):
    with pytest.raises(TableError, match="Which arm is the control"):
        read_past_trial(labeled_arms, missing=[9])


def test_control_matches_label(labeled_arms):
    assert read_past_trial(labeled_arms, missing=[9], control="leaflet").control.values == [5]


@pytest.mark.parametrize("strata", [["1", "2"], ["coast", "hills"]])
def test_strata_match_code_or_label(create_trial, strata):
    trial = create_trial(strata=strata)
    import_roster(trial, HARD / "labeled_strata_a.dta", stratum="region")
    assert [trial.subject(name).stratum for name in ("H01", "H02")] == strata


def test_nonresponse_label_in_baseline_is_refused(create_trial):
    with pytest.raises(TableError, match="don't know"):
        import_roster(create_trial(baseline="meals"), HARD / "labeled_code_c.dta")


def test_declared_nonresponse_leaves_baseline_blank(create_trial):
    trial = create_trial(baseline="meals")
    import_roster(trial, HARD / "labeled_code_c.dta", missing=["refused", -1])
    assert [trial.subject(f"H0{number}").baseline for number in (2, 3, 7)] == [2, None, None]


def test_encoded_ids_are_read_by_label(enrolled, tmp_path):
    trial = enrolled(["1", "2", "7"])
    import_outcomes(trial, write_dta(tmp_path / "x.dta", {"id": [1, 2], "y": [20, 70]}, {"id": {1: "2", 2: "7"}}))
    assert [subject.outcome for subject in trial.subjects()] == [None, 20, 70]
