"""The report and the protocol of a blinded trial, and the report of a trial that has a sealed site."""

import pytest

from tsna_sdk import Experiment, report


@pytest.fixture
def create_sealed_trial(create_trial, tmp_path):
    """Create a trial whose sealed site has enrolled 8 subjects, aged 30 to 37, of whom one has withdrawn."""

    def create(**fields):
        trial, site_path = create_trial(method="balanced", baseline="age", **fields), tmp_path / "north.tsna"
        trial.issue_site(site_path, "north", slots=8, sealed=True)
        with Experiment.open(site_path) as site:
            for number in range(8):
                site.record(site.allocate(f"n{number}", baseline=30 + number).subject, number % 3)
            site.withdraw("n0", reason="moved", keep_data=True)
        trial.merge(site_path)
        return trial

    return create


def read_report(trial, **options):
    return report.write_report(trial, trial.path.with_suffix(".html"), **options).read_text("utf-8")


def test_unfinished_report_with_sealed_site_pools_flow(create_sealed_trial):
    page = read_report(create_sealed_trial())
    assert "Allocated, with the arms pooled</b> n = 8" in page
    assert "Allocated to" not in page


def test_pooled_report_summarizes_baselines(create_sealed_trial):
    assert "33.50 (2.45)" in read_report(create_sealed_trial())


def test_interim_report_with_sealed_site_shows_arms(create_sealed_trial):
    assert "Allocated to control" in read_report(create_sealed_trial(), interim=True)


@pytest.mark.parametrize("blinded", [False, True])
def test_finished_report_shows_arms_unless_blinded(create_sealed_trial, blinded):
    trial = create_sealed_trial(blinded=blinded)
    trial.finish(reason="over")
    assert ("Allocated to control" in read_report(trial)) == (not blinded)


def test_report_dates_unblinding_after_finish(create_sealed_trial):
    trial = create_sealed_trial(blinded=True)
    trial.finish(reason="over")
    trial.reveal_all(reason="database lock")
    page = read_report(trial)
    assert "after it finished" in page
    assert "Trial unblinded before the finish" not in page


def test_report_counts_early_unblinding_as_deviation(create_sealed_trial):
    trial = create_sealed_trial(blinded=True)
    trial.reveal_all(reason="a safety signal")
    assert "Trial unblinded before the finish" in read_report(trial)


@pytest.mark.parametrize("blinded", [False, True])
def test_protocol_states_blinding_only_if_declared(create_trial, blinded):
    assert ("can read them with a database tool" in report.protocol(create_trial(blinded=blinded))) == blinded
