"""The contract of every store, tested through the protocol alone. Add a new store to the `place` fixture."""

import threading
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from tests.helpers import TIMEOUT_SECONDS
from tsna_sdk import Design, FileError, NoteAdded, OutcomeRecorded, SubjectAllocated, TrialBusy, locate
from tsna_sdk.domain.registry import apply_event
from tsna_sdk.domain.setup import Setup, build_creation_event
from tsna_sdk.domain.state import State
from tsna_sdk.domain.subject_aggregate import Entry, ObservationKey
from tsna_sdk.model.events import format_timestamp
from tsna_sdk.replication.verify import audit
from tsna_sdk.store import create_store, open_store
from tsna_sdk.store.aggregates import load_aggregates
from tsna_sdk.store.codec import Head
from tsna_sdk.store.protocol import PAGE_SIZE, iter_events, iter_subjects

DESIGN = Design(budget=10_000, baseline="before")
SETUP = Setup.from_creation_event(build_creation_event(DESIGN, "seed", "me")[0], "seed")


@pytest.fixture
def connect(trial_location):
    """A function that opens another handle on one new trial."""
    stores = []
    create_store(locate(trial_location), *build_creation_event(DESIGN, "seed", "me"))

    def open_handle(lock_timeout=10):
        stores.append(open_store(locate(trial_location), audit, lock_timeout))
        return stores[-1]

    yield open_handle
    for store in stores:
        store.close()


def append_event(transaction, event_class, aggregate=None, **fields):
    sequence = transaction.head.sequence + 1
    event = event_class(
        sequence=sequence, time=datetime.now(UTC), operator="me", origin="test", number=sequence, **fields
    )
    transaction.append(event, apply_event(SETUP, transaction.state, event, aggregate))
    return event


def allocate(transaction, name, arm="control", **fields):
    return append_event(transaction, SubjectAllocated, subject=name, arm=arm, stage="pilot", probability=0.5, **fields)


def record(transaction, key, value, **fields):
    subject = transaction.find_subjects([key])[key]
    (aggregate,) = load_aggregates(transaction, DESIGN, [subject])
    return append_event(transaction, OutcomeRecorded, aggregate, subject=subject.subject, value=value, **fields)


def test_new_trial_is_initialized(connect):
    def check(transaction):
        assert transaction.head.sequence == 1
        assert transaction.get_secret().seed == "seed"
        assert next(iter_events(transaction)).design == DESIGN
        assert transaction.state.allocated == 0
        assert not transaction.is_backup
        assert not transaction.derived_outdated
        assert not transaction.find_integrity_fault()

    connect().read(check)


def test_events_round_trip_as_hash_chain(connect):
    written = connect().write(
        lambda transaction: [
            allocate(transaction, "Hélène '; --", baseline=0.1),
            append_event(transaction, NoteAdded, text="村\n"),
        ]
    )

    def check(transaction):
        assert list(iter_events(transaction, after=1)) == written
        assert transaction.state.allocated == 1
        for stored in transaction.read_events(0):
            assert stored.follows(transaction.get_head_at(stored.sequence - 1))
        assert transaction.get_head_at(3) == transaction.head
        assert transaction.get_head_at(4) == Head()
        assert [stored.sequence for stored in transaction.read_events_of_types(["note_added"])] == [3]
        assert list(transaction.iter_allocated_ids()) == ["Hélène '; --"]
        assert transaction.get_last_derived_sequence() == 3

    connect().read(check)


def test_write_rolls_back_on_exception(connect):
    def allocate_and_raise(transaction):
        with transaction.prepare_bulk_insert(2 * PAGE_SIZE):
            for number in range(2 * PAGE_SIZE):
                allocate(transaction, f"s{number}")
        raise ZeroDivisionError

    store, committed = connect(), []
    with pytest.raises(ZeroDivisionError):
        store.write(allocate_and_raise, committed=lambda: committed.append(1))
    assert store.read(
        lambda transaction: (transaction.head.sequence, transaction.state.allocated, transaction.read_subjects(0))
    ) == (1, 0, [])
    store.write(lambda transaction: allocate(transaction, "s0"), committed=lambda: committed.append(2))
    assert committed == [2]


