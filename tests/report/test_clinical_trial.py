"""The interim analysis and the documents of a blinded trial whose primary outcome is a time to event."""

import pytest

from tests.follow_up.conftest import on_day as on_day
from tests.monitored_trials import read_closed_analyses, read_closed_report, read_page_text
from tsna_sdk import Censored, Experiment, Outcome, WrongStage, report

DESIGN = {"budget": 24, "outcome": Outcome("days", horizon_days=90), "interim_looks": [0.5]}


def record_first_half(trial, member=None):
    """Record nine events up to the horizon, one after it, and two subjects with no event."""
    for number, days in enumerate([*range(10, 100, 10), 95, Censored(90), Censored(90)]):
        trial.record(number, days, member=member)


@pytest.fixture
def trial(create_trial, tmp_path):
    """A blinded trial with 20 subjects from one site, whose interim analysis is due."""
    trial = create_trial(**DESIGN, blinded=True)
    trial.describe(title="A drug after discharge")
    trial.issue_site(tmp_path / "north.tsna", "north", slots=20)
    with Experiment.open(tmp_path / "north.tsna") as site:
        site.allocate_roster(range(20))
        record_first_half(site)
    trial.merge(tmp_path / "north.tsna")
    return trial


@pytest.fixture(params=[None, "m1"])
def member(request):
    return request.param


@pytest.fixture
def backdated_trial(create_trial, on_day, member):
    """A trial whose interim analysis is due, and whose subject 12 was allocated long ago and has no time."""
    with on_day(0):
        trial = create_trial(**DESIGN, clustered=bool(member))
        for number in range(13):
            trial.allocate(number, members=[member] if member else ())
    record_first_half(trial, member)
    return trial


def test_interim_analysis_rejects_subject_without_time(backdated_trial):
    with pytest.raises(WrongStage, match=r"days lacks a time for 1 \w+ allocated over 7 days ago: 12\."):
        backdated_trial.run_interim_analysis()
    assert backdated_trial.status().monitoring.is_due


def test_interim_analysis_accepts_censored_time(backdated_trial, member):
    backdated_trial.record(12, Censored(20), member=member)
    assert backdated_trial.run_interim_analysis().size == 12


def test_interim_analysis_accepts_lost_subject(backdated_trial, member):
    backdated_trial.mark_missing(12, reason="moved away", member=member)
    assert backdated_trial.run_interim_analysis().size == 13


def test_interim_analysis_counts_events_up_to_horizon(trial):
    trial.run_interim_analysis()
    assert sum(arm.events for arm in read_closed_analyses(trial)[0].arms.values()) == 9


def test_closed_report_has_events_and_restricted_mean(trial, tmp_path):
    trial.run_interim_analysis()
    assert "Analyzed Events Unadjusted RMST" in read_closed_report(trial, tmp_path)


@pytest.mark.parametrize("expected", ["Open interim report of", "Site Allocated Pending Last merged north 20 8"])
def test_open_report_has_its_title_and_sites(trial, tmp_path, expected):
    assert expected in read_page_text(report.write_open_report(trial, tmp_path / "open.html"))


def test_timeline_omits_description_before_enrollment(trial, tmp_path):
    assert "title changed" not in read_page_text(report.write_report(trial, tmp_path / "report.html"))


def test_protocol_says_that_study_is_blinded(trial):
    assert "Interventional, blinded and randomized" in report.protocol(trial)
