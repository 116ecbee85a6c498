"""A merge logs each event that it does not apply."""

import pytest

from tsna_sdk import EventSkipped, Experiment


@pytest.fixture
def home(create_trial):
    trial = create_trial(baseline="cd4")
    trial.allocate("P-1")
    return trial


@pytest.fixture
def copy(home, tmp_path):
    home.backup(tmp_path / "copy.tsna")
    with Experiment.open(tmp_path / "copy.tsna") as trial:
        yield trial


def list_skipped_events(trial):
    return [event for event in trial.events() if isinstance(event, EventSkipped)]


@pytest.mark.parametrize(("value", "is_conflict"), [(1.5, False), (2.5, True)])
def test_skipped_outcome_is_logged_with_its_value(home, copy, value, is_conflict):
    home.record("P-1", 1.5)
    copy.record("P-1", value)
    home.merge(copy.path)
    (skipped,) = list_skipped_events(home)
    expected = copy.last_saved().id, f'{{"value":{value}}}', is_conflict
    assert (skipped.skipped_id, skipped.data, skipped.is_conflict) == expected


def test_repeated_merges_in_both_directions_log_each_event_once(home, copy):
    home.record("P-1", 1.5)
    copy.record("P-1", 2.5)
    for _ in range(2):
        home.merge(copy.path)
        copy.merge(home.path)
    assert [[event.data for event in list_skipped_events(trial)] for trial in (home, copy)] == [
        ['{"value":2.5}'],
        ['{"value":1.5}'],
    ]


@pytest.mark.parametrize("is_merged_first", [False, True])
def test_withdrawal_erases_skipped_value(home, copy, is_merged_first):
    home.record("P-1", 1.5)
    copy.record("P-1", 98765.4321)
    if is_merged_first:
        home.merge(copy.path)
    home.withdraw("P-1", reason="took back consent")
    home.merge(copy.path)
    assert len(list_skipped_events(home)) == 1
    assert b"98765.4321" not in home.path.read_bytes()
    assert home.verify()


def test_skipped_result_is_logged_without_figures(home, copy):
    copy.record("P-1", 1.5)
    copy.finish(reason="a test")
    home.merge(copy.path)
    assert [(event.skipped_type, event.data) for event in list_skipped_events(home)] == [
        ("recommendation_issued", None)
    ]


def test_fingerprint_that_a_rebase_replaced_is_explained(home, copy, issue_site, tmp_path):
    north = issue_site(home, "north", 2)
    south = issue_site(home, "south", 2)
    north.allocate("N-1")
    with Experiment.restore(copy.path, tmp_path / "restored.tsna") as restored:
        restored.merge(north.path)
        fingerprint = restored.verify().fingerprint
        restored.merge(south.path)
        assert f"{fingerprint} with a later log of home" in restored.verify(fingerprint=fingerprint).problem
