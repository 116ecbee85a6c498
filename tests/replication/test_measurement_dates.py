"""A merged date of measurement applies only to the value that it was given for."""

from datetime import date

import pytest

from tsna_sdk import Censored, Design, Experiment, MeasurementDated, Outcome

MEASURED_ON = date(2025, 3, 31)


@pytest.fixture
def home(tmp_path):
    design = Design(budget=40, outcome=["sbp", "dbp", Outcome("days", horizon_days=90)])
    with Experiment.create(tmp_path / "home.tsna", design, seed=1) as home:
        home.record_allocations({"a": "control"}, reason="a lottery")
        yield home


@pytest.fixture(params=["copy", "site"])
def remote(request, home, tmp_path):
    path = tmp_path / "remote.tsna"
    if request.param == "copy":
        home.backup(path)
    else:
        home.issue_site(path, "north")
    with Experiment.open(path) as remote:
        yield remote


def list_dated_outcomes(trial):
    return [name for event in trial.events() if isinstance(event, MeasurementDated) for name in event.outcomes]


@pytest.mark.parametrize(("local_value", "expected"), [(120, ["dbp"]), (130, ["sbp", "dbp"])])
def test_merge_dates_local_value_only_if_equal(home, remote, local_value, expected):
    home.record("a", local_value)
    remote.record("a", {"sbp": 130, "dbp": 80}, date=MEASURED_ON)
    home.merge(remote.path)
    assert list_dated_outcomes(home) == expected


def test_merge_skips_date_of_shorter_follow_up(home, remote):
    home.record("a", {"days": Censored(60)})
    remote.record("a", {"days": Censored(30)}, date=MEASURED_ON)
    home.merge(remote.path)
    assert list_dated_outcomes(home) == []


def test_merge_dates_value_corrected_since_an_earlier_merge(home, remote):
    remote.record("a", 1300)
    home.merge(remote.path)
    home.correct("a", 130, reason="a typo")
    remote.record("a", 1300, date=MEASURED_ON)
    home.merge(remote.path)
    assert list_dated_outcomes(home) == ["sbp"]
