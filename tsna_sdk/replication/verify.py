"""Compares a trial with its replay, and rebuilds its derived tables."""

import re
from itertools import zip_longest

from tsna_sdk.domain.state import State
from tsna_sdk.model.errors import InvalidInput, TrialDamaged
from tsna_sdk.model.formatting import quote_text
from tsna_sdk.model.remedies import suggest_call
from tsna_sdk.replication.replay import InvalidEventError, Replay, check_hash_chain, read_setup
from tsna_sdk.store import create_scratch_tables
from tsna_sdk.store.codec import Head, StoredEvent
from tsna_sdk.store.protocol import DERIVED_TABLES, Store, Transaction, iter_event_pages
lazy from tsna_sdk.model.job_results import Progress, Verification
lazy from tsna_sdk.replication.erasure_audit import ErasureAudit
lazy from tsna_sdk.replication.recomputation import is_cache_valid


def recover_state(transaction: Transaction) -> State:
    """Derive the state from the log, for a trial whose stored state cannot be trusted."""
    return _replay_log(transaction, progress=None).state


def audit_recovery(snapshot: Transaction) -> None:
    """Verify a trial as its journal would restore it. Tables with a broken seal are rebuilt, not compared."""
    if snapshot.state:
        audit(snapshot)
    else:
        _check_integrity(snapshot)
        rebuild(snapshot, progress=None)


def audit(snapshot: Transaction, progress: Progress | None = None) -> Verification:
    """Verify all of `snapshot` and set its state, or raise TrialDamaged. Nothing else may be writing to it."""
    _check_integrity(snapshot)
    # TSNA never reads another version's subjects table, but users do.
    outdated_subjects_hash = snapshot.hash_subjects() if snapshot.derived_outdated else None
    replay = _replay_log(snapshot, progress)
    if outdated_subjects_hash and outdated_subjects_hash != snapshot.hash_subjects():
        raise _build_edited_table_error("subjects")
    if snapshot.state and not (snapshot.state == replay.state and is_cache_valid(snapshot.state, replay.state)):
        raise TrialDamaged(
            "The state table differs from the log. ", suggest_call("verify", repair=True), " will rebuild it."
        )
    snapshot.state = replay.state
    return Verification(
        ok=True,
        events=snapshot.head.sequence,
        fingerprint=snapshot.head.fingerprint,
        under_older_rules=replay.recomputation.older_rules_count,
        superseded=replay.recomputation.superseded_count,
        merged=replay.recomputation.merged_count,
        from_erased_data=replay.recomputation.erased_input_count,
        erased=len(replay.erasures.erased_sequences),
        erased_old_format=replay.erasures.old_row_count,
    )


def check_unaltered(snapshot: Transaction, progress: Progress | None) -> Verification:
    """Check only the file's integrity and the hash chain, if the seal shows that only TSNA wrote the tables."""
    if snapshot.state is None or snapshot.derived_outdated:
        return audit(snapshot, progress)
    _check_integrity(snapshot)
    setup = read_setup(snapshot)
    setup.check_has_seed()
    erasures = ErasureAudit(snapshot, setup)
    previous: Head | StoredEvent = Head()
    for page in iter_event_pages(snapshot, after=0):
        for stored in page:
            check_hash_chain(previous, stored, erasures)
            previous = stored
        if progress:
            progress(previous.sequence, snapshot.head.sequence)
    _check_log_is_complete(snapshot)
    head = snapshot.head
    return Verification(ok=True, events=head.sequence, fingerprint=head.fingerprint, replayed=False)


def verify(store: Store, repair: bool, fingerprint: str | None, progress: Progress | None) -> Verification:
    """Verify the trial, after rebuilding its derived tables if `repair` is set. Damage is returned, not raised."""
    pinned = _parse_fingerprint(fingerprint) if fingerprint else None
    head = store.read(lambda transaction: transaction.head)
    try:
        if repair:
            store.write(lambda transaction: rebuild(transaction, progress))
        with store.open_snapshot() as snapshot:
            head = snapshot.head
            result = audit(snapshot, progress)
            if pinned and snapshot.get_head_at(int(pinned["sequence"])).fingerprint != pinned.string:
                cause = _explain_missing_history(snapshot, int(pinned["sequence"]))
                raise TrialDamaged(f"The log lacks the history that {pinned.string} pins. {cause}")
    except TrialDamaged as error:
        return Verification(
            ok=False,
            events=head.sequence,
            fingerprint=head.fingerprint,
            problem=error.message,
            first_bad_event=error.sequence if isinstance(error, InvalidEventError) else None,
        )
    return result.model_copy(update={"repaired": repair})


def _explain_missing_history(log: Transaction, sequence: int) -> str:
    """Return why a fingerprint of the event `sequence` may not match."""
    for stored in log.read_events_of_types(["log_rebased"]):
        fields = stored.fields()
        if fields["first_replaced"] <= sequence <= int(fields["fingerprint"].partition("-")[0]):
            return (
                f"Event {stored.sequence} records that a merge replaced the events from {fields['first_replaced']} to "
                f"{fields['fingerprint']} with a later log of home, and merged them again. Take a new fingerprint."
            )
    return "It is another or an older copy."


def _check_integrity(transaction: Transaction) -> None:
    if fault := transaction.find_integrity_fault():
        raise TrialDamaged(f"SQLite finds the file damaged ({fault}). Restore a backup.")


def _parse_fingerprint(fingerprint: str) -> re.Match[str]:
    if match := re.fullmatch(r"(?P<sequence>\d{1,12})-[0-9a-f]{16}", fingerprint.strip().lower()):
        return match
    raise InvalidInput(f"fingerprint must look like 412-9f86d081884c7d65, got {quote_text(fingerprint)}.")


def _replay_log(transaction: Transaction, progress: Progress | None) -> Replay:
    """Replay the log, and compare the derived tables with it. Another version's tables are rebuilt instead."""
    if transaction.derived_outdated:
        return rebuild(transaction, progress)
    with create_scratch_tables() as replayed:
        replay = Replay(transaction, replayed)
        replay.run(progress)
        _check_log_is_complete(transaction)
        for name in DERIVED_TABLES:
            _compare_table(name, transaction, replayed)
    return replay


def _compare_table(name: str, stored: Transaction, replayed: Transaction) -> None:
    """Raise TrialDamaged at the first row of the derived table `name` that differs from the replay's."""
    for actual, expected in zip_longest(stored.iter_derived_table(name), replayed.iter_derived_table(name)):
        if actual != expected:
            location = f" at {quote_text(expected[1])}" if expected and name == "subjects" else ""
            raise _build_edited_table_error(name, location)


def rebuild(transaction: Transaction, progress: Progress | None, subject_count: int = 0) -> Replay:
    """Recreate the derived tables and the state from the log. A write is faster if it gives `subject_count`."""
    transaction.reset_derived()
    replay = Replay(transaction, transaction)
    with transaction.prepare_bulk_insert(subject_count):
        replay.run(progress)
    _check_log_is_complete(transaction)
    transaction.state = replay.state
    return replay


def _check_log_is_complete(transaction: Transaction) -> None:
    """Raise if the state table has a later event than the log. A hash chain cannot show truncation."""
    if transaction.get_last_derived_sequence() > transaction.head.sequence:
        raise InvalidEventError(transaction.head.sequence + 1, "was deleted")


def _build_edited_table_error(table: str, location: str = "") -> TrialDamaged:
    return TrialDamaged(
        f"The {table} table differs from the log{location}: another tool edited it. The log is intact, so ",
        suggest_call("verify", repair=True),
        " will rebuild the table.",
    )
