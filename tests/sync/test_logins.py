"""A login is sent only to its own host, and is stored only in the keyring."""

import pytest

from tests.helpers import execute_sql
from tests.surveys import SECRET, USER, MockCentral, Response
from tsna_sdk import InvalidInput, SyncError, sync


@pytest.fixture
def other_server(start_survey_server):
    return start_survey_server(MockCentral)


@pytest.fixture
def keyring_entries(monkeypatch):
    keyring = pytest.importorskip("keyring")
    entries = {}
    monkeypatch.setattr(keyring, "get_password", lambda service, user: entries.get((service, user)))
    monkeypatch.setattr(
        keyring, "set_password", lambda service, user, secret: entries.update({(service, user): secret})
    )
    return entries


def prompt_valid_login(host, _):
    return sync.Login(host, SECRET, USER, remember=True)


def replace_stored_host(trial, old_host, new_host):
    execute_sql(trial.path, f"UPDATE bookmarks SET data = replace(data, '{old_host}', '{new_host}')")


def test_wrong_password_is_not_retried(trial, central):
    with pytest.raises(SyncError, match="refused the email address"):
        sync.run(trial, login=sync.Login(central.host, "wrong", USER))
    assert len(central.requests) == 1


def test_login_does_not_follow_redirect(trial, central, other_server):
    central.faults["/sessions"] = lambda _: Response(307, headers={"Location": f"http://{other_server.host}/v1"})
    with pytest.raises(SyncError, match="follows no redirect"):
        sync.run(trial, login=central.login)
    assert other_server.requests == []


def test_login_is_not_sent_to_other_host(trial, central, other_server, environment_login):
    replace_stored_host(trial, central.host, other_server.host)
    with pytest.raises(SyncError, match=f"no login for {other_server.host}"):
        sync.run(trial, login=central.login)
    assert other_server.requests == []


def test_stored_url_is_validated_before_use(trial, central, other_server, environment_login):
    replace_stored_host(trial, central.host, f"{central.host}@{other_server.host}")
    with pytest.raises(InvalidInput, match="a login"):
        sync.run(trial)
    assert other_server.requests + central.requests == []


def test_missing_keyring_is_note(trial):
    assert "no keyring" in str(sync.run(trial, ask=prompt_valid_login))


def test_refused_login_is_not_stored(trial, keyring_entries):
    with pytest.raises(SyncError, match="refused"):
        sync.run(trial, ask=lambda host, _: sync.Login(host, "wrong", USER, remember=True))
    assert keyring_entries == {}


def test_stored_login_is_reused(trial, keyring_entries):
    sync.run(trial, ask=prompt_valid_login)
    assert sync.run(trial)


def test_sign_in_again_ignores_stored_login(trial, keyring_entries):
    sync.run(trial, ask=prompt_valid_login)
    with pytest.raises(SyncError, match="no login"):
        sync.run(trial, sign_in_again=True)
