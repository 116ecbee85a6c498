"""A trial on a real PostgreSQL server."""

import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests.console_driver import run_app, type_text, wait_for_text
from tests.helpers import DATA, draw_outcome, enroll, get_arm_initials
from tsna_sdk import Candidate, Design, Experiment, FileError, TrialDamaged, report, tables
from tsna_tui.console import ConsoleApp

RELEASED_PATHS = sorted((DATA / "released").glob("*.tsna"))[::3]


def run_study(location, output_directory):
    """Use most features in one trial, and return the results that do not depend on the clock."""
    fields = {"treatment": ["a", "b"], "outcome": ["y", "z"], "baseline": ["x", "kind"], "strata": ["n", "s"]}
    roster = [
        Candidate(f"É{index}", "ns"[index % 2], {"x": index / 7, "kind": "fm"[index % 3 > 0]}, ["h", "H2"])
        for index in range(80)
    ]
    site_path = output_directory / "site.tsna"
    with Experiment.create(location, Design(budget=90, clustered=True, **fields), seed=1) as trial:
        trial.exclude("É3", reason="x")
        trial.issue_site(site_path, "clinic", slots=11, sealed=True)
        for _ in range(2):
            values = {
                (allocation.subject, member): draw_outcome(allocation.subject + member, allocation.arm)
                for allocation in trial.allocate_roster(roster)
                for member in ("h", "h2")
                if not allocation.repeat
            }
            trial.record_many(values)
            trial.record_many(values, outcome="z")
        trial.amend("é5", id="five", baseline={"x": 1e-30}, reason="x")
        trial.withdraw("É6", reason="x")
        with Experiment.open(site_path) as site:
            for index in range(11):
                site.record(site.allocate(f"s{index}", stratum="n").subject, index, member="h")
        trial.merge(site_path)
        assert trial.verify()
        assert trial.verify(repair=True)
        assert trial.status().recommendation
        assert report.write_report(trial, output_directory / "report.html")
        assert tables.export(trial, output_directory / "out.csv")
        return {
            "subjects": [replace(subject, allocated_at="", recorded_at="") for subject in trial.subjects()],
            "search": [subject.subject for subject in trial.subjects(search="é5")],
            "history": [event.type for event in trial.history("five")],
            "recommendation": trial.status().recommendation,
            "other_estimates": trial.estimate_others(),
            "distribution": trial.distribution(),
            "series_lengths": (len(trial.trajectory()), len(trial.fieldwork().enrollment)),
        }


@pytest.mark.slow
def test_same_seed_gives_same_study_as_sqlite(endpoint, trial_name, tmp_path_factory):
    file_directory, server_directory = (tmp_path_factory.mktemp(name) for name in ("file", "server"))
    expected = run_study(file_directory / "t.tsna", file_directory)
    assert run_study(endpoint.build_url(trial_name), server_directory) == expected


@pytest.mark.parametrize("released_path", RELEASED_PATHS, ids=lambda path: path.name)
def test_released_trial_survives_round_trip_through_server(url, tmp_path, released_path):
    path = shutil.copy(released_path, tmp_path)
    with Experiment.open(path) as original, Experiment.restore(path, url) as on_server:
        on_server.backup(tmp_path / "backup.tsna")
        with Experiment.restore(tmp_path / "backup.tsna", tmp_path / "restored.tsna") as restored:
            for copy in (on_server, restored):
                assert copy.verify()
                assert copy.verify().fingerprint == original.verify().fingerprint
                assert list(copy.subjects()) == list(original.subjects())


def test_restore_never_overwrites_server_trial(trial, url, tmp_path):
    trial.backup(tmp_path / "backup.tsna")
    with pytest.raises(FileError, match="already exists"):
        Experiment.restore(tmp_path / "backup.tsna", url, overwrite=True)


@pytest.mark.slow
def test_concurrent_writers_create_and_share_one_trial(endpoint, trial_name, design):
    def enroll_subjects(_):
        with Experiment.create(endpoint.build_url(trial_name), design, resume=True) as trial:
            return [allocation.subject for allocation in enroll(trial, 10)]

    with ThreadPoolExecutor(8) as executor:
        subject_ids = {subject for batch in executor.map(enroll_subjects, range(8)) for subject in batch}
    assert len(subject_ids) == 80
    with Experiment.open(endpoint.build_url(trial_name)) as trial:
        assert trial.verify()


def test_trigger_rejects_deleting_events(server, trial, schema_name):
    import psycopg

    with pytest.raises(psycopg.Error, match="never changed"):
        server.execute_sql(f"DELETE FROM {schema_name}.events")


def test_external_edit_blocks_allocation(server, trial, schema_name):
    enroll(trial, 5)
    server.execute_sql(f"UPDATE {schema_name}.subjects SET arm = 'control'")
    with pytest.raises(TrialDamaged, match="subjects table differs"):
        trial.allocate()
    assert not trial.verify()


def test_repair_reverts_external_edit(server, trial, schema_name):
    enroll(trial, 5)
    expected = get_arm_initials(trial)
    server.execute_sql(f"UPDATE {schema_name}.subjects SET arm = 'control'")
    assert trial.verify(repair=True)
    assert get_arm_initials(trial) == expected


def test_outdated_derived_tables_are_rebuilt(server, endpoint, trial, trial_name, schema_name):
    enroll(trial, 5)
    expected = get_arm_initials(trial)
    server.execute_sql(f"UPDATE {schema_name}.head SET derived_version = 0; DELETE FROM {schema_name}.subjects")
    with Experiment.open(endpoint.build_url(trial_name)) as reopened:
        assert get_arm_initials(reopened) == expected
        reopened.allocate()
        assert reopened.verify()


def test_console_shows_other_clients_writes_and_allocates(endpoint, trial, trial_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    async def drive_console():
        app = ConsoleApp(Experiment.open(endpoint.build_url(trial_name)))
        async with run_app(app) as pilot:
            await wait_for_text(app, "0 of 400")
            enroll(trial, 3)
            await wait_for_text(app, "3 of 400")
            type_text(app, "a44\n")
            await wait_for_text(app, "44 goes to")
            await pilot.press("escape", "7")
            await wait_for_text(app, "In its directory")

    asyncio.run(drive_console())


def test_first_write_lets_format_2_schema_erase(server, trial, schema_name):
    enroll(trial, 1)
    server.execute_sql(
        f"UPDATE {schema_name}.head SET format = 2; DROP TRIGGER refuse ON {schema_name}.events; CREATE TRIGGER refuse "
        f"BEFORE UPDATE OR DELETE OR TRUNCATE ON {schema_name}.events EXECUTE FUNCTION {schema_name}.refuse()"
    )
    trial.withdraw(1, reason="took back consent")
    assert trial.verify().erased == 1
