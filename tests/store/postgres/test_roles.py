"""Logging in with a password, and the documented role that records outcomes without the seed."""

import re
import traceback
from urllib.parse import quote

import pytest

from tests.helpers import ROOT, enroll
from tests.postgres import PASSWORD, execute_sql
from tsna_sdk import Design, Experiment, FileError, InvalidInput, report, tables


@pytest.fixture
def design():
    return Design(budget=8, method="balanced", outcome=["y", "z"])


@pytest.fixture
def recorder(server, trial, trial_name, monkeypatch):
    """`trial` with its budget allocated, opened by the role that the how-to guide defines."""
    guide = (ROOT / "docs/how-to/postgresql.md").read_text(encoding="utf-8")
    (grants,) = re.findall(r"```sql\n(.*?)```", guide, re.DOTALL)
    role = f"r{trial_name}"
    enroll(trial, 8, None)
    server.execute_sql(grants.replace("maize", trial_name).replace("recorder", role))
    server.execute_sql(f"ALTER ROLE {role} PASSWORD '{PASSWORD}'")
    # A repair recreates tables, and must keep their privileges.
    trial.verify(repair=True)
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    with Experiment.open(server.build_url(trial_name, role)) as experiment:
        yield experiment


@pytest.fixture
def public_url(server, trial_name, monkeypatch):
    """The URL, without the password, for a role that needs one."""
    role = f"u{trial_name}"
    server.execute_sql(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'; GRANT CREATE ON DATABASE postgres TO {role}")
    monkeypatch.setenv("PGPASSWORD", "wrong")
    return server.build_url(trial_name, role)


@pytest.fixture(params=[("@", ":{}@"), ("#", "?password={}#")], ids=["userinfo", "query"])
def password_syntax(request):
    return request.param


@pytest.fixture(params=[PASSWORD, quote(PASSWORD, safe="")], ids=["raw", "escaped"])
def secret_url(request, public_url, password_syntax):
    delimiter, template = password_syntax
    return public_url.replace(delimiter, template.format(request.param))


def test_recorder_withdrawal_erases(recorder, trial):
    recorder.record(1, 412.5)
    recorder.withdraw(1, reason="took back consent")
    assert trial.verify().erased == 1


@pytest.mark.parametrize("method", ["allocate", "reveal_seed", "verify"])
def test_recorder_cannot_use_seed(recorder, method):
    with pytest.raises(FileError, match="may not read this trial's seed"):
        getattr(recorder, method)()


def test_recorder_cannot_back_up(recorder, tmp_path):
    with pytest.raises(FileError, match="may not read this trial's seed"):
        recorder.backup(tmp_path / "backup.tsna")
    assert not (tmp_path / "backup.tsna").exists()


def test_recorder_cannot_select_seed(recorder, schema_name):
    import psycopg

    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        execute_sql(recorder.path.database, f"SELECT * FROM {schema_name}.secret")


def test_recorder_finishes_and_exports_trial(recorder, trial, tmp_path):
    recorder.record_many(dict.fromkeys(range(1, 9), 1), outcome="z")
    recorder.amend(1, id="one", reason="x")
    recorder.record_many({number: number for number in range(1, 9)})
    assert recorder.status().stage == "finished"
    assert tables.export(recorder, tmp_path / "out.csv")
    assert trial.verify()


def test_wrong_password_is_reported(public_url, run_cli):
    assert "password authentication failed" in run_cli("status", public_url)[2]


def test_sdk_never_shows_password(secret_url, design):
    with Experiment.create(secret_url, design) as trial:
        outputs = [repr(trial), repr(trial.path), report.protocol(trial)]
        for function, argument in (
            (trial.backup, secret_url),
            (Experiment.open, secret_url + "x"),
            (Experiment.open, secret_url + "!"),
        ):
            with pytest.raises((FileError, InvalidInput)) as raised:
                function(argument)
            outputs += traceback.format_exception(raised.value)
    assert "s3cret" not in "".join(outputs)


def test_command_suggests_url_without_password(secret_url, public_url, design, run_cli):
    Experiment.create(secret_url, design).close()
    assert f"tsna record '{public_url}'" in "".join(run_cli("allocate", secret_url, "a")[1:])
