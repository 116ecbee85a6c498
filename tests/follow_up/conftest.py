from contextlib import ExitStack, contextmanager
from datetime import UTC, date, datetime, time, timedelta

import pytest

from tsna_sdk import Design, Experiment, Outcome
from tsna_sdk.application import unit_of_work

OUTCOMES = [Outcome("sbp", due_days=(25, 35)), Outcome("dbp", due_days=(25, 35)), Outcome("pain", due_days=7), "note"]
# A fixed date in the past, so that no test depends on when it runs.
START = date(2025, 3, 3)


def get_date(day):
    return START + timedelta(days=day)


@pytest.fixture
def on_day(monkeypatch):
    """Return a context manager in which events are written at noon, `day` days after `START`."""

    @contextmanager
    def set_clock(day, hour=12):
        class FixedClock(datetime):
            @classmethod
            def now(cls, zone):
                return datetime.combine(get_date(day), time(hour)).astimezone(UTC)

        with monkeypatch.context() as patch:
            patch.setattr(unit_of_work, "datetime", FixedClock)
            yield

    return set_clock


@pytest.fixture
def create_visit_trial(tmp_path, on_day):
    """Return a function that creates a trial with two visits, whose subjects a, b and c were allocated on day 0."""
    with ExitStack() as stack:

        def create(location=tmp_path / "t.tsna", **fields):
            design = Design(budget=40, method="balanced", outcome=OUTCOMES, **fields)
            trial = stack.enter_context(Experiment.create(location, design, seed=1))
            with on_day(0):
                for subject in "abc":
                    trial.allocate(subject, members=["m1", "m2"] if design.clustered else ())
            return trial

        yield create


@pytest.fixture
def trial(create_visit_trial):
    return create_visit_trial()


@pytest.fixture
def site(trial, tmp_path, on_day):
    """The sealed site north of `trial`, whose subject n1 was allocated on day 2."""
    trial.issue_site(tmp_path / "north.tsna", "north", slots=4, sealed=True)
    with Experiment.open(tmp_path / "north.tsna") as site:
        with on_day(2):
            site.allocate("n1")
        yield site
