"""A URL opens only the trial that it names, and a handle keeps to the trial that it opened."""

import pytest

from tests.helpers import enroll
from tsna_sdk import Experiment, FileError

for_similar_names = pytest.mark.parametrize(("suffix", "similar_suffix"), [("-27", "_27"), ("_27", "-27")])


@for_similar_names
def test_similar_name_does_not_open_trial(url, design, suffix, similar_suffix):
    Experiment.create(url + suffix, design).close()
    with pytest.raises(FileError, match=rf"There is no trial .* Did you mean #\w+{suffix}"):
        Experiment.open(url + similar_suffix)


@for_similar_names
def test_similar_name_does_not_resume_trial(url, design, suffix, similar_suffix):
    Experiment.create(url + suffix, design).close()
    with pytest.raises(FileError, match="differ only in - and _"):
        Experiment.create(url + similar_suffix, design, resume=True)


@pytest.mark.parametrize("suffix", ["-27", "_27"])
def test_trial_without_stored_name_opens(server, url, schema_name, design, suffix):
    """Released versions stored the same schema, without the comment."""
    Experiment.create(url + suffix, design).close()
    server.execute_sql(f"COMMENT ON TABLE {schema_name}_27.head IS NULL")
    with Experiment.open(url + suffix) as trial:
        assert trial.allocate().arm


def test_renamed_schema_opens_under_new_name(server, trial, url, schema_name):
    server.execute_sql(f"ALTER SCHEMA {schema_name} RENAME TO {schema_name}x")
    with Experiment.open(url + "x") as renamed:
        assert renamed.verify()


@pytest.mark.parametrize("method", ["allocate", "status"])
@pytest.mark.parametrize("replacement_size", [0, 2, 5])
def test_call_rejects_replaced_trial(server, trial, other_trial, schema_name, replacement_size, method):
    enroll(trial, 2)
    enroll(other_trial, replacement_size)
    server.execute_sql(
        f"DROP SCHEMA {schema_name} CASCADE; ALTER SCHEMA tsna_{other_trial.path.name} RENAME TO {schema_name}"
    )
    with pytest.raises(FileError, match="trial was replaced"):
        getattr(trial, method)()


def test_write_rejects_diverged_history(server, trial, url, schema_name, tmp_path):
    trial.backup(tmp_path / "backup.tsna")
    trial.allocate("lost")
    server.execute_sql(f"DROP SCHEMA {schema_name} CASCADE")
    with Experiment.restore(tmp_path / "backup.tsna", url) as restored:
        enroll(restored, 3)
    with pytest.raises(FileError, match="lacks events that were saved"):
        trial.allocate()
