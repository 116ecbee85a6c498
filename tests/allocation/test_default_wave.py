import pytest

from tsna_sdk import Design, Experiment, tables


@pytest.fixture
def stoppable_trial(tmp_path):
    design = Design(budget=400, method="balanced", early_stop=True)
    with Experiment.create(tmp_path / "trial.tsna", design, seed=1) as trial:
        yield trial


def test_roster_takes_a_quarter_of_an_early_stopping_budget(stoppable_trial):
    assert len(stoppable_trial.allocate_roster(range(400))) == 100


def test_count_overrides_the_default_wave(stoppable_trial):
    assert len(stoppable_trial.allocate_roster(range(400), count=400)) == 400


def test_dry_run_reports_the_default_wave(stoppable_trial, tmp_path):
    roster = tmp_path / "roster.csv"
    roster.write_text("id\n" + "".join(f"P{number}\n" for number in range(400)), encoding="utf-8")
    assert tables.import_roster(stoppable_trial, roster, dry_run=True).would_allocate == 100


def test_default_wave_does_not_split_a_large_pilot(tmp_path):
    with Experiment.create(tmp_path / "trial.tsna", Design(budget=400, pilot_fraction=0.5, early_stop=True)) as trial:
        assert len(trial.allocate_roster(range(400))) == 200
