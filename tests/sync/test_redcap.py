"""Pulling from REDCap."""

import pytest

from tests.helpers import get_arms
from tests.surveys import SECRET, MockRedcap, Response, create_json_response
from tests.sync.helpers import SUBJECT_IDS, format_problems, get_outcomes, list_problem_subjects
from tsna_sdk import SyncError, sync
from tsna_sdk.sync.redcap import MIN_REQUEST_INTERVAL_SECONDS

BASELINE = "baseline_arm_1"
MONTH_6 = "month_6_arm_1"


@pytest.fixture
def redcap(start_survey_server):
    return start_survey_server(MockRedcap)


@pytest.fixture
def trial(unlinked_trial):
    return unlinked_trial


def link_and_run(trial, redcap, **options):
    sync.link(trial, redcap.url, **options)
    return sync.run(trial, login=redcap.login)


class TestClassicProject:
    @pytest.fixture(autouse=True)
    def project(self, redcap, monkeypatch):
        monkeypatch.setattr("tsna_sdk.sync.redcap.BATCH_SIZE", 3)
        redcap.rows = [{"record_id": record_id, "income": f"{record_id}.5"} for record_id in SUBJECT_IDS]

    def test_all_batches_are_read(self, trial, redcap):
        link_and_run(trial, redcap)
        assert get_outcomes(trial) == {record_id: int(record_id) + 0.5 for record_id in SUBJECT_IDS}

    def test_refused_project_export_is_not_error(self, trial, redcap):
        redcap.refused_contents = {"project"}
        assert link_and_run(trial, redcap).results["redcap"].new == 8

    def test_requests_are_rate_limited(self, trial, redcap, monkeypatch):
        monkeypatch.setattr("tsna_sdk.sync.redcap.MIN_REQUEST_INTERVAL_SECONDS", 0.05)
        link_and_run(trial, redcap)
        # Of the 5 intervals between 6 requests, the first can elapse before the server receives the first request.
        assert redcap.requests[5].time - redcap.requests[0].time >= 4 * 0.05

    def test_token_is_not_in_url(self, trial, redcap):
        link_and_run(trial, redcap)
        assert SECRET not in str([(request.path, request.query) for request in redcap.requests])

    def test_incomplete_batch_is_error(self, trial, redcap):
        redcap.faults["/api/"] = lambda response: Response(200, b"[]") if b'income": ' in response.body else response
        with pytest.raises(SyncError, match="only some of the records"):
            link_and_run(trial, redcap)


def test_default_rate_is_below_tenth_of_ban_threshold():
    assert 60 / MIN_REQUEST_INTERVAL_SECONDS <= 600 / 10


class TestLongitudinalProject:
    @pytest.fixture(autouse=True)
    def project(self, redcap):
        redcap.events = [BASELINE, MONTH_6]
        redcap.rows = [
            {"record_id": record_id, "redcap_event_name": BASELINE, "income": "60"} for record_id in ("001", "002")
        ]

    @pytest.mark.parametrize("refused_content", [None, "project", "event"])
    def test_link_without_event_records_nothing(self, trial, redcap, refused_content):
        redcap.refused_contents = {refused_content}
        assert "redcap_event_name" in format_problems(link_and_run(trial, redcap))
        assert get_outcomes(trial) == {}

    def test_only_event_needs_no_selection(self, trial, redcap):
        redcap.events = [BASELINE]
        link_and_run(trial, redcap)
        assert get_outcomes(trial) == {"001": 60, "002": 60}

    @pytest.mark.parametrize("event", [MONTH_6, [MONTH_6], MONTH_6.upper()], ids=str)
    def test_unreached_event_is_note(self, trial, redcap, event):
        result = link_and_run(trial, redcap, where={"redcap_event_name": event})
        assert result.problems == []
        assert "No record has reached" in str(result)
        assert get_outcomes(trial) == {}

    def test_unknown_event_is_problem(self, trial, redcap):
        result = link_and_run(trial, redcap, where={"redcap_event_name": "month6"})
        assert f"no event 'month6'. Its events are {BASELINE}, {MONTH_6}" in format_problems(result)

    @pytest.mark.parametrize("refused_content", [None, "event"])
    def test_selected_event_is_recorded(self, trial, redcap, refused_content):
        redcap.refused_contents = {refused_content}
        redcap.rows.append({"record_id": "002", "redcap_event_name": MONTH_6, "income": "75"})
        link_and_run(trial, redcap, where={"redcap_event_name": MONTH_6})
        assert get_outcomes(trial) == {"002": 75}

    def test_values_from_previous_event_are_problems(self, trial, redcap):
        link_and_run(trial, redcap, where={"redcap_event_name": BASELINE})
        result = link_and_run(trial, redcap, where={"redcap_event_name": MONTH_6})
        assert sorted(list_problem_subjects(result)) == ["001", "002"]

    def test_roster_reads_selected_event(self, create_trial, redcap):
        trial = create_trial()
        redcap.rows.append({"record_id": "002", "redcap_event_name": MONTH_6, "income": "75"})
        link_and_run(trial, redcap, roster=True, where={"redcap_event_name": BASELINE})
        assert sorted(get_arms(trial)) == ["001", "002"]


