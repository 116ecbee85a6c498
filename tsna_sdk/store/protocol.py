"""The interface of every store. tests/store/test_contract.py tests each implementation against it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

from tsna_sdk.domain.state import State
from tsna_sdk.domain.subject_aggregate import Change, Entry, ObservationKey
from tsna_sdk.model.baselines import Baseline, MemberBaselines
from tsna_sdk.model.errors import FileError, InvalidInput
from tsna_sdk.model.events import Event
from tsna_sdk.model.results import Secret
from tsna_sdk.model.subjects import Subject, SubjectState
from tsna_sdk.store.codec import Head, StoredEvent
from tsna_sdk.store.location import Location
lazy from tsna_sdk.domain.trial_data import SubjectRow
lazy from tsna_sdk.domain.value_batches import ValueBatch
lazy from tsna_sdk.model.sites import SubjectsListed

# The number of rows read or written in one batch.
PAGE_SIZE = 2_000
RESTORE_BOOKMARK_KIND = "restore"
DERIVED_TABLES = ("subjects", "observations", "other_ids", "due_visits")


class ArmSums(NamedTuple):
    """An arm's subject count and outcome count, and the sum and the sum of squares of its outcomes."""

    allocated: int
    observed: int
    total: float
    squares: float


class Transaction(Protocol):
    """A consistent view of a trial's log, and of the subjects and state derived from it. It sees its own writes."""

    state: State | None
    """None while the derived tables are unverified. A write saves the final value when it commits."""
    is_backup: bool
    derived_outdated: bool
    """Whether another version of TSNA created the derived tables."""

    @property
    def head(self) -> Head: ...

    @property
    def last_sequence(self) -> int:
        """The head's sequence number, without computing its hash."""

    @property
    def hides_secret(self) -> bool:
        """Whether the trial has a seed that the current PostgreSQL role may not read."""

    def get_secret(self) -> Secret | None:
        """Return the seed and salt, or None in a site's file and for a role that may not read them."""

    def append(self, event: Event, change: Change | None = None) -> None:
        """Append `event` to the log, and apply `change` to the derived tables."""

    def append_batch(self, batch: ValueBatch) -> None:
        """Append the events of `batch` to the log, and their values to the derived tables."""

    def erase_events(self, rows: Sequence[StoredEvent]) -> None:
        """Overwrite the `data` of the log's rows with that of `rows`, and call `request_purge`."""

    def replace_events(self, after: int, rows: Iterable[StoredEvent]) -> None:
        """Delete and purge any events past the sequence number `after`, and append `rows` as they are.

        The caller must then rebuild the derived tables.
        """

    def request_purge(self) -> None:
        """Make this write remove every copy of deleted data from the database's files."""

    def read_events(self, after: int, limit: int = PAGE_SIZE) -> list[StoredEvent]:
        """Return up to `limit` events whose sequence number exceeds `after`."""

    def read_event_columns(self, after: int, through: int, separator: str) -> tuple[str, ...]:
        """Return each column but `hash` of a range of rows, joined by `separator`, in any one order."""

    def read_allocation_rows(self) -> Iterable[tuple[int, str, str, str]]:
        """Return the `sequence`, `time`, `subject` and `data` of each allocation, in log order."""

    def read_events_of_types(self, types: Sequence[str], after: int = 0) -> Iterator[StoredEvent]: ...

    def read_events_with_fields(self, fields: Sequence[str]) -> Iterator[StoredEvent]:
        """Return the events that have any of the optional `fields`. False positives are possible."""

    def read_imported_events(self, source: str) -> Iterator[StoredEvent]:
        """Return the events imported from the table named `source`. False positives are possible."""

    def count_events(self, after: int, types: Sequence[str]) -> int: ...

    def get_bookmarks(self, kind: str) -> dict[str, str]:
        """Return the records of `kind` that are stored outside the log, by name."""

    def set_bookmark(self, kind: str, name: str, data: str | None) -> None:
        """Store a bookmark, or delete it if `data` is None."""

    def read_history(
        self, subject: Subject, outcomes: Sequence[str] = (), member_key: str | None = None
    ) -> list[StoredEvent]:
        """Return the events of `subject` and its entries for `outcomes`, or only those of the member `member_key`."""

    def list_event_sequences(
        self, subject: Subject, outcomes: Sequence[str] = (), member_key: str | None = None
    ) -> list[int]:
        """Return the sequence numbers of the events that `read_history` returns, from the derived tables alone."""

    def get_events_at(self, sequences: Sequence[int]) -> list[StoredEvent]:
        """Return the events with the numbers `sequences`, in log order."""

    def get_head_at(self, sequence: int) -> Head:
        """Return the head as of event `sequence`, or the empty head if the log is shorter."""

    def iter_allocated_ids(self) -> Iterator[str]:
        """Return the allocated ids in the log, ordered by position."""

    def put(self, change: Change, event: Event) -> None:
        """Apply `change` to the derived tables, for an `event` that is already in the log."""

    def put_batch(self, batch: ValueBatch) -> None:
        """Add the values of `batch`, whose events are already in the log, to the derived tables."""

    def put_listed_subjects(self, event: SubjectsListed, first_position: int, keys: Sequence[str]) -> None:
        """Insert the subjects of `event`, which is already in the log. `keys` are the match keys of their ids."""

    def report_progress(self) -> None:
        """Keep other writers waiting during long work that runs no statement. Each statement does this itself."""

    def prepare_bulk_insert(self, count: int) -> AbstractContextManager[None]:
        """Optimize for appending `count` allocations. Subjects cannot be looked up inside the block."""

    def find_subjects(self, keys: Sequence[str]) -> dict[str, Subject]:
        """Return the subjects by key, for each of `keys` that is current or was replaced by an amendment."""

    def get_marks(self, keys: Sequence[str]) -> dict[str, int]:
        """Return `EXCLUDED` or `SHARED` for each of `keys` that has such a mark."""

    def find_reused_keys(self) -> list[tuple[str, int]]:
        """Each former key that is in use again with a suffix, as in `l-030@2`, and that subject's position."""

    def find_first_pending_by_site(self) -> dict[str | None, int]:
        """Return the position of each site's first pending subject. The home site's key is None."""

    def count_from(self, site: str | None, position: int) -> int:
        """Count the non-void subjects of `site` at or after `position`."""

    def get_positions(self, keys: Sequence[str]) -> list[int]:
        """Return the position for each of `keys`, or 0 if no subject has or had it."""

    def get_subjects_at(self, positions: Sequence[int]) -> list[Subject]:
        """Return the subjects at `positions`, in allocation order."""

    def read_subjects(
        self, after: int, limit: int = PAGE_SIZE, state: SubjectState | None = None, search: str = ""
    ) -> list[Subject]:
        """Return a page of subjects. A site's file omits other sites' subjects until it has an outcome for them."""

    def read_entries(self, positions: Sequence[int], outcomes: Sequence[str]) -> dict[int, dict[ObservationKey, Entry]]:
        """Return the entries for `outcomes` by position, excluding values stored in the subjects table."""

    def has_member(self, keys: Sequence[str]) -> bool:
        """Return whether any cluster has a member with one of `keys`."""

    def read_subject_rows(self, through: int) -> Iterable[SubjectRow]:
        """Return a row for every position up to `through`, void or not."""

    def read_baselines(self, through: int) -> Iterable[Baseline]:
        """Return an entry for every position up to `through`."""

    def read_member_baselines(self, through: int, outcome: str) -> Iterable[tuple[int, str, MemberBaselines]]:
        """Return the position, the key and the own baselines of each member that has any. `outcome` is the primary."""

    def read_members(self, through: int, outcome: str) -> Iterable[tuple[int, str, str]]:
        """Return the position, the key and the state of each member under the name `outcome`."""

    def read_values(self, through: int, outcome: str) -> Iterable[tuple[int, str, float]]:
        """Return the position, the member's key and the value of each observation under the name `outcome`."""

    def read_subject_values(self, through: int, outcome: str) -> Iterable[tuple[int, float]]:
        """Return what `read_values` does without the keys, which is faster where subjects have no members."""

    def count_members(self, through: int, outcome: str) -> Iterable[tuple[int, int, int]]:
        """Return each cluster's position, its members under the name `outcome`, and those who are pending."""

    def get_outcome_range(self, outcome: str | None = None) -> tuple[float, float, int] | None:
        """Return the minimum, maximum and count of an outcome's values or, with None, of the subjects' own."""

    def compute_histogram(self, low: float, width: float, bins: int) -> list[tuple[str, int, int]]:
        """Return the arm, bin index and count of each non-empty bin."""

    def sum_by_arm(self, origin: float, after: int, through: int) -> dict[str, ArmSums]:
        """Return each arm's sums of outcome minus `origin`, for positions in (`after`, `through`]."""

    def count_enrolled(self, after: int, through: int) -> list[tuple[str | None, int, str]]:
        """Return each stratum's subject count and latest allocation time, for positions in (`after`, `through`]."""

    def list_changed_ids(self, after: int) -> list[str]:
        """Return the ids, as logged, of the subjects that have an event past the sequence number `after`."""

    def count_due_visits(self, site: str, visit: str | None, allocated_before: str) -> int:
        """Count a site's subjects that are pending for the key `visit` or, with None, for the primary outcome."""

    def read_due_visits(
        self, site: str, visit: str | None, allocated_before: str, limit: int | None
    ) -> list[tuple[str, int]]:
        """Return the allocation times and positions of the subjects that `count_due_visits` counts, in order."""

    def insert_due_visits(self, rows: Sequence[tuple[str, str, str, int]]) -> None:
        """Insert rows of a site, which is empty for home, a visit's key, an allocation time and a position."""

    def delete_due_visits(self, positions: Sequence[int] | None = None, visits: Sequence[str] = ()) -> None:
        """Delete the rows of the subjects at `positions` for the keys `visits`, or else all rows."""

    def find_integrity_fault(self) -> str | None:
        """Return the first problem that the database's integrity check reports, or None."""

    def iter_derived_table(self, name: str) -> Iterable[tuple[object, ...]]:
        """Return the stored rows of one of `DERIVED_TABLES` in key order, including any external edits."""

    def hash_subjects(self) -> bytes | None:
        """Return a hash of the subjects table's version-independent columns, or None if it lacks any of them."""

    def get_last_derived_sequence(self) -> int:
        """Return the sequence number of the last event applied to the derived tables."""

    def reset_derived(self) -> None:
        """Recreate the derived tables, empty. In a read, temporary tables shadow the stored ones."""