def add_three_subjects(transaction):
    for name, arm in (("A1", "treatment"), ("b2", "control"), ("007", "control")):
        allocate(transaction, name, arm)
    record(transaction, "a1", 4.0)
    record(transaction, "7", 10.0, averaged=3)


def add_secondary_outcomes(transaction):
    allocate(transaction, "a", baseline={"before": "f"})
    allocate(transaction, "b", baseline=2.0)
    record(transaction, "b", 5.0, outcome="math")
    return record(transaction, "b", 6.0, outcome="math", member="Ann")


def list_ids(subjects):
    return [subject.subject for subject in subjects]


def list_sequences(events):
    return [event.sequence for event in events]


def list_history(transaction, key, *filters):
    return list_sequences(transaction.read_history(transaction.find_subjects([key])[key], *filters))


def check_query(store, populate, query, expected):
    """Check the query's result inside the write that populates the trial, and again after its commit."""

    def populate_and_query(transaction):
        populate(transaction)
        return query(transaction)

    assert store.write(populate_and_query) == expected
    assert store.read(query) == expected


SUBJECT_QUERIES = {
    "positions": (lambda transaction: transaction.get_positions(["7", "nobody", "a1"]), [3, 0, 1]),
    "subjects_at": (lambda transaction: list_ids(transaction.get_subjects_at([3, 1])), ["A1", "007"]),
    "pending": (lambda transaction: list_ids(iter_subjects(transaction, "pending")), ["b2"]),
    "search": (lambda transaction: list_ids(transaction.read_subjects(0, search="B")), ["b2"]),
    "history": (lambda transaction: list_history(transaction, "a1"), [2, 5]),
    "events_mentioning": (lambda transaction: list_sequences(transaction.read_events_with_fields(["averaged"])), [6]),
    "subject_rows": (
        lambda transaction: [tuple(row[-2:]) for row in transaction.read_subject_rows(9)],
        [("observed", 4), ("pending", None), ("observed", 10)],
    ),
    "outcome_range": (lambda transaction: transaction.get_outcome_range(), (4, 10, 2)),
    "histogram": (
        lambda transaction: sorted(transaction.compute_histogram(4, 3, 2)),
        [("control", 1, 1), ("treatment", 0, 1)],
    ),
    "arm_sums": (
        lambda transaction: transaction.sum_by_arm(1, 0, 3),
        {"treatment": (1, 1, 3, 9), "control": (2, 1, 9, 81)},
    ),
}
OBSERVATION_QUERIES = {
    "baselines": (lambda transaction: list(transaction.read_baselines(2)), [{"before": "f"}, 2.0]),
    "subject_baseline": (lambda transaction: transaction.find_subjects(["a"])["a"].baseline, {"before": "f"}),
    "values": (lambda transaction: list(transaction.read_values(2, "math")), [(2, "", 5), (2, "ann", 6)]),
    "values_through": (lambda transaction: list(transaction.read_values(1, "math")), []),
    "member_counts": (lambda transaction: list(transaction.count_members(2, "math")), [(2, 2, 0)]),
    "outcome_range": (lambda transaction: transaction.get_outcome_range("math"), (5, 6, 2)),
    "subject_history": (lambda transaction: list_history(transaction, "b"), [3]),
    "outcome_history": (lambda transaction: list_history(transaction, "b", ["math"]), [3, 4, 5]),
    "member_history": (lambda transaction: list_history(transaction, "b", ["math"], "ann"), [5]),
    "has_member": (lambda transaction: transaction.has_member(["ann"]), True),
    "subject_is_not_member": (lambda transaction: transaction.has_member(["a"]), False),
}


@pytest.mark.parametrize("name", SUBJECT_QUERIES)
def test_subject_query(connect, name):
    check_query(connect(), add_three_subjects, *SUBJECT_QUERIES[name])


@pytest.mark.parametrize("name", OBSERVATION_QUERIES)
def test_observation_query(connect, name):
    check_query(connect(), add_secondary_outcomes, *OBSERVATION_QUERIES[name])


