"""Exports of real survey tools, and files that imitate the faults found in them."""

import json
import tracemalloc

import pytest

from tests.helpers import DATA
from tests.tables.helpers import list_outcomes, list_recorded_outcomes
from tsna_sdk import TableError
from tsna_sdk.tables import import_outcomes, import_roster, preview

EXPORTS = DATA / "exports"
HARD = EXPORTS / "hard"
EXPORT_CASES = json.loads((EXPORTS / "expected.json").read_text(encoding="utf-8"))
CASES = json.loads((HARD / "cases.json").read_text(encoding="utf-8"))
OUTCOME_EXPORTS = [name for name, case in EXPORT_CASES.items() if case["outcome"]]


def import_export(trial, name):
    options = {key: value for key, value in EXPORT_CASES[name].items() if key in ("id", "outcome", "missing", "where")}
    return import_outcomes(trial, EXPORTS / name, skip_problems=True, **options)


@pytest.mark.parametrize("name", [name for name in EXPORT_CASES if name not in OUTCOME_EXPORTS])
def test_roster_export_allocates_expected_subjects(enrolled, name):
    allocations = import_roster(enrolled([]), EXPORTS / name).allocations
    assert [allocation.subject for allocation in allocations] == EXPORT_CASES[name]["expected"]


@pytest.mark.parametrize("name", OUTCOME_EXPORTS)
def test_outcome_export_records_valid_rows_and_reports_others(enrolled, name):
    expected = EXPORT_CASES[name]["expected"]
    trial = enrolled(expected)
    intake = import_export(trial, name)
    assert {subject.subject: subject.outcome for subject in trial.subjects()} == {
        subject: None if isinstance(result, str) else result for subject, result in expected.items()
    }
    invalid_ids = {subject for subject, result in expected.items() if result in ("conflict", "invalid")}
    assert {trial.subject(problem.subject).subject for problem in intake.problems if problem.subject} == invalid_ids
    assert {event.source for event in trial.events() if event.type == "outcome_recorded"} == {name}


@pytest.mark.parametrize("name", OUTCOME_EXPORTS)
def test_outcome_export_import_is_idempotent(enrolled, name):
    trial = enrolled(EXPORT_CASES[name]["expected"])
    import_export(trial, name)
    status = trial.status()
    assert import_export(trial, name).new == 0
    assert trial.status() == status


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case["role"] != "plan"])
def test_hard_file_gives_expected_result_or_names_cause(create_trial, run_cli, name):
    case = CASES[name]
    trial = create_trial(**case["design"])
    for subject in case["allocate_first"]:
        trial.allocate(subject)
    original_status = trial.status()
    if case["role"] == "roster":
        status, _, errors = run_cli("allocate", trial.path, "--roster", HARD / name, *case["options"])
        stored = {subject.subject: subject.stratum or "allocated" for subject in trial.subjects()}
    else:
        status, _, errors = run_cli("import", trial.path, HARD / name, *case["options"])
        stored = {subject.subject: subject.outcome for subject in trial.subjects(state="observed")}
    if status == 0 and "expected" in case:
        assert stored == case["expected"]
    else:
        keywords = case.get("refused_naming") or case.get("or_refused_naming")
        assert keywords, errors
        assert status == 1, errors
        assert all(word in errors for word in keywords), errors
        assert trial.status() == original_status, errors


@pytest.mark.slow
def test_isolated_cell_in_last_row_uses_little_memory(create_trial):
    trial = create_trial(method="balanced")
    assert len(import_roster(trial, HARD / "far_cell.xlsx").allocations) == 20
    tracemalloc.start()
    intake = import_outcomes(trial, HARD / "far_cell.xlsx")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert intake.new == 20
    assert peak < 10_000_000


def test_ods_file_is_read(enrolled):
    trial = enrolled()
    assert import_outcomes(trial, DATA / "endline.ods").written
    assert list_recorded_outcomes(trial) == [412.5, 380]


ODK_ZIP = EXPORTS / "odk_central_with_repeats.zip"
ODK_IDS = [f"00{number}" for number in range(1, 9)]


def test_odk_zip_preview_lists_repeat_group(enrolled):
    assert preview(enrolled(ODK_IDS), ODK_ZIP).sheets == ["endline", "endline-visit"]


def test_odk_zip_reads_outcome_from_submissions(enrolled):
    trial = enrolled(ODK_IDS)
    import_outcomes(trial, ODK_ZIP, outcome="income", skip_problems=True)
    assert list_outcomes(trial) == [120.5, None, 101, None, None, 1250, None, 60]


def test_odk_zip_averages_outcome_in_repeat_group(enrolled):
    trial = enrolled(ODK_IDS)
    assert import_outcomes(trial, ODK_ZIP, outcome="score", average=True).written
    assert list_outcomes(trial) == [1, None, None, 4, None, None, 7, 8.5]


def test_spss_yes_and_no_labels_are_read_as_binary(enrolled):
    trial = enrolled(range(101, 110), binary=True)
    import_outcomes(trial, EXPORTS / "spss_followup.sav", outcome="improved")
    assert list_recorded_outcomes(trial)[:4] == [1, 0, None, 1]


@pytest.mark.parametrize("where", [None, {"record_id": "1"}, {"redcap_event_name": "month_7"}])
def test_redcap_export_requires_existing_event(enrolled, where):
    with pytest.raises(TableError, match="month_6_arm_1"):
        import_outcomes(
            enrolled(), EXPORTS / "redcap_longitudinal_raw.csv", outcome="sbp", where=where, skip_problems=True
        )
