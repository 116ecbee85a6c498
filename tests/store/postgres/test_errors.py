"""A server's errors name their cause."""

import os

import pytest

from tests.postgres import build_url, execute_sql, find_free_port
from tsna_sdk import Experiment, FileError


@pytest.fixture(params=["LATIN1", "SQL_ASCII", "WIN1252"])
def non_utf8_url(request, server, trial_name):
    server.execute_sql(f"CREATE DATABASE {trial_name} ENCODING '{request.param}' TEMPLATE template0")
    return server.build_url("maize", database=trial_name)


@pytest.mark.skipif(os.name != "posix", reason="needs psycopg")
def test_unreachable_server_is_reported(run_cli):
    assert "cannot be reached" in run_cli("status", build_url(find_free_port(), "maize"))[2]


def test_missing_trial_is_reported(url):
    with pytest.raises(FileError, match="There is no trial"):
        Experiment.open(url)


def test_create_rejects_non_utf8_database(non_utf8_url, design):
    with pytest.raises(FileError, match=r"not encoded in UTF-8 \(server_encoding is \w+\)"):
        Experiment.create(non_utf8_url, design)


def test_existing_trial_in_non_utf8_database_reports_encoding(non_utf8_url, design, monkeypatch):
    """Released versions did not check the encoding."""
    with monkeypatch.context() as patch:
        patch.setattr("tsna_sdk.store.postgres.store._check_encoding", lambda *_: None)
        Experiment.create(non_utf8_url, design).close()
    with Experiment.open(non_utf8_url) as trial:
        trial.allocate("plot-1")
        with pytest.raises(FileError, match="not encoded in UTF-8"):
            trial.allocate("村-1")


def test_statement_timeout_is_reported(server, trial, url, schema_name):
    import psycopg

    with (
        Experiment.open(url.replace("#", "?options=-c%20statement_timeout%3D500#")) as client,
        psycopg.connect(server.build_url()) as blocker,
    ):
        blocker.execute(f"SELECT FROM {schema_name}.head FOR UPDATE")
        with pytest.raises(FileError, match=r"statement timeout\)\. Nothing was written.*statement_timeout"):
            client.allocate()


def test_statement_timeout_in_commit_pipeline_writes_nothing(server, trial, url, schema_name):
    execute_sql(
        server.build_url(),
        f"CREATE FUNCTION {schema_name}.delay() RETURNS trigger LANGUAGE plpgsql "
        "AS 'BEGIN PERFORM pg_sleep(5); RETURN NULL; END'; "
        f"CREATE TRIGGER delay AFTER INSERT ON {schema_name}.subjects EXECUTE FUNCTION {schema_name}.delay()",
    )
    with (
        Experiment.open(url.replace("#", "?options=-c%20statement_timeout%3D500#")) as client,
        pytest.raises(FileError, match=r"statement timeout\)\. Nothing was written"),
    ):
        client.allocate()
    assert trial.status().allocated == 0