def test_entries_include_member_and_time(connect):
    store = connect()
    event = store.write(add_secondary_outcomes)
    entries = store.read(lambda transaction: transaction.read_entries([1, 2], ["math"]))
    assert entries[2][ObservationKey(2, "ann", "math")] == Entry("Ann", "observed", 6, format_timestamp(event.time))


@pytest.mark.parametrize(
    ("populate", "table_name"), [(add_three_subjects, "subjects"), (add_secondary_outcomes, "observations")]
)
def test_derived_table_is_same_before_and_after_commit(connect, populate, table_name):
    def populate_and_read(transaction):
        populate(transaction)
        return list(transaction.iter_derived_table(table_name))

    expected = connect().write(populate_and_read)
    assert connect().read(lambda transaction: list(transaction.iter_derived_table(table_name))) == expected


def test_concurrent_writes_are_serialized(connect):
    def write(store):
        for _ in range(25):
            store.write(lambda transaction: allocate(transaction, f"s{transaction.state.allocated}"))

    shared = connect()
    writers = [threading.Thread(target=write, args=[store]) for store in (shared, shared, connect(), connect())]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert shared.read(lambda transaction: [subject.subject for subject in iter_subjects(transaction)]) == [
        f"s{n}" for n in range(100)
    ]


def test_write_raises_after_lock_timeout(connect):
    short_timeout_store = connect(lock_timeout=0.05)
    with pytest.raises(TrialBusy, match=r"0\.05 seconds"):
        connect().write(lambda _: short_timeout_store.write(lambda transaction: allocate(transaction, "a")))


def test_snapshot_is_isolated_from_concurrent_write(connect):
    store = connect()
    with store.open_snapshot() as copy:
        connect(lock_timeout=0).write(lambda transaction: allocate(transaction, "a"))
        assert (copy.head.sequence, copy.state.allocated, copy.read_subjects(0)) == (1, 0, [])


def test_reset_derived_in_read_keeps_stored_tables(connect):
    connect().write(lambda transaction: allocate(transaction, "a"))
    assert connect().read(lambda transaction: (transaction.reset_derived(), transaction.read_subjects(0))) == (None, [])
    assert len(connect().read(lambda transaction: transaction.read_subjects(0))) == 1


def test_copy_is_created_only_after_prepare_succeeds(connect, tmp_path):
    def mark_as_backup(copy):
        assert not (tmp_path / "copy").exists()
        copy.is_backup = True
        return copy.head

    store = connect()
    with pytest.raises(ZeroDivisionError):
        store.copy_to(tmp_path / "copy", lambda _: 1 / 0, overwrite=False, final_check=lambda: None)
    head = store.copy_to(tmp_path / "copy", mark_as_backup, overwrite=False, final_check=lambda: None)
    with closing(open_store(tmp_path / "copy", audit)) as copy:
        assert copy.read(
            lambda transaction: (transaction.head, transaction.is_backup, transaction.state.allocated)
        ) == (head, True, 0)


def test_closed_store_rejects_read(connect):
    store = connect()
    store.close()
    with pytest.raises(FileError, match="closed"):
        store.read(lambda transaction: transaction.head)
    assert store.closed


def test_watcher_wakes_after_other_handles_write(connect):
    store, sequence, deadline = connect(), 1, time.monotonic() + TIMEOUT_SECONDS
    writer = threading.Timer(0.1, connect().write, [lambda transaction: allocate(transaction, "a")])
    with store.watch_changes() as wait_for_write:
        wait_for_write()
        writer.start()
        while sequence == 1 and time.monotonic() < deadline:
            wait_for_write()
            sequence = store.read(lambda transaction: transaction.head.sequence)
    writer.join()
    assert sequence == 2


def test_replace_events_cuts_log_and_appends_rows_verbatim(connect):
    store = connect()
    store.write(lambda transaction: [allocate(transaction, name, baseline=1.5) for name in "abc"])
    rows = store.read(lambda transaction: transaction.read_events(0))

    def replace_suffix(transaction):
        transaction.replace_events(1, rows[1:2])
        transaction.reset_derived()
        transaction.state = State.create_initial(DESIGN)

    store.write(replace_suffix)
    assert connect().read(lambda transaction: transaction.read_events(0)) == rows[:2]
    assert store.read(lambda transaction: transaction.head) == Head(2, rows[1].hash)
