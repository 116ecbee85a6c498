"""Trials that released versions stored, in a directory for each format. They pin the contents and the next draws."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.helpers import DATA
from tsna_sdk import Candidate, Censored, Experiment
from tsna_sdk.domain.registry import EVENT_TYPES
from tsna_sdk.store.sql.tables import FORMAT

DIRECTORY_NAMES = sorted(path.name for path in DATA.glob("released-*"))
# By the path of each file within `DATA`.
EXPECTED = {
    f"{directory_name}/{file_name}": fields
    for directory_name in DIRECTORY_NAMES
    for file_name, fields in json.loads((DATA / directory_name / "expected.json").read_text(encoding="utf-8")).items()
}
SITE_FILE_NAMES = ("site-open.tsna", "site-sealed.tsna")


def parametrize_trials_with(field):
    return pytest.mark.parametrize("name", [name for name, fields in EXPECTED.items() if fields.get(field)])


@pytest.fixture
def trial(name, tmp_path):
    with Experiment.open(copy_file(name, tmp_path)) as experiment:
        yield experiment


def copy_file(name, directory):
    return shutil.copy(DATA / name, directory)


def list_site_files(name):
    return [f"{name.partition('/')[0]}/{file_name}" for file_name in SITE_FILE_NAMES]


def format_value(value):
    return repr(value) if isinstance(value, Censored) else value


def list_subjects(trial):
    return [
        [subject.subject, subject.arm, subject.state, format_value(subject.outcome)] for subject in trial.subjects()
    ]


def allocate_next_subjects(trial, name):
    """Allocate the `next` rows one at a time, and return each arm or, at a sealed site, each kit."""
    allocations = [
        trial.allocate(subject, stratum=stratum, baseline=baseline, members=members, extend_pilot=True)
        for subject, stratum, baseline, members, _ in EXPECTED[name]["next"]
    ]
    return [allocation.arm or allocation.kit for allocation in allocations]


def allocate_next_roster(trial, name):
    """Allocate the `next_roster` rows as one roster, and return the arms by subject id."""
    roster = [Candidate(*row[:4]) for row in EXPECTED[name]["next_roster"]]
    allocations = trial.allocate_roster(roster, extend_pilot=True) if roster else []
    return {allocation.subject: allocation.arm for allocation in allocations}


@pytest.mark.parametrize("name", EXPECTED)
def test_trial_opens_with_same_contents_and_file_is_unchanged(trial, name):
    status, verification = trial.status(), trial.verify()
    actual = {
        "fingerprint": verification.problem or verification.fingerprint,
        "stage": status.stage,
        "pi_hat": status.pi_hat,
        "issued": status.recommendation.arm if status.recommendation else None,
        "subjects": list_subjects(trial),
    }
    trial.close()
    assert actual == {field: EXPECTED[name][field] for field in actual}
    assert trial.path.read_bytes() == (DATA / name).read_bytes()


@parametrize_trials_with("observations")
def test_observations_are_unchanged(trial, name):
    for subject, expected in EXPECTED[name]["observations"].items():
        rows = trial.observations(subject)
        assert [[row.outcome, row.member, row.state, format_value(row.value)] for row in rows] == expected


@parametrize_trials_with("next")
def test_trial_continues_with_same_draws(trial, name):
    expected = EXPECTED[name]
    assert allocate_next_subjects(trial, name) == [row[4] for row in expected["next"]]
    assert allocate_next_roster(trial, name) == {row[0]: row[4] for row in expected["next_roster"]}
    assert trial.verify(fingerprint=expected["fingerprint"])


@parametrize_trials_with("after_merging_sites")
def test_home_merges_sites_after_next_draws(trial, name, tmp_path):
    allocate_next_subjects(trial, name)
    allocate_next_roster(trial, name)
    for site_name in list_site_files(name):
        with Experiment.open(copy_file(site_name, tmp_path)) as site:
            allocate_next_subjects(site, site_name)
        trial.merge(site.path)
    assert sorted(list_subjects(trial)) == EXPECTED[name]["after_merging_sites"]
    assert trial.verify(fingerprint=EXPECTED[name]["fingerprint"])


@parametrize_trials_with("after_recovery")
def test_restored_backup_recovers_from_site_files(name, tmp_path):
    with Experiment.restore(copy_file(name, tmp_path), tmp_path / "restored.tsna") as restored:
        for site_name in list_site_files(name):
            restored.merge(copy_file(site_name, tmp_path))
        assert list_subjects(restored) == EXPECTED[name]["after_recovery"]
        assert restored.verify()


# A format has no fixtures until it is released.
@pytest.mark.parametrize("directory_name", [name for name in DIRECTORY_NAMES if name == f"released-{FORMAT}"])
def test_fixtures_of_current_format_have_every_event_type(directory_name, tmp_path):
    stored_types = set()
    for path in (DATA / directory_name).glob("*.tsna"):
        with closing(sqlite3.connect(shutil.copy(path, tmp_path))) as db:
            stored_types.update(event_type for (event_type,) in db.execute("SELECT type FROM events"))
    assert stored_types == set(EVENT_TYPES)
