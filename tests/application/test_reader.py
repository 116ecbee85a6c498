"""No member of TrialReader returns a withdrawn value, a site's unused slots or the seed."""

from collections.abc import Iterator

import pytest

from tests.twin_trials import remove_volatile_text
from tsna_sdk import Candidate, Design, Experiment, HomeOnly, tables
from tsna_sdk.analysis.provenance import get_provenance
from tsna_sdk.application.reader import TrialReader
from tsna_sdk.experiment.access import open_snapshot, query_trial

SEED = "secret-seed"
# Every value that is withdrawn below contains these digits, with or without a group separator.
WITHDRAWN_DIGITS = "98765"
SUBJECT_IDS = [f"p{number}" for number in range(1, 13)]
SOURCE = "~table.csv"


def read_analysis(reader):
    analysis = reader.build_analysis()
    data = get_provenance(analysis).data
    return [data.read_observations(outcome) for outcome in reader.design.outcomes], analysis


def call_for_subjects(name, get_argument=lambda subject: subject):
    return lambda reader: [getattr(reader, name)(get_argument(subject)) for subject in list(reader.iter_subjects())]


def call_with(name, *arguments):
    return lambda reader: getattr(reader, name)(*arguments)


def read_stored_values(reader):
    outcomes = [None, *(outcome.name for outcome in reader.design.other_outcomes)]
    return [
        reader.get_stored_value(record.subject.subject, outcome, member)
        for record in list(reader.iter_records())
        for member in record.entries
        for outcome in outcomes
    ]


# A member that is not listed here is called without arguments, so a new one is tested or fails.
QUERIES = {
    "build_analysis": read_analysis,
    "get_stored_value": read_stored_values,
    "get_member_baselines": lambda reader: list(map(reader.get_member_baselines, list(reader.iter_records()))),
    "summarize_stage": lambda reader: [reader.summarize_stage(stage) for stage in ("pilot", "adaptive")],
    "compute_distribution": call_with("compute_distribution", 10),
    "get_bookmarks": call_with("get_bookmarks", "consumer"),
    "get_subjects_at": call_with("get_subjects_at", list(range(1, 14))),
    "get_logged_positions": call_with("get_logged_positions", SUBJECT_IDS),
    **{name: call_for_subjects(name) for name in ("get_history", "get_id_keys", "get_arm")},
    "pool_arms": lambda reader: list(reader.pool_arms().iter_events()),
    **{
        name: call_for_subjects(name, lambda subject: subject.subject)
        for name in ("get_subject", "find_subject", "is_inactive", "resolve_logged_id")
    },
    **{
        name: call_with(name, SUBJECT_IDS)
        for name in ("find_subjects", "get_positions", "list_new_keys", "contains_id")
    },
    **{
        name: call_with(name, SOURCE)
        for name in ("has_imported_events", "list_imported_ids", "iter_imported_observations")
    },
}
MEMBER_NAMES = [name for name in vars(TrialReader) if not name.startswith("_")]


def read_member(reader, name):
    """Return the text of all that the member `name` returns."""
    try:
        result = QUERIES[name](reader) if name in QUERIES else getattr(reader, name)
        result = result() if callable(result) else result
    except HomeOnly:
        return ""
    # A timestamp's microseconds or a random hash can contain WITHDRAWN_DIGITS.
    return remove_volatile_text(repr(list(result) if isinstance(result, Iterator) else result))


def find_members_that_show(trial, text):
    """Return the names of the members whose result contains `text`, in a snapshot or in a transaction."""

    def search(reader):
        return {name for name in MEMBER_NAMES if text in read_member(reader, name).replace(",", "")}

    with open_snapshot(trial) as snapshot:
        snapshot_matches = search(snapshot)
    return snapshot_matches | query_trial(trial, search)


@pytest.fixture(params=["enrolling", "finished"])
def trial(request, trial_location, write_csv):
    """A trial whose split is frozen, in which every value of p1 contains WITHDRAWN_DIGITS."""
    design = Design(budget=40, outcome=["kg", "sold"], baseline="before")
    with Experiment.create(trial_location, design, seed=SEED) as trial:
        for index, subject in enumerate(SUBJECT_IDS):
            trial.allocate(subject, baseline=index or 198765)
        trial.record("p1", 298765)
        trial.correct("p1", 398765, reason="298765 was a typo")
        trial.amend("p1", id="renamed", baseline=498765, reason="198765 was a typo")
        trial.add_note("sold 598765", subject="renamed")
        rows = [f"{subject},{index},{index % 3}" for index, subject in enumerate(SUBJECT_IDS) if index]
        tables.import_outcomes(trial, write_csv(" / ".join(["id,kg,sold", "renamed,,598765", *rows])))
        trial.allocate("p13")
        if request.param == "finished":
            trial.finish(reason="no funding")
        yield trial


def test_search_finds_values_before_withdrawal(trial):
    assert find_members_that_show(trial, WITHDRAWN_DIGITS) >= {
        "iter_events",
        "iter_records",
        "build_analysis",
        "get_history",
    }


def test_reader_hides_withdrawn_subject(trial):
    query_trial(trial, lambda reader: list(reader.iter_events()))
    trial.withdraw("renamed", reason="no consent")
    assert find_members_that_show(trial, WITHDRAWN_DIGITS) == set()


def test_reader_hides_withdrawn_member(create_trial):
    trial = create_trial(clustered=True, outcome=["kg", "sold"], method="balanced")
    trial.allocate_roster([Candidate(subject, members=["a", "b"]) for subject in SUBJECT_IDS])
    trial.record_many({(subject, "b"): index for index, subject in enumerate(SUBJECT_IDS)})
    trial.record("p1", {"kg": 198765, "sold": 298765}, member="a")
    trial.add_note("a weighed 198765", subject="p1")
    trial.withdraw("p1", member="a", reason="no consent")
    assert find_members_that_show(trial, WITHDRAWN_DIGITS) == set()


def test_reader_hides_seed(create_trial):
    assert find_members_that_show(create_trial(seed=SEED), SEED) == set()


@pytest.mark.parametrize("sealed", [False, True])
def test_reader_hides_unused_slots_at_site(create_trial, tmp_path, sealed):
    create_trial().issue_site(tmp_path / "north.tsna", "north", slots=10, sealed=sealed)
    with Experiment.open(tmp_path / "north.tsna") as site:
        assert find_members_that_show(site, "SlotList") == set()
        site.allocate("p1")
        assert find_members_that_show(site, "SlotList") == set()
        assert find_members_that_show(site, "kit=1002") == set()


def test_reader_hides_arms_of_unused_slots_at_home(create_trial, tmp_path):
    trial = create_trial()
    trial.issue_site(tmp_path / "north.tsna", "north", slots=10)
    assert find_members_that_show(trial, "arms=(0") | find_members_that_show(trial, "arms=(1") == set()


def test_finish_reason_survives_withdrawal(create_trial):
    trial = create_trial()
    trial.record(trial.allocate("p1").subject, 5)
    trial.finish(reason="no funding")
    trial.withdraw("p1", reason="no consent")
    assert query_trial(trial, TrialReader.get_finish_reason) == "no funding"


def test_id_keys_include_every_former_id(create_trial):
    trial = create_trial()
    trial.allocate("A")
    for old_id, new_id in ["AB", "BC", "CA"]:
        trial.amend(old_id, id=new_id, reason="typo")
    assert query_trial(trial, lambda reader: reader.get_id_keys(reader.get_subject("A"))) == {"a", "b", "c"}
