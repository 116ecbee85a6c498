"""Network failures and invalid responses raise a one-line error and change nothing."""

import threading
import traceback

import pytest

from tests.helpers import TIMEOUT_SECONDS
from tests.surveys import LOGIN_PAGE, SECRET, MockCentral, MockKobo, MockRedcap, Response, create_zip
from tests.sync.helpers import INCOMES, get_outcomes
from tsna_sdk import SyncError, sync

FAULTS = {
    "web page instead of data": lambda _: Response(200, LOGIN_PAGE),
    "was empty": lambda _: Response(200),
    "was interrupted": lambda response: response._replace(disconnects=True),
    "truncated or malformed": lambda response: response._replace(body=response.body[:-30]),
    "HTTP 500": lambda _: Response(500, SECRET.encode()),
    "follows no redirect": lambda _: Response(302, headers={"Location": "/login"}),
    "denied permission": lambda _: Response(403),
}


def assert_sync_fails_safely(trial, server, expected_message):
    """Assert that a sync raises one line without the secret, and leaves the trial's file unchanged."""
    original_bytes = trial.path.read_bytes()
    with pytest.raises(SyncError, match=expected_message) as raised:
        sync.run(trial, login=server.login)
    assert trial.path.read_bytes() == original_bytes
    assert "\n" not in str(raised.value)
    assert SECRET not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("expected_message", FAULTS)
@pytest.mark.parametrize("path", ["/sessions", "/fields", ".zip"])
def test_invalid_response_fails_safely(trial, central, path, expected_message):
    central.faults[path] = FAULTS[expected_message]
    assert_sync_fails_safely(trial, central, expected_message)


@pytest.mark.parametrize("server_class", [MockCentral, MockKobo, MockRedcap])
@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        (b"[" * 500_000 + b"]" * 500_000, "100 levels deep"),
        (b'[{"field_name": ' + b'{"a": ' * 900 + b"1" + b"}" * 901 + b"]", "100 levels deep"),
        (b'{"token": ' + b"9" * 5000 + b"}", "too many digits"),
        (b'{"content": {"survey": [3]}, "token": []}', "malformed"),
        (LOGIN_PAGE, "web page"),
    ],
    ids=["deep array", "deep object", "long integer", "wrong schema", "html"],
)
def test_invalid_json_fails_safely(unlinked_trial, start_survey_server, server_class, body, expected_message):
    server = start_survey_server(server_class)
    server.faults[""] = lambda _: Response(200, body)
    sync.link(unlinked_trial, server.url)
    assert_sync_fails_safely(unlinked_trial, server, expected_message)


def test_deep_json_in_error_response_fails_safely(trial, central):
    central.faults["/fields"] = lambda _: Response(400, b"[" * 500_000)
    assert_sync_fails_safely(trial, central, "HTTP 400")


def test_export_without_tables_fails_safely(trial, central):
    central.export = create_zip({"readme.md": [["text"]]})
    assert_sync_fails_safely(trial, central, "cannot be read")


def test_oversized_response_fails_safely(trial, central, monkeypatch):
    monkeypatch.setattr("tsna_sdk.sync.http_client.MAX_RESPONSE_BYTES", 500)
    assert_sync_fails_safely(trial, central, "exceeds the limit")


def test_unreachable_server_fails_safely(trial, central):
    central.stop()
    assert_sync_fails_safely(trial, central, "cannot be reached")


def test_read_timeout_fails_safely(trial, central, monkeypatch):
    release_event = threading.Event()

    def withhold_response(_):
        release_event.wait(TIMEOUT_SECONDS)
        return Response(200)

    monkeypatch.setattr("tsna_sdk.sync.http_client.READ_TIMEOUT_SECONDS", 0.05)
    central.faults[".zip"] = withhold_response
    assert_sync_fails_safely(trial, central, "Check the connection")
    release_event.set()


def test_failure_of_one_link_prevents_all_imports(trial, central):
    sync.link(trial, central.url.replace("endline", "later"))
    assert_sync_fails_safely(trial, central, "no such project or form")


def test_read_is_retried(trial, central):
    responses = iter([Response(429), Response(502), Response(200, b"truncated", disconnects=True)])
    central.faults[".zip"] = lambda response: next(responses, response)
    sync.run(trial, login=central.login)
    assert get_outcomes(trial) == INCOMES