class TestRosterWithRepeats:
    def create_row(self, record_id, instrument="", instance="", age="", child=""):
        repeat_columns = {"redcap_repeat_instrument": instrument, "redcap_repeat_instance": instance}
        return {"record_id": record_id, **repeat_columns, "age": age, "child": child}

    def test_baseline_comes_from_non_repeating_row(self, create_trial, redcap):
        trial = create_trial(baseline="age")
        redcap.rows = [
            self.create_row("1", "vitals", 1),
            self.create_row("1", age="40"),
            self.create_row("2", age="50"),
            self.create_row("2", "vitals", 1),
        ]
        link_and_run(trial, redcap, roster=True)
        assert {subject.subject: subject.baseline for subject in trial.subjects()} == {"1": 40, "2": 50}

    def test_baseline_comes_from_only_repeat_instance(self, create_trial, redcap):
        trial = create_trial(baseline="age")
        redcap.rows = [self.create_row("1"), self.create_row("1", "vitals", 1, age="40")]
        link_and_run(trial, redcap, roster=True)
        assert trial.subject("1").baseline == 40

    def test_later_repeat_row_does_not_block_new_record(self, create_trial, redcap):
        trial = create_trial()
        redcap.rows = [self.create_row("1")]
        link_and_run(trial, redcap, roster=True)
        redcap.rows += [self.create_row("1", "vitals", 1), self.create_row("2")]
        link_and_run(trial, redcap, roster=True)
        assert sorted(get_arms(trial)) == ["1", "2"]

    @pytest.mark.parametrize("instrument", ["vitals", ""], ids=["repeating instrument", "repeating event"])
    def test_record_with_only_repeat_rows_is_allocated(self, create_trial, redcap, instrument):
        trial = create_trial()
        redcap.rows = [self.create_row("1"), self.create_row("2", instrument, 1), self.create_row("2", instrument, 2)]
        link_and_run(trial, redcap, roster=True)
        assert sorted(get_arms(trial)) == ["1", "2"]

    def test_id_in_repeating_instrument_keeps_all_instances(self, create_trial, redcap):
        trial = create_trial()
        redcap.rows = [self.create_row("1", "children", number, child=f"c{number}") for number in (1, 2)]
        link_and_run(trial, redcap, roster=True, id="child")
        assert sorted(get_arms(trial)) == ["c1", "c2"]


def test_data_access_group_is_stratum(create_trial, redcap):
    trial = create_trial(strata=["north", "south"])
    expected = {"1": "north", "2": "south"}
    redcap.rows = [{"record_id": key, "redcap_data_access_group": site} for key, site in expected.items()]
    link_and_run(trial, redcap, roster=True, stratum="redcap_data_access_group")
    assert {subject.subject: subject.stratum for subject in trial.subjects()} == expected


@pytest.mark.parametrize(("id_column", "expected"), [(None, ["1"]), ("redcap_survey_identifier", ["p7"])])
def test_survey_identifier_is_id_only_if_requested(create_trial, redcap, id_column, expected):
    trial = create_trial()
    redcap.rows = [{"record_id": "1", "redcap_survey_identifier": "p7"}]
    link_and_run(trial, redcap, roster=True, id=id_column)
    assert list(get_arms(trial)) == expected


def test_checkbox_of_abandoned_survey_is_blank(create_trial, redcap):
    trial = create_trial(outcome="stroke", binary=True)
    trial.allocate_roster(["1", "2"])
    columns = ["record_id", "visit_timestamp", "events___1", "comment", "visit_complete"]
    rows = [["1", "2026-03-01 10:00", "0", "well", "2"], ["2", "[not completed]", "0", "well", "0"]]
    redcap.rows = [dict(zip(columns, row, strict=True)) for row in rows]
    link_and_run(trial, redcap, outcome="events___1")
    assert get_outcomes(trial) == {"1": 0}


@pytest.mark.parametrize("status", [200, 400, 403, 501])
@pytest.mark.parametrize(
    "body",
    [b'{"error": "The API is disabled"}', b"ERROR: The API is disabled", b"<hash><error>The API is disabled</error>"],
    ids=["json", "text", "xml"],
)
def test_refusal_quotes_reason_without_retry_advice(trial, redcap, status, body):
    redcap.faults["/api/"] = lambda _: Response(status, body)
    with pytest.raises(SyncError, match='"The API is disabled"') as raised:
        link_and_run(trial, redcap)
    assert "again" not in str(raised.value)


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        (f"Bad token {SECRET.upper()}", "Bad token [redacted]"),
        ("a\n\x1b[2Jb", "a [2Jb"),
        ("x" * 9999, "x" * 300 + "..."),
    ],
    ids=["token", "control characters", "long"],
)
def test_reason_is_sanitized(trial, redcap, reason, expected):
    redcap.faults["/api/"] = lambda _: create_json_response({"error": reason}, 400)
    with pytest.raises(SyncError) as raised:
        link_and_run(trial, redcap)
    assert f'"{expected}"' in str(raised.value)
