"""Trials behind a real PgBouncer in transaction mode, where clients share their backends' session state."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.helpers import TIMEOUT_SECONDS, enroll
from tests.postgres import execute_sql
from tsna_sdk import Experiment, NoteAdded, TrialBusy, TrialDamaged

SESSION_STATE = """
SELECT (SELECT array_agg(name) FROM pg_settings WHERE source = 'session' AND name != ALL ('{application_name}')),
       nullif(current_setting('tsna.client', true), ''),
       (SELECT count(*) FROM pg_prepared_statements),
       (SELECT count(*) FROM pg_cursors),
       (SELECT count(*) FROM pg_listening_channels()),
       (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()),
       (SELECT count(*) FROM pg_class WHERE relnamespace = pg_my_temp_schema())
"""


@pytest.fixture
def shared_backend_url(pooler):
    return pooler.build_url(database="single")


@pytest.fixture
def pooled_trial(trial, trial_name, shared_backend_url):
    """`trial`, through a pool with one backend."""
    with Experiment.open(f"{shared_backend_url}#{trial_name}", lock_timeout=0.1) as experiment:
        yield experiment


@pytest.mark.parametrize("database", ["single", "postgres"])
def test_interleaved_calls_reach_their_own_trials(pooler, trial, other_trial, database):
    with (
        Experiment.open(pooler.build_url(trial.path.name, database)) as first,
        Experiment.open(pooler.build_url(other_trial.path.name, database)) as second,
    ):
        # More calls than psycopg's threshold for preparing a statement.
        for index in range(12):
            first.allocate(f"a{index}")
            second.allocate(f"b{index}")
            first.record(f"a{index}", index)
        for experiment, prefix in ((first, "a"), (second, "b")):
            assert [subject.subject for subject in experiment.subjects()] == [f"{prefix}{n}" for n in range(12)]
            assert experiment.verify()


@pytest.mark.slow
@pytest.mark.parametrize(
    "script",
    [
        "SET search_path = {other_schema}",
        "CREATE TEMPORARY TABLE subjects (LIKE {other_schema}.subjects); CREATE TEMPORARY TABLE head (state text)",
        "SET extra_float_digits = -10",
        "SET default_transaction_isolation = serializable",
        "SET bytea_output = escape",
        "PREPARE _pg3_0 AS SELECT 1",
        "DISCARD ALL",
    ],
)
def test_other_clients_session_state_has_no_effect(pooled_trial, trial, other_trial, shared_backend_url, script):
    execute_sql(shared_backend_url, script.format(other_schema=f"tsna_{other_trial.path.name}"))
    enroll(pooled_trial, 7, lambda *_: 1 / 3)
    assert [subject.outcome for subject in pooled_trial.subjects()] == [1 / 3] * 7
    assert pooled_trial.verify(repair=True)
    assert list(trial.subjects()) == list(pooled_trial.subjects())


def test_calls_leave_no_session_state(server, pooled_trial, schema_name, shared_backend_url):
    expected = execute_sql(shared_backend_url, SESSION_STATE)
    enroll(pooled_trial, 8)
    pooled_trial.verify()
    with closing(pooled_trial.changes()) as changes, ThreadPoolExecutor() as executor:
        next(changes)
        next_change = executor.submit(next, changes)
        pooled_trial.add_note("rain")
        next_change.result(TIMEOUT_SECONDS)
    server.execute_sql(f"UPDATE {schema_name}.head SET derived_version = 0")
    list(pooled_trial.subjects())
    assert execute_sql(shared_backend_url, SESSION_STATE) == expected
    assert expected[0][1:] == (None, 0, 0, 0, 0, 0)


def test_external_edit_on_same_backend_is_detected(pooled_trial, schema_name, shared_backend_url):
    enroll(pooled_trial, 4)
    execute_sql(shared_backend_url, f"UPDATE {schema_name}.subjects SET arm = 'control'")
    with pytest.raises(TrialDamaged, match="subjects table differs"):
        pooled_trial.allocate()


def test_commit_is_durable_if_session_disables_synchronous_commit(pooled_trial, shared_backend_url):
    execute_sql(shared_backend_url, "SET synchronous_commit = off")
    with Experiment.open(pooled_trial.path) as reopened:
        rows = reopened._service.store.write(lambda log: log.execute("SHOW synchronous_commit").fetchall())
    assert rows == [("on",)]


def test_lock_timeout_applies(server, pooled_trial, schema_name, shared_backend_url):
    import psycopg

    execute_sql(shared_backend_url, "RESET ALL")
    with psycopg.connect(server.build_url()) as blocker:
        blocker.execute(f"SELECT FROM {schema_name}.head FOR UPDATE")
        with pytest.raises(TrialBusy, match=r"0\.1 seconds"):
            pooled_trial.allocate()


def test_watch_receives_other_clients_writes(pooled_trial, trial):
    async def wait_for_note():
        asyncio.get_running_loop().call_later(0.6, trial.add_note, "rain")
        notes = (event.text async for event in pooled_trial.watch() if isinstance(event, NoteAdded))
        return await asyncio.wait_for(anext(notes), TIMEOUT_SECONDS)

    assert asyncio.run(wait_for_note()) == "rain"


@pytest.mark.slow
def test_consumer_does_not_occupy_last_backend(pooled_trial):
    with pytest.raises(TrialBusy, match="Increase the pool size"):
        pooled_trial.consume("texts", str)
    assert pooled_trial.allocate().arm