Fill = Callable[[Callable[[Transaction], object]], None]
"""Runs a function on a new, empty trial. The function must set the transaction's `state`."""
Audit = Callable[[Transaction], object]
"""Raises TrialDamaged unless a trial is valid."""


class Store(Protocol):
    """An open trial. Threads may share it."""

    @property
    def path(self) -> Location: ...

    @property
    def closed(self) -> bool: ...

    def close(self) -> None: ...

    def read[T](self, work: Callable[[Transaction], T]) -> T:
        """Run `work` in a read transaction."""

    def write[T](self, work: Callable[[Transaction], T], committed: Callable[[], None] | None = None) -> T:
        """Run `work` with the write lock held. Its changes are durable on return, and rolled back if it raises.

        `committed` is called before another thread can write. `work` runs again if the connection is lost.
        """

    def watch_changes(self) -> AbstractContextManager[Callable[[], bool]]:
        """Yield a function that blocks briefly, and returns whether there may have been a write since its last call."""

    def acquire_lock(self, name: str) -> AbstractContextManager[Callable[[], bool] | None]:
        """Hold the lock `name` until the block or the process ends.

        Yield None if another client holds it, or else a function that returns whether it is still held: a server
        releases it when the connection is lost.
        """

    def open_snapshot(self) -> AbstractContextManager[Transaction]:
        """Yield a private copy, for long work that must not block writers."""

    def copy_to[T](
        self, path: Path, prepare: Callable[[Transaction], T], *, overwrite: bool, final_check: Callable[[], None]
    ) -> T:
        """Copy the trial to `path`, which is created only after `prepare` has validated and modified the copy.

        `final_check` is called immediately before the file is created, and may raise to prevent that.
        """


def build_closed_error(store: Store) -> FileError:
    return FileError(f"{store.path} has been closed. Open it again.")


def build_nested_call_error() -> InvalidInput:
    """Return the error for a nested transaction, which would end the outer one and break its atomicity."""
    return InvalidInput(
        "This call was made in the middle of another on the same trial, as from its progress function. "
        "Make it afterward, or from a handler given to subscribe."
    )


def iter_event_pages(transaction: Transaction, after: int = 0, size: int = PAGE_SIZE) -> Iterator[list[StoredEvent]]:
    while page := transaction.read_events(after, size):
        yield page
        after = page[-1].sequence


def iter_events(transaction: Transaction, after: int = 0) -> Iterator[Event]:
    return (stored.decode() for page in iter_event_pages(transaction, after) for stored in page)


def iter_subjects(transaction: Transaction, state: SubjectState | None = None) -> Iterator[Subject]:
    after = 0
    while page := transaction.read_subjects(after, state=state):
        yield from page
        after = page[-1].position
